//! The three analyses that are loaded, from one reading of the profile.

use std::io;

use wavetap_analysis::filter::Filter;
use wavetap_analysis::findings::FindingSummary;
use wavetap_analysis::metrics::{Metrics, MetricsFold};
use wavetap_analysis::roofline::{Roofline, RooflineFold};
use wavetap_analysis::summary::{Summarizer, Summary};
use wavetap_profile::{Batch, Catalog, Kept, Sink, Span};

/// What `report`, `metrics` and `roofline` say of a profile.
pub struct Results {
    pub(crate) summary: Summary,
    pub(crate) metrics: Metrics,
    pub(crate) roofline: Roofline,
}

impl Results {
    /// Those of all three, each once and the gravest first.
    pub fn findings(&self) -> Vec<&FindingSummary> {
        let all = [&self.summary.findings, &self.metrics.findings, &self.roofline.findings];
        let mut all: Vec<_> = all.into_iter().flatten().collect();
        let mut seen = std::collections::HashSet::new();
        all.retain(|it| seen.insert((&it.message, &it.gpu)));
        all.sort_by_key(|it| std::cmp::Reverse(it.severity));
        all
    }
}

/// Gathers [`Results`].
#[derive(Default)]
pub struct Gatherer {
    summary: Summarizer,
    metrics: MetricsFold,
    roofline: RooflineFold,
}

impl Gatherer {
    /// The results, once all batches that `filter` keeps have been accepted.
    pub fn finish(self, catalog: &Catalog, filter: &Filter, kept: &Kept) -> Results {
        Results {
            summary: self.summary.finish(catalog, filter, 0),
            metrics: self.metrics.finish(catalog, filter),
            roofline: self.roofline.finish(catalog, filter, kept),
        }
    }
}

impl Sink for Gatherer {
    fn accept(&mut self, catalog: &Catalog, batch: Batch) -> io::Result<()> {
        self.summary.accept(catalog, batch.clone())?;
        self.metrics.accept(catalog, batch.clone())?;
        self.roofline.accept(catalog, batch)
    }

    fn accept_filtered_out(&mut self, batch: &Batch, time: Option<Span>) {
        self.summary.accept_filtered_out(batch, time);
    }

    fn wants_counters(&self) -> bool {
        true
    }
}
