//! Tells real changes in time from the variation between dispatches and between runs.

use std::cmp::Reverse;

use super::names::Pair;
use super::run::{Durations, Kernel, Kernels, OnGpu};
use super::{Change, Figures, KernelChange, Outlier, Total, Verdict};

/// A change is significant once it exceeds this many standard errors.
const ERRORS: f64 = 3.0;
/// GPU clocks and temperature shift whole runs by about this much, which a single run cannot show.
const LEAST_SPREAD: f64 = 0.02;
/// The spread to assume if nothing ran twice, so that there is no variance to measure.
const UNKNOWN_SPREAD: f64 = 0.10;
/// Among many ranks, one is likely to deviate by chance, so a single rank's spread is widened by
/// this factor.
const MARGIN_FOR_ONE: f64 = 2.0;

/// A mean, and the square of its standard error if that is known.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub mean: f64,
    pub variance: Option<f64>,
    /// The number of measurements that were averaged.
    pub samples: f64,
}

impl Estimate {
    /// Estimates the mean duration of a dispatch.
    fn of_dispatches(own: Durations) -> Option<Self> {
        let samples = own.timed as f64;
        let variance = (own.freedom > 0).then(|| own.squares / own.freedom as f64 / samples);
        Some(Self { mean: own.mean()?, variance, samples })
    }

    /// Combines several runs. The variance between runs is used if it exceeds what the variance
    /// within runs explains.
    pub fn of_runs(runs: impl Iterator<Item = Self>) -> Option<Self> {
        let runs: Vec<_> = runs.collect();
        let count = Some(runs.len() as f64).filter(|count| *count > 0.0)?;
        let mean = runs.iter().map(|run| run.mean).sum::<f64>() / count;
        let within = runs.iter().filter_map(|run| run.variance).reduce(|a, b| a + b);
        let squares: f64 = runs.iter().map(|run| (run.mean - mean).powi(2)).sum();
        let between = (runs.len() > 1).then(|| squares / (count - 1.0) / count);
        let variance =
            within.map(|sum| sum / count / count).into_iter().chain(between).reduce(f64::max);
        Some(Self { mean, variance, samples: runs.iter().map(|run| run.samples).sum() })
    }
}

/// Tests whether the slower side could be the same program as the faster, differing only by chance.
/// Only the faster side's variance is used: stalls add variance, and would otherwise hide the
/// slowdown that they cause.
pub fn change(sides: [Option<Estimate>; 2], margin: f64) -> Change {
    let [Some(old), Some(new)] = sides.map(|side| side.filter(|it| it.mean > 0.0)) else {
        return Change { change: None, spread: None, verdict: Verdict::NotTimed };
    };
    let [faster, slower] = if old.mean <= new.mean { [old, new] } else { [new, old] };
    let spread = margin
        * faster.variance.map_or(UNKNOWN_SPREAD, |variance| {
            let of_difference = variance * (1.0 + faster.samples / slower.samples);
            (ERRORS * of_difference.sqrt() / old.mean).max(LEAST_SPREAD)
        });
    let change = new.mean / old.mean - 1.0;
    let verdict = match change {
        _ if change > spread => Verdict::Slower,
        _ if change < -spread => Verdict::Faster,
        _ => Verdict::Same,
    };
    Change { change: Some(change), spread: Some(spread), verdict }
}

pub fn total(old: &[Kernels], new: &[Kernels]) -> Total {
    let of_run = |run: &Kernels| {
        let kernels = run.values().map(Kernel::everywhere);
        let variance = |it: Durations| {
            Some(Estimate::of_dispatches(it)?.variance? * (it.timed as f64).powi(2))
        };
        let mean = kernels.clone().map(|it| it.total).sum();
        let variance = kernels.filter_map(variance).reduce(|a, b| a + b);
        Estimate { mean, variance, samples: 1.0 }
    };
    let sides = [old, new].map(|runs| Estimate::of_runs(runs.iter().map(of_run)));
    let [old_ns, new_ns] = sides.map(|side| side.map_or(0, |it| it.mean.round() as u64));
    Total { runs: [old.len(), new.len()], old_ns, new_ns, change: change(sides, 1.0) }
}

pub fn kernels(pairs: &[Pair<'_>], old: &[Kernels], new: &[Kernels]) -> Vec<KernelChange> {
    let mut all: Vec<_> = pairs.iter().map(|pair| kernel(*pair, [old, new])).collect();
    all.sort_by_key(|it| {
        let is_unchanged = matches!(it.change.verdict, Verdict::Same | Verdict::NotTimed);
        (is_unchanged, it.communicates, Reverse(it.delta_ns.map(i64::unsigned_abs)))
    });
    all
}

fn kernel(pair: Pair<'_>, runs: [&[Kernels]; 2]) -> KernelChange {
    let sides = [0, 1].map(|side| -> Vec<_> {
        runs[side].iter().filter_map(|run| run.get(pair[side]?)).collect()
    });
    let [old, new] = [0, 1].map(|side| figures(&sides[side], runs[side].len()));
    let mut whole = change(estimates(&sides, |kernel| Some(kernel.everywhere())), 1.0);
    let outlier = outlier(&sides);
    whole.verdict = match (old, new) {
        (None, _) => Verdict::Added,
        (_, None) => Verdict::Removed,
        (Some(old), Some(new)) if whole.verdict == Verdict::Same => {
            let more = new.dispatches as f64 / old.dispatches.max(1) as f64 - 1.0;
            match &outlier {
                Some(outlier) => outlier.change.verdict,
                None if more > LEAST_SPREAD => Verdict::MoreOften,
                None if more < -LEAST_SPREAD => Verdict::LessOften,
                None => Verdict::Same,
            }
        }
        _ => whole.verdict,
    };
    let time = |side: Option<Figures>| side.map_or(Some(0), |it| i64::try_from(it.total_ns?).ok());
    let name = pair[1].or(pair[0]).unwrap_or_default();
    KernelChange {
        name: name.to_owned(),
        old_name: pair[0].filter(|old| *old != name).map(str::to_owned),
        communicates: sides.iter().flatten().any(|kernel| kernel.communicates),
        old,
        new,
        delta_ns: time(new).zip(time(old)).map(|(new, old)| new - old),
        change: whole,
        outlier,
    }
}

fn estimates(
    sides: &[Vec<&Kernel>; 2],
    part: impl Fn(&Kernel) -> Option<Durations>,
) -> [Option<Estimate>; 2] {
    let of_run = |kernel: &&Kernel| Estimate::of_dispatches(part(kernel)?);
    sides.each_ref().map(|runs| Estimate::of_runs(runs.iter().filter_map(of_run)))
}

fn figures(kernels: &[&Kernel], runs: usize) -> Option<Figures> {
    let sum = kernels.iter().map(|kernel| kernel.everywhere()).reduce(Durations::beside)?;
    Some(Figures {
        dispatches: (sum.count as f64 / runs as f64).round() as u64,
        timed: if sum.total > 0.0 { (sum.timed as f64 / runs as f64).round() as u64 } else { 0 },
        total_ns: sum.mean().map(|_| (sum.total / runs as f64).round() as u64),
        mean_ns: sum.mean().map(|mean| mean.round() as u64),
    })
}

/// The rank or GPU on which the kernel changed most, if the change exceeds both its spread and
/// twice the median change of the others.
fn outlier(sides: &[Vec<&Kernel>; 2]) -> Option<Outlier> {
    let at = |OnGpu { place, gpu, .. }: &OnGpu| {
        let change =
            change(estimates(sides, |kernel| Some(kernel.at(*place)?.durations)), MARGIN_FOR_ONE);
        Some((change.change?.abs(), Outlier { rank: place.0, gpu: gpu.to_string(), change }))
    };
    let mut places: Vec<_> = sides[1].first()?.places.iter().filter_map(at).collect();
    places.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (size, worst) = places.pop()?;
    let usual = places.get(places.len() / 2)?.0;
    (worst.change.verdict != Verdict::Same && size > 2.0 * usual).then_some(worst)
}
