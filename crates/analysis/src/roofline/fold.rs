//! The fold over batches of counters. Its memory grows with kernels, not with dispatches.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetap_counters::metrics::{MetricSet, Pairing, Program, Value, Workspace};
use wavetap_profile::{
    Batch, Catalog, Columns, Counters, Dispatch, Fold, GpuEntry, GpuId, Kept, Measured, NameId,
    Roof, Sink,
};
use wavetap_query::Filter;

use super::ceilings::{Ceilings, RUNNING_MHZ};
use super::{GpuRoofline, Packing, Roofline, findings, kernel, packing};
use crate::isa::{ByKernel, Isa};
use crate::metrics::MetricsFold;
use crate::metrics::columns::{Compiled, GpuRows, Sources};
use crate::metrics::properties::property;
use crate::metrics::statistics::Time;

/// Gathers a [`Roofline`] from the counters of a profile.
pub struct RooflineFold {
    diagnoses: MetricsFold,
    gpus: BTreeMap<GpuId, GpuFold>,
    formulas: Compiled<Formulas>,
    workspace: Workspace,
}

impl Default for RooflineFold {
    fn default() -> Self {
        let (gpus, formulas, workspace) = Default::default();
        Self { diagnoses: MetricsFold::for_diagnosis(), gpus, formulas, workspace }
    }
}

#[derive(Default)]
struct GpuFold {
    /// Compiled when the GPU's first counters arrive.
    formulas: Option<Arc<Formulas>>,
    /// For the programs `figures`, `pace` and `work` of [`Formulas`], in that order.
    sources: [Sources; 3],
    kernels: FxHashMap<NameId, KernelFold>,
    /// The largest value of each GPU property that is inferred from the counters.
    figures: BTreeMap<&'static str, f64>,
}

struct Formulas {
    /// One for each output of `work`.
    roofs: Vec<Roof>,
    work: Program,
    /// One for each output of `figures`.
    properties: Vec<&'static str>,
    figures: Program,
    /// The clock in GHz, and the duration.
    pace: Program,
}

/// What has been gathered of one kernel.
#[derive(Default)]
pub(super) struct KernelFold {
    pub launched: Time,
    pub counted: Time,
    /// A dispatch that is missing from a pass must not add its bytes without its operations. So
    /// there is one sum for each set of measured quantities. The key has a bit for each roof and
    /// one for the duration.
    sums: BTreeMap<u64, Sums>,
    /// Whether some counters gave a negative amount of work.
    pub has_negative: bool,
}

/// The totals of dispatches for which the same quantities were measured.
#[derive(Default)]
pub(super) struct Sums {
    pub dispatches: u64,
    pub pace: Pace,
    pub work: BTreeMap<Roof, f64>,
}

/// The duration of some dispatches while counters were running, and their clock.
#[derive(Clone, Copy, Default)]
pub(super) struct Pace {
    pub ns: Option<f64>,
    /// The duration and the cycles of the dispatches whose clock is known.
    clocked_ns: f64,
    cycles: f64,
}

impl Pace {
    fn new(ghz: f64, ns: f64) -> Self {
        let ns = Some(ns).filter(|ns| ns.is_finite() && *ns >= 0.0);
        let clocked = ns.filter(|_| ghz.is_finite() && ghz > 0.0);
        Self { ns, clocked_ns: clocked.unwrap_or(0.0), cycles: clocked.map_or(0.0, |ns| ghz * ns) }
    }

    fn and(self, other: Self) -> Self {
        let ns = self.ns.into_iter().chain(other.ns).reduce(|a, b| a + b);
        Self {
            ns,
            clocked_ns: self.clocked_ns + other.clocked_ns,
            cycles: self.cycles + other.cycles,
        }
    }

    pub fn mhz(self) -> Option<f64> {
        Some(1000.0 * self.cycles / self.clocked_ns).filter(|mhz| mhz.is_finite())
    }
}

/// The roofs of GPUs that were benchmarked, without kernels.
pub fn of_measured(measured: &[Measured]) -> Roofline {
    let (mut catalog, kept) =
        (Catalog::default(), Kept { gpus: measured.into(), ..Kept::default() });
    let gpus = measured.iter().enumerate().map(|(place, Measured { gpu, .. })| {
        let key = gpu.key().map_or_else(|| place.to_string(), |key| key.0);
        let id = catalog.add_gpu(GpuEntry { key, gpu: gpu.clone(), ..GpuEntry::default() });
        let ceilings = Ceilings::find(&catalog, id, &kept, &BTreeMap::new());
        GpuRoofline::new(&catalog[id], ceilings, Vec::new())
    });
    Roofline { gpus: gpus.collect(), advice: Vec::new(), findings: Vec::new() }
}

impl RooflineFold {
    /// The result, once all batches that `filter` keeps have been accepted.
    pub fn finish(self, catalog: &Catalog, filter: &Filter, kept: &Kept) -> Roofline {
        let (mut gpus, mut found) = (Vec::new(), kept.findings.clone());
        let isa = Isa::by_kernel_of(catalog, filter);
        let (metrics, traced) =
            (self.diagnoses.finish_with(&isa, catalog, filter), isa.by_kernel());
        found.extend_from_slice(&metrics.doubts);
        for (id, mut fold) in self.gpus {
            if filter.selects_by_number() {
                fold.kernels.retain(|_, kernel| kernel.counted.dispatches > 0);
            }
            if fold.kernels.is_empty() {
                continue;
            }
            // On AMD, cycles and durations come from different runs, and include starting the
            // counters.
            if catalog[id].gpu.arch.as_deref().is_some_and(|arch| arch.starts_with("sm_")) {
                fold.figures.extend(fold.mhz(catalog).map(|mhz| (RUNNING_MHZ, mhz)));
            }
            let mut ceilings = Ceilings::find(catalog, id, kept, &fold.figures);
            fold.count_packed_alike(id, &traced, &mut ceilings);
            let countable = fold.formulas.as_ref().map(|formulas| &formulas.roofs[..]);
            let mut kernels: Vec<_> = (fold.kernels.iter())
                .map(|(name, fold)| {
                    let diagnosis = metrics.diagnoses.get(id, *name).cloned().unwrap_or_default();
                    kernel::of(&catalog.names[*name], fold, &ceilings, diagnosis)
                })
                .collect();
            kernels.sort_by(|a, b| {
                (Reverse(a.total_ns), &a.name).cmp(&(Reverse(b.total_ns), &b.name))
            });
            let gpu = GpuRoofline::new(&catalog[id], ceilings, kernels);
            found.extend(findings::of_gpu(&gpu, countable).map(|finding| finding.on(id)));
            gpus.push(gpu);
        }
        found.extend(gpus.is_empty().then(findings::of_nothing));
        Roofline {
            gpus,
            advice: metrics.advice,
            findings: crate::findings::all(catalog, filter, &found),
        }
    }

    fn add(&mut self, catalog: &Catalog, batch: &Counters) {
        for rows in GpuRows::split(batch) {
            let GpuFold { formulas, sources, kernels, figures } =
                self.gpus.entry(rows.gpu).or_default();
            let compile = |pairing| Formulas::new(catalog, rows.gpu, pairing);
            let formulas = formulas.get_or_insert_with(|| self.formulas.get(&rows, compile));

            let workspace = &mut self.workspace;
            let values = evaluate(&formulas.figures, &mut sources[0], &rows, catalog, workspace);
            for (name, values) in formulas.properties.iter().zip(values) {
                for value in values.iter().filter(|value| value.is_finite() && **value > 0.0) {
                    figures.entry(name).and_modify(|it| *it = it.max(*value)).or_insert(*value);
                }
            }
            let values = evaluate(&formulas.pace, &mut sources[1], &rows, catalog, workspace);
            let value = |output: usize, row: usize| {
                values.get(output).and_then(|it| it.get(row)).copied().unwrap_or(f64::NAN)
            };
            let paces = Vec::from_iter(
                (0..rows.rows.len()).map(|row| Pace::new(value(0, row), value(1, row))),
            );
            let values = evaluate(&formulas.work, &mut sources[2], &rows, catalog, workspace);
            for (place, row) in rows.rows.iter().enumerate() {
                let dispatch = &batch.dispatches[*row].dispatch;
                let work = (formulas.roofs.iter().zip(&values))
                    .filter_map(|(roof, values)| Some((*roof, *values.get(place)?)));
                kernels.entry(dispatch.kernel).or_default().add(dispatch, paces[place], work);
            }
        }
    }
}

impl GpuFold {
    /// The mean clock of the GPU's kernels, weighted by duration.
    fn mhz(&self, catalog: &Catalog) -> Option<f64> {
        let mut kernels = Vec::from_iter(&self.kernels);
        kernels.sort_by_key(|(name, _)| &catalog.names[**name]);
        kernels
            .iter()
            .filter_map(|(_, kernel)| Some(kernel.fullest()?.pace))
            .reduce(Pace::and)?
            .mhz()
    }

    /// One roof serves all kernels, so work is corrected for packed instructions only if the code
    /// of every kernel is known.
    fn count_packed_alike(&mut self, gpu: GpuId, traced: &ByKernel<'_>, ceilings: &mut Ceilings) {
        for roof in Vec::from_iter(ceilings.unpacked.keys().copied()) {
            let has_work = |kernel: &KernelFold| {
                kernel.fullest().is_some_and(|sums| sums.work.get(&roof) > Some(&0.0))
            };
            let users =
                Vec::from_iter(self.kernels.iter_mut().filter(|(_, kernel)| has_work(kernel)));
            let factors = users
                .iter()
                .map(|(name, _)| packing::whole_over_counted(roof, traced.get(&(gpu, **name))?));
            match factors
                .collect::<Option<Vec<_>>>()
                .filter(|all| all.iter().any(|factor| *factor > 1.0))
            {
                _ if users.is_empty() => {}
                None => ceilings.pack(roof, Packing::Unpacked),
                Some(factors) => {
                    for ((_, kernel), factor) in users.into_iter().zip(factors) {
                        kernel
                            .sums
                            .values_mut()
                            .filter_map(|it| it.work.get_mut(&roof))
                            .for_each(|it| *it *= factor);
                    }
                    ceilings.pack(roof, Packing::Packed);
                }
            }
        }
    }
}

/// A column for each output of `program`. One that was not measured may be empty.
fn evaluate<'w>(
    program: &Program,
    sources: &mut Sources,
    rows: &GpuRows<'_>,
    catalog: &Catalog,
    workspace: &'w mut Workspace,
) -> Vec<&'w [f64]> {
    let (sources, GpuRows { batch, rows, .. }) = (sources.find(program, rows, catalog), rows);
    program.run(rows.len(), workspace, |input, values| sources[input].read(batch, rows, values));
    let column = |value: &Value| match value {
        Value::Series(series) => program.series(*series, workspace),
        _ => &[],
    };
    program.outputs.iter().map(|output| column(&output.value)).collect()
}

impl Sink for RooflineFold {
    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        self.diagnoses.accept(catalog, batch)?;
        match batch {
            Batch::Counters(counters) => self.add(catalog, counters),
            Batch::Dispatches(rows) => {
                for rows in rows.chunk_by(|a, b| a.lane.gpu == b.lane.gpu) {
                    let kernels = &mut self.gpus.entry(rows[0].lane.gpu).or_default().kernels;
                    for row in rows {
                        kernels.entry(row.kernel).or_default().launched.merge(Time::of(row));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn columns(&self) -> Columns {
        self.diagnoses.columns()
    }
}

impl Fold for RooflineFold {
    fn fork(&self) -> Self {
        Self {
            diagnoses: self.diagnoses.fork(),
            formulas: self.formulas.share(),
            ..Self::default()
        }
    }

    fn merge(&mut self, later: Self) -> io::Result<()> {
        self.diagnoses.merge(later.diagnoses)?;
        for (gpu, later) in later.gpus {
            let own = self.gpus.entry(gpu).or_default();
            own.formulas = own.formulas.take().or(later.formulas);
            for (name, kernel) in later.kernels {
                own.kernels.entry(name).or_default().merge(kernel);
            }
            for (name, value) in later.figures {
                own.figures.entry(name).and_modify(|it| *it = it.max(value)).or_insert(value);
            }
        }
        Ok(())
    }
}

impl Formulas {
    fn new(catalog: &Catalog, gpu: GpuId, pairing: Pairing) -> Self {
        let set = catalog[gpu].gpu.arch.as_deref().and_then(MetricSet::for_arch);
        let (set, property) = (set.unwrap_or_default(), |name: &str| property(catalog, gpu, name));
        let (roofs, work) = set.compile_terms("work.", pairing, &property);
        let (properties, figures) = set.compile_terms("figure.", pairing, &property);
        let roof = |word| Roof::from_word(word).expect("the tests read the terms of every family");
        Self {
            roofs: roofs.into_iter().map(roof).collect(),
            work,
            properties,
            figures,
            pace: set.compile_terms("pace.", pairing, &property).1,
        }
    }
}

impl KernelFold {
    fn add(
        &mut self,
        dispatch: &Dispatch,
        pace: Pace,
        work: impl Iterator<Item = (Roof, f64)> + Clone,
    ) {
        self.counted.merge(Time::of(dispatch));
        self.has_negative |= work.clone().any(|(_, amount)| amount < 0.0);
        let work = work.filter(|(_, amount)| amount.is_finite() && *amount >= 0.0);
        let is_timed = pace.ns > Some(0.0);
        let bits = work.clone().fold(u64::from(is_timed), |bits, (roof, _)| bits | 2 << roof as u8);
        self.add_sums(bits, 1, pace, work);
    }

    fn merge(&mut self, later: Self) {
        self.launched.merge(later.launched);
        self.counted.merge(later.counted);
        self.has_negative |= later.has_negative;
        for (bits, Sums { dispatches, pace, work }) in later.sums {
            self.add_sums(bits, dispatches, pace, work.into_iter());
        }
    }

    fn add_sums(
        &mut self,
        bits: u64,
        dispatches: u64,
        pace: Pace,
        work: impl Iterator<Item = (Roof, f64)>,
    ) {
        let sums = self.sums.entry(bits).or_default();
        (sums.dispatches, sums.pace) = (sums.dispatches + dispatches, sums.pace.and(pace));
        work.for_each(|(roof, amount)| *sums.work.entry(roof).or_default() += amount);
    }

    /// The totals of the dispatches for which the most quantities were measured.
    pub fn fullest(&self) -> Option<&Sums> {
        let all = self.sums.iter().filter(|(_, sums)| !sums.work.is_empty());
        Some(all.max_by_key(|(bits, sums)| (bits.count_ones(), sums.dispatches))?.1)
    }
}
