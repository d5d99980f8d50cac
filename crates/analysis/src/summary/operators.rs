//! The GPU time of each call of a PyTorch operator.
//!
//! GPU work names its operator, but not which call of the operator launched it. The operator's
//! range around the launch identifies the call. Work, launches and ranges arrive in any order, so
//! all three are kept until the scan ends.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use wavetap_profile::{Call, Caller, Catalog, GpuId, Lane, NameId, ProcessId, Span, TransferKind};
use wavetap_query::Filter;

use super::OperatorSummary;
use super::packed::Packed;
use super::ranges::{Nest, Ranges};
use crate::activity::{Tally, merge_maps, share};

#[derive(Default)]
pub struct Operators {
    /// The correlation id, the time and the thread of each call into a GPU runtime.
    launches: FxHashMap<ProcessId, Packed<3>>,
    /// The correlation id of each piece of work, and its duration, or -1 if it has no timestamps.
    work: FxHashMap<ProcessId, FxHashMap<(CallKey, GpuId), Packed<2>>>,
    /// Work without a correlation id. Each piece counts as one call.
    untied: FxHashMap<(CallKey, GpuId), Tally>,
}

/// The key by which operator calls are grouped.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallKey {
    pub operator: NameId,
    pub shapes: Option<NameId>,
    pub inputs: Option<NameId>,
    /// The kind of transfer, for a call that launches no kernel.
    pub transfer: Option<TransferKind>,
}

/// What tells one call of an operator from the others.
#[derive(PartialEq, Eq, Hash)]
enum Instance {
    /// A thread, and the index of the operator's range on that thread.
    Range(u32, usize),
    /// Without ranges, the correlation id.
    Launch(i64),
}

impl Operators {
    pub fn merge(&mut self, later: Self) {
        merge_maps(&mut self.launches, later.launches, Packed::append);
        merge_maps(&mut self.work, later.work, |own, later| merge_maps(own, later, Packed::append));
        merge_maps(&mut self.untied, later.untied, Tally::merge);
    }

    pub fn add_calls(&mut self, calls: &[Call]) {
        if calls.iter().all(|call| call.correlation.is_none()) {
            return;
        }
        for calls in calls.chunk_by(|a, b| a.process == b.process) {
            let launches = self.launches.entry(calls[0].process).or_default();
            for call in calls {
                if let Some(correlation) = call.correlation {
                    launches.push([correlation.cast_signed(), call.start_ns, call.thread.into()]);
                }
            }
        }
    }

    /// `transfer` is `None` for a kernel.
    pub fn add_work(
        &mut self,
        (lane, correlation): (Lane, Option<u64>),
        Caller { operator, shapes, inputs, .. }: Caller,
        transfer: Option<TransferKind>,
        span: Option<Span>,
    ) {
        let Some(operator) = operator else { return };
        let key = (CallKey { operator, shapes, inputs, transfer }, lane.gpu);
        let Some(correlation) = correlation else {
            return self.untied.entry(key).or_default().add(span);
        };
        let duration = span.map_or(-1, |span| span.duration().try_into().unwrap_or(i64::MAX));
        let work = self.work.entry(lane.process).or_default().entry(key).or_default();
        work.push([correlation.cast_signed(), duration]);
    }

    /// The calls that launched work on the GPUs of `filter`. A call's duration is the sum of its
    /// work's durations.
    pub fn calls(&self, ranges: &Ranges, filter: &Filter) -> FxHashMap<CallKey, Tally> {
        let of_process = |(process, _): (&ProcessId, _)| self.calls_of(*process, ranges, filter);
        let tied: Vec<_> = self.work.par_iter().flat_map_iter(of_process).collect();
        let untied = self.untied.iter().filter(|((_, gpu), _)| filter.keeps_gpu(*gpu));
        let mut all = FxHashMap::<_, Tally>::default();
        for (key, tally) in untied.map(|((key, _), tally)| (*key, *tally)).chain(tied) {
            all.entry(key).or_default().merge(tally);
        }
        all
    }

    fn calls_of(
        &self,
        process: ProcessId,
        ranges: &Ranges,
        filter: &Filter,
    ) -> Vec<(CallKey, Tally)> {
        let work = self.work[&process].iter().filter(|((_, gpu), _)| filter.keeps_gpu(*gpu));
        let mut work: Vec<_> = work.map(|((key, _), rows)| (*key, rows)).collect();
        work.sort_unstable_by_key(|(key, _)| (key.operator, key.shapes, key.inputs, key.transfer));
        let launches = self.launches.get(&process).filter(|_| !work.is_empty());
        let mut launches: Vec<_> = launches.into_iter().flat_map(Packed::rows).collect();
        launches.sort_unstable();
        let of_operator = |work: &[(CallKey, &Packed<2>)]| {
            let (operator, mut nests) = (work[0].0.operator, FxHashMap::<_, Nest>::default());
            let mut in_range = |correlation| {
                let index = launches.binary_search_by_key(&correlation, |row| row[0]).ok()?;
                let (time, thread) = (launches[index][1], launches[index][2] as u32);
                let nest = nests.entry(thread);
                let nest = nest.or_insert_with(|| ranges.nest((operator, process, thread)));
                Some(Instance::Range(thread, nest.nearest(time)?))
            };
            let mut tallies = FxHashMap::<_, Tally>::default();
            for work in work.chunk_by(|(a, _), (b, _)| (a.shapes, a.inputs) == (b.shapes, b.inputs))
            {
                // Kernels sort before transfers, so a call that has both is counted under its
                // kernel's key.
                let mut calls = FxHashMap::<_, (CallKey, Option<u64>)>::default();
                for (key, rows) in work {
                    for [correlation, duration] in rows.rows() {
                        let call = in_range(correlation).unwrap_or(Instance::Launch(correlation));
                        let (_, sum) = calls.entry(call).or_insert((*key, None));
                        let durations = sum.iter().copied().chain(u64::try_from(duration));
                        *sum = durations.reduce(u64::saturating_add);
                    }
                }
                for (key, duration) in calls.into_values() {
                    tallies.entry(key).or_default().add_duration(duration);
                }
            }
            tallies
        };
        work.par_chunk_by(|(a, _), (b, _)| a.operator == b.operator)
            .flat_map_iter(of_operator)
            .collect()
    }
}

/// One summary for each operator, longest first. `whole_ns` is the time of all kernels and
/// transfers.
pub fn summaries(
    calls: &FxHashMap<CallKey, Tally>,
    whole_ns: Option<u64>,
    catalog: &Catalog,
) -> Vec<OperatorSummary> {
    let mut operators = FxHashMap::<NameId, Tally>::default();
    calls.iter().for_each(|(key, tally)| operators.entry(key.operator).or_default().merge(*tally));
    let summary = |(name, tally): (NameId, Tally)| OperatorSummary {
        name: catalog.names[name].to_owned(),
        count: tally.count,
        time: tally.durations(),
        share: share(tally.total(), whole_ns),
    };
    let mut all: Vec<_> = operators.into_iter().map(summary).collect();
    all.sort_by(|a, b| {
        (Reverse(a.time.total_ns), &a.name).cmp(&(Reverse(b.time.total_ns), &b.name))
    });
    all
}
