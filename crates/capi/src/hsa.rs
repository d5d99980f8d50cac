//! From an agent of the program's own HSA runtime to a GPU. The runtime is never loaded or started.

use std::mem::MaybeUninit;
use std::ptr;

use wavetap_gpu_sys::hsa::agent_info::{BDFID, DEVICE_TYPE, DOMAIN, DRIVER_UID, GPU, NODE};
use wavetap_gpu_sys::hsa::exported::{AgentFunctions, LIBRARIES};
use wavetap_gpu_sys::hsa::{self, AgentHandle};
use wavetap_gpu_sys::library::Library;
use wavetap_topology::{KfdGpuId, RuntimeNode, Source};

use crate::ffi::{output, required};
use crate::machine::{Gpu, Machine};
use crate::status::*;

/// The attributes of an HSA agent. Old runtimes lack some of them.
struct Agent {
    is_gpu: bool,
    domain: Option<u32>,
    location: Option<u32>,
    gpu_id: Option<KfdGpuId>,
    node: Option<RuntimeNode>,
}

impl Agent {
    /// Asks each loaded runtime, even a privately loaded one, and then the program itself.
    fn read(handle: u64) -> Outcome<Self> {
        let message = "no HSA runtime is running in this process; call hsa_init first";
        let mut failure = Failure::new(WAVETAP_NO_RUNTIME, message);
        for library in
            LIBRARIES.into_iter().filter_map(Library::loaded_as).chain(Library::program())
        {
            match Self::ask(library, handle) {
                Some(Ok(agent)) => return Ok(agent),
                Some(Err(refusal)) => failure = refusal,
                None => {}
            }
        }
        Err(failure)
    }

    /// `None` if `library` is not an HSA runtime, or has not been initialised.
    fn ask(library: Library, handle: u64) -> Option<Outcome<Self>> {
        let functions = AgentFunctions::load(library).ok()?;
        // An initialised runtime has at least a CPU agent.
        let agents = Some(hsa::agents(functions.iterate_agents)).filter(|all| !all.is_empty())?;
        // The runtime treats a handle as an address, so an invalid handle must not reach it.
        if !agents.contains(&AgentHandle(handle)) {
            return Some(Err(Failure::invalid(format!("{handle:#x} is not an HSA agent"))));
        }
        // SAFETY: the agent is the runtime's own, and these attributes have 32 bits.
        let attribute =
            |name| unsafe { hsa::attribute::<u32>(functions.agent_get_info, handle, name) };
        Some(Ok(Self {
            is_gpu: attribute(DEVICE_TYPE) == Some(GPU),
            domain: attribute(DOMAIN),
            location: attribute(BDFID),
            gpu_id: attribute(DRIVER_UID).map(KfdGpuId),
            node: attribute(NODE).map(RuntimeNode),
        }))
    }

    fn find<'m>(&self, machine: &'m Machine) -> Outcome<&'m Gpu> {
        if !self.is_gpu {
            return Err(Failure::new(WAVETAP_NOT_FOUND, "the agent is not a GPU"));
        }
        let is_there = |gpu: &Gpu| {
            let (location, gpu) = (gpu.device.location_id, &gpu.device.gpu);
            location.is_some_and(|location| Some(location) == self.location)
                && self.domain.zip(gpu.pci).is_none_or(|(domain, pci)| domain == pci.domain)
                && self.gpu_id.zip(gpu.kfd_gpu_id).is_none_or(|(theirs, ours)| theirs == ours)
        };
        let wanted = "this agent";
        // Early drivers give all partitions of a device one address.
        machine.only(wanted, is_there).or_else(|failure| {
            let is_that_node = |gpu: &Gpu| is_there(gpu) && gpu.device.runtime_node == self.node;
            machine.only(wanted, is_that_node).map_err(|_| failure)
        })
    }
}

impl Machine {
    pub(crate) fn check_is_this_host(&self) -> Outcome {
        let message = "this call needs a real GPU; open this host, not a saved topology";
        (self.topology.source == Source::ThisHost).then_some(()).ok_or(Failure::invalid(message))
    }

    pub(crate) fn gpu_of_agent(&self, handle: u64) -> Outcome<&Gpu> {
        Agent::read(handle)?.find(self)
    }
}

/// Finds the GPU of an `hsa_agent_t`, given as `agent.handle`, by its PCI address and `gpu_id`.
/// It asks the runtime that the program has started. The machine must be this host.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_gpu_from_hsa_agent(
    machine: Option<&Machine>,
    agent_handle: u64,
    gpu: Option<&mut MaybeUninit<*const Gpu>>,
) -> Status {
    guard(|| {
        let gpu = output(gpu, ptr::null())?;
        let machine = required(machine, "machine")?;
        machine.check_is_this_host()?;
        *gpu = machine.gpu_of_agent(agent_handle)?;
        Ok(())
    })
}
