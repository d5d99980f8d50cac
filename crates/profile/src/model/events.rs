//! The tables that grow with the length of a run.
//!
//! A call and the GPU work that it caused have the same `process` and `correlation`.

use serde::{Deserialize, Serialize};

use crate::{GpuId, NameId, Operation, ProcessId, Span, ThreadSample};

/// What the events of a process have in common.
pub trait Event: Copy {
    /// The process that the event belongs to. The event's times are in that process's clock.
    fn process(&self) -> ProcessId;
    /// When it happened, if that was measured.
    fn span(&self) -> Option<Span>;
    fn map_times(&mut self, map: impl Fn(i64) -> i64);
}

/// Where on a GPU work was queued.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Lane {
    pub gpu: GpuId,
    /// The process that queued it.
    pub process: ProcessId,
    /// The HIP or CUDA stream, numbered within the process.
    pub stream: Option<u32>,
    /// The hardware queue, numbered within the process.
    pub queue: Option<u32>,
}

impl Lane {
    #[inline]
    pub fn shares_gpu_and_process(self, other: Self) -> bool {
        self.gpu == other.gpu && self.process == other.process
    }
}

/// The part of a PyTorch program that launched GPU work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caller {
    /// The innermost operator around the call.
    pub operator: Option<NameId>,
    /// The sizes of the operator's inputs, as PyTorch writes them: `[[16, 512], []]`.
    pub shapes: Option<NameId>,
    /// For each input, the tensor's type as PyTorch writes it, or the value of a convolution or
    /// attention parameter: `["c10::BFloat16", "[2, 2]", ""]`.
    pub inputs: Option<NameId>,
    /// The profiler's step that the call was made in.
    pub step: Option<u32>,
}

/// One execution of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dispatch {
    pub lane: Lane,
    /// The kernel, demangled.
    pub kernel: NameId,
    /// A fingerprint of the code object (on NVIDIA, the module) that the kernel is from.
    pub code_object: Option<NameId>,
    /// Counter runs of other tools often have no timestamps.
    pub start_ns: Option<i64>,
    pub end_ns: Option<i64>,
    /// Shared with the call that launched the kernel.
    pub correlation: Option<u64>,
    /// Whether a graph launched it.
    pub graph: bool,
    /// The grid in work-items (threads), not in workgroups (blocks).
    pub grid: [Option<u64>; 3],
    /// The workgroup (block) in work-items.
    pub workgroup: [Option<u32>; 3],
    /// LDS (shared memory) of a workgroup, static and dynamic.
    pub lds_bytes: Option<u32>,
    /// Scratch (local memory) of a work-item.
    pub scratch_bytes: Option<u32>,
    /// Vector registers of a work-item, without accumulation registers.
    pub vgprs: Option<u32>,
    /// Accumulation registers of a work-item.
    pub agprs: Option<u32>,
    /// Scalar registers of a wave.
    pub sgprs: Option<u32>,
    /// Set if the kernel communicates with other GPUs.
    pub collective: Option<Operation>,
    pub caller: Caller,
}

impl Dispatch {
    /// The grid size in workgroups.
    pub fn blocks(&self) -> [Option<u64>; 3] {
        [0, 1, 2].map(|axis| {
            let workgroup = self.workgroup[axis].filter(|size| *size > 0)?;
            Some(self.grid[axis]?.div_ceil(workgroup.into()))
        })
    }
}

/// A copy or a fill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub lane: Lane,
    pub kind: TransferKind,
    pub start_ns: Option<i64>,
    pub end_ns: Option<i64>,
    /// Shared with the call that requested the transfer.
    pub correlation: Option<u64>,
    /// Whether a graph launched it.
    pub graph: bool,
    /// The bytes written.
    pub bytes: Option<u64>,
    /// The GPU whose memory it read.
    pub source_gpu: Option<GpuId>,
    /// The GPU whose memory it wrote.
    pub destination_gpu: Option<GpuId>,
    /// For a copy to or from the host, whether the host's memory is pageable rather than pinned.
    pub pageable: Option<bool>,
    pub caller: Caller,
}

words! {
    TransferKind {
        HostToDevice = "host_to_device",
        DeviceToHost = "device_to_host",
        DeviceToDevice = "device_to_device",
        /// From one GPU to another.
        PeerToPeer = "peer_to_peer",
        /// Within host memory, done by a GPU.
        HostToHost = "host_to_host",
        /// A copy whose direction is not known.
        #[default]
        Copy = "copy",
        /// A fill with one value.
        Fill = "fill",
    }
}

impl TransferKind {
    /// The name for display: `host to device`.
    pub fn phrase(self) -> String {
        self.word().replace('_', " ")
    }
}

/// A kernel or transfer that was submitted and never seen to end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    pub lane: Lane,
    /// The kernel, or the kind of transfer.
    pub name: Option<NameId>,
    pub submitted_ns: Option<i64>,
    /// Shared with the call that launched the work.
    pub correlation: Option<u64>,
}

/// A call into a GPU runtime, or into MPI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub process: ProcessId,
    pub thread: u32,
    pub name: NameId,
    pub kind: CallKind,
    pub start_ns: i64,
    pub end_ns: i64,
    /// Shared with the GPU work that the call caused.
    pub correlation: Option<u64>,
    /// The error that the call returned, if known.
    pub error: Option<NameId>,
    /// The stream that the call submits to, waits for, makes wait, or records an event on.
    pub stream: Option<u32>,
    /// The event that the call records, waits for or queries, numbered within the process.
    pub event: Option<u64>,
    /// The [`Stack`](crate::Stack) of the call site.
    pub stack: Option<u32>,
}

/// A thread or a stream: something that runs calls or GPU work in sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Executor {
    /// The number is the thread id.
    Thread(ProcessId, u32),
    /// The number is the stream's, or the queue's if the stream is unknown.
    Stream(GpuId, ProcessId, Option<u32>),
}

words! {
    CallKind {
        Launch = "launch",
        GraphLaunch = "graph_launch",
        /// Launches a kernel during stream capture, so it may only add a node to a graph.
        Capture = "capture",
        #[default]
        Other = "other",
    }
}

/// A roctx or NVTX range. A mark is a range of no length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub process: ProcessId,
    /// The thread that opened it.
    pub thread: u32,
    /// The text that the program gave the range.
    pub name: NameId,
    pub start_ns: i64,
    /// When the range was closed, or when recording ended if it never was.
    pub end_ns: i64,
    /// The number of enclosing pushed ranges. `None` for start/stop ranges, which need not nest.
    pub depth: Option<u32>,
}

macro_rules! gpu_event {
    ($row:ty) => {
        impl Event for $row {
            fn process(&self) -> ProcessId {
                self.lane.process
            }
            #[inline]
            fn span(&self) -> Option<Span> {
                Some(Span { start: self.start_ns?, end: self.end_ns? })
            }
            fn map_times(&mut self, map: impl Fn(i64) -> i64) {
                (self.start_ns, self.end_ns) = (self.start_ns.map(&map), self.end_ns.map(&map));
            }
        }
    };
}
gpu_event!(Dispatch);
gpu_event!(Transfer);

macro_rules! host_event {
    ($row:ty) => {
        impl Event for $row {
            fn process(&self) -> ProcessId {
                self.process
            }
            #[inline]
            fn span(&self) -> Option<Span> {
                Some(Span { start: self.start_ns, end: self.end_ns })
            }
            fn map_times(&mut self, map: impl Fn(i64) -> i64) {
                (self.start_ns, self.end_ns) = (map(self.start_ns), map(self.end_ns));
            }
        }
    };
}
host_event!(Call);
host_event!(Range);
host_event!(ThreadSample);

impl Event for Unfinished {
    fn process(&self) -> ProcessId {
        self.lane.process
    }
    #[inline]
    fn span(&self) -> Option<Span> {
        self.submitted_ns.map(|time| Span { start: time, end: time })
    }
    fn map_times(&mut self, map: impl Fn(i64) -> i64) {
        self.submitted_ns = self.submitted_ns.map(map);
    }
}
