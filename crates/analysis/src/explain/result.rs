//! An explanation. Its fields are keys of the JSON of `wavetap report`.

use serde::{Deserialize, Serialize};
use wavetap_profile::short_function_name;

use super::Schedule;
use super::path::is_uneven;
use crate::host::Source;

/// Empty for a profile without timed work, and with `--kernel`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Explanation {
    /// The program's repeating unit, or all its work if it has none.
    pub step: Option<Step>,
    /// What the steady steps had to wait for.
    pub critical_path: Option<CriticalPath>,
    /// Sorted by saving, largest first.
    pub advice: Vec<Advice>,
    /// The reason why advice was withheld, if it was.
    pub advice_withheld: Option<String>,
    /// What all the advice saves together.
    pub with_all_advice: Option<Saving>,
    /// The answer to `--what-if`.
    pub what_if: Option<WhatIf>,
    /// The timestamps of the steps and of the critical path's segments. They are not cached.
    #[serde(skip)]
    pub schedule: Schedule,
}

/// The steady steps. Times are those of a mean step, unless they say otherwise.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "SteadyStep"))]
pub struct Step {
    /// Whether the program repeats itself. If not, all its work is one step.
    pub repeats: bool,
    /// The range that marks a step. `None` if the steps were inferred from the launches.
    pub range: Option<String>,
    /// The key of the process that the steps belong to: the one with the most work.
    pub process: String,
    pub count: u64,
    /// The number of earlier steps that were excluded as warm-up.
    pub warm_up: u64,
    /// The offset of the first steady step from the start of the profile.
    pub offset_ns: u64,
    /// Whether these are only some of a long profile's steps.
    pub is_excerpt: bool,
    /// The capture that the steps are from, if several have work.
    pub capture: Option<Capture>,
    /// A step lasts from the end of the previous step's work to the end of its own.
    pub mean_ns: u64,
    pub median_ns: u64,
    /// The standard deviation, if there are at least two steps.
    pub deviation_ns: Option<u64>,
    /// The number of kernels that the process runs per step.
    pub kernels: f64,
    /// The time in which the process's busiest GPU runs no kernel and no copy.
    pub idle_ns: u64,
    /// The total time of the process's copies and fills.
    pub transfer_ns: u64,
    /// The known overhead of recording. Savings are computed without it.
    pub recording_cost_ns: u64,
    /// The time that the known FLOP would take at the GPU's peak, divided by the step time.
    /// `None` if the FLOP of most matrix products, attention and convolutions are unknown.
    pub flop_utilisation: Option<f64>,
    /// The step whose duration is nearest to the median.
    pub typical: TypicalStep,
    /// The number of steps that took over 1.5 times the median.
    pub slow_count: u64,
    /// The slowest of those steps.
    pub slow: Vec<SlowStep>,
}

impl Step {
    /// Whether a few slow steps take most of the time.
    pub fn is_uneven(&self) -> bool {
        is_uneven(self.mean_ns, self.median_ns)
    }
}

/// The capture with the most work.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Capture {
    /// Counting from 1.
    pub number: u64,
    /// How many captures the process has.
    pub count: u64,
    /// The offsets at which the latest other capture with work starts and ends.
    pub other_ns: [u64; 2],
}

/// One steady step.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct TypicalStep {
    /// The step's index, counting from 0 and including the warm-up.
    pub step: u64,
    /// The offset from the start of the profile.
    pub offset_ns: u64,
    pub duration_ns: u64,
}

/// A step that took much longer than the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct SlowStep {
    /// The step's index, counting from 0 and including the warm-up.
    pub step: u64,
    /// The offset from the start of the profile.
    pub offset_ns: u64,
    pub duration_ns: u64,
    /// What took most of the extra time. Its `ns` is the excess over a usual step.
    pub cause: Cause,
}

/// The chain of work and waits that decides how long the steady steps take.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct CriticalPath {
    /// The total time of all steady steps.
    pub total_ns: u64,
    pub steps: u64,
    /// The value that an unchanged replay gives for `total_ns`.
    pub replayed_ns: u64,
    /// Sorted by time, longest first. They add up to `total_ns`.
    pub parts: Vec<Part>,
    /// The largest causes within the parts.
    pub causes: Vec<Cause>,
    /// A sentence that names the bottleneck.
    pub bound: String,
    /// The dependencies that were guessed, because the profile does not record them.
    pub assumptions: Vec<String>,
}

impl CriticalPath {
    pub fn time_of(&self, kind: PartKind) -> u64 {
        self.parts.iter().find(|part| part.kind == kind).map_or(0, |part| part.ns)
    }

    /// The time in which the GPU waited for the host.
    pub fn host_ns(&self) -> u64 {
        [PartKind::Host, PartKind::Launch, PartKind::Call]
            .map(|kind| self.time_of(kind))
            .iter()
            .sum()
    }
}

/// All time of one kind on the critical path.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "PathPart"))]
pub struct Part {
    pub kind: PartKind,
    pub ns: u64,
}

/// What the critical path runs through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum PartKind {
    /// Kernels that compute.
    Kernel,
    /// Collectives and MPI.
    Communication,
    /// Copies and fills.
    Transfer,
    /// The program's own work and waits on the host.
    Host,
    /// Launch calls, and framework overhead between them.
    Launch,
    /// Other calls of the GPU runtime.
    Call,
    /// Work that had been launched and had not yet begun.
    Queue,
    /// Time before work whose launch is not in the profile.
    Unknown,
}

impl PartKind {
    /// The name shown in reports.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Kernel => "kernels",
            Self::Communication => "communication",
            Self::Transfer => "copies",
            Self::Host => "host code",
            Self::Launch => "launching",
            Self::Call => "runtime calls",
            Self::Queue => "queueing",
            Self::Unknown => "unknown",
        }
    }
}

/// One kernel, call or piece of host code on the critical path.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Cause {
    /// The part of the critical path that the cause belongs to.
    pub kind: PartKind,
    /// The kernel, the function, or a phrase.
    pub name: String,
    /// The line in the user's code.
    pub source: Option<Source>,
    pub ns: u64,
}

/// Shortens the name of a [`Cause`] for use in a sentence: drops a C++ kernel's arguments, and
/// truncates a long name.
pub fn short_name(name: &str) -> String {
    const LONGEST: usize = 60;
    let short = if name.ends_with(['>', ')']) && !name.starts_with('<') {
        short_function_name(name)
    } else {
        name.to_owned()
    };
    short
        .char_indices()
        .nth(LONGEST)
        .map_or(short.clone(), |(end, _)| format!("{}…", &short[..end]))
}

/// A change to the program that is worth trying.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "StepAdvice"))]
pub struct Advice {
    pub code: String,
    /// What is wrong, with the evidence.
    pub message: String,
    pub fix: String,
    /// The kernel that the advice concerns.
    pub kernel: Option<String>,
    /// The line in the user's code.
    pub source: Option<Source>,
    /// The operator or the range.
    pub range: Option<String>,
    /// What this change saves by itself.
    #[serde(flatten)]
    pub saving: Saving,
}

/// The time that a change saves in a replay of the steady steps. Negative for a slowdown.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Saving {
    /// Over all steady steps.
    pub saving_ns: i64,
    pub saving_per_step_ns: i64,
    /// As a share of the steps' time, excluding the recording overhead.
    pub saving_share: f64,
    /// The time of a step after the change.
    pub new_step_ns: u64,
}

/// The combined result of all `--what-if` options.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct WhatIf {
    /// The options as the user wrote them.
    pub suppositions: Vec<String>,
    /// The changes in words, such as `without copies`.
    pub description: String,
    /// The options that match nothing in the steady steps.
    pub unmatched: Vec<String>,
    #[serde(flatten)]
    pub saving: Saving,
}
