//! The rank that kept the others waiting, and what it did meanwhile.

use std::collections::BTreeMap;

use rayon::prelude::*;
use wavetap_profile::units::duration;
use wavetap_profile::{Span, Stretches};
use wavetap_query::clocks::median;

use super::collectives::Delays;
use super::ranks::Member;
use super::{Seat, SlowKernel, Straggler};
use crate::activity::{Correlation, Host, HostActivity, Kind, LongestGaps};
use crate::host::{Attribution, Causes, IdleCause};

/// A straggler is late by more than 1 / this of its recorded time.
const PARTS_OF_SPAN: u64 = 20;
/// Without collectives, a straggler's compute time exceeds the median by more than 1 / this.
const PARTS_OF_COMPUTE: u64 = 5;
/// How many of the straggler's longest idle gaps are examined.
const GAPS: usize = 64;
/// The straggler's host activity is compared with that of this many other ranks.
const COMPARED: usize = 4;
/// The most source lines that a sentence names.
const PLACES: usize = 3;
/// With this many collectives, or launches of a kernel, a program has a steady state.
const REPEATS: u64 = 3;

impl Member<'_> {
    /// The first collective synchronises the ranks. So anything before it, such as setting up the
    /// communicator, cannot explain later waits.
    fn steady_state(&self) -> Option<Span> {
        let Delays { first, last_end, count, .. } = self.delays;
        let together = first.zip(last_end).filter(|_| count >= REPEATS);
        let of_kernels = together.map(|((first, _), end)| Span { start: first.end, end });
        of_kernels.into_iter().chain(self.mpi.and_then(|mpi| mpi.steady)).reduce(Span::hull)
    }

    /// How late the rank arrived at its collectives and messages, excluding the set-up.
    fn steady_late_ns(&self) -> Option<u64> {
        let Delays { first, count, late_ns, .. } = self.delays;
        let set_up = first.filter(|_| count >= REPEATS).map_or(0, |(_, late)| late);
        let late = late_ns.saturating_sub(set_up).saturating_add(self.mpi_late_ns.unwrap_or(0));
        self.summary.late_ns.map(|_| late)
    }

    fn compute_ns(&self) -> u64 {
        let Some(steady) = self.steady_state() else { return self.summary.compute_ns };
        let kernels = self.work.busy_with(Kind::Compute);
        kernels.map(|work| work.intersection(steady).duration()).fold(0, u64::saturating_add)
    }

    /// The GPU's idle time, excluding the time that the host waited in MPI.
    fn idle_ns(&self) -> u64 {
        let idle = self.steady_state().map_or(self.summary.idle_ns, |span| idle_in(span, self));
        idle.saturating_sub(self.mpi.and_then(|mpi| mpi.waits).map_or(0, |it| it.own_steady_ns))
    }

    fn idle_causes(&self, host: &Host<'_>) -> Causes {
        let (recorded, steady) = (Stretches::recorded(host.catalog, |_| true), self.steady_state());
        let mut idle = Attribution::new(
            host.threads,
            [self.process].into_iter(),
            &recorded,
            &self.work.pauses,
        );
        // A zero-length piece of work cuts off the gap that reaches back into the set-up.
        let opening = steady.map(|it| (Span { end: it.start, ..it }, Correlation::NONE));
        let work = self.work.work().filter(|(work, _)| {
            steady.is_none_or(|it| it.start <= work.end && work.start < it.end)
        });
        opening
            .into_iter()
            .chain(work)
            .for_each(|(work, correlation)| idle.add_work(0, work, correlation));
        let mut causes = Causes::default();
        causes.add(&idle.finish(), host.catalog);
        causes
    }
}

pub fn find(members: &[Member<'_>], host: &Host<'_>) -> Option<Straggler> {
    if members.iter().any(|member| member.summary.late_ns.is_some()) {
        // Ranks that meet only on the host need not wait for their GPUs, so none may be late.
        let by_compute = || {
            members.iter().all(|member| member.delays.count == 0).then_some(())?;
            standing_out(members, host, false).filter(|it| falls_behind(it, members))
        };
        return standing_out(members, host, true).or_else(by_compute);
    }
    // If ranks wait in MPI for an unknown time, compute time does not show which one is behind.
    members.iter().all(|member| member.mpi.is_none()).then(|| standing_out(members, host, false))?
}

/// Whether one kernel takes half of the rank's extra time, and its GPU ends last by as much.
fn falls_behind(straggler: &Straggler, members: &[Member<'_>]) -> bool {
    let Seat { process, gpu, .. } = &straggler.seat;
    let is_straggler =
        |it: &Member<'_>| it.summary.seat.process == *process && it.summary.seat.gpu == *gpu;
    let last_end = |is_own: bool| {
        let chosen = members.iter().filter(|it| is_straggler(it) == is_own);
        chosen.filter_map(|it| Some(it.work.span?.end)).max()
    };
    let lead = last_end(false).zip(last_end(true)).map(|(start, end)| Span { start, end });
    let in_kernel = straggler.kernel.as_ref().map(|it| it.total_ns - it.usual_ns);
    lead.map(Span::duration).min(in_kernel) >= Some(straggler.late_ns / 2)
}

/// The rank that is late at its collectives, or else the one that computes longest.
fn standing_out(
    members: &[Member<'_>],
    host: &Host<'_>,
    by_collectives: bool,
) -> Option<Straggler> {
    let figure = |it: &Member<'_>| {
        if by_collectives { it.steady_late_ns() } else { Some(it.summary.compute_ns) }
    };
    let worst = members.iter().max_by_key(|member| (figure(member), member.summary.compute_ns))?;
    let others: Vec<_> =
        members.iter().filter(|it| !std::ptr::eq(*it, worst) && figure(it).is_some()).collect();
    let (own, usual) = (figure(worst)?, median(others.iter().filter_map(|it| figure(it)))?);
    let late_ns = if by_collectives { own } else { own - usual };
    let stands_out =
        if by_collectives { own / 2 >= usual } else { late_ns > usual / PARTS_OF_COMPUTE };
    let steady = worst.steady_state();
    let recorded_in = |span: Span| span.duration().saturating_sub(worst.work.pauses.overlap(span));
    let recorded_ns = match steady {
        // The host's meetings may be over long before the GPU's work is.
        Some(span) if worst.delays.count == 0 => recorded_in(span).max(worst.summary.compute_ns),
        Some(span) => recorded_in(span),
        None => worst.summary.span_ns.saturating_sub(worst.summary.paused_ns),
    };
    if !stands_out || late_ns <= recorded_ns / PARTS_OF_SPAN {
        return None;
    }

    let extra = |figure: &(dyn Fn(&Member<'_>) -> i128 + Sync)| {
        let extra =
            figure(worst) - median(others.par_iter().map(|it| figure(it)).collect::<Vec<_>>())?;
        u64::try_from(extra).ok().filter(|extra| *extra >= late_ns / 3)
    };
    let computes_longer = !by_collectives || extra(&|it| it.compute_ns().into()).is_some();
    let kernel = computes_longer.then(|| slowest_kernel(worst, &others, host)).flatten();
    let idle = kernel.is_none().then(|| extra(&|it| it.idle_ns().into())).flatten();
    let start = extra(&|it| it.work.span.map_or(0, |span| span.start).into())
        .filter(|_| kernel.is_none() && steady.is_none());
    let (extra_idle_ns, late_start_ns) = if idle >= start { (idle, None) } else { (None, start) };
    let [call, range] =
        extra_idle_ns.map(|_| host_activity(worst, steady, host)).unwrap_or_default();
    let cause = extra_idle_ns.and_then(|extra| {
        let usual: Vec<_> =
            others.par_iter().take(COMPARED).map(|it| it.idle_causes(host)).collect();
        let cause = worst.idle_causes(host).greatest_excess(&usual, host.catalog);
        cause.filter(|cause| cause.idle_ns >= extra.min(late_ns) / 3)
    });
    let seat = worst.summary.seat.clone();
    let mut straggler = Straggler {
        seat,
        late_ns,
        by_collectives,
        kernel,
        extra_idle_ns,
        late_start_ns,
        call,
        range,
        cause,
        sentence: String::new(),
    };
    straggler.sentence = sentence(&straggler, worst, host);
    if by_collectives && others.iter().any(|it| it.summary.late_ns > worst.summary.late_ns) {
        straggler.sentence += " Another rank has more Late time, but from the first collective, \
                               which does not count because the ranks start at different times.";
    }
    Some(straggler)
}

fn busy_in(stretch: Option<Span>, member: &Member<'_>) -> impl Iterator<Item = Span> {
    let touches =
        move |work: &Span| stretch.is_none_or(|it| it.start <= work.end && work.start < it.end);
    member.work.busy().filter(touches)
}

fn idle_in(stretch: Span, member: &Member<'_>) -> u64 {
    let work = || busy_in(Some(stretch), member).map(|work| work.intersection(stretch));
    let paused = &member.work.pauses;
    let busy_ns = work().map(Span::duration).fold(0, u64::saturating_add);
    stretch.duration().saturating_sub(busy_ns).saturating_sub(paused.unknown_in(stretch, work()))
}

fn slowest_kernel(
    worst: &Member<'_>,
    others: &[&Member<'_>],
    host: &Host<'_>,
) -> Option<SlowKernel> {
    let fewest = worst.steady_state().map_or(0, |_| REPEATS);
    let computing =
        worst.kernels?.iter().filter(|(_, it)| !it.communicates && it.tally.count >= fewest);
    let compared = computing.filter_map(|(name, kernel)| {
        let elsewhere = others.iter().map(|it| Some(it.kernels?.get(name)?.tally.total));
        Some((*name, kernel.tally.total, median(elsewhere.map(|total| total.unwrap_or(0)))?))
    });
    let (name, total_ns, usual_ns) =
        compared.max_by_key(|(name, own, usual)| (own.saturating_sub(*usual), *name))?;
    let name = host.catalog.names[name].to_owned();
    (total_ns > usual_ns).then_some(SlowKernel { name, total_ns, usual_ns })
}

/// The call and the range that cover the most time in the rank's longest gaps. Each must cover at
/// least a quarter.
fn host_activity(
    worst: &Member<'_>,
    stretch: Option<Span>,
    host: &Host<'_>,
) -> [Option<HostActivity>; 2] {
    let recorded = Stretches::recorded(host.catalog, |_| true);
    let mut gaps = LongestGaps::new(GAPS, &recorded, &worst.work.pauses);
    busy_in(stretch, worst).for_each(|work| gaps.add_work(work));
    let (mut times, mut whole) = (<[BTreeMap<String, u64>; 2]>::default(), 0_u64);
    for gap in gaps.finish() {
        let gap = host.explain(worst.gpu, gap, |process| process == worst.process, true);
        whole = whole.saturating_add(gap.duration_ns);
        for (times, activity) in times.iter_mut().zip([gap.call, gap.range]) {
            if let Some(HostActivity { name, overlap_ns }) = activity {
                *times.entry(name).or_default() += overlap_ns;
            }
        }
    }
    times.map(|times| {
        let (name, overlap_ns) = times.into_iter().max_by_key(|(_, time)| *time)?;
        (overlap_ns >= whole / 4).then_some(HostActivity { name, overlap_ns })
    })
}

fn sentence(straggler: &Straggler, worst: &Member<'_>, host: &Host<'_>) -> String {
    let Straggler { seat, late_ns, kernel, extra_idle_ns, late_start_ns, call, range, .. } =
        straggler;
    let who = match seat.rank {
        Some(rank) => format!("Rank {rank}"),
        None => host.catalog[worst.process].label().replacen('p', "P", 1),
    };
    let of_host = seat.device.host.as_ref().map(|host| format!(" of {host}")).unwrap_or_default();
    let what = match straggler.by_collectives {
        true => format!("kept the others waiting for {}", duration(*late_ns)),
        false => format!("computed for {} longer than the others", duration(*late_ns)),
    };
    let why = match (kernel, extra_idle_ns.map(|idle| (idle, &straggler.cause)), late_start_ns) {
        (Some(SlowKernel { name, total_ns, usual_ns }), ..) => format!(
            "It spent {} in {name}, compared with {} on the others",
            duration(*total_ns),
            duration(*usual_ns)
        ),
        (_, Some((_, Some(cause @ IdleCause { source: Some(_), .. }))), _) => format!(
            "Its host spent {} longer than theirs {} {}",
            duration(cause.idle_ns),
            cause.activity(),
            cause.places(PLACES).join(" ")
        ),
        (_, Some((idle, _)), _) => {
            let call = call.as_ref().map(|call| format!(", with the host in {}", call.name));
            let range = range.as_ref().map(|range| format!(", in range \"{}\"", range.name));
            let place = call.unwrap_or_default() + &range.unwrap_or_default();
            format!("Its GPU was idle for {} longer than theirs{place}", duration(idle))
        }
        (.., Some(start)) => format!("Its first GPU work began {} after theirs", duration(*start)),
        _ => "No single cause explains the delay".to_owned(),
    };
    format!("{who} on {}{of_host} {what}. {why}.", host.catalog[worst.gpu].label())
}
