//! Terms that are evaluated by themselves, as those of the roofline are.

use super::{Metric, MetricSet, Normalization, Pairing, Program};

impl MetricSet {
    /// Compiles the terms whose names start with `prefix`. Returns their names without the prefix,
    /// in the order of the program's outputs.
    pub fn compile_terms(
        &self,
        prefix: &str,
        pairing: Pairing,
        property: &dyn Fn(&str) -> Option<f64>,
    ) -> (Vec<&'static str>, Program) {
        let mut terms: Vec<_> = (self.terms.iter())
            .filter_map(|(name, formula)| Some((name.strip_prefix(prefix)?, formula)))
            .collect();
        terms.sort_by_key(|(name, _)| *name);
        let metrics: Vec<_> = (terms.iter())
            .map(|&(name, formula)| Metric::new(name.into(), name, formula.clone()))
            .collect();
        let program = self.compile(&metrics, Normalization::PerKernel, pairing, property);
        (terms.into_iter().map(|(name, _)| name).collect(), program)
    }
}
