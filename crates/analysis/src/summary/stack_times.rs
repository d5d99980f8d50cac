//! Time by whole stacks, as a flame graph shows it.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use wavetap_profile::{Catalog, FrameKind, ProcessId, ThreadState};
use wavetap_query::{Error, Filter, Query};

use super::figures::Figures;
use super::{GroupBy, Summarizer};
use crate::host::Source;

/// The time that a flame graph measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// The time of the host's threads, running or blocked.
    Host,
    /// The time of kernels and transfers, by the stack that launched each.
    Gpu,
    /// The GPUs' idle time, by the stack that caused it.
    Idle,
}

/// The time of each stack. A key is the process, then the frames from the outermost, then a leaf in
/// brackets: a thread state, a kernel or a call.
pub type StackTimes = BTreeMap<Vec<Rc<str>>, u64>;

/// Stack times before the stack ids are resolved to frame names.
type Sums<'a> = FxHashMap<(ProcessId, Option<u32>, Option<&'a str>), u64>;

/// The stack times for each of `weights`, from a single scan.
pub fn stack_times<const N: usize>(
    query: &Query,
    weights: [Weight; N],
) -> Result<([StackTimes; N], Catalog, Filter), Error> {
    let by = weights.contains(&Weight::Gpu).then_some(GroupBy::Line);
    let (mut sums, catalog, filter) = query.fold(Summarizer::grouping(by))?;
    let mut work = sums.grouper.take().map(|it| it.by_stack);
    let figures = Figures::new(sums, &catalog, &filter, 0);
    let times = weights.map(|weight| {
        let mut times = Sums::default();
        let mut add = |process, stack, below, time: u64| {
            let sum = times.entry((process, stack, below)).or_default();
            *sum = sum.saturating_add(time);
        };
        match weight {
            Weight::Host => {
                let threads = catalog.processes().filter_map(|(id, _)| figures.sums.threads.of(id));
                for sample in threads.flat_map(|it| &it.threads).flat_map(|it| &it.samples) {
                    let is_plain =
                        matches!(sample.state, ThreadState::Running | ThreadState::Unknown);
                    let state = (!is_plain).then(|| sample.state.word());
                    add(sample.process, sample.stack, state, sample.duration());
                }
            }
            Weight::Gpu => {
                for ((process, stack, kernel), work) in work.take().unwrap_or_default().tallies() {
                    let name = kernel.map_or("transfer", |it| &catalog.names[it]);
                    add(process, stack, Some(name), work.total);
                }
            }
            Weight::Idle => figures.activity.values().for_each(|gpu| {
                gpu.idle.each_part(&catalog, |blame, time| {
                    let below = blame
                        .call
                        .or(blame.range)
                        .map_or(blame.kind.phrase(), |it| &catalog.names[it]);
                    add(blame.process, blame.stack.filter(|_| !blame.is_before), Some(below), time);
                })
            }),
        }
        named(times, &catalog)
    });
    drop(figures);
    Ok((times, catalog, filter))
}

fn named(sums: Sums<'_>, catalog: &Catalog) -> StackTimes {
    let (mut times, mut names) = (StackTimes::new(), FxHashMap::<_, Rc<str>>::default());
    for ((process, stack, below), time) in sums.into_iter().filter(|it| it.1 > 0) {
        let mut path = Vec::from_iter(below.map(|below| format!("[{below}]").into()));
        for frame in catalog.stacks.frames(process, stack) {
            let name = names.entry(frame).or_insert_with(|| match frame.function {
                Some(module) if frame.kind == FrameKind::Module => {
                    format!("nn.Module: {}", &catalog.names[module]).into()
                }
                _ => Source::of(frame, catalog).to_string().into(),
            });
            path.push(name.clone());
        }
        let process = &catalog[process];
        path.push(process.rank.map_or(process.label(), |rank| format!("rank {rank}")).into());
        path.reverse();
        let sum = times.entry(path).or_default();
        *sum = sum.saturating_add(time);
    }
    times
}
