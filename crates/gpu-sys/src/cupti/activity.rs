//! CUPTI's activity records (`cupti_activity.h`).
//!
//! Each release has appended fields and moved none, so these structures are the start of
//! `CUpti_ActivityKernel9` to `11`, `Memcpy5` and `6`, `MemcpyPtoP4` and `Memset4`.

use std::ffi::c_char;

// `CUpti_ActivityKind`, with which each record starts.
pub const COPY: u32 = 1;
pub const FILL: u32 = 2;
pub const SERIAL_KERNEL: u32 = 3;
pub const DRIVER_CALL: u32 = 4;
pub const RUNTIME_CALL: u32 = 5;
pub const KERNEL: u32 = 10;
pub const PEER_COPY: u32 = 22;

// `CUpti_ActivityMemoryKind`.
pub const PAGEABLE: u8 = 1;
pub const PINNED: u8 = 2;

// `CUpti_ActivityAttribute`.
pub const DEVICE_BUFFER_SIZE: u32 = 0;
pub const HOST_PINNED: u32 = 8;

/// `CUPTI_ACTIVITY_FLAG_FLUSH_FORCED`: also flush buffers that hold unfinished work.
pub const FORCED: u32 = 1;

/// Where work ran, by CUPTI's ids.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Lane {
    pub device: u32,
    context: u32,
    pub stream: u32,
}

#[repr(C)]
pub struct Kernel {
    kind: u32,
    cache_configuration: [u8; 2],
    pub registers: u16,
    cache_partition: [u32; 2],
    /// The kernel's start and end times. Both are 0 if it had not finished.
    pub times: [u64; 2],
    completed: u64,
    pub lane: Lane,
    pub blocks: [u32; 3],
    pub block: [u32; 3],
    pub static_shared_bytes: u32,
    pub dynamic_shared_bytes: u32,
    pub local_bytes: u32,
    local_total: u32,
    pub correlation: u32,
    grid: u64,
    pub symbol: *const c_char,
    queueing_and_carveout: [u64; 4],
    pub node: u64,
    shared_limit: u32,
    pub graph: u32,
}

/// The start of a copy's record, and of a fill's.
#[repr(C)]
pub struct Transfer {
    kind: u32,
    /// `CUpti_ActivityMemcpyKind`. A fill has its value here and in the next three bytes.
    pub direction: u8,
    /// The kinds of memory of the source and of the destination.
    pub memories: [u8; 2],
    flags: u8,
    pub bytes: u64,
    pub times: [u64; 2],
    pub lane: Lane,
}

/// A copy or a fill. Like [`PeerCopy`], it starts with the fields of [`Transfer`].
#[repr(C)]
pub struct LocalTransfer {
    start: [u32; 11],
    pub correlation: u32,
    reserved: [u64; 2],
    pub node: u64,
    pub graph: u32,
}

#[repr(C)]
pub struct PeerCopy {
    start: [u32; 11],
    pub source_device: u32,
    source_context: u32,
    pub destination_device: u32,
    destination_context: u32,
    pub correlation: u32,
    reserved: u64,
    pub node: u64,
    pub graph: u32,
}
