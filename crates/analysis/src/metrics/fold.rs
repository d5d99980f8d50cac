//! The fold over batches of counters. Its memory grows with kernels, not with dispatches.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use wavetap_counters::metrics::Workspace;
use wavetap_profile::{Batch, Catalog, Columns, Dispatch, Fold, GpuId, Sink};
use wavetap_query::Filter;

use super::columns::{Compiled, GpuRows};
use super::gpu::{Formulas, GpuFold};
use super::{Metrics, Request, all_panels, findings, readings};

/// Gathers [`Metrics`] from the counters of a profile.
#[derive(Default)]
pub struct MetricsFold {
    request: Request,
    gpus: BTreeMap<GpuId, GpuFold>,
    /// The GPUs that ran kernels, counted or not.
    working: BTreeSet<GpuId>,
    /// Whether a batch of counters came, even one that the filter had emptied.
    saw_counters: bool,
    formulas: Compiled<Formulas>,
    workspace: Workspace,
}

impl MetricsFold {
    /// A fold that has seen nothing.
    pub fn new(request: Request) -> Self {
        Self { request, ..Self::default() }
    }

    /// The result, once all batches that `filter` keeps have been accepted.
    pub fn finish(self, catalog: &Catalog, filter: &Filter) -> Metrics {
        let uncounted = self.working.iter().filter(|gpu| !self.gpus.contains_key(gpu));
        let mut found: Vec<_> = match self.gpus.is_empty() {
            true => vec![findings::of_nothing(self.saw_counters)],
            false => uncounted.map(|gpu| findings::of_uncounted(catalog, *gpu)).collect(),
        };
        let mut gpus = Vec::new();
        let mut unmatched = self.request.selection.clone();
        for (id, fold) in self.gpus {
            unmatched.retain(|word| !fold.named(catalog, word).any(|named| named));
            let (gpu, findings) = readings::of_gpu(fold, id, catalog, &self.request);
            gpus.push(gpu);
            found.extend(findings);
        }
        let mut panels = all_panels();
        for panel in &mut panels {
            let used = || gpus.iter().flat_map(|gpu| &gpu.metrics);
            panel.tables.retain(|table| used().any(|metric| metric.table == table.id));
        }
        panels.retain(|panel| !panel.tables.is_empty());
        let findings = crate::findings::all(catalog, filter, &found);
        Metrics { normalization: self.request.normalization, panels, gpus, findings, unmatched }
    }
}

impl Sink for MetricsFold {
    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        match batch {
            Batch::Counters(counters) => {
                self.saw_counters = true;
                for rows in GpuRows::split(counters) {
                    let compile =
                        |pairing| Formulas::new(catalog, rows.gpu, &self.request, pairing);
                    let new = || GpuFold::new(self.formulas.get(&rows, compile));
                    let fold = self.gpus.entry(rows.gpu).or_insert_with(new);
                    fold.add(&rows, catalog, &self.request, &mut self.workspace);
                }
            }
            Batch::Dispatches(rows) => {
                let alike = rows.chunk_by(|a, b| a.lane.gpu == b.lane.gpu);
                self.working.extend(alike.map(|rows| rows[0].lane.gpu));
            }
            _ => {}
        }
        Ok(())
    }

    fn columns(&self) -> Columns {
        Columns::NONE.and::<Dispatch>(&[]).and_counters()
    }
}

impl Fold for MetricsFold {
    fn fork(&self) -> Self {
        Self { formulas: self.formulas.share(), ..Self::new(self.request.clone()) }
    }

    fn merge(&mut self, later: Self) -> io::Result<()> {
        self.working.extend(later.working);
        self.saw_counters |= later.saw_counters;
        for (gpu, fold) in later.gpus {
            match self.gpus.get_mut(&gpu) {
                Some(known) => known.merge(&fold),
                None => _ = self.gpus.insert(gpu, fold),
            }
        }
        Ok(())
    }
}
