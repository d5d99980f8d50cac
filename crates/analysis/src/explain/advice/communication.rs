//! Nothing computes while the ranks communicate.

use super::Proposal;
use crate::activity::Kind;
use crate::explain::activity::What;
use crate::explain::graph::Effect;
use crate::explain::role::Role;
use crate::explain::steady::Steady;

pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    let change = steady.change(|activity, _| match activity.what {
        What::Work { site, .. } => {
            (site.kind == Kind::Communication).then_some(Effect::Shorten(1.0))
        }
        What::Call(call) => {
            (call.role == Role::Mpi && steady.division.repeats).then_some(Effect::Shorten(1.0))
        }
        _ => None,
    });
    let exposed_ns = steady.changed(&change).map(|(_, usage, _)| usage.path_ns).sum();
    let may_wait = if steady.graph.assumptions.lone_collectives > 0 {
        ", including any wait for ranks that are not in the profile"
    } else {
        ""
    };
    let place = steady.place_of(&change, |_, usage| usage.path_ns);
    // Overlapping can hide no more communication time than there is compute time.
    let computing = steady
        .on_path()
        .filter(|(it, _)| matches!(it.what, What::Work { site, .. } if site.kind == Kind::Compute));
    let compute_ns = computing.map(|(_, usage)| usage.path_ns).sum();
    let mut message =
        format!("Communication delays the work by {}{may_wait}", steady.time_in_step(exposed_ns));
    if compute_ns < exposed_ns {
        let share = 100.0 * compute_ns as f64 / exposed_ns as f64;
        message += &format!(". There is enough compute to hide {share:.0}% of that");
    }
    vec![Proposal {
        most_ns: Some(compute_ns),
        ..Proposal::new(change, place, message, "Overlap it with compute, or send less data")
    }]
}

#[cfg(test)]
mod tests {
    use crate::fixture::advice;

    #[test]
    fn a_collective_hides_only_behind_as_much_computing_as_there_is() {
        let found = advice(|step| _ = step.at(1).launch("a", 3000).at(2).all_reduce(7000));
        assert_eq!(found, [("communication".to_owned(), Some(2), 30)]);
    }

    #[test]
    fn one_that_is_hidden_already_gains_nothing() {
        assert_eq!(advice(|step| _ = step.on(0).launch("a", 8000).on(1).all_reduce(7000)), []);
    }
}
