//! What a log says of its process.

use std::{env, fs};

use crate::Settings;
use crate::log::Process;
use crate::system::{HostClock, now};
use wavetap_wire::secrets::masked_command;

/// Only these variables are kept, since others hold secrets.
const KEPT_VARIABLES: &[&str] = &[
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "GPU_DEVICE_ORDINAL",
    "HSA_OVERRIDE_GFX_VERSION",
    "HSA_XNACK",
    "AMD_DIRECT_DISPATCH",
    "GPU_MAX_HW_QUEUES",
    "CUDA_LAUNCH_BLOCKING",
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK",
    "PMI_SIZE",
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_NTASKS",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",
];

pub fn describe(settings: &Settings, clock: HostClock) -> Process {
    let HostClock { host, boot, unix_offset } = clock;
    let arguments = fs::read("/proc/self/cmdline").unwrap_or_default();
    let kept =
        KEPT_VARIABLES.iter().filter_map(|name| Some(format!("{name}={}", env::var(name).ok()?)));
    Process {
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        host,
        boot,
        unix_offset,
        run: settings.run.clone(),
        command: masked_command(
            String::from_utf8_lossy(&arguments).trim_end_matches('\0').split('\0'),
        ),
        environment: kept.collect::<Vec<_>>().join("\n"),
        time: now(),
        window_start: settings.window.start,
        window_end: settings.window.end,
    }
}
