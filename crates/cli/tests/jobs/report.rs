//! `wavetap report` on the ranks of a job.

use std::fs::{self, File};

use serde_json::{Value, json};
use wavetap_virtual_node::shared_data;

use crate::traces::*;

#[test]
fn imported_ranks_are_aligned_and_explained_and_stay_so_in_a_store() {
    let scratch = Scratch::with(&[("job", FAULTY)]);
    scratch.text(&["import", "job", "-o", "stored"]);
    for input in [&["job"][..], &["stored"], &["stored", "--from", "0"], &["job", "--from", "0"]] {
        let report = scratch.json(&[&["report"], input].concat());
        let job = &report["job"];
        assert_eq!(report["findings"], json!([]));
        assert_eq!(report["totals"]["work_span_ns"], 7_950_000, "{input:?}");
        assert_eq!(each(&job["clocks"], "correction_ns"), json!([0, -5_000_000, 0, 0]));
        assert_eq!(each(&job["clocks"], "error_ns"), json!([0, 500_000, 500_000, 500_000]));
        assert_eq!(each(&job["ranks"], "wait_ns"), json!([2_000_000, 2_000_000, 0, 2_000_000]));
        assert_eq!(
            [&job["straggler"]["rank"], &job["straggler"]["kernel"]["name"]],
            [&json!(2), &json!("gemm")]
        );
        // 1 MB in 100 µs, times 2 (4 - 1) / 4.
        assert_eq!(job["operations"][0]["bus_bytes_per_second"], 15_000_000_000_u64);
        assert_eq!(each(&report["operators"], "name"), json!(["aten::mm", "aten::linear"]));
        assert_eq!(each(&report["operators"], "total_ns"), json!([22_000_000, 1_000_000]));
        assert_eq!(each(&report["steps"], "compute_ns"), json!(vec![4_600_000; 5]));
    }
    let text = scratch.text(&["report", "job"]);
    assert!(
        text.contains("with an error of at most 500 µs. Corrected: rank 1 by -5.00 ms."),
        "{text}"
    );
}

#[test]
fn a_users_kernel_counts_as_communication_once_it_is_named() {
    let scratch = Scratch::with(&[("job", HEALTHY)]);
    let report = scratch.json(&["report", "job", "--communication", "^own_"]);
    let rank = &report["job"]["ranks"][0];
    assert_eq!([&rank["compute_ns"], &rank["communication_ns"]], [5_000_000, 750_000]);
    assert_eq!(each(&report["job"]["operations"], "matched"), json!([5, 5]));
    assert_eq!(report["job"]["straggler"], Value::Null);
}

#[test]
fn a_rank_whose_file_is_gone_is_a_warning() {
    let scratch = Scratch::with(&[("job", HEALTHY)]);
    fs::remove_file(scratch.path("job/rank2.json")).unwrap();
    let finding = &scratch.json(&["report", "job"])["findings"][0];
    assert_eq!([&finding["code"], &finding["severity"]], ["rank_missing", "warning"]);
    // It is not stored, so the rank can be read beside the store.
    scratch.text(&["import", "job", "-o", "stored"]);
    let other = Scratch::with(&[("job", HEALTHY)]);
    let whole = scratch.json(&["report", "stored", other.path("job/rank2.json").to_str().unwrap()]);
    assert_eq!(
        (&whole["findings"], &whole["job"]["collectives"][0]["found"]),
        (&json!([]), &json!(4))
    );
}

#[test]
fn the_breakdown_is_that_of_holistic_trace_analysis() {
    let Some(traces) = shared_data("data/profiles/kineto") else { return };
    // It reads no merged trace, so it gets each rank's events as a file.
    let (merged, split) =
        (traces.join("rocm-4ranks-merged/merged_all_events.json.gz"), Scratch::with(&[]));
    let whole = std::io::BufReader::new(flate2::read::GzDecoder::new(File::open(&merged).unwrap()));
    let whole: Value = serde_json::from_reader(whole).unwrap();
    for rank in 0..4 {
        let own =
            whole["traceEvents"].as_array().unwrap().iter().filter(|it| it["args"]["rank"] == rank);
        let trace = json!({"distributedInfo": {"rank": rank}, "traceEvents": Vec::from_iter(own)});
        fs::write(split.path(&format!("{rank}.json")), format!("{trace:#}")).unwrap();
    }
    let dlrm = traces.join("v100-8ranks-dlrm");
    for (ours, theirs, ranks) in [(&dlrm, &*dlrm, 8), (&merged, split.0.path(), 4)] {
        let Some(theirs) = peer("hta_breakdown.py", theirs) else { return };
        let theirs: Value = serde_json::from_str(&theirs).unwrap();
        let ours = &split.json(&["report", ours.to_str().unwrap()])["job"]["ranks"];
        assert_eq!([ours, &theirs["ranks"]].map(|list| list.as_array().unwrap().len()), [ranks; 2]);
        for rank in 0..ranks {
            let number = |list: &Value, key: &str| list[rank][key].as_f64().unwrap();
            // Its times are floats, and its percentages have two decimals.
            for figure in ["span", "compute", "idle"] {
                let both = [
                    number(ours, &format!("{figure}_ns")) / 1e3,
                    number(&theirs["ranks"], &format!("{figure}_us")),
                ];
                assert!((both[0] - both[1]).abs() < 1.0, "{figure} of rank {rank}: {both:?}");
            }
            let both = [
                100.0 * number(ours, "overlap_share"),
                number(&theirs["ranks"], "overlap_percent"),
            ];
            assert!((both[0] - both[1]).abs() < 0.006, "overlap of rank {rank}: {both:?}");
        }
    }
}

#[test]
fn rccls_one_kernel_is_told_apart_by_pytorchs_records() {
    let Some(trace) =
        shared_data("data/profiles/kineto/rocm-4ranks-merged/merged_nccl_only.json.gz")
    else {
        return;
    };
    let job = &Scratch::with(&[]).json(&["report", trace.to_str().unwrap()])["job"];
    assert_eq!(each(&job["operations"], "operation"), json!(["all_reduce", "broadcast"]));
    assert_eq!(each(&job["operations"], "matched"), json!([15, 6]));
    assert_eq!(job["straggler"]["rank"], 3);
}
