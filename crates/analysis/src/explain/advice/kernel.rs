//! An operator's kernels are far below what the GPU can do for its shapes.

use super::{Proposal, heaviest};
use crate::efficiency::Class;
use crate::explain::activity::{Activity, What};
use crate::explain::graph::Effect;
use crate::explain::steady::Steady;

/// A kernel below the `POOR` share of its peak is assumed to be able to reach the `FAIR` share.
const POOR: f64 = 0.2;
const FAIR: f64 = 0.5;
/// A shorter call cannot fill a GPU.
const SHORTEST_NS: u64 = 50_000;

pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    // For a slow kernel: its operator, the share of the peak that it reaches, and its rates.
    let slow = |activity: &Activity<'_>| {
        let What::Work { site, .. } = activity.what else { return None };
        let rated = steady
            .evidence
            .rates
            .of(site.caller)
            .filter(|it| it.time_ns / it.count >= SHORTEST_NS)?;
        let reached = rated.least_ns()? / rated.time_ns as f64;
        let is_judged =
            matches!(rated.class, Class::Matrix | Class::Elementwise) && site.kernel().is_some();
        (is_judged && reached < POOR).then_some((site.caller.operator?, reached, rated))
    };
    let propose = |operator| {
        let own = |activity: &Activity<'_>| slow(activity).filter(|it| it.0 == operator);
        let change = steady.change(|activity, _| {
            let (_, reached, rated) = own(activity)?;
            let shortest = (SHORTEST_NS / 2 * rated.count) as f64 / rated.time_ns as f64;
            Some(Effect::Shorten(1.0 - (reached / FAIR).max(shortest)))
        });
        let (longest, ..) = steady.changed(&change).max_by_key(|(_, usage, _)| usage.total_ns)?;
        let (_, reached, rated) = own(longest)?;
        let message = format!(
            "{} takes {} at {:.0}% of the GPU's peak",
            &steady.catalog().names[operator],
            steady.time_in_step(steady.usage_of(&change, |_| true).total_ns),
            100.0 * reached
        );
        let fix = match rated.class {
            Class::Matrix => {
                "Make the sizes multiples of 16, or batch small products; `record --counters` \
                 shows more"
            }
            _ => {
                "Make the tensors contiguous, or fuse the operator; `record --counters` shows more"
            }
        };
        let place = steady.place_of(&change, |_, usage| usage.total_ns);
        Some(Proposal::new(change, place, message, fix))
    };
    heaviest(steady.on_path().filter_map(|(it, usage)| Some((slow(it)?.0, usage.path_ns))))
        .filter_map(propose)
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::fixture::advice;

    /// The copy moves 1.64 GB, which takes 1 ms on an MI210.
    fn copy_in(time: i64) -> Vec<(String, Option<u32>, u32)> {
        advice(|step| {
            _ = step.at(1).launch("elementwise_kernel", time).by(
                "aten::copy_",
                "[[204800000], [204800000]]",
                "float",
            )
        })
    }

    #[test]
    fn a_copy_at_a_tenth_of_the_peak_can_be_five_times_as_fast() {
        assert_eq!(copy_in(10_000), [("kernel".to_owned(), Some(1), 80)]);
    }

    #[test]
    fn one_at_half_of_it_is_left_alone() {
        assert_eq!(copy_in(2000), []);
    }
}
