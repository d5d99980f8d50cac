//! The host's side: what kept the GPUs waiting, and what Python's lock and collector took.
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
    /// The source file.
    pub file: Option<String>,
    /// The line. From a trace of PyTorch's it is the function's first.
    pub line: Option<u32>,
    /// The function.
    pub function: Option<String>,
    /// The program or library, for native code.
    pub library: Option<String>,
}

impl Source {
    /// That of a frame.
    pub fn of(frame: Frame, catalog: &Catalog) -> Self {
        let [file, function, library] = [frame.file, frame.function, frame.library]
            .map(|name| name.map(|name| catalog.names[name].to_owned()));
        Self { file, line: frame.line, function, library }
    }

    /// `train.py:12`, or failing that the library.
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
    /// Its sum over the GPUs.
    pub total_ns: u64,
    /// How many gaps it is in.
    pub gaps: u64,
    /// False if a finding says that work is missing, which may have run in that time.
    pub reliable: bool,
    /// By falling time. They add up to the total.
    pub causes: Vec<IdleCause>,
}

/// Some idle time, and what the thread that ended it was doing meanwhile.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct IdleCause {
    /// What it was doing.
    pub kind: IdleKind,
    /// The time.
    pub idle_ns: u64,
    /// Its part of all idle time, from 0 to 1.
    pub share: Option<f64>,
    /// The function of a GPU runtime or of MPI that the thread was in.
    pub call: Option<String>,
    /// The innermost line of the user's own code.
    pub source: Option<Source>,
    /// The user's lines through which that was reached, from the innermost.
    pub callers: Vec<Source>,
    /// Whether no stack of that time is known, and `source` is that of the call which followed.
    pub is_before_source: bool,
    /// The function that `source` had called for half of the time or more.
    pub callee: Option<String>,
    /// Where no stack is known, the innermost range or operator.
    pub range: Option<String>,
}

/// Why a GPU was idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum IdleKind {
    /// The host ran code of the program.
    HostCode,
    /// It launched work, or spent a moment in a framework between two launches.
    Launching,
    /// It was in another call of a GPU runtime.
    RuntimeCall,
    /// It was in a call of MPI.
    Mpi,
    /// It slept, or waited for a file, a lock or another thread.
    Blocked,
    /// It waited for Python's global interpreter lock.
    Gil,
    /// It ran Python's garbage collector.
    GarbageCollection,
    /// The work had been launched, and was on its way or waited for other work.
    Queued,
    /// The call that launched the work is not in the profile.
    Unknown,
}

impl IdleKind {
    /// What the host was doing, for people.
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
    /// Its kind or its call, for people.
    pub fn activity(&self) -> String {
        self.call.as_ref().map_or(self.kind.phrase().to_owned(), |call| format!("in {call}"))
    }

    /// Where it was, for people: `at pack (halo.cpp:8)`, `from main (halo.cpp:15)`, and so on for up to
    /// `most` lines.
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

/// What the samples say of Python.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Python {
    /// The threads that ran Python, by the falling time for which they held its global lock.
    pub threads: Vec<PythonThread>,
    /// The time of its garbage collector.
    pub collection_ns: u64,
    /// In how many pauses that was sampled.
    pub collections: u64,
    /// The longest of those.
    pub longest_collection_ns: u64,
}

/// A thread and Python's global interpreter lock.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct PythonThread {
    /// The key of its process.
    pub process: String,
    /// The kernel's id for it.
    pub thread: u32,
    /// How long it was sampled.
    pub sampled_ns: u64,
    /// How long it held the lock.
    pub gil_held_ns: u64,
    /// How long it waited for the lock.
    pub gil_wait_ns: u64,
    /// The user's line in which it held the lock longest.
    pub source: Option<Source>,
}
