//! rocprof's flags, and recording through rocprofv3.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::json;
use wavetap_virtual_node::{Node, Rocm, shared_data};

use crate::harness::*;

#[test]
fn hsa_calls_are_recorded_without_hip_or_when_asked_for() {
    for rocm in Rocm::under_test() {
        let hsa_calls = |recording: &Recording| {
            let calls = recording
                .list("calls")
                .iter()
                .map(|call| (call["name"].as_str().unwrap(), &call["count"]));
            calls
                .filter(|(name, _)| name.starts_with("hsa_"))
                .map(|(name, count)| (name.to_owned(), count.clone()))
                .collect::<serde_json::Map<_, _>>()
        };
        let node = two_gpus();
        let program = source("plain_hsa.cpp", rocm).link("hsa-runtime64").executable();
        let recording = Recorder::on(&node).program(&program, &[]).run();
        assert_eq!((recording.stdout(), recording.problems()), ("1 1", vec![]));
        let counts = hsa_calls(&recording);
        let names = [
            "hsa_queue_create",
            "hsa_amd_memory_lock",
            "hsa_amd_memory_async_copy",
            "hsa_shut_down",
        ];
        assert_eq!(json!(names.map(|name| &counts[name])), json!([1, 2, 1, 1]));

        let with_hip = Recorder::on(&node).options(&["--sys-trace"]).scenario(rocm, &["transfers"]);
        assert_eq!(
            (with_hip.stdout(), with_hip.problems(), with_hip.list("transfers").len()),
            ("7", vec![], 5)
        );
        assert!(hsa_calls(&with_hip).contains_key("hsa_amd_memory_pool_allocate"));

        let without = Recorder::on(&node)
            .options(&["--hip-trace", "--kernel-trace"])
            .scenario(rocm, &["transfers"]);
        assert!(hsa_calls(&without).is_empty());
    }
}

#[test]
fn stats_prints_the_report_and_d_names_the_folder() {
    let Some(rocm) = any_rocm() else { return };
    let (node, folder) = (two_gpus(), tempfile::tempdir().unwrap());
    for (options, profile) in
        [(&["-d", "one"][..], "one"), (&["-d", "two", "-o", "name"], "two/name")]
    {
        let mut command = node.command(*WAVETAP);
        let output = command
            .current_dir(&folder)
            .args(["record", "--stats"])
            .args(options)
            .arg(scenarios(rocm))
            .arg("blocks")
            .output()
            .unwrap();
        let report =
            Command::new(*WAVETAP).current_dir(&folder).args(["report", profile]).output().unwrap();
        assert!(
            output.status.success() && String::from_utf8_lossy(&output.stdout).contains("first()")
        );
        assert_eq!(output.stdout, report.stdout);
    }
}

pub fn with_stand_in(node: &Node) -> Recorder {
    let programs = Path::new("tests/record/programs").canonicalize().unwrap();
    Recorder::on(node).env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()))
}

/// One kernel on the agent with logical node 3, which is the second GPU of `two_gpus`.
fn small_output(node: &Node) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let bus = u32::from_str_radix(&node.gpus()[1].pci[5..7], 16).unwrap();
    let agents = format!(
        "Node_Id,Logical_Node_Id,Agent_Type,Cpu_Cores_Count,Simd_Count,Location_Id,Domain,Name\n0,0,CPU,8,0,0,0,x\n3,3,GPU,0,480,{},0,gfx908\n",
        bus << 8
    );
    let kernels = "Kind,Agent_Id,Queue_Id,Kernel_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n\
                   KERNEL_DISPATCH,Agent 3,1,1,replayed,1,100,350\n";
    fs::write(folder.path().join("7_agent_info.csv"), agents).unwrap();
    fs::write(folder.path().join("7_kernel_trace.csv"), kernels).unwrap();
    folder
}

#[test]
fn what_rocprofv3_writes_becomes_a_profile_with_this_machines_uuids() {
    let node = two_gpus();
    let replay = small_output(&node);
    let options = ["--backend", "rocprofv3", "--hsa-trace", "--delay", "2", "--duration", "500ms"];
    let recording = with_stand_in(&node)
        .env("REPLAY", replay.path())
        .options(&options)
        .program("sh", &["-c", "echo ran; exit 4"])
        .run();

    assert_eq!((recording.stdout(), recording.output.status.code()), ("ran", Some(4)));
    assert_eq!((recording.kernels(), recording.problems()), (vec![("replayed", 1)], vec![]));
    assert_eq!(recording.each("gpus", "uuid"), json!([node.gpus()[1].uuid]));
    let arguments =
        fs::read_to_string(recording.folder.path().join("rocprofv3-arguments")).unwrap();
    assert!(
        arguments
            .contains("--hsa-trace --collection-period 2000:500:1 --collection-period-unit msec")
    );
    assert!(!recording.folder.path().join("profile/logs").exists());
}

#[test]
fn real_output_of_rocprofv3_is_stored_whole() {
    let Some(replay) = shared_data("data/profiles/rocprofv3-csv/sys-trace-with-pftrace") else {
        return;
    };
    let recording = with_stand_in(&two_gpus())
        .env("REPLAY", replay)
        .options(&["--backend", "rocprofv3"])
        .program("true", &[])
        .run();
    assert_eq!(recording.report["totals"]["kernel_ns"], 4_513_902);
    assert!(!recording.list("calls").is_empty() && !recording.list("transfers").is_empty());
}

#[test]
fn a_rocprofv3_that_writes_nothing_is_a_finding() {
    let recording =
        with_stand_in(&two_gpus()).options(&["--backend", "rocprofv3"]).program("true", &[]).run();
    recording.assert_finding("nothing_recorded", &["rocprofv3 wrote nothing"]);
}

#[test]
fn placeholders_are_expanded_and_other_formats_are_exported() {
    let (Some(rocm), node, folder) = (any_rocm(), two_gpus(), tempfile::tempdir().unwrap()) else {
        return;
    };
    let record = |options: &str| {
        let mut command = node.command(env!("CARGO_BIN_EXE_wavetap"));
        command.current_dir(&folder).env("STEP", "7").arg("record").args(options.split(' '));
        let command = command.arg("--").arg(scenarios(rocm)).args(["every", "3"]);
        let child = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
        (child.id(), String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap())
    };
    let (pid, said) = record(
        "--rccl-trace --scratch-memory-trace --output-format csv pftrace -d %hostname% -o %q{STEP}_%p_%pid%_%rank%_50%",
    );
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let file = |ending| folder.path().join(format!("{}/7_{pid}_{pid}_0_50%{ending}", host.trim()));
    assert!(
        said.contains("wavetap kernels") && file("").is_dir() && file(".pftrace").is_file(),
        "{said}"
    );
    assert_eq!(fs::read_to_string(file(".csv")).unwrap().lines().count(), 7);

    fs::write(folder.path().join("run.json"), "mine").unwrap();
    assert!(record("--output-format json -o run").1.contains("run.json exists, and was kept"));
    assert!(record("-o %q{UNSET_NAME}").1.contains("UNSET_NAME, which is not set"));
    assert!(record("--output-format otf2").1.contains("--output-format pftrace"));
}
