//! What a recording says of how work depends on other work, and where it comes from.

use std::collections::BTreeMap;

use serde_json::json;
use wavetap_virtual_node::{Arch, Node, Rocm};

use crate::cluster::*;
use crate::harness::*;

#[test]
fn waits_and_event_records_name_their_stream_and_event() {
    for rocm in Rocm::under_test() {
        let recording = Recorder::on(&two_gpus()).scenario(rocm, &["waits"]);
        let mut calls = recording.table("calls");
        calls.sort_by_key(|call| number(call, "start_ns"));
        calls.retain(|call| !call["name"].contains("Create"));
        let calls =
            calls.iter().map(|it| format!("{} {}/{}", it["name"], it["stream"], it["event"]));
        let expected = [
            "hipLaunchKernel 1/",
            "hipEventRecord 1/1",
            "hipStreamWaitEvent 2/1",
            "hipLaunchKernel 2/",
            "hipEventRecord 2/2",
            "hipEventSynchronize /2",
            "hipStreamSynchronize 1/",
            "hipEventDestroy /2",
            "hipEventRecord 0/3",
        ];
        assert_eq!(calls.collect::<Vec<_>>(), expected);
        let kernels = recording
            .table("dispatches")
            .into_iter()
            .map(|it| (it["kernel"].clone(), number(&it, "stream")));
        assert_eq!(
            kernels.collect::<BTreeMap<_, _>>(),
            [("first()".into(), 1), ("second()".into(), 2)].into()
        );
    }
}

#[test]
fn a_copy_says_whether_its_host_memory_is_pageable() {
    for rocm in Rocm::under_test() {
        let copies =
            Recorder::on(&two_gpus()).scenario(rocm, &["host-memories"]).table("transfers");
        let copies = copies.iter().filter(|it| it["kind"] == "host_to_device");
        let pageable: BTreeMap<_, _> =
            copies.map(|it| (number(it, "bytes") >> 20, &*it["pageable"])).collect();
        assert_eq!(pageable, [(1, "true"), (2, "true"), (3, "false"), (4, "false")].into());
    }
}

#[test]
fn calls_that_only_pass_hips_dispatch_table_are_recorded() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let program = source("dispatch_table.cpp", rocm).link("amdhip64").link("rocprofiler-register");
    let recording = Recorder::on(&two_gpus()).program(program.executable(), &[]).run();
    assert!(recording.output.status.success() && recording.problems().is_empty());
    let calls: Vec<_> = recording.table("calls").into_iter().map(|it| it["name"].clone()).collect();
    assert_eq!(
        calls,
        ["hipMalloc", "hipStreamCreate", "hipMemsetD2D8Async", "hipStreamSynchronize"]
    );
    let fill = recording.table("transfers").into_iter().find(|it| it["bytes"] == "300").unwrap();
    assert_eq!([&*fill["kind"], &*fill["stream"]], ["fill", "1"]);
}

fn two_ranks(options: &[&str], name: &str) -> Option<Recording> {
    let (program, node) =
        (with_rccl("replays.hip")?.executable(), Node::with_gpus([Arch::Gfx90a; 2]));
    let record = [&RECORD[..4], options, &["--"]].concat();
    let recording =
        Cluster::new(&node, &program).record(&[&record, &mpirun("2"), &["./job", name]]);
    let codes = recording.each("findings", "code");
    assert!(
        recording.problems().is_empty() && !codes.to_string().contains("collectives_"),
        "{codes}"
    );
    Some(recording)
}

/// The operation, how many were matched between the ranks, and their bytes.
fn operations(recording: &Recording) -> serde_json::Value {
    let all = recording.report["job"]["operations"].as_array().unwrap().iter();
    all.map(|it| {
        (it["operation"].as_str().unwrap().to_owned(), json!([it["matched"], it["bytes"]]))
    })
    .collect()
}

#[test]
fn collectives_that_were_captured_while_paused_count_once_for_each_replay() {
    let Some(recording) = two_ranks(&["--paused"], "graph") else { return };
    assert_eq!(operations(&recording), json!({"all_reduce": [6, 3 * (4000 + 8000)]}));
}

#[test]
fn collectives_that_a_thread_of_rccls_launches_are_tied_to_their_calls() {
    let Some(recording) = two_ranks(&[], "nonblocking") else { return };
    assert_eq!(operations(&recording), json!({"all_reduce": [1, 4000], "all_to_all": [1, 24000]}));
}
