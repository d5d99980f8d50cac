//! Collects counters from files that have one value per record, in any order. The values are
//! spooled to a temporary file, so memory grows only with the number of kernel executions.

mod replays;
mod rotation;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::mem;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use tempfile::SpooledTempFile;
use wavetap_profile::{CountedDispatch, CounterColumn, Counters, GpuId, NameId, ProcessId};

pub(super) use self::replays::undo_summed_waves;
pub(super) use self::rotation::Rotation;

/// The counter values of one file, grouped by kernel execution.
pub struct Readings {
    executions: Vec<Execution>,
    by_start: FxHashMap<(Id, i64), usize>,
    latest: usize,
    /// The names and values read for the current execution and not yet spooled.
    names: Vec<NameId>,
    values: Vec<f64>,
    /// Interned lists of counter names, since most executions have the same list.
    lists: FxHashSet<Rc<[NameId]>>,
    spool: io::Result<BufWriter<SpooledTempFile>>,
    spooled_bytes: u64,
    /// Whether the tool can replay a kernel, or rotate groups of counters over its launches.
    pub(super) has_groups: bool,
}

struct Execution {
    row: CountedDispatch,
    /// For each group of consecutive rows: the counter names, and the spool offset of the values.
    pieces: Vec<(Rc<[NameId]>, u64)>,
}

/// The executions of each pass of a file.
pub(super) struct Passes {
    passes: Vec<Vec<Execution>>,
    /// Set if there is one pass, in which counter groups rotated over the launches.
    pub rotation: Option<Rotation>,
    has_groups: bool,
    /// The latest execution's counter names, and which of its values are duplicates from replays.
    repeats: (Vec<NameId>, Vec<bool>),
    spool: SpooledTempFile,
}

type Id = (ProcessId, GpuId, u64);

fn id(row: &CountedDispatch) -> Id {
    (row.dispatch.lane.process, row.dispatch.lane.gpu, row.number)
}

impl Default for Readings {
    fn default() -> Self {
        const IN_MEMORY_BYTES: usize = 64 << 20;
        let (executions, by_start, names, values, lists) = Default::default();
        let spool = Ok(BufWriter::with_capacity(64 << 10, SpooledTempFile::new(IN_MEMORY_BYTES)));
        Self {
            executions,
            by_start,
            latest: 0,
            names,
            values,
            lists,
            spool,
            spooled_bytes: 0,
            has_groups: false,
        }
    }
}

impl Readings {
    /// For tools built on rocprofiler-sdk, which can measure several counter groups in one run.
    pub fn of_rocprofiler_sdk() -> Self {
        Self { has_groups: true, ..Self::default() }
    }

    /// Adds a value. Several values for one counter and execution are hardware instances, and are
    /// summed.
    pub fn add(&mut self, row: &CountedDispatch, name: NameId, value: f64) {
        let start = row.dispatch.start_ns.filter(|start| *start > 0);
        let is_same = |it: &Execution| {
            (id(&it.row), it.row.dispatch.start_ns) == (id(row), row.dispatch.start_ns)
        };
        if !self.executions.get(self.latest).is_some_and(is_same) {
            self.end_piece();
            let new = self.executions.len();
            self.latest =
                start.map_or(new, |start| *self.by_start.entry((id(row), start)).or_insert(new));
            if self.latest == new {
                self.executions.push(Execution { row: *row, pieces: Vec::with_capacity(1) });
            }
        }
        self.names.push(name);
        self.values.push(value);
    }

    fn end_piece(&mut self) {
        let Some(execution) = self.executions.get_mut(self.latest) else { return };
        let names = self.lists.get(&self.names[..]).cloned().unwrap_or_else(|| {
            let names = Rc::<[NameId]>::from(&self.names[..]);
            self.lists.insert(names.clone());
            names
        });
        execution.pieces.push((names, self.spooled_bytes));
        self.spooled_bytes += size_of_val(&self.values[..]) as u64;
        if let Ok(spool) = &mut self.spool
            && let Err(error) =
                self.values.iter().try_for_each(|it| spool.write_all(&it.to_ne_bytes()))
        {
            self.spool = Err(error);
        }
        self.names.clear();
        self.values.clear();
    }

    /// Splits the file into passes. It has several if a dispatch ran more than once, and they are
    /// told apart by their sets of counters.
    pub(super) fn into_passes(mut self) -> io::Result<Passes> {
        self.end_piece();
        let spool = self.spool?.into_inner()?;
        let has_groups = self.has_groups;
        let ids: FxHashSet<_> = self.executions.iter().map(|it| id(&it.row)).collect();
        if ids.len() == self.executions.len() {
            let rotation = has_groups.then(|| Rotation::of(&self.executions)).flatten();
            return Ok(Passes {
                passes: vec![self.executions],
                rotation,
                has_groups,
                repeats: Default::default(),
                spool,
            });
        }
        let mut passes = Vec::<(BTreeSet<NameId>, FxHashSet<Id>, Vec<Execution>)>::new();
        for execution in self.executions {
            let (own, id) = (BTreeSet::from_iter(execution.names()), id(&execution.row));
            let free = || passes.iter().enumerate().filter(|(_, (_, ids, _))| !ids.contains(&id));
            // A damaged row loses a counter, so a subset or superset also matches.
            let found = free().find(|(_, (names, ..))| *names == own).or_else(|| {
                free().find(|(_, (names, ..))| names.is_subset(&own) || own.is_subset(names))
            });
            let index = found.map_or(passes.len(), |(index, _)| index);
            passes.resize_with(passes.len().max(index + 1), Default::default);
            let (names, ids, executions) = &mut passes[index];
            if *names != own {
                names.extend(own);
            }
            ids.insert(id);
            executions.push(execution);
        }
        Ok(Passes {
            passes: passes.into_iter().map(|(.., all)| all).collect(),
            rotation: None,
            has_groups,
            repeats: Default::default(),
            spool,
        })
    }
}

impl Execution {
    fn names(&self) -> impl Iterator<Item = NameId> {
        self.pieces.iter().flat_map(|(names, _)| names.iter().copied())
    }
}

impl Passes {
    /// Calls `take` with batches of each pass that have the same columns. If there are several
    /// passes, it also gets the pass number, from 1.
    pub fn read(mut self, mut take: impl FnMut(Option<usize>, Counters)) -> io::Result<()> {
        let (are_several, rotation) = (self.passes.len() > 1, self.rotation.take());
        for (executions, number) in mem::take(&mut self.passes).into_iter().zip(1..) {
            let group = |index: usize| rotation.as_ref().map(|it| it.groups[index]);
            let mut places = FxHashMap::default();
            let mut columns = Vec::new();
            for (index, execution) in executions.iter().enumerate() {
                for name in execution.names() {
                    places.entry((name, group(index))).or_insert_with(|| {
                        columns.push(CounterColumn {
                            name,
                            pass: group(index),
                            values: Vec::new(),
                        });
                        columns.len() - 1
                    });
                }
            }
            let rows = rotation.as_ref().map_or(executions.len(), |it| it.rounds.len());
            let batch_rows = Counters::VALUES.div_ceil(columns.len().max(16));
            for first in (0..rows).step_by(batch_rows) {
                let rows = first..rows.min(first + batch_rows);
                let mut counters = Counters { dispatches: Vec::new(), columns: columns.clone() };
                counters.columns.iter_mut().for_each(|it| it.values = vec![f64::NAN; rows.len()]);
                for row in rows {
                    let alone = [row];
                    let members = rotation.as_ref().map_or(&alone[..], |it| &it.rounds[row]);
                    for &index in members {
                        self.read_values(&executions[index], |name, value| {
                            let cell = &mut counters.columns[places[&(name, group(index))]].values
                                [row - first];
                            *cell = if cell.is_nan() { value } else { *cell + value };
                        })?;
                    }
                    counters.dispatches.push(rotation::row_of(members, &executions));
                }
                take(are_several.then_some(number), counters);
            }
        }
        Ok(())
    }

    /// Gives `add` the value of each instance of each counter.
    fn read_values(
        &mut self,
        execution: &Execution,
        mut add: impl FnMut(NameId, f64),
    ) -> io::Result<()> {
        let names: Vec<_> = execution.names().collect();
        let mut values = vec![[0; 8]; names.len()];
        let mut rest = &mut values[..];
        for (names, offset) in &execution.pieces {
            let piece;
            (piece, rest) = rest.split_at_mut(names.len());
            self.spool.seek(SeekFrom::Start(*offset))?;
            self.spool.read_exact(piece.as_flattened_mut())?;
        }
        if self.has_groups && self.repeats.0 != names {
            self.repeats = (names.clone(), replays::repeated(&names));
        }
        for (index, (name, value)) in names.into_iter().zip(values).enumerate() {
            if self.repeats.1.get(index) != Some(&true) {
                add(name, f64::from_ne_bytes(value));
            }
        }
        Ok(())
    }
}
