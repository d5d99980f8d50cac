//! The symbols of the shared library. They do not keep their names in unit tests.

#![allow(non_snake_case, missing_docs, clippy::missing_safety_doc, reason = "others' interfaces")]

pub(crate) mod libraries;

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use crate::markers::nvtx;
use crate::{amd, interpose, library, lifecycle, nvidia, system};

#[cfg_attr(not(test), used, unsafe(link_section = ".init_array"))]
pub static CONSTRUCTOR: extern "C" fn() = lifecycle::loaded;

/// From ROCm 5.4, this makes the HSA runtime take a loaded library for a tool, also if it is not
/// in `HSA_TOOLS_LIB`. The number only counts then: a listed tool keeps its place in the list.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub static HSA_AMD_TOOL_PRIORITY: u32 = 1000;

macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[allow(unused_unsafe)]
        pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: callers keep the contract that the symbol has in its own interface.
            unsafe { $body }
        }
    )*};
}

exports! {
    // The HSA runtime's interface for tools.
    fn OnLoad(table: *const c_void) -> bool { amd::attach(table) }
    fn OnUnload() { amd::detach() }

    // The entry points that CUDA_INJECTION64_PATH and NVTX_INJECTION64_PATH lead to.
    fn InitializeInjection() -> c_int { nvidia::attach(); 1 }
    fn InitializeInjectionNvtx2(get_table: nvtx::GetExportTable) -> c_int { nvtx::attach(get_table).into() }

    // The start-up code of every shared library calls this, if anyone defines it. The library and
    // those that came with it are then bound, and its constructors have yet to run.
    fn __gmon_start__() { libraries::find() }

    // Functions of the C library, which a preloaded tracer stands in front of.
    fn dladdr(address: *const c_void, info: *mut libc::Dl_info) -> c_int { describe(address, info) }
    fn _exit(status: c_int) -> ! { lifecycle::exiting_at_once(); system::exit_now(status) }
    fn _Exit(status: c_int) -> ! { _exit(status) }
}

/// A program that asks where a wrapped function is, to find its ROCm, must not be sent to us.
unsafe fn describe(address: *const c_void, info: *mut libc::Dl_info) -> c_int {
    type Dladdr = unsafe extern "C" fn(*const c_void, *mut libc::Dl_info) -> c_int;
    static DLADDR: OnceLock<Option<Dladdr>> = OnceLock::new();
    // SAFETY: the function's own type, and the caller's place for the answer.
    unsafe {
        // Not in `get_or_init`: the lookup waits for a thread that is loading, which may come here.
        let known = DLADDR.get().copied().unwrap_or_else(|| library::shadowed(c"dladdr"));
        let Some(dladdr) = *DLADDR.get_or_init(|| known) else { return 0 };
        let Some((name, original)) = interpose::wrapped_by(address.addr()) else {
            return dladdr(address, info);
        };
        let is_found = dladdr(original as *const c_void, info);
        ((*info).dli_sname, (*info).dli_saddr) = (name.as_ptr(), address.cast_mut());
        is_found
    }
}
