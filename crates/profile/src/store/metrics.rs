//! The table `metrics`: a row for each counted dispatch and metric. It is worked out from the
//! counters when a query needs it, and is no part of a profile.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch};

use super::counters::{keys, properties, repeated};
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
        let batches = metrics.iter().map(|(id, unit, values)| batch(&keys, id, unit, values));
        parquet_file::write_batches(File::create(&path)?, schema.clone(), properties(), batches)?;
        files.push((path, None));
        Ok(())
    }

    /// The files for a query to read.
    pub fn finish(self) -> TableFiles {
        self.0
    }
}

fn batch(keys: &[ArrayRef; 4], id: &str, unit: &str, values: &[f64]) -> io::Result<RecordBatch> {
    let ([gpus, processes, numbers, kernels], rows) = (keys.clone(), values.len());
    let values = values.iter().map(|value| Some(*value).filter(|it| it.is_finite()));
    RecordBatch::try_from_iter_with_nullable([
        ("gpu", gpus, false),
        ("process", processes, false),
        ("dispatch", numbers, false),
        ("kernel", kernels, false),
        ("metric", repeated(id, rows), false),
        ("unit", repeated(unit, rows), false),
        ("value", Arc::new(values.collect::<Float64Array>()), true),
    ])
    .map_err(io::Error::other)
}
