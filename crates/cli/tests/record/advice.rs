//! Advice for HIP programs whose problems are planted.

use std::time::Duration;

use wavetap_virtual_node::{Arch, Build, Gpu, Node};

use crate::harness::*;

#[test]
fn the_planted_line_is_the_first_advice_and_hidden_host_work_gets_none() {
    let Some(rocm) = any_rocm() else { return };
    let program = source("planted.hip", rocm).flag("-g").executable();
    let gpu = Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_millis(20));
    let node = Node::builder().gpus([gpu]).build();
    let cases = [
        ("host_work", "prepares", 40.0 / 60.0),
        ("sync", "waits", 14.0 / 34.0),
        ("allocation", "frees", 14.0 / 34.0),
    ];
    for (code, comment, share) in cases {
        let recording = Recorder::on(&node).program(&program, &[code]).run();
        let (first, text) =
            (&recording.list("advice")[0], recording.wavetap(&["report", "profile"]));
        assert!(
            first["code"] == code && first["source"]["line"] == line_of("planted.hip", comment),
            "{text}"
        );
        // The simulated GPU shares the cores with other tests.
        assert!((first["saving_share"].as_f64().unwrap() - share).abs() < 0.2, "{text}");
    }
    let healthy = Recorder::on(&node).program(&program, &["none"]).run();
    let promised = healthy.list("advice").iter().map(|it| it["saving_share"].as_f64().unwrap());
    assert!(promised.fold(0.0, f64::max) < 0.15, "{}", healthy.wavetap(&["report", "profile"]));
}

#[test]
fn the_gpu_that_the_other_threads_wait_for_is_named() {
    let Some(rocm) = any_rocm() else { return };
    let program = source("threads_and_gpus.hip", rocm).flag("-g").executable();
    let gpu = || Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_millis(20));
    let node = Node::builder().gpus([gpu(), gpu(), gpu()]).build();
    let recording = Recorder::on(&node).program(&program, &[]).run();
    let (first, text) = (&recording.list("advice")[0], recording.wavetap(&["report", "profile"]));
    let busiest = recording.list("gpus").iter().find(|gpu| gpu["hip"] == 1).unwrap();
    assert!(
        first["code"] == "imbalance"
            && first["message"].as_str().unwrap().contains(busiest["pci"].as_str().unwrap())
            && first["source"]["line"] == line_of("threads_and_gpus.hip", "launches"),
        "{text}"
    );
    assert!((first["saving_share"].as_f64().unwrap() - 0.5).abs() < 0.2, "{text}");
}

#[test]
fn a_plain_report_names_the_kernel_that_spills() {
    let Some(rocm) = any_rocm() else { return };
    let program = Build::new("tests/programs/resources.hip", rocm).executable();
    let node = Node::builder().gpus([Gpu::builder(Arch::Gfx90a)]).build();
    let recording = Recorder::on(&node).program(&program, &[]).run();
    let spills = recording.list("advice").iter().filter(|it| it["code"] == "spills");
    assert!(spills.map(|it| &it["kernel"]).eq(["spilling"]));
    assert!(recording.wavetap(&["report", "profile"]).contains("spills"));
    let listed = recording.wavetap(&["kernels", "profile", "--kernel", "spilling"]);
    assert!(listed.contains("yes  16 of 32  registers"), "{listed}");
}
