//! The interface that every importer implements.

use std::io;

use super::{Import, Input};

/// A kind of file that another tool writes.
pub struct Format {
    /// Decides from a file's content whether it has this format. It is called for every file in a
    /// folder, so it should check [`Input::head`] before doing anything more expensive.
    pub recognise: fn(&Input) -> Option<Claim>,
    /// Adds all that the file holds. What was added before a [`Stop`] is kept.
    pub read: fn(&Input, &mut Import<'_, '_>) -> Result<(), Stop>,
}

/// What an importer knows about a file before reading it.
///
/// Files in one folder with the same `tool` and `run` form one run. They are read from the most
/// detailed to the least, and each adds only the kinds of event that earlier files lacked.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The tool that wrote it, without a version: `rocprof`, `rocprofv3`, `PyTorch`.
    pub tool: &'static str,
    /// The part of the file name that all files of the run share, usually [`Input::stem`].
    pub run: String,
    pub holds: Holds,
    pub richness: Richness,
}

impl Claim {
    /// Claims a file that holds a whole run. The run is named after the file.
    pub fn whole_run(tool: &'static str, input: &Input, richness: Richness) -> Self {
        let stem = input.stem();
        // rocprofv3 writes `PREFIX_results.db` beside `PREFIX_kernel_trace.csv`.
        let prefix = stem.strip_suffix("_results").filter(|_| tool == "rocprofv3");
        Self { tool, run: prefix.unwrap_or(stem).to_owned(), holds: Holds::Everything, richness }
    }
}

/// The kinds of event that a file may hold. Equally rich files of a run are read in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    /// Every recorded kind. Once such a file has supplied kernels, its run needs no other file.
    Everything,
    /// Calls or ranges, perhaps of one library only.
    HostEvents,
    Kernels,
    Transfers,
    Work,
    /// A thread trace, raw or decoded, or PC samples.
    Instructions,
    Other,
}

/// How much detail a file has about each event, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Richness {
    /// Totals by name, and no events.
    Totals,
    /// Kernels as a by-product of counter collection, perhaps incomplete and without timestamps.
    Counters,
    /// A timeline merged from other files. Those files are read first if they are present.
    Merged,
    /// Events as a viewer needs them: a Chrome or Perfetto trace.
    Timeline,
    /// A table with a row for each event.
    Table,
    /// The tool's own records, from which it makes its other files.
    Records,
}

/// Why a file was not read to its end. Each text says where and why, without the file's name:
/// `at byte 512: a string does not end`.
#[derive(Debug)]
pub enum Stop {
    /// The file is truncated or corrupt. This becomes a finding, or an error if nothing else could
    /// be read.
    Damaged(String),
    /// The file exceeds one of the [`limits`](super::limits). This is an error.
    PastLimit(String),
    /// The file may be intact, but cannot be read here. This too becomes a finding, or an error.
    Unsupported(String),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Damaged(format!("({error})"))
    }
}
