//! The counter-based metrics of each GPU and kernel: the result of `wavetap metrics`. Its fields
//! are the keys of the JSON.
//!
//! A metric is evaluated for each dispatch, and its value is the mean over the dispatches. For a
//! rate or a ratio the mean is weighted by duration, unless the dispatches are repeats of one
//! launch. `None` means not measured, and is never shown as 0.

pub(crate) mod columns;
mod diagnoses;
mod dispatches;
mod explanation;
mod findings;
mod fold;
mod gpu;

pub(crate) mod properties;
mod readings;
pub(crate) mod statistics;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Serialize;
pub use wavetap_counters::metrics::{Normalization, Panel, Table};
use wavetap_profile::Identity;
use wavetap_query::Query;
use wavetap_topology::Gpu;

use crate::diagnosis::{Diagnoses, KernelAdvice, Limit};
use crate::findings::FindingSummary;
use crate::kernels::TypicalLaunch;
pub use dispatches::{DispatchMetrics, MetricColumns};
pub use explanation::{Explanation, explain};
pub use fold::MetricsFold;
pub use readings::Readings;

/// The panel of raw counter values.
pub const RAW_PANEL: &str = "counters";

/// Every panel that a result can have, in their order.
pub fn all_panels() -> Vec<Panel> {
    let raw = Table { id: RAW_PANEL, title: "Counters as measured" };
    let mut panels = wavetap_counters::metrics::panels();
    panels.push(Panel { id: raw.id, title: raw.title, tables: vec![raw] });
    panels
}

/// Which metrics to compute and how, in addition to the [`Filter`](wavetap_query::Filter).
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// What counts are divided by.
    pub normalization: Normalization,
    /// Panels, tables, metrics and counters, by our names or rocprof-compute's. Empty for all.
    pub selection: Vec<String>,
    /// Only this many kernels of each GPU, those with the most time, get their metrics.
    pub detailed_kernels: Option<usize>,
    /// Whether all dispatches have equal weight, as in rocprof-compute.
    pub is_unweighted: bool,
    /// Whether only the diagnoses are wanted.
    pub is_for_diagnosis: bool,
}

/// The metrics of a profile.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Metrics {
    /// What counts are divided by.
    pub normalization: Normalization,
    /// The titles and order of the panels and tables that the metrics are in.
    pub panels: Vec<Panel>,
    /// The GPUs with counters.
    pub gpus: Vec<GpuMetrics>,
    /// What to try on all kernels, largest saving first.
    pub advice: Vec<KernelAdvice>,
    #[serde(skip)]
    pub(crate) diagnoses: Diagnoses,
    /// The findings that other views of the same counters must repeat.
    #[serde(skip)]
    pub(crate) doubts: Vec<wavetap_profile::Finding>,
    /// What was lost, impossible or not measured, most severe first.
    pub findings: Vec<FindingSummary>,
    /// The words of the selection that name nothing on any of the GPUs.
    #[serde(skip)]
    pub unmatched: Vec<String>,
}

impl Metrics {
    /// The metrics of what `query` asks for.
    pub fn read(query: &Query, request: Request) -> Result<Self, wavetap_query::Error> {
        let (fold, catalog, filter) = query.fold(MetricsFold::new(request))?;
        Ok(fold.finish(&catalog, &filter))
    }

    /// The heading of one of its tables: `L2 cache: Requests`.
    pub fn title_of(&self, table: &str) -> String {
        let title = |panel: &Panel| match panel.tables.iter().find(|it| it.id == table)? {
            own if own.id == panel.id => Some(panel.title.to_owned()),
            own => Some(format!("{}: {}", panel.title, own.title)),
        };
        self.panels.iter().find_map(title).unwrap_or_default()
    }
}

/// The counted dispatches of one GPU.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct GpuMetrics {
    /// The GPU's key.
    pub gpu: String,
    /// The GPU's name in messages.
    #[serde(skip)]
    pub label: String,
    #[serde(flatten)]
    pub device: Gpu,
    /// How certain the identification of the device is.
    pub identity: Identity,
    /// Why `identity` is not exact.
    pub identity_reason: Option<String>,
    /// How many dispatches were counted.
    pub dispatches: u64,
    /// The sum of their durations.
    pub kernel_ns: Option<u64>,
    /// What limits the kernel with the most time.
    pub limit: Limit,
    /// Over all the dispatches, in the order of the panels.
    pub metrics: Vec<Metric>,
    /// Most time first.
    pub kernels: Vec<KernelMetrics>,
}

/// The counted dispatches of one kernel on one GPU.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelMetrics {
    /// The kernel, demangled.
    pub name: String,
    /// How many dispatches were counted.
    pub dispatches: u64,
    /// The sum of their durations.
    pub total_ns: Option<u64>,
    /// The share of the GPU's `kernel_ns`, from 0 to 1.
    pub share: Option<f64>,
    pub limit: Limit,
    /// What to try, largest saving first.
    pub advice: Vec<KernelAdvice>,
    /// How its longest dispatch was launched.
    #[serde(flatten)]
    pub launch: TypicalLaunch,
    /// One for each of [`GpuMetrics::metrics`], which have the names, units and peaks.
    #[cfg_attr(feature = "ts", ts(as = "Vec<Reading>"))]
    pub metrics: Readings,
}

/// A metric, and its value on one GPU.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Metric {
    #[serde(flatten)]
    pub reading: Reading,
    /// The id of its panel.
    pub panel: &'static str,
    /// The id of its table.
    pub table: &'static str,
    /// The display name, which relies on the title of its table for context.
    pub name: String,
    /// What it means, in a sentence or two.
    pub description: String,
    /// Whether it is one of the key metrics that are shown by default.
    #[serde(skip)]
    pub is_key: bool,
    /// The unit of its value and peak.
    pub unit: String,
    /// The most that the GPU can do.
    pub peak: Option<f64>,
    /// rocprof-compute's table and name for it.
    pub peer_name: Option<&'static str>,
    /// Why it has no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
    /// Whether the value is missing because counters were not collected.
    #[serde(skip)]
    pub uncollected: bool,
    /// A note for the user, such as where the peak comes from or why there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// How it varies between dispatches, for some metrics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
    /// For a per-channel metric, the values of each L2 channel. `reading` then covers all channels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channels: Option<Vec<Channel>>,
}

/// The value of a metric over some dispatches.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Reading {
    /// The metric's id.
    pub id: Arc<str>,
    /// The mean over the dispatches that have a value. Rates and ratios are weighted by duration.
    pub value: Option<f64>,
    /// The unweighted mean, as rocprof-compute gives it.
    pub unweighted: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// How many dispatches have a value. If passes rotated over dispatches, the number of
    /// rotations.
    pub samples: u64,
    pub percent_of_peak: Option<f64>,
    /// Why the value cannot be true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub impossible: Option<String>,
    /// Whether the value is impossible because it uses a cycle count that contradicts the duration.
    #[serde(skip)]
    pub has_wrong_cycles: bool,
}

/// A metric on one L2 channel.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Channel {
    /// The mean over the dispatches that have a value.
    pub value: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// How many dispatches have a value.
    pub samples: u64,
    /// How the value varies between dispatches, for some metrics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
}

/// How a value varies between dispatches.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Spread {
    /// The first quartile, interpolated linearly.
    pub q1: f64,
    pub median: f64,
    /// The third quartile.
    pub q3: f64,
    /// The sample standard deviation, which needs at least two dispatches.
    pub std_dev: Option<f64>,
}
