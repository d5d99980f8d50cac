//! Finds the thread that another thread has waited for, as at a barrier or a join.
//!
//! No profile records such waits. A thread is assumed to have waited for another if it resumes once
//! the other has finished waiting for the GPU.

use rustc_hash::FxHashMap;
use wavetap_profile::{Span, ThreadSample, ThreadState};

use crate::explain::excerpt::{Call, Part};

/// A shorter interval between two calls is not examined.
const SHORTEST_NS: u64 = 200_000;
/// A thread that resumes this soon after a wait needs no samples to show that it was blocked.
const WAKING_NS: u64 = 100_000;
/// How many of the latest waits in an interval are examined.
const CANDIDATES: usize = 16;

/// The calls of a process that wait for the GPU, sorted by end time.
pub struct Wakers(Vec<GpuWait>);

struct GpuWait {
    /// An index into [`Part::calls`].
    call: usize,
    end: i64,
    /// When the previous wait of the same thread ended.
    previous_end: Option<i64>,
}

impl Wakers {
    pub fn new(part: &Part<'_>) -> Self {
        let mut ends = FxHashMap::default();
        let waits = part.calls.iter().enumerate().filter(|(_, call)| call.role.blocks());
        let mut waits = Vec::from_iter(waits.map(|(index, call)| GpuWait {
            call: index,
            end: call.span.end,
            previous_end: ends.insert(call.thread, call.span.end),
        }));
        waits.sort_by_key(|wait| wait.end);
        Self(waits)
    }

    /// The index of the call that the thread of `next` waited for, between `start` and `next`.
    pub fn of(&self, part: &Part<'_>, start: i64, next: &Call) -> Option<usize> {
        let end = next.span.start;
        (Span { start, end }.duration() >= SHORTEST_NS).then_some(())?;
        let samples = &part.host?.threads[next.thread as usize].samples;
        let explains = |wait: &&GpuWait| {
            let (before, after) = (Span { start, end: wait.end }, Span { start: wait.end, end });
            let slack_ns = before.duration() / 4;
            let was_mostly = |state| time_in(samples, before, state) > before.duration() / 2;
            let has_waited = match was_mostly(ThreadState::Blocked) {
                true => time_in(samples, after, ThreadState::Blocked) <= slack_ns,
                false => {
                    after.duration() <= WAKING_NS.min(slack_ns) && !was_mostly(ThreadState::Running)
                }
            };
            // A thread that waits again and again meanwhile is running a loop of its own.
            let is_only_wait = wait.previous_end.is_none_or(|previous| previous <= start);
            part.calls[wait.call].thread != next.thread && is_only_wait && has_waited
        };
        let ended = &self.0[..self.0.partition_point(|wait| wait.end <= end)];
        let mut latest = ended.iter().rev().take(CANDIDATES).take_while(|wait| wait.end > start);
        latest.find(explains).map(|wait| wait.call)
    }
}

fn time_in(samples: &[ThreadSample], span: Span, state: ThreadState) -> u64 {
    let later = &samples[samples.partition_point(|sample| sample.end_ns <= span.start)..];
    let within = later.iter().take_while(|sample| sample.start_ns < span.end);
    (within.filter(|sample| sample.state == state))
        .map(|it| Span { start: it.start_ns, end: it.end_ns }.intersection(span).duration())
        .sum()
}
