//! The GPUs of the HSA runtime.

use std::sync::atomic::AtomicBool;

use super::Runtime;
use super::hsa::agent_info::*;
use super::hsa::{self, AgentHandle, Functions, PointerInfo, SUCCESS};
use crate::log::{self, Device, Memory};
use crate::session::Session;
use crate::system::text_in;

/// Who allocated a range of host memory: the program or the runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostMemory {
    Programs,
    Runtimes,
}

pub struct Agent {
    pub handle: AgentHandle,
    pub device: Device,
    pub pools: Vec<u64>,
    pub has_faulted: AtomicBool,
}

/// Logs every GPU that the process can use, and gives them in the runtime's order.
pub fn describe_all(hsa: &Functions, session: &Session) -> Vec<Agent> {
    let handles = hsa::agents(hsa.iterate_agents);
    let describe = |(handle, number): (AgentHandle, u32)| {
        // SAFETY: these attributes are 32-bit integers, and texts of at most 64 bytes.
        let (integer, text) = unsafe {
            (
                |name| hsa::attribute::<u32>(hsa.agent_get_info, handle.0, name),
                |name| hsa::attribute::<[u8; 64]>(hsa.agent_get_info, handle.0, name),
            )
        };
        let text = |name| text(name).map(|bytes| text_in(&bytes)).unwrap_or_default();
        (integer(DEVICE_TYPE)? == GPU).then_some(())?;
        let device = Device {
            id: session.new_device_id(),
            name: text(PRODUCT_NAME),
            arch: text(NAME),
            uuid: text(UUID),
            domain: integer(DOMAIN).unwrap_or(0),
            location: integer(BDFID)?,
            compute_units: integer(COMPUTE_UNIT_COUNT),
            agent: Some(log::Agent { number, node: integer(NODE)?, gpu_id: integer(DRIVER_UID) }),
        };
        session.log(device.clone());
        let pools = hsa::pools(hsa.iterate_pools, handle);
        Some(Agent { handle, device, pools, has_faulted: false.into() })
    };
    handles.into_iter().zip(1..).filter_map(describe).collect()
}

impl Runtime {
    /// `None` for a CPU.
    pub(super) fn gpu(&self, handle: AgentHandle) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.handle == handle)
    }

    pub(super) fn memory_of(&self, handle: AgentHandle) -> Memory {
        self.gpu(handle).map_or(Memory::Host, |agent| Memory::Device(agent.device.id))
    }

    /// Where an address is: in host memory or in a GPU's memory.
    pub(super) fn memory_at(&self, address: usize) -> (Memory, HostMemory) {
        // `hsa_amd_pointer_type_t`: memory that the runtime does not know, or has only pinned.
        const UNKNOWN: u32 = 0;
        const LOCKED: u32 = 2;
        /// Before ROCm 7.2 this type also covers mapped memory of any GPU, with the CPU reported as
        /// owner.
        const RESERVED: u32 = 5;
        let mut info = PointerInfo { size: size_of::<PointerInfo>() as u32, ..Default::default() };
        match ((self.hsa.pointer_info)(address, &mut info, 0, 0, 0), info.kind) {
            (SUCCESS, UNKNOWN | LOCKED) => (Memory::Host, HostMemory::Programs),
            (SUCCESS, kind) if kind != RESERVED && info.owner.0 != 0 => {
                (self.memory_of(info.owner), HostMemory::Runtimes)
            }
            _ => (Memory::Unknown, HostMemory::Runtimes),
        }
    }
}
