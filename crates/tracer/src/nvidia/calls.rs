//! CUDA's calls, from CUPTI's callbacks (`cupti_callbacks.h`).

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};

use wavetap_gpu_sys::cuda::{Context, NOT_READY, SUCCESS, THREADS_STREAM};
use wavetap_gpu_sys::cupti::{self, CallbackData, DRIVER, RESOURCE, RUNTIME};

use super::apis::{Api, Apis};
use super::launch::CudaLaunch;
use super::launched::Details;
use super::storm::Storm;
use super::windows::Windows;
use super::{CUDA, Cuda, hooks, measuring, with_cuda};
use crate::call::{self, Captures, Role};
use crate::clock::quick_now;
use crate::lifecycle;
use crate::log::Call;
use crate::system::{field, lock, now, thread_id};

#[derive(Default)]
pub struct Calls {
    pub apis: OnceLock<Apis>,
    pub captures: Captures,
    pub storm: Storm,
    /// Set for good by a launch that has not passed the [gate](super::gate).
    pub bypass_gate: AtomicBool,
    pub have_launched_graph: AtomicBool,
    have_launched: AtomicBool,
    /// The highest correlation id so far, counted past the 32 bits that CUPTI gives.
    last_correlation: AtomicU64,
    windows: Mutex<Windows>,
    /// Incremented each time CUPTI is released.
    generation: AtomicU32,
}

/// The followed calls that a thread is in. Only the outermost is logged.
#[derive(Clone, Copy)]
struct Nest {
    depth: u32,
    /// [`Calls::generation`] when the outermost call was entered.
    generation: u32,
    /// When the outermost call was entered, if it is to be logged.
    started: Option<u64>,
    /// The callback id of the runtime function whose name the call is logged under.
    logged_as: Option<u32>,
}

/// A kernel launch through the CUDA runtime. We log the driver launch inside it, under the runtime
/// function's name, so that the runtime's callbacks can be turned off during a [`Storm`].
#[derive(Clone, Copy)]
struct RuntimeLaunch {
    id: u32,
    correlation: u32,
    start: u64,
}

/// The generation that marks the tracer's own threads.
const IGNORED: u32 = u32::MAX;

thread_local! {
    static NEST: Cell<Nest> = const {
        Cell::new(Nest { depth: 0, generation: 0, started: None, logged_as: None })
    };
    /// The current runtime launch, until the driver launch inside it takes it.
    static RUNTIME_LAUNCH: Cell<Option<RuntimeLaunch>> = const { Cell::new(None) };
}

/// Ignores the calling thread's CUDA calls. For the tracer's own threads.
pub fn ignore_this_thread() {
    NEST.set(Nest { depth: 1, generation: IGNORED, ..NEST.get() });
}

impl Calls {
    pub fn generation(&self) -> u32 {
        self.generation.load(Relaxed)
    }

    /// Called when CUPTI is released. After the next attach, its correlation ids may restart from
    /// 1.
    pub fn start_afresh(&self) {
        self.generation.fetch_add(1, Relaxed);
        self.last_correlation
            .store(((self.last_correlation.load(Relaxed) >> 32) + 2) << 32, Relaxed);
        self.have_launched.store(false, Relaxed);
        self.storm.end();
        while self.captures.any() {
            self.captures.observe(Role::EndCapture);
        }
    }

    /// Extends a 32-bit correlation id to the 64-bit id that is nearest to the latest one.
    pub fn widen(&self, correlation: u32) -> u64 {
        let last = self.last_correlation.load(Relaxed);
        let ahead = correlation.wrapping_sub(last as u32).cast_signed();
        let wide = last.checked_add_signed(ahead.into()).unwrap_or(correlation.into());
        // Written rarely, to avoid contention between threads.
        if ahead > 1 << 20 {
            self.last_correlation.store(wide, Relaxed);
        }
        wide
    }
}

/// # Safety
/// `data` is what CUPTI passes for this domain.
pub unsafe extern "C" fn called(_: usize, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: the caller's promise. `CUpti_ResourceData` has a context, a stream and a descriptor.
    let outcome = with_cuda(|cuda| unsafe {
        if (domain, id) == (RESOURCE, cupti::DRIVER_STARTED) {
            // This callback has no data.
            cuda.enable_hardware_trace();
        } else if domain == RESOURCE {
            cuda.resource_changed(id, field(data, 0), field(data, 16));
        } else if let Some(api) = cuda.calls.apis.get().and_then(|apis| apis.get(domain, id)) {
            cuda.function_called(api, &*data.cast());
        }
    });
    if outcome.is_none() {
        measuring::abandon_call();
    }
}

/// The id that CUPTI's records use for a stream. `None` unless activity is being recorded.
pub fn stream_number(stream: usize) -> Option<u32> {
    let cuda = CUDA.get().filter(|cuda| cuda.is_recording.load(Acquire))?;
    (stream > THREADS_STREAM).then(|| cuda.stream_number(0, stream, false))?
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
        match (id, self.measuring.get()) {
            (cupti::CONTEXT_CREATED, Some(measuring)) => measuring.context_created(context),
            // SAFETY: the caller's promise.
            (cupti::MODULE_LOADED, Some(measuring)) => unsafe {
                measuring.module_loaded(descriptor)
            },

            (cupti::CONTEXT_DESTROYED, measuring) => {
                measuring.inspect(|measuring| measuring.context_ending(self, context));
                self.functions.forget_handles();
                self.devices.context_destroyed(context).inspect(|it| self.session.freed_all(*it));
            }
            _ => {}
        }
    }

    /// # Safety
    /// `data` is what CUPTI passes for `api`, here and below.
    unsafe fn function_called(&'static self, api: &Api, data: &CallbackData) {
        // SAFETY: the caller's promise.
        unsafe {
            if api.is_runtime_launch() {
                return self.runtime_launch(api, data);
            }
            if hooks::current().is_none() {
                self.stand_in_for_hook(api, data);
            }
            self.entered_or_left(api, data);
            // A thread that only waits does not disturb a measurement.
            if let Some(measuring) = self.measuring.get()
                && api.domain == DRIVER
                && !api.name.ends_with("Synchronize")
                && api.stream.or(api.event).is_none()
            {
                measuring.called(self, api.id, api.role, data);
            }
        }
    }

    /// Does the essential work of the [`hooks`] for a call that bypassed them.
    unsafe fn stand_in_for_hook(&self, api: &Api, data: &CallbackData) {
        if api.domain == RUNTIME && hooks::are_in_place() {
            return;
        }
        if data.is_exit == 0 {
            api.role.obey(self.session);
        }
        if api.role.launches() && !self.calls.bypass_gate.load(Relaxed) {
            self.calls.bypass_gate.store(true, Relaxed);
        }
        // SAFETY: the caller's promise.
        unsafe {
            match api.memory {
                Some(function) if data.is_exit == 0 => self.count_freed(function, data.parameters),
                Some(function) if data.result.as_ref() == Some(&SUCCESS) => {
                    self.count_allocated(function, data.parameters);
                }
                _ => {}
            }
        }
    }

    unsafe fn runtime_launch(&self, api: &Api, data: &CallbackData) {
        let correlation = data.correlation;
        if data.is_exit == 0 {
            return RUNTIME_LAUNCH.set(Some(RuntimeLaunch {
                id: api.id,
                correlation,
                start: quick_now(),
            }));
        }
        // The runtime returned without calling the driver.
        if let Some(launch) = RUNTIME_LAUNCH.take().filter(|it| it.correlation == correlation) {
            // SAFETY: the caller's promise.
            unsafe { self.left(api, api, data, self.entered(api, data, launch.start)) };
        }
    }

    unsafe fn entered_or_left(&self, api: &Api, data: &CallbackData) {
        NEST.with(|cell| {
            let (nest, generation) = (cell.get(), self.calls.generation());
            if data.is_exit != 0 {
                // Keep the depth until we are done, since our own driver calls may cause callbacks
                // too.
                if nest.depth == 1 && nest.generation == generation {
                    let logged_as = |id| self.calls.apis.get()?.get(RUNTIME, id);
                    let logged_as = nest.logged_as.and_then(logged_as).unwrap_or(api);
                    // SAFETY: the caller's promise.
                    unsafe { self.left(api, logged_as, data, nest.started) };
                }
                // A call that was running when the callbacks were enabled had no entry callback.
                return cell.set(Nest { depth: nest.depth.saturating_sub(1), ..nest });
            }
            // A call that was running when the callbacks were disabled had no exit callback, so
            // check the generation.
            if nest.depth > 0 && [generation, IGNORED].contains(&nest.generation) {
                return cell.set(Nest { depth: nest.depth + 1, ..nest });
            }
            let correlation = data.correlation;
            let mut nest = Nest { depth: 1, generation, started: None, logged_as: None };
            cell.set(nest);
            let outer = RUNTIME_LAUNCH.get().filter(|it| it.correlation == correlation);
            if api.role == Role::LaunchKernel {
                RUNTIME_LAUNCH.set(None);
                nest.logged_as = self.calls.storm.runtime_function(outer.map(|it| it.id));
            } else if outer.is_some() {
                // The runtime is loading the kernel that it is to launch.
                return;
            }
            // SAFETY: the caller's promise.
            nest.started =
                unsafe { self.entered(api, data, outer.map_or_else(quick_now, |it| it.start)) };
            cell.set(nest);
        });
    }

    /// Gives `start`, if the call is to be logged.
    unsafe fn entered(&self, api: &Api, data: &CallbackData, start: u64) -> Option<u64> {
        if api.role == Role::LaunchGraph {
            self.calls.have_launched_graph.store(true, Relaxed);
        }
        let epoch = self.session.epoch();
        let is_on = !epoch.is_multiple_of(2) && self.is_recording.load(Acquire);
        (is_on && self.session.records_at(start)).then_some(())?;
        let correlation = self.calls.widen(data.correlation);
        lock(&self.calls.windows).add(epoch, correlation);
        if api.role.gives_work() {
            call::begin_submitting(self.session, correlation, start, false);
            // SAFETY: the caller's promise.
            if let Some(details) = unsafe { self.details_of(api, data) } {
                self.launched.add(correlation, start, details);
            }
        }
        Some(start)
    }

    /// The details of a launch that CUPTI's activity records lack.
    unsafe fn details_of(&self, api: &Api, data: &CallbackData) -> Option<Details> {
        // SAFETY: the caller's promise. A kernel that CUPTI has named is a valid one.
        unsafe {
            match api.role {
                Role::LaunchKernel if api.domain == DRIVER && !data.kernel.is_null() => {
                    let handle = CudaLaunch::of(api.id, data.parameters)?.function;
                    let function = self.function(handle, data.kernel)?;
                    function.is_namesake.then_some(Details::Namesake(function))
                }
                Role::LaunchGraph if !data.parameters.is_null() => {
                    let (nodes, replay) = self.graphs.nodes_of(field(data.parameters, 0))?;
                    Some(Details::Graph(nodes, replay))
                }
                _ => None,
            }
        }
    }

    /// The range of recorded correlation ids that `correlation` belongs to, if its call was
    /// recorded.
    pub(super) fn recorded_around(&self, correlation: u64) -> Option<RangeInclusive<u64>> {
        let open = self.session.records_at(now()).then(|| self.session.epoch());
        lock(&self.calls.windows).around(correlation, open)
    }

    fn stream_number(&self, context: Context, stream: usize, is_per_thread: bool) -> Option<u32> {
        (!self.is_capturing()).then_some(())?;
        // Only a default stream needs a context to tell which it is.
        let (context, mut number) = (if stream <= THREADS_STREAM { context } else { 0 }, 0);
        let status =
            (self.cupti()?.api.stream_id)(context, stream, is_per_thread.into(), &mut number);
        (status == SUCCESS).then_some(number)
    }

    /// The stream and the event of a call that has succeeded.
    unsafe fn stream_and_event(
        &self,
        api: &Api,
        data: &CallbackData,
    ) -> (Option<u32>, Option<u64>) {
        // SAFETY: the caller's promise, and all these parameters are handles.
        unsafe {
            let handle = |position: usize| {
                (!data.parameters.is_null()).then(|| field::<usize>(data.parameters, 8 * position))
            };
            // A kernel's activity record has its stream, but arrives too late to match the kernel
            // to a collective.
            let is_wanted = api.domain == DRIVER && self.session.collectives.are_being_launched();
            let of_launch = || Some(CudaLaunch::of(api.id, data.parameters)?.configuration.stream);
            let stream = api.stream.and_then(handle).or_else(|| is_wanted.then(of_launch)?);
            let stream =
                stream.and_then(|it| self.stream_number(data.context, it, api.is_per_thread));
            (stream, api.event.and_then(handle).map(|event| event as u64))
        }
    }

    unsafe fn left(&self, api: &Api, logged_as: &Api, data: &CallbackData, started: Option<u64>) {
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
                if !self.calls.have_launched.load(Relaxed) {
                    self.calls.have_launched.store(true, Relaxed);
                    lifecycle::wait_first_at_exit();
                }
                lifecycle::expect_work_at_exit();
            }
            let names_kernel = status != SUCCESS && api.role == Role::LaunchKernel;
            let (stream, event) = match status {
                // SAFETY: the caller's promise.
                SUCCESS => unsafe { self.stream_and_event(api, data) },
                _ => (None, None),
            };
            let Api { name, logged_name, .. } = logged_as;
            let call = Call {
                name: *logged_name.get_or_init(|| self.session.name(name.as_bytes())),
                launches: call::launches(api.role, self.is_capturing()),
                thread: thread_id(),
                correlation: Some(self.calls.widen(data.correlation)),
                start,
                duration: end.saturating_sub(start),
                device: device.filter(|_| launches),
                error: (status != SUCCESS)
                    .then(|| self.session.name(self.error_name(status).as_bytes())),
                // SAFETY: for a launch, CUPTI gives the kernel's name or null.
                kernel: names_kernel.then(|| unsafe { self.session.c_name(data.kernel) }).flatten(),
                stream,
                event,
                stack: crate::stacks::of_call(self.session, api.detail, end.saturating_sub(start)),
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
    fn correlation_ids_count_past_32_bits() {
        let calls = Calls::default();
        let ids =
            [5, 1 << 30, 2 << 30, 3 << 30, u32::MAX, 7, u32::MAX - 1].map(|id| calls.widen(id));
        assert_eq!(
            ids,
            [5, 1 << 30, 2 << 30, 3 << 30, (1 << 32) - 1, (1 << 32) + 7, (1 << 32) - 2]
        );
    }

    #[test]
    fn correlation_ids_rise_whether_or_not_cupti_starts_again() {
        for next in [1, 9, u32::MAX - 9] {
            let calls = Calls::default();
            let before = calls.widen(8);
            calls.start_afresh();
            let after = calls.widen(next);
            assert!(before < after && calls.widen(next + 1) == after + 1);
        }
    }
}
