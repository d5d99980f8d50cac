//! The few calls into the C library that `std` does not offer.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_long, c_void};
use std::ptr;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;

pub use wavetap_gpu_sys::c::{field, text, text_in};
pub use wavetap_wire::{HostClock, now};

// From <asm/unistd.h> and <bits/sigaction.h>.
const SIG_SETMASK: c_int = 2;
#[cfg(target_arch = "x86_64")]
const SYS_GETTID_AND_EXIT_GROUP: (c_long, c_long) = (186, 231);
#[cfg(target_arch = "aarch64")]
const SYS_GETTID_AND_EXIT_GROUP: (c_long, c_long) = (178, 94);

type SignalSet = [u64; 16];

unsafe extern "C" {
    safe fn pthread_sigmask(how: c_int, set: &SignalSet, old: &mut SignalSet) -> c_int;
    safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        in_parent: Option<extern "C" fn()>,
        in_child: Option<extern "C" fn()>,
    ) -> c_int;
    safe fn __cxa_atexit(handler: extern "C" fn(), data: *mut c_void, owner: *mut c_void) -> c_int;
    safe fn __cxa_at_quick_exit(handler: extern "C" fn(), owner: *mut c_void) -> c_int;
    fn pthread_create(
        thread: &mut usize,
        attributes: usize,
        run: extern "C" fn(*mut c_void) -> *mut c_void,
        data: *mut c_void,
    ) -> c_int;
    fn pthread_setname_np(thread: usize, name: *const c_char) -> c_int;
    fn pthread_detach(thread: usize) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
}

thread_local! {
    static THREAD_ID: Cell<u32> = const { Cell::new(0) };
}

/// The kernel's id of the calling thread.
pub fn thread_id() -> u32 {
    if THREAD_ID.get() == 0 {
        // SAFETY: gettid takes no arguments and cannot fail.
        THREAD_ID.set(unsafe { syscall(SYS_GETTID_AND_EXIT_GROUP.0) } as u32);
    }
    THREAD_ID.get()
}

/// The thread that forked has another id in the child.
pub fn forget_thread_id() {
    THREAD_ID.set(0);
}

/// Ends the process at once, as `_exit` does.
pub fn exit_now(status: c_int) -> ! {
    loop {
        // SAFETY: exit_group takes one integer and does not return.
        unsafe { syscall(SYS_GETTID_AND_EXIT_GROUP.1, c_long::from(status)) };
    }
}

/// Starts a thread that takes no signals: those are the program's. That includes the `SIGXFSZ`
/// of a write past a file size limit, which then merely fails.
///
/// Not one of `std`'s, which wait for the loader's lock as they start: a library that starts a GPU
/// runtime in its constructor holds that lock, and we wait for this thread.
pub fn spawn<Body: FnOnce() + Send + 'static>(body: Body) -> std::io::Result<()> {
    extern "C" fn run<Body: FnOnce()>(body: *mut c_void) -> *mut c_void {
        // SAFETY: the box below, which is this thread's alone.
        let body = unsafe { Box::from_raw(body.cast::<Body>()) };
        // A panic ends the thread, and must not end the process.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
        ptr::null_mut()
    }
    let (mut programs_mask, mut thread) = ([0; 16], 0);
    pthread_sigmask(SIG_SETMASK, &[u64::MAX; 16], &mut programs_mask);
    // SAFETY: `run` takes the box, and a thread that was created can be named and detached.
    let error = unsafe {
        let error =
            pthread_create(&mut thread, 0, run::<Body>, Box::into_raw(Box::new(body)).cast());
        if error == 0 {
            pthread_setname_np(thread, c"wavetap".as_ptr());
            pthread_detach(thread);
        }
        error
    };
    pthread_sigmask(SIG_SETMASK, &programs_mask, &mut [0; 16]);
    if error == 0 { Ok(()) } else { Err(std::io::Error::from_raw_os_error(error)) }
}

/// Lets other threads end the sleep of one of ours. Safe to ring in a signal handler.
#[derive(Default)]
pub struct Bell(OnceLock<Thread>);

impl Bell {
    /// Makes the calling thread the one that is woken from `thread::park`.
    pub fn listen(&self) {
        let _ = self.0.set(std::thread::current());
    }

    /// Does nothing before `listen`, so the listener looks for work before it first sleeps.
    pub fn ring(&self) {
        self.0.get().inspect(|thread| thread.unpark());
    }
}

/// Runs `handler` in `exit`, before all that were registered earlier. It belongs to no library,
/// so one that is registered while libraries are being loaded runs after all their destructors.
pub fn at_exit(handler: extern "C" fn()) {
    __cxa_atexit(handler, ptr::null_mut(), ptr::null_mut());
}

/// Runs `handler` in `quick_exit`.
pub fn at_quick_exit(handler: extern "C" fn()) {
    __cxa_at_quick_exit(handler, ptr::null_mut());
}

/// Runs `handler` in the child of each fork.
pub fn in_forked_child(handler: extern "C" fn()) {
    pthread_atfork(None, None, Some(handler));
}

/// Locks a mutex. After a panic recording is off, and what is left only passes work through.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
