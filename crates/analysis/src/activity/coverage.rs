//! The time that a set of spans covers, for spans that arrive in any order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use wavetap_profile::Span;

/// How many spans that are out of order are gathered to make a run.
const UNSORTED: usize = 1024;

/// Spans in sorted runs, at 8 bytes each. A stored file gives one run for each lane.
#[derive(Default)]
pub struct Coverage {
    runs: Vec<Run>,
    unsorted: Vec<Span>,
}

/// Spans by start. All but the first are kept as the time since the last start, and their length.
struct Run {
    first: Span,
    steps: Vec<(u32, u32)>,
    last_start: i64,
}

impl Run {
    /// Gives whether `span` can follow.
    #[inline]
    fn try_push(&mut self, span: Span) -> bool {
        let step = span.start.checked_sub(self.last_start).and_then(|it| u32::try_from(it).ok());
        let Some(step) = step.zip(u32::try_from(span.duration()).ok()) else { return false };
        self.steps.push(step);
        self.last_start = span.start;
        true
    }
}

impl Coverage {
    #[inline]
    pub fn add(&mut self, span: Span) {
        if span.start <= span.end && !self.runs.last_mut().is_some_and(|run| run.try_push(span)) {
            self.unsorted.push(span);
            if self.unsorted.len() == UNSORTED {
                self.sort();
            }
        }
    }

    /// Must follow the last span, for [`by_start`] to see them all.
    pub fn sort(&mut self) {
        let mut spans = std::mem::take(&mut self.unsorted);
        spans.sort_unstable();
        for span in spans {
            if !self.runs.last_mut().is_some_and(|run| run.try_push(span)) {
                self.runs.last_mut().into_iter().for_each(|run| run.steps.shrink_to_fit());
                self.runs.push(Run { first: span, steps: Vec::new(), last_start: span.start });
            }
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.runs.last_mut().into_iter().for_each(|run| run.steps.shrink_to_fit());
        self.runs.extend(later.runs);
        later.unsorted.into_iter().for_each(|span| self.add(span));
    }
}

/// The spans of some coverages by their start, each with the index of its coverage.
pub fn by_start<'a>(
    coverages: impl Iterator<Item = &'a Coverage>,
) -> impl Iterator<Item = (usize, Span)> {
    let mut cursors = Vec::new();
    for (index, coverage) in coverages.enumerate() {
        cursors.extend(coverage.runs.iter().map(|run| (index, run.first, run.steps.iter())));
    }
    let mut waiting: BinaryHeap<_> =
        cursors.iter().enumerate().map(|(run, (_, head, _))| Reverse((head.start, run))).collect();
    // One run is followed for as long as no other has an earlier span.
    let mut current = waiting.pop().map(|Reverse((_, run))| run);
    std::iter::from_fn(move || {
        let run = current?;
        let (index, head, steps) = &mut cursors[run];
        let span = *head;
        match steps.next() {
            Some(&(step, length)) => {
                let start = span.start + i64::from(step);
                *head = Span { start, end: start + i64::from(length) };
                if waiting.peek().is_some_and(|Reverse((other, _))| *other < start) {
                    let Reverse((_, other)) =
                        std::mem::replace(&mut *waiting.peek_mut()?, Reverse((start, run)));
                    current = Some(other);
                }
            }
            None => current = waiting.pop().map(|Reverse((_, run))| run),
        }
        Some((*index, span))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        /// The larger scale needs more than 32 bits for gaps and lengths.
        #[test]
        fn any_batches_cover_what_their_spans_do(
            batches in prop::collection::vec(prop::collection::vec((0..200_i64, 0..9_i64), 0..20), 0..6),
            scale in prop::sample::select(vec![1, 1 << 30]),
        ) {
            let mut coverage = Coverage::default();
            for batch in &batches {
                let span = |&(start, length): &(i64, i64)| Span { start: start * scale, end: (start + length) * scale };
                let mut fork = Coverage::default();
                batch.iter().map(span).for_each(|span| fork.add(span));
                coverage.sort();
                coverage.merge(fork);
            }
            coverage.sort();
            let is_covered = |tick| batches.iter().flatten().any(|(start, length)| (*start..start + length).contains(&tick));
            let expected = (0..210).filter(|tick| is_covered(*tick)).count() as u64 * scale as u64;
            let union: Vec<_> = wavetap_profile::joined(by_start([&coverage].into_iter()).map(|it| it.1)).collect();
            prop_assert_eq!(union.iter().map(|span| span.duration()).sum::<u64>(), expected);
            prop_assert!(union.is_sorted_by(|a, b| a.end < b.start));
        }
    }
}
