//! Holds the program's launches back for a moment.
//!
//! `cuptiFinalize` frees memory that traced kernels write to. A launch at the same time, or a graph
//! that is replayed between the end of tracing and that call, ends the context with a launch failure
//! (seen with CUPTI 13.0 and 13.2).

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::thread;
use std::time::Duration;

use crate::system::now;

/// If CUPTI hangs, the program continues after this long.
const LONGEST_HOLD_NS: u64 = 15_000_000_000;

/// The time at which the gate reopens at the latest, or 0 while it is open.
static CLOSED_UNTIL: AtomicU64 = AtomicU64::new(0);
static THREADS_INSIDE: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// A thread is making a call that the gate has let through.
pub struct Passage(());

/// Waits until the gate is open. A call within another needs no passage of its own.
#[inline]
pub fn pass() -> Option<Passage> {
    (!IS_INSIDE.replace(true)).then_some(())?;
    loop {
        THREADS_INSIDE.fetch_add(1, SeqCst);
        if is_open() {
            return Some(Passage(()));
        }
        THREADS_INSIDE.fetch_sub(1, SeqCst);
        wait_until(u64::MAX, is_open);
    }
}

impl Drop for Passage {
    fn drop(&mut self) {
        THREADS_INSIDE.fetch_sub(1, SeqCst);
        IS_INSIDE.set(false);
    }
}

#[inline]
fn is_open() -> bool {
    let until = CLOSED_UNTIL.load(SeqCst);
    until == 0 || now() > until
}

/// Until this is dropped, only the thread that closed the gate can pass. Only one exists at a time.
pub struct Closed {
    was_inside: bool,
}

pub fn close() -> Closed {
    CLOSED_UNTIL.store(now() + LONGEST_HOLD_NS, SeqCst);
    Closed { was_inside: IS_INSIDE.replace(true) }
}

impl Closed {
    /// Whether the calls that had passed have returned.
    pub fn is_empty(&self) -> bool {
        THREADS_INSIDE.load(SeqCst) == 0
    }
}

impl Drop for Closed {
    fn drop(&mut self) {
        IS_INSIDE.set(self.was_inside);
        CLOSED_UNTIL.store(0, SeqCst);
    }
}

/// False if `deadline` came first.
pub fn wait_until(deadline: u64, mut is_done: impl FnMut() -> bool) -> bool {
    while !is_done() {
        if now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_micros(100));
    }
    true
}
