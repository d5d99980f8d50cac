//! The program's completion signals that we replaced with our own. The hardware wrote the times
//! into ours, so the program's timing queries, such as `hipEventElapsedTime`, are answered from
//! here.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::hsa::{self, AgentHandle, SUCCESS, Signal, Status, Ticks};
use super::signals::OwnSignal;
use super::table::{Slot, Table};
use super::{Runtime, runtime};
use crate::system::lock;

/// The times of the last use of each replaced signal, kept until the program reuses or destroys it.
#[derive(Default)]
pub struct StandIns {
    all: Mutex<HashMap<Signal, Times>>,
    /// Skips the lock in most programs, where no signal is ever replaced.
    is_used: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Times {
    In(OwnSignal),
    Read(Option<Ticks>),
}

impl StandIns {
    pub fn begin(&self, theirs: Signal, ours: OwnSignal) {
        self.is_used.store(true, Release);
        lock(&self.all).insert(theirs, Times::In(ours));
    }

    /// Saves the times. Must be called before `ours` is reused.
    pub fn end(&self, theirs: Signal, ours: OwnSignal, ticks: Option<Ticks>) {
        if let Some(times) =
            lock(&self.all).get_mut(&theirs).filter(|times| **times == Times::In(ours))
        {
            *times = Times::Read(ticks);
        }
    }

    /// The program is using `theirs` anew, or destroying it.
    pub fn forget(&self, theirs: Signal) {
        if self.is_used.load(Acquire) {
            lock(&self.all).remove(&theirs);
        }
    }
}

impl Runtime {
    /// Writes the times that `theirs` would have had. `read` takes them from a signal of ours.
    ///
    /// # Safety
    /// `result` is null or valid.
    unsafe fn answer(
        &self,
        theirs: Signal,
        result: *mut Ticks,
        read: impl FnOnce(Signal, *mut Ticks) -> Status,
    ) -> Option<Status> {
        (self.stand_ins.is_used.load(Acquire) && !self.session.is_abandoned()).then_some(())?;
        let known = lock(&self.stand_ins.all);
        let ticks = match *known.get(&theirs)? {
            Times::In(ours) => return Some(read(ours.handle(), result)),
            Times::Read(ticks) => ticks,
        };
        // SAFETY: the caller's promise.
        *unsafe { result.as_mut() }? = ticks?;
        Some(SUCCESS)
    }
}

pub fn install(table: &Table) {
    table.replace(Slot::GetDispatchTime, dispatch_time as hsa::GetDispatchTime);
    table.replace(Slot::GetAsyncCopyTime, copy_time as hsa::GetAsyncCopyTime);
}

unsafe extern "C" fn dispatch_time(
    agent: AgentHandle,
    signal: Signal,
    result: *mut Ticks,
) -> Status {
    let runtime = runtime();
    // SAFETY: the program's arguments.
    unsafe {
        let read = |signal, result| (runtime.hsa.get_dispatch_time)(agent, signal, result);
        runtime.answer(signal, result, read).unwrap_or_else(|| read(signal, result))
    }
}

unsafe extern "C" fn copy_time(signal: Signal, result: *mut Ticks) -> Status {
    let runtime = runtime();
    // SAFETY: the program's arguments.
    unsafe {
        let read = |signal, result| (runtime.hsa.get_async_copy_time)(signal, result);
        runtime.answer(signal, result, read).unwrap_or_else(|| read(signal, result))
    }
}
