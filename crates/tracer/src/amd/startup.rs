//! Making sure that the HSA runtime loads the tracer, and saying so when it does not.

use std::env;
use std::ffi::OsString;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::hsa::{SUCCESS, Status};
use crate::interpose::{Object, wrap};
use crate::{library, lifecycle};

/// Whether a runtime has called `OnLoad`, or has been seen to start without doing so.
static ACCOUNTED_FOR: AtomicBool = AtomicBool::new(false);

const BYPASSED: &str = "The HSA runtime started without loading the tracer, so no work on AMD GPUs \
                        is recorded. Another profiler has probably taken its place: run without it.";

pub fn note_offer() {
    ACCOUNTED_FOR.store(true, Release);
}

pub fn attach(runtime: &Object) {
    runtime.redirect(|name, original| {
        (name == "hsa_init").then_some(())?;
        wrap(name, original, |call| start_runtime(|| call.pass_on() as Status) as usize)
    });
}

fn start_runtime(init: impl FnOnce() -> Status) -> Status {
    let Some(session) = lifecycle::session() else { return init() };
    session.guard(restore_tool_list);
    let status = init();
    if status != SUCCESS {
        let message = format!(
            "The HSA runtime could not start (status {status:#x}). \
             `wavetap devices --explain` shows which GPUs it can open."
        );
        session.notice("runtime_failed", message);
    } else if !ACCOUNTED_FOR.swap(true, std::sync::atomic::Ordering::AcqRel) {
        session.notice("other_profiler", BYPASSED);
    }
    status
}

/// Frameworks overwrite `HSA_TOOLS_LIB` with their own tool before they start the runtime.
fn restore_tool_list() {
    let mut tools = env::var_os("HSA_TOOLS_LIB").unwrap_or_default();
    let Some(own_path) = library::own_path().map(OsString::from) else { return };
    if !tools.to_string_lossy().contains(&*own_path.to_string_lossy()) {
        if !tools.is_empty() {
            tools.push(" ");
        }
        tools.push(own_path);
        // SAFETY: no less so than the program's own `setenv`, which made this necessary.
        unsafe { env::set_var("HSA_TOOLS_LIB", tools) };
    }
}

/// At exit, in case `hsa_init` could not be wrapped.
pub fn report_if_bypassed() {
    if !ACCOUNTED_FOR.load(Acquire)
        && library::loaded_paths("libhsa-runtime64").next().is_some()
        && lifecycle::has_open("/dev/kfd")
        && let Some(session) = lifecycle::session()
    {
        session.notice("other_profiler", BYPASSED);
    }
}
