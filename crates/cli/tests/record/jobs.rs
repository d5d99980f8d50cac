//! Jobs under real Open MPI, with real RCCL.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use wavetap_virtual_node::{Arch, Gpu, Library, Node};

use crate::cluster::*;
use crate::harness::*;

fn job() -> Option<PathBuf> {
    Some(with_rccl("job.hip")?.executable())
}

fn gpus(count: usize, slow: Option<usize>) -> Node {
    let milliseconds = |place| if Some(place) == slow { 400 } else { 10 };
    let gpu = |place| {
        Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_millis(milliseconds(place)))
    };
    Node::builder().gpus((0..count).map(gpu)).build()
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}

fn has_leftovers(profile: &Path) -> bool {
    ["logs", "staging", ".turn"].iter().any(|name| profile.join(name).exists())
}

#[test]
fn of_four_ranks_the_slow_one_and_the_wrong_clock_are_found() {
    let Some(program) = job() else { return };
    let [(_, healthy), (node, slow)] = [None, Some(3)].map(|slow| {
        let node = gpus(4, slow);
        let cluster = Cluster::new(&node, &program);
        cluster.script(
            "place",
            r#"[ "$OMPI_COMM_WORLD_RANK" = 1 ] && export OTHER_HOST=other; exec "$@""#,
        );
        let recording =
            cluster.record(&[&mpirun("4"), &["sh", "place"], &RECORD, &["./job", "train"]]);
        (node, recording)
    });
    assert_eq!(slow.problems(), [""; 0]);
    assert!(!has_leftovers(&slow.folder.path().join("profile")));
    let job = &slow.report["job"];
    assert_eq!(each(&job["ranks"], "rank"), json!([0, 1, 2, 3]));
    assert_eq!(
        each(&job["ranks"], "kfd_node"),
        Value::from_iter(node.gpus().iter().map(|it| it.kfd_node))
    );
    assert!(each(&job["ranks"], "identity").as_array().unwrap().iter().all(|it| it == "exact"));
    assert_eq!(job["ranks"][1]["host"], "other");

    let straggler = &job["straggler"];
    assert_eq!([&straggler["rank"], &straggler["pci"]], [&json!(3), &job["ranks"][3]["pci"]]);
    assert_eq!(straggler["kernel"]["name"], "forward()");
    let text = slow.wavetap(&["report", "profile"]);
    println!("{text}");
    assert!(
        text.contains(&format!("Straggler: Rank 3 on GPU {}", straggler["pci"].as_str().unwrap()))
    );
    let all = &job["operations"][0];
    assert_eq!(
        [&all["operation"], &all["matched"], &all["bytes"]],
        [&json!("all_reduce"), &json!(12), &json!(96_000_000)]
    );
    // 8 MB in the virtual node's 1 ms, times 2 (4 - 1) / 4.
    assert!(all["bus_bytes_per_second"].as_u64().unwrap().abs_diff(12_000_000_000) < 300_000_000);

    let clock = &job["clocks"][1];
    let error = (clock["correction_ns"].as_i64().unwrap() + 5_000_000).unsigned_abs();
    assert!(clock["ranks"] == json!([1]) && error < 300_000, "{clock}");
    assert!(error <= clock["error_ns"].as_u64().unwrap());
    let mut ends = Vec::from_iter(
        (slow.table("dispatches").iter())
            .filter(|row| row["kernel"].starts_with("nccl"))
            .map(|row| number(row, "end_ns")),
    );
    ends.sort_unstable();
    assert_eq!(ends.len(), 12 * 4);
    assert!(ends.chunks(4).all(|step| step[3] - step[0] < 400_000), "{ends:?}");
    if cfg!(feature = "sql") {
        let query = "select max(late) < 400000 as are_aligned, count(*) as found from \
                     (select max(end_ns) - min(end_ns) as late from collectives group by sequence)";
        assert_eq!(
            slow.wavetap(&["sql", query, "profile", "--csv"]),
            "are_aligned,found\ntrue,12\n"
        );
    }

    let baseline = healthy.folder.path().join("profile");
    let diff = slow.wavetap(&["diff", baseline.to_str().unwrap(), "profile", "--json"]);
    let first = &serde_json::from_str::<Value>(&diff).unwrap()["kernels"][0];
    assert_eq!(
        [&first["name"], &first["verdict"], &first["outlier"]["rank"]],
        [&json!("forward()"), &json!("slower"), &json!(3)]
    );
}

#[test]
fn a_rank_that_idles_between_collectives_is_not_blamed_for_rccls_set_up() {
    let Some(program) = job() else { return };
    let node = gpus(2, None);
    let recording =
        Cluster::new(&node, &program).record(&[&RECORD, &mpirun("2"), &["./job", "dawdle"]]);
    let straggler = &recording.report["job"]["straggler"];
    assert_eq!(json!([straggler["rank"], straggler["late_start_ns"]]), json!([1, null]));
    assert!(!straggler["sentence"].as_str().unwrap().contains("ncclCommInitRank"), "{straggler:#}");
    // It sleeps at least this long between the first all-reduce and the last.
    assert!(straggler["extra_idle_ns"].as_u64().unwrap() >= 11 * 290_000_000, "{straggler:#}");
}

#[test]
fn outside_the_launcher_ranks_on_another_host_are_recorded_too() {
    let Some(program) = job() else { return };
    let node = gpus(4, None);
    let cluster = Cluster::new(&node, &program);
    // As ssh does, it starts the daemon with none of our variables.
    let mut own = format!("OTHER_HOST={}", cluster.path("other").display());
    for (name, value) in node.environment().iter().filter(|(name, _)| *name != "LD_PRELOAD") {
        own += &format!(" {name}={}", value.display());
    }
    cluster.script("remote", &format!(r#"shift; exec env -i PATH="$PATH" {own} sh -c "$*""#));
    let agent = cluster.path("remote");
    let hosts =
        ["--mca", "plm_rsh_agent", agent.to_str().unwrap(), "-H", "localhost:2,127.0.0.2:2"];
    let recording = cluster.record(&[&RECORD, &mpirun("4"), &hosts, &["./job", "kinds"]]);
    assert_eq!(recording.problems(), ["stacks_incomplete"]);
    let job = &recording.report["job"];
    assert_eq!(each(&job["ranks"], "kfd_node"), json!([2, 3, 4, 5]));
    assert_eq!(each(&job["clocks"], "ranks"), json!([[0, 1], [2, 3]]));
    assert!(job["clocks"][1]["correction_ns"].as_i64().unwrap().abs_diff(-5_000_000) < 300_000);

    let mut found = job["collectives"].as_array().unwrap().clone();
    found.sort_by_key(|it| it["bytes"].as_u64());
    let facts = |it: &Value| json!([it["operation"], it["sequence"], it["bytes"], it["found"]]);
    let expected = json!([
        ["all_reduce", 0, 28, 2],
        ["all_reduce", 0, 28, 2],
        ["broadcast", 0, 100, 4],
        ["all_to_all", null, 800, 4],
        ["all_gather", 1, 8000, 4],
    ]);
    assert_eq!(Value::from_iter(found.iter().map(facts)), expected);
    assert_eq!(
        BTreeSet::from_iter(found.iter().map(|it| it["communicator"].as_str().unwrap())).len(),
        3
    );
    let calls = recording.each("calls", "name");
    assert!(
        calls.to_string().contains("ncclBcast") && !calls.to_string().contains("ncclBroadcast")
    );
}

#[test]
fn a_missing_rank_and_a_shared_gpu_are_findings() {
    let Some(program) = job() else { return };
    let (node, crowded) = (gpus(2, None), ["./job", "crowded"]);
    for words in [[&mpirun("3")[..], &RECORD, &crowded], [&RECORD, &mpirun("3"), &crowded]] {
        let recording = Cluster::new(&node, &program).record(&words);
        recording.assert_finding("rank_missing", &["has 3 ranks", "rank 2."]);
        recording.assert_finding("gpu_shared", &["Ranks 0 and 1"]);
    }
}

#[test]
fn the_ranks_of_a_job_find_one_folder_and_never_an_earlier_jobs() {
    let Some(program) = job() else { return };
    let node = gpus(2, None);
    let cluster = Cluster::new(&node, &program);
    // With the variables that srun sets, which are the same each time. Each task sees one GPU.
    let srun = |options: &[&str]| {
        let start = |rank: &str| {
            let mut task =
                cluster.command(&[&[*WAVETAP, "record"], options, &["--", "./job", "crowded"]]);
            task.envs([
                ("SLURM_JOB_ID", "7"),
                ("SLURM_STEP_ID", "0"),
                ("SLURM_STEP_NUM_TASKS", "2"),
            ]);
            task.envs([("SLURM_PROCID", rank), ("ROCR_VISIBLE_DEVICES", rank)]).spawn().unwrap()
        };
        ["0", "1"].map(start).map(|mut task| task.wait().unwrap().code().unwrap())
    };
    assert_eq!([srun(&[]), srun(&[])], [[0, 0]; 2]);
    assert_eq!(srun(&["-o", "job.wavetap"]), [2, 2]);
    assert_eq!(srun(&["-o", "job.wavetap", "--force"]), [0, 0]);
    for name in ["job.wavetap", "job-2.wavetap"] {
        let report = cluster.run(&[&[*WAVETAP, "report", name, "--json"]]);
        let report: Value = serde_json::from_slice(&report.stdout).unwrap();
        assert_eq!(each(&report["job"]["ranks"], "kfd_node"), json!([2, 3]));
        assert_eq!(
            (each(&report["gpus"], "hip"), &report["findings"]),
            (json!([0, 0]), &json!([]))
        );
        assert!(!has_leftovers(&cluster.path(name)));
    }
    assert_eq!(srun(&["-o", "passes", "--backend", "tracer", "--counters", "full"]), [2, 2]);
    assert!(!cluster.path("job-3.wavetap").exists() && !cluster.path("passes").exists());
}

#[test]
fn one_process_with_two_gpus_is_followed_in_a_privately_loaded_library() {
    let Some(library) = with_rccl("job.hip").map(|job| job.shared_library()) else { return };
    let loader = source("load_privately.c", Library::ROCM).executable();
    let recording = Recorder::on(&gpus(2, None))
        .program(loader, &[library.to_str().unwrap(), "job", "one"])
        .run();
    assert_eq!((recording.stdout().lines().last(), recording.problems()), (Some("4"), vec![]));
    let job = &recording.report["job"];
    assert_eq!(each(&job["ranks"], "kfd_node"), json!([2, 3]));
    assert_eq!(
        (each(&job["collectives"], "found"), each(&job["collectives"], "bytes")),
        (json!([2]), json!([40]))
    );
    let calls = recording.table("calls");
    let all_reduces = calls.iter().filter(|call| call["name"] == "ncclAllReduce");
    assert_eq!(Vec::from_iter(all_reduces.map(|call| &call["error"])), ["", "", "ncclResult_t 4"]);
}

#[test]
fn every_collective_of_rccl_is_recorded_with_its_bytes() {
    let Some(program) = job() else { return };
    let node = gpus(2, None);
    let recording =
        Cluster::new(&node, &program).record(&[&RECORD, &mpirun("2"), &["./job", "every"]]);
    assert_eq!(recording.problems(), [""; 0]);
    let mut found = recording.report["job"]["collectives"].as_array().unwrap().clone();
    found.sort_by_key(|it| it["offset_ns"].as_u64());
    let facts = |it: &Value| json!([it["operation"], it["bytes"], it["found"]]);
    // As in rccl-tests, the size is that of the larger of a rank's two buffers.
    let expected = json!([
        ["all_reduce", 100 * 4, 2],
        ["all_gather", 200 * 2 * 2, 2],
        ["reduce_scatter", 300 * 8 * 2, 2],
        ["broadcast", 400, 2],
        ["reduce", 500 * 4, 2],
        ["all_to_all", 600 * 2 * 2, 2],
        ["gather", 700 * 8 * 2, 2],
        ["all_to_all", 800 * 4 * 2, 2],
        ["scatter", 900 * 2, 2],
    ]);
    assert_eq!(Value::from_iter(found.iter().map(facts)), expected);
    recording.assert_matches(&node);
}
