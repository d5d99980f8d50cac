//! The data that a comparison needs from one run.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetap_profile::units::listed;
use wavetap_profile::{Batch, Catalog, Columns, Dispatch, Event, Fold, Sink, Total};
use wavetap_query::Filter;

use super::Flaw;
use crate::activity::{Detail, KernelTotal, KernelTotals};
use crate::explain::Explanation;
use crate::findings::{self, FindingSummary};
use crate::metrics::{GpuMetrics, MetricsFold};
use crate::summary::Summarizer;

/// One run of a program.
pub struct Run {
    pub(super) kernels: Kernels,
    pub(super) explanation: Explanation,
    pub(super) metrics: Vec<GpuMetrics>,
    pub(super) findings: Vec<FindingSummary>,
    pub(super) flaws: Vec<Flaw>,
    /// The architectures of the GPUs that ran kernels.
    hardware: BTreeSet<String>,
}

pub(super) type Kernels = BTreeMap<Arc<str>, Kernel>;

#[derive(Clone, Default)]
pub(super) struct Kernel {
    pub communicates: bool,
    /// Sorted by rank and GPU.
    pub places: Vec<OnGpu>,
}

/// The dispatches of a kernel on one GPU of one rank.
#[derive(Clone, Default)]
pub(super) struct OnGpu {
    pub place: RankGpu,
    /// The GPU's key.
    pub gpu: Arc<str>,
    pub durations: Durations,
    /// Sorted by start time. Incomplete if the run has more than [`MOST_LAUNCHES`] launches.
    pub launches: Vec<TimedLaunch>,
}

#[derive(Clone, Copy)]
pub(super) struct TimedLaunch {
    start: i64,
    pub duration: u64,
}

/// A rank, and the index of a GPU within that rank. Both are stable from run to run.
pub(super) type RankGpu = (Option<u32>, usize);

/// The durations of some dispatches.
#[derive(Clone, Copy, Default)]
pub(super) struct Durations {
    pub count: u64,
    pub timed: u64,
    pub total: f64,
    /// The sum of the squared deviations, each from the mean of the dispatches with the same grid
    /// size, rank and GPU.
    pub squares: f64,
    /// The degrees of freedom of `squares`.
    pub freedom: u64,
}

impl Durations {
    /// Welford's update.
    fn add(&mut self, duration: Option<u64>) {
        self.count += 1;
        let Some(duration) = duration.map(|it| it as f64) else { return };
        let before = self.mean().unwrap_or(duration);
        (self.timed, self.total) = (self.timed + 1, self.total + duration);
        self.squares += (duration - before) * (duration - self.total / self.timed as f64);
        self.freedom = self.timed - 1;
    }

    /// Chan's parallel form of Welford's update.
    fn merge(&mut self, later: Self) {
        let apart = self.mean().zip(later.mean()).map_or(0.0, |(own, other)| other - own);
        let weight = self.timed as f64 * later.timed as f64;
        *self = self.beside(later);
        self.squares += apart * apart * weight / self.timed.max(1) as f64;
        self.freedom = self.timed.saturating_sub(1);
    }

    pub fn mean(self) -> Option<f64> {
        (self.timed > 0).then(|| self.total / self.timed as f64)
    }

    /// Pools two groups. The difference between their means does not count as variance.
    pub fn beside(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            timed: self.timed.saturating_add(other.timed),
            total: self.total + other.total,
            squares: self.squares + other.squares,
            freedom: self.freedom + other.freedom,
        }
    }
}

impl Kernel {
    /// Must be called in ascending order of `place`.
    fn add(&mut self, place: RankGpu, gpu: &Arc<str>, total: KernelTotal<Launches>) {
        let launches = total.detail;
        self.communicates |= total.communicates;
        let new = || OnGpu { place, gpu: gpu.clone(), ..OnGpu::default() };
        let mut own = self.places.pop_if(|last| last.place == place).unwrap_or_else(new);
        own.durations =
            launches.by_size.iter().fold(own.durations, |sum, (_, more)| sum.beside(*more));
        own.launches.extend(launches.each);
        self.places.push(own);
    }

    pub fn everywhere(&self) -> Durations {
        self.places.iter().fold(Durations::default(), |sum, own| sum.beside(own.durations))
    }

    pub fn at(&self, place: RankGpu) -> Option<&OnGpu> {
        Some(&self.places[self.places.binary_search_by_key(&place, |own| own.place).ok()?])
    }
}

/// The fold that makes a [`Run`].
#[derive(Default)]
pub struct RunFold {
    kernels: KernelTotals<Launches>,
    launches_kept: usize,
    metrics: MetricsFold,
    summary: Summarizer,
}

#[derive(Default)]
struct Launches {
    /// Grouped by the number of work-items in the grid.
    by_size: Vec<(u64, Durations)>,
    each: Vec<TimedLaunch>,
}

/// The most launches that are kept for a run, at 16 bytes each.
const MOST_LAUNCHES: usize = 2_000_000;

/// How many grid sizes are kept apart, since an input-dependent grid may differ at every launch.
/// All further sizes share one group.
const SIZES_APART: usize = 32;

impl Launches {
    fn of_size(&mut self, size: u64) -> &mut Durations {
        let known = self.by_size.iter().position(|(known, _)| *known == size);
        let index = known.unwrap_or(self.by_size.len().min(SIZES_APART));
        if index == self.by_size.len() {
            self.by_size.push((size, Durations::default()));
        }
        &mut self.by_size[index].1
    }
}

impl Detail for Launches {
    const COLUMNS: &[&str] = &["grid_x", "grid_y", "grid_z"];

    fn add(&mut self, row: &Dispatch) {
        let size = row.grid.into_iter().flatten().fold(1, u64::saturating_mul);
        self.of_size(size).add(row.span().map(|span| span.duration()));
    }

    fn add_sum(&mut self, sum: &Total) {
        let (count, timed) = (sum.count, sum.total_ns.map_or(0, |_| sum.count));
        let total = sum.total_ns.unwrap_or(0) as f64;
        self.by_size.push((0, Durations { count, timed, total, ..Durations::default() }));
    }

    fn merge(&mut self, later: Self) {
        later.by_size.into_iter().for_each(|(size, durations)| self.of_size(size).merge(durations));
        self.each.extend(later.each);
    }
}

impl Sink for RunFold {
    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        self.summary.accept(catalog, batch)?;
        let Batch::Dispatches(rows) = batch else { return self.metrics.accept(catalog, batch) };
        let timed = rows.iter().filter_map(|row| Some((row, row.span()?)));
        for (row, span) in timed.take(MOST_LAUNCHES - self.launches_kept) {
            let own =
                self.kernels.of(row.lane.gpu, row.lane.process).entry(row.kernel).or_default();
            own.detail.each.push(TimedLaunch { start: span.start, duration: span.duration() });
            self.launches_kept += 1;
        }
        self.kernels.accept(catalog, batch)
    }

    fn columns(&self) -> Columns {
        self.metrics.columns() | self.kernels.columns() | self.summary.columns()
    }
}

impl Fold for RunFold {
    fn fork(&self) -> Self {
        let launches_kept = self.launches_kept;
        Self {
            metrics: self.metrics.fork(),
            summary: self.summary.fork(),
            launches_kept,
            ..Self::default()
        }
    }

    fn expect_no_operators(&mut self) {
        self.summary.expect_no_operators();
    }

    fn merge(&mut self, mut later: Self) -> io::Result<()> {
        for total in later.kernels.0.values_mut().flat_map(|kernels| kernels.values_mut()) {
            total.detail.each.truncate(MOST_LAUNCHES - self.launches_kept);
            total.detail.each.shrink_to_fit();
            self.launches_kept += total.detail.each.len();
        }
        self.kernels.merge(later.kernels)?;
        self.summary.merge(later.summary)?;
        self.metrics.merge(later.metrics)
    }
}

impl RunFold {
    /// Builds the run from the events that `filter` kept.
    pub fn finish(mut self, catalog: &Catalog, filter: &Filter) -> Run {
        let explanation = self.summary.finish(catalog, filter, 0).explanation;
        self.kernels.add_sums(catalog, filter);
        let (mut gpus, mut hardware) = (BTreeMap::<_, BTreeSet<&str>>::new(), BTreeSet::new());
        for (gpu, process) in self.kernels.0.keys() {
            gpus.entry(catalog[*process].rank).or_default().insert(&catalog[*gpu].key);
            hardware.extend(&catalog[*gpu].gpu.arch);
        }
        let mut places = FxHashMap::<_, (RankGpu, Arc<str>)>::default();
        for (rank, keys) in gpus {
            places
                .extend((0..).zip(keys).map(|(nth, key)| ((rank, key), ((rank, nth), key.into()))));
        }
        let mut all = Vec::new();
        for ((gpu, process), kernels) in self.kernels.0 {
            let place = &places[&(catalog[process].rank, &*catalog[gpu].key)];
            all.extend(
                kernels.into_iter().map(|(name, it)| ((&catalog.names[name], place, process), it)),
            );
        }
        all.sort_unstable_by_key(|(key, _)| *key);
        let mut kernels = Vec::<(Arc<str>, Kernel)>::new();
        for ((name, (place, gpu), _), launches) in all {
            let same = kernels.pop_if(|(last, _)| **last == *name);
            let (name, mut kernel) = same.unwrap_or_else(|| (name.into(), Kernel::default()));
            kernel.add(*place, gpu, launches);
            kernels.push((name, kernel));
        }
        for (_, kernel) in &mut kernels {
            kernel.places.shrink_to_fit();
            kernel.places.iter_mut().for_each(|own| own.launches.sort_by_key(|it| it.start));
        }
        let kernels = Kernels::from_iter(kernels);
        let hardware = hardware.into_iter().cloned().collect();
        let metrics = self.metrics.finish(catalog, filter).gpus;
        let findings = findings::all(catalog, filter, &[]);
        Run { kernels, explanation, metrics, findings, flaws: Flaw::all(catalog), hardware }
    }
}

pub(super) fn names(runs: &[Run]) -> BTreeSet<&str> {
    runs.iter().flat_map(|run| run.kernels.keys()).map(|name| &**name).collect()
}

pub(super) fn hardware(runs: &[Run]) -> String {
    let kinds: BTreeSet<_> = runs.iter().flat_map(|run| &run.hardware).collect();
    listed(&Vec::from_iter(kinds), 4)
}
