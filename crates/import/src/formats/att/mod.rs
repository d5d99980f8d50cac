//! Raw thread traces: a `.att` file for each shader engine and dispatch, beside their code objects.

mod names;
mod neighbours;

use std::collections::BTreeMap;
use std::path::PathBuf;

use rayon::prelude::*;
use wavetap_profile::{InstructionTrace, Process, RawStream};
use wavetap_sqtt::{Family, Header};
use wavetap_topology::{Gpu, Vendor};

pub use neighbours::is_side_file;

use crate::frame::{Claim, Format, Holds, Import, Input, Richness, Stop};
use crate::instructions::decoded::gpu_of_agent;
use crate::thread_trace::Outcome;
use names::StreamName;
use neighbours::Neighbours;

pub const FORMAT: Format = Format { recognise, read };

/// A stream that is held until all streams of its dispatch have been found.
pub struct HeldStream {
    path: PathBuf,
    name: StreamName,
    stream: RawStream,
}

pub fn is_stream(input: &Input) -> bool {
    recognise(input).is_some()
}

/// Goes by the file name, since the header has too few fixed bits.
fn recognise(input: &Input) -> Option<Claim> {
    let run = StreamName::parse(input.name())?.run;
    Some(Claim { tool: "rocprofv3", run, holds: Holds::Instructions, richness: Richness::Totals })
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    Header::parse(input.head()).map_err(|fault| Stop::Damaged(format!("at byte 0: {fault}")))?;
    let name = StreamName::parse(input.name()).unwrap_or_default();
    let stream = RawStream { shader_engine: name.shader_engine, content: input.blob()? };
    import.hold_stream(HeldStream { path: input.path().to_owned(), name, stream });
    Ok(())
}

pub fn decode_held(import: &mut Import<'_, '_>) {
    let mut held = std::mem::take(&mut import.streams);
    let Some(first) = held.first() else { return };
    let neighbours = Neighbours::of(&first.path, &first.name.run, import);
    let pid = first.name.run.parse().ok();
    held.sort_by_key(|held| held.name.shader_engine);
    let mut traces = BTreeMap::new();
    for HeldStream { name, stream, .. } in held {
        let trace = traces.entry((name.dispatch, name.agent)).or_insert_with(|| InstructionTrace {
            dispatch: name.dispatch,
            arch: neighbours.target.clone(),
            code_objects: neighbours.code_objects.clone(),
            ..InstructionTrace::default()
        });
        // Skip a compressed copy of a stream that is already there.
        if trace.streams.last().is_none_or(|last| last.shader_engine != stream.shader_engine) {
            trace.streams.push(stream);
        }
    }
    let outcomes: Vec<_> = traces.par_iter_mut().map(|(_, trace)| Outcome::of(trace)).collect();

    let first_agent = traces.keys().next().map(|(_, agent)| *agent);
    let has_one_agent = traces.keys().all(|(_, agent)| Some(*agent) == first_agent);
    let named_elsewhere = import.only_gpu().filter(|_| has_one_agent);
    for (((_, agent), mut trace), outcome) in traces.into_iter().zip(outcomes) {
        let known = gpu_of(&trace);
        (trace.process, trace.gpu) =
            import.place_of_trace(agent, trace.dispatch, &known).unwrap_or_else(|| {
                let process = import.process(Process { pid, ..Process::default() });
                (
                    process,
                    named_elsewhere.unwrap_or_else(|| gpu_of_agent(agent, process, &known, import)),
                )
            });
        let stated = outcome.code_object.and_then(|id| neighbours.kernels.get(&id));
        outcome.add_to(import.catalog(), &mut trace);
        trace.kernel = trace.kernel.or_else(|| Some(import.kernel_name(stated?)));
        import.add_trace(trace);
    }
}

/// What the code of a trace says of its GPU.
pub(super) fn gpu_of(trace: &InstructionTrace) -> Gpu {
    let is_processor = |arch: &String| {
        Family::of_target(arch).is_some_and(|family| family.to_string() != *arch)
            && !arch.ends_with("generic")
    };
    Gpu {
        vendor: Some(Vendor::Amd),
        arch: trace.arch.clone().filter(is_processor),
        ..Gpu::default()
    }
}
