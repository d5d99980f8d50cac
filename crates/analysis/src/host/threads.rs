//! The calls and samples of every thread, kept until the GPUs' idle gaps are known.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wavetap_profile::{Call, CallKind, Catalog, NameId, ProcessId, Span, ThreadSample};

use crate::activity::{ByStart, Correlation, Coverage, HostEvent, by_start, merge_maps};

/// Without stacks, ranges of at least this length are used to name what a thread was doing.
const SHORTEST_RANGE_NS: u64 = 200_000;

#[derive(Default)]
pub struct Threads(FxHashMap<ProcessId, Process>);

#[derive(Default)]
pub struct Process {
    /// The HIP or CUDA event of each call that has one.
    pub events: Vec<(Correlation, u64)>,
    /// The span of each call, with its site index and correlation id.
    pub calls: Coverage<(u32, Correlation)>,
    sites: IndexSet<Site, FxBuildHasher>,
    samples: BTreeMap<u32, Vec<ThreadSample>>,
    /// `settle` fills in `places`, `threads` and `main`. `places` is indexed like `sites`.
    pub places: Vec<CallOrigin>,
    pub threads: Vec<Thread>,
    /// The index of the main thread in `threads`, if that thread has samples.
    pub main: Option<usize>,
}

/// What the calls from one place in the program have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Site {
    thread: u32,
    name: NameId,
    kind: CallKind,
    stream: Option<u32>,
    stack: Option<u32>,
}

/// A call site, with the details that the catalog adds.
#[derive(Clone, Copy)]
pub struct CallOrigin {
    /// An index into [`Process::threads`].
    pub thread: usize,
    pub name: NameId,
    pub kind: CallKind,
    pub stream: Option<u32>,
    pub stack: Option<u32>,
    pub purpose: Purpose,
    pub has_source: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Launch,
    /// A call of MPI that exchanges data with other ranks, or waits for them.
    Communication,
    OtherMpi,
    Other,
}

#[derive(Default)]
pub struct Thread {
    pub id: u32,
    /// The samples and the ranges are each disjoint and sorted.
    pub samples: Vec<ThreadSample>,
    /// The innermost long range at each time.
    pub ranges: Vec<(Span, NameId)>,
}

impl Threads {
    pub fn add_calls(&mut self, rows: &[Call]) {
        for rows in rows.chunk_by(|a, b| a.process == b.process) {
            let process = self.0.entry(rows[0].process).or_default();
            let site = |&Call { thread, name, kind, stream, stack, .. }: &Call| Site {
                thread,
                name,
                kind,
                stream,
                stack,
            };
            for rows in rows.chunk_by(|a, b| site(a) == site(b)) {
                let index = process.sites.insert_full(site(&rows[0])).0 as u32;
                for &Call { start_ns: start, end_ns: end, correlation, event, .. } in rows {
                    let id = Correlation::of(correlation);
                    process.calls.add(Span { start, end }, (index, id));
                    process.events.extend(event.map(|event| (id, event)));
                }
            }
        }
    }

    pub fn add_samples(&mut self, rows: &[ThreadSample]) {
        for rows in rows.chunk_by(|a, b| (a.process, a.thread) == (b.process, b.thread)) {
            let process = self.0.entry(rows[0].process).or_default();
            process.samples.entry(rows[0].thread).or_default().extend(rows);
        }
    }

    pub fn merge(&mut self, later: Self) {
        merge_maps(&mut self.0, later.0, |own, mut later| {
            let indices: Vec<_> =
                later.sites.iter().map(|it| own.sites.insert_full(*it).0 as u32).collect();
            later.calls.change_values(|(site, _)| *site = indices[*site as usize]);
            own.calls.merge(later.calls);
            own.events.append(&mut later.events);
            later
                .samples
                .into_iter()
                .for_each(|(id, rows)| own.samples.entry(id).or_default().extend(rows));
        });
    }

    /// Call this after adding the last event. `ranges` are the profile's longest ranges.
    pub fn settle(&mut self, catalog: &Catalog, ranges: &[HostEvent]) {
        let mut by_thread = FxHashMap::<_, Vec<_>>::default();
        for range in ranges.iter().filter(|range| range.span.duration() >= SHORTEST_RANGE_NS) {
            by_thread
                .entry((range.process, range.thread))
                .or_default()
                .push((range.span, range.name));
        }
        self.0.par_iter_mut().for_each(|(id, process)| {
            process.settle(*id, catalog);
            for thread in &mut process.threads {
                thread.ranges = innermost(
                    by_thread.get(&(*id, thread.id)).cloned().unwrap_or_default(),
                    catalog,
                );
            }
        });
    }

    pub fn of(&self, process: ProcessId) -> Option<&Process> {
        self.0.get(&process)
    }
}

impl Process {
    fn settle(&mut self, id: ProcessId, catalog: &Catalog) {
        self.calls.sort();
        self.events.sort_unstable();
        self.sites.iter().for_each(|site| _ = self.samples.entry(site.thread).or_default());
        for (id, mut samples) in std::mem::take(&mut self.samples) {
            samples.sort_by_key(|sample| sample.start_ns);
            self.threads.push(Thread { id, samples, ranges: Vec::new() });
        }
        let index_of = |id| self.threads.binary_search_by_key(&id, |thread| thread.id).ok();
        self.main =
            catalog[id].pid.and_then(index_of).filter(|it| !self.threads[*it].samples.is_empty());
        let place = |&Site { thread, name, kind, stream, stack }: &Site| CallOrigin {
            thread: index_of(thread).unwrap_or(0),
            name,
            kind,
            stream,
            stack,
            purpose: Purpose::of(&catalog.names[name], kind),
            has_source: catalog.stacks.has_source(id, stack),
        };
        self.places = self.sites.iter().map(place).collect();
    }

    /// The index of the thread whose samples show what led up to a call. For a framework's worker
    /// thread this is the main thread, which requested the launch.
    #[inline]
    pub fn witness(&self, place: &CallOrigin) -> usize {
        let is_worker = !place.has_source || self.threads[place.thread].samples.is_empty();
        self.main.filter(|_| is_worker).unwrap_or(place.thread)
    }

    /// The calls by start time, each with its index in `places` and its correlation id.
    pub fn calls(&self) -> ByStart<'_, (u32, Correlation)> {
        by_start([&self.calls])
    }
}

impl Purpose {
    pub fn of(function: &str, kind: CallKind) -> Self {
        let is_apart =
            |name: &str| ["Init", "Finalize", "File_"].iter().any(|it| name.starts_with(it));
        match (function.strip_prefix("MPI_"), kind) {
            (Some(name), _) if is_apart(name) => Self::OtherMpi,
            (Some(_), _) => Self::Communication,
            (None, CallKind::Other) => Self::Other,
            (None, _) => Self::Launch,
        }
    }
}

/// The intervals in which each range is the innermost. Ranges nested in a PyTorch operator or in a
/// compiler's range are ignored, so that only what the program called counts.
fn innermost(mut ranges: Vec<(Span, NameId)>, catalog: &Catalog) -> Vec<(Span, NameId)> {
    ranges.sort_unstable_by_key(|(span, name)| (span.start, std::cmp::Reverse(span.end), *name));
    ranges.dedup_by(|inner, (outer, name)| {
        inner.0.end <= outer.end
            && (catalog.names[*name].starts_with("aten::") || super::compiles(Some(*name), catalog))
    });
    let (mut stretches, mut open, mut start) = (Vec::new(), Vec::<(Span, NameId)>::new(), i64::MIN);
    for next in ranges.into_iter().map(Some).chain([None]) {
        let until = next.map_or(i64::MAX, |(span, _)| span.start);
        while let Some(&(span, name)) = open.last() {
            let end = span.end.min(until);
            stretches.extend((start < end).then_some((Span { start, end }, name)));
            start = start.max(end);
            if span.end > until {
                break;
            }
            open.pop();
        }
        start = until;
        open.extend(next);
    }
    stretches
}
