//! `wavetap export`: a profile in the format of another tool.

use std::io::{self, IsTerminal, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use wavetap_analysis::redaction::Redactor;
use wavetap_analysis::summary::Weight;
use wavetap_export::{Format, Table, export};

use crate::destination::Destination;
use crate::input::CountedInput;
use crate::output;
use crate::values::parse_range;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    input: CountedInput,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The output format [default: from the extension of FILE]
    #[arg(long, ignore_case = true)]
    format: Option<FormatName>,
    /// Which table to write as CSV [default: dispatches]
    #[arg(long, ignore_case = true)]
    table: Option<TableName>,
    /// Which time to weight folded stacks by [default: host]
    #[arg(long, ignore_case = true)]
    weight: Option<WeightName>,
    /// Show the instructions of these thread-trace waves on the timeline, such as 3, 10-19 or 0-
    /// [default: the first waves, up to a million instructions]
    #[arg(long, value_name = "IDS", value_delimiter = ',', value_parser = parse_range)]
    waves: Vec<RangeInclusive<u64>>,
    /// Include source code: for HTML, the lines around each instruction (the files used are
    /// listed); for RGP, the debug information
    #[arg(long)]
    source: bool,
    #[command(flatten)]
    extras: super::view::Extras,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    /// A timeline for Perfetto (.pftrace)
    Perfetto,
    /// A timeline in Chrome's trace format (.json)
    Chrome,
    /// One table (.csv)
    Csv,
    /// Stacks for a flame graph (.folded)
    Folded,
    /// One thread trace for the Radeon GPU Profiler (.rgp). Not tested in RGP itself, whose current
    /// release lists no gfx9 GPU
    Rgp,
    /// The viewer as one file that opens offline (.html)
    Html,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TableName {
    Dispatches,
    Transfers,
    Calls,
    Ranges,
    Unfinished,
    Samples,
    Pauses,
    Messages,
    Stacks,
    #[value(name = "thread_samples")]
    ThreadSamples,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum WeightName {
    /// The time of the host's threads, running or blocked
    Host,
    /// The time of the GPU work that each stack launched
    Gpu,
    /// The GPUs' idle time that each stack caused
    Idle,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let (format, query) = (options.resolve_format()?, &options.input.query()?);
    let files = || options.input.input.files(query).chain(&options.extras.baseline);
    let (destination, redactor) =
        (Destination::new(&options.output, files())?, Redactor::new(files()));
    let Some(format) = format else {
        return super::view::export(query, &options.extras, redactor, options.source, &destination)
            .with_context(|| format!("cannot export to {}", options.output.display()));
    };
    if matches!(
        (&destination, format),
        (Destination::StandardOutput, Format::Perfetto | Format::Rgp { .. })
    ) && io::stdout().is_terminal()
    {
        bail!("this format is not text: give -o a file, or redirect the output");
    }
    let fill = |out: &mut dyn Write| Ok(export(query, format, &options.waves, redactor, out)?);
    let findings = match format {
        Format::Csv(_) => destination.write_text(fill),
        _ => destination.write(fill),
    };
    let findings =
        findings.with_context(|| format!("cannot export to {}", options.output.display()))?;
    output::note_findings(&findings.unwrap_or_default());
    if options.source {
        output::note(
            "the file includes any debug information in the code objects, and so the paths of \
             their source files",
        );
    }
    Ok(ExitCode::SUCCESS)
}

impl Options {
    /// The format to export, or `None` for the HTML viewer.
    fn resolve_format(&self) -> anyhow::Result<Option<Format>> {
        let name = self.format.or_else(|| FormatName::of_file(&self.output)).context(
            "give --format perfetto, chrome, csv, folded, html or rgp, or end the name after -o with \
             .pftrace, .json, .csv, .folded, .html or .rgp",
        )?;
        ensure!(
            self.waves.is_empty() || matches!(name, FormatName::Perfetto | FormatName::Chrome),
            "--waves is only for --format perfetto or chrome"
        );
        ensure!(
            self.extras.baseline.is_empty() || matches!(name, FormatName::Html),
            "--baseline is only for --format html"
        );
        ensure!(
            !self.source || matches!(name, FormatName::Html | FormatName::Rgp),
            "--source is only for --format html or rgp: the other formats cannot hold source code"
        );
        ensure!(
            self.extras.by.is_none() || matches!(name, FormatName::Html),
            "--by is only for --format html; `wavetap report --by WHAT --json` has the same groups"
        );
        ensure!(
            self.input.dispatch.is_empty() || !matches!(name, FormatName::Csv),
            "--dispatch filters only thread traces and counters, which no CSV table has; use \
             --kernel, --from or --to"
        );
        ensure!(
            self.weight.is_none() || matches!(name, FormatName::Folded),
            "--weight is only for --format folded"
        );
        Ok(Some(match (name, self.table) {
            (FormatName::Html, None) => return Ok(None),
            (FormatName::Perfetto, None) => Format::Perfetto,
            (FormatName::Chrome, None) => Format::Chrome,
            (FormatName::Folded, None) => Format::Folded(match self.weight {
                None | Some(WeightName::Host) => Weight::Host,
                Some(WeightName::Gpu) => Weight::Gpu,
                Some(WeightName::Idle) => Weight::Idle,
            }),
            (FormatName::Rgp, None) => Format::Rgp { with_source: self.source },
            (FormatName::Csv, table) => Format::Csv(table.map_or(Table::Dispatches, Table::from)),
            (_, Some(_)) => bail!("--table is only for --format csv: a timeline has every table"),
        }))
    }
}

impl FormatName {
    fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "pftrace" | "perfetto-trace" => Some(Self::Perfetto),
            "json" => Some(Self::Chrome),
            "csv" => Some(Self::Csv),
            "folded" => Some(Self::Folded),
            "rgp" => Some(Self::Rgp),
            "html" | "htm" => Some(Self::Html),
            _ => None,
        }
    }
}

impl From<TableName> for Table {
    fn from(name: TableName) -> Self {
        match name {
            TableName::Dispatches => Self::Dispatches,
            TableName::Transfers => Self::Transfers,
            TableName::Calls => Self::Calls,
            TableName::Ranges => Self::Ranges,
            TableName::Unfinished => Self::Unfinished,
            TableName::Samples => Self::Samples,
            TableName::Pauses => Self::Pauses,
            TableName::Messages => Self::Messages,
            TableName::Stacks => Self::Stacks,
            TableName::ThreadSamples => Self::ThreadSamples,
        }
    }
}
