//! The PC samples of one dispatch.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::units::counted;
use wavetap_profile::{
    Catalog, Finding, Instruction, InstructionTrace, Severity, StallReason, TraceMethod,
    readable_kernel_name,
};
use wavetap_wire::log::PcSamples;

/// Gives `trace` a row for each instruction that was sampled. `names` are those of the log.
pub fn add(
    catalog: &mut Catalog,
    trace: &mut InstructionTrace,
    samples: &[PcSamples],
    names: &FxHashMap<u32, String>,
) {
    let mut found = BTreeMap::<_, BTreeMap<&str, u64>>::new();
    for function in samples {
        for row in &function.rows {
            let reason = match names.get(&row.reason).map_or("unknown", String::as_str) {
                "selected" => StallReason::ISSUED,
                reason => reason,
            };
            let place = (function.code_object, function.function, row.offset);
            let count = found.entry(place).or_default().entry(reason).or_default();
            *count = count.saturating_add(row.samples);
        }
    }
    trace.method = TraceMethod::PcSampling;
    trace.sample_period = samples.first().map(|first| first.period_cycles);
    for ((code_object, function, offset), reasons) in found {
        let reason =
            |(reason, samples): (&str, u64)| StallReason { reason: reason.into(), samples };
        trace.instructions.push(Instruction {
            code_object,
            address: Some(offset),
            symbol: names.get(&function).map(|symbol| (*readable_kernel_name(symbol)).into()),
            samples: reasons.values().copied().reduce(u64::saturating_add),
            stall_reasons: reasons.into_iter().map(reason).collect(),
            ..Instruction::default()
        });
    }
    let dropped = samples.iter().map(|it| it.dropped).fold(0, u64::saturating_add);
    if dropped > 0 {
        let message = format!(
            "{} dropped. Take fewer with a longer --sample-period.",
            counted(dropped, "PC sample was", "PC samples were")
        );
        catalog
            .findings
            .push(Finding::new(Severity::Warning, "records_dropped", message).on(trace.gpu));
    }
}
