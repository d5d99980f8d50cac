//! One file of an event table. It is read in three steps: `check`, `learn` and `read`. Only `learn`
//! changes the catalog, so the others can run in parallel and ids do not depend on timing.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::column::{Keys, Value};
use super::counters;
use super::decoder::Decoder;
use super::parquet_file::ParquetFile;
use super::reader::ListedFile;
use super::tables::{Table, column_names};
use crate::{
    Batch, Call, Catalog, Collective, Columns, CountedDispatch, Dispatch, EventRow, EventTable,
    Finding, GpuId, Message, NameId, ProcessId, Range, Sample, Sink, Span, ThreadSample, Transfer,
    Unfinished,
};

/// Calls a generic function with the type of a table's rows. For counters, that is their dispatches.
macro_rules! with_rows {
    ($table:expr, $Row:ident => $events:expr, $counters:expr) => {
        with_rows!(@ $table, $Row, $events, $counters, Dispatches Dispatch Transfers Transfer
            Unfinished Unfinished Calls Call Ranges Range Collectives Collective Samples Sample
            ThreadSamples ThreadSample Messages Message)
    };
    (@ $table:expr, $Row:ident, $events:expr, $counters:expr, $($variant:ident $row:ident)*) => {
        match $table {
            $(EventTable::$variant => {
                type $Row = $row;
                $events
            })*
            EventTable::Counters => $counters,
        }
    };
}

/// A stored file of events.
pub struct EventFile {
    pub table: EventTable,
    pub(super) file: ListedFile,
    /// For counters, `file` holds the dispatches and this file holds the values.
    pub(super) values: Option<ListedFile>,
    pub(super) processes: Arc<PartProcesses>,
}

#[derive(Default)]
pub(super) struct PartProcesses {
    pub ids: FxHashMap<String, ProcessId>,
    /// The processes whose rows are left out.
    pub skipped: BTreeSet<ProcessId>,
}

impl PartProcesses {
    pub fn sift<T>(&self, mut rows: Vec<T>, process: impl Fn(&T) -> Option<ProcessId>) -> Vec<T> {
        rows.retain(|row| process(row).is_none_or(|process| !self.skipped.contains(&process)));
        rows
    }
}

/// What [`EventFile::check`] found in a file's footer and dictionaries.
pub struct Checked {
    texts: Vec<(&'static str, Vec<String>)>,
    counters: Vec<String>,
    time: Option<Span>,
}

/// What is known of a file without reading its rows. Columns that were not asked for are empty.
#[derive(Default)]
pub struct Contents {
    /// The GPUs that its rows name.
    pub gpus: Vec<GpuId>,
    pub processes: Vec<ProcessId>,
    pub kernels: Vec<NameId>,
    /// Whether any row names an operator.
    pub has_operators: bool,
    /// The time range of the rows, in their processes' own clocks.
    time: Option<Span>,
}

impl Contents {
    /// The time range of the rows on the common timeline, if every row has a start and an end.
    pub fn time(&self, catalog: &Catalog) -> Option<Span> {
        let Span { start, end } = self.time?;
        let clocks = self.processes.iter().map(|process| catalog.shifting_clock(*process));
        let times =
            clocks.flat_map(|clock| [start, end].map(|t| clock.map_or(t, |it| it.align(t))));
        times.map(|time| Span { start: time, end: time }).reduce(Span::hull)
    }
}

impl EventFile {
    pub fn rows(&self) -> u64 {
        self.file.listed.rows
    }

    /// Verifies the file's checksum, and reads the dictionaries of `columns`.
    pub fn check(&self, columns: Columns) -> Result<Checked, Finding> {
        fn inspect<T>(
            file: &ListedFile,
            read: impl FnOnce(ParquetFile) -> io::Result<T>,
        ) -> Result<T, Finding> {
            let found = file.open().and_then(read);
            found.map_err(|error| file.loss(0, &error))
        }
        let mask = columns.mask(self.table);
        let names = column_names(self.table).iter().enumerate();
        let names = names.filter(|(bit, _)| mask >> bit & 1 == 1).map(|(_, name)| *name);
        let (texts, time) = inspect(&self.file, |file| {
            let texts = names.map(|name| Ok((name, file.texts(name)?))).collect::<io::Result<_>>();
            let time = file.extremes("start_ns").zip(file.extremes("end_ns"));
            // Samples have their own clocks.
            Ok((texts?, time.filter(|_| self.table != EventTable::Samples)))
        })?;
        let counters = self.values.as_ref().map(|it| inspect(it, |file| file.texts("counter")));
        let (counters, time) = (counters.transpose()?, time.map(|(a, b)| a.hull(b)));
        Ok(Checked { texts, counters: counters.unwrap_or_default(), time })
    }

    /// Adds the file's names, GPUs and processes to the catalog.
    pub fn learn(&self, checked: Checked, catalog: &mut Catalog) -> Contents {
        fn learn<T: Table>(checked: &Checked, catalog: &mut Catalog) {
            let decoder = Decoder::<T>::new(!0);
            for (column, texts) in &checked.texts {
                decoder.learn(column, texts.iter().map(String::as_str), catalog);
            }
        }
        fn values<V: Value>(checked: &Checked, column: &str, keys: Keys<'_>) -> Vec<V> {
            let texts = checked.texts.iter().filter(|it| it.0 == column).flat_map(|it| &it.1);
            texts.filter_map(|text| V::from_text(text, keys)).collect()
        }
        with_rows!(self.table, Row => learn::<Row>(&checked, catalog), learn::<CountedDispatch>(&checked, catalog));
        checked.counters.iter().for_each(|name| NameId::learn(name, catalog));
        let keys = self.keys(catalog);
        Contents {
            gpus: values(&checked, "gpu", keys),
            processes: values(&checked, "process", keys),
            kernels: values(&checked, "kernel", keys),
            has_operators: !values::<NameId>(&checked, "operator", keys).is_empty(),
            time: checked.time,
        }
    }

    /// Feeds the rows to `sink`, on the common timeline. `learn` must have been called for
    /// `columns`. Returns a finding if rows are lost, and fails only if the sink does.
    pub fn read(
        &self,
        catalog: &Catalog,
        columns: Columns,
        sink: &mut dyn Sink,
    ) -> io::Result<Option<Finding>> {
        let mask = columns.mask(self.table);
        with_rows!(self.table, Row => self.read_rows::<Row>(catalog, mask, sink), self.read_counters(catalog, sink))
    }

    fn keys<'a>(&'a self, catalog: &'a Catalog) -> Keys<'a> {
        Keys { catalog, processes: Some(&self.processes.ids) }
    }

    fn read_rows<E: Table + EventRow>(
        &self,
        catalog: &Catalog,
        mask: u32,
        sink: &mut dyn Sink,
    ) -> io::Result<Option<Finding>> {
        let (mut rows_read, mut accepted) = (0, Ok(()));
        let shifts = catalog.clocks().iter().any(|clock| !clock.is_identity());
        let read = Decoder::<E>::new(mask).scan(&self.file.path, self.keys(catalog), |rows| {
            rows_read += rows.len() as u64;
            if shifts {
                E::align(rows, catalog);
            }
            accepted = match self.processes.skipped.is_empty() {
                true => sink.accept(catalog, E::batch(rows)),
                false => {
                    sink.accept(catalog, E::batch(&self.processes.sift(rows.to_vec(), E::owner)))
                }
            };
            accepted.is_ok()
        });
        accepted.map(|()| read.err().map(|error| self.file.loss(rows_read, &error)))
    }

    fn read_counters(&self, catalog: &Catalog, sink: &mut dyn Sink) -> io::Result<Option<Finding>> {
        let (mut dispatches, values) = (Vec::new(), self.values.as_ref().unwrap_or(&self.file));
        let read =
            Decoder::<CountedDispatch>::new(!0).scan(&self.file.path, self.keys(catalog), |rows| {
                dispatches.extend_from_slice(rows);
                true
            });
        match read.and_then(|()| counters::read(&values.path, dispatches, catalog)) {
            Ok(mut counters) => {
                counters.align(catalog);
                sink.accept(catalog, Batch::Counters(&counters)).map(|()| None)
            }
            Err(error) => Ok(Some(values.loss(0, &error))),
        }
    }
}
