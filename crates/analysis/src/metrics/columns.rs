//! Finds the inputs of formulas in a batch, however its counters are named and split.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use wavetap_counters::metrics::{Input, LaunchFact, Pairing, Part, Program};
use wavetap_profile::{Catalog, Counters, Dispatch, Event, GpuId, NameId};

use super::properties::property;

/// The rows of a batch that belong to one GPU.
pub(crate) struct GpuRows<'b> {
    pub batch: &'b Counters,
    pub gpu: GpuId,
    pub rows: Vec<usize>,
    /// The columns that have a value in any of `rows`. The other columns belong to other GPUs.
    pub measured: Vec<Column>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Column {
    /// The index in the batch's columns.
    pub index: usize,
    pub name: NameId,
    pass: Option<u32>,
}

impl<'b> GpuRows<'b> {
    pub fn split(batch: &'b Counters) -> impl Iterator<Item = Self> {
        let mut rows_of = BTreeMap::<GpuId, Vec<usize>>::new();
        for (place, row) in batch.dispatches.iter().enumerate() {
            rows_of.entry(row.dispatch.lane.gpu).or_default().push(place);
        }
        rows_of.into_iter().map(move |(gpu, rows)| {
            let measured = (batch.columns.iter().enumerate())
                .filter(|(_, column)| rows.iter().any(|row| !column.values[*row].is_nan()))
                .map(|(index, column)| Column { index, name: column.name, pass: column.pass })
                .collect();
            Self { batch, gpu, rows, measured }
        })
    }

    /// rocprof-compute's joined columns have no pass number. Pairing whole metrics would change the
    /// values computed from them.
    pub fn pairing(&self) -> Pairing {
        let all_have_a_pass = self.batch.columns.iter().all(|column| column.pass.is_some());
        if all_have_a_pass { Pairing::Metrics } else { Pairing::Levels }
    }
}

/// The formulas of each GPU, compiled once for all forks of a fold.
pub(crate) struct Compiled<T>(Arc<Mutex<Slots<T>>>);

type Slots<T> = FxHashMap<(GpuId, Pairing), Arc<OnceLock<Arc<T>>>>;

impl<T> Default for Compiled<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Compiled<T> {
    pub fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub fn get(&self, rows: &GpuRows<'_>, compile: impl FnOnce(Pairing) -> T) -> Arc<T> {
        let pairing = rows.pairing();
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let cell = known.entry((rows.gpu, pairing)).or_default().clone();
        drop(known);
        cell.get_or_init(|| Arc::new(compile(pairing))).clone()
    }
}

/// The source of each input of one program. They are looked up again only when the columns change.
#[derive(Default)]
pub(crate) struct Sources {
    columns: Option<Vec<Column>>,
    sources: Vec<Source>,
}

impl Sources {
    pub fn find(&mut self, program: &Program, rows: &GpuRows<'_>, catalog: &Catalog) -> &[Source] {
        if self.columns.as_ref() != Some(&rows.measured) {
            let columns = Columns::new(rows, catalog);
            self.sources = program.inputs.iter().map(|input| columns.source(input)).collect();
            self.columns = Some(rows.measured.clone());
        }
        &self.sources
    }
}

/// Where an input is read from.
pub(crate) enum Source {
    /// The sum of these columns. Empty if the input was not measured.
    Columns(Vec<Column>),
    Launch(LaunchFact),
}

/// The measured columns, by counter.
struct Columns {
    counters: FxHashMap<String, Forms>,
    /// How many instances a counter of L2 has, if the profile says so.
    channels: Option<f64>,
}

/// The columns of one counter.
#[derive(Default)]
struct Forms {
    /// `X_sum` or `X`, one for each pass that measured it.
    totals: Vec<Column>,
    /// `X[0]`, `X[1]` and so on, each with one column per pass.
    instances: BTreeMap<u32, Vec<Column>>,
}

/// ROCm has called the same counters `TCC_EA_*` and `TCC_EA0_*`.
fn key(name: &str) -> String {
    let name = name.to_ascii_uppercase();
    name.strip_suffix("_SUM").unwrap_or(&name).replacen("TCC_EA0_", "TCC_EA_", 1)
}

impl Columns {
    fn new(rows: &GpuRows<'_>, catalog: &Catalog) -> Self {
        let (names, mut counters) = (&catalog.names, FxHashMap::<_, Forms>::default());
        // If `X` and `X_sum` come from different passes, rocprof-compute reads `X_sum`.
        let mut columns = rows.measured.clone();
        columns.sort_by_key(|column| !names[column.name].ends_with("_sum"));
        for column in columns {
            let name = &names[column.name];
            let instance = name.strip_suffix(']').and_then(|name| name.split_once('['));
            match instance.and_then(|(name, number)| Some((name, number.parse().ok()?))) {
                Some((name, number)) => {
                    counters
                        .entry(key(name))
                        .or_default()
                        .instances
                        .entry(number)
                        .or_default()
                        .push(column);
                }
                None => counters.entry(key(name)).or_default().totals.push(column),
            }
        }
        Self { counters, channels: property(catalog, rows.gpu, "total_l2_chan") }
    }

    fn source(&self, input: &Input) -> Source {
        match input {
            Input::Launch(field) => Source::Launch(*field),
            Input::Counter { name, part, beside } => {
                Source::Columns(self.find(name, *part, beside).unwrap_or_default())
            }
        }
    }

    fn find(&self, name: &str, part: Part, beside: &[String]) -> Option<Vec<Column>> {
        let forms = self.counters.get(&key(name))?;
        let channels = self.channels.filter(|_| name.starts_with("TCC_"));
        let has = |other: &String, pass| {
            self.counters.get(&key(other)).is_some_and(|it| it.passes().any(|own| own == pass))
        };
        // All sides of a ratio try the passes in the same order, and so agree on one.
        let first = beside.first().and_then(|first| self.counters.get(&key(first)));
        let of_one_pass = (first.into_iter().flat_map(Forms::passes))
            .filter(|pass| beside.iter().all(|it| has(it, *pass)))
            .find_map(|pass| forms.columns(part, Some(pass), channels));
        of_one_pass.or_else(|| forms.columns(part, None, channels))
    }
}

impl Forms {
    fn passes(&self) -> impl Iterator<Item = u32> {
        let instances = self.instances.values().take(1).flatten();
        self.totals.iter().chain(instances).filter_map(|column| column.pass)
    }

    /// The columns whose sum is `part`, taken from `pass`, or else from the first pass that has
    /// each.
    fn columns(&self, part: Part, pass: Option<u32>, channels: Option<f64>) -> Option<Vec<Column>> {
        let pick = |columns: &Vec<Column>| {
            columns.iter().find(|column| pass.is_none() || column.pass == pass).copied()
        };
        let total = || pick(&self.totals).map(|column| vec![column]);
        // A subset of the instances must not pass for the counter's total.
        let all_instances = || {
            let count = *self.instances.last_key_value()?.0 as usize + 1;
            let is_whole = count == self.instances.len() && count as f64 >= channels.unwrap_or(0.0);
            is_whole.then(|| self.instances.values().map(pick).collect())?
        };
        match part {
            Part::Total => total().or_else(all_instances),
            Part::AllChannels => all_instances().or_else(total),
            Part::Channel(number) => pick(self.instances.get(&number)?).map(|column| vec![column]),
        }
    }
}

impl Source {
    /// Fills the empty `values` from `rows`, which are ascending. Leaves it empty if nothing was
    /// measured.
    pub fn read(&self, batch: &Counters, rows: &[usize], values: &mut Vec<f64>) {
        match self {
            Self::Launch(field) => values.extend(rows.iter().map(|row| {
                launch_figure(&batch.dispatches[*row].dispatch, *field).unwrap_or(f64::NAN)
            })),
            Self::Columns(columns) => {
                let mut columns = columns.iter().map(|column| &batch.columns[column.index].values);
                let Some(first) = columns.next() else { return };
                // Fast path for contiguous rows, as in a batch from a single GPU.
                if let [start, .., last] = *rows
                    && last - start + 1 == rows.len()
                {
                    values.extend_from_slice(&first[start..=last]);
                    for column in columns {
                        let each = values.iter_mut().zip(&column[start..]);
                        each.for_each(|(sum, value)| *sum += value);
                    }
                    return;
                }
                values.extend(rows.iter().map(|row| first[*row]));
                for column in columns {
                    values.iter_mut().zip(rows).for_each(|(sum, row)| *sum += column[*row]);
                }
            }
        }
    }
}

fn launch_figure(dispatch: &Dispatch, field: LaunchFact) -> Option<f64> {
    // Some files give only the product, as the first dimension.
    let volume = |[x, y, z]: [Option<f64>; 3]| Some(x? * y.unwrap_or(1.0) * z.unwrap_or(1.0));
    match field {
        LaunchFact::Duration => dispatch.span().map(|span| span.duration() as f64),
        LaunchFact::GridSize => volume(dispatch.grid.map(|size| size.map(|size| size as f64))),
        LaunchFact::WorkgroupSize => volume(dispatch.workgroup.map(|size| size.map(f64::from))),
        LaunchFact::Vgprs => dispatch.vgprs.map(f64::from),
        LaunchFact::Agprs => dispatch.agprs.map(f64::from),
        LaunchFact::Sgprs => dispatch.sgprs.map(f64::from),
        LaunchFact::LdsBytes => dispatch.lds_bytes.map(f64::from),
        LaunchFact::ScratchBytes => dispatch.scratch_bytes.map(f64::from),
    }
}
