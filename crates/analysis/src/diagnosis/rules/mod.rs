//! One rule for each cause.

mod bank_conflicts;
mod divergence;
mod narrow_access;
mod occupancy;
mod precision;
mod reuse;
mod small_grid;
pub mod spills;
mod uncoalesced;

use super::{Evidence, KernelAdvice};
use crate::isa::InstructionCost;

type Rule = fn(&Evidence<'_>) -> Option<Cause>;

/// If two rules save the same, the earlier one is listed first.
const RULES: [(&str, Rule); 9] = [
    ("spills", spills::find),
    ("uncoalesced", uncoalesced::find),
    ("bank_conflicts", bank_conflicts::find),
    ("small_grid", small_grid::find),
    ("occupancy", occupancy::find),
    ("divergence", divergence::find),
    ("precision", precision::find),
    ("reuse", reuse::find),
    ("narrow_access", narrow_access::find),
];

/// A saving below this share of a kernel's time is within the error of the estimates.
const LEAST_SAVING: f64 = 0.1;

/// Waves that wait for less than this percentage of their time are not limited by latency.
const MOSTLY_WAITING: f64 = 50.0;

struct Cause {
    message: String,
    fix: String,
    /// A share of the kernel's time. `None` if the cause is certain but its cost was not measured.
    saving: Option<f64>,
    /// Selects the instructions whose source lines may be blamed.
    is_at: fn(&InstructionCost) -> bool,
}

pub(super) fn advice(evidence: &Evidence<'_>) -> Vec<KernelAdvice> {
    let advice = |(code, find): &(&'static str, Rule)| {
        let Cause { message, fix, saving, is_at } = find(evidence)?;
        let saving_ns = saving.zip(evidence.total_ns).map(|(share, ns)| (share * ns as f64) as u64);
        Some(KernelAdvice {
            code,
            message,
            fix,
            kernel: evidence.kernel.map(str::to_owned),
            gpu: evidence.gpu.map(str::to_owned),
            source: evidence.code.as_ref().and_then(|code| code.line_of(is_at)),
            saving_ns,
            saving_share: saving,
        })
    };
    super::ranked(&Vec::from_iter(RULES.iter().filter_map(advice)))
}

/// `saving`, if it is worth a change to the kernel.
fn worthwhile(saving: f64) -> Option<f64> {
    (saving >= LEAST_SAVING).then_some(saving)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// A factor: `2.5`, `8`, `32`.
fn times(factor: f64) -> String {
    let tenths = (10.0 * factor).round() / 10.0;
    if tenths < 5.0 { tenths.to_string() } else { wavetap_profile::units::figure(factor.round()) }
}
