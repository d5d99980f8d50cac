//! `wavetap metrics`

use std::process::ExitCode;

use anyhow::{bail, ensure};
use wavetap_analysis::baseline::Comparison;
use wavetap_analysis::metrics::{self, Metrics, Normalization, Request};
use wavetap_query::Query;
use wavetap_terminal::formulas::FormulasText;
use wavetap_terminal::metrics::MetricsText;

use crate::baseline::{self, Baseline, COMPARED_KERNELS, WithBaseline};
use crate::escaping::Escaping;
use crate::input::CountedInput;
use crate::output;

/// How many kernels the text output lists by default.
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
    /// Show every panel instead of only the key metrics
    #[arg(long, visible_alias = "all")]
    full: bool,
    /// Show the meaning and the formula of these metrics; no profile is needed
    #[arg(long, value_name = "IDS", value_delimiter = ',', conflicts_with_all = ["csv", "baseline"])]
    explain: Vec<String>,
    /// Weight all dispatches equally in rates and ratios, as rocprof-compute does
    #[arg(long)]
    unweighted: bool,
    #[command(flatten)]
    baseline: Baseline,
    /// Normalise counts per kernel, wave, cycle or second
    #[arg(short = 'n', long, aliases = ["normal-unit", "normalize", "normalization"])]
    #[arg(value_name = "UNIT", default_value = "kernel", value_parser = parse_normalization)]
    per: Normalization,
    /// Show the panels for each kernel, not for all kernels of a GPU together
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    by_kernel: bool,
    /// Print CSV with a row for each dispatch and metric
    #[arg(long, visible_alias = "per-dispatch", conflicts_with_all = ["json", "by_kernel", "baseline", "explain"])]
    by_dispatch: bool,
    /// Show this many kernels of each GPU
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with_all = ["json", "baseline"])]
    csv: bool,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let Options { by_kernel, top, json, csv, full, .. } = options;
    if !options.explain.is_empty() {
        return explain(&options);
    }
    let query = options.input.query()?.unaligned();
    let (earlier, listed) = (options.baseline.beside(&query), top.unwrap_or(LISTED_KERNELS));
    let is_selected = !options.panel.is_empty();
    let detailed_kernels = match () {
        () if earlier.is_some() => None,
        () if json || csv => top,
        () => Some(if by_kernel { listed } else { 0 }),
    };
    let request = Request {
        normalization: options.per,
        selection: options.panel,
        detailed_kernels,
        is_unweighted: options.unweighted,
        ..Request::default()
    };
    if options.by_dispatch {
        return by_dispatch(&query, request);
    }
    let mut result = Metrics::read(&query, request.clone())?;
    if let (Some(word), false) = (result.unmatched.first(), result.gpus.is_empty()) {
        if metrics::all_panels().iter().any(|panel| panel.id == word) {
            bail!(
                "the GPUs of this profile have no panel `{word}`; --full shows those that they have"
            );
        }
        bail!("no GPU of this profile has a panel, metric or counter `{word}`. {}", known_names());
    }
    let old = earlier.map(|query| Metrics::read(&query, request)).transpose()?;
    old.iter().for_each(|old| baseline::note_findings(&old.findings));
    let is_brief = !(full || is_selected || json);
    let comparison = old.map(|old| Comparison::of(&old.sheets(is_brief), &result.sheets(is_brief)));
    if json {
        result.gpus.iter_mut().for_each(|gpu| gpu.kernels.truncate(top.unwrap_or(usize::MAX)));
        output::print_json(&WithBaseline { result: &result, baseline: comparison.as_ref() })?;
    } else if csv {
        output::note_gravest(result.findings.iter().map(|it| (it.severity, &*it.message)));
        output::write(|stdout| wavetap_export::metrics::write_csv(&result, Escaping::new(stdout)))?;
    } else if let Some(comparison) = comparison {
        baseline::print(&comparison, top.unwrap_or(COMPARED_KERNELS), None, &result.findings)?;
    } else {
        let width = output::width();
        output::print(MetricsText {
            metrics: &result,
            listed,
            by_kernel,
            is_selected,
            is_full: full,
            width,
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn known_names() -> String {
    let panels: Vec<_> = metrics::all_panels().iter().map(|panel| panel.id).collect();
    format!(
        "The panels are {}; each panel lists its metric ids in the last column",
        panels.join(", ")
    )
}

fn explain(options: &Options) -> anyhow::Result<ExitCode> {
    let mut archs = Vec::new();
    if options.input.has_paths() {
        let (catalog, filter) = options.input.query()?.unaligned().catalog()?;
        let kept = catalog.gpus().filter(|(id, _)| filter.keeps_gpu(*id));
        archs.extend(std::collections::BTreeSet::from_iter(
            kept.filter_map(|(_, it)| it.gpu.arch.clone()),
        ));
    }
    let explanations = metrics::explain(
        &options.explain,
        &Vec::from_iter(archs.iter().map(|it| &**it)),
        options.per,
    );
    ensure!(
        !explanations.is_empty(),
        "there is no metric `{}` for these GPUs. {}",
        options.explain.join(","),
        known_names()
    );
    match options.json {
        true => output::print_json(&serde_json::json!({"metrics": explanations}))?,
        false => {
            output::print(FormulasText { explanations: &explanations, width: output::width() })?
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn by_dispatch(query: &Query, request: Request) -> anyhow::Result<ExitCode> {
    let mut outcome = None;
    output::write(|stdout| {
        let written =
            wavetap_export::metrics::write_dispatch_csv(query, request, Escaping::new(stdout));
        match written {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Err(error),
            written => Ok(_ = outcome.replace(written)),
        }
    })?;
    if let Some((catalog, rows)) = outcome.transpose()? {
        output::note_findings(&catalog.findings);
        ensure!(
            rows > 0,
            "no selected dispatch has counters for these metrics; `wavetap metrics` shows what was collected"
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn parse_normalization(text: &str) -> Result<Normalization, &'static str> {
    let word = text.strip_prefix("per_").or(text.strip_prefix("per-")).unwrap_or(text);
    let found = Normalization::ALL.into_iter().find(|it| it.word() == word);
    found.ok_or("write kernel, wave, cycle or second")
}
