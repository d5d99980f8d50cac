//! Programs that reach the GPU through something else than their own HIP calls.

use std::process::Command;

use serde_json::{Value, json};
use wavetap_virtual_node::{Arch, Node, Rocm, test_tool};

use crate::harness::*;
use crate::server::{self, BY_GRID, grids};

/// Under real PyTorch for CPUs, whose operators here launch HIP kernels.
fn with_pytorch(options: &[&str]) -> Option<Recording> {
    run_operators(options, "steps")
}

fn run_operators(options: &[&str], what: &str) -> Option<Recording> {
    let (python, rocm) = (test_tool("pytorch/bin/python")?, Rocm::V5_2_3);
    let script = std::path::absolute("tests/record/programs/operators.py").unwrap();
    let arguments = [script, server::build(rocm).shared_library(), what.into()];
    let (node, arguments) = (two_gpus(), arguments.each_ref().map(|it| it.to_str().unwrap()));
    Some(Recorder::on(&node).options(options).program(python, &arguments).run())
}

/// The count of each group, by its name and shapes.
fn groups(recording: &Recording, by: &str) -> Value {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let entry = |it: &Value| {
        (format!("{} {}", text(&it["name"]), text(&it["shapes"])), it["count"].clone())
    };
    recording.report_with(&["--by", by])["groups"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn kernels_are_tied_to_pytorchs_operators_and_their_shapes() {
    let Some(recording) = with_pytorch(&["--torch"]) else { return };
    assert!(recording.output.status.success() && recording.problems().is_empty());
    let expected = json!({
        "- -": 1,
        "test::scale [[4, 8], [], []]": 3,
        "test::scale [[1, 2, 1, 3, 1, 5], [], [7]]": 1,
        "LayerBackward [[4, 8]]": 3,
    });
    assert_eq!(groups(&recording, "operator"), expected);
    let ranges = groups(&recording, "range");
    assert_eq!([&ranges["step -"], &ranges["Layer -"], &ranges["- -"]], [6, 3, 1]);

    assert!(
        recording.wavetap(&["report", "--by", "operator"]).contains("test::scale [[4, 8], [], []]")
    );
    assert!(recording.table("dispatches").iter().any(|row| row["operator"] == "LayerBackward"));
    let timeline = recording.wavetap(&["export", "--format", "chrome", "-o", "-"]);
    assert!(timeline.contains(r#""operator":"test::scale","shapes":"[[4, 8], [], []]""#));
    #[cfg(feature = "sql")]
    {
        let query = "select distinct inputs from dispatches where operator = 'LayerBackward'";
        assert!(recording.wavetap(&["sql", query, "profile"]).contains(r#"["float"]"#));
    }
}

#[test]
fn a_graphs_kernels_belong_to_the_operators_that_were_captured_while_paused() {
    let Some(recording) = run_operators(&["--torch", "--paused"], "graph") else { return };
    let expected = json!({"test::scale [[4, 8], [], []]": 2, "test::scale [[32], [], []]": 2});
    assert_eq!((groups(&recording, "operator"), recording.problems()), (expected, vec![]));
}

#[test]
fn a_range_of_the_script_chooses_what_is_recorded() {
    let Some(recording) = with_pytorch(&["--torch", "--range", "step"]) else { return };
    let expected = json!({"test::scale [[4, 8], [], []]": 3, "LayerBackward [[4, 8]]": 3});
    assert_eq!((groups(&recording, "operator"), recording.problems()), (expected, vec![]));
}

#[test]
fn a_scripts_own_profiler_sees_every_operator() {
    let Some(python) = test_tool("pytorch/bin/python") else { return };
    let script = "import torch
with torch.profiler.profile() as own:
    x = torch.ones(2, 3).t().neg()
    torch.ops.aten.is_leaf(x)
print(*(event.name for event in own.events()), *x.shape)";
    let observed = |options: &[&str]| {
        let recorder = Recorder::on(&two_gpus()).options(options).program(&python, &["-c", script]);
        String::from_utf8(recorder.run().output.stdout).unwrap()
    };
    let bare = Command::new(&python).args(["-c", script]).output().unwrap();
    assert!(String::from_utf8_lossy(&bare.stdout).contains("aten::transpose"));
    assert_eq!(observed(&["--torch"]).as_bytes(), bare.stdout);
}

#[test]
fn a_program_without_pytorch_says_why_it_has_no_operators() {
    let Some(rocm) = any_rocm() else { return };
    let recording = Recorder::on(&two_gpus()).options(&["--torch"]).serving(rocm, "first=1 wait");
    recording.assert_finding("operators_not_recorded", &["libtorch_cpu.so"]);
    let findings = &recording.report_with(&["--by", "operator"])["findings"];
    assert!(findings.as_array().unwrap().iter().any(|it| it["code"] == "no_groups"));
}

#[test]
fn an_openmp_program_has_kernels_copies_and_the_hsa_calls_that_caused_them() {
    let Some(_) = any_rocm() else { return };
    let node = Node::with_gpus([Arch::Gfx90a, Arch::Gfx90a]);
    let recorder = Recorder::on(&node).env("OMP_TARGET_OFFLOAD", "mandatory");
    let program = recorder.folder.path().join("offload");
    let mut compiler = Command::new("clang-15");
    compiler.args(["-O2", "-fopenmp", "-fopenmp-targets=amdgcn-amd-amdhsa"]);
    compiler.arg("--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode");
    compiler.args([
        "-Xopenmp-target=amdgcn-amd-amdhsa",
        "-march=gfx90a",
        "tests/record/programs/offload.c",
    ]);
    let compiled = compiler.arg("-o").arg(&program).output().unwrap();
    assert!(compiled.status.success(), "{compiled:?}");

    let recording = recorder.program(program, &[]).run();
    assert!(recording.output.status.success() && recording.problems().is_empty());
    recording.assert_matches(&node);
    assert_eq!(recording.each("gpus", "dispatches"), json!([1, 2]));
    assert_eq!(grids(&recording.report_with(BY_GRID)).len(), 3);
    assert!(recording.kernels()[0].0.contains("omp_offloading"));

    let calls = recording.table("calls");
    let caller = |work: &CsvRecord| {
        &calls.iter().find(|it| it["correlation"] == work["correlation"]).unwrap()["name"]
    };
    assert!(
        recording.table("dispatches").iter().all(|row| caller(row).starts_with("hsa_signal_store"))
    );
    let copies: Vec<_> =
        recording.table("transfers").into_iter().filter(|row| row["bytes"] == "400000").collect();
    let kinds: Vec<_> = copies.iter().map(|row| &row["kind"]).collect();
    assert_eq!(kinds.iter().filter(|kind| **kind == "host_to_device").count(), 3);
    assert_eq!(kinds.iter().filter(|kind| **kind == "device_to_host").count(), 3);
    assert!(copies.iter().all(|row| caller(row) == "hsa_amd_memory_async_copy"));
}

#[test]
fn the_python_module_captures_and_marks_ranges() {
    let Some(python) = test_tool("python-3.9/bin/python") else { return };
    let paths = ["tests/record/programs/markers.py", "../../python"]
        .map(|it| std::path::absolute(it).unwrap());
    let (node, kernels) = (two_gpus(), server::build(Rocm::V5_2_3).shared_library());
    let arguments = ["-B", paths[0].to_str().unwrap(), kernels.to_str().unwrap()];
    let recording = Recorder::on(&node)
        .options(&["--paused"])
        .env("PYTHONPATH", &paths[1])
        .program(python, &arguments)
        .run();
    assert!(recording.output.status.success() && recording.problems().is_empty());
    let grids =
        Vec::from_iter(recording.table("dispatches").iter().map(|row| number(row, "grid_x")));
    assert_eq!(
        (grids, groups(&recording, "range")),
        (vec![2, 3], json!({"step -": 2, "layer -": 1}))
    );
}
