//! `wavetap metrics`

use std::process::ExitCode;

use anyhow::bail;
use wavetap_analysis::metrics::{self, MetricsFold, Normalization, Request};
use wavetap_profile::Severity;
use wavetap_terminal::metrics::MetricsText;

use crate::escaping::Escaping;
use crate::input::CountedInput;
use crate::output;

/// How many kernels the text lists, unless told.
const LISTED_KERNELS: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    input: CountedInput,
    /// Only these panels, tables, metrics or counters, such as sol, l2.traffic, l2.hit_rate or
    /// SQ_WAVES; rocprof-compute's 17.2 and "2.1/IPC" work too
    #[arg(short = 'b', long, visible_alias = "metric", alias = "block")]
    #[arg(value_name = "NAMES", value_delimiter = ',')]
    panel: Vec<String>,
    /// Give counts for each kernel, wave, cycle or second
    #[arg(short = 'n', long, aliases = ["normal-unit", "normalize", "normalization"])]
    #[arg(value_name = "UNIT", default_value = "kernel", value_parser = parse_normalization)]
    per: Normalization,
    /// Show the panels for each kernel, not for all kernels of a GPU together
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    by_kernel: bool,
    /// Show this many kernels of each GPU
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let Options { by_kernel, top, json, csv, .. } = options;
    let query = options.input.query()?.unaligned();
    let listed = top.unwrap_or(LISTED_KERNELS);
    let is_selected = !options.panel.is_empty();
    let fold = MetricsFold::new(Request {
        normalization: options.per,
        selection: options.panel,
        detailed_kernels: if json || csv { top } else { Some(if by_kernel { listed } else { 0 }) },
    });
    let (fold, catalog, filter) = query.fold(fold)?;
    let mut result = fold.finish(&catalog, &filter);
    if let (Some(word), false) = (result.unmatched.first(), result.gpus.is_empty()) {
        let panels: Vec<_> = metrics::all_panels().iter().map(|panel| panel.id).collect();
        bail!(
            "no GPU of this profile has a panel, metric or counter `{word}`. The panels are {}; \
             the last column of each has the ids of its metrics",
            panels.join(", ")
        );
    }
    if json {
        result.gpus.iter_mut().for_each(|gpu| gpu.kernels.truncate(top.unwrap_or(usize::MAX)));
        output::print_json(&result)?;
    } else if csv {
        for finding in result.findings.iter().filter(|it| it.severity > Severity::Info) {
            output::note(wavetap_terminal::findings::text(finding.severity, &finding.message));
        }
        output::write(|stdout| wavetap_export::metrics::write_csv(&result, Escaping::new(stdout)))?;
    } else {
        let width = output::width();
        output::print(MetricsText { metrics: &result, listed, by_kernel, is_selected, width })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn parse_normalization(text: &str) -> Result<Normalization, &'static str> {
    let word = text.strip_prefix("per_").or(text.strip_prefix("per-")).unwrap_or(text);
    let found = Normalization::ALL.into_iter().find(|it| it.word() == word);
    found.ok_or("write kernel, wave, cycle or second")
}
