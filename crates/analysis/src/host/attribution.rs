//! Attributes each gap in a GPU's work to what the host was doing.
//!
//! A gap ends when a kernel or transfer starts. If the call that launched it had returned before
//! the gap began, the host is not to blame. Otherwise the gap is divided among what the launching
//! thread did: other calls, the time between calls, and the launch itself.

use std::collections::BTreeMap;

use wavetap_profile::{Catalog, ProcessId, Span, Stretches};

use super::IdleKind;
use super::pool::{Blame, Pool};
use super::threads::{CallOrigin, Process, Purpose, Threads};
use crate::activity::{ByStart, Correlation, is_known_idle};

/// A shorter call counts as part of the host interval around it.
pub const SHORT_CALL_NS: u64 = 20_000;
/// A GPU's clock may lag by this much, so that work seems to start before its call.
pub const CLOCK_SLACK_NS: i64 = 200_000;
/// A gap of at least this length also gets its own entry in `long_gaps`.
const LONG_GAP_NS: u64 = 1_000_000;

/// The idle time of one GPU, before its stacks are resolved to source lines.
#[derive(Default)]
pub struct IdleTime {
    pub total_ns: u64,
    pub gaps: u64,
    /// Maps the start of each long gap to the stack that was sampled most in it.
    pub long_gaps: BTreeMap<i64, (ProcessId, u32)>,
    processes: Vec<(ProcessId, Sums)>,
}

#[derive(Default)]
struct Sums {
    queued_ns: u64,
    unknown_ns: u64,
    /// Indexed like [`Process::places`].
    places: Vec<(CallOrigin, AtPlace)>,
}

#[derive(Clone, Default)]
struct AtPlace {
    /// The time in the short calls from this place, and in the long calls.
    in_call_ns: [u64; 2],
    /// The time before those calls, in short intervals and in long intervals.
    before: [Pool; 2],
}

/// Attributes the gaps of one GPU. Work must be added in order of start time.
pub struct Attribution<'a> {
    recorded: &'a Stretches,
    paused: &'a Stretches,
    /// An interval known to be fully recorded, so that most gaps need no lookup.
    known_recorded: Span,
    busy_until: Option<i64>,
    hosts: Vec<Host<'a>>,
    idle: IdleTime,
}

/// A process, with a cursor into its calls.
struct Host<'a> {
    id: ProcessId,
    process: Option<(&'a Process, ByStart<'a, (u32, Correlation)>)>,
    /// The calls that may overlap the next gap, sorted by start time.
    near: Vec<(Span, usize, Correlation)>,
    /// The highest correlation id read so far.
    latest: Correlation,
    /// For each thread, the index of the first sample that may overlap the next gap.
    next_sample: Vec<usize>,
    sums: Sums,
}

impl<'a> Attribution<'a> {
    pub fn new(
        threads: &'a Threads,
        processes: impl Iterator<Item = ProcessId>,
        recorded: &'a Stretches,
        paused: &'a Stretches,
    ) -> Self {
        let host = |id| {
            let process = threads.of(id);
            let places =
                process.iter().flat_map(|it| &it.places).map(|it| (*it, AtPlace::default()));
            Host {
                id,
                process: process.map(|process| (process, process.calls())),
                near: Vec::new(),
                latest: Correlation::NONE,
                next_sample: vec![0; process.map_or(0, |process| process.threads.len())],
                sums: Sums { places: places.collect(), ..Sums::default() },
            }
        };
        let (hosts, idle) = (processes.map(host).collect(), IdleTime::default());
        Self {
            recorded,
            paused,
            known_recorded: Span { start: 0, end: 0 },
            busy_until: None,
            hosts,
            idle,
        }
    }

    /// `process` is an index into the processes that were passed to `new`.
    #[inline]
    pub fn add_work(&mut self, process: usize, work: Span, correlation: Correlation) {
        let gap = Span { start: self.busy_until.unwrap_or(work.start), end: work.start };
        self.busy_until = Some(gap.start.max(work.end));
        if gap.start < gap.end
            && (self.known_recorded.hull(gap) == self.known_recorded || self.is_recorded(gap))
        {
            self.idle.gaps += 1;
            self.idle.total_ns = self.idle.total_ns.saturating_add(gap.duration());
            let host = &mut self.hosts[process];
            if let Some(stack) = host.add_gap(gap, correlation) {
                self.idle.long_gaps.insert(gap.start, (host.id, stack));
            }
        }
    }

    #[cold]
    fn is_recorded(&mut self, gap: Span) -> bool {
        let reaches = |bits: &u32| Span { end: gap.end.saturating_add(1 << bits), ..gap };
        let ahead = [40, 30, 20].iter().map(reaches).chain([gap]);
        let known = ahead.into_iter().find(|span| is_known_idle(*span, self.recorded, self.paused));
        known.inspect(|span| self.known_recorded = *span).is_some()
    }

    pub fn finish(self) -> IdleTime {
        IdleTime {
            processes: self.hosts.into_iter().map(|it| (it.id, it.sums)).collect(),
            ..self.idle
        }
    }
}

impl Host<'_> {
    /// For a long gap, returns the stack that was sampled most.
    #[inline]
    fn add_gap(&mut self, gap: Span, work: Correlation) -> Option<u32> {
        let Some((process, calls)) = self.process.as_mut().filter(|_| work != Correlation::NONE)
        else {
            add(&mut self.sums.unknown_ns, gap);
            return None;
        };
        let process = *process;
        self.near.retain(|(span, ..)| span.end > gap.start);
        while let Some((span, (place, id))) = calls.peek()
            && (span.start < gap.end
                || span.start < gap.end.saturating_add(CLOCK_SLACK_NS) && !id.is_after(work))
        {
            calls.next();
            self.near.extend((span.end > gap.start).then_some((span, place as usize, id)));
            self.latest = if id.is_after(self.latest) { id } else { self.latest };
        }
        let Some(last) = self.near.iter().position(|(.., id)| *id == work) else {
            add(
                if work.is_after(self.latest) {
                    &mut self.sums.unknown_ns
                } else {
                    &mut self.sums.queued_ns
                },
                gap,
            );
            return None;
        };
        let (thread, mut rest) = (process.places[self.near[last].1].thread, gap);
        let mut sampled = (gap.duration() >= LONG_GAP_NS).then(BTreeMap::new);
        for index in 0..=last {
            let (call, at, _) = self.near[index];
            let (place, is_long) = (process.places[at], call.duration() >= SHORT_CALL_NS);
            if place.thread == thread
                && (is_long || index == last || place.purpose == Purpose::Launch)
            {
                self.add_stretch(
                    process,
                    at,
                    Span { end: call.start.min(rest.end), ..rest },
                    &mut sampled,
                );
                add(
                    &mut self.sums.places[at].1.in_call_ns[usize::from(is_long)],
                    call.intersection(rest),
                );
                rest.start = rest.start.max(call.end);
            }
        }
        add(&mut self.sums.queued_ns, rest);
        sampled?.into_iter().max_by_key(|(_, time)| *time).map(|(stack, _)| stack)
    }

    /// `stretch` leads up to a call from the place with index `at`.
    #[inline]
    fn add_stretch(
        &mut self,
        process: &Process,
        at: usize,
        stretch: Span,
        sampled: &mut Option<BTreeMap<u32, u64>>,
    ) {
        if stretch.end <= stretch.start {
            return;
        }
        let (place, sums) = &mut self.sums.places[at];
        let thread = process.witness(place);
        let (samples, next) = (&process.threads[thread].samples, &mut self.next_sample[thread]);
        while samples.get(*next).is_some_and(|sample| sample.end_ns <= stretch.start) {
            *next += 1;
        }
        let is_long = Pool::is_long(stretch, samples);
        let ranges = if is_long { &process.threads[place.thread].ranges[..] } else { &[] };
        sums.before[usize::from(is_long)].add(stretch, &samples[*next..], ranges, |stack, time| {
            sampled
                .iter_mut()
                .map(|all| all.entry(stack).or_default())
                .for_each(|sum| *sum = sum.saturating_add(time));
        });
    }
}

#[inline]
fn add(sum: &mut u64, span: Span) {
    *sum = sum.saturating_add(span.duration());
}

impl IdleTime {
    /// Calls `take` with each cause and its time. The times add up to the total.
    pub fn each_part(&self, catalog: &Catalog, mut take: impl FnMut(Blame, u64)) {
        let mut take = |blame, time| {
            if time > 0 {
                take(blame, time)
            }
        };
        for &(process, Sums { queued_ns, unknown_ns, ref places }) in &self.processes {
            let blame = |kind| Blame {
                process,
                kind,
                stack: None,
                is_before: false,
                call: None,
                range: None,
            };
            let launches = places.iter().filter(|(place, _)| place.purpose == Purpose::Launch);
            let launching_lines =
                launches.map(|(place, _)| catalog.stacks.source(process, place.stack)).collect();
            take(blame(IdleKind::Queued), queued_ns);
            take(blame(IdleKind::Unknown), unknown_ns);
            for (place, AtPlace { in_call_ns: [short_ns, long_ns], before: [short, long] }) in
                places
            {
                let launching = Blame { stack: place.stack, ..blame(IdleKind::Launching) };
                let in_call = |kind| Blame { kind, call: Some(place.name), ..launching };
                take(launching, *short_ns);
                let long_call = match place.purpose {
                    Purpose::Launch => launching,
                    Purpose::Communication | Purpose::OtherMpi => in_call(IdleKind::Mpi),
                    Purpose::Other => in_call(IdleKind::RuntimeCall),
                };
                take(long_call, *long_ns);
                short.divide(launching, &launching_lines, catalog, &mut take);
                long.divide(
                    Blame { kind: IdleKind::HostCode, is_before: true, ..launching },
                    &launching_lines,
                    catalog,
                    &mut take,
                );
            }
        }
    }
}
