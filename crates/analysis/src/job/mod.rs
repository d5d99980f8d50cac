//! A parallel job: where each rank's time went, what its collectives cost, and who kept the others
//! waiting. The fields are the keys of `job` in the JSON of `wavetap report`.

mod clocks;
mod collectives;
mod mpi;
mod ranks;
mod straggler;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavetap_profile::{Finding, GpuId, Identity, Operation};
use wavetap_query::clocks::{Matched, Messages};
use wavetap_topology::Gpu;

pub(crate) use self::mpi::readiness;
use crate::activity::{GpuActivity, Host, HostActivity, KernelTotals};
use crate::host::IdleCause;

/// The summary of a parallel job.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Job {
    /// One for each process and GPU, by rank.
    pub ranks: Vec<RankSummary>,
    /// The rank that the others waited for, if one stands out.
    pub straggler: Option<Straggler>,
    /// Collectives grouped by operation and number of ranks, longest first.
    pub operations: Vec<OperationSummary>,
    /// Every collective, longest first.
    pub collectives: Vec<CollectiveSummary>,
    /// The clocks of the ranks.
    pub clocks: Vec<ClockSummary>,
}

/// A process on a GPU.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Seat {
    /// The rank, if a launcher or a file gave one.
    pub rank: Option<u32>,
    /// The process's key.
    pub process: String,
    /// The GPU's key.
    pub gpu: String,
    /// What is known of the device.
    #[serde(flatten)]
    pub device: Gpu,
    /// How certain the device's identity is.
    pub identity: Identity,
}

/// The time of one rank on one GPU. Work of one kind that overlaps is counted once.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct RankSummary {
    #[serde(flatten)]
    pub seat: Seat,
    /// From the start of the rank's first work to the end of its last.
    pub span_ns: u64,
    /// The time in compute kernels.
    pub compute_ns: u64,
    /// The time in communication kernels and MPI calls. `None` if no rank communicates.
    pub communication_ns: Option<u64>,
    /// The time in which computation and communication overlapped.
    pub overlap_ns: Option<u64>,
    /// The time in MPI calls alone, if the rank made any.
    pub mpi_ns: Option<u64>,
    /// `overlap_ns` as a share of `communication_ns`, from 0 to 1.
    pub overlap_share: Option<f64>,
    /// The time in copies and fills.
    pub transfer_ns: u64,
    /// The time in which recording of the process was paused and none of its recorded work ran.
    pub paused_ns: u64,
    /// The rest of `span_ns`.
    pub idle_ns: u64,
    /// False if a finding says that GPU work is missing, since that work may have run in `idle_ns`.
    pub reliable: bool,
    /// How long the rank waited for other ranks, in collectives and in MPI.
    pub wait_ns: Option<u64>,
    /// How much later than the median rank it arrived at collectives and MPI calls, in total.
    pub late_ns: Option<u64>,
}

/// The rank that the others waited for.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Straggler {
    #[serde(flatten)]
    pub seat: Seat,
    /// How far the rank was behind the median rank, excluding the set-up.
    pub late_ns: u64,
    /// Whether `late_ns` comes from collectives or messages. If none could be matched, it comes
    /// from compute time.
    pub by_collectives: bool,
    /// The kernel that took most of the extra time, if it was spent computing.
    pub kernel: Option<SlowKernel>,
    /// How much longer the rank's GPU was idle, if that is the cause.
    pub extra_idle_ns: Option<u64>,
    /// How much later the rank's first work began, if that is the cause.
    pub late_start_ns: Option<u64>,
    /// The API function that covers the most time in the rank's longest idle gaps.
    pub call: Option<HostActivity>,
    /// The range that covers the most time in those gaps.
    pub range: Option<HostActivity>,
    /// What the host did in most of the extra idle time. Its `idle_ns` is the excess over other
    /// ranks.
    pub cause: Option<IdleCause>,
    /// The explanation shown in reports.
    pub sentence: String,
}

/// A kernel of the straggler.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct SlowKernel {
    /// The kernel, demangled.
    pub name: String,
    /// The kernel's total time on the straggler.
    pub total_ns: u64,
    /// The median of its total time on the other ranks.
    pub usual_ns: u64,
}

/// What carries out a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Library {
    /// A kernel, such as those of NCCL and RCCL.
    Gpu,
    Mpi,
}

/// All collectives with the same operation and number of ranks. MPI point-to-point messages are
/// listed as `send_recv`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct OperationSummary {
    pub library: Library,
    pub operation: Operation,
    /// The number of ranks.
    pub size: Option<u32>,
    pub count: u64,
    /// How many of the collectives were found in more than one rank.
    pub matched: u64,
    /// Totals over the collectives. The bandwidth covers only those with a size and a duration.
    #[serde(flatten)]
    pub cost: Cost,
}

/// One collective, across its ranks.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct CollectiveSummary {
    pub library: Library,
    pub operation: Operation,
    pub communicator: Option<Arc<str>>,
    /// The sequence number within the communicator.
    pub sequence: Option<u64>,
    /// How many ranks take part.
    pub size: Option<u32>,
    /// The number of ranks in which the collective was found.
    pub found: u32,
    /// When the first rank began the collective, as an offset from the start of the profile.
    pub offset_ns: Option<u64>,
    /// The rank that arrived last.
    pub last_rank: Option<u32>,
    /// The key of that rank's GPU.
    pub last_gpu: Option<Arc<str>>,
    #[serde(flatten)]
    pub cost: Cost,
}

/// The size and duration of one or more collectives.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Cost {
    /// The size of one rank's send or receive buffer, whichever is larger.
    pub bytes: Option<u64>,
    /// The longest time that any rank spent in the collective.
    pub total_ns: Option<u64>,
    /// The shortest time, which is that of the last rank to arrive.
    pub transfer_ns: Option<u64>,
    /// `total_ns` minus `transfer_ns`: how long the first rank waited for the last.
    pub wait_ns: Option<u64>,
    /// The bus bandwidth over `transfer_ns`, or over `total_ns` if `transfer_ns` is unknown.
    pub bus_bytes_per_second: Option<u64>,
}

/// How one clock was aligned to the common timeline.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ClockSummary {
    /// The clock's key.
    pub clock: String,
    pub host: Option<String>,
    /// The ranks whose timestamps come from this clock.
    pub ranks: Vec<u32>,
    /// The number of collectives that the clock was checked against.
    pub collectives: Option<u64>,
    /// The offset that alignment added to the clock.
    pub correction_ns: Option<i64>,
    /// The drift that alignment corrected, in parts per billion.
    pub drift_ppb: i64,
    /// An upper bound on the remaining error.
    pub error_ns: Option<u64>,
}

/// Summarises the job, if the profile is of a parallel job, and returns the findings about it.
pub(crate) fn summarize(
    gpus: &[(GpuId, &GpuActivity)],
    kernels: &KernelTotals,
    (matched, messages): (&Matched, &Messages),
    host: &Host<'_>,
) -> (Option<Job>, Vec<Finding>) {
    let catalog = host.catalog;
    let shares = gpus.iter().flat_map(|(_, gpu)| &gpu.shares);
    let mut numbers = shares.filter_map(|(process, _)| catalog[*process].rank);
    let has_several = numbers.next().is_some_and(|first| numbers.any(|other| other != first));
    if matched.members.is_empty() && messages.is_empty() && !has_several {
        return (None, Vec::new());
    }
    let mut costs = collectives::Costs::new(matched, catalog, host.origin);
    let mut mpi = mpi::Mpi::new(messages, host);
    costs.operations.append(&mut mpi.operations);
    costs.operations.sort_by_key(|it| Reverse(it.cost.total_ns));
    costs.collectives.append(&mut mpi.collectives);
    costs.collectives.sort_by_key(|it| (Reverse(it.cost.total_ns), it.offset_ns));
    let has_communication = !matched.members.is_empty() || !mpi.ranks.is_empty();
    let members = ranks::members(gpus, kernels, (&costs.delays, &mpi), has_communication, catalog);
    let (clocks, unaligned) = clocks::summarize(&members, catalog);
    let mut findings = ranks::shared_gpus(&members, catalog);
    findings.extend(unaligned.into_iter().chain(matched.finding()).chain(mpi.finding(catalog)));
    let job = Job {
        straggler: has_communication.then(|| straggler::find(&members, host)).flatten(),
        ranks: members.into_iter().map(|member| member.summary).collect(),
        operations: costs.operations,
        collectives: costs.collectives,
        clocks,
    };
    (Some(job), findings)
}
