//! Converts logs while the program runs, so that they take little disk and little is left to do
//! when it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use wavetap_import::log_folder::{LogFiles, is_in_use};
use wavetap_import::tracer_log;
use wavetap_wire::log::{SAMPLES_EXTENSION, SEGMENT_BYTES};

use crate::parts::{DueSlice, MOST_BYTES_AT_ONCE, Parts};

/// How often the logs are looked at.
const PERIOD: Duration = Duration::from_millis(100);
/// With less than this much log, a part's files would take more room than its rows.
const FEWEST_BYTES: u64 = 8 << 20;
const MOST_SEGMENTS: u32 = (MOST_BYTES_AT_ONCE / SEGMENT_BYTES) as u32;
/// The log of an ended process counts as at least this size, so that small logs do not pile up.
const SMALLEST_LOG_BYTES: u64 = 32 << 10;
/// A slice is due at 1/GROWTH of the log's size so far, so that long runs get larger files.
const GROWTH: u64 = 32;
/// At this niceness the converter gets a tenth of a core that it shares with the program. With
/// less, the recorder would wait a long time for it to stop.
const NICENESS: i32 = 10;
/// The logs of several processes are sliced side by side, where there are cores to spare.
const CORES_FOR_A_THREAD: usize = 4;
/// Each thread holds the rows of a slice in memory.
const MOST_THREADS: usize = 4;
/// With this much backlog beyond the next parts, the converter runs at normal priority. Otherwise
/// the logs would grow without bound.
const MOST_BACKLOG_BYTES: u64 = 32 << 20;

/// Calls `run`, and converts on another thread until that returns.
pub fn convert_during<T>(parts: &mut Parts<'_>, run: impl FnOnce() -> T) -> T {
    let is_over = AtomicBool::new(false);
    let mut converter = Converter { parts, ended: BTreeSet::new(), failed: BTreeMap::new() };
    thread::scope(|scope| {
        let worker = thread::Builder::new().name("convert".into()).spawn_scoped(scope, || {
            while !is_over.load(Relaxed) {
                if !converter.convert_some(&|| is_over.load(Relaxed)) {
                    thread::park_timeout(PERIOD);
                }
            }
        });
        let outcome = run();
        is_over.store(true, Relaxed);
        // Whatever the thread has not converted, for whatever reason, is converted afterwards.
        if let Ok(worker) = worker {
            worker.thread().unpark();
            let _ = worker.join();
        }
        outcome
    })
}

struct Converter<'a, 'store> {
    parts: &'a mut Parts<'store>,
    /// The logs of processes that are known to have ended.
    ended: BTreeSet<PathBuf>,
    /// For a log whose conversion failed, the segment that it must reach to be tried again.
    failed: BTreeMap<PathBuf, u32>,
}

impl Converter<'_, '_> {
    /// Converts at most one slice of each log, and the ended logs if they add up to enough bytes.
    /// Returns whether there was anything to convert.
    fn convert_some(&mut self, is_cancelled: &(dyn Fn() -> bool + Sync)) -> bool {
        let (mut due, mut ended) = (Vec::new(), Vec::new());
        for log in LogFiles::all_in(&self.parts.store.logs()) {
            if self.failed.get(&log.path).is_some_and(|next| log.last_segment() < *next) {
                continue;
            } else if let Some(next_segment) = end_of_due_slice(&log) {
                due.push((log, next_segment));
            } else if self.has_ended(&log.path) {
                ended.push(log);
            }
        }
        let ended_bytes: u64 = ended.iter().map(|log| log.bytes().max(SMALLEST_LOG_BYTES)).sum();
        // A log that has been sliced is a long one. Convert its last segments now, not at the end.
        if ended_bytes < FEWEST_BYTES && ended.iter().all(|log| log.rest_bytes.is_none()) {
            ended.clear();
        }
        if due.is_empty() && ended.is_empty() {
            return false;
        }
        let waiting = due.iter().map(|(log, _)| log.bytes()).chain([ended_bytes]);
        let backlog: u64 = waiting.map(|bytes| bytes.saturating_sub(MOST_BYTES_AT_ONCE)).sum();
        let mut convert = || self.convert(&due, &ended, is_cancelled);
        if backlog < MOST_BACKLOG_BYTES {
            return at_low_priority(convert).is_some();
        }
        convert();
        true
    }

    fn convert(
        &mut self,
        due: &[DueSlice],
        ended: &[LogFiles],
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = (cores / CORES_FOR_A_THREAD).min(MOST_THREADS);
        for ((log, _), outcome) in
            due.iter().zip(self.parts.store_slices(due, threads, is_cancelled))
        {
            match outcome {
                Ok(()) => {}
                // The log's last segment has no record yet.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => self.put_off(log, 1),
                Err(_) => self.put_off(log, MOST_SEGMENTS),
            }
        }
        if !ended.is_empty() {
            for log in self.parts.store_ended(ended, is_cancelled) {
                self.put_off(log, 1);
            }
            self.ended.retain(|path| path.exists());
        }
    }

    fn put_off(&mut self, log: &LogFiles, segments: u32) {
        self.failed.insert(log.path.clone(), log.last_segment().saturating_add(segments));
    }

    /// Whether the process of `log` has ended. The lock alone does not show that: some file systems
    /// have no locks, and a daemon closes its files. So logs from other hosts are only sliced until
    /// the program ends.
    fn has_ended(&mut self, log: &Path) -> bool {
        let is_gone = |pid: u32| !Path::new(&format!("/proc/{pid}")).exists();
        if !self.ended.contains(log)
            && self.parts.is_of_this_host(log)
            && tracer_log::pid(log).is_some_and(is_gone)
            && !is_in_use(log)
            && !is_in_use(&log.with_extension(SAMPLES_EXTENSION))
        {
            self.ended.insert(log.to_owned());
        }
        self.ended.contains(log)
    }
}

/// Calls `work` on a new thread, since a thread cannot raise its priority again. Returns `None` if
/// no thread can be started.
fn at_low_priority(work: impl FnOnce() + Send) -> Option<()> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, || {
            // SAFETY: it takes no pointers. On Linux it changes only the calling thread.
            unsafe { libc::nice(NICENESS) };
            work();
        });
        worker.ok()?.join().map_err(std::panic::resume_unwind).ok()
    })
}

/// The segment before which a slice of `log` should end, if it has enough full ones.
fn end_of_due_slice(log: &LogFiles) -> Option<u32> {
    let (first, last) = (*log.segments.first()?, log.last_segment());
    let bytes = |segments: u32| u64::from(segments) * SEGMENT_BYTES;
    let due = (bytes(last) / GROWTH).clamp(FEWEST_BYTES, MOST_BYTES_AT_ONCE);
    let end = last.min(first.saturating_add(MOST_SEGMENTS));
    // Each slice rewrites the log's whole rest file of records carried over. If that keeps growing,
    // slices become rarer and then stop, which bounds time and memory.
    (bytes(end - first) >= due.max(log.rest_bytes.unwrap_or(0))).then_some(end)
}
