//! The rank that kept the others waiting, and what it did meanwhile.

use std::collections::BTreeMap;

use rayon::prelude::*;
use wavetap_profile::units::duration;
use wavetap_profile::{Span, Stretches};
use wavetap_query::clocks::median;

use super::ranks::Member;
use super::{SlowKernel, Straggler};
use crate::activity::{Host, HostActivity, LongestGaps};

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
    let extra = |figure: &(dyn Fn(&Member<'_>) -> i128 + Sync)| {
        let extra =
            figure(worst) - median(others.par_iter().map(|it| figure(it)).collect::<Vec<_>>())?;
        u64::try_from(extra).ok().filter(|extra| *extra >= late_ns / 3)
    };
    let kernel = extra(&|it| it.summary.compute_ns.into())
        .and_then(|_| slowest_kernel(worst, &others, host));
    let idle_ns =
        |it: &Member<'_>| stretch(it).map_or(it.summary.idle_ns, |span| idle_in(span, it));
    let idle = kernel.is_none().then(|| extra(&|it| idle_ns(it).into())).flatten();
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
    let computing = worst.kernels?.iter().filter(|(_, kernel)| !kernel.communicates);
    let compared = computing.filter_map(|(name, kernel)| {
        let elsewhere = others.iter().map(|it| Some(it.kernels?.get(name)?.tally.total));
        Some((*name, kernel.tally.total, median(elsewhere.map(|total| total.unwrap_or(0)))?))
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
