//! The few calls into the C library that `std` does not offer.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;

pub use wavetap_gpu_sys::c::{field, text, text_in};
pub use wavetap_wire::{HostClock, now};

unsafe extern "C" {
    safe fn __cxa_atexit(handler: extern "C" fn(), data: *mut c_void, owner: *mut c_void) -> c_int;
    safe fn __cxa_at_quick_exit(handler: extern "C" fn(), owner: *mut c_void) -> c_int;
}

thread_local! {
    static THREAD_ID: Cell<u32> = const { Cell::new(0) };
}

/// The kernel's id of the calling thread.
pub fn thread_id() -> u32 {
    if THREAD_ID.get() == 0 {
        THREAD_ID.set(thread_id_from_kernel());
    }
    THREAD_ID.get()
}

/// The thread that forked has another id in the child.
pub fn forget_thread_id() {
    THREAD_ID.set(0);
}

/// Like [`thread_id`], without using a thread-local variable.
pub fn thread_id_from_kernel() -> u32 {
    // SAFETY: gettid takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// The addresses of the calling thread's stack, or none.
pub fn stack_bounds() -> std::ops::Range<u64> {
    let (mut start, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the attributes are used only if they were filled in, and are then destroyed.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start.addr() as u64..(start.addr() + size) as u64
}

/// A per-thread flag that a signal handler can read. A handler cannot read our thread-local
/// variables, since a thread's first use of them allocates.
pub struct ThreadMark(OnceLock<Option<libc::pthread_key_t>>);

impl ThreadMark {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn set(&self) {
        let mut key = 0;
        // SAFETY: the key has no destructor, so its value is only ever compared.
        unsafe {
            let key = self
                .0
                .get_or_init(|| (libc::pthread_key_create(&mut key, None) == 0).then_some(key));
            key.inspect(|key| _ = libc::pthread_setspecific(*key, ptr::dangling()));
        }
    }

    pub fn is_set(&self) -> bool {
        // SAFETY: the key has been created.
        self.0
            .get()
            .copied()
            .flatten()
            .is_some_and(|key| !unsafe { libc::pthread_getspecific(key) }.is_null())
    }
}

/// Starts a thread with all signals blocked, since signals belong to the program. That includes the
/// `SIGXFSZ` of a write past a file size limit, so such a write merely fails.
///
/// This does not use `std::thread`, whose threads take the loader's lock as they start. A library
/// that starts a GPU runtime in its constructor holds that lock while we wait for this thread.
pub fn spawn<Body: FnOnce() + Send + 'static>(body: Body) -> std::io::Result<()> {
    extern "C" fn run<Body: FnOnce()>(body: *mut c_void) -> *mut c_void {
        // SAFETY: the box below, which is this thread's alone.
        let body = unsafe { Box::from_raw(body.cast::<Body>()) };
        // A panic ends the thread, and must not end the process.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
        ptr::null_mut()
    }
    // SAFETY: the sets are plain integers. `run` takes the box, and a thread that was created can
    // be named and detached.
    let error = unsafe {
        let (mut all, mut programs_mask, mut thread) = (std::mem::zeroed(), std::mem::zeroed(), 0);
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut programs_mask);
        let body = Box::into_raw(Box::new(body)).cast();
        let error = libc::pthread_create(&mut thread, ptr::null(), run::<Body>, body);
        if error == 0 {
            libc::pthread_setname_np(thread, wavetap_wire::TRACER_THREAD_NAME.as_ptr());
            libc::pthread_detach(thread);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &programs_mask, ptr::null_mut());
        error
    };
    if error == 0 { Ok(()) } else { Err(std::io::Error::from_raw_os_error(error)) }
}

/// Wakes one of our sleeping threads. Safe to ring in a signal handler.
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
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// Locks a mutex. After a panic recording is off, and what is left only passes work through.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
