//! Reads the catalog of a store. A damaged or missing file loses only its own rows, and becomes a
//! finding.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::decoder::read_rows;
use super::event_file::{EventFile, PartProcesses};
use super::manifest::Manifest;
use super::parquet_file::ParquetFile;
use super::tables::{PartFile, Table};
use super::writer::PART_LIST;
use super::{Store, counters, file_stem, is_own_name, names_in, parquet_file, traces};
use crate::units::counted;
use crate::{
    Aliases, Call, Catalog, Ceiling, Clock, Collective, CountedDispatch, Dispatch, EventTable,
    Finding, GpuEntry, Link, Message, Pause, Process, Property, Range, Run, Sample, Severity,
    Stack, ThreadSample, Total, Transfer, Unfinished, Window,
};

impl Store {
    /// Adds the GPUs, links and clocks of every host.
    pub fn read_hosts(&self, catalog: &mut Catalog) {
        for path in self.host_paths(GpuEntry::NAME, catalog) {
            for entry in read_whole::<GpuEntry>(&path, catalog) {
                catalog.add_gpu(entry);
            }
        }
        // Several profiles of one host may be read as one.
        let known = catalog.links.len();
        for path in self.host_paths(Link::NAME, catalog) {
            let mut links = read_whole::<Link>(&path, catalog);
            links.retain(|link| !catalog.links[..known].contains(link));
            catalog.links.append(&mut links);
        }
        for path in self.host_paths(Clock::NAME, catalog) {
            for clock in read_whole::<Clock>(&path, catalog) {
                catalog.add_clock(clock);
            }
        }
    }

    /// The names of the committed parts, sorted. A part whose file list is missing becomes a
    /// finding. The exception is a part that is not in the manifest and that a writer may still
    /// commit, according to `may_be_pending`.
    pub fn parts(
        &self,
        may_be_pending: impl Fn(&str) -> bool,
        catalog: &mut Catalog,
    ) -> Vec<String> {
        // Read first, since a recorder lists a part only after it has committed it.
        let mut expected = Manifest::read(&self.root).unwrap_or_default().parts;
        let processes = self.root.join(Process::NAME);
        expected.extend(names_in(&processes).unwrap_or_default().into_iter().filter(|name| {
            let has_rows = processes.join(name).join("00000.parquet").exists();
            is_own_name(name) && has_rows && !may_be_pending(name)
        }));
        let lists = self.root.join(PartFile::NAME);
        let parts = or_unlisted(self.listed_parts(), &lists, catalog);
        for name in expected.iter().filter(|name| parts.binary_search(name).is_err()) {
            let problem = "is missing, so the profile lacks what that part held: the events of a \
                           process, or how the run ended";
            catalog.findings.push(damage(&lists.join(name).join(PART_LIST), problem));
        }
        parts
    }

    /// Adds the small tables of one part, and returns its event files. Call
    /// [`read_hosts`](Self::read_hosts) first.
    ///
    /// Processes that fail `is_wanted` are left out. They must already be in the catalog, and have
    /// no counters or instructions.
    pub fn read_part(
        &self,
        name: &str,
        catalog: &mut Catalog,
        mut is_wanted: impl FnMut(&Process) -> bool,
    ) -> Vec<EventFile> {
        let list = self.root.join(PartFile::NAME).join(name).join(PART_LIST);
        let files = read_whole::<PartFile>(&list, catalog);
        let of_table = |is_chosen: fn(&str) -> bool| {
            files.iter().filter(move |it| is_chosen(&it.table)).map(|listed| {
                let folder = self.root.join(file_stem(&listed.table)).join(name);
                ListedFile { path: folder.join(file_stem(&listed.file)), listed: listed.clone() }
            })
        };
        let mut processes = PartProcesses::default();
        for file in of_table(|table| table == Process::NAME) {
            file.read(catalog, |catalog, rows: Vec<Process>| {
                for row in rows {
                    match is_wanted(&row) {
                        true => {
                            _ = processes
                                .ids
                                .insert(row.key.clone(), catalog.add_distinct_process(row))
                        }
                        false => _ = processes.skipped.insert(catalog.add_process(row)),
                    }
                }
            });
        }
        let (processes, mut events, mut counted) = (Arc::new(processes), Vec::new(), None);
        for file in of_table(|table| table != Process::NAME && !traces::reads(table)) {
            let mut add = |table, values, file| {
                events.push(EventFile { table, file, values, processes: processes.clone() });
            };
            match file.listed.table.as_str() {
                Property::NAME => file.read(catalog, |it, rows: Vec<Property>| {
                    rows.iter().for_each(|row| it.add_property(row.gpu, &row.name, row.value))
                }),
                Ceiling::NAME => {
                    file.read(catalog, |it, rows: Vec<Ceiling>| it.ceilings.extend(rows))
                }
                Aliases::NAME => file.read(catalog, |it, rows: Vec<Aliases>| {
                    it.aliases.extend(processes.sift(rows, |row| Some(row.process)))
                }),
                Window::NAME => file.read(catalog, |it, rows: Vec<Window>| {
                    it.windows.extend(processes.sift(rows, |row| Some(row.process)))
                }),
                Pause::NAME => file.read(catalog, |it, rows: Vec<Pause>| {
                    it.pauses.extend(processes.sift(rows, |row| Some(row.process)))
                }),
                Stack::NAME => file.read(catalog, |it, rows: Vec<Stack>| {
                    let rows = processes.sift(rows, |row| Some(row.process));
                    rows.into_iter().for_each(|row| it.stacks.add(row))
                }),
                Run::NAME => file.read(catalog, |it, rows: Vec<Run>| it.runs.extend(rows)),
                Total::NAME => file.read(catalog, |it, rows: Vec<Total>| it.totals.extend(rows)),
                Finding::NAME => file.read(catalog, |it, rows: Vec<Finding>| {
                    it.findings.extend(processes.sift(rows, |row| row.process))
                }),
                Dispatch::NAME => add(EventTable::Dispatches, None, file),
                Transfer::NAME => add(EventTable::Transfers, None, file),
                Unfinished::NAME => add(EventTable::Unfinished, None, file),
                Call::NAME => add(EventTable::Calls, None, file),
                Range::NAME => add(EventTable::Ranges, None, file),
                Collective::NAME => add(EventTable::Collectives, None, file),
                Sample::NAME => add(EventTable::Samples, None, file),
                ThreadSample::NAME => add(EventTable::ThreadSamples, None, file),
                Message::NAME => add(EventTable::Messages, None, file),
                // A file of dispatches is listed right before the file of its counter values.
                CountedDispatch::NAME => counted = Some(file),
                counters::TABLE => match counted.take() {
                    Some(counted) => add(EventTable::Counters, Some(file), counted),
                    None => catalog.findings.push(file.loss(0, &"its dispatches are not listed")),
                },
                _ => catalog.findings.push(Finding::new(
                    Severity::Warning,
                    "unknown_table",
                    format!("{} was left out: a newer wavetap wrote it.", file.path.display()),
                )),
            }
        }
        traces::read(&self.root, name, &files, catalog);
        events
    }

    /// The files of a host table: those that exist, and those that the manifest lists.
    pub(super) fn host_paths(&self, table: &str, catalog: &mut Catalog) -> Vec<PathBuf> {
        let folder = self.root.join(table);
        let expected = Manifest::read(&self.root).unwrap_or_default().host_files;
        let expected =
            expected.iter().filter_map(|path| path.strip_prefix(table)?.strip_prefix('/'));
        let found = or_unlisted(self.host_files(table), &folder, catalog);
        let files: BTreeSet<_> = expected.map(file_stem).chain(found).collect();
        files.into_iter().map(|file| folder.join(file)).collect()
    }
}

fn or_unlisted(
    names: io::Result<Vec<String>>,
    folder: &Path,
    catalog: &mut Catalog,
) -> Vec<String> {
    names.unwrap_or_else(|error| {
        catalog.findings.push(damage(folder, &format!("cannot be listed ({error})")));
        Vec::new()
    })
}

/// A file, and its entry in its part's file list.
pub(super) struct ListedFile {
    pub path: PathBuf,
    pub listed: PartFile,
}

impl ListedFile {
    pub fn read<T: Table>(&self, catalog: &mut Catalog, mut add: impl FnMut(&mut Catalog, Vec<T>)) {
        let mut rows_read = 0;
        let count_and_add = |catalog: &mut Catalog, rows: Vec<T>| {
            rows_read += rows.len() as u64;
            add(catalog, rows);
        };
        if let Err(error) = self.open().and_then(|file| read_rows(&file, catalog, count_and_add)) {
            catalog.findings.push(self.loss(rows_read, &error));
        }
    }

    /// Fails if the file does not match its listed checksum.
    pub fn open(&self) -> io::Result<ParquetFile> {
        let content = std::fs::read(&self.path)?;
        if crc32fast::hash(&content) != self.listed.crc32 {
            return Err(parquet_file::changed());
        }
        ParquetFile::new(content)
    }

    pub fn loss(&self, rows_read: u64, error: &dyn std::fmt::Display) -> Finding {
        let lost = counted(self.listed.rows.saturating_sub(rows_read), "row", "rows");
        let table = &self.listed.table;
        let problem = format!("cannot be read ({error}), so the profile lacks {lost} of {table}");
        damage(&self.path, &problem)
    }
}

/// All rows of a file that carries its own checksum.
pub(super) fn read_small<T: Table>(path: &Path, catalog: &mut Catalog) -> io::Result<Vec<T>> {
    let mut all = Vec::new();
    read_rows(&parquet_file::open_self_checking(path)?, catalog, |_, rows| all.extend(rows))?;
    Ok(all)
}

/// Like [`read_small`], but an error becomes a finding.
pub(super) fn read_whole<T: Table>(path: &Path, catalog: &mut Catalog) -> Vec<T> {
    read_small(path, catalog).unwrap_or_else(|error| {
        catalog.findings.push(damage(path, &format!("cannot be read ({error})")));
        Vec::new()
    })
}

/// The finding for a file of a profile that is not as it was written.
pub fn damage(path: &Path, problem: &str) -> Finding {
    let message = format!("{} {problem}. Copy the profile again from its source.", path.display());
    Finding::new(Severity::Error, "damaged", message)
}
