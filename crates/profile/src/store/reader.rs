//! Reading a store. A file that is damaged or gone costs its own rows, and becomes a finding.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::manifest::Manifest;
use super::parquet_file::{self, Batches};
use super::tables::{PartFile, Table};
use super::writer::PART_LIST;
use super::{Store, counters, file_stem, is_own_name, names_in, traces};
use crate::units::counted;
use crate::{
    Aliases, Builder, Call, Catalog, Clock, Dispatch, Finding, GpuEntry, Process, Range, Run,
    Severity, Total, Transfer, Unfinished, Window,
};
use crate::{
    Ceiling, Collective, CountedDispatch, Event, Link, Pause, ProcessId, Property, Sample,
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

    /// The names of the committed parts, sorted. A part that is known of and has no list becomes
    /// a finding, unless it is not in the manifest and `may_be_pending` says that a writer may not
    /// have committed it yet.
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

    /// Adds one part. [`read_hosts`](Self::read_hosts) comes first.
    pub fn read_part(&self, name: &str, builder: &mut Builder<'_>) {
        self.read_part_of(name, builder, &mut |_| true);
    }

    /// The same, with only the processes that are `is_wanted`. The others must be in the catalog
    /// already, and have no counters or instructions.
    pub fn read_part_of(
        &self,
        name: &str,
        builder: &mut Builder<'_>,
        is_wanted: &mut dyn FnMut(&Process) -> bool,
    ) {
        let list = self.root.join(PartFile::NAME).join(name).join(PART_LIST);
        let mut files = read_whole::<PartFile>(&list, &mut builder.catalog);
        // The other tables refer to processes, and formulas over counters to properties.
        files.sort_by_key(|file| (file.table != Process::NAME, file.table != Property::NAME));
        let (mut counted, mut skipped) = (Vec::new(), Skipped::default());
        for file in files.iter().filter(|file| !traces::reads(&file.table)) {
            let path =
                self.root.join(file_stem(&file.table)).join(name).join(file_stem(&file.file));
            let source = Source { path: &path, listed: file };
            match file.table.as_str() {
                Process::NAME => source.read(builder, |builder, rows: Vec<Process>| {
                    for row in rows {
                        match is_wanted(&row) {
                            true => builder.catalog.add_distinct_process(row),
                            false => _ = skipped.0.insert(builder.catalog.add_process(row)),
                        }
                    }
                }),
                Property::NAME => source.read(builder, |b, rows: Vec<Property>| {
                    rows.iter()
                        .for_each(|row| b.catalog.add_property(row.gpu, &row.name, row.value))
                }),
                Ceiling::NAME => {
                    source.read(builder, |b, rows: Vec<Ceiling>| b.catalog.ceilings.extend(rows))
                }
                CountedDispatch::NAME | counters::TABLE if !builder.wants_counters() => {}
                // Each is listed right before the file of its values.
                CountedDispatch::NAME => {
                    source.read(builder, |_, mut rows| counted.append(&mut rows))
                }
                counters::TABLE => source.read_counters(builder, std::mem::take(&mut counted)),
                Aliases::NAME => source.read(builder, |b, rows: Vec<Aliases>| {
                    b.catalog.aliases.extend(skipped.sift(rows, |it| Some(it.process)))
                }),
                Window::NAME => source.read(builder, |b, rows: Vec<Window>| {
                    b.catalog.windows.extend(skipped.sift(rows, |it| Some(it.process)))
                }),
                Pause::NAME => source.read(builder, |b, rows: Vec<Pause>| {
                    b.catalog.pauses.extend(skipped.sift(rows, |it| Some(it.process)))
                }),
                Run::NAME => source.read(builder, |b, rows: Vec<Run>| b.catalog.runs.extend(rows)),
                Total::NAME => {
                    source.read(builder, |b, rows: Vec<Total>| b.catalog.totals.extend(rows))
                }
                Finding::NAME => source.read(builder, |b, rows: Vec<Finding>| {
                    b.catalog.findings.extend(skipped.sift(rows, |it| it.process))
                }),
                Collective::NAME if builder.wants_collectives() => {
                    source.read_events::<Collective>(builder, &skipped)
                }
                _ if !builder.wants_events() => {}
                Dispatch::NAME => source.read_events::<Dispatch>(builder, &skipped),
                Transfer::NAME => source.read_events::<Transfer>(builder, &skipped),
                Unfinished::NAME => source.read_events::<Unfinished>(builder, &skipped),
                Call::NAME => source.read_events::<Call>(builder, &skipped),
                Sample::NAME => source.read(builder, |b, rows: Vec<Sample>| {
                    b.add_samples(skipped.sift(rows, |it| it.process))
                }),
                Range::NAME => source.read_events::<Range>(builder, &skipped),
                _ => builder.catalog.findings.push(Finding::new(
                    Severity::Warning,
                    "unknown_table",
                    format!("{} was left out: a newer wavetap wrote it.", path.display()),
                )),
            }
        }
        traces::read(&self.root, name, &files, builder);
    }

    /// The files that one of the tables of hosts has, or by the manifest should have.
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

/// The processes of a part whose rows are left out.
#[derive(Default)]
struct Skipped(BTreeSet<ProcessId>);

impl Skipped {
    fn sift<T>(&self, mut rows: Vec<T>, process: impl Fn(&T) -> Option<ProcessId>) -> Vec<T> {
        if !self.0.is_empty() {
            rows.retain(|row| process(row).is_none_or(|process| !self.0.contains(&process)));
        }
        rows
    }
}

/// A file, and what its part's list says of it.
pub(super) struct Source<'a> {
    pub path: &'a Path,
    pub listed: &'a PartFile,
}

impl Source<'_> {
    pub fn read<'sink, T: Table>(
        &self,
        builder: &mut Builder<'sink>,
        mut add: impl FnMut(&mut Builder<'sink>, Vec<T>),
    ) {
        let mut rows_read = 0;
        let mut read = || {
            self.check()?;
            let mut batches = Batches::open(self.path)?;
            while let Some(rows) = batches.next::<T>(&mut builder.catalog)? {
                rows_read += rows.len() as u64;
                add(builder, rows);
            }
            Ok(())
        };
        if let Err(error) = read() {
            builder.catalog.findings.push(self.loss(rows_read, &error));
        }
    }

    fn read_events<E: Table + Event>(&self, builder: &mut Builder<'_>, skipped: &Skipped) {
        self.read(builder, |builder, rows: Vec<E>| {
            builder.add_batch(skipped.sift(rows, |row| Some(row.process())));
        });
    }

    fn read_counters(&self, builder: &mut Builder<'_>, dispatches: Vec<CountedDispatch>) {
        let read = self.check().and_then(|()| match dispatches.len() {
            0 => Err(io::Error::other("the file of its dispatches is lost")),
            _ => counters::read(self.path, dispatches, &mut builder.catalog),
        });
        match read {
            Ok(counters) => builder.add_counters(counters),
            Err(error) => builder.catalog.findings.push(self.loss(0, &error)),
        }
    }

    pub fn check(&self) -> io::Result<()> {
        if parquet_file::checksum(self.path)? != self.listed.crc32 {
            return Err(parquet_file::changed());
        }
        Ok(())
    }

    fn loss(&self, rows_read: u64, error: &io::Error) -> Finding {
        let lost = counted(self.listed.rows.saturating_sub(rows_read), "row", "rows");
        let table = &self.listed.table;
        let problem = format!("cannot be read ({error}), so the profile lacks {lost} of {table}");
        damage(self.path, &problem)
    }
}

/// All rows of a file that carries its own checksum.
pub(super) fn read_small<T: Table>(path: &Path, catalog: &mut Catalog) -> io::Result<Vec<T>> {
    parquet_file::check_own_checksum(path)?;
    let (mut batches, mut all) = (Batches::open(path)?, Vec::new());
    while let Some(rows) = batches.next(catalog)? {
        all.extend(rows);
    }
    Ok(all)
}

/// The same, with a finding in place of an error.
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
