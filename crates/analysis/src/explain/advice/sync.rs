//! The host waits for the GPU, which then waits for the host.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use wavetap_profile::Span;

use super::{Proposal, heaviest};
use crate::explain::activity::{Activity, CallSite, What};
use crate::explain::graph::Effect;
use crate::explain::role::{Role, Scope};
use crate::explain::steady::{Change, Steady, covered_ns};

fn wait_of(activity: &Activity<'_>) -> Option<CallSite> {
    if let What::Wait(call) = activity.what {
        Some(call).filter(|call| call.role != Role::Free && !call.uploads)
    } else {
        None
    }
}

pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    // Reading a value back is a copy and then a wait, from one line or operator.
    let place = |activity: &Activity<'_>| {
        let (call, line) = (wait_of(activity)?, activity.line(steady.catalog()));
        Some((line, line.is_none().then_some(call.operator.unwrap_or(call.name))))
    };
    let waits = steady.on_path().filter(|(_, usage)| usage.count > 0);
    let places = Vec::from_iter(heaviest(
        waits.filter_map(|(it, usage)| Some((place(it)?, usage.total_ns))),
    ));
    let at = |own| steady.change(|it, _| (place(it) == Some(own)).then_some(Effect::Remove));
    let each = Vec::from_iter(places.iter().map(|own| describe(steady, at(*own), "")));
    if places.is_empty() || each.iter().any(|proposal| proposal.worth(steady).is_some()) {
        return each;
    }
    // No single wait is worth removing, because the next may take its place. Try removing them all.
    vec![describe(
        steady,
        steady.change(|it, _| wait_of(it).map(|_| Effect::Remove)),
        " and elsewhere",
    )]
}

fn describe(steady: &Steady<'_, '_>, change: Change, others: &str) -> Proposal {
    let calls =
        steady.changed(&change).filter_map(|(it, usage, _)| Some((wait_of(it)?, usage.total_ns)));
    let name = heaviest(calls.map(|(call, ns)| (call.operator.unwrap_or(call.name), ns)))
        .next()
        .unwrap_or_default();
    let message = format!(
        "The host waits {} for the GPU in {}{others}, and the GPU then runs out of work",
        steady.time_in_step(waited_ns(steady, &change)),
        &steady.catalog().names[name],
    );
    let place = steady.place_of(&change, |_, usage| usage.total_ns);
    let waits = || steady.changed(&change).filter_map(|(it, ..)| wait_of(it));
    let fix = match waits().all(|call| call.role == Role::Wait(Scope::Device)) {
        true if gpus_take_turns(steady) => {
            "Launch work on all GPUs before waiting for any, or remove this wait"
        }
        true => "Remove this wait, or move it later, once more work is queued",
        false => "Keep the result on the GPU, or wait for it later, once more work is queued",
    };
    Proposal::new(change, place, message, fix)
}

/// The time in which any thread was in one of these waits, for the process with the most.
fn waited_ns(steady: &Steady<'_, '_>, change: &Change) -> u64 {
    let chosen = FxHashSet::from_iter(change.iter().map(|(index, _)| *index as u32));
    let (mut processes, asked) =
        (BTreeMap::<_, Vec<_>>::new(), steady.division.host_time(steady.warm_up));
    for wait in &steady.graph.occurrences {
        if chosen.contains(&wait.activity) && asked.contains(&wait.asked) {
            let span = Span { start: wait.asked, end: wait.asked.saturating_add_unsigned(wait.ns) };
            processes
                .entry(steady.graph.activities[wait.activity as usize].process)
                .or_default()
                .push(span);
        }
    }
    processes.into_values().map(covered_ns).max().unwrap_or(0).min(steady.total_ns)
}

/// Whether most work of the other GPUs runs while the busiest GPU is idle.
fn gpus_take_turns(steady: &Steady<'_, '_>) -> bool {
    let gpus = steady.work_by_gpu(&steady.excerpt.parts[0], |_| true);
    let all = Vec::from_iter(gpus.values().flatten().copied());
    let busy = Vec::from_iter(gpus.into_values().map(covered_ns));
    let longest_ns = busy.iter().copied().max().unwrap_or(0);
    covered_ns(all) - longest_ns > (busy.iter().sum::<u64>() - longest_ns) / 2
}

#[cfg(test)]
mod tests {
    use wavetap_profile::ThreadState::Running;

    use crate::fixture::{Program, advice};

    #[test]
    fn a_wait_comes_before_the_host_work_that_it_exposes() {
        let found = advice(|step| {
            _ = step.at(1).launch("a", 6000).at(2).synchronize().at(3).spend(4000, Running)
        });
        assert_eq!(
            found,
            [("sync".to_owned(), Some(2), 40), ("host_work".to_owned(), Some(3), 40)]
        );
    }

    #[test]
    fn gpus_are_told_to_work_together_only_if_they_take_turns() {
        let fix = |takes_turns: bool| {
            let mut program = Program::of_steps(|step| {
                for gpu in 0..2 {
                    step.on_gpu(gpu).at(1).launch("a", 6000);
                    if takes_turns || gpu == 1 {
                        step.at(2).wait("hipDeviceSynchronize", 5).at(3).spend(2000, Running);
                    }
                }
            });
            let advice = program.summary().explanation.advice;
            advice.into_iter().find(|it| it.code == "sync").unwrap().fix
        };
        assert!(fix(true).contains("all GPUs") && !fix(false).contains("all GPUs"));
    }

    #[test]
    fn a_wait_that_the_next_launch_follows_at_once_costs_nothing() {
        assert_eq!(advice(|step| _ = step.at(1).launch("a", 6000).at(2).synchronize()), []);
    }
}
