//! Warnings about missing or untrustworthy parts of a roofline.

use std::collections::BTreeSet;

use wavetap_profile::Severity::{Info, Warning};
use wavetap_profile::units::{counted, listed};
use wavetap_profile::{Basis, Finding, Roof};

use super::{GpuRoofline, Kernel, Level};

const HOW_TO_COLLECT: &str = "`wavetap record --counters roofline -- PROGRAM` collects them.";
const HOW_TO_MEASURE: &str = "Run `wavetap roofline --measure` on its host to benchmark it.";

/// The finding for a result without any GPU.
pub(super) fn of_nothing() -> Finding {
    let message = "The profile has no kernels, or the options select none. `wavetap report` lists \
                   what it has.";
    Finding::new(Warning, "no_counters", message)
}

/// `countable` lists the roofs that the architecture has formulas for. It is `None` if the GPU has
/// no counters.
pub(super) fn of_gpu(
    gpu: &GpuRoofline,
    countable: Option<&[Roof]>,
) -> impl Iterator<Item = Finding> {
    let name = format!("GPU {}", wavetap_profile::place(&gpu.gpu, &gpu.device));
    let mut found = Vec::from_iter(of_counters(gpu, &name, countable));
    found.extend(of_ceilings(gpu, &name));

    let impossible = || gpu.kernels.iter().filter_map(|it| Some((it, it.impossible.as_ref()?)));
    found.extend(impossible().next().map(|(kernel, why)| {
        let message = format!(
            "On {name}, the figures of {} cannot be true. For {}, {why}. The kernels may have run \
             differently in each pass, or other work may have shared the GPU.",
            counted(impossible().count() as u64, "kernel", "kernels"),
            kernel.name,
        );
        Finding::new(Warning, "impossible_values", message)
    }));
    let is_untimed = |it: &&Kernel| it.measured_dispatches > 0 && it.total_ns.unwrap_or(0) == 0;
    let untimed = gpu.kernels.iter().filter(is_untimed).count() as u64;
    found.extend((untimed > 0).then(|| {
        let kernels = counted(untimed, "kernel has", "kernels have");
        let message = format!("On {name}, {kernels} no duration, and so no rates.");
        Finding::new(Warning, "times_missing", message)
    }));
    found.into_iter()
}

fn labels(roofs: impl IntoIterator<Item = Roof>) -> Option<String> {
    let labels: Vec<_> = BTreeSet::from_iter(roofs).into_iter().map(Roof::label).collect();
    (!labels.is_empty()).then(|| listed(&labels, 12))
}

fn of_counters(gpu: &GpuRoofline, name: &str, countable: Option<&[Roof]>) -> Option<Finding> {
    let warning = |code, message: String| Some(Finding::new(Warning, code, message));
    let Some(countable) = countable else {
        return warning(
            "no_counters",
            format!("The selected kernels of {name} have no hardware counters. {HOW_TO_COLLECT}"),
        );
    };
    let Some(arch) = &gpu.device.arch else {
        let message = format!(
            "The architecture of {name} is not known, so its counters cannot be read. Describe the \
             machine with --topology."
        );
        return warning("no_metrics", message);
    };
    if countable.is_empty() {
        return warning("no_metrics", format!("No roofline is defined for {arch}."));
    }
    let has = |kernel: &Kernel, roof: Roof| {
        let level = Level::ALL.into_iter().find(|level| level.roof() == roof);
        level.map_or(kernel.operations.contains_key(&roof), |level| kernel.bytes[&level].is_some())
    };
    // LDS and integer counters are not needed to draw a kernel by its floating-point work.
    let needed = countable.iter().filter(|roof| !matches!(roof, Roof::Lds | Roof::I32 | Roof::I64));
    let sound = || gpu.kernels.iter().filter(|it| it.measured_dispatches > 0);
    let is_absent = |roof: &Roof| sound().all(|it| !has(it, *roof) && it.impossible.is_none());
    let uncounted = gpu.kernels.len() - sound().count();
    if sound().next().is_none() {
        let message = format!("{name} has none of the roofline's counters. {HOW_TO_COLLECT}");
        warning("no_counters", message)
    } else if let Some(absent) = labels(needed.copied().filter(is_absent)) {
        let message = format!(
            "On {name}, the counters of {absent} were not collected, so the figures omit that work. \
             {HOW_TO_COLLECT}"
        );
        warning("work_not_counted", message)
    } else if countable.iter().all(|roof| roof.is_bandwidth()) {
        let message = format!(
            "{arch} has no counters of arithmetic, so only bandwidths are shown for {name}."
        );
        warning("work_not_counted", message)
    } else {
        let kernels = counted(uncounted as u64, "kernel was", "kernels were");
        let message = format!("On {name}, {kernels} not counted.");
        (uncounted > 0).then(|| Finding::new(Info, "counters_not_collected", message))
    }
}

fn of_ceilings(gpu: &GpuRoofline, name: &str) -> impl Iterator<Item = Finding> {
    let shown = |basis| {
        labels(gpu.lines.iter().filter(|it| it.shown && it.basis == basis).map(|it| it.roof))
    };
    let borrowed = shown(Basis::SameModel).map(|roofs| {
        let message = format!(
            "The {roofs} roofs of {name} were measured on the same model, but possibly on another GPU."
        );
        Finding::new(Warning, "ceilings_of_same_model", message)
    });
    let peaks = shown(Basis::DataSheet).map(|roofs| {
        let message = format!(
            "The {roofs} roofs of {name} are data-sheet peaks, which no kernel quite reaches. \
             {HOW_TO_MEASURE}"
        );
        Finding::new(Info, "ceilings_of_data_sheet", message)
    });
    let used = gpu.kernels.iter().flat_map(|kernel| {
        kernel.points.iter().map(|point| point.level.roof()).chain(kernel.compute_roof)
    });
    let unknown = used.chain([Roof::Hbm]).filter(|roof| gpu.ceilings[roof].is_none());
    let missing = labels(unknown).map(|roofs| {
        let advice = match gpu.device.arch {
            Some(_) => HOW_TO_MEASURE,
            None => "Describe the machine with --topology.",
        };
        let message = format!("No ceiling is known for {roofs} of {name}. {advice}");
        Finding::new(Warning, "ceilings_missing", message)
    });
    [borrowed, peaks, missing].into_iter().flatten()
}
