//! Counters and PC samples on CUDA, against the stand-in. It ends the program on a call that CUPTI
//! forbids, and plants values that tell each dispatch from the others.
//! `tests/hardware/measure_on_nvidia.py` has the checks for a real GPU.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use serde_json::{Value, json};
use wavetap_profile::{Batch, Catalog, Columns, CountedDispatch, Sink};
use wavetap_virtual_node::test_tool;

use crate::cuda::{SECOND_GPU, recorder, stand_ins};
use crate::harness::*;

const FIRST_GPU: &str = "0001:40:03.0";
const BYTES_READ: &str = "dram__bytes_read.sum";

fn recordings(scenario: &str, options: &[&str], variables: &[(&str, &Path)]) -> Vec<Recording> {
    let record = |(host, driver): (_, std::path::PathBuf)| {
        let mut recorder = recorder().options(options).env("WAVETAP_CUPTI", "/no/libcupti.so");
        recorder.command.envs(variables.iter().copied());
        recorder.program(host, &[driver.to_str().unwrap(), "scenario", scenario]).run()
    };
    stand_ins().into_iter().map(record).collect()
}

fn json(recording: &Recording, command: &[&str]) -> Value {
    serde_json::from_str(&recording.wavetap(&[command, &["profile", "--json"]].concat())).unwrap()
}

/// For each dispatch that was counted: its kernel, its GPU, its blocks along x, and the bytes read.
#[derive(Default)]
struct Counted(Vec<(String, String, i64, f64)>);

impl Sink for Counted {
    fn columns(&self) -> Columns {
        Columns::EVENTS.and_counters()
    }

    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        let Batch::Counters(counters) = batch else { return Ok(()) };
        for column in counters.columns.iter().filter(|it| &catalog.names[it.name] == BYTES_READ) {
            for (CountedDispatch { dispatch, .. }, value) in
                counters.dispatches.iter().zip(&column.values)
            {
                let pci = catalog[dispatch.lane.gpu].gpu.pci.unwrap().to_string();
                let blocks = dispatch.grid[0].unwrap() as i64 / 32;
                self.0.push((catalog.names[dispatch.kernel].into(), pci, blocks, *value));
            }
        }
        Ok(())
    }
}

fn counted(recording: &Recording) -> Vec<(String, String, i64, f64)> {
    let mut rows = Counted::default();
    wavetap_query::read(&[recording.folder.path().join("profile")], &mut rows).unwrap();
    rows.0.sort_by(|a, b| a.partial_cmp(b).unwrap());
    rows.0
}

fn planted(kernel: &str, pci: &str, blocks: i64) -> (String, String, i64, f64) {
    (kernel.into(), pci.into(), blocks, f64::from(pci == SECOND_GPU) * 1000.0 + blocks as f64)
}

#[test]
fn each_dispatch_gets_its_own_counters() {
    let second = |pci, blocks| planted("second(float*)", pci, blocks);
    for recording in recordings("launches", &["--counters", BYTES_READ], &[]) {
        let all = [
            planted("first()", FIRST_GPU, 4),
            second(SECOND_GPU, 5),
            second(SECOND_GPU, 8),
            second(FIRST_GPU, 9),
        ];
        assert_eq!(counted(&recording), all);
        assert_eq!(recording.problems(), ["launch_refused"]);
        recording.assert_finding("collectives_skipped", &["ncclDevKernel_AllReduce"]);
    }
    for filter in [&["--kernel", "sec", "--launch", "2"][..], &["--dispatch", "4"]] {
        for recording in
            recordings("launches", &[&["--counters", BYTES_READ], filter].concat(), &[])
        {
            assert_eq!(counted(&recording), [second(SECOND_GPU, 8)]);
            assert_eq!(recording.problems(), ["launch_refused"]);
        }
    }
}

#[test]
fn threads_take_turns() {
    for recording in recordings("threads", &["--counters", BYTES_READ], &[]) {
        let rows = counted(&recording);
        assert_eq!((rows.len(), recording.problems()), (201, vec![]));
        assert!(rows.iter().all(|row| *row == planted(&row.0, &row.1, row.2)));
    }
}

#[test]
fn a_graph_is_captured_unharmed_and_said_not_to_be_measured() {
    for recording in recordings("graph", &["--counters", BYTES_READ, "--kernel", "second"], &[]) {
        assert_eq!(counted(&recording), [planted("second(float*)", SECOND_GPU, 6)]);
        assert_eq!(recording.problems(), ["not_measured"]);
        recording.assert_finding("not_measured", &["part of a CUDA graph"]);
    }
}

#[test]
fn without_permission_the_timeline_stays_and_the_finding_says_how_to_get_it() {
    for option in [&["--counters", "roofline"][..], &["--instructions"]] {
        for recording in recordings("work", option, &[("STAND_IN_DENIED", Path::new("1"))]) {
            assert!(recording.output.status.success());
            assert_eq!(recording.kernels(), [("first()", 1), ("second()", 1)]);
            recording.assert_finding(
                "not_measured",
                &[SECOND_GPU, "NVreg_RestrictProfilingToAdminUsers=0"],
            );
            assert!(!recording.problems().contains(&"pass_failed"));
        }
    }
}

#[test]
fn the_real_cupti_schedules_the_metrics_and_they_reach_metrics_and_roofline() {
    let Some(host) = test_tool("cuda-tools-12.9/targets/x86_64-linux/lib/libcupti.so.12") else {
        return;
    };
    let mut values = String::from(
        "gpu__time_duration.sum 1000  dram__bytes_read.sum 300000  dram__bytes_write.sum 100000
         sm__throughput.avg.pct_of_peak_sustained_elapsed 12.5  lts__t_sector_hit_rate.pct nan
         dram__bytes.sum.per_second 4e11  gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed 50
         dram__throughput.avg.pct_of_peak_sustained_elapsed 50
         smsp__sass_thread_inst_executed_op_ffma_pred_on.sum 1000000 ",
    );
    let unused = ["dadd", "dmul", "dfma", "fadd", "fmul", "hadd", "hmul", "hfma"];
    values.extend(
        unused.map(|op| format!("smsp__sass_thread_inst_executed_op_{op}_pred_on.sum 0\n")),
    );
    let unused = ["fp64", "int8", "tf32_dst_fp32", "bf16_dst_fp32", "fp16_dst_fp16"];
    values.extend(unused.map(|kind| format!("sm__ops_path_tensor_src_{kind}.sum 0\n")));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values + "sm__ops_path_tensor_src_fp16_dst_fp32.sum 6000000").unwrap();

    let options = ["--counters", "full,no__such.sum", "--kernel", "second"];
    for recording in
        recordings("work", &options, &[("STAND_IN_HOST", &host), ("STAND_IN_VALUES", file.path())])
    {
        recording.assert_finding("not_measured", &[SECOND_GPU, "cannot collect no__such.sum for"]);
        let own = |result: Value| {
            result["gpus"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["pci"] == SECOND_GPU)
                .unwrap()
                .clone()
        };
        let metrics = own(json(&recording, &["metrics"]))["metrics"].clone();
        let value = |id| {
            metrics.as_array().unwrap().iter().find(|it| it["id"] == id).unwrap()["value"].clone()
        };
        assert_eq!(["sol.sm_throughput", "sol.l2_hit_rate"].map(value), [json!(12.5), Value::Null]);

        let gpu = own(json(&recording, &["roofline"]));
        let kernel = &gpu["kernels"][0];
        // The rate is over the 1,000 ns in which the counters ran, as in `metrics`.
        assert_eq!(
            [&kernel["flop"], &kernel["gflops"], &kernel["intensity"]["hbm"]].map(Value::as_f64),
            [8e6, 8000.0, 20.0].map(Some)
        );
        // At the clock that it ran at: its 400 GB/s were half of that.
        assert_eq!(gpu["ceilings"]["hbm_gbps"], 800.0);
    }
}

/// A cubin of `kernels.ptx`, and the disassembler.
fn with_code(body: impl FnOnce(&Path, &Path)) {
    let Some(tools) = test_tool("cuda-tools-12.9/bin") else { return };
    let cubin = tempfile::NamedTempFile::new().unwrap();
    let mut assembler = Command::new(tools.join("ptxas"));
    assembler.args(["-arch", "sm_86", "-lineinfo", "tests/record/programs/kernels.ptx", "-o"]);
    assert!(assembler.arg(cubin.path()).status().unwrap().success());
    body(cubin.path(), &tools.join("nvdisasm"));
}

#[test]
fn samples_reach_isa_with_their_reasons_text_and_source() {
    with_code(|cubin, nvdisasm| {
        let options =
            ["--instructions", "--kernel", "second", "--launch", "1-", "--sample-period", "256"];
        for recording in recordings(
            "launches",
            &options,
            &[("STAND_IN_CUBIN", cubin), ("WAVETAP_NVDISASM", nvdisasm)],
        ) {
            assert_eq!(recording.problems(), ["launch_refused"]);
            // Some samples come late: on this GPU with the next fetch, and on the other at the end.
            for (pci, stalled, launches) in [(SECOND_GPU, 1300, 2), (FIRST_GPU, 900, 1)] {
                let isa = json(&recording, &["isa", "--by", "kernel", "--gpu", pci]);
                let rows = isa["instructions"].as_array().unwrap();
                let seen: Vec<_> =
                    rows[..4].iter().map(|it| json!([it["address"], it["samples"]])).collect();
                assert_eq!(
                    json!(seen[..3]),
                    json!([[0x50, stalled + launches], [0xd0, 3 * launches], [0x40, 2 * launches]])
                );
                assert_eq!(seen[3][1], 0);
                assert_eq!(
                    (&rows[0]["text"], &rows[1]["text"]),
                    (&json!("FFMA R0, R0, R0, R0"), &json!("FADD R7, R0, R0"))
                );
                assert_eq!(rows[0]["source"], "/src/helpers.h:2");
                assert_eq!(isa["loops"].as_array().unwrap().len(), 1);
            }
            let text = recording.wavetap(&["isa", "profile", "--gpu", SECOND_GPU]);
            assert!(text.contains("long_scoreboard") && text.contains("LDG.E"), "{text}");
        }
    });
}

#[test]
fn samples_outlast_a_missing_disassembler_and_an_overflow_is_a_finding() {
    with_code(|cubin, nvdisasm| {
        let variables =
            [("STAND_IN_CUBIN", cubin), ("WAVETAP_NVDISASM", Path::new("/no/nvdisasm"))];
        for recording in recordings("graph", &["--instructions", "--kernel", "second"], &variables)
        {
            let read_with = |program: &Path| {
                let mut command = Command::new(*WAVETAP);
                command.current_dir(&recording.folder).env("WAVETAP_NVDISASM", program);
                let output = command.args(["isa", "profile", "--json"]).output().unwrap();
                let isa: Value = serde_json::from_slice(&output.stdout).unwrap();
                let top = &isa["instructions"][0];
                (
                    top["samples"].clone(),
                    top["text"].is_string(),
                    isa["findings"].to_string().contains("nvdisasm was not found"),
                )
            };
            assert_eq!(read_with(variables[1].1), (json!(601), false, true));
            assert_eq!(read_with(nvdisasm), (json!(601), true, false));
        }
    });
    for recording in
        recordings("launches", &["--instructions"], &[("STAND_IN_FULL", Path::new("1"))])
    {
        recording.assert_finding("not_measured", &["longer --sample-period"]);
    }
}

#[test]
fn rotating_passes_need_one_run_and_give_a_row_for_each_whole_round() {
    let (Some(nvml), options) = (crate::cuda::nvml(), ["--counters", BYTES_READ, "--rotate"])
    else {
        return;
    };
    let without_gpus = recorder().options(&options).program("true", &[]).command.output().unwrap();
    assert!(String::from_utf8_lossy(&without_gpus.stderr).contains("this host shows no GPU"));
    for recording in recordings("repeats", &options, &[("LD_LIBRARY_PATH", nvml.path())]) {
        let expected = [5, 6].map(|blocks| planted("second(float*)", SECOND_GPU, blocks));
        assert_eq!((counted(&recording), recording.list("runs").len()), (expected.into(), 1));
        assert_eq!(recording.kernels(), [("first()", 1), ("second(float*)", 5)]);
        recording.assert_finding("passes_left_out", &["first()"]);
        recording.assert_finding("rotated", &["no timeline"]);
    }
}
