//! The chart, in a terminal and as SVG.

use std::fs;

use crate::{Folder, has_finding};

#[test]
fn the_terminal_shows_the_chart_the_sources_and_the_kernels() {
    let text = Folder::with_workload("saxpy", &[0], &[0]).text(&["w"]);
    for part in ["●1", "HBM 1,000 GB/s", "measured on this GPU: device 0", "from the data sheet"]
    {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
    let row = text.lines().find(|line| line.ends_with("saxpy")).unwrap();
    let cells: Vec<_> = row.split_whitespace().collect();
    assert_eq!(cells.join(" "), "1 128 ns FP32 1,024 - - 2 512 HBM 51% saxpy");
}

#[test]
fn names_stay_text() {
    let folder = Folder::with_workload("k<script>&\x1b[2J", &[0], &[0]);
    assert!(folder.text(&["w", "-o", "r.svg"]).contains(r"k<script>&\u{1b}[2J"));
    let svg = fs::read_to_string(folder.path().join("r.svg")).unwrap();
    assert!(svg.contains("k&lt;script&gt;&amp;\u{fffd}[2J") && svg.contains("<circle"));
    assert_eq!(folder.text(&["w", "-o", "-"]), svg);
}

#[test]
fn other_roofs_are_drawn_when_asked_for() {
    let folder = Folder::with_workload("k", &[0], &[0]);
    assert!(!folder.text(&["w"]).contains("matrix BF16 181,043"));
    assert!(folder.text(&["w", "--roof", "matrix-bf16"]).contains("matrix BF16 181,043"));
    assert!(folder.text(&["w", "--top", "0"]).contains("HBM 1,000"));
}

#[test]
fn a_profile_without_counters_lists_its_kernels_and_says_so() {
    let folder = Folder::new();
    folder.write("t.csv", "Index,KernelName,gpu-id,BeginNs,EndNs\n0,k,0,1000,1500\n");
    let result = folder.json(&["t.csv"]);
    let kernel = &result["gpus"][0]["kernels"][0];
    assert!(kernel["total_ns"] == 500 && kernel["gflops"].is_null());
    assert!(has_finding(&result, "no_counters"));
    assert!(folder.text(&["t.csv", "-o", "-"]).contains("no hardware counters"));
}

#[test]
fn absurd_ceilings_still_give_a_chart() {
    let folder = Folder::with_workload("k", &[0], &[0]);
    for row in ["1e300,1e-300", "1e-300,1e300", "0,-1"] {
        folder.write("w/roofline.csv", &format!("device,HBMBw,FP32Flops\n0,{row}\n"));
        assert!(folder.text(&["w", "-o", "r.svg"]).contains('●'), "{row}");
    }
}

#[test]
fn the_picture_replaces_no_input_and_is_only_svg() {
    let folder = Folder::with_workload("k", &[0], &[0]);
    folder.write("w/notes.svg", "mine");
    let cases: [(&[&str], &str); 4] = [
        (&["-o", "w/notes.svg"], "input folder"),
        (&["-o", "r.png"], ".svg"),
        (&["-o", "-", "--json"], "standard output"),
        (&["--roof", "fp128"], "matrix_bf16"),
    ];
    for (arguments, advice) in cases {
        let output = folder.run(&[&["roofline", "w"], arguments].concat());
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(advice), "{arguments:?}");
    }
}
