//! What is counted, on which GPU and of which dispatches.

use std::fs;
use std::time::Duration;

use super::*;

#[test]
fn each_dispatch_has_the_counts_of_its_own_gpu() {
    let Some(program) = launches() else { return };
    let node = two_gpus();
    let [one, other] = node.gpus() else { panic!() };
    let recording = with_tracer(&node, "--pmc SQ_WAVES TCC_HIT_sum TCC_MISS[17] L2CacheHit")
        .program(program, &words("first=3 gpu=1 first=5 gpu=0 second=700000"))
        .run();

    assert!(recording.problems().is_empty());
    recording.assert_matches(&node);
    recording.assert_finding("serialised", &["one at a time"]);
    let (measured, ran) = (recording.measured(), [(one, 3), (other, 5), (one, 700_000)]);
    assert_eq!(measured.values("SQ_WAVES"), ran.map(|(gpu, size)| waves(gpu, size)));
    let hits = ran.map(|(gpu, size)| Some(all_channels(gpu, TCC_HIT, size)));
    assert_eq!(measured.values("TCC_HIT_sum"), hits);
    let misses = ran.map(|(gpu, size)| Some(gpu.planted_count(TCC_MISS, 17, size) as f64));
    assert_eq!(measured.values("TCC_MISS[17]"), misses);
    let (hits, misses) = (all_channels(one, TCC_HIT, 3), all_channels(one, TCC_MISS, 3));
    let rate = measured.values("L2CacheHit")[0].unwrap();
    assert!((rate - 100.0 * hits / (hits + misses)).abs() < 1e-9, "{rate}");
    assert!(!recording.folder.path().join("profile/logs").exists());
}

#[test]
fn the_dies_of_an_mi300_are_added_up_or_told_apart() {
    let Some(program) = launches_for(Arch::Gfx942) else { return };
    let node = Node::with_gpus([Arch::Gfx942]);
    let count = |event, channel| node.gpus()[0].planted_count(event, channel, 2) as f64;
    let options = "--pmc SQ_WAVES TCC_HIT_sum TCC_HIT[100]";
    let measured = with_tracer(&node, options).program(program, &["first=2"]).run().measured();

    let in_four_engines = (0..8).map(|die| 4.0 * count(SQ_WAVES, 16 * die)).sum();
    assert_eq!(measured.values("SQ_WAVES"), [Some(in_four_engines)]);
    let hits = (0..128).map(|channel| count(TCC_HIT, channel)).sum();
    assert_eq!(measured.values("TCC_HIT_sum"), [Some(hits)]);
    assert_eq!(measured.values("TCC_HIT[100]"), [Some(count(TCC_HIT, 100))]);
}

#[test]
fn rdna_counts_too() {
    for arch in [Arch::Gfx1030, Arch::Gfx1100] {
        let Some(program) = launches_for(arch) else { return };
        let node = Node::with_gpus([arch]);
        let recording =
            with_tracer(&node, "--pmc GRBM_GUI_ACTIVE").program(program, &["first=6"]).run();
        let planted = node.gpus()[0].planted_count(2, 0, 6) as f64;
        assert_eq!(recording.measured().values("GRBM_GUI_ACTIVE"), [Some(planted)]);
    }
}

#[test]
fn the_full_set_gives_every_metric() {
    let Some(program) = launches() else { return };
    let node = Node::builder().gpu(Arch::Gfx908).gpu(Arch::Gfx90a).build();
    let gpu = &node.gpus()[1];
    let recording =
        with_tracer(&node, "--counters full").program(program, &words("gpu=1 first=4")).run();
    assert_eq!((recording.problems(), recording.kernels()), (vec![], vec![("first()", 1)]));

    let metrics = recording.analysis("metrics");
    let metrics = &entry(&metrics["gpus"], "kfd_node", gpu.kfd_node)["metrics"];
    let lacks_value = |metric: &&Value| metric["value"].is_null() && metric["channels"].is_null();
    let lacking: Vec<_> = metrics.as_array().unwrap().iter().filter(lacks_value).collect();
    assert!(lacking.is_empty(), "{lacking:#?}");
    let (hits, misses) = (all_channels(gpu, TCC_HIT, 4), all_channels(gpu, TCC_MISS, 4));
    let rate = entry(metrics, "id", "sol.l2_hit_rate")["value"].as_f64().unwrap();
    assert!((rate - 100.0 * hits / (hits + misses)).abs() < 1e-6, "{rate}");
    assert_eq!(entry(metrics, "id", "l2.memory_peak")["value"], 1638.4, "as in the data sheet");
}

#[test]
fn unlike_gpus_count_what_each_has() {
    let Some(program) = launches() else { return };
    let node = two_gpus();
    let recording = with_tracer(&node, "--counters SQ_WAVES,SQ_INSTS_VALU_FMA_F32")
        .program(program, &words("first=1 gpu=1 first=2"))
        .run();

    recording.assert_finding("not_measured", &["gfx908", "SQ_INSTS_VALU_FMA_F32"]);
    let (measured, gpus) = (recording.measured(), node.gpus());
    assert_eq!(measured.values("SQ_WAVES"), [waves(&gpus[0], 1), waves(&gpus[1], 2)]);
    let multiply_adds = (ENGINES * gpus[0].planted_count(33, 0, 1)) as f64;
    assert_eq!(measured.values("SQ_INSTS_VALU_FMA_F32"), [Some(multiply_adds), None]);
}

#[test]
fn filters_choose_the_dispatches_and_the_timeline_keeps_all() {
    let Some(program) = launches() else { return };
    for (filter, numbers) in [
        ("--kernel ^second\\(", &[2, 4][..]),
        ("--skip-kernel second --launch 2-", &[3, 5]),
        ("--dispatch 1,4-", &[1, 4, 5]),
    ] {
        let node = two_gpus();
        let recording = with_tracer(&node, &format!("--counters SQ_WAVES {filter}"))
            .program(&program, &words("first=1 second=2 first=3 second=4 first=5"))
            .run();
        assert_eq!(recording.kernels(), [("first()", 3), ("second()", 2)]);
        assert!(recording.problems().is_empty());
        let measured = recording.measured();
        assert_eq!(measured.numbers(), numbers);
        let planted: Vec<_> = numbers.iter().map(|size| waves(&node.gpus()[0], *size)).collect();
        assert_eq!(measured.values("SQ_WAVES"), planted);
    }
}

#[test]
fn a_filter_that_leaves_nothing_is_a_finding() {
    let Some(program) = launches() else { return };
    for (filter, cause) in [("--kernel third", "ran first()"), ("--dispatch 9", "ranges")] {
        with_tracer(&two_gpus(), &format!("--counters SQ_WAVES {filter}"))
            .program(&program, &["first=1"])
            .run()
            .assert_finding("not_measured", &[cause]);
    }
}

#[test]
fn rocprofs_input_file_is_followed_as_windows_saves_it() {
    let Some(program) = launches() else { return };
    let node = two_gpus();
    let recorder = with_tracer(&node, "-i input.txt");
    let text = "\u{feff}pmc : SQ_WAVES\r\npmc : TCC_HIT_sum\r\nrange: 1:3\r\ngpu: 1\r\n";
    let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(recorder.folder.path().join("input.txt"), bytes).unwrap();
    let recording =
        recorder.program(program, &words("first=1 first=2 gpu=1 first=3 first=4")).run();

    assert_eq!((recording.problems(), node.ledger().len()), (vec![], 4), "one pass has both");
    assert_eq!(recording.measured().values("SQ_WAVES"), [waves(&node.gpus()[1], 3)]);
}

#[test]
fn kernels_of_several_streams_run_alone_and_may_wait_for_each_other() {
    let Some(program) = launches() else { return };
    let slow = Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_millis(20));
    let node = Node::builder().gpu(slow).build();
    let steps = "stream=1 first=1 first=2 stream=2 second=3 follow=1 second=4 stream=3 first=5";
    let recording = with_tracer(&node, "--pmc SQ_WAVES").program(program, &words(steps)).run();

    assert!(recording.problems().is_empty());
    let planted = [1, 2, 3, 4, 5].map(|size| waves(&node.gpus()[0], size));
    assert_eq!(recording.measured().values("SQ_WAVES"), planted);
    let mut ran = node.ledger();
    ran.sort_by_key(|kernel| kernel.start_ns);
    assert!(ran.windows(2).all(|pair| pair[0].end_ns <= Some(pair[1].start_ns)));
}

#[test]
fn collectives_are_skipped_with_a_note() {
    let Some(program) = launches() else { return };
    let node = two_gpus();
    let recording = with_tracer(&node, "--pmc SQ_WAVES")
        .program(program, &words("first=1 collective=2 first=3"))
        .run();

    recording.assert_finding("collectives_skipped", &["ncclDevKernel_Generic"]);
    assert_eq!((recording.problems(), recording.kernels().len()), (vec![], 2));
    let planted = [1, 3].map(|size| waves(&node.gpus()[0], size));
    assert_eq!(recording.measured().values("SQ_WAVES"), planted);
}

#[test]
fn a_kernel_that_keeps_others_waiting_is_not_measured_and_ends_no_program() {
    let Some(program) = launches() else { return };
    let slow = Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_secs(1));
    let node = Node::builder().gpu(slow).build();
    let recording = with_tracer(&node, "--pmc SQ_WAVES --serial-timeout 1ms")
        .program(program, &words("stream=1 stream=2 first=1 stream=1 first=2"))
        .run();

    assert!(recording.output.status.success());
    recording.assert_finding("not_serialised", &["first", "--serial-timeout"]);
    assert!(recording.measured().values("SQ_WAVES").iter().all(Option::is_none));
}

#[test]
fn a_radeon_at_the_automatic_power_level_is_not_trusted() {
    let Some(program) = launches_for(Arch::Gfx1100) else { return };
    let node = Node::with_gpus([Arch::Gfx1100]);
    let file =
        format!("/sys/bus/pci/devices/{}/power_dpm_force_performance_level", node.gpus()[0].pci);
    for (level, problems) in [("auto\n", vec!["counters_asleep"]), ("profile_standard\n", vec![])] {
        node.write_file(&file, level);
        let recording =
            with_tracer(&node, "--counters SQ_WAVES").program(&program, &["first=1"]).run();
        assert_eq!(recording.problems(), problems);
    }
}

#[test]
fn a_limiter_that_the_driver_keeps_on_is_a_finding() {
    let Some(rocm) = wavetap_virtual_node::Rocm::with_aqlprofile() else { return };
    let node = two_gpus();
    node.write_file(
        format!("/sys/bus/pci/devices/{}/ptl/ptl_enable", node.gpus()[0].pci),
        "enabled\n",
    );
    let count = |recorder: Recorder| {
        recorder.options(&["--counters", "SQ_WAVES", "--rotate"]).scenario(rocm, &["blocks"])
    };
    assert!(count(Recorder::on(&node)).problems().is_empty());
    let refused = count(Recorder::on(&node).env("VIRTUAL_KFD_NO_PERFMON", "1"));
    refused.assert_finding("counters_asleep", &["Peak TOPS Limiter", "CAP_PERFMON"]);
}
