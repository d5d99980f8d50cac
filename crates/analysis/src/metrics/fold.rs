//! The fold over batches of counters. Its memory grows with kernels, not with dispatches.

use std::collections::BTreeMap;
use std::io;

use wavetap_counters::metrics::Workspace;
use wavetap_profile::{Batch, Catalog, Columns, Fold, GpuId, Sink};
use wavetap_query::Filter;

use super::columns::{Compiled, GpuRows};
use super::diagnoses::Diagnoser;
use super::gpu::{Formulas, GpuFold};
use super::{Metrics, Request, all_panels, findings, readings};
use crate::activity::KernelTotals;
use crate::isa::Isa;
use crate::kernels::Ways;

/// Gathers [`Metrics`] from the counters of a profile.
#[derive(Default)]
pub struct MetricsFold {
    request: Request,
    gpus: BTreeMap<GpuId, GpuFold>,
    /// All dispatches, counted or not.
    launches: KernelTotals<Ways>,
    /// Whether any batch of counters arrived, even one that the filter emptied.
    saw_counters: bool,
    formulas: Compiled<Formulas>,
    workspace: Workspace,
}

impl MetricsFold {
    pub fn new(request: Request) -> Self {
        Self { request, ..Self::default() }
    }

    /// A fold that computes only the metrics that kernel diagnoses need.
    pub(crate) fn for_diagnosis() -> Self {
        Self::new(Request {
            detailed_kernels: Some(0),
            is_for_diagnosis: true,
            ..Request::default()
        })
    }

    /// The result, once all batches that `filter` keeps have been accepted.
    pub fn finish(self, catalog: &Catalog, filter: &Filter) -> Metrics {
        self.finish_with(&Isa::by_kernel_of(catalog, filter), catalog, filter)
    }

    /// Like [`finish`](Self::finish), with the instruction costs already computed.
    pub(crate) fn finish_with(self, isa: &Isa, catalog: &Catalog, filter: &Filter) -> Metrics {
        let mut diagnoser = Diagnoser::new(catalog, self.launches, isa);
        let uncounted =
            Vec::from_iter(diagnoser.working_gpus().filter(|gpu| !self.gpus.contains_key(gpu)));
        let mut found: Vec<_> = match self.gpus.is_empty() {
            true => vec![findings::of_nothing(self.saw_counters)],
            false => uncounted.iter().map(|gpu| findings::of_uncounted(catalog, *gpu)).collect(),
        };
        let mut gpus = Vec::new();
        let mut unmatched = self.request.selection.clone();
        for (id, fold) in self.gpus {
            unmatched.retain(|word| !fold.named(catalog, word).any(|named| named));
            let (gpu, findings) =
                readings::of_gpu(fold, id, catalog, &self.request, &mut diagnoser);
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
        let (normalization, diagnoses) = (self.request.normalization, diagnoser.finish());
        found.retain(|it| ["properties_corrected", "impossible_clock"].contains(&it.code.as_str()));
        Metrics {
            normalization,
            panels,
            gpus,
            advice: diagnoses.advice(),
            diagnoses,
            doubts: found,
            findings,
            unmatched,
        }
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
            Batch::Dispatches(_) => self.launches.accept(catalog, batch)?,
            _ => {}
        }
        Ok(())
    }

    fn columns(&self) -> Columns {
        self.launches.columns().and_counters()
    }
}

impl Fold for MetricsFold {
    fn fork(&self) -> Self {
        Self { formulas: self.formulas.share(), ..Self::new(self.request.clone()) }
    }

    fn merge(&mut self, later: Self) -> io::Result<()> {
        self.launches.merge(later.launches)?;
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
