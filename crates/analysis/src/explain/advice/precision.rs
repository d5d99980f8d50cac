//! Matrices are multiplied in FP32, on a GPU that is much faster at lower precision.

use std::collections::BTreeMap;

use wavetap_profile::{GpuId, Roof};

use super::Proposal;
use crate::efficiency::{Class, is_plain_fp32};
use crate::explain::activity::{Activity, What};
use crate::explain::graph::Effect;
use crate::explain::steady::Steady;
use crate::roofline::unit_peaks;

/// No matrix product is assumed to get shorter than this.
const SHORTEST_NS: f64 = 10_000.0;

pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    let catalog = steady.catalog();
    let product = |activity: &Activity<'_>| match activity.what {
        What::Work { gpu, site, .. } if is_plain_fp32(&catalog.names[site.kernel()?]) => {
            Some((gpu, site.caller))
        }
        _ => None,
    };
    let mut speedups = BTreeMap::new();
    for (gpu, _) in steady.all().filter_map(|(activity, _)| product(activity)) {
        speedups.entry(&catalog[gpu].gpu.arch).or_insert_with(|| speedup(gpu, steady));
    }
    let Some((has_tf32, factor)) = speedups.values().find_map(|it| *it) else { return Vec::new() };
    let change = steady.change(|activity, usage| {
        let (gpu, caller) = product(activity)?;
        let (_, factor) = speedups[&catalog[gpu].gpu.arch]?;
        let rated = steady.evidence.rates.of(caller).filter(|it| it.class == Class::Matrix);
        let for_memory =
            rated.and_then(|it| Some(it.memory_ns? / it.time_ns as f64)).unwrap_or(0.0);
        let left = (1.0 / factor).max(for_memory).max(SHORTEST_NS / usage.mean_ns());
        (left < 1.0).then_some(Effect::Shorten(1.0 - left))
    });
    let (shorter, fix) = match has_tf32 {
        true => ("TF32", "Allow TF32 (torch.backends.cuda.matmul.allow_tf32), or compute in BF16"),
        false => ("FP16", "Compute in FP16, if that is precise enough"),
    };
    let time = steady.time_in_step(steady.usage_of(&change, |_| true).total_ns);
    let message = format!(
        "Matrix products take {time} in FP32, and this GPU is {factor:.0} times as fast in {shorter}"
    );
    let place = steady.place_of(&change, |_, usage| usage.total_ns);
    vec![Proposal::new(change, place, message, fix)]
}

/// Whether to suggest TF32 rather than FP16, and that type's speedup over FP32. `None` if neither
/// is at least twice as fast.
fn speedup(gpu: GpuId, steady: &Steady<'_, '_>) -> Option<(bool, f64)> {
    let peaks = unit_peaks(steady.catalog(), gpu);
    let fp32 = [Roof::Fp32, Roof::MatrixFp32]
        .iter()
        .filter_map(|it| peaks.get(it).copied())
        .reduce(f64::max)?;
    let factor = |roof| peaks.get(&roof).map(|peak| peak / fp32).filter(|factor| *factor >= 2.0);
    factor(Roof::MatrixTf32)
        .map(|it| (true, it))
        .or_else(|| Some((false, factor(Roof::MatrixFp16)?)))
}

#[cfg(test)]
mod tests {
    use crate::fixture::advice;

    #[test]
    fn an_mi210_is_four_times_as_fast_in_fp16() {
        let found = advice(|step| _ = step.at(1).launch("Cijk_Ailk_Bljk_SB_MT128x128x16", 8000));
        assert_eq!(found, [("precision".to_owned(), Some(1), 75)]);
    }

    #[test]
    fn products_in_fp16_are_left_alone() {
        assert_eq!(
            advice(|step| _ = step.at(1).launch("Cijk_Ailk_Bljk_HHS_BH_MT128x128x16", 8000)),
            []
        );
    }
}
