//! Collects all counters in one run, by rotating the passes over each kernel's dispatches.

use regex::Regex;
use wavetap_import::tracer_log::passes::NVIDIA_DURATION;
use wavetap_profile::{Finding, Severity};
use wavetap_wire::assignment::Counter;

use super::job::{Job, Measure};
use super::plan::Pass;
use super::target::Target;

/// Fails with the reason if `jobs` cannot be done in one run.
pub fn check(jobs: &[Job], targets: &[Target]) -> Result<(), String> {
    let [Job { measure: Measure::Counters(_), scope }] = jobs else {
        return Err(
            "--rotate needs --counters for one selection of kernels, and cannot be used with \
             --instructions"
                .to_owned(),
        );
    };
    if targets.is_empty() {
        return Err("--rotate plans its passes before the program starts, and this host shows no \
                    GPU; under a launcher, put `wavetap record` after it"
            .to_owned());
    }
    match scope.include.iter().chain(&scope.exclude).find(|pattern| words(pattern).is_none()) {
        Some(pattern) => Err(format!(
            "with --rotate, kernels are chosen by their symbols as they are launched, so {:?} must \
             be a part of a name, or several with | between them, such as gemm|softmax",
            pattern.as_str()
        )),
        None => Ok(()),
    }
}

/// The substrings in a pattern such as `gemm|softmax`. They appear unchanged in a mangled symbol.
pub fn words(pattern: &Regex) -> Option<Vec<String>> {
    let is_word = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || c == '_');
    pattern.as_str().split('|').map(|word| is_word(word).then(|| word.to_owned())).collect()
}

/// Merges all passes into one, in which a GPU has one task for each of its original passes.
pub fn in_one_run(passes: Vec<Pass<'_>>) -> Option<Pass<'_>> {
    let mut all = passes.into_iter().reduce(|mut all, pass| {
        all.tasks.extend(pass.tasks);
        all
    })?;
    // There is no other run to time the kernels.
    for (_, task) in all.tasks.iter_mut().filter(|(target, _)| target.is_nvidia()) {
        if task.counters.iter().all(|counter| counter.name != NVIDIA_DURATION) {
            task.counters.push(Counter { name: NVIDIA_DURATION.to_owned(), ..Counter::default() });
        }
    }
    Some(all)
}

/// The finding that explains how to read the metrics of a rotated run.
pub fn findings(passes: &[Pass<'_>]) -> Option<Finding> {
    let has_nvidia = passes.first()?.tasks.iter().any(|(target, _)| target.is_nvidia());
    let mut message =
        "The passes were rotated over dispatches of the same kernel and grid. Each sample of a \
         metric combines one dispatch from each pass, and is accurate only if those did the same \
         work."
            .to_owned();
    if has_nvidia {
        message += " CUPTI cannot time a run that it measures, so NVIDIA GPUs have no timeline, \
                    only the dispatches that were measured.";
    }
    Some(Finding::new(Severity::Info, "rotated", message))
}
