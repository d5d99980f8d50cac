//! Starts a program under the tracer, and turns what each of its processes logged into a profile.
//!
//! This crate is internal to wavetap: its API may change in any release.

pub mod capture;
mod conclusions;
mod destination;
mod environment;
mod launcher;
mod live;
pub mod measuring;
mod nccl_plugin;
mod parts;
pub mod rocprofv3;
mod runner;
mod sensors;
mod signals;
mod supervisor;
mod thread_samples;
mod tracer_file;
mod turn;
mod untraced;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use wavetap_profile::{Catalog, Finding, Run, Severity, missing_ranks};
use wavetap_topology::{Change, Visibility};
use wavetap_wire::{HostClock, now};

use destination::{Claimant, Destination};
use launcher::Member;
use measuring::{Measuring, Series};
use parts::Parts;
use runner::Runner;
use sensors::SensorReader;
pub use signals::{Signals, exit_like, inherit_signals};

/// What to record.
pub struct Request {
    /// The program and its arguments. Never empty.
    pub command: Vec<OsString>,
    /// The profile's folder. By default a new one, named after the program.
    pub output: Option<PathBuf>,
    /// Whether a profile that is in `output` may be deleted.
    pub overwrite: bool,
    /// How long after the program's start recording begins.
    pub delay: Duration,
    /// How long recording lasts after the delay.
    pub duration: Option<Duration>,
    /// Whether recording is off until the user or the program turns it on.
    pub paused: bool,
    /// If given, a process records only while it has a range of this name open.
    pub range: Option<String>,
    /// Whether GPU work is tied to PyTorch's operators.
    pub torch: bool,
    /// Whether calls are recorded with their stacks.
    pub stacks: bool,
    /// The time between two samples of each thread. Zero turns sampling off.
    pub stack_period: Duration,
    /// The time between two readings of the GPUs' sensors. Zero turns them off.
    pub sensor_period: Duration,
    /// How long an exiting process waits for its GPUs.
    pub exit_timeout: Duration,
    /// Changes to the program's environment that select its GPUs.
    pub selection: Vec<Change>,
    /// Whether calls into the HSA runtime are recorded too.
    pub hsa_calls: bool,
    /// The rocprofv3 to record with, in place of the tracer.
    pub rocprofv3: Option<PathBuf>,
    /// Extra arguments for rocprofv3.
    pub rocprofv3_arguments: Vec<OsString>,
    /// The counters and instructions to record.
    pub measuring: Measuring,
}

pub struct Outcome {
    /// The exit status. With several runs, the status of the last run that failed, if any did.
    pub status: ExitStatus,
    /// The profile's folder.
    pub profile: PathBuf,
    /// The rank that was recorded, if each rank has its own recorder.
    pub rank: Option<u32>,
    /// Whether no other rank is still adding to the profile.
    pub is_last: bool,
    /// How many kernels were recorded.
    pub dispatches: u64,
    /// How many GPUs ran kernels.
    pub busy_gpus: usize,
    /// How many dispatches have counters.
    pub counted: u64,
    /// How many dispatches had their instructions recorded.
    pub traced: u64,
    pub findings: Vec<Finding>,
}

/// Why a program was not started.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} already holds a profile; choose another folder, or replace it with --force", .0.display())]
    ProfileExists(PathBuf),
    #[error("{} is still being recorded; choose another folder", .0.display())]
    ProfileInUse(PathBuf),
    #[error("cannot create a profile in {}: {cause}", path.display())]
    Folder { path: PathBuf, cause: io::Error },
    /// The requested counters or instructions cannot be measured.
    #[error("{0}")]
    Measuring(String),
    #[error(
        "cannot unpack the tracer; set XDG_CACHE_HOME to a folder of your own from which programs may run:\n{0}"
    )]
    Tracer(String),
    #[error("cannot start {}: {cause}", program.display())]
    Start { program: OsString, cause: io::Error },
}

/// Runs the program to its end. `visibility` is what it will see, and `say` takes progress notes.
///
/// Once the program has started, every failure is a finding and no longer an error.
pub fn record(
    request: &Request,
    visibility: &Visibility<'_>,
    signals: Signals,
    say: &dyn Fn(&str),
) -> Result<Outcome, Error> {
    let program = request.command.first().cloned().unwrap_or_default();
    let host_clock = HostClock::read();
    let run_key = format!("{}-{}-{}", host_clock.host, std::process::id(), now());
    let mut machine = Catalog::default();
    machine.add_clock(wavetap_import::tracer_log::clock(&host_clock));
    machine.add_machine(visibility.machine, Catalog::add_known_gpu);

    let member = Member::find();
    let mut series = Series::new(request, visibility, member.is_some())?;
    let tracer = tracer_file::unpack().map_err(Error::Tracer)?;
    // rocprofv3 brings its own list of the GPUs.
    let known = if request.rocprofv3.is_some() { &Catalog::default() } else { &machine };
    let refusal = match &request.rocprofv3 {
        Some(_) => Some("rocprofv3 is recording; record with --backend tracer"),
        None => series
            .repeats_program()
            .then_some("the program is run once for each pass; record with --rotate"),
    };
    let destination = Destination::claim(
        request,
        &Claimant { run_key: &run_key, member: member.as_ref(), machine: known, refusal },
    )?;
    if request.paused && refusal.is_none() && member.as_ref().is_none_or(|it| it.rank == 0) {
        say(&format!("paused; to record: wavetap capture start {}", destination.path.display()));
    }
    let started = now();
    let store = &destination.store;
    let runner = Runner {
        request,
        store,
        tracer: &tracer,
        run_key: &run_key,
        started,
        clock: &host_clock,
        signals: &signals,
        say,
    };
    let period = if request.rocprofv3.is_some() { Duration::ZERO } else { request.sensor_period };
    let sensors = SensorReader::start(store, &run_key, &host_clock, visibility, period);
    let measures = !request.measuring.jobs.is_empty();
    let mut parts = Parts::new(store, &host_clock.host, machine, measures);
    let samples = request.stacks && request.rocprofv3.is_none() && !request.stack_period.is_zero();
    let period = samples.then_some(request.stack_period);
    let mut run_all = || {
        thread_samples::sample_during(&store.logs(), &host_clock.host, period, || {
            series.run(&runner)
        })
    };
    // No live conversion here: planning passes and joining their measurements both need whole logs.
    let ended = match measures || request.rocprofv3.is_some() {
        true => run_all(),
        false => live::convert_during(&mut parts, run_all),
    };
    let sensed = sensors.map(SensorReader::stop);
    let ended = match ended {
        Ok(ended) => ended,
        Err(cause) => {
            destination.abandon();
            return Err(Error::Start { program, cause });
        }
    };
    let statuses = [ended.status].into_iter().chain(series.statuses);
    let runs: Vec<_> = (1..).map(|number| runner.key(number)).zip(statuses).collect();
    signals.release();

    let (mut stored, mut machine) = parts.finish(say);
    if ended.left_processes {
        say(
            "processes that the program started are still running; what they do on a GPU later is added to the profile",
        );
    } else {
        parts::remove_passes(&store.logs());
    }
    if let Some((log, failure)) = sensed
        && let Some(error) = sensors::store_log(&log, store, &machine).err().or(failure)
    {
        let message = format!("The GPU sensor tracks may end early: {error}.");
        machine.findings.push(Finding::new(Severity::Warning, "sensors_damaged", message));
    }
    if let Err(error) = rocprofv3::store_output(
        request,
        &destination.store,
        &run_key,
        &visibility.machine.devices,
        &mut machine,
        &mut stored,
    ) {
        let folder = rocprofv3::output_folder(&destination.store);
        let message = format!(
            "rocprofv3's output could not be stored, and stays in {}: {error}",
            folder.display()
        );
        machine.findings.push(Finding::new(Severity::Error, "damaged", message));
    }
    let facts = conclusions::Facts { request, visibility, started, ended: &ended, stored: &stored };
    machine.findings.extend(conclusions::draw(&facts));
    machine.findings.extend(series.findings);
    if stored.dispatches > 0 && measures {
        let unexplained = conclusions::nothing_measured(&facts, &machine.findings);
        machine.findings.extend(unexplained);
    }
    machine.runs.extend(runs.iter().map(|(key, status)| run(request, key, *status)));
    let failed = runs.iter().map(|(_, status)| *status).rfind(|status| !status.success());
    let profile = destination.path.clone();
    let is_last =
        destination.complete(&run_key, &machine, ended.left_processes).unwrap_or_else(|error| {
            say(&format!(
                "warning: the profile could not be finished ({error}); its logs can still be read"
            ));
            true
        });
    if member.is_none() {
        machine.findings.extend(missing_ranks(stored.processes.iter()));
    }
    Ok(Outcome {
        rank: member.map(|member| member.rank),
        is_last,
        status: failed.unwrap_or(ended.status),
        counted: stored.counted,
        traced: stored.traced,
        profile,
        dispatches: stored.dispatches,
        busy_gpus: stored.busy_gpus.len(),
        findings: stored.findings.into_iter().chain(machine.findings).collect(),
    })
}

fn run(request: &Request, key: &str, status: ExitStatus) -> Run {
    let backend = if request.rocprofv3.is_some() { " with rocprofv3" } else { "" };
    Run {
        key: key.to_owned(),
        tool: format!("wavetap {}{backend}", env!("CARGO_PKG_VERSION")),
        command: Some(wavetap_wire::secrets::masked_command(
            request.command.iter().map(|word| word.to_string_lossy()),
        )),
        exit_code: status.code().map(i32::cast_unsigned),
        signal: status.signal().map(i32::cast_unsigned),
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
