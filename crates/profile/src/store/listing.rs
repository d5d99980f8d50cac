//! The files of each table, for an engine that reads them in place.

use std::io;
use std::path::{Path, PathBuf};

use arrow_schema::SchemaRef;

use super::parquet_file;
use super::reader::read_whole;
use super::tables::{self, PartFile, Table};
use super::writer::PART_LIST;
use super::{HOST_TABLES, Store, file_stem};
use crate::Catalog;

/// One table of a store.
pub struct TableFiles {
    pub name: &'static str,
    /// The columns in this release. An older file may lack some nullable columns.
    pub schema: SchemaRef,
    /// Its folder, which is absent if it has no files.
    pub folder: PathBuf,
    /// The files of the committed parts, each with its entry in the part's file list.
    pub(super) files: Vec<(PathBuf, Option<PartFile>)>,
}

impl TableFiles {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().map(|(path, _)| path)
    }

    /// Whether every file exists.
    pub fn is_there(&self) -> bool {
        self.paths().all(|path| path.is_file())
    }

    /// Whether every file is undamaged. This reads all of them.
    pub fn is_whole(&self) -> bool {
        self.files.iter().all(|(path, listed)| match listed {
            Some(listed) => parquet_file::checksum(path).is_ok_and(|found| found == listed.crc32),
            None => decode(path, &self.schema).is_ok(),
        })
    }
}

/// Checks a small file that has no checksum in a part's file list.
fn decode(path: &Path, schema: &SchemaRef) -> io::Result<()> {
    let columns: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    parquet_file::open_self_checking(path)?
        .batches(&columns, 1 << 10)?
        .try_for_each(|batch| batch.map(drop))
}

impl Store {
    /// Every table. Damaged file lists are ignored here, and reported when the catalog is read.
    pub fn tables(&self) -> io::Result<Vec<TableFiles>> {
        let (root, scratch) = (std::path::absolute(&self.root)?, &mut Catalog::default());
        let store = Self { root, rank: None };
        let mut all: Vec<_> = (tables::empty()?.into_iter())
            .map(|(name, batch)| {
                let is_in_no_part = HOST_TABLES.contains(&name);
                let paths =
                    if is_in_no_part { store.host_paths(name, scratch) } else { Vec::new() };
                let files = paths.into_iter().map(|path| (path, None)).collect();
                TableFiles { name, schema: batch.schema(), folder: store.root.join(name), files }
            })
            .collect();
        for part in store.parts(|_| true, scratch) {
            let list = store.root.join(PartFile::NAME).join(&part).join(PART_LIST);
            let listed = read_whole::<PartFile>(&list, scratch);
            for table in &mut all {
                for file in listed.iter().filter(|file| file.table == table.name) {
                    let path = table.folder.join(&part).join(file_stem(&file.file));
                    table.files.push((path, Some(file.clone())));
                }
                table.files.extend((table.name == PartFile::NAME).then(|| (list.clone(), None)));
            }
        }
        Ok(all)
    }
}
