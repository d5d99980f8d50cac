//! The part of measuring that is the same for every vendor: which dispatches, and large files.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use super::Session;
use crate::assignment::Assignment;
use crate::log::{Blob, Likeness};
use crate::system::lock;

#[derive(Default)]
pub struct Measuring {
    assignment: OnceLock<Option<Assignment>>,
    seen: Mutex<Seen>,
}

/// The dispatches so far.
#[derive(Default)]
struct Seen {
    all: u64,
    by_device_and_symbol: HashMap<(u32, String), u64>,
    chosen_alike: HashMap<Likeness, u64>,
}

impl Session {
    /// What this run is to measure. `None` in a plain recording.
    pub fn assignment(&self) -> Option<&Assignment> {
        self.settings.measures.then_some(())?;
        let read = || {
            let report = |error: &_| {
                let message =
                    format!("The process could not read the list of what to measure: {error}.");
                self.notice("not_measured", message);
            };
            Assignment::read(&self.settings.logs).inspect_err(report).ok()
        };
        self.measuring.assignment.get_or_init(read).as_ref()
    }

    /// Counts a dispatch, and returns its occurrence number if it passes the assignment's filters.
    /// Must be called once for every dispatch of the process, even on a GPU with no task.
    pub fn choose(&self, device: u32, symbol: &str) -> Option<u64> {
        let assignment = self.assignment()?;
        let next = |count: &mut u64| std::mem::replace(count, *count + 1);
        let (sequence, occurrence) = {
            let Seen { all, by_device_and_symbol, .. } = &mut *lock(&self.measuring.seen);
            (next(all), next(by_device_and_symbol.entry((device, symbol.to_owned())).or_default()))
        };
        assignment.includes(symbol, occurrence, sequence).then_some(occurrence)
    }

    /// Counts a chosen dispatch, and returns how many with the same [`Likeness`] were chosen
    /// before.
    pub fn count_alike(&self, likeness: Likeness) -> u64 {
        let seen = &mut *lock(&self.measuring.seen);
        let count = seen.chosen_alike.entry(likeness).or_default();
        std::mem::replace(count, *count + 1)
    }

    /// A place for a file that the processes of the run share.
    pub fn shared_path(&self, name: &str) -> std::path::PathBuf {
        self.settings.logs.join(name)
    }

    /// Takes back what [`choose`](Self::choose) noted, for a launch that was then refused.
    pub fn retract(&self, device: u32, symbol: &str) {
        let Seen { all, by_device_and_symbol, .. } = &mut *lock(&self.measuring.seen);
        if let Some(count) = by_device_and_symbol.get_mut(&(device, symbol.to_owned())) {
            (*all, *count) = (all.saturating_sub(1), count.saturating_sub(1));
        }
    }

    /// Logs a file, and gives its id. It is held in memory until the writer gets to it.
    pub fn log_blob(&self, bytes: &[u8]) -> u64 {
        let id = self.new_id();
        if self.is_healthy() {
            let frame = Blob::frame(id, bytes);
            lock(&self.outbox).add_chunk(frame);
            self.write_soon();
        }
        id
    }
}
