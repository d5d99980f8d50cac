//! Recording on ROCm.
//!
//! GPU work is seen where it enters the hardware: the HSA runtime hands us its table of functions,
//! and we intercept each queue's packets and each DMA copy. That holds for any program on ROCm.
//! HIP's callbacks add the calls, and tell which call a packet came from.

pub mod agents;
mod allocations;
mod clock;
mod copies;
mod faults;
mod hip;
mod hsa_calls;
mod kernels;
mod measuring;
mod queue;
mod queue_hooks;
mod relay;
mod ring;
mod signals;
mod stand_ins;
pub mod startup;

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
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
    /// The functions that were in the table before ours.
    hsa: hsa::Functions,
    clock: clock::Clock,
    agents: Vec<agents::Agent>,
    kernels: kernels::Kernels,
    stand_ins: stand_ins::StandIns,
    relay: relay::Relay,
    /// Present if this run is to count or trace.
    measuring: Option<measuring::Measuring>,
    /// By the address of their `hsa_queue_t`.
    queues: RwLock<HashMap<usize, Arc<queue::Queue>>>,
    /// Held while the writer thread calls the runtime, and cleared when that shuts down.
    open: Mutex<bool>,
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
        if attached().is_some_and(|runtime| runtime.session.is_healthy() && *lock(&runtime.open)) {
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

/// The runtime is shutting down.
pub fn detach() {
    let Some(runtime) = attached() else { return };
    runtime.session.guard(|| {
        let deadline = now() + runtime.session.exit_patience();
        while runtime.is_busy(u64::MAX) && now() < deadline {
            runtime.collect();
            thread::sleep(std::time::Duration::from_millis(1));
        }
    });
    if !runtime.session.is_abandoned() {
        *lock(&runtime.open) = false;
        runtime.relay.close(runtime);
        runtime.measuring.iter().for_each(|measuring| measuring.close(runtime));
        runtime.all_queues().iter().for_each(|queue| queue.destroy_spare_signals());
    }
}

/// Looks for the libraries on top of HSA, which a program may load at any time.
fn attach_companions() {
    let session = runtime().session;
    session.guard(|| {
        hip::attach_if_loaded(session);
        crate::torch::attach_if_loaded(session);
    });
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
            queues: RwLock::default(),
            open: Mutex::new(true),
            hsa,
        }));
        RUNTIME.store(ptr::from_ref(runtime).cast_mut(), Release);
        session.log(crate::log::Runtime { description: "HSA".to_owned() });

        extern "C" fn init_again() -> hsa::Status {
            attach_companions();
            (self::runtime().hsa.init)()
        }
        table.replace(Slot::Init, init_again as hsa::Init);
        queue_hooks::install(table, session);
        kernels::install(table);
        stand_ins::install(table);
        copies::install(table, runtime);
        faults::install(runtime);
        hip::host_functions::install(table);
        allocations::install(table);
        attach_companions();
        hsa_calls::install(table, session);
        session.add_source(runtime);
    }

    /// After a fault the work of that GPU will not finish, so there is no use in waiting for it.
    fn note_fault(&self, device: Option<u32>) {
        let faulted = self.agents.iter().filter(|agent| Some(agent.device.id) == device);
        faulted.for_each(|agent| agent.has_faulted.store(true, Release));
    }

    fn all_queues(&self) -> Vec<Arc<queue::Queue>> {
        self.queues.read().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }
}

impl Source for Runtime {
    fn collect(&self) -> u64 {
        let (started, open) = (now(), lock(&self.open));
        if *open {
            for queue in self.all_queues() {
                if !queue.collect() {
                    queue.ring_again();
                }
            }
        }
        started
    }

    fn is_busy(&self, time: u64) -> bool {
        let is_busy = |agent: &agents::Agent| {
            self.relay.is_busy(agent, time)
                || self.measuring.as_ref().is_some_and(|it| it.is_busy(agent, time))
                || self
                    .all_queues()
                    .iter()
                    .any(|queue| ptr::eq(queue.agent, agent) && queue.is_busy(time))
        };
        *lock(&self.open)
            && self.agents.iter().any(|agent| !agent.has_faulted.load(Acquire) && is_busy(agent))
    }
}
