//! CUDA's driver (`cuda.h`).

use std::ffi::{c_char, c_int};

use crate::library::{functions, optional_functions};

/// A `CUresult`, a `cudaError_t` or a `CUptiResult`.
pub type Status = u32;
pub const SUCCESS: Status = 0;
/// `CUDA_ERROR_NOT_READY`, which is an answer and no error.
pub const NOT_READY: Status = 600;

/// A `CUcontext`.
pub type Context = usize;

// `CUdevice_attribute`.
pub const MULTIPROCESSOR_COUNT: u32 = 16;
pub const PCI_BUS: u32 = 33;
pub const PCI_DEVICE: u32 = 34;
pub const PCI_DOMAIN: u32 = 50;
pub const CAPABILITY_MAJOR: u32 = 75;
pub const CAPABILITY_MINOR: u32 = 76;

/// `CU_MEM_LOCATION_TYPE_DEVICE`.
pub const ON_DEVICE: u32 = 1;
/// `CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES`.
pub const LOCAL_BYTES: u32 = 3;
/// `FATBINC_MAGIC` of `fatbinary_section.h`. The address of the fat binary follows at 8.
pub const EMBEDDED_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
pub const FAT_BINARY_MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
/// `CU_STREAM_CAPTURE_STATUS_ACTIVE`.
pub const CAPTURING: u32 = 1;
/// `CU_GRAPH_NODE_TYPE_KERNEL`.
pub const KERNEL_NODE: u32 = 0;
/// `CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH`.
pub const DEVICE_LAUNCH: usize = 4;

/// `CU_STREAM_PER_THREAD`.
pub const THREADS_STREAM: usize = 2;

/// The start of a `CUlaunchConfig`. The other launch functions take the same fields as arguments
/// after the kernel.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Configuration {
    pub blocks: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: usize,
}

functions! {
    Driver {
        version = c"cuDriverGetVersion": extern "C" fn(&mut c_int) -> Status,
        error_name = c"cuGetErrorName": extern "C" fn(Status, &mut *const c_char) -> Status,
        device_count = c"cuDeviceGetCount": extern "C" fn(&mut c_int) -> Status,
        device = c"cuDeviceGet": extern "C" fn(&mut c_int, c_int) -> Status,
        device_name = c"cuDeviceGetName": extern "C" fn(&mut [u8; 256], c_int, c_int) -> Status,
        device_uuid = c"cuDeviceGetUuid_v2": extern "C" fn(&mut [u8; 16], c_int) -> Status,
        device_attribute = c"cuDeviceGetAttribute": extern "C" fn(&mut u32, u32, c_int) -> Status,
        context_device = c"cuCtxGetDevice": extern "C" fn(&mut c_int) -> Status,
        set_context = c"cuCtxSetCurrent": extern "C" fn(Context) -> Status,
        synchronize = c"cuCtxSynchronize": extern "C" fn() -> Status,
    }
}

optional_functions! {
    /// Driver functions that describe kernels and graphs. Older drivers lack some of them.
    NewerDriver {
        kernel_function = c"cuKernelGetFunction": extern "C" fn(&mut usize, usize) -> Status,
        kernel_library = c"cuKernelGetLibrary": extern "C" fn(&mut usize, usize) -> Status,
        function_attribute = c"cuFuncGetAttribute": extern "C" fn(&mut u32, u32, usize) -> Status,
        function_module = c"cuFuncGetModule": extern "C" fn(&mut usize, usize) -> Status,
        function_name = c"cuFuncGetName": extern "C" fn(&mut *const c_char, usize) -> Status,
        capture_info = c"cuStreamGetCaptureInfo_v2": extern "C" fn(usize, &mut u32, &mut u64, &mut usize, &mut *const usize, &mut usize) -> Status,
        graph_nodes = c"cuGraphGetNodes": unsafe extern "C" fn(usize, *mut usize, &mut usize) -> Status,
        node_type = c"cuGraphNodeGetType": extern "C" fn(usize, &mut u32) -> Status,
        node_kernel = c"cuGraphKernelNodeGetParams_v2": extern "C" fn(usize, &mut KernelNode) -> Status,
    }
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
#[derive(Default)]
pub struct KernelNode {
    pub function: usize,
    launch: [u32; 7],
    arguments: [usize; 2],
    pub kernel: usize,
    context: Context,
}
