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
/// Instructions, lines and loops are in the order of `dispatches`, and then costliest first.
#[derive(Debug, Default, Serialize)]
pub struct Isa {
    /// The GPUs that the dispatches ran on.
    pub gpus: Vec<TracedGpu>,
    /// Thread traces and then samples, each costliest first.
    pub dispatches: Vec<DispatchCost>,
    /// What to try on all kernels, largest saving first.
    pub advice: Vec<KernelAdvice>,
    /// Every instruction, including those that never ran.
    pub instructions: Vec<InstructionCost>,
    /// The source lines that cost anything.
    pub lines: Vec<LineCost>,
    /// The loops that cost anything.
    pub loops: Vec<LoopCost>,
    /// The opcodes that ran.
    pub opcodes: Vec<OpcodeCost>,
    /// What was lost, refused or damaged, most severe first.
    pub findings: Vec<FindingSummary>,
}

/// The rows of one dispatch, costliest first.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "TracePart"))]
pub struct Part<'a> {
    pub instructions: &'a [InstructionCost],
    pub lines: &'a [LineCost],
    pub loops: &'a [LoopCost],
    #[serde(skip)]
    pub opcodes: &'a [OpcodeCost],
}

#[derive(Debug, Serialize)]
pub struct TracedGpu {
    /// The GPU's key.
    pub gpu: String,
    /// The GPU's name in messages.
    #[serde(skip)]
    pub label: String,
    #[serde(flatten)]
    pub device: Gpu,
    /// How certain the identification of the device is.
    pub identity: Identity,
    /// Why `identity` is not exact.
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
    /// The index in [`Isa::dispatches`], by which the other lists refer to this entry.
    pub trace: usize,
    /// The index in `Catalog::traces` of the first trace that was added up.
    #[serde(skip)]
    pub origin: usize,
    /// The dispatch number, if this is a single dispatch.
    pub dispatch: Option<u64>,
    /// The numbers of all dispatches that were added up.
    pub dispatches: Vec<Option<u64>>,
    /// The kernel, demangled.
    pub kernel: Option<String>,
    /// The key of the GPU.
    pub gpu: String,
    /// The key of the process, or of the first dispatch's process.
    pub process: String,
    pub method: TraceMethod,
    /// What costs count: `cycles` or `samples`.
    pub unit: &'static str,
    /// The target architecture or its family.
    pub arch: Option<String>,
    /// Whether positions are in program order. If not, waits are not matched to loads and no loops
    /// are found.
    pub is_listing: bool,
    /// The cost of all its instructions.
    pub cost: u64,
    /// The instructions executed.
    pub hits: Option<u64>,
    /// The total latency of the instructions, in cycles.
    pub latency: Option<u64>,
    /// The part of `latency` spent stalled before issue.
    pub stall: Option<u64>,
    /// The cycles between instructions.
    pub idle: Option<u64>,
    /// All samples.
    pub samples: Option<u64>,
    /// The waves whose instructions were counted.
    pub waves: Option<u64>,
    /// Where the waves spend their time, in a sentence.
    pub verdict: String,
    /// The first thing to try.
    pub advice: Option<String>,
    /// The diagnosis of the kernel, from all evidence in the profile.
    pub diagnosis: Diagnosis,
    /// The cycles from one sample to the next.
    #[serde(skip)]
    pub(crate) sample_period: Option<u64>,
    #[serde(skip)]
    pub(crate) ids: (GpuId, Option<NameId>),
    /// Whether it is code for NVIDIA.
    #[serde(skip)]
    pub is_sass: bool,
    /// The least that the GPU has: on RDNA, a trace does not show whether a wave has 32 or 64 lanes.
    #[serde(skip)]
    pub(crate) wave_size: u32,
    /// The cycles in which a SIMD had a traced wave, over all SIMDs.
    #[serde(skip)]
    pub(crate) simd_cycles: Option<u64>,
    /// The cost by cause, largest first.
    pub causes: Vec<CauseCost>,
    /// The samples by the vendor's stall reason, largest count first.
    pub stall_reasons: Vec<ReasonSamples>,
}

/// The part of a dispatch's cost that has one cause.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct CauseCost {
    pub cause: Cause,
    /// The cause in words.
    pub description: &'static str,
    pub cost: u64,
    /// The share of the dispatch's cost, from 0 to 1.
    pub share: f64,
}

/// The samples that have one stall reason.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ReasonSamples {
    pub reason: Arc<str>,
    pub samples: u64,
    /// The share of the instruction's or the dispatch's samples.
    pub share: f64,
}

/// One instruction.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct InstructionCost {
    /// The index in [`Isa::dispatches`].
    pub trace: usize,
    /// The number of the dispatch.
    pub dispatch: Option<u64>,
    /// The index in the listing, from 0.
    pub position: usize,
    /// The number of its code object.
    pub code_object: Option<u64>,
    /// The ELF address, or the address that the imported file gives if there is no ELF.
    pub address: Option<u64>,
    /// Its disassembly.
    pub text: Option<Arc<str>>,
    /// If there is no `text`, what the machine code reveals: `s_waitcnt vmcnt(0)`, `global_load…`.
    pub outline: Option<String>,
    pub kind: Kind,
    /// What most of the cost is spent on. In a thread trace, the cause of its latency.
    pub cause: Option<Cause>,
    /// Whether any wave ran it, or may have.
    pub ran: bool,
    /// The function that starts at this instruction. A C++ name may be pages long, so it is not
    /// repeated.
    pub symbol: Option<Arc<str>>,
    /// Its `file:line`.
    pub source: Option<String>,
    /// The calls through which `source` was inlined, innermost first.
    pub inlined_at: Vec<String>,
    /// The innermost of `source` and `inlined_at` that is not in a toolchain header.
    pub program_source: Option<String>,
    /// How often it was executed. Where only samples exist, how many hit it.
    pub hits: Option<u64>,
    /// The cycles from the first attempt to issue the instruction until it completed.
    pub latency: Option<u64>,
    /// The part of `latency` spent stalled before issue.
    pub stall: Option<u64>,
    /// The cycles before the first attempt to issue.
    pub idle: Option<u64>,
    /// The samples that found a wave here.
    pub samples: Option<u64>,
    pub cost: u64,
    /// The share of the dispatch's cost.
    pub share: f64,
    /// The samples by stall reason, largest count first.
    pub stall_reasons: Vec<ReasonSamples>,
    /// The sectors of global memory or the cycles of shared memory that it took.
    pub transactions: Option<u64>,
    /// The transactions that it would take if it were coalesced and had no bank conflicts.
    pub ideal_transactions: Option<u64>,
    #[serde(skip)]
    pub(crate) operation: Operation,
    /// The positions of the instructions that it waits for.
    pub waits_for: Vec<usize>,
    /// The cost of the waits that is attributed to this instruction.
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

    /// True unless the instruction is known to take only its ideal number of transactions.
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
    /// The index in [`Isa::dispatches`].
    pub trace: usize,
    /// The file, as the compiler saw it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The current text of the line in this machine's copy of the file.
    pub text: Option<String>,
    /// The cost of the instructions whose `program_source` it is.
    pub cost: u64,
    /// The share of the dispatch's cost.
    pub share: f64,
    /// The cost including everything that was inlined into this line.
    pub inclusive_cost: u64,
    /// `inclusive_cost` as a share of the dispatch's cost.
    pub inclusive_share: f64,
    /// The positions of the instructions that make up `cost`.
    pub instructions: Vec<usize>,
}

/// All instructions with one opcode.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct OpcodeCost {
    /// The index in [`Isa::dispatches`].
    pub trace: usize,
    /// With its modifiers, such as `LDG.E.64`.
    pub opcode: String,
    pub kind: Kind,
    /// How many instructions in the listing have this opcode.
    pub instructions: usize,
    /// How often they were executed. Where only samples exist, how many hit them.
    pub hits: Option<u64>,
    pub cost: u64,
    /// The share of the dispatch's cost.
    pub share: f64,
}

/// One loop, including its inner loops.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct LoopCost {
    /// The index in [`Isa::dispatches`].
    pub trace: usize,
    /// The position of its first instruction.
    pub first: usize,
    /// The position of its last instruction.
    pub last: usize,
    /// The number of instructions. Some between `first` and `last` may be outside the loop.
    pub instructions: usize,
    /// The nesting depth: 1 for an outermost loop.
    pub depth: u32,
    pub cost: u64,
    /// The share of the dispatch's cost.
    pub share: f64,
    /// The iterations of all waves together.
    pub iterations: Option<u64>,
    /// The `program_source` of the branch that closes it.
    pub source: Option<String>,
}
