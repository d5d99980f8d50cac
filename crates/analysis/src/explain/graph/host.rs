//! Adds the time between a thread's calls to the graph, and the hand-overs between threads.

use rustc_hash::FxHashMap;
use wavetap_profile::Span;

use super::Point;
use super::builder::{Builder, Key};
use super::wakers::Wakers;
use crate::explain::excerpt::Call;
use crate::host::{Pool, compiles};

/// Two threads take turns if each makes this many calls while the other makes none.
const TURN: usize = 3;
/// In an interval of at least `COMPILING_NS`, up to `THREADS` threads are searched for a compiler.
const COMPILING_NS: u64 = 10_000_000;
const THREADS: usize = 64;
/// All shorter intervals share one size bucket.
const SMALLEST_NS: u64 = 1 << 16;

/// Adds the host's intervals between calls, starting at `origin`. Returns each step boundary with
/// the point at which the host reaches it.
pub fn add_stretches(
    builder: &mut Builder<'_, '_>,
    part: usize,
    origin: i64,
    boundaries: &[i64],
) -> Vec<(i64, Option<Point>)> {
    let events = &builder.excerpt.parts[part];
    let (calls, wakers) = (&events.calls, Wakers::new(events));
    let Some(first) = calls.first() else {
        return boundaries.iter().map(|time| (*time, None)).collect();
    };
    let origin = builder.point(origin.min(first.span.start));
    // The last point that the call before call `index` has reached at `time`.
    let before = |builder: &Builder<'_, '_>, index: usize, time: i64| {
        index
            .checked_sub(1)
            .map_or(origin, |it| builder.call(part, it)[usize::from(calls[it].span.end <= time)])
    };
    let (order, mut activities) =
        (builder.activity(part, Key::Order), Vec::with_capacity(calls.len()));
    let (mut last, mut last_turn) = (FxHashMap::default(), 0);
    for turn in calls.chunk_by(|a, b| a.thread == b.thread) {
        let (first, mut own) = (activities.len(), last.get(&turn[0].thread).copied());
        let takes_over =
            last_turn.min(turn.len()) >= TURN && calls[first - 1].span.end <= turn[0].span.start;
        if own.is_none() || takes_over {
            builder.assumptions.hand_overs += u64::from(first > 0);
            let enter = builder.call(part, first)[0];
            own.into_iter().for_each(|own| builder.edge(own, enter, order, 0));
            own = Some(before(builder, first, turn[0].span.start));
        }
        for call in turn {
            let [enter, leave] = builder.call(part, activities.len());
            let mut from = own.replace(leave).unwrap_or(origin);
            if let Some(waker) = wakers.of(events, builder.time(from), call) {
                builder.assumptions.thread_waits += 1;
                builder.edge(from, enter, order, 0);
                from = builder.call(part, waker)[1];
            }
            activities.push(add_stretch(builder, part, [from, enter], call));
        }
        last.extend(own.map(|own| (turn[0].thread, own)));
        last_turn = turn.len();
    }
    let mut mark = |time: i64| {
        let next = calls.partition_point(|call| call.span.start < time);
        let from = before(builder, next, time);
        if next > 0 && calls[next - 1].span.end > time {
            return from;
        }
        let mark = builder.point(time);
        match activities.get(next) {
            Some(activity) => builder.edge(from, mark, *activity, i64::MAX),
            None => _ = add_stretch(builder, part, [from, mark], &calls[next - 1]),
        }
        mark
    };
    boundaries.iter().map(|time| (*time, Some(mark(*time)))).collect()
}

/// Adds one interval between calls, and returns its activity.
fn add_stretch(
    builder: &mut Builder<'_, '_>,
    part: usize,
    [from, to]: [Point; 2],
    next: &Call,
) -> u32 {
    let (stretch, part_of) =
        (Span { start: builder.time(from), end: builder.time(to) }, &builder.excerpt.parts[part]);
    let threads = part_of.host.zip(part_of.place(next.place));
    let (samples, ranges) = threads.map_or_else(Default::default, |(host, place)| {
        // A thread that waits for a compiler on another thread has no range of its own to show
        // that.
        let own = &host.threads[place.thread].ranges;
        let is_long = stretch.duration() >= COMPILING_NS;
        let others = host
            .threads
            .iter()
            .take(if is_long { THREADS } else { 0 })
            .map(|thread| &thread.ranges);
        let mut compiling = others.filter(|ranges| {
            let middle = stretch.start.midpoint(stretch.end);
            let around = ranges.get(ranges.partition_point(|(span, _)| span.end <= middle));
            around.is_some_and(|(span, name)| {
                span.start <= middle && compiles(Some(*name), builder.catalog)
            })
        });
        (&host.threads[host.witness(place)].samples[..], &compiling.next().unwrap_or(own)[..])
    });
    let (is_long, size) =
        (Pool::is_long(stretch, samples), stretch.duration().max(SMALLEST_NS).ilog2() / 2);
    let activity = builder.activity(part, Key::Host { place: next.place, size, is_long });
    let samples = &samples[samples.partition_point(|sample| sample.end_ns <= stretch.start)..];
    builder.pools.entry(activity).or_default().add(
        stretch,
        samples,
        if is_long { ranges } else { &[] },
        |_, _| {},
    );
    builder.edge(from, to, activity, i64::MAX);
    builder.occurs(activity, stretch.start.midpoint(stretch.end), stretch.end - stretch.start);
    activity
}
