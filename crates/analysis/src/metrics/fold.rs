//! The fold over batches of counters. Its memory grows with kernels, not with dispatches.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use wavetap_counters::metrics::{self, MetricSet, Pairing, Program, Value, Workspace};
use wavetap_profile::{Batch, Catalog, Counters, Event, GpuId, NameId, Sink};

use super::columns::{self, Columns, Source};
use super::properties::property;
use super::statistics::{Sample, SideBySide, Tallies, Tally};
use super::{Metrics, RAW_PANEL, Request, all_panels, findings, readings};
use wavetap_query::Filter;

/// How many dispatches are evaluated at once, so that the columns stay in the processor's caches.
const CHUNK: usize = 128;

/// Up to this many counters were picked by hand, and are shown without being asked for.
const FEW_COUNTERS: usize = 24;

/// Gathers [`Metrics`] from the counters of a profile.
#[derive(Default)]
pub struct MetricsFold {
    request: Request,
    gpus: BTreeMap<GpuId, GpuFold>,
    /// The GPUs that ran kernels, counted or not.
    working: BTreeSet<GpuId>,
    /// Whether a batch of counters came, even one that the filter had emptied.
    saw_counters: bool,
    workspace: Workspace,
}

/// What has been gathered of one GPU.
pub(super) struct GpuFold {
    /// The metrics that are evaluated, one for each output of the program.
    pub metrics: Vec<metrics::Metric>,
    pub program: Program,
    pub kernels: IndexMap<NameId, KernelFold, FxBuildHasher>,
    /// For each series of the program.
    pub series: Vec<SeriesFold>,
    /// For each metric of single channels, by its place: all channels together.
    pub pooled: BTreeMap<usize, Tallies>,
    /// For each input of the program.
    pub seen: Vec<Seen>,
    pub raw: IndexMap<NameId, Tallies, FxBuildHasher>,
}

#[derive(Default)]
pub(super) struct KernelFold {
    pub dispatches: u64,
    pub total_ns: Option<u64>,
}

#[derive(Clone, Default)]
pub(super) struct SeriesFold {
    /// Empty for the series of one channel, of which there are too many.
    pub by_kernel: Tallies,
    /// In its place.
    pub of_channel: Option<Tally>,
    pub sample: Option<Sample>,
}

/// The most that an input had in any dispatch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Seen {
    Nothing,
    Zeros,
    Values,
}

impl Seen {
    fn of(values: &[f64]) -> Self {
        // Without an early exit, the loop is vectorised.
        if values.iter().fold(false, |any, value| any | (value.abs() > 0.0)) {
            Self::Values
        } else if values.contains(&0.0) {
            Self::Zeros
        } else {
            Self::Nothing
        }
    }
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
        for (id, fold) in catalog.gpus().filter_map(|(id, _)| Some((id, self.gpus.get(&id)?))) {
            let mut gpu = readings::of_gpu(fold, id, catalog, &self.request);
            let shown = fold.shown(catalog, &self.request);
            found.extend(findings::of_gpu(fold, &gpu, id, catalog, &shown));
            let mut shown = shown.iter();
            gpu.metrics.retain(|_| shown.next() == Some(&true));
            gpus.push(gpu);
            unmatched.retain(|word| !fold.named(catalog, word).any(|named| named));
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

    fn add(&mut self, catalog: &Catalog, batch: &Counters) {
        self.saw_counters = true;
        for (gpu, rows, columns) in Columns::by_gpu(batch, catalog) {
            let new = || GpuFold::new(catalog, gpu, &self.request, columns.pairing());
            let fold = self.gpus.entry(gpu).or_insert_with(new);
            let kernels = fold.add_dispatches(batch, &rows);
            let sources: Vec<_> = fold.program.inputs.iter().map(|it| columns.source(it)).collect();
            for (rows, kernels) in rows.chunks(CHUNK).zip(kernels.chunks(CHUNK)) {
                fold.add_metrics(&sources, rows, kernels, &mut self.workspace);
            }

            let measured: Vec<_> = columns::measured(batch, &rows).collect();
            let unasked = self.request.selection.is_empty()
                && (measured.len() <= FEW_COUNTERS || fold.metrics.is_empty());
            let mut names = BTreeSet::new();
            for column in measured.into_iter().filter(|column| names.insert(column.name)) {
                let name = &catalog.names[column.name];
                if unasked || self.request.selection.iter().any(|word| names_counter(word, name)) {
                    let values: Vec<_> = rows.iter().map(|row| column.values[*row]).collect();
                    let tallies = fold.raw.entry(column.name).or_default();
                    tallies.add(&values, &kernels, fold.kernels.len());
                }
            }
        }
    }
}

fn names_counter(word: &str, counter: &str) -> bool {
    let name = word.strip_prefix(RAW_PANEL).and_then(|it| it.strip_prefix('.')).unwrap_or(word);
    word.eq_ignore_ascii_case(RAW_PANEL) || name.eq_ignore_ascii_case(counter)
}

impl Sink for MetricsFold {
    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        match batch {
            Batch::Counters(counters) => self.add(catalog, counters),
            Batch::Dispatches(rows) => self.working.extend(rows.iter().map(|row| row.lane.gpu)),
            _ => {}
        }
        Ok(())
    }

    fn columns(&self) -> wavetap_profile::Columns {
        wavetap_profile::Columns::EVENTS.and_counters()
    }
}

impl GpuFold {
    fn new(catalog: &Catalog, gpu: GpuId, request: &Request, pairing: Pairing) -> Self {
        let arch = catalog[gpu].gpu.arch.as_deref();
        let set = arch.and_then(MetricSet::for_arch).unwrap_or_default();
        // The others are evaluated even if they are not shown: they say what limits a kernel, and
        // whether the counters can be trusted.
        let needed = |metric: &&metrics::Metric| {
            let asked = |word: &String| metric.goes_by(word);
            !metric.per_channel
                || request.selection.is_empty()
                || request.selection.iter().any(asked)
        };
        let metrics: Vec<_> = set.metrics.iter().filter(needed).cloned().collect();
        let program = set.compile(&metrics, request.normalization, pairing, &|name| {
            property(catalog, gpu, name)
        });
        let mut series = vec![SeriesFold::default(); program.series_count()];
        let mut pooled = BTreeMap::new();
        for (place, (metric, output)) in metrics.iter().zip(&program.outputs).enumerate() {
            let own = match &output.value {
                Value::Series(one) => std::slice::from_ref(one),
                Value::Channels(each) => {
                    pooled.insert(place, Tallies::default());
                    each.iter().for_each(|it| series[*it].of_channel = Some(Tally::default()));
                    each
                }
                Value::Overall(_) => &[],
            };
            if metric.spread {
                own.iter().for_each(|it| series[*it].sample = Some(Sample::default()));
            }
        }
        let seen = vec![Seen::Nothing; program.inputs.len()];
        let (kernels, raw) = Default::default();
        Self { metrics, program, kernels, series, pooled, seen, raw }
    }

    /// Gives the number of each row's kernel.
    fn add_dispatches(&mut self, batch: &Counters, rows: &[usize]) -> Vec<usize> {
        let add = |row: &usize| {
            let dispatch = &batch.dispatches[*row].dispatch;
            let entry = self.kernels.entry(dispatch.kernel);
            let number = entry.index();
            let kernel = entry.or_default();
            kernel.dispatches += 1;
            if let Some(span) = dispatch.span() {
                kernel.total_ns =
                    Some(span.duration().saturating_add(kernel.total_ns.unwrap_or(0)));
            }
            number
        };
        rows.iter().map(add).collect()
    }

    fn add_metrics(
        &mut self,
        sources: &[Source<'_>],
        rows: &[usize],
        kernels: &[usize],
        workspace: &mut Workspace,
    ) {
        let Self { program, seen, .. } = self;
        program.run(rows.len(), workspace, |input, values| {
            sources[input].read(rows, values);
            if seen[input] != Seen::Values {
                seen[input] = seen[input].max(Seen::of(values));
            }
        });
        let known = self.kernels.len();
        for (place, series) in self.series.iter_mut().enumerate() {
            let values = program.series(place, workspace);
            match &mut series.of_channel {
                _ if values.is_empty() => continue,
                Some(tally) => tally.merge(&Tally::of(values)),
                None => series.by_kernel.add(values, kernels, known),
            }
            series.sample.iter_mut().for_each(|sample| sample.add(values));
        }
        for (metric, tallies) in &mut self.pooled {
            if let Value::Channels(each) = &program.outputs[*metric].value {
                let mut of_rows = SideBySide::<CHUNK>::default();
                each.iter().for_each(|it| of_rows.add(program.series(*it, workspace)));
                tallies.merge(&of_rows, kernels, known);
            }
        }
    }

    /// For each metric and then each raw counter, whether `word` names it.
    fn named(&self, catalog: &Catalog, word: &str) -> impl Iterator<Item = bool> {
        let raw = self.raw.keys().map(|name| names_counter(word, &catalog.names[*name]));
        self.metrics.iter().map(|metric| metric.goes_by(word)).chain(raw)
    }

    /// For the same, whether it is asked for.
    pub fn shown(&self, catalog: &Catalog, request: &Request) -> Vec<bool> {
        let mut shown = vec![request.selection.is_empty(); self.metrics.len() + self.raw.len()];
        for word in &request.selection {
            shown.iter_mut().zip(self.named(catalog, word)).for_each(|(it, named)| *it |= named);
        }
        shown
    }
}
