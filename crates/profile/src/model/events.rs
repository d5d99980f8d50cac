//! The tables that grow with the length of a run.
//!
//! A call and the GPU work that it caused have the same `process` and `correlation`.

use serde::{Deserialize, Serialize};

use crate::{GpuId, NameId, Operation, ProcessId, Span, ThreadSample};

/// What the events of a process have in common.
pub trait Event: Copy {
    /// The process that it belongs to, whose clock its times are in.
    fn process(&self) -> ProcessId;
    /// When it happened, if that was measured.
    fn span(&self) -> Option<Span>;
    /// Replaces each of its times.
    fn map_times(&mut self, map: impl Fn(i64) -> i64);
}

/// Where on a GPU work was queued.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Lane {
    /// The GPU that ran it.
    pub gpu: GpuId,
    /// The process that queued it.
    pub process: ProcessId,
    /// The HIP or CUDA stream, numbered within the process.
    pub stream: Option<u32>,
    /// The hardware queue, numbered within the process.
    pub queue: Option<u32>,
}

impl Lane {
    /// Whether both are of one GPU and one process.
    #[inline]
    pub fn shares_gpu_and_process(self, other: Self) -> bool {
        self.gpu == other.gpu && self.process == other.process
    }
}

/// The part of a PyTorch program that asked for GPU work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caller {
    /// The innermost operator around the call.
    pub operator: Option<NameId>,
    /// The sizes of its inputs, as PyTorch writes them: `[[16, 512], []]`.
    pub shapes: Option<NameId>,
    /// What else is known of each input: a tensor's type as PyTorch writes it, or the value of a
    /// convolution's or an attention's setting. `["c10::BFloat16", "[2, 2]", ""]`.
    pub inputs: Option<NameId>,
    /// The profiler's step that the call was made in.
    pub step: Option<u32>,
}

/// One execution of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dispatch {
    /// Where it ran.
    pub lane: Lane,
    /// The kernel, demangled.
    pub kernel: NameId,
    /// A fingerprint of the code object (on NVIDIA, the module) that the kernel is from.
    pub code_object: Option<NameId>,
    /// When it began. Counter runs of other tools often have no times.
    pub start_ns: Option<i64>,
    /// When it ended.
    pub end_ns: Option<i64>,
    /// Ties it to the call that launched it.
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
    /// What it does, if it is a kernel that communicates with other GPUs.
    pub collective: Option<Operation>,
    /// What asked for it.
    pub caller: Caller,
}

impl Dispatch {
    /// Its grid in workgroups.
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
    /// Where it ran.
    pub lane: Lane,
    /// From what kind of memory to what kind.
    pub kind: TransferKind,
    /// When it began.
    pub start_ns: Option<i64>,
    /// When it ended.
    pub end_ns: Option<i64>,
    /// Ties it to the call that asked for it.
    pub correlation: Option<u64>,
    /// Whether a graph launched it.
    pub graph: bool,
    /// How much it wrote.
    pub bytes: Option<u64>,
    /// The GPU whose memory it read.
    pub source_gpu: Option<GpuId>,
    /// The GPU whose memory it wrote.
    pub destination_gpu: Option<GpuId>,
    /// For a copy to or from the host, whether the host's memory is pageable rather than pinned.
    pub pageable: Option<bool>,
    /// What asked for it.
    pub caller: Caller,
}

words! {
    /// What a [`Transfer`] does.
    TransferKind {
        /// From host memory to a GPU.
        HostToDevice = "host_to_device",
        /// From a GPU to host memory.
        DeviceToHost = "device_to_host",
        /// Within one GPU.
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
    /// How people say it: `host to device`.
    pub fn phrase(self) -> String {
        self.word().replace('_', " ")
    }
}

/// A kernel or transfer that was submitted and never seen to end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    /// Where it was queued.
    pub lane: Lane,
    /// The kernel, or the kind of transfer.
    pub name: Option<NameId>,
    /// When it was submitted.
    pub submitted_ns: Option<i64>,
    /// Ties it to the call that launched it.
    pub correlation: Option<u64>,
}

/// A call into a GPU runtime, or into MPI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The calling process.
    pub process: ProcessId,
    /// The calling thread.
    pub thread: u32,
    /// The function.
    pub name: NameId,
    /// What it does.
    pub kind: CallKind,
    /// When it was entered.
    pub start_ns: i64,
    /// When it returned.
    pub end_ns: i64,
    /// Ties it to the GPU work that it caused.
    pub correlation: Option<u64>,
    /// The error that it is known to have returned.
    pub error: Option<NameId>,
    /// The stream that it gives work to, waits for, makes wait, or records an event on.
    pub stream: Option<u32>,
    /// The event that it records, waits for or asks about, numbered within the process.
    pub event: Option<u64>,
    /// The [`Stack`](crate::Stack) that it was made from.
    pub stack: Option<u32>,
}

/// What runs calls or GPU work one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Executor {
    /// With the thread's id.
    Thread(ProcessId, u32),
    /// With the stream's number, or failing that the queue's.
    Stream(GpuId, ProcessId, Option<u32>),
}

words! {
    /// What a [`Call`] does.
    CallKind {
        /// Launches a kernel.
        Launch = "launch",
        /// Launches a graph.
        GraphLaunch = "graph_launch",
        /// Launches a kernel while a stream is captured, so it may only add to a graph.
        Capture = "capture",
        /// Anything else.
        #[default]
        Other = "other",
    }
}

/// A roctx or NVTX range. A mark is a range of no length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    /// The process.
    pub process: ProcessId,
    /// The thread that opened it.
    pub thread: u32,
    /// The program's text for it.
    pub name: NameId,
    /// When it was opened.
    pub start_ns: i64,
    /// When it was closed, or when recording ended if it never was.
    pub end_ns: i64,
    /// How many pushed ranges enclose it. Start/stop ranges, which need not nest, have none.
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
