//! What the host's threads did: calls into the GPU runtimes, and the program's own ranges.

use std::borrow::Cow;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use wavetap_profile::{Call, CallKind, Catalog, NameId, Range, Span, Total, TotalOf};

use super::ranges::Ranges;
use super::{NamedTime, fold_numbered};
use crate::activity::{HostEvent, LongEvents, Tally, merge_maps};

#[derive(Default)]
pub struct HostWork {
    pub calls: FxHashMap<NameId, Tally>,
    pub ranges: Ranges,
    pub launches: u64,
    pub graph_launches: u64,
    pub long_calls: LongEvents,
    pub long_ranges: LongEvents,
}

impl HostWork {
    pub fn fork(&self) -> Self {
        Self {
            long_calls: self.long_calls.fork(),
            long_ranges: self.long_ranges.fork(),
            ..Self::default()
        }
    }

    pub fn merge(&mut self, later: Self) {
        merge_maps(&mut self.calls, later.calls, Tally::merge);
        self.ranges.merge(later.ranges);
        self.launches += later.launches;
        self.graph_launches += later.graph_launches;
        self.long_calls.merge(later.long_calls);
        self.long_ranges.merge(later.long_ranges);
    }

    pub fn add_calls(&mut self, rows: &[Call]) {
        for rows in rows.chunk_by(|a, b| (a.name, a.kind) == (b.name, b.kind)) {
            let mut tally = Tally::default();
            for &Call { process, thread, name, start_ns: start, end_ns: end, .. } in rows {
                let span = Span { start, end };
                tally.add(Some(span));
                self.long_calls.add(HostEvent { span, process, thread, name });
            }
            self.count_calls(rows[0].name, Some(rows[0].kind), tally);
        }
    }

    fn count_calls(&mut self, name: NameId, kind: Option<CallKind>, tally: Tally) {
        self.calls.entry(name).or_default().merge(tally);
        match kind {
            Some(CallKind::Launch) => self.launches += tally.count,
            Some(CallKind::GraphLaunch) => self.graph_launches += tally.count,
            _ => {}
        }
    }

    pub fn add_ranges(&mut self, rows: &[Range]) {
        for range @ &Range { process, thread, name, start_ns: start, end_ns: end, .. } in rows {
            self.ranges.add(range, false);
            self.long_ranges.add(HostEvent { span: Span { start, end }, process, thread, name });
        }
    }

    pub fn add_sum(&mut self, total: &Total) {
        let tally = Tally::of_total(total);
        match total.of {
            TotalOf::Call => self.count_calls(total.name, total.call_kind, tally),
            TotalOf::Range => self.ranges.others.entry(total.name).or_default().merge(tally),
            TotalOf::Kernel | TotalOf::Transfer => {}
        }
    }
}

pub fn by_falling_time(tallies: &FxHashMap<NameId, Tally>, catalog: &Catalog) -> Vec<NamedTime> {
    let named = tallies.iter().map(|(name, tally)| (&catalog.names[*name], tally));
    let folded = fold_numbered(named, |tally| tally.count > catalog.processes().len() as u64);
    let mut tallies = Vec::from_iter(folded.into_iter().map(|(name, all)| (name, Tally::sum(all))));
    tallies.sort_by_key(|(_, tally)| Reverse(tally.total));
    let named = |(name, tally): (Cow<'_, str>, Tally)| NamedTime {
        name: name.into_owned(),
        count: tally.count,
        nested: tally.nested,
        time: tally.durations(),
    };
    tallies.into_iter().map(named).collect()
}
