//! Corrects a wrong time where the neighbours in its lane show what it must have been.

use std::cmp::Ordering;

use wavetap_profile::Span;

use super::findings::Faults;
use super::{CLOCK_ERROR_NS, Held, ROUNDING_NS, ends_within, is_ordered, overlap};

/// Repairs `held`, and marks the overlaps that remain. `has_released` means that earlier work of
/// the run has been passed on and can no longer be inspected.
pub fn all(held: &mut [Held], has_released: bool, faults: &mut Faults) {
    let mut order: Vec<_> = (0..held.len()).filter(|index| held[*index].span().is_some()).collect();
    order.sort_by_key(|index| held[*index].lane());
    let lanes: Vec<_> = order.chunk_by(|a, b| held[*a].lane() == held[*b].lane()).collect();
    for lane in lanes {
        if lane.iter().any(|index| held[*index].ends_before_launch()) {
            move_early_work(held, lane, faults);
        }
        if is_ordered(held[lane[0]].lane()) {
            let timed_kernel = |&index: &usize| held[index].kernel().and(held[index].span());
            let mut kernels: Vec<_> =
                lane.iter().filter_map(|index| Some((timed_kernel(index)?, *index))).collect();
            kernels.sort_by_key(|(span, _)| *span);
            cut_stretched_kernels(held, &mut kernels, has_released, faults);
            mark_overlaps(held, &kernels);
        }
    }
}

/// Moves work that ends before its launch to the earliest time it could have run, if the lane has
/// room there. The duration is kept.
fn move_early_work(held: &mut [Held], lane: &[usize], faults: &mut Faults) {
    let launched = |&index: &usize| Some((held[index].launched_ns?, held[index].span()?, index));
    let mut by_launch: Vec<_> = lane.iter().filter_map(launched).collect();
    by_launch.sort_unstable();
    let (mut free_from, mut moves) = (i64::MIN, Vec::new());
    let mut apply = |held: &mut [Held], moves: Vec<(usize, Span)>| {
        for (index, span) in moves {
            faults.add_moved(&held[index]);
            held[index].set_span(span);
        }
    };
    for (launched_ns, span, index) in by_launch {
        if held[index].ends_before_launch() {
            let start = launched_ns.max(free_from);
            free_from = start.saturating_add_unsigned(span.duration());
            moves.push((index, Span { start, end: free_from }));
        } else {
            let moves = std::mem::take(&mut moves);
            if free_from <= span.start.saturating_add(ROUNDING_NS) {
                apply(held, moves);
            }
            free_from = span.end;
        }
    }
    apply(held, moves);
}

/// Ends a kernel at the start of the next, if several that were launched after it lie within it.
/// `kernels` are sorted by start, each with its index in `held`.
fn cut_stretched_kernels(
    held: &mut [Held],
    kernels: &mut [(Span, usize)],
    has_released: bool,
    faults: &mut Faults,
) {
    /// How many of the following kernels are looked at. Some of them may be stretched too.
    const NEIGHBOURS: usize = 8;
    for position in 0..kernels.len() {
        let ((span, index), later) = (kernels[position], &kernels[position + 1..]);
        let Some(&(next, next_index)) = later.first() else { break };
        let cut = Span { end: next.start, ..span };
        let excess = Span { start: next.start, ..span }.duration();
        let may_lack_next = has_released && position == 0 && next_index < index;
        if excess < CLOCK_ERROR_NS || cut.duration() == 0 || may_lack_next {
            continue;
        }
        let is_swallowed = |&&(inner, inner_index): &&(Span, usize)| {
            ends_within(span, inner)
                && runs_alone(&held[inner_index])
                && launch_order(held, index, inner_index).is_lt()
        };
        if runs_alone(&held[index])
            && held[index].early_ns().is_none()
            && later.iter().take(NEIGHBOURS).filter(is_swallowed).count() >= 2
        {
            let swallowed = &later[..later.partition_point(|(inner, _)| inner.start < span.end)];
            faults.add_cut(&held[index], excess, swallowed.len() as u64);
            swallowed.iter().take(NEIGHBOURS).for_each(|(_, inner)| held[*inner].overlap = None);
            held[index].set_span(cut);
            kernels[position].0 = cut;
        }
    }
}

/// Collectives are meant to run beside other kernels, and so are the branches of a graph. Tracers
/// may report both on the stream of those kernels.
fn runs_alone(held: &Held) -> bool {
    held.kernel()
        .is_some_and(|row| row.collective.is_none() && (!row.graph || row.lane.queue.is_some()))
}

/// Orders by launch time, then by correlation id, then by position in the file.
fn launch_order(held: &[Held], one: usize, other: usize) -> Ordering {
    fn compare<T: Ord>(one: Option<T>, other: Option<T>) -> Ordering {
        one.zip(other).map_or(Ordering::Equal, |(one, other)| one.cmp(&other))
    }
    compare(held[one].launched_ns, held[other].launched_ns)
        .then(compare(held[one].correlation(), held[other].correlation()))
        .then(one.cmp(&other))
}

fn mark_overlaps(held: &mut [Held], kernels: &[(Span, usize)]) {
    let Some((&(mut last_to_end, mut last_index), later)) = kernels.split_first() else { return };
    for &(span, index) in later {
        let shared = overlap(held[index].lane(), last_to_end, span);
        let found = shared.zip(held[last_index].kernel().map(|row| row.kernel));
        held[index].overlap = held[index].overlap.max(found);
        if span.end > last_to_end.end {
            (last_to_end, last_index) = (span, index);
        }
    }
}
