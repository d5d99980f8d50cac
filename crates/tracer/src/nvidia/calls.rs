//! CUDA's calls, from CUPTI's callbacks (`cupti_callbacks.h`).

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, Once, OnceLock};

use super::libraries::{Context, Cupti, SUCCESS, Status};
use super::windows::Windows;
use super::{Cuda, allocations, measuring, with_cuda};
use crate::call::{self, Captures, Role};
use crate::clock::quick_now;
use crate::lifecycle;
use crate::log::Call;
use crate::system::{self, field, lock, now, thread_id};

// `CUpti_CallbackDomain`.
const DRIVER: u32 = 1;
const RUNTIME: u32 = 2;
const RESOURCE: u32 = 3;
// `CUpti_CallbackIdResource`.
const CONTEXT_CREATED: u32 = 1;
const CONTEXT_DESTROYED: u32 = 2;
const MODULE_LOADED: u32 = 6;
/// Above every callback id.
const MOST_IDS: u32 = 2048;
/// `CUDA_ERROR_NOT_READY`, which is an answer and no error.
const NOT_READY: Status = 600;

/// The runtime calls the driver several times for each call of its own, and each callback costs.
/// So only the driver functions that start GPU work or can take long are followed.
const DRIVER_FUNCTIONS: [&str; 24] = [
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
    "cuEventSynchronize",
    "cuStreamBeginCapture",
    "cuStreamEndCapture",
];

/// `CUpti_CallbackData`.
#[repr(C)]
pub struct CallbackData {
    pub is_exit: u32,
    function: *const c_char,
    pub parameters: *const c_void,
    pub result: *const Status,
    pub kernel: *const c_char,
    pub context: Context,
    pub context_id: u32,
    tool_data: *mut u64,
    pub correlation: u32,
}

#[derive(Default)]
pub struct Calls {
    subscriber: usize,
    /// The functions that are followed, by callback id: the driver's, then the runtime's.
    apis: [Vec<Option<Api>>; 2],
    pub captures: Captures,
    /// The highest correlation id so far, counted past the 32 bits that CUPTI gives.
    last_correlation: AtomicU64,
    windows: Mutex<Windows>,
    /// Counts how often functions have ceased to be followed.
    generation: AtomicU32,
}

struct Api {
    name: String,
    logged_name: OnceLock<u32>,
    role: Role,
    memory: Option<allocations::Function>,
}

impl Api {
    /// Whether it must be seen while recording is off too.
    fn is_always_followed(&self) -> bool {
        use Role::{BeginCapture, EndCapture, Pause, Resume};
        self.memory.is_some() || matches!(self.role, BeginCapture | EndCapture | Pause | Resume)
    }
}

/// The followed calls that a thread is in. Only the outermost is logged.
#[derive(Clone, Copy)]
struct Nest {
    depth: u32,
    /// That of the outermost, which those within it share.
    correlation: u32,
    /// [`Calls::generation`] when that was entered.
    generation: u32,
    /// When that was, if it is to be logged.
    started: Option<u64>,
}

/// The generation of a thread of ours.
const IGNORED: u32 = u32::MAX;

thread_local! {
    static NEST: Cell<Nest> =
        const { Cell::new(Nest { depth: 0, correlation: 0, generation: 0, started: None }) };
}

/// For a thread of ours.
pub fn ignore_this_thread() {
    NEST.set(Nest { depth: 1, generation: IGNORED, ..NEST.get() });
}

impl Calls {
    pub fn new(cupti: &Cupti, subscriber: usize) -> Self {
        let api = |domain, id| {
            let mut name = std::ptr::null();
            ((cupti.callback_name)(domain, id, &mut name) == SUCCESS).then_some(())?;
            // SAFETY: CUPTI gives a string constant.
            let variant = unsafe { system::text(name) }?;
            let name = without_variant(&variant).to_owned();
            let role = Role::of(&name);
            let matters =
                domain == RUNTIME || DRIVER_FUNCTIONS.iter().any(|prefix| name.starts_with(prefix));
            (matters && role != Role::Ignored).then(|| Api {
                name,
                logged_name: OnceLock::new(),
                role,
                memory: allocations::Function::named(&variant),
            })
        };
        let apis =
            [DRIVER, RUNTIME].map(|domain| (0..MOST_IDS).map(|id| api(domain, id)).collect());
        Self { subscriber, apis, ..Self::default() }
    }

    /// What must be known whenever recording starts.
    pub fn follow_always(&self, cupti: &Cupti) {
        (cupti.enable_callback)(1, self.subscriber, RESOURCE, CONTEXT_DESTROYED);
        self.follow(cupti, true, Api::is_always_followed);
    }

    /// What a run that measures kernels needs besides.
    pub fn follow_for_measuring(&self, cupti: &Cupti) {
        for resource in [CONTEXT_CREATED, MODULE_LOADED] {
            (cupti.enable_callback)(1, self.subscriber, RESOURCE, resource);
        }
        self.follow_rest(cupti, true);
    }

    pub fn follow_rest(&self, cupti: &Cupti, enable: bool) {
        self.follow(cupti, enable, |api| !api.is_always_followed());
        self.generation.fetch_add((!enable).into(), Relaxed);
    }

    fn follow(&self, cupti: &Cupti, enable: bool, chosen: impl Fn(&Api) -> bool) {
        for (domain, apis) in [DRIVER, RUNTIME].into_iter().zip(&self.apis) {
            for (id, _) in (0..).zip(apis).filter(|(_, api)| api.as_ref().is_some_and(&chosen)) {
                (cupti.enable_callback)(enable.into(), self.subscriber, domain, id);
            }
        }
    }

    /// The full correlation id that is nearest to the latest and ends in these 32 bits.
    pub fn widen(&self, correlation: u32) -> u64 {
        let last = self.last_correlation.load(Relaxed);
        let ahead = correlation.wrapping_sub(last as u32).cast_signed();
        let wide = last.checked_add_signed(ahead.into()).unwrap_or(correlation.into());
        // Seldom written, so that threads do not fight over it.
        if ahead > 1 << 20 {
            self.last_correlation.store(wide, Relaxed);
        }
        wide
    }
}

/// `cudaLaunchKernel` for `__cudaLaunchKernel_ptsz_v13000`, `cuMemAlloc` for `cuMemAlloc_v2`.
fn without_variant(name: &str) -> &str {
    let name =
        name.strip_prefix("__").filter(|rest| rest.starts_with("cudaLaunchKernel")).unwrap_or(name);
    let end = ["_v", "_pt"].iter().filter_map(|suffix| name.find(suffix)).min();
    &name[..end.unwrap_or(name.len())]
}

/// # Safety
/// `data` is what CUPTI passes for this domain.
pub unsafe extern "C" fn called(_: usize, domain: u32, id: u32, data: *const c_void) {
    // Half of all callbacks are of the driver's launch within the runtime's, and only to be counted.
    if domain == DRIVER
        && let Some(cuda) = super::CUDA.get().filter(|cuda| cuda.measuring.is_none())
        && let Some(Some(Api { memory: None, .. })) = cuda.calls.apis[0].get(id as usize)
        // SAFETY: the caller's promise.
        && NEST.with(|nest| count_if_inner(nest, unsafe { &*data.cast() }))
    {
        return;
    }
    // SAFETY: the same.
    unsafe { handle(domain, id, data) }
}

fn count_if_inner(cell: &Cell<Nest>, data: &CallbackData) -> bool {
    let nest = cell.get();
    let depth = match (data.is_exit, nest.depth) {
        (0, depth @ 1..) if nest.correlation == data.correlation => depth + 1,
        (1.., depth @ 2..) => depth - 1,
        _ => return false,
    };
    cell.set(Nest { depth, ..nest });
    true
}

/// # Safety
/// As for [`called`].
#[inline(never)]
unsafe fn handle(domain: u32, id: u32, data: *const c_void) {
    // SAFETY: the caller's promise. `CUpti_ResourceData` has a context, a stream and a descriptor.
    let outcome = with_cuda(|cuda| unsafe {
        match domain {
            DRIVER | RUNTIME => {
                if let Some(Some(api)) = cuda.calls.apis[domain as usize - 1].get(id as usize) {
                    cuda.entered_or_left(api, &*data.cast());
                    if let Some(function) = api.memory {
                        cuda.count_memory(function, &*data.cast());
                    }
                    // A thread that only waits keeps nothing from being measured.
                    if let Some(measuring) = &cuda.measuring
                        && domain == DRIVER
                        && !api.name.ends_with("Synchronize")
                    {
                        measuring.called(cuda, id, api.role, &*data.cast());
                    }
                }
            }
            RESOURCE => cuda.resource_changed(id, field(data, 0), field(data, 16)),
            _ => {}
        }
    });
    if outcome.is_none() {
        measuring::abandon_call();
    }
}

impl Cuda {
    /// # Safety
    /// The arguments are those of a `CUpti_ResourceData` with this callback id.
    unsafe fn resource_changed(
        &'static self,
        id: u32,
        context: Context,
        descriptor: *const c_void,
    ) {
        match (id, &self.measuring) {
            (CONTEXT_CREATED, Some(measuring)) => measuring.context_created(context),
            // SAFETY: the caller's promise.
            (MODULE_LOADED, Some(measuring)) => unsafe { measuring.module_loaded(descriptor) },
            (CONTEXT_DESTROYED, measuring) => {
                measuring.as_ref().inspect(|measuring| measuring.context_ending(self, context));
                self.devices.context_destroyed(context).inspect(|it| self.session.freed_all(*it));
            }
            _ => {}
        }
    }

    fn entered_or_left(&self, api: &Api, data: &CallbackData) {
        NEST.with(|cell| {
            let nest = cell.get();
            if data.is_exit != 0 {
                // The depth is kept while we work, since what we ask of the driver may be followed too.
                if nest.depth == 1 && nest.generation != IGNORED {
                    self.left(api, data, nest.started);
                }
                // A call that was under way when callbacks were turned on has no entry.
                let depth = nest.depth.saturating_sub(1);
                return cell.set(Nest { depth, ..nest });
            }
            // And one that was under way when they were turned off has no exit.
            let generation = self.calls.generation.load(Relaxed);
            let is_stale = ![generation, IGNORED].contains(&nest.generation)
                && nest.correlation != data.correlation;
            if nest.depth > 0 && !is_stale {
                return cell.set(Nest { depth: nest.depth + 1, ..nest });
            }
            let nest = Nest { depth: 1, correlation: data.correlation, generation, started: None };
            cell.set(nest);
            cell.set(Nest { started: self.entered(api, data), ..nest });
        });
    }

    /// Gives the time, if the call is to be logged.
    fn entered(&self, api: &Api, data: &CallbackData) -> Option<u64> {
        api.role.obey(self.session);
        let (epoch, start) = (self.session.epoch(), quick_now());
        let is_on = !epoch.is_multiple_of(2) && self.is_recording.load(Acquire);
        (is_on && self.session.records_at(start)).then_some(())?;
        let correlation = self.calls.widen(data.correlation);
        lock(&self.calls.windows).add(epoch, correlation);
        if api.role.gives_work() {
            call::begin_submitting(self.session, correlation, start, false);
        }
        Some(start)
    }

    /// The recorded calls around the one with this correlation id, if it is among them.
    pub(super) fn recorded_around(&self, correlation: u64) -> Option<RangeInclusive<u64>> {
        let open = self.session.records_at(now()).then(|| self.session.epoch());
        lock(&self.calls.windows).around(correlation, open)
    }

    fn left(&self, api: &Api, data: &CallbackData, started: Option<u64>) {
        let end = quick_now();
        // SAFETY: every function that is followed returns an error code.
        let status = unsafe { data.result.as_ref() }
            .copied()
            .filter(|status| *status != NOT_READY)
            .unwrap_or(SUCCESS);
        if status == SUCCESS || api.role == Role::EndCapture {
            self.calls.captures.observe(api.role);
        }
        let device = self.device_of_current(data.context, data.context_id);
        let launches = api.role.launches();
        if let Some(start) = started {
            if launches {
                static FIRST_LAUNCH: Once = Once::new();
                FIRST_LAUNCH.call_once(lifecycle::wait_first_at_exit);
                lifecycle::expect_work_at_exit();
            }
            let names_kernel = status != SUCCESS && api.role == Role::LaunchKernel;
            let call = Call {
                name: *api.logged_name.get_or_init(|| self.session.name(api.name.as_bytes())),
                launches: call::launches(api.role, self.calls.captures.any()),
                thread: thread_id(),
                correlation: Some(self.calls.widen(data.correlation)),
                start,
                duration: end.saturating_sub(start),
                device: device.filter(|_| launches),
                error: (status != SUCCESS)
                    .then(|| self.session.name(self.error_name(status).as_bytes())),
                // SAFETY: for a launch, CUPTI gives the kernel's name or null.
                kernel: names_kernel.then(|| unsafe { self.session.c_name(data.kernel) }).flatten(),
                stream: None,
                event: None,
            };
            crate::collectives::observe(self.session, &call, false);
            self.session.log(call);
            if api.role.gives_work() {
                call::end_submitting(self.session);
            }
        }
        if let Some(device) = device.filter(|_| status != SUCCESS) {
            self.note_if_fault(status, device);
        }
    }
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

    #[test]
    fn correlation_ids_count_past_32_bits() {
        let calls = Calls::default();
        let ids =
            [5, 1 << 30, 2 << 30, 3 << 30, u32::MAX, 7, u32::MAX - 1].map(|id| calls.widen(id));
        assert_eq!(
            ids,
            [5, 1 << 30, 2 << 30, 3 << 30, (1 << 32) - 1, (1 << 32) + 7, (1 << 32) - 2]
        );
    }
}
