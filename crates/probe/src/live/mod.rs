//! Counters of a whole AMD GPU, which run beside the program's kernels and are read at any time.

mod device_lock;
mod hsa;

use std::sync::{Mutex, PoisonError};

pub use wavetap_gpu_sys::aqlprofile::Counts;
use wavetap_gpu_sys::aqlprofile::{AgentHandle, Counters, Packet};
use wavetap_topology::sensors::why_counters_sleep;
use wavetap_topology::{Gpu, KfdGpuId};
pub use wavetap_wire::assignment::Counter;

use device_lock::DeviceLock;
use hsa::Queue;
pub use hsa::Runtime;

/// The agents that are counting. A GPU has one set of registers.
static COUNTING: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// The blocks that count only for queues that have counting turned on, by how their names begin.
const SHADER_BLOCKS: [&str; 5] = ["SQ", "SPI", "TA", "TD", "TCP"];

/// Why a GPU does not count.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Other counters of this process are running on it.
    #[error("another set is counting on the GPU; stop that first")]
    Busy,
    /// The runtime, aqlprofile or the GPU refused.
    #[error("{0}")]
    Failed(String),
}

/// One pass of counters on one GPU.
pub struct Live {
    agent: u64,
    queue: Queue,
    /// Present until it is dropped.
    counters: Option<Counters>,
    is_counting: bool,
    /// The GPU, if it counts what shaders do and so needs the lock.
    to_lock: Option<KfdGpuId>,
    lock: Option<DeviceLock>,
}

impl Live {
    /// `agent` is `gpu` among the [`agents`](Runtime::agents) of `runtime`.
    pub fn open(
        runtime: &'static Runtime,
        agent: u64,
        gpu: &Gpu,
        counters: &[Counter],
    ) -> Result<Self, Error> {
        let is_of_shaders =
            |it: &Counter| SHADER_BLOCKS.iter().any(|block| it.block.starts_with(block));
        let to_lock = gpu.kfd_gpu_id.filter(|_| counters.iter().any(is_of_shaders));
        let open = || {
            why_counters_sleep(gpu).map_or(Ok(()), Err)?;
            let (library, handle) = (runtime.aqlprofile()?, AgentHandle(agent));
            let queue = Queue::new(runtime, handle)?;
            let counters = Some(Counters::new(library, runtime.memory, handle, counters)?);
            Ok(Self { agent, queue, counters, is_counting: false, to_lock, lock: None })
        };
        open().map_err(Error::Failed)
    }

    /// Counts from 0, also if it was counting.
    pub fn start(&mut self) -> Result<(), Error> {
        if self.is_counting {
            return self.run(|counters| vec![counters.stop, counters.start]);
        }
        let mut counting = COUNTING.lock().unwrap_or_else(PoisonError::into_inner);
        if counting.contains(&self.agent) {
            return Err(Error::Busy);
        }
        let lock = self.to_lock.map(DeviceLock::take).transpose().map_err(|error| {
            Error::Failed(format!(
                "the driver will not count the shaders of all queues ({error}). That takes \
                 CAP_PERFMON, a recent amdgpu, and no other profiler"
            ))
        })?;
        self.run(|counters| vec![counters.start])?;
        self.lock = lock;
        counting.push(self.agent);
        self.is_counting = true;
        Ok(())
    }

    /// What has been counted since the start, all kernels that have ended included.
    pub fn read(&mut self) -> Result<Vec<Counts>, Error> {
        self.run(|counters| vec![counters.read])?;
        let counts = self.counters.as_ref().and_then(Counters::counts);
        counts.ok_or_else(|| Error::Failed("aqlprofile could not read the counters".to_owned()))
    }

    /// Gives the GPU's registers up.
    pub fn stop(&mut self) -> Result<(), Error> {
        if !std::mem::take(&mut self.is_counting) {
            return Ok(());
        }
        let outcome = self.run(|counters| vec![counters.stop]);
        self.lock = None;
        COUNTING.lock().unwrap_or_else(PoisonError::into_inner).retain(|it| *it != self.agent);
        outcome
    }

    fn run(&mut self, commands: impl FnOnce(&Counters) -> Vec<Packet>) -> Result<(), Error> {
        let commands = self.counters.as_ref().map(commands).unwrap_or_default();
        self.queue.run(&commands).map_err(Error::Failed)
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        // If this fails the queue has hung, and its buffers stay.
        let _ = self.stop();
        if let Some(counters) = self.counters.take().filter(|_| !self.queue.has_hung) {
            // SAFETY: the runtime is never shut down, and the queue has run all its packets.
            unsafe { counters.free() };
        }
    }
}
