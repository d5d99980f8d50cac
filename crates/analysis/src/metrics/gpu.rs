//! What the fold has gathered of one GPU.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use wavetap_counters::metrics::{self, Input, MetricSet, Pairing, Program, Value, Workspace};
use wavetap_profile::{Catalog, Counters, GpuId, NameId};

use super::columns::{GpuRows, Sources};
use super::properties::property;
use super::statistics::{Owners, Sample, SideBySide, Tallies, Tally, Time};
use super::{RAW_PANEL, Request};
use crate::diagnosis::Counting;
use crate::kernels::Configuration;

/// How many dispatches are evaluated at once, so that the columns stay in the processor's caches.
const CHUNK: usize = 128;

/// Up to this many counters were probably picked by hand, so their raw values are shown by default.
const FEW_COUNTERS: usize = 24;

pub(super) struct Formulas {
    pub set: MetricSet,
    /// The metrics that are evaluated, one for each output of the program.
    pub metrics: Vec<metrics::Metric>,
    pub program: Program,
    /// The series of the dispatches' durations.
    durations: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct CountedKernel {
    pub time: Time,
    /// The duration and launch configuration of the kernel's longest dispatch.
    pub longest: Option<(Option<u64>, Configuration)>,
}

pub(super) struct GpuFold {
    pub formulas: Arc<Formulas>,
    sources: Sources,
    pub kernels: IndexMap<NameId, CountedKernel, FxBuildHasher>,
    /// For each series of the program.
    pub series: Vec<SeriesFold>,
    /// For each per-channel metric, by its index: the tallies of all channels together.
    pub pooled: BTreeMap<usize, Tallies>,
    /// For each input of the program.
    pub seen: Vec<Seen>,
    pub raw: IndexMap<NameId, Tallies, FxBuildHasher>,
}

#[derive(Clone, Default)]
pub(super) struct SeriesFold {
    /// Empty for a single channel's series, since there are too many of those.
    pub by_kernel: Tallies,
    /// Replaces `by_kernel` for a single channel's series.
    pub of_channel: Option<Tally>,
    pub sample: Option<Sample>,
}

/// Whether an input had no values, only zeros, or a nonzero value in any dispatch.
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

fn names_counter(word: &str, counter: &str) -> bool {
    let name = word.strip_prefix(RAW_PANEL).and_then(|it| it.strip_prefix('.')).unwrap_or(word);
    word.eq_ignore_ascii_case(RAW_PANEL) || name.eq_ignore_ascii_case(counter)
}

impl Formulas {
    pub fn new(catalog: &Catalog, gpu: GpuId, request: &Request, pairing: Pairing) -> Self {
        let arch = catalog[gpu].gpu.arch.as_deref();
        let set = arch.and_then(MetricSet::for_arch).unwrap_or_default();
        // Metrics that are not per channel are evaluated even if they are not shown: they say what
        // limits a kernel, and whether the counters can be trusted.
        let needed = |metric: &&metrics::Metric| {
            let asked = |word: &String| metric.goes_by(word);
            match request.is_for_diagnosis {
                true => Counting::needs(metric),
                false => {
                    !metric.per_channel
                        || request.selection.is_empty()
                        || request.selection.iter().any(asked)
                }
            }
        };
        let metrics: Vec<_> = set.metrics.iter().filter(needed).cloned().collect();
        let program = set.compile(&metrics, request.normalization, pairing, &|name| {
            property(catalog, gpu, name)
        });
        let duration = metrics.iter().position(|metric| &*metric.id == "wave.duration");
        let durations = duration.and_then(|at| program.series_of(&program.outputs[at]).pop());
        Self { set, metrics, program, durations }
    }
}

impl GpuFold {
    pub fn new(formulas: Arc<Formulas>) -> Self {
        let Formulas { metrics, program, .. } = &*formulas;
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
        let (sources, kernels, raw) = Default::default();
        Self { formulas, sources, kernels, series, pooled, seen, raw }
    }

    pub fn add(
        &mut self,
        rows: &GpuRows<'_>,
        catalog: &Catalog,
        request: &Request,
        workspace: &mut Workspace,
    ) {
        let GpuRows { batch, measured, .. } = rows;
        let kernels = self.add_dispatches(batch, &rows.rows);
        let sources = self.sources.find(&self.formulas.program, rows, catalog);
        let (program, known) = (&self.formulas.program, self.kernels.len());
        for (rows, kernels) in rows.rows.chunks(CHUNK).zip(kernels.chunks(CHUNK)) {
            program.run(rows.len(), workspace, |input, values| {
                sources[input].read(batch, rows, values);
                if self.seen[input] != Seen::Values {
                    self.seen[input] = self.seen[input].max(Seen::of(values));
                }
            });
            let mut weights = [0.0; CHUNK];
            let durations =
                self.formulas.durations.map_or(&[][..], |it| program.series(it, workspace));
            weights.iter_mut().zip(durations).for_each(|(weight, ns)| *weight = ns.max(0.0));
            for (place, series) in self.series.iter_mut().enumerate() {
                series.add(
                    program.series(place, workspace),
                    Owners { kernels, weights: &weights, known },
                );
            }
            for (metric, tallies) in &mut self.pooled {
                if let Value::Channels(each) = &program.outputs[*metric].value {
                    let mut of_rows = SideBySide::<CHUNK>::default();
                    each.iter()
                        .for_each(|it| of_rows.add(program.series(*it, workspace), &weights));
                    tallies.add_each(&of_rows, kernels, known);
                }
            }
        }

        let unasked = request.selection.is_empty()
            && !request.is_for_diagnosis
            && (measured.len() <= FEW_COUNTERS || self.formulas.metrics.is_empty());
        let is_shown = |name| {
            unasked || request.selection.iter().any(|it| names_counter(it, &catalog.names[name]))
        };
        let (mut names, weights) = (BTreeSet::new(), vec![0.0; kernels.len()]);
        for column in measured.iter().filter(|it| is_shown(it.name) && names.insert(it.name)) {
            let all = &batch.columns[column.index].values;
            let values: Vec<_> = rows.rows.iter().map(|row| all[*row]).collect();
            self.raw
                .entry(column.name)
                .or_default()
                .add(&values, Owners { kernels: &kernels, weights: &weights, known });
        }
    }

    /// Returns the index in `self.kernels` of each row's kernel.
    fn add_dispatches(&mut self, batch: &Counters, rows: &[usize]) -> Vec<usize> {
        let add = |row: &usize| {
            let dispatch = &batch.dispatches[*row].dispatch;
            let time = Time::of(dispatch);
            let longest = Some((time.total_ns, Configuration::of(dispatch)));
            self.add_kernel(dispatch.kernel, CountedKernel { time, longest })
        };
        rows.iter().map(add).collect()
    }

    fn add_kernel(&mut self, kernel: NameId, more: CountedKernel) -> usize {
        let entry = self.kernels.entry(kernel);
        let number = entry.index();
        let own = entry.or_default();
        own.time.merge(more.time);
        own.longest = own.longest.max(more.longest);
        number
    }

    /// `later` may have been compiled for another [`Pairing`], so its series and inputs may be
    /// numbered differently.
    pub fn merge(&mut self, later: &Self) {
        let kernels: Vec<_> =
            later.kernels.iter().map(|(name, kernel)| self.add_kernel(*name, *kernel)).collect();
        let known = self.kernels.len();
        let [ours, theirs] = [&self.formulas.program, &later.formulas.program];
        let mut is_merged = vec![false; self.series.len()];
        for (own, other) in ours.outputs.iter().zip(&theirs.outputs) {
            for (own, other) in ours.series_of(own).into_iter().zip(theirs.series_of(other)) {
                if !mem::replace(&mut is_merged[own], true) {
                    self.series[own].merge(&later.series[other], &kernels, known);
                }
            }
        }
        let is_alike = Arc::ptr_eq(&self.formulas, &later.formulas);
        for (index, seen) in self.seen.iter_mut().enumerate() {
            let is_same = |other: &Input| ours.inputs[index].is_same_figure(other);
            let other = if is_alike { Some(index) } else { theirs.inputs.iter().position(is_same) };
            *seen = other.map_or(*seen, |other| later.seen[other].max(*seen));
        }
        for (own, other) in self.pooled.values_mut().zip(later.pooled.values()) {
            own.merge(other, &kernels, known);
        }
        for (name, other) in &later.raw {
            self.raw.entry(*name).or_default().merge(other, &kernels, known);
        }
    }

    /// The values of a metric that has one for each dispatch.
    pub fn tallies(&self, id: &str) -> Option<&Tallies> {
        let Formulas { metrics, program, .. } = &*self.formulas;
        let output = &program.outputs[metrics.iter().position(|metric| &*metric.id == id)?];
        Some(&self.series[program.series_of(output).pop()?].by_kernel)
    }

    /// For each metric and then each raw counter, whether `word` names it.
    pub fn named(&self, catalog: &Catalog, word: &str) -> impl Iterator<Item = bool> {
        let raw = self.raw.keys().map(|name| names_counter(word, &catalog.names[*name]));
        self.formulas.metrics.iter().map(|metric| metric.goes_by(word)).chain(raw)
    }

    /// For each metric and then each raw counter, whether it was requested.
    pub fn shown(&self, catalog: &Catalog, request: &Request) -> Vec<bool> {
        let mut shown =
            vec![request.selection.is_empty(); self.formulas.metrics.len() + self.raw.len()];
        for word in &request.selection {
            shown.iter_mut().zip(self.named(catalog, word)).for_each(|(it, named)| *it |= named);
        }
        shown
    }
}

impl SeriesFold {
    fn add(&mut self, values: &[f64], owners: Owners<'_>) {
        match &mut self.of_channel {
            _ if values.is_empty() => return,
            Some(tally) => tally.merge(&Tally::of(values, owners.weights)),
            None => self.by_kernel.add(values, owners),
        }
        self.sample.iter_mut().for_each(|sample| sample.add(values));
    }

    fn merge(&mut self, later: &Self, kernels: &[usize], known: usize) {
        self.by_kernel.merge(&later.by_kernel, kernels, known);
        self.of_channel.iter_mut().zip(&later.of_channel).for_each(|(own, other)| own.merge(other));
        self.sample.iter_mut().zip(&later.sample).for_each(|(own, other)| own.merge(other));
    }
}
