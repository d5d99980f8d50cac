//! The counters of rocprof, rocprofv2 and rocprofv3.

use crate::profile::Profile;

/// Rows of agent, dispatch, grid, counter and value, without times as before ROCm 6.3.
fn collection(pid: u32, rows: &[(u32, u32, u32, &str, u32)]) -> String {
    let mut text = "Correlation_Id,Dispatch_Id,Agent_Id,Process_Id,Grid_Size,Kernel_Name,\
                    Counter_Name,Counter_Value\n"
        .to_owned();
    for (agent, number, grid, counter, value) in rows {
        text += &format!("{number},{number},{agent},{pid},{grid},k,{counter},{value}\n");
    }
    text
}

#[test]
fn pass_folders_are_joined_by_gpu_whatever_the_order_of_the_gpus() {
    let first = collection(7, &[(1, 1, 64, "A", 1), (2, 2, 64, "A", 2)]);
    let second = collection(8, &[(2, 1, 64, "B", 4), (1, 2, 64, "B", 3)]);
    let profile = Profile::of_workload(&[
        ("pmc_1/7_counter_collection.csv", &first),
        ("pmc_2/8_counter_collection.csv", &second),
    ]);
    assert_eq!([profile.values("A"), profile.values("B")], [[1.0, 2.0], [3.0, 4.0]]);
    let catalog = &profile.catalog;
    assert_eq!((profile.kernels.len(), catalog.runs.len(), catalog.processes().len()), (2, 1, 1));
    assert!(profile.problems().is_empty());
}

#[test]
fn passes_that_do_not_match_are_findings() {
    let first = collection(7, &[(1, 1, 64, "A", 1), (1, 2, 64, "A", 2), (1, 3, 64, "A", 3)]);
    let second = collection(8, &[(1, 1, 64, "B", 4), (1, 3, 128, "B", 6)]);
    let profile = Profile::of_workload(&[
        ("pass_1/7_counter_collection.csv", &first),
        ("pass_2/8_counter_collection.csv", &second),
    ]);
    assert_eq!(profile.values("B"), [4.0, -1.0, 6.0]);
    assert_eq!(profile.problems(), ["dispatch_missing_from_pass", "passes_differ"]);
}

#[test]
fn groups_that_take_turns_are_joined_by_kernel_and_grid() {
    let rows = [
        (1, 1, 64, "A", 1),
        (1, 1, 64, "A", 10),
        (1, 2, 128, "A", 5),
        (1, 3, 64, "B", 2),
        (1, 4, 128, "B", 6),
        (1, 5, 64, "A", 7),
    ];
    let profile = Profile::of_workload(&[("7_counter_collection.csv", &collection(7, &rows))]);
    assert_eq!([profile.values("A"), profile.values("B")], [[11.0, 5.0, 7.0], [2.0, 6.0, -1.0]]);
    assert_eq!((profile.kernels.len(), profile.problems()), (5, vec![]));

    let rare = collection(7, &[(1, 1, 64, "A", 1), (1, 2, 128, "B", 2)]);
    let profile = Profile::of_workload(&[("7_counter_collection.csv", &rare)]);
    assert_eq!([profile.values("A"), profile.values("B")], [[1.0, -1.0], [-1.0, 2.0]]);
    assert_eq!(profile.problems(), ["passes_left_out"]);
}

#[test]
fn groups_take_turns_in_a_table_with_a_column_for_each_counter_too() {
    let table = "Dispatch_ID,GPU_ID,Grid_Size,Kernel_Name,Start_Timestamp,End_Timestamp,TCC_HIT_sum,TCC_MISS_sum\n\
                 1,2,64,k,100,110,750,\n2,2,64,k,200,230,,250\n";
    let profile = Profile::of_workload(&[("pmc_perf.csv", table)]);
    assert_eq!([profile.values("TCC_HIT_sum"), profile.values("TCC_MISS_sum")], [[750.0], [250.0]]);
    assert_eq!(profile.durations(), [Some(20)]);
}

#[test]
fn a_dispatch_that_lacks_a_counter_is_no_group_of_its_own() {
    let rows = [(1, 1, 64, "A", 1), (1, 1, 64, "B", 2), (1, 2, 64, "A", 3), (1, 3, 64, "B", 4)];
    let profile = Profile::of_workload(&[("7_counter_collection.csv", &collection(7, &rows))]);
    assert_eq!([profile.values("A"), profile.values("B")], [[1.0, 3.0, -1.0], [2.0, -1.0, 4.0]]);
}

#[test]
fn a_counter_in_several_groups_of_a_replay_counts_once() {
    let values = |counters: &[&'static str]| {
        let rows: Vec<_> = counters.iter().map(|name| (1, 1, 64, *name, 5)).collect();
        Profile::of_workload(&[("7_counter_collection.csv", &collection(7, &rows))]).values("W")
    };
    assert_eq!(values(&["W", "W", "A", "W", "W", "B", "W", "W", "C"]), [10.0]);
    assert_eq!(values(&["W", "A", "W", "A"]), [10.0], "these are instances");
}

#[test]
fn the_counters_of_a_copy_count_once() {
    let table = "Dispatch_Id,Agent_Id,Process_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n\
                 1,1,7,k,A,5,100,110\n";
    let profile =
        Profile::of_workload(&[("7_counter_collection.csv", table), ("old/a.csv", table)]);
    assert_eq!((profile.values("A"), profile.catalog.processes().len()), (vec![5.0], 1));
}

#[test]
fn the_markers_of_each_pass_count_once() {
    let markers = |pid: u32| {
        format!(
            "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
         MARKER_CORE_RANGE_API,aten::mm,{pid},{pid},1,{pid}00,{pid}50\n"
        )
    };
    let (first, second) = (markers(7), markers(8));
    let kernels = "Dispatch_ID,GPU_ID,Grid_Size,Kernel_Name,Start_Timestamp,End_Timestamp,SQ_WAVES\n1,2,64,k,710,720,1\n";
    let workload = Profile::of_workload(&[
        ("pmc_perf.csv", kernels),
        ("torch_trace_pmc_perf_0_marker_api_trace.csv", &first),
        ("torch_trace_pmc_perf_1_marker_api_trace.csv", &second),
    ]);
    let folders = Profile::of_workload(&[
        ("pmc_1/7_marker_api_trace.csv", &first),
        ("pmc_2/8_marker_api_trace.csv", &second),
    ]);
    for profile in [&workload, &folders] {
        assert_eq!(profile.range_rows(), [("aten::mm", 700, 750, Some(0))]);
    }
    assert_eq!((workload.kernels.len(), workload.values("SQ_WAVES")), (1, vec![1.0]));
}

#[test]
fn counters_without_times_get_those_of_the_kernel_trace() {
    let trace = "Kind,Agent_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n\
                 K,1,k,1,100,110\nK,1,k,2,200,220\n";
    let counters = collection(7, &[(1, 2, 64, "A", 5)]);
    let profile = Profile::of_workload(&[
        ("7_kernel_trace.csv", trace),
        ("7_counter_collection.csv", &counters),
    ]);
    assert_eq!((profile.values("A"), profile.durations()), (vec![5.0], vec![Some(20)]));
    assert_eq!(profile.kernels.len(), 2);
}

#[test]
fn rocprofs_accumulator_is_named_after_the_level_before_it() {
    let table = "Index,KernelName,gpu-id,grd,obj,SQ_INST_LEVEL_LDS,SQ_ACCUM_PREV_HIRES,VALUBusy\n\
                 0,k,0,64,0x1,1,2,21.5000000000\n";
    let profile = Profile::of_workload(&[("results.csv", table)]);
    assert_eq!(
        [profile.values("SQ_INST_LEVEL_LDS_ACCUM"), profile.values("VALUBusy")],
        [[2.0], [21.5]]
    );
}

#[test]
fn rocprofv2s_rows_for_each_die_become_one() {
    let table = "Dispatch_ID,GPU_ID,Queue_ID,Grid_Size,Wave_Size,Kernel_Name,XCC_Index,TCC_HIT[1],SQ_WAVES\n\
                 0,2,1,64,64,k,0,5,1\n0,2,1,64,64,k,1,6,2\n";
    let profile = Profile::of_workload(&[("results_1.csv", table)]);
    let values = ["TCC_HIT[1]", "TCC_HIT[17]", "SQ_WAVES"].map(|name| profile.values(name));
    assert_eq!(values, [[5.0], [6.0], [3.0]]);
}
