//! Going round HIP's wrappers while recording is paused, so that a call then costs one jump.
//!
//! The tracer does not know of such a call. If recording resumes in the middle of one, its work
//! arrives as if from no call, and must be told from work that really has none.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::interpose::{Bypass, Invocation};
use crate::system::{lock, now};

/// No call takes longer from its entry to its last packet, unless the GPU is far behind.
const LONGEST_CALL_NS: u64 = 10_000_000_000;

static OPEN: Mutex<Vec<Bypass>> = Mutex::new(Vec::new());
/// Until then, a call that went round its wrapper may still be under way.
static IN_DOUBT_UNTIL: AtomicU64 = AtomicU64::new(0);

/// Lets later calls of this function go round its wrapper, if that `is_allowed` while no other
/// thread can [`close_all`].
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

/// Whether the calling thread, which is in no call that we know of, is in one that went round.
pub fn is_in_bypassed_call(time: u64) -> bool {
    // With `AMD_DIRECT_DISPATCH=0` a thread of HIP's submits all work, and never within a call.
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
