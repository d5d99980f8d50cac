//! What the host does besides launching, as the user would name it.
//!
//! A task is known by the outermost of the user's lines under which nothing is launched: the line in
//! the loop that calls `load_batch`, and not the many lines within that.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{Catalog, Frame, FrameKind, NameId, ProcessId};

use super::excerpt::Part;
use crate::host::{Blame, IdleKind, Pool};

/// Parts of the names of the files, libraries and ranges that compile or tune GPU code.
const COMPILERS: &str = "_dynamo/convert_frame _inductor/compile_fx triton/compiler triton/testing \
                         jax/_src/compiler libnvrtc libhiprtc libamd_comgr ptxjitcompiler dynamo_timed";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostTask {
    pub line: Option<Frame>,
    /// What that line has called.
    pub callee: Option<NameId>,
    /// Where no stack is known. Then `line` is that of the next call.
    pub range: Option<NameId>,
    pub is_before_line: bool,
    pub kind: IdleKind,
    pub compiles: bool,
}

/// A share of some stretches between calls.
pub struct Portion {
    pub share: f64,
    /// `None` for the way from one launch to the next.
    pub task: Option<HostTask>,
    pub stack: Option<u32>,
}

pub struct HostTasks<'a> {
    catalog: &'a Catalog,
    process: ProcessId,
    /// The user's frames of the calls, from the innermost.
    launching: FxHashSet<Vec<Frame>>,
    /// Each beginning of those from the outermost, with lines and without.
    paths: FxHashSet<Vec<Step>>,
    known: FxHashMap<(u32, bool), Origin>,
}

type Step = (Option<NameId>, Option<u32>);

/// Where in the program a stack is.
#[derive(Clone, Copy, Default)]
struct Origin {
    line: Option<Frame>,
    callee: Option<NameId>,
    /// Whether it is off the way to every call.
    is_apart: bool,
    compiles: bool,
}

fn path(frames: &[Frame], has_lines: bool) -> Vec<Step> {
    frames.iter().rev().map(|frame| (frame.function, frame.line.filter(|_| has_lines))).collect()
}

fn compiles(name: Option<NameId>, catalog: &Catalog) -> bool {
    name.is_some_and(|name| COMPILERS.split(' ').any(|word| catalog.names[name].contains(word)))
}

impl<'a> HostTasks<'a> {
    pub fn new(part: &Part<'_>, catalog: &'a Catalog) -> Self {
        let stacks = FxHashSet::from_iter(
            part.calls.iter().filter_map(|call| part.place(call.place)?.stack),
        );
        let launching = FxHashSet::from_iter(
            stacks.into_iter().map(|it| catalog.stacks.source(part.process, Some(it))),
        );
        let mut paths = FxHashSet::default();
        for whole in
            launching.iter().flat_map(|frames| [true, false].map(|lines| path(frames, lines)))
        {
            paths.extend((1..=whole.len()).map(|length| whole[..length].to_vec()));
        }
        Self { catalog, process: part.process, launching, paths, known: FxHashMap::default() }
    }

    /// The pool leads up to calls from the stack `next`.
    pub fn divide(&mut self, pool: &Pool, next: Option<u32>, is_long: bool) -> Vec<Portion> {
        let kind = if is_long { IdleKind::HostCode } else { IdleKind::Launching };
        let unsampled = Blame {
            process: self.process,
            kind,
            stack: next,
            is_before: is_long,
            call: None,
            range: None,
        };
        let mut blames = Vec::new();
        pool.divide(unsampled, &self.launching, self.catalog, &mut |blame, time| {
            blames.extend((time > 0).then_some((blame, time)))
        });
        let portion = |(blame, time): (Blame, u64)| Portion {
            share: time as f64 / pool.total_ns as f64,
            task: self.task(blame, is_long),
            stack: blame.stack.filter(|_| !blame.is_before),
        };
        blames.into_iter().map(portion).collect()
    }

    fn task(
        &mut self,
        Blame { kind, stack, is_before, range, .. }: Blame,
        is_long: bool,
    ) -> Option<HostTask> {
        (kind != IdleKind::Launching).then_some(())?;
        let origin = stack.map(|stack| self.origin(stack, is_long)).unwrap_or_default();
        // A moment in a function that launches is the cost of launching, even on another line.
        (is_long || origin.is_apart || kind != IdleKind::HostCode).then_some(())?;
        let is_anywhere = matches!(kind, IdleKind::Gil | IdleKind::GarbageCollection);
        let Origin { line, callee, compiles: is_compiler, .. } =
            if is_anywhere { Origin::default() } else { origin };
        Some(HostTask {
            line,
            callee: callee.filter(|_| !is_before),
            range,
            is_before_line: is_before && line.is_some(),
            kind,
            compiles: is_compiler && !is_before || compiles(range, self.catalog),
        })
    }

    fn origin(&mut self, stack: u32, is_long: bool) -> Origin {
        let Self { catalog, process, paths, .. } = self;
        *self.known.entry((stack, is_long)).or_insert_with(|| {
            let own = catalog.stacks.source(*process, Some(stack));
            let first_apart = |has_lines| {
                let path = path(&own, has_lines);
                (1..=path.len()).find(|length| !paths.contains(&path[..*length]))
            };
            let line =
                first_apart(true).map_or(own.first(), |depth| own.get(own.len() - depth)).copied();
            let below = catalog
                .stacks
                .frames(*process, Some(stack))
                .take_while(|frame| Some(*frame) != line);
            let callee = below
                .filter(|frame| frame.kind != FrameKind::Module)
                .filter_map(|frame| frame.function)
                .last();
            let mut frames = catalog.stacks.frames(*process, Some(stack));
            Origin {
                line,
                callee: callee.filter(|_| line.is_some()),
                is_apart: first_apart(false).is_some(),
                compiles: is_long
                    && frames.any(|frame| compiles(frame.file.or(frame.library), catalog)),
            }
        })
    }
}

impl HostTask {
    /// For people: `load_batch`.
    pub fn name(self, catalog: &Catalog) -> String {
        let function = self.line.and_then(|line| line.function).filter(|_| !self.is_before_line);
        let named = self.callee.or(self.range).or(function).map(|name| &catalog.names[name]);
        match (self.kind, named.filter(|name| *name != "<module>")) {
            (IdleKind::Gil, _) => "waiting for Python's GIL",
            (IdleKind::GarbageCollection, _) => "Python's garbage collector",
            _ if self.compiles => "compilation",
            (_, Some(name)) => name,
            _ if self.is_before_line => "the code before this call",
            _ => "host code",
        }
        .to_owned()
    }
}
