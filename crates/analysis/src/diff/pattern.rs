//! Tells the differences between dispatches that every run repeats from their spread.
//!
//! A kernel's time often follows its arguments, which no profile has. But the n-th launch of one run
//! is then like the n-th of another, and only what departs from that is chance.

use std::collections::BTreeMap;

use super::names::Pair;
use super::run::{Kernel, Kernels, OnGpu, Place};

/// With fewer degrees of freedom than this, runs may look alike by chance.
const LEAST_FREEDOM: usize = 7;
/// So may runs whose pattern leaves more than this share of their scatter.
const MOST_LEFT: f64 = 0.25;

/// Takes the pattern out of the scatter, wherever all runs launched a kernel equally often.
pub fn discount(pairs: &[Pair<'_>], sides: &mut [Vec<Kernels>; 2]) {
    for pair in pairs {
        let [Some(old), Some(new)] = *pair else { continue };
        let named = sides.iter_mut().zip([old, new]);
        let runs = named.flat_map(|(runs, name)| runs.iter_mut().map(move |run| run.get_mut(name)));
        discount_kernel(runs.flatten().collect());
    }
}

fn discount_kernel(runs: Vec<&mut Kernel>) {
    let mut places = BTreeMap::<Place, Vec<&mut OnGpu>>::new();
    for (place, run) in runs.into_iter().flat_map(|kernel| &mut kernel.places) {
        places.entry(*place).or_default().push(run);
    }
    let (mut freedom, mut left) = (0, Vec::new());
    for runs in places.into_values() {
        if let Some(squares) = departures(&runs) {
            freedom += runs[0].launches.len() - 1;
            left.extend(runs.into_iter().zip(squares));
        }
    }
    let scatter: f64 = left.iter().map(|(run, _)| run.durations.squares).sum();
    let unexplained: f64 = left.iter().map(|(_, squares)| squares).sum();
    if freedom >= LEAST_FREEDOM && unexplained < MOST_LEFT * scatter {
        for (run, squares) in left {
            (run.durations.squares, run.durations.freedom) = (squares, run.durations.timed - 1);
        }
    }
}

/// For each run, the sum of the squared departures of its launches from their usual share of the
/// whole. A run that is slower throughout has none.
fn departures(runs: &[&mut OnGpu]) -> Option<Vec<f64>> {
    let (count, number) = (runs.first()?.launches.len(), runs.len() as f64);
    let is_whole = |run: &&mut OnGpu| {
        [run.launches.len() as u64, run.durations.timed] == [count as u64; 2]
            && run.durations.total > 0.0
    };
    (count > 1 && runs.len() > 1 && runs.iter().all(is_whole)).then_some(())?;

    let share = |run: &OnGpu, nth: usize| run.launches[nth].duration as f64 / run.durations.total;
    let usual: Vec<f64> = (0..count)
        .map(|nth| runs.iter().map(|run| share(run, nth)).sum::<f64>() / number)
        .collect();
    let squares = |run: &&mut OnGpu| {
        let (mut own, mut relative) = (0.0, 0.0);
        for (nth, usual) in usual.iter().enumerate().filter(|(_, usual)| **usual > 0.0) {
            // A launch that is most of the whole moves that too, and would hide its own departure.
            let departure = (share(run, nth) - usual) / (1.0 - usual);
            own += departure.powi(2);
            relative += (departure / usual).powi(2) / count as f64;
        }
        // Nor may a few long launches pass for steadier than the others are.
        let alike = relative * usual.iter().map(|it| it * it).sum::<f64>();
        let squares = own.max(alike) * run.durations.total.powi(2);
        // Each run has itself drawn the usual share towards its own.
        squares * number / (number - 1.0)
    };
    Some(runs.iter().map(squares).collect())
}
