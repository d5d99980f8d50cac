//! The steps and the critical path with their times, for a timeline.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use wavetap_profile::{Executor, Span};

use super::activity::{Topic, What};
use super::path::is_slow;
use super::steady::Steady;
use super::{Cause, Step};

/// Times are in the profile's common clock.
#[derive(Debug, Default)]
pub struct Schedule {
    /// In order, including the warm-up. Empty if the program has no steps.
    pub steps: Vec<(Span, StepKind)>,
    /// What the critical path runs through, and on which stream or thread. Each cause's `ns` is 0.
    pub causes: Vec<(Cause, Option<Executor>)>,
    /// Contiguous segments in time order, each with an index into `causes`.
    pub path: Vec<(Span, usize)>,
}

/// How a step compares with the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    WarmUp,
    /// Takes about as long as most steps.
    Steady,
    /// Takes over 1.5 times the median.
    Slow,
}

impl Steady<'_, '_> {
    pub fn schedule(&self, step: &Step) -> Schedule {
        let milestones = if step.repeats { self.graph.milestones() } else { Vec::new() };
        let steps = milestones.windows(2).enumerate().map(|(number, pair)| {
            let span = Span { start: pair[0], end: pair[1] };
            match number < self.warm_up {
                true => (span, StepKind::WarmUp),
                false if is_slow(span.duration(), step.median_ns) => (span, StepKind::Slow),
                false => (span, StepKind::Steady),
            }
        });

        let mut causes = IndexSet::<_, FxBuildHasher>::default();
        let mut cause_of_activity = vec![None; self.graph.activities.len()];
        let (mut path, mut now) = (Vec::<(Span, usize)>::new(), self.milestones[0]);
        for segment in self.path.iter().rev() {
            let cause = match segment.activity {
                Some(activity) => *cause_of_activity[activity as usize]
                    .get_or_insert_with(|| causes.insert_full(self.main_topic(activity)).0),
                None => causes.insert_full((Topic::Unknown, None)).0,
            };
            let span = Span { start: now, end: now.saturating_add_unsigned(segment.ns) };
            now = span.end;
            match path.last_mut() {
                // Two launches of one kernel stay apart, as they are on their stream.
                Some((last, its_cause))
                    if *its_cause == cause && !matches!(causes[cause].0, Topic::Kernel(_)) =>
                {
                    last.end = now
                }
                _ => path.push((span, cause)),
            }
        }
        let causes = causes.into_iter().map(|(topic, on)| (topic.cause(0, self.catalog()), on));
        Schedule { steps: steps.collect(), causes: causes.collect(), path }
    }

    /// The topic with the greatest share of an activity's time, and where the activity ran.
    fn main_topic(&self, activity: u32) -> (Topic, Option<Executor>) {
        let activity = &self.graph.activities[activity as usize];
        let greatest =
            activity.topics(self.catalog()).into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
        let executor = match activity.what {
            What::Work { gpu, site, .. } => {
                Some(Executor::Stream(gpu, activity.process, site.stream))
            }
            _ => activity.thread.map(|thread| Executor::Thread(activity.process, thread)),
        };
        (greatest.map_or(Topic::Launching, |(topic, _)| topic), executor)
    }
}
