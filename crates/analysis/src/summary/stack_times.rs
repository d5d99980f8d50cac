//! Time by whole stacks, as a flame graph shows it.

use std::collections::BTreeMap;

use wavetap_profile::{Catalog, ProcessId, ThreadState};
use wavetap_query::{Error, Filter, Query};

use super::figures::Figures;
use super::{GroupBy, Summarizer};

/// Which time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// That of the host's threads, running or blocked.
    Host,
    /// That of the kernels and transfers, by the stack that launched each.
    Gpu,
    /// The GPUs' idle time, by the stack that caused it.
    Idle,
}

/// The time of each stack of each process, with a word for what lies below its innermost frame: a
/// state, a kernel or a call.
pub type StackTimes = BTreeMap<(ProcessId, Option<u32>, Option<String>), u64>;

/// The times in what `query` asks for.
pub fn stack_times(query: &Query, weight: Weight) -> Result<(StackTimes, Catalog, Filter), Error> {
    let by = (weight == Weight::Gpu).then_some(GroupBy::Line);
    let (mut sums, catalog, filter) = query.fold(Summarizer::grouping(by))?;
    let (work, mut times) = (sums.grouper.take().map(|it| it.by_stack), StackTimes::new());
    let mut add = |process, stack, below: Option<&str>, time: u64| {
        let sum = times.entry((process, stack, below.map(str::to_owned))).or_default();
        *sum = sum.saturating_add(time);
    };
    let figures = Figures::new(sums, &catalog, &filter, 0);
    match weight {
        Weight::Host => {
            let threads = catalog.processes().filter_map(|(id, _)| figures.sums.threads.of(id));
            for sample in threads.flat_map(|it| &it.threads).flat_map(|thread| &thread.samples) {
                let is_plain = matches!(sample.state, ThreadState::Running | ThreadState::Unknown);
                add(
                    sample.process,
                    sample.stack,
                    (!is_plain).then(|| sample.state.word()),
                    sample.duration(),
                );
            }
        }
        Weight::Gpu => {
            for ((process, stack, kernel), work) in work.unwrap_or_default().tallies() {
                add(
                    process,
                    stack,
                    Some(kernel.map_or("transfer", |it| &catalog.names[it])),
                    work.total,
                );
            }
        }
        Weight::Idle => figures.activity.values().for_each(|gpu| {
            gpu.idle.each_part(&catalog, |blame, time| {
                let below =
                    blame.call.or(blame.range).map_or(blame.kind.phrase(), |it| &catalog.names[it]);
                add(blame.process, blame.stack.filter(|_| !blame.is_before), Some(below), time);
            })
        }),
    }
    drop(figures);
    Ok((times, catalog, filter))
}
