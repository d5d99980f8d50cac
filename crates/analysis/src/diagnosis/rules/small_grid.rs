//! The launch has too few workgroups to fill the GPU.

use super::{Cause, percent, worthwhile};
use crate::diagnosis::limit::{FEW_CUS, SHORT_NS};
use crate::diagnosis::{Evidence, Words, plural};

/// If the grid fills more than this share of the kernel's possible occupancy, more waves seldom
/// help.
const FEW_SLOTS: f64 = 0.5;

pub(super) fn find(evidence: &Evidence<'_>) -> Option<Cause> {
    let launch = evidence.launch.as_ref()?;
    let (workgroups, cus) = (launch.workgroups?, launch.compute_units?);
    let used_cus = workgroups as f64 / f64::from(cus);
    let slots = launch.occupancy.map(|it| f64::from(it.waves_per_cu));
    let used_slots =
        launch.waves_for_each_cu().zip(slots).map_or(used_cus, |(waves, slots)| waves / slots);
    let duration = launch.mean_ns.map(|ns| ns as f64).filter(|ns| *ns >= SHORT_NS)?;
    let saving = match &evidence.counted {
        Some(counted) if used_cus <= FEW_CUS || used_slots <= FEW_SLOTS => {
            counted.saving_in_parallel(1.0 / used_slots)
        }
        _ => None,
    };
    // A few CUs may already use all of the memory's bandwidth, which only counters show.
    let unmeasured =
        || (evidence.counted.is_none() && used_cus <= FEW_SLOTS).then_some(1.0 - used_cus);
    let saving = worthwhile(saving.or_else(unmeasured)?.min(1.0 - SHORT_NS / 2.0 / duration))?;

    let Words { wave, workgroup, cu, .. } = evidence.words();
    let grid = plural(workgroups, workgroup);
    let message = match used_cus <= FEW_CUS {
        true => format!(
            "Its grid of {grid} leaves {} of the {} without work",
            u64::from(cus) - workgroups,
            plural(cus, cu)
        ),
        false => format!(
            "Its grid of {grid} fills only {} of the available {wave} slots",
            percent(used_slots)
        ),
    };
    let fix = format!(
        "Split the work over more {workgroup}s, several per {cu}, or run other kernels concurrently"
    );
    Some(Cause { message, fix, saving: Some(saving), is_at: |_| true })
}
