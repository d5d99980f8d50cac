//! Shared code for reading either timeline format of `wavetap export`.
//!
//! An export is made for viewers, so it has less than the profile that it came from, but it names
//! each GPU by its key and keeps the findings.

use wavetap_profile::{Finding, GpuEntry, GpuId, Identity, Process, ProcessId, Severity};
use wavetap_topology::{Gpu, GpuUuid};

use crate::frame::{Import, Input};

pub const TOOL: &str = "wavetap export";

pub fn gpu(import: &mut Import<'_, '_>, key: &str, uuid: &str) -> GpuId {
    let mut parts = key.split('/');
    let pci = parts.clone().find_map(|part| part.parse().ok());
    let uuid = GpuUuid::from_text(uuid);
    let is_identified = pci.is_some() || uuid.is_some();
    let host = parts.next().filter(|first| first.len() < key.len() && !first.contains(':'));
    let reason = "The name comes from an export. The original profile says how the GPU was \
                  identified.";
    import.catalog().add_gpu(GpuEntry {
        key: key.to_owned(),
        gpu: Gpu { host: host.map(str::to_owned), pci, uuid, ..Gpu::default() },
        identity: if is_identified { Identity::Inferred } else { Identity::Unresolved },
        reason: Some(reason.to_owned()),
    })
}

/// The process for all GPU work. It is added directly, because [`Import::process`] would match a
/// process without a pid to the first one with a pid.
pub fn work_process(import: &mut Import<'_, '_>) -> ProcessId {
    let run = import.run().key.clone();
    let key = format!("{run}#GPU work");
    import.catalog().add_process(Process { key, run: Some(run), ..Process::default() })
}

/// Rebuilds a finding from the name of its slice, `warning: ...`.
pub fn finding(code: &str, name: &str) -> Finding {
    let (severity, message) = name.split_once(": ").unwrap_or(("", name));
    Finding::new(Severity::from_word(severity).unwrap_or(Severity::Warning), code, message)
}

pub fn report_omissions(input: &Input, import: &mut Import<'_, '_>) {
    let message = format!(
        "{} was exported for viewers. Idle GPUs, unfinished work, waves and the process behind \
         each kernel and copy are only in the original profile.",
        input.path().display()
    );
    import.report(Finding::new(Severity::Info, "not_imported", message));
}
