//! Where the time went: the result of `wavetap report`. Its fields are the keys of the JSON.
//!
//! Lists are sorted by falling time. `None` means not measured, and is never shown as 0.

mod by_stack;
mod figures;
mod flames;
mod fold;
mod groups;
mod host;
mod kept;
mod launch_ranges;
mod numbered;
mod operators;
mod packed;
mod ranges;
mod stack_times;
mod steps;
#[cfg(test)]
mod tests;
mod tracks;
mod transfers;

use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use wavetap_profile::{FarEnd, Identity, LinkKind, TransferKind};
use wavetap_topology::{CudaOrdinal, Gpu, HipOrdinal, HsaAgent};

pub use crate::activity::{Durations, HostActivity, IdleGap};
use crate::efficiency::Efficiency;
use crate::explain::Explanation;
use crate::findings::FindingSummary;
use crate::host::{Idle, Python};
use crate::job::Job;
pub use flames::Flames;
pub use fold::Summarizer;
pub use groups::{Group, GroupBy};
pub(crate) use numbered::{fold_numbered, pattern};
pub(crate) use operators::CallKey;
pub(crate) use ranges::Ranges;
pub use stack_times::{StackTimes, Weight, stack_times};
pub use tracks::TrackSummary;

/// A profile in figures.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Summary {
    /// The runs of the program.
    pub runs: Vec<RunSummary>,
    /// The steps, what bounds them, and what each fix is worth.
    #[serde(flatten)]
    pub explanation: Explanation,
    /// Kernel time by class, and the rates of the operators whose shapes are known.
    pub efficiency: Efficiency,
    /// Sums over all GPUs.
    pub totals: Totals,
    /// Every GPU, idle ones too, by host and in the order of the driver.
    pub gpus: Vec<GpuSummary>,
    /// Kernels by name.
    pub kernels: Vec<KernelSummary>,
    /// Copies and fills by kind.
    pub transfers: Vec<TransferSummary>,
    /// Calls into the GPU runtimes and MPI, by function.
    pub calls: Vec<NamedTime>,
    /// The program's own ranges, by name.
    pub ranges: Vec<NamedTime>,
    /// The longest stretches in which a GPU waited between two pieces of work.
    pub idle_gaps: Vec<IdleGap>,
    /// All such stretches by their causes, unless a filter has thinned the work out.
    pub idle: Option<Idle>,
    /// Python's global interpreter lock and garbage collector, if its threads were sampled.
    pub python: Option<Python>,
    /// The ranks and their collectives, if there are several ranks or any communication.
    pub job: Option<Job>,
    /// GPU work by the PyTorch operator that asked for it.
    pub operators: Vec<OperatorSummary>,
    /// GPU work by the step of PyTorch's profiler, in their order.
    pub steps: Vec<StepSummary>,
    /// What `groups` are by, if they were asked for.
    pub by: Option<GroupBy>,
    /// GPU work by that.
    pub groups: Option<Vec<Group>>,
    /// The processes that were recorded.
    pub processes: Vec<ProcessSummary>,
    /// What was lost, refused or damaged, the gravest first.
    pub findings: Vec<FindingSummary>,
}

/// One start of the program.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct RunSummary {
    /// The tool that recorded it.
    pub tool: String,
    /// The command line.
    pub command: Option<String>,
    /// The status that it exited with.
    pub exit_code: Option<u32>,
    /// The signal that ended it.
    pub signal: Option<u32>,
}

/// Sums over all GPUs.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Totals {
    /// Kernels that ran to their end.
    pub dispatches: u64,
    /// The sum of their durations.
    pub kernel_ns: Option<u64>,
    /// Calls that launch one kernel, refused ones included. `None` if no call was recorded.
    pub launches: Option<u64>,
    /// Calls that launch a graph.
    pub graph_launches: Option<u64>,
    /// Copies and fills.
    pub transfers: u64,
    /// Kernels and transfers that were never seen to end.
    pub unfinished: u64,
    /// Dispatches whose instructions were traced or sampled. They need not be among `dispatches`.
    #[serde(default)]
    pub instruction_traces: u64,
    /// From the first moment that was recorded to the last, without `paused_ns`.
    pub recorded_ns: Option<u64>,
    /// How long in between the recording was paused in every process.
    pub paused_ns: u64,
    /// The mean power of all packages that have a sensor for it.
    pub power_w: Option<f64>,
    /// From the start of the first GPU work to the end of the last.
    pub work_span_ns: Option<u64>,
}

/// One GPU and its work.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct GpuSummary {
    /// Its key, by which the other lists and the store refer to it.
    pub gpu: String,
    /// Its key without the host.
    #[serde(skip)]
    pub place: String,
    /// What is known of the device.
    #[serde(flatten)]
    pub device: Gpu,
    /// How sure that is.
    pub identity: Identity,
    /// Why it is not exact.
    pub identity_reason: Option<String>,
    /// Its HIP device number, if all processes that saw it agree.
    pub hip: Option<HipOrdinal>,
    /// Its CUDA device number, likewise.
    pub cuda: Option<CudaOrdinal>,
    /// What each process that saw it called it.
    pub aliases: Vec<AliasSummary>,
    /// Its direct links. Empty if the profile has no topology that lists them.
    pub links: Vec<LinkSummary>,
    /// Kernels that ran to their end.
    pub dispatches: u64,
    /// The sum of their durations.
    pub kernel_ns: Option<u64>,
    /// The time in which at least one kernel ran.
    pub busy_ns: Option<u64>,
    /// Whether it is known to have had no work in the time that was asked for.
    pub idle: bool,
    /// How long in the profile's `work_span_ns` a process of it was paused and nothing is known.
    pub paused_ns: u64,
    /// `busy_ns` as a share of the rest of that span, from 0 to 1.
    pub busy_share: Option<f64>,
    /// Copies and fills.
    pub transfers: u64,
    /// The sum of their durations.
    pub transfer_ns: Option<u64>,
    /// Kernels and transfers that were never seen to end.
    pub unfinished: u64,
    /// Its sensors, and what each process had allocated on it.
    pub tracks: Vec<TrackSummary>,
}

/// All links of one kind from a GPU to one far end.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct LinkSummary {
    /// What they are made of.
    pub kind: LinkKind,
    /// What is at the far end.
    pub far_end: FarEnd,
    /// Its key, if that is a GPU.
    pub peer: Option<String>,
    /// Their peak rate together, in one direction.
    pub megabytes_per_second: Option<u32>,
}

/// What one process called a GPU.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct AliasSummary {
    /// The process's key.
    pub process: String,
    /// Its process id.
    pub pid: Option<u32>,
    /// The HIP device number.
    pub hip: Option<HipOrdinal>,
    /// The CUDA device number.
    pub cuda: Option<CudaOrdinal>,
    /// The agent number, as rocminfo would print it.
    pub hsa_agent: Option<HsaAgent>,
    /// What an imported file called it.
    pub label: Option<String>,
}

/// All executions of one kernel.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelSummary {
    /// The kernel, demangled.
    pub name: String,
    /// How often it ran.
    pub dispatches: u64,
    /// For how long.
    #[serde(flatten)]
    pub time: Durations,
    /// Its part of all kernel time, from 0 to 1.
    pub share: Option<f64>,
    /// Where it ran, in the order of [`Summary::gpus`].
    pub gpus: Vec<KernelOnGpu>,
}

/// The executions of one kernel on one GPU.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelOnGpu {
    /// The GPU's key.
    pub gpu: String,
    /// How often it ran there.
    pub dispatches: u64,
    /// The sum of the durations.
    pub total_ns: Option<u64>,
}

/// All transfers of one kind.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct TransferSummary {
    /// The kind.
    pub kind: TransferKind,
    /// How many there were.
    pub count: u64,
    /// How long they took.
    #[serde(flatten)]
    pub time: Durations,
    /// The bytes of those whose size is known.
    pub bytes: Option<u64>,
    /// How many have no known size.
    pub without_size: u64,
    /// The rate of those with a size and times, while they ran.
    pub bytes_per_second: Option<u64>,
}

/// All calls of one function, or all ranges of one name.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct NamedTime {
    /// The name.
    pub name: String,
    /// How many there were.
    pub count: u64,
    /// How many of those lay within another of this name on their thread, as in recursion.
    pub nested: u64,
    /// How long the others took.
    #[serde(flatten)]
    pub time: Durations,
}

/// The calls in which one operator asked for kernels or transfers itself, and not through another.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct OperatorSummary {
    /// The operator.
    pub name: String,
    /// How many there were.
    pub count: u64,
    /// How long the work of each took.
    #[serde(flatten)]
    pub time: Durations,
    /// Its part of the time of all kernels and transfers, from 0 to 1.
    pub share: Option<f64>,
}

/// The GPU work that all ranks asked for in one step.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct StepSummary {
    /// Its number.
    pub step: u32,
    /// Its kernels.
    pub dispatches: u64,
    /// The sum of the durations of those that compute.
    pub compute_ns: Option<u64>,
    /// The same of those that communicate.
    pub communication_ns: Option<u64>,
    /// The same of its copies and fills.
    pub transfer_ns: Option<u64>,
    /// From the start of its first work to the end of its last.
    pub span_ns: Option<u64>,
}

/// One recorded process.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ProcessSummary {
    /// Its key.
    pub process: String,
    /// The host that it ran on.
    pub host: Option<String>,
    /// Its process id.
    pub pid: Option<u32>,
    /// Its command line.
    pub command: Option<String>,
    /// Its rank in a parallel job.
    pub rank: Option<u32>,
    /// The GPU runtimes that it used.
    pub runtimes: Option<String>,
    /// Kernels of its own that ran to their end.
    pub dispatches: u64,
    /// Whether its record stops before the process did.
    pub cut_short: bool,
    /// Up to when its record is complete, counted from the start of the profile.
    pub complete_until_ns: Option<u64>,
    /// The same moment in Unix time.
    pub complete_until_unix_ns: Option<i64>,
}

impl Summary {
    /// Cuts the lists of kernels, calls, ranges, gaps, causes, operators, groups and collectives to their first `count`.
    pub fn keep_top(&mut self, count: usize) {
        self.kernels.truncate(count);
        self.calls.truncate(count);
        self.ranges.truncate(count);
        self.idle_gaps.truncate(count);
        self.idle.iter_mut().for_each(|idle| idle.causes.truncate(count));
        self.operators.truncate(count);
        self.efficiency.operators.truncate(count);
        self.groups.iter_mut().for_each(|groups| groups.truncate(count));
        self.job.iter_mut().for_each(|job| job.collectives.truncate(count));
    }

    /// The same, but each GPU keeps `count` idle gaps of its own.
    pub fn keep_top_of_each_gpu(&mut self, count: usize) {
        let gaps = std::mem::take(&mut self.idle_gaps);
        self.keep_top(count);
        self.idle_gaps = longest_gaps(gaps, |gap| gap.gpu.clone(), count, count).collect();
    }
}

/// Of gaps that are sorted by falling length: the first `of_all`, and the first `of_each` of each GPU.
fn longest_gaps<Gap, Gpu: Eq + Hash>(
    gaps: Vec<Gap>,
    gpu_of: impl Fn(&Gap) -> Gpu,
    of_all: usize,
    of_each: usize,
) -> impl Iterator<Item = Gap> {
    let mut counts = FxHashMap::<_, usize>::default();
    gaps.into_iter().enumerate().filter_map(move |(index, gap)| {
        let count = counts.entry(gpu_of(&gap)).or_default();
        *count += 1;
        (index < of_all || *count <= of_each).then_some(gap)
    })
}
