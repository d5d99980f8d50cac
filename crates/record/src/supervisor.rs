//! Runs the program, and waits for it and for the processes that it leaves behind.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use wavetap_import::log_folder::{files_in, is_in_use};
use wavetap_wire::{log, now};

use crate::signals::{self, Relay, Signals};
use crate::untraced::{Untraced, Watch};

/// How often descendants are looked at.
const PERIOD: Duration = Duration::from_millis(200);
/// How long a process that outlives the program has to start using a GPU. If it does, wavetap waits
/// for it to end. Otherwise it is assumed to be a daemon.
const GRACE: Duration = Duration::from_secs(3);

pub struct Ended {
    pub status: ExitStatus,
    /// When the program ended.
    pub time: u64,
    /// Whether processes that it started are still running.
    pub left_processes: bool,
    pub untraced: Vec<Untraced>,
    was_asked_to_end: bool,
}

impl Ended {
    /// Whether someone wanted the recording to end.
    pub fn was_interrupted(&self) -> bool {
        self.was_asked_to_end || self.status.signal().is_some_and(signals::asks_to_end)
    }
}

pub fn run(
    command: Command,
    logs: &Path,
    mut watch: Option<Watch>,
    signals: &Signals,
    say: &dyn Fn(&str),
) -> io::Result<Ended> {
    // SAFETY: it takes no pointers. Orphaned descendants now become our children.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
    let mut relay = Relay::start(signals, command)?;
    let program = relay.program;
    let status = loop {
        if let (Some(status), _) = reap(program) {
            break status;
        }
        relay.run_for(PERIOD);
        watch.iter_mut().for_each(Watch::look);
    };
    let mut was_asked_to_end = relay.was_asked_to_end;
    // The relay's witness process would otherwise look like one that the program left behind.
    drop(relay);

    let (time, ended_at, mut has_said) = (now(), Instant::now(), false);
    let left_processes = loop {
        if !reap(program).1 {
            break false;
        }
        if ended_at.elapsed() > GRACE {
            let is_recording = files_in(logs, log::EXTENSION).iter().any(|path| is_in_use(path));
            if !is_recording || was_asked_to_end {
                break true;
            }
            if !std::mem::replace(&mut has_said, true) {
                say(
                    "the program has ended; waiting for its processes that still use a GPU (Ctrl-C stops waiting)",
                );
            }
        }
        if signals.were_asked_to_end(PERIOD) {
            was_asked_to_end = true;
            break true;
        }
        watch.iter_mut().for_each(Watch::look);
    };
    Ok(Ended {
        status,
        time,
        left_processes,
        was_asked_to_end,
        untraced: watch.map(Watch::finish).unwrap_or_default(),
    })
}

/// Reaps the children that have ended. Returns the program's status if it is among them, and
/// whether any child is left.
fn reap(program: libc::pid_t) -> (Option<ExitStatus>, bool) {
    let mut programs_status = None;
    loop {
        let mut status = 0;
        // SAFETY: the pointer is valid.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            pid if pid == program => programs_status = Some(ExitStatus::from_raw(status)),
            pid @ ..=0 => return (programs_status, pid == 0),
            _ => {}
        }
    }
}
