//! The findings that only the recorder can make: about the run as a whole.

use std::os::unix::process::ExitStatusExt;

use wavetap_profile::units::duration;
use wavetap_profile::{Finding, Process, Severity};
use wavetap_topology::Visibility;

use crate::parts::Stored;
use crate::supervisor::Ended;
use crate::{Request, nanoseconds, signals};

pub struct Facts<'a> {
    pub request: &'a Request,
    pub visibility: &'a Visibility<'a>,
    pub started: u64,
    pub ended: &'a Ended,
    pub stored: &'a Stored,
}

pub fn draw(facts: &Facts<'_>) -> Vec<Finding> {
    let Facts { ended, stored, .. } = facts;
    let mut findings = Vec::new();
    let mut warn =
        |code, message: String| findings.push(Finding::new(Severity::Warning, code, message));
    if let Some(number) = ended.status.signal() {
        let (signal, run_time) = (signals::name(number), duration(facts.run_time()));
        // Once the recording window is over, the program's end loses nothing from the profile.
        let is_in_window = facts.request.duration.is_none_or(|duration| {
            facts.run_time() < nanoseconds(facts.request.delay.saturating_add(duration))
        });
        // Nothing is lost while recording is paused either, which is how a server's recording ends.
        let is_chosen = facts.request.paused || facts.request.range.is_some();
        let is_at_rest = is_chosen && stored.processes.iter().all(|process| !process.cut_short);
        if is_in_window && !is_at_rest {
            warn(
                "cut_short",
                format!("The run was cut short: {signal} ended the program after {run_time}."),
            );
        } else if !signals::asks_to_end(number) {
            warn(
                "ended_by_signal",
                format!("{signal} ended the program after {run_time}, while recording was off."),
            );
        }
    }
    let is_traced = |pid| stored.processes.iter().any(|process| process.pid == Some(pid));
    let untraced: Vec<_> =
        ended.untraced.iter().filter(|process| !is_traced(process.pid)).collect();
    for process in &untraced {
        warn(
            "not_traced",
            format!(
                "Process {} ({}) loaded a GPU runtime but not the tracer, so its work is missing. \
                 It was started without wavetap's environment, or as another user: pass the \
                 environment on, or put `wavetap record` right before that program.",
                process.pid, process.program
            ),
        );
    }
    if stored.gpu_events == 0 {
        let has_cause = !untraced.is_empty()
            || stored.findings.iter().any(|finding| finding.severity > Severity::Info);
        warn(
            "nothing_recorded",
            format!("No GPU work was recorded. {}", why_nothing(facts, has_cause)),
        );
    }
    let has_torch = |it: &Process| it.runtimes.as_ref().is_some_and(|it| it.contains("PyTorch"));
    let is_explained = stored.findings.iter().any(|it| it.code == "operators_not_recorded");
    if facts.request.torch
        && stored.gpu_events > 0
        && !is_explained
        && !stored.processes.iter().any(has_torch)
    {
        let message =
            "No operators are recorded: no process that used a GPU loaded libtorch_cpu.so.";
        warn("operators_not_recorded", message.to_owned());
    }
    if ended.left_processes {
        let message = "Processes that the program started were still running when wavetap ended. What \
                       they do on a GPU later is added to the profile as it happens.";
        findings.push(Finding::new(Severity::Info, "processes_left", message));
    }
    findings
}

/// Explains why a recording has kernels but none of the requested measurements, unless another
/// finding does. `findings` are the recorder's own.
pub fn nothing_measured(facts: &Facts<'_>, findings: &[Finding]) -> Option<Finding> {
    let Stored { counted, traced, .. } = facts.stored;
    let mut all = findings.iter().chain(&facts.stored.findings);
    let causes = ["not_measured", "passes_left_out", "dispatch_missing_from_pass"];
    if counted + traced > 0 || all.any(|finding| causes.contains(&&*finding.code)) {
        return None;
    }
    let reason = match facts.request.rocprofv3 {
        Some(_) => "rocprofv3 wrote none, and its own messages may say why",
        None => "no dispatch of the program matches the filters and ranges",
    };
    let message = format!("There are no counters or instructions: {reason}.");
    Some(Finding::new(Severity::Warning, "not_measured", message))
}

impl Facts<'_> {
    fn run_time(&self) -> u64 {
        self.ended.time.saturating_sub(self.started)
    }
}

fn why_nothing(facts: &Facts<'_>, other_findings_say: bool) -> String {
    let Facts { request, visibility, .. } = facts;
    let runtimes = facts.stored.processes.iter().find_map(|process| process.runtimes.as_deref());
    let ending = match facts.ended.status.code() {
        Some(0) | None => String::new(),
        Some(code) => format!(" The program exited with status {code}."),
    };
    let reason = if facts.run_time() < nanoseconds(request.delay) {
        format!(
            "The program ended after {}, before the --delay was over.",
            duration(facts.run_time())
        )
    } else if visibility.machine.devices.is_empty() && runtimes.is_none() {
        "This machine has no GPU that a driver lists; `wavetap devices` says more.".to_owned()
    } else if !visibility.machine.devices.is_empty()
        && visibility.hip.is_empty()
        && visibility.cuda.is_empty()
    {
        "The program's environment hides every GPU; `wavetap devices --explain` shows how."
            .to_owned()
    } else if request.rocprofv3.is_some() && !other_findings_say {
        "rocprofv3 wrote nothing. It writes only when a process exits normally; its own messages \
         may say more."
            .to_owned()
    } else if other_findings_say {
        "The other findings say why.".to_owned()
    } else if let (Some(range), Some(_), 0) = (&request.range, runtimes, facts.stored.windows) {
        let paused = if request.paused { " after `wavetap capture start`" } else { "" };
        format!(
            "No process opened a range named {range:?}{paused}. `record_function` ranges need \
             --torch."
        )
    } else if request.paused && runtimes.is_some() && facts.stored.windows == 0 {
        "Recording was paused throughout: neither `wavetap capture start` nor the program started it."
            .to_owned()
    } else if let Some(runtimes) = runtimes {
        let is_bounded = !request.delay.is_zero() || request.duration.is_some();
        let when = match (is_bounded, facts.stored.has_pauses) {
            (true, _) => " in the window set by --delay and --duration",
            (false, true) => " while it was recorded",
            (false, false) => "",
        };
        format!("The program started its runtime ({runtimes}) but launched nothing{when}.")
    } else if request.paused && facts.stored.windows == 0 {
        // A paused process does not load CUPTI, so its use of CUDA is not seen.
        "Recording was paused throughout, or no process started a ROCm or CUDA runtime. `wavetap \
         capture start` starts a paused recording."
            .to_owned()
    } else if facts.ended.left_processes {
        "No process has started a ROCm or CUDA runtime yet, but some that the program started are \
         still running. To have wavetap wait for a daemon, run the daemon in the foreground."
            .to_owned()
    } else {
        "No process started a ROCm or CUDA runtime. If one should have, it ran where wavetap's \
         environment does not reach, as behind sudo, ssh or a container: run wavetap in there."
            .to_owned()
    };
    reason + &ending
}
