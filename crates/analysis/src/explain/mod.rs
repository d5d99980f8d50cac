//! Why a program takes as long as it does, and what each fix would save.
//!
//! An excerpt of the profile is divided into steps and turned into a dependency graph. The critical
//! path runs through that graph. A saving is the time gained by replaying the graph with one
//! change.

mod activity;
mod advice;
mod excerpt;
mod graph;
mod host_tasks;
mod path;
mod result;
mod role;
mod schedule;
mod steady;
mod steps;
#[cfg(test)]
mod tests;
mod what_if;

use wavetap_profile::{Catalog, GpuId};
use wavetap_query::clocks::{Matched, Messages};

use self::excerpt::Excerpt;
use self::graph::Graph;
pub use self::result::*;
pub use self::schedule::{Schedule, StepKind};
use self::steady::Steady;
pub use self::what_if::Supposition;
use crate::activity::GpuActivity;
use crate::efficiency::Rates;
use crate::host::Threads;
use crate::job::Straggler;
use crate::summary::Ranges;

/// The inputs of an explanation.
pub(crate) struct Evidence<'a> {
    pub catalog: &'a Catalog,
    /// When the profile starts.
    pub origin: i64,
    pub gpus: &'a [(GpuId, &'a GpuActivity)],
    pub threads: &'a Threads,
    pub ranges: &'a Ranges,
    pub communication: (&'a Matched, &'a Messages),
    pub straggler: Option<&'a Straggler>,
    pub rates: &'a Rates,
}

/// If more than this share of the critical path is unknown, the rest cannot explain a slow step.
const MOST_UNKNOWN: f64 = 0.2;

pub(crate) fn explain(evidence: &Evidence<'_>, what_if: &[Supposition]) -> Explanation {
    let Some(excerpt) = Excerpt::of(evidence) else { return Explanation::default() };
    let division = steps::divide(&excerpt, evidence);
    let graph = Graph::new(&excerpt, &division.boundaries, evidence);
    let Some(steady) = Steady::new(&excerpt, &division, &graph, evidence) else {
        return Explanation::default();
    };
    let critical_path = steady.critical_path();
    let unknown_ns = critical_path.time_of(PartKind::Unknown);
    let lacks_launches =
        (unknown_ns as f64 > MOST_UNKNOWN * critical_path.total_ns as f64).then(|| {
            "Much of the work is not linked to the calls that launched it, so the profile cannot \
             show why the GPU was idle. Record the HIP or CUDA calls too, in all ranks and for \
             several steps."
                .to_owned()
        });
    let withheld = undermining_finding(&excerpt, evidence.catalog).or(lacks_launches);
    let step = steady.step();
    let mut explanation = Explanation {
        schedule: steady.schedule(&step),
        step: Some(step),
        critical_path: Some(critical_path),
        ..Explanation::default()
    };
    (explanation.advice, explanation.with_all_advice) = advice::give(&steady, withheld.is_some());
    match withheld {
        Some(reason) => explanation.advice_withheld = Some(reason),
        None => {
            explanation.what_if = (!what_if.is_empty()).then(|| what_if::answer(what_if, &steady));
        }
    }
    explanation
}

/// The reason why the excerpt's times do not represent the program, if a finding gives one.
fn undermining_finding(excerpt: &Excerpt<'_>, catalog: &Catalog) -> Option<String> {
    let is_used =
        |gpu| excerpt.parts.iter().flat_map(|part| &part.sites).any(|(own, _)| *own == gpu);
    catalog.findings.iter().find_map(|finding| {
        let reason = match finding.code.as_str() {
            "serialised" | "rotated" => "Counters were measured, which slows the program down",
            "clocks_disagree" => "The clocks of the ranks disagree",
            _ if finding.hides_gpu_work() => "GPU work is missing, so idle time may not be idle",
            _ => return None,
        };
        let is_of_part = |process| excerpt.parts.iter().any(|part| part.process == process);
        (finding.gpu.is_none_or(is_used) && finding.process.is_none_or(is_of_part))
            .then(|| format!("{reason}: see the finding {}.", finding.code))
    })
}
