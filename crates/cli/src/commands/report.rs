//! `wavetap report`

use std::process::ExitCode;

use wavetap_analysis::explain::Supposition;
use wavetap_analysis::summary::{GroupBy, Summary};
use wavetap_query::Query;
use wavetap_terminal::report::Report;

use crate::input::Input;
use crate::output;

/// How many of the longest idle gaps are kept by default. Any two kernels have a gap between them.
const IDLE_GAPS: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    input: Input,
    /// Show this many kernels, calls, ranges and idle gaps
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Group the GPU time by range, operator, grid, source line, function or module
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    by: Option<By>,
    /// Estimate the step time without kernel:REGEX, function:REGEX, launches, copies or
    /// communication; append =2x to make it twice as fast instead. May be repeated
    #[arg(long, value_name = "CHANGE", conflicts_with_all = ["by", "kernel"])]
    what_if: Vec<Supposition>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show only each rank's time breakdown, computed in SQL by this Ballista scheduler
    #[arg(long, value_name = "URL", conflicts_with_all = ["top", "by", "what_if"])]
    cluster: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum By {
    /// Each range that the work was launched in
    Range,
    /// The PyTorch operator that launched the work, and its input shapes
    Operator,
    /// The kernel, with its grid and workgroup size
    Grid,
    /// The line of your code that launched the work, with the idle time that each line caused
    Line,
    /// The function that launched the work, with the idle time that each function caused
    Function,
    /// The PyTorch module that launched the work, with the idle time that each module caused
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
    let wants_estimate = !what_if.is_empty();
    let mut summary = Summary::of(query, by.map(GroupBy::from), top.unwrap_or(IDLE_GAPS), what_if)?;
    if wants_estimate && summary.explanation.what_if.is_none() {
        output::note(
            "warning: --what-if needs a complete timeline with the calls that launched the work",
        );
    }
    if json {
        summary.keep_top(top.unwrap_or(usize::MAX));
        output::print_json(&summary)
    } else {
        output::print(Report { summary: &summary, top, width: output::width() })
    }
}
