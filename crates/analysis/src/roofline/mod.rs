//! Each kernel against the roofs of the GPU that it ran on: the result of `wavetap roofline`. Its
//! fields are the keys of the JSON.
//!
//! A kernel's figures are ratios of sums over its dispatches. `None` means not measured, and 0 that
//! nothing happened.

mod ceilings;
mod chart;
mod findings;
mod fold;
mod kernel;
mod packing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;
use wavetap_profile::units::figure;
use wavetap_profile::{Basis, Identity, Kept, Roof};
use wavetap_query::Query;
use wavetap_topology::{Gpu, HipOrdinal};

use crate::diagnosis::{Diagnosis, KernelAdvice};
use crate::findings::FindingSummary;
pub(crate) use ceilings::{peaks, unit_peaks};
pub use fold::{RooflineFold, of_measured};
pub use packing::Packing;

/// The rooflines of a profile.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Roofline {
    /// The GPUs that ran kernels.
    pub gpus: Vec<GpuRoofline>,
    /// What to try, on all kernels, by falling saving.
    pub advice: Vec<KernelAdvice>,
    /// What was lost, impossible or not measured, the gravest first.
    pub findings: Vec<FindingSummary>,
}

/// The roofs and kernels of one GPU.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct GpuRoofline {
    /// Its key.
    pub gpu: String,
    /// How headings name it: its place, product and die.
    pub label: String,
    /// What is known of the device.
    #[serde(flatten)]
    pub device: Gpu,
    /// How sure that is.
    pub identity: Identity,
    /// Why it is not exact.
    pub identity_reason: Option<String>,
    /// Every roof, with `None` for those that the GPU lacks or that are unknown.
    pub ceilings: BTreeMap<Roof, Option<f64>>,
    /// The roofs that count packed instructions in a way that has to be said.
    pub packing: BTreeMap<Roof, Packing>,
    /// Where they come from, the best first.
    pub sources: Vec<Source>,
    /// What a chart has to span. `None` if there is neither a line nor a point.
    pub axes: Option<Axes>,
    /// One for each known roof. Those that are shown are within the axes.
    pub lines: Vec<Line>,
    /// All of them, by falling time.
    pub kernels: Vec<Kernel>,
    /// How many more there are, if the user asked for only the first.
    pub unlisted_kernels: usize,
}

/// Where some ceilings come from.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "RoofSource"))]
pub struct Source {
    /// Whether they are the GPU's own.
    pub basis: Basis,
    /// The HIP device that the benchmark ran on, if a file says so.
    pub hip: Option<HipOrdinal>,
    /// For people: `measured on this GPU: device 0 of roofline.csv`.
    pub description: String,
    /// Those that were taken from it.
    pub roofs: Vec<Roof>,
}

/// The ends of a chart's two logarithmic axes, which are powers of ten.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Axes {
    /// Operations a byte.
    pub intensity: [f64; 2],
    /// 10^9 operations a second.
    pub gflops: [f64; 2],
}

/// A roof, as it is drawn.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "RoofLine"))]
pub struct Line {
    /// Which one.
    pub roof: Roof,
    /// How people say it: `HBM`.
    pub name: String,
    /// The level of memory, or `None` for a compute roof.
    pub level: Option<Level>,
    /// Its name and value: `HBM 1,389 GB/s`.
    pub label: String,
    /// Its ceiling.
    pub value: f64,
    /// Where that comes from.
    pub basis: Basis,
    /// Whether it bears on one of the kernels. A chart of all kernels leaves the others out.
    pub shown: bool,
    /// Its left and right end.
    pub points: [Point; 2],
}

/// A place in the chart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Point {
    /// Operations a byte.
    pub intensity: f64,
    /// 10^9 operations a second.
    pub gflops: f64,
}

/// Where bytes are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// LDS, or shared memory.
    Lds,
    /// The vector L1 caches.
    L1,
    /// The L2 cache.
    L2,
    /// The last-level cache. No counter tells its hits, so it has the bytes of [`Level::Hbm`].
    Llc,
    /// All that leaves L2.
    Hbm,
}

/// A figure for every level.
pub type ByLevel = BTreeMap<Level, Option<f64>>;

/// One kernel on one GPU.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "RoofKernel"))]
pub struct Kernel {
    /// Its name, demangled.
    pub name: String,
    /// How many dispatches were counted, or if none was, how many there are.
    pub dispatches: u64,
    /// The sum of their durations.
    pub total_ns: Option<u64>,
    /// How many of them have all that was measured. The figures below are of these.
    pub measured_dispatches: u64,
    /// Floating-point operations of all types.
    pub flop: Option<f64>,
    /// The same in 10^9 a second.
    pub gflops: Option<f64>,
    /// Integer operations, in 10^9 a second.
    pub giops: Option<f64>,
    /// The operations of each type that was counted, under the name of its roof.
    pub operations: BTreeMap<Roof, f64>,
    /// The type with the most. Vector integers only count in a kernel without other arithmetic.
    pub compute_roof: Option<Roof>,
    /// The traffic.
    pub bytes: ByLevel,
    /// The same in 10^9 a second.
    pub gbps: ByLevel,
    /// `flop` for each byte.
    pub intensity: ByLevel,
    /// Where it is drawn. If `compute_roof` is of integers, these count integer operations.
    pub points: Vec<KernelPoint>,
    /// The roof that it comes nearest to.
    pub nearest_roof: Option<Roof>,
    /// How near.
    pub percent_of_roof: Option<f64>,
    /// The clock that it ran at.
    pub clock_mhz: Option<f64>,
    /// What all evidence says of it.
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// Why it has no points, or what else its reader should know.
    pub note: Option<String>,
    /// Why its figures cannot be true.
    pub impossible: Option<String>,
}

/// A kernel at one level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelPoint {
    /// L1, L2 or HBM. The last holds for the last-level cache too.
    pub level: Level,
    /// Its place.
    #[serde(flatten)]
    pub at: Point,
}

impl Roofline {
    /// The rooflines of what `query` asks for, with the ceilings that this user has measured.
    pub fn read(query: &Query) -> Result<Self, wavetap_query::Error> {
        let (fold, catalog, filter) = query.fold(RooflineFold::default())?;
        Ok(fold.finish(&catalog, &filter, &Kept::load()))
    }
}

impl Kernel {
    /// `gflops`, or `giops` if that is what it is drawn by.
    pub fn drawn_rate(&self) -> Option<f64> {
        if self.compute_roof.is_some_and(Roof::is_integer) { self.giops } else { self.gflops }
    }

    /// The intensity that goes with [`drawn_rate`](Self::drawn_rate).
    pub fn drawn_intensity(&self, level: Level) -> Option<f64> {
        let point = self.points.iter().find(|point| point.level == level);
        match self.compute_roof.is_some_and(Roof::is_integer) {
            true => point.map(|point| point.at.intensity),
            false => self.intensity[&level],
        }
    }

    /// Its nearest roof in words: `HBM 87%`.
    pub fn nearness(&self) -> Option<String> {
        let percent = self.percent_of_roof?;
        let percent = if percent < 1.0 { "<1".to_owned() } else { figure(percent.round()) };
        Some(format!("{} {percent}%", self.nearest_roof?.label()))
    }
}

impl Level {
    /// From the nearest to the farthest.
    pub const ALL: [Self; 5] = [Self::Lds, Self::L1, Self::L2, Self::Llc, Self::Hbm];

    /// Those at which kernels are drawn.
    pub const DRAWN: [Self; 3] = [Self::L1, Self::L2, Self::Hbm];

    /// Its bandwidth.
    pub fn roof(self) -> Roof {
        match self {
            Self::Lds => Roof::Lds,
            Self::L1 => Roof::L1,
            Self::L2 => Roof::L2,
            Self::Llc => Roof::Llc,
            Self::Hbm => Roof::Hbm,
        }
    }
}
