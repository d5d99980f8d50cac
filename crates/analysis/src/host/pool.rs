//! What a thread did between its calls.
//!
//! The total time between calls is exact, and samples only decide how it is divided. Most intervals
//! are too short to contain a sample, so all intervals that lead up to the same call site are
//! pooled.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{Catalog, Frame, NameId, Origin, ProcessId, Span, ThreadSample, ThreadState};

use super::IdleKind;

/// A shorter interval between two calls counts as launch overhead, unless a sample shows the thread
/// doing other work. The second limit applies to threads without samples.
const SHORT_STRETCH_NS: u64 = 1_000_000;
const SHORT_UNSAMPLED_STRETCH_NS: u64 = 200_000;

#[derive(Clone, Default)]
pub struct Pool {
    pub total_ns: u64,
    /// The sampled time of each stack and thread state.
    sampled: FxHashMap<(Option<u32>, ThreadState), u64>,
    in_ranges: FxHashMap<NameId, u64>,
}

/// What some host time is attributed to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Blame {
    pub process: ProcessId,
    pub kind: IdleKind,
    pub stack: Option<u32>,
    /// Whether `stack` is that of the next call, rather than a sampled stack.
    pub is_before: bool,
    pub call: Option<NameId>,
    pub range: Option<NameId>,
}

impl Pool {
    /// Whether an interval is too long to be launch overhead. `samples` are those of its thread.
    #[inline]
    pub fn is_long(stretch: Span, samples: &[ThreadSample]) -> bool {
        stretch.duration()
            >= if samples.is_empty() { SHORT_UNSAMPLED_STRETCH_NS } else { SHORT_STRETCH_NS }
    }

    /// `samples` must start with the first sample that may overlap the interval. `sampled` is
    /// called with the stack and time of each sample that does.
    #[inline]
    pub fn add(
        &mut self,
        stretch: Span,
        samples: &[ThreadSample],
        ranges: &[(Span, NameId)],
        mut sampled: impl FnMut(u32, u64),
    ) {
        let count = |sum: &mut u64, time| *sum = sum.saturating_add(time);
        count(&mut self.total_ns, stretch.duration());
        let begun = samples.iter().take_while(|sample| sample.start_ns < stretch.end);
        for sample in begun.filter_map(|sample| sample.within(stretch)) {
            count(self.sampled.entry((sample.stack, sample.state)).or_default(), sample.duration());
            sample.stack.into_iter().for_each(|stack| sampled(stack, sample.duration()));
        }
        let later = &ranges[ranges.partition_point(|(span, _)| span.end <= stretch.start)..];
        for (span, name) in later.iter().take_while(|(span, _)| span.start < stretch.end) {
            count(self.in_ranges.entry(*name).or_default(), span.intersection(stretch).duration());
        }
    }

    /// Divides the pooled time by stack and state, and passes each part to `take`. Time without a
    /// sampled stack is attributed to `unsampled`.
    pub fn divide(
        &self,
        unsampled: Blame,
        launching_lines: &FxHashSet<Vec<Frame>>,
        catalog: &Catalog,
        take: &mut impl FnMut(Blame, u64),
    ) {
        let (process, stacks) = (unsampled.process, &catalog.stacks);
        let mut weights = BTreeMap::<_, u128>::new();
        for (&(stack, state), time) in &self.sampled {
            let is_at_other_work = || {
                let (innermost, source) =
                    (stacks.frames(process, stack).next(), stacks.source(process, stack));
                innermost.is_some_and(|it| it.origin == Origin::Own)
                    || !source.is_empty() && !launching_lines.contains(&source)
            };
            let kind = match state {
                ThreadState::Blocked => IdleKind::Blocked,
                ThreadState::WaitingForGil => IdleKind::Gil,
                ThreadState::Collecting => IdleKind::GarbageCollection,
                _ if is_at_other_work() => IdleKind::HostCode,
                _ => unsampled.kind,
            };
            // Time in which only framework code ran is attributed to the next call.
            let stack = stack.and_then(|stack| {
                if stacks.has_source(process, Some(stack)) { Some(stack) } else { unsampled.stack }
            });
            *weights.entry((kind, stack)).or_default() += u128::from(*time);
        }
        // Samples without a stack are spread over the samples in the same state that have one.
        let mut parts = Vec::new();
        for of_kind in Vec::from_iter(weights).chunk_by(|a, b| a.0.0 == b.0.0) {
            let (kind, all) = (of_kind[0].0.0, of_kind.iter().map(|it| it.1).sum::<u128>());
            let with_stack = of_kind.iter().filter(|((_, stack), _)| stack.is_some());
            let known: u128 = with_stack.clone().map(|it| it.1).sum();
            parts.extend((known == 0).then_some((Blame { kind, ..unsampled }, all)));
            parts.extend(with_stack.map(|&((_, stack), weight)| {
                (
                    Blame { kind, stack, is_before: false, ..unsampled },
                    weight.saturating_mul(all) / known.max(1),
                )
            }));
        }
        if parts.is_empty() && !stacks.has_source(process, unsampled.stack) {
            let in_range = |(name, time): (&NameId, &u64)| {
                (Blame { range: Some(*name), ..unsampled }, u128::from(*time))
            };
            parts.extend(self.in_ranges.iter().map(in_range));
            parts.sort_unstable();
            parts.push((
                unsampled,
                u128::from(self.total_ns).saturating_sub(parts.iter().map(|it| it.1).sum()),
            ));
        }
        let (mut time_left, mut weight_left) =
            (self.total_ns, parts.iter().map(|it| it.1).sum::<u128>());
        for (blame, weight) in parts {
            let time = weight.saturating_mul(time_left.into()).checked_div(weight_left).unwrap_or(0)
                as u64;
            take(blame, time.min(time_left));
            (time_left, weight_left) = (time_left.saturating_sub(time), weight_left - weight);
        }
        take(unsampled, time_left);
    }
}
