//! So few waves fit on a compute unit that they cannot hide each other's latency.

use wavetap_codeobj::Limiter;
use wavetap_counters::metrics::Unit;
use wavetap_profile::units::grouped;

use super::{Cause, MOSTLY_WAITING, worthwhile};
use crate::diagnosis::limit::SHORT_NS;
use crate::diagnosis::{Evidence, Words, plural};

/// Above this occupancy, more waves seldom help.
const LOW: f64 = 0.5;

/// A kernel that uses the matrix cores this much trades waves for registers on purpose.
const USES_MATRIX_CORES: f64 = 0.1;
/// The SIMDs in a CU, each of which needs its own wave: two on RDNA, otherwise four.
fn simds(wave_size: u32, is_nvidia: bool) -> u32 {
    if wave_size == 32 && !is_nvidia { 2 } else { 4 }
}

pub(super) fn find(evidence: &Evidence<'_>) -> Option<Cause> {
    let (launch, words) = (evidence.launch.as_ref()?, evidence.words());
    let (occupancy, resources) = (launch.occupancy?, launch.resources);
    let Words { wave, workgroup, cu, lds, .. } = words;
    let filled = launch.filled_lanes().unwrap_or(1.0);
    let has_idle_simds = occupancy.waves_per_cu < simds(occupancy.wave_size, evidence.is_nvidia());
    // Raising the occupancy limit only helps if the grid has more workgroups to place.
    let waiting_groups =
        launch.waves_for_each_cu().is_none_or(|waves| waves > occupancy.waves_per_cu.into());
    let is_low = occupancy.share() <= LOW && waiting_groups;
    (is_low || filled <= LOW).then_some(())?;

    let more = if is_low {
        f64::from(occupancy.waves_without_limiter) / f64::from(occupancy.waves_per_cu.max(1))
    } else {
        1.0
    };
    let saving = match evidence.counted.as_ref() {
        Some(counted) => {
            (counted.value("wave.duration")? >= SHORT_NS).then_some(())?;
            (counted.busy(Unit::Matrix).unwrap_or(0.0) < USES_MATRIX_CORES).then_some(())?;
            let waits = counted.value("wave.waiting").is_none_or(|it| it >= MOSTLY_WAITING);
            let hidden =
                counted.saving_in_parallel(more / filled).filter(|_| waits || has_idle_simds);
            let in_fewer_waves = counted.saving(|unit| if unit.is_memory() { 1.0 } else { filled });
            Some(worthwhile(hidden.unwrap_or(0.0).max(in_fewer_waves))?)
        }
        None => (is_low && has_idle_simds).then_some(None)?,
    };

    let size = |count: Option<u32>| grouped(count.unwrap_or(0).into());
    let threads = size(resources.workgroup_size.or(resources.max_workgroup_size));
    let larger = format!("Use a {workgroup} of 128 or 256 threads");
    let (cause, fix) = match occupancy.limited_by.filter(|_| filled > LOW) {
        Some(Limiter::Vgprs) => (
            format!(
                "Its {} registers per thread",
                size(resources.vgprs.map(|it| it + resources.agprs.unwrap_or(0)))
            ),
            "Keep fewer values live, or cap the registers with launch bounds as long as none spill"
                .to_owned(),
        ),
        Some(Limiter::Sgprs) => (
            format!("Its {} scalar registers", size(resources.sgprs)),
            "Pass fewer arguments and constants".to_owned(),
        ),
        Some(Limiter::Lds) => (
            format!("Its {} bytes of {lds} per {workgroup}", size(resources.lds_bytes)),
            format!("Use less {lds}, or share it among more threads with a larger {workgroup}"),
        ),
        Some(Limiter::Workgroup) => (format!("Its {workgroup}s of {threads} threads"), larger),
        None => {
            let message = format!(
                "Its {workgroup}s of {threads} threads leave most of the {} lanes of a {wave} empty",
                occupancy.wave_size
            );
            return Some(Cause { message, fix: larger, saving, is_at: |_| true });
        }
    };
    let message = format!(
        "{cause} limit occupancy to {} of the {} that fit on each {cu}, which is too few to hide latency",
        occupancy.waves_per_cu,
        plural(occupancy.most_waves_per_cu, wave),
    );
    Some(Cause { message, fix, saving, is_at: |_| true })
}
