//! The categories of each tool's events.
//!
//! They are defined in rocprofiler-sdk's `cxx/perfetto.hpp`, in `core/categories.hpp` of
//! rocprof-sys and Omnitrace, and in rocprofv2's `plugin/perfetto/perfetto.cpp`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Category {
    Kernel(Tool),
    Copy(Tool),
    /// Kernels, copies and barriers alike.
    GpuWork(Tool),
    Call(Tool),
    Range(Tool),
    /// An operator of PyTorch.
    Operator,
    /// A frame of a stack that rocprof-sys sampled.
    Frame,
    /// Data that wavetap does not import, with a description for the finding.
    NotTaken(&'static str),
    /// A finding that `wavetap export` kept.
    Finding,
    /// A slice that `wavetap export` draws only for the viewer, and that is not imported.
    Note,
    Other,
    /// Its definition was in a part that could not be read.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tool {
    Rocprofv2,
    Rocprofv3,
    RocprofSys,
    Omnitrace,
    PyTorch,
    Wavetap,
}

impl Category {
    pub fn named(name: &[u8]) -> Self {
        use Tool::*;
        match name {
            b"kernel_dispatch" => Self::Kernel(Rocprofv3),
            b"memory_copy" => Self::Copy(Rocprofv3),
            b"hip_api" | b"hsa_api" | b"rccl_api" | b"rocdecode_api" | b"rocjpeg_api" => {
                Self::Call(Rocprofv3)
            }
            b"marker_api" | b"openmp" => Self::Range(Rocprofv3),

            b"rocm_kernel_dispatch" => Self::Kernel(RocprofSys),
            b"rocm_memory_copy" => Self::Copy(RocprofSys),
            b"rocm_hip_stream" => Self::GpuWork(RocprofSys),
            b"rocm_hip_api"
            | b"rocm_hsa_api"
            | b"rocm_rccl_api"
            | b"rccl"
            | b"rocm_rccl"
            | b"rocm_rocdecode_api"
            | b"rocm_rocjpeg_api" => Self::Call(RocprofSys),
            b"host" | b"user" | b"python" | b"pthread" | b"numa" | b"mpi" | b"kokkos" | b"ompt"
            | b"rocm_marker_api" => Self::Range(RocprofSys),

            b"device" | b"device_hip" => Self::GpuWork(Omnitrace),
            b"device_hsa" => Self::Copy(Omnitrace),
            b"rocm_hip" | b"rocm_hsa" => Self::Call(Omnitrace),

            b"KERNELS" => Self::Kernel(Rocprofv2),
            b"HIP_OPS" => Self::GpuWork(Rocprofv2),
            b"MEM_COPIES" => Self::Copy(Rocprofv2),
            b"HIP_API" | b"HSA_API" => Self::Call(Rocprofv2),
            b"ROCTX_RANGE_PUSH_POP" | b"ROCTX_RANGE_START_STOP" => Self::Range(Rocprofv2),

            b"sampling" | b"timer_sampling" => Self::Frame,
            b"overflow_sampling" => Self::NotTaken("samples on the overflow of a CPU counter"),
            b"memory_allocation"
            | b"scratch_memory"
            | b"rocm_memory_allocate"
            | b"rocm_scratch_memory" => Self::NotTaken(ALLOCATIONS),
            b"kfd_events" | b"rocm_page_migration" => Self::NotTaken("events of the kernel driver"),

            b"cpu_op" => Self::Operator,
            b"user_annotation" | b"python_function" => Self::Range(PyTorch),
            b"cuda_runtime" | b"cuda_driver" => Self::Call(PyTorch),

            b"kernel" => Self::Kernel(Wavetap),
            b"gpu_memcpy" | b"gpu_memset" => Self::Copy(Wavetap),
            b"call" => Self::Call(Wavetap),
            b"range" | b"mark" => Self::Range(Wavetap),
            b"finding" => Self::Finding,
            b"unfinished" | b"not_recorded" | b"idle" | b"untimed" | b"stack" | b"wave"
            | b"instruction" => Self::Note,
            _ => Self::Other,
        }
    }

    pub fn tool(self) -> Option<Tool> {
        match self {
            Self::Kernel(tool)
            | Self::Copy(tool)
            | Self::GpuWork(tool)
            | Self::Call(tool)
            | Self::Range(tool) => Some(tool),
            Self::Operator => Some(Tool::PyTorch),
            Self::Frame => Some(Tool::RocprofSys),
            Self::Finding | Self::Note => Some(Tool::Wavetap),
            _ => None,
        }
    }

    pub fn is_on_gpu(self) -> bool {
        matches!(self, Self::Kernel(_) | Self::Copy(_) | Self::GpuWork(_))
    }
}

pub const ALLOCATIONS: &str = "memory allocations";
