//! One module for each command, with its `Options` and a `run` function.

mod capture;
mod check;
mod counters;
mod devices;
mod diff;
mod doctor;
mod export;
mod generate;
mod grafana;
mod import;
mod isa;
mod kernels;
mod metrics;
mod record;
mod report;
mod roofline;
mod run;
mod sql;
mod table;
mod view;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a program, and record what it does on every GPU
    Record(Box<record::Options>),
    /// Start or stop a recording that is running
    Capture(capture::Options),
    /// Show where the time went on each GPU, and what to look at first
    Report(report::Options),
    /// Show a profile in a browser, from the timeline down to the instruction
    View(view::Options),
    /// Show hardware counter metrics, what limits each kernel, and what to try
    Metrics(metrics::Options),
    /// Draw each kernel against the memory and compute roofs of the GPU that it ran on
    Roofline(roofline::Options),
    /// Show the instructions, source lines and loops that cost most, and why
    Isa(isa::Options),
    /// List the registers, LDS, spills and occupancy of kernels; no GPU is needed
    Kernels(kernels::Options),
    /// Compare two profiles, and rank the changes that exceed the run-to-run spread
    Diff(diff::Options),
    /// Run a SQL query over the tables of a profile, here or on a cluster
    Sql(sql::Options),
    /// Write one table of a profile as an Arrow stream, for pandas, Polars or DuckDB
    Table(table::Options),
    /// Check that a program and its libraries have code for each visible GPU
    Check(check::Options),
    /// List every GPU with its number in each runtime and tool
    Devices(devices::Options),
    /// List each GPU's counters and counter sets, and the passes needed to collect them
    Counters(counters::Options),
    /// Run a program that sees only the selected GPUs, in HSA, HIP, OpenCL and CUDA alike
    Run(run::Options),
    /// Convert the files of other profilers to a wavetap profile, which opens faster
    Import(import::Options),
    /// Write a profile as a Perfetto trace, a Chrome trace, CSV or one HTML file
    Export(export::Options),
    /// Load a profile's results into PostgreSQL, and write a Grafana dashboard for them
    Grafana(grafana::Options),
    /// Check that wavetap works on this machine, and print a result for a bug report
    Doctor(doctor::Options),
    /// Write man pages or a shell's completions
    Generate(generate::Options),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(options) => record::run(*options),
            Self::Capture(options) => capture::run(options),
            Self::Report(options) => report::run(options),
            Self::Metrics(options) => metrics::run(options),
            Self::Roofline(options) => roofline::run(options),
            Self::Isa(options) => isa::run(options),
            Self::Kernels(options) => kernels::run(options),
            Self::Diff(options) => diff::run(options),
            Self::Sql(options) => sql::run(options),
            Self::Table(options) => table::run(options),
            Self::View(options) => view::run(options),
            Self::Check(options) => check::run(options),
            Self::Devices(options) => devices::run(options),
            Self::Counters(options) => counters::run(options),
            Self::Run(options) => run::run(options),
            Self::Import(options) => import::run(options),
            Self::Export(options) => export::run(options),
            Self::Grafana(options) => grafana::run(options),
            Self::Doctor(options) => doctor::run(options),
            Self::Generate(options) => generate::run(options),
        }
    }
}
