//! The one shape of all formats.

use std::io;

use super::{Import, Input};

/// A kind of file that another tool writes.
pub struct Format {
    /// Whether a file is of this format, by its content. It is asked of every file of a folder,
    /// so it looks at [`Input::head`] before anything that costs more.
    pub recognise: fn(&Input) -> Option<Claim>,
    /// Adds all that the file holds. What was added before a [`Stop`] is kept.
    pub read: fn(&Input, &mut Import<'_, '_>) -> Result<(), Stop>,
}

/// What a format says of a file before it is read.
///
/// Files in one folder with the same `tool` and `run` are one run. They are read from the richest
/// down, and each adds only the kinds of event that those before it did not give.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The tool that wrote it, without a version: `rocprof`, `rocprofv3`, `PyTorch`.
    pub tool: &'static str,
    /// The part of its name that the files of its run share, usually [`Input::stem`].
    pub run: String,
    /// What it may hold.
    pub holds: Holds,
    /// How much it says of each event.
    pub richness: Richness,
}

impl Claim {
    /// A file that holds all that was recorded of the run that its name stands for.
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
    /// All that were recorded. Once such a file has given kernels, its run needs no other.
    Everything,
    /// Calls or ranges, perhaps of one library only.
    HostEvents,
    /// Kernels.
    Kernels,
    /// Copies and fills.
    Transfers,
    /// Kernels, copies and fills.
    Work,
    /// A thread trace, raw or decoded, or PC samples.
    Instructions,
    /// Something else.
    Other,
}

/// How much a file says of each event, from the least up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Richness {
    /// Totals by name, and no events.
    Totals,
    /// Kernels as a by-product of counting, perhaps only some and without times.
    Counters,
    /// A timeline that was merged from others, which are read first if they are there.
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
    /// It is cut or corrupt. This becomes a finding, or an error if nothing else could be read.
    Damaged(String),
    /// It is past one of the [`limits`](super::limits). This is an error.
    PastLimit(String),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Damaged(format!("({error})"))
    }
}
