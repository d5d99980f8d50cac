//! The viewer: one page, which a [`Server`] serves and [`write_file`] writes with its data.
//! `docs/viewer.md` describes the views and the routes.
//!
//! The page's sources are in `page/`. It draws the results of `analysis` and computes none.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod counters;
mod file;
mod isa;
mod kernels;
mod page;
mod routes;
mod server;
mod survey;

use std::io;
use std::sync::OnceLock;

use wavetap_analysis::diff::Diff;
use wavetap_analysis::summary::GroupBy;
use wavetap_query::Query;

pub use file::{Contents, write_file};
pub use server::Server;
use survey::Survey;
pub use survey::write_caches;

/// A profile that is open for viewing.
pub struct Viewer {
    title: String,
    survey: Survey,
    /// For the views that `survey` does not cover, when they are first opened.
    query: Query,
    diff: Option<Diff>,
    counted: counters::Counted,
    instructions: OnceLock<isa::Instructions>,
}

impl Viewer {
    /// Reads what the first page shows. `note` is told if that cannot be kept for the next time.
    pub fn open(query: &Query, by: Option<GroupBy>, note: impl Fn(String)) -> io::Result<Self> {
        // Only the last names: a file is sent to others, who need not learn the user's folders.
        let names = query.paths.iter().map(|path| {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
        });
        let (title, survey) = (Vec::from_iter(names).join(", "), Survey::of(query, by, note)?);
        let mut query = query.clone().unaligned();
        query.progress = Default::default;
        let (counted, instructions) = Default::default();
        Ok(Self { title, survey, query, diff: None, counted, instructions })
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
