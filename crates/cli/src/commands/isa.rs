//! `wavetap isa`

use std::process::ExitCode;

use wavetap_analysis::baseline::Comparison;
use wavetap_analysis::isa::{self, Grouping, Isa};
use wavetap_terminal::isa::IsaText;

use crate::baseline::{self, Baseline, COMPARED_KERNELS, WithBaseline};
use crate::input::CountedInput;
use crate::output;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    input: CountedInput,
    /// Show costs by dispatch, summed by kernel, or by opcode within each kernel [default:
    /// dispatch, but kernel for PC samples shown as text]
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,
    /// Show this many instructions, source lines and loops of each dispatch
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show every dispatch, and list every instruction that ran
    #[arg(long, visible_alias = "listing", conflicts_with = "json")]
    full: bool,
    #[command(flatten)]
    baseline: Baseline,
    /// Do not read source files
    #[arg(long)]
    no_source: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Dispatch,
    Kernel,
    Opcode,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let Options { by, top, full, no_source, json, .. } = options;
    let query = options.input.query()?.unaligned();
    let earlier = options.baseline.beside(&query);
    let grouping = match by {
        Some(By::Kernel | By::Opcode) => Grouping::Kernel,
        None if earlier.is_some() => Grouping::Kernel,
        None if !json => Grouping::SamplesByKernel,
        _ => Grouping::Dispatch,
    };
    let wanted = isa::Options { grouping, read_sources: !no_source };
    let (mut isa, _) = Isa::read(&query, &wanted)?;
    let old = earlier.map(|query| Isa::read(&query, &wanted)).transpose()?.map(|(old, _)| old);
    old.iter().for_each(|old| baseline::note_findings(&old.findings));
    let comparison = old.map(|old| Comparison::of(&old.sheets(), &isa.sheets()));
    if json {
        isa.keep_top(top.unwrap_or(usize::MAX));
        output::print_json(&WithBaseline { result: &isa, baseline: comparison.as_ref() })?;
    } else if let Some(comparison) = comparison {
        let [kernels, rows] = if full { [usize::MAX; 2] } else { [COMPARED_KERNELS, 8] };
        baseline::print(
            &comparison,
            top.map_or(kernels, |top| top.max(kernels)),
            Some(top.unwrap_or(rows)),
            &isa.findings,
        )?;
    } else {
        let by_opcode = by == Some(By::Opcode);
        output::print(IsaText {
            isa: &isa,
            top,
            is_full: full,
            by_opcode,
            width: output::width(),
        })?;
    }
    Ok(ExitCode::SUCCESS)
}
