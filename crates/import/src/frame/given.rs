//! Tracks the events that earlier files supplied, so that an event in several files counts once.

use std::path::PathBuf;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{NameId, ProcessId, Span};

use super::agree;

/// The kinds of event, each of which a run may keep in a file of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Kernel,
    Transfer,
    Call,
    Range,
    ThreadSample,
    Message,
}

impl Kind {
    pub const COUNT: usize = Self::Message as usize + 1;
}

/// A summary of the events that one file supplied.
#[derive(Clone, Default)]
pub struct Given {
    pub path: PathBuf,
    /// For each kind, the range of start times. The range is empty if no event had a timestamp.
    starts: [Option<Span>; Kind::COUNT],
    /// The API functions seen. They are tracked by name because each library may have its own file.
    functions: FxHashSet<NameId>,
}

const ALWAYS: Span = Span { start: i64::MIN, end: i64::MAX };
const NEVER: Span = Span { start: i64::MAX, end: i64::MIN };

impl Given {
    pub fn new(path: PathBuf) -> Self {
        Self { path, ..Self::default() }
    }

    pub fn add(&mut self, kind: Kind, span: Option<Span>) {
        let starts = self.starts[kind as usize].get_or_insert(NEVER);
        if let Some(Span { start, .. }) = span {
            *starts = starts.hull(Span { start, end: start });
        }
    }

    /// Returns whether this is the first call of the function.
    pub fn add_function(&mut self, name: NameId) -> bool {
        self.functions.insert(name)
    }

    /// Whether this file has already supplied an event of this kind, function and time.
    pub fn covers(&self, kind: Kind, function: Option<NameId>, span: Option<Span>) -> bool {
        self.starts[kind as usize].is_some_and(|starts| {
            span.is_none_or(|span| (starts.start..=starts.end).contains(&span.start))
        }) && function.is_none_or(|name| self.functions.contains(&name))
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.starts[kind as usize].is_some()
    }

    /// Whether no other file of the run can add an event of this kind.
    pub fn has_all(&self, kind: Kind) -> bool {
        self.starts[kind as usize] == Some(ALWAYS)
    }

    /// The range of start times over all kinds of event.
    pub fn starts(&self) -> Option<Span> {
        self.starts.into_iter().flatten().filter(|starts| *starts != NEVER).reduce(Span::hull)
    }

    pub fn is_empty(&self) -> bool {
        self.starts == [None; Kind::COUNT]
    }

    /// Marks a file that was read to its end: the run has no more events of the kinds it supplied.
    pub fn whole(self) -> Self {
        Self { starts: self.starts.map(|starts| starts.map(|_| ALWAYS)), ..self }
    }
}

/// The process and GPU of an event, as far as its file says.
#[derive(Clone, Copy)]
pub struct Owner {
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    /// The file's number for the GPU.
    pub device: Option<u32>,
}

/// The events that one file supplied for one process.
pub struct Source {
    pub process: ProcessId,
    pub of_process: Given,
    /// For comparison with a file that does not tell processes apart.
    pub of_file: Rc<Given>,
}

/// One of the first events of a process in a file.
pub struct Sample {
    pub kind: Kind,
    pub span: Span,
    pub owner: Owner,
}

/// The first events of every process in every file. They identify copied, renamed and merged files.
#[derive(Default)]
pub struct Samples {
    events: FxHashMap<(Kind, i64, i64), Vec<(Owner, usize)>>,
    sources: Vec<Rc<Source>>,
}

impl Samples {
    /// How many events of each kind are kept. One is not enough, since formats order events
    /// differently.
    pub const KEPT: usize = 256;

    pub fn add(&mut self, source: Source, samples: Vec<Sample>) {
        for Sample { kind, span, owner } in samples {
            let known = self.events.entry((kind, span.start, span.end)).or_default();
            known.push((owner, self.sources.len()));
        }
        self.sources.push(Rc::new(source));
    }

    /// Finds an earlier source that has an event with exactly the same start and end.
    pub fn source_of(&self, &Sample { kind, span, owner }: &Sample) -> Option<Rc<Source>> {
        let is_same = |other: &Owner| {
            agree(&owner.pid, &other.pid)
                && agree(&owner.rank, &other.rank)
                && agree(&owner.device, &other.device)
        };
        let events = self.events.get(&(kind, span.start, span.end))?;
        events
            .iter()
            .find(|(other, _)| is_same(other))
            .map(|(_, index)| self.sources[*index].clone())
    }

    pub fn sources_of(&self, process: ProcessId) -> impl Iterator<Item = Rc<Source>> {
        self.sources.iter().filter(move |source| source.process == process).cloned()
    }
}
