//! The three analyses that are loaded, from one reading of the profile.

use wavetap_analysis::findings::FindingSummary;
use wavetap_analysis::metrics::{Metrics, MetricsFold};
use wavetap_analysis::roofline::{Roofline, RooflineFold};
use wavetap_analysis::summary::{Summarizer, Summary};
use wavetap_profile::Kept;
use wavetap_query::{Error, Query};

/// What `report`, `metrics` and `roofline` say of a profile.
pub struct Results {
    pub(crate) summary: Summary,
    pub(crate) metrics: Metrics,
    pub(crate) roofline: Roofline,
}

impl Results {
    /// Runs the three analyses on `query`. `kept` has the measured ceilings.
    pub fn of(query: &Query, kept: &Kept) -> Result<Self, Error> {
        let ((summary, (metrics, roofline)), catalog, filter) =
            query.fold(<(Summarizer, (MetricsFold, RooflineFold))>::default())?;
        Ok(Self {
            summary: summary.finish(&catalog, &filter, 0),
            metrics: metrics.finish(&catalog, &filter),
            roofline: roofline.finish(&catalog, &filter, kept),
        })
    }

    /// The findings of all three analyses, without duplicates, most severe first.
    pub fn findings(&self) -> Vec<&FindingSummary> {
        let all = [&self.summary.findings, &self.metrics.findings, &self.roofline.findings];
        let mut all: Vec<_> = all.into_iter().flatten().collect();
        let mut seen = std::collections::HashSet::new();
        all.retain(|it| seen.insert((&it.message, &it.gpu)));
        all.sort_by_key(|it| std::cmp::Reverse(it.severity));
        all
    }
}
