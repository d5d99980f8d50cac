//! The keys of `wavetap isa --json`.

use std::sync::Arc;

use serde::Serialize;
use wavetap_profile::{GpuEntry, GpuId, Identity, NameId, TraceMethod};
use wavetap_topology::Gpu;

use super::{Cause, Kind, Operation};
use crate::diagnosis::{Diagnosis, KernelAdvice};
use crate::findings::FindingSummary;

/// Where the waves of traced and sampled kernels spent their time.
///
/// Instructions, lines and loops are in the order of `dispatches`, and then by falling cost.
#[derive(Debug, Default, Serialize)]
pub struct Isa {
    /// The GPUs that they ran on.
    pub gpus: Vec<TracedGpu>,
    /// Thread traces and then samples, each by falling cost.
    pub dispatches: Vec<DispatchCost>,
    /// What to try, on all kernels, by falling saving.
    pub advice: Vec<KernelAdvice>,
    /// Every instruction, those that never ran too.
    pub instructions: Vec<InstructionCost>,
    /// The source lines that cost anything.
    pub lines: Vec<LineCost>,
    /// The loops that cost anything.
    pub loops: Vec<LoopCost>,
    /// The opcodes that ran.
    pub opcodes: Vec<OpcodeCost>,
    /// What was lost, refused or damaged, the gravest first.
    pub findings: Vec<FindingSummary>,
}

/// What belongs to one dispatch, by falling cost.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "TracePart"))]
pub struct Part<'a> {
    /// Its instructions.
    pub instructions: &'a [InstructionCost],
    /// Its source lines.
    pub lines: &'a [LineCost],
    /// Its loops.
    pub loops: &'a [LoopCost],
    /// Its opcodes.
    #[serde(skip)]
    pub opcodes: &'a [OpcodeCost],
}

/// A GPU.
#[derive(Debug, Serialize)]
pub struct TracedGpu {
    /// Its key.
    pub gpu: String,
    /// What messages call it.
    #[serde(skip)]
    pub label: String,
    /// What is known of the device.
    #[serde(flatten)]
    pub device: Gpu,
    /// How sure that is.
    pub identity: Identity,
    /// Why it is not exact.
    pub identity_reason: Option<String>,
}

impl TracedGpu {
    pub(super) fn of(entry: &GpuEntry) -> Self {
        let GpuEntry { key, gpu, identity, reason } = entry.clone();
        Self { gpu: key, label: entry.label(), device: gpu, identity, identity_reason: reason }
    }
}

/// One dispatch, or several of one kernel added up.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct DispatchCost {
    /// Its place in the list, by which the other lists refer to it.
    pub trace: usize,
    /// The place among the catalog's traces of the first that was added up.
    #[serde(skip)]
    pub origin: usize,
    /// Its number, if it is one dispatch.
    pub dispatch: Option<u64>,
    /// The numbers of all that were added up.
    pub dispatches: Vec<Option<u64>>,
    /// The kernel, demangled.
    pub kernel: Option<String>,
    /// The key of the GPU.
    pub gpu: String,
    /// The key of the process, or of the first.
    pub process: String,
    /// How it was measured.
    pub method: TraceMethod,
    /// What costs count: `cycles` or `samples`.
    pub unit: &'static str,
    /// The target or its family.
    pub arch: Option<String>,
    /// Whether positions are the order of the code. If not, there are no ties and no loops.
    pub is_listing: bool,
    /// The cost of all its instructions.
    pub cost: u64,
    /// The instructions executed.
    pub hits: Option<u64>,
    /// Their latency.
    pub latency: Option<u64>,
    /// The part of that before they issued.
    pub stall: Option<u64>,
    /// The cycles between them.
    pub idle: Option<u64>,
    /// All samples.
    pub samples: Option<u64>,
    /// The waves whose instructions were counted.
    pub waves: Option<u64>,
    /// Where its waves spend their time.
    pub verdict: String,
    /// The first thing to try.
    pub advice: Option<String>,
    /// What all evidence says of its kernel.
    pub diagnosis: Diagnosis,
    /// The cycles from one sample to the next.
    #[serde(skip)]
    pub(crate) sample_period: Option<u64>,
    #[serde(skip)]
    pub(crate) ids: (GpuId, Option<NameId>),
    /// Whether it is code for NVIDIA.
    #[serde(skip)]
    pub is_sass: bool,
    #[serde(skip)]
    pub(crate) wave_size: u32,
    /// The cycles in which a SIMD had a traced wave, over all SIMDs.
    #[serde(skip)]
    pub(crate) simd_cycles: Option<u64>,
    /// Its cost by cause, the greatest first.
    pub causes: Vec<CauseCost>,
    /// Its samples by the vendor's stall reason, the most first.
    pub stall_reasons: Vec<ReasonSamples>,
}

/// The part of a dispatch's cost that has one cause.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct CauseCost {
    /// The cause.
    pub cause: Cause,
    /// The same in words.
    pub description: &'static str,
    /// The cost.
    pub cost: u64,
    /// Its share of the dispatch's, from 0 to 1.
    pub share: f64,
}

/// The samples that have one stall reason.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ReasonSamples {
    /// The reason.
    pub reason: Arc<str>,
    /// How many.
    pub samples: u64,
    /// Their share of those of the instruction or the dispatch.
    pub share: f64,
}

/// One instruction.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct InstructionCost {
    /// Its place in [`Isa::dispatches`].
    pub trace: usize,
    /// The number of the dispatch.
    pub dispatch: Option<u64>,
    /// Its place in the listing, from 0.
    pub position: usize,
    /// The number of its code object.
    pub code_object: Option<u64>,
    /// Its ELF address, or the file's own where there is no ELF.
    pub address: Option<u64>,
    /// Its disassembly.
    pub text: Option<Arc<str>>,
    /// Without that, what its machine code says: `s_waitcnt vmcnt(0)`, `global_load…`.
    pub outline: Option<String>,
    /// What it does.
    pub kind: Kind,
    /// What most of its cost is spent on. In a thread trace, that of its latency.
    pub cause: Option<Cause>,
    /// Whether any wave ran it, or may have.
    pub ran: bool,
    /// The function that starts with it. A C++ name may be pages long, so it is given once.
    pub symbol: Option<Arc<str>>,
    /// Its `file:line`.
    pub source: Option<String>,
    /// The calls through which that was inlined, the innermost first.
    pub inlined_at: Vec<String>,
    /// The innermost of those places that is not in a header of the toolchain.
    pub program_source: Option<String>,
    /// How often it was executed. Where only samples exist, how many hit it.
    pub hits: Option<u64>,
    /// The cycles from the first attempt to issue it until it was done with.
    pub latency: Option<u64>,
    /// The part of those before it issued.
    pub stall: Option<u64>,
    /// The cycles before that attempt.
    pub idle: Option<u64>,
    /// The samples that found a wave here.
    pub samples: Option<u64>,
    /// Its cost.
    pub cost: u64,
    /// Its share of the dispatch's.
    pub share: f64,
    /// Its samples by stall reason, the most first.
    pub stall_reasons: Vec<ReasonSamples>,
    /// The sectors of global memory or the cycles of shared memory that it took.
    pub transactions: Option<u64>,
    /// How many it would take if it were coalesced and had no bank conflicts.
    pub ideal_transactions: Option<u64>,
    #[serde(skip)]
    pub(crate) operation: Operation,
    /// The positions of the instructions that it waits for.
    pub waits_for: Vec<usize>,
    /// Its part of the cost of the waits for it.
    pub waited_cost: Option<u64>,
    /// The position that it branches to.
    pub target: Option<usize>,
    /// How many loops it is in.
    pub loop_depth: u32,
}

impl InstructionCost {
    /// Its text, or as much of it as is known.
    pub fn name(&self) -> &str {
        self.text.as_deref().or(self.outline.as_deref()).unwrap_or("(unknown)")
    }

    /// Its name without a predicate and operands.
    pub fn opcode(&self) -> &str {
        self.name().split([' ', ';']).find(|word| !word.starts_with('@')).unwrap_or_default()
    }

    pub(crate) fn is_global(&self) -> bool {
        matches!(self.kind, Kind::Load | Kind::Store) && !self.operation.is_scratch
    }

    /// Unless it is known to take no more than it needs.
    pub(crate) fn may_waste_transactions(&self) -> bool {
        self.transactions.is_none() || self.transactions > self.ideal_transactions
    }

    pub(crate) fn cost_with_waits(&self) -> f64 {
        self.cost as f64 + self.waited_cost.unwrap_or(0) as f64
    }
}

/// One source line.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct LineCost {
    /// Its place in [`Isa::dispatches`].
    pub trace: usize,
    /// The file, as the compiler saw it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// What that file has there now, on this machine.
    pub text: Option<String>,
    /// The cost of the instructions whose `program_source` it is.
    pub cost: u64,
    /// Its share of the dispatch's.
    pub share: f64,
    /// The cost with all that was inlined into it.
    pub inclusive_cost: u64,
    /// The share of that.
    pub inclusive_share: f64,
    /// The positions of the instructions that make up `cost`.
    pub instructions: Vec<usize>,
}

/// All instructions with one opcode.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct OpcodeCost {
    /// Its place in [`Isa::dispatches`].
    pub trace: usize,
    /// With its modifiers, such as `LDG.E.64`.
    pub opcode: String,
    /// What it does.
    pub kind: Kind,
    /// How many instructions of the code have it.
    pub instructions: usize,
    /// How often they were executed. Where only samples exist, how many hit them.
    pub hits: Option<u64>,
    /// Their cost.
    pub cost: u64,
    /// Its share of the dispatch's.
    pub share: f64,
}

/// One loop, with those inside it.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct LoopCost {
    /// Its place in [`Isa::dispatches`].
    pub trace: usize,
    /// The position of its first instruction.
    pub first: usize,
    /// That of its last.
    pub last: usize,
    /// How many it has. Some between those two may be outside it.
    pub instructions: usize,
    /// 1 for one that is in no other.
    pub depth: u32,
    /// Its cost.
    pub cost: u64,
    /// Its share of the dispatch's.
    pub share: f64,
    /// How often waves went round it, all together.
    pub iterations: Option<u64>,
    /// The `program_source` of the branch that closes it.
    pub source: Option<String>,
}
