//! Code is compiled, tuned or loaded after the warm-up.

use super::{Culprit, Proposal, heaviest, host_work};
use crate::explain::activity::What;
use crate::explain::graph::Effect;
use crate::explain::role::Role;
use crate::explain::steady::Steady;

pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    let loads = steady.change(|activity, _| {
        matches!(activity.what, What::Call(call) if call.role == Role::Compile)
            .then_some(Effect::Shorten(1.0))
    });
    let (mut change, host_ns) = host_work::without(steady, |task| task.compiles);
    let task = heaviest(host_work::on_path(steady).filter(|(task, _)| task.compiles)).next();
    let place = task.map_or_else(
        || steady.place_of(&loads, |_, usage| usage.total_ns),
        |task| Culprit { line: task.line, range: task.range, kernel: None },
    );
    let time =
        steady.time_in_step(host_ns.saturating_add(steady.usage_of(&loads, |_| true).total_ns));
    change.extend(loads);
    let message = format!("Compiling, tuning or loading code takes {time}");
    vec![Proposal::new(
        change,
        place,
        message,
        "Keep shapes fixed and cache compiled code, or compile ahead of time",
    )]
}

#[cfg(test)]
mod tests {
    use wavetap_profile::CallKind::Other;

    use crate::fixture::advice;

    #[test]
    fn a_module_that_is_loaded_in_every_step() {
        let found = advice(|step| {
            _ = step.at(1).call("hipModuleLoadData", Other, 8000).at(2).launch("a", 2000)
        });
        assert_eq!(found, [("compilation".to_owned(), Some(1), 75)]);
    }

    #[test]
    fn one_that_is_loaded_in_the_first_is_warm_up() {
        let found = advice(|step| {
            let time = if step.calls.is_empty() { 80_000 } else { 0 };
            step.at(1).call("hipModuleLoadData", Other, time).at(2).launch("a", 2000);
        });
        assert_eq!(found, []);
    }
}
