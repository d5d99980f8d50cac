//! Bypasses HIP's wrappers while recording is paused, so that a call costs only one jump.
//!
//! The tracer does not see a bypassed call. If recording resumes during one, its work seems to come
//! from no call, and must be told apart from work that really has no call.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::interpose::{Bypass, Invocation};
use crate::system::{lock, now};

/// No call takes longer from its entry to its last packet, unless the GPU is far behind.
const LONGEST_CALL_NS: u64 = 10_000_000_000;

static OPEN: Mutex<Vec<Bypass>> = Mutex::new(Vec::new());
/// Until this time, a bypassed call may still be running.
static IN_DOUBT_UNTIL: AtomicU64 = AtomicU64::new(0);

/// Lets later calls of this function bypass its wrapper, if `is_allowed` returns true. No other
/// thread can run [`close_all`] during that check.
pub fn open(call: &Invocation, is_allowed: impl FnOnce() -> bool) {
    let open = &mut *lock(&OPEN);
    if is_allowed() {
        IN_DOUBT_UNTIL.store(u64::MAX, Release);
        open.push(call.bypass_from_now_on());
    }
}

pub fn close_all() {
    let open = &mut *lock(&OPEN);
    if !open.is_empty() {
        open.clear();
        IN_DOUBT_UNTIL.store(now() + LONGEST_CALL_NS, Release);
    }
}

/// Whether the calling thread, which is in no traced call, is inside a bypassed call.
pub fn is_in_bypassed_call(time: u64) -> bool {
    // With `AMD_DIRECT_DISPATCH=0`, a HIP worker thread submits all work, outside any call.
    time < IN_DOUBT_UNTIL.load(Acquire)
        && std::env::var_os("AMD_DIRECT_DISPATCH").is_none_or(|value| value != "0")
        && is_called_by_hip()
}

#[cold]
fn is_called_by_hip() -> bool {
    /// Between HIP and here are only the HSA runtime's entry point and other tools.
    const DEPTH: usize = 16;
    type Visitor = unsafe extern "C" fn(*mut c_void, &mut Vec<usize>) -> c_int;
    // From <unwind.h>.
    #[allow(improper_ctypes, reason = "the list is only handed back to the visitor")]
    unsafe extern "C" {
        safe fn _Unwind_Backtrace(visit: Visitor, callers: &mut Vec<usize>) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    }
    #[allow(improper_ctypes_definitions, reason = "as above")]
    unsafe extern "C" fn visit(frame: *mut c_void, callers: &mut Vec<usize>) -> c_int {
        // SAFETY: the unwinder's own frame.
        callers.push(unsafe { _Unwind_GetIP(frame) });
        (callers.len() == DEPTH).into()
    }
    let mut callers = Vec::with_capacity(DEPTH);
    _Unwind_Backtrace(visit, &mut callers);
    callers.into_iter().any(super::is_code_of_hip)
}
