//! What each metric means, from `data/metrics/descriptions.txt`.

use super::{Metric, MetricSet};
use crate::expr::Expr;

const FILE: &str = include_str!("../../data/metrics/descriptions.txt");

/// A metric in words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// What it means.
    pub sentence: String,
    /// Why it has no value where its formula divides by 0, such as `no LDS accesses`.
    pub if_undefined: Option<&'static str>,
}

impl MetricSet {
    /// The description of a metric, or of the original if the metric is an alias.
    pub fn describe(&self, metric: &Metric) -> Description {
        let mut lines = FILE.lines().filter(|line| !line.starts_with('#'));
        let own = lines.find_map(|line| {
            let (pattern, rest) = line.split_once(" | ")?;
            let matched = match pattern.split_once('*') {
                Some((start, end)) => metric.id.strip_prefix(start)?.strip_suffix(end)?,
                None => (pattern == &*metric.id).then_some("")?,
            };
            let (sentence, reason) = rest.split_once(" | ").unzip();
            let sentence = sentence.unwrap_or(rest).replace('*', &matched.to_uppercase());
            Some(Description { sentence, if_undefined: reason })
        });
        let repeated = || match &metric.formula {
            Expr::Name { name, .. } => Some(self.describe(self.get(name)?)),
            _ => None,
        };
        own.or_else(repeated).unwrap_or_default()
    }
}
