//! What the cost of each instruction was spent on.

use serde::Serialize;
use wavetap_profile::{Instruction, StallReason};

use super::meaning::{Counter, Kind, Meaning};

/// What waves spend time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "CostCause"))]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Waiting for loads from device memory.
    Memory,
    /// Waiting for stores.
    Stores,
    /// Waiting for scalar or constant loads.
    ScalarMemory,
    /// Waiting for the LDS or shared memory.
    Lds,
    /// Waiting on `lgkmcnt`, when the preceding code is not known.
    LdsOrScalarMemory,
    /// Issuing loads and stores, including waits for a full pipeline.
    MemoryIssue,
    /// Issuing LDS accesses, including waits for a full pipeline.
    LdsIssue,
    /// Waiting for other waves.
    Barrier,
    Matrix,
    Vector,
    Scalar,
    Branch,
    /// Waiting for the result of arithmetic.
    Dependency,
    /// Waiting for instructions.
    Fetch,
    /// Ready while other waves issue.
    Arbitration,
    /// `s_nop` and sleeping.
    Pause,
    /// From the start of a wave to its first instruction.
    Start,
    /// From the last instruction of a wave to its end.
    End,
    /// Between two instructions. A thread trace does not say why.
    Idle,
    Other,
}

impl Cause {
    /// The wording for use within a sentence.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Memory => "waiting for memory",
            Self::Stores => "waiting for stores",
            Self::ScalarMemory => "waiting for scalar loads",
            Self::Lds => "waiting for LDS/shared memory",
            Self::LdsOrScalarMemory => "waiting for the LDS or scalar loads",
            Self::MemoryIssue => "issuing loads and stores",
            Self::LdsIssue => "issuing LDS/shared memory accesses",
            Self::Barrier => "waiting at barriers",
            Self::Matrix => "matrix arithmetic",
            Self::Vector => "vector arithmetic",
            Self::Scalar => "scalar arithmetic",
            Self::Branch => "branches",
            Self::Dependency => "waiting for the results of arithmetic",
            Self::Fetch => "waiting for instructions",
            Self::Arbitration => "waiting for a turn to issue",
            Self::Pause => "pausing",
            Self::Start => "starting waves",
            Self::End => "ending waves",
            Self::Idle => "idling between instructions",
            Self::Other => "other instructions",
        }
    }
}

/// The cost of `row` by cause. `tied` are the kinds of the instructions that it waits for, and
/// `is_first` says whether waves start with it.
pub fn of(
    row: &Instruction,
    meaning: &Meaning,
    tied: &[Kind],
    is_first: bool,
) -> Vec<(Cause, u64)> {
    let own = match meaning.kind {
        Kind::Wait => waited_for(meaning, tied),
        Kind::Load | Kind::Store | Kind::ScalarMemory => Cause::MemoryIssue,
        Kind::Lds => Cause::LdsIssue,
        Kind::Matrix => Cause::Matrix,
        Kind::Vector => Cause::Vector,
        Kind::Scalar => Cause::Scalar,
        Kind::Branch => Cause::Branch,
        Kind::Barrier => Cause::Barrier,
        Kind::Pause => Cause::Pause,
        Kind::End if !tied.is_empty() => Cause::Stores,
        Kind::End => Cause::End,
        Kind::Other => Cause::Other,
    };
    let Some(samples) = row.samples else {
        let gap = match meaning.kind {
            _ if is_first => Cause::Start,
            // Decoders differ: some count the wait before a wave's end as latency, others as idle.
            Kind::End => own,
            _ => Cause::Idle,
        };
        return vec![(own, row.latency.unwrap_or(0)), (gap, row.idle.unwrap_or(0))];
    };
    let (mut parts, mut rest) = (Vec::new(), samples);
    for StallReason { reason, samples } in &row.stall_reasons {
        let part = rest.min(*samples);
        parts.push((of_reason(reason, tied).unwrap_or(own), part));
        rest -= part;
    }
    parts.push((own, rest));
    parts
}

/// If a wait is for several kinds of instruction, the slowest kind gets the blame.
fn waited_for(wait: &Meaning, tied: &[Kind]) -> Cause {
    let by_kind = [
        (Kind::Load, Cause::Memory),
        (Kind::Store, Cause::Stores),
        (Kind::ScalarMemory, Cause::ScalarMemory),
        (Kind::Lds, Cause::Lds),
    ];
    let by_counter = wait.awaits.iter().map(|(counter, _)| match counter {
        Counter::Load | Counter::Sample | Counter::Bvh => Cause::Memory,
        Counter::Store => Cause::Stores,
        Counter::Scalar => Cause::ScalarMemory,
        Counter::Lds => Cause::Lds,
        Counter::LdsOrScalar => Cause::LdsOrScalarMemory,
        Counter::Export => Cause::Other,
    });
    let found = by_kind.iter().find(|(kind, _)| tied.contains(kind)).map(|(_, cause)| *cause);
    found.or(by_counter.min()).unwrap_or(Cause::Other)
}

/// NVIDIA's reasons are in Nsight Compute's "Warp Stall Reasons", and AMD's in rocprofiler-sdk's
/// `pc_sampling.h`. Returns `None` for reasons that add nothing to the instruction's kind, and for
/// full queues that memory, shared memory and some arithmetic share.
fn of_reason(reason: &str, tied: &[Kind]) -> Option<Cause> {
    Some(match reason {
        "long_scoreboard" => Cause::Memory,
        "short_scoreboard" if tied.contains(&Kind::Lds) => Cause::Lds,
        "short_scoreboard" if tied.contains(&Kind::ScalarMemory) => Cause::ScalarMemory,
        "short_scoreboard" | "wait" | "alu_dependency" => Cause::Dependency,
        "imc_miss" => Cause::ScalarMemory,
        "lg_throttle" => Cause::MemoryIssue,
        "membar" => Cause::Stores,
        "drain" => Cause::End,
        "barrier" | "barrier_wait" => Cause::Barrier,
        "gmma" | "warpgroup_arrive" => Cause::Matrix,
        "branch_resolving" => Cause::Branch,
        "no_instructions" | "no_instruction" | "no_instruction_available" => Cause::Fetch,
        "not_selected" | "dispatch_stall" | "arbiter_not_win" => Cause::Arbitration,
        "sleeping" | "sleep_wait" => Cause::Pause,
        _ => return None,
    })
}
