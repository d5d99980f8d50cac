//! `wavetap diff`

use std::fs;

use serde_json::{Value, json};
use wavetap_virtual_node::shared_data;

use crate::traces::*;

#[test]
fn the_slow_kernel_comes_first_and_fails_the_check() {
    let scratch =
        Scratch::with(&[("old", HEALTHY), ("new", Job { gemm: "void gemm(float*)", ..FAULTY })]);
    let expected = "\
Kernel time: 23.0 ms → 31.0 ms, +34.8%, beyond the spread (±2.0%)

    Time  Old mean  New mean   Change  Spread  What              Kernel
+2.00 ms   1.00 ms   1.10 ms   +10.0%   ±2.0%  +40.0% on rank 2  gemm(float*)
+6.00 ms    100 µs    400 µs  +300.0%   ±2.0%  slower            ncclDevKernel_Generic
1 kernel is within the spread.
";
    let text = scratch.text(&["diff", "old", "new"]);
    assert!(
        text.starts_with("A step: 1.20 ms → 1.60 ms, +33.3%, beyond") && text.ends_with(expected),
        "{text}"
    );
    let message = scratch.failure(1, &["diff", "old", "new", "--fail-above", "5%"]);
    assert!(message.contains("+40.0% in void gemm(float*)"), "{message}");
    scratch.text(&["diff", "old", "new", "--fail-above", "50", "--kernel", "gemm"]);
    scratch.text(&["diff", "old", "old", "--fail-above", "0%"]);
}

#[test]
fn further_runs_widen_the_spread() {
    let scratch =
        Scratch::with(&[("a", HEALTHY), ("b", Job { slow_us: 1500, ..HEALTHY }), ("new", FAULTY)]);
    let diff = scratch.json(&["diff", "a", "new", "--old", "b", "--fail-above", "5%"]);
    assert_eq!(each(&diff["kernels"], "verdict"), json!(["same", "same", "same"]));
    let doubts = scratch.failure(0, &["diff", "a", "new", "--old", "b", "--fail-above", "5%"]);
    assert!(
        doubts.contains("all kernels together is above the limit of +5.0%, but within the spread"),
        "{doubts}"
    );
}

#[test]
fn a_check_that_compares_nothing_does_not_pass() {
    let scratch = Scratch::with(&[("old", HEALTHY)]);
    let message =
        scratch.failure(2, &["diff", "old", "old", "--kernel", "none", "--fail-above", "5%"]);
    assert!(message.contains("nothing to check"));
    assert!(
        scratch.failure(2, &["diff", "old", "old", "--fail-above", "much"]).contains("such as 5%")
    );
}

#[test]
fn one_kernel_on_two_kinds_of_gpu_is_matched_with_its_metrics() {
    let Some(workloads) = shared_data("data/workloads") else { return };
    let [old, new] =
        ["mi100_vcopy", "mi300x_vcopy"].map(|name| workloads.join(name).display().to_string());
    let diff = Scratch::with(&[]).json(&["diff", &old, &new]);
    assert_eq!(diff["kernels"].as_array().unwrap().len(), 1);
    assert!(diff["kernels"][0]["change"].as_f64().unwrap() < -0.25);
    assert!(each(&diff["findings"], "code").as_array().unwrap().contains(&json!("other_gpus")));
    assert_eq!(diff["metrics"][0]["panel"], "sol");
    assert_eq!(Scratch::with(&[]).json(&["diff", &old, &old])["metrics"], json!([]));
}

#[test]
fn a_counter_that_changed_is_listed_by_the_metric() {
    let scratch = Scratch::with(&[]);
    for (name, waves) in [("old.csv", [64, 66]), ("new.csv", [128, 130])] {
        let row = |index: usize| {
            format!("{index},k,2,1,0,42,43,64,64,{},{}\n", waves[index], 40 + 5 * index)
        };
        let table = format!(
            "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,SQ_WAVES,SQ_INSTS_VALU\n{}{}",
            row(0),
            row(1)
        );
        fs::write(scratch.path(name), table).unwrap();
    }
    let metrics = &scratch.json(&["diff", "old.csv", "new.csv"])["metrics"];
    assert_eq!(
        [each(metrics, "name"), each(metrics, "old"), each(metrics, "new")],
        [json!(["SQ_WAVES"]), json!([65.0]), json!([129.0])]
    );
}

#[test]
fn a_new_side_that_was_cut_or_lost_a_rank_or_a_kernel_fails_the_check() {
    let scratch = Scratch::with(&["old", "cut", "no_rank", "no_kernel"].map(|it| (it, HEALTHY)));
    let text = fs::read_to_string(scratch.path("cut/rank1.json")).unwrap();
    fs::write(scratch.path("cut/rank1.json"), &text[..text.len() - 300]).unwrap();
    fs::remove_file(scratch.path("no_rank/rank3.json")).unwrap();
    for rank in 0..4 {
        let path = scratch.path(&format!("no_kernel/rank{rank}.json"));
        let mut trace: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        trace["traceEvents"].as_array_mut().unwrap().retain(|event| event["name"] != "gemm");
        fs::write(path, trace.to_string()).unwrap();
    }
    for (new, code) in
        [("cut", "damaged"), ("no_rank", "rank_missing"), ("no_kernel", "work_missing")]
    {
        let message = scratch.failure(1, &["diff", "old", new, "--fail-above", "5%"]);
        assert!(message.contains(&format!("--allow {code}")), "{message}");
    }
    let allowed = "--allow=work_missing,kernels_missing";
    scratch.text(&["diff", "old", "no_kernel", "--fail-above", "5%", allowed]);
}

#[test]
fn stalls_in_a_real_trace_fail_the_check() {
    let Some(old) = shared_data("data/h200/torch-decode-graph.json.gz") else { return };
    let unpacked = std::process::Command::new("gzip").arg("-dc").arg(&old).output().unwrap();
    let trace: Value = serde_json::from_slice(&unpacked.stdout).unwrap();
    let (scratch, old) = (Scratch::with(&[]), old.to_str().unwrap());
    let top = scratch.json(&["report", old])["kernels"][0]["name"].clone();
    // The last stall is 10% of all kernel time.
    for (stalls, microseconds) in [(8, 1e6), (1, 1e6), (1, 1e3)] {
        let mut new = trace.clone();
        let events = new["traceEvents"].as_array_mut().unwrap().iter_mut();
        for kernel in events.filter(|event| event["name"] == top).step_by(7).take(stalls) {
            kernel["dur"] = json!(kernel["dur"].as_f64().unwrap() + microseconds);
        }
        fs::write(scratch.path("new.json"), new.to_string()).unwrap();
        scratch.failure(1, &["diff", old, "new.json", "--fail-above", "5%"]);
    }
}

#[test]
fn a_recording_and_pytorchs_trace_of_one_program_have_the_same_kernels() {
    let Some(trace) = shared_data("data/h200/torch-decode-eager.json.gz") else { return };
    let scratch = Scratch::with(&[]);
    scratch.unpack_recording("eager");
    let diff = scratch.json(&["diff", trace.to_str().unwrap(), "eager.wavetap"]);
    let kernels = diff["kernels"].as_array().unwrap();
    assert!(kernels.iter().all(|it| it["old"]["dispatches"] == it["new"]["dispatches"]));
    assert_eq!(kernels.len(), 67);
}
