//! Other profilers in the process, and runtimes that are newer than wavetap.

use wavetap_virtual_node::{Node, Rocm};

use crate::harness::*;

#[test]
fn a_framework_that_overwrites_the_tool_list_is_recorded_all_the_same() {
    for rocm in Rocm::under_test() {
        let recording = Recorder::on(&two_gpus()).scenario(rocm, &["overwrite-tools"]);
        assert_eq!((recording.kernels(), recording.problems()), (vec![("first()", 1)], vec![]));
    }
}

/// Runs three kernels beside `queue_tool.cpp`, which is loaded before the tracer or after it.
fn beside_queue_tool(rocm: Rocm, mode: &str, tools: &str) -> (Node, Recording) {
    let (node, program, tool) =
        (two_gpus(), scenarios(rocm), source("queue_tool.cpp", rocm).shared_library());
    let script = format!(r#"HSA_TOOLS_LIB="{tools}" "$0" three"#);
    let arguments = ["-c", &script, program.to_str().unwrap(), tool.to_str().unwrap()];
    let recording = Recorder::on(&node).env("TOOL", mode).program("sh", &arguments).run();
    assert_eq!((recording.stdout(), recording.kernels()), ("3", vec![("first()", 3)]));
    (node, recording)
}

#[test]
fn a_profiler_that_intercepts_the_queues_sees_every_kernel_and_so_do_we() {
    for rocm in Rocm::under_test() {
        let (node, later) = beside_queue_tool(rocm, "watches", "$HSA_TOOLS_LIB $1");
        assert!(later.problems().is_empty());
        later.assert_matches(&node);
        let (node, earlier) = beside_queue_tool(rocm, "watches", "$1 $HSA_TOOLS_LIB");
        earlier.assert_finding("queues_shared", &["libqueue_tool.so"]);
        earlier.assert_matches(&node);
    }
}

#[test]
fn a_kernel_that_another_profiler_has_taken_our_signal_from_has_no_times() {
    for rocm in Rocm::under_test() {
        let (_, recording) = beside_queue_tool(rocm, "traces", "$HSA_TOOLS_LIB $1");
        let untimed =
            recording.table("dispatches").into_iter().filter(|it| it["end_ns"].is_empty());
        assert_eq!(untimed.map(|it| number(&it, "grid_x")).collect::<Vec<_>>(), [2]);
        recording.assert_finding("queues_shared", &["missed nothing"]);
    }
}

#[test]
fn a_profiler_that_takes_hips_callback_gets_its_calls_and_we_keep_ours() {
    // HIP 5.2 has another interface.
    for rocm in Rocm::under_test().into_iter().filter(|rocm| *rocm != Rocm::V5_2_3) {
        for (options, recorded) in [(&[][..], 30), (&["--paused"], 0)] {
            for from in ["0", "10"] {
                let recording =
                    Recorder::on(&two_gpus()).options(options).scenario(rocm, &["callback", from]);
                assert_eq!(recording.stdout(), "10");
                let launches =
                    recording.table("calls").into_iter().filter(|it| it["kind"] == "launch");
                assert_eq!([launches.count(), recording.table("dispatches").len()], [recorded; 2]);
                assert!(recorded == 0 || recording.problems().is_empty());
            }
        }
    }
}

#[test]
fn amds_builds_are_told_to_load_the_tracer_and_one_that_does_not_is_a_finding() {
    let Some(rocm) = any_rocm() else { return };
    let runtime = source("hsa-runtime64.c", rocm).shared_library();
    let host = source("load_privately.c", rocm).executable();
    let recording =
        Recorder::on(&two_gpus()).program(host, &[runtime.to_str().unwrap(), "start"]).run();
    assert!(recording.output.status.success());
    recording.assert_finding("other_profiler", &["started without loading the tracer"]);
}

#[test]
fn an_unknown_table_is_named_and_the_program_runs() {
    for rocm in Rocm::under_test() {
        let (node, newer) = (two_gpus(), source("newer_runtime.cpp", rocm).shared_library());
        let recording = Recorder::on(&node)
            .env("HSA_TOOLS_LIB", newer)
            .env("LAYOUT", "unknown")
            .scenario(rocm, &["details"]);
        assert!(recording.output.status.success() && node.ledger().len() == 3);
        recording.assert_finding("unknown_runtime", &["version 9, 744 bytes"]);
    }
}

#[test]
fn a_queue_that_is_made_from_a_descriptor_is_recorded() {
    // The stand-in extends a table of major version 2.
    for rocm in Rocm::under_test().into_iter().filter(|rocm| *rocm != Rocm::V5_2_3) {
        let (node, newer) = (two_gpus(), source("newer_runtime.cpp", rocm).shared_library());
        let program =
            source("plain_hsa.cpp", rocm).link("hsa-runtime64").link_file(&newer).executable();
        let recording =
            Recorder::on(&node).env("HSA_TOOLS_LIB", newer).program(program, &["descriptor"]).run();
        assert_eq!((recording.kernels().len(), recording.problems()), (1, vec![]));
        recording.assert_matches(&node);
    }
}

#[test]
fn batched_copies_are_recorded_and_a_longer_table_is_noted() {
    for rocm in Rocm::under_test().into_iter().filter(|rocm| *rocm != Rocm::V5_2_3) {
        let newer = source("newer_runtime.cpp", rocm).shared_library();
        let program =
            source("plain_hsa.cpp", rocm).link("hsa-runtime64").link_file(&newer).executable();
        let node = two_gpus();
        let recorder = Recorder::on(&node).env("HSA_TOOLS_LIB", newer).env("LAYOUT", "longer");
        let recording = recorder.program(program, &["batch"]).run();
        let mut copies: Vec<_> = recording
            .table("transfers")
            .iter()
            .map(|it| (number(it, "bytes"), it["kind"].clone()))
            .collect();
        copies.sort();
        assert_eq!(copies, [300, 4096].map(|bytes| (bytes, "host_to_device".to_owned())));
        assert!(recording.problems().is_empty());
        recording.assert_finding("newer_runtime", &["1 of"]);
    }
}
