//! Readers of every file that wavetap opens. Each format is one module that fills a `Builder`.
//!
//! A damaged input yields what could be read, and a finding. Only one with nothing to read is an
//! error.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod formats;
pub mod frame;
pub mod instructions;
mod json;
pub mod profile_folder;
pub mod thread_trace;
pub mod tracer_log;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use wavetap_profile::store::{OpenError, Store};
use wavetap_profile::{Builder, Catalog, Clock, Sink};
use wavetap_topology::Machine;

pub use frame::progress::Progress;

/// `record` puts this before a counter's name to give rocprofv3 a formula in place of its own.
pub const OWN_FORMULA_PREFIX: &str = "wavetap_";
use frame::walk::Found;

/// Why an input gives nothing.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It cannot be opened or read.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        /// The input.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// It is in no format that wavetap knows.
    #[error("{} is not a profile that wavetap can open; `wavetap import --help` lists the formats, and `wavetap record` makes one", .0.display())]
    UnknownFormat(PathBuf),
    /// It is in a format that only its own tool reads.
    #[error("{} is in a format that only NVIDIA's tools read; open what this writes: {command}", path.display())]
    ClosedFormat {
        /// The input.
        path: PathBuf,
        /// What converts it.
        command: &'static str,
    },
    /// It only describes the machine or the run.
    #[error("{} goes with a profile and holds no events itself; name its folder, or the trace beside it", .0.display())]
    SideFile(PathBuf),
    /// It is damaged before its first event.
    #[error("{} is damaged, and nothing could be read: reading stopped {damage}", path.display())]
    Damaged {
        /// The input.
        path: PathBuf,
        /// Where and why.
        damage: String,
    },
    /// It is past one of the limits.
    #[error("{} is past a limit that no real profile comes near: {limit}", path.display())]
    PastLimit {
        /// The input.
        path: PathBuf,
        /// Which one, and where.
        limit: String,
    },
    /// It is a wavetap profile that this release cannot open.
    #[error(transparent)]
    Store(#[from] OpenError),
    /// The sink could not take the events.
    #[error("cannot write the result")]
    Sink(#[source] io::Error),
}

impl Error {
    fn unknown_format(path: &Path) -> Self {
        let command = match path.extension().and_then(|it| it.to_str()) {
            Some("nsys-rep" | "qdrep") => "nsys export --type sqlite FILE",
            Some("ncu-rep") => "ncu --import FILE --csv --page raw > raw.csv",
            _ => return Self::UnknownFormat(path.to_owned()),
        };
        Self::ClosedFormat { path: path.to_owned(), command }
    }

    fn expands_too_far(path: &Path) -> Self {
        let times = frame::limits::EXPANSION;
        let limit =
            format!("it unpacks to over {times} times its size; unpack it yourself to read it");
        Self::PastLimit { path: path.to_owned(), limit }
    }
}

/// Reads `paths` as one profile: its events go to `sink`, and the rest is returned.
///
/// `machine` describes the GPUs of inputs that do not bring a topology of their own.
pub fn read(
    paths: &[PathBuf],
    machine: Option<&Machine>,
    sink: &mut dyn Sink,
) -> Result<Catalog, Error> {
    read_with(paths, machine, &[], sink, &Progress::default())
}

/// [`read`], which tells how far it has come. `clocks` replace those that the inputs give.
pub fn read_with(
    paths: &[PathBuf],
    machine: Option<&Machine>,
    clocks: &[Clock],
    sink: &mut dyn Sink,
    progress: &Progress,
) -> Result<Catalog, Error> {
    let mut found = Found::under(paths, progress)?;
    let repeats = frame::imported::leave_out_repeats(&mut found, paths, machine)?;
    let mut builder = Builder::new(Catalog::default(), sink);
    builder.catalog.findings = [found.findings(), repeats].concat();
    clocks.iter().for_each(|clock| builder.catalog.place_clock(clock.clone()));
    let Found { stores, logs, files, .. } = found;
    let mut parts_read = HashSet::new();
    for path in &stores {
        profile_folder::read(&Store::open(path)?, &mut builder, &mut parts_read);
    }
    for path in logs.iter().filter(|path| parts_read.insert(tracer_log::part_name(path))) {
        let unreadable = |cause| Error::Unreadable { path: path.clone(), cause };
        if let Some(log) = tracer_log::Log::open(path).map_err(unreadable)? {
            log.read(machine, &mut builder);
        }
    }
    progress.start(files.iter().map(|file| file.input.size()).sum());
    match frame::runs::read(files, machine, &mut builder, |_, _, _| {})? {
        Some(damage) if stores.is_empty() && logs.is_empty() => Err(damage),
        _ => {
            instructions::finish(&mut builder.catalog);
            builder.catalog.mask_secrets();
            builder.finish().map_err(Error::Sink)
        }
    }
}
