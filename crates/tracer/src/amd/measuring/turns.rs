//! Serialises the kernels of one GPU, across queues and processes.
//!
//! A kernel asks for its turn only when its queue reaches it. So a kernel that waits for an event
//! of another queue never blocks the kernel it waits for. A kernel may also wait for another in its
//! own code, which we cannot see. If it blocks others for too long, they run beside it, and none of
//! them is measured.
//!
//! One thread per GPU grants the turns, and keeps running even if recording fails.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{File, TryLockError};
use std::sync::Mutex;
use std::time::Duration;
use std::{io, thread};

use super::Subject;
use crate::amd::Runtime;
use crate::amd::agents::Agent;
use crate::amd::hsa::Signal;
use crate::amd::signals::OwnSignal;
use crate::assignment::TURN_EXTENSION;
use crate::system::{self, Bell, lock, now};

// The values of a turn's signal. The GPU decrements it to ask for the turn, we decrement it to
// grant the turn, and the GPU decrements it again at the end.
const QUEUED: i64 = 2;
const ASKING: i64 = 1;
const RUNNING: i64 = 0;

pub struct Turn {
    pub queue: u32,
    pub symbol: String,
    /// `None` for a kernel that is serialised but not measured.
    pub subject: Option<Subject>,
    pub launched: u64,
}

pub struct Turns {
    patience_ns: u64,
    state: Mutex<State>,
    /// Held while an instrument is read, which must not hold up launches.
    reading: Mutex<()>,
    bell: Bell,
}

#[derive(Default)]
struct State {
    /// By queue, in the queue's order.
    queued: BTreeMap<u32, VecDeque<(OwnSignal, Turn)>>,
    /// More than one only after the serial timeout has expired.
    running: Vec<(OwnSignal, Turn)>,
    is_reading: bool,
    /// Since when a kernel has been waiting for its turn.
    refused_since: Option<u64>,
    /// Kernels that have hit the serial timeout. Others no longer wait for them.
    waiters: Vec<String>,
    /// A file that is locked during a turn, to exclude the run's other processes.
    claim: Option<File>,
    spare_signals: Vec<OwnSignal>,
    is_closed: bool,
}

impl Turns {
    pub fn new(patience_ns: u64) -> Self {
        Self {
            patience_ns,
            state: Mutex::default(),
            reading: Mutex::new(()),
            bell: Bell::default(),
        }
    }

    /// Queues a turn, and returns the signal that the queue must decrement, wait for, and decrement
    /// again.
    pub fn add(&self, runtime: &Runtime, turn: Turn) -> Option<Signal> {
        let state = &mut *lock(&self.state);
        (!state.is_closed).then_some(())?;
        let signal = state.spare_signals.pop().or_else(|| runtime.new_signal())?;
        signal.store(QUEUED);
        state.queued.entry(turn.queue).or_default().push_back((signal, turn));
        self.bell.ring();
        Some(signal.handle())
    }

    pub fn is_busy(&self, time: u64) -> bool {
        let state = lock(&self.state);
        let next = state.queued.values().filter_map(VecDeque::front);
        state.is_reading || next.chain(&state.running).any(|(_, turn)| turn.launched <= time)
    }

    /// The queue is gone, and what was left in it will not run.
    pub fn forget(&self, queue: u32) {
        let state = &mut *lock(&self.state);
        let cut_off = state
            .running
            .extract_if(.., |(signal, turn)| turn.queue == queue && signal.load() >= RUNNING);
        let unused = state.queued.remove(&queue).into_iter().flatten().chain(cut_off);
        state.spare_signals.extend(unused.map(|(signal, _)| signal));
    }

    pub fn free_spare_signals(&self, runtime: &Runtime) {
        runtime.destroy_signals(std::mem::take(&mut lock(&self.state).spare_signals));
    }

    pub fn close(&self) {
        let _reading = lock(&self.reading);
        let closed = State { is_closed: true, ..State::default() };
        let state = std::mem::replace(&mut *lock(&self.state), closed);
        let queued = state.queued.into_values().flatten();
        queued.for_each(|(signal, _)| signal.store(RUNNING));
    }

    /// Starts the thread. It calls `read` after each measured turn, before it gives the next.
    pub fn serve(
        &'static self,
        runtime: &'static Runtime,
        agent: &'static Agent,
        read: impl Fn(Subject) + Send + 'static,
    ) -> io::Result<()> {
        system::spawn(move || {
            self.bell.listen();
            let mut last_change = now();
            loop {
                let has_ended = self.end_turn(runtime, &read);
                let mut state = lock(&self.state);
                if self.begin_turn(&mut state, runtime, agent) || has_ended {
                    last_change = now();
                }
                let is_idle =
                    state.running.is_empty() && state.queued.values().all(VecDeque::is_empty);
                drop(state);
                // Most kernels take microseconds, and a long one must not cost a core.
                match now() - last_change {
                    _ if is_idle => {
                        thread::park();
                        last_change = now();
                    }
                    ..50_000 => thread::yield_now(),
                    quiet => thread::sleep(Duration::from_nanos((quiet / 50).min(1_000_000))),
                }
            }
        })
    }

    fn end_turn(&self, runtime: &Runtime, read: &impl Fn(Subject)) -> bool {
        let _reading = lock(&self.reading);
        let mut state = lock(&self.state);
        let ended = state.running.iter().position(|(signal, _)| signal.load() < RUNNING);
        if let Some((signal, turn)) = ended.map(|position| state.running.swap_remove(position)) {
            state.spare_signals.push(signal);
            state.is_reading = true;
            drop(state);
            turn.subject.and_then(|subject| runtime.session.guard(|| read(subject)));
            state = lock(&self.state);
            (state.is_reading, state.refused_since) = (false, None);
        }
        if state.running.is_empty()
            && let Some(claim) = state.claim.take()
        {
            // Closing is not enough while a forked child has the file too.
            let _ = claim.unlock();
        }
        ended.is_some()
    }

    fn begin_turn(&self, state: &mut State, runtime: &Runtime, agent: &Agent) -> bool {
        let next = state.queued.values().filter_map(VecDeque::front);
        let asking = next.filter(|(signal, _)| signal.load() == ASKING).map(|(_, turn)| turn);
        let Some(queue) = asking.min_by_key(|turn| turn.launched).map(|turn| turn.queue) else {
            return false;
        };
        let is_alone = state.running.is_empty() && state.claim(runtime, agent);
        if !is_alone {
            let is_known = |(_, turn): &(_, Turn)| state.waiters.contains(&turn.symbol);
            let is_hopeless = state.running.iter().any(is_known);
            let waited = now().saturating_sub(*state.refused_since.get_or_insert_with(now));
            if !is_hopeless && waited < self.patience_ns {
                return false;
            }
            state.give_up_waiting(runtime, is_hopeless);
        }
        let Some((signal, mut turn)) = state.queued.get_mut(&queue).and_then(VecDeque::pop_front)
        else {
            return false;
        };
        turn.subject = turn.subject.filter(|_| is_alone);
        signal.store(RUNNING);
        state.running.push((signal, turn));
        state.refused_since = None;
        true
    }
}

impl State {
    /// Locks the GPU against other processes. Returns false while another process has a turn. Where
    /// files cannot be locked, other processes are not detected.
    fn claim(&mut self, runtime: &Runtime, agent: &Agent) -> bool {
        let name =
            format!("gpu-{:x}-{:x}.{TURN_EXTENSION}", agent.device.domain, agent.device.location);
        let Ok(file) = File::create(runtime.session.shared_path(&name)) else { return true };
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return false;
        }
        self.claim = Some(file);
        true
    }

    fn give_up_waiting(&mut self, runtime: &Runtime, is_reported: bool) {
        self.running.iter_mut().for_each(|(_, turn)| turn.subject = None);
        if !is_reported {
            let holder = self.running.last().map(|(_, turn)| turn.symbol.clone());
            let message = format!(
                "{} kept other kernels waiting for longer than --serial-timeout, so they ran \
                 together and were not measured. If that kernel is only slow and does not wait for \
                 them, raise --serial-timeout.",
                holder.as_deref().unwrap_or("A kernel of another process")
            );
            runtime.session.guard(|| runtime.session.notice("not_serialised", message));
            self.waiters.extend(holder);
        }
    }
}
