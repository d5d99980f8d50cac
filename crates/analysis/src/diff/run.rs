//! What is kept of one run for a comparison.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use rustc_hash::FxHashMap;
use wavetap_profile::units::listed;
use wavetap_profile::{Batch, Catalog, Event, GpuId, NameId, ProcessId, Sink, TotalOf};

use super::Flaw;
use crate::findings::{self, FindingSummary};
use crate::metrics::{GpuMetrics, MetricsFold};
use wavetap_query::Filter;

/// One run of a program.
pub struct Run {
    pub(super) kernels: Kernels,
    pub(super) metrics: Vec<GpuMetrics>,
    pub(super) findings: Vec<FindingSummary>,
    pub(super) flaws: Vec<Flaw>,
    /// The kinds of GPU that ran kernels.
    hardware: BTreeSet<String>,
}

pub(super) type Kernels = BTreeMap<String, Kernel>;

#[derive(Clone, Default)]
pub(super) struct Kernel {
    pub communicates: bool,
    pub places: BTreeMap<Place, OnGpu>,
}

/// The dispatches of a kernel in one place.
#[derive(Clone, Default)]
pub(super) struct OnGpu {
    /// The GPU's key.
    pub gpu: String,
    pub durations: Durations,
    /// In order. Past [`MOST_LAUNCHES`] in a run, some are missing.
    pub launches: Vec<Launch>,
}

#[derive(Clone, Copy)]
pub(super) struct Launch {
    start: i64,
    pub duration: u64,
}

/// What stays the same from run to run: a rank, and which of its GPUs.
pub(super) type Place = (Option<u32>, usize);

/// The durations of some dispatches.
#[derive(Clone, Copy, Default)]
pub(super) struct Durations {
    pub count: u64,
    pub timed: u64,
    pub total: f64,
    /// The sum of the squared deviations, each from the mean of the dispatches launched alike.
    pub squares: f64,
    /// The degrees of freedom of that sum.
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

    pub fn mean(self) -> Option<f64> {
        (self.timed > 0).then(|| self.total / self.timed as f64)
    }

    /// Both together. That their means differ is no spread.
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
    pub fn everywhere(&self) -> Durations {
        self.places.values().fold(Durations::default(), |sum, own| sum.beside(own.durations))
    }
}

/// The sink that makes a [`Run`].
#[derive(Default)]
pub struct RunFold {
    kernels: FxHashMap<(NameId, ProcessId, GpuId), Launches>,
    launches_kept: usize,
    metrics: MetricsFold,
}

#[derive(Default)]
struct Launches {
    communicates: bool,
    /// By the work-items of the grid.
    by_size: Vec<(u64, Durations)>,
    each: Vec<Launch>,
}

/// They take 16 bytes each.
const MOST_LAUNCHES: usize = 2_000_000;

/// A grid that follows the input differs at every launch. Later sizes are taken as one.
const SIZES_APART: usize = 32;

impl Sink for RunFold {
    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        let Batch::Dispatches(rows) = batch else { return self.metrics.accept(catalog, batch) };
        for row in rows {
            let own = self.kernels.entry((row.kernel, row.lane.process, row.lane.gpu)).or_default();
            own.communicates |= row.collective.is_some();
            let size = row.grid.into_iter().flatten().fold(1, u64::saturating_mul);
            let known = own.by_size.iter().position(|(known, _)| *known == size);
            let place = known.unwrap_or(own.by_size.len().min(SIZES_APART));
            if place == own.by_size.len() {
                own.by_size.push((size, Durations::default()));
            }
            own.by_size[place].1.add(row.span().map(|span| span.duration()));
            if let Some(span) = row.span().filter(|_| self.launches_kept < MOST_LAUNCHES) {
                own.each.push(Launch { start: span.start, duration: span.duration() });
                self.launches_kept += 1;
            }
        }
        Ok(())
    }

    fn columns(&self) -> wavetap_profile::Columns {
        wavetap_profile::Columns::EVENTS.and_counters()
    }
}

impl RunFold {
    /// The run, of which `filter` has let some through.
    pub fn finish(mut self, catalog: &Catalog, filter: &Filter) -> Run {
        for total in filter.totals(catalog) {
            if let (TotalOf::Kernel, Some(gpu)) = (total.of, total.gpu) {
                let (count, timed) = (total.count, total.total_ns.map_or(0, |_| total.count));
                let sum = Durations {
                    count,
                    timed,
                    total: total.total_ns.unwrap_or(0) as f64,
                    ..Durations::default()
                };
                self.kernels
                    .entry((total.name, total.process, gpu))
                    .or_default()
                    .by_size
                    .push((0, sum));
            }
        }
        let mut gpus = BTreeMap::<_, BTreeSet<&str>>::new();
        for (_, process, gpu) in self.kernels.keys() {
            gpus.entry(catalog[*process].rank).or_default().insert(&catalog[*gpu].key);
        }
        let (mut kernels, mut hardware) = (Kernels::new(), BTreeSet::new());
        for ((name, process, gpu), launches) in self.kernels {
            let (rank, entry) = (catalog[process].rank, &catalog[gpu]);
            let place = (rank, gpus[&rank].range(..&*entry.key).count());
            let kernel = kernels.entry(catalog.names[name].to_owned()).or_default();
            kernel.communicates |= launches.communicates;
            let own = kernel.places.entry(place).or_default();
            own.gpu.clone_from(&entry.key);
            own.durations =
                launches.by_size.iter().fold(own.durations, |sum, (_, more)| sum.beside(*more));
            own.launches.extend(launches.each);
            hardware.extend(entry.gpu.arch.clone());
        }
        let places = kernels.values_mut().flat_map(|kernel| kernel.places.values_mut());
        places.for_each(|own| own.launches.sort_by_key(|launch| launch.start));
        let metrics = self.metrics.finish(catalog, filter).gpus;
        let findings = findings::all(catalog, filter, &[]);
        Run { kernels, metrics, findings, flaws: Flaw::all(catalog), hardware }
    }
}

pub(super) fn names(runs: &[Run]) -> BTreeSet<&str> {
    runs.iter().flat_map(|run| run.kernels.keys()).map(String::as_str).collect()
}

pub(super) fn hardware(runs: &[Run]) -> String {
    let kinds: BTreeSet<_> = runs.iter().flat_map(|run| &run.hardware).collect();
    listed(&Vec::from_iter(kinds), 4)
}
