//! From the readings of each pass to the counters of each dispatch.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;
use wavetap_counters::{Catalogue, Event, Readings, Shape};
use wavetap_profile::{
    Builder, Catalog, CountedDispatch, CounterColumn, Counters, GpuId, NameId, Names, PassId,
    PassJoin,
};
use wavetap_wire::assignment::Task;
use wavetap_wire::log::Reading;

use super::first_run::{FirstRun, PciLocation};
use super::{Definitions, Pass};

/// One join for each GPU, since each has passes of its own.
pub struct Joins<'a> {
    first_run: &'a FirstRun,
    by_gpu: BTreeMap<PciLocation, PassJoin>,
}

/// The pass that is being read.
pub struct Open<'a> {
    first_run: &'a FirstRun,
    pass: &'a Pass,
    by_gpu: BTreeMap<PciLocation, Table<'a>>,
}

/// One GPU's rows in that pass, buffered for its join.
struct Table<'a> {
    join: &'a mut PassJoin,
    id: PassId,
    formulas: Option<Formulas<'a>>,
    rows: Rows,
    has_rows: bool,
}

impl<'a> Joins<'a> {
    pub fn new(first_run: &'a FirstRun) -> Self {
        Self { first_run, by_gpu: BTreeMap::new() }
    }

    pub fn begin<'b>(&'b mut self, pass: &'b Pass, catalog: &mut Catalog) -> io::Result<Open<'b>> {
        let first_run = self.first_run;
        let mut tasks = BTreeMap::new();
        for launch in first_run.launches.iter().filter(|launch| launch.is_due_in(pass)) {
            if let Some(task) = pass.task(launch.place).filter(|task| !task.counters.is_empty()) {
                tasks.entry(launch.place).or_insert((task, launch.row.dispatch.lane.gpu));
            }
        }
        for (place, (task, gpu)) in &tasks {
            task.properties
                .iter()
                .for_each(|it| catalog.add_property(*gpu, &it.name, it.value.into()));
            if !self.by_gpu.contains_key(place) {
                let mut join = PassJoin::default();
                let timing = join.add_pass("the first pass");
                let counted =
                    first_run.launches.iter().filter(|it| it.place == *place && it.is_counted);
                let dispatches = counted.map(|launch| launch.row).collect();
                join.hold(timing, Counters { dispatches, columns: Vec::new() })?;
                self.by_gpu.insert(*place, join);
            }
        }
        let table = |(place, join): (&PciLocation, &'b mut PassJoin)| {
            let formulas = Formulas::new(tasks.get(place)?.0, &mut catalog.names);
            let id = join.add_pass(format!("pass {}", pass.run));
            Some((*place, Table { join, id, formulas, rows: Rows::default(), has_rows: false }))
        };
        Ok(Open { first_run, pass, by_gpu: self.by_gpu.iter_mut().filter_map(table).collect() })
    }

    pub fn finish(self, builder: &mut Builder<'_>) -> io::Result<()> {
        self.by_gpu.into_values().try_for_each(|join| join.finish(builder))
    }
}

impl Open<'_> {
    /// `grid` is the grid that the dispatch had in this pass.
    pub fn add(
        &mut self,
        launch: usize,
        grid: [u64; 3],
        readings: &[Reading],
        defined: &Definitions,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        let launch = &self.first_run.launches[launch];
        let Some(table) = self.by_gpu.get_mut(&launch.place).filter(|_| launch.is_counted) else {
            return Ok(());
        };
        table.has_rows = true;
        let mut row = launch.row;
        row.dispatch.grid = grid.map(Some);
        let gpu = row.dispatch.lane.gpu;
        let values = values_of(readings, table.formulas.as_ref(), gpu, defined, catalog);
        table.rows.add(row, values.into_iter().map(|(name, value)| (name, self.pass.run, value)));
        table.rows.take_if_full().map_or(Ok(()), |full| table.join.hold(table.id, full))
    }

    /// `has_refusal` means that the pass has reported why it could not measure.
    pub fn end(self, has_refusal: bool) -> io::Result<()> {
        for (place, mut table) in self.by_gpu {
            table.join.hold(table.id, table.rows.take())?;
            // Dispatches that only other passes measure get empty rows, so they do not count as
            // missing. So do those of a pass that could measure nothing.
            let is_refused = has_refusal && !table.has_rows;
            let others = self.first_run.launches.iter().filter(|launch| {
                launch.place == place
                    && launch.is_counted
                    && (is_refused || !launch.is_due_in(self.pass))
            });
            let dispatches = others.map(|launch| launch.row).collect();
            table.join.hold(table.id, Counters { dispatches, columns: Vec::new() })?;
        }
        Ok(())
    }
}

/// Collects counters row by row into columns.
#[derive(Default)]
pub struct Rows {
    held: Counters,
    columns: FxHashMap<(NameId, u32), usize>,
}

impl Rows {
    /// Each value comes with its counter and its pass.
    pub fn add(&mut self, row: CountedDispatch, values: impl Iterator<Item = (NameId, u32, f64)>) {
        let Counters { dispatches, columns } = &mut self.held;
        for (name, pass, value) in values {
            let position = *self.columns.entry((name, pass)).or_insert_with(|| {
                columns.push(CounterColumn { name, pass: Some(pass), values: Vec::new() });
                columns.len() - 1
            });
            columns[position].values.resize(dispatches.len(), f64::NAN);
            columns[position].values.push(value);
        }
        dispatches.push(row);
    }

    pub fn take_if_full(&mut self) -> Option<Counters> {
        let Counters { dispatches, columns } = &self.held;
        (dispatches.len() * columns.len() >= Counters::VALUES).then(|| self.take())
    }

    pub fn take(&mut self) -> Counters {
        let Self { mut held, .. } = std::mem::take(self);
        let rows = held.dispatches.len();
        held.columns.iter_mut().for_each(|column| column.values.resize(rows, f64::NAN));
        held
    }
}

/// The counters that are to be stored, from what the tracer read.
pub fn values_of(
    readings: &[Reading],
    formulas: Option<&Formulas<'_>>,
    gpu: GpuId,
    defined: &Definitions,
    catalog: &mut Catalog,
) -> Vec<(NameId, f64)> {
    let named = readings.iter().filter_map(|it| Some((&**defined.names.get(&it.name)?, it)));
    if let Some(formulas) = formulas {
        return formulas.evaluate(&named.collect());
    }
    let value = |(name, reading): (&str, _)| {
        if name.starts_with("device__attribute_") {
            catalog.add_property(gpu, name, total(reading));
            return None;
        }
        Some((catalog.names.intern(name), total(reading)))
    };
    named.filter_map(value).collect()
}

fn sum(instances: &[u64]) -> f64 {
    instances.iter().map(|count| u128::from(*count)).sum::<u128>() as f64
}

fn total(reading: &Reading) -> f64 {
    reading.value.map_or_else(|| sum(&reading.instances), f64::from)
}

/// Computes the stored counters from the raw events of an AMD GPU.
pub struct Formulas<'a> {
    catalogue: Catalogue,
    values: Vec<(NameId, &'a str, Shortcut<'a>)>,
    /// The events needed by the values that have no shortcut.
    events: Vec<Event>,
}

/// Nearly all values are an event's total or one of its channels, which need no evaluator.
enum Shortcut<'a> {
    Total(&'a str),
    Channel(&'a str, usize),
    None,
}

impl<'a> Formulas<'a> {
    pub fn new(task: &'a Task, names: &mut Names) -> Option<Self> {
        let [dies, shader_engines, arrays_per_engine, compute_units, simds_per_cu, wave_size] =
            task.shape;
        let shape = Shape {
            dies,
            shader_engines,
            arrays_per_engine,
            compute_units,
            simds_per_cu,
            wave_size,
            ..Shape::default()
        };
        let catalogue = Catalogue::for_arch(&task.arch)
            .ok()
            .filter(|_| !task.values.is_empty())?
            .with_shape(shape);
        let event = |name: &'a str| task.counters.iter().any(|it| it.name == name).then_some(name);
        let shortcut = |name: &'a str| {
            let channel = || {
                let (base, index) = name.strip_suffix(']')?.split_once('[')?;
                Some(Shortcut::Channel(
                    event(base).filter(|it| it.starts_with("TCC_"))?,
                    index.parse().ok()?,
                ))
            };
            let total = event(name.strip_suffix("_sum").unwrap_or(name)).map(Shortcut::Total);
            total.or_else(channel).unwrap_or(Shortcut::None)
        };
        let values: Vec<_> =
            task.values.iter().map(|name| (names.intern(name), &**name, shortcut(name))).collect();
        let derived = values.iter().filter(|(_, _, shortcut)| matches!(shortcut, Shortcut::None));
        let mut events: Vec<_> =
            derived.flat_map(|(_, name, _)| catalogue.events(name)).flatten().collect();
        events.sort_by(|a, b| a.name.cmp(&b.name));
        events.dedup();
        Some(Self { catalogue, values, events })
    }

    fn evaluate(&self, read: &FxHashMap<&str, &Reading>) -> Vec<(NameId, f64)> {
        let mut readings = Readings::default();
        for (event, reading) in self.events.iter().filter_map(|it| Some((it, read.get(&*it.name)?)))
        {
            readings.add_listed(event, reading.extents.unwrap_or([1, 1]), &reading.instances);
        }
        let value = |name, shortcut: &Shortcut<'_>| match *shortcut {
            Shortcut::Total(event) => read.get(event).map(|reading| total(reading)),
            Shortcut::Channel(event, index) => {
                read.get(event)?.instances.get(index).map(|it| *it as f64)
            }
            Shortcut::None => self.catalogue.total(name, &readings).ok(),
        };
        let values = self.values.iter();
        values
            .map(|(id, name, shortcut)| (*id, value(name, shortcut).unwrap_or(f64::NAN)))
            .collect()
    }
}
