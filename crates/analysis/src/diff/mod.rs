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
    /// A step, if both sides have the same unit.
    pub step: Option<StepChange>,
    /// All kernels together.
    pub total: Total,
    /// Those that changed come first, by the time that they gained or lost. Among them, those
    /// that communicate are last: they slow down whenever a rank does.
    pub kernels: Vec<KernelChange>,
    /// The metrics that changed: the speed of light, and then by the size of the change.
    pub metrics: Vec<MetricChange>,
    /// Why the new side may not have done, or may not show, all its work.
    pub flaws: Vec<Flaw>,
    /// Those of both profiles, and what weakens the comparison.
    pub findings: Vec<FindingSummary>,
}

/// A mean step of both sides.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct StepChange {
    /// Whether the program has steps. If not, the figures are of all its work, and fail no check.
    pub repeats: bool,
    /// Before.
    pub old: StepFigures,
    /// After.
    pub new: StepFigures,
    /// How its time changed.
    #[serde(flatten)]
    pub change: Change,
    /// What moved on the critical path, the most first.
    pub causes: Vec<CauseChange>,
}

/// A mean step of one side.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct StepFigures {
    /// How many it is the mean of.
    pub steps: u64,
    /// Its time.
    pub step_ns: u64,
    /// The time in which the GPU was idle.
    pub idle_ns: u64,
    /// The time of its copies and fills.
    pub transfer_ns: u64,
}

/// One cause's time on the critical path of a step.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct CauseChange {
    /// The part of the path that it belongs to.
    pub kind: PartKind,
    /// The kernel, the function, or a phrase.
    pub name: String,
    /// The user's line.
    pub source: Option<Source>,
    /// Before.
    pub old_ns: u64,
    /// After.
    pub new_ns: u64,
}

/// The time of all kernels, in a mean run.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "TotalChange"))]
pub struct Total {
    /// How many runs each side has.
    pub runs: [usize; 2],
    /// Before.
    pub old_ns: u64,
    /// After.
    pub new_ns: u64,
    /// How it changed.
    #[serde(flatten)]
    pub change: Change,
}

/// A change in time, against the spread that is to be expected.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Change {
    /// The new time over the old, less 1.
    pub change: Option<f64>,
    /// The largest such change that is taken for chance.
    pub spread: Option<f64>,
    /// In a word.
    pub verdict: Verdict,
}

/// What became of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Each dispatch takes longer, on all GPUs or on one.
    Slower,
    /// Each takes less.
    Faster,
    /// Each takes as long, but there are more.
    MoreOften,
    /// Or fewer.
    LessOften,
    /// Only the new profile has it.
    Added,
    /// Only the old one.
    Removed,
    /// Any change is within the spread.
    Same,
    /// One side has no times for it.
    NotTimed,
}

/// One kernel in both profiles.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelChange {
    /// Its name in the new profile, or else in the old.
    pub name: String,
    /// Its name in the old one, if that is spelt otherwise.
    pub old_name: Option<String>,
    /// Whether it communicates.
    pub communicates: bool,
    /// Before.
    pub old: Option<Figures>,
    /// After.
    pub new: Option<Figures>,
    /// The difference in its total time.
    pub delta_ns: Option<i64>,
    /// How its mean duration changed.
    #[serde(flatten)]
    pub change: Change,
    /// The rank or GPU where it changed far more than on the others.
    pub outlier: Option<Outlier>,
}

/// A kernel in a mean run.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "KernelFigures"))]
pub struct Figures {
    /// How often it ran.
    pub dispatches: u64,
    /// How many of those have times.
    pub timed: u64,
    /// The sum of the durations.
    pub total_ns: Option<u64>,
    /// Their mean.
    pub mean_ns: Option<u64>,
}

/// A kernel on one rank or GPU.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Outlier {
    /// The rank.
    pub rank: Option<u32>,
    /// The key of its GPU in the new profile.
    pub gpu: String,
    /// How its mean duration changed there.
    #[serde(flatten)]
    pub change: Change,
}

/// A metric of a kernel, whose values in the two profiles do not overlap.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct MetricChange {
    /// The kernel.
    pub kernel: String,
    /// The metric's id.
    pub id: Arc<str>,
    /// The id of its panel.
    pub panel: &'static str,
    /// What it is.
    pub name: String,
    /// The unit of its values.
    pub unit: String,
    /// The mean before.
    pub old: f64,
    /// The mean after.
    pub new: f64,
    /// The new over the old, less 1.
    pub change: Option<f64>,
}

/// What may have got slower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slowed<'a> {
    /// A step.
    Step,
    /// All kernels together.
    Kernels,
    /// The kernel of this name.
    Kernel(&'a str),
}

/// What `--fail-above` finds.
pub struct Gate<'a> {
    /// The largest slowdown that passes.
    pub limit: f64,
    /// The flaws of the new side that were not allowed.
    pub flaws: Vec<&'a Flaw>,
    /// What is slower by more than the limit and than its spread, with by how much.
    pub slower: Vec<(Slowed<'a>, f64)>,
    /// What is slower by more than the limit, but within a spread that is wider still.
    pub perhaps_slower: Vec<(Slowed<'a>, f64)>,
}

impl Gate<'_> {
    /// Whether the new side passes.
    pub fn passes(&self) -> bool {
        self.flaws.is_empty() && self.slower.is_empty()
    }
}

/// A kernel with less than this share of all kernel time fails no check by itself.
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

    /// Compares the runs of two sides. Each has at least one.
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
        let mut diff = Self { step, total, kernels, metrics, flaws, findings: Vec::new() };
        for (side, runs) in [("old", old), ("new", new)] {
            let grave =
                runs.iter().flat_map(|run| &run.findings).filter(|it| it.severity > Severity::Info);
            diff.findings.extend(grave.map(|it| FindingSummary {
                message: format!("In the {side} profile: {}", it.message),
                ..it.clone()
            }));
        }
        let compares_times = diff.compares_times();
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

    /// Judges the new side, unless no kernel has times on both. `allowed` are codes of flaws.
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
