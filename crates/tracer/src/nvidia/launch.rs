//! The parameters of the driver's launch functions (`generated_cuda_meta.h`).

use std::ffi::c_void;

use crate::system::field;

// `CUpti_driver_api_trace_cbid`. The second of each has the thread's own stream as its default.
const KERNEL: [u32; 2] = [307, 442];
const COOPERATIVE: [u32; 2] = [477, 478];
const EXTENDED: [u32; 2] = [652, 653];
/// `CU_STREAM_PER_THREAD`.
pub const THREADS_STREAM: usize = 2;

/// The start of a `CUlaunchConfig`. The other launch functions take the same after their kernel.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Configuration {
    pub blocks: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Launch {
    /// A `CUfunction` or a `CUkernel`.
    pub function: usize,
    pub configuration: Configuration,
}

impl Launch {
    /// `None` for the deprecated functions, and for a launch on several devices at once.
    ///
    /// # Safety
    /// `parameters` are those of the driver function with this callback id.
    pub unsafe fn of(id: u32, parameters: *const c_void) -> Option<Self> {
        let ids = [KERNEL, COOPERATIVE, EXTENDED].into_iter().find(|ids| ids.contains(&id))?;
        (!parameters.is_null()).then_some(())?;
        // SAFETY: the caller's promise, and the pointer to a configuration is null or valid.
        let (function, mut configuration): (_, Configuration) = unsafe {
            if ids == EXTENDED {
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
