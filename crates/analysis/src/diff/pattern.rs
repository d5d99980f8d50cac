//! Separates the variation between dispatches that every run repeats from random noise.
//!
//! A kernel's duration often depends on its arguments, which no profile records. But the n-th
//! launch of one run then resembles the n-th launch of another, and only deviations from that
//! pattern are noise.

use std::collections::BTreeMap;

use super::names::Pair;
use super::run::{Kernel, Kernels, OnGpu, RankGpu, TimedLaunch};

/// With fewer degrees of freedom than this, runs may look alike by chance.
const LEAST_FREEDOM: usize = 7;
/// Runs may also look alike by chance if the pattern leaves more than this share of their variance
/// unexplained.
const MOST_LEFT: f64 = 0.25;

/// Removes from each side's variance the pattern that the other side repeats.
pub fn discount(pairs: &[Pair<'_>], [old_runs, new_runs]: &mut [Vec<Kernels>; 2]) {
    for pair in pairs {
        let [Some(old), Some(new)] = *pair else { continue };
        let mut old: Vec<_> = old_runs.iter_mut().filter_map(|run| run.get_mut(old)).collect();
        let mut new: Vec<_> = new_runs.iter_mut().filter_map(|run| run.get_mut(new)).collect();
        discount_side(&mut old, &new);
        discount_side(&mut new, &old);
    }
}

fn discount_side(runs: &mut [&mut Kernel], others: &[&mut Kernel]) {
    for (run, other) in runs.iter_mut().zip(others.iter().cycle()) {
        let (mut freedom, mut scatter, mut left) = (0, 0.0, BTreeMap::<RankGpu, f64>::new());
        for own in &run.places {
            if let Some(squares) = other.at(own.place).and_then(|it| unexplained(own, it)) {
                freedom += own.launches.len() - 1;
                scatter += own.durations.squares;
                left.insert(own.place, squares);
            }
        }
        if freedom >= LEAST_FREEDOM && left.values().sum::<f64>() < MOST_LEFT * scatter {
            for own in &mut run.places {
                if let Some(squares) = left.get(&own.place) {
                    own.durations.squares = squares.min(own.durations.squares);
                }
            }
        }
    }
}

/// The sum of the squared deviations of `own` that the launches of `other` do not repeat.
///
/// Only launches that are longer than their counterparts count. Noise makes as many launches longer
/// as shorter, so the longer ones give this run's half of the differences. A launch that stalls in
/// `other` therefore adds nothing, and neither does a run that is uniformly slower.
fn unexplained(own: &OnGpu, other: &OnGpu) -> Option<f64> {
    let is_whole = |run: &OnGpu| run.launches.len() as u64 == run.durations.timed;
    (is_whole(own) && is_whole(other) && own.durations.freedom > 0).then_some(())?;
    let duration = |launch: &TimedLaunch| launch.duration.max(1) as f64;
    let pairs = || own.launches.iter().map(duration).zip(other.launches.iter().map(duration));
    let mut ratios: Vec<_> = pairs().map(|(own, other)| own / other).collect();
    let middle = ratios.len().checked_sub(1)? / 2;
    let scale = *ratios.select_nth_unstable_by(middle, f64::total_cmp).1;

    let (mut absolute, mut relative, mut weight) = (0.0, 0.0, 0.0);
    for (own, other) in pairs() {
        let excess = (own - scale * other).max(0.0);
        absolute += excess.powi(2);
        relative += (excess / own).powi(2) / ratios.len() as f64;
        weight += own.powi(2);
    }
    let without_counterpart = own.launches.len().abs_diff(other.launches.len()) as f64;
    let variance = own.durations.squares / own.durations.freedom as f64;
    // Assume that the few long launches have at least the relative noise of the others.
    Some(f64::max(absolute, relative * weight) + without_counterpart * variance)
}
