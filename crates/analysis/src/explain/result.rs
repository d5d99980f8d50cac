//! An explanation. Its fields are keys of the JSON of `wavetap report`.

use serde::{Deserialize, Serialize};
use wavetap_profile::short_function_name;

use super::Schedule;
use crate::host::Source;

/// It is empty for a profile without timed work, and with `--kernel`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Explanation {
    /// The program's repeating unit, or all its work if it has none.
    pub step: Option<Step>,
    /// What the steady steps had to wait for.
    pub critical_path: Option<CriticalPath>,
    /// By falling saving.
    pub advice: Vec<Advice>,
    /// Why there can be no advice, if there can be none.
    pub advice_withheld: Option<String>,
    /// What all the advice saves together.
    pub with_all_advice: Option<Saving>,
    /// The answer to `--what-if`.
    pub what_if: Option<WhatIf>,
    /// When the steps and the parts of the critical path took place. It is not kept in a cache.
    #[serde(skip)]
    pub schedule: Schedule,
}

/// The steady steps. Times are those of a mean step, unless they say otherwise.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(rename = "SteadyStep"))]
pub struct Step {
    /// Whether the program repeats itself. If not, all its work is one step.
    pub repeats: bool,
    /// The range that marks a step. Without one, steps were found in the launches.
    pub range: Option<String>,
    /// The key of the process whose steps they are: the one with the most work.
    pub process: String,
    /// How many there are.
    pub count: u64,
    /// How many before them were set apart.
    pub warm_up: u64,
    /// When the first begins, counted from the start of the profile.
    pub offset_ns: u64,
    /// Whether they are only some of a long profile's steps.
    pub is_excerpt: bool,
    /// From the end of one step's work to the end of the next one's.
    pub mean_ns: u64,
    /// The median of that.
    pub median_ns: u64,
    /// Its standard deviation, with two steps or more.
    pub deviation_ns: Option<u64>,
    /// How many kernels the process runs.
    pub kernels: f64,
    /// The time in which its busiest GPU runs no kernel and no copy.
    pub idle_ns: u64,
    /// The sum of its copies and fills.
    pub transfer_ns: u64,
    /// What recording is known to have added. Savings are worked out without it.
    pub recording_cost_ns: u64,
    /// The time that the known FLOP take at the GPU's peak, over the step's.
    pub flop_utilisation: Option<f64>,
    /// The step whose duration is nearest to the median.
    pub typical: TypicalStep,
    /// How many steps took half as long again as the median.
    pub slow_count: u64,
    /// The slowest of those.
    pub slow: Vec<SlowStep>,
}

/// One steady step.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct TypicalStep {
    /// Its number, from 0 for the first of the warm-up.
    pub step: u64,
    /// When it begins, counted from the start of the profile.
    pub offset_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
}

/// A step that took much longer than the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct SlowStep {
    /// Its number, from 0 for the first of the warm-up.
    pub step: u64,
    /// When it begins, counted from the start of the profile.
    pub offset_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
    /// What took most of the extra time. Its `ns` are those beyond a usual step's.
    pub cause: Cause,
}

/// The chain of work and waits that decides how long the steady steps take.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct CriticalPath {
    /// Their time together.
    pub total_ns: u64,
    /// How many steps that is.
    pub steps: u64,
    /// What a replay without a change gives for `total_ns`.
    pub replayed_ns: u64,
    /// By falling time. They add up to the total.
    pub parts: Vec<Part>,
    /// The greatest causes within those parts.
    pub causes: Vec<Cause>,
    /// The greatest, as a sentence.
    pub bound: String,
    /// What had to be assumed, where the profile does not say what waited for what.
    pub assumptions: Vec<String>,
}

impl CriticalPath {
    /// The time of one part.
    pub fn time_of(&self, kind: PartKind) -> u64 {
        self.parts.iter().find(|part| part.kind == kind).map_or(0, |part| part.ns)
    }

    /// The time in which the host held the GPU up.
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
    /// The kind.
    pub kind: PartKind,
    /// The time.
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
    /// Launches, and a framework's way from one to the next.
    Launch,
    /// Other calls of the GPU runtime.
    Call,
    /// Work that had been launched and had not yet begun.
    Queue,
    /// Time before work whose launch is not in the profile.
    Unknown,
}

impl PartKind {
    /// For people.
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
    /// The part that it belongs to.
    pub kind: PartKind,
    /// The kernel, the function, or a phrase.
    pub name: String,
    /// The user's line.
    pub source: Option<Source>,
    /// Its time.
    pub ns: u64,
}

/// The name of a [`Cause`] for a sentence: a C++ kernel's without its arguments, and none very long.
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
    /// Its kind.
    pub code: String,
    /// What is wrong, with the evidence.
    pub message: String,
    /// What to try.
    pub fix: String,
    /// The kernel that it is about.
    pub kernel: Option<String>,
    /// The user's line.
    pub source: Option<Source>,
    /// The operator or the range.
    pub range: Option<String>,
    /// What it saves by itself.
    #[serde(flatten)]
    pub saving: Saving,
}

/// What a change gains in a replay of the steady steps. A change for the worse gains less than 0.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Saving {
    /// In all of them.
    pub saving_ns: i64,
    /// In one.
    pub saving_per_step_ns: i64,
    /// As a part of their time without the recording's cost.
    pub saving_share: f64,
    /// The time of a step after the change.
    pub new_step_ns: u64,
}

/// The answer to the user's suppositions, all at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct WhatIf {
    /// As they were given.
    pub suppositions: Vec<String>,
    /// Those that are about nothing in the steady steps.
    pub unmatched: Vec<String>,
    /// What they gain.
    #[serde(flatten)]
    pub saving: Saving,
}
