//! Each event counts once, for the right process, rank and GPU.

use serde_json::{Value, json};

use crate::folder::{
    Folder, Report, START, agent_info, kernel_trace, kernel_trace_from, totals_of,
};
use crate::torch::{BASE_NS, steps, trace, trace_from};

/// The pid and the rank of each process, sorted.
fn processes(report: &Report) -> Vec<String> {
    let mut all: Vec<_> =
        report.list("processes").iter().map(|it| format!("{} {}", it["pid"], it["rank"])).collect();
    all.sort();
    all
}

fn rank(rank: u32) -> Vec<Value> {
    // More kernels than are kept as samples of a file.
    steps(4100 + rank, rank, 5_000_000 + u64::from(rank) * 7, 300)
}

fn merged(relabel: impl Fn(u32, u64) -> Value) -> String {
    let relabelled = |number| {
        let mut events = rank(number);
        events.iter_mut().for_each(|it| it["pid"] = relabel(number, it["pid"].as_u64().unwrap()));
        events
    };
    json!({"traceEvents": ([relabelled(0), relabelled(1)].concat())}).to_string()
}

#[test]
fn a_merged_trace_counts_once_alone_and_beside_any_of_its_ranks() {
    let mergers: [fn(u32, u64) -> Value; 4] = [
        |rank, pid| format!("[TP{rank:02}] {pid}").into(),
        |rank, pid| format!("[TP00-PP{rank:02}] {pid}").into(),
        |rank, pid| format!("rank {rank}: {pid}").into(),
        |rank, pid| (pid + 100_000_000 * u64::from(rank)).into(),
    ];
    for (merger, number) in mergers.into_iter().zip(0..) {
        let mut folder = Folder::with("all.json", merged(merger));
        for beside in [None, Some(1), Some(0)] {
            if let Some(own) = beside {
                folder = folder.and(&format!("rank{own}.json"), trace(Some(own), &rank(own)));
            }
            let report = folder.report(&["."]);
            assert_eq!(report.totals(), (600, Some(48_000_000)), "{number} beside {beside:?}");
            assert_eq!(processes(&report), ["4100 0", "4101 1"], "{number} beside {beside:?}");
            assert_eq!((report.busy_gpus().len(), report.problems()), (2, vec![]));
        }
    }
}

#[test]
fn traces_that_were_joined_without_a_mark_keep_their_processes() {
    let folder = Folder::with("all.json", merged(|_, pid| pid.into()));
    let report = folder.report(&["."]);
    assert_eq!(
        (processes(&report), report.problems()),
        (vec!["4100 null".to_owned(), "4101 null".to_owned()], vec![])
    );
    let folder =
        folder.and("rank0.json", trace(None, &rank(0))).and("a.json", trace(None, &rank(1)));
    assert_eq!(folder.report(&["."]).totals().0, 600);
}

#[test]
fn the_windows_of_a_process_are_joined_in_any_order_and_from_any_base() {
    let folder = Folder::with("step_10.json", trace(None, &steps(7, 0, 9_000_000, 10)))
        .and("step_5.json", trace(None, &steps(7, 0, 2_000_000, 10)))
        .and(
            "step_90.json",
            trace_from(BASE_NS + 20_000_000_000, None, &steps(7, 0, 2_000_000, 10)),
        );
    let report = folder.report(&["."]);
    assert_eq!((report.totals().0, processes(&report)), (30, vec!["7 null".to_owned()]));
    assert_eq!(
        (report.total("recorded_ns"), report.total("paused_ns")),
        (2_970_000, 19_998_020_000)
    );
    folder.output(&["import", "step_5.json", "step_10.json", "step_90.json", "-o", "stored"]);
    assert_eq!(folder.report(&["stored"]).0["totals"], report.0["totals"]);
}

#[test]
fn runs_that_only_share_a_pid_stay_apart() {
    let run = |start: u64, first_operator: u64| {
        let operator = json!({"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 1, "tid": 1, "ts": start, "dur": 5, "args": {"External id": first_operator}});

        let events = [vec![operator], steps(1, 0, start, 10)].concat();
        // Real traces have the category before the arguments, and `json!` sorts its keys.
        trace(None, &events)
            .replace(r#""args":{"External id""#, r#""about":"cpu_op","args":{"External id""#)
    };
    let count = |second| {
        Folder::with("a.json", run(2_000_000, 1))
            .and("b.json", second)
            .report(&["."])
            .list("processes")
            .len()
    };
    assert_eq!(count(run(9_000_000, 513)), 1);
    assert_eq!(count(run(9_000_000, 1)), 2, "its operators are numbered afresh");
    assert_eq!(count(run(2_000_203, 513)), 2, "it ran at the same time");
}

#[test]
fn a_trace_and_its_imports_count_once() {
    let folder =
        Folder::with("a.json", trace(Some(0), &rank(0))).and("b.json", trace(Some(1), &rank(1)));
    for (output, inputs) in
        [("a", &["a.json"][..]), ("again", &["a.json"]), ("both", &["a.json", "b.json"])]
    {
        folder.output(&[&["import", "-o", output], inputs].concat());
    }
    for (inputs, kernels) in [
        (&["a.json", "a"][..], 300),
        (&["a", "again"], 300),
        (&["a", "both"], 600),
        (&["both", "b.json"], 600),
        (&["a", "a.json", "b.json", "both"], 600),
    ] {
        let report = folder.report(inputs);
        assert_eq!((report.totals().0, report.problems()), (kernels, vec![]), "{inputs:?}");
        assert!(report.message("counted_once").contains("left out"));
    }
    assert_eq!(folder.report(&["a", "b.json"]).totals().0, 600);
}

#[test]
fn a_trace_and_its_export_count_once() {
    let folder = Folder::with("a.json", trace(None, &rank(0)))
        .and("b.json", trace(None, &steps(7, 0, 9_000_000, 5)));
    folder.output(&["export", "a.json", "-o", "a.pftrace"]);
    assert_eq!(folder.report(&["a.json", "a.pftrace"]).totals().0, 300);
    assert_eq!(folder.report(&["b.json", "a.pftrace"]).totals().0, 305);
}

#[test]
fn a_filtered_export_beside_its_source_is_a_finding() {
    let folder = Folder::with("a.json", trace(None, &rank(0)))
        .and("b.json", trace(None, &steps(7, 0, 9_000_000, 50)));
    for part in ["part.pftrace", "part.json"] {
        folder.output(&["export", "a.json", "--to", "1ms", "-o", part]);
        assert_eq!(folder.report(&["a.json", part]).problems(), ["counted_twice"], "{part}");
        assert_eq!(folder.report(&["b.json", part]).problems(), [""; 0], "{part}");
    }
}

#[test]
fn a_table_without_times_and_its_import_count_once() {
    let folder = Folder::with("t.csv", "Agent_Id,Kernel_Name\n2,k\n");
    folder.output(&["import", "t.csv", "-o", "stored"]);
    assert_eq!(folder.report(&["t.csv", "stored"]).totals(), (1, None));
}

#[test]
fn a_copy_of_a_trace_adds_no_process() {
    let text = trace(None, &rank(0));
    let report = Folder::with("a.json", &text).and("b.json", &text).report(&["."]);
    assert_eq!((report.totals().0, processes(&report).len()), (300, 1));
    assert_eq!(report.list("findings").len(), 1, "{}", report.0["findings"]);
}

#[test]
fn two_runs_under_one_name_both_count() {
    let timeline = |start: u64| {
        let arguments = json!({"KernelName": "k", "gpu-id": "2", "BeginNs": start.to_string(), "EndNs": (start + 500).to_string()});
        json!({"traceEvents": [{"ph": "X", "pid": 8, "tid": 0, "args": arguments}]}).to_string()
    };
    let table = crate::folder::rocprof_table(&[2]);
    let kernels = |start| {
        Folder::with("results.csv", &table)
            .and("results.json", timeline(start))
            .report(&["."])
            .totals()
            .0
    };
    assert_eq!([kernels(START), kernels(START + 60_000_000_000)], [1, 2]);
}

#[test]
fn a_kernel_that_was_replayed_counts_once() {
    let replay = kernel_trace_from(START + 5000, &["2"]);
    let table = kernel_trace(&["2"]) + replay.split_once('\n').unwrap().1;
    let report = Folder::with("1_kernel_trace.csv", table).report(&["."]);
    assert_eq!(report.totals(), totals_of(1));
    assert!(report.message("replay_passes").contains("1 replay was left out"));
}

#[test]
fn a_thread_trace_is_on_the_gpu_of_its_dispatch() {
    let decoded =
        "CodeObj,Vaddr,Instruction,Hitcount,Latency,Stall,Idle,Source\n1,256,s_endpgm,1,4,0,0,\n";
    let folder = Folder::with("stats_ui_output_agent_26423_dispatch_2.csv", decoded)
        .and("z_agent_info.csv", agent_info(&[2, 3, 4, 5, 6, 7, 8, 9]));
    assert_eq!(folder.report(&["."]).list("gpus").len(), 1, "it may be any of the eight");
    let folder = folder.and("z_kernel_trace.csv", kernel_trace(&["Agent 2", "Agent 5"]));
    let report = folder.report(&["."]);
    assert_eq!((report.list("gpus").len(), report.list("processes").len()), (8, 1));
    assert!(folder.output(&["isa", "."]).contains("0000:05:00.0"));
}

#[test]
fn pc_samples_are_on_the_gpu_of_their_dispatch_whatever_its_table_is_called() {
    let samples = "Sample_Timestamp,Dispatch_Id,Instruction,Instruction_Comment\n1000,2,s_nop 0,\n";
    let folder = Folder::with("7_pc_sampling_host_trap.csv", samples)
        .and("7_agent_info.csv", agent_info(&[2, 3, 4, 5]))
        .and("kernels.csv", kernel_trace(&["Agent 2", "Agent 5"]));
    assert_eq!(folder.report(&["."]).list("gpus").len(), 4);
    assert!(folder.output(&["isa", "."]).contains("0000:05:00.0"));
}

#[test]
fn a_files_bare_number_is_shown_only_with_its_meaning() {
    let folder = Folder::with("t.json", trace(None, &steps(7, 1, 1000, 1)));
    let text = folder.output(&["report", "t.json"]);
    assert!(text.lines().any(|line| line.trim_end().ends_with("cuda:1")), "{text}");
    let folder = Folder::with("1_kernel_trace.csv", kernel_trace(&["2"]))
        .and("1_agent_info.csv", agent_info(&[8]));
    let text = folder.output(&["report", "."]);
    assert!(text.contains("smi:0 \"2\" in the file"), "{text}");
}
