//! The longest idle gaps, and what the host was doing in them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashSet;
use wavetap_profile::{Catalog, GpuId, NameId, ProcessId, Span};

use super::pauses::Stretches;
use super::{HostActivity, IdleGap};

/// A call or a range.
#[derive(Clone, Copy)]
pub struct HostEvent {
    pub span: Span,
    pub process: ProcessId,
    pub thread: u32,
    pub name: NameId,
}

/// The longest host events. The gaps are known only at the end, and the longest of them are
/// explained by long events, so this spares a second pass over the profile.
#[derive(Default)]
pub struct LongEvents {
    events: Vec<HostEvent>,
    /// Events up to this long have been let go.
    threshold: u64,
}

impl LongEvents {
    const KEPT: usize = 1 << 16;

    pub fn add(&mut self, event: HostEvent) {
        if event.span.duration() > self.threshold {
            self.events.push(event);
        }
        if self.events.len() == 2 * Self::KEPT {
            let (_, middle, _) =
                self.events.select_nth_unstable_by_key(Self::KEPT, |event| event.span.duration());
            self.threshold = middle.span.duration();
            self.events.retain(|event| event.span.duration() > self.threshold);
        }
    }

    fn during<'a>(
        &'a self,
        gap: Span,
        processes: &'a FxHashSet<ProcessId>,
    ) -> impl Iterator<Item = (&'a HostEvent, u64)> {
        let overlaps =
            self.events.iter().map(move |event| (event, event.span.intersection(gap).duration()));
        overlaps.filter(|(event, overlap)| *overlap > 0 && processes.contains(&event.process))
    }
}

/// Keeps the longest gaps of all GPUs.
pub struct LongestGaps {
    count: usize,
    recorded: Stretches,
    shortest_first: BinaryHeap<Reverse<(u64, Reverse<Span>, GpuId)>>,
}

impl LongestGaps {
    pub fn new(count: usize, catalog: &Catalog) -> Self {
        Self {
            count,
            recorded: Stretches::recorded(catalog, |_| true),
            shortest_first: BinaryHeap::new(),
        }
    }

    /// `work` is disjoint and in order. A gap with unrecorded time in it is not known to be one.
    pub fn add(&mut self, gpu: GpuId, mut work: impl Iterator<Item = Span>, paused: &Stretches) {
        let Some(mut previous) = work.next() else { return };
        for next in work {
            let gap = Span { start: std::mem::replace(&mut previous, next).end, end: next.start };
            let is_full = self.shortest_first.len() >= self.count;
            let rank = (gap.duration(), Reverse(gap), gpu);
            if is_full && self.shortest_first.peek().is_none_or(|Reverse(last)| rank <= *last) {
                continue;
            }
            let is_recorded =
                self.recorded.is_empty() || self.recorded.overlap(gap) == gap.duration();
            if is_recorded && paused.overlap(gap) == 0 {
                self.shortest_first.push(Reverse(rank));
                if is_full {
                    self.shortest_first.pop();
                }
            }
        }
    }

    /// The longest first.
    pub fn finish(self) -> impl Iterator<Item = (GpuId, Span)> {
        self.shortest_first
            .into_sorted_vec()
            .into_iter()
            .map(|Reverse((_, Reverse(gap), gpu))| (gpu, gap))
    }
}

/// What is needed to explain gaps.
pub struct Host<'a> {
    pub catalog: &'a Catalog,
    pub calls: &'a LongEvents,
    pub ranges: &'a LongEvents,
    /// The start of the profile.
    pub origin: i64,
}

impl Host<'_> {
    /// `processes` are those that use the GPU.
    pub fn explain(
        &self,
        gpu: GpuId,
        gap: Span,
        processes: &FxHashSet<ProcessId>,
        reliable: bool,
    ) -> IdleGap {
        let activity = |name: NameId, overlap_ns| HostActivity {
            name: self.catalog.names[name].to_owned(),
            overlap_ns,
        };
        let mut time_in_calls = BTreeMap::<_, u64>::new();
        for (call, overlap) in self.calls.during(gap, processes) {
            let time = time_in_calls.entry((call.process, call.thread, call.name)).or_default();
            *time = time.saturating_add(overlap).min(gap.duration());
        }
        let call = time_in_calls
            .into_iter()
            .max_by_key(|(_, time)| *time)
            .filter(|(_, time)| *time >= gap.duration() / 10);
        let covering = self
            .ranges
            .during(gap, processes)
            .filter(|(_, overlap)| *overlap >= gap.duration() / 2);
        let range = covering.min_by_key(|(range, _)| (range.span.duration(), range.name));
        IdleGap {
            gpu: self.catalog[gpu].key.clone(),
            offset_ns: Span { start: self.origin, end: gap.start }.duration(),
            duration_ns: gap.duration(),
            reliable,
            call: call.map(|((_, _, name), time)| activity(name, time)),
            range: range.map(|(range, overlap)| activity(range.name, overlap)),
            ignored_below_ns: self.calls.threshold.max(self.ranges.threshold),
        }
    }
}
