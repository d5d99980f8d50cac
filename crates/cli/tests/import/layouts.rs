//! What is taken from each kind of table.

use serde_json::json;

use crate::folder::{Folder, START, api_trace, kernel_trace, rocprof_table, totals_of};

const SIZES: &str =
    "kernel stream queue grid_x grid_y workgroup_x lds_bytes scratch_bytes vgprs agprs sgprs";

#[test]
fn a_rocprofv3_run_has_kernels_copies_calls_and_ranges_of_one_process() {
    let calls = [("HIP_RUNTIME_API_EXT", "hipLaunchKernel")];
    let copies = format!(
        "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
         MEMORY_COPY,MEMORY_COPY_HOST_TO_DEVICE,1,Agent 0,Agent 2,5,{START},{0}\n\
         MEMORY_COPY,MEMORY_COPY_DEVICE_TO_DEVICE,1,Agent 2,Agent 3,6,{START},{0}\n",
        START + 7
    );
    let folder = Folder::with("76_kernel_trace.csv", kernel_trace(&["Agent 2"]))
        .and("76_hip_api_trace.csv", api_trace(&calls))
        .and("76_hsa_api_trace.csv", api_trace(&[("HSA_CORE_API", "hsa_init")]))
        .and(
            "76_marker_api_trace.csv",
            api_trace(&[("MARKER_CORE_API", "a \"b\", c"), ("MARKER_CORE_API", "d,\ne")]),
        )
        .and("76_memory_copy_trace.csv", copies);
    assert_eq!(
        folder.rows("dispatches", SIZES),
        ["scale(float*, int) 3 2 1024 8 64 512 16 24 4 32"]
    );
    assert_eq!(
        folder.rows("calls", "name kind correlation"),
        ["hipLaunchKernel launch 1", "hsa_init other 1"]
    );
    assert_eq!(folder.rows("ranges", "name"), ["a \"b\", c", "d,\ne"]);
    assert_eq!(
        folder.rows("transfers", "kind source_gpu destination_gpu"),
        ["host_to_device - agent 2", "peer_to_peer agent 2 agent 3"]
    );
    let report = folder.report(&["."]);
    assert_eq!((report.totals(), report.problems()), (totals_of(1), vec![]));
    assert_eq!(report.list("processes").iter().map(|it| &it["pid"]).collect::<Vec<_>>(), [76]);
}

#[test]
fn a_table_of_many_chunks_keeps_every_row_and_its_line_numbers() {
    const ROWS: u64 = 20_000;
    let text = kernel_trace(&["Agent 2"; ROWS as usize])
        .replace("float*, int", "float*,\r\n int")
        .replace("1\n", "1\r\n");
    let report = Folder::with("trace.csv", text + "broken\n").report(&["."]);
    assert_eq!(report.totals(), totals_of(ROWS));
    assert!(report.message("damaged").contains("1 row was left out, at line 40002"), "{report:?}");
}

#[test]
fn time_counts_from_the_first_event() {
    let folder = Folder::with("trace.csv", kernel_trace(&["2"; 4]));
    assert_eq!(
        folder.report(&[".", "--from", "1ms", "--to", "3ms"]).totals(),
        (2, Some(1004 + 1006))
    );
}

#[test]
fn rocprof_grids_pass_32_bits_and_names_lose_their_suffix() {
    let folder = Folder::with("results.csv", rocprof_table(&[2]));
    assert_eq!(
        folder.rows("dispatches", SIZES),
        ["add(int, int) - 1 4294967040 - 256 1024 8 16 4 32"]
    );
}

#[test]
fn a_counter_table_gives_each_dispatch_once() {
    let mut text = "Correlation_Id,Dispatch_Id,Agent_Id,Process_Id,Grid_Size,Kernel_Name,Counter_Name,Counter_Value\n".to_owned();
    for (dispatch, counter) in [(1, "A"), (2, "A"), (1, "B"), (2, "B"), (2, "C")] {
        text += &format!("{dispatch},{dispatch},1,5,64,_Z4tinyPf,{counter},1.5e+07\n");
    }
    let report = Folder::with("x.csv", text).report(&["."]);
    assert_eq!((report.totals(), report.problems()), ((2, None), vec![]));
    assert_eq!(report.0["kernels"][0]["name"], "tiny(float*)");
}

#[test]
fn rocpd_convert_tells_processes_apart_by_guid() {
    let text = "Guid,Agent_Id,Queue_Id,Kernel_Name,Start_Timestamp,End_Timestamp\na,Agent 2,1,k,10,90000\nb,Agent 2,1,k,20,30\n";
    let report = Folder::with("out_kernel_trace.csv", text).report(&["."]);
    assert_eq!((report.list("processes").len(), report.problems()), (2, vec![]));
}

#[test]
fn rocprofv2_traces_are_one_run() {
    let operations = "Domain,Operation,Kernel_Name,Start_Timestamp,Stop_Timestamp,Correlation_ID\n\n\
        HIP_OPS_DOMAIN,\"KernelExecution\",\"k(int, int) (.kd)\",100,150,1\n\
        HIP_OPS_DOMAIN,\"CopyDeviceToHost\",,160,170,2\nHIP_OPS_DOMAIN,\"Marker\",,180,190,3\n";
    let calls = "Domain,Function,Start_Timestamp,End_Timestamp,Correlation_ID\n\nHIP_API_DOMAIN,\"hipLaunchKernel\",50,60,1\n";
    let markers =
        "Domain,ROCTX_ID,Message,Timestamp\n\nROCTX_DOMAIN,1,\"step\",40\nROCTX_DOMAIN,1,,200\n";
    let folder = Folder::with("hcc_ops_trace_7.csv", operations)
        .and("hip_api_trace_7.csv", calls)
        .and("roctx_trace_7.csv", markers);
    let report = folder.report(&["."]);
    assert_eq!((report.totals(), report.problems()), ((1, Some(50)), vec![]));
    assert_eq!(report.identities(), ["unknown unresolved"]);
    assert_eq!(
        (&report.0["transfers"][0]["kind"], &report.0["ranges"][0]["total_ns"]),
        (&json!("device_to_host"), &json!(160))
    );

    let kernels = "Dispatch_ID,GPU_ID,Queue_ID,PID,Grid_Size,Kernel_Name,Start_Timestamp,End_Timestamp\n0,2,1,7,64,\"k (.kd)\",100,150\n";
    let report = folder.and("results_7.csv", kernels).report(&["."]);
    assert_eq!(
        (report.totals(), report.identities()),
        ((1, Some(50)), vec!["node 2 unresolved".to_owned()])
    );
}

#[test]
fn rocprofv2_marks_among_pushed_ranges_are_a_finding() {
    let problems = |rows: &[&str]| {
        let rows: String = rows.iter().map(|row| format!("ROCTX_DOMAIN,0,{row}\n")).collect();
        let text = format!("Domain,ROCTX_ID,Message,Timestamp\n{rows}");
        Folder::with("roctx_trace_7.csv", text).report(&["."]).problems().join(" ")
    };
    assert_eq!(problems(&["step,40", "inner,50", ",60", ",200"]), "");
    assert_eq!(problems(&["mark,40", "mark,50"]), "");
    assert_eq!(problems(&["step,40", "mark,50", ",200"]), "ranges_ambiguous");
    assert_eq!(problems(&["step,40", ",50", ",200"]), "ranges_ambiguous");
}

#[test]
fn sums_count_only_where_the_events_are_missing() {
    let header = "\"Name\",\"Calls\",\"TotalDurationNs\",\"AverageNs\",\"Percentage\"\n";
    let folder = Folder::with(
        "results.stats.csv",
        format!("{header}add(int, int) [clone .kd],3,900,300,100.0\n"),
    )
    .and("results.hip_stats.csv", format!("{header}hipLaunchKernel,1,40,40,100.0\n"))
    .and("results.copy_stats.csv", format!("{header}CopyHostToDevice,2,60,30,100.0\n"));
    let report = folder.report(&["."]);
    assert_eq!((report.totals(), &report.0["totals"]["launches"]), ((3, Some(900)), &json!(1)));
    let (kernel, gpu) = (&report.0["kernels"][0], &report.0["gpus"][0]);
    assert_eq!(
        [&kernel["name"], &kernel["mean_ns"], &kernel["min_ns"]],
        [&json!("add(int, int)"), &json!(300), &json!(null)]
    );
    assert_eq!([&gpu["busy_ns"], &gpu["transfers"]], [&json!(null), &json!(2)]);
    assert!(
        report.message("totals_only").contains("only sums")
            && folder.rows("dispatches", "kernel").is_empty()
    );
    assert_eq!(folder.report(&[".", "--kernel", "other"]).totals().0, 0);

    let report = folder.and("results.csv", rocprof_table(&[2])).report(&["."]);
    assert_eq!((report.totals(), &report.0["calls"][0]["total_ns"]), ((1, Some(500)), &json!(40)));
}

#[test]
fn renamed_sums_are_known_by_their_names() {
    let sums = |name| {
        format!(
            "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev\n{name},2,10,5,100,4,6,1\n"
        )
    };
    let counts = |name| {
        let report = Folder::with("x.csv", sums(name)).report(&["."]);
        ["kernels", "calls", "transfers"].map(|list| report.list(list).len())
    };
    let names = [
        "hip_scatter",
        "ncclDevKernel_Generic",
        "hipMalloc",
        "MEMORY_COPY_HOST_TO_DEVICE",
        "HIP_API",
    ];
    assert_eq!(names.map(counts), [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]);
}

#[test]
fn both_pages_of_nsight_compute_give_one_launch() {
    let header = r#""ID","Process ID","Process Name","Host Name","Kernel Name","Stream","Block Size","Grid Size","Device","CC""#;
    let launch =
        r#""0","12","app","127.0.0.1","k(int, int)","7","(32, 2, 1)","(10, 3, 1)","1","9.0""#;
    let details = format!(
        "==PROF== Connected to process 12\nthe program's kernel ran\n{header},\"Metric Name\",\"Metric Unit\",\"Metric Value\",\"Rule Name\"\n\
         {launch},\"Duration\",\"usecond\",\"1,276.29\"\n{launch},\"Registers Per Thread\",\"register/thread\",\"16\"\n"
    );
    let folder = Folder::with("app_details.csv", details);
    assert_eq!(folder.rows("dispatches", SIZES), ["k(int, int) 7 - 320 6 32 - - 16 - -"]);
    let report = folder.report(&["."]);
    assert_eq!((report.totals(), report.problems()), ((1, Some(1_276_290)), vec![]));
    assert_eq!(
        [&report.0["gpus"][0]["arch"], &report.0["gpus"][0]["cuda"]],
        [&json!("sm_90"), &json!(1)]
    );

    let raw = format!(
        "{header},gpu__time_duration.sum,device__attribute_pci_domain_id,device__attribute_pci_bus_id,device__attribute_pci_device_id\n\
         ,,,,,,,,,,ms,,,\n{launch},1.276288,0,65,0\n"
    );
    let report = folder.and("app_raw.csv", raw).report(&["."]);
    assert_eq!(
        (report.totals(), report.identities()),
        ((1, Some(1_276_288)), vec!["0000:41:00.0 exact".to_owned()])
    );
}

/// A details page of one launch, with these labels, units and values.
fn details_page(metrics: &[[&str; 3]]) -> Folder {
    let rows = metrics.iter().map(|cells| format!("0,12,k,9.0,\"{}\"\n", cells.join("\",\"")));
    let header = "ID,Process ID,Kernel Name,CC,Metric Name,Metric Unit,Metric Value\n";
    Folder::with("details.csv", header.to_owned() + &rows.collect::<String>())
}

#[test]
fn nsight_computes_numbers_are_read_in_either_locale() {
    for (duration, other) in [("262,144", "12.50"), ("262.144", "12,50"), ("262.144", "1.000.000")]
    {
        let folder =
            details_page(&[["Duration", "ns", duration], ["Elapsed Cycles", "cycle", other]]);
        assert_eq!(folder.report(&["."]).totals(), (1, Some(262_144)), "{duration}");
    }
}

#[test]
fn nsight_computes_labels_of_2020_give_the_same_metrics() {
    let metrics = |[compute, memory, cache]: [&str; 3]| {
        let page = [[compute, "%", "31.5"], [memory, "%", "62.5"], [cache, "%", "43.5"]];
        details_page(&page).output(&["metrics", "--json", "."])
    };
    let today = metrics(["Compute (SM) Throughput", "DRAM Throughput", "L2 Cache Throughput"]);
    assert!(["31.5", "62.5", "43.5"].iter().all(|value| today.contains(value)), "{today}");
    assert_eq!(metrics(["SM [%]", "SOL DRAM", "SOL L2 Cache"]), today);
}

#[test]
fn streamed_counters_and_events_are_named_and_add_no_kernel() {
    let samples = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Timestamp\n1,Agent 2,k,SQ_WAVES,5,11\n";
    let events =
        "Kind,Operation,Agent_Id,Event_Handle,Start_Timestamp\nHIP_EVENT,RECORD,Agent 2,1,21\n";
    let folder = Folder::with("out_kernel_trace.csv", kernel_trace(&["Agent 2"]))
        .and("out_spm_counter_collection_trace.csv", samples)
        .and("out_hip_event_trace.csv", events);
    let report = folder.report(&["."]);
    let findings = report.0["findings"].to_string();
    assert_eq!(report.totals(), totals_of(1));
    assert!(
        findings.contains("streamed counters") && findings.contains("HIP's events"),
        "{findings}"
    );
}
