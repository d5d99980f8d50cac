//! Changes in the counter metrics of each kernel.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::MetricChange;
use super::names::Pair;
use super::run::Run;
use crate::metrics::{GpuMetrics, KernelMetrics, Metric};

/// Smaller relative changes are not listed, even if the metric does not vary between dispatches.
const SMALLEST_CHANGE: f64 = 0.05;

/// A metric over all dispatches of a kernel, on all GPUs and in all runs.
#[derive(Clone, Copy)]
struct Values<'a> {
    metric: &'a Metric,
    sum: f64,
    dispatches: f64,
    least: f64,
    most: f64,
}

/// The kernels of one side that have counters.
struct Side<'a> {
    /// Each kernel on each GPU of each run, with the index of that GPU in `metrics`.
    kernels: FxHashMap<&'a str, Vec<(usize, &'a KernelMetrics)>>,
    /// The metrics of each GPU, each with its index in the sorted metric ids of both sides.
    metrics: Vec<Vec<(usize, &'a Metric)>>,
    id_count: usize,
}

fn gpus(runs: &[Run]) -> impl Iterator<Item = &GpuMetrics> {
    runs.iter().flat_map(|run| &run.metrics)
}

impl<'a> Side<'a> {
    fn new(runs: &'a [Run], ids: &[&str]) -> Self {
        let (mut kernels, mut metrics) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for gpu in gpus(runs) {
            for kernel in &gpu.kernels {
                kernels.entry(&*kernel.name).or_default().push((metrics.len(), kernel));
            }
            let index = |metric: &Metric| ids.partition_point(|id| **id < *metric.reading.id);
            metrics.push(gpu.metrics.iter().map(|metric| (index(metric), metric)).collect());
        }
        Self { kernels, metrics, id_count: ids.len() }
    }

    /// The kernel's values, indexed like the sorted metric ids.
    fn values(&self, kernel: &str) -> Option<Vec<Option<Values<'a>>>> {
        let (kernels, mut all) = (self.kernels.get(kernel)?, vec![None; self.id_count]);
        for (gpu, kernel) in kernels {
            for (&(index, metric), reading) in self.metrics[*gpu].iter().zip(kernel.metrics.iter())
            {
                let (Some(value), None) = (reading.value, reading.impossible) else { continue };
                let new = Values { metric, sum: 0.0, dispatches: 0.0, least: value, most: value };
                let own = all[index].get_or_insert(new);
                own.sum += value * kernel.dispatches as f64;
                own.dispatches += kernel.dispatches as f64;
                own.least = own.least.min(reading.min.unwrap_or(value));
                own.most = own.most.max(reading.max.unwrap_or(value));
            }
        }
        Some(all)
    }
}

/// The metrics whose old and new ranges, over all dispatches, do not overlap. Speed-of-light
/// metrics come first, and then the largest changes.
pub fn changes(pairs: &[Pair<'_>], old: &[Run], new: &[Run]) -> Vec<MetricChange> {
    let metrics = gpus(old).chain(gpus(new)).flat_map(|gpu| &gpu.metrics);
    let ids = Vec::from_iter(BTreeSet::from_iter(metrics.map(|metric| &*metric.reading.id)));
    let (old, new, mut changes) = (Side::new(old, &ids), Side::new(new, &ids), Vec::new());
    for (kernel, old, new) in
        pairs.iter().filter_map(|&[a, b]| Some((b?, old.values(a?)?, new.values(b?)?)))
    {
        for (before, after) in old.into_iter().zip(new).filter_map(|(old, new)| old.zip(new)) {
            let [old, new] = [before, after].map(|it| it.sum / it.dispatches);
            let Metric { reading, panel, name, unit, .. } = after.metric;
            // A percentage is compared in percentage points. Otherwise values near 0 would lead the
            // list.
            let whole = if unit == "%" { 100.0 } else { 0.0 };
            let size = (new - old).abs() / old.abs().max(new.abs()).max(whole);
            let lie_apart = before.most < after.least || after.most < before.least;
            if lie_apart && size >= SMALLEST_CHANGE && before.metric.unit == *unit {
                let (kernel, id, name, unit) =
                    (kernel.to_owned(), reading.id.clone(), name.clone(), unit.clone());
                let change = (old != 0.0).then(|| new / old - 1.0);
                changes
                    .push((size, MetricChange { kernel, id, panel, name, unit, old, new, change }));
            }
        }
    }
    let is_detail = |change: &MetricChange| change.panel != "sol";
    changes.sort_by(|a, b| is_detail(&a.1).cmp(&is_detail(&b.1)).then(b.0.total_cmp(&a.0)));
    changes.into_iter().map(|(_, change)| change).collect()
}
