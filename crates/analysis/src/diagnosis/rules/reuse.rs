//! The kernel reloads the same data through the caches instead of keeping it in LDS or registers.

use wavetap_counters::metrics::Unit;
use wavetap_profile::TraceMethod;

use super::{Cause, percent, times, uncoalesced, worthwhile};
use crate::diagnosis::{Code, Evidence};
use crate::isa::{self, InstructionCost, Kind};

/// Caches serve a stencil's few neighbours as fast as a tile would.
const MANY_REREADS: f64 = 8.0;
/// If LDS is busier than this, the kernel is already tiled.
const USES_LDS: f64 = 0.1;
/// The share of the loads that remains with a modest tile.
const TILED: f64 = 0.25;

/// Four times what any GPU's memory delivers to a SIMD per cycle, so only caches can reach it.
const CACHED_BYTES_PER_CYCLE: f64 = 8.0;
/// A trace sees few SIMDs. If those ran fewer waves, the others may be idle and leave them all of
/// the memory's bandwidth.
const MANY_WAVES: u64 = 32;
const LONG_LOOP: u64 = 16;
const MOSTLY: f64 = 0.5;

pub(super) fn find(evidence: &Evidence<'_>) -> Option<Cause> {
    (uncoalesced::is_coalesced(evidence) != Some(false)).then_some(())?;
    let rereads =
        evidence.counted.as_ref().and_then(|it| Some((it, it.value("diagnosis.rereads")?)));
    let lds = evidence.words().lds;
    let (message, saving) = match rereads {
        Some((counted, rereads)) => {
            (rereads >= MANY_REREADS && counted.busy(Unit::Lds).unwrap_or(0.0) < USES_LDS)
                .then_some(())?;
            let message = format!(
                "It loads each byte at least {} times through the caches, with no reuse in {lds}",
                times(rereads)
            );
            (
                message,
                counted
                    .saving(|unit| if [Unit::L1, Unit::L2].contains(&unit) { TILED } else { 1.0 }),
            )
        }
        None => {
            let (rate, waiting) = cached_loop(evidence.code.as_ref()?)?;
            let message = format!(
                "Its main loop waits for loads {} of the time, and has no reuse in {lds}. It loads at least {rate:.0} bytes per cycle per SIMD, more than memory can deliver, so it must be rereading cached data",
                percent(waiting)
            );
            (message, waiting * (1.0 - TILED))
        }
    };
    let fix = format!(
        "Load each tile into {lds} once and share it among the threads, or compute several results in each thread"
    );
    Some(Cause { message, fix, saving: Some(worthwhile(saving)?), is_at })
}

/// Looks in a thread trace for a long loop that only loads from the caches and computes. Returns
/// the bytes that it loads per cycle, and the share of the time that waves wait for those loads.
fn cached_loop(code: &Code<'_>) -> Option<(f64, f64)> {
    let (dispatch, part) = code.first;
    (dispatch.method == TraceMethod::ThreadTrace && code.rows().all(|row| row.kind != Kind::Lds))
        .then_some(())?;
    let waiting = dispatch.causes.iter().find(|it| it.cause == isa::Cause::Memory)?.share;
    let main = part.loops.first().filter(|it| it.share >= MOSTLY && waiting >= MOSTLY)?;
    let waves = dispatch.waves.filter(|waves| *waves >= MANY_WAVES)?;
    (main.iterations? >= LONG_LOOP.saturating_mul(waves)).then_some(())?;
    let body =
        part.instructions.iter().filter(|row| (main.first..=main.last).contains(&row.position));
    let sum = |each: fn(&InstructionCost) -> u32| -> f64 {
        body.clone().map(|row| f64::from(each(row)) * row.hits.unwrap_or(0) as f64).sum()
    };
    let lane_bytes = sum(|row| if is_at(row) { row.operation.bytes.unwrap_or(0) } else { 0 });
    let arithmetic = sum(|row| [Kind::Vector, Kind::Matrix].contains(&row.kind).into());
    let stores = sum(|row| (row.kind == Kind::Store).into());
    let rate = lane_bytes * f64::from(dispatch.wave_size)
        / dispatch.simd_cycles.unwrap_or(dispatch.cost) as f64;
    (stores == 0.0 && arithmetic >= lane_bytes / 4.0 && rate >= CACHED_BYTES_PER_CYCLE)
        .then_some((rate, waiting))
}

fn is_at(row: &InstructionCost) -> bool {
    row.is_global() && row.kind == Kind::Load
}
