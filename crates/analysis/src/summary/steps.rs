//! GPU time by PyTorch's operators and steps.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use wavetap_profile::{Caller, Catalog, NameId, Span};

use super::work::Kind;
use super::{OperatorSummary, StepSummary, Tally, share};

#[derive(Default)]
pub struct Callers {
    operators: FxHashMap<NameId, Tally>,
    /// By [`Kind`].
    steps: FxHashMap<u32, ([Tally; 3], Option<Span>)>,
}

impl Callers {
    #[inline]
    pub fn add(&mut self, caller: Caller, kind: Kind, span: Option<Span>) {
        if let Some(operator) = caller.operator {
            self.operators.entry(operator).or_default().add(span);
        }
        if let Some(step) = caller.step {
            let (tallies, whole) = self.steps.entry(step).or_default();
            tallies[kind as usize].add(span);
            *whole = whole.iter().copied().chain(span).reduce(Span::hull);
        }
    }

    /// `whole_ns` is the time of all kernels and transfers.
    pub fn operators(&self, whole_ns: Option<u64>, catalog: &Catalog) -> Vec<OperatorSummary> {
        let summary = |(name, tally): (&NameId, &Tally)| OperatorSummary {
            name: catalog.names[*name].to_owned(),
            count: tally.count,
            time: tally.durations(),
            share: share(tally.total(), whole_ns),
        };
        let mut all: Vec<_> = self.operators.iter().map(summary).collect();
        all.sort_by(|a, b| {
            (Reverse(a.time.total_ns), &a.name).cmp(&(Reverse(b.time.total_ns), &b.name))
        });
        all
    }

    pub fn steps(&self) -> Vec<StepSummary> {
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
        let mut all: Vec<_> = self.steps.iter().map(summary).collect();
        all.sort_by_key(|summary| summary.step);
        all
    }
}
