//! The counters in AMD's tables of kernels: a column for each, or a row for each.

use std::collections::BTreeSet;
use std::mem;

use wavetap_profile::{CountedDispatch, CounterColumn, Counters, NameId};

use super::dispatches::{Columns, Kernels};
use super::table::{CsvRow, Header, Meanings, Table};
use crate::frame::{Import, Readings, Stop};

/// The hardware blocks, with which the names of their counters begin (`counter_defs.yaml`).
const BLOCKS: [&str; 19] = [
    "CHA", "CHC", "CPC", "CPF", "CPG", "GCEA", "GDS", "GL1A", "GL1C", "GL2A", "GL2C", "GRBM",
    "SPI", "SQ", "SQC", "TA", "TCA", "TCC", "TCP",
];

/// This counter integrates the level counter that was requested just before it.
const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";

/// The columns of a table that are counters.
pub fn columns(header: &Header) -> Vec<usize> {
    /// Kernel metadata columns, which may also come after `obj` or `wave_size`.
    const OTHERS: &str = "dispatchns beginns endns completens durationns starttimestamp \
        endtimestamp stoptimestamp correlationid kernelid kernelname xccindex sig obj wavesize \
        dispatchid index gpuid queueid queueindex pid tid grd wgr lds scr vgpr sgpr fbar archvgpr \
        accumvgpr gridsize workgroupsize ldsperworkgroup scratchperworkitem unnamed node guid";
    let last = header.column(&["obj", "wavesize"]);
    let is_counter = |column: &usize| {
        // A workload repeats some columns for each pass, with a number.
        let stem = header.names()[*column].trim_end_matches(|c: char| c.is_ascii_digit());
        let is_late = last.is_some_and(|last| *column > last);
        (is_late && !stem.is_empty() && !OTHERS.split(' ').any(|other| other == stem))
            || hardware_name(&header.written(*column)).is_some()
    };
    (0..header.names().len()).filter(is_counter).collect()
}

/// Restores the tools' spelling of a hardware counter whose letter case has been changed.
fn hardware_name(written: &str) -> Option<String> {
    let name = written.to_uppercase().replace(' ', "_");
    let (block, _) = name.split_once('_')?;
    (block == "TD" || BLOCKS.contains(&block)).then(|| match name.rsplit_once('_') {
        Some((counter, fold @ ("SUM" | "AVR" | "MIN" | "MAX"))) => {
            format!("{counter}_{}", fold.to_lowercase())
        }
        _ => name.clone(),
    })
}

fn counter_name(written: &str) -> String {
    let written = written.trim_start_matches(crate::OWN_FORMULA_PREFIX);
    hardware_name(written).unwrap_or_else(|| written.to_owned())
}

/// What the accumulator of a workload's level file is called: `SQ_LEVEL_WAVES_ACCUM`.
fn level_of_file(table: &Table<'_>) -> Option<String> {
    let stem = table.input.stem();
    let level = &stem[stem.find("SQ").filter(|_| stem.contains("_LEVEL"))?..];
    Some(format!("{}_ACCUM", level.trim_end_matches("_ACCUM")))
}

/// Reads a table with a row for each counter of a dispatch.
pub fn read_long(
    table: &Table<'_>,
    import: &mut Import<'_, '_>,
    columns: &Columns,
    kernels: &mut Kernels,
) -> Result<(), Stop> {
    let (name, value) = (columns.counter, table.header.column(&["countervalue"]));
    let (level, mut names, mut readings) =
        (level_of_file(table), Meanings::default(), Readings::of_rocprofiler_sdk());
    let outcome = table.read(
        import,
        columns.shape(),
        |row| Some((columns.read(row)?, columns.number(row), row.text(name), row.value(value))),
        |import, texts, (entry, number, name, value)| {
            let row = kernels.add_counted(import, texts, entry, number);
            let name = names.of(name, texts, |name| match (counter_name(name), &level) {
                (name, Some(level)) if name == ACCUMULATOR => import.name(level),
                (name, _) => import.name(&name),
            });
            readings.add(&row, name, value);
        },
    );
    import.add_readings(readings);
    outcome
}

/// Reads a table with a column for each counter, or with none if it only times the dispatches.
pub fn read_wide(
    table: &Table<'_>,
    import: &mut Import<'_, '_>,
    columns: &Columns,
    kernels: &mut Kernels,
) -> Result<(), Stop> {
    let (places, written): (Vec<_>, Vec<_>) = named_columns(table).into_iter().unzip();
    let names: Vec<_> = written.iter().map(|name| import.name(name)).collect();
    let mut batch = Batch::first(&names);
    let mut dies = Dies::of(table, columns, &written);
    let values = |row: &mut CsvRow<'_, '_>| row.values(&places);
    let set_of = |row: &mut CsvRow<'_, '_>| {
        Some(BTreeSet::from_iter(measured(&names, values(row)).map(|(name, _)| name)))
    };
    let mut rotated =
        takes_turns(&table.first_rows(columns.shape(), set_of)).then(Readings::of_rocprofiler_sdk);
    let outcome = table.read(
        import,
        columns.shape(),
        |row| Some((columns.read(row)?, columns.number(row), values(row))),
        |import, texts, (entry, number, values)| {
            let row = kernels.add_counted(import, texts, entry, number);
            match (&mut dies, &mut rotated) {
                (Some(dies), _) => dies.add(import, &row, values),
                (_, Some(readings)) => measured(&names, values)
                    .for_each(|(name, value)| readings.add(&row, name, value)),
                _ => batch.add(import, row, values),
            }
        },
    );
    match dies.map(|dies| dies.readings).or(rotated) {
        Some(readings) => import.add_readings(readings),
        None => import.add_counters(batch.finish()),
    }
    outcome
}

fn measured(names: &[NameId], values: Vec<f64>) -> impl Iterator<Item = (NameId, f64)> {
    names.iter().copied().zip(values).filter(|(_, value)| !value.is_nan())
}

/// Whether counter groups rotate: no single row has all the counters that appear in the rows.
fn takes_turns(rows: &[BTreeSet<NameId>]) -> bool {
    let all: BTreeSet<_> = rows.iter().flatten().collect();
    !rows.is_empty() && rows.iter().all(|row| row.len() < all.len())
}

fn named_columns(table: &Table<'_>) -> Vec<(usize, String)> {
    let name = |column| counter_name(&table.header.written(column));
    let named = |column: usize| {
        let own = name(column);
        if !own.starts_with(ACCUMULATOR) {
            return Some((column, own));
        }
        let before = Some(name(column.saturating_sub(1))).filter(|it| it.contains("_LEVEL"));
        let Some(level) = before.map(|level| format!("{level}_ACCUM")) else {
            return Some((column, level_of_file(table).unwrap_or(own)));
        };
        // Prefer the level's own file, which has the accumulator together with its divisors.
        let file = format!("{}.csv", level.trim_end_matches("_ACCUM"));
        (table.input.stem() != "pmc_perf" || table.input.beside(&file).is_none())
            .then(|| (column, level_of_file(table).unwrap_or(level)))
    };
    columns(&table.header).into_iter().filter_map(named).collect()
}

/// Transposes rows of counter values into columns.
struct Batch {
    counters: Counters,
    /// The values of the last dispatches, which the columns still lack.
    rows: Vec<Vec<f64>>,
    most_rows: usize,
}

impl Batch {
    /// Few enough rows to be transposed within the CPU cache.
    const ROWS_AT_ONCE: usize = 16;

    /// The first batch is a large one, since other passes are lined up by it.
    fn first(names: &[NameId]) -> Self {
        Self::new(names, Counters::VALUES.div_ceil(names.len().max(16)))
    }

    fn new(names: &[NameId], most_rows: usize) -> Self {
        let values = || Vec::with_capacity(most_rows);
        let columns =
            names.iter().map(|&name| CounterColumn { name, pass: None, values: values() });
        let counters = Counters { dispatches: Vec::new(), columns: columns.collect() };
        Self { counters, rows: Vec::new(), most_rows }
    }

    fn add(&mut self, import: &mut Import<'_, '_>, row: CountedDispatch, values: Vec<f64>) {
        let Counters { dispatches, columns } = &mut self.counters;
        dispatches.push(row);
        self.rows.push(values);
        if dispatches.len() == self.most_rows {
            let names: Vec<_> = columns.iter().map(|column| column.name).collect();
            // Small enough to stay in the core's own cache until its metrics are evaluated.
            let most_rows = (Counters::VALUES / 8).div_ceil(names.len().max(16));
            let next = Self::new(&names, most_rows.next_multiple_of(128));
            import.add_counters(mem::replace(self, next).finish());
        } else if self.rows.len() == Self::ROWS_AT_ONCE {
            self.turn_rows();
        }
    }

    fn turn_rows(&mut self) {
        let (columns, width) =
            (self.counters.columns.iter_mut().enumerate(), self.rows.first().map_or(0, Vec::len));
        match self.rows.as_array::<{ Self::ROWS_AT_ONCE }>() {
            // With known lengths, the loop needs no bounds checks.
            Some(rows) => {
                let rows = rows.each_ref().map(|row| &row[..width]);
                for (index, column) in columns.take(width) {
                    column.values.extend(rows.iter().map(|row| row[index]));
                }
            }
            None => columns.for_each(|(index, column)| {
                column.values.extend(self.rows.iter().map(|row| row[index]));
            }),
        }
        self.rows.clear();
    }

    fn finish(mut self) -> Counters {
        self.turn_rows();
        self.counters
    }
}

/// Where rocprofv2 is asked for `XCC_Index`, it writes a row for each die of the GPU.
struct Dies {
    /// For each column its name, and for an L2 channel the counter and the channel.
    names: Vec<(String, Option<(String, u32)>)>,
    latest: Option<(CountedDispatch, u32)>,
    readings: Readings,
}

impl Dies {
    /// The L2 channels per die, on every multi-die GPU (`mi_gpu_spec.yaml` in rocprof-compute).
    const CHANNELS: u32 = 16;

    fn of(table: &Table<'_>, columns: &Columns, names: &[String]) -> Option<Self> {
        table.header.column(&["xccindex"])?;
        let numbers = table.first_rows(columns.shape(), |row| columns.number(row));
        let channel = |name: &str| {
            let (counter, channel) = name.strip_suffix(']')?.split_once('[')?;
            Some((counter.to_owned(), u32::from(channel.parse::<u8>().ok()?)))
        };
        numbers.first_chunk().is_some_and(|[first, second]| first == second).then(|| Self {
            names: names.iter().map(|name| (name.clone(), channel(name))).collect(),
            latest: None,
            readings: Readings::default(),
        })
    }

    fn add(&mut self, import: &mut Import<'_, '_>, row: &CountedDispatch, values: Vec<f64>) {
        let same = self.latest.filter(|(first, _)| first.number == row.number);
        let (row, die) = *self.latest.insert(same.map_or((*row, 0), |(row, die)| (row, die + 1)));
        for ((name, channel), value) in self.names.iter().zip(values) {
            let name = match channel {
                Some((counter, channel)) => {
                    let channel = die.saturating_mul(Self::CHANNELS).saturating_add(*channel);
                    import.name(&format!("{counter}[{channel}]"))
                }
                None => import.name(name),
            };
            self.readings.add(&row, name, value);
        }
    }
}
