//! The store's files as tables, with their times on the common timeline.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Column, JoinType, ScalarValue, exec_datafusion_err};
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::datasource::{TableProvider, ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::{Case, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{Expr, SessionContext, coalesce, lit};
use url::Url;
use wavetap_profile::store::TableFiles;
use wavetap_profile::{Catalog, Clock};

pub const JOB_VIEW: &str = include_str!("job_summary.sql");

pub async fn register(
    context: &SessionContext,
    tables: &[TableFiles],
    catalog: &Catalog,
    lacks_work: bool,
) -> Result<()> {
    let of_processes =
        catalog.processes().filter_map(|(id, it)| Some((&it.key, catalog.clock_of(id)?)));
    let by_process = shifts(of_processes)?;
    let by_clock = shifts(catalog.clocks().iter().map(|clock| (&clock.key, clock)))?;
    let rank = rank_of_process(catalog);
    for table in tables {
        let (key, shifts) = match table.has("clock") {
            true => ("clock", &by_clock),
            false => ("process", &by_process),
        };
        let has_times = TableFiles::TIMES.iter().any(|name| table.has(name));
        let provider = match shifts {
            Some(shifts) if has_times => aligned(table.name, stored(table)?, key, shifts)?,
            _ => stored(table)?,
        };
        context.register_table(table.name, extended(table, provider, &rank)?)?;
    }
    let mut job = context.sql(JOB_VIEW).await?;
    if lacks_work {
        job = job.with_column("idle_ns", lit(ScalarValue::Int64(None)))?;
    }
    context.register_table("job_summary", job.into_view())?;
    let frames = context.sql(include_str!("stack_frames.sql")).await?;
    context.register_table("stack_frames", frames.into_view())?;
    Ok(())
}

/// Whether DataFusion can read the files in `folder`. It needs UTF-8 paths without control
/// characters.
pub fn can_address(folder: &Path) -> bool {
    let path = std::path::absolute(folder).map(|path| without_parents(&path));
    path.is_ok_and(|path| path.to_str().is_some_and(|text| !text.contains(char::is_control)))
}

/// DataFusion refuses `..` in a path. Symlinks after the last `..` are kept, since a cluster may
/// resolve them differently.
fn without_parents(path: &Path) -> PathBuf {
    let resolved = path
        .ancestors()
        .find(|start| start.ends_with(".."))
        .and_then(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
    resolved.unwrap_or_else(|| path.to_owned())
}

fn stored(table: &TableFiles) -> Result<Arc<dyn TableProvider>> {
    // As a URL, a path with `*` or `[` in it is not taken for a glob.
    let url = |path: &Path| {
        let url = Url::from_file_path(path)
            .map_err(|()| exec_datafusion_err!("{} has no URL", path.display()))?;
        ListingTableUrl::try_new(url, None)
    };
    let mut urls =
        table.paths().map(|path| url(&without_parents(path))).collect::<Result<Vec<_>>>()?;
    if urls.is_empty() {
        // A cluster accepts only file-backed tables, so an empty table names a folder that has no
        // files.
        urls.push(url(&without_parents(&table.folder).join(".none/"))?);
    }
    let plain = |field: &Arc<Field>| match field.data_type() {
        DataType::Dictionary(..) => Field::clone(field).with_data_type(DataType::Utf8),
        _ => Field::clone(field),
    };
    let schema = Schema::new(table.schema.fields().iter().map(plain).collect::<Vec<_>>());
    let config = ListingTableConfig::new_with_multi_paths(urls)
        .with_listing_options(ListingOptions::new(Arc::new(ParquetFormat::default())))
        .with_schema(Arc::new(schema));
    Ok(Arc::new(ListingTable::try_new(config)?))
}

fn column(name: &str) -> Expr {
    Expr::Column(Column::from_name(name))
}

fn rank_of_process(catalog: &Catalog) -> Expr {
    let ranks = catalog.processes().filter_map(|(_, it)| Some((lit(&it.key), lit(it.rank?))));
    let cases = Vec::from_iter(ranks.map(|(process, rank)| (Box::new(process), Box::new(rank))));
    match cases.is_empty() {
        true => lit(ScalarValue::UInt32(None)),
        false => Expr::Case(Case::new(Some(Box::new(column("process"))), cases, None)),
    }
}

/// Adds the computed columns `rank` and `duration_ns` to the tables that get them.
fn extended(
    table: &TableFiles,
    rows: Arc<dyn TableProvider>,
    rank: &Expr,
) -> Result<Arc<dyn TableProvider>> {
    let added = [
        table.gains_rank().then(|| rank.clone().alias("rank")),
        table
            .gains_duration()
            .then(|| (column("end_ns") - column("start_ns")).alias("duration_ns")),
    ];
    if added.iter().all(Option::is_none) {
        return Ok(rows);
    }
    let stored = table.schema.fields().iter().map(|field| column(field.name()));
    let plan =
        LogicalPlanBuilder::scan(format!("plain_{}", table.name), provider_as_source(rows), None)?
            .project(stored.chain(added.into_iter().flatten()))?
            .build()?;
    Ok(Arc::new(ViewTable::new(plan, None)))
}

/// A table of key, offset and drift for the clocks whose times need mapping, if there are any.
fn shifts<'a>(keyed: impl Iterator<Item = (&'a String, &'a Clock)>) -> Result<Option<LogicalPlan>> {
    let rows: Vec<_> = (keyed.filter(|(_, clock)| !clock.is_identity()))
        .map(|(key, clock)| vec![lit(key), lit(clock.offset_ns), lit(clock.drift_ppb)])
        .collect();
    (!rows.is_empty()).then(|| LogicalPlanBuilder::values(rows)?.build()).transpose()
}

fn aligned(
    name: &str,
    stored: Arc<dyn TableProvider>,
    key: &str,
    shifts: &LogicalPlan,
) -> Result<Arc<dyn TableProvider>> {
    let [offset, drift] =
        ["column2", "column3"].map(|name| coalesce(vec![column(name), lit(0_i64)]));
    let mapped = |field: &Arc<Field>| {
        let (own, billion) = (column(field.name()), || lit(1_000_000_000_i64));
        if !TableFiles::TIMES.contains(&&**field.name()) {
            return own;
        }
        // Computed in two parts, since an epoch time multiplied by the drift would overflow.
        let stretch = own.clone() / billion() * drift.clone()
            + own.clone() % billion() * drift.clone() / billion();
        (own + offset.clone() + stretch).alias(field.name())
    };
    let columns: Vec<_> = stored.schema().fields().iter().map(mapped).collect();
    let plan =
        LogicalPlanBuilder::scan(format!("stored_{name}"), provider_as_source(stored), None)?
            .join_on(shifts.clone(), JoinType::Left, [column(key).eq(column("column1"))])?
            .project(columns)?
            .build()?;
    Ok(Arc::new(ViewTable::new(plan, None)))
}
