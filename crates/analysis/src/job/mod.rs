//! A parallel job: where each rank's time went, what its collectives cost, and who kept the others
//! waiting. The fields are the keys of `job` in the JSON of `wavetap report`.

mod clocks;
mod collectives;
mod ranks;
mod straggler;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavetap_profile::{Finding, GpuId, Identity, Operation};
use wavetap_query::clocks::Matched;
use wavetap_topology::Gpu;

use crate::activity::{GpuActivity, Host, HostActivity, KernelTotals};

/// A job in figures.
#[derive(Debug, Serialize, Deserialize)]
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
pub struct RankSummary {
    /// Which.
    #[serde(flatten)]
    pub seat: Seat,
    /// From the start of its first work to the end of its last.
    pub span_ns: u64,
    /// Kernels that compute.
    pub compute_ns: u64,
    /// Kernels that communicate.
    pub communication_ns: u64,
    /// Both at once.
    pub overlap_ns: u64,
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
    /// How much longer its collectives took than those of the last rank to come.
    pub wait_ns: Option<u64>,
    /// How much later than the median rank it came to them, in all.
    pub late_ns: Option<u64>,
}

/// The rank that the others waited for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Straggler {
    /// Which.
    #[serde(flatten)]
    pub seat: Seat,
    /// By how much it was behind the median rank, in all.
    pub late_ns: u64,
    /// Whether collectives show that. If none could be matched, its compute time does.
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
    /// For people.
    pub sentence: String,
}

/// A kernel of the straggler.
#[derive(Debug, Serialize, Deserialize)]
pub struct SlowKernel {
    /// The kernel, demangled.
    pub name: String,
    /// Its time there.
    pub total_ns: u64,
    /// The median of its time on the other ranks.
    pub usual_ns: u64,
}

/// All collectives of one kind among one number of ranks.
#[derive(Debug, Serialize, Deserialize)]
pub struct OperationSummary {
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
pub struct CollectiveSummary {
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
    matched: &Matched,
    host: &Host<'_>,
) -> (Option<Job>, Vec<Finding>) {
    let catalog = host.catalog;
    let shares = gpus.iter().flat_map(|(_, gpu)| &gpu.shares);
    let mut numbers = shares.filter_map(|(process, _)| catalog[*process].rank);
    let has_several = numbers.next().is_some_and(|first| numbers.any(|other| other != first));
    if matched.members.is_empty() && !has_several {
        return (None, Vec::new());
    }
    let costs = collectives::Costs::new(matched, catalog, host.origin);
    let members = ranks::members(gpus, kernels, &costs.delays, catalog);
    let (clocks, unaligned) = clocks::summarize(&members, catalog);
    let mut findings = ranks::shared_gpus(&members, catalog);
    findings.extend(unaligned.into_iter().chain(matched.finding()));
    let job = Job {
        straggler: straggler::find(&members, host),
        ranks: members.into_iter().map(|member| member.summary).collect(),
        operations: costs.operations,
        collectives: costs.collectives,
        clocks,
    };
    (Some(job), findings)
}
