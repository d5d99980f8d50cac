//! The tracer through the life of a process: load, fork and exit.
//!
//! It is loaded into every descendant of the recorder, most of which never touch a GPU, so it
//! opens no log until a runtime or a marker asks for a session.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::{ptr, thread};

use crate::session::Session;
use crate::{Settings, amd, nvidia, system};

static SETTINGS: OnceLock<Option<Settings>> = OnceLock::new();
static SESSION: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
/// A spin lock, because a forked child can release it, unlike a mutex.
static STARTING: AtomicBool = AtomicBool::new(false);
/// Whether `wait_for_gpus` is among the exit handlers that have yet to run.
static WILL_WAIT: AtomicBool = AtomicBool::new(false);
static EXITING_THREAD: AtomicU32 = AtomicU32::new(0);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// Runs when the library is loaded, before the program can change its environment.
pub extern "C" fn loaded() {
    // Before glibc 2.39, every access to a library's thread-local variables is slow until the
    // thread has used a thread-local variable of the most recently loaded library.
    system::thread_id();
    settings();
    crate::exports::libraries::find();
}

/// Also called on demand: another library's constructor may start a runtime before ours runs.
pub fn settings() -> Option<&'static Settings> {
    let first_use = || {
        let settings = Settings::from_environment()?;
        // The hook is that of our own copy of `std`. `Session::guard` reports panics.
        std::panic::set_hook(Box::new(|_| {}));
        system::in_forked_child(forked);
        system::at_exit(exited);
        system::at_quick_exit(exiting_at_once);
        Some(settings)
    };
    SETTINGS.get_or_init(first_use).as_ref()
}

/// The session of this process, which is started if there is none yet.
pub fn session() -> Option<&'static Session> {
    running_session().or_else(|| {
        let settings = settings()?;
        while STARTING.swap(true, Acquire) {
            thread::yield_now();
        }
        let session = running_session().unwrap_or_else(|| Session::start(settings.clone()));
        SESSION.store(ptr::from_ref(session).cast_mut(), Release);
        STARTING.store(false, Release);
        Some(session)
    })
}

pub fn running_session() -> Option<&'static Session> {
    // SAFETY: the pointer is null or a leaked session.
    unsafe { SESSION.load(Acquire).as_ref() }
}

extern "C" fn forked() {
    if let Some(session) = running_session() {
        session.abandon();
    }
    SESSION.store(ptr::null_mut(), Release);
    STARTING.store(false, Release);
    WILL_WAIT.store(false, Release);
    EXITING_THREAD.store(0, Relaxed);
    IS_FORKED.store(true, Relaxed);
    system::forget_thread_id();
}

/// Makes `exit` wait for the GPUs. Called for each launch, because exit handlers and destructors
/// can launch after the wait has run. From then on, only the exiting thread's launches renew the
/// wait.
pub fn expect_work_at_exit() {
    let may_ask = || [0, system::thread_id()].contains(&EXITING_THREAD.load(Relaxed));
    if !WILL_WAIT.load(Relaxed) && may_ask() && !WILL_WAIT.swap(true, AcqRel) {
        system::at_exit(wait_for_gpus);
    }
}

/// Moves the wait ahead of the exit handlers that a runtime has registered since it started.
pub fn wait_first_at_exit() {
    WILL_WAIT.store(false, Release);
    expect_work_at_exit();
}

extern "C" fn wait_for_gpus() {
    if WILL_WAIT.swap(false, AcqRel)
        && let Some(session) = running_session()
    {
        EXITING_THREAD.store(system::thread_id_from_kernel(), Relaxed);
        session.wait_for_gpus();
    }
}

/// The last exit handler to run.
extern "C" fn exited() {
    // In a forked child, the loader's lock may be held by a thread that no longer exists.
    if !IS_FORKED.load(Relaxed) {
        // A panic must not reach the C library. There is no session to report it to.
        let _ = std::panic::catch_unwind(nvidia::report_if_bypassed);
        let _ = std::panic::catch_unwind(amd::report_if_bypassed);
    }
    if let Some(session) = running_session() {
        session.end();
    }
}

/// Called from `_exit`, which runs no exit handlers. The workers of Python's `multiprocessing` end
/// this way.
pub extern "C" fn exiting_at_once() {
    // The writer would wait for this thread, and this thread for the writer.
    if crate::session::is_in_tracer() {
        return;
    }
    if let Some(session) = running_session().filter(|session| session.is_of_this_process()) {
        wait_for_gpus();
        session.end();
    }
}

/// Whether the process has a file open whose path starts with `prefix`.
pub fn has_open(prefix: &str) -> bool {
    let Ok(descriptors) = std::fs::read_dir("/proc/self/fd") else { return false };
    let mut paths = descriptors.flatten().filter_map(|entry| entry.path().read_link().ok());
    paths.any(|path| path.starts_with(prefix))
}
