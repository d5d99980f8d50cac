//! The evidence from a kernel's counters, and estimates of the time saved if some hardware units
//! get less work.

use std::collections::{BTreeMap, HashMap};

use wavetap_counters::metrics::{Metric, Unit};

use super::limit::{self, Limit, Load, NEAR_PEAK};
use crate::metrics::Reading;

/// The share of peak that a tuned kernel reaches on its busiest unit.
pub const REACHABLE: f64 = 0.9;

/// The metrics that rules read, besides the utilization of each unit.
const CLUES: [&str; 20] = [
    "wave.stall_long_scoreboard",
    "wave.workgroups_per_cu",
    "wave.duration",
    "wave.clock",
    "wave.waiting",
    "sol.occupancy",
    "sol.active_lanes",
    "sol.lds_conflicts",
    "sol.lds_conflict_share",
    "l1.sectors_per_load",
    "lds.conflict_share",
    "lds.conflict_ways",
    "diagnosis.coalesced",
    "diagnosis.load_bytes",
    "diagnosis.store_bytes",
    "diagnosis.scratch_share",
    "diagnosis.working_lanes",
    "diagnosis.l2_per_l1",
    "diagnosis.memory_per_l1",
    "diagnosis.rereads",
];

/// Picks the evidence out of the metrics of one architecture.
pub(crate) struct Counting<'m>(Vec<(usize, &'m Metric)>);

pub(crate) struct Counted {
    pub limit: Limit,
    /// How busy each unit is, from 0 to 1.
    busy: BTreeMap<Unit, f64>,
    clues: Clues,
}

pub(super) struct Clues(HashMap<&'static str, Reading>);

impl<'m> Counting<'m> {
    pub fn needs(metric: &Metric) -> bool {
        metric.limit.is_some() || CLUES.contains(&&*metric.id)
    }

    pub fn new(metrics: &'m [Metric]) -> Self {
        Self(metrics.iter().enumerate().filter(|(_, metric)| Self::needs(metric)).collect())
    }

    /// `read` gives the kernel's reading of the metric at an index.
    pub fn of(&self, read: impl Fn(usize) -> Reading) -> Counted {
        let clue = |&(index, metric): &(usize, &Metric)| {
            Some((*CLUES.iter().find(|id| **id == &*metric.id)?, read(index)))
        };
        let clues = Clues(self.0.iter().filter_map(clue).collect());
        let working_cus = clues.value("wave.workgroups_per_cu").map_or(1.0, |it| it.min(1.0));
        let load = |&(index, metric): &(usize, &'m Metric)| {
            let (unit, name) = metric.limit?;
            let reading = Some(read(index)).filter(|it| !it.has_wrong_cycles);
            let part = if metric.while_active { working_cus } else { 1.0 };
            let percent = reading.and_then(|it| Some(it.percent_of_peak? * part));
            Some(Load { metric, unit, name, percent })
        };
        let loads = Vec::from_iter(self.0.iter().filter_map(load));
        let mut busy = BTreeMap::<_, f64>::new();
        for Load { unit, percent, .. } in &loads {
            if let Some(percent) = percent {
                let own = busy.entry(*unit).or_default();
                *own = own.max(percent / 100.0);
            }
        }
        // `Unit::Compute` duplicates the busiest of the other pipes, but would not fall when a rule
        // relieves that pipe.
        if busy.contains_key(&Unit::Vector) {
            busy.remove(&Unit::Compute);
        }
        let mut counted = Counted { limit: limit::of(&loads, &clues), busy, clues };
        if loads.iter().any(Load::is_absurd) {
            counted.busy.clear();
            counted.clues.0.clear();
        }
        counted
    }
}

impl Clues {
    pub fn reading(&self, id: &str) -> Option<&Reading> {
        debug_assert!(CLUES.contains(&id), "{id}");
        self.0.get(id)
    }

    pub fn value(&self, id: &str) -> Option<f64> {
        self.reading(id).filter(|it| it.impossible.is_none())?.value
    }

    /// The metric's share of its peak, from 0 to 1.
    pub fn share(&self, id: &str) -> Option<f64> {
        self.value(id).and(self.reading(id)?.percent_of_peak).map(|percent| percent / 100.0)
    }
}

impl Counted {
    pub(super) fn value(&self, id: &str) -> Option<f64> {
        self.clues.value(id)
    }

    pub(super) fn share(&self, id: &str) -> Option<f64> {
        self.clues.share(id)
    }

    pub(super) fn busy(&self, unit: Unit) -> Option<f64> {
        self.busy.get(&unit).copied()
    }

    /// On NVIDIA, shared memory is part of L1.
    pub(super) fn lds_part_of_l1(&self, is_nvidia: bool) -> f64 {
        let both = self.busy(Unit::Lds).zip(self.busy(Unit::L1)).filter(|_| is_nvidia);
        both.map_or(0.0, |(lds, l1)| (lds / l1).min(1.0))
    }

    fn busiest(&self) -> f64 {
        self.busy.values().copied().fold(0.0, f64::max)
    }

    /// The share of the time that is saved if each unit keeps only the fraction `kept` of its work.
    /// The saving is the work taken off the most relieved unit, until another unit becomes the
    /// limit.
    pub(super) fn saving(&self, kept: impl Fn(Unit) -> f64) -> f64 {
        let after = |(unit, busy): (&Unit, &f64)| busy * kept(*unit).clamp(0.0, 1.0);
        let relief = self.busy.iter().map(|unit| unit.1 - after(unit)).fold(0.0, f64::max);
        let left = self.busy.iter().map(after).fold(0.0, f64::max);
        let busiest = self.busiest();
        let reached = if busiest >= NEAR_PEAK { busiest } else { REACHABLE };
        (relief / busiest.max(REACHABLE)).min(1.0 - left / reached).max(0.0)
    }

    /// The saving if only the fraction `left` of the bytes through L1 remains. L2 and memory are
    /// relieved if they move more than what remains, but not of traffic that bypasses L1.
    pub(super) fn saving_with_traffic(&self, left: f64, is_nvidia: bool) -> f64 {
        /// A level fetches at most this much for each byte that L1 asks for.
        const MOST_FETCHED: f64 = 2.0;
        let at = |id| match self.value(id) {
            Some(ratio) if ratio < 1.0 => left / ratio,
            Some(ratio) => 1.0 - (1.0 - left) * (MOST_FETCHED / ratio).min(1.0),
            None => 1.0,
        };
        self.saving(|unit| match unit {
            Unit::L1 => 1.0 - (1.0 - left) * (1.0 - self.lds_part_of_l1(is_nvidia)),
            Unit::L2 => at("diagnosis.l2_per_l1"),
            Unit::Memory => at("diagnosis.memory_per_l1"),
            _ => 1.0,
        })
    }

    /// The saving if requests get `factor` times wider, which also relieves the caches. `None`
    /// unless it is known that no other unit is near its peak.
    pub(super) fn saving_with_wider_requests(&self, factor: f64) -> Option<f64> {
        let others = self.busy.iter().filter(|(unit, _)| ![Unit::L1, Unit::L2].contains(unit));
        let busiest = others.map(|(_, busy)| *busy).fold(self.busy(Unit::Memory)?, f64::max);
        (busiest < NEAR_PEAK).then(|| 1.0 - (1.0 / factor).max(busiest / REACHABLE))
    }

    /// The saving if up to `factor` times as much work is in flight. `None` unless it is known that
    /// no unit is near its peak.
    pub(super) fn saving_in_parallel(&self, factor: f64) -> Option<f64> {
        let busiest = self.busiest();
        let is_known =
            self.busy.contains_key(&Unit::Memory) && self.busy.keys().any(|it| !it.is_memory());
        (is_known && self.limit.percent? < 100.0 * NEAR_PEAK)
            .then(|| 1.0 - (1.0 / factor).max(busiest / REACHABLE))
    }
}
