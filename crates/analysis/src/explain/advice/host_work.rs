//! The GPU waits while the host does something else.

use rustc_hash::FxHashSet;

use super::{Culprit, Proposal, heaviest};
use crate::explain::activity::What;
use crate::explain::graph::Effect;
use crate::explain::host_tasks::HostTask;
use crate::explain::short_name;
use crate::explain::steady::{Change, Steady};
use crate::host::IdleKind;

const RECORD_STACKS: &str = "To see which code that is, record stacks: `wavetap record` without \
                             --no-stacks, or PyTorch's profiler with with_stack=True";

pub fn propose(steady: &Steady<'_, '_>) -> Vec<Proposal> {
    let propose = |task: HostTask| {
        let (change, total_ns) = without(steady, |other| other == task);
        let (name, time) =
            (short_name(&task.name(steady.catalog())), steady.time_in_step(total_ns));
        let is_framework =
            name.starts_with("autograd::") || Some(&name) == steady.division.range.as_ref();
        // Without the marks, `in next` or `in step` would read as part of the sentence.
        let name = match (task.callee, task.range) {
            (Some(_), _) if !name.contains(' ') => format!("{name}()"),
            (None, Some(_)) => format!("\"{name}\""),
            _ => name,
        };
        let (message, fix) = match task.kind {
            IdleKind::Gil => (
                format!("The launching thread waits {time} for Python's GIL"),
                "Move the other threads' Python work into processes",
            ),
            IdleKind::GarbageCollection => (
                format!("Python's garbage collector takes {time}"),
                "Call gc.freeze() after the set-up, or disable gc and call gc.collect() \
                 periodically",
            ),
            IdleKind::Blocked => (
                format!("The host is blocked in {name} for {time}, and the GPU runs out of work"),
                "If it waits for data, prefetch with more workers. If it waits for requests, profile \
                 it under more load",
            ),
            _ if task.line.is_none() && task.range.is_none() => (
                format!("The host spends {time} between its calls, and the GPU runs out of work"),
                RECORD_STACKS,
            ),
            _ => (
                format!("The host spends {time} in {name}, and the GPU runs out of work"),
                match task.line {
                    None if is_framework => RECORD_STACKS,
                    _ => "Move this work to the GPU, or do it ahead of time in the background",
                },
            ),
        };
        let place = Culprit { line: task.line, range: task.range, kernel: None };
        Proposal { is_within_steps: false, ..Proposal::new(change, place, message, fix) }
    };
    // A thread that is preempted as it enters or leaves an API call is sampled in that call.
    let api_calls = FxHashSet::from_iter(steady.all().filter_map(|(it, _)| match it.what {
        What::Call(call) => Some(call.name),
        _ => None,
    }));
    let is_own =
        |task: &HostTask| !task.compiles && task.callee.is_none_or(|it| !api_calls.contains(&it));
    heaviest(on_path(steady).filter(|(task, _)| is_own(task))).map(propose).collect()
}

/// The host's tasks, with their time on the critical path.
pub fn on_path(steady: &Steady<'_, '_>) -> impl Iterator<Item = (HostTask, u64)> {
    steady.on_path().flat_map(|(activity, usage)| {
        let portions = if let What::Host(portions) = &activity.what { &portions[..] } else { &[] };
        portions
            .iter()
            .filter_map(move |it| Some((it.task?, (it.share * usage.path_ns as f64) as u64)))
    })
}

/// The change that removes the tasks selected by `is_gone`, and their time on the critical path.
pub fn without(steady: &Steady<'_, '_>, is_gone: impl Fn(HostTask) -> bool) -> (Change, u64) {
    let change = steady.change(|activity, _| {
        let What::Host(portions) = &activity.what else { return None };
        let gone = portions.iter().filter(|portion| portion.task.is_some_and(&is_gone));
        gone.map(|portion| portion.share).reduce(|a, b| a + b).map(Effect::Shorten)
    });
    (change, on_path(steady).filter(|(task, _)| is_gone(*task)).map(|(_, ns)| ns).sum())
}

#[cfg(test)]
mod tests {
    use wavetap_profile::CallKind;
    use wavetap_profile::ThreadState::Running;

    use crate::fixture::advice;

    #[test]
    fn host_work_saves_what_the_gpu_does_not_hide() {
        let found = advice(|step| _ = step.at(1).spend(8000, Running).at(2).launch("a", 2000));
        assert_eq!(found, [("host_work".to_owned(), Some(1), 75)]);
    }

    #[test]
    fn time_sampled_in_an_api_call_is_not_the_programs_work() {
        // The fixture's stacks end in a function called `op`.
        let found = advice(|step| {
            _ = step
                .at(1)
                .call("op", CallKind::Launch, 5)
                .spend(8000, Running)
                .at(2)
                .launch("a", 2000)
        });
        assert!(found.iter().all(|(code, ..)| code != "host_work"), "{found:?}");
    }

    #[test]
    fn host_work_behind_a_longer_kernel_saves_nothing() {
        assert_eq!(advice(|step| _ = step.at(1).spend(8000, Running).at(2).launch("a", 9000)), []);
    }
}
