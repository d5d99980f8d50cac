//! The events that are explained: all of a short profile, and the middle of a long one.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use wavetap_profile::{Catalog, GpuId, ProcessId, Span, Stretches};

use super::role::Role;
use super::{Capture, Evidence};
use crate::activity::{Correlation, Coverage, Kind, Share, WorkSite, by_start};
use crate::host::{CallOrigin, Process, SHORT_CALL_NS};

/// An excerpt has about `EVENTS` events. To hold whole steps of a large job, it may grow to
/// `EVENTS_OF_PROCESS` for each process, up to 1 / `PARTS_OF_PROFILE` of all events.
const EVENTS: usize = 250_000;
const EVENTS_OF_PROCESS: usize = 30_000;
const PARTS_OF_PROFILE: usize = 16;
/// At least `POLLS` consecutive queries, each within `POLL_PERIOD_NS` of the last, count as a wait.
const POLLS: u32 = 4;
const POLL_PERIOD_NS: u64 = 1_500_000;
/// Within these limits, sums and differences of times cannot overflow.
const ALL_TIME: Span = Span { start: -1 << 62, end: 1 << 62 };
pub const LONGEST_NS: u64 = 1 << 50;

pub struct Excerpt<'a> {
    pub span: Span,
    /// Whether events before and after the excerpt were left out.
    pub is_cut: bool,
    pub capture: Option<Capture>,
    /// The first part is the main process: the one with the most work.
    pub parts: Vec<Part<'a>>,
}

/// The calls and GPU work of one process.
pub struct Part<'a> {
    pub process: ProcessId,
    pub host: Option<&'a Process>,
    /// The calls that affect ordering, sorted by start time. None is nested in another call of its
    /// thread.
    pub calls: Vec<Call>,
    /// Sorted by start time.
    pub work: Vec<Work>,
    pub sites: Vec<(GpuId, &'a WorkSite)>,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub span: Span,
    pub id: Correlation,
    pub role: Role,
    /// Indices into the `places` and `threads` of the call's process.
    pub place: u32,
    pub thread: u32,
}

#[derive(Clone, Copy)]
pub struct Work {
    pub span: Span,
    /// The start of the launching call or, if that call is unknown, of the work itself. `i64::MIN`
    /// if the work was launched before the excerpt.
    pub launched: i64,
    /// Indices into the `sites` and `calls` of the work's part.
    pub site: u32,
    pub call: Option<u32>,
}

type Shares<'a> = Vec<(GpuId, &'a Share)>;

impl<'a> Excerpt<'a> {
    /// `None` if there is no timed work.
    pub fn of(evidence: &Evidence<'a>) -> Option<Self> {
        let mut processes = BTreeMap::<_, Shares<'a>>::new();
        for &(gpu, activity) in evidence.gpus {
            for (process, share) in activity.shares.iter().filter(|(_, share)| share.span.is_some())
            {
                processes.entry(*process).or_default().push((gpu, share));
            }
        }
        let work = |shares: &Shares<'a>| coverages(shares).map(Coverage::count).sum::<usize>();
        // Ranks differ by a few launches, so among the busiest take the lowest, which people look
        // at first. A rank that runs ahead of another does not set the job's pace.
        let most = processes.values().map(work).max()?;
        let busiest = processes.iter().filter(|(_, shares)| work(shares) >= most - most / 20);
        let (_, slowest) = busiest.clone().max_by_key(|(_, shares)| compute_ns(shares))?;
        let (&main, shares) = busiest
            .filter(|(_, shares)| !runs_ahead(shares, slowest))
            .min_by_key(|(id, _)| (evidence.catalog[**id].rank, &evidence.catalog[**id].key))?;

        let calls =
            processes.keys().filter_map(|id| evidence.threads.of(*id)).map(|it| it.calls.count());
        let all = processes.values().map(work).chain(calls).sum::<usize>();
        let wanted = EVENTS.max((all / PARTS_OF_PROFILE).min(EVENTS_OF_PROCESS * processes.len()));
        // How many of the main process's kernels and transfers fit in an excerpt of that size.
        let room = (work(shares) as f64 * wanted as f64 / all as f64) as usize;
        let (capture, count, choice) =
            busiest_capture(main, shares, evidence).unwrap_or((ALL_TIME, work(shares), None));
        let middle = (count > room).then(|| {
            let mut starts = by_start(coverages(shares))
                .map(|(_, span, _)| span.start)
                .filter(|it| *it >= capture.start);
            let start = starts.nth((count - room) / 2).unwrap_or(capture.start);
            Span { start, end: starts.nth(room).unwrap_or(capture.end) }.intersection(capture)
        });
        let span = middle.unwrap_or(capture);

        let part = |(id, shares): (&ProcessId, &Shares<'a>)| Part::new(*id, shares, span, evidence);
        let mut parts: Vec<_> =
            processes.par_iter().map(part).filter(|it| !it.work.is_empty()).collect();
        parts.sort_by_key(|part| part.process != main);
        let spans = parts.iter().flat_map(|it| {
            it.work.iter().map(|it| it.span).chain(it.calls.iter().map(|it| it.span))
        });
        let is_sane = spans.reduce(Span::hull)?.duration() < LONGEST_NS;
        is_sane.then_some(Self { span, is_cut: middle.is_some(), capture: choice, parts })
    }
}

/// The time in which the process's busiest GPU computes.
fn compute_ns(shares: &Shares<'_>) -> u64 {
    shares.iter().map(|(_, it)| it.by_kind[Kind::Compute as usize].ns).max().unwrap_or(0)
}

/// Whether `other` computes 20% longer, and ends later by at least half the difference.
fn runs_ahead(own: &Shares<'_>, other: &Shares<'_>) -> bool {
    let end = |shares: &Shares<'_>| shares.iter().filter_map(|(_, it)| Some(it.span?.end)).max();
    let lead_ns = end(own).zip(end(other)).map_or(0, |(start, end)| Span { start, end }.duration());
    let excess_ns = compute_ns(other).saturating_sub(compute_ns(own));
    excess_ns > compute_ns(own) / 5 && lead_ns >= excess_ns / 2
}

fn coverages<'a>(shares: &Shares<'a>) -> impl Iterator<Item = &'a Coverage<(Correlation, u32)>> {
    shares.iter().flat_map(|&(_, share)| &share.covered)
}

/// For a process with several captures, picks the one with the most work. Returns the span from its
/// start to the start of the next capture, its number of kernels and transfers, and which capture
/// it is if others have work too.
fn busiest_capture(
    process: ProcessId,
    shares: &Shares<'_>,
    evidence: &Evidence<'_>,
) -> Option<(Span, usize, Option<Capture>)> {
    let recorded =
        Vec::from_iter(Stretches::recorded(evidence.catalog, |it| it == process).spans());
    let mut counts = vec![0; Some(recorded.len()).filter(|count| *count > 1)?];
    for (span, _) in coverages(shares).flat_map(|it| it.starting_in(ALL_TIME)) {
        counts
            [recorded.partition_point(|capture| capture.start <= span.start).saturating_sub(1)] +=
            1;
    }
    let (index, count) = counts.iter().copied().enumerate().max_by_key(|(_, count)| *count)?;
    let other = (0..counts.len()).rfind(|it| *it != index && counts[*it] > 0);
    let offset = |time| Span { start: evidence.origin, end: time }.duration();
    let choice = other.map(|other| Capture {
        number: index as u64 + 1,
        count: counts.len() as u64,
        other_ns: [recorded[other].start, recorded[other].end].map(offset),
    });
    let start = if index == 0 { ALL_TIME.start } else { recorded[index].start };
    let end = recorded.get(index + 1).map_or(ALL_TIME.end, |next| next.start.saturating_sub(1));
    Some((Span { start, end }.intersection(ALL_TIME), count, choice))
}

impl<'a> Part<'a> {
    fn new(process: ProcessId, shares: &Shares<'a>, span: Span, evidence: &Evidence<'a>) -> Self {
        let (mut sites, mut work) = (Vec::new(), Vec::new());
        for &(gpu, share) in shares {
            let first = sites.len() as u32;
            sites.extend(share.sites.keys().map(|site| (gpu, site)));
            let pieces = share.covered.iter().flat_map(|it| it.starting_in(span));
            work.extend(pieces.map(|(span, (id, site))| (span, id, first + site)));
        }
        work.sort_by_key(|(span, id, site)| (*span, *id, sites[*site as usize].1.stream));
        let mut launches: FxHashMap<_, _> = work.iter().map(|(_, id, _)| (*id, None)).collect();
        launches.remove(&Correlation::NONE);
        let host = evidence.threads.of(process);
        let calls =
            host.map(|host| calls_in(span, host, &launches, evidence.catalog)).unwrap_or_default();
        let calls = outermost(calls, &mut launches);
        let first_id = calls.iter().map(|call| call.id).find(|id| *id != Correlation::NONE);
        let tie = |(span, id, site): (Span, Correlation, u32)| {
            let call: Option<u32> = launches.get(&id).copied().flatten();
            let is_from_before =
                id != Correlation::NONE && first_id.is_some_and(|first| first.is_after(id));
            let untied = if is_from_before { i64::MIN } else { span.start };
            Work {
                span,
                launched: call.map_or(untied, |call| calls[call as usize].span.start),
                site,
                call,
            }
        };
        let mut work = Vec::from_iter(work.into_iter().map(tie));
        // If no work matches a call, the correlation ids say nothing about launch times.
        if work.iter().all(|work| work.call.is_none()) {
            work.iter_mut().for_each(|work| work.launched = work.span.start);
        }
        Self { process, host, calls, work, sites }
    }

    pub fn place(&self, index: u32) -> Option<&'a CallOrigin> {
        self.host?.places.get(index as usize)
    }

    pub fn site(&self, work: &Work) -> &'a WorkSite {
        self.sites[work.site as usize].1
    }
}

/// For each correlation id of the work, the index of the call that launched it.
type Launches = FxHashMap<Correlation, Option<u32>>;

/// The calls that start in `span`. Leaves out short calls that do not affect ordering, and threads
/// that neither launch GPU work nor communicate.
fn calls_in(span: Span, host: &Process, launches: &Launches, catalog: &Catalog) -> Vec<Call> {
    let roles =
        Vec::from_iter(host.places.iter().map(|it| Role::of(&catalog.names[it.name], it.kind)));
    let mut all = Vec::from_iter(host.calls.starting_in(span));
    all.sort_by_key(|(span, (_, id))| (span.start, std::cmp::Reverse(span.end), *id));
    // Each call, with the number of polls merged into it. A count of 0 drops the call.
    let mut calls = Vec::<(Call, u32)>::new();
    let (mut last, mut takes_part) =
        (vec![None::<usize>; host.threads.len()], vec![false; host.threads.len()]);
    for (span, (place, id)) in all {
        let (thread, gives_work) = (host.places[place as usize].thread, launches.contains_key(&id));
        let role = match roles[place as usize] {
            Role::Other if gives_work => Role::Launch,
            Role::Other if span.duration() < SHORT_CALL_NS => continue,
            role => role,
        };
        takes_part[thread] |= gives_work || role == Role::Mpi;
        if let Some((before, count)) = last[thread].map(|index| &mut calls[index]) {
            let pause = Span { start: before.span.end, end: span.start }.duration();
            if matches!(role, Role::Poll(_)) && before.place == place && pause < POLL_PERIOD_NS {
                (before.span.end, before.id, *count) = (span.end, id, *count + 1);
                continue;
            }
            // A library call is replaced by the runtime calls nested in it.
            if before.role == Role::Other && role != Role::Other && span.start < before.span.end {
                *count = 0;
            }
        }
        last[thread] = Some(calls.len());
        calls.push((Call { span, id, role, place, thread: thread as u32 }, 1));
    }
    let counts = |(call, count): &(Call, u32)| match call.role {
        Role::Poll(_) => *count >= POLLS && call.span.duration() >= SHORT_CALL_NS,
        _ => *count > 0,
    };
    calls
        .into_iter()
        .filter(|it| counts(it) && takes_part[it.0.thread as usize])
        .map(|(call, _)| call)
        .collect()
}

/// Drops nested calls, and assigns their work to the outermost call.
fn outermost(all: Vec<Call>, launches: &mut Launches) -> Vec<Call> {
    let (mut calls, mut last) = (Vec::<Call>::with_capacity(all.len()), FxHashMap::default());
    for call in all {
        let outer = last
            .get(&call.thread)
            .filter(|index: &&usize| call.span.start < calls[**index].span.end);
        let index = outer.copied().unwrap_or_else(|| {
            calls.push(call);
            calls.len() - 1
        });
        last.insert(call.thread, index);
        if let Some(launch) = launches.get_mut(&call.id) {
            launch.get_or_insert(index as u32);
        }
    }
    calls
}
