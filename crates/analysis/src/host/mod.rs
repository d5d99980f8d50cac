//! The host side: what kept the GPUs waiting, and the cost of Python's GIL and garbage collector.
//!
//! The fields are the keys of `idle` and `python` in the JSON of `wavetap report`.

mod attribution;
mod causes;
mod compilers;
mod pool;
mod python;
#[cfg(test)]
mod tests;
mod threads;

use serde::{Deserialize, Serialize};
use wavetap_profile::{Catalog, Frame};

pub(crate) use attribution::{Attribution, CLOCK_SLACK_NS, IdleTime, SHORT_CALL_NS};
pub(crate) use causes::Causes;
pub(crate) use compilers::compiles;
pub(crate) use pool::{Blame, Pool};
pub(crate) use python::summarize as summarize_python;
pub(crate) use threads::{CallOrigin, Process, Purpose, Threads};

/// A place in the program.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "HostSource"))]
pub struct Source {
    pub file: Option<String>,
    /// In a PyTorch trace, this is the first line of the function.
    pub line: Option<u32>,
    pub function: Option<String>,
    /// The program or library, for native code.
    pub library: Option<String>,
}

impl Source {
    pub fn of(frame: Frame, catalog: &Catalog) -> Self {
        let [file, function, library] = [frame.file, frame.function, frame.library]
            .map(|name| name.map(|name| catalog.names[name].to_owned()));
        Self { file, line: frame.line, function, library }
    }

    /// `train.py:12`, or the library if the file is unknown.
    pub fn place(&self) -> String {
        let file = self.file.as_deref().map(|path| path.rsplit('/').next().unwrap_or(path));
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}", file.or(self.library.as_deref()).unwrap_or("?"))
    }
}

/// `step (train.py:12)`
impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.function.as_deref().filter(|function| *function != "<module>") {
            Some(function) if self.file.is_none() && self.library.is_none() => {
                f.write_str(function)
            }
            Some(function) => write!(f, "{function} ({})", self.place()),
            None => f.write_str(&self.place()),
        }
    }
}

/// The time in which GPUs waited between two pieces of work.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Idle {
    /// Summed over all GPUs.
    pub total_ns: u64,
    /// The number of idle gaps.
    pub gaps: u64,
    /// False if a finding says that GPU work is missing, since that work may have run in the gaps.
    pub reliable: bool,
    /// Sorted by time, longest first. They add up to `total_ns`.
    pub causes: Vec<IdleCause>,
}

/// A part of the idle time, and what the launching thread was doing during it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct IdleCause {
    pub kind: IdleKind,
    pub idle_ns: u64,
    /// The share of all idle time, from 0 to 1.
    pub share: Option<f64>,
    /// The function of a GPU runtime or of MPI that the thread was in.
    pub call: Option<String>,
    /// The innermost line of the user's own code.
    pub source: Option<Source>,
    /// The user's lines that led to `source`, innermost first.
    pub callers: Vec<Source>,
    /// Whether no stack was sampled, so that `source` is the line of the next call.
    pub is_before_source: bool,
    /// The function called from `source` that took more than half of the time.
    pub callee: Option<String>,
    /// The innermost range or operator, if no stack is known.
    pub range: Option<String>,
}

/// Why a GPU was idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum IdleKind {
    /// The host ran the program's own code.
    HostCode,
    /// The host was launching work, or was briefly in a framework between two launches.
    Launching,
    /// The host was in another GPU runtime call.
    RuntimeCall,
    /// The host was in an MPI call.
    Mpi,
    /// The host slept, or waited for a file, a lock or another thread.
    Blocked,
    /// The host waited for Python's global interpreter lock.
    Gil,
    /// The host ran Python's garbage collector.
    GarbageCollection,
    /// The work was already launched, and was on its way to the GPU or waiting for other work.
    Queued,
    /// The call that launched the work is not in the profile.
    Unknown,
}

impl IdleKind {
    /// What the host was doing, as shown in reports.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::HostCode => "running",
            Self::Launching => "launching",
            Self::RuntimeCall | Self::Mpi => "in a call",
            Self::Blocked => "blocked",
            Self::Gil => "waiting for the GIL",
            Self::GarbageCollection => "collecting garbage",
            Self::Queued => "ahead of the GPU",
            Self::Unknown => "not recorded",
        }
    }
}

impl IdleCause {
    /// What the host was doing, as shown in reports: `in hipMalloc`, or the phrase of its kind.
    pub fn activity(&self) -> String {
        self.call.as_ref().map_or(self.kind.phrase().to_owned(), |call| format!("in {call}"))
    }

    /// Up to `most` locations as shown in reports: `at pack (halo.cpp:8)`, `from main
    /// (halo.cpp:15)`, and so on.
    pub fn places(&self, most: usize) -> Vec<String> {
        let word = if self.is_before_source { "before" } else { "at" };
        let first = self.source.iter().map(|source| format!("{word} {source}"));
        let range = self.range.iter().map(|range| format!("in {range}"));
        first
            .chain(self.callers.iter().map(|it| format!("from {it}")))
            .chain(range)
            .take(most)
            .collect()
    }
}

/// GIL and garbage collector times, from the thread samples.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Python {
    /// The threads that ran Python, sorted by how long they held the GIL, longest first.
    pub threads: Vec<PythonThread>,
    /// The time spent in the garbage collector.
    pub collection_ns: u64,
    /// The number of garbage collector pauses that were sampled.
    pub collections: u64,
    pub longest_collection_ns: u64,
}

/// One thread's use of Python's global interpreter lock (GIL).
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct PythonThread {
    /// The key of the thread's process.
    pub process: String,
    /// The operating system's thread id.
    pub thread: u32,
    /// The time that the thread's samples cover.
    pub sampled_ns: u64,
    pub gil_held_ns: u64,
    pub gil_wait_ns: u64,
    /// The line in the user's code at which the thread held the GIL longest.
    pub source: Option<Source>,
}
