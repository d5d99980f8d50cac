//! The longest idle gaps, and what the host was doing in them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use wavetap_profile::{Catalog, GpuId, NameId, ProcessId, Span, Stretches};

use crate::host::{Source, Threads};

/// An interval in which a GPU ran neither a kernel nor a transfer.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct IdleGap {
    /// The GPU's key.
    pub gpu: String,
    /// The offset from the start of the profile.
    pub offset_ns: u64,
    pub duration_ns: u64,
    /// False if a finding says that GPU work is missing, since that work may have run in the gap.
    pub reliable: bool,
    /// Whether the profile has calls of a process that uses the GPU.
    pub has_calls: bool,
    /// The API function in which a thread that uses this GPU spent the most time, if it covers at
    /// least a tenth of the gap.
    pub call: Option<HostActivity>,
    /// The innermost range that covers at least half of the gap.
    pub range: Option<HostActivity>,
    /// For a gap of 1 ms or more, the most sampled source line of the thread whose launch ended it.
    pub source: Option<Source>,
    /// In a long profile, calls and ranges up to this long were not considered.
    pub ignored_below_ns: u64,
}

/// The API function or range that a host thread was in during a gap.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct HostActivity {
    pub name: String,
    /// How much of the gap the function or range covers.
    pub overlap_ns: u64,
}

/// An API call or a range.
#[derive(Clone, Copy)]
pub struct HostEvent {
    pub span: Span,
    pub process: ProcessId,
    pub thread: u32,
    pub name: NameId,
}

/// The longest host events. The gaps are known only after the scan, and the longest gaps are
/// explained by long events, so keeping these saves a second pass over the profile.
#[derive(Default)]
pub struct LongEvents {
    events: Vec<HostEvent>,
    /// Events up to this duration are dropped. All forks share the threshold, and it only rises
    /// towards the value that [`settle`](Self::settle) sets, so the result does not depend on
    /// thread timing.
    threshold: Arc<AtomicU64>,
}

impl LongEvents {
    const KEPT: usize = 1 << 16;

    pub fn fork(&self) -> Self {
        Self { events: Vec::new(), threshold: self.threshold.clone() }
    }

    pub fn merge(&mut self, later: Self) {
        later.events.into_iter().for_each(|event| self.add(event));
    }

    #[inline]
    pub fn add(&mut self, event: HostEvent) {
        if event.span.duration() > self.threshold() {
            self.events.push(event);
            if self.events.len() == 2 * Self::KEPT {
                self.keep_longest();
            }
        }
    }

    /// Call this after adding the last event.
    pub fn settle(&mut self) {
        if self.threshold() > 0 {
            self.keep_longest();
        }
    }

    pub fn events(&self) -> &[HostEvent] {
        &self.events
    }

    fn threshold(&self) -> u64 {
        self.threshold.load(Relaxed)
    }

    fn keep_longest(&mut self) {
        if self.events.len() > Self::KEPT {
            let by_falling_length = |event: &HostEvent| Reverse(event.span.duration());
            let (_, next, _) =
                self.events.select_nth_unstable_by_key(Self::KEPT, by_falling_length);
            self.threshold.fetch_max(next.span.duration(), Relaxed);
        }
        let threshold = self.threshold();
        self.events.retain(|event| event.span.duration() > threshold);
    }

    fn during(
        &self,
        gap: Span,
        is_user: impl Fn(ProcessId) -> bool,
    ) -> impl Iterator<Item = (&HostEvent, u64)> {
        let overlaps =
            self.events.iter().map(move |event| (event, event.span.intersection(gap).duration()));
        overlaps.filter(move |(event, overlap)| *overlap > 0 && is_user(event.process))
    }
}

/// A gap counts as idle only if all of it was recorded.
pub fn is_known_idle(gap: Span, recorded: &Stretches, paused: &Stretches) -> bool {
    (recorded.is_empty() || recorded.first_overlap(gap) == gap.duration())
        && paused.first_overlap(gap) == 0
}

/// Finds the longest gaps in the work of a GPU.
pub struct LongestGaps<'a> {
    count: usize,
    recorded: &'a Stretches,
    paused: &'a Stretches,
    busy_until: Option<i64>,
    /// Gaps up to this duration are too short to keep.
    threshold: u64,
    shortest_first: BinaryHeap<(Reverse<u64>, Span)>,
}

impl<'a> LongestGaps<'a> {
    pub fn new(count: usize, recorded: &'a Stretches, paused: &'a Stretches) -> Self {
        let threshold = if count == 0 { u64::MAX } else { 0 };
        Self {
            count,
            recorded,
            paused,
            busy_until: None,
            threshold,
            shortest_first: BinaryHeap::new(),
        }
    }

    /// Work must be added in order of start time.
    #[inline]
    pub fn add_work(&mut self, work: Span) {
        let gap = Span { start: self.busy_until.unwrap_or(work.start), end: work.start };
        self.busy_until = Some(gap.start.max(work.end));
        if gap.duration() > self.threshold {
            self.add_gap(gap);
        }
    }

    #[cold]
    fn add_gap(&mut self, gap: Span) {
        if !is_known_idle(gap, self.recorded, self.paused) {
            return;
        }
        self.shortest_first.push((Reverse(gap.duration()), gap));
        if self.shortest_first.len() > self.count {
            self.shortest_first.pop();
        }
        if let Some((Reverse(shortest), _)) = self.shortest_first.peek()
            && self.shortest_first.len() == self.count
        {
            self.threshold = *shortest;
        }
    }

    /// Returns the gaps, longest first.
    pub fn finish(self) -> Vec<Span> {
        self.shortest_first.into_sorted_vec().into_iter().map(|(_, gap)| gap).collect()
    }
}

/// The host events that are needed to explain gaps.
pub struct Host<'a> {
    pub catalog: &'a Catalog,
    pub calls: &'a LongEvents,
    pub ranges: &'a LongEvents,
    pub threads: &'a Threads,
    /// The start of the profile.
    pub origin: i64,
}

impl Host<'_> {
    /// `is_user` says whether a process uses the GPU.
    pub fn explain(
        &self,
        gpu: GpuId,
        gap: Span,
        is_user: impl Fn(ProcessId) -> bool,
        reliable: bool,
    ) -> IdleGap {
        let activity = |name: NameId, overlap_ns| HostActivity {
            name: self.catalog.names[name].to_owned(),
            overlap_ns,
        };
        let mut time_in_calls = BTreeMap::<_, u64>::new();
        for (call, overlap) in self.calls.during(gap, &is_user) {
            let time = time_in_calls.entry((call.process, call.thread, call.name)).or_default();
            *time = time.saturating_add(overlap).min(gap.duration());
        }
        let call = time_in_calls
            .into_iter()
            .max_by_key(|(_, time)| *time)
            .filter(|(_, time)| *time >= gap.duration() / 10);
        let covering =
            self.ranges.during(gap, &is_user).filter(|(_, overlap)| *overlap >= gap.duration() / 2);
        let range = covering
            .min_by_key(|(range, overlap)| (range.span.duration(), range.name, Reverse(*overlap)));
        IdleGap {
            gpu: self.catalog[gpu].key.clone(),
            offset_ns: Span { start: self.origin, end: gap.start }.duration(),
            duration_ns: gap.duration(),
            reliable,
            call: call.map(|((_, _, name), time)| activity(name, time)),
            range: range.map(|(range, overlap)| activity(range.name, overlap)),
            has_calls: self.catalog.processes().any(|(process, _)| {
                is_user(process) && self.threads.of(process).is_some_and(|it| it.calls.count() > 0)
            }),
            source: None,
            ignored_below_ns: self.calls.threshold().max(self.ranges.threshold()),
        }
    }
}
