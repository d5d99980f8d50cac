//! Programs that call the stand-in for CUDA as real ones call the driver, some with a profiler of
//! their own. `tests/hardware` has the same checks for a real GPU.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use wavetap_virtual_node::test_tool;

use crate::cuda::{recorder, stand_in, with_headers};
use crate::harness::*;

struct Client {
    host: PathBuf,
    library: PathBuf,
    second_cupti: PathBuf,
}

impl Client {
    fn build(version: u32) -> Option<Self> {
        let (host, driver) = stand_in(version)?;
        let nccl = source("nccl.c", any_rocm()?).shared_library();
        let client = with_headers("cuda_client.cpp", version)?.link_file(&driver).link_file(nccl);
        let second_cupti = source("second_cupti.c", any_rocm()?).link_file(driver).shared_library();
        Some(Self { host, library: client.shared_library(), second_cupti })
    }

    fn arguments<'a>(&'a self, scenario: &'a str) -> [&'a str; 4] {
        [self.library.to_str().unwrap(), "client", scenario, self.second_cupti.to_str().unwrap()]
    }

    fn alone(&self, scenario: &str) -> String {
        let output = Command::new(&self.host).args(self.arguments(scenario)).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    fn record(&self, options: &[&str], scenario: &str) -> Recording {
        let recording =
            recorder().options(options).program(&self.host, &self.arguments(scenario)).run();
        assert!(recording.output.status.success());
        recording
    }
}

fn clients() -> impl Iterator<Item = Client> {
    [12, 13].into_iter().filter_map(Client::build)
}

/// Some columns of a table, in the order of the rows' correlation ids.
fn rows<const N: usize>(
    recording: &Recording,
    table: &str,
    columns: [&str; N],
) -> Vec<[String; N]> {
    let mut rows = recording.table(table);
    rows.sort_by_key(|row| (number(row, "correlation"), number(row, "start_ns")));
    rows.iter().map(|row| columns.map(|column| row[column].clone())).collect()
}

#[test]
fn cupti_is_started_only_for_a_capture_and_graphs_survive_its_end() {
    for client in clients() {
        let recording = client.record(&["--paused"], "captures");
        assert_eq!(recording.stdout(), "000");
        assert_eq!((recording.kernels(), recording.problems()), (vec![("in_graph", 2)], vec![]));
        let calls = rows(&recording, "dispatches", ["correlation"]);
        assert_ne!(calls[0], calls[1]);
        let allocated = recording.table("samples").into_iter().map(|row| number(&row, "value"));
        assert_eq!(allocated.max(), Some(1401));
    }
}

#[test]
fn a_profiler_that_keeps_its_subscription_misses_nothing_and_recording_comes_back() {
    for client in clients() {
        let alone = client.alone("pytorch");
        assert_eq!(alone, "0 inside at 42; inside at 42;");
        let paused = client.record(&["--paused"], "pytorch");
        assert_eq!(paused.stdout(), alone);
        assert!(!paused.problems().contains(&"other_profiler"));

        let recording = client.record(&[], "pytorch");
        assert_eq!(recording.stdout(), alone);
        assert_eq!(recording.kernels(), [("after", 1), ("before", 1), ("between", 1)]);
        assert_eq!(recording.problems(), ["other_profiler"]);
        recording.assert_finding("other_profiler", &["profiler of its own", "missed nothing"]);
        assert_eq!(recording.table("pauses").len(), 2);
    }
}

#[test]
fn a_profiler_with_a_second_copy_of_cupti_is_given_the_one_that_works() {
    for client in clients() {
        assert_eq!(client.record(&["--paused"], "proton").stdout(), client.alone("proton"));
        let recording = client.record(&[], "proton");
        assert!(recording.stdout().starts_with("inside at"));
        assert_eq!(recording.kernels(), [("after", 1), ("before", 1)]);
        assert_eq!(recording.problems(), ["other_profiler"]);
    }
}

#[test]
fn kernels_of_one_name_keep_their_own_code_object_and_local_memory() {
    for client in clients() {
        let recording = client.record(&["--paused"], "namesakes");
        let kernels =
            |graph| [["twin", "0", graph], ["twin #2", "4096", graph], ["twin #2", "4096", graph]];
        let mut seen = rows(&recording, "dispatches", ["kernel", "scratch_bytes", "graph"]);
        seen[3..].sort();
        assert_eq!(seen, [kernels("false"), kernels("true")].concat());
        let code = rows(&recording, "dispatches", ["code_object"]);
        assert!(code[0] != code[1] && code[1] == code[2]);
    }
}

#[test]
fn waits_have_their_stream_and_event_and_copies_their_kind_of_memory() {
    for client in clients() {
        let recording = client.record(&[], "waits");
        assert_eq!(rows(&recording, "dispatches", ["stream", "duration_ns"]), [["23", "1000"]]);
        let expected = [
            ["cudaLaunchKernel", "", ""],
            ["cuEventRecord", "23", "153"],
            ["cuStreamWaitEvent", "39", "153"],
            ["cuStreamSynchronize", "39", ""],
        ];
        assert_eq!(rows(&recording, "calls", ["name", "stream", "event"])[..4], expected);
        assert_eq!(rows(&recording, "transfers", ["pageable"]), [["true"], ["false"], [""]]);
    }
}

#[test]
fn calls_of_nccl_are_tied_to_their_kernels_in_a_graph_too_and_a_kernel_without_one_is_noted() {
    for client in clients() {
        let recording = client.record(&["--paused"], "collectives");
        let collectives = recording.report["job"]["collectives"].as_array().unwrap();
        let tied = collectives
            .iter()
            .filter(|it| it["operation"] == "all_reduce" && it["total_ns"].is_u64());
        let mut bytes: Vec<_> = tied.map(|it| it["bytes"].as_u64().unwrap()).collect();
        bytes.sort_unstable();
        assert_eq!(bytes, [80, 800, 800]);
        recording.assert_finding("collectives_untied", &["1 kernel"]);
    }
}

#[test]
fn an_nccl_without_symbols_tells_of_its_calls_through_the_plugin_unless_the_user_has_one() {
    let Some(client) = Client::build(13) else { return };
    let recording = client.record(&["--paused"], "static-nccl");
    let collectives = recording.report["job"]["collectives"].as_array().unwrap().iter();
    let tied = collectives.filter(|it| it["total_ns"].is_u64());
    let mut seen: Vec<_> =
        tied.map(|it| (it["bytes"].as_u64().unwrap(), it["operation"].as_str().unwrap())).collect();
    seen.sort_unstable();
    assert_eq!(
        seen,
        [(4, "all_reduce"), (160, "all_gather"), (1600, "all_to_all"), (4000, "send")]
    );

    let own = recorder()
        .env("NCCL_PROFILER_PLUGIN", "own")
        .program("printenv", &["NCCL_PROFILER_PLUGIN"]);
    assert_eq!(own.run().stdout(), "own");
}

#[test]
fn launches_keep_their_names_in_a_storm() {
    let Some(client) = Client::build(13) else { return };
    let recording = client.record(&[], "storm");
    let launches: u64 = recording.stdout().parse().unwrap();
    assert_eq!(recording.kernels(), [("tiny", launches + 1)]);
    let count =
        |name| &recording.list("calls").iter().find(|it| it["name"] == name).unwrap()["count"];
    assert_eq!([count("cudaLaunchKernel"), count("cuLaunchKernel")], [&json!(launches), &json!(1)]);
}

#[test]
fn a_graphs_kernels_belong_to_the_operators_that_captured_them_while_paused() {
    let (Some(python), Some(client)) = (test_tool("pytorch/bin/python"), Client::build(13)) else {
        return;
    };
    let script = "import ctypes, sys, torch
cuda, library = ctypes.CDLL(sys.argv[1]), torch.library.Library('test', 'DEF')
cuda.launch.restype = None
library.define('scale(Tensor x) -> ()')
library.impl('scale', lambda x: cuda.launch(b'scale'), 'CPU')
cuda.start(), cuda.begin_capture(), torch.ops.test.scale(torch.ones(4, 8)), cuda.end_capture()
cuda.cuProfilerStart(), cuda.replay(), cuda.replay()";
    let arguments = ["-c", script, client.library.to_str().unwrap()];
    let recording = recorder().options(&["--torch", "--paused"]).program(python, &arguments).run();
    assert_eq!(
        rows(&recording, "dispatches", ["operator", "shapes"]),
        [["test::scale", "[[4, 8]]"]; 2]
    );
}
