//! All that the viewer opens with, from one pass over a profile or from its cache.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;

use wavetap_profile::store::Store;
use wavetap_profile::{Batch, Catalog, Sink, Span};

use wavetap_analysis::filter::Filter;
use wavetap_analysis::kernels::{KernelTable, Tabulator};
use wavetap_analysis::summary::{GroupBy, Summarizer, Summary};
use wavetap_timeline::index::{Index, Indexer};

/// Another release may work out other figures. Between releases, the last number counts such changes.
const CACHE: &str = concat!("survey-", env!("CARGO_PKG_VERSION"), "-2");
const CACHED_PAGES: &str = concat!("timeline-", env!("CARGO_PKG_VERSION"));

/// How many kernels, calls, ranges and gaps the summary keeps.
const TOP: usize = 10;
const TOP_GROUPS: usize = 1000;
/// A smaller timeline is indexed again in about the time that a page takes to load.
const SLICES_WORTH_KEEPING: u64 = 500_000;

/// A profile in figures and as a timeline.
pub struct Survey {
    /// With only the top of each list.
    pub summary: Summary,
    /// Every kernel.
    pub kernels: KernelTable,
    /// The timeline.
    pub timeline: Index,
    /// Whether the profile has hardware counters.
    pub has_counters: bool,
    /// Whether the profile has thread traces or PC samples.
    pub has_instructions: bool,
}

/// The sink that makes a [`Survey`].
#[derive(Default)]
pub struct Surveyor {
    summary: Summarizer,
    kernels: Tabulator,
    timeline: Indexer,
    has_counters: bool,
}

impl Sink for Surveyor {
    fn accept(&mut self, catalog: &Catalog, batch: Batch) -> io::Result<()> {
        match &batch {
            Batch::Counters(counters) => {
                self.has_counters |= !counters.dispatches.is_empty();
                return Ok(());
            }
            Batch::Dispatches(_) => self.kernels.accept(catalog, batch.clone())?,
            _ => {}
        }
        self.summary.accept(catalog, batch.clone())?;
        self.timeline.accept(catalog, batch)
    }

    fn accept_filtered_out(&mut self, batch: &Batch, time: Option<Span>) {
        self.summary.accept_filtered_out(batch, time);
    }

    fn wants_counters(&self) -> bool {
        true
    }
}

impl Surveyor {
    /// One that also adds the work up by something.
    pub fn grouping(by: Option<GroupBy>) -> Self {
        Self { summary: Summarizer::grouping(by), ..Self::default() }
    }

    /// The survey of what `filter` has let through.
    pub fn finish(self, catalog: &Catalog, filter: &Filter) -> io::Result<Survey> {
        let mut summary = self.summary.finish(catalog, filter, TOP);
        let groups = summary.groups.take();
        summary.keep_top(TOP);
        summary.groups = groups.map(|all| all.into_iter().take(TOP_GROUPS).collect());
        let kernels = self.kernels.finish(catalog, filter);
        let has_instructions = filter.traces(catalog).next().is_some();
        let (timeline, has_counters) = (self.timeline.finish(catalog)?, self.has_counters);
        Ok(Survey { summary, kernels, timeline, has_counters, has_instructions })
    }
}

impl Survey {
    /// Whether it took long enough to be worth the room.
    pub fn is_worth_keeping(&self) -> bool {
        self.timeline.layout().slices >= SLICES_WORTH_KEEPING
    }

    /// Keeps it as the survey of all that is now in `store`.
    pub fn keep_in(&self, store: &Store) -> io::Result<()> {
        let path = store.cache_path(CACHED_PAGES);
        let folder = store.cache_path("");
        fs::create_dir_all(&folder)?;
        // Another viewer may have the old pages open, so they are replaced and not overwritten.
        let mut draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        let mut pages = &self.timeline.pages;
        pages.rewind()?;
        let length = io::copy(&mut pages, draft.as_file_mut())?;
        draft.persist(path)?;
        let holds = (self.has_counters, self.has_instructions);
        let rest = (&self.summary, &self.kernels, &self.timeline.directory, length, holds);
        store.write_cache(CACHE, &serde_json::to_vec(&rest)?)
    }

    /// The survey of all of `store`, if one was kept and holds.
    pub fn kept_in(store: &Store) -> Option<Self> {
        let pages = File::open(store.cache_path(CACHED_PAGES)).ok()?;
        let (summary, kernels, directory, length, (has_counters, has_instructions)): (
            _,
            _,
            _,
            u64,
            _,
        ) = serde_json::from_slice(&store.read_cache(CACHE)?).ok()?;
        let is_whole = pages.metadata().ok()?.len() == length;
        is_whole.then_some(Self {
            summary,
            kernels,
            timeline: Index { directory, pages },
            has_counters,
            has_instructions,
        })
    }
}
