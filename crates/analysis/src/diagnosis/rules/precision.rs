//! The kernel computes in FP64 on a GPU that does FP32 faster.

use wavetap_counters::metrics::Unit;

use super::{Cause, percent, worthwhile};
use crate::diagnosis::Evidence;
use crate::diagnosis::limit::NEAR_PEAK;
use crate::isa::{self, InstructionCost};

/// Above this FP64 utilization, a busy conversion pipe is assumed to be feeding the FP64 pipe.
const SOME_FP64: f64 = 0.05;
/// Without counters, FP64 must have this share of the cost, since other waves may hide the waits
/// for it.
const MOST_OF_THE_COST: f64 = 0.4;

/// How many times faster a GPU does vector FP32 than FP64, without packed instructions.
fn fp32_speedup(arch: &str) -> f64 {
    let is = |starts: &[&str]| starts.iter().any(|start| arch.starts_with(start));
    match () {
        () if is(&["gfx90a", "gfx94", "gfx95"]) || arch == "gfx9" => 1.0,
        () if is(&["gfx906", "gfx908", "sm_60", "sm_70", "sm_80", "sm_90", "sm_100"]) => 2.0,
        () if is(&["gfx"]) => 16.0,
        () if is(&["sm_"]) => 32.0,
        () => 2.0,
    }
}

pub(super) fn find(evidence: &Evidence<'_>) -> Option<Cause> {
    let (counted, code) = (evidence.counted.as_ref(), evidence.code.as_ref());
    let is_unknown_amd = evidence.arch.is_empty() && !evidence.is_nvidia();
    let speedup = Some(fp32_speedup(evidence.arch)).filter(|it| *it > 1.0 && !is_unknown_amd)?;
    let in_code = code.and_then(|code| {
        code.share(|row| if is_at(row) && !waits_for_data(row) { row.cost as f64 } else { 0.0 })
    });
    let (message, saving) = match counted.and_then(|it| Some((it, it.busy(Unit::Fp64)?))) {
        Some((counted, fp64)) => {
            let special =
                counted.busy(Unit::Special).filter(|busy| *busy >= NEAR_PEAK && fp64 >= SOME_FP64);
            let special = special.filter(|_| in_code.is_none_or(|share| share >= MOST_OF_THE_COST));
            let message = match special {
                Some(busy) => format!(
                    "It converts between FP32 and FP64, which keeps the conversion pipe {} busy",
                    percent(busy)
                ),
                None => {
                    format!("It computes in FP64, which keeps the FP64 pipe {} busy", percent(fp64))
                }
            };
            let kept = |unit| match unit {
                Unit::Fp64 => 1.0 / speedup,
                Unit::Special if special.is_some() => 0.0,
                // FP64 also costs other vector instructions: values take pairs of registers, and
                // its library functions are longer.
                Unit::Vector => (1.0 + fp64 / speedup / counted.busy(unit).unwrap_or(1.0)) / 2.0,
                _ => 1.0,
            };
            (special.is_some() || fp64 >= MOST_OF_THE_COST)
                .then_some((message, counted.saving(kept)))?
        }
        None => {
            let share = in_code.filter(|share| *share >= MOST_OF_THE_COST)?;
            let message = format!(
                "FP64 arithmetic and conversions take {} of its waves' time",
                percent(share)
            );
            (message, share * (1.0 - 1.0 / speedup))
        }
    };
    let fix = "If FP32 is accurate enough, use it throughout: write constants as 1.0f, and call sqrtf rather than sqrt".to_owned();
    Some(Cause { message, fix, saving: Some(worthwhile(saving)?), is_at })
}

fn waits_for_data(row: &InstructionCost) -> bool {
    use isa::Cause::{Lds, Memory, ScalarMemory};
    matches!(row.cause, Some(Memory | Lds | ScalarMemory))
}

fn is_at(row: &InstructionCost) -> bool {
    row.operation.is_fp64
}
