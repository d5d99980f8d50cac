//! What a metric means and how it is worked out: the result of `wavetap metrics --explain`.

use std::sync::Arc;

use serde::Serialize;
use wavetap_counters::metrics::{Formula, MetricSet, Normalization};

/// One processor of each family whose formulas differ.
const FAMILIES: [&str; 10] = [
    "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250",
    "sm_90",
];

/// One metric, on the processors that have the same formula for it.
#[derive(Debug, Serialize)]
pub struct Explanation {
    /// The processors that share this formula.
    pub archs: Vec<String>,
    pub id: Arc<str>,
    pub name: &'static str,
    pub unit: String,
    pub description: String,
    #[serde(flatten)]
    pub formula: Formula,
}

/// Explains the metrics that one of `words` names, on each of `archs`. If `archs` is empty, covers
/// every processor family.
pub fn explain(words: &[String], archs: &[&str], normalization: Normalization) -> Vec<Explanation> {
    let mut all = Vec::<Explanation>::new();
    for arch in if archs.is_empty() { &FAMILIES } else { archs } {
        let set = MetricSet::for_arch(arch).unwrap_or_default();
        for metric in set.metrics.iter().filter(|it| words.iter().any(|word| it.goes_by(word))) {
            let formula = set.formula(metric);
            match all.iter_mut().find(|known| known.id == metric.id && known.formula == formula) {
                Some(known) => known.archs.push((*arch).to_owned()),
                None => all.push(Explanation {
                    archs: vec![(*arch).to_owned()],
                    id: metric.id.clone(),
                    name: metric.name,
                    unit: metric.unit(normalization),
                    description: set.describe(metric).sentence,
                    formula,
                }),
            }
        }
    }
    all
}
