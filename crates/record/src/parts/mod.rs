//! Turns logs into parts of the store.

mod slicing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use wavetap_import::log_folder::{BATCH_SUFFIX, LogFiles, files_in, is_in_use, remove_logs};
use wavetap_import::tracer_log::{self, Log, passes};
use wavetap_profile::store::{PartWriter, Store, file_stem};
use wavetap_profile::{Batch, Builder, Catalog, Columns, Finding, Process, Sink};
use wavetap_wire::assignment::{Assignment, TURN_EXTENSION};

pub use slicing::DueSlice;

/// A slice, or a batch of logs, ends once it has this much log. That bounds the recorder's memory.
pub const MOST_BYTES_AT_ONCE: u64 = 32 << 20;

/// What the logs held.
#[derive(Default)]
pub struct Stored {
    pub processes: Vec<Process>,
    pub dispatches: u64,
    /// How many dispatches have counters.
    pub counted: u64,
    /// How many dispatches have instructions.
    pub traced: u64,
    /// Kernels, transfers and unfinished work.
    pub gpu_events: u64,
    /// The keys of the GPUs that ran kernels.
    pub busy_gpus: BTreeSet<String>,
    /// How many recording windows there were, over all processes.
    pub windows: usize,
    /// Whether any process was paused at some time.
    pub has_pauses: bool,
    pub findings: Vec<Finding>,
}

impl Stored {
    fn add(&mut self, mut more: Self) {
        self.processes.append(&mut more.processes);
        self.dispatches += more.dispatches;
        self.counted += more.counted;
        self.traced += more.traced;
        self.gpu_events += more.gpu_events;
        self.busy_gpus.append(&mut more.busy_gpus);
        self.windows += more.windows;
        self.has_pauses |= more.has_pauses;
        self.findings.append(&mut more.findings);
    }
}

/// What one recorder has stored of its logs.
pub struct Parts<'a> {
    pub store: &'a Store,
    host: String,
    /// Whether the logs have counters or instructions. Each log then becomes a separate part.
    are_measured: bool,
    /// The GPUs and clocks of each host, kept separate so that times are stored in the host's own
    /// clock.
    hosts: BTreeMap<String, Catalog>,
    stored: Stored,
    /// Logs that could not be removed after their events were stored. Readers count those events
    /// once, but would count them twice if the logs were stored again.
    stuck: BTreeSet<PathBuf>,
}

impl<'a> Parts<'a> {
    /// `machine` has the GPUs and the clock of `host`.
    pub fn new(store: &'a Store, host: &str, machine: Catalog, are_measured: bool) -> Self {
        let host = file_stem(host);
        let hosts = BTreeMap::from([(host.clone(), machine)]);
        Self { store, host, are_measured, hosts, stored: Stored::default(), stuck: BTreeSet::new() }
    }

    pub fn is_of_this_host(&self, log: &Path) -> bool {
        tracer_log::host(log) == self.host
    }

    /// Stores the logs of ended processes while the program runs. Returns the logs that could not
    /// be stored.
    pub fn store_ended<'l>(
        &mut self,
        logs: &'l [LogFiles],
        is_cancelled: &dyn Fn() -> bool,
    ) -> Vec<&'l LogFiles> {
        // An empty log is reported once, at the end.
        let (readable, mut failed): (Vec<_>, Vec<_>) = logs.iter().partition(|log| opens(log));
        for batch in self.batches(readable).into_iter().take_while(|_| !is_cancelled()) {
            let mut stored = Stored::default();
            match self.store_batch(&batch, true, &mut stored) {
                Ok(()) => self.stored.add(stored),
                Err(_) => failed.extend(batch),
            }
        }
        // Ranks of a job write the manifest only when they leave, one at a time.
        if self.store.logs() == self.store.shared_logs() {
            let _ = self.store.update_manifest(true);
        }
        failed
    }

    /// Stores all remaining logs. Returns what all logs held, and this host's GPUs and clock.
    ///
    /// A log that is still being written, or cannot be stored, stays a log. Readers read it
    /// directly.
    pub fn finish(mut self, say: &dyn Fn(&str)) -> (Stored, Catalog) {
        let (running, ended): (Vec<_>, Vec<_>) =
            LogFiles::all_in(&self.store.logs()).into_iter().partition(|log| is_in_use(&log.path));
        let mut stored = std::mem::take(&mut self.stored);
        for (logs, have_ended) in [(ended, true), (running, false)] {
            for batch in self.batches(logs.iter().collect()) {
                if let Err(error) = self.store_batch(&batch, have_ended, &mut stored) {
                    let path = batch[0].path.display();
                    say(&match batch.len() - 1 {
                        0 => {
                            format!("warning: {path} stays a log, which is slower to read: {error}")
                        }
                        others => format!(
                            "warning: {path} and {others} more stay logs, which are slower to \
                             read: {error}"
                        ),
                    });
                }
            }
        }
        (stored, self.hosts.remove(&self.host).unwrap_or_default())
    }

    /// Groups logs that can share a part: a part costs a dozen files, each written through to disk.
    fn batches<'l>(&self, logs: Vec<&'l LogFiles>) -> Vec<Vec<&'l LogFiles>> {
        // A sliced log needs a part with its own name, so that readers find its slices.
        let is_alone = |log: &&LogFiles| {
            self.are_measured
                || log.rest_bytes.is_some()
                || self.stuck.contains(&log.path)
                || !opens(log)
        };
        let (alone, others): (Vec<_>, Vec<_>) = logs.into_iter().partition(is_alone);
        let (mut batches, mut bytes) = (Vec::<Vec<&LogFiles>>::new(), 0);
        for log in others {
            let is_of_host =
                |it: &LogFiles| tracer_log::host(&it.path) == tracer_log::host(&log.path);
            match batches.last_mut() {
                Some(batch) if bytes < MOST_BYTES_AT_ONCE && is_of_host(batch[0]) => {
                    batch.push(log)
                }
                _ => {
                    batches.push(vec![log]);
                    bytes = 0;
                }
            }
            bytes += log.bytes();
        }
        batches.extend(alone.into_iter().map(|log| vec![log]));
        batches
    }

    /// Adds what some logs of one host hold to `stored`. If they `have_ended` they become a part.
    fn store_batch(
        &mut self,
        logs: &[&LogFiles],
        have_ended: bool,
        stored: &mut Stored,
    ) -> io::Result<()> {
        let first = &logs[0].path;
        let open = |path| Log::open(path)?.ok_or_else(|| io::Error::other("it holds no record"));
        if Log::open(first)?.is_none() {
            stored.findings.push(tracer_log::empty(first));
            return Ok(());
        }
        let name = tracer_log::part_name(first) + if logs.len() > 1 { BATCH_SUFFIX } else { "" };
        let part = have_ended.then(|| match self.stuck.contains(first) {
            true => Err(io::Error::other("its files could not be replaced")),
            false => self.store.add_part(&name),
        });
        let mut counter = Counter::new(stored, part);
        let machine = self.hosts.entry(tracer_log::host(first)).or_default();
        let mut builder = Builder::new(machine.clone(), &mut counter);
        for log in logs {
            open(&log.path)?.read_rest(&mut builder);
        }
        let catalog = builder.finish()?;
        *machine = catalog.hosts_only();
        counter.commit(&catalog)?;
        if !have_ended {
            return Ok(());
        }
        let removed = logs.iter().try_for_each(|log| log.remove());
        removed.inspect_err(|_| self.stuck.extend(logs.iter().map(|log| log.path.clone())))
    }
}

fn opens(log: &LogFiles) -> bool {
    matches!(Log::open(&log.path), Ok(Some(_)))
}

/// Removes the assignments and the later passes' logs once no log needs them. A failure here does
/// not affect readers.
pub fn remove_passes(logs: &Path) {
    if LogFiles::all_in(logs).is_empty() {
        let _ = Assignment::read(logs).and_then(|_| fs::remove_file(Assignment::path(logs)));
        files_in(logs, TURN_EXTENSION).iter().for_each(|file| _ = fs::remove_file(file));
        let later = (2..).map(|run| passes::folder(logs, run));
        later.take_while(|folder| folder.exists()).for_each(|folder| _ = remove_logs(&folder));
    }
}

/// Counts events and writes them to a part, if there is one. Counting goes on if the write fails.
pub struct Counter<'a> {
    stored: &'a mut Stored,
    part: Option<io::Result<PartWriter>>,
}

impl<'a> Counter<'a> {
    pub fn new(stored: &'a mut Stored, part: Option<io::Result<PartWriter>>) -> Self {
        Self { stored, part }
    }

    pub fn commit(self, catalog: &Catalog) -> io::Result<()> {
        self.stored.processes.extend(catalog.processes().map(|(_, process)| process.clone()));
        self.stored.windows += catalog.windows.len();
        self.stored.has_pauses |= !catalog.pauses.is_empty();
        self.stored.traced += catalog.traces.len() as u64;
        let without_ids =
            |finding: &Finding| Finding { gpu: None, process: None, ..finding.clone() };
        self.stored.findings.extend(catalog.findings.iter().map(without_ids));
        self.part.map_or(Ok(()), |part| part?.commit(catalog))
    }
}

impl Sink for Counter<'_> {
    fn columns(&self) -> Columns {
        Columns::EVENTS.and_counters()
    }

    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        if let Batch::Counters(counters) = &batch {
            self.stored.counted += counters.dispatches.len() as u64;
        }
        self.stored.gpu_events += match &batch {
            Batch::Dispatches(rows) => {
                self.stored.dispatches += rows.len() as u64;
                let gpus: BTreeSet<_> = rows.iter().map(|row| row.lane.gpu).collect();
                self.stored.busy_gpus.extend(gpus.into_iter().map(|gpu| catalog[gpu].key.clone()));
                rows.len()
            }
            Batch::Transfers(rows) => rows.len(),
            Batch::Unfinished(rows) => rows.len(),
            _ => 0,
        } as u64;
        if let Some(Ok(part)) = &mut self.part
            && let Err(error) = part.accept(catalog, batch)
        {
            self.part = Some(Err(error));
        }
        Ok(())
    }
}
