//! From the columns of a file to rows.

use std::any::Any;
use std::io;
use std::iter::zip;
use std::ops::Range;
use std::path::Path;

use arrow_array::{Array, ArrayRef, RecordBatch};

use super::column::{Cell, Keys, Value, dictionary_of};
use super::parquet_file::{ParquetFile, used_texts};
use super::tables::Table;
use crate::Catalog;

/// How many rows of each column are decoded at a time.
const DECODED_ROWS: usize = 8 << 10;
/// Rows are filled one column at a time and then read, all within the processor's L1 cache.
const CHUNK_BYTES: usize = 24 << 10;

/// Fills one field of rows from one column.
///
/// Only the loop in `fill` is compiled for each field. The rest is compiled once for each type of
/// cell.
pub struct FieldReader<Row> {
    column: Box<dyn ColumnReader>,
    fill: Box<Fill<Row>>,
}

/// Copies a `Vec` of cells into rows.
type Fill<Row> = dyn Fn(&mut [Row], &dyn Any);

impl<Row> FieldReader<Row> {
    pub fn new<C: Cell>(field: impl Fn(&mut Row) -> &mut C + 'static) -> Self {
        let fill = move |rows: &mut [Row], cells: &dyn Any| {
            let cells = cells.downcast_ref::<Vec<C>>().expect("the column has the field's type");
            for index in 0..rows.len().min(cells.len()) {
                *field(&mut rows[index]) = cells[index].clone();
            }
        };
        Self { column: Column::<C>::boxed(), fill: Box::new(fill) }
    }

    /// Fills `rows` from the loaded array, from its row `first` on.
    fn fill(&mut self, rows: &mut [Row], first: usize) {
        (self.fill)(rows, self.column.cells(first..first + rows.len()));
    }
}

trait ColumnReader {
    /// As [`Value::learn`].
    fn learn(&self, text: &str, catalog: &mut Catalog);
    /// Loads the column's next array, which is `None` if the file lacks the column.
    fn load(&mut self, array: Option<&ArrayRef>, keys: Keys<'_>) -> Result<(), &'static str>;
    /// Whether the array's rows may differ.
    fn varies(&self) -> bool;
    /// Some rows of the array, as a `Vec` of cells.
    fn cells(&mut self, rows: Range<usize>) -> &dyn Any;
}

struct Column<C: Cell> {
    /// `None` if every value is null.
    array: Option<ArrayRef>,
    /// The decoded values of the array's dictionary.
    texts: Vec<Option<C::Value>>,
    cells: Vec<C>,
}

impl<C: Cell> Column<C> {
    #[inline(never)]
    fn boxed() -> Box<dyn ColumnReader> {
        Box::new(Self { array: None, texts: Vec::new(), cells: Vec::new() })
    }
}

impl<C: Cell> ColumnReader for Column<C> {
    fn learn(&self, text: &str, catalog: &mut Catalog) {
        C::Value::learn(text, catalog);
    }

    fn load(&mut self, array: Option<&ArrayRef>, keys: Keys<'_>) -> Result<(), &'static str> {
        const UNEXPECTED: &str = "holds unexpected values";
        let last = self.array.take();
        match array {
            None if !C::NULLABLE => return Err("is missing"),
            Some(array) if array.null_count() > 0 && !C::NULLABLE => return Err("has a null"),
            _ => self.array = array.filter(|it| it.null_count() < it.len()).cloned(),
        }
        let Some(array) = &self.array else { return Ok(()) };
        C::Value::fits(array).then_some(()).ok_or(UNEXPECTED)?;
        let Some(dictionary) = dictionary_of(array) else { return Ok(()) };
        // Most files have one dictionary for all their rows.
        if !last
            .is_some_and(|last| dictionary_of(&last).is_some_and(|it| std::ptr::eq(it, dictionary)))
        {
            let texts = dictionary.iter().map(|text| C::Value::from_text(text?, keys));
            self.texts = texts.collect();
        }
        let is_known = |text| C::Value::from_text(text, keys).is_some();
        let are_known = self.texts.iter().all(Option::is_some) || used_texts(array).all(is_known);
        are_known.then_some(()).ok_or(UNEXPECTED)
    }

    fn varies(&self) -> bool {
        self.array.as_ref().is_some_and(|array| self.texts.len() != 1 || array.null_count() > 0)
    }

    fn cells(&mut self, rows: Range<usize>) -> &dyn Any {
        self.cells.clear();
        let Some(array) = &self.array else {
            self.cells.resize(rows.len(), C::default());
            return &self.cells;
        };
        self.cells.extend(C::Value::read(array, &self.texts, rows.clone()).map(C::new));
        if let Some(nulls) = array.nulls() {
            for (cell, row) in zip(&mut self.cells, rows) {
                if nulls.is_null(row) {
                    *cell = C::default();
                }
            }
        }
        &self.cells
    }
}

/// Reads some columns of a table.
pub struct Decoder<T>(Vec<(&'static str, FieldReader<T>)>);

impl<T: Table> Decoder<T> {
    /// `mask` has a bit for each of the table's columns.
    pub fn new(mask: u32) -> Self {
        let all = T::COLUMNS.iter().copied().zip(T::field_readers()).enumerate();
        Self(all.filter(|(bit, _)| mask >> bit & 1 == 1).map(|(_, column)| column).collect())
    }

    fn names(&self) -> Vec<&'static str> {
        self.0.iter().map(|(name, _)| *name).collect()
    }

    /// As [`Value::learn`], for texts of the column `name`.
    pub fn learn<'a>(
        &self,
        name: &str,
        texts: impl Iterator<Item = &'a str>,
        catalog: &mut Catalog,
    ) {
        if let Some((_, field)) = self.0.iter().find(|(own, _)| *own == name) {
            texts.for_each(|text| field.column.learn(text, catalog));
        }
    }

    fn load(&mut self, batch: &RecordBatch, keys: Keys<'_>) -> io::Result<()> {
        self.0.iter_mut().try_for_each(|(name, field)| {
            let loaded = field.column.load(batch.column_by_name(name), keys);
            loaded.map_err(|problem| io::Error::other(format!("column {name} {problem}")))
        })
    }

    /// Passes the rows of a file to `take` in small chunks, reusing one buffer. The file's strings
    /// must have been learnt. `take` may change only the rows' times.
    pub fn scan(
        mut self,
        path: &Path,
        keys: Keys<'_>,
        mut take: impl FnMut(&mut [T]) -> bool,
    ) -> io::Result<()> {
        let mut buffer = vec![T::default(); CHUNK_BYTES / size_of::<T>()];
        let (file, mut names) = (ParquetFile::open(path)?, self.names());
        names.retain(|name| !file.is_empty(name));
        for batch in file.batches(&names, DECODED_ROWS)? {
            let batch = batch?;
            self.load(&batch, keys)?;
            let (mut varying, constant): (Vec<_>, _) =
                self.0.iter_mut().map(|(_, field)| field).partition(|field| field.column.varies());
            let chunk_rows = buffer.len().min(batch.num_rows()).max(1);
            constant.into_iter().for_each(|field| field.fill(&mut buffer[..chunk_rows], 0));
            for first in (0..batch.num_rows()).step_by(chunk_rows) {
                let rows = &mut buffer[..chunk_rows.min(batch.num_rows() - first)];
                varying.iter_mut().for_each(|field| field.fill(rows, first));
                if !take(rows) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

/// Reads all rows of a catalog table, and adds their strings to the catalog.
pub fn read_rows<T: Table>(
    file: &ParquetFile,
    catalog: &mut Catalog,
    mut take: impl FnMut(&mut Catalog, Vec<T>),
) -> io::Result<()> {
    let mut decoder = Decoder::<T>::new(!0);
    for batch in file.batches(T::COLUMNS, DECODED_ROWS)? {
        let batch = batch?;
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            decoder.learn(field.name(), used_texts(array), catalog);
        }
        decoder.load(&batch, Keys { catalog, processes: None })?;
        let mut rows = vec![T::default(); batch.num_rows()];
        decoder.0.iter_mut().for_each(|(_, field)| field.fill(&mut rows, 0));
        take(catalog, rows);
    }
    Ok(())
}
