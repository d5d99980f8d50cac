//! `wavetap isa` on decoded thread traces and on samples.

use std::fs;

use serde_json::{Value, json};
use wavetap_virtual_node::shared_data;

use crate::folder::{Folder, Report, agent_info, kernel_trace};

/// Two waves go four times round a loop that waits for a load.
const STATS: &str = r#""CodeObj","Vaddr","Instruction","Hitcount","Latency","Stall","Idle","Source"
1,256,"; _Z3sumPKfPf",0,0,0,0,"sum(float const*, float*)"
1,256,"v_mov_b32_e32 v1, 0",2,8,0,40,"sum.hip:1"
1,260,"global_load_dword v2, v0, s[0:1]",8,64,32,0,"/opt/rocm/include/hip/ldg.h:9 -> sum.hip:3"
1,268,"s_waitcnt vmcnt(0)",8,3600,3600,0,"sum.hip:3"
1,272,"v_add_f32_e32 v1, v1, v2",8,32,0,0,"sum.hip:3"
1,276,"s_cbranch_scc1 65531",8,32,0,216,"sum.hip:2"
1,280,"s_endpgm",2,8,0,0,"sum.hip:4"
"#;
const STATS_NAME: &str = "stats_ui_output_agent_7_dispatch_3.csv";
const SOURCE: &str =
    "float all = 0;\nfor (int i = 0; i < 4; i++)\n    all += __ldg(from + i);\n}\n";

fn isa(folder: &Folder, arguments: &[&str]) -> Report {
    let json = folder.output(&[&["isa", "--json"], arguments].concat());
    Report(serde_json::from_str(&json).unwrap())
}

fn real(case: &str) -> Option<String> {
    Some(shared_data(format!("data/{case}"))?.to_str().unwrap().to_owned())
}

/// These keys of each row, as an array of arrays.
fn cells(rows: &[Value], keys: &str) -> Value {
    rows.iter().map(|row| keys.split(' ').map(|key| row[key].clone()).collect::<Value>()).collect()
}

#[test]
fn the_mi100_table_shows_its_wait_first_and_ties_it_to_the_load() {
    let Some(path) = real("thread-traces/gfx908_rocprofv2_csv") else { return };
    let text = Folder::new().output(&["isa", &path]);
    let verdict = text.split("\n\n").nth(1).unwrap().replace('\n', " ");
    let expected = "Waiting for memory takes 96% of the cycles, all at `s_waitcnt vmcnt(0)`, which \
                    waits 3,103 cycles for `global_load_dwordx2 v[2:3], v[2:3], off`.";
    assert!(verdict.starts_with(expected), "{text}");
    let ranking: Vec<_> = text.split("\n\n").nth(2).unwrap().lines().collect();
    assert!(
        ranking[1].starts_with("96.2%") && ranking[1].ends_with("s_waitcnt vmcnt(0)"),
        "{text}"
    );
    assert!(ranking[2].contains("waits for global_load_dwordx2"), "{text}");

    let result = isa(&Folder::new(), &[&path]);
    let keys = "address text hits latency stall idle source waits_for";
    let wait = json!([
        0x7a61_0c01_6c50_u64,
        "s_waitcnt vmcnt(0)",
        13152,
        40_815_672,
        null,
        null,
        null,
        [11]
    ]);
    assert_eq!(cells(result.list("instructions"), keys)[0], wait);
}

#[test]
fn instructions_lines_and_loops_are_ranked() {
    let folder = Folder::with(STATS_NAME, STATS).and("sum.hip", SOURCE);
    let result = isa(&folder, &[STATS_NAME]);
    let keys =
        "dispatch code_object address hits latency stall idle source program_source waits_for";
    let rows = cells(result.list("instructions"), keys);
    assert_eq!(rows[0], json!([3, 1, 268, 8, 3600, 3600, 0, "sum.hip:3", "sum.hip:3", [1]]));
    let load = json!([3, 1, 260, 8, 64, 32, 0, "/opt/rocm/include/hip/ldg.h:9", "sum.hip:3", []]);
    assert_eq!(rows[2], load);
    let lines = cells(result.list("lines"), "line cost text");
    assert_eq!(lines[0], json!([3, 3696, "all += __ldg(from + i);"]));
    let loops = cells(result.list("loops"), "first last iterations cost source");
    assert_eq!(loops, json!([[1, 4, 8, 3944, "sum.hip:2"]]));
    let dispatches = cells(result.list("dispatches"), "kernel waves cost");
    assert_eq!(dispatches, json!([["sum(float const*, float*)", 2, 4000]]));

    assert_eq!(folder.output(&["isa", STATS_NAME]), include_str!("instructions.txt"));
    assert!(!folder.output(&["isa", STATS_NAME, "--no-source"]).contains("__ldg"));
    assert_eq!(isa(&folder, &[STATS_NAME, "--top", "2"]).list("instructions").len(), 2);
}

#[test]
fn a_stored_import_and_a_table_sorted_in_a_spreadsheet_give_the_same() {
    let mut lines: Vec<_> = STATS.lines().collect();
    lines[1..].reverse();
    let sorted = format!("Trace of Monday\r\n\r\n{}\r\n,,\"Total\",36,3744,,,", lines.join("\r\n"));
    let folder = Folder::with(STATS_NAME, STATS).and("sorted_dispatch_3.csv", sorted);
    folder.output(&["import", STATS_NAME, "-o", "stored"]);
    let expected = isa(&folder, &[STATS_NAME]);
    for path in ["stored", "sorted_dispatch_3.csv"] {
        let result = isa(&folder, &[path]);
        for list in ["instructions", "lines", "loops"] {
            assert_eq!(result.list(list), expected.list(list), "{path}");
        }
    }
}

#[test]
fn a_trace_of_several_kernels_says_so() {
    let other = "1,512,\"; _Z4fillPf\",0,0,0,0,\n1,512,\"s_endpgm\",HITS,0,0,0,\n";
    let with = |hits| Folder::with(STATS_NAME, STATS.to_owned() + &other.replace("HITS", hits));
    assert!(isa(&with("1"), &["."]).message("several_kernels").contains("holds 2 kernels"));
    assert_eq!(isa(&with("0"), &["."]).problems(), [""; 0]);
}

#[test]
fn damage_and_impossible_figures_are_findings_and_the_rest_counts() {
    let cut = isa(&Folder::with("a.csv", &STATS[..STATS.find("32,0,216").unwrap()]), &["."]);
    assert_eq!((cut.list("instructions").len(), cut.problems()), (4, vec!["damaged"]));
    let changed = isa(&Folder::with("a.csv", STATS.replace("8,64,32", "8,64,65")), &["."]);
    assert_eq!(changed.problems(), ["impossible_values"]);
    let empty = isa(&Folder::with(STATS_NAME, STATS.lines().next().unwrap()), &["."]);
    assert!(empty.message("no_waves_traced").contains("--att-target-cu"));
}

#[test]
fn nothing_to_show_says_what_to_do() {
    let untraced = isa(&Folder::with("kernel_trace.csv", kernel_trace(&["4"])), &["."]);
    assert!(untraced.message("no_instruction_data").contains("wavetap record --instructions"));
    let filtered = isa(&Folder::with(STATS_NAME, STATS), &[".", "--dispatch", "4-"]);
    assert!(filtered.message("no_instruction_data").contains("dispatch 3 (sum(float"));
}

#[test]
fn text_from_a_file_cannot_steer_the_terminal() {
    let hostile = STATS.replace("vmcnt(0)", "vmcnt(0)\x1b[2J").replace("sum.hip", "\x1b]0;x\x07");
    let text = Folder::with("a.csv", hostile).output(&["isa", "."]);
    assert!(text.contains("[2J") && !text.contains(['\x1b', '\x07']), "{text}");
}

#[test]
fn rocprofv3s_table_and_folder_agree_and_count_once() {
    let cases = ["gfx942_decoded_d41", "gfx950_decoded_mfma", "gfx950_rocprofv3_randn"];
    for case in cases {
        let Some(vendor) = real(&format!("thread-traces/{case}/vendor")) else { return };
        let rows = |path: &str| {
            let result = isa(&Folder::new(), &[path]);
            assert_eq!((result.list("dispatches").len(), result.problems()), (1, vec![]), "{path}");
            let keys = "dispatch code_object address text hits latency stall idle waits_for";
            cells(result.list("instructions"), keys)
        };
        let both = rows(&vendor);
        for entry in fs::read_dir(&vendor).unwrap() {
            let path = entry.unwrap().path();
            assert!(rows(path.to_str().unwrap()) == both, "{path:?}");
            if let Ok(mut table) = csv::Reader::from_path(&path).map(csv::Reader::into_records)
                && path.is_file()
            {
                let latency = |row: csv::Result<csv::StringRecord>| row.unwrap()[4].parse::<u64>();
                let own = both.as_array().unwrap().iter().map(|row| row[5].as_u64().unwrap());
                assert_eq!(Ok(own.sum::<u64>()), table.by_ref().map(latency).sum());
            }
        }
    }
}

/// rocprofv3 follows the counters through each wave, and we work from the totals alone.
#[test]
fn waits_are_tied_as_rocprofv3_ties_them() {
    let mut compared = 0;
    for case in ["gfx942_decoded_d41", "gfx950_rocprofv3_fill", "gfx950_rocprofv3_randn"] {
        let Some(vendor) = real(&format!("thread-traces/{case}/vendor")) else { return };
        let entries = |path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        let folder = entries(vendor.clone().into()).find(|path| path.is_dir()).unwrap();
        let read = |path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
        let code = read(folder.join("code.json"));
        let address = |line: &Value| &code["code"][line.as_u64().unwrap() as usize][5];
        let result = isa(&Folder::new(), &[&vendor]);
        let row = |key: &str, value: &Value| {
            result.list("instructions").iter().find(|row| row[key] == *value).unwrap()
        };
        let mut ties = std::collections::HashSet::new();
        for path in entries(folder).filter(|path| path.to_string_lossy().contains("_wv")) {
            for wait in read(path)["wave"]["waitcnt"].as_array().unwrap() {
                let loads = wait[1].as_array().unwrap().iter();
                ties.extend(loads.map(|load| (address(&wait[0]), address(&load[0]))));
            }
        }
        for (wait, load) in ties {
            let (wait, load) = (row("address", wait), row("address", load));
            let is_tied = wait["waits_for"].as_array().unwrap().contains(&load["position"]);
            assert!(is_tied, "{case}: {wait} for {load}");
            compared += 1;
        }
    }
    assert!(compared > 100, "{compared}");
}

#[test]
fn samples_get_their_kernel_and_gpu_from_the_kernel_trace_beside_them() {
    let mut samples = "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,\
        Correlation_Id,Wave_Issued_Instruction,Instruction_Type,Stall_Reason,Wave_Count\n"
        .to_owned();
    for (dispatch, issued) in [(1, 0), (1, 0), (2, 0), (2, 1)] {
        let reason = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT";
        samples += &format!(
            "5,1,{dispatch},s_waitcnt vmcnt(0),k.hip:7,{dispatch},{issued},X,{reason},4\n"
        );
    }
    let folder = Folder::with("9_pc_sampling_stochastic.csv", samples)
        .and("9_kernel_trace.csv", kernel_trace(&["Agent 3", "Agent 3"]))
        .and("9_agent_info.csv", agent_info(&[2, 3]));
    assert_eq!(
        cells(isa(&folder, &["."]).list("dispatches"), "dispatch cost"),
        json!([[1, 2], [2, 2]])
    );
    let result = isa(&folder, &[".", "--by", "kernel"]);
    assert_eq!(cells(result.list("gpus"), "kfd_node identity"), json!([[3, "exact"]]));
    let dispatch = &result.list("dispatches")[0];
    assert_eq!(dispatch["kernel"], "scale(float*, int)");
    let reasons = cells(dispatch["stall_reasons"].as_array().unwrap(), "reason samples");
    assert_eq!(reasons, json!([["waitcnt", 3], ["issued", 1]]));
    assert!(dispatch["verdict"].as_str().unwrap().ends_with("only 4, so the shares are rough."));
}

#[test]
fn every_real_sample_counts() {
    let Some(folder) = real("thread-traces/pc_sampling_docs") else { return };
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let result = isa(&Folder::new(), &[path.to_str().unwrap()]);
        let samples =
            result.list("instructions").iter().map(|row| row["samples"].as_u64().unwrap());
        let rows = csv::Reader::from_path(&path).unwrap().records().count() as u64;
        assert_eq!((samples.sum::<u64>(), result.problems()), (rows, vec![]), "{path:?}");
    }
}

#[test]
fn nsight_computes_source_page_gives_each_launch_once() {
    let Some(path) = real("nvidia/mix_source.csv") else { return };
    let result = isa(&Folder::new(), &[&path, "--kernel", "copy"]);
    let [dispatch] = result.list("dispatches") else { panic!("{}", result.0["dispatches"]) };
    assert_eq!(dispatch["causes"][0]["cause"], "memory");
    let rows = result.list("instructions");
    let load = rows.iter().find(|row| row["position"] == rows[0]["waits_for"][0]).unwrap();
    let opcode = |row: &Value| row["text"].as_str().unwrap()[..3].to_owned();
    assert_eq!([opcode(&rows[0]), opcode(load)], ["STG", "LDG"]);
    assert_eq!(rows[0]["stall_reasons"][0]["reason"], "long_scoreboard");
    assert_eq!(isa(&Folder::new(), &[&path]).list("dispatches").len(), 3);
}

#[test]
fn a_source_page_with_source_lines_is_one_listing() {
    let page = "\"File Path\",\"k.cu\"\n\"Function Name\",\"k(float *)\"\n\
        \"Line No\",\"Source\",\"Address\",\"Source\",\"# Samples\",\"Instructions Executed\",\"stall_long_sb\"\n\
        \"4\",\"x[0] += 1;\",\"-\",\"-\",\"10\",\"2\",\"8\"\n\
        \"\",\"\",\"0x100\",\"  LDG.E R0, [R2.64]\",\"1\",\"1\",\"0\"\n\
        \"\",\"\",\"0x110\",\"  FADD R0, R0, 1\",\"9\",\"1\",\"8\"\n";
    let result = isa(&Folder::with("page.csv", page), &["."]);
    let rows = cells(result.list("instructions"), "address source samples waits_for");
    assert_eq!(rows, json!([[0x110, "k.cu:4", 9, [0]], [0x100, "k.cu:4", 1, []]]));
}
