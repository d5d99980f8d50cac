//! Register spills and local arrays go to scratch, which is as slow as any other memory.

use wavetap_profile::units::grouped;

use super::{Cause, percent, worthwhile};
use crate::diagnosis::counted::REACHABLE;
use crate::diagnosis::{Evidence, Words, plural};
use crate::isa::InstructionCost;

/// Libraries reserve up to this much scratch for rare paths, such as the sine of a huge angle.
const RARELY_USED_BYTES: u32 = 64;

/// ROCm gives this much to a kernel whose stack has no known size, as with `printf` or `assert`.
const DEFAULT_STACK_BYTES: u32 = 1024;

/// The share of a work-item's private data that is in scratch, if there is enough to matter.
pub fn share_in_scratch(scratch_bytes: u32, vgprs: u32) -> Option<f64> {
    let (scratch, registers) = (f64::from(scratch_bytes), 4.0 * f64::from(vgprs));
    (scratch_bytes > RARELY_USED_BYTES && scratch_bytes != DEFAULT_STACK_BYTES)
        .then(|| scratch / (scratch + registers))
}

pub(super) fn find(evidence: &Evidence<'_>) -> Option<Cause> {
    let (counted, code) = (evidence.counted.as_ref(), evidence.code.as_ref());
    let Words { scratch, workgroup, .. } = evidence.words();
    let launch = evidence.launch.as_ref();
    let resources = launch.map(|it| it.resources).unwrap_or_default();
    // Some recordings give 0 for an unknown scratch size.
    let is_out_of_registers = launch.and_then(|it| {
        it.spills().filter(|_| resources.scratch_bytes > Some(0)).or(it.uses_all_registers())
    });

    let traffic = counted.and_then(|it| Some((it, it.share("diagnosis.scratch_share")?)));
    let waited = code.and_then(|code| code.share_of(is_at));
    let (cost, saving) = match (traffic, waited) {
        (Some((counted, share)), _) => {
            let saving = counted.saving_with_traffic(1.0 - share, evidence.is_nvidia());
            // A wave that waits for scratch need not keep any unit busy.
            let saving = saving.max(
                waited.unwrap_or(0.0).min(counted.saving_in_parallel(f64::MAX).unwrap_or(0.0)),
            );
            (Some(format!("{} of its memory traffic", percent(share))), Some(worthwhile(saving)?))
        }
        (None, Some(share)) => (
            Some(format!("{} of its waves' time", percent(share))),
            Some(worthwhile(share * REACHABLE)?),
        ),
        (None, None) => {
            let bytes = resources.scratch_bytes?;
            let is_large = share_in_scratch(bytes, 0).is_some();
            (is_large || resources.vgpr_spills > Some(0)).then_some((None, None))?
        }
    };

    let size = resources.scratch_bytes.filter(|bytes| *bytes > 0);
    let size = size
        .map(|bytes| format!(", {} bytes per thread", grouped(bytes.into())))
        .unwrap_or_default();
    let cost = cost.map(|cost| format!(", which takes {cost}")).unwrap_or_default();
    let fewer = format!(
        "Keep fewer values live: use smaller tiles, unroll less, or allow more registers with a smaller {workgroup} or looser launch bounds"
    );
    let constant = "index local arrays only with constants, by unrolling their loops";
    let (what, fix) = match (is_out_of_registers, resources.vgpr_spills) {
        (Some(true), Some(count)) => (format!("It spills {}", plural(count, "register")), fewer),
        (Some(true), None) => ("It spills registers".to_owned(), fewer),
        (Some(false), _) => (
            "It moves local arrays or a stack".to_owned(),
            format!("They are as slow as register spills. Inline its calls, and {constant}"),
        ),
        (None, _) => {
            ("It spills registers or local arrays".to_owned(), format!("{fewer}; {constant}"))
        }
    };
    Some(Cause { message: format!("{what} to {scratch}{size}{cost}"), fix, saving, is_at })
}

fn is_at(row: &InstructionCost) -> bool {
    row.operation.is_scratch
}
