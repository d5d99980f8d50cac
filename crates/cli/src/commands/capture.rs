//! `wavetap capture`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use wavetap_profile::units::{counted, listed};
use wavetap_record::capture::{Answers, request};

use crate::output;
use crate::values::parse_time;

#[derive(clap::Args)]
pub struct Options {
    action: Action,
    /// The folder that `wavetap record` is writing
    #[arg(value_name = "DIR")]
    profile: PathBuf,
    /// How long to wait for the recorded processes to respond; exit with 1 if any does not
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "60s")]
    timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    /// Start recording, and return once every process is recording
    Start,
    /// Pause recording, and return once all work launched since the start can be read
    Stop,
}

pub fn run(Options { action, profile, timeout }: Options) -> anyhow::Result<ExitCode> {
    let Answers { done, late, is_overtaken } = request(&profile, action == Action::Start, timeout)?;
    if !late.is_empty() {
        let cause = match action {
            Action::Start => "the process may be suspended, or its recording may have failed",
            Action::Stop => "its GPU work may still be running, or the process may be suspended",
        };
        output::note(format_args!(
            "no answer from {} within --timeout: {cause}. The request is still pending",
            listed(&late, 8)
        ));
        return Ok(ExitCode::FAILURE);
    }
    if is_overtaken {
        let (later, state) = match action {
            Action::Start => ("stop", "paused"),
            Action::Stop => ("start", "on"),
        };
        output::note(format_args!(
            "a `wavetap capture {later}` has replaced this request, so the recording is {state}"
        ));
        return Ok(ExitCode::SUCCESS);
    }
    let processes = counted(done as u64, "process", "processes");
    match (action, done) {
        (Action::Start, 0) => {
            output::note("no process uses a GPU yet; each will be recorded from its start")
        }
        (Action::Start, _) => output::note(format_args!("recording {processes}")),
        (Action::Stop, _) => output::note(format_args!(
            "paused {processes}; to see the recording: wavetap report {}",
            profile.display()
        )),
    }
    Ok(ExitCode::SUCCESS)
}
