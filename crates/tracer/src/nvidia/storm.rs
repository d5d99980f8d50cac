//! Cheaper launches for a program that makes very many.
//!
//! A launch through the runtime causes callbacks for both the runtime function and the driver
//! function. The runtime's callbacks cost as much as everything else the tracer does, and only
//! supply the function's name. So in a storm of launches they are turned off, and the name is
//! inferred from which client calls the driver.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::hooks::{self, CLIENTS};

/// This many launches in one flush period are a storm. At this rate the runtime's callbacks take 3%
/// of a thread's time.
const LAUNCHES: u32 = 5_000;
/// Earlier runtimes refuse some launches without asking the driver, which would then go unseen.
const FIRST_RUNTIME: u32 = 13_000;

pub struct Storm {
    is_on: AtomicBool,
    launches: AtomicU32,
    /// For each client of the driver, the callback id of the runtime function that it last launched
    /// from, or 0.
    runtime_functions: [AtomicU32; CLIENTS],
}

impl Default for Storm {
    fn default() -> Self {
        let runtime_functions = [const { AtomicU32::new(0) }; CLIENTS];
        Self { is_on: AtomicBool::new(false), launches: AtomicU32::new(0), runtime_functions }
    }
}

impl Storm {
    pub fn count(&self, launches: u32) {
        self.launches.fetch_add(launches, Relaxed);
    }

    /// Ends a flush period. Returns `Some(true)` if a storm began, and `Some(false)` if one ended.
    pub fn change(&self) -> Option<bool> {
        let is_on = self.launches.swap(0, Relaxed) >= LAUNCHES
            && hooks::newest_client() >= FIRST_RUNTIME
            && self.runtime_functions.iter().any(|id| id.load(Relaxed) != 0);
        (self.is_on.swap(is_on, Relaxed) != is_on).then_some(is_on)
    }

    pub fn end(&self) {
        self.is_on.store(false, Relaxed);
    }

    /// The runtime's function that is calling the driver on this thread: `seen`, if its callback came.
    #[inline]
    pub fn runtime_function(&self, seen: Option<u32>) -> Option<u32> {
        let Some(client) = hooks::current().flatten() else { return seen };
        let known = self.runtime_functions[client].load(Relaxed);
        if let Some(id) = seen.filter(|id| *id != known) {
            self.runtime_functions[client].store(id, Relaxed);
        }
        seen.or(Some(known).filter(|id| *id != 0))
    }
}
