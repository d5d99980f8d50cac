//! What is recorded of each kernel, copy and call.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use serde_json::json;
use wavetap_virtual_node::{Arch, Gpu, Node, Rocm};

use crate::harness::*;

#[test]
fn a_kernel_has_its_stream_grid_resources_and_call() {
    for rocm in Rocm::under_test() {
        let node = Node::builder()
            .gpu(Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_millis(40)))
            .build();
        let recording = Recorder::on(&node).scenario(rocm, &["details"]);
        assert_eq!(recording.problems(), [""; 0]);
        assert_eq!(recording.stdout(), "40", "the program's own timing of a kernel");
        recording.assert_matches(&node);

        let (dispatches, calls) = (recording.table("dispatches"), recording.table("calls"));
        let call_of = |row: &CsvRecord| {
            calls.iter().find(|call| call["correlation"] == row["correlation"]).unwrap()
        };
        let tied: Vec<_> = dispatches
            .iter()
            .map(|row| (&row["kernel"][..], &row["stream"][..], &call_of(row)["name"][..]))
            .collect();
        let expected = [
            ("first()", "0", "hipLaunchKernel"),
            ("hungry(float*, int)", "1", "hipLaunchKernel"),
            ("second()", "2", "hipExtLaunchKernel"),
        ];
        assert_eq!(tied, expected);
        let columns = [
            "grid_x",
            "grid_y",
            "grid_z",
            "workgroup_x",
            "workgroup_y",
            "lds_bytes",
            "vgprs",
            "agprs",
            "sgprs",
        ];
        // The source names v37 and s40, and registers are given out in blocks of 4 and 16.
        assert_eq!(
            columns.map(|column| number(&dispatches[1], column)),
            [128, 6, 2, 32, 2, 256 + 1024, 40, 0, 48]
        );
    }
}

#[test]
fn each_copy_and_fill_counts_once_with_its_size_and_direction() {
    for rocm in Rocm::under_test() {
        let node = two_gpus();
        let recording = Recorder::on(&node).scenario(rocm, &["transfers"]);
        assert_eq!((recording.stdout(), recording.problems()), ("7", vec![]));
        assert_eq!(
            recording.report["totals"]["dispatches"], 0,
            "HIP's copy kernels are not the program's"
        );

        let transfers = recording.table("transfers");
        let mut sizes: Vec<_> =
            transfers.iter().map(|row| (number(row, "bytes"), &row["kind"][..])).collect();
        sizes.sort_unstable();
        let expected = [
            (4000, "fill"),
            (512 << 10, "peer_to_peer"),
            (1 << 20, "device_to_device"),
            (2 << 20, "device_to_host"),
            (4 << 20, "host_to_device"),
        ];
        assert_eq!(sizes, expected);
        let peer = transfers.iter().find(|row| row["kind"] == "peer_to_peer").unwrap();
        assert_eq!(
            json!([peer["source_gpu"], peer["destination_gpu"]]),
            recording.each("gpus", "gpu")
        );
    }
}

#[test]
fn ten_replays_of_a_graph_on_two_streams_are_a_thousand_kernels() {
    for rocm in Rocm::under_test() {
        let node = Node::with_gpus([Arch::Gfx90a]);
        let recording = Recorder::on(&node).scenario(rocm, &["graph"]);
        assert_eq!(
            (recording.kernels(), recording.problems()),
            (vec![("first()", 500), ("second()", 500)], vec![])
        );
        assert_eq!(recording.report["totals"]["graph_launches"], 10);
        recording.assert_matches(&node);

        let dispatches = recording.table("dispatches");
        let distinct = |column: &str| {
            dispatches.iter().map(|row| row[column].clone()).collect::<BTreeSet<_>>().len()
        };
        let queues_that_ran: BTreeSet<_> =
            node.ledger().iter().map(|kernel| kernel.queue_id).collect();
        assert_eq!((distinct("correlation"), distinct("queue")), (10, queues_that_ran.len()));
    }
}

/// The launches come faster than the GPU runs them, so the queue fills and the runtime hands
/// packets over late, on another thread.
#[test]
fn kernels_stay_tied_to_their_calls_when_threads_share_a_full_queue() {
    for rocm in Rocm::under_test() {
        let node = Node::with_gpus([Arch::Gfx90a]);
        let recording =
            Recorder::on(&node).env("ROC_AQL_QUEUE_SIZE", "64").scenario(rocm, &["threads"]);
        assert_eq!((recording.kernels(), recording.problems()), (vec![("first()", 8000)], vec![]));

        let calls = recording.table("calls");
        let threads: HashMap<_, _> =
            calls.iter().map(|call| (&call["correlation"], &call["thread"])).collect();
        let dispatches = recording.table("dispatches");
        let pairs: BTreeSet<_> =
            dispatches.iter().map(|row| (threads[&row["correlation"]], &row["grid_x"])).collect();
        assert_eq!(pairs.len(), 4, "each thread has a grid of its own");
    }
}

#[test]
fn completions_reach_the_program_while_the_runtimes_handler_thread_is_busy() {
    for rocm in Rocm::under_test() {
        let recording = Recorder::on(&two_gpus()).scenario(rocm, &["blocked-handlers"]);
        assert_eq!((recording.stdout(), recording.problems()), ("in time", vec![]));
    }
}

#[test]
fn kernels_that_a_thread_of_hips_submits_are_counted_all_the_same() {
    for rocm in Rocm::under_test() {
        let recording =
            Recorder::on(&two_gpus()).env("AMD_DIRECT_DISPATCH", "0").scenario(rocm, &["details"]);
        assert_eq!(
            (&recording.report["totals"]["dispatches"], recording.problems()),
            (&json!(3), vec![])
        );
    }
}

#[test]
fn a_program_that_brings_its_own_rocm_is_recorded() {
    for rocm in Rocm::under_test() {
        let library = source("scenarios.hip", rocm).shared_library();
        let host = source("load_privately.c", rocm).executable();
        let node = two_gpus();
        let recording = Recorder::on(&node)
            .env("START_IN_CONSTRUCTOR", "1")
            .program(host, &[library.to_str().unwrap(), "scenario", "every"])
            .run();
        assert!(
            recording.stdout().contains(".log"),
            "the tracer's thread must not wait for the loader"
        );
        assert_eq!(
            (&recording.report["totals"]["launches"], recording.problems()),
            (&json!(2), vec![])
        );
        recording.assert_matches(&node);
    }
}

#[test]
fn a_program_without_hip_is_recorded_and_keeps_its_own_timing() {
    for rocm in Rocm::under_test() {
        let node = two_gpus();
        let program = source("plain_hsa.cpp", rocm).link("hsa-runtime64").executable();
        let recording = Recorder::on(&node).program(program, &[]).run();
        assert_eq!((recording.stdout(), recording.problems()), ("1 1", vec![]));
        assert_eq!(recording.each("transfers", "bytes"), json!([8192]));
        recording.assert_matches(&node);
    }
}

#[test]
fn a_program_may_get_several_queues_ahead_of_its_gpu() {
    // Only the latest runtime hands packets over in batches.
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let gpu = Gpu::builder(Arch::Gfx90a).kernel_duration(std::time::Duration::from_micros(100));
    let node = Node::builder().gpu(gpu).without_ledger().build();
    let recording = Recorder::on(&node).scenario(rocm, &["every", "60000"]);
    assert!(recording.output.status.success() && recording.problems().is_empty());
    assert_eq!(recording.kernels(), [("first()", 60_000)]);
}
