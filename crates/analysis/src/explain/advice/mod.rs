//! Each rule proposes changes to the graph, and a replay measures what they save.

mod allocation;
mod communication;
mod compilation;
mod host_work;
mod imbalance;
mod kernel;
pub mod launch_bound;
mod pageable_copy;
mod precision;
mod spills;
mod straggler;
mod sync;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;
use wavetap_profile::units::{duration, grouped};
use wavetap_profile::{Frame, NameId};

use super::activity::{Activity, What};
use super::graph::Effect;
use super::host_tasks::range_name;
use super::path::is_uneven;
use super::steady::{Change, Steady, Usage};
use super::{Advice, Saving};
use crate::host::Source;

type Rule = fn(&Steady<'_, '_>) -> Vec<Proposal>;

/// If two rules save about the same, the earlier one is listed first. The rules up to
/// `launch_bound` remove no useful work.
const RULES: [(&str, Rule); 12] = [
    ("straggler", straggler::propose),
    ("imbalance", imbalance::propose),
    ("pageable_copy", pageable_copy::propose),
    ("allocation", allocation::propose),
    ("compilation", compilation::propose),
    ("sync", sync::propose),
    ("launch_bound", launch_bound::propose),
    ("host_work", host_work::propose),
    ("communication", communication::propose),
    ("spills", spills::propose),
    ("precision", precision::propose),
    ("kernel", kernel::propose),
];

/// A saving below this share of the time, or below this total, is not worth changing the program.
const LEAST_SHARE: f64 = 0.03;
const LEAST_SAVING_NS: i64 = 1_000_000;
/// Less than this would be printed as 0%.
const NOTICEABLE_SHARE: f64 = 0.005;
/// Savings are about the same if they differ by less than one part in this many.
const PARTS_OF_SAVING: i64 = 10;
/// The most places in the program for which one rule proposes a change.
const PLACES: usize = 4;

pub struct Proposal {
    change: Change,
    /// A cap on the saving, for limits that the replay does not model.
    most_ns: Option<u64>,
    message: String,
    fix: &'static str,
    place: Culprit,
    /// Whether the advice concerns a single kernel, and so is given for any noticeable saving and
    /// even if the profile is incomplete.
    is_always_told: bool,
    /// Whether the advice suppresses other advice on the same line, unless the other saves much
    /// more.
    speaks_for_its_line: bool,
    /// Whether advice with neither a line nor a range may name the steps' range as its location.
    is_within_steps: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Culprit {
    line: Option<Frame>,
    range: Option<NameId>,
    kernel: Option<NameId>,
}

/// Returns the advice and its combined saving. `has_gaps` means that the profile lacks some waits
/// or work.
pub fn give(steady: &Steady<'_, '_>, has_gaps: bool) -> (Vec<Advice>, Option<Saving>) {
    let proposals = RULES.par_iter().enumerate().flat_map(|(rule, (_, propose))| {
        propose(steady).into_par_iter().map(move |proposal| (rule, proposal))
    });
    let proposals = proposals.filter(|(_, it)| it.is_always_told || !has_gaps);
    let mut all: Vec<_> =
        proposals.filter_map(|(rule, it)| Some((it.worth(steady)?, rule, it))).collect();
    // Only complete steps show that a kernel does not matter. A single run may be mostly set-up.
    let is_conclusive = steady.division.repeats && !has_gaps;
    all.retain(|(gain, ..)| {
        !is_conclusive || steady.saving(*gain).saving_share >= NOTICEABLE_SHARE
    });
    let speaker =
        all.iter().find(|(.., it)| it.speaks_for_its_line).map(|(gain, _, it)| (*gain, it.place));
    all.retain(|(gain, _, it)| {
        it.speaks_for_its_line
            || it.is_always_told
            || speaker
                .is_none_or(|(own, place)| place.line != it.place.line || *gain > own + own / 2)
    });
    all.sort_by_key(|(gain, rule, _)| (Reverse(*gain), *rule));
    for first in 0..all.len() {
        let least = all[first].0 - all[first].0 / PARTS_OF_SAVING;
        let next =
            (first..all.len()).take_while(|it| all[*it].0 >= least).min_by_key(|it| all[*it].1);
        all[first..=next.unwrap_or(first)].rotate_right(1);
        let most = all[first].0;
        all[first..].iter_mut().for_each(|(gain, ..)| *gain = most.min(*gain));
    }

    let together = (!all.is_empty()).then(|| {
        let gain = steady.gain(all.iter().map(|(.., it)| &it.change));
        // Time that a rule's cap removed from its own saving is not part of the combined saving
        // either.
        let limited =
            all.iter().filter_map(|(.., it)| Some((it.most_ns?.cast_signed(), &it.change)));
        let excess: i64 = limited.map(|(most, change)| (steady.gain([change]) - most).max(0)).sum();
        steady.saving((gain - excess).max(all[0].0))
    });
    let name = |name: Option<NameId>| name.map(|name| steady.catalog().names[name].to_owned());
    let advice = |(gain, rule, Proposal { message, fix, place, is_within_steps, .. }): (
        i64,
        usize,
        Proposal,
    )| Advice {
        code: RULES[rule].0.to_owned(),
        message,
        fix: fix.to_owned(),
        kernel: name(place.kernel),
        source: place.line.map(|line| Source::of(line, steady.catalog())),
        range: place.range.map(|range| range_name(range, steady.catalog())).or_else(|| {
            steady.division.range.clone().filter(|_| place.line.is_none() && is_within_steps)
        }),
        saving: steady.saving(gain),
    };
    (all.into_iter().map(advice).collect(), together)
}

impl Proposal {
    fn new(change: Change, place: Culprit, message: String, fix: &'static str) -> Self {
        Self {
            change,
            most_ns: None,
            message,
            fix,
            place,
            is_always_told: false,
            speaks_for_its_line: false,
            is_within_steps: true,
        }
    }

    /// The proposal's saving, or `None` if it is too small.
    fn worth(&self, steady: &Steady<'_, '_>) -> Option<i64> {
        if self.is_always_told {
            return Some(steady.gain([&self.change]).max(0));
        }
        let is_enough = |gain: &i64| {
            *gain >= LEAST_SAVING_NS && steady.saving(*gain).saving_share >= LEAST_SHARE
        };
        // Skip the replay if an upper bound is already too small. The bound is the time that the
        // critical path loses, and there is none if an edge of the path is removed.
        let most = steady.changed(&self.change).map(|(_, usage, effect)| match effect {
            Effect::Shorten(part) => usage.path_ns as f64 * part,
            Effect::Remove if usage.is_on_path => f64::INFINITY,
            Effect::Remove => 0.0,
        });
        is_enough(&(most.sum::<f64>().min(steady.total_ns as f64) as i64)).then_some(())?;
        Some(steady.gain([&self.change]).min(self.most_ns.map_or(i64::MAX, u64::cast_signed)))
            .filter(is_enough)
    }
}

impl Steady<'_, '_> {
    /// The line, operator and kernel with the most `weight` among the activities of a change.
    fn place_of(&self, change: &Change, weight: impl Fn(&Activity<'_>, Usage) -> u64) -> Culprit {
        let weighed =
            self.changed(change).map(|(activity, usage, _)| (activity, weight(activity, usage)));
        let weighed = Vec::from_iter(
            weighed
                .filter(|(_, weight)| *weight > 0)
                .map(|(it, weight)| (it, it.line(self.catalog()), weight)),
        );
        let line =
            heaviest(weighed.iter().map(|(_, line, weight)| (*line, *weight))).next().flatten();
        let there = weighed.iter().filter(|(_, own, _)| *own == line);
        let range = heaviest(there.clone().map(|(it, _, weight)| (it.operator(), *weight)))
            .next()
            .flatten();
        let kernels = there.filter_map(|(activity, _, weight)| match activity.what {
            What::Work { site, .. } => Some((site.kernel()?, *weight)),
            _ => None,
        });
        Culprit { line, range, kernel: heaviest(kernels).next() }
    }

    /// The count and time of the changed activities that `is_counted` selects, in the process that
    /// spends the most time on them.
    fn usage_of(&self, change: &Change, is_counted: impl Fn(&What<'_>) -> bool) -> Usage {
        let mut processes = BTreeMap::<_, Usage>::new();
        for (activity, usage, _) in
            self.changed(change).filter(|(activity, ..)| is_counted(&activity.what))
        {
            let sum = processes.entry(activity.process).or_default();
            (sum.count, sum.total_ns) =
                (sum.count + usage.count, sum.total_ns.saturating_add(usage.total_ns));
        }
        processes.into_values().max_by_key(|usage| usage.total_ns).unwrap_or_default()
    }

    /// `12 ms a step`. If a few steps take most of the time, a mean would describe none of them.
    fn time_in_step(&self, total_ns: u64) -> String {
        let steps = self.durations.len() as u64;
        match self.division.repeats {
            false => duration(total_ns),
            true if is_uneven(self.total_ns / steps, self.median_ns) => {
                format!("{} over the {} steps", duration(total_ns), grouped(steps))
            }
            true => format!("{} a step", duration(total_ns / steps)),
        }
    }

    /// `3 times a step`
    fn times_in_step(&self, count: u64) -> String {
        let times = |count: f64| match count.round() as u64 {
            1 => "once".to_owned(),
            2 => "twice".to_owned(),
            count => format!("{} times", grouped(count)),
        };
        match self.per_step(count) {
            _ if !self.division.repeats => times(count as f64),
            each if each < 0.9 => {
                format!("{} in {} steps", times(count as f64), self.durations.len())
            }
            each => times(each) + " a step",
        }
    }
}

/// The first [`PLACES`] keys, sorted by total weight, heaviest first.
fn heaviest<K: Ord>(weights: impl Iterator<Item = (K, u64)>) -> impl Iterator<Item = K> {
    let mut sums = BTreeMap::<_, u128>::new();
    weights.for_each(|(key, weight)| *sums.entry(key).or_default() += u128::from(weight));
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, sum)| Reverse(*sum));
    sums.into_iter().take(PLACES).map(|(key, _)| key)
}
