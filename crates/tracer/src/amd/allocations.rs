//! Tracks the memory that the process allocates from GPU memory pools, through HIP or directly.

use super::hsa::{self, SUCCESS, Status};
use super::runtime;
use super::table::{Slot, Table};
use crate::session::Allocation;

pub fn install(table: &Table) {
    table.replace(Slot::PoolAllocate, allocate as unsafe extern "C" fn(_, _, _, _) -> _);
    table.replace(Slot::PoolFree, free as hsa::PoolFree);
    table.replace(Slot::HandleCreate, create_handle as hsa::HandleCreate);
    table.replace(Slot::HandleRelease, release_handle as hsa::HandleRelease);
}

fn note(allocation: Allocation, pool: u64, bytes: usize) {
    let runtime = runtime();
    if let Some(agent) = runtime.agents.iter().find(|agent| agent.pools.contains(&pool)) {
        let session = runtime.session;
        session.guard(|| session.allocated(allocation, agent.device.id, bytes as u64));
    }
}

fn forget(allocation: Allocation) {
    let session = runtime().session;
    session.guard(|| session.freed(allocation));
}

unsafe extern "C" fn allocate(pool: u64, bytes: usize, flags: u32, result: *mut *mut u8) -> Status {
    // SAFETY: the program's own place, which is null or valid.
    let Some(result) = (unsafe { result.as_mut() }) else { return hsa::INVALID_ARGUMENT };
    let status = (runtime().hsa.pool_allocate)(pool, bytes, flags, result);
    if status == SUCCESS {
        note(Allocation::Address(result.addr() as u64), pool, bytes);
    }
    status
}

unsafe extern "C" fn free(address: *mut u8) -> Status {
    forget(Allocation::Address(address.addr() as u64));
    // SAFETY: the program's argument, passed on.
    unsafe { (runtime().hsa.pool_free)(address) }
}

unsafe extern "C" fn create_handle(
    pool: u64,
    bytes: usize,
    kind: u32,
    flags: u64,
    result: *mut u64,
) -> Status {
    let Some(original) = runtime().hsa.handle_create else { return hsa::ERROR };
    // SAFETY: the program's arguments, passed on. A call that succeeds has written the handle.
    unsafe {
        let status = original(pool, bytes, kind, flags, result);
        if status == SUCCESS {
            note(Allocation::Handle(*result), pool, bytes);
        }
        status
    }
}

unsafe extern "C" fn release_handle(handle: u64) -> Status {
    forget(Allocation::Handle(handle));
    // SAFETY: the program's argument, passed on.
    runtime().hsa.handle_release.map_or(hsa::ERROR, |original| unsafe { original(handle) })
}
