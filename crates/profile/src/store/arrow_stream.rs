//! A stored table as an Arrow stream, with its times on the common timeline.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use rustc_hash::FxHashMap;

use super::TableFiles;
use super::parquet_file::{ParquetFile, as_dictionary};
use crate::{Catalog, Clock, Pool};

const BATCH_ROWS: usize = 1 << 18;
const POOL: Pool = Pool { most_threads: usize::MAX, results_ahead: 2 };

impl TableFiles {
    /// The timestamp columns. They are in the row's clock, or else in its process's clock.
    pub const TIMES: [&str; 4] = ["start_ns", "end_ns", "submitted_ns", "called_ns"];

    /// Whether this release stores such a column.
    pub fn has(&self, column: &str) -> bool {
        self.schema.column_with_name(column).is_some()
    }

    /// Whether readers add the column `rank`, the rank of the row's process.
    pub fn gains_rank(&self) -> bool {
        self.has("process") && !self.has("rank")
    }

    /// Whether readers add the column `duration_ns`, from the row's start to its end.
    pub fn gains_duration(&self) -> bool {
        self.has("start_ns") && self.has("end_ns")
    }

    /// Its columns in an Arrow stream.
    pub fn stream_fields(&self) -> Vec<Field> {
        let added = [
            self.gains_rank().then(|| Field::new("rank", DataType::UInt32, true)),
            self.gains_duration().then(|| Field::new("duration_ns", DataType::Int64, true)),
        ];
        let stored = self.schema.fields().iter().map(|field| as_dictionary(field));
        stored.chain(added.into_iter().flatten()).collect()
    }

    /// Writes `fields`, which are among its [`stream_fields`](Self::stream_fields), in Arrow's IPC format.
    pub fn write_stream(
        &self,
        fields: Vec<Field>,
        catalog: &Catalog,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let reader = Reader::new(self, Arc::new(Schema::new(fields)), catalog);
        let unwrapped = |error| match error {
            arrow_schema::ArrowError::IoError(_, error) => error,
            error => io::Error::other(error),
        };
        let mut writer = StreamWriter::try_new(out, &reader.schema).map_err(unwrapped)?;
        let read = |path: &PathBuf| reader.read(path);
        POOL.in_order(
            self.paths(),
            || read,
            |batches| batches?.iter().try_for_each(|batch| writer.write(batch)).map_err(unwrapped),
        )?;
        writer.finish().map_err(unwrapped)
    }
}

struct Reader<'a> {
    schema: SchemaRef,
    /// The column that identifies a row's clock.
    clock_column: &'static str,
    /// The clocks whose times need mapping, by the value in `clock_column`.
    clocks: FxHashMap<&'a str, &'a Clock>,
    /// The rank of each process, if the column `rank` is added.
    ranks: Option<FxHashMap<&'a str, u32>>,
}

impl<'a> Reader<'a> {
    fn new(table: &TableFiles, schema: SchemaRef, catalog: &'a Catalog) -> Self {
        let of_processes =
            catalog.processes().filter_map(|(id, it)| Some((&*it.key, catalog.clock_of(id)?)));
        let (clock_column, mut clocks): (_, FxHashMap<_, _>) = match table.has("clock") {
            true => ("clock", catalog.clocks().iter().map(|clock| (&*clock.key, clock)).collect()),
            false => ("process", of_processes.collect()),
        };
        clocks.retain(|_, clock| !clock.is_identity());
        let ranks = catalog.processes().filter_map(|(_, it)| Some((&*it.key, it.rank?)));
        Self { schema, clock_column, clocks, ranks: table.gains_rank().then(|| ranks.collect()) }
    }

    fn read(&self, path: &Path) -> io::Result<Vec<RecordBatch>> {
        let mut names = Vec::from_iter(self.schema.fields().iter().map(|field| &**field.name()));
        if names.contains(&"duration_ns") {
            names.extend(["start_ns", "end_ns"]);
        }
        names.extend(["process", self.clock_column]);
        let extend = |stored: RecordBatch| {
            let columns = self.schema.fields().iter().map(|field| {
                self.column(&stored, field.name())
                    .unwrap_or_else(|| new_null_array(field.data_type(), stored.num_rows()))
            });
            RecordBatch::try_new(self.schema.clone(), columns.collect()).map_err(io::Error::other)
        };
        ParquetFile::open(path)?.batches(&names, BATCH_ROWS)?.map(|batch| extend(batch?)).collect()
    }

    fn column(&self, stored: &RecordBatch, name: &str) -> Option<ArrayRef> {
        match (name, &self.ranks) {
            ("rank", Some(ranks)) if ranks.is_empty() => None,
            ("rank", Some(ranks)) => {
                Some(Arc::new(UInt32Array::from_iter(look_up(stored, "process", ranks)?)))
            }
            ("duration_ns", _) => {
                let (starts, ends) =
                    (self.times(stored, "start_ns")?, self.times(stored, "end_ns")?);
                let durations = starts
                    .values()
                    .iter()
                    .zip(ends.values())
                    .map(|(start, end)| end.wrapping_sub(*start));
                let nulls = arrow_buffer::NullBuffer::union(starts.nulls(), ends.nulls());
                Some(Arc::new(Int64Array::new(durations.collect(), nulls)))
            }
            _ if TableFiles::TIMES.contains(&name) => Some(Arc::new(self.times(stored, name)?)),
            _ => stored.column_by_name(name).cloned(),
        }
    }

    fn times(&self, stored: &RecordBatch, name: &str) -> Option<Int64Array> {
        let own = stored.column_by_name(name)?.as_primitive_opt::<Int64Type>()?;
        let clocks =
            look_up(stored, self.clock_column, &self.clocks).filter(|_| !self.clocks.is_empty());
        let Some(clocks) = clocks else { return Some(own.clone()) };
        let aligned = own
            .values()
            .iter()
            .zip(clocks)
            .map(|(time, clock)| clock.map_or(*time, |it| it.align(*time)));
        Some(Int64Array::new(aligned.collect(), own.nulls().cloned()))
    }
}

/// Looks up each row's text in `column` in the map `known`.
fn look_up<'b, T: Copy + 'b>(
    stored: &'b RecordBatch,
    column: &str,
    known: &FxHashMap<&str, T>,
) -> Option<impl Iterator<Item = Option<T>> + use<'b, T>> {
    let column = stored.column_by_name(column)?.as_dictionary_opt::<Int32Type>()?;
    let texts = column.values().as_string_opt::<i32>()?;
    let found = Vec::from_iter(texts.iter().map(|text| known.get(text?).copied()));
    Some(column.keys().iter().map(move |key| *found.get(key? as usize)?))
}
