//! How a call ends.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::ffi::c_string;

/// The result of a call. Later versions may add more values.
pub type Status = i32;

/// Success.
pub const WAVETAP_OK: Status = 0;
/// A null pointer, an index out of range, a struct without its size, or the like.
pub const WAVETAP_INVALID_ARGUMENT: Status = 1;
/// No GPU, counter or set has that name or number.
pub const WAVETAP_NOT_FOUND: Status = 2;
/// The name or number matches several GPUs.
pub const WAVETAP_AMBIGUOUS: Status = 3;
/// A mask, a container or a cgroup keeps the GPU out of that numbering.
pub const WAVETAP_HIDDEN: Status = 4;
/// The answer cannot be determined from what is known of the machine.
pub const WAVETAP_UNKNOWN: Status = 5;
/// The request does not apply to this GPU, such as the CUDA number of an AMD GPU.
pub const WAVETAP_NOT_APPLICABLE: Status = 6;
/// A file is missing, or is not in the expected format.
pub const WAVETAP_UNREADABLE: Status = 7;
/// The counters need more passes than allowed, or one counter needs more slots than a pass has.
pub const WAVETAP_DOES_NOT_FIT: Status = 8;
/// A count that the value needs was not given.
pub const WAVETAP_NOT_MEASURED: Status = 9;
/// The formula divides by zero, as for the hit rate of a cache that had no requests.
pub const WAVETAP_UNDEFINED: Status = 10;
/// The program has not started the runtime that the call needs.
pub const WAVETAP_NO_RUNTIME: Status = 11;
/// A bug in wavetap.
pub const WAVETAP_INTERNAL_ERROR: Status = 12;
/// The set is already running or is not running, or another set is counting on that GPU.
pub const WAVETAP_WRONG_STATE: Status = 13;
/// The GPU's runtime or aqlprofile is missing or too old, or refused the request.
pub const WAVETAP_UNAVAILABLE: Status = 14;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub status: Status,
    message: String,
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    pub fn new(status: Status, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    /// Stores the message as the thread's last error, and returns the status.
    pub fn report(&self) -> Status {
        // A thread that is ending, as in an `atexit` handler, has nowhere to keep it.
        let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&self.message)));
        self.status
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(WAVETAP_INVALID_ARGUMENT, message)
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function. No panic leaves it, and none is printed.
pub(crate) fn guard(body: impl FnOnce() -> Outcome) -> Status {
    // The library has its own copy of `std`, so a Rust host program keeps its panic hook.
    static SILENCE: Once = Once::new();
    if !cfg!(test) {
        SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));
    }
    let outcome = panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no cause was given");
        Err(Failure::new(WAVETAP_INTERNAL_ERROR, format!("a bug in wavetap: {cause}")))
    });
    let Err(failure) = outcome else { return WAVETAP_OK };
    failure.report()
}

/// The version of the library, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// A short description of a status. Never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_status_text(status: Status) -> *const c_char {
    let text = match status {
        WAVETAP_OK => c"ok",
        WAVETAP_INVALID_ARGUMENT => c"invalid argument",
        WAVETAP_NOT_FOUND => c"not found",
        WAVETAP_AMBIGUOUS => c"ambiguous",
        WAVETAP_HIDDEN => c"hidden",
        WAVETAP_UNKNOWN => c"unknown",
        WAVETAP_NOT_APPLICABLE => c"not applicable",
        WAVETAP_UNREADABLE => c"unreadable",
        WAVETAP_DOES_NOT_FIT => c"does not fit",
        WAVETAP_NOT_MEASURED => c"not measured",
        WAVETAP_UNDEFINED => c"undefined",
        WAVETAP_NO_RUNTIME => c"no runtime",
        WAVETAP_INTERNAL_ERROR => c"internal error",
        WAVETAP_WRONG_STATE => c"wrong state",
        WAVETAP_UNAVAILABLE => c"unavailable",
        _ => c"no such status",
    };
    text.as_ptr()
}

/// The message of this thread's last failed call. Never NULL, and valid until the thread's next
/// failure.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guard(|| panic!("index {}", 7)), WAVETAP_INTERNAL_ERROR);
        assert_eq!(LAST_ERROR.take().to_str(), Ok("a bug in wavetap: index 7"));
    }
}
