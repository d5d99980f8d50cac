//! The thread traces and PC samples of one pass.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::units::{bytes, counted};
use wavetap_profile::{Blob, CodeObject, Finding, InstructionTrace, RawStream, Severity};
use wavetap_wire::log::{self, Record};

use super::first_run::{FirstRun, FirstRunDispatch};
use super::{Definitions, Pass, samples};
use crate::tracer_log::Recording;

pub struct Traces<'a> {
    pass: &'a Pass,
    blobs: FxHashMap<u64, Blob>,
    code_objects: FxHashMap<u64, CodeObject>,
    /// By the dispatch's index in the first run.
    collected: BTreeMap<usize, Collected>,
}

#[derive(Default)]
struct Collected {
    streams: Vec<log::ThreadTrace>,
    samples: Vec<log::PcSamples>,
}

impl<'a> Traces<'a> {
    pub fn new(pass: &'a Pass) -> Self {
        let (blobs, code_objects, collected) = Default::default();
        Self { pass, blobs, code_objects, collected }
    }

    /// `end` is where the record's frame ends. `launch_of` finds a dispatch in the first run.
    pub fn take(&mut self, record: Record, end: u64, launch_of: impl Fn(u64) -> Option<usize>) {
        match record {
            Record::Blob(log::Blob { id, size }) => {
                self.blobs
                    .insert(id, Blob::in_file(&self.pass.log, end.saturating_sub(size), size));
            }
            Record::CodeObject(log::CodeObject { id, file, loaded, load_delta, .. }) => {
                let load_address = loaded.map(|_| load_delta);
                let object = |content| (id, CodeObject { id, load_address, content });
                // One file may be loaded on several GPUs.
                self.code_objects.extend(self.blobs.get(&file).cloned().map(object));
            }
            Record::ThreadTrace(stream) => {
                if let Some(launch) = launch_of(stream.dispatch) {
                    self.collected.entry(launch).or_default().streams.push(stream);
                }
            }
            Record::PcSamples(samples) => {
                if let Some(launch) = launch_of(samples.dispatch) {
                    self.collected.entry(launch).or_default().samples.push(samples);
                }
            }
            _ => {}
        }
    }

    pub fn finish(
        self,
        first_run: &FirstRun,
        defined: &Definitions,
        recording: &mut Recording<'_, '_>,
    ) {
        let (mut full, mut missing) = (Vec::new(), Vec::new());
        for (position, launch) in first_run.launches.iter().enumerate() {
            let task = self.pass.task(launch.place).filter(|_| launch.is_due_in(self.pass));
            let Some((task, settings)) = task.and_then(|task| Some((task, task.instructions?)))
            else {
                continue;
            };
            let Some(collected) = self.collected.get(&position) else {
                missing.push(launch);
                continue;
            };
            let mut trace = InstructionTrace {
                arch: Some(task.arch.clone()),
                ..self.undecoded(launch, collected)
            };
            let catalog = &mut recording.builder.catalog;
            if collected.samples.is_empty() {
                crate::thread_trace::decode(catalog, &mut trace);
            } else {
                samples::add(catalog, &mut trace, &collected.samples, &defined.names);
                crate::instructions::sass::place(catalog, &mut trace);
                crate::instructions::describe(catalog, &mut trace);
            }
            catalog.traces.push(trace);
            if collected.streams.iter().any(|stream| stream.is_full) {
                full.push((launch, settings.buffer_bytes));
            }
        }

        let mut report = |code, count: usize, first: &FirstRunDispatch, what: &str| {
            let message = format!(
                "{} {what} The first is dispatch {} of {}.",
                counted(count as u64, "dispatch", "dispatches"),
                first.row.number,
                &recording.builder.catalog.names[first.row.dispatch.kernel],
            );
            recording.report(
                Finding::new(Severity::Warning, code, message).on(first.row.dispatch.lane.gpu),
            );
        };
        if let Some((first, size)) = full.first() {
            let what = format!(
                "filled the trace buffer of {}, so that later instructions are missing. Enlarge it \
                 with --trace-buffer, or trace less with --trace-engines or --trace-simd.",
                bytes(*size)
            );
            report("trace_buffer_full", full.len(), first, &what);
        }
        if let Some(first) = missing.first() {
            let what = format!("got no instructions in pass {}.", self.pass.run);
            report("dispatch_missing_from_pass", missing.len(), first, &what);
        }
    }

    fn undecoded(
        &self,
        launch: &FirstRunDispatch,
        Collected { streams, samples }: &Collected,
    ) -> InstructionTrace {
        let of_streams = streams.iter().map(|stream| stream.code_object);
        let mut ids: Vec<_> =
            of_streams.chain(samples.iter().map(|it| it.code_object)).flatten().collect();
        ids.sort_unstable();
        ids.dedup();
        let raw = |stream: &log::ThreadTrace| {
            let content = self.blobs.get(&stream.stream)?.clone();
            Some(RawStream { shader_engine: stream.shader_engine, content })
        };
        let dispatch = &launch.row.dispatch;
        InstructionTrace {
            process: dispatch.lane.process,
            gpu: dispatch.lane.gpu,
            kernel: Some(dispatch.kernel),
            dispatch: Some(launch.row.number),
            correlation: dispatch.correlation,
            start_ns: dispatch.start_ns,
            streams: streams.iter().filter_map(raw).collect(),
            code_objects: ids.iter().filter_map(|id| self.code_objects.get(id).cloned()).collect(),
            ..InstructionTrace::default()
        }
    }
}
