//! Which kernels ran in a thread trace. rocprofv3's `--att-consecutive-kernels` puts several in
//! one.

use std::collections::BTreeSet;

use wavetap_profile::{Finding, Instruction, InstructionTrace, Severity};

/// The instructions at which waves ended. Only a kernel ends a wave; other functions return.
pub fn ends(instructions: &[Instruction]) -> impl Iterator<Item = &Instruction> {
    let is_end = |row: &Instruction| row.text.as_deref().is_some_and(|it| it.contains("s_endpgm"));
    instructions.iter().filter(move |row| row.hits > Some(0) && row.symbol.is_some() && is_end(row))
}

/// Counts the kernels in another decoder's listing, which does not say where waves began.
pub fn count(instructions: &[Instruction]) -> usize {
    BTreeSet::from_iter(ends(instructions).map(|row| &row.symbol)).len()
}

/// A warning if more than one kernel ran in the trace.
pub fn several(trace: &InstructionTrace, kernels: usize) -> Option<Finding> {
    (kernels > 1).then(|| {
        let message = format!(
            "{} holds {kernels} kernels, which are added up under the name of one. Trace one \
             dispatch at a time to tell them apart.",
            trace.dispatch.map_or("The trace".into(), |it| format!("The trace of dispatch {it}")),
        );
        Finding::new(Severity::Warning, "several_kernels", message).on(trace.gpu)
    })
}
