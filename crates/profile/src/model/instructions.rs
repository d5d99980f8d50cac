//! Per-instruction results from a thread trace or from PC sampling.

use std::sync::Arc;

use crate::{Blob, GpuId, NameId, ProcessId};

/// One traced or sampled dispatch, or several dispatches of one kernel that the source sums up.
///
/// Its size grows with the code and the number of waves. Individual executions of instructions stay
/// undecoded in `streams`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstructionTrace {
    pub process: ProcessId,
    pub gpu: GpuId,
    /// The kernel, demangled.
    pub kernel: Option<NameId>,
    /// Its number among the dispatches of the process, as the recording tool counts them.
    pub dispatch: Option<u64>,
    /// The correlation id of its [`Dispatch`](crate::Dispatch), if the profile has that dispatch.
    pub correlation: Option<u64>,
    /// When it started, on the clock of the process.
    pub start_ns: Option<i64>,
    pub method: TraceMethod,
    /// What the code was compiled for: `gfx942`, `sm_90`, or only the family, as in `gfx9`.
    pub arch: Option<String>,
    /// The cycles from one sample to the next.
    pub sample_period: Option<u64>,
    /// The listing, by code object and address. It may include code that never ran.
    pub instructions: Vec<Instruction>,
    /// The waves that were seen.
    pub waves: Vec<Wave>,
    /// The undecoded thread trace.
    pub streams: Vec<RawStream>,
    /// The code that the streams refer to.
    pub code_objects: Vec<CodeObject>,
}

words! {
    /// How the costs of instructions were measured.
    TraceMethod {
        /// Every instruction of some waves, timed.
        #[default]
        ThreadTrace = "thread_trace",
        /// The waves' program counters, sampled at regular intervals.
        PcSampling = "pc_sampling",
    }
}

impl TraceMethod {
    /// The unit of the instruction costs.
    pub fn unit(self) -> &'static str {
        match self {
            Self::ThreadTrace => "cycles",
            Self::PcSampling => "samples",
        }
    }
}

/// One instruction, with its totals over all waves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    /// The [`CodeObject::id`] of its code object.
    pub code_object: Option<u64>,
    /// The ELF address, or the imported file's own address if there is no ELF.
    pub address: Option<u64>,
    pub text: Option<Arc<str>>,
    /// The first eight bytes of machine code, little-endian, zero-padded for a shorter instruction.
    pub encoding: Option<u64>,
    /// The function symbol that it belongs to, demangled.
    pub symbol: Option<Arc<str>>,
    /// The source file of the innermost inlined function.
    pub source_file: Option<Arc<str>>,
    /// The line in `source_file`.
    pub source_line: Option<u32>,
    /// The call sites through which the code was inlined, innermost first, one `file:line` per
    /// line.
    pub inlined_at: Option<Arc<str>>,
    /// How often a wave executed it.
    pub hits: Option<u64>,
    /// The cycles from the first attempt to issue the instruction until it completed. Includes
    /// `stall`.
    pub latency: Option<u64>,
    /// The cycles from the first attempt to issue until the instruction issued.
    pub stall: Option<u64>,
    /// The cycles between the end of the previous instruction and the first attempt to issue.
    pub idle: Option<u64>,
    /// How many samples found a wave here.
    pub samples: Option<u64>,
    /// The global memory sectors, or the shared memory cycles, that the instruction used.
    pub transactions: Option<u64>,
    /// The transactions that it would need if it were coalesced and had no bank conflicts.
    pub ideal_transactions: Option<u64>,
    /// Its samples, by the state of the wave.
    pub stall_reasons: Vec<StallReason>,
}

/// The samples of one instruction that found a wave in one state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StallReason {
    /// The state, in lower case: Nsight Compute's name in full (`long_scoreboard`), rocprofv3's
    /// (`waitcnt`), or [`ISSUED`](Self::ISSUED).
    pub reason: Arc<str>,
    pub samples: u64,
}

impl StallReason {
    /// The state of a wave that was not stalled. NVIDIA calls it `selected`.
    pub const ISSUED: &str = "issued";
}

/// One wave's residency in a slot. Times are in shader cycles, and each stream has its own clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wave {
    /// An index into [`InstructionTrace::streams`], if the stream was kept.
    pub stream: Option<u32>,
    pub shader_engine: u32,
    /// Its compute unit. On RDNA, the work-group processor plus 128 for each shader array.
    pub compute_unit: u32,
    pub simd: u32,
    /// Its slot in the SIMD.
    pub slot: u32,
    /// `None` if the trace does not show the wave's start.
    pub begin_cycle: Option<u64>,
    /// `None` if the trace does not show the wave's end.
    pub end_cycle: Option<u64>,
    /// How many instructions the wave executed. `None` if only its start and end were traced.
    pub instructions: Option<u64>,
}

/// The thread trace of one shader engine, as a `.att` file of rocprofv3 holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawStream {
    pub shader_engine: u32,
    pub content: Blob,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CodeObject {
    /// The code object's id within the process.
    pub id: u64,
    /// The offset that the loader added to the ELF addresses.
    pub load_address: Option<u64>,
    pub content: Blob,
}
