//! Times work by borrowing the completion signal that the program gave it.
//!
//! The hardware writes the start and end times into that signal. We only have to read them before
//! the program reuses the signal, so the work runs and completes exactly as it would untraced.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use rustc_hash::{FxHashMap, FxHashSet};

use super::agents::Agent;
use super::hsa::{self, AgentHandle, SUCCESS, Signal, Status};
use super::signals::Timed;
use super::table::{Slot, Table};
use super::{Runtime, runtime};
use crate::system::{lock, now};

#[derive(Default)]
pub struct Borrowed {
    state: Mutex<State>,
    any: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The signals that the runtime created. Only for these do we see the call that destroys them.
    live: FxHashSet<Signal>,
    loans: FxHashMap<Signal, Loan>,
}

struct Loan {
    timed: Timed,
    /// Other work uses the same signal, and will overwrite the times.
    is_spoiled: bool,
}

/// What [`Runtime::borrow`] found.
pub enum Offer {
    Borrowed,
    /// The signal is shared by several pieces of work, but holds the times of only one.
    Shared,
    /// The program built the signal itself, without the runtime.
    Foreign,
}

impl Borrowed {
    #[inline]
    pub fn any(&self) -> bool {
        self.any.load(Acquire)
    }

    pub fn is_busy(&self, agent: &Agent, time: u64) -> bool {
        lock(&self.state).loans.values().any(|loan| loan.timed.is_on_by(agent, time))
    }

    fn with<T>(&self, body: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *lock(&self.state);
        let result = body(state);
        self.any.store(!state.loans.is_empty(), Release);
        result
    }

    /// Cancels the loan for work that the runtime refused.
    pub fn give_back(&self, signal: Signal, work: u64) {
        self.with(|state| {
            state.loans.retain(|own, loan| (*own, loan.timed.work) != (signal, work))
        });
    }
}

impl Runtime {
    pub(super) fn borrow(&self, timed: Timed, signal: Signal) -> Offer {
        self.borrowed.with(|state| {
            if !state.live.contains(&signal) {
                return Offer::Foreign;
            }
            // SAFETY: it is live, and once it is free no hardware writes it.
            unsafe {
                if !self.is_free(state, signal) || signal.value().load(Acquire) != 1 {
                    return Offer::Shared;
                }
                signal.times().write([0, 0]);
            }
            state.loans.insert(signal, Loan { timed, is_spoiled: false });
            Offer::Borrowed
        })
    }

    /// Called when the program uses the signal for work that we do not time with it.
    pub(super) fn signal_is_used_untimed(&self, signal: Signal) {
        if signal == Signal(0) {
            return;
        }
        self.stand_ins.forget(signal);
        if self.borrowed.any() {
            self.borrowed.with(|state| {
                if !self.is_free(state, signal) {
                    state.loans.entry(signal).and_modify(|loan| loan.is_spoiled = true);
                }
            });
        }
    }

    /// Called before the program stores a value in the signal, as it does to reuse it.
    #[inline]
    pub(super) fn signal_is_set(&self, signal: Signal) {
        if !self.session.is_abandoned() {
            self.stand_ins.forget(signal);
        }
        if self.borrowed.any() {
            self.session.guard(|| self.borrowed.with(|state| self.is_free(state, signal)));
        }
    }

    /// Ends the signal's loan if its work has finished, and returns whether the signal is free. The
    /// program may have incremented the signal again by now, so a recent end time also counts as
    /// finished.
    fn is_free(&self, state: &mut State, signal: Signal) -> bool {
        let Some(loan) = state.loans.get(&signal) else { return true };
        let has_times = || {
            let end = self.ticks(&loan.timed, signal).map(|[_, end]| self.clock.nanoseconds(end));
            end.is_some_and(|end| (loan.timed.launched..now()).contains(&end))
        };
        let is_over = is_complete(signal) || has_times();
        if is_over {
            self.log_loan(loan, signal);
            state.loans.remove(&signal);
        }
        is_over
    }

    fn log_loan(&self, loan: &Loan, signal: Signal) {
        self.log_finished(
            loan.timed.work,
            self.ticks(&loan.timed, signal).filter(|_| !loan.is_spoiled),
        );
    }

    pub(super) fn collect_borrowed(&self) {
        self.borrowed.with(|state| {
            let complete = state.loans.extract_if(|signal, _| is_complete(*signal));
            complete.for_each(|(signal, loan)| self.log_loan(&loan, signal));
        });
    }
}

/// `signal` must be on loan.
fn is_complete(signal: Signal) -> bool {
    // SAFETY: a loan ends before its signal is destroyed.
    unsafe { signal.value() }.load(Acquire) < 1
}

pub fn install(table: &Table) {
    table.replace(Slot::SignalCreate, create as hsa::SignalCreate);
    table.replace(
        Slot::SignalCreateWithAttributes,
        create_with_attributes as hsa::SignalCreateWithAttributes,
    );
    table.replace(Slot::SignalDestroy, destroy as hsa::SignalDestroy);
}

/// # Safety
/// A call that succeeded has written `result`.
unsafe fn created(status: Status, result: *mut Signal) -> Status {
    let runtime = runtime();
    if status == SUCCESS {
        // SAFETY: the caller's promise.
        runtime.session.guard(|| lock(&runtime.borrowed.state).live.insert(unsafe { *result }));
    }
    status
}

unsafe extern "C" fn create(
    value: i64,
    count: u32,
    users: *const AgentHandle,
    result: *mut Signal,
) -> Status {
    // SAFETY: the program's arguments, passed on.
    unsafe { created((runtime().hsa.signal_create)(value, count, users, result), result) }
}

unsafe extern "C" fn create_with_attributes(
    value: i64,
    count: u32,
    users: *const AgentHandle,
    attributes: u64,
    result: *mut Signal,
) -> Status {
    let original = runtime().hsa.signal_create_with_attributes;
    // SAFETY: the program's arguments, passed on.
    unsafe { created(original(value, count, users, attributes, result), result) }
}

unsafe extern "C" fn destroy(signal: Signal) -> Status {
    let runtime = runtime();
    if !runtime.session.is_abandoned() {
        runtime.relay.forget(runtime, signal);
        runtime.signal_is_set(signal);
        runtime.borrowed.with(|state| (state.live.remove(&signal), state.loans.remove(&signal)));
    }
    // SAFETY: the program's argument, passed on.
    unsafe { (runtime.hsa.signal_destroy)(signal) }
}
