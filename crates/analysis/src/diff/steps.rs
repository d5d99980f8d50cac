//! How the step time changed, and which causes are responsible.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::names::Pair;
use super::run::Run;
use super::times::{Estimate, change};
use super::{CauseChange, StepChange, StepFigures, Verdict};
use crate::explain::{CriticalPath, PartKind, Step};

/// Host time varies by this fraction between runs of one program, which a single run cannot show.
const HOST_SPREAD: f64 = 0.15;
/// A cause is listed if its time changed by this fraction of a step.
const LEAST_MOVE: f64 = 0.02;
/// If one side's step has this many times the launches of a kernel, the steps are different units.
const OTHER_UNIT: f64 = 1.5;

type Explained<'a> = (&'a Step, &'a CriticalPath);

fn explained(runs: &[Run]) -> Option<Vec<Explained<'_>>> {
    runs.iter()
        .map(|run| {
            let (step, path) =
                (run.explanation.step.as_ref()?, run.explanation.critical_path.as_ref()?);
            // In a file of counters alone, the gaps between kernels are the profiler's.
            (run.metrics.is_empty() || path.host_ns() > 0).then_some((step, path))
        })
        .collect()
}

/// Whether any run has steps that could be compared.
pub fn has_steps(runs: &[Run]) -> bool {
    explained(runs).into_iter().flatten().any(|(step, _)| step.repeats)
}

/// `None` if the steps of the two sides are not comparable.
pub fn compare(pairs: &[Pair<'_>], old: &[Run], new: &[Run]) -> Option<StepChange> {
    let sides = [explained(old)?, explained(new)?];
    let repeats = sides[0][0].0.repeats;
    sides.iter().flatten().all(|(step, _)| step.repeats == repeats).then_some(())?;
    let scales = |side: usize, runs: &[Run]| -> Option<Vec<f64>> {
        runs.iter()
            .map(|run| if repeats { scale(pairs, &old[0], (side, run)) } else { Some(1.0) })
            .collect()
    };
    let mut scales = [scales(0, old)?, scales(1, new)?];
    // The longest unit is the program's real step.
    let least = scales.iter().flatten().copied().fold(1.0, f64::min);
    scales.iter_mut().flatten().for_each(|scale| *scale /= least);
    let runs = |side: usize| sides[side].iter().zip(&scales[side]);
    let mean = |side: usize, figure: &dyn Fn(Explained<'_>) -> f64| {
        runs(side).map(|(run, scale)| figure(*run) * scale).sum::<f64>() / sides[side].len() as f64
    };
    let [before, after] = [0, 1].map(|side| StepFigures {
        steps: sides[side].iter().map(|(step, _)| step.count).sum(),
        step_ns: mean(side, &|(step, _)| step.mean_ns as f64) as u64,
        idle_ns: mean(side, &|(step, _)| step.idle_ns as f64) as u64,
        transfer_ns: mean(side, &|(step, _)| step.transfer_ns as f64) as u64,
    });
    let estimate = |((step, _), scale): (&Explained<'_>, &f64)| Estimate {
        mean: step.mean_ns as f64 * scale,
        variance: step.deviation_ns.map(|it| (it as f64 * scale).powi(2) / step.count as f64),
        samples: step.count as f64,
    };
    let mut whole = change([0, 1].map(|side| Estimate::of_runs(runs(side).map(estimate))), 1.0);
    let faster = usize::from(after.step_ns < before.step_ns);
    let on_host = mean(faster, &|(step, path)| {
        (path.host_ns() + path.time_of(PartKind::Unknown)) as f64 / step.count as f64
    });
    whole.spread =
        whole.spread.map(|spread| spread.max(HOST_SPREAD * on_host / before.step_ns.max(1) as f64));
    if whole.change.map(f64::abs) <= whole.spread {
        whole.verdict = Verdict::Same;
    }

    // Line numbers change when a program is edited, so a cause is identified by its function.
    let mut causes = BTreeMap::<_, CauseChange>::new();
    for side in [0, 1] {
        for ((step, path), scale) in runs(side) {
            for cause in &path.causes {
                let name = pairs
                    .iter()
                    .find(|pair| pair[side] == Some(&cause.name))
                    .and_then(|pair| pair[1])
                    .unwrap_or(&cause.name);
                let key = (cause.kind, name, cause.source.as_ref().map(|source| &source.function));
                let own = causes.entry(key).or_insert_with(|| CauseChange {
                    kind: cause.kind,
                    name: name.to_owned(),
                    source: cause.source.clone(),
                    old_ns: 0,
                    new_ns: 0,
                });
                let ns =
                    (cause.ns as f64 * scale / step.count as f64 / sides[side].len() as f64) as u64;
                *(if side == 0 { &mut own.old_ns } else { &mut own.new_ns }) += ns;
            }
        }
    }
    let least_ns = LEAST_MOVE * before.step_ns.max(after.step_ns) as f64;
    let mut causes = Vec::from_iter(
        causes.into_values().filter(|it| it.old_ns.abs_diff(it.new_ns) as f64 >= least_ns),
    );
    causes.sort_by_key(|cause| Reverse(cause.old_ns.abs_diff(cause.new_ns)));
    Some(StepChange { repeats, old: before, new: after, change: whole, causes })
}

/// How many steps of `run` equal one step of the first old run. Steps inferred from launches can be
/// different units on the two sides, for example if a fix removes what separated the steps.
fn scale(pairs: &[Pair<'_>], first: &Run, (side, run): (usize, &Run)) -> Option<f64> {
    let [reference, own] = [first, run].map(|run| run.explanation.step.as_ref());
    let (reference, own) = (reference?, own?);
    // Steps with one marker are one unit, and so are steps that both runs have equally many of.
    let total = |step: &Step| (!step.is_excerpt).then_some(step.warm_up + step.count);
    if reference.range.is_some() && reference.range == own.range
        || total(own).is_some() && total(own) == total(reference)
    {
        return Some(1.0);
    }
    let common = pairs.iter().filter_map(|pair| {
        Some(
            [first.kernels.get(pair[0]?)?, run.kernels.get(pair[side]?)?]
                .map(|kernel| kernel.everywhere()),
        )
    });
    let counts =
        common.max_by(|a, b| a[0].total.total_cmp(&b[0].total))?.map(|kernel| kernel.count as f64);
    let all = |run: &Run| {
        run.kernels.values().map(|kernel| kernel.everywhere().count as f64).sum::<f64>()
    };
    let ratio = (reference.kernels * counts[0] / all(first)) / (own.kernels * counts[1] / all(run));
    let is_near_one = |ratio: f64| (1.0 / OTHER_UNIT..OTHER_UNIT).contains(&ratio);
    match ratio {
        _ if is_near_one(ratio) => Some(1.0),
        _ if !is_near_one(counts[0] / counts[1]) || !ratio.is_normal() => None,
        1.0.. => Some(ratio.round()),
        _ => Some(1.0 / (1.0 / ratio).round()),
    }
}
