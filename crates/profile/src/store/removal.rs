//! Deleting a profile.
//!
//! A program may write into the folder that it is recorded to, and `runs`, `samples` and `raw` are
//! names that it may well choose. So files are deleted one by one, each because it is known to be
//! wavetap's, and a folder only once it is empty.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use super::manifest::Manifest;
use super::reader::read_small;
use super::tables::{self, PartFile, Table};
use super::writer::{PART_LIST, staged_part};
use super::{CACHES, HOST_TABLES, JOB, MANIFEST, RAW, STAGING, Store, cache, names_in};
use crate::{Catalog, Clock, GpuEntry, Link};

impl Store {
    /// Deletes the profile in `root`, and no other file there. The store cannot tell logs from the
    /// user's files, so the caller deletes the logs first.
    pub fn remove(root: &Path) -> io::Result<()> {
        Self::check_replaceable(root)?;
        let store = Self { root: root.to_owned(), rank: None };
        let manifest = Manifest::read(root).unwrap_or_default();
        let mut parts = store.own_parts(&manifest)?;
        for folder in names_in(&root.join(STAGING))? {
            if let Some(part) = staged_part(&folder) {
                // Its writer was killed, perhaps after it had moved some tables into place.
                parts.extend((!part.is_empty()).then(|| part.to_owned()));
                fs::remove_dir_all(root.join(STAGING).join(&folder))?;
            }
        }
        // The lists go last, so that a second try still knows the parts.
        let tables = tables::ALL.iter().filter(|table| **table != PartFile::NAME);
        for table in tables.chain(&[RAW, PartFile::NAME]) {
            store.remove_parts_from(table, &parts)?;
        }
        for table in HOST_TABLES {
            remove_files(&root.join(table), |file| {
                manifest.host_files.contains(&format!("{table}/{file}"))
                    || store.holds_hosts(table, file)
            })?;
        }
        remove_files(&root.join(CACHES), cache::is_cache)?;
        for job in names_in(&root.join(JOB))? {
            let folder = root.join(JOB).join(job);
            let is_empty = |file: &str| folder.join(file).metadata().is_ok_and(|it| it.len() == 0);
            remove_files(&folder, |rank| rank.parse::<u32>().is_ok() && is_empty(rank))?;
        }
        Self::folders(root).for_each(|folder| _ = fs::remove_dir(folder));
        fs::remove_file(root.join(MANIFEST))
    }

    /// Fails if the `wavetap.json` in `root` is from a newer release, or is not wavetap's.
    pub fn check_replaceable(root: &Path) -> io::Result<()> {
        let reason = match Self::open(root) {
            Err(super::OpenError::TooNew { .. }) => "was written by a newer wavetap",
            Err(_) if !Manifest::is_wavetaps(root) => "was not written by wavetap",
            _ => return Ok(()),
        };
        let manifest = root.join(MANIFEST);
        Err(io::Error::other(format!("{} {reason}; choose another folder", manifest.display())))
    }

    fn own_parts(&self, manifest: &Manifest) -> io::Result<BTreeSet<String>> {
        let mut parts = manifest.parts.clone();
        for part in self.listed_parts()? {
            let list = self.root.join(PartFile::NAME).join(&part).join(PART_LIST);
            if !parts.contains(&part) && is_table::<PartFile>(&list) {
                parts.insert(part);
            }
        }
        Ok(parts)
    }

    fn remove_parts_from(&self, table: &str, parts: &BTreeSet<String>) -> io::Result<()> {
        // Go by the folder's entries, since a manifest could name any path.
        for name in names_in(&self.root.join(table))? {
            let folder = self.root.join(table).join(&name);
            let kept_for = name.strip_prefix("files-of-").filter(|_| table == RAW);
            if parts.contains(&name) {
                remove_files(&folder, is_file_of_part)?;
            } else if kept_for.is_some_and(|part| parts.contains(part)) {
                // All of it is the output of a tool that wavetap ran.
                fs::remove_dir_all(folder)?;
            }
        }
        Ok(())
    }

    fn holds_hosts(&self, table: &str, file: &str) -> bool {
        let path = self.root.join(table).join(file);
        super::is_host_file(file)
            && match table {
                GpuEntry::NAME => is_table::<GpuEntry>(&path),
                Link::NAME => is_table::<Link>(&path),
                _ => is_table::<Clock>(&path),
            }
    }
}

fn is_table<T: Table>(path: &Path) -> bool {
    read_small::<T>(path, &mut Catalog::default()).is_ok()
}

fn is_file_of_part(name: &str) -> bool {
    let is_numbered = |(number, extension): (&str, &str)| {
        number.len() >= 5
            && number.bytes().all(|byte| byte.is_ascii_digit())
            && ["parquet", "att", "hsaco"].contains(&extension)
    };
    name == PART_LIST || name.split_once('.').is_some_and(is_numbered)
}

/// Deletes the files in `folder` whose names pass `is_ours`, and then the folder if it is empty.
pub fn remove_files(folder: &Path, is_ours: impl Fn(&str) -> bool) -> io::Result<()> {
    for name in names_in(folder)? {
        let path = folder.join(&name);
        if path.symlink_metadata().is_ok_and(|it| it.is_file()) && is_ours(&name) {
            fs::remove_file(path)?;
        }
    }
    let _ = fs::remove_dir(folder);
    Ok(())
}
