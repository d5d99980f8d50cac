//! The steps after the warm-up: what took place in them, and what a change to them saves.

use std::collections::BTreeMap;

use wavetap_profile::{Catalog, GpuId, Span, Stretches};
use wavetap_query::clocks::median;
use wavetap_topology::Vendor;

use super::activity::{Activity, What};
use super::excerpt::{Excerpt, Part};
use super::graph::{Effect, Graph};
use super::role::Role;
use super::steps::Division;
use super::{Evidence, Saving, Step};
use crate::activity::Kind;

/// A leading step is warm-up if it exceeds the median by more than 1 / this of the median.
const PARTS_OF_STEP: u64 = 4;
/// The lowest measured overhead that wavetap adds to a launch on NVIDIA (`docs/benchmarks.md`).
const RECORDING_COST_NS: f64 = 2000.0;

pub struct Steady<'e, 'a> {
    pub evidence: &'e Evidence<'a>,
    pub excerpt: &'e Excerpt<'a>,
    pub division: &'e Division,
    pub graph: &'e Graph<'a>,
    pub warm_up: usize,
    /// The milestones from the end of the warm-up on, and the times between them.
    pub milestones: Vec<i64>,
    pub durations: Vec<u64>,
    pub total_ns: u64,
    pub median_ns: u64,
    pub replayed_ns: u64,
    pub path: Vec<Segment>,
    /// Indexed by activity.
    usage: Vec<Usage>,
    /// The effects that remove the recording overhead, and the replayed time with those effects.
    unrecorded: Vec<Effect>,
    baseline_ns: u64,
    /// The job's straggler, unless it is the main process.
    straggler: Option<Computation>,
}

/// The compute kernels of one rank in the steady steps.
struct Computation {
    /// The time in which the rank's busiest GPU ran any of them.
    busy_ns: u64,
    activities: Vec<usize>,
}

/// A piece of the critical path within one steady step.
pub struct Segment {
    pub step: usize,
    /// `None` once the path reaches work with no known cause.
    pub activity: Option<u32>,
    pub ns: u64,
}

/// The totals of one activity over all steady steps.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub count: u64,
    pub total_ns: u64,
    pub is_on_path: bool,
    pub path_ns: u64,
}

/// Effects, each with the index of the activity that it applies to.
pub type Change = Vec<(usize, Effect)>;

impl<'e, 'a> Steady<'e, 'a> {
    /// `None` if the steady steps take no time.
    pub fn new(
        excerpt: &'e Excerpt<'a>,
        division: &'e Division,
        graph: &'e Graph<'a>,
        evidence: &'e Evidence<'a>,
    ) -> Option<Self> {
        let mut milestones = graph.milestones();
        let mut durations =
            Vec::from_iter(milestones.windows(2).map(|pair| pair[1].abs_diff(pair[0])));
        let usual = median(durations.iter().copied())?;
        let is_warm_up = |step: &usize| {
            durations[*step] > usual + usual / PARTS_OF_STEP || !division.is_usual[*step]
        };
        let warm_up = (0..durations.len() / 2).take_while(is_warm_up).count();
        milestones.drain(..warm_up);
        durations.drain(..warm_up);
        let total_ns = Some(durations.iter().sum()).filter(|total| *total > 0)?;

        let mut usage = vec![Usage::default(); graph.activities.len()];
        let asked = division.host_time(warm_up);
        for occurrence in graph.occurrences.iter().filter(|it| asked.contains(&it.asked)) {
            let own = &mut usage[occurrence.activity as usize];
            (own.count, own.total_ns) = (own.count + 1, own.total_ns.saturating_add(occurrence.ns));
        }
        let path = trace_path(graph, &milestones, &mut usage);
        let unchanged = vec![Effect::Shorten(0.0); usage.len()];
        let replayed_ns = graph.replay(&unchanged, warm_up);
        let mut steady = Self {
            evidence,
            excerpt,
            division,
            graph,
            warm_up,
            milestones,
            median_ns: median(durations.iter().copied())?,
            durations,
            total_ns,
            replayed_ns,
            path,
            usage,
            unrecorded: unchanged,
            baseline_ns: replayed_ns,
            straggler: None,
        };
        steady.straggler = steady.straggler();
        steady.take_out_recording();
        Some(steady)
    }

    fn straggler(&self) -> Option<Computation> {
        let process = self.catalog().process_id(&self.evidence.straggler?.seat.process)?;
        let part = self.excerpt.parts[1..].iter().find(|part| part.process == process)?;
        let computes = |(activity, index): (&Activity<'_>, usize)| match activity.what {
            What::Work { site, .. } if site.kind == Kind::Compute => {
                (activity.process == process).then_some(index)
            }
            _ => None,
        };
        Some(Computation {
            busy_ns: self.longest_busy_ns(part, |kind| kind == Kind::Compute),
            activities: self.graph.activities.iter().zip(0..).filter_map(computes).collect(),
        })
    }

    /// The time of the steady steps with one effect applied to each activity.
    ///
    /// The graph is replayed up to the main process's last step. A straggler may fall behind it,
    /// but the job is no faster than that rank's kernels.
    fn replay(&self, effects: &[Effect]) -> u64 {
        let computing_ns = |rank: &Computation| {
            let saved = rank.activities.iter().map(|&index| match effects[index] {
                Effect::Shorten(part) => self.usage[index].total_ns as f64 * part.max(0.0),
                Effect::Remove => self.usage[index].total_ns as f64,
            });
            rank.busy_ns.min(self.baseline_ns).saturating_sub(saved.sum::<f64>() as u64)
        };
        let replayed_ns = self.graph.replay(effects, self.warm_up);
        replayed_ns.max(self.straggler.as_ref().map_or(0, computing_ns))
    }

    fn take_out_recording(&mut self) {
        let catalog = self.catalog();
        let is_ours = catalog.runs.iter().all(|run| run.tool.starts_with("wavetap"))
            && !catalog.runs.is_empty();
        if is_ours && self.is_on_nvidia() {
            let change = self.change(|activity, usage| match activity.what {
                What::Call(call) if call.role == Role::Launch => {
                    Some(Effect::Shorten((RECORDING_COST_NS / usage.mean_ns()).min(0.5)))
                }
                _ => None,
            });
            self.unrecorded = self.effects([&change]);
            self.baseline_ns = self.graph.replay(&self.unrecorded, self.warm_up);
        }
    }

    pub fn catalog(&self) -> &'a Catalog {
        self.evidence.catalog
    }

    pub fn is_on_nvidia(&self) -> bool {
        self.excerpt.parts[0]
            .sites
            .iter()
            .all(|(gpu, _)| self.catalog()[*gpu].gpu.vendor == Some(Vendor::Nvidia))
    }

    pub fn all(&self) -> impl Iterator<Item = (&'e Activity<'a>, Usage)> + Clone {
        self.graph.activities.iter().zip(self.usage.iter().copied())
    }

    pub fn on_path(&self) -> impl Iterator<Item = (&'e Activity<'a>, Usage)> + Clone {
        self.all().filter(|(_, usage)| usage.is_on_path)
    }

    pub fn change(&self, effect: impl Fn(&Activity<'a>, Usage) -> Option<Effect>) -> Change {
        let effects = self.all().map(|(activity, usage)| effect(activity, usage));
        effects.enumerate().filter_map(|(index, effect)| Some((index, effect?))).collect()
    }

    /// The activities that a change affects.
    pub fn changed<'c>(
        &'c self,
        change: &'c Change,
    ) -> impl Iterator<Item = (&'e Activity<'a>, Usage, Effect)> + Clone {
        change
            .iter()
            .map(|&(index, effect)| (&self.graph.activities[index], self.usage[index], effect))
    }

    fn effects<'c>(&self, changes: impl IntoIterator<Item = &'c Change>) -> Vec<Effect> {
        let mut effects = self.unrecorded.clone();
        for &(index, effect) in changes.into_iter().flatten() {
            effects[index] = match (effects[index], effect, &self.graph.activities[index].what) {
                // Two changes to a host interval remove different portions of it, so they add up.
                (Effect::Shorten(a), Effect::Shorten(b), What::Host(_)) => {
                    Effect::Shorten((a + b).min(1.0))
                }
                (Effect::Shorten(a), Effect::Shorten(b), _) => {
                    Effect::Shorten(1.0 - (1.0 - a) * (1.0 - b))
                }
                _ => Effect::Remove,
            };
        }
        effects
    }

    /// The time that several changes save together.
    pub fn gain<'c>(&self, changes: impl IntoIterator<Item = &'c Change>) -> i64 {
        self.baseline_ns.cast_signed() - self.replay(&self.effects(changes)).cast_signed()
    }

    pub fn saving(&self, saving_ns: i64) -> Saving {
        let steps = self.durations.len() as u64;
        Saving {
            saving_ns,
            saving_per_step_ns: saving_ns / steps.cast_signed(),
            saving_share: saving_ns as f64 / self.baseline_ns.max(1) as f64,
            new_step_ns: self.baseline_ns.saturating_sub_signed(saving_ns) / steps,
        }
    }

    pub fn per_step(&self, figure: u64) -> f64 {
        figure as f64 / self.durations.len() as f64
    }

    pub fn offset_of(&self, step: usize) -> u64 {
        Span { start: self.evidence.origin, end: self.milestones[step] }.duration()
    }

    /// The idle time of a process's busiest GPU.
    pub fn idle_ns(&self, part: &Part<'_>) -> u64 {
        self.total_ns.saturating_sub(self.longest_busy_ns(part, |_| true))
    }

    pub fn longest_busy_ns(&self, part: &Part<'_>, is_counted: fn(Kind) -> bool) -> u64 {
        self.work_by_gpu(part, is_counted).into_values().map(covered_ns).max().unwrap_or(0)
    }

    /// When each GPU of a process ran the kinds of work that `is_counted` selects.
    pub fn work_by_gpu(
        &self,
        part: &Part<'_>,
        is_counted: fn(Kind) -> bool,
    ) -> BTreeMap<GpuId, Vec<Span>> {
        let whole = Span { start: self.milestones[0], end: self.milestones[self.durations.len()] };
        let mut gpus = BTreeMap::<_, Vec<_>>::new();
        for work in part.work.iter().filter(|work| is_counted(part.site(work).kind)) {
            let span = Some(work.span.intersection(whole)).filter(|span| span.start < span.end);
            span.into_iter().for_each(|span| {
                gpus.entry(part.sites[work.site as usize].0).or_default().push(span)
            });
        }
        gpus
    }

    pub fn step(&self) -> Step {
        let (count, main) = (self.durations.len() as u64, &self.excerpt.parts[0]);
        let (mean_ns, median_ns) = (self.total_ns / count, self.median_ns);
        let squares: f64 =
            self.durations.iter().map(|ns| (ns.abs_diff(mean_ns) as f64).powi(2)).sum();
        let (mut kernels, mut transfer_ns, mut at_peak_ns) = (0, 0_u64, None);
        for (activity, usage) in self.all().filter(|(activity, _)| activity.process == main.process)
        {
            let What::Work { site, .. } = activity.what else { continue };
            if site.kind == Kind::Transfer {
                transfer_ns = transfer_ns.saturating_add(usage.total_ns);
                continue;
            }
            kernels += usage.count;
            if let Some(share) = self
                .evidence
                .rates
                .of(site.caller)
                .and_then(|it| Some(it.compute_ns? / it.time_ns as f64))
            {
                *at_peak_ns.get_or_insert(0.0) += share * usage.total_ns as f64;
            }
        }
        let (idle_ns, gpus) = (self.idle_ns(main), self.work_by_gpu(main, |_| true).len());
        let (slow_count, slow) = self.slow_steps();
        Step {
            repeats: self.division.repeats,
            range: self.division.range.clone(),
            process: self.catalog()[main.process].key.clone(),
            count,
            warm_up: self.warm_up as u64,
            offset_ns: self.offset_of(0),
            is_excerpt: self.excerpt.is_cut,
            capture: self.excerpt.capture,
            mean_ns,
            median_ns,
            deviation_ns: (count > 1).then(|| (squares / (count - 1) as f64).sqrt() as u64),
            kernels: self.per_step(kernels),
            idle_ns: idle_ns / count,
            transfer_ns: transfer_ns / count,
            recording_cost_ns: self.replayed_ns.saturating_sub(self.baseline_ns) / count,
            flop_utilisation: at_peak_ns
                .filter(|_| self.evidence.rates.knows_most_flop())
                .map(|ns: f64| ns / self.total_ns as f64 / gpus.max(1) as f64),
            typical: self.typical_step(),
            slow_count,
            slow,
        }
    }
}

impl Usage {
    pub fn mean_ns(self) -> f64 {
        self.total_ns.max(1) as f64 / self.count.max(1) as f64
    }
}

/// The time that at least one of the spans covers.
pub fn covered_ns(spans: Vec<Span>) -> u64 {
    Stretches::from_iter(spans).spans().map(Span::duration).sum()
}

/// The critical path from the last milestone back to the first, split at each milestone.
fn trace_path(graph: &Graph<'_>, milestones: &[i64], usage: &mut [Usage]) -> Vec<Segment> {
    let (mut segments, mut step) = (Vec::new(), milestones.len() - 2);
    let mut now = milestones[step + 1];
    let known = graph.path().map(|(activity, start)| (Some(activity), start));
    for (activity, start) in known.chain([(None, i64::MIN)]) {
        if now == milestones[0] {
            break;
        }
        let (start, mut own) =
            (start.clamp(milestones[0], now), activity.map(|it| &mut usage[it as usize]));
        own.iter_mut().for_each(|own| {
            (own.is_on_path, own.path_ns) = (true, own.path_ns + now.abs_diff(start))
        });
        while now > start {
            let cut = start.max(milestones[step]);
            segments.push(Segment { step, activity, ns: now.abs_diff(cut) });
            step -= usize::from(cut == milestones[step] && step > 0);
            now = cut;
        }
    }
    segments
}
