//! The viewer: one page, which a [`Server`] serves and [`write_file`] writes with its data.
//! `docs/viewer.md` describes the views and the routes.
//!
//! The page's sources are in `page/`. It draws the results of `analysis` and computes none.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod counters;
mod file;
mod isa;
mod page;
mod routes;
mod server;
mod survey;

use std::io;
use std::sync::OnceLock;

use wavetap_analysis::diff::Diff;
use wavetap_analysis::filter::Filter;
use wavetap_profile::{Catalog, Sink};

pub use file::{Contents, write_file};
pub use server::Server;
pub use survey::{Survey, Surveyor};

/// Feeds the profile to a sink again, through the filter of the command line.
pub type Scan = Box<dyn Fn(&mut dyn Sink) -> io::Result<Catalog> + Send + Sync>;

/// A profile that is open for viewing.
pub struct Viewer {
    title: String,
    survey: Survey,
    filter: Filter,
    scan: Scan,
    diff: Option<Diff>,
    counted: counters::Counted,
    instructions: OnceLock<isa::Instructions>,
}

impl Viewer {
    /// `scan` is called for the views that `survey` does not cover, when they are first opened.
    pub fn new(title: String, survey: Survey, filter: Filter, scan: Scan) -> Self {
        let (counted, instructions) = Default::default();
        Self { title, survey, filter, scan, diff: None, counted, instructions }
    }

    /// The same, with what changed since another profile.
    pub fn with_diff(self, diff: Option<Diff>) -> Self {
        Self { diff, ..self }
    }
}

/// What `cell` holds, or else what `make` gives. A failure is not kept, so the page can ask again.
fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> io::Result<T>) -> io::Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
