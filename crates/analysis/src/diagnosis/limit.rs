//! Says what limits a kernel, from how near each unit is to its peak.

use std::sync::Arc;

use serde::Serialize;
use wavetap_counters::metrics::{Metric, Unit};
use wavetap_profile::units::{duration, figure, listed};

use super::counted::Clues;

/// A unit at this share of its peak or above is considered the limit. Real kernels reach 0.8 to
/// 0.95, and below 0.6 Nsight Compute also points to latency.
pub const NEAR_PEAK: f64 = 0.6;

/// Starting the waves of a kernel and draining them takes some microseconds.
pub const SHORT_NS: f64 = 10_000.0;

/// If a grid fills more than this share of the CUs, splitting it further costs about as much as it
/// gains.
pub const FEW_CUS: f64 = 0.75;

/// Beyond this percentage of what is possible, the counters are wrong and not just noisy.
const ABSURD: f64 = 150.0;

/// Two metrics of the same unit may differ by this many percentage points.
const ROUNDING: f64 = 3.0;

/// What keeps a kernel from running faster.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Limit {
    pub kind: LimitKind,
    /// The id of the metric that is nearest to its peak.
    pub metric: Option<Arc<str>>,
    /// The name that `sentence` uses for that metric.
    pub nearest: Option<&'static str>,
    /// That metric's percentage of its peak.
    pub percent: Option<f64>,
    /// The verdict as shown to the user.
    pub sentence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum LimitKind {
    /// An arithmetic pipeline is near its peak.
    Compute,
    /// A level of the memory hierarchy is near its peak.
    Memory,
    /// No unit is near its peak: the waves mostly wait.
    Latency,
    /// The launch is too small or too short to fill the GPU.
    TooLittleWork,
    /// The counters are missing or inconclusive.
    Unknown,
}

/// One metric of how busy a unit is.
pub(super) struct Load<'m> {
    pub metric: &'m Metric,
    pub unit: Unit,
    pub name: &'static str,
    pub percent: Option<f64>,
}

impl Load<'_> {
    pub fn is_absurd(&self) -> bool {
        self.percent > Some(ABSURD * self.metric.most)
    }
}

pub(super) fn of(loads: &[Load<'_>], clues: &Clues) -> Limit {
    let mut known = Vec::from_iter(loads.iter().filter_map(|load| Some((load.percent?, load))));
    known.sort_by(|a, b| b.0.total_cmp(&a.0));
    // Name the generic "busiest pipe" metric only if no other metric identifies that pipe.
    let others =
        Vec::from_iter(known.iter().filter(|it| it.1.unit != Unit::Compute).map(|it| it.0));
    known.retain(|(percent, load)| {
        load.unit != Unit::Compute || others.iter().all(|other| (other - percent).abs() > ROUNDING)
    });
    let Some(&(percent, nearest)) = known.first() else {
        let cause = match clues.value("wave.duration") {
            _ if loads.is_empty() => "wavetap has no metrics for this GPU",
            Some(_) => "the profile lacks the counters or peak rates needed to compute utilization",
            None => "it has no duration, so its rates cannot be computed",
        };
        let sentence = format!("What limits it is not known: {cause}.");
        return Limit {
            kind: LimitKind::Unknown,
            metric: None,
            nearest: None,
            percent: None,
            sentence,
        };
    };
    let (kind, sentence) = verdict(&known, loads, clues);
    let metric = Some(nearest.metric.id.clone());
    Limit { kind, metric, nearest: Some(nearest.name), percent: Some(percent), sentence }
}

/// `known` is not empty, and is sorted by descending percentage.
fn verdict(known: &[(f64, &Load<'_>)], all: &[Load<'_>], clues: &Clues) -> (LimitKind, String) {
    let (percent, load @ Load { unit, name, .. }) = known[0];
    let nearest = format!("{name} is at {percent:.0}% of its peak");
    let unknown =
        |cause: String| (LimitKind::Unknown, format!("What limits it is not known: {cause}."));
    let too_little = |cause: String| {
        (LimitKind::TooLittleWork, format!("Too little work: {cause}, and {nearest}."))
    };
    if load.is_absurd() {
        return unknown(format!(
            "{name} is at {}% of its peak, which is impossible",
            figure(percent)
        ));
    }
    if percent >= 100.0 * NEAR_PEAK {
        let (kind, word) = match unit.is_memory() {
            true => (LimitKind::Memory, "Memory"),
            false => (LimitKind::Compute, "Compute"),
        };
        let next = known.get(1).filter(|next| next.0 >= 100.0 * NEAR_PEAK);
        let next = next.map(|(percent, load)| format!(", and {} at {percent:.0}%", load.name));
        return (kind, format!("{word}-bound: {nearest}{}.", next.unwrap_or_default()));
    }
    if let Some(workgroups) = clues.value("wave.workgroups_per_cu").filter(|it| *it <= FEW_CUS) {
        return too_little(format!(
            "its workgroups occupy only {:.0}% of the CUs",
            100.0 * workgroups
        ));
    }
    if let Some(time) = clues.value("wave.duration").filter(|it| *it < SHORT_NS) {
        return too_little(format!("{} is too short to fill the GPU", duration(time as u64)));
    }
    if let Some(clock) = clues.reading("wave.clock").filter(|it| it.has_wrong_cycles) {
        let clock = figure(clock.value.unwrap_or_default().round());
        return unknown(format!(
            "{nearest}, but its cycle count and duration imply a clock of {clock} GHz, so cycle-based metrics are wrong"
        ));
    }
    // Any known compute metric stands in for a missing one, such as vector utilization for vector
    // throughput. On NVIDIA, the L1 metric also covers LDS.
    let has = |wanted: fn(Unit) -> bool| known.iter().any(|(_, load)| wanted(load.unit));
    let is_covered = |load: &Load<'_>| match load.unit {
        Unit::Lds => known.iter().any(|(_, other)| other.metric.while_active),
        unit => !unit.is_memory() && has(|unit| !unit.is_memory()),
    };
    let lacking = all.iter().filter(|load| load.percent.is_none() && !is_covered(load));
    let lacking = Vec::from_iter(lacking.map(|load| load.name));
    if !lacking.is_empty() && clues.value("wave.duration").is_none() {
        return unknown("it has no duration, so its bandwidths cannot be computed".to_owned());
    }
    if !lacking.is_empty() {
        return unknown(format!(
            "{nearest}, but the profile lacks the counters or the peak of {}",
            listed(&lacking, 4)
        ));
    }
    let waiting =
        clues.value("wave.waiting").map(|it| format!("waves wait for {it:.0}% of their time"));
    let occupancy =
        clues.share("sol.occupancy").map(|it| format!("occupancy is {:.0}%", 100.0 * it));
    let clues = Vec::from_iter(waiting.into_iter().chain(occupancy));
    let clues = if clues.is_empty() { String::new() } else { format!("; {}", listed(&clues, 2)) };
    let nearest = format!("{name} is the nearest, at {percent:.0}%");
    (LimitKind::Latency, format!("Latency-bound: no unit is near its peak ({nearest}){clues}."))
}
