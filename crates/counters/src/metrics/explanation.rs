//! A metric's formula, as shown to the user.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Metric, MetricSet};
use crate::expr::{Argument, Expr};

/// How a metric is worked out for one dispatch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Formula {
    pub formula: String,
    /// The most that the hardware can do.
    pub peak_formula: Option<String>,
    /// The name and formula of each term or metric that the two formulas use, directly or
    /// indirectly.
    pub terms: Vec<(String, String)>,
}

impl MetricSet {
    /// The formula of one of its metrics.
    pub fn formula(&self, metric: &Metric) -> Formula {
        let (mut terms, peak) =
            (IndexMap::new(), metric.peak.as_ref().filter(|_| metric.unit != "%"));
        [&metric.formula].into_iter().chain(peak).for_each(|it| self.add_terms(it, &mut terms));
        Formula {
            formula: metric.formula.to_string(),
            peak_formula: peak.map(Expr::to_string),
            terms: terms.into_iter().collect(),
        }
    }

    fn add_terms(&self, expr: &Expr, terms: &mut IndexMap<String, String>) {
        match expr {
            Expr::Name { name, .. } => {
                let own = self.get(name).map(|it| &it.formula).or(self.terms.get(name.as_str()));
                if let Some(own) = own.filter(|_| !terms.contains_key(name)) {
                    terms.insert(name.clone(), own.to_string());
                    self.add_terms(own, terms);
                }
            }
            Expr::Negate(inner) => self.add_terms(inner, terms),
            Expr::Binary { left, right, .. } => {
                [left, right].into_iter().for_each(|it| self.add_terms(it, terms));
            }
            Expr::Call { arguments, .. } => {
                arguments
                    .iter()
                    .filter_map(Argument::value)
                    .for_each(|it| self.add_terms(it, terms));
            }
            Expr::Number(_) => {}
        }
    }
}
