//! Copies go through the driver's staging buffer, because the host memory is not pinned.

use wavetap_profile::units::bytes;
use wavetap_profile::{GpuId, TransferKind};

use super::Proposal;
use crate::activity::Task;
use crate::explain::activity::{Activity, STAGED_BYTES, What};
use crate::explain::graph::Effect;
use crate::explain::role::Role;
use crate::explain::steady::Steady;

/// A copy of at least this size is large enough to show the bandwidth of its link.
const TELLING_BYTES: u64 = 1 << 22;
/// The duration of a call that only queues a copy.
const QUEUEING_NS: f64 = 10_000.0;

struct HostCopy {
    gpu: GpuId,
    is_upload: bool,
    bytes: u64,
    pageable: Option<bool>,
    stack: Option<u32>,
}

fn copy_of(activity: &Activity<'_>) -> Option<HostCopy> {
    let What::Work { gpu, site, stack } = activity.what else { return None };
    let Task::Transfer { kind, bytes, pageable } = site.task else { return None };
    let is_upload = kind == TransferKind::HostToDevice;
    let bytes = bytes
        .filter(|it| *it >= STAGED_BYTES && (is_upload || kind == TransferKind::DeviceToHost))?;
    Some(HostCopy { gpu, is_upload, bytes, pageable, stack })
}

/// The bandwidth, in bytes per nanosecond, of a x16 link of the architecture's PCIe generation.
fn usual_rate(arch: &str) -> f64 {
    let number = |prefix| {
        arch.strip_prefix(prefix)
            .and_then(|it| it.trim_end_matches(char::is_alphabetic).parse::<u32>().ok())
    };
    match (number("sm_"), number("gfx")) {
        (Some(90..), _) | (_, Some(940..1000 | 1200..)) => 50.0,
        (Some(..80), _) | (_, Some(800..=900)) => 12.0,
        _ => 25.0,
    }
}

pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    let pinned =
        steady.all().filter(|(_, usage)| usage.count > 0).filter_map(|(activity, usage)| {
            let copy = copy_of(activity)
                .filter(|it| it.pageable == Some(false) && it.bytes >= TELLING_BYTES)?;
            Some(copy.bytes as f64 / usage.mean_ns())
        });
    let measured = pinned.reduce(f64::max);
    let rate = |gpu: GpuId| {
        measured.unwrap_or_else(|| {
            usual_rate(steady.catalog()[gpu].gpu.arch.as_deref().unwrap_or_default())
        })
    };
    let mut change = steady.change(|activity, usage| {
        let copy = copy_of(activity).filter(|_| usage.count > 0)?;
        let part = 1.0 - copy.bytes as f64 / rate(copy.gpu) / usage.mean_ns();
        // If the profile does not say whether the memory is pageable, assume that it is when a
        // large copy reaches less than a third of the link's bandwidth.
        copy.pageable
            .unwrap_or(part > 2.0 / 3.0 && copy.bytes >= TELLING_BYTES)
            .then_some(Effect::Shorten(part.max(0.0)))
    });
    let copies = Vec::from_iter(
        steady.changed(&change).filter_map(|(it, usage, _)| Some((it, copy_of(it)?, usage))),
    );
    let Some((first, longest, usage)) = copies.iter().max_by_key(|(.., usage)| usage.total_ns)
    else {
        return Vec::new();
    };
    let alike = copies
        .iter()
        .filter(|(it, copy, _)| it.process == first.process && copy.bytes == longest.bytes);
    let message = format!(
        "{} {} {}pageable memory {}, at {}/s",
        bytes(longest.bytes),
        if longest.is_upload { "is copied from" } else { "is copied to" },
        if longest.pageable.is_some() { "" } else { "what seems to be " },
        steady.times_in_step(alike.map(|(.., usage)| usage.count).sum()),
        bytes((1e9 * longest.bytes as f64 / usage.mean_ns()) as u64),
    );
    let place = steady.place_of(&change, |_, usage| usage.total_ns);
    // The host need not wait for an upload from pinned memory.
    let uploads = copies.iter().filter(|(_, copy, _)| copy.is_upload);
    let uploads = rustc_hash::FxHashSet::from_iter(
        uploads.map(|(it, copy, _)| (it.process, copy.stack, it.operator())),
    );
    change.extend(steady.change(|activity, usage| {
        let (What::Call(call) | What::Wait(call)) = activity.what else { return None };
        (matches!(call.role, Role::Copy { .. })
            && uploads.contains(&(activity.process, call.stack, call.operator)))
        .then_some(())?;
        match activity.what {
            What::Wait(_) => (call.role == Role::Copy { blocks: false }).then_some(Effect::Remove),
            _ => Some(Effect::Shorten((1.0 - QUEUEING_NS / usage.mean_ns()).max(0.0))),
        }
    }));
    vec![Proposal::new(
        change,
        place,
        message,
        "Pin the host's memory (pin_memory=True, hipHostMalloc, cudaMallocHost)",
    )]
}

#[cfg(test)]
mod tests {
    use crate::fixture::advice;

    #[test]
    fn a_pageable_copy_saves_what_the_link_allows() {
        let found =
            advice(|step| _ = step.at(1).upload(25_000_000, true, 8000).at(2).launch("a", 2000));
        assert_eq!(found, [("pageable_copy".to_owned(), Some(1), 70)]);
    }

    #[test]
    fn a_pinned_copy_is_as_fast_as_it_can_be() {
        assert_eq!(
            advice(|step| _ = step.at(1).upload(25_000_000, false, 8000).at(2).launch("a", 2000)),
            []
        );
    }
}
