//! What changed between two profiles: the result of `wavetap diff`. Its fields are the keys of
//! the JSON.

mod completeness;
mod metrics;
mod names;
mod pattern;
mod run;
mod steps;
#[cfg(test)]
mod tests;
mod times;

pub(crate) use names::pair as pair_names;
use std::sync::Arc;

use serde::Serialize;
use wavetap_profile::Severity;
use wavetap_query::{Error, Query};

pub use completeness::Flaw;
pub use run::{Run, RunFold};

use crate::explain::PartKind;
use crate::findings::FindingSummary;
use crate::host::Source;

/// Two profiles, compared.
#[derive(Debug, Serialize)]
pub struct Diff {
    /// The change in step time, if both sides have comparable steps.
    pub step: Option<StepChange>,
    /// All kernels together.
    pub total: Total,
    /// Changed kernels come first, sorted by the time gained or lost. Among them, communication
    /// kernels are last, because they slow down whenever any rank does.
    pub kernels: Vec<KernelChange>,
    /// The metrics that changed. Speed-of-light metrics come first, and then the largest changes.
    pub metrics: Vec<MetricChange>,
    /// Reasons why the new side may not have done, or may not have recorded, all its work.
    pub flaws: Vec<Flaw>,
    /// The flaws that only some of the old runs have.
    #[serde(skip)]
    pub odd_old_flaws: Vec<Flaw>,
    /// The findings of both profiles, and those about the comparison itself.
    pub findings: Vec<FindingSummary>,
}

/// The mean step of each side, compared.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct StepChange {
    /// Whether the program has steps. If not, the figures cover all its work and cannot fail
    /// `--fail-above`.
    pub repeats: bool,
    pub old: StepFigures,
    pub new: StepFigures,
    #[serde(flatten)]
    pub change: Change,
    /// The causes whose time on the critical path changed, largest change first.
    pub causes: Vec<CauseChange>,
}

/// A mean step of one side.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct StepFigures {
    /// The number of steps that were averaged.
    pub steps: u64,
    pub step_ns: u64,
    /// The time in which the GPU was idle.
    pub idle_ns: u64,
    /// The time spent in copies and fills.
    pub transfer_ns: u64,
}

/// One cause's time on the critical path of a step.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct CauseChange {
    /// The part of the critical path that the cause belongs to.
    pub kind: PartKind,
    /// The kernel, the function, or a phrase.
    pub name: String,
    /// The line in the user's code.
    pub source: Option<Source>,
    pub old_ns: u64,
    pub new_ns: u64,
}

/// The time of all kernels, in a mean run.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "TotalChange"))]
pub struct Total {
    /// How many runs each side has.
    pub runs: [usize; 2],
    pub old_ns: u64,
    pub new_ns: u64,
    #[serde(flatten)]
    pub change: Change,
}

/// A change in time, and the spread that chance can explain.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Change {
    /// The relative change: new / old - 1.
    pub change: Option<f64>,
    /// The largest relative change that counts as noise.
    pub spread: Option<f64>,
    pub verdict: Verdict,
}

/// How a kernel changed between the profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Each dispatch takes longer, on all GPUs or on one.
    Slower,
    /// Each dispatch takes less time.
    Faster,
    /// Dispatches take as long as before, but there are more of them.
    MoreOften,
    /// Dispatches take as long as before, but there are fewer of them.
    LessOften,
    /// Only the new profile has the kernel.
    Added,
    /// Only the old profile has the kernel.
    Removed,
    /// Any change is within the spread.
    Same,
    /// One side has no timestamps for the kernel.
    NotTimed,
}

/// One kernel in both profiles.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelChange {
    /// The name in the new profile or, for a removed kernel, in the old one.
    pub name: String,
    /// The name in the old profile, if it is spelt differently there.
    pub old_name: Option<String>,
    /// Whether this is a communication kernel.
    pub communicates: bool,
    pub old: Option<Figures>,
    pub new: Option<Figures>,
    /// The new total time minus the old.
    pub delta_ns: Option<i64>,
    /// The change in mean duration.
    #[serde(flatten)]
    pub change: Change,
    /// The rank or GPU on which the kernel changed far more than on the others.
    pub outlier: Option<Outlier>,
}

/// A kernel's figures, averaged over the runs of one side.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "KernelFigures"))]
pub struct Figures {
    pub dispatches: u64,
    /// The number of dispatches that have timestamps.
    pub timed: u64,
    pub total_ns: Option<u64>,
    pub mean_ns: Option<u64>,
}

/// A kernel on one rank or GPU.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Outlier {
    pub rank: Option<u32>,
    /// The GPU's key in the new profile.
    pub gpu: String,
    /// The change in the kernel's mean duration on this rank or GPU.
    #[serde(flatten)]
    pub change: Change,
}

/// A metric of a kernel, whose values in the two profiles do not overlap.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct MetricChange {
    pub kernel: String,
    pub id: Arc<str>,
    /// The id of the metric's panel.
    pub panel: &'static str,
    pub name: String,
    pub unit: String,
    /// The mean in the old profile.
    pub old: f64,
    /// The mean in the new profile.
    pub new: f64,
    /// The relative change: new / old - 1.
    pub change: Option<f64>,
}

/// What may have got slower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slowed<'a> {
    Step,
    /// All kernels together.
    Kernels,
    Kernel(&'a str),
}

/// The result of `--fail-above`.
pub struct Gate<'a> {
    /// The largest slowdown that passes.
    pub limit: f64,
    /// The flaws of the new side that were not allowed.
    pub flaws: Vec<&'a Flaw>,
    /// Slowdowns that exceed both the limit and their spread, each with its relative change.
    pub slower: Vec<(Slowed<'a>, f64)>,
    /// Slowdowns that exceed the limit but are within their spread.
    pub perhaps_slower: Vec<(Slowed<'a>, f64)>,
}

impl Gate<'_> {
    pub fn passes(&self) -> bool {
        self.flaws.is_empty() && self.slower.is_empty()
    }
}

/// A kernel with less than this share of all kernel time cannot fail the gate by itself.
const SMALLEST_SHARE: f64 = 0.01;

impl Diff {
    /// Compares two sides. Each has at least one query, and each query is one run.
    pub fn of(old: &[Query], new: &[Query]) -> Result<Self, Error> {
        let read = |query: &Query| {
            let (fold, catalog, filter) = query.fold(RunFold::default())?;
            Ok(fold.finish(&catalog, &filter))
        };
        let runs = |side: &[Query]| side.iter().map(read).collect::<Result<Vec<_>, Error>>();
        Ok(Self::new(&runs(old)?, &runs(new)?))
    }

    /// Compares the runs of two sides. Each side needs at least one run.
    pub fn new(old: &[Run], new: &[Run]) -> Self {
        let pairs = pair_names(&run::names(old), &run::names(new));
        let mut sides = [old, new].map(|runs| runs.iter().map(|run| run.kernels.clone()).collect());
        pattern::discount(&pairs, &mut sides);
        let [before, after] = sides;
        let kernels = times::kernels(&pairs, &before, &after);
        let metrics = metrics::changes(&pairs, old, new);
        let (total, flaws) =
            (times::total(&before, &after), completeness::flaws(old, new, &kernels));
        let step = steps::compare(&pairs, old, new);
        let odd_old_flaws = completeness::odd_old_flaws(old);
        let mut diff =
            Self { step, total, kernels, metrics, flaws, odd_old_flaws, findings: Vec::new() };
        for (side, runs) in [("old", old), ("new", new)] {
            let grave =
                runs.iter().flat_map(|run| &run.findings).filter(|it| it.severity > Severity::Info);
            diff.findings.extend(grave.map(|it| FindingSummary {
                message: format!("In the {side} profile: {}", it.message),
                ..it.clone()
            }));
        }
        let compares_times = diff.compares_times();
        let skips_steps = diff.step.is_none() && (steps::has_steps(old) || steps::has_steps(new));
        let mut note = |severity, code: &str, message| {
            diff.findings.push(FindingSummary {
                code: code.to_owned(),
                severity,
                message,
                gpu: None,
                process: None,
            })
        };
        for Flaw { code, message, .. } in diff.flaws.iter().filter(|it| it.is_of_comparison()) {
            note(Severity::Warning, code, format!("In the new profile: {message}"));
        }
        if !compares_times {
            note(
                Severity::Warning,
                "nothing_compared",
                "No kernel has times in both profiles.".to_owned(),
            );
        }
        if skips_steps && compares_times {
            let message = "The two profiles do not repeat in the same way, so only their kernel \
                           times are compared. To compare steps, mark each one with a range.";
            note(Severity::Info, "steps_not_compared", message.to_owned());
        }
        let [before, after] = [old, new].map(run::hardware);
        if before != after && !before.is_empty() && !after.is_empty() {
            note(
                Severity::Info,
                "other_gpus",
                format!("The GPUs differ: {before} before, {after} after."),
            );
        }
        diff.findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        diff
    }

    /// Whether any kernel has times on both sides.
    fn compares_times(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.change.change.is_some())
    }

    /// Checks the new side against `limit`, ignoring flaws whose codes are in `allowed`. Returns
    /// `None` if no kernel has times on both sides.
    pub fn gate(&self, limit: f64, allowed: &[String]) -> Option<Gate<'_>> {
        self.compares_times().then(|| Gate {
            limit,
            flaws: self.flaws.iter().filter(|flaw| !allowed.contains(&flaw.code)).collect(),
            slower: self.matters(|it| it.change.filter(|by| *by > limit && Some(*by) > it.spread)),
            perhaps_slower: self
                .matters(|it| it.change.filter(|by| *by > limit && Some(*by) <= it.spread)),
        })
    }

    fn matters(&self, excess: impl Fn(&Change) -> Option<f64> + Copy) -> Vec<(Slowed<'_>, f64)> {
        let least_ns = SMALLEST_SHARE * self.total.new_ns as f64;
        let kernels = self.kernels.iter().filter_map(|kernel| {
            let changes =
                [&kernel.change].into_iter().chain(kernel.outlier.iter().map(|it| &it.change));
            let worst = changes.filter_map(excess).reduce(f64::max)?;
            (kernel.new?.total_ns? as f64 >= least_ns)
                .then_some((Slowed::Kernel(&kernel.name), worst))
        });
        let step =
            self.step.as_ref().filter(|step| step.repeats).and_then(|step| excess(&step.change));
        let whole = [(Slowed::Kernels, excess(&self.total.change)), (Slowed::Step, step)];
        kernels.chain(whole.into_iter().filter_map(|(what, by)| Some((what, by?)))).collect()
    }
}
