//! SQL over a store, with DataFusion on this machine or Ballista on a cluster. `docs/sql.md`
//! describes the tables.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod cluster;
mod limits;
mod output;
mod tables;

use std::io::{self, Write};
use std::sync::Arc;

use datafusion::common::Column;
use datafusion::error::DataFusionError;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::limit::LimitStore;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::prelude::{DataFrame, Expr, SessionConfig, SessionContext};
use futures::StreamExt;
use wavetap_profile::Catalog;
use wavetap_profile::store::TableFiles;

use limits::{DEEPEST_CHAIN, LONGEST_QUERY};
pub use output::{Format, Grid, Output};
pub use tables::can_address;

/// The breakdown of each rank, as `report` has it.
pub const JOB_SUMMARY: &str = "select * from job_summary order by rank, process, gpu";

/// Planning recurses to a depth that grows with the query's length.
const STACK_BYTES: usize = 256 << 20;

/// Unless held back, DataFusion opens all files of a table at once to learn their sizes.
const MOST_FILES_OPENING: usize = 32;

/// A query, and what it runs on.
pub struct Query<'a> {
    /// One statement that only reads.
    pub text: &'a str,
    /// The store's tables.
    pub tables: &'a [TableFiles],
    /// The store's processes, and the clocks that map their times to the common timeline.
    pub catalog: &'a Catalog,
    /// The URL of a Ballista scheduler, whose executors see the store under the same path.
    pub cluster: Option<&'a str>,
    /// Whether a filter has left out some of the work, so that idle time is unknown.
    pub lacks_work: bool,
}

/// Why a query has no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the query has {0} bytes, and the limit is {LONGEST_QUERY}")]
    TooLong(usize),
    #[error(
        "the query chains too many operators or unions: the limit is {DEEPEST_CHAIN}; write a \
         long list as `in (…)`"
    )]
    TooDeep,
    /// The query cannot be parsed or planned.
    #[error("{}\n`show tables` and `describe TABLE` list the tables and columns. Only read-only queries are run", reason(.0))]
    Query(DataFusionError),
    /// The query failed during execution.
    #[error("the query failed: {}", reason(.0))]
    Run(#[from] DataFusionError),
    #[error("{0}")]
    Cluster(String),
    #[error("cannot write the result")]
    Write(#[from] io::Error),
}

fn reason(error: &DataFusionError) -> String {
    error.find_root().strip_backtrace()
}

/// Prefixes duplicate column names with their table's name. A join can produce duplicates, and JSON
/// and Parquet would lose one of them.
fn with_distinct_names(rows: DataFrame) -> Result<DataFrame, DataFusionError> {
    let columns = rows.schema().columns();
    let is_shared = |own: &Column| columns.iter().filter(|it| it.name == own.name).count() > 1;
    if !columns.iter().any(is_shared) {
        return Ok(rows);
    }
    let named = |own: &Column| {
        let name = if is_shared(own) { own.flat_name() } else { own.name.clone() };
        Expr::Column(own.clone()).alias(name)
    };
    rows.select(columns.iter().map(named).collect::<Vec<_>>())
}

/// Whether a query may read the table `name`.
pub fn may_read(query: &str, name: &str) -> bool {
    let query = query.to_lowercase();
    query.contains(name) || (query.contains("job_summary") && tables::JOB_VIEW.contains(name))
}

impl Query<'_> {
    /// Writes the rows as they come.
    pub fn write(&self, format: Format, out: &mut dyn Write) -> Result<(), Error> {
        self.run(&mut *output::writer(format, out))
    }

    /// Gives the rows to `output`, until it wants no more.
    pub fn run(&self, output: &mut dyn Output) -> Result<(), Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        let planner = std::thread::Builder::new().stack_size(STACK_BYTES);
        let mut rows = std::thread::scope(|scope| {
            let started = planner.spawn_scoped(scope, || runtime.block_on(self.start()))?.join();
            started.unwrap_or_else(|_| {
                Err(DataFusionError::Internal("the planner stopped".into()).into())
            })
        })?;
        output.start(rows.schema())?;
        while let Some(batch) = runtime.block_on(rows.next()) {
            if output.add(&batch.map_err(|error| self.failure(error))?)?.is_break() {
                break;
            }
        }
        Ok(output.finish()?)
    }

    async fn start(&self) -> Result<datafusion::execution::SendableRecordBatchStream, Error> {
        limits::check(self.text)?;
        let context = match self.cluster {
            Some(url) => cluster::connect(url).await?,
            None => {
                let config = SessionConfig::new().with_information_schema(true);
                let context = SessionContext::new_with_config(config);
                let files = Arc::new(LimitStore::new(LocalFileSystem::new(), MOST_FILES_OPENING));
                context.register_object_store(ObjectStoreUrl::local_filesystem().as_ref(), files);
                context
            }
        };
        tables::register(&context, self.tables, self.catalog, self.lacks_work).await?;
        let only_reading = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false);
        let planned =
            context.sql_with_options(self.text, only_reading).await.map_err(Error::Query)?;
        with_distinct_names(planned)?.execute_stream().await.map_err(|error| self.failure(error))
    }

    fn failure(&self, error: DataFusionError) -> Error {
        match self.cluster {
            Some(url) => Error::Cluster(format!(
                "the query failed on {url}: {}\nA Ballista 55 scheduler must listen there, and it \
                 and its executors must see the profile under the same path",
                reason(&error)
            )),
            None => Error::Run(error),
        }
    }
}
