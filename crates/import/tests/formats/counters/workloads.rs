//! The layouts of rocprof-compute.

use crate::profile::Profile;

const SYSINFO: (&str, &str) =
    ("sysinfo.csv", "gpu_arch,se_per_gpu,max_sclk,max_mclk,num_xcd\ngfx90a,8,0,,1");

/// Rows of number, kernel, duration and the counters' cells.
fn wide(counters: &str, rows: &[(u32, &str, u32, &str)]) -> String {
    let mut text = "Dispatch_ID,Kernel_Name,GPU_ID,Grid_Size,Start_Timestamp,End_Timestamp,obj"
        .to_owned()
        + counters;
    for (number, kernel, duration, cells) in rows {
        let start = 1000 * (number + 1);
        text += &format!("\n{number},{kernel},2,64,{start},{},0x1{cells}", start + duration);
    }
    text + "\n"
}

/// Rows of number, start, duration, counter and value.
fn long(rows: &[(u32, u32, u32, &str, u32)]) -> String {
    let mut text = "GPU_ID,GUID,Dispatch_ID,Grid_Size,Kernel_Name,Start_Timestamp,End_Timestamp,\
                    Counter_Name,Counter_Value\n"
        .to_owned();
    for (number, start, duration, counter, value) in rows {
        let end = start + duration;
        text += &format!("2,g{},{number},64,k,{start},{end},{counter},{value}.0\n", start / 1000);
    }
    text
}

fn with_level(joined: &[(u32, &str, u32, &str)], level: &[(u32, &str, u32, &str)]) -> Profile {
    let level = wide(",SQ_WAVES,SQ_LEVEL_WAVES,SQ_ACCUM_PREV_HIRES", level);
    Profile::of_workload(&[
        SYSINFO,
        ("pmc_perf.csv", &wide(",SQ_WAVES", joined)),
        ("SQ_LEVEL_WAVES.csv", &level),
    ])
}

const JOINED: [(u32, &str, u32, &str); 3] =
    [(0, "a", 5, ",1"), (1, "b", 6, ",2.0"), (2, "a", 7, ",3")];

#[test]
fn a_level_file_is_joined_by_key_and_keeps_its_own_pass() {
    let level = [(0, "b", 9, ",22,0,20"), (1, "a", 9, ",11,0,10"), (2, "a", 9, ",33,0,30")];
    let profile = with_level(&JOINED, &level);
    assert_eq!(profile.values("SQ_LEVEL_WAVES_ACCUM"), [10.0, 20.0, 30.0]);
    assert_eq!(profile.values("SQ_WAVES"), [1.0, 2.0, 3.0]);
    assert_eq!(profile.durations(), [5, 6, 7].map(Some));
    let (batch, name) = (&profile.counters[0], |it| profile.catalog.names.find(it).unwrap());
    let pass = batch.column(name("SQ_LEVEL_WAVES_ACCUM")).unwrap().pass;
    let waves = batch.columns.iter().find(|it| (it.name, it.pass) == (name("SQ_WAVES"), pass));
    assert_eq!(waves.unwrap().values, [11.0, 22.0, 33.0]);
    assert_eq!((profile.kernels.len(), profile.catalog.processes().len()), (3, 1));
    assert!(profile.problems().is_empty());
}

#[test]
fn only_a_copied_table_is_reported_as_a_duplicate() {
    let (joined, times) = (
        wide(",SQ_WAVES", &JOINED),
        wide("", &JOINED.map(|(number, kernel, duration, _)| (number, kernel, duration, ""))),
    );
    let mut files = vec![SYSINFO, ("pmc_perf.csv", &*joined), ("timestamps.csv", &*times)];
    let profile = Profile::of_workload(&files);
    assert_eq!(profile.kernels.len(), 3);
    assert!(profile.catalog.findings.iter().all(|finding| finding.code != "counted_once"));

    files.push(("backup/pmc_perf.csv", &*joined));
    let profile = Profile::of_workload(&files);
    let message = profile.message("counted_once");
    assert_eq!(profile.kernels.len(), 3);
    assert!(
        message.contains("backup/pmc_perf.csv") && !message.contains("timestamps"),
        "{message}"
    );
}

#[test]
fn a_dispatch_that_a_pass_lacks_is_a_finding_and_shifts_nothing() {
    let profile = with_level(&JOINED, &[(1, "b", 9, ",0,0,20"), (2, "a", 9, ",0,0,30")]);
    assert_eq!(profile.values("SQ_LEVEL_WAVES_ACCUM"), [-1.0, 20.0, 30.0]);
    assert_eq!(profile.problems(), ["dispatch_missing_from_pass"]);

    let level = [(0, "a", 9, ",0,0,10"), (1, "b", 9, ",0,0,20"), (2, "a", 9, ",0,0,30")];
    let profile = with_level(&JOINED[2..], &level);
    assert_eq!(profile.values("SQ_LEVEL_WAVES_ACCUM"), [30.0]);
    assert_eq!(profile.problems(), ["dispatch_missing_from_pass"]);
}

#[test]
fn passes_that_were_never_joined_are_joined_here() {
    let first = wide(",SQ_WAVES", &[(0, "a", 10, ",1"), (1, "a", 20, ",2")]);
    let second = wide(",TCC_HIT[3]", &[(5, "a", 20, ",3"), (6, "a", 40, ",4")]);
    let mut files = vec![SYSINFO, ("pmc_perf_0.csv", &first), ("pmc_perf_1.csv", &second)];
    let profile = Profile::of_workload(&files);
    assert_eq!(
        [profile.values("SQ_WAVES"), profile.values("TCC_HIT[3]")],
        [[1.0, 2.0], [3.0, 4.0]]
    );
    assert_eq!((profile.durations(), profile.kernels.len()), (vec![Some(15), Some(30)], 2));

    let times = wide("", &[(0, "a", 7, ""), (1, "a", 8, "")]);
    files.push(("timestamps.csv", &times));
    assert_eq!(Profile::of_workload(&files).durations(), [Some(7), Some(8)]);
}

#[test]
fn the_long_form_is_the_same_in_one_file_or_several_and_in_any_order() {
    let mut rows = [
        (1, 1000, 10, "SQ_WAVES", 1),
        (1, 1000, 10, "SQ_INSTS", 2),
        (2, 1100, 20, "SQ_WAVES", 3),
        (2, 1100, 20, "SQ_INSTS", 4),
        (1, 2000, 90, "SQ_LEVEL_WAVES_ACCUM", 5),
        (2, 2100, 90, "SQ_LEVEL_WAVES_ACCUM", 6),
    ];
    let (first, second, whole) = (long(&rows[..4]), long(&rows[4..]), long(&rows));
    rows.sort_by_key(|row| row.3);
    let sorted = long(&rows);
    let apart = [
        ("results_pmc_perf_0.csv", &*first),
        ("results_pmc_perf_SQ_LEVEL_WAVES_ACCUM.csv", &second),
    ];
    let copied = [apart[0], apart[1], ("ml_api_trace_pmc_perf_0_counter_collection.csv", &first)];
    for files in [&apart[..], &copied, &[("pmc_perf.csv", &whole)], &[("pmc_perf.csv", &sorted)]] {
        let profile = Profile::of_workload(&[files, &[SYSINFO]].concat());
        assert_eq!(profile.values("SQ_WAVES"), [1.0, 3.0]);
        assert_eq!(profile.values("SQ_LEVEL_WAVES_ACCUM"), [5.0, 6.0]);
        assert_eq!((profile.durations(), profile.kernels.len()), (vec![Some(10), Some(20)], 2));
        assert!(profile.problems().is_empty());
    }
}

#[test]
fn a_figure_that_is_zero_or_empty_is_unknown() {
    let profile = with_level(&JOINED, &[]);
    let figures = ["se_per_gpu", "max_sclk", "max_mclk"].map(|name| profile.property(name));
    assert_eq!(figures, [Some(8.0), None, None]);
}

#[test]
fn a_spreadsheet_changes_no_counter() {
    let clean = wide(",TCC_HIT_sum,TA_BUSY_avr", &[(0, "a", 5, ",1234567,0.25")]);
    let saved = clean.to_lowercase().replace(',', ";").replace("1234567;0.25", "1.234.567;0,25");
    let profile = Profile::of_workload(&[SYSINFO, ("pmc_perf.csv", &format!("My run\n\n{saved}"))]);
    assert_eq!(
        [profile.values("TCC_HIT_sum"), profile.values("TA_BUSY_avr")],
        [[1_234_567.0], [0.25]]
    );
}

#[test]
fn a_cell_that_is_no_number_costs_only_itself() {
    let table = wide(",SQ_WAVES,SQ_INSTS", &[(0, "a", 5, ",#REF!,2"), (1, "a", 5, ",,3")]);
    let profile = Profile::of_workload(&[SYSINFO, ("pmc_perf.csv", &table)]);
    assert_eq!(
        [profile.values("SQ_WAVES"), profile.values("SQ_INSTS")],
        [[-1.0, -1.0], [2.0, 3.0]]
    );
    assert_eq!(profile.problems(), ["damaged"]);
}

#[test]
fn the_memory_channels_are_read_under_both_of_their_names() {
    let kernels = "Dispatch_ID,GPU_ID,Grid_Size,Kernel_Name,SQ_WAVES\n1,2,64,k,1\n";
    for column in ["num_hbm_channels", "num_memory_channels"] {
        let machine = format!("gpu_arch,{column}\ngfx950,128\n");
        let profile = Profile::of_workload(&[("pmc_perf.csv", kernels), ("sysinfo.csv", &machine)]);
        assert_eq!(profile.property("num_hbm_channels"), Some(128.0));
    }
}
