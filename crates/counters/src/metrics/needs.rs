//! The counters that each metric needs, for planning passes.

use std::sync::Arc;

use super::family::Target;
use super::{Input, MetricSet, Normalization, Pairing, Part};

/// The counters of one metric. The metric is most accurate if they all come from one pass.
#[derive(Clone, Debug)]
pub struct Need {
    /// The metric's id.
    pub id: Arc<str>,
    pub name: &'static str,
    /// The id of its panel.
    pub panel: &'static str,
    /// As profiles store them: `SQ_WAVES`, `TCC_HIT_sum`, `SQ_LEVEL_WAVES_ACCUM`. A metric that
    /// the architecture cannot measure names counters that it does not have.
    pub counters: Vec<String>,
    /// Whether the counters are needed for each L2 channel. They have no `_sum` then.
    pub per_channel: bool,
}

/// What each metric of an architecture needs, before normalisation.
pub fn needs(arch: &str) -> Vec<Need> {
    let Some(set) = MetricSet::for_arch(arch) else { return Vec::new() };
    let any_counting_gpu = |property: &str| (property != super::PRECOMPUTED).then_some(1.0);
    let program =
        set.compile(&set.metrics, Normalization::PerKernel, Pairing::Levels, &any_counting_gpu);
    let needs = set.metrics.iter().zip(&program.outputs).map(|(metric, output)| {
        let inputs = output.inputs.iter().map(|input| &program.inputs[*input]);
        Need {
            id: metric.id.clone(),
            name: metric.name,
            panel: metric.panel,
            counters: inputs.filter_map(|input| input.stored_name(arch)).collect(),
            per_channel: metric.per_channel,
        }
    });
    needs.filter(|need| !need.counters.is_empty()).collect()
}

impl Input {
    /// The name under which a counter is collected on `arch`, without the number of a channel.
    pub fn stored_name(&self, arch: &str) -> Option<String> {
        /// The blocks whose totals ROCm's counter definitions name `_sum`.
        const SUMMED: [&str; 5] = ["TA_", "TD_", "TCP_", "TCC_", "GL2C_"];
        let Self::Counter { name, part, .. } = self else { return None };
        let name = match Target::of(arch).is_some_and(|target| target.is("cdna3-4")) {
            true => name.replacen("TCC_EA_", "TCC_EA0_", 1),
            false => name.clone(),
        };
        let summed = SUMMED.iter().any(|block| name.starts_with(block));
        Some(if summed && !matches!(part, Part::Channel(_)) { name + "_sum" } else { name })
    }
}
