//! Opens any inputs as the tables of a store, for `sql` and `table`.

use std::path::{Path, PathBuf};

use wavetap_analysis::metrics::{DispatchMetrics, MetricColumns, Request};
use wavetap_profile::store::{MetricsTable, Store, TableFiles};
use wavetap_profile::{Catalog, Discard, Finding, Severity, missing_ranks};
use wavetap_query::Query;

use crate::leftovers::Scratch;

pub struct Tables {
    pub files: Vec<TableFiles>,
    pub catalog: Catalog,
    /// Holds the tables that had to be converted or computed first.
    folder: Option<Scratch>,
}

/// Whether the table with this name will be read.
type IsRead<'a> = &'a dyn Fn(&str) -> bool;

impl Tables {
    pub fn open(input: &Query, is_read: IsRead<'_>) -> anyhow::Result<Self> {
        Self::open_where(input, is_read, |_| true)
    }

    /// Reads an unfiltered, finished and undamaged profile in place, if `can_address` accepts its
    /// folder. Any other input is first converted to a temporary store.
    pub fn open_where(
        input: &Query,
        is_read: IsRead<'_>,
        can_address: fn(&Path) -> bool,
    ) -> anyhow::Result<Self> {
        let is_sound = |table: &TableFiles| !is_read(table.name) || table.is_whole();
        let in_place = Self::in_place(input, &is_sound, can_address)?;
        let mut tables = in_place.map_or_else(|| Self::stored_first(input), Ok)?;
        let folder = tables.folder.take().map_or_else(Scratch::new, Ok)?;
        tables.files.push(metrics_table(input, is_read, folder.path().join(MetricsTable::NAME))?);
        tables.folder = Some(folder);
        Ok(tables)
    }

    pub fn in_place(
        input: &Query,
        is_sound: &dyn Fn(&TableFiles) -> bool,
        can_address: fn(&Path) -> bool,
    ) -> anyhow::Result<Option<Self>> {
        let Some(store) = input.finished_store().filter(|it| can_address(it.root())) else {
            return Ok(None);
        };
        let files = store.tables()?;
        if !files.iter().all(is_sound) {
            return Ok(None);
        }
        Ok(Some(Self { files, catalog: input.catalog()?.0, folder: None }))
    }

    fn stored_first(input: &Query) -> anyhow::Result<Self> {
        let folder = Scratch::new()?;
        let store = Store::create(folder.path())?;
        let filter = input.write_to(&store)?;
        let mut catalog = wavetap_query::read(&[folder.path().to_owned()], &mut Discard)?;
        catalog.findings.extend(filter.time_not_recorded(&catalog));
        catalog.findings.extend(filter.no_name_matches(&catalog));
        Ok(Self { files: store.tables()?, catalog, folder: Some(folder) })
    }

    pub fn findings(&self) -> Vec<Finding> {
        let missing = missing_ranks(self.catalog.processes().map(|(_, process)| process));
        let sums = (!self.catalog.totals.is_empty()).then(|| {
            let message = "Some events are known only as sums. They are in the table `totals`.";
            Finding::new(Severity::Warning, "totals_only", message)
        });
        self.catalog.findings.iter().cloned().chain(missing).chain(sums).collect()
    }
}

/// The `metrics` table, which is left empty unless it will be read.
fn metrics_table(
    input: &Query,
    is_read: IsRead<'_>,
    folder: PathBuf,
) -> anyhow::Result<TableFiles> {
    let mut table = MetricsTable::new(folder)?;
    if is_read(MetricsTable::NAME) {
        let add = |catalog: &Catalog, rows: MetricColumns<'_>| {
            table.add(&rows.dispatches, &rows.metrics, catalog)
        };
        input.clone().unaligned().feed(&mut DispatchMetrics::new(Request::default(), add))?;
    }
    Ok(table.finish())
}
