//! Neighbouring lanes use addresses that are far apart, so each access takes many transactions.

use wavetap_counters::metrics::Unit;

use super::{Cause, times, worthwhile};
use crate::diagnosis::Evidence;
use crate::diagnosis::limit::NEAR_PEAK;
use crate::isa::{InstructionCost, Kind};

/// A merely misaligned access still uses two thirds of the bytes that it fetches. An access to
/// every second element uses half.
const POOR: f64 = 0.6;
/// No instruction moves more bytes per lane, so a warp's coalesced access needs at most this many
/// sectors.
const WIDEST_BYTES: u32 = 16;

/// The ratio of the transactions that coalesced accesses would need to the actual transactions.
fn efficiency(evidence: &Evidence<'_>) -> Option<f64> {
    let (counted, code) = (evidence.counted.as_ref(), evidence.code.as_ref());
    let by_width = || {
        let loads = code.into_iter().flat_map(|code| code.rows());
        let loads = loads.filter(|row| row.is_global() && row.kind == Kind::Load);
        let widest = loads.filter_map(|row| row.operation.bytes).max().unwrap_or(WIDEST_BYTES);
        Some(f64::from(widest) / counted?.value("l1.sectors_per_load")?)
    };
    (counted.and_then(|it| it.share("diagnosis.coalesced")))
        .or_else(|| code?.efficiency_of(InstructionCost::is_global))
        .or_else(by_width)
}

/// `None` if the profile does not tell.
pub fn is_coalesced(evidence: &Evidence<'_>) -> Option<bool> {
    efficiency(evidence).map(|it| it > POOR)
}

pub(super) fn find(evidence: &Evidence<'_>) -> Option<Cause> {
    let efficiency = efficiency(evidence).filter(|it| *it <= POOR)?;
    let factor = times(1.0 / efficiency);
    let mut message = format!(
        "Its global memory accesses are not coalesced: they take {factor} times as many transactions as necessary"
    );
    let saving = match evidence.counted.as_ref().filter(|it| it.busy(Unit::L1).is_some()) {
        Some(counted) => {
            let spilled = counted.share("diagnosis.scratch_share").unwrap_or(0.0);
            let saving = counted
                .saving_with_traffic(spilled + (1.0 - spilled) * efficiency, evidence.is_nvidia());
            if worthwhile(saving).is_none() {
                // L1 is the next limit, and would be the first on a GPU with faster memory.
                counted.busy(Unit::L1).filter(|busy| *busy >= NEAR_PEAK)?;
                message += &format!(
                    ". That keeps L1 busy, but {} limits the kernel first",
                    counted.limit.nearest?
                );
            }
            saving
        }
        None => worthwhile(
            evidence.code.as_ref().filter(|it| !it.hides_latency())?.share_of(is_at)?
                * (1.0 - efficiency),
        )?,
    };
    let fix = format!(
        "Have neighbouring threads use neighbouring addresses: swap the indices, keep each field in its own array, or transpose through {}",
        evidence.words().lds
    );
    Some(Cause { message, fix, saving: Some(saving), is_at })
}

fn is_at(row: &InstructionCost) -> bool {
    row.is_global() && row.may_waste_transactions()
}
