//! Answers `--what-if` questions: a kernel twice as fast, a function removed, no launch overhead.

use std::str::FromStr;

use regex::Regex;
use wavetap_profile::NameId;

use super::WhatIf;
use super::activity::{Activity, What};
use super::advice::launch_bound;
use super::graph::Effect;
use super::role::Role;
use super::steady::{Change, Steady};
use crate::activity::Kind;

/// One value of `--what-if`, such as `kernel:gemm=2x`.
#[derive(Clone, Debug)]
pub struct Supposition {
    text: String,
    subject: Subject,
    /// `None` removes the subject.
    speedup: Option<f64>,
}

#[derive(Clone, Debug)]
enum Subject {
    Kernel(Regex),
    /// A host function, operator or range, including all the GPU work that it launches.
    Function(Regex),
    Launches,
    Copies,
    Communication,
}

impl FromStr for Supposition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (subject, factor) =
            text.rsplit_once('=').map_or((text, None), |(subject, it)| (subject, Some(it)));
        let speedup = factor.map(|factor| {
            let factor = factor.trim().trim_end_matches(['x', 'X']).parse::<f64>().ok();
            let factor = factor.filter(|factor| *factor >= 0.001);
            factor.ok_or("after =, write a speedup factor, such as 2x or 0.5x")
        });
        let speedup = speedup.transpose()?;
        let (kind, pattern) =
            subject.split_once(':').map_or((subject, None), |(kind, it)| (kind, Some(it)));
        let pattern = pattern.map(Regex::new).transpose().map_err(|error| error.to_string())?;
        let subject =
            match (kind.to_ascii_lowercase().as_str(), pattern) {
                ("kernel", Some(pattern)) => Subject::Kernel(pattern),
                ("function", Some(pattern)) => Subject::Function(pattern),
                ("launches", None) => Subject::Launches,
                ("copies", None) => Subject::Copies,
                ("communication", None) => Subject::Communication,
                _ => return Err(
                    "write kernel:REGEX, function:REGEX, launches, copies or communication. Add \
                     =2x to make it twice as fast instead of removing it"
                        .to_owned(),
                ),
            };
        Ok(Self { text: text.to_owned(), subject, speedup })
    }
}

impl Supposition {
    /// `without copies`, `with the kernels that match "gemm" 2 times as fast`
    fn description(&self) -> String {
        let subject = match &self.subject {
            Subject::Kernel(pattern) => format!("the kernels that match \"{pattern}\""),
            Subject::Function(pattern) => format!("the functions that match \"{pattern}\""),
            Subject::Launches if self.speedup.is_none() => "launch overhead".to_owned(),
            Subject::Launches => "launches".to_owned(),
            Subject::Copies => "copies".to_owned(),
            Subject::Communication => "communication".to_owned(),
        };
        match self.speedup {
            Some(speedup) => format!("with {subject} {speedup} times as fast"),
            None => format!("without {subject}"),
        }
    }

    fn change(&self, steady: &Steady<'_, '_>) -> Change {
        let catalog = steady.catalog();
        let cut = self.speedup.map_or(1.0, |speedup| 1.0 - 1.0 / speedup);
        steady.change(|activity, _| {
            let is_named = |pattern: &Regex, name: Option<NameId>| {
                name.is_some_and(|it| pattern.is_match(&catalog.names[it]))
            };
            let share = match (&self.subject, &activity.what) {
                (Subject::Kernel(pattern), What::Work { site, .. }) => {
                    is_named(pattern, site.kernel()).into()
                }
                (Subject::Copies, What::Work { site, .. }) => (site.kind == Kind::Transfer).into(),
                (Subject::Communication, What::Work { site, .. }) => {
                    (site.kind == Kind::Communication).into()
                }
                (Subject::Communication, What::Call(call)) => (call.role == Role::Mpi).into(),
                (Subject::Launches, _) => launch_bound::launching_share(activity),
                (Subject::Function(pattern), _) => {
                    share_within(activity, steady, |name| is_named(pattern, name))
                }
                _ => 0.0,
            };
            let is_gone = matches!(activity.what, What::Wait(_)) && cut == 1.0;
            (share > 0.0).then_some(if is_gone {
                Effect::Remove
            } else {
                Effect::Shorten(share * cut)
            })
        })
    }
}

/// The share of an activity that is spent in the functions, operators and ranges that `is_named`
/// selects.
fn share_within(
    activity: &Activity<'_>,
    steady: &Steady<'_, '_>,
    is_named: impl Fn(Option<NameId>) -> bool,
) -> f64 {
    let is_in = |stack| {
        steady
            .catalog()
            .stacks
            .frames(activity.process, stack)
            .any(|frame| is_named(frame.function))
    };
    match &activity.what {
        What::Host(portions) => {
            let within = portions
                .iter()
                .filter(|it| is_in(it.stack) || is_named(it.task.and_then(|task| task.range)));
            within.map(|portion| portion.share).sum()
        }
        What::Call(call) | What::Wait(call) => {
            (is_in(call.stack) || is_named(Some(call.name)) || is_named(call.operator)).into()
        }
        What::Work { site, stack, .. } => (is_in(*stack) || is_named(site.caller.operator)).into(),
        _ => 0.0,
    }
}

pub fn answer(suppositions: &[Supposition], steady: &Steady<'_, '_>) -> WhatIf {
    let changes = Vec::from_iter(suppositions.iter().map(|it| it.change(steady)));
    let is_unmatched = |change| steady.changed(change).all(|(_, usage, _)| usage.count == 0);
    let unmatched = suppositions.iter().zip(&changes).filter(|(_, change)| is_unmatched(change));
    WhatIf {
        suppositions: suppositions.iter().map(|it| it.text.clone()).collect(),
        description: Vec::from_iter(suppositions.iter().map(Supposition::description))
            .join(" and "),
        unmatched: unmatched.map(|(it, _)| it.text.clone()).collect(),
        saving: steady.saving(steady.gain(&changes)),
    }
}
