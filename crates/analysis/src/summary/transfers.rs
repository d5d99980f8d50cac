//! Copies and fills, by GPU and kind.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::{Event, GpuId, Total, Transfer, TransferKind};
use wavetap_query::Filter;

use super::TransferSummary;
use crate::activity::{Tally, merge_maps};

#[derive(Default)]
pub struct Transfers(FxHashMap<(GpuId, TransferKind), Sums>);

#[derive(Clone, Copy, Default)]
struct Sums {
    all: Tally,
    with_size: u64,
    bytes: u64,
    /// The total bytes and nanoseconds of the transfers that have both a size and timestamps.
    measured: (u128, u128),
}

impl Sums {
    fn merge(&mut self, other: Self) {
        self.all.merge(other.all);
        self.with_size += other.with_size;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.measured = (self.measured.0 + other.measured.0, self.measured.1 + other.measured.1);
    }
}

impl Transfers {
    pub fn add(&mut self, row: &Transfer) {
        let own = self.0.entry((row.lane.gpu, row.kind)).or_default();
        own.all.add(row.span());
        if let Some(bytes) = row.bytes {
            let measured = row.span().map_or((0, 0), |span| (bytes.into(), span.duration().into()));
            own.merge(Sums { with_size: 1, bytes, measured, ..Sums::default() });
        }
    }

    pub fn add_sum(&mut self, gpu: GpuId, total: &Total) {
        let kind = total.transfer_kind.unwrap_or_default();
        self.0.entry((gpu, kind)).or_default().all.merge(Tally::of_total(total));
    }

    pub fn merge(&mut self, later: Self) {
        merge_maps(&mut self.0, later.0, Sums::merge);
    }

    pub fn on(&self, gpu: GpuId) -> Tally {
        Tally::sum(
            TransferKind::ALL.iter().filter_map(|kind| Some(&self.0.get(&(gpu, *kind))?.all)),
        )
    }

    /// Sorted by time, longest first.
    pub fn summaries(&self, filter: &Filter) -> Vec<TransferSummary> {
        let mut kinds = BTreeMap::<_, Sums>::new();
        for ((_, kind), sums) in self.0.iter().filter(|((gpu, _), _)| filter.keeps_gpu(*gpu)) {
            kinds.entry(*kind).or_default().merge(*sums);
        }
        let summary = |(kind, Sums { all, with_size, bytes, measured })| TransferSummary {
            kind,
            count: all.count,
            time: all.durations(),
            bytes: (with_size > 0).then_some(bytes),
            without_size: all.count - with_size,
            bytes_per_second: (measured.0.saturating_mul(1_000_000_000).checked_div(measured.1))
                .and_then(|rate| rate.try_into().ok()),
        };
        let mut all: Vec<_> = kinds.into_iter().map(summary).collect();
        all.sort_by_key(|transfers| Reverse(transfers.time.total_ns));
        all
    }
}
