//! Passes a signal on to the program, unless the program got it too.
//!
//! The program stays in wavetap's process group, so that terminals, pipelines and job control treat
//! it as they would alone. A signal to that group, or to every process of a batch job, then reaches
//! both. The kernel does not say whom else a signal was sent to, so a third process in the group,
//! the witness, blocks all signals: one that is pending there was not for wavetap alone.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, iter};

use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, c_int, pid_t};

use super::{Signals, bit, inherit_signals, is_request_to_end, stop_with};

/// How long to wait for the rest of a sender's signals. `timeout` signals its child and then the
/// group, and systemd and Slurm signal one process after another.
const SENDING_TIME: Duration = Duration::from_millis(100);
pub(super) const STOPPING: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

/// Forwards signals to a running program. Drop it when the program has ended.
pub struct Relay<'a> {
    signals: &'a Signals,
    /// A child of ours that has not been reaped.
    pub program: pid_t,
    /// Without a witness, every signal that is not from the terminal is forwarded.
    witness: Option<Witness>,
    /// The signal that will stop wavetap once the program has stopped, which it may never do.
    awaited_stop: Option<c_int>,
    pub was_asked_to_end: bool,
}

impl<'a> Relay<'a> {
    /// Starts the program, and gives it the signals that came before it did.
    pub fn start(signals: &'a Signals, mut command: Command) -> io::Result<Self> {
        inherit_signals(&mut command);
        // The witness comes first, since a program may be signalled as soon as it runs.
        let mut witness = Witness::start();
        let early: Vec<_> = iter::from_fn(|| signals.next(Duration::ZERO)).collect();
        witness.iter_mut().for_each(|witness| _ = witness.take_signals());
        let program = command.spawn()?.id().cast_signed();
        let mut relay =
            Self { signals, program, witness, awaited_stop: None, was_asked_to_end: false };
        relay.pass_on(early.iter().map(|signal| signal.number), 0);
        Ok(relay)
    }

    /// Returns after `timeout`, or earlier if a child may have ended.
    pub fn run_for(&mut self, timeout: Duration) {
        if let Some(first) = self.signals.next(timeout).filter(|it| it.number != SIGCHLD) {
            let (mut arrived, began) = (vec![first], Instant::now());
            let mut witnessed = 0;
            // A group's signals reach the witness first, so it already has any that have arrived
            // here.
            loop {
                while let Some(signal) =
                    self.signals.next(SENDING_TIME.saturating_sub(began.elapsed()))
                {
                    arrived.push(signal);
                }
                match self.witness.as_mut().map_or(0, Witness::take_signals) {
                    0 => break,
                    more => witnessed |= more,
                }
            }
            let from_terminal = arrived.iter().filter(|signal| signal.is_from_the_terminal);
            witnessed = from_terminal.fold(witnessed, |all, signal| all | bit(signal.number));
            self.pass_on(arrived.iter().map(|signal| signal.number), witnessed);
        }
        if let Some(signal) = self.awaited_stop.filter(|_| self.program_is_stopped()) {
            self.awaited_stop = None;
            stop_with(signal);
        }
    }

    fn pass_on(&mut self, arrived: impl Iterator<Item = c_int>, witnessed: u64) {
        // SAFETY: neither takes a pointer.
        let is_in_our_group = unsafe { libc::getpgid(self.program) == libc::getpgrp() };
        let (job_control, others): (Vec<_>, Vec<_>) =
            arrived.partition(|signal| *signal == SIGCONT || STOPPING.contains(signal));
        // Stopping and continuing cancel each other, in the witness too, so only the last counts.
        let job_control = job_control.last().copied();
        if let Some(signal) = job_control {
            self.awaited_stop = (signal != SIGCONT).then_some(signal);
        }
        for signal in others.into_iter().filter(|signal| *signal != SIGCHLD).chain(job_control) {
            self.was_asked_to_end |= is_request_to_end(signal);
            if !is_in_our_group || witnessed & bit(signal) == 0 {
                // SAFETY: it takes no pointers. The pid is the program's until it is reaped.
                unsafe { libc::kill(self.program, signal) };
            }
        }
    }

    fn program_is_stopped(&self) -> bool {
        status_field(self.program.cast_unsigned(), "State:").is_some_and(|it| it.starts_with('T'))
    }
}

/// A `cat` that waits for input, and so ends when wavetap does. A fork of wavetap would not do:
/// `pkill wavetap` would signal it too.
struct Witness(Child);

impl Witness {
    /// It inherits the recorder's mask, which blocks every signal that is passed on.
    fn start() -> Option<Self> {
        let mut cat = Command::new("cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        cat.spawn().ok().map(Self)
    }

    /// The signals received since the last call. Pending signals cannot be cleared, so the witness
    /// is replaced with a new process.
    fn take_signals(&mut self) -> u64 {
        if self.pending() == 0 {
            return 0;
        }
        Self::start().map_or(0, |fresh| std::mem::replace(self, fresh).pending())
    }

    fn pending(&self) -> u64 {
        let mask = status_field(self.0.id(), "ShdPnd:");
        mask.and_then(|digits| u64::from_str_radix(&digits, 16).ok()).unwrap_or(0)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // If someone killed it, it has been reaped with the program's orphans.
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
}

fn status_field(pid: u32, label: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| Some(line.strip_prefix(label)?.trim().to_owned()))
}
