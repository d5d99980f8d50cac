//! Children: forked, spawned, left behind and out of reach.

use std::fs;
use std::process::Stdio;

use serde_json::json;
use wavetap_virtual_node::{Node, Rocm};

use crate::harness::*;

#[test]
fn four_processes_that_each_say_device_0_are_four_gpus() {
    for rocm in Rocm::under_test() {
        let node = Node::four_mi210().build();
        let recording = Recorder::on(&node).scenario(rocm, &["workers"]);
        assert_eq!(recording.problems(), [""; 0]);
        assert_eq!(recording.each("gpus", "hip"), json!([0, 0, 0, 0]));
        assert_eq!(recording.each("gpus", "dispatches"), json!([1, 1, 1, 1]));
        let working =
            recording.list("processes").iter().filter(|process| process["dispatches"] == 1);
        assert_eq!(working.count(), 4);
        recording.assert_matches(&node);
    }
}

#[test]
fn a_fork_after_the_first_launch_repeats_nothing() {
    for rocm in Rocm::under_test() {
        let recording = Recorder::on(&two_gpus()).scenario(rocm, &["fork-after"]);
        assert_eq!(
            (recording.kernels(), recording.problems()),
            (vec![("first()", 1), ("second()", 1)], vec![])
        );
        assert_eq!(recording.list("processes").len(), 1);
    }
}

#[test]
fn a_child_that_outlives_the_program_is_waited_for() {
    let Some(rocm) = any_rocm() else { return };
    let (node, program) = (two_gpus(), scenarios(rocm));
    let script = r#""$0" steady 3500 >/dev/null 2>&1 & exit 3"#;
    let recording =
        Recorder::on(&node).program("sh", &["-c", script, program.to_str().unwrap()]).run();
    assert_eq!((recording.output.status.code(), recording.problems()), (Some(3), vec![]));
    recording.assert_matches(&node);
}

#[test]
fn a_child_that_starts_its_gpu_work_after_wavetap_has_ended_is_recorded() {
    let Some(rocm) = any_rocm() else { return };
    let (node, program) = (two_gpus(), scenarios(rocm));
    let script = r#"exec 3<&0; (read -r _ <&3; "$0" blocks 77) 2>complaints &"#;
    let Recorder { mut command, folder } =
        Recorder::on(&node).program("sh", &["-c", script, program.to_str().unwrap()]);
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut recorder = piped.spawn().unwrap();
    let go = recorder.stdin.take();
    recorder.wait().unwrap();
    drop(go);

    // Its output ends with the child.
    let recording = Recording::read(recorder.wait_with_output().unwrap(), folder);
    let said = String::from_utf8_lossy(&recording.output.stderr);
    assert!(said.contains("still running") && !said.contains("sudo"), "{said}");
    assert_eq!((recording.kernels(), recording.problems()), (vec![("first()", 1)], vec![]));
    assert_eq!(fs::read_to_string(recording.folder.path().join("complaints")).unwrap(), "");
}

#[test]
fn a_child_that_is_started_without_the_tracer_is_listed() {
    let Some(rocm) = any_rocm() else { return };
    let (node, program) = (two_gpus(), scenarios(rocm));
    let script =
        r#""$0" blocks; LD_PRELOAD=$1 env -u HSA_TOOLS_LIB -u WAVETAP_TRACER "$0" steady 1500"#;
    let arguments =
        ["-c", script, program.to_str().unwrap(), Node::driver_library().to_str().unwrap()];
    let recording = Recorder::on(&node).program("sh", &arguments).run();
    assert_eq!(
        (recording.kernels(), recording.problems()),
        (vec![("first()", 1)], vec!["not_traced"])
    );
    recording
        .assert_finding("not_traced", &[&format!("Process {} (scenarios)", recording.stdout())]);
}

#[test]
fn a_child_that_replaces_the_preload_is_still_recorded() {
    for rocm in Rocm::under_test() {
        let (node, program) = (two_gpus(), scenarios(rocm));
        let preload = format!("LD_PRELOAD={}", Node::driver_library().display());
        let recording = Recorder::on(&node)
            .program("env", &[&preload, program.to_str().unwrap(), "every"])
            .run();
        assert_eq!(recording.problems(), [""; 0]);
        recording.assert_matches(&node);
    }
}
