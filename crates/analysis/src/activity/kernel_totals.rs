//! How often and for how long each kernel ran, for each GPU and process.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Batch, Catalog, Columns, Dispatch, Event, Fold, GpuId, NameId, ProcessId, Sink, Total, TotalOf,
};
use wavetap_query::Filter;

use super::{Tally, merge_maps};

/// Extra data that an analysis collects for each kernel, in addition to its totals.
pub trait Detail: Default + Send + Sync {
    /// The extra dispatch columns that `add` reads.
    const COLUMNS: &[&str];
    fn add(&mut self, row: &Dispatch);
    /// Adds executions for which a file gives only a total.
    fn add_sum(&mut self, _: &Total) {}
    fn merge(&mut self, later: Self);
}

impl Detail for () {
    const COLUMNS: &[&str] = &[];
    fn add(&mut self, _: &Dispatch) {}
    fn merge(&mut self, (): Self) {}
}

/// A fold that totals the dispatches of each kernel.
#[derive(Default)]
pub struct KernelTotals<D = ()>(
    pub FxHashMap<(GpuId, ProcessId), FxHashMap<NameId, KernelTotal<D>>>,
);

#[derive(Clone, Copy, Default)]
pub struct KernelTotal<D = ()> {
    pub tally: Tally,
    pub communicates: bool,
    /// Whether some executions are known only as a sum, and so are not in `detail`.
    pub has_sums: bool,
    pub detail: D,
}

impl<D: Detail> KernelTotal<D> {
    pub fn merge(&mut self, later: Self) {
        self.tally.merge(later.tally);
        self.communicates |= later.communicates;
        self.has_sums |= later.has_sums;
        self.detail.merge(later.detail);
    }
}

impl<D: Detail> KernelTotals<D> {
    pub fn of(&mut self, gpu: GpuId, process: ProcessId) -> &mut FxHashMap<NameId, KernelTotal<D>> {
        self.0.entry((gpu, process)).or_default()
    }

    /// All `rows` must belong to one GPU and process.
    pub fn add(&mut self, rows: &[Dispatch]) {
        let kernels = self.of(rows[0].lane.gpu, rows[0].lane.process);
        for row in rows {
            let own = kernels.entry(row.kernel).or_default();
            own.tally.add(row.span());
            own.communicates |= row.collective.is_some();
            own.detail.add(row);
        }
    }

    /// The totals of each GPU, over all processes.
    pub fn by_gpu(self) -> BTreeMap<GpuId, FxHashMap<NameId, KernelTotal<D>>> {
        let mut gpus = BTreeMap::<_, FxHashMap<_, _>>::new();
        let mut all = Vec::from_iter(self.0);
        all.sort_by_key(|(key, _)| *key);
        for ((gpu, _), kernels) in all {
            merge_maps(gpus.entry(gpu).or_default(), kernels, KernelTotal::merge);
        }
        gpus
    }

    /// Adds the kernels for which imported files give only totals.
    pub fn add_sums(&mut self, catalog: &Catalog, filter: &Filter) {
        for total in filter.totals(catalog) {
            if let (TotalOf::Kernel, Some(gpu)) = (total.of, total.gpu) {
                let own = self.of(gpu, total.process).entry(total.name).or_default();
                own.tally.merge(Tally::of_total(total));
                own.has_sums = true;
                own.detail.add_sum(total);
            }
        }
    }
}

impl<D: Detail> Sink for KernelTotals<D> {
    fn columns(&self) -> Columns {
        let own = Columns::NONE.and::<Dispatch>(&["kernel", "start_ns", "end_ns", "collective"]);
        own.and::<Dispatch>(D::COLUMNS)
    }

    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        if let Batch::Dispatches(rows) = batch {
            rows.chunk_by(|a, b| a.lane.shares_gpu_and_process(b.lane))
                .for_each(|rows| self.add(rows));
        }
        Ok(())
    }
}

impl<D: Detail> Fold for KernelTotals<D> {
    fn fork(&self) -> Self {
        Self(FxHashMap::default())
    }

    fn merge(&mut self, later: Self) -> io::Result<()> {
        merge_maps(&mut self.0, later.0, |own, later| merge_maps(own, later, KernelTotal::merge));
        Ok(())
    }
}
