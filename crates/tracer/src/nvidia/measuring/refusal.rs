//! Why a kernel was not measured, and what the user can do about it.

use std::ffi::{CStr, CString};

use wavetap_gpu_sys::cuda::Status;
use wavetap_gpu_sys::cupti::parameters::Failed;

use crate::nvidia::Cuda;

#[derive(Clone)]
pub enum Refusal {
    /// A function of CUPTI failed.
    Cupti(&'static CStr, Status),
    /// CUPTI is too old. Holds the first CUDA release that would work.
    OldCupti(&'static str),
    /// The context has had an error that it does not recover from.
    Fault(Status),
    Capturing,
    LaunchFunction,
    /// The GPU does not have these metrics.
    Metrics(Vec<CString>),
    /// The profiler did not see exactly one kernel with all its passes.
    Ranges {
        ranges: usize,
        has_all_passes: bool,
    },
    /// CUPTI never told of the context's creation.
    UnknownContext,
    SamplesOverflowed,
}

impl From<Failed> for Refusal {
    fn from(Failed(function, status): Failed) -> Self {
        Self::Cupti(function, status)
    }
}

impl Refusal {
    pub fn report(&self, cuda: &Cuda, device: u32) {
        let gpu = cuda.known_device(device).map_or_else(String::new, |known| {
            let (name, domain, place) =
                (&known.description.name, known.description.domain, known.description.location);
            format!("{name} at {domain:04x}:{:02x}:{:02x}.0", place >> 8, place >> 3 & 0x1f)
        });
        let subject = match self {
            Self::Metrics(_) => "Some counters",
            _ => "Kernels",
        };
        let message = format!("{subject} were not measured on the {gpu}: {}.", self.explain(cuda));
        cuda.session.notice("not_measured", message);
    }

    fn explain(&self, cuda: &Cuda) -> String {
        match self {
            Self::Cupti(function, status) => {
                let function = function.to_string_lossy();
                let failure =
                    cuda.cupti().map(|it| it.failure(&function, *status)).unwrap_or_default();
                advice(*status).map_or(failure.clone(), |advice| format!("{failure}. {advice}"))
            }
            Self::OldCupti(release) => format!(
                "measuring needs the CUPTI of CUDA {release} or later. Install one (pip has it as \
                 nvidia-cuda-cupti-cu12) and set WAVETAP_CUPTI to its path. If the program brings \
                 its own CUPTI, as PyTorch does, upgrade that copy"
            ),
            Self::Fault(status) => format!("their context ended with {}", cuda.error_name(*status)),
            Self::Capturing => {
                "they were launched while a stream was being captured into a graph, \
                                which measuring them would have broken"
                    .into()
            }
            Self::LaunchFunction => {
                "they were launched on several GPUs at once, or by cuLaunch or cuLaunchGrid".into()
            }
            Self::Metrics(names) => {
                let names: Vec<_> = names.iter().map(|name| name.to_string_lossy()).collect();
                format!(
                    "CUPTI cannot collect {} for a kernel on this GPU. `wavetap counters` lists \
                     its counters",
                    names.join(", ")
                )
            }
            Self::Ranges { has_all_passes: false, .. } => {
                "CUPTI did not replay them for all passes".into()
            }
            Self::Ranges { ranges, .. } => format!("CUPTI found {ranges} kernels in one launch"),
            Self::UnknownContext => "their context is of a kind that CUPTI does not sample".into(),
            Self::SamplesOverflowed => {
                "their samples did not fit the GPU's buffer. Choose a longer --sample-period".into()
            }
        }
    }
}

/// Advice for a `CUptiResult`.
fn advice(status: Status) -> Option<&'static str> {
    Some(match status {
        35 => {
            "The driver lets only administrators read counters (ERR_NVGPUCTRPERM). Run as root, in \
             a container with --cap-add=SYS_ADMIN, or put `options nvidia \
             NVreg_RestrictProfilingToAdminUsers=0` in a file in /etc/modprobe.d and reboot"
        }
        40 => "The hypervisor must allow profiling for this virtual GPU",
        26 => {
            "Something else is using the GPU's counters: another profiler, a second context, or \
             DCGM, which `dcgmi profile --pause` stops"
        }
        8 => "The profiler needs some of the GPU's memory to be free",
        15 | 999 => {
            "CUPTI may be newer than the driver, or lack libnvperf_host.so and libnvperf_target.so \
             beside it. Set WAVETAP_CUPTI to a complete CUPTI that matches the driver"
        }
        27 | 33 | 38 | 41..=45 => {
            "CUPTI measures only from compute capability 7.5 on, and not under MPS, in confidential \
             computing or on every kind of virtual GPU"
        }
        46 => "This CUPTI is older than the GPU",
        _ => return None,
    })
}
