//! Readers of other tools' files and of the tracer's logs. Each format is one module that fills a
//! `Builder`.
//!
//! A damaged input yields what could be read, and a finding. Only one with nothing to read is an
//! error.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod formats;
pub mod frame;
pub mod instructions;
mod json;
pub mod log_folder;
pub mod stack_frames;
mod thread_trace;
pub mod tracer_log;

use std::io;
use std::path::{Path, PathBuf};

use wavetap_profile::{Builder, Catalog, Finding, Severity};
use wavetap_topology::Machine;

pub use frame::progress::Progress;
pub use frame::walk::Found;

/// `record` puts this before a counter's name to give rocprofv3 a formula in place of its own.
pub const OWN_FORMULA_PREFIX: &str = "wavetap_";

/// Why an input cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It cannot be opened or read.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    /// It is in no format that wavetap knows.
    #[error("{} is not a profile that wavetap can open; `wavetap import --help` lists the formats, and `wavetap record` makes one", .0.display())]
    UnknownFormat(PathBuf),
    /// It is in a format that wavetap knows and does not read.
    #[error("{} is {what}; {remedy}", path.display())]
    UnreadFormat {
        path: PathBuf,
        /// The format.
        what: &'static str,
        /// How to get a file that wavetap can read.
        remedy: &'static str,
    },
    /// It only describes the machine or the run.
    #[error("{} goes with a profile and holds no events itself; open its folder, or the trace beside it", .0.display())]
    SideFile(PathBuf),
    #[error("cannot read {}: {reason}", path.display())]
    Unsupported { path: PathBuf, reason: String },
    /// It is damaged before its first event.
    #[error("{} is damaged, and nothing could be read: reading stopped {damage}", path.display())]
    Damaged {
        path: PathBuf,
        /// Where and why.
        damage: String,
    },
    /// It is past one of the limits.
    #[error("{} exceeds a limit that no real profile comes near: {limit}", path.display())]
    PastLimit {
        path: PathBuf,
        /// Which limit, and where in the file.
        limit: String,
    },
}

impl Error {
    /// The finding for a file that this error keeps out of the profile.
    fn file_skipped(&self) -> Finding {
        Finding::new(Severity::Warning, "file_skipped", format!("Left out: {self}."))
    }

    fn expands_too_far(path: &Path) -> Self {
        let times = frame::limits::EXPANSION;
        let limit =
            format!("it unpacks to over {times} times its size; unpack it yourself to read it");
        Self::PastLimit { path: path.to_owned(), limit }
    }
}

impl Found {
    /// Reads the logs and the files of other tools. `machine` describes the GPUs of those that do
    /// not bring a topology of their own.
    ///
    /// After each run, `on_run` gets its files, the catalog, and the index of its first window
    /// there.
    pub fn read(
        self,
        machine: Option<&Machine>,
        builder: &mut Builder<'_>,
        on_run: impl FnMut(Vec<PathBuf>, &Catalog, usize),
    ) -> Result<(), Error> {
        let Self { stores, logs, files, progress, .. } = self;
        for path in &logs {
            let unreadable = |cause| Error::Unreadable { path: path.clone(), cause };
            if let Some(log) = tracer_log::Log::open(path).map_err(unreadable)? {
                log.read(machine, builder);
            }
        }
        progress.start(files.iter().map(|file| file.input.size()).sum());
        match frame::runs::read(files, machine, builder, on_run)? {
            Some(damage) if stores.is_empty() && logs.is_empty() => return Err(damage),
            _ => instructions::finish(&mut builder.catalog),
        }
        Ok(())
    }
}
