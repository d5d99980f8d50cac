//! The metrics of each dispatch, as they stream by.

use std::collections::BTreeMap;
use std::io;

use wavetap_counters::metrics::{Value, Workspace};
use wavetap_profile::{Batch, Catalog, Columns, CountedDispatch, GpuId, Sink};

use super::Request;
use super::columns::{GpuRows, Sources};
use super::gpu::Formulas;

/// The sink that evaluates the metrics of each counted dispatch, and hands them on.
pub struct DispatchMetrics<F> {
    request: Request,
    take: F,
    gpus: BTreeMap<GpuId, (Formulas, Sources)>,
    workspace: Workspace,
}

/// The metrics of some dispatches of one GPU.
pub struct MetricColumns<'a> {
    pub dispatches: Vec<CountedDispatch>,
    /// The id and unit of each collected metric, and its value for each dispatch. A non-finite
    /// value means no value.
    pub metrics: Vec<(&'a str, String, &'a [f64])>,
}

impl<F: FnMut(&Catalog, MetricColumns<'_>) -> io::Result<()>> DispatchMetrics<F> {
    /// Per-channel metrics, and the few that are estimated over all dispatches, are left out.
    pub fn new(request: Request, take: F) -> Self {
        Self { request, take, gpus: BTreeMap::new(), workspace: Workspace::default() }
    }
}

impl<F: FnMut(&Catalog, MetricColumns<'_>) -> io::Result<()>> Sink for DispatchMetrics<F> {
    fn columns(&self) -> Columns {
        Columns::NONE.and_counters()
    }

    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        let (Batch::Counters(counters), request) = (batch, &self.request) else { return Ok(()) };
        for rows in GpuRows::split(counters) {
            let new =
                || (Formulas::new(catalog, rows.gpu, request, rows.pairing()), Sources::default());
            let (Formulas { metrics, program, .. }, sources) =
                self.gpus.entry(rows.gpu).or_insert_with(new);
            let sources = sources.find(program, &rows, catalog);
            program.run(rows.rows.len(), &mut self.workspace, |input, values| {
                sources[input].read(counters, &rows.rows, values);
            });
            let columns = metrics.iter().zip(&program.outputs).filter_map(|(metric, output)| {
                let Value::Series(series) = output.value else { return None };
                let values = program.series(series, &self.workspace);
                let is_asked = request.selection.is_empty()
                    || request.selection.iter().any(|it| metric.goes_by(it));
                (is_asked && !values.is_empty())
                    .then(|| (&*metric.id, metric.unit(request.normalization), values))
            });
            let dispatches = rows.rows.iter().map(|row| counters.dispatches[*row]).collect();
            (self.take)(catalog, MetricColumns { dispatches, metrics: columns.collect() })?;
        }
        Ok(())
    }
}
