//! `wavetap sql`

#[cfg(feature = "sql")]
mod query;

use std::path::PathBuf;

#[cfg(feature = "sql")]
pub use query::{job_summary, run};

use crate::input::Input;

#[derive(clap::Args)]
#[command(after_help = "`show tables` lists the tables, and `describe TABLE` lists its columns.")]
pub struct Options {
    /// The SQL query, such as "select kernel, sum(end_ns - start_ns) from dispatches group by 1"
    query: String,
    #[command(flatten)]
    input: Input,
    /// The output format [default: from the extension of FILE, otherwise a table]
    #[arg(long, ignore_case = true, conflicts_with_all = ["json", "csv"])]
    format: Option<FormatName>,
    /// The same as --format json
    #[arg(long)]
    json: bool,
    /// The same as --format csv
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Run the query on this Ballista scheduler, such as df://head:50050
    #[arg(long, value_name = "URL")]
    cluster: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum FormatName {
    Table,
    Csv,
    Json,
    Parquet,
}

#[cfg(not(feature = "sql"))]
pub fn run(_: Options) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!(
        "this wavetap was built without SQL; build it without --no-default-features, or run \
         `wavetap import` and query the result with DuckDB"
    )
}

#[cfg(not(feature = "sql"))]
pub fn job_summary(
    _: &wavetap_query::Query,
    _: &str,
    _: bool,
) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("this wavetap has no cluster client; build it with `--features cluster`")
}
