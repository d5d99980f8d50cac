//! One rank keeps the others waiting.

use std::collections::BTreeMap;

use wavetap_query::clocks::median;

use super::{Culprit, Proposal};
use crate::explain::activity::{Topic, What};
use crate::explain::graph::Effect;
use crate::explain::short_name;
use crate::explain::steady::Steady;

/// The proposed change caps each of the straggler's activities at the median of the other ranks.
pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    let catalog = steady.catalog();
    let seat = steady.evidence.straggler.map(|straggler| &straggler.seat);
    let Some((seat, slow)) = seat.and_then(|seat| Some((seat, catalog.process_id(&seat.process)?)))
    else {
        return Vec::new();
    };
    let mut times = BTreeMap::<_, BTreeMap<_, f64>>::new();
    for (activity, usage) in
        steady.all().filter(|(it, usage)| usage.count > 0 && !matches!(it.what, What::Wait(_)))
    {
        for (topic, share) in activity.topics(catalog) {
            *times.entry(activity.process).or_default().entry(topic).or_default() +=
                share * usage.total_ns as f64;
        }
    }
    let own = times.remove(&slow).unwrap_or_default();
    let excess = |(topic, ns): (&Topic, &f64)| {
        let usual =
            median(times.values().map(|others| others.get(topic).map_or(0, |ns| *ns as u64)))?;
        Some((*topic, ns - usual as f64)).filter(|(_, excess)| *excess > 0.0)
    };
    let excess = BTreeMap::from_iter(own.iter().filter_map(excess));
    let Some((&topic, &most)) = excess.iter().max_by(|a, b| a.1.total_cmp(b.1)) else {
        return Vec::new();
    };
    let change = steady.change(|activity, _| {
        let topics = (activity.process == slow).then(|| activity.topics(catalog))?.into_iter();
        let parts =
            topics.filter_map(|(topic, share)| Some(share * excess.get(&topic)? / own[&topic]));
        parts.reduce(|a, b| a + b).map(Effect::Shorten)
    });
    let place = match topic {
        Topic::Host(task) => Culprit { line: task.line, range: task.range, kernel: None },
        _ => steady.place_of(&change, |it, usage| {
            if it.topics(catalog)[..] == [(topic, 1.0)] { usage.total_ns } else { 0 }
        }),
    };
    let message = format!(
        "The other ranks wait for {}, which spends {} longer than they do in {}",
        seat.rank.map_or(catalog[slow].label(), |rank| format!("rank {rank}")),
        steady.time_in_step(most as u64),
        short_name(&topic.cause(0, catalog).name),
    );
    let count_in = |is_own: bool| {
        let mut counts = BTreeMap::<_, u64>::new();
        for (activity, usage) in steady.all().filter(|(it, _)| (it.process == slow) == is_own) {
            if matches!(activity.what, What::Work { site, .. } if Topic::of_work(site) == topic) {
                *counts.entry(activity.process).or_default() += usage.count;
            }
        }
        median(counts.into_values()).unwrap_or(0)
    };
    let fix = match topic {
        Topic::Kernel(_) if count_in(true) > count_in(false) * 5 / 4 => {
            "It launches this kernel more often. Balance the launches across the ranks"
        }
        Topic::Kernel(_) => "Balance this work across the ranks, or check that GPU's clock speed",
        _ => "Balance this work across the ranks, or move it out of the step",
    };
    vec![Proposal { speaks_for_its_line: true, ..Proposal::new(change, place, message, fix) }]
}
