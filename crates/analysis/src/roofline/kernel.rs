//! Places a kernel on the roofline, from its totals.

use std::collections::BTreeMap;

use wavetap_profile::Roof;
use wavetap_profile::units::{figure, grouped};

use super::ceilings::Ceilings;
use super::fold::KernelFold;
use super::{ByLevel, Kernel, KernelPoint, Level, Point};
use crate::diagnosis::Diagnosis;
use crate::diagnosis::NEAR_PEAK;

/// A GPU may run above its stated clock, and counts and times come from different passes.
const SLACK: f64 = 1.25;

/// On AMD, the cycles that start and stop the counters are a few percent of a dispatch this long.
const CLOCKED_NS: f64 = 500_000.0;

pub(super) fn of(
    name: &str,
    fold: &KernelFold,
    ceilings: &Ceilings,
    diagnosis: Diagnosis,
) -> Kernel {
    let all = if fold.counted.dispatches > 0 { fold.counted } else { fold.launched };
    let sums = fold.fullest();
    let mut work = sums.map(|sums| sums.work.clone()).unwrap_or_default();
    work.retain(|_, amount| amount.is_finite());
    let has_llc = ceilings.values.contains_key(&Roof::Llc);
    work.extend(work.get(&Roof::Hbm).filter(|_| has_llc).map(|bytes| (Roof::Llc, *bytes)));
    let ns = sums.and_then(|sums| sums.pace.ns);
    let is_long = ns.zip(sums).is_some_and(|(ns, sums)| ns / sums.dispatches as f64 >= CLOCKED_NS);
    let clock_mhz =
        sums.and_then(|sums| sums.pace.mhz()).filter(|_| is_long || ceilings.running_mhz.is_some());
    let [roofs, peaks] = ceilings.at_clock(clock_mhz);

    let mut operations = work.clone();
    operations.retain(|roof, _| !roof.is_bandwidth());
    let total = |of_integers| {
        let kind = operations.iter().filter(|(roof, _)| roof.is_integer() == of_integers);
        kind.map(|(_, count)| *count).reduce(|sum, count| sum + count)
    };
    let (flop, iop) = (total(false), total(true));
    let compute_roof = data_type(&operations);
    let bytes = |level: Level| work.get(&level.roof()).copied();
    let drawn = compute_roof.and_then(|roof| if roof.is_integer() { iop } else { flop });
    let point = |level| {
        let at = Point { intensity: ratio(drawn, bytes(level))?, gflops: ratio(drawn, ns)? };
        Some(KernelPoint { level, at })
    };

    let mut shares = shares_of(&work, ns, &roofs);
    let mut peak_shares = shares_of(&work, ns, &peaks);
    if has_llc {
        // Traffic that leaves L2 faster than memory can deliver was served by the last-level cache.
        shares.retain(|(roof, share)| *roof != Roof::Hbm || *share <= 1.0);
        peak_shares.retain(|(roof, _)| *roof != Roof::Hbm);
    }
    // If the arithmetic was not counted, a compute roof may be nearer than a distant memory roof.
    let nearest = (shares.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)))
        .filter(|(_, share)| !operations.is_empty() || *share >= NEAR_PEAK);
    let mut kernel = Kernel {
        name: name.to_owned(),
        dispatches: all.dispatches,
        total_ns: all.total_ns,
        measured_dispatches: sums.map_or(0, |sums| sums.dispatches),
        flop,
        gflops: ratio(flop, ns),
        giops: ratio(iop, ns),
        compute_roof,
        bytes: by_level(bytes),
        gbps: by_level(|level| ratio(bytes(level), ns)),
        intensity: by_level(|level| ratio(flop, bytes(level))),
        points: Level::DRAWN.into_iter().filter_map(point).collect(),
        nearest_roof: nearest.map(|(roof, _)| roof),
        percent_of_roof: nearest.map(|(_, share)| 100.0 * share),
        clock_mhz,
        diagnosis,
        note: None,
        impossible: impossible(fold, &peak_shares),
        operations,
    };
    kernel.note = note(&kernel, ns);
    kernel
}

fn ratio(above: Option<f64>, below: Option<f64>) -> Option<f64> {
    Some(above? / below?).filter(|ratio| ratio.is_finite())
}

fn by_level(figure: impl Fn(Level) -> Option<f64>) -> ByLevel {
    Level::ALL.into_iter().map(|level| (level, figure(level))).collect()
}

/// The data type with the most operations. Every kernel computes addresses, so vector integers
/// count only if there is no other arithmetic.
fn data_type(operations: &BTreeMap<Roof, f64>) -> Option<Roof> {
    let rank = |roof: Roof| !matches!(roof, Roof::I8 | Roof::I32 | Roof::I64);
    let done = operations.iter().filter(|(_, count)| **count > 0.0);
    let most = done.max_by(|a, b| rank(*a.0).cmp(&rank(*b.0)).then(a.1.total_cmp(b.1)));
    most.map(|(roof, _)| *roof)
}

/// The share of each roof that `work` reaches in `ns`.
fn shares_of(
    work: &BTreeMap<Roof, f64>,
    ns: Option<f64>,
    roofs: &BTreeMap<Roof, f64>,
) -> Vec<(Roof, f64)> {
    let share = |(roof, amount): (&Roof, &f64)| {
        let share = ratio(ratio(Some(*amount), ns), roofs.get(roof).copied())?;
        (share > 0.0).then_some((*roof, share))
    };
    work.iter().filter_map(share).collect()
}

fn impossible(fold: &KernelFold, peak_shares: &[(Roof, f64)]) -> Option<String> {
    // Sparse matrix instructions count twice the operations that they compute.
    let most = |roof: Roof| if roof.is_matrix() { 2.0 * SLACK } else { SLACK };
    match peak_shares.iter().find(|(roof, share)| *share > most(*roof)) {
        Some((roof, share)) => {
            Some(format!("it reaches {}% of the {} peak", figure(100.0 * share), roof.label()))
        }
        None => fold.has_negative.then(|| "its counters give negative traffic".to_owned()),
    }
}

fn note(kernel: &Kernel, ns: Option<f64>) -> Option<String> {
    let undrawn = match kernel.compute_roof {
        _ if !kernel.points.is_empty() => None,
        _ if kernel.measured_dispatches == 0 => Some("the roofline counters were not collected"),
        _ if kernel.flop.is_none() => Some("its arithmetic was not counted"),
        None => Some("it has no floating-point work"),
        _ if ns.is_none_or(|ns| ns == 0.0) => Some("it has no duration"),
        _ if kernel.bytes.values().all(Option::is_none) => Some("its traffic was not counted"),
        _ => Some("it moves no data"),
    };
    let (measured, all) = (kernel.measured_dispatches, kernel.dispatches);
    match undrawn {
        Some(reason) => Some(format!("Not drawn: {reason}.")),
        None if measured < all => Some(format!(
            "Based on {} of its {} dispatches: the others lack a counter or a duration.",
            grouped(measured),
            grouped(all)
        )),
        None => (kernel.compute_roof.is_some_and(Roof::is_integer))
            .then(|| "Drawn by its integer operations.".to_owned()),
    }
}
