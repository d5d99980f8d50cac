//! The symbols of the shared library. They do not keep their names in unit tests.

#![allow(non_snake_case, clippy::missing_safety_doc, reason = "others' interfaces")]

pub(crate) mod libraries;

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::markers::{self, Domain, nvtx};
use crate::{amd, interpose, lifecycle, nvidia};

#[cfg_attr(not(test), used, unsafe(link_section = ".init_array"))]
pub static CONSTRUCTOR: extern "C" fn() = lifecycle::loaded;

/// From ROCm 5.4, this symbol makes the HSA runtime treat a loaded library as a tool, even if it is
/// not in `HSA_TOOLS_LIB`. The priority applies only in that case: a listed tool keeps its position
/// in the list.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub static HSA_AMD_TOOL_PRIORITY: u32 = 1000;

/// What NCCL looks for in the library that NCCL_PROFILER_PLUGIN names.
#[cfg_attr(not(test), unsafe(export_name = "ncclProfiler_v5"))]
pub static NCCL_PLUGIN: wavetap_gpu_sys::nccl_profiler::Plugin = crate::collectives::plugin::PLUGIN;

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

    // What the Python module calls.
    fn wavetap_set_recording(is_wanted: c_int) { markers::set_recording(is_wanted != 0) }
    fn wavetap_push_range(name: *const c_char) {
        markers::push(Domain::Python, CStr::from_ptr(name).to_string_lossy().into_owned());
    }
    fn wavetap_pop_range() { markers::pop(Domain::Python); }

    // What `preload.c` passes on.
    fn wavetap_library_loaded() { libraries::find() }
    fn wavetap_exiting() { lifecycle::exiting_at_once() }
    fn wavetap_wrapped_function(address: usize, name: &mut *const c_char) -> usize {
        let Some((own_name, original)) = interpose::wrapped_by(address) else { return 0 };
        *name = own_name.as_ptr();
        original
    }
}
