//! `wavetap isa`

use std::process::ExitCode;

use wavetap_analysis::isa::{self, Grouping, Isa};
use wavetap_terminal::isa::IsaText;

use crate::input::CountedInput;
use crate::output;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    input: CountedInput,
    /// Show each dispatch, or add up those of each kernel [default: dispatch, but kernel for
    /// samples shown as text]
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,
    /// Show this many instructions, source lines and loops of each dispatch
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show every dispatch, and all of each listing that ran
    #[arg(long, visible_alias = "listing", conflicts_with = "json")]
    full: bool,
    /// Read no source files
    #[arg(long)]
    no_source: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Dispatch,
    Kernel,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let Options { by, top, full, no_source, json, .. } = options;
    let grouping = match by {
        Some(By::Kernel) => Grouping::Kernel,
        None if !json => Grouping::SamplesByKernel,
        _ => Grouping::Dispatch,
    };
    let (catalog, filter) = options.input.query()?.unaligned().catalog()?;
    let wanted = isa::Options { grouping, read_sources: !no_source };
    let mut isa = Isa::of(&catalog, &filter, &wanted);
    if json {
        isa.keep_top(top.unwrap_or(usize::MAX));
        output::print_json(&isa)?;
    } else {
        output::print(IsaText { isa: &isa, top, is_full: full, width: output::width() })?;
    }
    Ok(ExitCode::SUCCESS)
}
