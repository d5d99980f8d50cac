//! Each kernel with the spread of its durations and the resources that it was launched with.

mod histogram;
mod launches;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use wavetap_profile::{Catalog, Dispatch, Event, GpuId, NameId};
use wavetap_query::Filter;

use self::histogram::DurationCounts;
pub use self::histogram::Histogram;
pub use self::launches::{Configuration, TypicalLaunch};
pub(crate) use self::launches::{Way, Ways};
use crate::activity::{Detail, Durations, KernelTotal, KernelTotals, Tally, merge_maps, share};

/// The kernels of a profile, most time first.
#[derive(Debug, Serialize, Deserialize)]
pub struct KernelTable {
    /// Over all GPUs.
    pub all: Vec<KernelRow>,
    /// The rows of each GPU that ran kernels, by GPU key. Empty if there is only one such GPU.
    pub by_gpu: BTreeMap<String, Vec<KernelRow>>,
}

/// The executions of one kernel.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct KernelRow {
    /// The kernel, demangled.
    pub name: String,
    pub gpus: Vec<String>,
    pub dispatches: u64,
    #[serde(flatten)]
    pub time: Durations,
    /// The share of this list's total kernel time, from 0 to 1.
    pub share: Option<f64>,
    /// The distribution of durations, if any dispatch was timed individually.
    pub histogram: Option<Histogram>,
    /// The most common launch configurations.
    pub launches: Vec<Launches>,
    /// How many dispatches had other configurations, or are known only from a total.
    pub other_launches: u64,
}

/// The executions of a kernel that had the same launch configuration.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Launches {
    #[serde(flatten)]
    pub resources: Configuration,
    /// PyTorch's operator.
    pub operator: Option<String>,
    /// The sizes of that operator's inputs.
    pub shapes: Option<String>,
    pub dispatches: u64,
    pub mean_ns: Option<u64>,
}

const LAUNCHES_SHOWN: usize = 20;

/// The fold that makes a [`KernelTable`].
pub type Tabulator = KernelTotals<Executions>;

/// The distribution of a kernel's durations and launch configurations.
#[derive(Clone, Default)]
pub struct Executions {
    durations: DurationCounts,
    ways: Ways,
}

impl Tabulator {
    /// How many totals it holds: one for each kernel, GPU and process.
    pub fn size(&self) -> usize {
        self.0.values().map(|kernels| kernels.len()).sum()
    }

    /// A copy without the durations' histograms.
    pub(crate) fn ways(&self) -> KernelTotals<Ways> {
        let copy = |(name, total): (&NameId, &KernelTotal<Executions>)| {
            let KernelTotal { tally, communicates, has_sums, .. } = *total;
            (
                *name,
                KernelTotal { tally, communicates, has_sums, detail: total.detail.ways.clone() },
            )
        };
        KernelTotals(
            self.0
                .iter()
                .map(|(key, kernels)| (*key, kernels.iter().map(copy).collect()))
                .collect(),
        )
    }

    /// The table of what `filter` has let through.
    pub fn finish(mut self, catalog: &Catalog, filter: &Filter) -> KernelTable {
        self.add_sums(catalog, filter);
        let gpus = self.by_gpu();
        let (has_several, mut by_gpu) = (gpus.len() > 1, BTreeMap::new());
        let (mut all, mut places) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for (gpu, kernels) in gpus {
            if has_several {
                by_gpu.insert(catalog[gpu].key.clone(), rows(&kernels, |_| vec![gpu], catalog));
            }
            kernels.keys().for_each(|name| places.entry(*name).or_default().push(gpu));
            merge_maps(&mut all, kernels, KernelTotal::merge);
        }
        KernelTable { all: rows(&all, |name| places[&name].clone(), catalog), by_gpu }
    }
}

fn rows(
    kernels: &FxHashMap<NameId, KernelTotal<Executions>>,
    gpus_of: impl Fn(NameId) -> Vec<GpuId>,
    catalog: &Catalog,
) -> Vec<KernelRow> {
    let whole = Tally::sum(kernels.values().map(|kernel| &kernel.tally)).total();
    let row = |(name, KernelTotal { tally, detail, .. }): (&NameId, &KernelTotal<Executions>)| {
        let launches = detail.launches(catalog);
        KernelRow {
            name: catalog.names[*name].to_owned(),
            gpus: gpus_of(*name).into_iter().map(|gpu| catalog[gpu].key.clone()).collect(),
            dispatches: tally.count,
            time: tally.durations(),
            share: share(tally.total(), whole),
            histogram: detail.durations.histogram(),
            other_launches: tally.count - launches.iter().map(|it| it.dispatches).sum::<u64>(),
            launches,
        }
    };
    let mut rows: Vec<_> = kernels.iter().map(row).collect();
    let size = |row: &KernelRow| Reverse((row.time.total_ns, row.dispatches));
    rows.sort_by(|a, b| (size(a), &a.name).cmp(&(size(b), &b.name)));
    rows
}

impl Detail for Executions {
    const COLUMNS: &[&str] = Ways::COLUMNS;

    fn add(&mut self, row: &Dispatch) {
        if let Some(span) = row.span() {
            self.durations.add(span.duration());
        }
        self.ways.add(row);
    }

    fn merge(&mut self, later: Self) {
        self.durations.merge(later.durations);
        self.ways.merge(later.ways);
    }
}

impl Executions {
    fn launches(&self, catalog: &Catalog) -> Vec<Launches> {
        let names = |way: Way| way.1.map(|name| name.map(|name| &catalog.names[name]));
        let mut launches = Vec::from_iter(self.ways.iter());
        launches.sort_by_key(|(way, tally)| (Reverse(tally.count), way.0, names(*way)));
        let describe = |(way, tally): (Way, &Tally)| {
            let [operator, shapes] = names(way).map(|name| name.map(str::to_owned));
            let (dispatches, mean_ns) = (tally.count, tally.durations().mean_ns);
            Launches { resources: way.0, operator, shapes, dispatches, mean_ns }
        };
        launches.into_iter().take(LAUNCHES_SHOWN).map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use wavetap_profile::{Builder, GpuEntry, Lane, Process};

    use super::*;

    #[test]
    fn kernels_are_listed_for_each_gpu_and_for_all() {
        let mut tabulator = Tabulator::default();
        let mut builder = Builder::new(Catalog::default(), &mut tabulator);
        let process = builder.catalog.add_process(Process::default());
        let kernel = builder.catalog.names.intern("add");
        for (key, duration, vgprs) in
            [("a", Some(100), 8), ("a", Some(102), 8), ("b", Some(102), 16), ("b", None, 8)]
        {
            let gpu = builder.catalog.add_gpu(GpuEntry { key: key.into(), ..GpuEntry::default() });
            builder.add_dispatch(Dispatch {
                lane: Lane { gpu, process, ..Lane::default() },
                kernel,
                start_ns: Some(0),
                end_ns: duration,
                vgprs: Some(vgprs),
                ..Dispatch::default()
            });
        }
        let catalog = builder.finish().unwrap();
        let table = tabulator.finish(&catalog, &Filter::default());

        let all = &table.all[0];
        assert_eq!((all.dispatches, all.time.total_ns, all.gpus.len()), (4, Some(304), 2));
        let expected = Histogram { edges_ns: vec![100, 101, 102, 103], counts: vec![1, 0, 2] };
        assert_eq!(all.histogram, Some(expected));
        let launches =
            all.launches.iter().map(|it| (it.resources.vgprs, it.dispatches, it.mean_ns));
        assert_eq!(
            launches.collect::<Vec<_>>(),
            [(Some(8), 3, Some(101)), (Some(16), 1, Some(102))]
        );
        assert_eq!(table.by_gpu["b"][0].time.total_ns, Some(102));
    }
}
