//! Attaches to CUPTI when recording starts, and releases it afterwards.
//!
//! Once started, CUPTI slows a program down until `cuptiFinalize`, whether or not it traces.

use std::env;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::{MutexGuard, TryLockError};

use wavetap_gpu_sys::cuda::SUCCESS;
use wavetap_gpu_sys::cupti::activity::{DEVICE_BUFFER_SIZE, FORCED, HOST_PINNED};
use wavetap_gpu_sys::cupti::{self, RESOURCE, SubscriberNames, TAKEN};

use super::apis::{Api, Apis};
use super::gate::{self, wait_until};
use super::libraries::Cupti;
use super::measuring::Measuring;
use super::own_profiler::{self, Ourselves};
use super::{CUDA, Cuda, activity, buffers, calls, hooks};
use crate::clock::quick_now;
use crate::system::{self, lock, now, text_in};

const SECOND: u64 = 1_000_000_000;
/// How long CUPTI is kept after recording stops, for a launch that began just before and for a
/// range that reopens at once. The time doubles whenever CUPTI is needed again soon after its
/// release.
const SHORTEST_LINGER_NS: u64 = SECOND / 4;
const LONGEST_LINGER_NS: u64 = 60 * SECOND;
/// The CUPTI API version of CUDA 12.6. Earlier releases can crash if they are finalized after
/// tracing a graph.
const FINALIZES_GRAPHS: u32 = 24;

/// Asks that Blackwell GPUs time kernels in hardware. CUPTI cannot undo that for another profiler,
/// and releases up to 13.4 can crash with it, so it is not the default.
const HARDWARE_TRACE: &str = "WAVETAP_CUDA_HW_TRACE";

/// The code and the reason for a finding.
pub type Failure = (&'static str, String);

#[derive(Default)]
pub struct Attachment {
    subscription: Option<Subscription>,
    is_tracing: bool,
    /// When recording was last seen to be wanted.
    due_at: u64,
    released_at: u64,
    /// How often [`SHORTEST_LINGER_NS`] has doubled.
    doublings: u32,
    /// Set permanently by an error, or when a measuring run has had to yield CUPTI to the program's
    /// profiler.
    has_given_up: bool,
}

#[derive(Clone, Copy)]
struct Subscription {
    handle: usize,
    /// Whether the subscription belongs to the program's own profiler.
    is_borrowed: bool,
}

/// What happens to CUPTI when the tracer releases it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Finalize,
    /// CUPTI stops tracing, but keeps what the program's profiler has set up.
    StopTracing,
    /// CUPTI keeps tracing, for the program's profiler. A graph that ran untraced in between would
    /// break if that profiler finalized CUPTI.
    HandOverTracing,
}

/// The locked attachment. Only its holder changes what CUPTI does.
struct Locked<'a> {
    state: MutexGuard<'a, Attachment>,
    _ourselves: Ourselves,
}

impl Deref for Locked<'_> {
    type Target = Attachment;
    fn deref(&self) -> &Attachment {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Attachment {
        &mut self.state
    }
}

impl Cuda {
    fn lock_attachment(&self) -> Locked<'_> {
        Locked { state: lock(&self.attachment), _ourselves: Ourselves::begin() }
    }

    /// Locks with a timeout, for a thread that the lock's holder may be waiting for.
    fn lock_attachment_within(&self, patience: u64) -> Option<Locked<'_>> {
        let mut state = None;
        wait_until(now() + patience, || {
            state = match self.attachment.try_lock() {
                Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
                other => other.ok(),
            };
            state.is_some()
        });
        Some(Locked { state: state?, _ourselves: Ourselves::begin() })
    }

    /// With `CUDA_LAUNCH_BLOCKING`, the GPU writes its timestamps to host memory, so the times of
    /// kernels before a fault survive the fault. This adds 0.2 µs to each kernel's reported
    /// duration.
    pub(super) fn times_survive_faults(&self) -> bool {
        self.has_times_on_host.load(Relaxed)
    }

    /// Takes CUPTI if it is needed and free. Once this returns, launches are recorded.
    pub(super) fn follow_session(&self) {
        if self.is_recording.load(SeqCst) {
            return;
        }
        let state = &mut self.lock_attachment();
        if state.has_given_up || self.is_exiting.load(Acquire) || own_profiler::is_active() {
            return;
        }
        self.is_held_by_stranger.store(false, SeqCst);
        if let Err((code, reason)) = self.take_cupti(state) {
            let is_held = code == "other_profiler";
            self.is_held_by_stranger.store(is_held, SeqCst);
            state.has_given_up = !is_held;
            self.session
                .notice(code, format!("Its work on NVIDIA GPUs is not recorded: {reason}."));
        }
    }

    fn take_cupti(&self, state: &mut Attachment) -> Result<(), Failure> {
        let (is_due, assignment) = (self.session.is_due_at(now()), self.session.assignment());
        // Without the hooks, only CUPTI can tell us of `cudaProfilerStart`.
        if !is_due && assignment.is_none() && hooks::are_in_place() {
            return Ok(());
        }
        if self.cupti.get().is_none() {
            let loaded = Cupti::load(&self.driver).map_err(|reason| ("unknown_runtime", reason))?;
            let cupti = self.cupti.get_or_init(|| loaded);
            self.session.log(crate::log::Runtime { description: cupti.description.clone() });
        }
        let Some(cupti) = self.cupti() else { return Ok(()) };
        if state.subscription.is_none() {
            self.has_started_cupti.fetch_or(own_profiler::copy_in_use().is_none(), SeqCst);
            state.subscription = Some(subscribe(cupti)?);
            self.has_cupti.store(true, SeqCst);
            self.calls.apis.get_or_init(|| Apis::new(cupti));
            if let Some(assignment) = assignment {
                self.measuring
                    .get_or_init(|| Measuring::new(assignment, cupti.library, cupti.version));
            }
            self.enable_callbacks(state, true, |api| {
                assignment.is_some() || api.matters_while_paused()
            });
            self.enable_resource_callbacks(state, true);
        }
        if is_due && assignment.is_none() && !state.is_tracing {
            state.is_tracing = true;
            self.enable_callbacks(state, true, |api| !api.matters_while_paused());
            self.start_tracing(cupti).map_err(|reason| ("runtime_failed", reason))?;
            let was_in_vain = state.released_at != 0 && now() < state.released_at + 5 * SECOND;
            state.doublings = if was_in_vain { state.doublings + 1 } else { 0 };
            state.due_at = now();
            self.is_recording.store(true, SeqCst);
        }
        Ok(())
    }

    fn start_tracing(&self, cupti: &Cupti) -> Result<(), String> {
        extern "C" fn clock() -> u64 {
            quick_now()
        }
        // These attributes apply only to contexts created later, and would stay set after we
        // release CUPTI.
        if self.is_starting.load(Relaxed) && !own_profiler::has_used_cupti() {
            // Each context starts with three device buffers, and gets more if needed. One buffer
            // holds 25,000 kernels.
            cupti.set_attribute(DEVICE_BUFFER_SIZE, &800_000_usize.to_ne_bytes());
            let is_on_host =
                is_set("CUDA_LAUNCH_BLOCKING") && cupti.set_attribute(HOST_PINNED, &[1]) == SUCCESS;
            self.has_times_on_host.store(is_on_host, Relaxed);
        }
        let api = &cupti.api;
        if own_profiler::has_used_cupti() {
            // Our records must not go into a buffer that the program has lent.
            (api.flush)(FORCED);
        }
        cupti.check("cuptiActivityRegisterTimestampCallback", (api.register_clock)(clock))?;
        let status = (api.register_buffers)(buffers::requested, buffers::completed);
        cupti.check("cuptiActivityRegisterCallbacks", status)?;
        // Reading the dropped count resets it. Any drops so far belong to another profiler.
        (api.dropped_records)(0, 0, &mut 0);
        let enable = |kind| cupti.check("cuptiActivityEnable", (api.enable_activity)(kind));
        activity::KINDS.into_iter().try_for_each(enable)?;
        system::at_exit(finish_releasing);
        Ok(())
    }

    /// Called when the driver has started but has no context yet.
    pub(super) fn enable_hardware_trace(&self) {
        let Some(cupti) =
            self.cupti().filter(|_| is_set(HARDWARE_TRACE) && self.measuring.get().is_none())
        else {
            return;
        };
        let reason = match cupti.newer.enable_hardware_trace.map(|enable| enable(1)) {
            Some(SUCCESS) => return,
            Some(status) => cupti.failure("cuptiActivityEnableHWTrace", status),
            None => "this CUPTI does not support it".to_owned(),
        };
        let message = format!(
            "{HARDWARE_TRACE} is set, but kernels are timed without hardware trace: {reason}. \
             Hardware trace needs a Blackwell GPU and CUPTI 12.8 or later."
        );
        self.session.notice("no_hardware_trace", message);
    }

    fn enable_callbacks(&self, state: &Attachment, is_on: bool, chosen: impl Fn(&Api) -> bool) {
        // If the runtime's callbacks are enabled within `cudaProfilerStart`, CUPTI 13 reports no
        // more runtime calls to the program's profiler until it is finalized. We never finalize it
        // under a borrowed subscription, so in that case only driver calls are traced.
        let is_borrowed = state.subscription.is_some_and(|it| it.is_borrowed);
        let apis = self.calls.apis.get().into_iter().flat_map(Apis::all);
        apis.filter(|api| chosen(api) && !(is_borrowed && api.domain == cupti::RUNTIME))
            .for_each(|it| self.enable_callback(state, is_on, it.domain, it.id));
    }

    fn enable_resource_callbacks(&self, state: &Attachment, is_on: bool) {
        let for_measuring =
            self.measuring.get().map(|_| [cupti::CONTEXT_CREATED, cupti::MODULE_LOADED]);
        let for_hardware_trace = is_set(HARDWARE_TRACE).then_some(cupti::DRIVER_STARTED);
        let optional = for_measuring.into_iter().flatten().chain(for_hardware_trace);
        for id in optional.chain([cupti::CONTEXT_DESTROYED]) {
            if !own_profiler::wants_callback(RESOURCE, id) {
                self.enable_callback(state, is_on, RESOURCE, id);
            }
        }
    }

    fn enable_callback(&self, state: &Attachment, is_on: bool, domain: u32, id: u32) {
        if let Some((cupti, subscription)) = self.cupti().zip(state.subscription) {
            (cupti.api.enable_callback)(is_on.into(), subscription.handle, domain, id);
        }
    }

    /// Pauses the session while another profiler has CUPTI, and resumes it afterwards.
    pub(super) fn follow_other_profilers(&self) {
        self.session.guard(|| {
            let is_displaced =
                || own_profiler::is_active() || self.is_held_by_stranger.load(SeqCst);
            self.session.follow_displacement(is_displaced);
            if own_profiler::is_active() && self.session.is_due_at(now()) {
                self.session.notice(
                    "other_profiler",
                    "The program ran a profiler of its own, and CUPTI serves only one at a time. \
                     That profiler missed nothing. wavetap did not record the GPU work launched \
                     meanwhile, and shows that time as paused.",
                );
            }
        });
    }

    /// Releases CUPTI because the program's profiler is about to call it. Returns true if CUPTI was
    /// finalized.
    pub(super) fn give_way(&'static self, is_finalizing: bool) -> bool {
        self.follow_other_profilers();
        let state = &mut self.lock_attachment();
        if state.subscription.is_none() || self.is_exiting.load(Acquire) {
            return false;
        }
        if let Some(measuring) = self.measuring.get() {
            state.has_given_up = true;
            self.devices.contexts().iter().for_each(|(it, _)| measuring.context_ending(self, *it));
            self.session.notice(
                "not_measured",
                "No kernel was measured once the program had started a profiler of its own. Turn \
                 that profiler off to measure them.",
            );
        }
        self.is_recording.store(false, SeqCst);
        let (gate, is_quiet) = self.stop_launches(now() + 5 * SECOND);
        let may_finalize = is_finalizing || !own_profiler::has_used_cupti();
        let ending = match (may_finalize, is_quiet && self.can_finalize()) {
            (true, true) => Ending::Finalize,
            (true, false) if self.calls.have_launched_graph.load(Relaxed) => {
                Ending::HandOverTracing
            }
            _ => Ending::StopTracing,
        };
        self.release(state, ending);
        drop(gate);
        ending == Ending::Finalize
    }

    /// Called in each flush period.
    pub(super) fn tend_cupti(&'static self) {
        let state = &mut self.lock_attachment();
        if !state.is_tracing || self.is_exiting.load(Acquire) {
            self.flushed_at.store(now(), Release);
            return;
        }
        let is_piling_up = self.buffers.are_piling_up();
        if is_piling_up {
            self.session.notice(
                "records_dropped",
                "A kernel ran so long that CUPTI's buffers filled up and had to be flushed early. \
                 Work that was running then has no times, and is listed as unfinished.",
            );
        }
        self.flush(state, if is_piling_up { FORCED } else { 0 });
        if let Some(is_storm) = self.calls.storm.change() {
            self.enable_callbacks(state, !is_storm, Api::is_runtime_launch);
        }
        let epoch = self.session.epoch();
        if self.session.is_due_at(now()) || self.last_epoch.swap(epoch, Relaxed) != epoch {
            state.due_at = now();
        }
        let linger = (SHORTEST_LINGER_NS << state.doublings.min(8)).min(LONGEST_LINGER_NS);
        let is_logged = self.buffers.oldest().is_none_or(|oldest| oldest > state.due_at);
        let is_possible =
            self.can_finalize() && !self.is_capturing() && !self.devices.are_being_waited_for();
        if now() > state.due_at + linger && is_logged && is_possible {
            self.release_if_quiet(state);
        }
    }

    fn release_if_quiet(&'static self, state: &mut Attachment) {
        // A thread that resumes from now on waits for the lock.
        self.is_recording.store(false, SeqCst);
        if !self.session.is_due_at(now()) {
            system::at_exit(finish_releasing);
            let (_gate, is_quiet) = self.stop_launches(now() + 2 * SECOND);
            if is_quiet && !self.is_exiting.load(Acquire) {
                state.released_at = now();
                let is_shared = own_profiler::has_used_cupti();
                return self.release(
                    state,
                    if is_shared { Ending::StopTracing } else { Ending::Finalize },
                );
            }
            // The program was stalled for nothing, so wait a long time before the next try.
            (state.due_at, state.doublings) = (now(), u32::BITS);
        }
        self.is_recording.store(true, SeqCst);
    }

    fn can_finalize(&self) -> bool {
        let is_old = self.cupti().is_some_and(|cupti| cupti.version < FINALIZES_GRAPHS);
        hooks::are_in_place()
            && self.measuring.get().is_none()
            && !self.calls.bypass_gate.load(Relaxed)
            && !(is_old && self.calls.have_launched_graph.load(Relaxed))
    }

    /// Closes the gate, and returns whether the GPUs became idle by `deadline`.
    fn stop_launches(&'static self, deadline: u64) -> (gate::Closed, bool) {
        // Wait before closing the gate, since a recorded runtime call could not finish once it is
        // closed.
        wait_until(deadline, || self.session.submitting.load(Acquire) == 0);
        let mut gate = gate::close();
        // Synchronizing a context would abort a stream capture, so let captures finish first.
        while wait_until(deadline, || gate.is_empty()) && self.is_capturing() && now() < deadline {
            drop(gate);
            wait_until(deadline, || !self.is_capturing());
            gate = gate::close();
        }
        let is_quiet = gate.is_empty() && !self.is_capturing() && {
            self.start_waiting_for_contexts(|_, _, _, _| {});
            wait_until(deadline, || !self.devices.are_being_waited_for())
        };
        (gate, is_quiet)
    }

    fn release(&self, state: &mut Attachment, ending: Ending) {
        let Some((cupti, subscription)) = self.cupti().zip(state.subscription) else { return };
        if state.is_tracing {
            if ending != Ending::HandOverTracing {
                activity::KINDS.into_iter().for_each(|kind| _ = (cupti.api.disable_activity)(kind));
            }
            self.flush(state, FORCED);
            self.buffers.write_off();
        }
        if subscription.is_borrowed {
            self.enable_callbacks(state, false, |_| true);
            self.enable_resource_callbacks(state, false);
        } else {
            (cupti.api.unsubscribe)(subscription.handle);
        }
        if ending == Ending::Finalize {
            (cupti.api.finalize)();
            self.has_times_on_host.store(false, Relaxed);
        } else if state.is_tracing {
            own_profiler::restore(cupti);
        }
        (state.subscription, state.is_tracing) = (None, false);
        self.has_cupti.store(false, SeqCst);
        self.calls.start_afresh();
        // A call that is still running after the timeout will get no exit callback.
        self.session.submitting.store(0, Release);
        self.devices.forget_contexts();
    }

    fn flush(&self, state: &Attachment, flags: u32) {
        let (started, cupti) = (now(), self.cupti().filter(|_| state.is_tracing));
        if cupti.is_some_and(|cupti| (cupti.api.flush)(flags) == SUCCESS) {
            self.flushed_at.fetch_max(started, AcqRel);
        }
    }

    /// Flushes CUPTI's records, including those of unfinished work.
    pub(super) fn flush_by_force(&self) {
        self.lock_attachment_within(3 * SECOND).inspect(|state| self.flush(state, FORCED));
    }
}

/// An exit handler that runs before CUPTI's own, which must not run while CUPTI is being finalized.
extern "C" fn finish_releasing() {
    if let Some(cuda) = CUDA.get().filter(|cuda| !cuda.session.is_abandoned()) {
        cuda.is_exiting.store(true, Release);
        cuda.lock_attachment_within(3 * SECOND);
    }
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| value == "1")
}

fn subscribe(cupti: &Cupti) -> Result<Subscription, Failure> {
    if let Some(handle) = own_profiler::subscriber() {
        return Ok(Subscription { handle, is_borrowed: true });
    }
    let (mut handle, mut holder) = (0, [0; 256]);
    let mut names = SubscriberNames {
        size: size_of::<SubscriberNames>(),
        own: c"wavetap".as_ptr(),
        holder: holder.as_mut_ptr(),
        holder_bytes: holder.len(),
    };
    let status = match cupti.newer.subscribe {
        // SAFETY: the names have the sizes that are given with them.
        Some(subscribe) => unsafe { subscribe(&mut handle, calls::called, 0, &mut names) },
        None => (cupti.api.subscribe)(&mut handle, calls::called, 0),
    };
    match (status, text_in(&holder).as_str()) {
        (SUCCESS, _) => Ok(Subscription { handle, is_borrowed: false }),
        (TAKEN, "") => {
            Err(("other_profiler", "another profiler uses CUPTI, so run without it".into()))
        }
        (TAKEN, holder) => Err((
            "other_profiler",
            format!("another profiler uses CUPTI ({holder}), so run without it"),
        )),
        _ => Err(("runtime_failed", cupti.failure("cuptiSubscribe", status))),
    }
}
