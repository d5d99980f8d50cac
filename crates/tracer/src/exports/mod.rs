//! The symbols of the shared library. They do not keep their names in unit tests.

#![allow(non_snake_case, missing_docs, clippy::missing_safety_doc, reason = "others' interfaces")]

pub mod nccl;

use std::ffi::{c_char, c_int, c_void};

use crate::markers::{nvtx, roctx};
use crate::torch::views;
use crate::{amd, lifecycle, nvidia, system};

#[cfg_attr(not(test), used, unsafe(link_section = ".init_array"))]
pub static CONSTRUCTOR: extern "C" fn() = lifecycle::loaded;

/// From ROCm 5.4, this makes the HSA runtime take a loaded library for a tool.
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

    // Functions of other libraries, which a preloaded tracer stands in front of.
    fn hsa_init() -> u32 { amd::start_runtime() }
    fn roctxMarkA(text: *const c_char) { roctx::LINKED.mark(text) }
    fn roctxRangePushA(text: *const c_char) -> c_int { roctx::LINKED.push(text) }
    fn roctxRangePop() -> c_int { roctx::LINKED.pop() }
    fn roctxRangeStartA(text: *const c_char) -> u64 { roctx::LINKED.start(text) }
    fn roctxRangeStop(id: u64) { roctx::LINKED.stop(id) }
    fn roctxProfilerPause(thread: u64) -> c_int { roctx::LINKED.pause(thread) }
    fn roctxProfilerResume(thread: u64) -> c_int { roctx::LINKED.resume(thread) }
    fn rocprofiler_register_library_api_table(
        library: *const c_char, import: usize, version: u32, tables: *const *mut c_void, count: u64, id: usize
    ) -> u32 { roctx::register_tables(library, import, version, tables, count, id) }
    fn _exit(status: c_int) -> ! { lifecycle::exiting_at_once(); system::exit_now(status) }
    fn _Exit(status: c_int) -> ! { _exit(status) }
}

/// `c10::ObservedOperators::isObserved`, of PyTorch.
#[cfg_attr(
    not(test),
    unsafe(export_name = "_ZN3c1017ObservedOperators10isObservedERKNS_12OperatorNameE")
)]
pub unsafe extern "C" fn is_observed(operator: views::OperatorName) -> bool {
    // SAFETY: PyTorch is the only caller.
    unsafe { views::is_observed(operator) }
}
