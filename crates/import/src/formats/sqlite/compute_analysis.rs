//! The database of `rocprof-compute analyze --output-format db`. It has the dispatches of one or
//! more workloads, and in place of counters each kernel's mean of each metric.

use rustc_hash::FxHashMap;
use wavetap_counters::expr::{Expr, Operator};
use wavetap_counters::metrics::{MetricSet, PRECOMPUTED};
use wavetap_profile::{CountedDispatch, Dispatch, Event, Finding, Lane, NameId, Severity};

use super::Layout;
use super::database::Database;
use crate::formats::NAME_LOST;
use crate::formats::csv::{Places, Workload, ceilings};
use crate::frame::{Claim, DeviceId, Import, Readings, Richness};
use crate::json::Value;

pub const LAYOUT: Layout = Layout {
    recognise: |database, input| {
        let is_ours = database.has("compute_workload") && database.has("compute_dispatch");
        is_ours.then(|| Claim::whole_run("rocprof-compute's database", input, Richness::Records))
    },
    read,
};

struct Described {
    name: String,
    places: Places,
    metrics: Option<MetricSet>,
    /// The JSON of its benchmark's results.
    ceilings: String,
}

fn read(database: &Database, import: &mut Import<'_, '_>) {
    let mut workloads = FxHashMap::default();
    let columns = ["workload_id", "name", "sub_name", "sys_info_extdata", "roofline_bench_extdata"];
    database.scan("compute_workload", columns, |[id, name, model, system, ceilings]| {
        let mut places = Places::of_amd_gpus();
        Workload::from_json(Value(system.text().unwrap_or_default().as_bytes()))
            .describe(import, &mut places);
        let metrics = places
            .gpu
            .arch
            .as_deref()
            .filter(|_| import.wants_counters())
            .and_then(MetricSet::for_arch);
        let name = [name, model].map(|it| it.string().unwrap_or_default()).join("/");
        let ceilings = ceilings.string().unwrap_or_default();
        workloads.insert(id.id()?, Described { name, places, metrics, ceilings });
        Some(())
    });
    let mut kernels = FxHashMap::default();
    database.scan(
        "compute_kernel",
        ["kernel_uuid", "workload_id", "kernel_name"],
        |[id, workload, name]| {
            kernels.insert(id.id()?, (workload.id()?, import.kernel_name(&name.text()?)));
            Some(())
        },
    );
    let means = read_means(database, &workloads, &kernels, import);

    let (mut readings, mut laid_out_ns) = (Readings::default(), 0_i64);
    // Schema 1.0 has the last three, and no table of kernels.
    let columns = [
        "kernel_uuid",
        "dispatch_id",
        "gpu_id",
        "start_timestamp",
        "end_timestamp",
        "workload_id",
        "kernel_name",
        "duration",
    ];
    database.scan(
        "compute_dispatch",
        columns,
        |[id, number, gpu, start, end, workload, name, duration]| {
            let (workload, kernel) = match id.id() {
                Some(id) => *kernels.get(&id)?,
                None => {
                    (workload.id()?, import.kernel_name(&name.text().unwrap_or(NAME_LOST.into())))
                }
            };
            let (start_ns, end_ns) = match duration.number::<i64>() {
                Some(duration) => {
                    let start = laid_out_ns;
                    laid_out_ns = start.saturating_add(duration);
                    (Some(start), Some(laid_out_ns))
                }
                None => (start.number(), end.number()),
            };
            let Described { name, places, .. } = workloads.get_mut(&workload)?;
            // `gpu_id` counts only the GPUs that had work.
            let (process, gpu) =
                places.find_by_device(import, DeviceId::Ordinal(gpu.number()?), Some(name));
            let lane = Lane { process, gpu, ..Lane::default() };
            let dispatch = Dispatch { lane, kernel, start_ns, end_ns, ..Dispatch::default() };
            import.add_dispatch(dispatch);
            let row = CountedDispatch { number: number.number().unwrap_or(0), dispatch };
            let ns = dispatch.span().map_or(f64::NAN, |span| span.duration() as f64);
            for (name, (value, is_per_ns)) in
                id.id().and_then(|id| means.get(&id)).into_iter().flatten()
            {
                readings.add(&row, *name, if *is_per_ns { value * ns } else { *value });
            }
            Some(())
        },
    );
    if laid_out_ns > 0 {
        import.report_only_durations("This database");
    }
    if ["compute_pcsampling", "compute_pc_sample_state"].iter().any(|it| database.has_rows(it)) {
        import.report_not_taken("PC samples");
    }
    if !import.wants_counters() {
        return;
    }
    for Described { places, ceilings, .. } in workloads.values() {
        for (_, gpu) in places.gpus() {
            import.catalog().add_property(gpu, PRECOMPUTED, 1.0);
            ceilings::add_from_json(Value(ceilings.as_bytes()), gpu, import);
        }
    }
    import.add_readings(readings);
    let message = format!(
        "{} has rocprof-compute's own results in place of counters, so each dispatch has its kernel's \
         mean, and some metrics are missing. The workload's folder has the counters.",
        database.input.path().display()
    );
    import.report(Finding::new(Severity::Info, "metrics_precomputed", message));
}

/// For each kernel, the metrics that wavetap also has, each with whether it is a rate that must be
/// multiplied by the duration.
fn read_means(
    database: &Database,
    workloads: &FxHashMap<i64, Described>,
    kernels: &FxHashMap<i64, (i64, NameId)>,
    import: &mut Import<'_, '_>,
) -> FxHashMap<i64, FxHashMap<NameId, (f64, bool)>> {
    let mut names = FxHashMap::default();
    let columns = ["metric_uuid", "workload_id", "kernel_uuid", "metric_id", "name", "unit"];
    let definitions =
        if database.has("compute_metric") { "compute_metric" } else { "compute_metric_definition" };
    database.scan(definitions, columns, |[id, workload, kernel, number, name, unit]| {
        let mut define = || {
            let workload = workload.id().or_else(|| Some(kernels.get(&kernel.id()?)?.0))?;
            let peer_name = format!("{}/{}", number.text()?.rsplit_once('.')?.0, name.text()?);
            let unit = unit.text().unwrap_or_default();
            let (name, is_per_ns) =
                counter_for(workloads.get(&workload)?.metrics.as_ref()?, &peer_name, &unit)?;
            names.insert(id.id()?, (import.name(name), is_per_ns, kernel.id()))
        };
        define();
        Some(())
    });
    let mut means = FxHashMap::<_, FxHashMap<_, _>>::default();
    let tables = ["compute_kernel_metric_value", "compute_metric_value", "compute_value"];
    for table in tables.into_iter().filter(|_| !names.is_empty()) {
        database.scan(
            table,
            ["metric_uuid", "kernel_uuid", "value_name", "value"],
            |[metric, kernel, statistic, value]| {
                if let Some(&(name, is_per_ns, own_kernel)) =
                    metric.id().and_then(|id| names.get(&id))
                    && matches!(statistic.text().as_deref(), Some("Avg" | "Value"))
                    && let Some((kernel, value)) = kernel.id().or(own_kernel).zip(value.real())
                {
                    means.entry(kernel).or_default().entry(name).or_insert((value, is_per_ns));
                }
                Some(())
            },
        );
    }
    means
}

/// The name under which to store a rocprof-compute value: the counter or term that it equals, or
/// else its metric's id. Also returns whether the value is a rate per nanosecond.
fn counter_for<'a>(set: &'a MetricSet, peer_name: &str, unit: &str) -> Option<(&'a str, bool)> {
    let mut metric = set
        .metrics
        .iter()
        .find(|it| it.peer_name.is_some_and(|own| own.eq_ignore_ascii_case(peer_name)))?;
    // rocprof-compute rounds its memory chart, and scales some of it.
    (!metric.per_channel && metric.panel != "chart").then_some(())?;
    let is_per_ns =
        metric.normalized && metric.unit == "bytes" && ["Gbps", "Gb/s", "GB/s"].contains(&unit);
    (!metric.normalized || is_per_ns || unit.ends_with("per kernel")).then_some(())?;
    loop {
        match &metric.formula {
            Expr::Name { name, instance: None } => match set.get(name) {
                Some(repeated) => metric = repeated,
                None => return Some((name, is_per_ns)),
            },
            Expr::Binary { operator: Operator::Divide, left, right }
                if right.to_string() == "ns" =>
            {
                let Expr::Name { name, instance: None } = &**left else {
                    return Some((&metric.id, false));
                };
                return Some((name, true));
            }
            _ => return Some((&metric.id, is_per_ns)),
        }
    }
}
