//! The recording of one process.
//!
//! The program's threads only append to memory. One thread of ours collects finished work and
//! writes the log, so the program never waits for the disk before it exits.

mod allocations;
mod kernel_names;
mod log_file;
mod measuring;
mod outbox;
mod process;
mod switch;
mod writer;

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::CStr;
use std::io::{self, Write};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::thread;
use std::time::Duration;

use crate::collectives::Collectives;
use crate::log::{Name, Notice, Record};
use crate::markers::OpenRanges;
use crate::system::{self, Bell, lock, now};
use crate::{Settings, lifecycle};
pub use allocations::Allocation;
pub use kernel_names::Fingerprint;
use log_file::Descriptor;
use outbox::Outbox;

/// How long the program is kept waiting for a write, at its start, at a fault and at its end.
const PATIENCE: Duration = Duration::from_secs(5);

thread_local! {
    /// `None` until the thread first runs the tracer's code.
    static IN_TRACER: Cell<Option<bool>> = const { Cell::new(None) };
}
static HAS_BEEN_IN_TRACER: system::ThreadMark = system::ThreadMark::new();

/// Whether this thread is in tracer code, where it may hold one of our locks. For signal handlers.
pub fn is_in_tracer() -> bool {
    HAS_BEEN_IN_TRACER.is_set() && IN_TRACER.get() == Some(true)
}

/// Runs code that takes a lock of ours. Most such code uses [`Session::guard`].
#[inline]
pub fn as_tracer<T>(body: impl FnOnce() -> T) -> T {
    IN_TRACER.with(|in_tracer| {
        let outer = in_tracer.replace(Some(true)).unwrap_or_else(|| {
            HAS_BEEN_IN_TRACER.set();
            false
        });
        (body(), in_tracer.set(Some(outer))).0
    })
}

/// A GPU runtime with work in flight. Only the writer thread calls these methods, except for
/// `resume`.
pub trait Source: Sync {
    /// Recording is on again. Once this returns, launches are recorded.
    fn resume(&self) {}
    /// Logs what has finished, and gives the time up to which all has been logged.
    fn collect(&self) -> u64;
    /// Whether recorded work that was launched up to `time` has yet to be logged as finished.
    fn is_busy(&self, time: u64) -> bool;
    /// The process is exiting. `collect` follows until `is_busy` is false or time is up.
    fn begin_exit(&'static self) {}
    /// The wait is over. The runtime may be torn down from here on.
    fn end_exit(&self) {}
}

pub struct Session {
    settings: Settings,
    pid: u32,
    /// Cleared for good by an error, and in a forked child.
    healthy: AtomicBool,
    abandoned: AtomicBool,
    outbox: Mutex<Outbox>,
    names: Mutex<KnownNames>,
    namesakes: kernel_names::Namesakes,
    noticed: Mutex<Vec<String>>,
    sources: Mutex<Vec<&'static dyn Source>>,
    last_id: AtomicU64,
    last_device: AtomicU32,
    writer: Bell,
    descriptor: Descriptor,
    requests: Requests,
    measuring: measuring::Measuring,
    switch: switch::Switch,
    allocations: allocations::Allocations,
    /// The number of recorded calls in progress that may still submit GPU work.
    pub submitting: AtomicU32,
    pub ranges: OpenRanges,
    pub collectives: Collectives,
    pub stacks: crate::stacks::Stacks,
}

/// What other threads ask of the writer. Only atomics: `_exit` may be called by a signal handler.
#[derive(Default)]
struct Requests {
    asked: AtomicU64,
    served: AtomicU64,
    exiting: AtomicBool,
    wait_for_gpus: AtomicBool,
    end: AtomicBool,
}

#[derive(Default)]
struct KnownNames {
    ids: HashMap<Box<[u8]>, u32>,
    bytes: usize,
    last_id: u32,
}

impl Session {
    /// Opens the log, and waits until it exists.
    pub fn start(settings: Settings) -> &'static Self {
        let clock = system::HostClock::read();
        let session = &*Box::leak(Box::new(Self {
            settings: settings.on(&clock),
            pid: std::process::id(),
            healthy: AtomicBool::new(true),
            abandoned: AtomicBool::new(false),
            outbox: Mutex::default(),
            names: Mutex::default(),
            namesakes: kernel_names::Namesakes::default(),
            noticed: Mutex::default(),
            sources: Mutex::default(),
            last_id: AtomicU64::new(0),
            last_device: AtomicU32::new(0),
            writer: Bell::default(),
            descriptor: Descriptor::default(),
            requests: Requests::default(),
            measuring: measuring::Measuring::default(),
            switch: switch::Switch::default(),
            allocations: allocations::Allocations::default(),
            submitting: AtomicU32::new(0),
            ranges: OpenRanges::default(),
            collectives: Collectives::default(),
            stacks: Default::default(),
        }));
        let process = process::describe(&session.settings, clock);
        let name = format!("{}-{}-{}", process.host, process.pid, process.time);
        let opened_at = process.time;
        session.log(process);
        if let Err(error) = system::spawn(move || writer::run(session, &name)) {
            // There is no log to report the failure in, so print it.
            let pid = session.pid;
            _ = writeln!(
                io::stderr(),
                "wavetap: process {pid} is not recorded: cannot start a thread: {error}"
            );
            session.stop();
        }
        session.flush();
        session.start_switch(opened_at);
        session
    }

    pub fn window(&self) -> &Range<u64> {
        &self.settings.window
    }

    pub fn wants_hsa_calls(&self) -> bool {
        self.settings.hsa_calls
    }

    pub fn wants_operators(&self) -> bool {
        self.settings.torch
    }

    pub fn wants_stacks(&self) -> bool {
        self.settings.stacks
    }

    pub fn is_healthy(&self) -> bool {
        self.healthy.load(Relaxed)
    }

    /// Whether what the program starts at `time` is to be recorded.
    pub fn records_at(&self, time: u64) -> bool {
        self.is_healthy() && !self.is_paused() && self.window().contains(&time)
    }

    /// Adds a record. False if it was dropped, which is counted.
    #[inline]
    pub fn log(&self, record: impl Into<Record>) -> bool {
        if !self.is_healthy() {
            return false;
        }
        let added = lock(&self.outbox).add(&record.into());
        if added == outbox::Added::AndFilledChunk {
            self.writer.ring();
        }
        added != outbox::Added::No
    }

    /// Logs many records, and takes the lock only once.
    pub fn log_all(&self, records: &mut Vec<Record>) {
        let mut chunk = Vec::with_capacity(records.len() * 32);
        records.iter().for_each(|record| record.encode(&mut chunk));
        if self.is_healthy() && !lock(&self.outbox).add_encoded(&chunk) {
            records.drain(..).for_each(|record| _ = self.log(record));
        }
        records.clear();
    }

    /// Wakes the writer. Called after the program has waited for its GPU, since it may be about to
    /// end: a pool of Python workers is killed as soon as the results are in.
    pub fn write_soon(&self) {
        self.writer.ring();
    }

    /// Reports a problem that makes the recording incomplete. Each message is logged once.
    pub fn notice(&self, code: &str, message: impl Into<String>) {
        let message = message.into();
        if self.is_healthy() && !lock(&self.noticed).contains(&message) {
            lock(&self.noticed).push(message.clone());
            self.log(Notice { code: code.to_owned(), message });
        }
    }

    /// The id of a name, which is logged when it is new.
    pub fn name(&self, text: &[u8]) -> u32 {
        /// Bounds the cache, since a program that compiles kernels at run time can create names
        /// without limit.
        const MOST_BYTES: usize = 4 << 20;
        let mut names = lock(&self.names);
        if let Some(id) = names.ids.get(text) {
            return *id;
        }
        if names.bytes > MOST_BYTES {
            (names.ids, names.bytes) = Default::default();
        }
        names.last_id += 1;
        names.bytes += text.len() + 64;
        let id = names.last_id;
        names.ids.insert(text.into(), id);
        self.log(Name { id, text: String::from_utf8_lossy(text).into_owned() });
        id
    }

    /// [`name`](Self::name) for a C string, if there is one.
    ///
    /// # Safety
    /// `text` is null or ends in a NUL.
    pub unsafe fn c_name(&self, text: *const std::ffi::c_char) -> Option<u32> {
        // SAFETY: the caller's promise.
        (!text.is_null()).then(|| self.name(unsafe { CStr::from_ptr(text) }.to_bytes()))
    }

    /// An id for a piece of work or a range.
    pub fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    /// An id for a device.
    pub fn new_device_id(&self) -> u32 {
        self.last_device.fetch_add(1, Relaxed)
    }

    pub fn add_source(&self, source: &'static dyn Source) {
        if let Some(reason) = crate::interpose::failure() {
            let message =
                format!("Its calls, ranges or collectives are not all recorded: {reason}.");
            self.notice("calls_not_recorded", message);
        }
        lock(&self.sources).push(source);
        lifecycle::expect_work_at_exit();
    }

    /// Runs the tracer's own code. A panic in it turns recording off and gives `None`.
    pub fn guard<T>(&self, body: impl FnOnce() -> T) -> Option<T> {
        if !self.is_healthy() {
            return None;
        }
        let outcome = as_tracer(|| panic::catch_unwind(AssertUnwindSafe(body)));
        let failure = outcome.as_ref().err().map(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")
        });
        if let Some(failure) = failure {
            let message =
                format!("The tracer stopped on an internal error: {failure}. Please report this.");
            self.notice("tracer_failed", message);
            self.stop();
        }
        outcome.ok()
    }

    fn stop(&self) {
        self.healthy.store(false, Release);
    }

    /// Waits until all that has finished so far is in the file.
    pub fn flush(&self) {
        self.ask_writer(PATIENCE);
    }

    /// Waits for the work in flight, up to the exit timeout.
    pub fn wait_for_gpus(&self) {
        self.requests.exiting.store(true, Release);
        self.requests.wait_for_gpus.store(true, Release);
        self.ask_writer(self.settings.exit_timeout + PATIENCE);
    }

    /// How many nanoseconds a runtime's shutdown may be delayed for its unfinished work. 0 if the
    /// process is exiting, since the wait has then already happened.
    pub fn exit_patience(&self) -> u64 {
        if self.requests.exiting.load(Acquire) {
            0
        } else {
            self.settings.exit_timeout.as_nanos() as u64
        }
    }

    /// Marks the log as complete.
    pub fn end(&self) {
        self.collectives.log_waiting(self);
        self.requests.end.store(true, Release);
        self.flush();
    }

    fn ask_writer(&self, patience: Duration) {
        let ticket = self.requests.asked.fetch_add(1, AcqRel) + 1;
        let deadline = now() + patience.as_nanos() as u64;
        self.writer.ring();
        while self.is_healthy() && self.requests.served.load(Acquire) < ticket && now() < deadline {
            thread::sleep(Duration::from_micros(200));
        }
    }

    /// False in a child of `vfork` or a raw `clone`, where no fork handler has run.
    pub fn is_of_this_process(&self) -> bool {
        self.pid == std::process::id()
    }

    /// In a forked child: the log, the writer and the GPUs are the parent's.
    pub fn abandon(&self) {
        self.abandoned.store(true, Release);
        self.stop();
        self.descriptor.close_in_child();
    }

    /// Whether this is the parent's session in a forked child. Its locks may then be held by
    /// threads that no longer exist.
    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }
}
