//! Hardware queues under stress, and in every way that HSA lets a program fill them.

use std::time::Duration;

use wavetap_virtual_node::{Arch, Gpu, Node, Rocm};

use crate::harness::*;

fn quick_gpu() -> Node {
    let gpu = Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_micros(1));
    Node::builder().gpu(gpu).build()
}

/// Every kernel that ran is there, tied to a call of the thread that gave it its grid.
fn assert_stress_is_recorded(
    recorder: Recorder,
    node: &Node,
    rocm: Rocm,
    arguments: &[&str],
) -> Recording {
    println!("ROCm {rocm}: {arguments:?}");
    let recording = recorder.program(source("stress.hip", rocm).executable(), arguments).run();
    assert_eq!((recording.stdout().lines().next(), recording.problems()), (Some("done"), vec![]));
    recording.assert_matches(node);
    let calls = recording.table("calls");
    let threads: std::collections::HashMap<_, _> =
        calls.iter().map(|call| (&call["correlation"], &call["thread"])).collect();
    let pairs: std::collections::BTreeSet<_> = (recording.table("dispatches").iter())
        .map(|kernel| (number(kernel, "grid_x"), threads[&kernel["correlation"]]))
        .collect();
    assert_eq!(pairs.len().to_string(), arguments[1]);
    recording
}

#[test]
fn threads_streams_and_graphs_over_a_small_ring_give_every_kernel() {
    let releases = Rocm::under_test().into_iter().filter(|rocm| *rocm != Rocm::V7_2_4);
    for rocm in releases.chain(Rocm::with_aqlprofile()) {
        for (seed, queues) in [("1", "1"), ("2", "2")] {
            let node = quick_gpu();
            let recorder = Recorder::on(&node)
                .env("ROC_AQL_QUEUE_SIZE", "512")
                .env("GPU_MAX_HW_QUEUES", queues);
            assert_stress_is_recorded(recorder, &node, rocm, &[seed, "4", "200", "150"]);
        }
    }
}

/// Each of the runtime's intercepted queues from ROCm 7.1 to 7.2.4 reads or writes out of bounds
/// when a batch of a graph meets the end of the ring. Here, making one aborts the program.
fn eight_threads_replay_large_graphs(replays: &str) {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let (node, tool) = (quick_gpu(), source("queue_tool.cpp", rocm).shared_library());
    let recorder = Recorder::on(&node).env("HSA_TOOLS_LIB", tool).env("TOOL", "forbids");
    let recording = assert_stress_is_recorded(recorder, &node, rocm, &["0", "8", replays, "1500"]);
    assert_eq!(recording.kernels(), [("replayed()", 8 * 1500 * replays.parse::<u64>().unwrap())]);
}

#[test]
fn graphs_that_go_round_the_ring_need_no_intercepted_queue() {
    eight_threads_replay_large_graphs("6");
}

#[test]
#[ignore = "takes minutes"]
fn graphs_go_round_the_ring_twenty_times_of_twenty() {
    (0..20).for_each(|_| eight_threads_replay_large_graphs("20"));
}

/// How many dispatches have counters.
fn counted(recording: &Recording) -> usize {
    let said = String::from_utf8_lossy(&recording.output.stderr);
    let (_, rest) = said.split_once("with the counters of ").unwrap();
    rest.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn threads_that_share_a_queue_are_all_counted() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let node = quick_gpu();
    let recording = Recorder::on(&node)
        .env("GPU_MAX_HW_QUEUES", "1")
        .env("ROC_AQL_QUEUE_SIZE", "512")
        .options(&["--counters", "SQ_WAVES", "--rotate"])
        .program(source("stress.hip", rocm).executable(), &["3", "3", "60", "20"])
        .run();
    assert_eq!((recording.stdout(), recording.problems()), ("done", vec![]));
    recording.assert_matches(&node);
    assert_eq!(counted(&recording), recording.table("dispatches").len());
}

const WAYS_TO_SUBMIT: [&str; 6] = [
    "reserves-ahead",
    "loads-and-stores",
    "counts-by-itself",
    "swaps",
    "shared",
    "shared-counted-up",
];

fn plain_hsa(recorder: Recorder, rocm: Rocm, name: &str) -> Recording {
    println!("ROCm {rocm}: {name}");
    let recording = recorder
        .program(source("plain_hsa.cpp", rocm).link("hsa-runtime64").executable(), &[name])
        .run();
    assert!(recording.output.status.success());
    recording
}

#[test]
fn every_way_to_submit_gives_each_kernel_its_own_times() {
    for (rocm, name) in
        Rocm::under_test().into_iter().flat_map(|it| WAYS_TO_SUBMIT.map(|name| (it, name)))
    {
        let gpu = Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_micros(300));
        let node = Node::builder().gpu(gpu).build();
        let recording = plain_hsa(Recorder::on(&node), rocm, name);
        assert_eq!((node.ledger().len(), recording.problems()), (100, vec![]));
        recording.assert_matches(&node);
    }
}

#[test]
fn every_way_to_submit_survives_counters() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    for name in WAYS_TO_SUBMIT {
        let node = quick_gpu();
        let recording = plain_hsa(
            Recorder::on(&node).options(&["--counters", "SQ_WAVES", "--rotate"]),
            rocm,
            name,
        );
        recording.assert_matches(&node);
        if name == "counts-by-itself" {
            recording.assert_finding("not_serialised", &["no room"]);
        } else {
            assert_eq!((counted(&recording), recording.problems()), (100, vec![]));
        }
    }
}

#[test]
fn a_copy_that_the_runtime_refuses_leaves_no_trace() {
    let Some(rocm) = any_rocm() else { return };
    let recording = plain_hsa(Recorder::on(&quick_gpu()), rocm, "refused-copy");
    assert_eq!((recording.stdout(), recording.problems()), ("1", vec![]));
    assert_eq!([recording.table("transfers").len(), recording.table("dispatches").len()], [0, 1]);
}

#[test]
fn a_runtime_that_shuts_down_gives_the_last_times_and_finds_no_signal_of_ours() {
    for rocm in Rocm::under_test().into_iter().chain(Rocm::with_aqlprofile()) {
        for name in ["leaves-work-running", "shared"] {
            let (node, program) =
                (quick_gpu(), source("plain_hsa.cpp", rocm).link("hsa-runtime64").executable());
            let recording = plain_hsa(Recorder::on(&node), rocm, name);
            assert_eq!((node.ledger().len(), recording.problems()), (100, vec![]));
            recording.assert_matches(&node);
            let alone = node.command(program).arg(name).output().unwrap();
            assert!(recording.output.stderr.starts_with(&alone.stderr));
        }
    }
}

#[test]
fn a_call_and_its_kernel_are_both_recorded_or_neither_however_recording_is_switched() {
    for rocm in Rocm::under_test() {
        let recording =
            Recorder::on(&quick_gpu()).options(&["--paused"]).scenario(rocm, &["toggled"]);
        let launches =
            recording.table("calls").into_iter().filter(|call| call["kind"] == "launch").count();
        assert_eq!(
            (recording.kernels(), recording.problems()),
            (vec![("first()", launches as u64)], vec![])
        );
    }
}
