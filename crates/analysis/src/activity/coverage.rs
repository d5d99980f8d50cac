//! Stores spans that arrive in any order, and iterates over them by start time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use wavetap_profile::Span;

/// Out-of-order spans are buffered until there are this many, and then sorted into runs.
const UNSORTED: usize = 1024;

/// Spans in sorted runs. Each span takes 8 bytes plus its value. A stored file gives one run for
/// each lane.
pub struct Coverage<T> {
    runs: Vec<Run<T>>,
    unsorted: Vec<(Span, T)>,
}

impl<T> Default for Coverage<T> {
    fn default() -> Self {
        Self { runs: Vec::new(), unsorted: Vec::new() }
    }
}

/// Spans sorted by start time. Each span after the first is stored as the delta from the previous
/// start, and its length.
struct Run<T> {
    first: (Span, T),
    steps: Vec<(u32, u32, T)>,
    last_start: i64,
}

impl<T> Run<T> {
    /// Returns false if `span` is out of order, or if its delta or length needs more than 32 bits.
    #[inline]
    fn try_push(&mut self, span: Span, value: T) -> bool {
        let step = span.start.checked_sub(self.last_start).and_then(|it| u32::try_from(it).ok());
        let Some((step, length)) = step.zip(u32::try_from(span.duration()).ok()) else {
            return false;
        };
        self.steps.push((step, length, value));
        self.last_start = span.start;
        true
    }
}

impl<T: Copy + Ord> Coverage<T> {
    #[inline]
    pub fn add(&mut self, span: Span, value: T) {
        if span.start <= span.end
            && !self.runs.last_mut().is_some_and(|run| run.try_push(span, value))
        {
            self.unsorted.push((span, value));
            if self.unsorted.len() == UNSORTED {
                self.sort();
            }
        }
    }

    /// Call this after adding the last span, or [`by_start`] misses the buffered spans.
    pub fn sort(&mut self) {
        let mut spans = std::mem::take(&mut self.unsorted);
        spans.sort_unstable();
        for first @ (span, value) in spans {
            if !self.runs.last_mut().is_some_and(|run| run.try_push(span, value)) {
                self.runs.last_mut().into_iter().for_each(|run| run.steps.shrink_to_fit());
                self.runs.push(Run { first, steps: Vec::new(), last_start: span.start });
            }
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.runs.last_mut().into_iter().for_each(|run| run.steps.shrink_to_fit());
        self.runs.extend(later.runs);
        later.unsorted.into_iter().for_each(|(span, value)| self.add(span, value));
    }

    pub fn count(&self) -> usize {
        self.runs.iter().map(|run| run.steps.len() + 1).sum()
    }

    /// The spans that start within `stretch`, including at its end, in no particular order.
    pub fn starting_in(&self, stretch: Span) -> impl Iterator<Item = (Span, T)> {
        let reaches = move |run: &&Run<T>| run.last_start >= stretch.start;
        self.runs.iter().filter(reaches).flat_map(move |run| {
            let later =
                run.steps.iter().scan(run.first.0.start, |start, &(step, length, value)| {
                    *start += i64::from(step);
                    Some((Span { start: *start, end: *start + i64::from(length) }, value))
                });
            let all = std::iter::once(run.first).chain(later);
            all.take_while(move |it| it.0.start <= stretch.end)
                .filter(move |it| it.0.start >= stretch.start)
        })
    }

    pub fn change_values(&mut self, change: impl Fn(&mut T)) {
        for run in &mut self.runs {
            change(&mut run.first.1);
            run.steps.iter_mut().for_each(|(.., value)| change(value));
        }
        self.unsorted.iter_mut().for_each(|(_, value)| change(value));
    }
}

/// Merges several coverages by start time. Yields the coverage's index, the span and its value.
pub struct ByStart<'a, T> {
    cursors: Vec<Cursor<'a, T>>,
    waiting: BinaryHeap<Reverse<(i64, usize)>>,
    /// The index of the run being read. It changes only when another run has an earlier span.
    current: Option<usize>,
}

struct Cursor<'a, T> {
    coverage: usize,
    head: (Span, T),
    steps: std::slice::Iter<'a, (u32, u32, T)>,
}

pub fn by_start<'a, T: Copy>(
    coverages: impl IntoIterator<Item = &'a Coverage<T>>,
) -> ByStart<'a, T> {
    let mut cursors = Vec::new();
    for (coverage, Coverage { runs, .. }) in coverages.into_iter().enumerate() {
        cursors.extend(runs.iter().map(|run| Cursor {
            coverage,
            head: run.first,
            steps: run.steps.iter(),
        }));
    }
    let mut waiting: BinaryHeap<_> =
        cursors.iter().enumerate().map(|(run, it)| Reverse((it.head.0.start, run))).collect();
    ByStart { current: waiting.pop().map(|Reverse((_, run))| run), cursors, waiting }
}

impl<T: Copy> ByStart<'_, T> {
    #[inline]
    pub fn peek(&self) -> Option<(Span, T)> {
        Some(self.cursors[self.current?].head)
    }
}

impl<T: Copy> Iterator for ByStart<'_, T> {
    type Item = (usize, Span, T);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let run = self.current?;
        let Cursor { coverage, head, steps } = &mut self.cursors[run];
        let (span, value) = *head;
        match steps.next() {
            Some(&(step, length, value)) => {
                let start = span.start + i64::from(step);
                *head = (Span { start, end: start + i64::from(length) }, value);
                if self.waiting.peek().is_some_and(|Reverse((other, _))| *other < start) {
                    let Reverse((_, other)) =
                        std::mem::replace(&mut *self.waiting.peek_mut()?, Reverse((start, run)));
                    self.current = Some(other);
                }
            }
            None => self.current = self.waiting.pop().map(|Reverse((_, run))| run),
        }
        Some((*coverage, span, value))
    }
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
                batch.iter().map(span).for_each(|span| fork.add(span, ()));
                coverage.sort();
                coverage.merge(fork);
            }
            coverage.sort();
            let is_covered = |tick| batches.iter().flatten().any(|(start, length)| (*start..start + length).contains(&tick));
            let expected = (0..210).filter(|tick| is_covered(*tick)).count() as u64 * scale as u64;
            let union: Vec<_> = wavetap_profile::joined(by_start([&coverage]).map(|it| it.1)).collect();
            prop_assert_eq!(union.iter().map(|span| span.duration()).sum::<u64>(), expected);
            prop_assert!(union.is_sorted_by(|a, b| a.end < b.start));
        }
    }
}
