//! Finds a program's repeating unit, from its ranges or else from its launches.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::Span;
use wavetap_query::clocks::median;

use super::Evidence;
use super::activity::Topic;
use super::excerpt::{Excerpt, LONGEST_NS, Part, Work};
use crate::summary::fold_numbered;

/// Steps are alike if their launch counts differ by at most 1 / this of the usual count.
const PARTS_OF_STEP: usize = 8;
/// A period is a candidate only if it has at least 1 / this as many signs as the best-supported
/// one.
const PARTS_OF_SIGNS: usize = 10;
/// A pause between launches is a sign if it exceeds both `PAUSE_NS` and `PAUSE_FACTOR` times the
/// median pause.
const PAUSE_NS: i64 = 200_000;
const PAUSE_FACTOR: i64 = 20;

pub struct Division {
    /// When each step begins on the main process's host, followed by the end of the last step.
    pub boundaries: Vec<i64>,
    pub range: Option<String>,
    pub repeats: bool,
    /// For each step, whether its launch count is close to the median.
    pub is_usual: Vec<bool>,
}

impl Division {
    /// When the host was in the steps from index `first` on.
    pub fn host_time(&self, first: usize) -> Range<i64> {
        self.boundaries[first]..self.boundaries[self.boundaries.len() - 1]
    }
}

/// The sorted launch times of the work in which steps are looked for.
struct Launches(Vec<i64>);

/// An event that happens once per period, and so may mark the steps.
struct Sign {
    times: Vec<i64>,
    /// The median number of launches between occurrences.
    period: usize,
    /// The number of periods with about that many launches.
    regular: usize,
}

pub fn divide(excerpt: &Excerpt<'_>, evidence: &Evidence<'_>) -> Division {
    let main = &excerpt.parts[0];
    let launched = || main.work.iter().filter(|it| it.launched != i64::MIN);
    let start = main.work[0].span.start;
    let whole = vec![
        launched().map(|it| it.launched).min().unwrap_or(start),
        launched().map(|it| it.launched).max().map_or(start, |last| last + 1),
    ];
    let ignored = threads_of_other_gpus(main);
    let work = Vec::from_iter(launched().filter(|work| {
        work.call.is_none_or(|call| !ignored.contains(&main.calls[call as usize].thread))
    }));
    let mut launches = Launches(work.iter().map(|it| it.launched).collect());
    launches.0.sort_unstable();

    // A damaged file may have ranges and samples at any time.
    let near = |time: i64| time.clamp(whole[0] - LONGEST_NS as i64, whole[1] + LONGEST_NS as i64);
    let operators = main.sites.iter().filter_map(|(_, site)| site.caller.operator);
    let operators = FxHashSet::from_iter(operators.map(|name| &evidence.catalog.names[name]));
    let ranges = evidence.ranges.starting_in(main.process, excerpt.span);
    let named = ranges.into_iter().map(|(name, spans)| (&evidence.catalog.names[name], spans));
    let ranges = fold_numbered(named, |spans| spans.len() > 1)
        .into_iter()
        .map(|(name, spans)| (name, outermost(spans.concat())));
    let ranges = Vec::from_iter(ranges);

    let starts = ranges.iter().map(|(_, spans)| spans.iter().map(|span| span.start).collect());
    let signs = signs(main, &work, &ignored, excerpt.span, &launches);
    let mut all = Vec::from_iter(starts.chain(signs));
    all.iter_mut().flatten().for_each(|time| *time = near(*time));
    let sign = launches.best_sign(all).filter(|_| has_repeated_work(main));
    let own =
        ranges.iter().filter(|(name, _)| !name.contains("::") && !operators.contains(&**name));
    let marked = own.filter_map(|(name, spans)| {
        Some((launches.fitness(name, spans, sign.as_ref())?, name, spans))
    });
    let (mut boundaries, range) = match (marked.max_by_key(|(fitness, ..)| *fitness), sign) {
        (Some((_, name, spans)), _) => {
            let starts = spans.iter().map(|span| span.start);
            (
                Vec::from_iter(starts.chain(spans.last().map(|last| last.end)).map(near)),
                Some(name.to_string()),
            )
        }
        (None, sign) => (sign.map(|sign| sign.times).unwrap_or_default(), None),
    };
    if excerpt.is_cut && boundaries.len() > 3 {
        boundaries = boundaries[1..boundaries.len() - 1].to_vec();
    }
    if boundaries.len() < 2 {
        return Division { boundaries: whole, range: None, repeats: false, is_usual: vec![true] };
    }
    let counts = launches.between(&boundaries);
    let usual = median(counts.iter().copied()).unwrap_or(0);
    let mut is_usual = Vec::from_iter(counts.iter().map(|count| are_alike(*count, usual)));
    // Drop the last step if the recording or the program stopped partway through it.
    if is_usual.len() > 1 && counts.last() < Some(&usual) && is_usual.pop_if(|it| !*it).is_some() {
        boundaries.pop();
    }
    Division { boundaries, range, repeats: true, is_usual }
}

/// The threads that launch only on other GPUs than the busiest, and keep step with its threads.
/// Their launches interleave with that GPU's differently in each step, which would hide the period.
fn threads_of_other_gpus(part: &Part<'_>) -> FxHashSet<u32> {
    let (mut times, mut launchers) = (BTreeMap::<_, u64>::new(), FxHashSet::default());
    for work in &part.work {
        let Some(call) = work.call else { continue };
        let gpu = part.sites[work.site as usize].0;
        let time = times.entry(gpu).or_default();
        *time = time.saturating_add(work.span.duration());
        launchers.insert((gpu, part.calls[call as usize].thread));
    }
    let Some((busiest, _)) = times.into_iter().max_by_key(|(_, time)| *time) else {
        return FxHashSet::default();
    };
    let mut waits = BTreeMap::<_, Vec<_>>::new();
    for call in part.calls.iter().filter(|call| call.role.blocks()) {
        waits.entry(call.thread).or_default().push(call.span.end);
    }
    let (own, others): (Vec<_>, Vec<_>) =
        waits.into_iter().partition(|(thread, _)| launchers.contains(&(busiest, *thread)));
    let Some((_, pace)) = own.iter().max_by_key(|(_, ends)| ends.len()) else {
        return FxHashSet::default();
    };
    others
        .into_iter()
        .filter(|(_, ends)| keeps_step(ends, pace))
        .map(|(thread, _)| thread)
        .collect()
}

/// Whether two threads, whose waits end at these times, wait equally often and stop together. They
/// may differ by one wait at either end of the excerpt.
fn keeps_step(ends: &[i64], pace: &[i64]) -> bool {
    let ([.., last], [.., near_the_end, _, _]) = (ends, pace) else { return false };
    let after_the_pace = ends.iter().filter(|end| Some(*end) > pace.last()).count();
    ends.len().abs_diff(pace.len()) <= 2 && last > near_the_end && after_the_pace <= 2
}

/// Whether any kernel, or any kind of copy, runs often enough to make two whole periods.
fn has_repeated_work(part: &Part<'_>) -> bool {
    let mut counts = FxHashMap::<_, u8>::default();
    part.work.iter().any(|work| {
        let count = counts.entry(Topic::of_work(part.site(work))).or_default();
        *count += 1;
        *count > 2
    })
}

fn are_alike(count: usize, usual: usize) -> bool {
    count.abs_diff(usual) <= usual / PARTS_OF_STEP
}

fn outermost(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable_by_key(|span| (span.start, Reverse(span.end)));
    spans.dedup_by(|inner, outer| inner.start < outer.end);
    spans
}

/// The timestamps of each candidate sign: each work site, each call site, each traced stack, and
/// the long pauses.
fn signs(
    part: &Part<'_>,
    work: &[&Work],
    ignored_threads: &FxHashSet<u32>,
    span: Span,
    launches: &Launches,
) -> Vec<Vec<i64>> {
    let mut all = FxHashMap::<_, Vec<_>>::default();
    let mut add = |key: (u8, u32), time| all.entry(key).or_default().push(time);
    work.iter().for_each(|it| add((0, it.site), it.launched));
    let calls = part.calls.iter().filter(|call| !ignored_threads.contains(&call.thread));
    calls.for_each(|call| add((1, call.place), call.span.start));
    let samples =
        part.host.iter().flat_map(|host| &host.threads).flat_map(|thread| &thread.samples);
    for sample in
        samples.filter(|it| it.samples.is_none() && (span.start..span.end).contains(&it.start_ns))
    {
        add((2, sample.stack.unwrap_or(0)), sample.start_ns);
    }
    let pauses = || launches.0.windows(2).map(|pair| (pair[1] - pair[0], pair[1]));
    let usual = median(pauses().map(|(length, _)| length)).unwrap_or(0);
    let long = || pauses().filter(|(length, _)| *length > PAUSE_NS.max(PAUSE_FACTOR * usual));
    // A profiler also causes occasional pauses, but not for a tenth of the time.
    if long().map(|it| it.0).sum::<i64>() > pauses().map(|it| it.0).sum::<i64>() / 10 {
        long().for_each(|(_, end)| add((3, 0), end));
    }
    all.into_values().collect()
}

impl Launches {
    fn before(&self, time: i64) -> usize {
        self.0.partition_point(|launch| *launch < time)
    }

    fn between(&self, times: &[i64]) -> Vec<usize> {
        let counts = Vec::from_iter(times.iter().map(|time| self.before(*time)));
        counts.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect()
    }

    /// `None` unless most periods are alike, and together hold at least a quarter of all launches.
    fn sign(&self, mut times: Vec<i64>) -> Option<Sign> {
        times.sort_unstable();
        times.dedup_by_key(|time| self.before(*time));
        let counts = self.between(&times);
        let period = median(counts.iter().copied())?;
        let regular = counts.iter().filter(|count| are_alike(**count, period)).count();
        let is_regular =
            regular >= 2 && 2 * regular > counts.len() && 4 * regular * period >= self.0.len();
        is_regular.then_some(Sign { times, period, regular })
    }

    /// Prefers the longest period, because a step contains its layers. Periods with few signs are
    /// ignored, such as that of a log line in every tenth step.
    fn best_sign(&self, all: Vec<Vec<i64>>) -> Option<Sign> {
        let mut signs: Vec<_> = all.into_par_iter().filter_map(|times| self.sign(times)).collect();
        signs.sort_unstable_by_key(|sign| Reverse(sign.period));
        let mut periods = Vec::<Vec<Sign>>::new();
        for sign in signs {
            match periods.last_mut().filter(|last| are_alike(sign.period, last[0].period)) {
                Some(last) => last.push(sign),
                None => periods.push(vec![sign]),
            }
        }
        let most = periods.iter().map(Vec::len).max()?;
        periods.retain(|signs| signs.len() * PARTS_OF_SIGNS >= most);
        let best = |signs: Vec<Sign>| {
            signs.into_iter().max_by(|a, b| (a.regular, &b.times).cmp(&(b.regular, &a.times)))
        };
        let mut phases = Vec::<Sign>::new();
        for sign in periods.into_iter().filter_map(best) {
            if !phases.iter().any(|longer| sign.is_within(longer)) {
                phases.push(sign);
            }
        }
        // Start-up and autotuning repeat themselves too, but the steps go on after them.
        phases.into_iter().max_by_key(|sign| sign.times.last().copied())
    }

    /// Ranks a range as a step marker: first by its name, then by having the fewest instances.
    /// `None` if the range does not mark steps.
    fn fitness(
        &self,
        name: &str,
        spans: &[Span],
        sign: Option<&Sign>,
    ) -> Option<(u8, Reverse<usize>, usize)> {
        let inside: usize =
            spans.iter().map(|it| self.before(it.end).saturating_sub(self.before(it.start))).sum();
        let word = name.to_ascii_lowercase();
        let is_a_part =
            || sign.is_some_and(|sign| 2 * sign.period * spans.len() > 3 * self.0.len());
        let trust = match () {
            () if name.starts_with("ProfilerStep") && inside > 0 => 2,
            () if spans.len() < 2 || 4 * inside < self.0.len() => return None,
            () if word.contains("step") && !name.starts_with("Optimizer")
                || word.contains("iter") =>
            {
                1
            }
            () if spans.len() < 3 || 2 * inside < self.0.len() || is_a_part() => return None,
            () => 0,
        };
        Some((trust, Reverse(spans.len()), inside))
    }
}

impl Sign {
    /// Whether at least a third of this sign's times lie between the first and last times of
    /// `longer`. The bar is low because `longer` may have only two periods, and may lack one at
    /// either end.
    fn is_within(&self, longer: &Self) -> bool {
        let reach = longer.times[0]..longer.times[longer.times.len() - 1];
        3 * self.times.iter().filter(|time| reach.contains(time)).count() >= self.times.len()
    }
}
