//! The program repeatedly allocates and frees memory through the driver.

use super::Proposal;
use crate::explain::activity::What;
use crate::explain::graph::Effect;
use crate::explain::role::Role;
use crate::explain::steady::Steady;

/// A program without steps needs this many frees to get the advice, since every program allocates.
const FEWEST_FREES: u64 = 10;

pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    let change = steady.change(|activity, _| match activity.what {
        What::Call(call) if matches!(call.role, Role::Allocate | Role::Free) => {
            Some(Effect::Shorten(1.0))
        }
        What::Wait(call) if call.role == Role::Free => Some(Effect::Remove),
        _ => None,
    });
    let is_free = |what: &What<'_>| matches!(what, What::Call(call) | What::Wait(call) if call.role == Role::Free);
    let frees =
        steady.usage_of(&change, |what| is_free(what) && matches!(what, What::Call(_))).count;
    if !steady.division.repeats && frees < FEWEST_FREES {
        return Vec::new();
    }
    let calls = steady.usage_of(&change, |what| matches!(what, What::Call(_)));
    // What is freed has to be allocated again, so the line that frees is the one to change.
    let weight =
        |what: &What<'_>, ns| if is_free(what) || 4 * frees < calls.count { ns } else { 0 };
    let place = steady.place_of(&change, |activity, usage| weight(&activity.what, usage.total_ns));
    let message = format!(
        "The driver allocates or frees memory {}, which takes {}{}",
        steady.times_in_step(calls.count),
        steady.time_in_step(calls.total_ns),
        if frees > 0 { " and waits for the GPU" } else { "" },
    );
    vec![Proposal::new(
        change,
        place,
        message,
        "Allocate once and reuse the memory; in PyTorch, do not call empty_cache",
    )]
}

#[cfg(test)]
mod tests {
    use wavetap_profile::CallKind::Other;

    use crate::fixture::advice;

    #[test]
    fn a_free_waits_for_the_gpu_and_exposes_the_next_allocation() {
        let found = advice(|step| {
            _ = step
                .at(1)
                .call("hipMalloc", Other, 3000)
                .at(2)
                .launch("a", 6000)
                .at(3)
                .wait("hipFree", 1000)
        });
        assert_eq!(found, [("allocation".to_owned(), Some(3), 40)]);
    }

    #[test]
    fn an_allocation_behind_a_kernel_costs_nothing() {
        assert_eq!(
            advice(|step| _ = step.at(1).call("hipMalloc", Other, 3000).at(2).launch("a", 6000)),
            []
        );
    }
}
