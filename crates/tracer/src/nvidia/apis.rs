//! Which functions of CUDA are followed through CUPTI's callbacks (`cupti_callbacks.h`).

use std::sync::OnceLock;

use wavetap_gpu_sys::cuda::SUCCESS;
use wavetap_gpu_sys::cupti::{DRIVER, RUNTIME};

use super::allocations;
use super::libraries::Cupti;
use crate::call::Role;
use crate::stacks::Detail;
use crate::system;

/// Above every callback id.
const MOST_IDS: u32 = 2048;

/// The runtime calls the driver several times for each call of its own, and each callback costs.
/// So only the driver functions that start GPU work, order it or can take long are followed.
const DRIVER_FUNCTIONS: [&str; 28] = [
    "cuLaunch",
    "cuGraphLaunch",
    "cuGraphInstantiate",
    "cuMemcpy",
    "cuMemset",
    "cuMemAlloc",
    "cuMemFree",
    "cuMemHostAlloc",
    "cuMemHostRegister",
    "cuMemCreate",
    "cuMemMap",
    "cuMemUnmap",
    "cuMemRelease",
    "cuMemRetainAllocationHandle",
    "cuProfilerStart",
    "cuProfilerStop",
    "cuModuleLoad",
    "cuLibraryLoad",
    "cuCtxCreate",
    "cuCtxSynchronize",
    "cuStreamSynchronize",
    "cuStreamQuery",
    "cuStreamWaitEvent",
    "cuEventSynchronize",
    "cuEventQuery",
    "cuEventRecord",
    "cuStreamBeginCapture",
    "cuStreamEndCapture",
];

/// The functions that are followed, by callback id: the driver's, then the runtime's.
pub struct Apis([Vec<Option<Api>>; 2]);

pub struct Api {
    pub domain: u32,
    pub id: u32,
    pub name: String,
    pub logged_name: OnceLock<u32>,
    pub role: Role,
    pub detail: Detail,
    pub memory: Option<allocations::Function>,
    /// The positions of its stream and of its event among its parameters.
    pub stream: Option<usize>,
    pub event: Option<usize>,
    /// Whether the null stream means the per-thread stream.
    pub is_per_thread: bool,
}

impl Api {
    fn new(domain: u32, id: u32, variant: &str) -> Option<Self> {
        let name = without_variant(variant);
        let role = Role::of(name);
        let matters = domain == RUNTIME || DRIVER_FUNCTIONS.iter().any(|it| name.starts_with(it));
        let (stream, event) = match name.strip_prefix("cuda").or(name.strip_prefix("cu")) {
            Some("StreamSynchronize" | "StreamQuery") => (Some(0), None),
            Some("StreamWaitEvent") => (Some(0), Some(1)),
            Some("EventRecord" | "EventRecordWithFlags") => (Some(1), Some(0)),
            Some("EventSynchronize" | "EventQuery") => (None, Some(0)),
            _ => (None, None),
        };
        (matters && role != Role::Ignored).then(|| Self {
            domain,
            id,
            name: name.to_owned(),
            logged_name: OnceLock::new(),
            role,
            detail: Detail::of(name, role),
            memory: allocations::Function::named(name),
            stream,
            event,
            is_per_thread: variant.contains("_pt"),
        })
    }

    /// Whether the function must be traced even before recording starts.
    pub fn matters_while_paused(&self) -> bool {
        use Role::{BeginCapture, EndCapture, Pause, Resume};
        self.memory.is_some() || matches!(self.role, BeginCapture | EndCapture | Pause | Resume)
    }

    pub fn is_runtime_launch(&self) -> bool {
        self.domain == RUNTIME && self.role == Role::LaunchKernel
    }
}

impl Apis {
    pub fn new(cupti: &Cupti) -> Self {
        let api = |domain, id| {
            let mut name = std::ptr::null();
            ((cupti.api.callback_name)(domain, id, &mut name) == SUCCESS).then_some(())?;
            // SAFETY: CUPTI gives a string constant.
            Api::new(domain, id, &unsafe { system::text(name) }?)
        };
        Self([DRIVER, RUNTIME].map(|domain| (0..MOST_IDS).map(|id| api(domain, id)).collect()))
    }

    #[inline]
    pub fn get(&self, domain: u32, id: u32) -> Option<&Api> {
        self.0.get((domain as usize).wrapping_sub(1))?.get(id as usize)?.as_ref()
    }

    pub fn all(&self) -> impl Iterator<Item = &Api> {
        self.0.iter().flatten().flatten()
    }
}

/// `cudaLaunchKernel` for `__cudaLaunchKernel_ptsz_v13000`, `cuMemAlloc` for `cuMemAlloc_v2`.
pub fn without_variant(name: &str) -> &str {
    let name =
        name.strip_prefix("__").filter(|rest| rest.starts_with("cudaLaunchKernel")).unwrap_or(name);
    let end = ["_v", "_pt"].iter().filter_map(|suffix| name.find(suffix)).min();
    &name[..end.unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_that_programs_write() {
        let names = [
            "__cudaLaunchKernel_ptsz_v13000",
            "cuMemcpyHtoD_v2_ptds",
            "cudaFree_v3020",
            "__cudaGetKernel_v13000",
        ];
        assert_eq!(
            names.map(without_variant),
            ["cudaLaunchKernel", "cuMemcpyHtoD", "cudaFree", "__cudaGetKernel"]
        );
    }
}
