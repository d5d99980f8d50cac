//! The viewer: one page, which a [`Server`] serves and [`write_file`] writes with its data.
//! `docs/viewer.md` describes the views and the routes.
//!
//! The page's sources are in `page/`. It draws the results of `analysis` and computes none.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod baseline;
mod choice;
mod counters;
mod file;
mod flames;
mod isa;
mod kernels;
mod page;
mod routes;
mod server;
mod survey;
mod tracks;
#[cfg(all(test, feature = "ts"))]
#[path = "../tests/support/typescript.rs"]
mod typescript;

use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

use wavetap_analysis::summary::{Flames, GroupBy};
use wavetap_query::Query;

use baseline::Baseline;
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
    baseline: Option<Baseline>,
    flames: OnceLock<Flames>,
    counted: counters::Counted,
    instructions: OnceLock<isa::Instructions>,
}

impl Viewer {
    /// Reads what the first page shows. `note` gets a message if the result cannot be cached.
    pub fn open(query: &Query, by: Option<GroupBy>, note: impl Fn(String)) -> io::Result<Self> {
        let (title, survey) = (title_of(&query.paths), Survey::of(query, by, note)?);
        let mut query = query.clone();
        query.progress = Default::default;
        let (baseline, flames, counted, instructions) = Default::default();
        Ok(Self { title, survey, query, baseline, flames, counted, instructions })
    }

    /// For counters and instructions, which need no common clock.
    fn unaligned(&self) -> Query {
        self.query.clone().unaligned()
    }

    /// Adds a comparison of the runs `old` with the runs `new`, unless `old` is empty.
    pub fn with_diff(self, old: &[Query], new: &[Query]) -> io::Result<Self> {
        Ok(Self { baseline: Baseline::read(old, new)?, ..self })
    }
}

/// Uses only the last component of each path, so that a shared file does not reveal folders.
fn title_of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let names = paths.into_iter().map(|path| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
        path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
    });
    Vec::from_iter(names).join(", ")
}

/// The value in `cell`, or else the result of `make`. A failure is not cached, so the page can
/// retry.
fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> io::Result<T>) -> io::Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
