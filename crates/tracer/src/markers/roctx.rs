//! roctx, which is two libraries with the same five functions. The newer can also pause a profiler.

use std::cell::Cell;
use std::ffi::c_char;

use super::Domain::Roctx;
use crate::interpose::{Invocation, Object, wrap};
use crate::system;

thread_local! {
    /// Set during a call, in case one library passes it on to the other.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

pub fn attach(library: &Object) {
    library.redirect(|name, original| {
        let record: fn(&Invocation, usize) = match name {
            "roctxMarkA" => |call, _| super::mark(text(call)),
            "roctxRangePushA" => |call, _| _ = super::push(Roctx, text(call)),
            "roctxRangePop" => |_, _| _ = super::pop(Roctx),
            "roctxRangeStartA" => |call, id| _ = super::start(Roctx, text(call), Some(id as u64)),
            "roctxRangeStop" => |call, _| super::stop(Roctx, call.word(0) as u64),
            // The whole process is paused, whichever thread is named, as rocprofv3 does it.
            "roctxProfilerPause" => |_, _| super::set_recording(false),
            "roctxProfilerResume" => |_, _| super::set_recording(true),
            _ => return None,
        };
        wrap(name, original, move |call| {
            let is_nested = INSIDE.replace(true);
            let result = call.pass_on();
            INSIDE.set(is_nested);
            if !is_nested {
                record(call, result);
            }
            result
        })
    });
}

fn text(call: &Invocation) -> String {
    // SAFETY: the functions that have a text take it first, as null or a C string.
    unsafe { system::text(call.word(0) as *const c_char) }.unwrap_or_default()
}
