//! Tells the differences between dispatches that every run repeats from their spread.
//!
//! A kernel's time often follows its arguments, which no profile has. But the n-th launch of one run
//! is then like the n-th of another, and only what departs from that is chance.

use super::names::Pair;
use super::run::{Kernels, Launch, OnGpu};

/// Fewer dispatches than this may look alike by chance.
const FEWEST: usize = 8;
/// So may runs whose pattern leaves more than this share of their scatter.
const MOST_LEFT: f64 = 0.25;

/// Takes the pattern out of the scatter, wherever all runs launched a kernel equally often.
pub fn discount(pairs: &[Pair<'_>], sides: &mut [Vec<Kernels>; 2]) {
    for pair in pairs {
        let [Some(old), Some(new)] = *pair else { continue };
        let named = sides.iter_mut().zip([old, new]);
        let mut kernels: Vec<_> = named
            .flat_map(|(runs, name)| runs.iter_mut().filter_map(move |run| run.get_mut(name)))
            .collect();
        let places =
            Vec::from_iter(kernels.iter().take(1).flat_map(|it| it.places.keys().copied()));
        for place in places {
            discount_on_gpu(
                kernels.iter_mut().filter_map(|it| it.places.get_mut(&place)).collect(),
            );
        }
    }
}

fn discount_on_gpu(runs: Vec<&mut OnGpu>) -> Option<()> {
    let count = runs.first()?.launches.len();
    let is_whole = |run: &&mut OnGpu| {
        [run.launches.len() as u64, run.durations.timed] == [count as u64; 2]
            && run.durations.total > 0.0
    };
    (count >= FEWEST && runs.len() > 1 && runs.iter().all(is_whole)).then_some(())?;

    // Shares of the run's total, so that a run which is slower throughout departs from nothing.
    let share =
        |run: &OnGpu, Launch { duration, .. }: Launch| duration as f64 / run.durations.total;
    let number = runs.len() as f64;
    let usual: Vec<f64> = (0..count)
        .map(|nth| runs.iter().map(|run| share(run, run.launches[nth])).sum::<f64>() / number)
        .collect();
    let left = |run: &OnGpu| {
        let departures = run.launches.iter().zip(&usual).map(|(it, usual)| share(run, *it) - usual);
        let squares: f64 = departures.map(|it| (it * run.durations.total).powi(2)).sum();
        // Each run has itself drawn the usual share towards its own.
        squares * number / (number - 1.0)
    };
    if runs.iter().all(|run| left(run) < MOST_LEFT * run.durations.squares) {
        for run in runs {
            (run.durations.squares, run.durations.freedom) = (left(run), count as u64 - 1);
        }
    }
    Some(())
}
