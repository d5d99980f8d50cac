//! `wavetap report`

use std::process::ExitCode;

use wavetap_analysis::explain::Supposition;
use wavetap_analysis::summary::{GroupBy, Summary};
use wavetap_query::Query;
use wavetap_terminal::report::Report;

use crate::input::Input;
use crate::output;

/// How many of the longest idle gaps are looked for. There is one between any two kernels.
const IDLE_GAPS: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    input: Input,
    /// Show this many kernels, calls, ranges and idle gaps
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Add the GPU work up by this
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    by: Option<By>,
    /// Work out how long a step would take with kernel:REGEX, function:REGEX, launches, copies or
    /// communication gone or, with =2x, twice as fast; may be repeated
    #[arg(long, value_name = "CHANGE", conflicts_with_all = ["by", "kernel"])]
    what_if: Vec<Supposition>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Only the breakdown of each rank, worked out in SQL by this Ballista scheduler
    #[arg(long, value_name = "URL", conflicts_with_all = ["top", "by", "what_if"])]
    cluster: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum By {
    /// Each range that it was launched in
    Range,
    /// The PyTorch operator that launched it, and that one's shapes
    Operator,
    /// Kernel, grid and workgroup
    Grid,
    /// The line of your code that launched it, with the idle time that each line caused
    Line,
    /// The same by function
    Function,
    /// The same by PyTorch module
    Module,
}

impl From<By> for GroupBy {
    fn from(by: By) -> Self {
        match by {
            By::Range => Self::Range,
            By::Operator => Self::Operator,
            By::Grid => Self::Grid,
            By::Line => Self::Line,
            By::Function => Self::Function,
            By::Module => Self::Module,
        }
    }
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let query = options.input.query()?;
    if let Some(url) = &options.cluster {
        return super::sql::job_summary(&query, url, options.json);
    }
    print(&query, options.top, options.by, options.what_if, options.json)
        .map(|()| ExitCode::SUCCESS)
}

pub fn print(
    query: &Query,
    top: Option<usize>,
    by: Option<By>,
    what_if: Vec<Supposition>,
    json: bool,
) -> anyhow::Result<()> {
    let mut summary = Summary::of(query, by.map(GroupBy::from), top.unwrap_or(IDLE_GAPS), what_if)?;
    if json {
        summary.keep_top(top.unwrap_or(usize::MAX));
        output::print_json(&summary)
    } else {
        output::print(Report { summary: &summary, top, width: output::width() })
    }
}
