//! The options of `wavetap record` for counters and instructions.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use regex::Regex;
use wavetap_profile::units::listed;
use wavetap_record::measuring::{
    InputFile, Job, Measure, Measuring, Numbers, Scope, TraceOptions, parse_buffer_size,
    parse_number, words,
};

use crate::output;
use crate::values::parse_time;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Counters and instructions")]
pub struct Options {
    /// Collect these counter sets and counters, such as roofline or full,SQ_WAVES; `wavetap
    /// counters` lists them. On AMD the program is run once for each pass
    #[arg(long, value_name = "SET")]
    counters: Vec<String>,
    /// Collect these counters, written as for rocprofv3: separated by spaces and ended by `--`
    #[arg(long, value_name = "COUNTER", num_args = 1..)]
    pmc: Vec<String>,
    /// Collect the counters named in a rocprof or rocprofv3 input file (text, JSON or YAML)
    #[arg(short, long, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// Collect all counters in one run, by rotating the passes over each kernel's repeated
    /// dispatches
    #[arg(long)]
    rotate: bool,
    /// Trace (AMD) or sample (NVIDIA) the instructions of each kernel's first launch
    #[arg(long, visible_alias = "att", alias = "advanced-thread-trace")]
    instructions: bool,
    /// Measure only the kernels whose names match
    #[arg(long, value_name = "REGEX", alias = "kernel-include-regex")]
    kernel: Option<Regex>,
    /// Do not measure the kernels whose names match
    #[arg(long, value_name = "REGEX", alias = "kernel-exclude-regex")]
    skip_kernel: Option<Regex>,
    /// Measure only these dispatches of each process, numbered from 1, such as 3, 2-5 or 100-
    #[arg(long, value_name = "RANGE")]
    dispatch: Option<Numbers>,
    /// Measure only these launches of each kernel on each GPU, numbered from 1
    #[arg(long, value_name = "RANGE", alias = "kernel-iteration-range")]
    launch: Option<Numbers>,
    /// The compute unit to trace in each shader engine (on RDNA, the work-group processor) [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_number, alias = "att-target-cu")]
    trace_cu: Option<u32>,
    /// A bit mask of the shader engines to trace [default: 0x1]
    #[arg(long, value_name = "MASK", value_parser = parse_number, alias = "att-shader-engine-mask")]
    trace_engines: Option<u32>,
    /// The SIMDs to trace: a bit mask on gfx9 [default: 0xf], the index of one SIMD on RDNA
    /// [default: 0]
    #[arg(long, value_name = "N", value_parser = parse_number, alias = "att-simd-select")]
    trace_simd: Option<u32>,
    /// The size of the trace buffer, shared by all traced shader engines [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_buffer_size, alias = "att-buffer-size")]
    trace_buffer: Option<u64>,
    /// The cycles between PC samples on NVIDIA: a power of two, at least 32 [default: 4096]
    #[arg(long, value_name = "CYCLES", value_parser = parse_period)]
    sample_period: Option<u64>,
    /// Measured kernels run one at a time; this is how long one may keep the others waiting
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "10s")]
    serial_timeout: Duration,
}

fn parse_period(text: &str) -> Result<u64, &'static str> {
    let period = text.parse::<u32>().ok().filter(|it| it.is_power_of_two() && *it >= 32);
    period.map(u64::from).ok_or("it must be a power of two and at least 32, such as 1024")
}

impl Options {
    /// Builds the jobs. Filters on the command line override those in an input file.
    pub fn resolve(self) -> anyhow::Result<Measuring> {
        let scope = Scope {
            include: self.kernel,
            exclude: self.skip_kernel,
            dispatches: self.dispatch,
            launches: self.launch,
            gpus: None,
        };
        let trace = TraceOptions {
            compute_unit: self.trace_cu,
            shader_engines: self.trace_engines,
            simds: self.trace_simd,
            buffer_bytes: self.trace_buffer,
            sample_period: self.sample_period,
        };
        ensure!(
            self.instructions || trace == TraceOptions::default(),
            "the --trace options and --sample-period need --instructions"
        );

        let mut jobs = Vec::new();
        let given = [self.counters, self.pmc].concat();
        if !given.is_empty() {
            let names: Vec<_> = given.iter().flat_map(|it| words(it)).map(str::to_owned).collect();
            ensure!(!names.is_empty(), "name a set or a counter; `wavetap counters` lists them");
            jobs.push(Job { measure: Measure::Counters(names), scope: scope.clone() });
        }
        for path in &self.input {
            let file = InputFile::read(path).map_err(anyhow::Error::msg)?;
            if !file.ignored.is_empty() {
                let (path, ignored) = (path.display(), listed(&file.ignored, 8));
                output::note(format_args!(
                    "these settings of {path} have no effect here: {ignored}"
                ));
            }
            jobs.extend(
                file.jobs.into_iter().map(|job| Job { scope: scope.clone().or(job.scope), ..job }),
            );
        }
        let has_filter = scope.include.is_some()
            || scope.exclude.is_some()
            || scope.dispatches.is_some()
            || scope.launches.is_some();
        jobs.extend(
            self.instructions.then_some(Job { measure: Measure::Instructions(trace), scope }),
        );
        ensure!(
            !has_filter || !jobs.is_empty(),
            "--kernel, --dispatch and --launch choose what --counters or --instructions measure. \
             The timeline always has every kernel; filter it with `wavetap report --kernel`"
        );
        Ok(Measuring {
            jobs,
            aqlprofile: None,
            patience: self.serial_timeout,
            rotates: self.rotate,
        })
    }
}
