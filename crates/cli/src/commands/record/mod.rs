//! `wavetap record`

mod backend;
mod measure;
mod placeholders;
mod program;
mod rocprof;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::NonEmptyStringValueParser;
use wavetap_analysis::redaction::Redactor;
use wavetap_export::Format;
use wavetap_machine::compatibility::Compatibility;
use wavetap_profile::units::counted;
use wavetap_query::Query;
use wavetap_record::{Outcome, Request, Signals};
use wavetap_topology::{Environment, Machine, Selection, Selector, Visibility};

use crate::destination::Destination;
use crate::output;
use crate::values::parse_time;

#[derive(clap::Args)]
pub struct Options {
    /// The profile's folder [default: a new PROGRAM.wavetap]. %pid%, %hostname%, %rank% and %q{VARIABLE} are
    /// replaced by their values
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace the profile that is in DIR
    #[arg(short, long)]
    force: bool,
    /// Make only these GPUs visible to the program, as `wavetap run` does
    #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
    gpu: Option<Selector>,
    /// Start recording this long after the program starts, such as 30, 1.5s or 2m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    delay: Option<Duration>,
    /// Stop recording after this long. The program keeps running
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    duration: Option<Duration>,
    /// How long an exiting process waits for work that is still on a GPU
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "10s")]
    exit_timeout: Duration,
    /// Start with recording off. `wavetap capture start DIR` or the program turns it on
    #[arg(long)]
    paused: bool,
    /// Record only while a roctx or NVTX range of this name is open
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    range: Option<String>,
    /// Attribute kernels to PyTorch operators and their shapes, and record `record_function` ranges
    #[arg(long)]
    torch: bool,
    /// Do not record the stacks of API calls, and do not sample threads
    #[arg(long)]
    no_stacks: bool,
    /// How often each thread's stack is sampled, or 0 for never
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "1ms", conflicts_with = "no_stacks")]
    stack_period: Duration,
    /// How often clocks, power, temperature and memory are read, or 0 for never
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "100ms")]
    sensor_period: Duration,
    #[command(flatten)]
    measure: measure::Options,
    #[command(flatten)]
    backend: backend::Options,
    #[command(flatten)]
    rocprof: rocprof::Options,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    program: Vec<OsString>,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    ensure!(options.duration != Some(Duration::ZERO), "--duration 0 would record nothing");
    ensure!(
        options.stack_period.is_zero()
            || (100..=1_000_000).contains(&options.stack_period.as_micros()),
        "--stack-period must be from 100us to 1s, or 0 for no samples"
    );
    let variables = |name: &str| env::var_os(name);
    let program = options.program.first().context("name a program to record")?;
    // Checked before --force deletes a profile.
    program::check(program, &variables)?;
    options.rocprof.check()?;
    let names = options.rocprof.output_directory.iter().chain(&options.output).cloned();
    let output =
        names.reduce(|above, name| above.join(name)).map(placeholders::expand).transpose()?;
    let measuring = options.measure.resolve()?;
    ensure!(
        measuring.jobs.is_empty()
            || measuring.rotates
            || (options.delay, options.duration) == (None, None),
        "--delay and --duration would choose other dispatches in each pass; use --dispatch, --launch or --rotate"
    );

    let signals = Signals::hold();
    let machine = Machine::discover();
    let warn = |warning: &String| output::note(format_args!("warning: {warning}"));
    machine.warnings.iter().for_each(warn);
    let environment = Environment::current();
    let selection = options
        .gpu
        .map(|selector| Selection::new(&machine, &environment, &selector))
        .transpose()?;
    selection.iter().flat_map(|selection| &selection.warnings).for_each(warn);
    let selection = selection.map(|selection| selection.changes).unwrap_or_default();
    let visibility = Visibility::new(&machine, &environment.with(&selection));
    if let Some(result) = Compatibility::before_start(program, &visibility, &variables) {
        output::note(wavetap_terminal::compatibility::Warning(&result));
    }

    let mut request = Request {
        command: options.program,
        output,
        overwrite: options.force,
        delay: options.delay.unwrap_or_default(),
        duration: options.duration,
        exit_timeout: options.exit_timeout,
        selection,
        hsa_calls: options.rocprof.hsa_trace,
        paused: options.paused,
        range: options.range,
        torch: options.torch,
        stacks: !options.no_stacks,
        stack_period: options.stack_period,
        sensor_period: options.sensor_period,
        rocprofv3: None,
        rocprofv3_arguments: Vec::new(),
        measuring,
    };
    options.backend.settle(&mut request, &visibility)?;
    let outcome =
        wavetap_record::record(&request, &visibility, signals, &|text| output::note(text))?;
    let query = Query::new([outcome.profile.clone()]);
    if let Some(store) = query.finished_store().filter(|_| outcome.is_last) {
        // The caches only make the profile faster to open, so a failure is ignored.
        _ = wavetap_web::write_caches(&store);
    }
    if options.rocprof.stats && outcome.is_last {
        // The program's status is passed on even if this fails.
        if let Err(error) = super::report::print(&query, None, None, Vec::new(), false) {
            output::note(format_args!("error: {error:#}"));
        }
    }
    for (format, extension) in options.rocprof.exports().filter(|_| outcome.is_last) {
        if let Err(error) = export(&query, format, extension, options.force) {
            output::note(format_args!("error: {error:#}"));
        }
    }
    announce(&outcome);
    Ok(wavetap_record::exit_like(outcome.status))
}

/// Writes a file that is named after the profile.
fn export(query: &Query, format: Format, extension: &str, may_replace: bool) -> anyhow::Result<()> {
    let path = query.paths[0].canonicalize()?.with_added_extension(extension);
    ensure!(
        may_replace || !path.exists(),
        "{} exists, and was kept; `wavetap export` can write another",
        path.display()
    );
    let redactor = Redactor::new(query.paths.iter());
    Destination::new(&path, query.paths.iter())?
        .write(|out| Ok(wavetap_export::export(query, format, &[], redactor, out)?))?;
    output::note(format_args!("wrote {}", path.display()));
    Ok(())
}

fn announce(outcome: &Outcome) {
    output::note_findings(&outcome.findings);
    output::note(format_args!(
        "{}recorded {} on {}; to see them: wavetap report {}",
        outcome.rank.map(|rank| format!("rank {rank} ")).unwrap_or_default(),
        counted(outcome.dispatches, "kernel", "kernels"),
        counted(outcome.busy_gpus as u64, "GPU", "GPUs"),
        outcome.profile.display()
    ));
    for (count, what, command) in
        [(outcome.counted, "counters", "metrics"), (outcome.traced, "instructions", "isa")]
    {
        if count > 0 {
            let (dispatches, profile) =
                (counted(count, "dispatch", "dispatches"), outcome.profile.display());
            output::note(format_args!(
                "with the {what} of {dispatches}: wavetap {command} {profile}"
            ));
        }
    }
}
