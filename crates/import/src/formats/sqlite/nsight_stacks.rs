//! The call chains of Nsight Systems, and its samples of threads.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::{Frame, MOST_FRAMES, ProcessId, Span, ThreadSample, ThreadState};

use super::cell::Cell;
use super::database::Database;
use super::strings::Strings;
use crate::frame::Import;
use crate::stack_frames;

/// The default sampling period, for a file with too few samples to measure it.
const USUAL_PERIOD_NS: u64 = 1_000_000;

/// The frames of each chain in one table, each with its depth.
pub struct Chains(FxHashMap<i64, Vec<(u32, Frame)>>);

impl Chains {
    pub fn read(database: &Database<'_>, table: &str, import: &mut Import<'_, '_>) -> Self {
        let mut texts = Strings::<()>::new(database, "StringIds", "value");
        let (mut chains, mut frames) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::default());
        let columns = ["id", "symbol", "module", "unresolved", "stackDepth", "kernelMode"];
        database.scan(table, columns, |[id, symbol, module, unresolved, depth, kernel]| {
            let is_set = |cell: Cell<'_>| cell.id().is_some_and(|flag| flag != 0);
            if is_set(kernel) {
                return Some(());
            }
            let key @ (symbol, module) = (symbol.id().filter(|_| !is_set(unresolved)), module.id());
            let frame = *frames.entry(key).or_insert_with(|| {
                // A name such as `[Broken backtraces]` only says why a chain ends.
                let path =
                    texts.text(module).filter(|path| !path.starts_with('[') || path == "[vdso]")?;
                let names = &mut import.catalog().names;
                let library = stack_frames::in_library(&path, names);
                let native = |symbol: String| {
                    stack_frames::native(
                        library,
                        symbol.split('@').next().unwrap_or_default(),
                        None,
                        None,
                        names,
                    )
                };
                Some(texts.text(symbol).map_or(library, native))
            });
            chains.entry(id.id()?).or_default().extend(Some(depth.number()?).zip(frame));
            Some(())
        });
        for frames in chains.values_mut() {
            frames.sort_by_key(|(depth, _)| *depth);
            frames.dedup_by(|(_, one), (_, other)| one == other && one.function.is_none());
        }
        Self(chains)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn stack(
        &self,
        chain: Option<i64>,
        process: ProcessId,
        import: &mut Import<'_, '_>,
    ) -> Option<u32> {
        let frames = self.0.get(&chain?)?.iter().take(MOST_FRAMES).rev();
        frames.fold(None, |parent, (_, frame)| Some(import.stack(process, parent, *frame)))
    }
}

/// Adds the samples of running threads, and the calls into the system that have a chain because
/// they took long. `thread_of` gives `None` for a process that is not in the profile.
pub fn read_samples(
    database: &Database<'_>,
    thread_of: impl Fn(Cell<'_>) -> Option<(ProcessId, u32)>,
    import: &mut Import<'_, '_>,
) {
    let mut threads = BTreeMap::<_, Vec<ThreadSample>>::new();
    let chains = Chains::read(database, "SAMPLING_CALLCHAINS", import);
    database.scan(
        "COMPOSITE_EVENTS",
        ["id", "start", "globalTid", "cpuCycles"],
        |[id, start, thread, cycles]| {
            // A row without cycles is of a thread that is taken off its processor.
            let Some(key @ (process, thread)) =
                thread_of(thread).filter(|_| cycles.id() != Some(0))
            else {
                return Some(());
            };
            let (stack, state) = (chains.stack(id.id(), process, import), ThreadState::Running);
            let sample = ThreadSample {
                process,
                thread,
                start_ns: start.number()?,
                stack,
                state,
                ..Default::default()
            };
            threads.entry(key).or_default().push(ThreadSample { samples: Some(1), ..sample });
            Some(())
        },
    );
    // The file gives the period in the units of whichever event was counted.
    threads.values_mut().for_each(|samples| samples.sort_by_key(|sample| sample.start_ns));
    let pairs = threads.values().flat_map(|samples| samples.windows(2));
    let mut distances: Vec<_> = pairs
        .map(|pair| Span { start: pair[0].start_ns, end: pair[1].start_ns }.duration())
        .collect();
    distances.sort_unstable();
    let period = distances.get(distances.len() / 4).copied().unwrap_or(USUAL_PERIOD_NS);
    threads
        .values_mut()
        .flatten()
        .for_each(|it| it.end_ns = it.start_ns.saturating_add_unsigned(period));

    let chains = Chains::read(database, "OSRT_CALLCHAINS", import);
    if !chains.is_empty() {
        database.scan(
            "OSRT_API",
            ["start", "end", "globalTid", "callchainId"],
            |[start, end, thread, chain]| {
                if let Some(key @ (process, thread)) = thread_of(thread)
                    && let stack @ Some(_) = chains.stack(chain.id(), process, import)
                {
                    let (start_ns, end_ns, state) =
                        (start.number()?, end.number()?, ThreadState::Blocked);
                    let call = ThreadSample {
                        process,
                        thread,
                        start_ns,
                        end_ns,
                        stack,
                        state,
                        ..Default::default()
                    };
                    threads.entry(key).or_default().push(call);
                }
                Some(())
            },
        );
    }
    for mut samples in threads.into_values() {
        samples.sort_by_key(|sample| sample.start_ns);
        samples.dedup_by(|later, call| call.samples.is_none() && later.start_ns < call.end_ns);
        let next_starts = samples.iter().skip(1).map(|next| next.start_ns).chain([i64::MAX]);
        for (sample, next_start) in samples.iter().zip(next_starts) {
            import.add_thread_sample(ThreadSample {
                end_ns: sample.end_ns.min(next_start),
                ..*sample
            });
        }
    }
}
