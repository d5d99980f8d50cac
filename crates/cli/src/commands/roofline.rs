//! `wavetap roofline`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wavetap_analysis::baseline::Comparison;
use wavetap_analysis::findings::FindingSummary;
use wavetap_analysis::roofline::{self, Roofline};
use wavetap_probe::ceilings;
use wavetap_profile::Roof;
use wavetap_terminal::roofline::RooflineText;

use crate::baseline::{self, Baseline, COMPARED_KERNELS, WithBaseline};
use crate::destination::Destination;
use crate::input::CountedInput;
use crate::output;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    input: CountedInput,
    /// Benchmark this machine's GPUs and save their roofs; with a profile, only the GPUs that it
    /// used
    #[arg(long)]
    measure: bool,
    #[command(flatten)]
    baseline: Baseline,
    #[command(flatten)]
    view: View,
}

/// How the result is shown.
#[derive(clap::Args)]
struct View {
    /// Draw these roofs too, such as lds, fp64 or matrix_bf16
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = parse_roof)]
    roof: Vec<Roof>,
    /// Show only this many kernels of each GPU, starting with the most time-consuming
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Also write the chart to this SVG file; with `-`, print only the SVG
    #[arg(short, long, visible_alias = "svg", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let input = &options.input;
    if let Some(selector) = input.selector_alone().filter(|_| options.measure) {
        let picture = options.view.picture([].iter())?;
        let outcome = ceilings::of_selected(selector, output::note)?;
        let result = roofline::of_measured(&outcome.measured);
        let result = Roofline { findings: findings(outcome).collect(), ..result };
        return options.view.show(result, None, picture);
    }
    let query = input.query()?.unaligned();
    let earlier = options.baseline.beside(&query);
    let picture = options
        .view
        .picture(input.input.files(&query).chain(earlier.iter().flat_map(|it| &it.paths)))?;
    let mut result = Roofline::read(&query)?;
    if options.measure {
        let gpus: Vec<_> = result.gpus.iter().map(|gpu| &gpu.device).collect();
        let findings = findings(ceilings::of_profile(&gpus, output::note)?);
        result = Roofline::read(&query)?;
        result.findings.splice(..0, findings);
    }
    let old = earlier.as_ref().map(Roofline::read).transpose()?;
    old.iter().for_each(|old| baseline::note_findings(&old.findings));
    let comparison = old.map(|old| Comparison::of(&old.sheets(), &result.sheets()));
    options.view.show(result, comparison.as_ref(), picture)
}

fn findings(outcome: ceilings::Outcome) -> impl Iterator<Item = FindingSummary> {
    outcome.failures.into_iter().map(|(severity, gpu, message)| {
        let (code, gpu) = ("ceilings_not_measured".into(), gpu.map(|key| key.0));
        FindingSummary { code, severity, message, gpu, process: None }
    })
}

impl View {
    /// Where the SVG goes. This is checked first, so that a bad path wastes no work.
    fn picture<'a>(
        &self,
        inputs: impl Iterator<Item = &'a PathBuf>,
    ) -> anyhow::Result<Option<Destination>> {
        let Some(path) = &self.output else { return Ok(None) };
        let is_other = |ending| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(ending));
        anyhow::ensure!(
            !["png", "pdf", "jpg", "html", "json", "csv"].into_iter().any(is_other),
            "the chart is written as SVG: give -o a name that ends in .svg"
        );
        let destination = Destination::new(path, inputs)?;
        anyhow::ensure!(
            !(self.json && matches!(destination, Destination::StandardOutput)),
            "--json and `-o -` both print to standard output: give -o the name of a file"
        );
        Ok(Some(destination))
    }

    fn show(
        &self,
        mut result: Roofline,
        baseline: Option<&Comparison>,
        picture: Option<Destination>,
    ) -> anyhow::Result<ExitCode> {
        for gpu in &mut result.gpus {
            gpu.narrow(self.top, &self.roof);
            for roof in self.roof.iter().filter(|roof| gpu.ceilings[roof].is_none()) {
                output::note(format_args!("no {} roof is known for {}", roof.label(), gpu.label));
            }
        }
        if let Some((picture, path)) = picture.zip(self.output.as_ref()) {
            (picture.write(|out| Ok(wavetap_export::roofline::write_svg(&result, out)?)))
                .with_context(|| format!("cannot write {}", path.display()))?;
            if let Destination::StandardOutput = picture {
                return Ok(ExitCode::SUCCESS);
            }
            output::note(format_args!("wrote {}", path.display()));
        }
        match baseline {
            _ if self.json => output::print_json(&WithBaseline { result: &result, baseline })?,
            Some(comparison) => baseline::print(
                comparison,
                self.top.unwrap_or(COMPARED_KERNELS),
                None,
                &result.findings,
            )?,
            None => output::print(RooflineText { roofline: &result, width: output::width() })?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn parse_roof(text: &str) -> Result<Roof, String> {
    let name = |roof: &Roof| roof.label().to_lowercase().replace(' ', "_");
    let text = text.to_lowercase().replace(['-', ' '], "_");
    let found = Roof::ALL.iter().find(|roof| name(roof) == text || roof.word() == text);
    found.copied().ok_or_else(|| {
        format!("write one of {}", Roof::ALL.iter().map(name).collect::<Vec<_>>().join(", "))
    })
}
