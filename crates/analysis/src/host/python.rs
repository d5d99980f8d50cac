//! Who held Python's global interpreter lock, and how long its garbage collector took.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wavetap_profile::{Catalog, Event, ThreadSample, ThreadState, joined};

use super::{Python, PythonThread, Source, Threads};

/// `None` if no thread was sampled in Python.
pub fn summarize(threads: &Threads, catalog: &Catalog) -> Option<Python> {
    let mut python =
        Python { threads: Vec::new(), collection_ns: 0, collections: 0, longest_collection_ns: 0 };
    for (id, process) in catalog.processes() {
        let all = threads.of(id).into_iter().flat_map(|it| &it.threads);
        for thread in all.filter(|it| it.samples.iter().any(|sample| sample.holds_gil.is_some())) {
            let those = |is_chosen: fn(&ThreadSample) -> bool| {
                thread.samples.iter().filter(move |it| is_chosen(it))
            };
            let time = |is_chosen| {
                those(is_chosen).map(ThreadSample::duration).fold(0, u64::saturating_add)
            };
            let collections =
                those(|it| it.state == ThreadState::Collecting).filter_map(Event::span);
            for pause in joined(collections) {
                python.collections += 1;
                python.collection_ns = python.collection_ns.saturating_add(pause.duration());
                python.longest_collection_ns = python.longest_collection_ns.max(pause.duration());
            }
            let (mut by_stack, mut by_line) =
                (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
            for sample in those(|it| it.holds_gil == Some(true)) {
                let sum = by_stack.entry(sample.stack).or_default();
                *sum = sum.saturating_add(sample.duration());
            }
            for (stack, time) in by_stack {
                let sum =
                    by_line.entry(catalog.stacks.source(id, stack).first().copied()).or_default();
                *sum = sum.saturating_add(time);
            }
            let lines = by_line
                .into_iter()
                .filter_map(|(line, time)| Some((time, Source::of(line?, catalog))));
            python.threads.push(PythonThread {
                process: process.key.clone(),
                thread: thread.id,
                sampled_ns: time(|_| true),
                gil_held_ns: time(|it| it.holds_gil == Some(true)),
                gil_wait_ns: time(|it| it.state == ThreadState::WaitingForGil),
                source: lines.max().map(|(_, source)| source),
            });
        }
    }
    python.threads.sort_by_key(|thread| Reverse(thread.gil_held_ns));
    (!python.threads.is_empty()).then_some(python)
}
