//! Forwards a completion from our signal to the program's. This is needed for work that shares its
//! completion signal with other work, which HIP's work never does.
//!
//! A dedicated thread does the forwarding. It keeps running even if recording fails, and never
//! touches the disk.

use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use super::Runtime;
use super::agents::Agent;
use super::hsa::Signal;
use super::signals::{OwnSignal, Timed};
use crate::system::{self, Bell, lock, now};

#[derive(Default)]
pub struct Relay {
    state: Mutex<State>,
    has_thread: OnceLock<bool>,
    bell: Bell,
}

#[derive(Default)]
struct State {
    in_flight: Vec<InFlight>,
    spare_signals: Vec<OwnSignal>,
    /// When work was last added or completed.
    last_change: u64,
}

struct InFlight {
    ours: OwnSignal,
    theirs: Signal,
    timed: Timed,
}

impl Relay {
    /// Returns the signal to submit the work with, or `None` if no signal or thread could be
    /// created.
    pub fn watch(&self, runtime: &'static Runtime, timed: Timed, theirs: Signal) -> Option<Signal> {
        self.has_thread
            .get_or_init(|| system::spawn(|| runtime.relay.run(runtime)).is_ok())
            .then_some(())?;
        let state = &mut *lock(&self.state);
        let ours =
            state.spare_signals.pop().map(OwnSignal::rearmed).or_else(|| runtime.new_signal())?;
        runtime.stand_ins.begin(theirs, ours);
        state.in_flight.push(InFlight { ours, theirs, timed });
        state.last_change = now();
        self.bell.ring();
        Some(ours.handle())
    }

    /// The work with this signal of ours was refused, and will not run.
    pub fn give_back(&self, signal: Signal) {
        let State { in_flight, spare_signals, .. } = &mut *lock(&self.state);
        spare_signals
            .extend(in_flight.extract_if(.., |it| it.ours.handle() == signal).map(|it| it.ours));
    }

    /// The program is destroying a signal. It may know from later work that the signal's work has
    /// finished, before we have forwarded the completion.
    pub fn forget(&self, runtime: &Runtime, theirs: Signal) {
        if self.has_thread.get().is_some() {
            self.pass_on_completed(runtime);
            lock(&self.state).in_flight.retain(|it| it.theirs != theirs);
        }
    }

    pub fn is_busy(&self, agent: &Agent, time: u64) -> bool {
        lock(&self.state).in_flight.iter().any(|it| it.timed.is_on_by(agent, time))
    }

    pub fn free_spare_signals(&self, runtime: &Runtime) {
        runtime.destroy_signals(std::mem::take(&mut lock(&self.state).spare_signals));
    }

    /// The runtime is shutting down, and its signals with it.
    pub fn close(&self) {
        *lock(&self.state) = State::default();
    }

    fn run(&self, runtime: &Runtime) {
        self.bell.listen();
        loop {
            // Small copies take microseconds, and the program may be spinning on one. A copy that
            // waits behind a long kernel must not cost a core.
            match self.pass_on_completed(runtime).map(|last_change| now() - last_change) {
                None => thread::park(),
                Some(..200_000) => thread::yield_now(),
                Some(quiet) => thread::park_timeout(Duration::from_nanos(
                    (quiet / 200).clamp(20_000, 1_000_000),
                )),
            }
        }
    }

    /// Gives the time of the last change, if work is still in flight.
    fn pass_on_completed(&self, runtime: &Runtime) -> Option<u64> {
        let State { in_flight, spare_signals, last_change } = &mut *lock(&self.state);
        for InFlight { ours, theirs, timed } in
            in_flight.extract_if(.., |copy| copy.ours.is_complete())
        {
            let ticks = runtime.ticks(&timed, ours.handle());
            // Logged first: the program may end as soon as it sees the completion.
            runtime.session.guard(|| runtime.log_finished(timed.work, ticks));
            runtime.stand_ins.end(theirs, ours, ticks);
            // SAFETY: the program keeps its signal until this completes the work for it.
            unsafe { (runtime.hsa.signal_subtract)(theirs, 1) };
            spare_signals.push(ours);
            *last_change = now();
        }
        (!in_flight.is_empty()).then_some(*last_change)
    }
}
