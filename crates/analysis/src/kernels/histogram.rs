//! The spread of a kernel's durations.

use serde::{Deserialize, Serialize};

const MOST_BINS: u32 = 40;
/// Durations are counted in steps of 1/128 of a power of two, from which the bins are made.
const STEP_BITS: u32 = 7;
/// A list of this many steps takes about as much memory as a count for every step.
const MOST_LISTED: usize = 4096;

/// Durations in bins that grow by about the same factor.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Histogram {
    /// Where each bin begins, and where the last one ends.
    pub edges_ns: Vec<u64>,
    /// How many durations each bin has.
    pub counts: Vec<u64>,
}

#[derive(Clone, Default)]
pub struct DurationCounts {
    /// The step of each duration that is not yet in `by_step`.
    listed: Vec<u16>,
    by_step: Vec<u64>,
}

impl DurationCounts {
    #[inline]
    pub fn add(&mut self, duration: u64) {
        self.listed.push(step_of(duration) as u16);
        if self.listed.len() >= MOST_LISTED {
            self.count_listed();
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.by_step.resize(self.by_step.len().max(later.by_step.len()), 0);
        self.by_step.iter_mut().zip(later.by_step).for_each(|(own, more)| *own += more);
        self.listed.extend(later.listed);
        if self.listed.len() >= MOST_LISTED {
            self.count_listed();
        }
    }

    fn count_listed(&mut self) {
        let steps = self.listed.iter().max().map_or(0, |last| usize::from(*last) + 1);
        self.by_step.resize(self.by_step.len().max(steps), 0);
        self.listed.drain(..).for_each(|step| self.by_step[usize::from(step)] += 1);
    }

    pub fn histogram(&self) -> Option<Histogram> {
        let counted = (0..).zip(self.by_step.iter().copied()).filter(|(_, count)| *count > 0);
        let all = counted.chain(self.listed.iter().map(|step| (u32::from(*step), 1)));
        let (low, high) = (all.clone().min()?.0, all.clone().max()?.0);
        let width = (high - low + 1).div_ceil(MOST_BINS);
        let bins = (high - low) / width + 1;
        let mut counts = vec![0; bins as usize];
        all.for_each(|(step, count)| counts[((step - low) / width) as usize] += count);
        let edges = (0..=bins).map(|bin| start_of((low + bin * width).min(high + 1)));
        Some(Histogram { edges_ns: edges.collect(), counts })
    }
}

fn step_of(duration: u64) -> u32 {
    let shift = duration.max(1).ilog2().saturating_sub(STEP_BITS);
    (shift << STEP_BITS) + (duration >> shift) as u32
}

/// The shortest duration of a step.
fn start_of(step: u32) -> u64 {
    let shift = (step >> STEP_BITS).saturating_sub(1);
    u64::from(step - (shift << STEP_BITS)).saturating_mul(1 << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_duration_lies_in_its_step() {
        for duration in (0..2000).chain((10..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit])) {
            let step = step_of(duration);
            assert!((start_of(step)..start_of(step + 1)).contains(&duration), "{duration}");
        }
        assert_eq!(start_of(step_of(u64::MAX) + 1), u64::MAX);
    }

    #[test]
    fn long_lists_and_merged_ones_lose_no_duration() {
        let [mut first, second] = [5_000, 9_000].map(|count| {
            let mut counts = DurationCounts::default();
            (0..count).for_each(|number| counts.add(100 + number % 2 * 2));
            counts
        });
        first.merge(second);
        assert_eq!(first.histogram().unwrap().counts, [7_000, 0, 7_000]);
    }
}
