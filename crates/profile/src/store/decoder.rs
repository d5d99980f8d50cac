//! From the columns of a file to rows.

use std::io;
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
pub trait FieldReader<Row> {
    /// As [`Value::learn`].
    fn learn(&self, text: &str, catalog: &mut Catalog);
    /// Loads the column's next array, which is `None` if the file lacks the column.
    fn load(&mut self, array: Option<&ArrayRef>, keys: Keys<'_>) -> Result<(), &'static str>;
    /// Whether the array's rows may differ.
    fn varies(&self) -> bool;
    /// Fills `rows` from the array, from its row `first` on.
    fn fill(&self, rows: &mut [Row], first: usize);
}

pub fn field_reader<Row, C: Cell + 'static>(
    field: impl Fn(&mut Row) -> &mut C + 'static,
) -> Box<dyn FieldReader<Row>> {
    Box::new(Field::<_, C> { field, array: None, texts: Vec::new() })
}

struct Field<F, C: Cell> {
    field: F,
    /// `None` if every value is null.
    array: Option<ArrayRef>,
    /// The decoded values of the array's dictionary.
    texts: Vec<Option<C::Value>>,
}

impl<Row, C: Cell, F: Fn(&mut Row) -> &mut C> FieldReader<Row> for Field<F, C> {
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

    fn fill(&self, rows: &mut [Row], first: usize) {
        let range = first..first + rows.len();
        let set = |(row, value)| {
            if let Some(cell) = C::new(value) {
                *(self.field)(row) = cell;
            }
        };
        let Some(array) = &self.array else {
            return rows.iter_mut().map(|row| (row, None)).for_each(set);
        };
        let values = C::Value::read(array, &self.texts, range.clone());
        match array.nulls() {
            None => rows.iter_mut().zip(values).for_each(set),
            Some(nulls) => {
                let values = values.zip(range).map(|(it, row)| it.filter(|_| nulls.is_valid(row)));
                rows.iter_mut().zip(values).for_each(set);
            }
        }
    }
}

/// Reads some columns of a table.
pub struct Decoder<T>(Vec<(&'static str, Box<dyn FieldReader<T>>)>);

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
            texts.for_each(|text| field.learn(text, catalog));
        }
    }

    fn load(&mut self, batch: &RecordBatch, keys: Keys<'_>) -> io::Result<()> {
        self.0.iter_mut().try_for_each(|(name, field)| {
            let loaded = field.load(batch.column_by_name(name), keys);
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
            let (varying, constant): (Vec<_>, _) =
                self.0.iter().map(|(_, field)| field).partition(|field| field.varies());
            let chunk_rows = buffer.len().min(batch.num_rows()).max(1);
            constant.iter().for_each(|field| field.fill(&mut buffer[..chunk_rows], 0));
            for first in (0..batch.num_rows()).step_by(chunk_rows) {
                let rows = &mut buffer[..chunk_rows.min(batch.num_rows() - first)];
                varying.iter().for_each(|field| field.fill(rows, first));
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
        decoder.0.iter().for_each(|(_, field)| field.fill(&mut rows, 0));
        take(catalog, rows);
    }
    Ok(())
}
