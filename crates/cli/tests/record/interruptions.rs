//! Signals, crashes and a full disk.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tempfile::TempDir;
use wavetap_virtual_node::{Node, Rocm};

use crate::harness::*;

/// Starts a recording of a program that goes on launching, and gives that program's pid too.
fn start_steady(node: &Node, rocm: Rocm) -> (Child, String, TempDir) {
    let Recorder { mut command, folder } =
        Recorder::on(node).program(scenarios(rocm), &["steady", "60000"]);
    let mut recorder = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let pid = BufReader::new(recorder.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    sleep(Duration::from_millis(500));
    (recorder, pid, folder)
}

fn kill(signal: i32, pid: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {pid}")])
            .status()
            .unwrap()
            .success()
    );
}

/// Asserts that the profile is marked, and that it has every kernel that ended before the moment
/// up to which it claims to be complete.
fn assert_cut_short_and_true(recording: &Recording, node: &Node) {
    recording.assert_finding("cut_short", &["complete up to"]);
    let process = &recording.list("processes")[0];
    assert_eq!(process["cut_short"], true);
    let dispatches = recording.table("dispatches");
    let first_start = dispatches.iter().map(|row| number(row, "start_ns")).min().unwrap();
    let first_gap = &recording.report_with(&["--top", "100000"])["idle_gaps"];
    let first_gap = first_gap
        .as_array()
        .unwrap()
        .iter()
        .map(|gap| gap["offset_ns"].as_i64().unwrap())
        .min()
        .unwrap();
    let first_end = dispatches.iter().map(|row| number(row, "end_ns")).min().unwrap();
    let claimed = first_end - first_gap + process["complete_until_ns"].as_i64().unwrap();
    let due = node
        .ledger()
        .iter()
        .filter(|kernel| (kernel.end_ns.unwrap() as i64) < claimed - 20_000_000)
        .count();
    assert!(first_start < claimed && dispatches.len() >= due, "{} of {due}", dispatches.len());
}

#[test]
fn a_signal_ends_the_program_and_then_the_recorder_and_the_profile_opens() {
    let (sigint, sigkill, sigterm) = (2, 9, 15);
    for rocm in Rocm::under_test() {
        for signal in [sigint, sigterm, sigkill] {
            let node = two_gpus();
            let (recorder, program, folder) = start_steady(&node, rocm);
            let killed_at = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64;
            kill(signal, &if signal == sigkill { program } else { recorder.id().to_string() });

            let recording = Recording::read(recorder.wait_with_output().unwrap(), folder);
            assert_eq!(recording.output.status.signal(), Some(signal));
            assert_eq!(recording.each("runs", "signal"), json!([signal]));
            assert_cut_short_and_true(&recording, &node);
            let complete_until =
                recording.list("processes")[0]["complete_until_unix_ns"].as_i64().unwrap();
            assert!(killed_at - complete_until < 1_000_000_000);
        }
    }
}

#[test]
fn a_profile_opens_while_it_is_recorded_and_after_the_recorder_was_killed() {
    let Some(rocm) = any_rocm() else { return };
    let node = two_gpus();
    let (recorder, program, folder) = start_steady(&node, rocm);
    let again = Command::new(*WAVETAP)
        .current_dir(&folder)
        .args(["record", "-fo", "profile", "true"])
        .output()
        .unwrap();
    let running = Recording::read(again, folder);
    kill(9, &format!("{} {program}", recorder.id()));
    assert_eq!(running.output.status.code(), Some(2));
    running.assert_finding("still_recording", &[]);
    running.assert_finding("cut_short", &["still running"]);

    let recording = Recording::read(recorder.wait_with_output().unwrap(), running.folder);
    recording.assert_finding("cut_short", &["wavetap itself"]);
    assert_eq!(recording.each("gpus", "identity"), json!(["exact", "exact"]));
    assert_cut_short_and_true(&recording, &node);
}

#[test]
fn a_crash_passes_through() {
    for rocm in Rocm::under_test() {
        let node = two_gpus();
        let recording = Recorder::on(&node).scenario(rocm, &["crash"]);
        assert_eq!(recording.output.status.signal(), Some(11));
        recording.assert_finding("cut_short", &["SIGSEGV"]);
        assert_cut_short_and_true(&recording, &node);
    }
}

#[test]
fn a_log_that_cannot_grow_stops_the_recording_and_not_the_program() {
    for rocm in Rocm::under_test() {
        // The ledger is a file too, and so has no place under the program's limit.
        let node = Node::builder().gpu(wavetap_virtual_node::Arch::Gfx90a).without_ledger().build();
        let recording = Recorder::on(&node).scenario(rocm, &["fill-disk"]);
        assert_eq!(
            (recording.output.status.code(), recording.stdout().lines().count()),
            (Some(5), 2)
        );
        recording.assert_finding(
            "cut_short",
            &["could not be written", "File too large", "complete up to"],
        );
        assert!(recording.kernels()[0].1 > 0);
    }
}
