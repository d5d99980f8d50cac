//! The signal dispositions and mask that wavetap was started with, which the program inherits.
//!
//! These use the system calls directly, since glibc hides the two signals that it keeps for
//! itself, and changes those when a thread is started.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::{SYS_rt_sigaction, SYS_rt_sigprocmask, c_int};

use super::{ALL, bit};

/// The kernel's `struct sigaction`, which starts with the handler.
type Action = [libc::sighandler_t; 4];
const SET_BYTES: usize = size_of::<u64>();

static IGNORED: AtomicU64 = AtomicU64::new(0);
static BLOCKED: AtomicU64 = AtomicU64::new(0);

/// Rust's runtime ignores SIGPIPE before it calls `main`, so the loader calls this earlier.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = remember;

extern "C" fn remember() {
    let none = ptr::null::<u64>();
    for signal in ALL {
        let mut action = Action::default();
        // SAFETY: it changes nothing, and `action` is as large as what it writes.
        unsafe { libc::syscall(SYS_rt_sigaction, signal, none, &raw mut action, SET_BYTES) };
        if action[0] == libc::SIG_IGN {
            IGNORED.fetch_or(bit(signal), Relaxed);
        }
    }
    // SAFETY: as above.
    unsafe { libc::syscall(SYS_rt_sigprocmask, 0, none, BLOCKED.as_ptr(), SET_BYTES) };
}

/// Whether whoever started wavetap made it ignore or block this signal, as `nohup` does SIGHUP.
pub fn is_shielded_from(signal: c_int) -> bool {
    (IGNORED.load(Relaxed) | BLOCKED.load(Relaxed)) & bit(signal) != 0
}

/// Makes `command` start with the signal dispositions and mask that it would have without wavetap.
pub fn inherit_signals(command: &mut Command) {
    let (ignored, blocked) = (IGNORED.load(Relaxed), BLOCKED.load(Relaxed));
    let restore = move || {
        let none = ptr::null_mut::<u64>();
        for signal in ALL {
            let handler = if ignored & bit(signal) == 0 { libc::SIG_DFL } else { libc::SIG_IGN };
            let action: Action = [handler, 0, 0, 0];
            // SAFETY: no function becomes a handler. It fails only for SIGKILL and SIGSTOP.
            unsafe { libc::syscall(SYS_rt_sigaction, signal, &raw const action, none, SET_BYTES) };
        }
        // SAFETY: the set has the kernel's size.
        unsafe {
            libc::syscall(
                SYS_rt_sigprocmask,
                libc::SIG_SETMASK,
                &raw const blocked,
                none,
                SET_BYTES,
            )
        };
        Ok(())
    };
    // SAFETY: system calls are safe between fork and exec.
    unsafe { command.pre_exec(restore) };
}
