//! GPU time by the steps of PyTorch's profiler.

use rustc_hash::FxHashMap;
use wavetap_profile::Span;

use super::work::Kind;
use super::{StepSummary, Tally};

/// For each step, its work by [`Kind`] and the span of it all.
#[derive(Default)]
pub struct Steps(FxHashMap<u32, ([Tally; 3], Option<Span>)>);

impl Steps {
    #[inline]
    pub fn add(&mut self, step: Option<u32>, kind: Kind, span: Option<Span>) {
        if let Some(step) = step {
            let (tallies, whole) = self.0.entry(step).or_default();
            tallies[kind as usize].add(span);
            *whole = whole.iter().copied().chain(span).reduce(Span::hull);
        }
    }

    pub fn summaries(&self) -> Vec<StepSummary> {
        let summary = |(step, (tallies, span)): (&u32, &([Tally; 3], Option<Span>))| {
            let [compute, communication, transfers] = tallies;
            StepSummary {
                step: *step,
                dispatches: compute.count + communication.count,
                compute_ns: compute.total(),
                communication_ns: communication.total(),
                transfer_ns: transfers.total(),
                span_ns: span.map(Span::duration),
            }
        };
        let mut all: Vec<_> = self.0.iter().map(summary).collect();
        all.sort_by_key(|summary| summary.step);
        all
    }
}
