//! Each lane loads a few bytes at a time, so the data takes many instructions and little is in
//! flight.

use wavetap_profile::TraceMethod;

use super::{Cause, MOSTLY_WAITING, percent, uncoalesced, worthwhile};
use crate::diagnosis::limit::SHORT_NS;
use crate::diagnosis::{Code, Counted, Evidence, plural};
use crate::isa::{InstructionCost, Kind};

const WIDEST_BYTES: f64 = 16.0;
/// Bytes per lane of 8-bit and 16-bit loads. Below this range few lanes are loading, and 32-bit
/// loads nearly saturate memory bandwidth.
const NARROW_BYTES: std::ops::Range<f64> = 0.75..2.5;
/// If a smaller share of L1's traffic goes on to L2, the loads are broadcasts or cache hits.
const STREAMING: f64 = 0.45;
/// A loop with this many narrow loads could merge some of them.
const MANY_LOADS: usize = 8;
/// A load that takes more cycles to issue may be scattered, or stuck behind a full queue.
const MOST_CYCLES_EACH: f64 = 32.0;

pub(super) fn find(evidence: &Evidence<'_>) -> Option<Cause> {
    let is_coalesced = uncoalesced::is_coalesced(evidence);
    (is_coalesced != Some(false)).then_some(())?;
    let counted = evidence.counted.as_ref().filter(|_| is_coalesced.is_some());
    let (message, saving) =
        counted.and_then(in_counters).or_else(|| in_trace(evidence.code.as_ref()?))?;
    let fix = "Load and store 16 bytes at a time, as with float4 or uint4, and align the arrays to 16 bytes".to_owned();
    Some(Cause { message, fix, saving: Some(worthwhile(saving)?), is_at })
}

fn in_counters(counted: &Counted) -> Option<(String, f64)> {
    let bytes = counted.value("diagnosis.load_bytes").filter(|it| NARROW_BYTES.contains(it))?;
    // On AMD, loads that hit in L1 look narrow too. Stores do not.
    let stores_agree =
        counted.value("diagnosis.store_bytes").is_none_or(|it| it < NARROW_BYTES.end);
    (stores_agree && counted.value("diagnosis.l2_per_l1")? >= STREAMING).then_some(())?;
    let waiting = counted.value("wave.stall_long_scoreboard").or(counted.value("wave.waiting"));
    (counted.value("wave.duration")? >= SHORT_NS && waiting.is_none_or(|it| it >= MOSTLY_WAITING))
        .then_some(())?;
    let message = format!(
        "Each thread loads only {} at a time, so too little data is in flight to saturate memory bandwidth",
        plural(bytes.round() as u64, "byte")
    );
    Some((message, counted.saving_with_wider_requests(WIDEST_BYTES / bytes)?))
}

fn in_trace(code: &Code<'_>) -> Option<(String, f64)> {
    let (dispatch, part) = code.first;
    let loads =
        Vec::from_iter(part.instructions.iter().filter(|row| is_at(row) && row.loop_depth > 0));
    (dispatch.method == TraceMethod::ThreadTrace && loads.len() >= MANY_LOADS).then_some(())?;
    let sum = |each: fn(&InstructionCost) -> f64| loads.iter().map(|row| each(row)).sum::<f64>();
    let (cost, hits) = (sum(|row| row.cost as f64), sum(|row| row.hits.unwrap_or(0) as f64));
    (cost / hits <= MOST_CYCLES_EACH).then_some(())?;
    let (share, bytes) =
        (sum(|row| row.share), loads.iter().filter_map(|row| row.operation.bytes).max()?);
    let message = format!(
        "Issuing the {} loads of {} in its loops takes {} of its waves' time",
        loads.len(),
        plural(bytes, "byte"),
        percent(share)
    );
    Some((message, share * (1.0 - f64::from(bytes) / WIDEST_BYTES)))
}

fn is_at(row: &InstructionCost) -> bool {
    row.is_global() && row.kind == Kind::Load && row.operation.bytes.is_some_and(|bytes| bytes <= 4)
}
