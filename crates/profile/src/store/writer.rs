//! Adding to a store.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use tempfile::TempDir;

use super::parquet_file::Converted;
use super::tables::{PartFile, Table};
use super::{LOGS, SCRATCH_PREFIX, STAGING, Store, counters, file_stem, parquet_file};
use crate::{
    Batch, Call, Catalog, Collective, Columns, Counters, Dispatch, Event, GpuEntry, GpuId, Lane,
    Link, Message, ProcessId, Quantity, Range, Sample, Sink, Span, ThreadSample, Transfer,
    Unfinished,
};

/// Rows of an event table that are sorted together and make one file.
const FILE_ROWS: usize = 512 << 10;

impl Store {
    /// Stores the GPUs, links and clocks of `catalog`, one file for each host.
    ///
    /// They belong to no part, so that each has one row however many processes used it.
    pub fn write_hosts(&self, catalog: &Catalog) -> io::Result<()> {
        let staging = self.staging("")?;
        let of_host = |host: &Option<String>| {
            format!("host-{}.parquet", file_stem(host.as_deref().unwrap_or("unknown")))
        };
        // The ranks on a host may each see different GPUs, so in a job each GPU has its own files.
        // A rank overwrites them only for a GPU that its runtime reported.
        let of_gpu = |table: &str, gpu: GpuId| {
            if self.rank.is_none() {
                return Some(of_host(&catalog[gpu].gpu.host));
            }
            let file = format!("gpu-{}.parquet", file_stem(&catalog[gpu].key));
            let was_sighted = catalog.aliases.iter().any(|aliases| aliases.gpu == gpu);
            (was_sighted || !self.root.join(table).join(&file).exists()).then_some(file)
        };
        let gpus = catalog.gpus().filter_map(|(id, it)| Some((of_gpu(GpuEntry::NAME, id)?, it)));
        self.write_files(staging.path(), gpus, catalog)?;
        let links = catalog.links.iter().filter_map(|it| Some((of_gpu(Link::NAME, it.gpu)?, it)));
        self.write_files(staging.path(), links, catalog)?;
        let clocks = catalog.clocks().iter().map(|clock| (of_host(&clock.host), clock));
        self.write_files(staging.path(), clocks, catalog)
    }

    /// Each row comes with the name of its file.
    fn write_files<'a, T: Table + 'a>(
        &self,
        staging: &Path,
        rows: impl Iterator<Item = (String, &'a T)>,
        catalog: &Catalog,
    ) -> io::Result<()> {
        let mut files = BTreeMap::<_, Vec<T>>::new();
        rows.for_each(|(file, row)| files.entry(file).or_default().push(row.clone()));
        let folder = self.root.join(T::NAME);
        for (file, rows) in files {
            let bytes = parquet_file::encode_self_checking(&rows, catalog)?;
            if fs::read(folder.join(&file)).is_ok_and(|stored| stored == bytes) {
                continue;
            }
            fs::create_dir_all(&folder)?;
            parquet_file::write_bytes(&staging.join(&file), &bytes)?;
            fs::rename(staging.join(&file), folder.join(&file))?;
        }
        Ok(())
    }

    /// Starts a part. `name` must be one that no other writer uses.
    pub fn add_part(&self, name: &str) -> io::Result<PartWriter> {
        Ok(PartWriter {
            store: self.clone(),
            name: file_stem(name),
            files: Files {
                background: Background::default(),
                staging: self.staging(&file_stem(name))?,
                written: Vec::new(),
            },
            dispatches: Vec::new(),
            counters: Counters::default(),
            transfers: Vec::new(),
            unfinished: Vec::new(),
            calls: Vec::new(),
            ranges: Vec::new(),
            collectives: Vec::new(),
            samples: Vec::new(),
            thread_samples: Vec::new(),
            messages: Vec::new(),
        })
    }

    /// Removes the working folders if they are empty. A folder that is not empty belongs to another
    /// writer, or holds data that could not be stored.
    pub fn tidy(&self) {
        self.tidy_staging();
        for folder in [self.logs(), self.root.join(LOGS)] {
            let _ = fs::remove_dir(folder);
        }
    }

    /// Like [`tidy`](Self::tidy), but keeps the log folders for processes that have yet to write.
    pub fn tidy_staging(&self) {
        let _ = fs::remove_dir(self.root.join(STAGING));
    }

    /// A folder for the files of `part`, until they are moved into place.
    fn staging(&self, part: &str) -> io::Result<TempDir> {
        fs::create_dir_all(self.root.join(STAGING))?;
        (tempfile::Builder::new().prefix(SCRATCH_PREFIX).suffix(&format!("-{part}")))
            .tempdir_in(self.root.join(STAGING))
    }
}

/// The part that a folder in `staging/` is for, if a writer made that folder.
pub(super) fn staged_part(folder: &str) -> Option<&str> {
    Some(folder.strip_prefix(SCRATCH_PREFIX)?.split_once('-')?.1)
}

/// The sink that stores events. Dropped without [`commit`](Self::commit), it leaves nothing.
pub struct PartWriter {
    store: Store,
    name: String,
    files: Files,
    dispatches: Vec<Dispatch>,
    counters: Counters,
    transfers: Vec<Transfer>,
    unfinished: Vec<Unfinished>,
    calls: Vec<Call>,
    ranges: Vec<Range>,
    collectives: Vec<Collective>,
    samples: Vec<Sample>,
    thread_samples: Vec<ThreadSample>,
    messages: Vec<Message>,
}

impl Sink for PartWriter {
    fn columns(&self) -> Columns {
        Columns::EVENTS.and_counters()
    }

    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        let files = &mut self.files;
        match batch {
            Batch::Dispatches(rows) => files.append(&mut self.dispatches, rows, catalog),
            Batch::Counters(more) if counters::gather(&mut self.counters, more) => Ok(()),
            Batch::Counters(more) => {
                files.write_counters(&std::mem::replace(&mut self.counters, more.clone()), catalog)
            }
            Batch::Transfers(rows) => files.append(&mut self.transfers, rows, catalog),
            Batch::Unfinished(rows) => files.append(&mut self.unfinished, rows, catalog),
            Batch::Calls(rows) => files.append(&mut self.calls, rows, catalog),
            Batch::Ranges(rows) => files.append(&mut self.ranges, rows, catalog),
            Batch::Collectives(rows) => files.append(&mut self.collectives, rows, catalog),
            Batch::Samples(rows) => files.append(&mut self.samples, rows, catalog),
            Batch::ThreadSamples(rows) => files.append(&mut self.thread_samples, rows, catalog),
            Batch::Messages(rows) => files.append(&mut self.messages, rows, catalog),
        }
    }
}

impl PartWriter {
    /// Stores the remaining events and all of `catalog`, and makes the part visible.
    pub fn commit(mut self, catalog: &Catalog) -> io::Result<()> {
        let files = &mut self.files;
        files.write(&catalog.properties, catalog)?;
        files.write(&catalog.ceilings, catalog)?;
        let processes: Vec<_> = catalog.processes().map(|(_, process)| process.clone()).collect();
        files.write(&processes, catalog)?;
        files.write(&catalog.aliases, catalog)?;
        files.write(&catalog.windows, catalog)?;
        files.write(&catalog.pauses, catalog)?;
        files.write(&catalog.stacks.rows(), catalog)?;
        files.write(&catalog.totals, catalog)?;
        files.write(&catalog.runs, catalog)?;
        files.write(&catalog.findings, catalog)?;
        files.write_traces(catalog)?;
        self.commit_events(catalog)
    }

    /// Like [`commit`](Self::commit), but stores only the GPUs and clocks of `catalog`. Another
    /// part will have the processes.
    pub fn commit_events(mut self, catalog: &Catalog) -> io::Result<()> {
        let files = &mut self.files;
        files.write_events(&self.dispatches, catalog)?;
        files.write_counters(&self.counters, catalog)?;
        files.write_events(&self.transfers, catalog)?;
        files.write_events(&self.unfinished, catalog)?;
        files.write_events(&self.calls, catalog)?;
        files.write_events(&self.ranges, catalog)?;
        files.write_events(&self.collectives, catalog)?;
        files.write_events(&self.samples, catalog)?;
        files.write_events(&self.thread_samples, catalog)?;
        files.write_events(&self.messages, catalog)?;
        files.await_background()?;
        self.store.write_hosts(catalog)?;
        let list = parquet_file::encode_self_checking(&files.written, catalog)?;
        parquet_file::write_bytes(&files.path(PartFile::NAME, PART_LIST)?, &list)?;
        self.move_into_place()
    }

    /// Moves all of its tables or none, so that the part can be written again after a full disk.
    fn move_into_place(&self) -> io::Result<()> {
        let tables: BTreeSet<_> = self.files.written.iter().map(|it| it.table.as_str()).collect();
        let mut moved = Vec::new();
        let outcome = tables.into_iter().chain([PartFile::NAME]).try_for_each(|table| {
            let folder = self.store.root.join(table);
            fs::create_dir_all(&folder)?;
            fs::rename(self.files.staging.path().join(table), folder.join(&self.name))?;
            moved.push(folder.join(&self.name));
            Ok(())
        });
        outcome.inspect_err(|_| moved.iter().for_each(|folder| _ = fs::remove_dir_all(folder)))
    }
}

/// The file, in a part's folder of the `parts` table, that lists its other files.
pub(super) const PART_LIST: &str = "files.parquet";

/// The thread that writes a full file while the next file's rows arrive, with the file's index.
#[derive(Default)]
struct Background(Option<(usize, JoinHandle<io::Result<u32>>)>);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.take().map(|(_, thread)| thread.join());
    }
}

pub(super) struct Files {
    /// Declared first, so that the thread is joined before `staging` is removed.
    background: Background,
    staging: TempDir,
    pub written: Vec<PartFile>,
}

impl Files {
    fn append<T: Sorted>(
        &mut self,
        held: &mut Vec<T>,
        rows: &[T],
        catalog: &Catalog,
    ) -> io::Result<()> {
        held.extend_from_slice(rows);
        if held.len() < FILE_ROWS {
            return Ok(());
        }
        self.write_in_background(T::NAME, held.len(), Converted::new(&sorted(held), catalog)?)?;
        held.clear();
        Ok(())
    }

    fn write_in_background(
        &mut self,
        table: &str,
        rows: usize,
        columns: Converted,
    ) -> io::Result<()> {
        self.await_background()?;
        let (index, path) = self.list(table, rows)?;
        let write = move || columns.write(&path).and_then(|()| parquet_file::checksum(&path));
        self.background.0 = Some((index, thread::Builder::new().spawn(write)?));
        Ok(())
    }

    fn await_background(&mut self) -> io::Result<()> {
        if let Some((index, thread)) = self.background.0.take() {
            self.written[index].crc32 = thread.join().unwrap_or_else(|it| resume_unwind(it))?;
        }
        Ok(())
    }

    fn write_events<T: Sorted>(&mut self, held: &[T], catalog: &Catalog) -> io::Result<()> {
        self.add_file(T::NAME, held.len(), &|path| {
            Converted::new(&sorted(held), catalog)?.write(path)
        })
    }

    pub fn write<T: Table>(&mut self, rows: &[T], catalog: &Catalog) -> io::Result<()> {
        self.add_file(T::NAME, rows.len(), &|path| {
            Converted::new(&Vec::from_iter(rows), catalog)?.write(path)
        })
    }

    fn write_counters(&mut self, held: &Counters, catalog: &Catalog) -> io::Result<()> {
        let rows = held.dispatches.len() * held.columns.len();
        if rows > 0 {
            self.write(&held.dispatches, catalog)?;
        }
        self.add_file(counters::TABLE, rows, &|path| counters::write(path, held, catalog))
    }

    fn add_file(
        &mut self,
        table: &str,
        rows: usize,
        write: &dyn Fn(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        if rows > 0 {
            let (index, path) = self.list(table, rows)?;
            write(&path)?;
            self.written[index].crc32 = parquet_file::checksum(&path)?;
        }
        Ok(())
    }

    /// Adds a file to `written`, with no checksum yet. Returns its index and its path.
    fn list(&mut self, table: &str, rows: usize) -> io::Result<(usize, PathBuf)> {
        let number = self.written.iter().filter(|file| file.table == table).count();
        let file = format!("{number:05}.parquet");
        let path = self.path(table, &file)?;
        self.written.push(PartFile { table: table.into(), file, rows: rows as u64, crc32: 0 });
        Ok((self.written.len() - 1, path))
    }

    pub fn path(&self, table: &str, file: &str) -> io::Result<PathBuf> {
        let folder = self.staging.path().join(table);
        fs::create_dir_all(&folder)?;
        Ok(folder.join(file))
    }
}

/// Sorts by lane and start time. Longer events come first, so that the outer of two ranges that
/// open together comes before the inner.
fn sorted<T: Sorted>(rows: &[T]) -> Vec<&T> {
    let (mut lanes, mut next) = (BTreeMap::<_, Vec<usize>>::new(), 0);
    for run in rows.chunk_by(|a, b| a.lane() == b.lane()) {
        lanes.entry(run[0].lane()).or_default().extend(next..next + run.len());
        next += run.len();
    }
    let mut sorted = Vec::with_capacity(rows.len());
    for mut lane in lanes.into_values() {
        sort_by_time(&mut lane, &|index| rows[index].time());
        sorted.extend(lane.iter().map(|index| &rows[*index]));
    }
    sorted
}

fn sort_by_time(indices: &mut [usize], time: &dyn Fn(usize) -> Option<Span>) {
    indices.sort_by_key(|index| time(*index).map(|span| (span.start, Reverse(span.end))));
}

/// An event table, whose files are sorted by lane and start.
trait Sorted: Table {
    type Lane: Ord;
    fn lane(&self) -> Self::Lane;
    fn time(&self) -> Option<Span>;
}

macro_rules! sorted {
    ($($row:ty: $lane:ty = |$event:ident| $key:expr;)*) => {$(
        impl Sorted for $row {
            type Lane = $lane;
            fn lane(&self) -> $lane {
                let $event = self;
                $key
            }
            fn time(&self) -> Option<Span> {
                self.span().into()
            }
        }
    )*};
}

sorted! {
    Dispatch: Lane = |dispatch| dispatch.lane;
    Transfer: Lane = |transfer| transfer.lane;
    Unfinished: Lane = |work| work.lane;
    Call: (ProcessId, u32) = |call| (call.process, call.thread);
    Range: (ProcessId, u32) = |range| (range.process, range.thread);
    ThreadSample: (ProcessId, u32) = |it| (it.process, it.thread);
    Message: (ProcessId, u32) = |it| (it.process, it.thread);
    Collective: (ProcessId, Option<GpuId>) = |it| (it.process, it.gpu);
    Sample: (GpuId, Quantity, Option<ProcessId>) = |it| (it.gpu, it.quantity, it.process);
}
