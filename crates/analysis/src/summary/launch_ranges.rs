//! The GPU work that was launched in each range.
//!
//! A launch belongs to every range that is open on its own thread, and to every open start/stop
//! range. A launch in PyTorch's backward pass also belongs to the ranges of the threads that wait
//! for that pass. Ranges may nest to any depth, so the work of a name is summed over time
//! intervals, not launch by launch.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::{Catalog, NameId, Range, Span, Stretches};

use crate::activity::Tally;

/// The prefix of PyTorch's range names on the threads of its backward pass.
const BACKWARD: &str = "autograd::engine::";

/// The work, calls and ranges of one process.
#[derive(Default)]
pub struct Launches {
    /// The correlation id and the duration.
    pub work: Vec<(u64, Option<u64>)>,
    /// The time, the thread and the correlation id.
    pub calls: Vec<(i64, u32, u64)>,
    pub ranges: Vec<Range>,
}

/// A subset of the launches, by pass and by thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Series {
    All,
    Backward,
    ForwardOn(u32),
    BackwardOn(u32),
}

impl Launches {
    pub fn merge(&mut self, later: Self) {
        self.work.extend(later.work);
        self.calls.extend(later.calls);
        self.ranges.extend(later.ranges);
    }

    /// Returns the time, thread and work of each call, sorted by time, and the work that has no
    /// call.
    fn take_launches(&mut self) -> (Vec<(i64, u32, Tally)>, Tally) {
        let mut work = FxHashMap::<u64, Tally>::default();
        self.work
            .drain(..)
            .for_each(|(call, time)| work.entry(call).or_default().add_duration(time));
        self.calls.sort_unstable();
        let launches = (self.calls.drain(..))
            .filter_map(|(time, thread, call)| Some((time, thread, work.remove(&call)?)))
            .collect();
        (launches, Tally::sum(&Vec::from_iter(work.into_values())))
    }

    /// Calls `add` with the scope and work of each XLA thunk, and with the work outside any thunk.
    /// If thunks nest, as in a loop, the work counts only for the innermost.
    pub fn attribute_to_xla_scopes<'c>(
        mut self,
        catalog: &'c Catalog,
        mut add: impl FnMut(Option<&'c str>, Tally),
    ) {
        let (mut launches, mut outside) = self.take_launches();
        launches.sort_by_key(|(_, thread, _)| *thread);
        self.ranges.retain(|range| xla_scope(&catalog.names[range.name]).is_some());
        self.ranges.sort_by_key(|range| (range.thread, range.start_ns, Reverse(range.end_ns)));
        let (mut works, mut open, mut next) =
            (vec![Tally::default(); self.ranges.len()], Vec::new(), 0);
        for (time, thread, work) in launches {
            while self.ranges.get(next).is_some_and(|it| (it.thread, it.start_ns) <= (thread, time))
            {
                open.push(next);
                next += 1;
            }
            while open
                .pop_if(|it| (self.ranges[*it].thread, self.ranges[*it].end_ns) <= (thread, time))
                .is_some()
            {}
            open.last().map_or(&mut outside, |index| &mut works[*index]).merge(work);
        }
        let scopes = self.ranges.iter().map(|range| xla_scope(&catalog.names[range.name]));
        let all = scopes.zip(works).chain([(None, outside)]);
        all.filter(|(_, work)| work.count > 0).for_each(|(scope, work)| add(scope, work));
    }

    /// Calls `add` with the work of each range name, and with the work outside any range.
    pub fn attribute(mut self, catalog: &Catalog, mut add: impl FnMut(Option<NameId>, Tally)) {
        let (launches, without_call) = self.take_launches();
        if without_call.count > 0 {
            add(None, without_call);
        }

        let is_backward = |range: &&Range| catalog.names[range.name].starts_with(BACKWARD);
        let backward = by_thread(self.ranges.iter().filter(is_backward));
        let mut all_series = FxHashMap::<_, Sums>::default();
        for (index, &(time, thread, _)) in launches.iter().enumerate() {
            let moment = Span { start: time, end: time.saturating_add(1) };
            let own: &[_] = match backward.get(&thread).is_some_and(|it| it.overlap(moment) > 0) {
                true => &[Series::All, Series::Backward, Series::BackwardOn(thread)],
                false => &[Series::All, Series::ForwardOn(thread)],
            };
            own.iter()
                .for_each(|it| all_series.entry(*it).or_default().launches.push((time, index)));
        }
        all_series.values_mut().for_each(|sums| sums.build(|index| launches[index].2));

        let mut is_in_none = vec![true; launches.len()];
        for (series, stretches) in launches_in(&self.ranges, &backward) {
            let Some(sums) = all_series.get(&series) else { continue };
            let held = stretches.spans().flat_map(|span| &sums.launches[sums.within(span)]);
            held.for_each(|(_, index)| is_in_none[*index] = false);
        }
        launches.iter().zip(is_in_none).filter(|it| it.1).for_each(|(it, _)| add(None, it.2));

        self.ranges.sort_unstable_by_key(|range| range.name);
        for ranges in self.ranges.chunk_by(|a, b| a.name == b.name) {
            let mut tally = Tally::default();
            for (series, stretches) in launches_in(ranges, &backward) {
                let Some(sums) = all_series.get(&series) else { continue };
                stretches.spans().for_each(|span| tally.merge(sums.sum(span)));
            }
            if tally.count > 0 {
                add(Some(ranges[0].name), tally);
            }
        }
    }
}

/// Parses the scope from a thunk's range name, `Thunk:#name=SCOPE,hlo_op=INSTRUCTION,…#`. Returns
/// the instruction if there is no scope.
fn xla_scope(range: &str) -> Option<&str> {
    let (scope, rest) = range.split_once("Thunk:#")?.1.split_once("hlo_op=")?;
    let scope = scope.strip_prefix("name=").and_then(|scope| scope.strip_suffix(','));
    scope.filter(|scope| !scope.is_empty()).or(rest.split([',', '#']).next())
}

fn span_of(range: &Range) -> Span {
    Span { start: range.start_ns, end: range.end_ns }
}

fn by_thread<'a>(ranges: impl Iterator<Item = &'a Range>) -> BTreeMap<u32, Stretches> {
    let mut spans = BTreeMap::<_, Vec<_>>::new();
    ranges.for_each(|range| spans.entry(range.thread).or_default().push(span_of(range)));
    spans.into_iter().map(|(thread, spans)| (thread, spans.into_iter().collect())).collect()
}

/// Selects the launches that are in any of `ranges`, each exactly once. `backward` has the
/// intervals in which each thread was in the backward pass.
fn launches_in(ranges: &[Range], backward: &BTreeMap<u32, Stretches>) -> Vec<(Series, Stretches)> {
    let for_all: Stretches = ranges.iter().filter(|it| it.depth.is_none()).map(span_of).collect();
    let mut pushed = by_thread(ranges.iter().filter(|range| range.depth.is_some()));
    pushed.values_mut().for_each(|own| *own = own.without(&for_all));
    let none = Stretches::default();
    let waits =
        pushed.iter().map(|(thread, own)| own.without(backward.get(thread).unwrap_or(&none)));
    let waiting: Stretches = waits.flat_map(|own| Vec::from_iter(own.spans())).collect();
    let mut all = vec![(Series::All, for_all)];
    for (thread, own) in pushed {
        all.push((Series::BackwardOn(thread), own.without(&waiting)));
        all.push((Series::ForwardOn(thread), own));
    }
    all.push((Series::Backward, waiting));
    all
}

/// A segment tree over launches, which sums the work of any time interval in logarithmic time.
#[derive(Default)]
struct Sums {
    /// The time and index of each launch, sorted by time.
    launches: Vec<(i64, usize)>,
    /// Node N is the sum of nodes 2N and 2N + 1. The second half of the nodes are the leaves.
    nodes: Vec<Tally>,
}

impl Sums {
    fn build(&mut self, work: impl Fn(usize) -> Tally) {
        self.nodes = vec![Tally::default(); self.launches.len()];
        self.nodes.extend(self.launches.iter().map(|(_, index)| work(*index)));
        for node in (1..self.launches.len()).rev() {
            self.nodes[node] = Tally::sum(&self.nodes[2 * node..2 * node + 2]);
        }
    }

    fn within(&self, span: Span) -> std::ops::Range<usize> {
        let before = |time| self.launches.partition_point(|launch| launch.0 < time);
        before(span.start)..before(span.end)
    }

    fn sum(&self, span: Span) -> Tally {
        let (within, mut sum) = (self.within(span), Tally::default());
        let (mut low, mut high) =
            (within.start + self.launches.len(), within.end + self.launches.len());
        while low < high {
            let edges = [(low % 2 == 1, low), (high % 2 == 1, high - 1)];
            edges.into_iter().filter(|it| it.0).for_each(|(_, node)| sum.merge(self.nodes[node]));
            (low, high) = (low.div_ceil(2), high / 2);
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn each_launch_counts_once_for_every_name_that_holds_it(
            calls in prop::collection::vec((0..40_i64, 0..3_u32), 0..30),
            ranges in prop::collection::vec((0..3_usize, 0..3_u32, 0..40_i64, 0..15_i64, 0..5_u32), 0..10),
        ) {
            let mut catalog = Catalog::default();
            let names = ["a", "b", BACKWARD].map(|name| catalog.names.intern(name));
            let ranges: Vec<_> = ranges.into_iter().map(|(name, thread, start_ns, length, depth)| Range {
                name: names[name], thread, start_ns, end_ns: start_ns + length, depth: depth.checked_sub(1), ..Range::default()
            }).collect();
            let mut expected = BTreeMap::<_, u64>::new();
            for (call, &(time, thread)) in calls.iter().enumerate() {
                let open = || ranges.iter().filter(|it| (it.start_ns..it.end_ns).contains(&time));
                let is_backward = |thread| open().any(|it| it.thread == thread && it.name == names[2]);
                let holds = |it: &&Range| it.thread == thread || it.depth.is_none() || is_backward(thread) && !is_backward(it.thread);
                let mut holders: std::collections::BTreeSet<_> = open().filter(holds).map(|it| Some(it.name)).collect();
                holders.extend(holders.is_empty().then_some(None));
                holders.into_iter().for_each(|name| *expected.entry(name).or_default() += 1 << call);
            }
            let work = (0..calls.len() as u64).map(|call| (call, Some(1 << call))).collect();
            let calls = calls.iter().zip(0..).map(|(&(time, thread), call)| (time, thread, call)).collect();
            let mut found = BTreeMap::<_, u64>::new();
            Launches { work, calls, ranges }.attribute(&catalog, |name, work| *found.entry(name).or_default() += work.total);
            prop_assert_eq!(found, expected);
        }
    }
}
