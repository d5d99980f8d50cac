//! The metrics of each architecture, and their evaluation over columns of counters.
//!
//! The definitions are data: `data/metrics/README.md` describes their format. A [`MetricSet`] holds
//! those of one architecture, and a [`Program`] is a set compiled for one GPU.

mod compile;
mod definitions;
mod descriptions;
mod explanation;
mod family;
mod needs;
mod program;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;

use crate::expr::Expr;
pub use descriptions::Description;
pub use explanation::Formula;
pub use needs::{Need, needs};
pub use program::{Input, LaunchFact, Output, Pairing, Part, Program, Value, Workspace};

/// A GPU property that says the profile may hold precomputed values, as counters named after
/// metrics and terms.
pub const PRECOMPUTED: &str = "metrics_precomputed";

/// The metrics of one architecture.
#[derive(Debug, Default)]
pub struct MetricSet {
    /// In the order of their tables in [`panels`].
    pub metrics: Vec<Metric>,
    terms: HashMap<&'static str, Expr>,
}

/// One figure that follows from the counters of a dispatch.
#[derive(Clone, Debug)]
pub struct Metric {
    /// Such as `l2.hit_rate`. It never changes.
    pub id: Arc<str>,
    /// The id of its panel.
    pub panel: &'static str,
    /// The id of its table.
    pub table: &'static str,
    /// The display name, which relies on the title of its table for context.
    pub name: &'static str,
    /// Its unit, before normalisation.
    pub unit: &'static str,
    /// Whether the [`Normalization`] divides it.
    pub normalized: bool,
    /// rocprof-compute's table and name for it: `2.1/L2 Cache Hit Rate`.
    pub peer_name: Option<&'static str>,
    /// Its value for one dispatch.
    pub formula: Expr,
    /// The most that the hardware can do.
    pub peak: Option<Expr>,
    /// The largest possible value, as a multiple of the peak.
    pub most: f64,
    /// Whether 0 is impossible.
    pub positive: bool,
    /// If the metric can limit a kernel: the hardware unit that it measures, and its name in a
    /// verdict.
    pub limit: Option<(Unit, &'static str)>,
    /// Whether it leaves out the compute units that had no work.
    pub while_active: bool,
    /// Whether it is one of the key metrics that are shown by default.
    pub is_key: bool,
    /// Whether it is a count, whose mean is not weighted by duration.
    pub is_count: bool,
    /// Whether it is evaluated for each L2 channel.
    pub per_channel: bool,
    /// Whether its quartiles are wanted.
    pub spread: bool,
    /// Whether it is given as a whole number.
    pub whole: bool,
    /// A note that is shown with the value.
    pub note: Option<&'static str>,
}

/// A part of a GPU that a kernel can saturate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    /// The vector ALUs, and the issue of instructions to them.
    Vector,
    /// The matrix or tensor cores.
    Matrix,
    /// A pipe that only does FP64.
    Fp64,
    /// The pipe for transcendental functions and conversions.
    Special,
    /// The scalar ALU.
    Scalar,
    /// The busiest pipe of a compute unit, whichever that is.
    Compute,
    /// LDS, or shared memory.
    Lds,
    /// The vector L1 cache.
    L1,
    /// The L2 cache.
    L2,
    /// What lies beyond L2.
    Memory,
}

impl Unit {
    pub fn is_memory(self) -> bool {
        self >= Self::Lds
    }
}

/// The metrics of one hardware block, or an overview.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Panel {
    /// Such as `l2`.
    pub id: &'static str,
    /// Its heading.
    pub title: &'static str,
    /// Its parts. A panel without parts is its own only table.
    pub tables: Vec<Table>,
}

/// A part of a panel.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Table {
    /// Such as `l2.traffic`.
    pub id: &'static str,
    /// Its heading.
    pub title: &'static str,
}

/// What counts are divided by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Normalization {
    /// Nothing: the count of one dispatch.
    #[default]
    PerKernel,
    /// The waves, or warps, of the dispatch.
    PerWave,
    /// Its duration in GPU cycles.
    PerCycle,
    /// Its duration in seconds.
    PerSecond,
}

/// The panels of all architectures, in the order in which they are shown.
pub fn panels() -> Vec<Panel> {
    definitions::panels()
}

impl MetricSet {
    /// The metrics of a processor such as `gfx942` or `sm_90`, if it has any.
    pub fn for_arch(arch: &str) -> Option<Self> {
        let target = family::Target::of(arch)?;
        Some(definitions::read(target).expect("the tests read the definitions of every family"))
    }

    pub fn get(&self, id: &str) -> Option<&Metric> {
        self.metrics.iter().find(|metric| &*metric.id == id)
    }
}

impl Metric {
    /// A metric with no options.
    fn new(id: Arc<str>, name: &'static str, formula: Expr) -> Self {
        Self {
            id,
            panel: "",
            table: "",
            name,
            unit: "",
            normalized: false,
            peer_name: None,
            formula,
            peak: None,
            most: 1.0,
            positive: false,
            limit: None,
            while_active: false,
            is_key: false,
            is_count: false,
            per_channel: false,
            spread: false,
            whole: false,
            note: None,
        }
    }

    /// Whether the metric's mean is weighted by the duration of each dispatch.
    pub fn is_weighed(&self, normalization: Normalization) -> bool {
        !(self.is_count || self.normalized && normalization == Normalization::PerKernel)
    }

    /// Its unit under a normalisation.
    pub fn unit(&self, normalization: Normalization) -> String {
        match self.normalized {
            true => format!("{}/{}", self.unit, normalization.word()),
            false => self.unit.to_owned(),
        }
    }

    /// Whether `word` is its id, that of its panel or table, its peer name, or the number of its
    /// panel or table in rocprof-compute.
    pub fn goes_by(&self, word: &str) -> bool {
        let peer_table = self.peer_name.and_then(|name| Some(name.split_once('/')?.0));
        let peer_panel = peer_table.and_then(|table| Some(table.split_once('.')?.0));
        let own = [&*self.id, self.panel, self.table].into_iter();
        own.chain([self.peer_name, peer_table, peer_panel].into_iter().flatten())
            .any(|name| name.eq_ignore_ascii_case(word))
    }
}

impl Normalization {
    pub const ALL: [Self; 4] = [Self::PerKernel, Self::PerWave, Self::PerCycle, Self::PerSecond];

    /// The unit's denominator: `kernel`, `wave`, `cycle` or `second`.
    pub fn word(self) -> &'static str {
        match self {
            Self::PerKernel => "kernel",
            Self::PerWave => "wave",
            Self::PerCycle => "cycle",
            Self::PerSecond => "second",
        }
    }
}
