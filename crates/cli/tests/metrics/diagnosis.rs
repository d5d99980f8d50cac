//! Real kernels whose cause is known.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use wavetap_virtual_node::{shared_data, test_tool};

use crate::{has_warning, json, json_of, list, metric, text};

fn codes(result: &Value) -> Vec<&str> {
    list(&result["advice"]).iter().map(|it| it["code"].as_str().unwrap()).collect()
}

fn assert_within(value: &Value, truth: f64, margin: f64) {
    assert!((value.as_f64().unwrap() - truth).abs() <= margin, "{value} is not {truth}");
}

fn triton_kernels() -> Option<(TempDir, PathBuf)> {
    let (archive, folder) =
        (shared_data("data/h200/recordings/kernels.wavetap.tar.gz")?, TempDir::new().unwrap());
    assert!(
        Command::new("tar")
            .arg("-xf")
            .arg(archive)
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    let profile = folder.path().join("kernels.wavetap");
    Some((folder, profile))
}

#[test]
fn all_views_give_tritons_kernels_one_diagnosis() {
    let Some((_folder, profile)) = triton_kernels() else { return };
    let result = json(&profile, &[]);
    let advice = list(&result["advice"])
        .iter()
        .map(|it| format!("{} {} {}", it["kernel"], it["code"], it["source"]["line"]));
    assert!(advice.eq([r#""matmul_spill" "spills" 21"#, r#""row_sum_strided" "uncoalesced" 43"#]));
    for command in ["roofline", "isa", "kernels"] {
        assert_eq!(json_of(command, &profile, &[])["advice"], result["advice"], "{command}");
    }
    let sound = json_of("isa", &profile, &["--kernel", "matmul_bf16"]);
    let limit = &sound["dispatches"][0]["diagnosis"]["limit"]["sentence"];
    assert_eq!(limit, "Compute-bound: tensor core use is at 75% of its peak.");
    let spilling = &json_of("kernels", &profile, &[])["kernels"][0];
    assert_eq!([&spilling["vgpr_spills"], &spilling["waves_per_cu"]], [660, 8]);
}

#[test]
fn on_hopper_the_roofline_agrees_with_the_metrics() {
    let Some((_folder, profile)) = triton_kernels() else { return };
    let only = ["--kernel", "nvjet_sm90_tst"];
    let (metrics, roofline) = (json(&profile, &only), json_of("roofline", &profile, &only));
    let (gpu, value) = (&roofline["gpus"][0], |id| metric(&metrics, id)["value"].as_f64().unwrap());
    let kernel = &gpu["kernels"][0];
    let share = kernel["gflops"].as_f64().unwrap()
        / gpu["ceilings"]["matrix_bf16_gflops"].as_f64().unwrap();
    assert_within(&(100.0 * share).into(), value("compute.matrix_busy"), 1.0);
    assert_within(&kernel["gbps"]["hbm"], value("sol.memory_bandwidth"), 0.01);
    // Its tiles of 256 by 128 load 1.64 GB, of which L2 is asked for less.
    assert_within(&kernel["bytes"]["l1"], 1.644e9, 1e7);
    assert!(kernel["bytes"]["l2"].as_f64() < Some(1.1e9));
}

/// Writes the raw and the source page of one of Nsight Compute's samples into a folder.
fn sample(nsight: &Path, report: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    for page in ["raw", "source"] {
        let mut ncu = Command::new(nsight.join("ncu"));
        ncu.arg("--import").arg(nsight.join(format!("extras/samples/{report}.ncu-rep")));
        let printed =
            ncu.args(["--csv", "--page", page]).env("HOME", folder.path()).output().unwrap();
        std::fs::write(folder.path().join(format!("{page}.csv")), printed.stdout).unwrap();
    }
    folder
}

#[test]
fn nsight_computes_samples_get_their_cause_from_either_page_and_their_fixes_none() {
    let Some(nsight) = test_tool("nsight-compute-2026.1/nsight-compute-2026.1.0") else { return };
    // Each saving is what the fixed twin gains.
    for (report, twin, code, evidence, saving) in [
        ("instructionMix/sobelDouble", "instructionMix/sobelFloat", "precision", "FP64", 0.95),
        (
            "sharedBankConflicts/transposeCoalesced",
            "sharedBankConflicts/transposeNoBankConflicts",
            "bank_conflicts",
            "32-way",
            0.30,
        ),
        (
            "uncoalescedGlobalAccesses/addConstDouble3",
            "uncoalescedGlobalAccesses/addConstDouble",
            "uncoalesced",
            "3 times",
            0.0,
        ),
    ] {
        let (planted, fixed) = (sample(&nsight, report), sample(&nsight, twin));
        for (command, page) in [("metrics", "raw.csv"), ("isa", "source.csv")] {
            let result = json_of(command, planted.path().join(page), &[]);
            assert_eq!(codes(&result), [code], "{report} {page}");
            assert!(result["advice"][0]["message"].as_str().unwrap().contains(evidence));
            assert_eq!(
                codes(&json_of(command, fixed.path().join(page), &[])),
                [""; 0],
                "{twin} {page}"
            );
        }
        let roofline = json_of("roofline", planted.path().join("raw.csv"), &[]);
        assert_within(&roofline["advice"][0]["saving_share"], saving, 0.05);
        if code == "precision" {
            // Nsight Compute's own figure, at the 1.05 GHz that the kernel ran at.
            assert_within(&roofline["gpus"][0]["kernels"][0]["percent_of_roof"], 53.0, 1.0);
        }
    }
}

#[test]
fn amds_workloads_and_traces_get_their_cause() {
    for (command, path, expected) in [
        ("metrics", "more-profiles/compute-bank-conflict", &["bank_conflicts"][..]),
        ("metrics", "more-profiles/compute-uncoalesced", &["uncoalesced"]),
        ("isa", "thread-traces/gfx1200_tg_gemm1024", &["reuse"]),
        ("isa", "thread-traces/gfx942_decoded_d41", &["narrow_access"]),
        ("metrics", "workloads/mi200_vcopy_kfd_node_id", &[]),
        ("metrics", "workloads/mi200_multikernel_bad_counters", &[]),
        ("isa", "nvidia/mix_source.csv", &[]),
        // Its few waves have most of the memory's bandwidth to themselves.
        ("isa", "thread-traces/gfx1100_tg_rand_gemm", &[]),
    ] {
        let Some(path) = shared_data(format!("data/{path}")) else { return };
        assert_eq!(codes(&json_of(command, &path, &[])), expected, "{}", path.display());
    }
}

#[test]
fn a_copy_whose_cycles_imply_22_ghz_gets_a_warning_and_fits_a_screen() {
    let Some(path) = shared_data("data/workloads/mi300x_vcopy") else { return };
    let result = json(&path, &[]);
    assert!(has_warning(&result, "impossible_clock"));
    assert_eq!(result["gpus"][0]["limit"]["kind"], "unknown");
    let rates = ["sol.sl1_hit_rate", "sl1.hit_rate", "chart.sl1_hit_rate"]
        .map(|id| metric(&result, id)["value"].as_f64().unwrap().round());
    assert_eq!(rates, [rates[0]; 3]);
    assert_eq!(metric(&result, "sol.lds_conflicts")["missing"], "no LDS accesses");
    let text = text(&path, &[]);
    assert!(text.contains("22 GHz") && text.lines().count() <= 30, "{text}");
}

#[test]
fn an_impossible_peak_of_hbm_is_corrected_in_every_view() {
    let Some(path) = shared_data("data/profiles/rocprof-compute/gfx942-node2-fp8-gemm") else {
        return;
    };
    let (metrics, roofline) = (json(&path, &[]), json_of("roofline", &path, &[]));
    assert_eq!(metric(&metrics, "sol.memory_bandwidth")["peak"], 5324.8);
    assert_eq!(roofline["gpus"][0]["ceilings"]["hbm_gbps"], 5324.8);
    assert!(
        has_warning(&metrics, "properties_corrected")
            && has_warning(&roofline, "properties_corrected")
    );
}

#[test]
fn mixbench_has_one_share_of_its_packed_peak_and_the_bandwidth_of_its_bytes_over_its_time() {
    let Some(path) = shared_data("data/workloads/omniperf1_mi200_mixbench") else { return };
    assert_within(
        &metric(&json(&path, &["--top", "1"]), "sol.memory_bandwidth")["value"],
        731.0,
        1.0,
    );
    let only = ["--kernel", "__half2, 256, 8u, 512u"];
    let gpu = &json_of("roofline", &path, &only)["gpus"][0];
    let share = gpu["kernels"][0]["gflops"].as_f64().unwrap()
        / gpu["ceilings"]["fp16_gflops"].as_f64().unwrap();
    assert_within(
        &metric(&json(&path, &only), "sol.vector_flops")["percent_of_peak"],
        100.0 * share,
        0.01,
    );
}

#[test]
fn nsight_computes_reports_give_what_their_tables_give() {
    let Some(nsight) = test_tool("nsight-compute-2026.1/nsight-compute-2026.1.0") else { return };
    let folders = std::fs::read_dir(nsight.join("extras/samples")).unwrap();
    let files = folders.flat_map(|it| std::fs::read_dir(it.unwrap().path())).flatten();
    let reports =
        files.map(|it| it.unwrap().path()).filter(|it| it.extension() == Some("ncu-rep".as_ref()));
    let mut count = 0;
    for report in reports {
        let name = report.strip_prefix(nsight.join("extras/samples")).unwrap().with_extension("");
        let tables = sample(&nsight, name.to_str().unwrap());
        let [own, printed] = [&*report, tables.path()].map(|path| json(path, &[]));
        let metrics = |result: &Value| list(&result["gpus"][0]["metrics"]).to_vec();
        assert_eq!(metrics(&own).len(), metrics(&printed).len());
        for (own, printed) in metrics(&own).iter().zip(metrics(&printed)) {
            // The tables have two decimals of their unit.
            let [a, b] = [own, &printed].map(|it| it["value"].as_f64());
            let is_same =
                a.zip(b).map_or(a == b, |(a, b)| (a - b).abs() <= 0.006 * (1.0 + b.abs()));
            assert!(is_same, "{name:?}: {own} against {b:?}");
        }
        let [own, printed] = [&*report, tables.path()].map(|path| {
            let result = json_of("isa", path, &[]);
            let costs = list(&result["instructions"]).iter().filter(|it| it["cost"] != 0);
            let costs = costs.map(|it| ["position", "samples", "hits"].map(|key| it[key].clone()));
            let reasons = &result["dispatches"][0]["stall_reasons"];
            (Vec::from_iter(costs), reasons.clone(), result["advice"][0]["code"].clone())
        });
        assert_eq!(own, printed, "{name:?}");
        count += 1;
    }
    assert_eq!(count, 6);
}

#[test]
fn the_analysis_database_has_rocprof_computes_figures() {
    let Some(database) = shared_data("data/more-profiles/compute-db-optiq") else { return };
    let kernel = ["--kernel", "generate_xorwow"];
    let metrics = json(&database, &kernel);
    for (id, value) in [
        ("sol.vector_flops", 773.69),
        ("l2.hit_rate", 64.95),
        ("sol.memory_bandwidth", 548.6 + 2002.49),
    ] {
        assert_within(&metric(&metrics, id)["value"], value, 0.01);
    }
    let point = &json_of("roofline", &database, &kernel)["gpus"][0]["kernels"][0];
    assert_within(&point["intensity"]["hbm"], 773.69 / 2551.09, 0.001);
}

#[test]
fn no_roof_and_no_cause_is_named_from_what_was_not_measured() {
    let Some(data) = shared_data("data") else { return };
    let roofline = json_of("roofline", data.join("nvidia/mix_details.csv"), &[]);
    let roof_of = |name: &str| {
        let mut kernels = list(&roofline["gpus"][0]["kernels"]).iter();
        kernels.find(|it| it["name"].as_str().unwrap().starts_with(name)).unwrap()["nearest_roof"]
            .as_str()
    };
    assert_eq!([roof_of("fma1024"), roof_of("triad")], [None, Some("hbm_gbps")]);
    for (path, cause) in [
        ("profiles/rocprofv3-csv/gfx1151-no-agent-info", "wavetap has no metrics for this GPU"),
        ("workloads/mi300x_zero_duration", "it has no duration"),
    ] {
        let text = text(data.join(path), &[]);
        assert!(text.contains(&format!("What limits it is not known: {cause}")), "{text}");
    }
}

#[test]
fn the_memory_peak_is_the_data_sheets_without_a_memory_clock() {
    let Some(path) = shared_data("data/workloads/mi300x_rocpd_long") else { return };
    let share = &json_of("roofline", &path, &[])["gpus"][0]["kernels"][0]["percent_of_roof"];
    assert_within(&json(&path, &[])["gpus"][0]["limit"]["percent"], share.as_f64().unwrap(), 1.0);
}

#[test]
fn the_gaps_in_two_files_of_counters_are_no_regression() {
    let Some(workloads) = shared_data("data/workloads") else { return };
    let new = workloads.join("mi200_vcopy_kfd_node_id");
    let options = [new.to_str().unwrap(), "--fail-above", "5%"];
    let diff = json_of("diff", workloads.join("mi200_gpu_id_not_in_roofline"), &options);
    assert!(diff["step"].is_null());
}
