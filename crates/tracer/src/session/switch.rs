//! Whether the process is recording, as decided by the user, the program and its ranges.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use super::Session;
use crate::capture::Request;
use crate::log::Switched;
use crate::system::{self, lock, now};

/// How often the user's requests are looked for. On a cluster each look is a call to a file server.
const LOOK_PERIOD: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Switch {
    /// Counts the changes, and is odd while recording is on.
    epoch: AtomicU64,
    /// Whether recording would be on if no other profiler were in the way.
    is_due: AtomicBool,
    state: Mutex<State>,
    /// The user's last request that has been applied, and when.
    applied: Mutex<Option<(Request, u64)>>,
}

#[derive(Default)]
struct State {
    /// What the user or the program asked for last.
    is_wanted: bool,
    /// How many ranges are open that have the name in the settings.
    open_ranges: u32,
    /// Whether another profiler holds CUPTI, which the tracer needs.
    is_displaced: bool,
}

impl Switch {
    pub fn applied(&self) -> Option<(Request, u64)> {
        *lock(&self.applied)
    }
}

impl Session {
    /// The log must exist by now, so that the sender of a later request finds it and waits for our
    /// answer.
    pub(super) fn start_switch(&'static self, opened_at: u64) {
        let first = Request::read(&self.settings.requests);
        let is_wanted = first.map_or(!self.settings.paused, |request| request.records);
        lock(&self.switch.state).is_wanted = is_wanted;
        if is_wanted && self.settings.range.is_none() {
            self.switch.is_due.store(true, SeqCst);
            self.switch.epoch.store(1, Release);
        } else {
            self.log(Switched { time: opened_at, records: false });
        }
        *lock(&self.switch.applied) = first.map(|request| (request, opened_at));
        if system::spawn(|| self.follow_requests()).is_err() {
            self.notice(
                "runtime_failed",
                "A thread could not be started, so the process ignores `wavetap capture`.",
            );
        }
    }

    fn follow_requests(&self) {
        while self.is_healthy() {
            thread::sleep(LOOK_PERIOD);
            let last = self.switch.applied().map(|(request, _)| request);
            let next = Request::read(&self.settings.requests).filter(|it| Some(*it) != last);
            if let Some(request) = next.filter(|_| !self.requests.exiting.load(Acquire)) {
                self.guard(|| self.set_recording(request.records));
                *lock(&self.switch.applied) = Some((request, now()));
                self.write_soon();
            }
        }
    }

    /// Changes whenever recording is paused or resumed.
    pub fn epoch(&self) -> u64 {
        self.switch.epoch.load(Acquire)
    }

    pub fn is_paused(&self) -> bool {
        self.epoch().is_multiple_of(2)
    }

    /// Whether the process would record at `time` if it were not displaced.
    pub fn is_due_at(&self, time: u64) -> bool {
        self.switch.is_due.load(SeqCst) && self.is_healthy() && self.window().contains(&time)
    }

    /// Pauses for another profiler, or resumes after it. `is_displaced` is asked while no other
    /// thread can change the switch.
    pub fn follow_displacement(&self, is_displaced: impl FnOnce() -> bool) {
        self.change(|state| state.is_displaced = is_displaced());
    }

    /// Resumes or pauses recording. The change applies to every launch after this returns.
    pub fn set_recording(&self, is_wanted: bool) {
        self.change(|state| state.is_wanted = is_wanted);
    }

    /// Whether recording is on only within ranges of this name.
    pub fn is_chosen_range(&self, name: &str) -> bool {
        self.settings.range.as_deref() == Some(name)
    }

    pub fn count_chosen_range(&self, more: i32) {
        self.change(|state| state.open_ranges = state.open_ranges.saturating_add_signed(more));
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *lock(&self.switch.state);
        change(state);
        let is_due = state.is_wanted && (self.settings.range.is_none() || state.open_ranges > 0);
        self.switch.is_due.store(is_due, SeqCst);
        let records = is_due && !state.is_displaced;
        if records != self.is_paused() {
            return;
        }
        self.log(Switched { time: now(), records });
        self.switch.epoch.store(self.epoch() + 1, Release);
        crate::torch::follow(self);
        if records {
            // The recorder begins to sample when it sees this in the log's header.
            self.write_soon();
            let sources = lock(&self.sources).clone();
            sources.into_iter().for_each(|source| source.resume());
            self.log_allocations();
        }
    }
}
