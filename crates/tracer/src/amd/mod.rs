//! Recording on ROCm.
//!
//! GPU work is seen where it enters the hardware: the HSA runtime hands us its table of functions,
//! and we see each queue's packets and each DMA copy. That holds for any program on ROCm.
//! HIP's functions add the calls, and tell which call a packet came from.

pub mod agents;
mod allocations;
mod borrowed;
mod clock;
mod copies;
mod faults;
pub mod hip;
mod hsa_calls;
mod kernels;
mod measuring;
mod origin;
mod queue;
mod relay;
mod signals;
mod stand_ins;
pub mod startup;

use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};
use std::{ptr, thread};

pub use hip::stream_number;
pub use startup::report_if_bypassed;

use wavetap_gpu_sys::hsa::{self, packet, table};

use crate::lifecycle;
use crate::session::{Session, Source};
use crate::system::{lock, now};
use table::{Slot, Table};

/// The HSA runtime from one `hsa_init` to its `hsa_shut_down`.
pub(crate) struct Runtime {
    session: &'static Session,
    /// The runtime's functions, as they were before we replaced them.
    hsa: hsa::Functions,
    clock: clock::Clock,
    agents: Vec<agents::Agent>,
    kernels: kernels::Kernels,
    stand_ins: stand_ins::StandIns,
    relay: relay::Relay,
    /// Present if this run is to count or trace.
    measuring: Option<measuring::Measuring>,
    queues: queue::Registry,
    borrowed: borrowed::Borrowed,
    mistimed: queue::other_tools::Mistimed,
    /// The number of `hsa_init` calls without a matching `hsa_shut_down`.
    users: AtomicI32,
    /// Cleared when the runtime shuts down.
    is_open: AtomicBool,
    /// Held while the writer thread calls the runtime, so that it does not shut down meanwhile.
    collecting: Mutex<()>,
}

static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(ptr::null_mut());

fn attached() -> Option<&'static Runtime> {
    // SAFETY: the pointer is null or a leaked runtime.
    unsafe { RUNTIME.load(Acquire).as_ref() }
}

/// For hooks, which are installed only after there is a runtime.
fn runtime() -> &'static Runtime {
    attached().unwrap_or_else(|| std::process::abort())
}

/// Takes the runtime's table of functions. False if this process cannot be recorded.
///
/// # Safety
/// `table` is an `HsaApiTable`.
pub unsafe fn attach(table: *const c_void) -> bool {
    startup::note_offer();
    let Some(session) = lifecycle::session() else { return false };
    let attach = || {
        if attached().is_some_and(|runtime| runtime.session.is_healthy() && runtime.is_open()) {
            return Err("a second copy of the HSA runtime has started in the process".to_owned());
        }
        // SAFETY: the caller's promise.
        Runtime::install(session, &unsafe { Table::new(table) }?);
        Ok(())
    };
    let outcome = session.guard(attach);
    if let Some(Err(reason)) = &outcome {
        let message = format!("Its work on AMD GPUs is not recorded: {reason}.");
        session.notice("unknown_runtime", message);
    }
    session.flush();
    outcome == Some(Ok(()))
}

/// Called when the runtime begins to shut down. From ROCm 7 on, it can no longer be called by then.
pub fn detach() {
    let Some(runtime) = attached().filter(|runtime| !runtime.session.is_abandoned()) else {
        return;
    };
    let _collecting = lock(&runtime.collecting);
    runtime.is_open.store(false, Release);
    runtime.relay.close();
    runtime.measuring.iter().for_each(measuring::Measuring::close);
}

extern "C" fn init_again() -> hsa::Status {
    attach_companions();
    runtime().users.fetch_add(1, AcqRel);
    (runtime().hsa.init)()
}

extern "C" fn shut_down() -> hsa::Status {
    let runtime = runtime();
    if runtime.users.fetch_sub(1, AcqRel) <= 1 {
        runtime.session.guard(|| runtime.drain());
    }
    (runtime.hsa.shut_down)()
}

/// rocprofiler-sdk is about to get the runtime's table, which it does before any other tool.
///
/// # Safety
/// `table` is an `HsaApiTable`.
pub unsafe fn watch_other_tools(table: *const c_void) {
    // SAFETY: the caller's promise.
    if let Ok(table) = unsafe { Table::new(table) } {
        queue::other_tools::watch(&table);
    }
}

/// Looks for PyTorch, which a program may load at any time.
fn attach_companions() {
    let session = runtime().session;
    session.guard(|| crate::torch::attach_if_loaded(session));
}

impl Runtime {
    fn install(session: &'static Session, table: &Table) {
        let hsa = hsa::Functions::read(table);
        let agents = agents::describe_all(&hsa, session);
        let runtime = &*Box::leak(Box::new(Self {
            session,
            clock: clock::Clock::measure(&hsa),
            measuring: session.assignment().map(|it| measuring::Measuring::new(it, &agents)),
            agents,
            kernels: kernels::Kernels::new(&hsa),
            stand_ins: stand_ins::StandIns::default(),
            relay: relay::Relay::default(),
            queues: queue::Registry::default(),
            borrowed: borrowed::Borrowed::default(),
            mistimed: queue::other_tools::Mistimed::default(),
            users: AtomicI32::new(1),
            is_open: AtomicBool::new(true),
            collecting: Mutex::default(),
            hsa,
        }));
        RUNTIME.store(ptr::from_ref(runtime).cast_mut(), Release);
        session.log(crate::log::Runtime { description: "HSA".to_owned() });

        table.replace(Slot::Init, init_again as hsa::Init);
        table.replace(Slot::ShutDown, shut_down as hsa::Init);
        if table.unknown_functions() > 0 {
            let message = format!(
                "This wavetap does not know {} of the HSA runtime's functions. Copies made with \
                 them, such as hsa_amd_memory_async_batch_copy_rect, are not recorded.",
                table.unknown_functions()
            );
            session.notice("newer_runtime", message);
        }
        queue::other_tools::watch_later(table, session);
        queue::hooks::install(table);
        borrowed::install(table);
        kernels::install(table);
        stand_ins::install(table);
        copies::install(table, runtime);
        faults::install(runtime);
        allocations::install(table);
        attach_companions();
        hsa_calls::install(table, session);
        session.add_source(runtime);
    }

    /// Waits for the work in flight while the runtime can still report times. Then frees our
    /// signals, since the runtime warns the user about signals that are left at shutdown.
    fn drain(&self) {
        let deadline = now() + self.session.exit_patience();
        self.collect();
        while self.is_busy(u64::MAX) && now() < deadline {
            thread::sleep(std::time::Duration::from_millis(1));
            self.collect();
        }
        self.queues.each(queue::Queue::free_spare_signals);
        self.relay.free_spare_signals(self);
        self.measuring.iter().for_each(|measuring| measuring.free_spare_signals(self));
    }

    /// After a fault the work of that GPU will not finish, so there is no use in waiting for it.
    fn note_fault(&self, device: Option<u32>) {
        let faulted = self.agents.iter().filter(|agent| Some(agent.device.id) == device);
        faulted.for_each(|agent| agent.has_faulted.store(true, Release));
    }

    fn is_open(&self) -> bool {
        self.is_open.load(Acquire)
    }
}

impl Source for Runtime {
    fn resume(&self) {
        hip::bypass::close_all();
    }

    fn collect(&self) -> u64 {
        let (started, _collecting) = (now(), lock(&self.collecting));
        if self.is_open() {
            self.queues.each(queue::Queue::collect);
            self.collect_borrowed();
        }
        started
    }

    fn is_busy(&self, time: u64) -> bool {
        let is_busy = |agent: &agents::Agent| {
            // Check the queues first, since work moves from them to the other trackers.
            let mut is_busy = false;
            self.queues.each(|queue| is_busy |= ptr::eq(queue.agent, agent) && queue.is_busy(time));
            is_busy
                || self.borrowed.is_busy(agent, time)
                || self.relay.is_busy(agent, time)
                || self.measuring.as_ref().is_some_and(|it| it.is_busy(agent, time))
        };
        self.is_open()
            && self.agents.iter().any(|agent| !agent.has_faulted.load(Acquire) && is_busy(agent))
    }
}
