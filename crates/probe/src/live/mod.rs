//! Counters of a whole AMD GPU, which run beside the program's kernels and are read at any time.

mod hsa;

pub use wavetap_gpu_sys::aqlprofile::Counts;
use wavetap_gpu_sys::aqlprofile::{AgentHandle, Counters, Packet};
use wavetap_gpu_sys::kfd::{CounterClaim, CounterUser, Setting};
use wavetap_topology::sensors::why_counters_sleep;
use wavetap_topology::{Gpu, KfdGpuId};
pub use wavetap_wire::assignment::Counter;

use hsa::Queue;
pub use hsa::Runtime;

/// The name prefixes of the blocks that count only for queues with counting enabled.
const SHADER_BLOCKS: [&str; 5] = ["SQ", "SPI", "TA", "TD", "TCP"];

/// Why live counters cannot run on a GPU.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Other live counters are running on it.
    #[error("another set is counting on the GPU; stop it first")]
    Busy,
    /// A recording resets the counters for each kernel.
    #[error("`wavetap record --counters` is using the GPU's counters; run the program without it")]
    Recorded,
    /// The runtime, aqlprofile or the GPU refused.
    #[error("{0}")]
    Failed(String),
}

/// One pass of counters on one GPU.
pub struct Live {
    /// The GPU's PCI domain and location.
    place: (u32, u32),
    queue: Queue,
    /// Present until it is dropped.
    counters: Option<Counters>,
    /// Present while it counts.
    claim: Option<CounterClaim>,
    /// The GPU, if the pass has shader counters and so needs the driver to count all queues.
    to_lock: Option<KfdGpuId>,
    lock: Option<Setting>,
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
            Ok(Self {
                place: runtime.pci_place(handle),
                queue,
                counters,
                claim: None,
                to_lock,
                lock: None,
            })
        };
        open().map_err(Error::Failed)
    }

    /// Starts counting from 0, and resets the counters if they were already running.
    pub fn start(&mut self) -> Result<(), Error> {
        if self.claim.is_some() {
            return self.run(|counters| vec![counters.stop, counters.start]);
        }
        let claim = CounterClaim::take(CounterUser::Live, self.place.0, self.place.1);
        let claim = claim.map_err(|rival| {
            if rival == CounterUser::Live { Error::Busy } else { Error::Recorded }
        })?;
        let lock = self.to_lock.map(|gpu| Setting::count_all_queues(gpu.0)).transpose().map_err(
            |error| {
                Error::Failed(format!(
                    "the driver refused to enable shader counters for all queues ({error}). That needs \
                 CAP_PERFMON, a recent amdgpu, and no other profiler"
                ))
            },
        )?;
        self.run(|counters| vec![counters.start])?;
        (self.lock, self.claim) = (lock, Some(claim));
        Ok(())
    }

    /// The counts since the start, including all kernels that have ended.
    pub fn read(&mut self) -> Result<Vec<Counts>, Error> {
        self.run(|counters| vec![counters.read])?;
        let counts = self.counters.as_ref().and_then(Counters::counts);
        counts.ok_or_else(|| Error::Failed("aqlprofile could not read the counters".to_owned()))
    }

    /// Stops counting and releases the GPU's counter registers.
    pub fn stop(&mut self) -> Result<(), Error> {
        let Some(_claim) = self.claim.take() else { return Ok(()) };
        let outcome = self.run(|counters| vec![counters.stop]);
        self.lock = None;
        outcome
    }

    fn run(&mut self, commands: impl FnOnce(&Counters) -> Vec<Packet>) -> Result<(), Error> {
        let commands = self.counters.as_ref().map(commands).unwrap_or_default();
        self.queue.run(&commands).map_err(Error::Failed)
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        // If this fails the queue has hung, and its buffers are not freed.
        let _ = self.stop();
        if let Some(counters) = self.counters.take().filter(|_| !self.queue.has_hung) {
            // SAFETY: the runtime is never shut down, and the queue has run all its packets.
            unsafe { counters.free() };
        }
    }
}
