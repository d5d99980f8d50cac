//! The parts of the HSA runtime that we need to run a queue of our own.

use std::ptr;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use wavetap_gpu_sys::aqlprofile::{AgentHandle, Aqlprofile, Hsa, Packet, Signal};
use wavetap_gpu_sys::hsa::agent_info::{BDFID, DOMAIN};
use wavetap_gpu_sys::hsa::exported::{LIBRARIES, QueueFunctions};
use wavetap_gpu_sys::hsa::{self, QueueHandle, RawQueue, SUCCESS};
use wavetap_gpu_sys::library::{self, Library};
use wavetap_topology::{HsaRuntime, rocm_library_folders};
use wavetap_wire::assignment::AQLPROFILE;

const QUEUE_PACKETS: u32 = 64;
/// Commands take microseconds, so after this long the GPU has hung.
const PATIENCE: Duration = Duration::from_secs(10);

/// The process's HSA runtime, which stays started from here on.
pub struct Runtime {
    functions: QueueFunctions,
    pub(super) memory: Hsa,
}

impl Runtime {
    /// The runtime that the program has loaded, or else an installed one.
    pub fn start() -> Result<&'static Self, String> {
        static STARTED: OnceLock<Runtime> = OnceLock::new();
        if let Some(runtime) = STARTED.get() {
            return Ok(runtime);
        }
        let installed = || {
            let mut paths = rocm_library_folders()
                .into_iter()
                .flat_map(|folder| LIBRARIES.map(|name| folder.join(name)));
            paths.find_map(|path| Library::open(&path))
        };
        let library = LIBRARIES.into_iter().find_map(Library::loaded_as).or_else(installed);
        let library = library.ok_or_else(|| {
            format!("{} cannot be loaded. Install ROCm, or set ROCM_PATH", LIBRARIES[0])
        })?;
        let lacks = |missing| format!("the HSA runtime has no {missing}");
        let (functions, memory) =
            (QueueFunctions::load(library).map_err(lacks)?, Hsa::load(library).map_err(lacks)?);
        match (functions.init)() {
            SUCCESS => Ok(STARTED.get_or_init(|| Self { functions, memory })),
            status => Err(format!("the HSA runtime could not start (status {status:#x})")),
        }
    }

    /// The handles of all agents, including CPUs.
    pub fn agents(&self) -> Vec<u64> {
        hsa::agents(self.memory.iterate_agents).into_iter().map(|agent| agent.0).collect()
    }

    /// The PCI domain and location of one of its GPUs.
    pub(super) fn pci_place(&self, gpu: AgentHandle) -> (u32, u32) {
        // SAFETY: both attributes have 32 bits.
        let attribute =
            |name| unsafe { hsa::attribute(self.memory.agent_get_info, gpu.0, name) }.unwrap_or(0);
        (attribute(DOMAIN), attribute(BDFID))
    }

    pub(super) fn aqlprofile(&self) -> Result<Aqlprofile, String> {
        let file = library::path_of(self.memory.agent_get_info as *const _);
        let own = file.and_then(|file| HsaRuntime::in_folder(file.parent()?));
        let installed = rocm_library_folders().into_iter().map(|folder| folder.join(AQLPROFILE[0]));
        let fitting: Vec<_> =
            installed.filter(|path| own.as_ref().is_some_and(|own| own.tolerates(path))).collect();
        Aqlprofile::open(&self.memory, &fitting)
    }
}

/// A queue that runs commands and waits for them.
pub struct Queue {
    functions: &'static QueueFunctions,
    handle: QueueHandle,
    done: Signal,
    /// If set, the GPU may still use the queue and the memory that its packets point to.
    pub has_hung: bool,
}

impl Queue {
    pub fn new(runtime: &'static Runtime, agent: AgentHandle) -> Result<Self, String> {
        let (functions, mut handle, mut done) = (&runtime.functions, 0, Signal(0));
        let failed =
            |what, status| Err(format!("cannot create an HSA {what} (status {status:#x})"));
        let (create, any) = (functions.queue_create, u32::MAX);
        // SAFETY: the signal and the queue are those that have just been made.
        unsafe {
            match (functions.signal_create)(1, 0, ptr::null(), &mut done) {
                SUCCESS => {}
                status => return failed("signal", status),
            }
            match create(agent, QUEUE_PACKETS, 0, None, ptr::null_mut(), any, any, &mut handle) {
                SUCCESS => (functions.set_profiler_enabled)(handle, 1),
                status => return (failed("queue", status), (functions.signal_destroy)(done)).0,
            };
        }
        Ok(Self { functions, handle, done, has_hung: false })
    }

    /// Returns once the commands have ended and the host sees what they wrote.
    pub fn run(&mut self, commands: &[Packet]) -> Result<(), String> {
        const IS_BELOW: u32 = 2;
        let (functions, began) = (self.functions, Instant::now());
        let fence = |completion| Packet::fence(Signal::default(), completion);
        let packets = [&[fence(Signal::default())], commands, &[fence(self.done)]].concat();
        // SAFETY: the queue is ours, and empty unless it has hung.
        unsafe {
            let raw = *(self.handle as *const RawQueue);
            (functions.signal_store)(self.done, 1);
            for packet in packets.iter().filter(|_| !self.has_hung) {
                let slot = (functions.add_write_index)(self.handle, 1);
                raw.write(slot, packet);
                (functions.signal_store)(raw.doorbell, slot.cast_signed());
            }
            while !self.has_hung
                && (functions.signal_wait)(self.done, IS_BELOW, 1, 100_000_000, 0) > 0
            {
                self.has_hung = began.elapsed() > PATIENCE;
            }
        }
        if self.has_hung { Err("the GPU is not responding".to_owned()) } else { Ok(()) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if !self.has_hung {
            // SAFETY: both are ours, and the GPU is done with them.
            unsafe {
                (self.functions.queue_destroy)(self.handle);
                (self.functions.signal_destroy)(self.done);
            }
        }
    }
}
