//! GPU work is checked against its launch and its neighbours, in every format.

use serde_json::json;

use crate::folder::{Folder, Report, START};
use crate::torch::{call, kernel, steps, trace};

/// rocprofv3's tables, from rows of correlation id, start and end in microseconds.
fn tables(calls: &[(&str, u64, u64)], kernels: &[(u64, u64, u64)]) -> Report {
    let at = |microseconds: u64| START + 1000 * microseconds;
    let mut api =
        "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n"
            .to_owned();
    for (name, id, start) in calls {
        api += &format!("HIP_RUNTIME_API,{name},7,7,{id},{},{}\n", at(*start), at(start + 4));
    }
    let mut work =
        "Agent_Id,Queue_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n".to_owned();
    for (id, start, end) in kernels {
        work += &format!("2,1,k{id},{id},{},{}\n", at(*start), at(*end));
    }
    Folder::with("7_hip_api_trace.csv", api).and("7_kernel_trace.csv", work).report(&["."])
}

const LAUNCH: &str = "hipLaunchKernel";
const GRAPH: &str = "hipGraphLaunch";

#[test]
fn a_launch_without_work_is_found_among_the_kernels_of_graphs() {
    let graph = [(1, 10, 20), (1, 20, 30), (1, 30, 40)];
    assert!(tables(&[(GRAPH, 1, 0)], &graph).problems().is_empty());
    let report = tables(&[(GRAPH, 1, 0), (GRAPH, 2, 50)], &graph);
    assert!(report.message("kernels_missing").contains("1 of 2 graph launches has no GPU work"));
    let report = tables(&[(GRAPH, 1, 0), (LAUNCH, 2, 50)], &graph);
    assert!(report.message("kernels_missing").contains("1 launch of process 7 has no kernel"));
}

#[test]
fn a_launch_that_waits_behind_a_graph_when_recording_ends_is_no_loss() {
    let report = tables(&[(GRAPH, 1, 0), (LAUNCH, 2, 15)], &[(1, 10, 20), (1, 20, 30)]);
    assert!(report.problems().is_empty() && report.message("queued_at_end").contains("1 launch"));
}

#[test]
fn kernels_with_ids_of_their_own_may_be_those_of_a_graph() {
    let report = tables(&[(GRAPH, 1, 0), (GRAPH, 4, 50)], &[(2, 10, 20), (3, 20, 30), (5, 60, 70)]);
    assert!(report.problems().is_empty());
}

#[test]
fn a_kernel_before_its_launch_is_moved_only_where_there_is_room() {
    let calls = [(LAUNCH, 1, 90_000), (LAUNCH, 2, 90_100)];
    let moved = tables(&calls, &[(1, 10, 60), (2, 90_110, 90_160)]);
    assert_eq!((moved.totals(), moved.total("recorded_ns")), ((2, Some(100_000)), 160_000));
    assert!(moved.message("impossible_start").contains("k1 starts 90.0 ms before its launch"));

    let kept = tables(&calls, &[(1, 10, 510), (2, 90_110, 90_160)]);
    assert_eq!(
        (kept.total("recorded_ns"), kept.problems()),
        (90_150_000, vec!["impossible_start"])
    );
    assert!(tables(&calls, &[(1, 89_500, 89_550), (2, 90_110, 90_160)]).problems().is_empty());
}

#[test]
fn a_copy_long_before_its_call_is_moved_too() {
    let mut copy = kernel("Memcpy HtoD (Pageable -> Device)", 0, 1, (1_000_000, 50));
    copy["cat"] = "gpu_memcpy".into();
    let events = [call("cudaMemcpyAsync", 7, 1, 9_000_000), copy];
    let report = Folder::with("t.json", trace(None, &events)).report(&["."]);
    assert_eq!(
        (report.total("recorded_ns"), report.problems()),
        (50_000, vec!["impossible_start"])
    );
}

#[test]
fn a_stretched_kernel_is_cut_wherever_its_file_lists_it() {
    let (stretched, later) = ((1, 0, 2_000_000), [(2, 100, 180), (3, 200, 280)]);
    for kernels in [[stretched, later[0], later[1]], [later[0], later[1], stretched]] {
        let report = tables(&[], &kernels);
        assert_eq!(report.totals(), (3, Some(260_000)));
        assert!(report.message("impossible_overlap").contains("k1 ends 2.00 s after"));
    }
}

#[test]
fn a_kernel_is_not_cut_on_weak_evidence() {
    // One kernel within it, and two that were launched before it: then its start is wrong.
    for kernels in
        [&[(1, 0, 9000), (2, 100, 180)][..], &[(3, 0, 9000), (1, 100, 140), (2, 200, 240)]]
    {
        let report = tables(&[], kernels);
        assert_eq!(
            (report.totals().1, report.problems()),
            (Some(9_080_000), vec!["impossible_overlap"])
        );
    }
    let mut events = steps(7, 0, 1000, 5);
    events[1] = kernel("ncclDevKernel_AllReduce", 0, 1000, (1010, 5000));
    assert_eq!(
        Folder::with("t.json", trace(None, &events)).report(&["."]).totals().1,
        Some(5_320_000)
    );
}

#[test]
fn a_stretched_kernel_is_cut_at_the_edge_of_what_is_held_back() {
    for stretched in [4095, 4096, 8190, 8191, 8192] {
        let kernel =
            |id: u64| (id + 1, id * 100, id * 100 + if id == stretched { 5_000_000 } else { 80 });
        let report = tables(&[], &Vec::from_iter((0..9000).map(kernel)));
        assert_eq!(report.totals(), (9000, Some(9000 * 80_000 + 20_000)), "{stretched}");
        assert_eq!(report.problems(), ["impossible_overlap"], "{stretched}");
    }
}

#[test]
fn copies_are_known_by_their_names_and_kernels_by_their_grids() {
    let rows = "Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp,Grid_Size_X\n\
                2,MEMORY_COPY_HOST_TO_DEVICE,10,19,0\n2,CopyDeviceToHost,20,24,\n2,FillBuffer,30,31,64\n";
    let report = Folder::with("t.csv", rows).report(&["."]);
    assert_eq!(report.totals(), (1, Some(1)));
    assert_eq!(report.transfers(), [("device_to_host", 4), ("host_to_device", 9)]);
}

#[test]
fn a_copy_within_host_memory_is_no_work_of_an_nvidia_gpu() {
    let mut wait = kernel("Memcpy HtoH (Pinned -> Pageable)", 0, 2, (2000, 15_000));
    wait["cat"] = "gpu_memcpy".into();
    let events = [steps(7, 0, 1000, 1), vec![wait]].concat();
    let report = Folder::with("t.json", trace(None, &events)).report(&["."]);
    assert_eq!((report.transfers(), report.total("work_span_ns")), (vec![], 80_000));
    assert!(report.message("host_copies").contains("15.0 ms"));
}

#[test]
fn the_warnings_of_pytorchs_profiler_are_passed_on() {
    let log = json!(["Exceeded max GPU buffer count (33 > 33) - terminating tracing"]);
    let text = trace(None, &steps(7, 0, 1000, 1));
    let text = format!(r#"{}, "WARNING": {log}, "ERROR": ["Odd"]}}"#, &text[..text.len() - 1]);
    let report = Folder::with("t.json", text).report(&["."]);
    assert!(report.message("records_dropped").contains("terminating tracing"));
    assert!(report.message("tool_warning").ends_with("Odd"));
}
