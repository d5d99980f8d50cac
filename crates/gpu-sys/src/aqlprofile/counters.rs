//! The counters of one pass on one GPU.

use std::ffi::{CString, c_void};

use std::sync::atomic::Ordering::Release;

use super::functions::{self, AgentInfo, BlockQuery, Event, List, Pmc};
use wavetap_wire::assignment::Counter;

use super::memory::{self, Memory};
use super::{AgentHandle, Aqlprofile, Hsa, Packet};
use crate::c::text_in;
use crate::hsa::agent_info::*;
use crate::hsa::{self, SUCCESS, Status};

/// `AQLPROFILE_AGENT_VERSION_V1`.
const WITH_PCI_ADDRESS: u32 = 2;
/// `AQLPROFILE_INFO_BLOCK_ID`.
const BLOCK_ID: u32 = 5;

/// The packets that count a set of events, and the buffer that receives the counts.
pub struct Counters {
    functions: Pmc,
    memory: &'static Memory,
    handle: u64,
    /// Sets the counters to 0, and starts them.
    pub start: Packet,
    /// Stops the counters.
    pub stop: Packet,
    /// Copies the counters to the buffer.
    pub read: Packet,
    /// The requested hardware blocks that aqlprofile does not support.
    pub unknown_blocks: Vec<String>,
    /// For each counter, its event at block index 0 and an empty [`Counts`].
    blank: Vec<(Event, Counts)>,
}

/// What one counter read.
#[derive(Clone)]
pub struct Counts {
    /// The counter's index in the requested list.
    pub counter: usize,
    /// The count in each instance of its block. Dies vary slowest, then the block's index.
    pub instances: Vec<u64>,
    /// The number of dies, and the number of block instances on each die.
    pub extents: [u32; 2],
}

impl Counters {
    /// `gpu` must be an agent of the runtime that `hsa` was loaded from.
    pub fn new(
        library: Aqlprofile,
        hsa: Hsa,
        gpu: AgentHandle,
        counters: &[Counter],
    ) -> Result<Self, String> {
        let functions = Pmc::load(library.0).map_err(functions::too_old)?;
        let memory = Memory::new(hsa, gpu)?;
        let (registered, dies) = register(&hsa, gpu, &functions)?;
        let (mut blank, mut events, mut unknown_blocks) = (Vec::new(), Vec::new(), Vec::new());
        for (place, counter) in counters.iter().enumerate() {
            let Some((block, indices)) = find_block(&functions, registered, &counter.block) else {
                unknown_blocks.push(counter.block.clone());
                continue;
            };
            let event =
                Event { index: 0, id: counter.event, accumulation: counter.accumulation, block };
            // Two names of one event share its register.
            if !events.contains(&event) {
                events.extend((0..indices).map(|index| Event { index, ..event }));
            }
            let extents = [dies, indices];
            blank.push((event, Counts { counter: place, instances: Vec::new(), extents }));
        }

        let (mut handle, mut packets) = (0, [Packet::default(); 3]);
        let (profile, allocate) = (List::new(registered, &events), memory::allocate);
        // SAFETY: the library copies the events.
        let status = unsafe {
            (functions.create_packets)(
                &mut handle,
                &mut packets,
                profile,
                allocate,
                memory::release,
                memory::copy,
                memory,
            )
        };
        if status != SUCCESS {
            let names: Vec<_> = counters.iter().map(|counter| &*counter.name).collect();
            return Err(format!(
                "aqlprofile refused to count {} (status {status:#x})",
                names.join(" ")
            ));
        }
        let [start, stop, read] = packets.map(|it| it.as_commands());
        Ok(Self { functions, memory, handle, start, stop, read, unknown_blocks, blank })
    }

    /// The counts that the last [`read`](Self::read) packet copied. Counters with no values are
    /// left out.
    pub fn counts(&self) -> Option<Vec<Counts>> {
        /// Values come die by die, and on each die in the order of the block's index.
        unsafe extern "C" fn add(event: Event, _: u64, value: u64, all: *mut c_void) -> Status {
            // SAFETY: `all` is the list below.
            let all = unsafe { &mut *all.cast::<Vec<(Event, Counts)>>() };
            let own = all.iter_mut().filter(|(first, _)| *first == Event { index: 0, ..event });
            own.for_each(|(_, counts)| counts.instances.push(value));
            SUCCESS
        }
        let mut all = self.blank.clone();
        // SAFETY: the list outlives the call.
        let status =
            unsafe { (self.functions.iterate_data)(self.handle, add, (&raw mut all).cast()) };
        let all = all.into_iter().map(|(_, counts)| counts);
        (status == SUCCESS).then(|| all.filter(|counts| !counts.instances.is_empty()).collect())
    }

    /// Frees the buffers, which otherwise last as long as the runtime.
    ///
    /// # Safety
    /// The runtime is running, and no queue has any of the packets.
    pub unsafe fn free(self) {
        self.memory.may_free.store(true, Release);
        // SAFETY: the caller's promise.
        unsafe { (self.functions.delete_packets)(self.handle) };
    }
}

/// Returns aqlprofile's handle for the GPU, and the GPU's number of dies.
fn register(hsa: &Hsa, gpu: AgentHandle, functions: &Pmc) -> Result<(u64, u32), String> {
    // SAFETY: these attributes are 32-bit integers, and a text of at most 64 bytes.
    let (count, name) = unsafe {
        (
            |name| hsa::attribute::<u32>(hsa.agent_get_info, gpu.0, name),
            hsa::attribute::<[u8; 64]>(hsa.agent_get_info, gpu.0, NAME),
        )
    };
    let arch = name.and_then(|name| CString::new(text_in(&name)).ok()).unwrap_or_default();
    let info = AgentInfo {
        arch: arch.as_ptr(),
        dies: count(DIES).unwrap_or(1).max(1),
        shader_engines: count(SHADER_ENGINES).unwrap_or(1),
        compute_units: count(COMPUTE_UNIT_COUNT).unwrap_or(1),
        arrays_per_engine: count(ARRAYS_PER_ENGINE).unwrap_or(1),
        domain: count(DOMAIN).unwrap_or(0),
        location: count(BDFID).unwrap_or(0),
    };
    let mut handle = 0;
    // SAFETY: the library copies the name.
    match unsafe { (functions.register_agent)(&mut handle, &info, WITH_PCI_ADDRESS) } {
        SUCCESS => Ok((handle, info.dies)),
        _ => Err("this aqlprofile does not support the GPU".to_owned()),
    }
}

/// The id of a hardware block, and its number of instances.
fn find_block(functions: &Pmc, agent: u64, name: &str) -> Option<(u32, u32)> {
    let name = CString::new(name).ok()?;
    let mut query = BlockQuery { name: name.as_ptr(), id: 0, indices: 0 };
    // SAFETY: the name outlives the call.
    let status = unsafe { (functions.info)(&List::new(agent, &[]), BLOCK_ID, &mut query) };
    (status == SUCCESS).then_some((query.id, query.indices))
}
