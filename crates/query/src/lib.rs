//! The single way to read a profile: wavetap's own, another tool's, or several together.
//!
//! A [`Query`] names the inputs and the part of them that is wanted. Reading it aligns the clocks,
//! resolves the [`Filter`], and feeds the events to a [`Sink`], or on all cores to a [`Fold`].
//!
//! This crate is internal to wavetap: its API may change in any release.

pub mod clocks;
mod filter;
mod inputs;
mod profile;
mod spool;

use std::io;
use std::path::PathBuf;

use wavetap_import::Progress;
use wavetap_import::log_folder::has_logs;
use wavetap_profile::store::{OpenError, Store};
use wavetap_profile::{Catalog, Columns, Discard, Fold, Sink};
use wavetap_topology::{Machine, SelectError};

use clocks::Rounds;
pub use filter::{Absence, Filter, Selection, Sieve};
pub use profile::{Piece, Profile};
use spool::Spool;
pub use wavetap_import::instructions::installed_disassembler;

/// Why a profile cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An input could not be read at all.
    #[error(transparent)]
    Input(#[from] wavetap_import::Error),
    /// An input is a wavetap profile that this release cannot open.
    #[error(transparent)]
    Store(#[from] OpenError),
    /// The selected GPUs are not in the profile.
    #[error(transparent)]
    Gpus(#[from] SelectError),
    /// The sink could not take the events.
    #[error(transparent)]
    Sink(#[from] io::Error),
    /// The events could not be written to a store.
    #[error("cannot write in {}", .0.display())]
    Unwritable(PathBuf, #[source] io::Error),
}

/// The inputs to read, and the part of them that is wanted.
#[derive(Clone)]
pub struct Query {
    /// Files and folders, which are read as one profile.
    pub paths: Vec<PathBuf>,
    /// Describes the GPUs of inputs that do not bring a topology of their own.
    pub machine: Option<Machine>,
    pub selection: Selection,
    /// Creates the progress reporter for reading other tools' files.
    pub progress: fn() -> Progress,
    aligns: bool,
}

impl Query {
    /// A query for everything in `paths`.
    pub fn new(paths: impl Into<Vec<PathBuf>>) -> Self {
        let (machine, selection) = Default::default();
        Self { paths: paths.into(), machine, selection, progress: Progress::default, aligns: true }
    }

    /// The same selection, applied to another profile.
    pub fn beside(&self, path: PathBuf) -> Self {
        Self { paths: vec![path], ..self.clone() }
    }

    /// For a question that compares no times between ranks. The ranks' clocks are then aligned only
    /// if `--from` or `--to` is set.
    pub fn unaligned(self) -> Self {
        Self { aligns: self.selection.has_time(), ..self }
    }

    /// Reads only the catalog, and resolves the selection.
    pub fn catalog(&self) -> Result<(Catalog, Filter), Error> {
        self.feed(&mut Discard)
    }

    /// The store, if the query is for the whole of one wavetap profile and no events remain in
    /// logs.
    pub fn finished_store(&self) -> Option<Store> {
        self.store().filter(|store| self.selection.keeps_all() && !has_logs(store))
    }

    /// The store, if the only input is a wavetap profile.
    pub fn store(&self) -> Option<Store> {
        let [path] = &self.paths[..] else { return None };
        Store::open(path).ok()
    }

    /// Opens the profile for any number of scans of `columns`. Other tools' files are parsed once,
    /// and their events are kept in a temporary file.
    pub fn open(&self, columns: Columns) -> Result<Profile, Error> {
        let mut spool = Spool::new(self.with_needs(columns));
        let (catalog, files) = inputs::read(self, &mut spool, true)?;
        let mut profile = Profile::new(catalog, files, spool);
        if self.aligns {
            profile.align(Rounds::default())?;
        }
        profile.filter = self.selection.settle(&profile.catalog)?;
        Ok(profile)
    }

    /// Runs one fold over the events, on all cores.
    pub fn fold<F: Fold>(&self, fold: F) -> Result<(F, Catalog, Filter), Error> {
        self.answer(|| Ok(fold.fork()), Profile::fold)
    }

    /// Feeds the events to a sink that `new` creates. If the first sink got timestamps that
    /// alignment then changes, it is discarded and the scan is repeated with a second sink.
    pub fn scan<S: Sink>(
        &self,
        new: impl FnMut() -> io::Result<S>,
    ) -> Result<(S, Catalog, Filter), Error> {
        self.answer(new, |profile, mut sink| profile.scan(&mut sink).map(|()| sink))
    }

    /// Like [`scan`](Self::scan), for a sink that cannot be recreated.
    pub fn feed(&self, sink: &mut dyn Sink) -> Result<(Catalog, Filter), Error> {
        let may_stream = !self.aligns && !self.selection.needs_catalog();
        let streamed = if may_stream { self.stream(sink)? } else { None };
        let mut profile = streamed.map_or_else(|| self.open(sink.columns()), Ok)?;
        profile.scan(sink)?;
        Ok((profile.catalog, profile.filter))
    }

    /// Writes the selected events into an empty store, with aligned timestamps.
    pub fn write_to(&self, store: &Store) -> Result<Filter, Error> {
        let write = || {
            let (part, catalog, filter) = self.scan(|| store.add_imported_part())?;
            let mut catalog = catalog.with_aligned_clocks();
            filter.thin_out(&mut catalog);
            part.commit(&catalog)?;
            Ok(filter)
        };
        write().map_err(|error| match error {
            Error::Sink(cause) => Error::Unwritable(store.root().to_owned(), cause),
            error => error,
        })
    }

    fn answer<S: Sink>(
        &self,
        mut new: impl FnMut() -> io::Result<S>,
        add_pieces: impl FnOnce(&mut Profile, S) -> io::Result<S>,
    ) -> Result<(S, Catalog, Filter), Error> {
        let mut sink = new()?;
        let columns = sink.columns();
        let mut profile = match self.selection.needs_catalog() {
            true => self.open(columns)?,
            false => match self.stream(&mut sink)? {
                Some(profile) => profile,
                None => {
                    sink = new()?;
                    self.open(columns)?
                }
            },
        };
        let sink = add_pieces(&mut profile, sink)?;
        Ok((sink, profile.catalog, profile.filter))
    }

    /// Feeds the events that are not in a store straight to `sink`, and returns the rest of the
    /// profile. Returns `None` if alignment changes the timestamps of events that were already fed.
    fn stream(&self, sink: &mut dyn Sink) -> Result<Option<Profile>, Error> {
        let (columns, filter) = (self.with_needs(sink.columns()), Filter::from(&self.selection));
        let mut sinks = (filter.before(sink), Rounds::default());
        let (catalog, files) = match self.aligns {
            true => inputs::read(self, &mut sinks, false)?,
            false => inputs::read(self, &mut sinks.0, false)?,
        };
        let ((_, seen), rounds) = (sinks.0.finish(), sinks.1);
        let mut profile = Profile::new(catalog, files, Spool::new(columns));
        profile.filter = filter;
        profile.has_streamed = seen.has_events;
        profile.note(seen);
        let moves_times = self.aligns && profile.align(rounds)?;
        Ok((!(moves_times && profile.has_streamed)).then_some(profile))
    }

    fn with_needs(&self, columns: Columns) -> Columns {
        let columns = self.selection.with_needs(columns);
        if self.aligns { columns | Rounds::default().columns() } else { columns }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Sink(error) => error,
            error => Self::other(error),
        }
    }
}

/// Feeds all events of the inputs to `sink`, without aligning their clocks.
pub fn read(paths: &[PathBuf], sink: &mut dyn Sink) -> Result<Catalog, Error> {
    Query::new(paths).unaligned().feed(sink).map(|(catalog, _)| catalog)
}
