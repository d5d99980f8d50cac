//! Counters in one run.

use std::collections::BTreeSet;

use serde_json::json;

use super::*;

#[test]
fn the_passes_take_turns_over_like_dispatches_and_each_metric_has_its_samples() {
    let Some(program) = launches() else { return };
    let node = two_gpus();
    let [one, other] = node.gpus() else { panic!() };
    // With two passes, turns by kernel alone would give each size the same pass each time.
    let steps =
        "first=3 first=9 first=3 first=9 first=3 first=3 first=3 gpu=1 first=5 first=5 second=1";
    let recording = with_tracer(&node, &format!("--counters {TWO_PASSES} --rotate"))
        .program(program, &words(steps))
        .run();
    recording.assert_matches(&node);
    assert_eq!(recording.list("runs").len(), 1);
    assert_eq!(recording.problems(), ["passes_left_out"]);
    recording.assert_finding("passes_left_out", &["1 kernel was", "second()"]);

    let measured = recording.measured();
    assert_eq!(measured.numbers(), [1, 2, 5, 7, 8, 10]);
    let rounds = [(one, 3), (one, 9), (one, 3), (one, 3), (other, 5), (other, 1)];
    let counters = TWO_PASSES.split(',').map(|name| measured.values(name));
    let lacking = counters.map(|values| Vec::from_iter((0..6).filter(|it| values[*it].is_none())));
    assert_eq!(BTreeSet::from_iter(lacking), BTreeSet::from([vec![], vec![3, 5]]));
    for (place, (gpu, size)) in rounds.into_iter().enumerate() {
        let hits = measured.values("TCC_HIT_sum")[place];
        assert!(hits.is_none_or(|hits| hits == all_channels(gpu, TCC_HIT, size)));
        assert!(measured.values("SQ_WAVES")[place].is_none_or(|it| Some(it) == waves(gpu, size)));
    }

    let metrics = recording.analysis("metrics");
    let raw = metrics["gpus"][0]["metrics"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["panel"] == "counters");
    assert_eq!(json!(BTreeSet::from_iter(raw.map(|it| it["samples"].as_u64()))), json!([3, 4]));
    assert!(recording.wavetap(&["metrics"]).contains("Samples"));
}

#[test]
fn a_server_is_counted_between_start_and_stop_and_by_a_part_of_a_name() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let node = two_gpus();
    let options = format!("--paused --counters {TWO_PASSES} --rotate --kernel sec|third");
    let mut server =
        with_tracer(&node, &options).program(crate::server::program(rocm), &[]).start();
    server.ask("second=1 second=1 wait");
    server.capture("start");
    server.ask("second=2 first=2 second=2");
    server.capture("stop");
    let live: Value =
        serde_json::from_slice(&server.wavetap(&["metrics", "--json"]).stdout).unwrap();
    assert_eq!(live["gpus"][0]["kernels"][0]["name"], "second()");
    server.ask("second=3 second=3 wait");
    let recording = server.end();
    assert_eq!(recording.problems(), [""; 0]);
    assert_eq!(recording.measured().values("SQ_WAVES"), [waves(&node.gpus()[0], 2)]);
}

#[test]
fn what_one_run_cannot_do_is_refused() {
    for (options, words) in [
        ("--rotate", "needs --counters"),
        ("--rotate --counters SQ_WAVES --instructions", "cannot be used with --instructions"),
        ("--rotate --counters SQ_WAVES --kernel ^a", "a part of a name"),
        ("--rotate --counters SQ_WAVES --rocprofv3-arg=-v", "needs rocprofv3"),
    ] {
        let node = two_gpus();
        let output = with_tracer(&node, options).program("true", &[]).command.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{options}: {output:?}");
    }
}
