//! The figures that each view compares.

use indexmap::IndexMap;
use wavetap_profile::TraceMethod;

use super::{Label, Sheet, Standing};
use crate::diagnosis::{KernelAdvice, Limit};
use crate::isa::{DispatchCost, Isa};
use crate::metrics::{GpuMetrics, KernelMetrics, Metrics};
use crate::roofline::{Kernel, Level, Roofline};

impl Sheet {
    fn new(gpu: &str, kernel: &str, limit: Option<&Limit>, advice: &[KernelAdvice]) -> Self {
        let standing = Standing {
            kernel: kernel.to_owned(),
            gpu: gpu.to_owned(),
            verdict: limit.map(|limit| limit.sentence.clone()),
            advice: advice.iter().map(|it| it.code).collect(),
        };
        Self { standing, figures: IndexMap::new() }
    }

    /// Values with the same label are summed.
    fn add(&mut self, table: &str, id: &str, name: Option<&str>, unit: &str, value: Option<f64>) {
        let [table, id, unit] = [table, id, unit].map(str::to_owned);
        let label = Label { table, id, name: name.map(str::to_owned), unit };
        value
            .into_iter()
            .for_each(|value| *self.figures.entry(label.clone()).or_default() += value);
    }

    fn add_time(&mut self, table: &str, total_ns: Option<u64>, dispatches: u64) {
        let mean = total_ns.map(|ns| ns as f64 / dispatches as f64);
        self.add(table, "mean_ns", Some("Time per dispatch"), "ns", mean);
    }
}

impl Metrics {
    /// With `is_brief`, only the key metrics.
    pub fn sheets(&self, is_brief: bool) -> Vec<Sheet> {
        const BRIEF: &str = "Key metrics";
        let sheet = |gpu: &GpuMetrics, kernel: &KernelMetrics| {
            let mut sheet = Sheet::new(&gpu.gpu, &kernel.name, Some(&kernel.limit), &kernel.advice);
            sheet.add_time(BRIEF, kernel.total_ns, kernel.dispatches);
            for (metric, reading) in gpu
                .metrics
                .iter()
                .zip(kernel.metrics.iter())
                .filter(|(it, _)| it.is_key || !is_brief)
            {
                let table = if is_brief { BRIEF.to_owned() } else { self.title_of(metric.table) };
                let value = reading.value.filter(|_| reading.impossible.is_none());
                sheet.add(&table, &reading.id, Some(&metric.name), &metric.unit, value);
            }
            sheet
        };
        self.gpus.iter().flat_map(|gpu| gpu.kernels.iter().map(move |it| sheet(gpu, it))).collect()
    }
}

impl Roofline {
    /// One sheet for each kernel that has counters.
    pub fn sheets(&self) -> Vec<Sheet> {
        const TABLE: &str = "Roofline";
        let sheet = |gpu: &str, kernel: &Kernel| {
            let diagnosis = &kernel.diagnosis;
            let mut sheet =
                Sheet::new(gpu, &kernel.name, diagnosis.limit.as_ref(), &diagnosis.advice);
            sheet.add_time(TABLE, kernel.total_ns, kernel.dispatches);
            sheet.add(TABLE, "gflops", Some("Floating-point rate"), "GFLOP/s", kernel.gflops);
            for level in Level::DRAWN {
                let name = level.roof().label();
                let id = |key: &str| format!("{key}.{}", name.to_lowercase());
                sheet.add(
                    TABLE,
                    &id("gbps"),
                    Some(&format!("{name} bandwidth")),
                    "GB/s",
                    kernel.gbps[&level],
                );
                sheet.add(
                    TABLE,
                    &id("intensity"),
                    Some(&format!("{name} intensity")),
                    "FLOP/byte",
                    kernel.intensity[&level],
                );
            }
            sheet.add(
                TABLE,
                "percent_of_roof",
                Some("Share of nearest roof"),
                "%",
                kernel.percent_of_roof,
            );
            sheet
        };
        let kernels =
            self.gpus.iter().flat_map(|gpu| gpu.kernels.iter().map(move |it| (&gpu.gpu, it)));
        kernels
            .filter(|(_, it)| it.measured_dispatches > 0)
            .map(|(gpu, it)| sheet(gpu, it))
            .collect()
    }
}

impl Isa {
    /// The cost of each cause, line and loop. Dispatches should have been added up by kernel.
    pub fn sheets(&self) -> Vec<Sheet> {
        let sheet = |dispatch: &DispatchCost| {
            let DispatchCost { gpu, kernel, diagnosis, verdict, .. } = dispatch;
            let kernel = kernel.as_deref().unwrap_or(super::UNNAMED_KERNEL);
            let mut sheet = Sheet::new(gpu, kernel, diagnosis.limit.as_ref(), &diagnosis.advice);
            sheet.standing.verdict.get_or_insert_with(|| verdict.clone());
            let (unit, scale) = comparable_unit(dispatch);
            let mut add = |table, id: &str, cost: u64| {
                // Files are matched by name, since each side may have been built in its own folder.
                let id = if table == "Spent on" { id } else { id.rsplit('/').next().unwrap_or(id) };
                sheet.add(table, id, None, unit, Some(cost as f64 * scale));
            };
            add("Spent on", "all", dispatch.cost);
            dispatch.causes.iter().for_each(|it| add("Spent on", it.description, it.cost));
            let part = self.part(dispatch.trace);
            let lines = part.lines.iter().filter(|line| line.cost > 0);
            lines.for_each(|it| add("Source line", &format!("{}:{}", it.file, it.line), it.cost));
            let mut starts = Vec::from_iter(part.loops.iter().map(|it| (it.first, it.depth)));
            starts.sort_unstable();
            for own in part.loops {
                let number = || {
                    format!(
                        "loop {}",
                        1 + starts.partition_point(|it| *it < (own.first, own.depth))
                    )
                };
                add(
                    "Loop",
                    &format!("{} (depth {})", own.source.clone().unwrap_or_else(number), own.depth),
                    own.cost,
                );
            }
            sheet
        };
        self.dispatches.iter().map(sheet).collect()
    }
}

/// A unit that does not depend on how much was traced or sampled, and the factor that converts a
/// cost to that unit.
fn comparable_unit(dispatch: &DispatchCost) -> (&'static str, f64) {
    let each = 1.0 / dispatch.dispatches.len() as f64;
    match (dispatch.method, dispatch.waves.filter(|it| *it > 0), dispatch.sample_period) {
        (TraceMethod::ThreadTrace, Some(waves), _) => ("cycles/wave", 1.0 / waves as f64),
        (TraceMethod::ThreadTrace, None, _) => ("cycles/dispatch", each),
        (TraceMethod::PcSampling, _, Some(period)) => {
            ("sampled cycles/dispatch", each * period as f64)
        }
        (TraceMethod::PcSampling, _, None) => ("samples/dispatch", each),
    }
}
