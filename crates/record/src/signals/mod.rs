//! Signal handling. Signals meant for the program are forwarded, and if one kills the program,
//! wavetap dies of the same signal.

mod inherited;
mod relay;

use std::ops::RangeInclusive;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;
use std::{mem, ptr};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ, c_int, sigset_t};

pub use inherited::inherit_signals;
pub(crate) use relay::Relay;

const ALL: RangeInclusive<c_int> = 1..=64;
/// These report a fault in wavetap itself, and are not blocked.
const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
/// The signals of Ctrl-C, Ctrl-\ and Ctrl-Z.
const KEYS: [c_int; 3] = [SIGINT, SIGQUIT, libc::SIGTSTP];

/// Blocks the signals that the recorder waits for. Create it before any thread is started.
pub struct Signals {
    held: sigset_t,
}

struct Signal {
    number: c_int,
    /// The terminal sends its signals to the whole process group.
    is_from_the_terminal: bool,
}

pub fn asks_to_end(signal: c_int) -> bool {
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT].contains(&signal)
}

/// Excludes SIGHUP under `nohup`, and SIGINT in a script's background job.
fn is_request_to_end(signal: c_int) -> bool {
    asks_to_end(signal) && !inherited::is_shielded_from(signal)
}

/// The signal's bit in the kernel's masks.
fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: a zeroed set is an empty one. The C library refuses the signals that it uses itself.
    unsafe {
        let mut set = mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

fn change_mask(how: c_int, signals: impl IntoIterator<Item = c_int>) {
    // SAFETY: the set is valid.
    unsafe { libc::pthread_sigmask(how, &set_of(signals), ptr::null_mut()) };
}

/// Lets a held signal stop wavetap, and returns when it is continued.
fn stop_with(signal: c_int) {
    // SAFETY: it takes no pointers.
    unsafe { libc::raise(signal) };
    change_mask(libc::SIG_UNBLOCK, [signal]);
    change_mask(libc::SIG_BLOCK, [signal]);
}

impl Signals {
    pub fn hold() -> Self {
        let held = ALL.filter(|signal| !FAULTS.contains(signal));
        change_mask(libc::SIG_BLOCK, held.clone());
        // SAFETY: no handler is installed. Were it ignored, the program's status would be lost.
        unsafe { libc::signal(SIGCHLD, libc::SIG_DFL) };
        Self { held: set_of(held) }
    }

    /// The next signal not raised by wavetap itself, whose failed writes raise SIGPIPE or SIGXFSZ.
    fn next(&self, timeout: Duration) -> Option<Signal> {
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs() as _,
            tv_nsec: timeout.subsec_nanos().into(),
        };
        loop {
            // SAFETY: the information is plain integers, and all three pointers are valid.
            let (number, code, sender) = unsafe {
                let mut info: libc::siginfo_t = mem::zeroed();
                (libc::sigtimedwait(&self.held, &mut info, &timeout), info.si_code, info.si_pid())
            };
            if code != libc::SI_USER || sender.cast_unsigned() != std::process::id() {
                let is_from_the_terminal = code == libc::SI_KERNEL && KEYS.contains(&number);
                return (number > 0).then_some(Signal { number, is_from_the_terminal });
            }
        }
    }

    /// For use while no program runs. Waits up to `timeout` for signals, suspends wavetap on a stop
    /// signal, and returns whether any signal asked it to end.
    pub(crate) fn were_asked_to_end(&self, timeout: Duration) -> bool {
        let arrived = std::iter::successors(self.next(timeout), |_| self.next(Duration::ZERO));
        let mut is_asked = false;
        for Signal { number, .. } in arrived {
            is_asked |= is_request_to_end(number);
            if relay::STOPPING.contains(&number) {
                stop_with(number);
            }
        }
        is_asked
    }

    /// Call once the program has ended. Drops pending signals, and lets later ones end wavetap.
    pub(crate) fn release(self) {
        while self.next(Duration::ZERO).is_some() {}
        // SIGXFSZ stays blocked, so that a write past a file size limit fails as on a full disk.
        let released = ALL.filter(|it| *it != SIGXFSZ && !inherited::is_shielded_from(*it));
        change_mask(libc::SIG_UNBLOCK, released);
    }
}

/// The exit code for a program's status. If a signal ended the program, it ends this process now.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // SAFETY: these calls take no pointers.
    unsafe {
        // A core file of ours would replace the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        change_mask(libc::SIG_UNBLOCK, [signal]);
        libc::raise(signal);
    }
    // The first process of a container cannot be ended by its own signals.
    ExitCode::from(128 + signal as u8)
}

/// How a program ended: `exited with status 1`, `was ended by SIGSEGV`.
pub fn ending(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("was ended by {}", name(signal)),
        None => format!("exited with status {}", status.code().unwrap_or(1)),
    }
}

/// `SIGKILL` for 9.
pub fn name(signal: c_int) -> String {
    let names = [
        (SIGHUP, "SIGHUP"),
        (SIGINT, "SIGINT"),
        (SIGQUIT, "SIGQUIT"),
        (libc::SIGILL, "SIGILL"),
        (libc::SIGABRT, "SIGABRT"),
        (libc::SIGBUS, "SIGBUS"),
        (libc::SIGFPE, "SIGFPE"),
        (libc::SIGKILL, "SIGKILL"),
        (libc::SIGSEGV, "SIGSEGV"),
        (libc::SIGPIPE, "SIGPIPE"),
        (SIGTERM, "SIGTERM"),
        (SIGXFSZ, "SIGXFSZ"),
    ];
    let known = names.into_iter().find(|(number, _)| *number == signal);
    known.map_or_else(|| format!("signal {signal}"), |(_, name)| name.to_owned())
}
