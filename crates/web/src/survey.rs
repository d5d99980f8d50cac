//! The data that the viewer opens with, from one scan of a profile or from its cache.

use std::io;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use wavetap_analysis::kernels::{KernelTable, Tabulator};
use wavetap_analysis::resources::KernelList;
use wavetap_analysis::summary::{GroupBy, Summarizer, Summary};
use wavetap_profile::store::{Seal, Store};
use wavetap_profile::{Batch, Catalog, Columns, Fold, Sink};
use wavetap_query::{Filter, Query};
use wavetap_timeline::index::Index;
use wavetap_timeline::{Events, OnDemand};

use crate::tracks;

/// Another release may compute different figures. Raise the last number for such a change between
/// releases.
const CACHE: &str = concat!("survey-", env!("CARGO_PKG_VERSION"), "-8");

/// How many kernels, calls, ranges and gaps the summary keeps.
const TOP: usize = 10;
const TOP_GROUPS: usize = 1000;
/// Diagnosing more kernels than this would delay the first page.
const MOST_DIAGNOSED_AHEAD: usize = 10_000;
/// A smaller timeline is indexed again in about the time that a page takes to load.
const SLICES_WORTH_KEEPING: usize = 500_000;

/// A profile's summary, kernel table and timeline.
pub struct Survey {
    /// Holds only the top entries of each list, and the longest idle gaps of each GPU.
    pub summary: Summary,
    pub kernels: KernelTable,
    pub timeline: Index,
    pub has: Has,
    /// The kernels' resources and advice, if the scan gave all that they need. It is not cached.
    pub kernel_list: OnceLock<KernelList>,
}

/// Which views have something to show.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Has {
    #[serde(rename = "has_counters")]
    pub counters: bool,
    /// Thread traces or PC samples.
    #[serde(rename = "has_instructions")]
    pub instructions: bool,
    #[serde(rename = "has_stacks")]
    pub stacks: bool,
}

type Surveyor = (Summarizer, ((Tabulator, HasCounters), Events));

fn surveyor(by: Option<GroupBy>) -> Surveyor {
    (Summarizer::grouping(by), Default::default())
}

#[derive(Default)]
struct HasCounters(bool);

impl Sink for HasCounters {
    fn columns(&self) -> Columns {
        Columns::NONE.and_counters()
    }

    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        self.0 |= matches!(batch, Batch::Counters(counters) if !counters.dispatches.is_empty());
        Ok(())
    }
}

impl Fold for HasCounters {
    fn fork(&self) -> Self {
        Self(false)
    }

    fn merge(&mut self, later: Self) -> io::Result<()> {
        self.0 |= later.0;
        Ok(())
    }
}

/// Writes the caches of a finished profile, so that `report` and `view` need not scan it. Gives its
/// summary, which may have only the top of each list.
pub fn write_caches(store: &Store) -> io::Result<Summary> {
    let (seal, query) = (store.seal()?, Query::new([store.root().to_owned()]));
    let ((mut sums, rest), catalog, filter) = query.fold(surveyor(None))?;
    sums.gaps_of_each_gpu = TOP;
    let summary = sums.keep(&catalog, store, seal)?;
    if rest.1.slices() < SLICES_WORTH_KEEPING {
        return Ok(summary);
    }
    let survey = Survey::new(summary, rest, &catalog, &filter, OnceLock::new())?;
    survey.keep_in(store, seal).map(|()| survey.summary)
}

impl Survey {
    /// `note` gets a message if the survey cannot be cached.
    pub fn of(query: &Query, by: Option<GroupBy>, note: impl Fn(String)) -> io::Result<Self> {
        // What a running program adds to its log meanwhile would be missing from the cache.
        let store = query.finished_store().filter(|_| by.is_none());
        if let Some(kept) = store.as_ref().and_then(|store| Self::kept_in(store, query)) {
            return Ok(kept);
        }
        let seal = store.as_ref().and_then(|store| store.seal().ok());
        let ((mut sums, rest), catalog, filter) = query.fold(surveyor(by))?;
        sums.gaps_of_each_gpu = TOP;
        let is_worth_keeping = rest.1.slices() >= SLICES_WORTH_KEEPING;
        let ((kernels, HasCounters(has_counters)), _) = &rest;
        let is_measured = *has_counters || filter.traces(&catalog).next().is_some();
        let kernel_list = match is_measured || kernels.size() > MOST_DIAGNOSED_AHEAD {
            true => OnceLock::new(),
            false => KernelList::of_launches(kernels, &catalog, &filter).into(),
        };
        let summary = sums.finish(&catalog, &filter, TOP);
        let survey = Self::new(summary, rest, &catalog, &filter, kernel_list)?;
        if let Some((store, seal)) = store.zip(seal).filter(|_| is_worth_keeping)
            && let Err(error) = survey.keep_in(&store, seal)
        {
            note(format!(
                "cannot cache the timeline's index in {} ({error}), so it is rebuilt next time",
                store.root().display()
            ));
        }
        Ok(survey)
    }

    fn new(
        mut summary: Summary,
        ((kernels, HasCounters(counters)), events): ((Tabulator, HasCounters), Events),
        catalog: &Catalog,
        filter: &Filter,
        kernel_list: OnceLock<KernelList>,
    ) -> io::Result<Self> {
        let groups = summary.groups.take();
        summary.keep_top_of_each_gpu(TOP);
        summary.groups = groups.map(|all| all.into_iter().take(TOP_GROUPS).collect());
        let timeline = events.index(catalog, tracks::all(&summary))?;
        summary.explanation.schedule = Default::default();
        let instructions = filter.traces(catalog).next().is_some();
        let has = Has { counters, instructions, stacks: !catalog.stacks.is_empty() };
        Ok(Self { summary, kernels: kernels.finish(catalog, filter), timeline, has, kernel_list })
    }

    /// Writes the cache: two lines of JSON, and then the timeline.
    fn keep_in(&self, store: &Store, seal: Seal) -> io::Result<()> {
        let kernels = serde_json::to_vec(&(&self.kernels, self.has))?;
        let lines = [self.summary.to_cached()?, kernels, Vec::new()].join(&b'\n');
        store.write_cache(CACHE, &self.timeline.keep(lines)?, seal)
    }

    fn kept_in(store: &Store, query: &Query) -> Option<Self> {
        let bytes = store.read_cache(CACHE)?;
        let mut parts = bytes.splitn(3, |byte| *byte == b'\n');
        let summary = Summary::from_cached(parts.next()?)?;
        let (kernels, has) = serde_json::from_slice(parts.next()?).ok()?;
        let timeline = parts.next()?;
        // With the same columns, the profile splits into the pieces that the timeline was built
        // from.
        let (query, profile) = (query.clone(), OnDemand::default());
        let reread = move |piece: usize, sink: &mut dyn Sink| {
            let profile = profile.get(|| Ok(query.open(surveyor(None).columns())?))?;
            profile.pieces().get(piece).map_or(Ok(()), |piece| profile.read(piece, sink))
        };
        let timeline = Index::kept(timeline, Box::new(reread))?;
        Some(Self { summary, kernels, timeline, has, kernel_list: OnceLock::new() })
    }
}
