//! Where the time went: the result of `wavetap report`. Its fields are the keys of the JSON.
//!
//! Lists are sorted by time, longest first. `None` means not measured, and is never shown as 0.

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

/// The summary of a profile.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Summary {
    /// The runs of the program.
    pub runs: Vec<RunSummary>,
    /// The steps, their bottleneck, and what each fix would save.
    #[serde(flatten)]
    pub explanation: Explanation,
    /// Kernel time by class, and the rates of the operators whose shapes are known.
    pub efficiency: Efficiency,
    /// Sums over all GPUs.
    pub totals: Totals,
    /// Every GPU, including idle ones, sorted by host and then in the driver's order.
    pub gpus: Vec<GpuSummary>,
    /// Kernels by name.
    pub kernels: Vec<KernelSummary>,
    /// Copies and fills by kind.
    pub transfers: Vec<TransferSummary>,
    /// Calls into the GPU runtimes and MPI, by function.
    pub calls: Vec<NamedTime>,
    /// The program's own ranges, by name.
    pub ranges: Vec<NamedTime>,
    /// The longest intervals in which a GPU was idle between two pieces of work.
    pub idle_gaps: Vec<IdleGap>,
    /// All idle time by cause. `None` with `--kernel`, which hides some of the work.
    pub idle: Option<Idle>,
    /// Python's global interpreter lock and garbage collector, if its threads were sampled.
    pub python: Option<Python>,
    /// The ranks and their collectives, if there are several ranks or any communication.
    pub job: Option<Job>,
    /// GPU work by the PyTorch operator that launched it.
    pub operators: Vec<OperatorSummary>,
    /// GPU work by PyTorch profiler step, in step order.
    pub steps: Vec<StepSummary>,
    /// What `groups` is grouped by, if grouping was requested.
    pub by: Option<GroupBy>,
    /// GPU work, grouped as `by` says.
    pub groups: Option<Vec<Group>>,
    /// The processes that were recorded.
    pub processes: Vec<ProcessSummary>,
    /// What was lost, refused or damaged, most severe first.
    pub findings: Vec<FindingSummary>,
}

/// One run of the program.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct RunSummary {
    /// The tool that recorded the run.
    pub tool: String,
    pub command: Option<String>,
    pub exit_code: Option<u32>,
    /// The signal that ended the program.
    pub signal: Option<u32>,
}

/// Sums over all GPUs.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Totals {
    /// Kernels that ran to their end.
    pub dispatches: u64,
    /// The sum of the kernel durations.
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
    /// The time within the recording during which every process was paused.
    pub paused_ns: u64,
    /// The sum of the mean power of all GPU packages that have a power sensor.
    pub power_w: Option<f64>,
    /// From the start of the first GPU work to the end of the last.
    pub work_span_ns: Option<u64>,
}

/// One GPU and its work.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct GpuSummary {
    /// The GPU's key, by which the other lists and the store refer to it.
    pub gpu: String,
    /// The key without the host.
    #[serde(skip)]
    pub place: String,
    /// What is known of the device.
    #[serde(flatten)]
    pub device: Gpu,
    /// How certain the device's identity is.
    pub identity: Identity,
    /// Why the identity is not exact.
    pub identity_reason: Option<String>,
    /// The HIP device number, if all processes that saw the GPU agree.
    pub hip: Option<HipOrdinal>,
    /// The CUDA device number, if all processes that saw the GPU agree.
    pub cuda: Option<CudaOrdinal>,
    /// The numbers and labels by which each process knew the GPU.
    pub aliases: Vec<AliasSummary>,
    /// The GPU's direct links. Empty if the profile has no topology that lists them.
    pub links: Vec<LinkSummary>,
    /// Kernels that ran to their end.
    pub dispatches: u64,
    /// The sum of the kernel durations.
    pub kernel_ns: Option<u64>,
    /// The time in which at least one kernel ran.
    pub busy_ns: Option<u64>,
    /// Whether the GPU is known to have had no work in the selected time.
    pub idle: bool,
    /// The time within the profile's `work_span_ns` in which a process on this GPU was paused and
    /// no recorded work ran.
    pub paused_ns: u64,
    /// `busy_ns` as a share of `work_span_ns` minus `paused_ns`, from 0 to 1.
    pub busy_share: Option<f64>,
    /// Copies and fills.
    pub transfers: u64,
    /// The sum of the transfer durations.
    pub transfer_ns: Option<u64>,
    /// Kernels and transfers that were never seen to end.
    pub unfinished: u64,
    /// The GPU's sensor readings, and the memory that each process had allocated on it.
    pub tracks: Vec<TrackSummary>,
}

/// All links of one kind from a GPU to one far end.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct LinkSummary {
    pub kind: LinkKind,
    pub far_end: FarEnd,
    /// The key of the far end, if that is a GPU.
    pub peer: Option<String>,
    /// The combined peak bandwidth of the links, in one direction.
    pub megabytes_per_second: Option<u32>,
}

/// The numbers and label by which one process knew a GPU.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct AliasSummary {
    /// The process's key.
    pub process: String,
    pub pid: Option<u32>,
    pub hip: Option<HipOrdinal>,
    pub cuda: Option<CudaOrdinal>,
    /// The agent number, as rocminfo would print it.
    pub hsa_agent: Option<HsaAgent>,
    /// The GPU's label in an imported file.
    pub label: Option<String>,
}

/// All executions of one kernel.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelSummary {
    /// The kernel, demangled.
    pub name: String,
    pub dispatches: u64,
    #[serde(flatten)]
    pub time: Durations,
    /// The kernel's share of all kernel time, from 0 to 1.
    pub share: Option<f64>,
    /// The GPUs that the kernel ran on, in the order of [`Summary::gpus`].
    pub gpus: Vec<KernelOnGpu>,
}

/// The executions of one kernel on one GPU.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelOnGpu {
    /// The GPU's key.
    pub gpu: String,
    pub dispatches: u64,
    pub total_ns: Option<u64>,
}

/// All transfers of one kind.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct TransferSummary {
    pub kind: TransferKind,
    pub count: u64,
    #[serde(flatten)]
    pub time: Durations,
    /// The total bytes of the transfers whose size is known.
    pub bytes: Option<u64>,
    /// The number of transfers of unknown size.
    pub without_size: u64,
    /// Bytes divided by duration, over the transfers that have both.
    pub bytes_per_second: Option<u64>,
}

/// All calls of one function, or all ranges of one name.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct NamedTime {
    pub name: String,
    pub count: u64,
    /// How many were nested in another of the same name on their thread, as in recursion.
    pub nested: u64,
    /// The durations of those that were not nested.
    #[serde(flatten)]
    pub time: Durations,
}

/// The calls in which an operator launched kernels or transfers itself, rather than through another
/// operator.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct OperatorSummary {
    pub name: String,
    pub count: u64,
    /// The GPU time per call.
    #[serde(flatten)]
    pub time: Durations,
    /// The operator's share of the time of all kernels and transfers, from 0 to 1.
    pub share: Option<f64>,
}

/// The GPU work that all ranks launched in one step.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct StepSummary {
    pub step: u32,
    pub dispatches: u64,
    /// The sum of the durations of compute kernels.
    pub compute_ns: Option<u64>,
    /// The sum of the durations of communication kernels.
    pub communication_ns: Option<u64>,
    /// The sum of the durations of copies and fills.
    pub transfer_ns: Option<u64>,
    /// From the start of the step's first work to the end of its last.
    pub span_ns: Option<u64>,
}

/// One recorded process.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ProcessSummary {
    /// The process's key.
    pub process: String,
    pub host: Option<String>,
    pub pid: Option<u32>,
    pub command: Option<String>,
    pub rank: Option<u32>,
    /// The GPU runtimes that the process used.
    pub runtimes: Option<String>,
    /// The process's kernels that ran to their end.
    pub dispatches: u64,
    /// Whether the recording stops before the process ended.
    pub cut_short: bool,
    /// The offset from the start of the profile up to which the process's recording is complete.
    pub complete_until_ns: Option<u64>,
    /// The same moment in Unix time.
    pub complete_until_unix_ns: Option<i64>,
}

impl Summary {
    /// Truncates the lists of kernels, calls, ranges, gaps, causes, operators, groups and
    /// collectives to `count` entries.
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

    /// Like [`keep_top`](Self::keep_top), but each GPU keeps `count` idle gaps of its own.
    pub fn keep_top_of_each_gpu(&mut self, count: usize) {
        let gaps = std::mem::take(&mut self.idle_gaps);
        self.keep_top(count);
        self.idle_gaps = longest_gaps(gaps, |gap| gap.gpu.clone(), count, count).collect();
    }
}

/// Keeps the first `of_all` gaps, plus the first `of_each` of each GPU. `gaps` must be sorted
/// longest first.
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
