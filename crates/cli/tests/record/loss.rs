//! Still running, failed or dropped: the profile says which.

use std::time::Duration;

use serde_json::json;
use wavetap_virtual_node::{Arch, Fault, Gpu, GpuBuilder, Node, Rocm};

use crate::harness::*;

fn with_first(first: impl FnOnce(GpuBuilder) -> GpuBuilder) -> Node {
    Node::builder().gpu(first(Gpu::builder(Arch::Gfx90a))).gpu(Arch::Gfx908).build()
}

#[test]
fn a_program_that_waits_for_one_gpu_shows_both() {
    for rocm in Rocm::under_test() {
        // Longer than HIP takes to set the second GPU up.
        let node = with_first(|gpu| gpu.kernel_duration(Duration::from_secs(6)));
        let recording = Recorder::on(&node).scenario(rocm, &["early-exit"]);
        assert_eq!(
            (recording.each("gpus", "dispatches"), recording.problems()),
            (json!([1, 1]), vec![])
        );
        recording.assert_finding("running_at_exit", &["1 launch", &node.gpus()[0].pci]);
    }
}

#[test]
fn a_kernel_that_never_ends_is_unfinished_on_its_gpu() {
    for rocm in Rocm::under_test() {
        let node = with_first(GpuBuilder::kernels_never_finish);
        let recording =
            Recorder::on(&node).options(&["--exit-timeout", "200ms"]).scenario(rocm, &["hang"]);
        assert!(recording.output.status.success());
        assert_eq!(recording.problems(), ["unfinished"]);
        recording.assert_finding(
            "unfinished",
            &["1 launch unfinished", &node.gpus()[0].pci, "first()", "--exit-timeout"],
        );
        assert_eq!(recording.each("gpus", "unfinished"), json!([1, 0]));
        assert_eq!(recording.list("gpus")[0]["busy_ns"], json!(null));
    }
}

#[test]
fn a_refused_launch_is_named_and_the_program_still_gets_its_error() {
    for rocm in Rocm::under_test() {
        let node = two_gpus();
        let recording = Recorder::on(&node).scenario(rocm, &["refused"]);
        let unrecorded = node.command(scenarios(rocm)).arg("refused").output().unwrap();
        assert_eq!(recording.output.stdout, unrecorded.stdout);
        assert_eq!(
            (recording.kernels(), recording.problems()),
            (vec![("second()", 1)], vec!["launch_refused"])
        );
        recording.assert_finding(
            "launch_refused",
            &["1 launch of first()", &node.gpus()[1].pci, recording.stdout()],
        );
    }
}

#[test]
fn a_launch_with_no_code_for_its_gpu_is_warned_of_and_then_named() {
    // With or without wavetap, HIP 5.2 aborts and 7.2 crashes.
    for rocm in Rocm::under_test().into_iter().filter(|rocm| *rocm == Rocm::V6_3_3) {
        let node = two_gpus();
        let program = source("scenarios.hip", rocm).archs([Arch::Gfx90a]).executable();
        let recording = Recorder::on(&node).program(program, &["early-exit"]).run();
        assert!(String::from_utf8_lossy(&recording.output.stderr).contains("--gpu gfx90a"));
        assert_eq!(recording.each("gpus", "dispatches"), json!([1, 0]));
        recording.assert_finding("launch_refused", &["second()", &node.gpus()[1].pci]);
    }
}

#[test]
fn a_fault_is_named_with_its_gpu_and_kernel() {
    let faults = [
        (Fault::Memory { address: 0xdead_0000 }, "0xdead0000"),
        (Fault::IllegalInstruction, "ILLEGAL_INSTRUCTION"),
    ];
    for rocm in Rocm::under_test() {
        for (fault, words) in faults {
            let node = Node::builder()
                .gpu(Arch::Gfx90a)
                .gpu(Gpu::builder(Arch::Gfx908).fault_on_dispatch(2, fault))
                .build();
            let recording = Recorder::on(&node).scenario(rocm, &["fault"]);
            recording.assert_finding(
                "gpu_fault",
                &[&node.gpus()[1].pci, words, "The kernel was second()."],
            );
            assert_eq!(recording.kernels(), [("first()", 1)]);
        }
    }
}

#[test]
fn a_launch_from_an_exit_handler_is_waited_for_too() {
    for rocm in Rocm::under_test() {
        let node = with_first(|gpu| gpu.kernel_duration(Duration::from_millis(100)));
        let recording = Recorder::on(&node).scenario(rocm, &["in-exit-handler"]);
        assert_eq!(
            (recording.kernels(), recording.problems()),
            (vec![("first()", 1), ("second()", 1)], vec![])
        );
    }
}

#[test]
fn quick_exit_waits_too_and_no_exit_waits_for_what_other_threads_launch_later() {
    for rocm in Rocm::under_test() {
        let node = with_first(|gpu| gpu.kernel_duration(Duration::from_millis(100)));
        let quick = Recorder::on(&node).scenario(rocm, &["quick-exit"]);
        assert_eq!((quick.kernels(), quick.problems()), (vec![("first()", 1)], vec![]));

        // Were it waited for, the thread's work would end the program by its alarm.
        let busy =
            Recorder::on(&node).options(&["--exit-timeout", "1h"]).scenario(rocm, &["busy-thread"]);
        assert!(busy.output.status.success());
        assert_eq!(busy.kernels()[0], ("first()", 1));
    }
}

#[test]
fn a_run_that_recorded_nothing_says_why() {
    let Some(rocm) = any_rocm() else { return };
    let node = two_gpus();
    let cases = [
        (Recorder::on(&node).scenario(rocm, &["nothing"]), "launched nothing"),
        (
            Recorder::on(&node).env("ROCR_VISIBLE_DEVICES", "-1").scenario(rocm, &["nothing"]),
            "hides every GPU",
        ),
        (
            Recorder::on(&node).options(&["--delay", "1h"]).scenario(rocm, &["blocks"]),
            "before the --delay",
        ),
        (
            Recorder::on(&node).options(&["--paused"]).program("true", &[]).run(),
            "paused throughout",
        ),
        (
            Recorder::on(&node).program("true", &[]).run(),
            "No process started a ROCm or CUDA runtime",
        ),
        (Recorder::on(&node).program("false", &[]).run(), "exited with status 1"),
    ];
    for (recording, reason) in cases {
        recording.assert_finding("nothing_recorded", &[reason]);
    }
}
