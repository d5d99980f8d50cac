//! Names what the host does besides launching, in terms of the user's code.
//!
//! A task is identified by the outermost user line under which nothing is launched: the line in the
//! loop that calls `load_batch`, and not the many lines inside `load_batch`.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{Catalog, Frame, FrameKind, NameId, ProcessId};

use super::excerpt::Part;
use crate::host::{Blame, IdleKind, Pool, compiles};
use crate::summary::pattern;

/// The most user frames that distinguish tasks. Deeper stacks are assumed to be recursion.
const DEEPEST: usize = 64;
/// Framework code that takes up to this long between two calls counts as launch overhead.
const OVERHEAD_NS: f64 = 1e6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostTask {
    pub line: Option<Frame>,
    /// The function that `line` called.
    pub callee: Option<NameId>,
    /// The enclosing range, if no stack was sampled. `line` is then the line of the next call.
    pub range: Option<NameId>,
    pub is_before_line: bool,
    /// Whether nothing is launched under `line`.
    pub is_apart: bool,
    pub kind: IdleKind,
    pub compiles: bool,
}

/// A share of the pooled time between calls.
pub struct Portion {
    pub share: f64,
    /// `None` for the overhead between two launches.
    pub task: Option<HostTask>,
    pub stack: Option<u32>,
}

pub struct HostTasks<'a> {
    catalog: &'a Catalog,
    process: ProcessId,
    /// The user frames of each call's stack, innermost first.
    launching: FxHashSet<Vec<Frame>>,
    /// Every prefix of those stacks, outermost frame first, both with and without line numbers.
    paths: FxHashSet<Vec<Step>>,
    /// The functions that user lines call on the way to a launch, and the ranges around launches.
    launchers: FxHashSet<NameId>,
    has_operators: bool,
    /// Whether functions were traced rather than sampled. A frame's line is then its function's
    /// first.
    is_traced: bool,
    known: FxHashMap<(u32, bool), Origin>,
}

type Step = (Option<NameId>, Option<u32>);

/// Where in the program a stack is.
#[derive(Clone, Copy, Default)]
struct Origin {
    line: Option<Frame>,
    callee: Option<NameId>,
    /// Whether the stack is off the path to every call, compared by lines and compared by
    /// functions.
    is_apart: [bool; 2],
    compiles: bool,
}

fn path(frames: &[Frame], has_lines: bool) -> Vec<Step> {
    frames
        .iter()
        .rev()
        .take(DEEPEST)
        .map(|frame| (frame.function, frame.line.filter(|_| has_lines)))
        .collect()
}

/// The range's name, with `N` in place of its number.
pub fn range_name(range: NameId, catalog: &Catalog) -> String {
    pattern(&catalog.names[range]).unwrap_or_else(|| catalog.names[range].to_owned())
}

/// The function that `line` called. For a Python line, native library symbols are skipped, because
/// they mean nothing to its author.
fn callee(frames: impl Iterator<Item = Frame>, line: Option<Frame>) -> Option<NameId> {
    let line = line?;
    let is_known = |it: &Frame| {
        it.kind != FrameKind::Module && (line.kind != FrameKind::Python || it.library.is_none())
    };
    frames
        .take_while(|frame| *frame != line)
        .filter(is_known)
        .filter_map(|frame| frame.function)
        .last()
}

impl<'a> HostTasks<'a> {
    pub fn new(part: &Part<'_>, catalog: &'a Catalog) -> Self {
        let (mut stacks, mut launchers) = (FxHashSet::default(), FxHashSet::default());
        for (host, call) in
            part.host.iter().flat_map(|host| part.calls.iter().map(move |call| (host, call)))
        {
            stacks.extend(host.places[call.place as usize].stack);
            let ranges = &host.threads[call.thread as usize].ranges;
            let around =
                ranges.get(ranges.partition_point(|(span, _)| span.end <= call.span.start));
            launchers.extend(
                around.filter(|(span, _)| span.start <= call.span.start).map(|(_, name)| *name),
            );
        }
        let (mut launching, mut paths) = (FxHashSet::default(), FxHashSet::default());
        for stack in stacks.into_iter().map(Some) {
            let own = catalog.stacks.source(part.process, stack);
            launchers
                .extend(callee(catalog.stacks.frames(part.process, stack), own.first().copied()));
            launching.insert(own);
        }
        for whole in
            launching.iter().flat_map(|frames| [true, false].map(|lines| path(frames, lines)))
        {
            paths.extend((1..=whole.len()).map(|length| whole[..length].to_vec()));
        }
        let threads = part.host.iter().flat_map(|host| &host.threads);
        let is_traced = threads.flat_map(|thread| &thread.samples).all(|it| it.samples.is_none());
        let has_operators = part.sites.iter().any(|(_, site)| site.caller.operator.is_some());
        Self {
            catalog,
            process: part.process,
            launching,
            paths,
            launchers,
            has_operators,
            is_traced,
            known: FxHashMap::default(),
        }
    }

    /// Divides a pool into tasks. Its intervals last about `each_ns`, and lead up to calls from the
    /// stack `next`.
    pub fn divide(
        &mut self,
        pool: &Pool,
        next: Option<u32>,
        is_long: bool,
        each_ns: f64,
    ) -> Vec<Portion> {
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
            blames.extend((time > 0).then_some((blame, time as f64 / pool.total_ns as f64)));
        });
        let portion = |(blame, share): (Blame, f64)| Portion {
            share,
            task: self.task(blame, is_long),
            stack: blame.stack.filter(|_| !blame.is_before),
        };
        let mut portions = Vec::from_iter(blames.into_iter().map(portion));
        let is_overhead =
            |portion: &&mut Portion| portion.task.is_some_and(|task| self.is_on_the_way(task));
        let overhead = Vec::from_iter(portions.iter_mut().filter(is_overhead));
        if overhead.iter().map(|portion| portion.share).sum::<f64>() * each_ns < OVERHEAD_NS {
            overhead.into_iter().for_each(|portion| portion.task = None);
        }
        portions
    }

    /// Whether the task is in a framework function or range that launches work.
    fn is_on_the_way(&self, task: HostTask) -> bool {
        let launches = match (task.callee, task.range) {
            (Some(callee), _) => self.launchers.contains(&callee),
            (None, range) => {
                self.has_operators && range.is_none_or(|range| self.launchers.contains(&range))
            }
        };
        // In `backward`, a thread blocks only to hand over to PyTorch's autograd thread and back.
        let hands_over = task.kind == IdleKind::Blocked
            && task.callee.is_some_and(|callee| self.catalog.names[callee].ends_with("backward"));
        launches
            && (task.kind == IdleKind::HostCode || hands_over)
            && !task.is_apart
            && !task.compiles
    }

    fn task(
        &mut self,
        Blame { kind, stack, is_before, range, .. }: Blame,
        is_long: bool,
    ) -> Option<HostTask> {
        (kind != IdleKind::Launching).then_some(())?;
        let origin = stack.map(|stack| self.origin(stack, is_long)).unwrap_or_default();
        // A short interval in a function that launches counts as launch overhead, even on another
        // line.
        (is_long || origin.is_apart[1] || kind != IdleKind::HostCode).then_some(())?;
        let is_anywhere = matches!(kind, IdleKind::Gil | IdleKind::GarbageCollection);
        let origin = if is_anywhere { Origin::default() } else { origin };
        Some(HostTask {
            line: origin.line,
            callee: origin.callee.filter(|_| !is_before),
            range,
            is_before_line: is_before && origin.line.is_some(),
            is_apart: origin.is_apart[0],
            kind,
            compiles: origin.compiles && !is_before || compiles(range, self.catalog),
        })
    }

    fn origin(&mut self, stack: u32, is_long: bool) -> Origin {
        let Self { catalog, process, paths, is_traced, .. } = self;
        *self.known.entry((stack, is_long)).or_insert_with(|| {
            let (own, frames) = (catalog.stacks.source(*process, Some(stack)), || {
                catalog.stacks.frames(*process, Some(stack))
            });
            let [by_line, by_function] = [true, false].map(|has_lines| {
                let path = path(&own, has_lines);
                (1..=path.len()).find(|length| !paths.contains(&path[..*length]))
            });
            // A traced function is attributed to its caller's frame.
            let is_new_function = *is_traced && by_line.is_some_and(|depth| depth > 1);
            let depth = by_line.map_or(own.len(), |depth| depth - usize::from(is_new_function));
            let line = own.get(own.len() - depth).copied();
            Origin {
                line,
                callee: if is_new_function {
                    own[own.len() - depth - 1].function
                } else {
                    callee(frames(), line)
                },
                is_apart: [by_line.is_some() && !is_new_function, by_function.is_some()],
                compiles: is_long
                    && frames().any(|frame| compiles(frame.file.or(frame.library), catalog)),
            }
        })
    }
}

/// Merges the tasks of a line that launches nothing into the task with the most time. Also merges
/// ranges whose names differ only in a number. Each item of `stretches` has its total duration.
pub fn join_tasks(mut stretches: Vec<(&mut [Portion], u64)>, catalog: &Catalog) {
    let (mut patterns, portions) =
        (FxHashMap::default(), stretches.iter_mut().flat_map(|(it, _)| it.iter_mut()));
    for range in portions.filter_map(|portion| portion.task.as_mut()?.range.as_mut()) {
        *range = *patterns.entry(range_name(*range, catalog)).or_insert(*range);
    }
    let mut lines = FxHashMap::<_, BTreeMap<_, f64>>::default();
    for (portions, ns) in &stretches {
        for (task, share) in
            portions.iter().filter_map(|it| Some((it.task.filter(|task| task.is_apart)?, it.share)))
        {
            *lines.entry((task.line, task.compiles)).or_default().entry(task).or_default() +=
                share * *ns as f64;
        }
    }
    let greatest = |tasks: BTreeMap<HostTask, f64>| {
        Some(tasks.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?.0)
    };
    let lines =
        FxHashMap::from_iter(lines.into_iter().map(|(line, tasks)| (line, greatest(tasks))));
    for portion in stretches.iter_mut().flat_map(|(portions, _)| portions.iter_mut()) {
        if let Some(task) = portion.task.filter(|task| task.is_apart) {
            portion.task = lines[&(task.line, task.compiles)];
        }
    }
}

impl HostTask {
    /// The name shown in reports, such as `load_batch`.
    pub fn name(self, catalog: &Catalog) -> String {
        let range = self.range.map(|range| range_name(range, catalog));
        match (self.kind, self.callee.map(|name| &catalog.names[name]).or(range.as_deref())) {
            (IdleKind::Gil, _) => "waiting for Python's GIL",
            (IdleKind::GarbageCollection, _) => "Python's garbage collector",
            _ if self.compiles => "compilation",
            (_, Some(name)) => name,
            _ if self.is_before_line => "the code before this call",
            _ => "program code",
        }
        .to_owned()
    }
}
