//! Decodes a dispatch's raw streams and code objects into instructions and waves.

mod findings;
mod inference;
mod listing;
mod objects;
mod passes;

use std::collections::BTreeSet;

use wavetap_profile::{Catalog, Finding, InstructionTrace, Wave, readable_kernel_name};

use crate::instructions::{describe, kernels};
use objects::Objects;
use passes::Stream;

/// Decodes `trace.streams`, and gives `trace` its instructions and waves, and its kernel and
/// architecture if it has none. What was lost becomes findings in `catalog`.
///
/// `trace.code_objects` may list all that the process had loaded. Those that ran are kept, with
/// the load address that was given, that the streams state, or that could be inferred.
pub fn decode(catalog: &mut Catalog, trace: &mut InstructionTrace) {
    Outcome::of(trace).add_to(catalog, trace);
}

/// The results of decoding that belong in the catalog.
pub(crate) struct Outcome {
    /// The symbol at which most waves began.
    kernel: Option<String>,
    /// The code object that it is in.
    pub code_object: Option<u64>,
    findings: Vec<Finding>,
}

impl Outcome {
    /// The part of [`decode`] that needs no catalog, so that dispatches can be decoded in parallel.
    pub fn of(trace: &mut InstructionTrace) -> Self {
        let mut objects = Objects::new(std::mem::take(&mut trace.code_objects));
        let streams = passes::decode(&trace.streams, &mut objects);
        let decoded = || streams.iter().filter_map(|stream| stream.decoded.as_ref().ok());
        let family = decoded().next().map(|decoded| decoded.header.family);
        let entry = listing::main_entry(decoded());
        let parsed = objects.parsed();
        let object = entry.and_then(|at| parsed.get(&at.code_object));
        let function = entry.zip(object).and_then(|(at, object)| object.function_at(at.address));
        let kernel = function.map(|function| readable_kernel_name(&function.name).into_owned());
        let processor = object.and_then(|object| object.processor.clone());
        trace.arch = trace.arch.take().or(processor).or(family.map(|family| family.to_string()));
        trace.instructions = listing::rows(decoded(), &parsed);
        trace.waves = streams.iter().zip(0..).flat_map(|(it, index)| waves(it, index)).collect();
        let mut findings = findings::of(trace.dispatch, &streams, &objects);
        findings.extend(kernels::several(trace, count_kernels(&streams)));
        trace.code_objects = objects.into_used();
        Self { kernel, code_object: entry.map(|at| at.code_object), findings }
    }

    pub fn add_to(self, catalog: &mut Catalog, trace: &mut InstructionTrace) {
        trace.kernel = trace.kernel.or_else(|| Some(catalog.names.intern(&self.kernel?)));
        for finding in self.findings {
            let finding = finding.on(trace.gpu);
            if !catalog.findings.contains(&finding) {
                catalog.findings.push(finding);
            }
        }
        describe(catalog, trace);
    }
}

/// The number of distinct entry addresses among the waves that were traced in detail.
fn count_kernels(streams: &[Stream]) -> usize {
    let traced = streams.iter().flat_map(|stream| &stream.waves).filter(|wave| wave.records > 0);
    BTreeSet::from_iter(traced.filter_map(|wave| wave.entry)).len()
}

/// The waves of the traced compute unit. Other waves are decoded again on demand.
fn waves(stream: &Stream, index: u32) -> impl Iterator<Item = Wave> {
    let has_records = stream.waves.iter().any(|wave| wave.records > 0);
    stream.waves.iter().map(move |wave| Wave {
        stream: Some(index),
        shader_engine: stream.shader_engine,
        compute_unit: wave.place.compute_unit.into(),
        simd: wave.place.simd.into(),
        slot: wave.place.slot.into(),
        begin_cycle: wave.begin,
        end_cycle: wave.end,
        instructions: has_records.then_some(wave.records),
    })
}
