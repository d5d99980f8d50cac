//! Version 5 of NCCL's profiler plugin, from NCCL 2.28 on (`nccl_profiler.h`, `profiler_v5.h`).

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::nccl::Status;

// The types of events, each a bit of the activation mask.
pub const EXCHANGE_TASK: u64 = 1 << 2;
pub const GROUP: u64 = 1 << 8;
pub const COLLECTIVE_CALL: u64 = 1 << 9;
pub const EXCHANGE_CALL: u64 = 1 << 10;
pub const KERNEL_LAUNCH: u64 = 1 << 11;

/// `ncclProfiler_v5_t`.
#[repr(C)]
pub struct Plugin {
    pub name: &'static u8,
    pub init: unsafe extern "C" fn(
        context: &mut usize,
        communicator: u64,
        mask: *mut c_int,
        name: *const c_char,
        nodes: c_int,
        ranks: c_int,
        rank: c_int,
        logger: *const c_void,
    ) -> Status,
    pub start_event: unsafe extern "C" fn(context: usize, handle: &mut usize, &Event) -> Status,
    pub stop_event: extern "C" fn(handle: usize) -> Status,
    pub record_state: extern "C" fn(handle: usize, state: c_int, *const c_void) -> Status,
    pub finalize: extern "C" fn(context: usize) -> Status,
}

/// The start of `ncclProfilerEventDescr_v5_t`.
#[repr(C)]
pub struct Event {
    pub kind: u64,
    /// The handle of the parent event.
    pub parent: usize,
    pub rank: c_int,
    pub details: Details,
}

#[repr(C)]
pub union Details {
    pub collective_call: CollectiveCall,
    pub exchange_call: ExchangeCall,
    pub exchange_task: ExchangeTask,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Operation {
    /// The function's name without `nccl`, such as `AllReduce`.
    pub function: *const c_char,
    pub count: usize,
    pub type_name: *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct CollectiveCall {
    pub operation: Operation,
    pub root: c_int,
    pub stream: usize,
}

/// A send or a receive, which may be part of an all-to-all, a gather or a scatter.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ExchangeCall {
    pub operation: Operation,
    pub stream: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ExchangeTask {
    function_buffer_type_and_count: [usize; 4],
    pub peer: c_int,
}

/// The name that events give each `ncclDataType_t`. NCCL has none for `ncclUint8`.
pub const TYPE_NAMES: [&CStr; 12] = [
    c"ncclInt8",
    c"Unknown",
    c"ncclInt32",
    c"ncclUint32",
    c"ncclInt64",
    c"ncclUint64",
    c"ncclFloat16",
    c"ncclFloat32",
    c"ncclFloat64",
    c"ncclBfloat16",
    c"ncclFloat8e4m3",
    c"ncclFloat8e5m2",
];
