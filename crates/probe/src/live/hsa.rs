//! The HSA runtime, as far as a queue of our own needs it. Types are from `hsa.h`.

use std::ffi::c_void;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use libloading::os::unix::{Library, RTLD_LAZY};
use wavetap_gpu_sys::aqlprofile::{AgentHandle, Aqlprofile, Hsa, Packet, Signal};
use wavetap_wire::assignment::AQLPROFILE;

/// ROCm's name for the library, and that of the copy in PyTorch's wheels.
const LIBRARIES: [&str; 2] = ["libhsa-runtime64.so.1", "libhsa-runtime64.so"];
/// From `<dlfcn.h>`.
const RTLD_NOLOAD: i32 = 4;
const SUCCESS: u32 = 0;
const QUEUE_PACKETS: u32 = 64;
/// Commands take microseconds, so after this long the GPU has hung.
const PATIENCE: Duration = Duration::from_secs(10);

type Visitor = extern "C" fn(AgentHandle, &mut Vec<AgentHandle>) -> u32;

/// The start of `hsa_queue_t`.
#[repr(C)]
struct RawQueue {
    kind_and_features: [u32; 2],
    packets: *mut Packet,
    doorbell: Signal,
    size: u32,
}

macro_rules! functions {
    ($($name:ident: $type:ty,)*) => {
        struct Functions {
            $($name: $type,)*
        }

        impl Functions {
            fn load(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: each type is written beside its name, and the library is never closed.
                Ok(Self { $($name: *unsafe { library.get(stringify!($name).as_bytes()) }?,)* })
            }
        }
    };
}

functions! {
    hsa_init: extern "C" fn() -> u32,
    hsa_iterate_agents: extern "C" fn(Visitor, &mut Vec<AgentHandle>) -> u32,
    hsa_queue_create: extern "C" fn(AgentHandle, u32, u32, usize, usize, u32, u32, &mut *mut RawQueue) -> u32,
    hsa_queue_destroy: unsafe extern "C" fn(*mut RawQueue) -> u32,
    hsa_queue_add_write_index_relaxed: unsafe extern "C" fn(*mut RawQueue, u64) -> u64,
    hsa_amd_profiling_set_profiler_enabled: unsafe extern "C" fn(*mut RawQueue, i32) -> u32,
    hsa_signal_create: extern "C" fn(i64, u32, *const c_void, &mut Signal) -> u32,
    hsa_signal_destroy: unsafe extern "C" fn(Signal) -> u32,
    hsa_signal_store_screlease: unsafe extern "C" fn(Signal, i64),
    hsa_signal_wait_scacquire: unsafe extern "C" fn(Signal, u32, i64, u64, u32) -> i64,
}

/// The process's HSA runtime, which stays started from here on.
pub struct Runtime {
    functions: Functions,
    pub(super) memory: Hsa,
}

fn rocm_libraries() -> impl Iterator<Item = PathBuf> {
    wavetap_topology::rocm_roots().map(|root| root.join("lib"))
}

impl Runtime {
    /// The one that the program has loaded, or else an installed one.
    pub fn start() -> Result<&'static Self, String> {
        static STARTED: OnceLock<Runtime> = OnceLock::new();
        if let Some(runtime) = STARTED.get() {
            return Ok(runtime);
        }
        let loaded = LIBRARIES.map(|name| (PathBuf::from(name), RTLD_NOLOAD));
        let folders = [PathBuf::new()].into_iter().chain(rocm_libraries());
        let mut paths = loaded.into_iter().chain(folders.map(|it| (it.join(LIBRARIES[0]), 0)));
        // SAFETY: only AMD's runtime is opened.
        let open = |(path, flags)| unsafe { Library::open(Some(path), RTLD_LAZY | flags) }.ok();
        let library = paths.find_map(open).ok_or_else(|| {
            format!("{} cannot be loaded; install ROCm, or set ROCM_PATH", LIBRARIES[0])
        })?;
        let functions = Functions::load(&library).map_err(|error| error.to_string())?;
        let _ = library.into_raw();
        let memory = Hsa::of_runtime(functions.hsa_iterate_agents as usize)
            .map_err(|missing| format!("the HSA runtime has no {missing}"))?;
        match (functions.hsa_init)() {
            SUCCESS => Ok(STARTED.get_or_init(|| Self { functions, memory })),
            status => Err(format!("the HSA runtime could not start (status {status:#x})")),
        }
    }

    /// The handles of its agents, CPUs too.
    pub fn agents(&self) -> Vec<u64> {
        extern "C" fn add(agent: AgentHandle, all: &mut Vec<AgentHandle>) -> u32 {
            all.push(agent);
            SUCCESS
        }
        let mut all = Vec::new();
        (self.functions.hsa_iterate_agents)(add, &mut all);
        all.into_iter().map(|agent| agent.0).collect()
    }

    pub(super) fn aqlprofile(&self) -> Result<Aqlprofile, String> {
        let installed: Vec<_> = rocm_libraries().map(|it| it.join(AQLPROFILE[0])).collect();
        Aqlprofile::open(&self.memory, &installed)
    }
}

/// A queue that runs commands and waits for them.
pub struct Queue {
    functions: &'static Functions,
    raw: *mut RawQueue,
    done: Signal,
    /// If so, the GPU may still use the queue and what its packets point to.
    pub has_hung: bool,
}

// SAFETY: the runtime lets any thread use a queue, and `run` needs it for itself.
unsafe impl Send for Queue {}

impl Queue {
    pub fn new(runtime: &'static Runtime, agent: AgentHandle) -> Result<Self, String> {
        let (functions, mut raw, mut done) = (&runtime.functions, std::ptr::null_mut(), Signal(0));
        let failed = |what, status| Err(format!("the GPU has no {what} left (status {status:#x})"));
        match (functions.hsa_signal_create)(1, 0, std::ptr::null(), &mut done) {
            SUCCESS => {}
            status => return failed("signal", status),
        }
        let create = functions.hsa_queue_create;
        // SAFETY: the signal and the queue are those that have just been made.
        unsafe {
            match create(agent, QUEUE_PACKETS, 0, 0, 0, u32::MAX, u32::MAX, &mut raw) {
                SUCCESS => (functions.hsa_amd_profiling_set_profiler_enabled)(raw, 1),
                status => return (failed("queue", status), (functions.hsa_signal_destroy)(done)).0,
            };
        }
        Ok(Self { functions, raw, done, has_hung: false })
    }

    /// Returns once the commands have ended and the host sees what they wrote.
    pub fn run(&mut self, commands: &[Packet]) -> Result<(), String> {
        const IS_BELOW: u32 = 2;
        let (functions, began) = (self.functions, Instant::now());
        let fence = |completion| Packet::fence(Signal::default(), completion);
        let packets = [&[fence(Signal::default())], commands, &[fence(self.done)]].concat();
        // SAFETY: the queue is ours, and empty unless it has hung. Its size is a power of two.
        unsafe {
            (functions.hsa_signal_store_screlease)(self.done, 1);
            for packet in packets.iter().filter(|_| !self.has_hung) {
                let index = (functions.hsa_queue_add_write_index_relaxed)(self.raw, 1);
                let slot = (*self.raw).packets.add(index as usize % (*self.raw).size as usize);
                let (to, from) = (slot.cast::<u32>(), std::ptr::from_ref(packet).cast::<u32>());
                // The header comes last, since it is what makes the slot a packet.
                to.add(1).copy_from(from.add(1), size_of::<Packet>() / size_of::<u32>() - 1);
                AtomicU32::from_ptr(to).store(from.read(), Ordering::Release);
                (functions.hsa_signal_store_screlease)((*self.raw).doorbell, index.cast_signed());
            }
            while !self.has_hung
                && (functions.hsa_signal_wait_scacquire)(self.done, IS_BELOW, 1, 100_000_000, 0) > 0
            {
                self.has_hung = began.elapsed() > PATIENCE;
            }
        }
        if self.has_hung { Err("the GPU does not answer".to_owned()) } else { Ok(()) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if !self.has_hung {
            // SAFETY: both are ours, and the GPU is done with them.
            unsafe {
                (self.functions.hsa_queue_destroy)(self.raw);
                (self.functions.hsa_signal_destroy)(self.done);
            }
        }
    }
}
