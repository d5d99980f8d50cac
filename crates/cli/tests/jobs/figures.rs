//! The counts, sums and means of `wavetap report`, on real files.

use serde_json::{Value, json};
use wavetap_virtual_node::shared_data;

use crate::traces::*;

fn named<'a>(list: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> {
    list.as_array().unwrap().iter().filter(move |entry| entry["name"] == name)
}

#[test]
fn an_operator_has_the_count_and_the_mean_of_its_calls() {
    let Some(trace) = shared_data("data/h200/torch-train.json.gz") else { return };
    let scratch = Scratch::with(&[]);
    scratch.unpack_recording("train");
    for profile in ["train.wavetap", trace.to_str().unwrap()] {
        let report = scratch.json(&["report", profile, "--by", "operator"]);
        let has_shapes = |it: &&Value| it["shapes"] == "[[12544, 768], [768, 3072]]";
        let product = named(&report["groups"], "aten::mm").find(has_shapes).unwrap();
        assert_eq!(product["count"], 32);
        assert!((87_000..90_000).contains(&product["mean_ns"].as_u64().unwrap()), "{product}");
        let [calls, ranges] = ["operators", "ranges"]
            .map(|list| &named(&report[list], "aten::mm").next().unwrap()["count"]);
        assert_eq!(calls, ranges);
    }
}

#[test]
fn a_recursive_range_takes_no_longer_than_the_trace() {
    let Some(trace) = shared_data("data/profiles/kineto/mi300x-device9-one-visible") else {
        return;
    };
    let report = Scratch::with(&[]).json(&["report", trace.to_str().unwrap()]);
    let copy = named(&report["ranges"], "aten::copy_").next().unwrap();
    assert_eq!([&copy["count"], &copy["nested"], &copy["total_ns"]], [7, 2, 463_127_005]);
    assert!(copy["total_ns"].as_u64() < report["totals"]["recorded_ns"].as_u64());
}

#[test]
fn kernels_without_times_are_set_apart_from_those_in_the_mean() {
    let Some(table) = shared_data("data/profiles/rocprof-v1/mi250x8-node8-stencil") else { return };
    let (scratch, table) = (Scratch::with(&[]), table.to_str().unwrap());
    let text = scratch.text(&["report", table]);
    assert!(text.contains("547 ms") && text.contains("100 + 100 untimed  5.47 ms"), "{text}");
    assert_eq!(scratch.json(&["report", table])["kernels"][0]["untimed"], 100);
}

#[test]
fn a_time_past_the_end_is_unknown_and_not_idle() {
    let scratch = Scratch::with(&[("job", HEALTHY)]);
    let report = scratch.json(&["report", "job", "--from", "999s"]);
    assert_eq!(each(&report["gpus"], "busy_ns"), json!([null, null, null, null]));
    let text = scratch.text(&["report", "job", "--from", "999s"]);
    assert!(!text.contains("idle") && text.contains("the profile ends at 6.0"), "{text}");
    for command in [&["export", "job", "-o", "t.json"][..], &["metrics", "job", "--csv"]] {
        let said = scratch.failure(0, &[command, &["--from", "999s"]].concat());
        assert!(said.contains("Nothing was recorded"), "{said}");
    }
}
