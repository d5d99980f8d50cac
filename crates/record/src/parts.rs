//! Turns each process's log into a part of the store.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

use wavetap_import::profile_folder::{files_in, files_in_logs, is_in_use};
use wavetap_import::tracer_log::{self, Log, passes};
use wavetap_profile::store::{PartWriter, Store, file_stem};
use wavetap_profile::{Batch, Builder, Catalog, Finding, Process, Sink};
use wavetap_wire::assignment::{Assignment, TURN_EXTENSION};
use wavetap_wire::log;

/// What the logs held.
#[derive(Default)]
pub struct Stored {
    pub processes: Vec<Process>,
    pub dispatches: u64,
    /// The dispatches with counters.
    pub counted: u64,
    /// The dispatches with instructions.
    pub traced: u64,
    /// Kernels, transfers and unfinished work.
    pub gpu_events: u64,
    /// The keys of the GPUs that ran kernels.
    pub busy_gpus: BTreeSet<String>,
    /// How many stretches were recorded, in all processes.
    pub windows: usize,
    /// Whether any process was paused at some time.
    pub has_pauses: bool,
    pub findings: Vec<Finding>,
}

/// `machine` has the GPUs and the clock of `host`, and gains what its logs add. Each other host
/// has a catalog of its own, so that its times are stored as its clock read them.
///
/// A log that is still being written, or that cannot be stored, stays. Readers take it as it is.
pub fn store_logs(store: &Store, host: &str, machine: &mut Catalog, say: &dyn Fn(&str)) -> Stored {
    let mut stored = Stored::default();
    let mut others = BTreeMap::new();
    for path in files_in_logs(store, log::EXTENSION) {
        let machine = match tracer_log::host(&path) {
            own if own == file_stem(host) => &mut *machine,
            other => others.entry(other).or_default(),
        };
        if let Err(error) = store_log(&path, store, machine, &mut stored) {
            say(&format!(
                "warning: {} stays a log, which reads more slowly: {error}",
                path.display()
            ));
        }
    }
    if files_in_logs(store, log::EXTENSION).is_empty() {
        remove_passes(&store.logs());
    }
    stored
}

/// What is left is only in the way, and harms no reader if it cannot be removed.
fn remove_passes(logs: &Path) {
    let _ = fs::remove_file(Assignment::path(logs));
    files_in(logs, TURN_EXTENSION).iter().for_each(|file| _ = fs::remove_file(file));
    let later = (2..).map(|run| passes::folder(logs, run));
    later.map_while(|folder| fs::remove_dir_all(folder).ok()).for_each(drop);
}

fn store_log(
    path: &Path,
    store: &Store,
    machine: &mut Catalog,
    stored: &mut Stored,
) -> io::Result<()> {
    let Some(log) = Log::open(path)? else {
        stored.findings.push(tracer_log::empty(path));
        return Ok(());
    };
    let part = (!is_in_use(path)).then(|| store.add_part(&tracer_log::part_name(path)));
    let is_finished = part.is_some();
    let mut counter = Counter::new(stored, part);
    let mut builder = Builder::new(machine.clone(), &mut counter);
    log.read(None, &mut builder);
    let catalog = builder.finish()?;
    *machine = catalog.hosts_only();
    counter.commit(&catalog)?;
    if is_finished { fs::remove_file(path) } else { Ok(()) }
}

/// Counts the events on their way to a part, if there is one. If that fails, it goes on counting.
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
    fn wants_counters(&self) -> bool {
        true
    }

    fn accept(&mut self, catalog: &Catalog, batch: Batch) -> io::Result<()> {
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
            Batch::Counters(_) => 0,
            Batch::Transfers(rows) => rows.len(),
            Batch::Unfinished(rows) => rows.len(),
            Batch::Calls(_) | Batch::Ranges(_) | Batch::Collectives(_) | Batch::Samples(_) => 0,
        } as u64;
        if let Some(Ok(part)) = &mut self.part
            && let Err(error) = part.accept(catalog, batch)
        {
            self.part = Some(Err(error));
        }
        Ok(())
    }
}
