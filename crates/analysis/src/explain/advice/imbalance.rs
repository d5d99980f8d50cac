//! The GPUs of one process share a task, and one of them has more than its share.

use std::collections::BTreeMap;

use wavetap_profile::GpuId;

use super::{Proposal, heaviest};
use crate::activity::Kind;
use crate::explain::activity::{Activity, What};
use crate::explain::graph::Effect;
use crate::explain::steady::{Steady, covered_ns};

/// The busiest GPU must compute this many times as long as the others do on average.
const LEAST_RATIO: f64 = 1.2;

/// The proposed change gives each GPU the mean of their compute times, so the others take longer.
pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    let main = &steady.excerpt.parts[0];
    let kernel_of = |activity: &Activity<'_>| match activity.what {
        What::Work { gpu, site, .. } if site.kind == Kind::Compute => {
            Some((gpu, site.kernel()?)).filter(|_| activity.process == main.process)
        }
        _ => None,
    };
    let kernels = || {
        let launched = steady.all().filter(|(_, usage)| usage.count > 0);
        launched.filter_map(|(activity, usage)| Some((kernel_of(activity)?, usage)))
    };
    let Some(kernel) = heaviest(kernels().map(|((_, name), it)| (name, it.path_ns))).next() else {
        return Vec::new();
    };
    // A GPU that never runs the main kernel has a task of its own.
    let mut counts = BTreeMap::<GpuId, u64>::new();
    for ((gpu, _), usage) in
        kernels().filter(|((_, name), _)| *name == kernel).filter(|(_, usage)| usage.total_ns > 0)
    {
        *counts.entry(gpu).or_default() += usage.count;
    }
    if counts.len() < 2 {
        return Vec::new();
    }
    let work = steady.work_by_gpu(main, |kind| kind == Kind::Compute).into_iter();
    let sharing = work.filter(|(gpu, _)| counts.contains_key(gpu));
    let times = BTreeMap::from_iter(sharing.map(|(gpu, spans)| (gpu, covered_ns(spans) as f64)));
    let Some((&busiest, &most_ns)) = times.iter().max_by(|a, b| a.1.total_cmp(b.1)) else {
        return Vec::new();
    };
    let sum_ns: f64 = times.values().sum();
    let others_ns = (sum_ns - most_ns) / (counts.len() - 1) as f64;
    if most_ns < LEAST_RATIO * others_ns {
        return Vec::new();
    }

    let mean_ns = sum_ns / counts.len() as f64;
    let change = steady.change(|activity, _| {
        Some(Effect::Shorten(1.0 - mean_ns / times.get(&kernel_of(activity)?.0)?))
    });
    let place = steady.place_of(&change, |activity, usage| {
        if kernel_of(activity).is_some_and(|(gpu, _)| gpu == busiest) { usage.total_ns } else { 0 }
    });
    let message = format!(
        "{} computes for {}, and the other GPUs for {:.0}% of that on average",
        steady.catalog()[busiest].label(),
        steady.time_in_step(most_ns as u64),
        100.0 * others_ns / most_ns,
    );
    let fix = match counts.values().any(|it| LEAST_RATIO * *it as f64 <= counts[&busiest] as f64) {
        true => "It runs more kernels. Balance them across the GPUs",
        false => "Balance the work across the GPUs, or check that GPU's clock speed",
    };
    vec![Proposal::new(change, place, message, fix)]
}

#[cfg(test)]
mod tests {
    use crate::fixture::advice;

    #[test]
    fn balanced_gpus_end_together() {
        let found = advice(|step| {
            step.on_gpu(1).at(1).launch("a", 2000).on_gpu(0).at(2).launch("a", 8000);
            step.at(3).wait("hipDeviceSynchronize", 5);
        });
        assert_eq!(found, [("imbalance".to_owned(), Some(2), 37)]);
    }

    #[test]
    fn gpus_with_different_tasks_are_not_compared() {
        let found = advice(|step| {
            step.on_gpu(1).launch("b", 2000).on_gpu(0).launch("a", 8000);
            step.wait("hipDeviceSynchronize", 5);
        });
        assert_eq!(found, []);
    }

    #[test]
    fn gpus_that_work_in_turn_gain_nothing_from_balance() {
        let found = advice(|step| {
            step.on_gpu(1).launch("a", 2000).synchronize();
            step.on_gpu(0).launch("a", 8000).synchronize();
        });
        assert!(found.iter().all(|(code, ..)| code != "imbalance"), "{found:?}");
    }
}
