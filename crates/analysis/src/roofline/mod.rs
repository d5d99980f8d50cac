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
    /// What to try on all kernels, largest saving first.
    pub advice: Vec<KernelAdvice>,
    /// What was lost, impossible or not measured, most severe first.
    pub findings: Vec<FindingSummary>,
}

/// The roofs and kernels of one GPU.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct GpuRoofline {
    /// The GPU's key.
    pub gpu: String,
    /// The GPU's name in headings: its address, product and die.
    pub label: String,
    #[serde(flatten)]
    pub device: Gpu,
    /// How certain the identification of the device is.
    pub identity: Identity,
    /// Why `identity` is not exact.
    pub identity_reason: Option<String>,
    /// Every roof, with `None` for those that the GPU lacks or that are unknown.
    pub ceilings: BTreeMap<Roof, Option<f64>>,
    /// How packed instructions are counted, for the roofs where that matters.
    pub packing: BTreeMap<Roof, Packing>,
    /// Where the ceilings come from, best source first.
    pub sources: Vec<Source>,
    /// What a chart has to span. `None` if there is neither a line nor a point.
    pub axes: Option<Axes>,
    /// One for each known roof. Those that are shown are within the axes.
    pub lines: Vec<Line>,
    /// Most time first.
    pub kernels: Vec<Kernel>,
    /// How many kernels were left out because the user asked for only the top ones.
    pub unlisted_kernels: usize,
}

/// Where some ceilings come from.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "RoofSource"))]
pub struct Source {
    /// Whether the ceilings were measured on this GPU, on the same model, or are from a data sheet.
    pub basis: Basis,
    /// The HIP device that the benchmark ran on, if a file says so.
    pub hip: Option<HipOrdinal>,
    /// As shown to the user: `measured on this GPU: device 0 of roofline.csv`.
    pub description: String,
    /// The roofs that were taken from this source.
    pub roofs: Vec<Roof>,
}

/// The ends of a chart's two logarithmic axes, which are powers of ten.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Axes {
    /// Operations per byte.
    pub intensity: [f64; 2],
    /// 10^9 operations per second.
    pub gflops: [f64; 2],
}

/// A roof, as it is drawn.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "RoofLine"))]
pub struct Line {
    pub roof: Roof,
    /// The roof's display name: `HBM`.
    pub name: String,
    /// The level of memory, or `None` for a compute roof.
    pub level: Option<Level>,
    /// Its name and value: `HBM 1,389 GB/s`.
    pub label: String,
    /// The ceiling, in the roof's unit.
    pub value: f64,
    pub basis: Basis,
    /// Whether the roof is relevant to one of the kernels. A chart of all kernels omits the other
    /// roofs.
    pub shown: bool,
    /// Its left and right end.
    pub points: [Point; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Point {
    /// Operations per byte.
    pub intensity: f64,
    /// 10^9 operations per second.
    pub gflops: f64,
}

/// A level of the memory hierarchy at which bytes are counted.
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
    /// The last-level cache. No counter gives its hits, so it has the bytes of [`Level::Hbm`].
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
    /// How many dispatches have every measured quantity. The figures below cover only these.
    pub measured_dispatches: u64,
    /// Floating-point operations of all types.
    pub flop: Option<f64>,
    /// `flop` as a rate, in 10^9 per second.
    pub gflops: Option<f64>,
    /// Integer operations, in 10^9 per second.
    pub giops: Option<f64>,
    /// The operations of each type that was counted, under the name of its roof.
    pub operations: BTreeMap<Roof, f64>,
    /// The type with the most operations. Vector integers only count in a kernel without other
    /// arithmetic.
    pub compute_roof: Option<Roof>,
    pub bytes: ByLevel,
    /// `bytes` as a rate, in 10^9 per second.
    pub gbps: ByLevel,
    /// `flop` per byte.
    pub intensity: ByLevel,
    /// Where the kernel is drawn. If `compute_roof` is an integer type, these count integer
    /// operations.
    pub points: Vec<KernelPoint>,
    /// The roof that it comes nearest to.
    pub nearest_roof: Option<Roof>,
    /// The percentage of `nearest_roof` that the kernel reaches.
    pub percent_of_roof: Option<f64>,
    /// The clock that it ran at.
    pub clock_mhz: Option<f64>,
    /// The diagnosis of the kernel, from all evidence in the profile.
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// Why the kernel has no points, or another note for the user.
    pub note: Option<String>,
    /// Why its figures cannot be true.
    pub impossible: Option<String>,
}

/// A kernel at one level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelPoint {
    /// L1, L2 or HBM. The HBM point also stands for the last-level cache.
    pub level: Level,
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
    /// `gflops`, or `giops` if the kernel is drawn by its integer operations.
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

    /// The levels at which kernels are drawn.
    pub const DRAWN: [Self; 3] = [Self::L1, Self::L2, Self::Hbm];

    /// The bandwidth roof of this level.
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
