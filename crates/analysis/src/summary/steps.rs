//! GPU time by the steps of PyTorch's profiler.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::{GpuId, Span};
use wavetap_query::Filter;

use super::StepSummary;
use crate::activity::{Kind, Tally, merge_maps};

#[derive(Default)]
pub struct Steps(FxHashMap<(u32, GpuId), Step>);

/// A step's work, indexed by [`Kind`], and the span of all that work.
#[derive(Clone, Copy, Default)]
struct Step([Tally; 3], Option<Span>);

impl Step {
    fn merge(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| own.merge(other));
        self.1 = self.1.into_iter().chain(other.1).reduce(Span::hull);
    }
}

impl Steps {
    pub fn add(&mut self, step: u32, gpu: GpuId, kind: Kind, span: Option<Span>) {
        let Step(tallies, whole) = self.0.entry((step, gpu)).or_default();
        tallies[kind as usize].add(span);
        *whole = whole.iter().copied().chain(span).reduce(Span::hull);
    }

    pub fn merge(&mut self, later: Self) {
        merge_maps(&mut self.0, later.0, Step::merge);
    }

    pub fn summaries(&self, filter: &Filter) -> Vec<StepSummary> {
        let mut steps = BTreeMap::<_, Step>::new();
        for ((step, _), work) in self.0.iter().filter(|((_, gpu), _)| filter.keeps_gpu(*gpu)) {
            steps.entry(*step).or_default().merge(*work);
        }
        let summary = |(step, Step([compute, communication, transfers], span))| StepSummary {
            step,
            dispatches: compute.count + communication.count,
            compute_ns: compute.total(),
            communication_ns: communication.total(),
            transfer_ns: transfers.total(),
            span_ns: span.map(Span::duration),
        };
        steps.into_iter().map(summary).collect()
    }
}
