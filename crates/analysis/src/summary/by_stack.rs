//! GPU work and idle time by the line, the function or the PyTorch module that caused it.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wavetap_profile::{Batch, Catalog, Event, Frame, FrameKind, NameId, ProcessId, Span};

use super::{Group, GroupBy};
use crate::activity::{Tally, merge_maps, share};
use crate::host::{IdleTime, Source};

/// Work and calls arrive in any order, so both are kept until the scan ends.
#[derive(Default)]
pub struct ByStack(FxHashMap<ProcessId, Held>);

#[derive(Default)]
struct Held {
    /// The correlation id, the kernel and the duration.
    work: Vec<(Option<u64>, Option<NameId>, Option<u64>)>,
    /// The correlation id and the stack of each call.
    stacks: Vec<(u64, u32)>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    work: Tally,
    idle_ns: u64,
}

impl Sums {
    fn merge(&mut self, other: Self) {
        self.work.merge(other.work);
        self.idle_ns = self.idle_ns.saturating_add(other.idle_ns);
    }
}

impl ByStack {
    pub fn add(&mut self, batch: Batch<'_>) {
        let mut add_work = |process, correlation, kernel, span: Option<Span>| {
            self.0.entry(process).or_default().work.push((
                correlation,
                kernel,
                span.map(Span::duration),
            ));
        };
        match batch {
            Batch::Dispatches(rows) => rows
                .iter()
                .for_each(|it| add_work(it.process(), it.correlation, Some(it.kernel), it.span())),
            Batch::Transfers(rows) => {
                rows.iter().for_each(|it| add_work(it.process(), it.correlation, None, it.span()))
            }
            Batch::Calls(rows) => rows.iter().for_each(|call| {
                self.0
                    .entry(call.process)
                    .or_default()
                    .stacks
                    .extend(call.correlation.zip(call.stack))
            }),
            _ => {}
        }
    }

    /// The work's totals by process, launching stack and kernel. The kernel is `None` for
    /// transfers.
    pub fn tallies(self) -> FxHashMap<(ProcessId, Option<u32>, Option<NameId>), Tally> {
        let mut tallies = FxHashMap::<_, Tally>::default();
        for (process, Held { work, mut stacks }) in self.0 {
            stacks.sort_unstable();
            for (correlation, kernel, duration) in work {
                let index =
                    correlation.and_then(|id| stacks.binary_search_by_key(&id, |it| it.0).ok());
                tallies
                    .entry((process, index.map(|it| stacks[it].1), kernel))
                    .or_default()
                    .add_duration(duration);
            }
        }
        tallies
    }

    pub fn merge(&mut self, later: Self) {
        merge_maps(&mut self.0, later.0, |own, later| {
            own.work.extend(later.work);
            own.stacks.extend(later.stacks);
        });
    }

    pub fn finish<'a>(
        self,
        by: GroupBy,
        idle: impl Iterator<Item = &'a IdleTime>,
        catalog: &Catalog,
    ) -> Vec<Group> {
        let mut stacks = FxHashMap::<_, Sums>::default();
        for ((process, stack, _), work) in self.tallies() {
            stacks.entry((process, stack)).or_default().work.merge(work);
        }
        for idle in idle {
            idle.each_part(catalog, |blame, idle_ns| {
                // The stack of the next call did not cause the idle time before it.
                let stack = blame.stack.filter(|_| !blame.is_before);
                stacks
                    .entry((blame.process, stack))
                    .or_default()
                    .merge(Sums { idle_ns, ..Sums::default() });
            });
        }
        // For each group: its own totals, and its totals including callees.
        let (mut groups, mut all) = (BTreeMap::<Option<Frame>, [Sums; 2]>::new(), Tally::default());
        for ((process, stack), sums) in stacks {
            let frames = frames_of(by, process, stack, catalog);
            all.merge(sums.work);
            groups.entry(frames.first().copied()).or_default()[0].merge(sums);
            let distinct = BTreeSet::from_iter(
                frames.iter().copied().map(Some).chain(frames.is_empty().then_some(None)),
            );
            distinct.into_iter().for_each(|frame| groups.entry(frame).or_default()[1].merge(sums));
        }
        let group = |(frame, [own, with_callees]): (Option<Frame>, [Sums; 2])| {
            let source = frame.map(|frame| Source::of(frame, catalog));
            let name = |source: &Source| {
                source
                    .function
                    .clone()
                    .filter(|_| by != GroupBy::Line)
                    .unwrap_or_else(|| source.place())
            };
            Group {
                name: source.as_ref().map(name),
                source: source.filter(|_| by != GroupBy::Module),
                idle_ns: Some(own.idle_ns),
                total_with_callees_ns: with_callees.work.total(),
                idle_with_callees_ns: Some(with_callees.idle_ns),
                share: share(own.work.total(), all.total()),
                ..Group::of(own.work)
            }
        };
        groups.into_iter().map(group).collect()
    }
}

/// The frames that a stack counts towards, innermost first. Fields that do not identify the group
/// are cleared.
fn frames_of(by: GroupBy, process: ProcessId, stack: Option<u32>, catalog: &Catalog) -> Vec<Frame> {
    if by == GroupBy::Module {
        return catalog
            .stacks
            .frames(process, stack)
            .filter(|it| it.kind == FrameKind::Module)
            .collect();
    }
    let grouped = |frame: Frame| Frame {
        kind: FrameKind::default(),
        line: frame.line.filter(|_| by == GroupBy::Line),
        ..frame
    };
    catalog.stacks.source(process, stack).into_iter().map(grouped).collect()
}
