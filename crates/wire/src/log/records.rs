//! What a log can say. All times are [`now`](crate::now).
//!
//! A `device` is the id of an earlier [`Device`] record, and means nothing outside its log.

use super::encoding::{Field, put_frame, structures};
use super::host::{Code, Frame, Message, Sampled, StackUsed};
use super::measurements::{Blob, CodeObject, Counted, Measured, PcSamples, ThreadTrace};
use super::segments::{Continued, Converted};

macro_rules! records {
    ($($kind:literal => $name:ident,)*) => {
        /// One frame of a log.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Record {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name),)*
        }

        $(impl From<$name> for Record {
            fn from(record: $name) -> Self {
                Self::$name(record)
            }
        })*

        impl Record {
            /// Appends its frame.
            pub fn encode(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$name(record) => put_frame($kind, out, |out| record.put(out)),)*
                }
            }

            /// `None` if the fields are corrupt, and `Some(None)` if the kind is unknown.
            pub(super) fn decode(kind: u8, mut fields: &[u8]) -> Option<Option<Self>> {
                match kind {
                    $($kind => $name::take(&mut fields).map(|record| Some(record.into())),)*
                    _ => Some(None),
                }
            }
        }
    };
}

records! {
    1 => Process,
    2 => Name,
    3 => Runtime,
    4 => Device,
    5 => Ordinal,
    6 => Call,
    7 => Work,
    8 => Finished,
    9 => RangeOpened,
    10 => RangeClosed,
    11 => Fault,
    12 => Notice,
    13 => Dropped,
    14 => Checkpoint,
    15 => Exit,
    16 => End,
    17 => Measured,
    18 => Counted,
    19 => Blob,
    20 => CodeObject,
    21 => ThreadTrace,
    22 => PcSamples,
    23 => Collective,
    24 => Switched,
    25 => Caller,
    26 => Operator,
    27 => Allocated,
    28 => Sensed,
    29 => Withdrawn,
    30 => Code,
    31 => Frame,
    32 => StackUsed,
    33 => Sampled,
    34 => Message,
    60 => Continued,
    61 => Converted,
}

structures! {
    /// The first record: whose log this is.
    Process {
        pid: u32,
        parent_pid: u32,
        host: String,
        /// The kernel's id for the boot, which the clock counts from.
        boot: String,
        /// The Unix time at which the clock read 0.
        unix_offset: u64,
        /// The id of the run that the process is part of.
        run: String,
        command: String,
        /// The variables that bear on GPUs and ranks, one `NAME=value` a line.
        environment: String,
        /// When the log was opened.
        time: u64,
        /// Work launched before this is not recorded.
        window_start: u64,
        /// Work launched from this time on is not recorded.
        window_end: u64,
    }

    /// Defines the name of a kernel or a function.
    Name {
        /// The id that later records refer to.
        id: u32,
        /// The name. A kernel's is its symbol.
        text: String,
    }

    /// A GPU runtime that is being recorded.
    Runtime {
        /// The runtime's name and version, such as `HIP 6.3`.
        description: String,
    }

    /// A GPU, as its runtime describes it.
    Device {
        /// The id that later records refer to.
        id: u32,
        /// The product name.
        name: String,
        /// The processor: `gfx90a`, `sm_90`.
        arch: String,
        /// `GPU-` and hexadecimal digits, or whatever the runtime says in their place.
        uuid: String,
        domain: u32,
        /// PCI bus, device and function in the layout of KFD's `location_id`.
        location: u32,
        /// Compute units or streaming multiprocessors.
        compute_units: Option<u32>,
        /// Present on AMD, absent on NVIDIA.
        agent: Option<Agent>,
    }

    /// What only the HSA runtime says of a [`Device`].
    Agent {
        /// The agent's position among all agents, counted from 1.
        number: u32,
        /// The runtime's node id.
        node: u32,
        /// KFD's `gpu_id`, from ROCm 5.7.
        gpu_id: Option<u32>,
    }

    /// The number that HIP or CUDA gives a device.
    Ordinal {
        device: u32,
        ordinal: u32,
    }

    /// A call into HIP, HSA, CUDA or MPI has returned.
    Call {
        /// The [`Name`] of the function.
        name: u32,
        launches: Launches,
        /// The calling thread.
        thread: u32,
        /// Shared with the [`Work`] that the call submitted. MPI calls have none, nor do HSA calls
        /// that submit no work.
        correlation: Option<u64>,
        /// When the call was entered.
        start: u64,
        duration: u64,
        /// The device that a launch was meant for.
        device: Option<u32>,
        /// The [`Name`] of the error that it returned.
        error: Option<u32>,
        /// The [`Name`] of the kernel, for a launch that failed.
        kernel: Option<u32>,
        /// The stream that the call submits to, waits for, makes wait, or records an event on.
        /// Numbered as in [`Work`].
        stream: Option<u32>,
        /// The event that it records, waits for or asks about, numbered within the process.
        event: Option<u64>,
        /// The innermost [`Frame`] of the stack that it was made from.
        stack: Option<u32>,
    }

    /// A kernel or a transfer was submitted. Without a [`Finished`] it was never seen to end.
    Work {
        /// The id that [`Finished`] refers to.
        id: u64,
        /// The device that runs it.
        device: u32,
        /// The stream, numbered within the process.
        stream: Option<u32>,
        /// The hardware queue, numbered within the process.
        queue: Option<u32>,
        /// The correlation id of the [`Call`] that submitted the work.
        correlation: Option<u64>,
        /// Whether a graph launched the work.
        graph: bool,
        submitted: Option<u64>,
        /// Present for a kernel.
        kernel: Option<Kernel>,
        /// Present for a transfer.
        transfer: Option<Transfer>,
        /// For a kernel, the [`Name`] that holds the fingerprint of its code object.
        code_object: Option<u32>,
        /// For a copy to or from the host, whether the host's memory is pageable.
        pageable: Option<bool>,
        /// For a graph's work, the node that it runs.
        node: Option<GraphNode>,
    }

    /// The node of a graph that a [`Work`] runs.
    #[derive(Copy)]
    GraphNode {
        /// The correlation id of the call that was captured as this node. That call's [`Caller`]
        /// and [`Collective`] are in the log, also if recording was paused when it was made.
        captured: u64,
        /// How often the node had been launched before, recorded or not.
        replay: u64,
    }

    /// The kernel of a [`Work`].
    Kernel {
        /// The [`Name`] of the kernel.
        name: u32,
        /// The grid in work-items.
        grid: [u64; 3],
        /// The workgroup in work-items.
        workgroup: [u32; 3],
        /// LDS per workgroup.
        lds_bytes: u32,
        /// Scratch memory per work-item.
        scratch_bytes: u32,
        registers: Registers,
    }

    /// The registers that a kernel is given.
    #[derive(Copy)]
    Registers {
        vector: Option<u32>,
        accumulation: Option<u32>,
        scalar: Option<u32>,
    }

    /// The copy or fill of a [`Work`].
    #[derive(Copy)]
    Transfer {
        /// Whether this is a fill, which has no source.
        fill: bool,
        /// The number of bytes written.
        bytes: Option<u64>,
        source: Memory,
        destination: Memory,
        /// Whether the fields above describe the whole call, of which this may be one piece.
        whole_call: bool,
    }

    /// A [`Work`] has ended.
    Finished {
        id: u64,
        /// When the GPU began the work. 0 if the runtime had no times.
        start: u64,
        end: u64,
    }

    /// The runtime has refused a [`Work`] that was logged, so it never ran.
    Withdrawn {
        id: u64,
    }

    /// NCCL or RCCL has taken a call that communicates.
    Collective {
        /// The [`Name`] of the function.
        function: u32,
        /// When the call was entered.
        time: u64,
        /// The size of the larger of its buffers.
        bytes: Option<u64>,
        /// The communicator's id, which is the same on all its ranks. It is a hash, since NCCL's
        /// own id is a secret.
        communicator: Option<u64>,
        /// The number of ranks in the communicator.
        size: Option<u32>,
        /// The HIP or CUDA number of the communicator's device.
        ordinal: Option<u32>,
        /// The number of earlier collectives on the communicator, or of earlier calls to or from
        /// this peer.
        sequence: Option<u64>,
        /// The root or the peer.
        peer: Option<u32>,
        /// The last kernel that it, or its group, launched on each device.
        launches: Vec<Launch>,
        /// Whether those launches were captured into a graph, so that it runs with each replay.
        is_captured: bool,
    }

    /// A kernel of a [`Collective`].
    #[derive(Copy)]
    Launch {
        /// The correlation id of the [`Call`] that launched the kernel.
        correlation: u64,
        /// The device that it was meant for.
        device: Option<u32>,
    }

    /// The program opened a range, or set a mark.
    RangeOpened {
        /// The id that [`RangeClosed`] refers to.
        id: u64,
        /// The program's text.
        name: String,
        /// The calling thread.
        thread: u32,
        time: u64,
        /// For a range that nests, the number of pushed ranges that enclose it.
        depth: Option<u32>,
    }

    /// The program closed a range.
    RangeClosed {
        id: u64,
        time: u64,
    }

    /// Recording was paused or resumed. Until the first of these, it is on.
    Switched {
        time: u64,
        /// Whether recording is on from this time.
        records: bool,
    }

    /// An operator of PyTorch is making a call. It comes before the [`Work`] of that call.
    Caller {
        /// The correlation id of the [`Call`].
        correlation: u64,
        /// The [`Name`] of the innermost operator.
        operator: u32,
        /// The [`Name`] that gives the sizes of its inputs.
        shapes: Option<u32>,
        /// Whether the call is captured into a graph, so that a [`GraphNode`] may refer to it.
        is_captured: bool,
        /// The [`Name`] that gives the types of its inputs.
        inputs: Option<u32>,
    }

    /// A PyTorch operator that submitted GPU work has ended.
    Operator {
        /// The [`Name`] of the operator.
        name: u32,
        thread: u32,
        start: u64,
        duration: u64,
        /// The number of PyTorch operators and ranges that enclose this operator.
        depth: u32,
    }

    /// The process has allocated or freed memory of a device.
    Allocated {
        device: u32,
        time: u64,
        /// The total that the process has allocated on the device from this time on.
        bytes: u64,
    }

    /// A GPU's sensor readings. Only the recorder's own log has these.
    Sensed {
        /// The [`Name`] that is the GPU's key.
        gpu: u32,
        /// The [`Name`] that is the key of the host's clock.
        clock: u32,
        /// The time from which the readings apply.
        time: u64,
        /// How long the readings apply, unless the next record comes at about that time.
        period: u64,
        /// Each figure that could be read.
        figures: Vec<Figure>,
    }

    /// One figure of [`Sensed`].
    Figure {
        /// The [`Name`] of its quantity.
        quantity: u32,
        value: super::Real,
        /// The [`Name`] of its cause.
        cause: Option<u32>,
    }

    /// A GPU has stopped on an error. The kernel at fault is among its unfinished work.
    Fault {
        device: Option<u32>,
        /// The queue, where the runtime names one.
        queue: Option<u32>,
        /// The runtime's description of the fault.
        description: String,
        /// When the runtime reported the fault.
        time: u64,
        /// Whether the work that ended before the fault will be logged as finished.
        earlier_work_is_logged: bool,
    }

    /// Something that keeps the tracer from recording all it should.
    Notice {
        /// The code of the finding.
        code: String,
        /// What happened and what to do.
        message: String,
    }

    /// Records that were thrown away because the disk did not keep up.
    Dropped {
        kernels: u64,
        /// Copies and fills.
        transfers: u64,
        /// Calls and ranges.
        host_events: u64,
        /// When the first was dropped.
        start: u64,
        /// When the last was dropped.
        end: u64,
    }

    /// Everything that ended before this time is in the log.
    Checkpoint {
        time: u64,
    }

    /// The program is exiting, and the tracer waits for its GPUs.
    Exit {
        time: u64,
    }

    /// The recording of the process is over. A log without it was cut short.
    End {
        time: u64,
    }
}

/// What a [`Call`] launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Launches {
    /// The call is not expected to launch a kernel.
    #[default]
    Nothing,
    Kernel,
    Graph,
    /// A kernel or a graph, unless its stream is one of those being captured.
    UnlessCaptured,
}

impl Field for Launches {
    fn put(&self, out: &mut Vec<u8>) {
        (*self as u32).put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        let all = [Self::Nothing, Self::Kernel, Self::Graph, Self::UnlessCaptured];
        all.get(u32::take(input)? as usize).copied()
    }
}

/// One end of a [`Transfer`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Memory {
    /// The runtime does not say.
    #[default]
    Unknown,
    Host,
    /// The memory of the device that does the transfer.
    Own,
    /// The memory of the device with this id.
    Device(u32),
}

impl Field for Memory {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Unknown => 0,
            Self::Host => 1,
            Self::Own => 2,
            Self::Device(device) => u64::from(*device) + 3,
        }
        .put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(match u64::take(input)? {
            0 => Self::Unknown,
            1 => Self::Host,
            2 => Self::Own,
            device => Self::Device((device - 3).try_into().ok()?),
        })
    }
}
