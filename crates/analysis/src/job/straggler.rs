//! The rank that kept the others waiting, and what it did meanwhile.

use std::collections::BTreeMap;

use wavetap_profile::Span;
use wavetap_profile::units::duration;

use super::ranks::Member;
use super::{SlowKernel, Straggler, median};
use crate::summary::HostActivity;
use crate::summary::gaps::{Host, LongestGaps};
use crate::summary::pauses::Stretches;
use crate::summary::work::{Kind, busy};

/// A straggler is late by at least one part in this many of its span.
const PARTS_OF_SPAN: u64 = 20;
/// Without collectives, it computes at least one part in this many longer than the others.
const PARTS_OF_COMPUTE: u64 = 5;
/// How many of its longest gaps are looked into.
const GAPS: usize = 64;

pub fn find(members: &[Member<'_>], host: &Host<'_>) -> Option<Straggler> {
    let by_collectives = members.iter().any(|member| member.summary.late_ns.is_some());
    let figure = |it: &Member<'_>| {
        if by_collectives { it.summary.late_ns } else { Some(it.summary.compute_ns) }
    };
    let worst = members.iter().max_by_key(|member| figure(member))?;
    let others: Vec<_> =
        members.iter().filter(|it| !std::ptr::eq(*it, worst) && figure(it).is_some()).collect();
    let (own, usual) = (figure(worst)?, median(others.iter().filter_map(|it| figure(it)))?);
    let late_ns = if by_collectives { own } else { own - usual };
    let stands_out =
        if by_collectives { own / 2 >= usual } else { late_ns > usual / PARTS_OF_COMPUTE };
    if !stands_out || late_ns <= (worst.summary.span_ns - worst.summary.paused_ns) / PARTS_OF_SPAN {
        return None;
    }

    // The first collective brings the ranks together, so what came before it, such as the set-up of
    // the communicator, explains no wait but that one.
    let is_late_later = worst.delays.first.is_some_and(|(_, late)| late < late_ns / 2);
    let stretch = |it: &Member<'_>| {
        let together = it.delays.first.zip(it.delays.last_end).filter(|_| is_late_later);
        together.map(|((first, _), end)| Span { start: first.end, end })
    };
    let extra = |figure: &dyn Fn(&Member<'_>) -> i128| {
        let extra = figure(worst) - median(others.iter().map(|it| figure(it)))?;
        u64::try_from(extra).ok().filter(|extra| *extra >= late_ns / 3)
    };
    let kernel = extra(&|it| it.summary.compute_ns.into())
        .and_then(|_| slowest_kernel(worst, &others, host));
    let idle_ns =
        |it: &Member<'_>| stretch(it).map_or(it.summary.idle_ns, |span| idle_in(span, it, host));
    let idle = extra(&|it| idle_ns(it).into()).filter(|_| kernel.is_none());
    let start = extra(&|it| it.work.span.map_or(0, |span| span.start).into())
        .filter(|_| kernel.is_none() && !is_late_later);
    let (extra_idle_ns, late_start_ns) = if idle >= start { (idle, None) } else { (None, start) };
    let [call, range] =
        extra_idle_ns.map(|_| host_activity(worst, stretch(worst), host)).unwrap_or_default();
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
        sentence: String::new(),
    };
    straggler.sentence = sentence(&straggler, worst, host);
    Some(straggler)
}

fn busy_in(stretch: Option<Span>, member: &Member<'_>) -> impl Iterator<Item = Span> {
    let touches =
        move |work: &Span| stretch.is_none_or(|it| it.start <= work.end && work.start < it.end);
    busy(&[member.work], Kind::ALL).filter(touches)
}

fn idle_in(stretch: Span, member: &Member<'_>, host: &Host<'_>) -> u64 {
    let work = || busy_in(Some(stretch), member).map(|work| work.intersection(stretch));
    let paused = Stretches::paused(host.catalog, |process| process == member.process);
    let busy_ns = work().map(Span::duration).fold(0, u64::saturating_add);
    stretch.duration().saturating_sub(busy_ns).saturating_sub(paused.unknown_in(stretch, work()))
}

fn slowest_kernel(
    worst: &Member<'_>,
    others: &[&Member<'_>],
    host: &Host<'_>,
) -> Option<SlowKernel> {
    let computing = worst.work.kernels.iter().filter(|(_, (_, communicates))| !communicates);
    let compared = computing.filter_map(|(name, (tally, _))| {
        let elsewhere =
            others.iter().map(|it| it.work.kernels.get(name).map_or(0, |it| it.0.total));
        Some((*name, tally.total, median(elsewhere)?))
    });
    let (name, total_ns, usual_ns) =
        compared.max_by_key(|(name, own, usual)| (own.saturating_sub(*usual), *name))?;
    let name = host.catalog.names[name].to_owned();
    (total_ns > usual_ns).then_some(SlowKernel { name, total_ns, usual_ns })
}

/// The call and the range that cover most of its longest gaps, if a quarter or more.
fn host_activity(
    worst: &Member<'_>,
    stretch: Option<Span>,
    host: &Host<'_>,
) -> [Option<HostActivity>; 2] {
    let mut gaps = LongestGaps::new(GAPS, host.catalog);
    let paused = Stretches::paused(host.catalog, |process| process == worst.process);
    gaps.add(worst.gpu, busy_in(stretch, worst), &paused);
    let (mut times, mut whole) = (<[BTreeMap<String, u64>; 2]>::default(), 0_u64);
    for (gpu, gap) in gaps.finish() {
        let gap = host.explain(gpu, gap, &[worst.process].into_iter().collect(), true);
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
    let why = match (kernel, extra_idle_ns, late_start_ns) {
        (Some(SlowKernel { name, total_ns, usual_ns }), ..) => format!(
            "It spent {}, against their {}, in {name}",
            duration(*total_ns),
            duration(*usual_ns)
        ),
        (_, Some(idle), _) => {
            let call = call.as_ref().map(|call| format!(", with the host in {}", call.name));
            let range = range.as_ref().map(|range| format!(", in range \"{}\"", range.name));
            let place = call.unwrap_or_default() + &range.unwrap_or_default();
            format!("Its GPU was idle for {} longer than theirs{place}", duration(*idle))
        }
        (.., Some(start)) => format!("Its first GPU work began {} after theirs", duration(*start)),
        _ => "No one cause explains that".to_owned(),
    };
    format!("{who} on {}{of_host} {what}. {why}.", host.catalog[worst.gpu].label())
}
