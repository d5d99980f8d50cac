//! Joins the replay passes of a program, each of which collected different counters.
//!
//! Executions in two passes are the same dispatch if they are both the nth run of one kernel on one
//! GPU. Values are kept in a temporary file, so memory grows only with the dispatches.

mod rows;

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use rustc_hash::FxHashMap;
use tempfile::SpooledTempFile;

use crate::units::counted;
use crate::{
    Builder, Catalog, CountedDispatch, CounterColumn, Counters, Dispatch, Event, Finding, GpuId,
    NameId, Severity, Span,
};
use rows::{Key, Rows};

/// The passes of one program. First [`hold`](Self::hold) them all, then [`finish`](Self::finish).
pub struct PassJoin {
    /// How the durations from the passes are combined.
    pub timing: Timing,
    passes: Vec<Pass>,
    /// The distinct dispatches, without their times and correlation ids.
    shapes: Vec<Dispatch>,
    shape_ids: FxHashMap<Dispatch, u32>,
    spool: SpooledTempFile,
    /// Built once all passes have been added.
    rows: Option<Rows>,
    given: usize,
    /// Whether a leading table, given to [`complete`](Self::complete), decides which rows exist.
    has_lead: bool,
    other_grids: Tally,
}

/// How a joined dispatch gets its duration, unless a pass without counters has timed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timing {
    /// The mean of the passes.
    #[default]
    Mean,
    /// The median over the counters, as rocprof-compute takes it in its long form.
    Median,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PassId(usize);

#[derive(Default)]
struct Pass {
    label: String,
    columns: Vec<(NameId, Option<u32>)>,
    places: FxHashMap<(NameId, Option<u32>), usize>,
    executions: Vec<Execution>,
    gpus: BTreeSet<GpuId>,
    missing: Tally,
}

struct Execution {
    shape: u32,
    /// The number of values that the execution has in the spool, and their offset there.
    width: u32,
    offset: u64,
    number: u64,
    span: Option<Span>,
    correlation: Option<u64>,
}

/// A count of dispatches, and the first of them.
#[derive(Default)]
struct Tally(u64, Option<CountedDispatch>);

impl Default for PassJoin {
    fn default() -> Self {
        const IN_MEMORY_BYTES: usize = 64 << 20;
        Self {
            timing: Timing::Mean,
            passes: Vec::new(),
            shapes: Vec::new(),
            shape_ids: FxHashMap::default(),
            spool: SpooledTempFile::new(IN_MEMORY_BYTES),
            rows: None,
            given: 0,
            has_lead: false,
            other_grids: Tally::default(),
        }
    }
}

impl PassJoin {
    /// Adds a pass, which findings call `label`. Columns that name no pass get this pass's number,
    /// which counts from 1.
    pub fn add_pass(&mut self, label: impl Into<String>) -> PassId {
        self.passes.push(Pass { label: label.into(), ..Pass::default() });
        PassId(self.passes.len() - 1)
    }

    /// Stores some rows of a pass. A pass without counter columns only times the dispatches.
    pub fn hold(&mut self, pass: PassId, counters: Counters) -> io::Result<()> {
        let (number, pass) = (pass.0 as u32 + 1, &mut self.passes[pass.0]);
        let place = |column: &CounterColumn| {
            let heading = (column.name, column.pass.or(Some(number)));
            *pass.places.entry(heading).or_insert_with(|| {
                pass.columns.push(heading);
                pass.columns.len() - 1
            })
        };
        let places: Vec<_> = counters.columns.iter().map(place).collect();
        let width = pass.columns.len();
        let mut cells = vec![f64::NAN.to_ne_bytes(); width * counters.dispatches.len()];
        for (column, place) in counters.columns.iter().zip(places) {
            for (row, value) in cells.chunks_exact_mut(width).zip(&column.values) {
                row[place] = value.to_ne_bytes();
            }
        }
        let mut offset = self.spool.seek(SeekFrom::End(0))?;
        self.spool.write_all(cells.as_flattened())?;
        for CountedDispatch { number, dispatch } in counters.dispatches {
            let shape = Dispatch { start_ns: None, end_ns: None, correlation: None, ..dispatch };
            let shape = *self.shape_ids.entry(shape).or_insert_with(|| {
                self.shapes.push(shape);
                self.shapes.len() as u32 - 1
            });
            let (span, correlation, width) = (dispatch.span(), dispatch.correlation, width as u32);
            pass.executions.push(Execution { shape, width, offset, number, span, correlation });
            pass.gpus.insert(dispatch.lane.gpu);
            offset += 8 * u64::from(width);
        }
        Ok(())
    }

    /// Adds the passes' counters to rows of a leading table, which is too large to keep in memory.
    /// That table decides which dispatches exist and how long they took. Call this only after all
    /// passes have been given to [`hold`](Self::hold).
    pub fn complete(&mut self, mut counters: Counters) -> io::Result<Counters> {
        let is_first = !std::mem::replace(&mut self.has_lead, true);
        if !self.passes.is_empty() {
            let keyed: Vec<_> =
                counters.dispatches.iter().map(|it| (key(&it.dispatch), it.number)).collect();
            let rows = self.rows();
            if is_first {
                rows.preview(&keyed);
            }
            let found: Vec<_> =
                keyed.iter().map(|(key, number)| rows.take(*key, *number)).collect();
            self.add_columns(&mut counters, &found)?;
        }
        Ok(counters)
    }

    /// The next joined rows. Each has the number, process and start of the first pass that has it.
    pub fn next_batch(&mut self) -> io::Result<Option<Counters>> {
        let width: usize = self.passes.iter().map(|pass| pass.columns.len()).sum();
        let end = self.rows().len().min(self.given + Counters::VALUES.div_ceil(width.max(16)));
        if self.has_lead || self.given == end {
            return Ok(None);
        }
        let found: Vec<_> = (self.given..end).map(Some).collect();
        let dispatches = (self.given..end).filter_map(|row| self.joined(row)).collect();
        let mut counters = Counters { dispatches, columns: Vec::new() };
        self.given = end;
        self.add_columns(&mut counters, &found)?;
        Ok(Some(counters))
    }

    /// Gives `builder` the joined rows and the findings.
    pub fn finish(mut self, builder: &mut Builder<'_>) -> io::Result<()> {
        while let Some(counters) = self.next_batch()? {
            builder.add_counters(counters);
        }
        let findings = self.findings(&builder.catalog);
        builder.catalog.findings.extend(findings);
        Ok(())
    }

    /// The mismatches between passes. Call this after all rows have been read.
    pub fn findings(&self, catalog: &Catalog) -> Vec<Finding> {
        const CAUSE: &str = "The program must launch the same kernels each time it is run.";
        let report = |code, tally: &Tally, what: &str| {
            let first = tally.1?;
            let message = format!(
                "{} {what}; {} dispatch {} of {}. {CAUSE}",
                counted(tally.0, "dispatch is", "dispatches are"),
                if tally.0 == 1 { "it is" } else { "the first is" },
                first.number,
                &catalog.names[first.dispatch.kernel],
            );
            Some(Finding::new(Severity::Warning, code, message).on(first.dispatch.lane.gpu))
        };
        let missing = |pass: &Pass| {
            let what =
                format!("missing from {}, so that pass's counters are missing too", pass.label);
            report("dispatch_missing_from_pass", &pass.missing, &what)
        };
        let mut left_out = Tally::default();
        let untaken = self.rows.iter().filter(|_| self.has_lead).flat_map(Rows::untaken);
        untaken.filter_map(|row| self.joined(row)).for_each(|row| left_out.add(&row));
        let what = "in single passes but not in the joined table, and left out";
        let left_out = report("dispatch_missing_from_pass", &left_out, what);
        let what = "of different sizes in different passes, so ratios mix unequal work";
        let other_grids = report("passes_differ", &self.other_grids, what);
        self.passes.iter().filter_map(missing).chain(left_out).chain(other_grids).collect()
    }

    fn rows(&mut self) -> &mut Rows {
        self.rows.get_or_insert_with(|| {
            let keyed = |it: &Execution| (key(&self.shapes[it.shape as usize]), it.number);
            Rows::align(self.passes.iter().map(|pass| pass.executions.iter().map(keyed).collect()))
        })
    }

    fn execution(&self, pass: usize, row: usize) -> Option<&Execution> {
        self.passes[pass].executions.get(self.rows.as_ref()?.execution(pass, row)?)
    }

    fn joined(&self, row: usize) -> Option<CountedDispatch> {
        let all = || (0..self.passes.len()).filter_map(|pass| self.execution(pass, row));
        let first = all().next()?;
        let mut timed: Vec<_> = all().filter_map(|it| Some((it.span?, it.width))).collect();
        let span = match timed.iter().find(|(_, width)| *width == 0) {
            Some((span, _)) => Some(*span),
            None => timed.first().map(|(span, _)| span.start).map(|start| Span {
                start,
                end: start.saturating_add_unsigned(self.timing.of(&mut timed)),
            }),
        };
        let dispatch = Dispatch {
            start_ns: span.map(|span| span.start),
            end_ns: span.map(|span| span.end),
            correlation: first.correlation,
            ..self.shapes[first.shape as usize]
        };
        Some(CountedDispatch { number: first.number, dispatch })
    }

    /// `found` has the row of each dispatch of `counters`.
    fn add_columns(&mut self, counters: &mut Counters, found: &[Option<usize>]) -> io::Result<()> {
        let mut differs = vec![false; found.len()];
        for number in 0..self.passes.len() {
            let place = |row: &Option<usize>| {
                let execution = self.execution(number, (*row)?)?;
                Some((execution.offset, execution.width as usize, execution.shape as usize))
            };
            let places: Vec<_> = found.iter().map(place).collect();
            let pass = &mut self.passes[number];
            let mut columns: Vec<_> = (pass.columns.iter())
                .map(|&(name, pass)| CounterColumn {
                    name,
                    pass,
                    values: vec![f64::NAN; found.len()],
                })
                .collect();
            self.spool.rewind()?;
            let (mut spool, mut position) =
                (BufReader::with_capacity(64 << 10, &mut self.spool), 0);
            let mut cells = vec![[0; 8]; columns.len()];
            for (index, (place, row)) in places.into_iter().zip(&counters.dispatches).enumerate() {
                let Some((offset, width, shape)) = place else {
                    // Different GPU models need different numbers of passes.
                    if pass.gpus.is_empty() || pass.gpus.contains(&row.dispatch.lane.gpu) {
                        pass.missing.add(row);
                    }
                    continue;
                };
                let sizes = work_items(&self.shapes[shape]).zip(work_items(&row.dispatch));
                differs[index] |= sizes.is_some_and(|(one, other)| one != other);
                spool.seek_relative(offset.wrapping_sub(position).cast_signed())?;
                spool.read_exact(cells[..width].as_flattened_mut())?;
                position = offset + 8 * width as u64;
                for (column, cell) in columns.iter_mut().zip(&cells[..width]) {
                    column.values[index] = f64::from_ne_bytes(*cell);
                }
            }
            counters.columns.extend(columns);
        }
        let differing = counters.dispatches.iter().zip(differs).filter(|(_, differs)| *differs);
        differing.for_each(|(row, _)| self.other_grids.add(row));
        Ok(())
    }
}

impl Timing {
    /// Combines the durations of `timed`, where each span comes with its number of counters.
    fn of(self, timed: &mut [(Span, u32)]) -> u64 {
        let mean = |durations: &[u64]| {
            let (sum, count) =
                (durations.iter().copied().map(u128::from).sum::<u128>(), durations.len() as u128);
            ((sum + count / 2) / count.max(1)) as u64
        };
        if self == Self::Mean {
            return mean(&timed.iter().map(|(span, _)| span.duration()).collect::<Vec<_>>());
        }
        timed.sort_by_key(|(span, _)| span.duration());
        let total: usize = timed.iter().map(|(_, weight)| *weight as usize).sum();
        let at = |place: usize| {
            let repeated =
                |&(span, weight): &(Span, u32)| std::iter::repeat_n(span, weight as usize);
            timed.iter().flat_map(repeated).nth(place).map_or(0, Span::duration)
        };
        mean(&[at(total.saturating_sub(1) / 2), at(total / 2)])
    }
}

impl Tally {
    fn add(&mut self, row: &CountedDispatch) {
        *self = Self(self.0 + 1, self.1.or(Some(*row)));
    }
}

fn key(dispatch: &Dispatch) -> Key {
    (dispatch.kernel, dispatch.lane.gpu)
}

fn work_items(dispatch: &Dispatch) -> Option<u64> {
    dispatch.grid.into_iter().flatten().reduce(u64::saturating_mul)
}
