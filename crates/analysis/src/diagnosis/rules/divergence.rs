//! The lanes of a wave take different paths, so each instruction does the work of only a few.

use super::{Cause, percent, worthwhile};
use crate::diagnosis::Evidence;
use crate::isa::Kind;

/// Bounds checks and the last steps of a reduction leave a larger share of the lanes active.
const FEW_LANES: f64 = 0.7;

pub(super) fn find(evidence: &Evidence<'_>) -> Option<Cause> {
    let counted = evidence.counted.as_ref()?;
    let working = counted.share("diagnosis.working_lanes").or(counted.share("sol.active_lanes"))?;
    let filled = evidence.launch.as_ref().and_then(|it| it.filled_lanes()).unwrap_or(1.0);
    let working = Some(working / filled).filter(|it| *it <= FEW_LANES)?;
    let saving = worthwhile(counted.saving(|unit| if unit.is_memory() { 1.0 } else { working }))?;
    let wave = evidence.words().wave;
    Some(Cause {
        message: format!(
            "Its threads diverge: on average, only {} of a {wave}'s lanes are active",
            percent(working)
        ),
        fix: format!(
            "Group the work so that the threads of a {wave} take the same branches and run the same number of iterations"
        ),
        saving: Some(saving),
        is_at: |row| row.kind == Kind::Vector,
    })
}
