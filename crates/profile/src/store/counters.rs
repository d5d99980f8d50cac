//! The table `counters`: a row for each dispatch and counter.
//!
//! File N holds the values for the dispatches in file N of `counted_dispatches`. It is sorted by
//! counter, and then in the order of those dispatches. So every column but `value` compresses to
//! almost nothing, and reading needs only three columns.

use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow_array::StringArray;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, DictionaryArray, Float64Array, Int32Array, Int64Array, RecordBatch};
use parquet::basic::Encoding;
use parquet::file::properties::WriterPropertiesBuilder;

use super::parquet_file::{self, ParquetFile, used_texts};
use super::tables::{self, NamedArray};
use crate::{Catalog, CountedDispatch, CounterColumn, Counters};

pub const TABLE: &str = "counters";

/// How many values are gathered for one file.
const FILE_VALUES: usize = 4 << 20;

/// Adds the rows of `more` to `held`, if they belong in the same file.
pub fn gather(held: &mut Counters, more: &Counters) -> bool {
    let heading = |column: &CounterColumn| (column.name, column.pass);
    let fits = held.dispatches.len() * held.columns.len() < FILE_VALUES
        && held.columns.iter().map(heading).eq(more.columns.iter().map(heading));
    if fits {
        held.dispatches.extend(&more.dispatches);
        for (column, more) in held.columns.iter_mut().zip(&more.columns) {
            column.values.extend(&more.values);
        }
    }
    fits
}

pub fn write(path: &Path, counters: &Counters, catalog: &Catalog) -> io::Result<()> {
    let keys = keys(&counters.dispatches, catalog);
    let mut batches = (counters.columns.iter())
        .map(|it| batch(&keys, &catalog.names[it.name], it.pass, &it.values));
    parquet_file::write_batches(path, empty()?.schema(), properties(), &mut batches)
}

pub(super) fn properties() -> WriterPropertiesBuilder {
    parquet_file::properties()
        .set_column_dictionary_enabled("dispatch".into(), false)
        .set_column_encoding("dispatch".into(), Encoding::DELTA_BINARY_PACKED)
}

/// A column with one text in all rows.
pub(super) fn repeated(text: &str, rows: usize) -> ArrayRef {
    Arc::new(DictionaryArray::new(
        Int32Array::from(vec![0; rows]),
        Arc::new(StringArray::from(vec![text])),
    ))
}

pub fn empty() -> io::Result<RecordBatch> {
    batch(&keys(&[], &Catalog::default()), "", None, &[])
}

/// The columns that identify the dispatch of each value.
pub(super) fn keys(rows: &[CountedDispatch], catalog: &Catalog) -> Vec<NamedArray> {
    let rows = &Vec::from_iter(rows);
    vec![
        tables::write("gpu", rows, |row| &row.dispatch.lane.gpu, catalog),
        tables::write("process", rows, |row| &row.dispatch.lane.process, catalog),
        tables::write("dispatch", rows, |row| &row.number, catalog),
        tables::write("kernel", rows, |row| &row.dispatch.kernel, catalog),
    ]
}

fn batch(
    keys: &[NamedArray],
    counter: &str,
    pass: Option<u32>,
    values: &[f64],
) -> io::Result<RecordBatch> {
    let rows = values.len();
    let values = values.iter().map(|value| Some(*value).filter(|it| !it.is_nan()));
    let own: [NamedArray; 3] = [
        ("counter", repeated(counter, rows), false),
        ("pass", Arc::new(Int64Array::from(vec![pass.map(i64::from); rows])), true),
        ("value", Arc::new(values.collect::<Float64Array>()), true),
    ];
    tables::batch([keys, &own].concat())
}

/// Reads the counters of `dispatches`, the rows of the matching `counted_dispatches` file.
pub fn read(
    path: &Path,
    dispatches: Vec<CountedDispatch>,
    catalog: &Catalog,
) -> io::Result<Counters> {
    let mut columns = Vec::new();
    for batch in
        ParquetFile::open(path)?.batches(&["counter", "pass", "value"], dispatches.len())?
    {
        let batch = batch?;
        let column = || {
            let name = batch.column_by_name("counter")?.slice(0, 1);
            let passes = batch.column_by_name("pass")?.as_primitive_opt::<Int64Type>()?;
            let values = batch.column_by_name("value")?.as_primitive_opt::<Float64Type>()?;
            (values.len() == dispatches.len()).then_some(CounterColumn {
                name: catalog.names.find(used_texts(&name).next()?)?,
                pass: passes.iter().next()?.map(u32::try_from).transpose().ok()?,
                values: values.iter().map(|value| value.unwrap_or(f64::NAN)).collect(),
            })
        };
        columns.push(
            column().ok_or_else(|| io::Error::other("its rows do not match its dispatches"))?,
        );
    }
    Ok(Counters { dispatches, columns })
}
