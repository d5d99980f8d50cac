//! Times work by its completion signal, into which the hardware writes the start and end times.
//!
//! Work without a signal gets one of ours. Otherwise the program's signal is
//! [borrowed](super::borrowed), or, if it is shared, [relayed](super::relay).
//!
//! Our signals raise no interrupt and are polled. Nothing here may depend on the runtime's signal
//! handler thread: HIP's own handlers block it while they wait for the program's signals.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Runtime;
use super::agents::Agent;
use super::borrowed::Offer;
use super::hsa::{SUCCESS, Signal, Ticks};
use crate::log::Finished;

/// Work that has been submitted, and whose times are awaited.
#[derive(Clone, Copy)]
pub struct Timed {
    pub work: u64,
    pub launched: u64,
    /// Each GPU has its own clock.
    pub agent: &'static Agent,
    pub engine: Engine,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Compute,
    Copy,
}

impl Timed {
    /// Whether the work was launched on `agent` at or before `time`.
    pub fn is_on_by(&self, agent: &Agent, time: u64) -> bool {
        std::ptr::eq(self.agent, agent) && self.launched <= time
    }
}

/// A signal that the tracer has created and not destroyed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OwnSignal(Signal);

impl OwnSignal {
    pub fn handle(self) -> Signal {
        self.0
    }

    fn value(&self) -> &AtomicI64 {
        // SAFETY: the handle is the address of a live `amd_signal_t`.
        unsafe { self.0.value() }
    }

    pub fn is_complete(self) -> bool {
        self.value().load(Acquire) < 1
    }

    pub fn load(self) -> i64 {
        self.value().load(Acquire)
    }

    pub fn store(self, value: i64) {
        self.value().store(value, Release);
    }

    /// Makes a completed signal ready for its next use.
    pub fn rearmed(self) -> Self {
        // SAFETY: it is live, and the GPU is done with it.
        unsafe { self.0.times().write([0, 0]) };
        self.value().store(1, Release);
        self
    }
}

impl Runtime {
    pub(super) fn new_signal(&self) -> Option<OwnSignal> {
        let mut signal = Signal::default();
        let create = self.hsa.signal_create_with_attributes;
        // SAFETY: it only writes the handle.
        let status = unsafe { create(1, 0, std::ptr::null(), Signal::NO_INTERRUPT, &mut signal) };
        (status == SUCCESS).then_some(OwnSignal(signal))
    }

    pub(super) fn destroy_signals(&self, spare: Vec<OwnSignal>) {
        // SAFETY: they are ours, and nothing refers to them.
        spare.into_iter().for_each(|signal| _ = unsafe { (self.hsa.signal_destroy)(signal.0) });
    }

    /// Arranges to time work whose completion signal is `theirs`, and returns the signal to submit
    /// it with.
    pub(super) fn time_with_signal_of_program(
        &'static self,
        timed: Timed,
        theirs: Signal,
    ) -> Signal {
        self.stand_ins.forget(theirs);
        let signal = match self.borrow(timed, theirs) {
            Offer::Borrowed => Some(theirs),
            Offer::Shared => self.relay.watch(self, timed, theirs),
            Offer::Foreign => None,
        };
        signal.unwrap_or_else(|| {
            self.signal_is_used_untimed(theirs);
            self.log_finished(timed.work, None);
            theirs
        })
    }

    /// The times in the signal of work that has completed. The signal must be live.
    pub(super) fn ticks(&self, timed: &Timed, signal: Signal) -> Option<Ticks> {
        let mut ticks = [0, 0];
        // SAFETY: the signal is live.
        let status = unsafe {
            match timed.engine {
                // The runtime would turn times that were never written into plausible ones.
                Engine::Compute if signal.times().read_volatile().contains(&0) => return None,
                Engine::Compute => {
                    (self.hsa.get_dispatch_time)(timed.agent.handle, signal, &mut ticks)
                }
                Engine::Copy => (self.hsa.get_async_copy_time)(signal, &mut ticks),
            }
        };
        (status == SUCCESS).then_some(ticks)
    }

    pub(super) fn log_finished(&self, work: u64, ticks: Option<Ticks>) {
        let ticks = ticks.filter(|_| !self.mistimed.contains(work));
        let [start, end] =
            ticks.map_or([0, 0], |ticks| ticks.map(|tick| self.clock.nanoseconds(tick)));
        self.session.log(Finished { id: work, start, end });
    }
}
