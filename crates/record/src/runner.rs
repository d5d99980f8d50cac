//! One run of the program, under the tracer or rocprofv3.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use wavetap_import::tracer_log::passes;
use wavetap_profile::store::Store;
use wavetap_wire::{HostClock, Settings};

use crate::measuring::Pass;
use crate::supervisor::{self, Ended};
use crate::{Request, Signals, environment, nanoseconds, rocprofv3, tracer_file, untraced};

pub struct Runner<'a> {
    pub request: &'a Request,
    pub store: &'a Store,
    pub tracer: &'a Path,
    pub run_key: &'a str,
    /// When the first run was started.
    pub started: u64,
    /// The clock that `started` was read from.
    pub clock: &'a HostClock,
    pub signals: &'a Signals,
    pub say: &'a dyn Fn(&str),
}

impl Runner<'_> {
    /// The key of run `number`. Runs are numbered from 1.
    pub fn key(&self, number: u32) -> String {
        if number == 1 {
            self.run_key.to_owned()
        } else {
            format!("{}/pass-{number}", self.run_key)
        }
    }

    pub fn run(&self, number: u32, pass: Option<&Pass<'_>>, input: Stdio) -> io::Result<Ended> {
        let Self { request, store, tracer, .. } = *self;
        let settings = self.settings(number, pass.is_some());
        let mut command = match &request.rocprofv3 {
            Some(rocprofv3) => rocprofv3::command(rocprofv3, request, store, number, pass)?,
            None => environment::traced(&request.command, tracer, &settings),
        };
        let traces = request.rocprofv3.is_none() && pass.is_some_and(Pass::traces_instructions);
        let aqlprofile = request.measuring.aqlprofile.as_ref().filter(|_| traces);
        if let Some(path) = aqlprofile.and_then(|it| tracer_file::library_path_for(it, tracer)) {
            command.env("LD_LIBRARY_PATH", path);
        }
        command.stdin(input);
        request.selection.iter().for_each(|change| change.apply(&mut command));
        let watch =
            (request.rocprofv3.is_none() && number == 1).then(|| untraced::Watch::new(tracer));
        supervisor::run(command, &settings.logs, watch, self.signals, self.say)
    }

    fn settings(&self, number: u32, measures: bool) -> Settings {
        let request = self.request;
        let opens = self.started.saturating_add(nanoseconds(request.delay));
        let closes = request
            .duration
            .map_or(u64::MAX, |duration| opens.saturating_add(nanoseconds(duration)));
        Settings {
            logs: passes::folder(&self.store.logs(), number),
            run: self.key(number),
            // Without a delay the window opens at 0, since another host's wall clock may be behind.
            window: if request.delay.is_zero() { 0 } else { opens }..closes,
            boot: (self.clock.boot.clone(), self.clock.unix_offset),
            // Past a year, sums of times could overflow.
            exit_timeout: request.exit_timeout.min(Duration::from_secs(365 * 24 * 3600)),
            hsa_calls: request.hsa_calls && number == 1,
            measures,
            requests: self.store.shared_logs().join(wavetap_wire::capture::FILE),
            paused: request.paused,
            range: request.range.clone(),
            // Needed in every run, since a `record_function` range may choose what is measured.
            torch: request.torch,
            stacks: request.stacks && number == 1,
        }
    }
}
