//! The variables that bring the tracer into a program and all its descendants.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use wavetap_wire::Settings;

use crate::nccl_plugin;

pub fn traced(program: &[OsString], tracer: &Path, settings: &Settings) -> Command {
    let mut command = Command::new(program.first().cloned().unwrap_or_default());
    command
        .env(Settings::VARIABLE, settings.encode())
        // The user's own libraries stay ahead of ours.
        .env("LD_PRELOAD", appended("LD_PRELOAD", ":", crate::tracer_file::preload_of(tracer)))
        .env("HSA_TOOLS_LIB", appended("HSA_TOOLS_LIB", " ", tracer))
        // AMD's builds skip HSA_TOOLS_LIB when the process has a rocprofiler-sdk tool, as PyTorch does.
        .env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1")
        .env("CUDA_INJECTION64_PATH", tracer)
        .env("NVTX_INJECTION64_PATH", tracer)
        // AddressSanitizer would refuse to start with a library ahead of its own.
        .env("ASAN_OPTIONS", appended("ASAN_OPTIONS", ":", "verify_asan_link_order=0"));
    if nccl_plugin::is_free() {
        command.env(nccl_plugin::VARIABLE, tracer);
    }
    crate::launcher::add_arguments(&mut command, program.get(1..).unwrap_or_default());
    command
}

fn appended(variable: &str, separator: &str, item: impl AsRef<OsStr>) -> OsString {
    let earlier = env::var_os(variable).filter(|list| !list.is_empty());
    let items: Vec<_> = earlier.into_iter().chain([item.as_ref().to_owned()]).collect();
    items.join(separator.as_ref())
}
