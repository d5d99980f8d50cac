//! The critical path and the slow steps, in figures and in words.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wavetap_profile::units::counted;

use super::activity::{Topic, What};
use super::graph::Assumptions;
use super::steady::Steady;
use super::{CriticalPath, Part, PartKind, SlowStep, TypicalStep, short_name};
use crate::activity::Kind;

/// How many causes and slow steps are listed.
const CAUSES: usize = 20;
const SLOW_STEPS: usize = 5;
/// If the GPU is idle for less than this share, the host is not called the bottleneck.
const BUSY_GPU: f64 = 0.25;
/// A slow step takes over 1.5 times the median, and exceeds the median by at least this much.
const LEAST_DELAY_NS: u64 = 200_000;

pub fn is_slow(step_ns: u64, median_ns: u64) -> bool {
    step_ns > median_ns + LEAST_DELAY_NS.max(median_ns / 2)
}

pub fn is_uneven(mean_ns: u64, median_ns: u64) -> bool {
    mean_ns / 2 > median_ns
}

impl Steady<'_, '_> {
    /// The time of each topic on the critical path, in the steps that `is_chosen` selects.
    fn topics_on_path(&self, is_chosen: impl Fn(usize) -> bool) -> BTreeMap<Topic, u64> {
        let mut times = vec![0; self.graph.activities.len()];
        let mut topics = BTreeMap::<_, u64>::new();
        for segment in self.path.iter().filter(|segment| is_chosen(segment.step)) {
            match segment.activity {
                Some(activity) => times[activity as usize] += segment.ns,
                None => *topics.entry(Topic::Unknown).or_default() += segment.ns,
            }
        }
        for (activity, time) in
            self.graph.activities.iter().zip(times).filter(|(_, time)| *time > 0)
        {
            let (shares, mut left) = (activity.topics(self.catalog()), time);
            for &(topic, share) in &shares {
                let part = left.min((time as f64 * share) as u64);
                *topics.entry(topic).or_default() += part;
                left -= part;
            }
            *topics.entry(shares.first().map_or(Topic::Launching, |it| it.0)).or_default() += left;
        }
        topics
    }

    pub fn critical_path(&self) -> CriticalPath {
        let mut topics =
            Vec::from_iter(self.topics_on_path(|_| true).into_iter().filter(|it| it.1 > 0));
        topics.sort_by_cached_key(|(topic, ns)| {
            (Reverse(*ns), topic.cause(*ns, self.catalog()).name)
        });
        let mut kinds = BTreeMap::<_, u64>::new();
        topics.iter().for_each(|(topic, ns)| *kinds.entry(topic.kind()).or_default() += ns);
        let mut parts = Vec::from_iter(kinds.into_iter().map(|(kind, ns)| Part { kind, ns }));
        parts.sort_by_key(|part| Reverse(part.ns));
        let greatest = topics.iter().find(|(topic, _)| topic.kind() == parts[0].kind);
        CriticalPath {
            total_ns: self.total_ns,
            steps: self.durations.len() as u64,
            replayed_ns: self.replayed_ns,
            bound: greatest.map(|(topic, ns)| self.bound(*topic, *ns)).unwrap_or_default(),
            parts,
            causes: topics
                .iter()
                .take(CAUSES)
                .map(|(topic, ns)| topic.cause(*ns, self.catalog()))
                .collect(),
            assumptions: described(&self.graph.assumptions),
        }
    }

    /// The idle share of the least busy process. Waiting for other ranks in a collective counts as
    /// idle.
    fn idle_share(&self) -> f64 {
        let parts = self.excerpt.parts.iter();
        let busy = parts.map(|part| self.longest_busy_ns(part, |kind| kind != Kind::Communication));
        1.0 - busy.min().unwrap_or(0) as f64 / self.total_ns as f64
    }

    fn bound(&self, topic: Topic, ns: u64) -> String {
        let cause = topic.cause(ns, self.catalog());
        let is_on_host = matches!(cause.kind, PartKind::Host | PartKind::Launch);
        if let Some(share) = is_on_host.then(|| self.idle_share()).filter(|it| *it < BUSY_GPU) {
            return format!(
                "The host sets the pace, but the GPU is idle for only {:.0}% of the time.",
                100.0 * share
            );
        }
        let what = match cause.kind {
            PartKind::Kernel => "kernels",
            PartKind::Communication => "communication",
            PartKind::Transfer => "copies",
            PartKind::Host => "host code",
            PartKind::Call => "GPU runtime calls",
            PartKind::Launch => {
                return "The program is bound by how fast the host launches work.".to_owned();
            }
            PartKind::Queue => {
                return "Launched work waits long to start. The GPU may be running work that is not \
                        in the profile, from another process or from before the recording."
                    .to_owned();
            }
            PartKind::Unknown => return "The profile does not show the bottleneck.".to_owned(),
        };
        let longest = self.on_path().filter_map(|(activity, usage)| match activity.what {
            What::Work { site, .. } if site.kernel().map(Topic::Kernel) == Some(topic) => {
                Some((usage.path_ns, site.caller))
            }
            _ => None,
        });
        let rated = longest
            .max_by_key(|(ns, _)| *ns)
            .and_then(|(_, caller)| self.evidence.rates.of(caller));
        let peak = rated.and_then(|it| {
            Some(format!(
                ", at {:.0}% of the GPU's peak",
                100.0 * it.least_ns()? / it.time_ns as f64
            ))
        });
        let place =
            cause.source.map(|source| format!(" at {}", source.place())).unwrap_or_default();
        let share = 100.0 * ns as f64 / self.total_ns as f64;
        let name = short_name(&cause.name);
        format!(
            "The program is bound by {what}: {share:.0}% of the time is in {name}{place}{}.",
            peak.unwrap_or_default()
        )
    }

    pub fn typical_step(&self) -> TypicalStep {
        let steps = self.durations.iter().enumerate();
        let nearest = steps.min_by_key(|(_, duration)| duration.abs_diff(self.median_ns));
        let typical = nearest.map(|(step, &duration_ns)| TypicalStep {
            step: (self.warm_up + step) as u64,
            offset_ns: self.offset_of(step),
            duration_ns,
        });
        typical.unwrap_or_default()
    }

    /// The number of slow steps, and the slowest few.
    pub fn slow_steps(&self) -> (u64, Vec<SlowStep>) {
        let is_slow = |step: usize| is_slow(self.durations[step], self.median_ns);
        let mut slow = Vec::from_iter((0..self.durations.len()).filter(|step| is_slow(*step)));
        slow.sort_by_key(|step| Reverse(self.durations[*step]));
        let usual = if slow.is_empty() {
            BTreeMap::new()
        } else {
            self.topics_on_path(|step| !is_slow(step))
        };
        let usual_ns = |topic: &Topic| {
            usual.get(topic).map_or(0, |ns| ns / (self.durations.len() - slow.len()) as u64)
        };
        let explain = |&step: &usize| {
            let topics = self.topics_on_path(|own| own == step).into_iter();
            let (topic, ns) = topics
                .map(|(topic, ns)| (topic, ns.saturating_sub(usual_ns(&topic))))
                .max_by_key(|it| it.1)?;
            Some(SlowStep {
                step: (self.warm_up + step) as u64,
                offset_ns: self.offset_of(step),
                duration_ns: self.durations[step],
                cause: topic.cause(ns, self.catalog()),
            })
        };
        (slow.len() as u64, slow.iter().take(SLOW_STEPS).filter_map(explain).collect())
    }
}

fn described(made: &Assumptions) -> Vec<String> {
    let all = [
        (
            made.host_waits,
            "A wait with no recorded stream or event is for the work that ended last",
        ),
        (made.stream_waits, "Work that starts late has waited for the work that had just ended"),
        (
            made.full_queues,
            "A slow launch behind much queued work has waited for room in the queue",
        ),
        (made.hand_overs, "Threads that take turns to launch wait for each other"),
        (
            made.thread_waits,
            "A thread that resumes just after another synchronises was waiting for that thread",
        ),
        (
            made.lone_collectives,
            "A collective that is not found in other ranks spends all its time communicating",
        ),
    ];
    let described = |(count, text)| format!("{text} ({}).", counted(count, "time", "times"));
    all.into_iter().filter(|(count, _)| *count > 0).map(described).collect()
}
