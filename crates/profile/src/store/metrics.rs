//! The table `metrics`: a row for each counted dispatch and metric. It is worked out from the
//! counters when a query needs it, and is no part of a profile.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{Float64Array, RecordBatch};

use super::counters::{keys, properties, repeated};
use super::tables::{self, NamedArray};
use super::{TableFiles, parquet_file};
use crate::{Catalog, CountedDispatch};

/// The files of the `metrics` table, in a folder that the caller provides.
pub struct MetricsTable(TableFiles);

impl MetricsTable {
    pub const NAME: &str = "metrics";

    /// An empty table.
    pub fn new(folder: PathBuf) -> io::Result<Self> {
        let schema = batch(&keys(&[], &Catalog::default()), "", "", &[])?.schema();
        Ok(Self(TableFiles { name: Self::NAME, schema, folder, files: Vec::new() }))
    }

    /// Adds a file with the id, the unit and the values of some metrics.
    pub fn add(
        &mut self,
        dispatches: &[CountedDispatch],
        metrics: &[(&str, String, &[f64])],
        catalog: &Catalog,
    ) -> io::Result<()> {
        let TableFiles { schema, folder, files, .. } = &mut self.0;
        let (path, keys) =
            (folder.join(format!("{:05}.parquet", files.len())), keys(dispatches, catalog));
        fs::create_dir_all(folder)?;
        let mut batches = metrics.iter().map(|(id, unit, values)| batch(&keys, id, unit, values));
        parquet_file::write_batches(&path, schema.clone(), properties(), &mut batches)?;
        files.push((path, None));
        Ok(())
    }

    /// The files for a query to read.
    pub fn finish(self) -> TableFiles {
        self.0
    }
}

fn batch(keys: &[NamedArray], id: &str, unit: &str, values: &[f64]) -> io::Result<RecordBatch> {
    let rows = values.len();
    let values = values.iter().map(|value| Some(*value).filter(|it| it.is_finite()));
    let own: [NamedArray; 3] = [
        ("metric", repeated(id, rows), false),
        ("unit", repeated(unit, rows), false),
        ("value", Arc::new(values.collect::<Float64Array>()), true),
    ];
    tables::batch([keys, &own].concat())
}
