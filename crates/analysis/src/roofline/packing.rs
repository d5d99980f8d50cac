//! Makes a point and its roof count packed instructions the same way.
//!
//! AMD's counters count an instruction on two FP16 or FP32 values like one on a single value. So
//! either the work is corrected from the traced code, or the roof is that of unpacked instructions.

use serde::Serialize;
use wavetap_profile::{Roof, TraceMethod};

use crate::isa::{DispatchCost, InstructionCost, Part};

/// How the work under a roof counts packed instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Packing {
    /// As one operation for each lane. The roof is that of unpacked instructions.
    Unpacked,
    /// As two operations for each lane. The roof is that of packed instructions.
    Packed,
}

/// The ratio of a kernel's true operations under `roof` to the operations that the counters report.
/// It needs a thread trace with disassembly.
pub(super) fn whole_over_counted(
    roof: Roof,
    dispatches: &[(&DispatchCost, Part<'_>)],
) -> Option<f64> {
    let traced = dispatches.iter().filter(|(it, _)| it.method == TraceMethod::ThreadTrace);
    let ran = traced.flat_map(|(_, part)| part.instructions).filter(|row| row.hits > Some(0));
    let (mut counted, mut packed) = (0.0, 0.0);
    for row in ran {
        let operations = operations(row, roof)? * row.hits? as f64;
        counted += operations;
        packed += if row.opcode().starts_with("v_pk_") { operations } else { 0.0 };
    }
    (counted > 0.0).then(|| 1.0 + packed / counted)
}

/// The operations that the counters report for one lane of an instruction.
fn operations(row: &InstructionCost, roof: Roof) -> Option<f64> {
    row.text.as_ref()?;
    let has = |words: &[&str]| row.opcode().split('_').any(|part| words.contains(&part));
    Some(match () {
        () if !has(&[if roof == Roof::Fp16 { "f16" } else { "f32" }]) => 0.0,
        () if has(&["fma", "fmac", "fmaak", "fmamk", "mad", "mac", "madak", "madmk"]) => 2.0,
        () if has(&[
            "add", "sub", "subrev", "mul", "rcp", "rsq", "sqrt", "exp", "log", "sin", "cos",
        ]) =>
        {
            1.0
        }
        () => 0.0,
    })
}
