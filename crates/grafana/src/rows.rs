//! Results as rows of the tables in `schema.sql`. Most columns are keys of the results' JSON.

use std::collections::HashMap;
use std::iter;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};
use wavetap_analysis::diagnosis::Limit;
use wavetap_analysis::metrics::Reading;

use crate::Results;

/// Rows are generated as they are sent, since there is one for each metric of each kernel.
type Table<'r> = Box<dyn Iterator<Item = Value> + 'r>;
type RowsOf = for<'r> fn(&'r Rows<'r>) -> Table<'r>;

pub const TABLES: [(&str, RowsOf); 7] = [
    ("findings", findings),
    ("gpus", gpus),
    ("kernels", kernels),
    ("metrics", metrics),
    ("ceilings", ceilings),
    ("roofline_lines", roofline_lines),
    ("roofline_points", roofline_points),
];

/// The rank that stands for all kernels of a GPU together.
const ALL_KERNELS: usize = 0;

/// The results, with the kernels of all three joined by GPU and name.
pub struct Rows<'r> {
    results: &'r Results,
    /// The kernels of each GPU, by descending time.
    kernels: HashMap<&'r str, IndexMap<&'r str, Kernel<'r>>>,
}

struct Kernel<'r> {
    dispatches: u64,
    total_ns: Option<u64>,
    limit: Option<&'r Limit>,
}

impl<'r> Rows<'r> {
    pub fn of(results: &'r Results) -> Self {
        let mut kernels = HashMap::<&str, IndexMap<&str, Kernel<'_>>>::new();
        // The report's figures take precedence, since counters may cover only some dispatches.
        let mut add = |gpu, name, dispatches, total_ns, limit: Option<_>| {
            let new = Kernel { dispatches, total_ns, limit };
            let kernel = kernels.entry(gpu).or_default().entry(name).or_insert(new);
            kernel.limit = kernel.limit.or(limit);
        };
        for kernel in &results.summary.kernels {
            for it in &kernel.gpus {
                add(&it.gpu, &kernel.name, it.dispatches, it.total_ns, None);
            }
        }
        for gpu in &results.metrics.gpus {
            for it in &gpu.kernels {
                add(&gpu.gpu, &it.name, it.dispatches, it.total_ns, Some(&it.limit));
            }
        }
        for gpu in &results.roofline.gpus {
            for it in &gpu.kernels {
                add(&gpu.gpu, &it.name, it.dispatches, it.total_ns, None);
            }
        }
        for of_gpu in kernels.values_mut() {
            of_gpu.sort_by(|_, a, _, b| b.total_ns.cmp(&a.total_ns));
        }
        Self { results, kernels }
    }

    fn rank(&self, gpu: &str, kernel: &str) -> Option<usize> {
        Some(self.kernels.get(gpu)?.get_index_of(kernel)? + 1)
    }
}

/// `result` as a JSON object, with the keys of `more` added or overriding.
fn row(result: &impl Serialize, more: Value) -> Value {
    let mut row = json!(result);
    if let (Value::Object(cells), Value::Object(more)) = (&mut row, more) {
        cells.extend(more);
    }
    row
}

fn numbered<'r>(results: impl IntoIterator<Item: Serialize, IntoIter: 'r>) -> Table<'r> {
    let results = results.into_iter().enumerate();
    Box::new(results.map(|(position, it)| row(&it, json!({ "position": position }))))
}

fn findings<'r>(rows: &'r Rows<'r>) -> Table<'r> {
    numbered(rows.results.findings())
}

fn gpus<'r>(rows: &'r Rows<'r>) -> Table<'r> {
    numbered(&rows.results.summary.gpus)
}

fn kernels<'r>(rows: &'r Rows<'r>) -> Table<'r> {
    Box::new(rows.kernels.iter().flat_map(|(gpu, kernels)| {
        (1..).zip(kernels).map(move |(rank, (name, kernel))| {
            json!({
                "gpu": gpu, "rank": rank, "kernel": name,
                "dispatches": kernel.dispatches, "total_ns": kernel.total_ns,
                "limit_kind": kernel.limit.map(|limit| limit.kind),
                "limit_sentence": kernel.limit.map(|limit| &limit.sentence),
            })
        })
    }))
}

fn metrics<'r>(rows: &'r Rows<'r>) -> Table<'r> {
    let results = &rows.results.metrics;
    Box::new(results.gpus.iter().flat_map(move |gpu| {
        let of_all: Vec<Reading> =
            gpu.metrics.iter().map(|metric| metric.reading.clone()).collect();
        let of_each = (gpu.kernels.iter()).map(move |kernel| {
            (rows.rank(&gpu.gpu, &kernel.name), kernel.metrics.iter().collect())
        });
        iter::once((Some(ALL_KERNELS), of_all)).chain(of_each).flat_map(move |(rank, readings)| {
            gpu.metrics.iter().zip(readings).enumerate().map(
                move |(position, (metric, reading))| {
                    let panel = results.panels.iter().find(|panel| panel.id == metric.panel);
                    let described = json!({
                        "gpu": gpu.gpu, "rank": rank, "position": position,
                        "panel": metric.panel, "panel_title": panel.map(|panel| panel.title),
                        "name": metric.name, "unit": metric.unit, "peer_name": metric.peer_name,
                        "peak": metric.peak, "missing": metric.missing, "note": metric.note,
                    });
                    row(&reading, described)
                },
            )
        })
    }))
}

fn ceilings<'r>(rows: &'r Rows<'r>) -> Table<'r> {
    Box::new(rows.results.roofline.gpus.iter().flat_map(|gpu| {
        numbered(gpu.lines.iter().map(|line| {
            let source = gpu.sources.iter().find(|source| source.roofs.contains(&line.roof));
            let unit = line.roof.unit();
            let source = source.map(|source| &source.description);
            row(line, json!({ "gpu": gpu.gpu, "unit": unit, "source": source }))
        }))
    }))
}

fn roofline_lines<'r>(rows: &'r Rows<'r>) -> Table<'r> {
    Box::new(rows.results.roofline.gpus.iter().flat_map(|gpu| {
        gpu.lines.iter().flat_map(|line| {
            line.points.iter().map(|point| row(point, json!({ "gpu": gpu.gpu, "roof": line.roof })))
        })
    }))
}

fn roofline_points<'r>(rows: &'r Rows<'r>) -> Table<'r> {
    Box::new(rows.results.roofline.gpus.iter().flat_map(move |gpu| {
        gpu.kernels.iter().flat_map(move |kernel| {
            let rank = rows.rank(&gpu.gpu, &kernel.name);
            kernel.points.iter().map(move |it| row(it, json!({ "gpu": gpu.gpu, "rank": rank })))
        })
    }))
}
