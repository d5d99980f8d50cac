//! Summaries cached with a profile: one for the whole profile, and one for each GPU.

use std::io;

use wavetap_profile::store::{Seal, Store};
use wavetap_profile::{Catalog, Columns, GpuId};
use wavetap_query::{Error, Filter, Query};

use super::figures::Figures;
use super::{GroupBy, Summarizer, Summary};
use crate::explain::Supposition;

/// The cache key. Another release may compute different figures. Between releases, increment the
/// last number whenever the figures change.
const NAME: &str = concat!("summary-", env!("CARGO_PKG_VERSION"), "-9");
/// The number of idle gaps in a cached summary.
const KEPT_GAPS: usize = 100;
/// Reading one row of a summary takes about as long as scanning this many dispatches. Per-GPU
/// summaries are cached only if reading them all costs less than a scan.
const DISPATCHES_FOR_A_ROW: u64 = 50;

impl Summary {
    /// The summary of what `query` asks for, with up to `most_gaps` idle gaps.
    pub fn of(
        query: &Query,
        by: Option<GroupBy>,
        most_gaps: usize,
        what_if: Vec<Supposition>,
    ) -> Result<Self, Error> {
        let may_be_kept = by.is_none() && what_if.is_empty() && most_gaps <= KEPT_GAPS;
        if let Some(mut kept) = may_be_kept.then(|| Self::kept(query)).flatten() {
            kept.idle_gaps.truncate(most_gaps);
            return Ok(kept);
        }
        let (mut sums, catalog, filter) = query.fold(Summarizer::grouping(by))?;
        sums.what_if = what_if;
        Ok(sums.finish(&catalog, &filter, most_gaps))
    }

    fn kept(query: &Query) -> Option<Self> {
        let store = query.store().filter(|_| query.selection.is_only_of_gpus())?;
        store.has_cache(&name(None)).then_some(())?;
        let mut gpu = None;
        if query.selection.gpus.is_some() {
            let profile = query.clone().unaligned().open(Columns::NONE).ok()?;
            let all = profile.catalog.gpus().map(|(gpu, _)| gpu);
            let (chosen, others): (Vec<_>, Vec<_>) =
                all.partition(|it| profile.filter.keeps_gpu(*it));
            if !others.is_empty() {
                gpu = Some(*chosen.first().filter(|_| chosen.len() == 1)?);
            }
        }
        let mut summary = Self::from_cached(&store.read_cache(&name(gpu))?)?;
        for gpu in &mut summary.gpus {
            gpu.place = wavetap_profile::place(&gpu.gpu, &gpu.device).to_owned();
        }
        Some(summary)
    }

    /// The summary as a cache holds it: one line of JSON.
    pub fn to_cached(&self) -> io::Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    pub fn from_cached(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}

impl Summarizer {
    /// Summarises all of `store` and caches the result there. The cache is valid while `seal`
    /// holds.
    pub fn keep(self, catalog: &Catalog, store: &Store, seal: Seal) -> io::Result<Summary> {
        let everything = Filter::default();
        let mut figures = Figures::new(self, catalog, &everything, KEPT_GAPS);
        let keep =
            |gpu, summary: &Summary| store.write_cache(&name(gpu), &summary.to_cached()?, seal);
        let whole = figures.summary(&everything);
        keep(None, &whole)?;
        let collectives = whole.job.as_ref().map_or(0, |job| job.collectives.len());
        let rows =
            whole.kernels.len() + whole.calls.len() + whole.ranges.len() + whole.processes.len();
        let all_rows = ((rows + collectives + KEPT_GAPS) * whole.gpus.len()) as u64;
        if whole.gpus.len() > 1 && all_rows * DISPATCHES_FOR_A_ROW < whole.totals.dispatches {
            for (gpu, _) in catalog.gpus() {
                keep(Some(gpu), &figures.summary(&Filter::of_gpu(gpu)))?;
            }
        }
        Ok(whole)
    }
}

fn name(gpu: Option<GpuId>) -> String {
    gpu.map_or(NAME.to_owned(), |gpu| format!("{NAME}-gpu{}", gpu.index()))
}
