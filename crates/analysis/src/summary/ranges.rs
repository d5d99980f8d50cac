//! Ranges by name, and how they nest.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use wavetap_profile::{NameId, ProcessId, Range, Span};

use super::packed::Packed;
use crate::activity::{Tally, merge_maps};

/// A name on one thread of one process.
pub type Key = (NameId, ProcessId, u32);

#[derive(Default)]
pub struct Ranges {
    /// Push/pop ranges: the start, the duration, and a flag. The flag is 1 if the filter excludes
    /// the range, which is then kept only to tell an operator's calls apart.
    pushed: FxHashMap<Key, Packed<3>>,
    /// Start/stop ranges and imported totals, which never count as nested.
    pub others: FxHashMap<NameId, Tally>,
}

/// The ranges of one [`Key`] sorted by start time, each with the index of its parent.
#[derive(Default)]
pub struct Nest(Vec<Nested>);

struct Nested {
    span: Span,
    parent: Option<u32>,
    is_filtered_out: bool,
}

impl Ranges {
    pub fn add(&mut self, range: &Range, is_filtered_out: bool) {
        let &Range { name, process, thread, start_ns: start, end_ns: end, depth } = range;
        if depth.is_some() {
            let row = [start, end.wrapping_sub(start), is_filtered_out.into()];
            self.pushed.entry((name, process, thread)).or_default().push(row);
        } else if !is_filtered_out {
            self.others.entry(name).or_default().add(Some(Span { start, end }));
        }
    }

    pub fn merge(&mut self, later: Self) {
        merge_maps(&mut self.pushed, later.pushed, Packed::append);
        merge_maps(&mut self.others, later.others, Tally::merge);
    }

    /// The pushed ranges of a process that start in `stretch`, for each name and thread.
    pub fn starting_in(&self, process: ProcessId, stretch: Span) -> Vec<(NameId, Vec<Span>)> {
        let spans = |rows: &Packed<3>| {
            let rows = rows.rows().filter(|[start, _, is_filtered_out]| {
                *is_filtered_out == 0 && (stretch.start..=stretch.end).contains(start)
            });
            Vec::from_iter(
                rows.map(|[start, length, _]| Span { start, end: start.wrapping_add(length) }),
            )
        };
        let own = self.pushed.par_iter().filter(|(key, _)| key.1 == process);
        own.map(|(key, rows)| (key.0, spans(rows))).filter(|(_, spans)| !spans.is_empty()).collect()
    }

    /// A range nested in another of the same name adds to the count, but not to the time.
    pub fn tallies(&self) -> FxHashMap<NameId, Tally> {
        let tally = |(key, _): (&Key, _)| {
            let mut tally = Tally::default();
            for range in self.nest(*key).0.iter().filter(|range| !range.is_filtered_out) {
                match range.parent {
                    Some(_) => tally.add_nested(),
                    None => tally.add(Some(range.span)),
                }
            }
            (tally.count > 0).then_some((key.0, tally))
        };
        let mut tallies = self.others.clone();
        for (name, tally) in self.pushed.par_iter().filter_map(tally).collect::<Vec<_>>() {
            tallies.entry(name).or_default().merge(tally);
        }
        tallies
    }

    pub fn nest(&self, key: Key) -> Nest {
        let range = |[start, duration, is_filtered_out]: [i64; 3]| Nested {
            span: Span { start, end: start.wrapping_add(duration) },
            parent: None,
            is_filtered_out: is_filtered_out == 1,
        };
        let rows = self.pushed.get(&key).into_iter().flat_map(Packed::rows);
        let mut ranges: Vec<_> = rows.map(range).collect();
        ranges.sort_by_key(|range| (range.span.start, Reverse(range.span.end)));
        let mut open = Vec::<u32>::new();
        for index in 0..ranges.len() {
            let own = ranges[index].span;
            let is_over = |outer: &mut u32| {
                let end = ranges[*outer as usize].span.end;
                end < own.end || end <= own.start
            };
            while open.pop_if(is_over).is_some() {}
            ranges[index].parent = open.last().copied();
            open.push(index as u32);
        }
        Nest(ranges)
    }
}

impl Nest {
    /// The index of the innermost range that contains `time`. If none does, the nearest range is
    /// used, because the clocks of ranges and calls may differ slightly.
    pub fn nearest(&self, time: i64) -> Option<usize> {
        /// Deeper nesting is assumed to be a missing pop, and must not cost a long walk for every
        /// call.
        const MOST_LEVELS: usize = 64;
        let next = self.0.partition_point(|range| range.span.start <= time);
        let parent = |index: &usize| self.0[*index].parent.map(|parent| parent as usize);
        let earlier = std::iter::successors(next.checked_sub(1), parent).take(MOST_LEVELS);
        earlier.chain((next < self.0.len()).then_some(next)).min_by_key(|index| {
            let Span { start, end } = self.0[*index].span;
            start.saturating_sub(time).max(time.saturating_sub(end).saturating_add(1)).max(0)
        })
    }
}
