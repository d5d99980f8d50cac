//! Recording on CUDA, through CUPTI 12 and 13.
//!
//! Calls come from CUPTI's callbacks, which unlike its activity records give the device and the
//! kernel of a launch that fails, and are not held up behind a running kernel. Kernels, copies and
//! fills come from activity buffers. The tracer has CUPTI only while it records: see [`attachment`].
//! What it must know of the time before comes from wrappers of the driver's functions, in [`hooks`].

mod activity;
mod allocations;
mod apis;
mod attachment;
mod buffers;
mod calls;
mod devices;
mod functions;
mod gate;
mod graphs;
pub mod hooks;
mod launch;
mod launched;
mod libraries;
mod measuring;
pub mod own_profiler;
mod storm;
mod windows;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::Duration;

pub use calls::stream_number;
use wavetap_gpu_sys::cuda::{Driver, NewerDriver};

use crate::session::{Session, Source};
use crate::system::{self, now};
use crate::{library, lifecycle};
use attachment::Failure;
use libraries::Cupti;
use measuring::Measuring;

/// CUPTI returns a buffer only when it is flushed or full, so a killed process loses about this
/// much.
const FLUSH_PERIOD: Duration = Duration::from_millis(100);
/// A launch can wait for room in a queue, or for its kernel to be compiled, before it has a record.
const LONGEST_LAUNCH_NS: u64 = 10_000_000_000;

struct Cuda {
    session: &'static Session,
    driver: Driver,
    newer_driver: NewerDriver,
    /// Loaded when it is first needed.
    cupti: OnceLock<Cupti>,
    attachment: Mutex<attachment::Attachment>,
    calls: calls::Calls,
    devices: devices::Devices,
    functions: functions::Functions,
    graphs: graphs::Graphs,
    launched: launched::Launched,
    buffers: buffers::Buffers,
    mappings: Mutex<allocations::Mappings>,
    /// Set in a run that measures kernels. Such a run records no calls and no activity.
    measuring: OnceLock<Measuring>,
    /// Whether the driver is starting, and so has no context yet.
    is_starting: AtomicBool,
    /// Whether the tracer started a copy of CUPTI before the program did.
    has_started_cupti: AtomicBool,
    /// Whether CUPTI's callbacks come to the tracer.
    has_cupti: AtomicBool,
    /// Whether another tool, whose calls we cannot see, held CUPTI at our last attempt.
    is_held_by_stranger: AtomicBool,
    has_times_on_host: AtomicBool,
    /// Whether activity is being recorded. Calls are logged only then, so that each has its work.
    is_recording: AtomicBool,
    is_exiting: AtomicBool,
    /// The session's epoch in the last flush period.
    last_epoch: AtomicU64,
    /// The start time of the last completed flush.
    flushed_at: AtomicU64,
}

static CUDA: OnceLock<Cuda> = OnceLock::new();
static WAS_OFFERED: AtomicBool = AtomicBool::new(false);

/// Runs the tracer's part of a callback.
fn with_cuda<T>(body: impl FnOnce(&'static Cuda) -> T) -> Option<T> {
    let cuda = CUDA.get()?;
    cuda.session.guard(|| body(cuda))
}

/// Whether CUDA has started in this process.
pub fn is_attached() -> bool {
    CUDA.get().is_some()
}

/// The driver is starting.
pub fn attach() {
    let is_first = !WAS_OFFERED.swap(true, AcqRel);
    let Some(session) = lifecycle::session().filter(|_| is_first) else { return };
    if let Some(Err((code, reason))) = session.guard(|| Cuda::install(session)) {
        session.notice(code, format!("Its work on NVIDIA GPUs is not recorded: {reason}."));
    }
    session.flush();
}

/// At exit: has the driver run without calling us?
pub fn report_if_bypassed() {
    if !WAS_OFFERED.load(Acquire)
        && library::loaded_paths("libcuda.so").next().is_some()
        && lifecycle::has_open("/dev/nvidia-uvm")
        && let Some(session) = lifecycle::session()
    {
        session.notice(
            "other_profiler",
            "CUDA started without loading the tracer, so no work on NVIDIA GPUs is recorded. Another \
             profiler has probably replaced CUDA_INJECTION64_PATH: run without it.",
        );
    }
}

impl Cuda {
    fn install(session: &'static Session) -> Result<(), Failure> {
        let (driver, newer_driver) =
            libraries::load_driver().map_err(|reason| ("unknown_runtime", reason))?;
        let cuda = CUDA.get_or_init(|| Self {
            session,
            driver,
            newer_driver,
            cupti: OnceLock::new(),
            attachment: Mutex::default(),
            calls: calls::Calls::default(),
            devices: devices::Devices::default(),
            functions: functions::Functions::default(),
            graphs: graphs::Graphs::default(),
            launched: launched::Launched::default(),
            buffers: buffers::Buffers::default(),
            mappings: Mutex::default(),
            measuring: OnceLock::new(),
            is_starting: AtomicBool::new(true),
            has_started_cupti: AtomicBool::new(false),
            has_cupti: AtomicBool::new(false),
            is_held_by_stranger: AtomicBool::new(false),
            has_times_on_host: AtomicBool::new(false),
            is_recording: AtomicBool::new(false),
            is_exiting: AtomicBool::new(false),
            last_epoch: AtomicU64::new(session.epoch()),
            flushed_at: AtomicU64::new(now()),
        });
        session.add_source(cuda);
        cuda.follow_session();
        cuda.is_starting.store(false, Relaxed);
        cuda.follow_other_profilers();
        if session.assignment().is_none() {
            crate::torch::attach_if_loaded(session);
        }
        system::spawn(|| cuda.keep_flushing())
            .map_err(|error| ("runtime_failed", error.to_string()))
    }

    fn cupti(&self) -> Option<&Cupti> {
        self.cupti.get()
    }

    /// Runs on its own thread, because a flush can block in the driver while the log must keep
    /// being written.
    fn keep_flushing(&'static self) {
        loop {
            let until_window =
                self.session.window().start.checked_sub(now()).map(Duration::from_nanos);
            thread::sleep(until_window.map_or(FLUSH_PERIOD, |wait| wait.min(FLUSH_PERIOD)));
            if self.is_exiting.load(Acquire) {
                return;
            }
            own_profiler::look_for_end();
            self.follow_session();
            self.follow_other_profilers();
            self.tend_cupti();
            self.launched.forget_before(self.collect().saturating_sub(LONGEST_LAUNCH_NS));
        }
    }
}

impl Source for Cuda {
    fn resume(&self) {
        self.follow_session();
    }

    fn collect(&self) -> u64 {
        let flushed_at =
            if self.measuring.get().is_some() { now() } else { self.flushed_at.load(Acquire) };
        self.buffers.oldest().map_or(flushed_at, |oldest| oldest.min(flushed_at))
    }

    fn is_busy(&self, time: u64) -> bool {
        if self.is_exiting.load(Acquire) {
            self.devices.are_being_waited_for()
        } else {
            self.collect() <= time
        }
    }

    /// The wait also finds the fault of a kernel whose result the program never asked for.
    fn begin_exit(&'static self) {
        self.is_exiting.store(true, Release);
        self.start_waiting_for_contexts(|cuda, context, device, status| {
            cuda.note_if_fault(status, device);
            cuda.measuring.get().inspect(|it| it.context_ending(cuda, context));
        });
    }

    fn end_exit(&self) {
        self.flush_by_force();
    }
}
