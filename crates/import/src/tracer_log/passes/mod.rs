//! The measurements of a process, from all runs of its program.
//!
//! The first run gives the dispatches and their times. Run `N` logs to the folder `pass-N` beside
//! the first run's logs, where the recorder names each log after its first-run counterpart.
//! Dispatches are matched by kernel, GPU, and occurrence number within that pair.

mod counters;
mod first_run;
mod rotation;
mod samples;
mod survey;
mod traces;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use wavetap_profile::units::counted;
use wavetap_profile::{Finding, Severity};
use wavetap_wire::assignment::Assignment;
use wavetap_wire::log::{self, Record};

use super::{Log, Recording, finding_of};
use first_run::{FirstRun, PciLocation};
pub use rotation::NVIDIA_DURATION;
pub use survey::Survey;

/// Where the processes of a run log. Runs count from 1.
pub fn folder(logs: &Path, run: u32) -> PathBuf {
    if run == 1 { logs.to_owned() } else { logs.join(format!("pass-{run}")) }
}

/// A run that measured something.
struct Pass {
    run: u32,
    assignment: Assignment,
    /// The process's log. It is missing if the process did not start in this run.
    log: PathBuf,
}

/// What a pass's log has defined so far.
#[derive(Default)]
pub struct Definitions {
    names: FxHashMap<u32, String>,
    places: FxHashMap<u32, PciLocation>,
}

impl Definitions {
    /// Stores a definition. Any other record is returned.
    fn take(&mut self, record: Record) -> Option<Record> {
        match record {
            Record::Name(log::Name { id, text }) => _ = self.names.insert(id, text),
            Record::Device(device) => _ = self.places.insert(device.id, PciLocation::of(&device)),
            other => return Some(other),
        }
        None
    }
}

/// Calls `take` with each record of a log and its end offset. A truncated last record is ignored.
pub(super) fn read_log(
    path: &Path,
    mut take: impl FnMut(Record, u64) -> io::Result<()>,
) -> io::Result<()> {
    let Some(Log { mut reader, .. }) = Log::open(path)? else { return Ok(()) };
    loop {
        match reader.next_record() {
            Ok(Some(record)) => take(record, reader.position())?,
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
            Ok(None) | Err(_) => return Ok(()),
        }
    }
}

/// Adds the measurements of the process whose first run wrote the log `path`.
pub(super) fn join(path: &Path, recording: &mut Recording<'_, '_>) {
    let (Some(logs), Some(name)) = (path.parent(), path.file_name()) else { return };
    let pass = |run| {
        let folder = folder(logs, run);
        Some(Pass { run, assignment: Assignment::read(&folder).ok()?, log: folder.join(name) })
    };
    let passes: Vec<_> = pass(1).into_iter().chain((2..).map_while(pass)).collect();
    match &passes[..] {
        [] => return,
        [only] if only.assignment.rotates => return rotation::join(only, recording),
        _ => {}
    }
    let first_run = FirstRun::read(path, &passes, recording);
    let mut joiner = Joiner {
        counters: counters::Joins::new(&first_run),
        first_run: &first_run,
        recording,
        notices: Vec::new(),
        strangers: BTreeMap::new(),
    };
    for pass in &passes {
        if let Err(error) = joiner.add(pass) {
            let message = format!("{} cannot be read to its end ({error}).", pass.log.display());
            joiner.recording.report(Finding::new(Severity::Error, "damaged", message));
        }
    }
    joiner.finish();
}

struct Joiner<'a, 'builder, 'sink> {
    first_run: &'a FirstRun,
    recording: &'a mut Recording<'builder, 'sink>,
    counters: counters::Joins<'a>,
    /// The notices of the later runs, without duplicates.
    notices: Vec<log::Notice>,
    /// For each run, the number of measured dispatches that the first run does not have.
    strangers: BTreeMap<u32, u64>,
}

impl Joiner<'_, '_, '_> {
    fn add(&mut self, pass: &Pass) -> io::Result<()> {
        let (mut defined, mut traces) = (Definitions::default(), traces::Traces::new(pass));
        // By `Measured` id: the index of the first run's dispatch, and the grid in this run.
        let mut measured = FxHashMap::default();
        let mut counters = self.counters.begin(pass, &mut self.recording.builder.catalog)?;
        let mut has_refusal = false;
        let read = read_log(&pass.log, |record, end| {
            has_refusal |= matches!(&record, Record::Notice(it) if it.code == "not_measured");
            match defined.take(record) {
                Some(Record::Measured(dispatch)) => {
                    match self.first_run.find(&dispatch, &defined) {
                        Some(launch) => {
                            _ = measured.insert(dispatch.id, (launch, dispatch.kernel.grid))
                        }
                        None => *self.strangers.entry(pass.run).or_default() += 1,
                    }
                }
                Some(Record::Counted(log::Counted { dispatch, readings })) => {
                    if let Some((launch, grid)) = measured.remove(&dispatch) {
                        let catalog = &mut self.recording.builder.catalog;
                        counters.add(launch, grid, &readings, &defined, catalog)?;
                    }
                }
                Some(Record::Notice(notice)) if pass.run > 1 && !self.notices.contains(&notice) => {
                    self.notices.push(notice);
                }
                Some(record) => traces.take(record, end, |id| measured.get(&id).map(|it| it.0)),
                None => {}
            }
            Ok(())
        });
        counters.end(has_refusal)?;
        traces.finish(self.first_run, &defined, self.recording);
        read.or_else(
            |error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) },
        )
    }

    fn finish(self) {
        let Self { recording, .. } = self;
        for finding in self.notices.into_iter().map(finding_of) {
            // A notice that has nothing to do with measuring came in the first run too.
            let findings = &recording.builder.catalog.findings;
            let is_same = |it: &Finding| {
                it.process == Some(recording.process) && it.message.ends_with(&finding.message)
            };
            if !findings.iter().any(is_same) {
                recording.report(finding);
            }
        }
        if let Some((run, count)) = self.strangers.first_key_value() {
            let message = format!(
                "{} measured in pass {run} but missing from the first pass, and so left out. The \
                 program must launch the same kernels each time it is run.",
                counted(*count, "dispatch was", "dispatches were")
            );
            recording.report(Finding::new(
                Severity::Warning,
                "dispatch_missing_from_pass",
                message,
            ));
        }
        if let Err(error) = self.counters.finish(recording.builder) {
            let message =
                format!("Its passes could not be joined ({error}), so counters are missing.");
            recording.report(Finding::new(Severity::Error, "damaged", message));
        }
    }
}
