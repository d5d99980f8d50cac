//! Steps, critical paths and advice for real traces whose truth was measured.

use std::fs;

use serde_json::Value;
use wavetap_virtual_node::shared_data;

use crate::folder::Folder;

fn path(name: &str) -> Option<String> {
    Some(shared_data(format!("data/{name}"))?.to_str().unwrap().to_owned())
}

fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn each_planted_problem_is_the_first_advice_and_is_worth_what_its_fix_saves() {
    let Some(table) = path("planted/TRUTH.tsv") else { return };
    let table = fs::read_to_string(table).unwrap();
    assert_eq!(table.lines().count(), 9);
    for row in table.lines().skip(1) {
        let [case, code, _, _, share, traced_ms] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row} has not six cells");
        };
        let report = Folder::new().report(&[&path(&format!("planted/{case}.json.gz")).unwrap()]).0;
        let step_ms = figure(&report["step"]["mean_ns"]) / 1e6;
        assert!(
            (step_ms / traced_ms.parse::<f64>().unwrap() - 1.0).abs() < 0.05,
            "{case}: {step_ms}"
        );
        let first = &report["advice"][0];
        assert_eq!(first["code"].as_str().unwrap_or("none"), code, "{case}");
        if code != "none" {
            assert!(
                (figure(&first["saving_share"]) - share.parse::<f64>().unwrap()).abs() < 0.1,
                "{first}"
            );
            assert!(first["source"]["file"].as_str().unwrap().ends_with("planted.py"), "{first}");
        }
    }
}

#[test]
fn every_real_trace_replays_to_its_time_and_its_parts_add_up() {
    let (Some(root), mut explained) = (shared_data("data/profiles"), 0) else { return };
    let folders = [
        "kineto",
        "nsys",
        "perfetto",
        "rocpd",
        "rocprof-v1",
        "rocprofv3-csv",
        "rocprofv3-json",
        "rpd",
    ];
    for entry in folders.iter().flat_map(|folder| fs::read_dir(root.join(folder)).unwrap()) {
        let input = entry.unwrap().path();
        let output = Folder::new().run(&["report", "--json", input.to_str().unwrap()]);
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let Some(parts) = report["critical_path"]["parts"].as_array() else { continue };
        let total = figure(&report["critical_path"]["total_ns"]);
        assert_eq!(parts.iter().map(|part| figure(&part["ns"])).sum::<f64>(), total, "{input:?}");
        assert!(
            (figure(&report["critical_path"]["replayed_ns"]) / total - 1.0).abs() < 0.02,
            "{input:?}"
        );
        explained += 1;
    }
    assert!(explained > 25, "{explained}");
}

#[test]
fn a_step_that_the_host_bounds_opens_the_report_with_its_two_causes() {
    let Some(trace) = path("nvidia/train3.json.gz") else { return };
    let text = Folder::new().output(&["report", &trace]);
    let lines = Vec::from_iter(text.lines());
    let line_with = |words: &str| lines.iter().position(|line| line.contains(words)).expect(&text);
    assert!(line_with("A step takes") < 4 && lines.len() <= 60, "{text}");
    assert!(line_with("launch 445 short kernels") < line_with("in \"aten::randn\", and"), "{text}");

    let supposed = Folder::new().report(&[&trace, "--what-if", "kernel:.=2x"]).0;
    assert!(figure(&supposed["what_if"]["saving_share"]) < 0.01);
    assert!(
        Folder::new().refusal(&["report", &trace, "--what-if", "faster"]).contains("kernel:REGEX")
    );
}

#[test]
fn the_flop_of_products_are_those_that_pytorch_counts() {
    let Some(trace) = path("h200/torch-train.json.gz") else { return };
    let report = Folder::new().report(&[&trace]).0;
    for (name, gflop) in [("aten::mm", 12_786.62), ("aten::addmm", 4_262.47)] {
        let own = report["efficiency"]["operators"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["name"] == name);
        let sum: f64 = own.map(|it| figure(&it["flop"])).sum();
        assert!((sum / 1e9 - gflop).abs() < 0.01, "{name}: {sum}");
    }
    let classes = report["efficiency"]["classes"].as_array().unwrap();
    assert_eq!(
        classes.iter().map(|it| figure(&it["total_ns"])).sum::<f64>(),
        figure(&report["totals"]["kernel_ns"])
    );
    assert!(classes.iter().all(|it| it["peak_share"].as_f64().is_none_or(|share| share < 1.0)));
}

#[test]
fn a_diff_tells_of_the_step_and_the_gate_fails_a_slower_one() {
    let Some(recordings) = path("h200/recordings") else { return };
    let folder = Folder::new();
    for name in ["train", "train-fixed"] {
        let archive = format!("{recordings}/{name}.wavetap.tar.gz");
        let mut tar = std::process::Command::new("tar");
        assert!(
            tar.args(["xf", &archive]).current_dir(folder.path("")).status().unwrap().success()
        );
    }
    let diff = folder.output(&["diff", "train.wavetap", "train-fixed.wavetap", "--json"]);
    let step = &serde_json::from_str::<Value>(&diff).unwrap()["step"];
    assert!(
        step["verdict"] == "faster" && (-0.55..-0.4).contains(&figure(&step["change"])),
        "{step}"
    );
    assert!(step["causes"][0]["name"].as_str().unwrap().contains("DataLoader"), "{step}");
    let back = folder.run(&["diff", "train-fixed.wavetap", "train.wavetap", "--fail-above", "20%"]);
    assert_eq!(back.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&back.stderr).contains("in a step"));
}
