//! Lanes access different addresses in the same LDS bank, so their accesses are serialized.

use wavetap_counters::metrics::Unit;

use super::{Cause, percent, times, worthwhile};
use crate::diagnosis::Evidence;
use crate::isa::{InstructionCost, Kind};

/// If half of the accesses have 2-way conflicts, a third of the cycles is lost. NVIDIA's counter
/// also counts some cycles in which another client has the bank.
const LEAST_LOST: f64 = 0.25;
/// If LDS utilization is unknown, conflicts are reported only when they waste at least this share
/// of the cycles.
const SURELY_COSTLY: f64 = 0.5;

pub(super) fn find(evidence: &Evidence<'_>) -> Option<Cause> {
    let (counted, code) = (evidence.counted.as_ref(), evidence.code.as_ref());
    let clue = |id| counted?.value(id);
    let lost = (clue("lds.conflict_share").or(clue("sol.lds_conflict_share")).map(|it| it / 100.0))
        .or_else(|| Some(1.0 - code?.efficiency_of(|row| row.kind == Kind::Lds)?))
        .filter(|lost| *lost >= LEAST_LOST)?;
    let saving = match counted.filter(|it| it.busy(Unit::Lds).is_some()) {
        Some(counted) => Some(worthwhile(counted.saving(|unit| match unit {
            Unit::Lds => 1.0 - lost,
            Unit::L1 => 1.0 - lost * counted.lds_part_of_l1(evidence.is_nvidia()),
            _ => 1.0,
        }))?),
        None => match code.and_then(|code| code.share_of(is_at)) {
            Some(share) => Some(worthwhile(share * lost)?),
            None => (lost >= SURELY_COSTLY).then_some(None)?,
        },
    };
    let lds = evidence.words().lds;
    let ways = clue("lds.conflict_ways").or_else(|| Some(1.0 / code?.efficiency_of(is_at)?));
    let message = match ways {
        Some(ways) => format!(
            "Its accesses to {lds} have {}-way bank conflicts, which waste {} of the {lds} cycles",
            times(ways),
            percent(lost)
        ),
        None => format!(
            "Bank conflicts waste {} of the {lds} cycles: an access takes {} times as long as it should",
            percent(lost),
            times(1.0 / (1.0 - lost))
        ),
    };
    let fix = "Pad each row of the array by one element, or swizzle the index, so that neighbouring threads use different banks".to_owned();
    Some(Cause { message, fix, saving, is_at })
}

fn is_at(row: &InstructionCost) -> bool {
    row.kind == Kind::Lds && row.may_waste_transactions()
}
