//! The buffers that aqlprofile asks for, in the pools that rocprofiler-sdk uses for them
//! (`hsa/aql_packet.cpp`).

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::hsa::agent_info::{CPU, DEVICE_TYPE, NEAREST_CPU};
use crate::hsa::{self, AgentHandle, ERROR, SUCCESS, Status};
use crate::library::functions;

// `hsa_amd_memory_pool_info_t`, and the values of those two attributes.
const SEGMENT: u32 = 0;
const GLOBAL_FLAGS: u32 = 1;
const GLOBAL: u32 = 0;
const KERNEL_ARGUMENTS: u32 = 1;
// `HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS`, and a value of it.
const ACCESS: u32 = 0;
const NEVER_ALLOWED: u32 = 0;
/// `HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG`: the command processor fetches commands as code.
const EXECUTABLE: u32 = 1 << 2;
// `aqlprofile_buffer_desc_flags_t`.
const HOST_ACCESS: u32 = 1 << 1;
const HINT_SHIFT: u32 = 2;
const UNCACHED_HINT: u32 = 2;

functions! {
    /// The functions of the HSA runtime that aqlprofile's buffers need.
    #[derive(Clone, Copy)]
    Hsa {
        iterate_agents = c"hsa_iterate_agents": hsa::IterateAgents,
        agent_get_info = c"hsa_agent_get_info": hsa::GetInfo,
        iterate_pools = c"hsa_amd_agent_iterate_memory_pools": hsa::IteratePools,
        pool_get_info = c"hsa_amd_memory_pool_get_info": hsa::GetInfo,
        pool_allocate = c"hsa_amd_memory_pool_allocate": hsa::PoolAllocate,
        pool_free = c"hsa_amd_memory_pool_free": hsa::PoolFree,
        pool_access = c"hsa_amd_agent_memory_pool_get_info": hsa::PoolAccess,
        allow_access = c"hsa_amd_agents_allow_access": hsa::AllowAccess,
        memory_copy = c"hsa_memory_copy": hsa::MemoryCopy,
    }
}

pub struct Memory {
    hsa: Hsa,
    /// The library also releases buffers as the process exits, when the runtime may be gone.
    pub may_free: AtomicBool,
    gpu: AgentHandle,
    cpu: AgentHandle,
    host_pool: u64,
    uncached_pool: u64,
    device_pool: u64,
    /// Whether the CPU can reach all of `device_pool`.
    has_large_bar: bool,
    /// The device buffers that the CPU cannot read directly, as on a card with a small BAR.
    out_of_reach: Mutex<Vec<Range<usize>>>,
}

impl Memory {
    fn out_of_reach(&self) -> MutexGuard<'_, Vec<Range<usize>>> {
        self.out_of_reach.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn new(hsa: Hsa, gpu: AgentHandle) -> Result<&'static Self, String> {
        let pool = |agent, for_arguments| {
            hsa::pools(hsa.iterate_pools, agent).into_iter().find(|pool| {
                // SAFETY: both attributes are 32-bit integers.
                let info = |name| unsafe { hsa::attribute::<u32>(hsa.pool_get_info, *pool, name) };
                info(SEGMENT) == Some(GLOBAL)
                    && info(GLOBAL_FLAGS)
                        .is_some_and(|it| (it & KERNEL_ARGUMENTS != 0) == for_arguments)
            })
        };
        let find = || {
            // SAFETY: the attribute is an agent's handle.
            let cpu = unsafe { hsa::attribute(hsa.agent_get_info, gpu.0, NEAREST_CPU) }?;
            let device_pool = pool(gpu, false)?;
            let is_cpu_with_access = |agent: AgentHandle| {
                let mut access = NEVER_ALLOWED;
                (hsa.pool_access)(agent, device_pool, ACCESS, &mut access);
                // SAFETY: the attribute is a 32-bit integer.
                let kind = unsafe { hsa::attribute(hsa.agent_get_info, agent.0, DEVICE_TYPE) };
                kind == Some(CPU) && access != NEVER_ALLOWED
            };
            Some(Self {
                hsa,
                may_free: AtomicBool::new(false),
                gpu,
                cpu,
                host_pool: pool(cpu, false)?,
                uncached_pool: pool(cpu, true)?,
                device_pool,
                has_large_bar: hsa::agents(hsa.iterate_agents).into_iter().any(is_cpu_with_access),
                out_of_reach: Mutex::default(),
            })
        };
        let memory = find()
            .ok_or("the HSA runtime reports no host memory near the GPU. Use ROCm 6.2 or later")?;
        Ok(Box::leak(Box::new(memory)))
    }
}

/// Pools give whole pages, which is the alignment that a trace buffer needs.
pub extern "C" fn allocate(
    result: &mut *mut u8,
    bytes: u64,
    flags: u32,
    memory: &Memory,
) -> Status {
    let (hsa, bytes) = (&memory.hsa, bytes.max(1) as usize);
    let is_on_host = flags & HOST_ACCESS != 0;
    let pool = match flags >> HINT_SHIFT & 0x3f {
        _ if !is_on_host => memory.device_pool,
        UNCACHED_HINT => memory.uncached_pool,
        _ => memory.host_pool,
    };
    if (hsa.pool_allocate)(pool, bytes, EXECUTABLE, result) != SUCCESS {
        return ERROR;
    }
    if is_on_host {
        // SAFETY: the buffer is new, and the host's. Counters of 32 bits leave half a value unwritten.
        unsafe { result.write_bytes(0, bytes) };
        return (hsa.allow_access)(1, &memory.gpu, 0, *result);
    }
    // Access is granted even where the card's BAR is too small, and reading then faults.
    if !memory.has_large_bar || (hsa.allow_access)(1, &memory.cpu, 0, *result) != SUCCESS {
        memory.out_of_reach().push(result.addr()..result.addr() + bytes);
    }
    SUCCESS
}

/// # Safety
/// `buffer` is null, or from [`allocate`] and not in use.
pub unsafe extern "C" fn release(buffer: *mut u8, memory: &Memory) {
    if memory.may_free.load(Acquire) && !buffer.is_null() {
        // SAFETY: the library gives back each buffer from `allocate` once.
        unsafe { (memory.hsa.pool_free)(buffer) };
    }
}

/// Copies with the CPU where possible. A copy by the runtime could deadlock: it may queue behind
/// one of the program's copies, which may be waiting for the next kernel to be measured.
///
/// # Safety
/// Both buffers have `bytes` bytes, and `to` is the host's.
pub unsafe extern "C" fn copy(
    to: *mut u8,
    from: *const u8,
    bytes: usize,
    memory: &Memory,
) -> Status {
    if bytes == 0 {
        return SUCCESS;
    }
    // SAFETY: the caller's promise.
    unsafe {
        if memory.out_of_reach().iter().any(|buffer| buffer.contains(&from.addr())) {
            return (memory.hsa.memory_copy)(to, from, bytes);
        }
        to.copy_from(from, bytes);
    }
    SUCCESS
}
