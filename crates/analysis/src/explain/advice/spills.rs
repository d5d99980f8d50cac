//! An important kernel spills much of its data to scratch memory.

use wavetap_profile::units::grouped;

use super::{Proposal, heaviest};
use crate::activity::Kind;
use crate::diagnosis::rules::spills::share_in_scratch;
use crate::explain::activity::{Activity, What};
use crate::explain::graph::Effect;
use crate::explain::short_name;
use crate::explain::steady::Steady;

/// A kernel is important if it takes at least this share of all compute kernel time.
const MATTERS: f64 = 0.05;

pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    let site = |activity: &Activity<'_>| match activity.what {
        What::Work { site, .. } if site.kind == Kind::Compute => Some(*site),
        _ => None,
    };
    // The kernel, its scratch bytes per thread, and the share of its data that is in scratch.
    let spilling = |activity: &Activity<'_>| {
        let site = site(activity)?;
        Some((
            site.kernel()?,
            site.scratch_bytes,
            share_in_scratch(site.scratch_bytes, site.vgprs)?,
        ))
    };
    let kernels_ns: f64 = steady
        .all()
        .filter(|(it, _)| site(it).is_some())
        .map(|(_, usage)| usage.total_ns as f64)
        .sum();
    let propose = |(kernel, bytes): (_, u32)| {
        let own = |activity: &Activity<'_>| {
            spilling(activity).filter(|it| (it.0, it.1) == (kernel, bytes))
        };
        let change = steady.change(|activity, _| Some(Effect::Shorten(own(activity)?.2)));
        let total_ns: u64 = steady.changed(&change).map(|(_, usage, _)| usage.total_ns).sum();
        (total_ns as f64 >= MATTERS * kernels_ns).then_some(())?;
        let message = format!(
            "{} takes {}, and spills {} bytes of registers or local arrays to scratch for each thread",
            short_name(&steady.catalog().names[kernel]),
            steady.time_in_step(steady.usage_of(&change, |_| true).total_ns),
            grouped(bytes.into()),
        );
        let fix = "Keep fewer values live, or loosen its launch bounds; `record --counters full` measures what that saves";
        let place = steady.place_of(&change, |_, usage| usage.total_ns);
        Some(Proposal { is_always_told: true, ..Proposal::new(change, place, message, fix) })
    };
    let weights = steady
        .all()
        .filter_map(|(it, usage)| spilling(it).map(|it| ((it.0, it.1), usage.total_ns)));
    heaviest(weights).filter_map(propose).collect()
}
