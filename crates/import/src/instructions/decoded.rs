//! Finds the dispatch and GPU of a decoded thread trace, which only its file name tells.

use std::path::Path;

use wavetap_profile::{Finding, GpuId, InstructionTrace, Process, ProcessId, Severity};
use wavetap_topology::{Gpu, Vendor};

use super::kernels;
use crate::frame::{DeviceId, Import};

/// The number after `word` in a name such as `ui_output_agent_26423_dispatch_6`.
pub fn number_after(word: &str, name: &str) -> Option<u64> {
    let rest = name.rsplit_once(word)?.1;
    rest.split(|next: char| !next.is_ascii_digit()).next()?.parse().ok()
}

/// Starts an empty trace for the file or folder at `path`.
pub fn begin(path: &Path, import: &mut Import<'_, '_>) -> InstructionTrace {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let known = Gpu { vendor: Some(Vendor::Amd), ..Gpu::default() };
    let agent = number_after("agent_", &name).and_then(|agent| agent.try_into().ok());
    let dispatch = number_after("dispatch_", &name);
    let (process, gpu) = import.place_of_trace(agent, dispatch, &known).unwrap_or_else(|| {
        // Each dispatch has its own folder, and so its own run, but all share one process.
        let key = format!("{}#traced", path.parent().unwrap_or(path).display());
        let run = Some(import.run().key.clone());
        let process = import.catalog().add_process(Process { key, run, ..Process::default() });
        (process, gpu_of_agent(agent, process, &known, import))
    });
    InstructionTrace { process, gpu, dispatch, ..InstructionTrace::default() }
}

/// The GPU for the agent handle in the file name of a raw or decoded trace.
pub fn gpu_of_agent(
    agent: Option<u32>,
    process: ProcessId,
    known: &Gpu,
    import: &mut Import<'_, '_>,
) -> GpuId {
    let label = agent.map(|agent| agent.to_string()).unwrap_or_default();
    import.gpu(process, agent.map_or(DeviceId::Unstated, DeviceId::AgentHandle), &label, known)
}

/// Adds the trace, with a finding if it is empty or holds several kernels.
pub fn add(trace: InstructionTrace, import: &mut Import<'_, '_>) {
    if trace.instructions.iter().all(|row| row.hits == Some(0)) {
        let dispatch = trace.dispatch.map_or("The kernel".into(), |it| format!("Dispatch {it}"));
        let message = format!(
            "{dispatch} has no instructions: none of its waves ran on the traced compute unit. \
             Launch more workgroups, or trace elsewhere with rocprofv3's --att-target-cu and \
             --att-shader-engine-mask."
        );
        import.report(Finding::new(Severity::Warning, "no_waves_traced", message).on(trace.gpu));
    }
    if let Some(finding) = kernels::several(&trace, kernels::count(&trace.instructions)) {
        import.report(finding);
    }
    import.add_trace(trace);
}
