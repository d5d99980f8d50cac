//! Warnings about missing or untrustworthy metrics.

use std::collections::BTreeSet;

use wavetap_profile::Severity::{Info, Warning};
use wavetap_profile::units::{counted, figure, listed};
use wavetap_profile::{Catalog, Finding, GpuId};

use super::GpuMetrics;
use super::gpu::GpuFold;
use super::properties::{CORRECTABLE, corrected, described, property};
use super::readings::IN_ONE_DISPATCH;

const HOW_TO_COLLECT: &str = "`wavetap record --counters sol -- PROGRAM` collects the counters for the \
    speed-of-light metrics, and `--counters full` those for every metric.";

/// The finding for a result without any GPU. `filtered_out` is true if the profile does have
/// counters.
pub(super) fn of_nothing(filtered_out: bool) -> Finding {
    let message = match filtered_out {
        true => "The options select no dispatch with counters. `wavetap report` lists the kernels."
            .into(),
        false => format!("The profile has no hardware counters. {HOW_TO_COLLECT}"),
    };
    Finding::new(Warning, "no_counters", message)
}

/// The finding for a GPU that ran kernels without counters, while other GPUs have counters.
pub(super) fn of_uncounted(catalog: &Catalog, gpu: GpuId) -> Finding {
    let label = catalog[gpu].label();
    let message = format!("{label} is left out: none of the selected kernels was counted on it.");
    Finding::new(Warning, "no_counters", message).on(gpu)
}

/// The findings for one GPU. `gpu` has all metrics of `fold`, and `shown` says which were
/// requested.
pub(super) fn of_gpu(
    fold: &GpuFold,
    gpu: &GpuMetrics,
    id: GpuId,
    catalog: &Catalog,
    shown: &[bool],
) -> Vec<Finding> {
    let label = &gpu.label;
    let metrics = |count: usize| counted(count as u64, "metric", "metrics");
    let mut found = Vec::new();
    if fold.formulas.metrics.is_empty() {
        let message = match &gpu.device.arch {
            Some(arch) => {
                format!(
                    "No metrics are defined for {arch}, so only raw counters are shown for {label}."
                )
            }
            None => format!(
                "The architecture of {label} is not known, so only raw counters are shown. \
                 Describe the machine with --topology."
            ),
        };
        found.push(Finding::new(Warning, "no_metrics", message));
    }

    let correction = |name: &str| {
        let (stated, used) = (catalog.property(id, name)?, corrected(catalog, id, name)?);
        Some(format!("{} is taken as {}, not {}", described(name), figure(used), figure(stated)))
    };
    let corrections = Vec::from_iter(CORRECTABLE.into_iter().filter_map(correction));
    if !corrections.is_empty() {
        let message = format!(
            "The profile gives the CU count of all of {label} but other properties of a single die, so {}.",
            listed(&corrections, CORRECTABLE.len()),
        );
        found.push(Finding::new(Warning, "properties_corrected", message));
    }

    let readings = || gpu.metrics.iter().map(|metric| &metric.reading);
    if let Some(why) =
        readings().find(|it| it.has_wrong_cycles).and_then(|it| it.impossible.as_ref())
    {
        let message = format!(
            "On {label}, {why}. The counters ran for much longer than the kernel, so occupancy and the \
             other cycle-based metrics are too low, and are marked. Time-based metrics are still valid."
        );
        found.push(Finding::new(Warning, "impossible_clock", message));
    }

    let mut impossible: Vec<_> = readings()
        .filter(|reading| !reading.has_wrong_cycles)
        .filter_map(|reading| Some((reading, reading.impossible.as_ref()?)))
        .collect();
    // List causes first, then their consequences, and last the problems of single dispatches.
    impossible
        .sort_by_key(|(reading, why)| (reading.value.is_none(), why.starts_with(IN_ONE_DISPATCH)));
    if !impossible.is_empty() {
        let mut reasons = BTreeSet::new();
        let distinct = impossible.iter().filter(|(_, why)| reasons.insert(*why)).take(4);
        let examples: Vec<_> = distinct.map(|(it, why)| format!("{} ({why})", it.id)).collect();
        let message = format!(
            "On {label}, {} cannot be true: {}. The kernels may have run differently in each pass, \
             other work may have shared the GPU, or the file may have been changed.",
            metrics(impossible.len()),
            examples.join(", "),
        );
        found.push(Finding::new(Warning, "impossible_values", message));
    }

    let asked = || gpu.metrics.iter().zip(shown).filter(|(_, shown)| **shown).map(|(it, _)| it);
    let outputs = fold.formulas.program.outputs.iter().zip(&gpu.metrics).zip(shown);
    let (mut unknown, mut affected) = (BTreeSet::new(), 0);
    for ((output, _), _) in outputs.filter(|((_, metric), shown)| **shown && !metric.uncollected) {
        let needed = output.properties.iter().chain(&output.peak_properties);
        let own: Vec<_> = needed.filter(|name| property(catalog, id, name).is_none()).collect();
        affected += usize::from(!own.is_empty());
        unknown.extend(own);
    }
    if affected > 0 {
        let unknown: Vec<_> = unknown.iter().map(|name| described(name)).collect();
        let message = format!(
            "The profile does not give {} of {label}, which leaves {} without a value or a peak.",
            listed(&unknown, 8),
            metrics(affected),
        );
        found.push(Finding::new(Warning, "properties_missing", message));
    }

    let uncollected = asked().filter(|metric| metric.uncollected).count();
    if uncollected > 0 {
        let message = format!(
            "On {label}, the counters of {uncollected} of {} were not collected. \
             `wavetap record --counters full -- PROGRAM` collects all.",
            metrics(asked().count()),
        );
        found.push(Finding::new(Info, "counters_not_collected", message));
    }
    found.into_iter().map(|finding| finding.on(id)).collect()
}
