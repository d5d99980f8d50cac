//! The kernels are shorter than their launches.

use wavetap_profile::units::{duration, grouped};

use super::{Culprit, Proposal};
use crate::activity::Kind;
use crate::explain::activity::{Activity, What};
use crate::explain::graph::Effect;
use crate::explain::steady::Steady;

/// With fewer launches in total, launch overhead is only a start-up cost.
const FEWEST_KERNELS: u64 = 100;

/// The gap between two kernels of a graph on NVIDIA: the median in a real graph on an H200.
const GRAPH_GAP_NS: f64 = 416.0;

/// The share of an activity's time that disappears if launches cost nothing.
pub fn launching_share(activity: &Activity<'_>) -> f64 {
    match &activity.what {
        What::Host(portions) => {
            portions.iter().filter(|it| it.task.is_none()).map(|it| it.share).sum()
        }
        What::Call(call) => call.is_launching.into(),
        What::Latency => 1.0,
        _ => 0.0,
    }
}

pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    let launched = steady.change(|activity, _| match activity.what {
        What::Work { site, .. } if site.kind != Kind::Transfer && !site.is_in_graph => {
            Some(Effect::Shorten(0.0))
        }
        _ => None,
    });
    let kernels = steady.usage_of(&launched, |_| true);
    if kernels.count < FEWEST_KERNELS {
        return Vec::new();
    }
    let (each, mean) =
        (steady.per_step(kernels.count).round() as u64, duration(kernels.mean_ns() as u64));
    let message = match each {
        ..=1 => format!("The host cannot launch kernels of {mean} fast enough"),
        _ => format!(
            "The host cannot launch {} short kernels fast enough: on average each runs for {mean}",
            grouped(each)
        ),
    };
    let place = Culprit {
        line: steady.place_of(&launched, |_, usage| usage.count).line,
        ..Culprit::default()
    };
    let is_on_nvidia = steady.is_on_nvidia();
    let change = steady.change(|activity, _| {
        let part = match activity.what {
            What::Gap { usual_ns } if is_on_nvidia => 1.0 - GRAPH_GAP_NS / usual_ns as f64,
            _ => launching_share(activity),
        };
        (part > 0.0).then_some(Effect::Shorten(part))
    });
    // The replay lets kernels of different streams overlap, but the GPU may have no room for that.
    // So the saving is capped at the idle time.
    let most_ns = steady.excerpt.parts.iter().map(|part| steady.idle_ns(part)).max();
    vec![Proposal {
        most_ns,
        ..Proposal::new(change, place, message, "Capture them in a graph, or fuse them")
    }]
}

#[cfg(test)]
mod tests {
    use crate::fixture::advice;

    #[test]
    fn short_kernels_wait_for_their_launches() {
        let found = advice(|step| (0..100).for_each(|_| _ = step.at(1).pass(15).launch("a", 4)));
        assert_eq!(found, [("launch_bound".to_owned(), Some(1), 75)]);
    }

    #[test]
    fn kernels_of_several_streams_are_not_promised_to_overlap() {
        let found = advice(|step| {
            (0..100).for_each(|it| _ = step.on(it % 4).at(1).pass(15).launch("a", 10))
        });
        assert_eq!(found, [("launch_bound".to_owned(), Some(1), 50)]);
    }

    #[test]
    fn long_kernels_do_not() {
        assert_eq!(
            advice(|step| (0..100).for_each(|_| _ = step.at(1).pass(15).launch("a", 40))),
            []
        );
    }
}
