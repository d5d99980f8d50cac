//! The `wavetap` command: glue between the command line and the library crates.

mod baseline;
mod commands;
mod destination;
mod escaping;
mod input;
mod leftovers;
mod output;
mod progress;
#[cfg(test)]
#[path = "../tests/support/reference.rs"]
mod reference;
mod tables;
mod values;

use std::process::ExitCode;

use clap::Parser;

/// A GPU profiler for machines with several GPUs, AMD and NVIDIA.
#[derive(Parser)]
#[command(name = "wavetap", version, max_term_width = 100)]
struct CommandLine {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    CommandLine::parse().command.run().unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        ExitCode::from(output::BAD_USAGE_OR_INPUT)
    })
}
