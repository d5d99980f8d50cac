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

/// A job in figures.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Job {
    /// One for each process and GPU, by rank.
    pub ranks: Vec<RankSummary>,
    /// The rank that the others waited for, if one stands out.
    pub straggler: Option<Straggler>,
    /// Collectives by kind and number of ranks, by falling time.
    pub operations: Vec<OperationSummary>,
    /// Every collective, by falling time.
    pub collectives: Vec<CollectiveSummary>,
    /// The clocks of the ranks.
    pub clocks: Vec<ClockSummary>,
}

/// A process on a GPU.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Seat {
    /// Its rank, if a launcher or a file gave it one.
    pub rank: Option<u32>,
    /// The process's key.
    pub process: String,
    /// The GPU's key.
    pub gpu: String,
    /// What is known of the device.
    #[serde(flatten)]
    pub device: Gpu,
    /// How sure that is.
    pub identity: Identity,
}

/// The time of one rank on one GPU. Each figure is the time in which at least one piece of such
/// work ran.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct RankSummary {
    /// Which.
    #[serde(flatten)]
    pub seat: Seat,
    /// From the start of its first work to the end of its last.
    pub span_ns: u64,
    /// Kernels that compute.
    pub compute_ns: u64,
    /// Kernels and calls of MPI that communicate. `None` if the profile has none in any rank.
    pub communication_ns: Option<u64>,
    /// Both at once.
    pub overlap_ns: Option<u64>,
    /// The calls of MPI alone, if it made any.
    pub mpi_ns: Option<u64>,
    /// `overlap_ns` as a share of `communication_ns`, from 0 to 1.
    pub overlap_share: Option<f64>,
    /// Copies and fills.
    pub transfer_ns: u64,
    /// Its process was paused, and none of its recorded work ran.
    pub paused_ns: u64,
    /// The rest of `span_ns`.
    pub idle_ns: u64,
    /// False if a finding says that work is missing, which may have run in `idle_ns`.
    pub reliable: bool,
    /// How long it waited for other ranks, in collectives and in MPI.
    pub wait_ns: Option<u64>,
    /// How much later than the median rank it came to them, in all.
    pub late_ns: Option<u64>,
}

/// The rank that the others waited for.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Straggler {
    /// Which.
    #[serde(flatten)]
    pub seat: Seat,
    /// By how much it was behind the median rank, without the set-up.
    pub late_ns: u64,
    /// Whether collectives or messages show that. If none could be matched, its compute time does.
    pub by_collectives: bool,
    /// The kernel that took most of the extra time, if it was spent computing.
    pub kernel: Option<SlowKernel>,
    /// How much longer its GPU was idle, if that is the cause.
    pub extra_idle_ns: Option<u64>,
    /// How much later its first work began, if that is the cause.
    pub late_start_ns: Option<u64>,
    /// The function that the host was in for most of its longest gaps.
    pub call: Option<HostActivity>,
    /// The same for ranges.
    pub range: Option<HostActivity>,
    /// What its host did in most of the extra idle time. The time is what it had beyond the others.
    pub cause: Option<IdleCause>,
    /// For people.
    pub sentence: String,
}

/// A kernel of the straggler.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct SlowKernel {
    /// The kernel, demangled.
    pub name: String,
    /// Its time there.
    pub total_ns: u64,
    /// The median of its time on the other ranks.
    pub usual_ns: u64,
}

/// What carries out a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Library {
    /// A kernel, such as those of NCCL and RCCL.
    Gpu,
    /// MPI.
    Mpi,
}

/// All collectives of one kind among one number of ranks. MPI's messages are of the kind `send_recv`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct OperationSummary {
    /// What carries them out.
    pub library: Library,
    /// The kind.
    pub operation: Operation,
    /// The number of ranks.
    pub size: Option<u32>,
    /// How many there were.
    pub count: u64,
    /// How many of them were found in more than one rank.
    pub matched: u64,
    /// The sums over them, and the rate of those that have bytes and times.
    #[serde(flatten)]
    pub cost: Cost,
}

/// One collective, across its ranks.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct CollectiveSummary {
    /// What carries it out.
    pub library: Library,
    /// What it does.
    pub operation: Operation,
    /// Its communicator.
    pub communicator: Option<Arc<str>>,
    /// Its number there.
    pub sequence: Option<u64>,
    /// How many ranks take part.
    pub size: Option<u32>,
    /// In how many it was found.
    pub found: u32,
    /// When the first began, counted from the start of the profile.
    pub offset_ns: Option<u64>,
    /// The rank that came last.
    pub last_rank: Option<u32>,
    /// The key of its GPU.
    pub last_gpu: Option<Arc<str>>,
    /// What it took.
    #[serde(flatten)]
    pub cost: Cost,
}

/// What collectives took.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Cost {
    /// The larger buffer of one rank.
    pub bytes: Option<u64>,
    /// The longest time that a rank spent in it.
    pub total_ns: Option<u64>,
    /// The shortest, which is that of the last rank to come.
    pub transfer_ns: Option<u64>,
    /// The difference: how long the first rank waited for the last.
    pub wait_ns: Option<u64>,
    /// The bus bandwidth during `transfer_ns`, or during `total_ns` where that is unknown.
    pub bus_bytes_per_second: Option<u64>,
}

/// How the times of some ranks were put on the common timeline.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ClockSummary {
    /// Its key.
    pub clock: String,
    /// The host that it ticks on.
    pub host: Option<String>,
    /// The ranks whose times it gave.
    pub ranks: Vec<u32>,
    /// How many collectives it was checked against.
    pub collectives: Option<u64>,
    /// How far those moved it.
    pub correction_ns: Option<i64>,
    /// How much they stretched it, in parts per billion.
    pub drift_ppb: i64,
    /// The most that its times can be off by.
    pub error_ns: Option<u64>,
}

/// The job, if the profile is of one, and what is wrong with it.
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
