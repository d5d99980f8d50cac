//! The options of `wavetap record` that users know from rocprof.

use std::path::PathBuf;

use anyhow::bail;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Options of rocprof")]
pub struct Options {
    /// Also record HSA calls. They are always recorded in a program that does not use HIP
    #[arg(long, visible_alias = "sys-trace", overrides_with = "hsa_trace")]
    pub hsa_trace: bool,
    /// Has no effect: kernels, copies, HIP calls, collectives and ranges are always recorded
    #[arg(
        long = "hip-trace",
        visible_aliases = ["kernel-trace", "rccl-trace"],
        aliases = ["runtime-trace", "hip-runtime-trace", "memory-copy-trace", "marker-trace", "roctx-trace"],
        action = clap::ArgAction::Count
    )]
    _always_on: u8,
    /// Has no effect: each kernel's scratch size and each GPU's memory use are always recorded
    #[arg(
        long,
        visible_alias = "memory-allocation-trace",
        overrides_with = "scratch_memory_trace"
    )]
    scratch_memory_trace: bool,
    /// Also export the profile as csv, json or pftrace, into files beside its folder
    #[arg(long, value_name = "FORMATS", value_delimiter = ',', num_args = 1.., ignore_case = true)]
    output_format: Vec<OutputFormat>,
    /// Print the report when the program has ended
    #[arg(long)]
    pub stats: bool,
    /// The profile's folder or, together with -o, its parent folder
    #[arg(short = 'd', long, value_name = "DIR")]
    pub output_directory: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    Csv,
    Json,
    #[value(alias = "perfetto")]
    Pftrace,
    #[value(hide = true)]
    Rocpd,
    #[value(hide = true)]
    Otf2,
}

impl Options {
    /// Names the alternative to each rocprof option that wavetap does not implement.
    pub fn check(&self) -> anyhow::Result<()> {
        if self.output_format.contains(&OutputFormat::Otf2) {
            bail!(
                "wavetap writes no OTF2; for a timeline use --output-format pftrace, or `wavetap view`"
            );
        }
        if self.output_format.contains(&OutputFormat::Rocpd) {
            crate::output::note(
                "the profile takes the place of a rocpd database: query it with `wavetap sql`",
            );
        }
        if self.scratch_memory_trace {
            crate::output::note(
                "`wavetap kernels` will list each kernel's scratch, and the timeline has the memory in \
                 use. For the runtime's own allocations, pass --rocprofv3-arg=--scratch-memory-trace",
            );
        }
        Ok(())
    }

    /// The formats to export, each with the extension of its file.
    pub fn exports(&self) -> impl Iterator<Item = (wavetap_export::Format, &'static str)> {
        use wavetap_export::{Format, Table};
        self.output_format.iter().filter_map(|format| match format {
            OutputFormat::Csv => Some((Format::Csv(Table::Dispatches), "csv")),
            OutputFormat::Json => Some((Format::Chrome, "json")),
            OutputFormat::Pftrace => Some((Format::Perfetto, "pftrace")),
            OutputFormat::Rocpd | OutputFormat::Otf2 => None,
        })
    }
}
