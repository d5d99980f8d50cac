//! `wavetap counters`

use std::path::PathBuf;
use std::process::ExitCode;

use regex::{Regex, RegexBuilder};
use wavetap_counters::Sources;
use wavetap_machine::counters::{CounterListing, Request};
use wavetap_terminal::counters::CounterTables;
use wavetap_topology::{Environment, Machine, Selector, Visibility};

use crate::output;

#[derive(clap::Args)]
pub struct Options {
    /// List only the counters whose names match one of these regular expressions (ignoring case),
    /// with their definitions.
    #[arg(value_name = "NAME", value_parser = pattern, conflicts_with_all = ["sets", "plan"])]
    names: Vec<Regex>,

    /// List the counters of an architecture, such as gfx942 or sm_90. No GPU is needed.
    #[arg(long, value_name = "ARCH", value_delimiter = ',', conflicts_with_all = ["topology", "gpu"])]
    arch: Vec<String>,

    /// List the counters of another machine: a KFD topology folder, saved rocminfo output or an
    /// agent_info.csv.
    #[arg(long, value_name = "PATH")]
    topology: Option<PathBuf>,

    /// List only these GPUs. `wavetap run --help` shows how to name them.
    #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
    gpu: Option<Selector>,

    /// List the counter sets that `record --counters` takes, and how many passes each needs.
    #[arg(long)]
    sets: bool,

    /// Show how these sets and counters are split into passes.
    #[arg(long, value_name = "SET", value_delimiter = ',', num_args = 1..)]
    plan: Vec<String>,

    /// Read counter definitions from a counter_defs.yaml, metrics.xml, derived_counters.xml or ROCm
    /// folder; they override wavetap's own. By default, the installed ROCm only adds counters that
    /// wavetap lacks.
    #[arg(long, value_name = "PATH")]
    definitions: Option<PathBuf>,

    /// Leave out the counters that an installed ROCm adds.
    #[arg(long, conflicts_with = "definitions")]
    no_rocm: bool,

    /// Print JSON.
    #[arg(long)]
    json: bool,
}

fn pattern(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).case_insensitive(true).build()
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let sources = match &options.definitions {
        Some(path) => Sources::with_definitions(path)?,
        None if options.no_rocm => Sources::default(),
        None => Sources::discover(),
    };
    let plan = options.plan.iter().flat_map(|words| words.split_whitespace()).map(str::to_owned);
    let request = Request { names: options.names, sets: options.sets, plan: plan.collect() };
    let listing = if options.arch.is_empty() {
        let machine = Machine::load_or_discover(options.topology.as_deref())?;
        let visibility = Visibility::new(&machine, &Environment::current());
        CounterListing::of_machine(&visibility, options.gpu.as_ref(), &sources, &request)?
    } else {
        CounterListing::of_architectures(&options.arch, &sources, &request)?
    };
    if let Some(reason) = listing.why_no_plan() {
        anyhow::bail!("{reason}");
    }
    if options.json {
        output::print_json(&listing)?;
    } else {
        let is_filtered = !request.names.is_empty();
        output::print(CounterTables { listing: &listing, is_filtered, width: output::width() })?;
        for finding in &listing.findings {
            output::note(format_args!("warning: {}", finding.message));
        }
    }
    Ok(ExitCode::SUCCESS)
}
