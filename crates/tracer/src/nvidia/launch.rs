//! The parameters of the driver's launch functions (`generated_cuda_meta.h`).

use std::ffi::c_void;

use wavetap_gpu_sys::cuda::{Configuration, THREADS_STREAM};
use wavetap_gpu_sys::cupti::{LAUNCH_COOPERATIVE, LAUNCH_EXTENDED, LAUNCH_KERNEL};

use crate::system::field;

#[derive(Clone, Copy, Default)]
pub struct CudaLaunch {
    /// A `CUfunction` or a `CUkernel`.
    pub function: usize,
    pub configuration: Configuration,
}

impl CudaLaunch {
    /// `None` for the deprecated functions, and for a launch on several devices at once.
    ///
    /// # Safety
    /// `parameters` are those of the driver function with this callback id.
    pub unsafe fn of(id: u32, parameters: *const c_void) -> Option<Self> {
        let ids = [LAUNCH_KERNEL, LAUNCH_COOPERATIVE, LAUNCH_EXTENDED]
            .into_iter()
            .find(|ids| ids.contains(&id))?;
        (!parameters.is_null()).then_some(())?;
        // SAFETY: the caller's promise, and the pointer to a configuration is null or valid.
        let (function, mut configuration): (_, Configuration) = unsafe {
            if ids == LAUNCH_EXTENDED {
                (field(parameters, 8), *field::<*const Configuration>(parameters, 0).as_ref()?)
            } else {
                (field(parameters, 0), field(parameters, 8))
            }
        };
        if configuration.stream == 0 && id == ids[1] {
            configuration.stream = THREADS_STREAM;
        }
        Some(Self { function, configuration })
    }
}
