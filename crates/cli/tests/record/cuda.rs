//! The CUDA side, against a stand-in that is compiled with the headers of CUPTI 12 and 13.
//! `tests/hardware/record_on_nvidia.py` checks it on a real GPU.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use wavetap_virtual_node::{Build, test_tool};

use crate::harness::*;
use crate::server::{BY_GRID, grids};

pub const SECOND_GPU: &str = "0001:3f:03.0";

/// For each CUPTI, the program and the arguments that come before a scenario's name.
pub fn stand_ins() -> Vec<(PathBuf, PathBuf)> {
    [12, 13].into_iter().filter_map(stand_in).collect()
}

pub fn stand_in(version: u32) -> Option<(PathBuf, PathBuf)> {
    let cupti = with_headers("cupti.cpp", version)?.shared_library();
    Some((
        source("load_privately.c", any_rocm()?).executable(),
        source("cuda.c", any_rocm()?).link_file(cupti).shared_library(),
    ))
}

pub fn with_headers(name: &str, version: u32) -> Option<Build> {
    let headers = test_tool(format!("cuda-{version}/targets/x86_64-linux/include"))?;
    Some(source(name, any_rocm()?).flag(format!("-isystem{}", headers.display())))
}

/// With no virtual node, so that the stand-in's GPUs are the only ones on a machine without any.
pub fn recorder() -> Recorder {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(*WAVETAP);
    command.current_dir(&folder).args(["record", "-o", "profile"]);
    Recorder { command, folder }
}

/// A folder for `LD_LIBRARY_PATH`, with which wavetap finds the stand-in's GPUs before a run.
pub fn nvml() -> Option<TempDir> {
    let (folder, library) = (tempfile::tempdir().unwrap(), source("nvml.c", any_rocm()?));
    symlink(library.shared_library(), folder.path().join("libnvidia-ml.so.1")).unwrap();
    Some(folder)
}

fn recordings(scenario: &str) -> impl Iterator<Item = Recording> {
    stand_ins().into_iter().map(move |(host, driver)| {
        recorder().program(host, &[driver.to_str().unwrap(), "scenario", scenario]).run()
    })
}

#[test]
fn kernels_and_transfers_land_on_the_gpu_of_their_context() {
    for recording in recordings("work") {
        assert_eq!(recording.problems(), [""; 0]);
        let dispatches = recording.table("dispatches");
        let second = dispatches.iter().find(|row| row["kernel"] == "second()").unwrap();
        let names = ["pci", "uuid", "arch", "cuda", "identity"].map(|column| &second[column][..]);
        assert_eq!(
            names,
            [SECOND_GPU, "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1", "sm_86", "1", "exact"]
        );
        let columns = [
            "duration_ns",
            "stream",
            "grid_x",
            "grid_y",
            "grid_z",
            "workgroup_y",
            "lds_bytes",
            "scratch_bytes",
            "vgprs",
        ];
        assert_eq!(
            columns.map(|column| number(second, column)),
            [2000, 7, 128, 6, 2, 2, 1280, 16, 40]
        );

        let transfers = recording.table("transfers");
        let seen: Vec<_> = transfers
            .iter()
            .map(|row| ["kind", "bytes", "graph", "pci"].map(|column| &row[column][..]))
            .collect();
        let expected = [
            ["device_to_host", "100", "false"],
            ["peer_to_peer", "200", "false"],
            ["fill", "300", "true"],
        ];
        assert_eq!(seen, expected.map(|[kind, bytes, graph]| [kind, bytes, graph, SECOND_GPU]));
        assert!(
            transfers[1]["source_gpu"].ends_with(SECOND_GPU)
                && transfers[1]["destination_gpu"].ends_with("40:03.0")
        );
    }
}

#[test]
fn refusals_faults_and_missing_kernels_name_their_gpu() {
    let cases = [
        ("refused", "launch_refused", "launch of second()"),
        (
            "fault",
            "gpu_fault",
            "CUDA_ERROR_ILLEGAL_ADDRESS. The kernel was one of third(); second()",
        ),
        ("unreported", "kernels_missing", "1 launch"),
    ];
    for (scenario, code, words) in cases {
        for recording in recordings(scenario) {
            recording.assert_finding(code, &[SECOND_GPU, words]);
            assert_eq!(recording.kernels(), [("first()", 1)]);
        }
    }
}

#[test]
fn blocking_launches_single_out_the_kernel_at_fault() {
    for (host, driver) in stand_ins() {
        let arguments = [driver.to_str().unwrap(), "scenario", "fault"];
        let recording = recorder().env("CUDA_LAUNCH_BLOCKING", "1").program(host, &arguments).run();
        recording.assert_finding("gpu_fault", &["The kernel was second()."]);
    }
}

#[test]
fn another_subscriber_is_a_finding() {
    for (recording, name) in recordings("taken").zip([",", " (Nsight Systems),"]) {
        assert!(recording.output.status.success());
        recording
            .assert_finding("other_profiler", &[&format!("another profiler uses CUPTI{name}")]);
    }
}

#[test]
fn a_log_that_cannot_be_stored_stays_and_is_read() {
    for (host, driver) in stand_ins() {
        // A file where the store needs a folder fails as a full disk would.
        let script = r#""$0" "$1" scenario many; rm -rf profile/staging; touch profile/staging"#;
        let recording = recorder()
            .program("sh", &["-c", script, host.to_str().unwrap(), driver.to_str().unwrap()])
            .run();
        assert!(recording.output.status.success());
        assert_eq!(recording.kernels(), [("first()", 1), ("second()", 20_000)]);
        assert_eq!(recording.each("processes", "cut_short"), json!([false]));
        recording.assert_finding("cut_short", &["wavetap itself"]);
    }
}

#[test]
fn the_programs_own_start_and_stop_are_honoured() {
    for (host, driver) in stand_ins() {
        let arguments = [driver.to_str().unwrap(), "scenario", "pauses"];
        let recording = recorder().options(&["--paused"]).program(host, &arguments).run();
        assert_eq!(recording.problems(), [""; 0]);
        assert_eq!(grids(&recording.report_with(BY_GRID)), [2 * 32, 4 * 32]);
    }
}

#[test]
fn allocations_count_for_the_gpu_that_has_the_memory() {
    for recording in recordings("memory") {
        let samples = recording.table("samples");
        let mut seen: Vec<_> = samples.iter().collect();
        seen.sort_by_key(|row| number(row, "start_ns"));
        let seen = seen.iter().map(|row| (row["gpu"].ends_with(SECOND_GPU), number(row, "value")));
        assert_eq!(Vec::from_iter(seen), [(true, 1000), (false, 200), (true, 0), (false, 0)]);
    }
}

#[test]
fn nvmls_sensors_join_by_address_and_not_by_index() {
    let (Some(nvml), Some((host, driver))) = (nvml(), stand_ins().pop()) else { return };
    let recorder =
        recorder().env("LD_LIBRARY_PATH", nvml.path()).options(&["--sensor-period", "5ms"]);
    let recording = recorder.program(host, &[driver.to_str().unwrap(), "scenario", "linger"]).run();
    let power = recording.table("samples").into_iter().filter(|row| row["quantity"] == "power_w");
    let power = power.map(|row| (row["gpu"].ends_with(SECOND_GPU), number(&row, "value")));
    assert_eq!(BTreeSet::from_iter(power), [(false, 100), (true, 200)].into());
    recording.assert_finding("throttled", &[SECOND_GPU, "power limit"]);
    assert_eq!(recording.list("findings").iter().filter(|it| it["code"] == "throttled").count(), 1);
}
