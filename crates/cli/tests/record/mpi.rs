//! Programs under real Open MPI and real MPICH.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use wavetap_virtual_node::{Arch, Node, Rocm, system_tool};

use crate::cluster::{self, Cluster, RECORD};
use crate::harness::*;

const MS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
enum Mpi {
    Open,
    Mpich,
}

impl Mpi {
    fn installed() -> Vec<Self> {
        [Self::Open, Self::Mpich]
            .into_iter()
            .filter(|mpi| system_tool(mpi.headers()).is_some())
            .collect()
    }

    fn headers(self) -> &'static str {
        match self {
            Self::Open => "/usr/lib/x86_64-linux-gnu/openmpi/include",
            Self::Mpich => "/usr/include/x86_64-linux-gnu/mpich",
        }
    }

    fn build(self, program: &str) -> PathBuf {
        let library = match self {
            Self::Open => "/usr/lib/x86_64-linux-gnu/openmpi/lib/libmpi.so",
            Self::Mpich => "/usr/lib/x86_64-linux-gnu/libmpich.so",
        };
        let flags =
            ["-g", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", &format!("-I{}", self.headers())]
                .map(str::to_owned);
        flags
            .into_iter()
            .fold(source(program, Rocm::V5_2_3), |build, it| build.flag(it))
            .link_file(library)
            .executable()
    }

    fn launcher(self, ranks: &str) -> Vec<&str> {
        match self {
            Self::Open => cluster::mpirun(ranks),
            Self::Mpich => vec!["mpiexec.mpich", "-n", ranks],
        }
    }
}

fn node() -> Node {
    Node::with_gpus([Arch::Gfx90a; 3])
}

/// The operations of one rank, in their order: each with its bytes, its peer and its tag.
fn operations_of(rank: &str, recording: &Recording) -> Vec<String> {
    let mut rows = recording.table("messages");
    rows.retain(|row| row["rank"] == rank);
    rows.sort_by_key(|row| (number(row, "called_ns"), row["operation"].clone()));
    rows.iter()
        .map(|row| {
            ["operation", "bytes", "peer", "tag"].map(|it| &*row[it]).join(" ").trim().to_owned()
        })
        .collect()
}

#[test]
fn every_operation_has_its_bytes_its_peer_and_its_counterpart() {
    for mpi in Mpi::installed() {
        let node = node();
        let cluster = Cluster::new(&node, &mpi.build("messages.c"));
        let recording = cluster.record(&[&RECORD, &mpi.launcher("3"), &["./job"]]);
        assert_eq!(recording.stdout(), "done");
        #[rustfmt::skip]
        let expected = [
            "barrier", "send 40 1 10", "recv 44 2 11", "send 44 1 11", "recv 48 1 12", "send 48 2 12",
            "recv 52 2 13", "send 52 1 13", "recv 52 2 13", "send 52 1 13", "recv 56 2 14", "send 56 1 14",
            "broadcast 80 2", "all_reduce 84", "all_to_all 24", "gather 24 0", "recv 120 2 30", "reduce 124 2",
        ];
        assert_eq!(operations_of("0", &recording), expected, "{mpi:?}");
        let operations = recording.report["job"]["operations"].as_array().unwrap();
        assert!(
            operations.iter().all(|it| it["library"] == "mpi" && it["matched"] == it["count"]),
            "{operations:#?}"
        );
        let messages = operations.iter().find(|it| it["operation"] == "send_recv").unwrap();
        assert_eq!(messages["count"], 17);
        assert!(messages["wait_ns"].as_u64().unwrap() > 150 * MS);
    }
}

#[test]
fn both_bindings_for_fortran_are_followed() {
    for mpi in Mpi::installed() {
        let (node, folder) = (node(), tempfile::tempdir().unwrap());
        let mut compiler = Command::new(if matches!(mpi, Mpi::Open) {
            "mpifort.openmpi"
        } else {
            "mpifort.mpich"
        });
        let program = folder.path().join("messages");
        compiler.args(["-g", "tests/record/programs/messages.f90", "-o"]).arg(&program);
        assert!(compiler.status().unwrap().success());
        let recording =
            Cluster::new(&node, &program).record(&[&mpi.launcher("2"), &RECORD, &["./job"]]);
        assert_eq!(operations_of("1", &recording), ["recv 28 0 7", "all_reduce 40"], "{mpi:?}");
        assert!(recording.table("stacks").iter().any(|row| row["file"].ends_with("messages.f90")));
    }
}

fn halo(mpi: Mpi, prefix: &[&str], arguments: [&str; 2]) -> Recording {
    let node = node();
    let cluster = Cluster::new(&node, &mpi.build("halo.hip"));
    cluster.script(
        "place",
        r#"[ "$OMPI_COMM_WORLD_RANK" = 1 ] && export OTHER_HOST=other; exec "$@""#,
    );
    let recording = cluster.record(&[&mpi.launcher("3"), prefix, &RECORD, &["./job"], &arguments]);
    println!("{}", recording.wavetap(&["report", "profile"]));
    recording
}

#[test]
fn the_slow_rank_and_its_line_are_named_whichever_it_is() {
    for (mpi, cases) in Mpi::installed()
        .into_iter()
        .zip([[["0", "all"], ["2", "ring"]], [["0", "ring"], ["1", "all"]]])
    {
        for arguments @ [slow, _] in cases {
            let recording = halo(mpi, &[], arguments);
            let (job, line) = (&recording.report["job"], line_of("halo.hip", "packs"));
            let Value::Object(straggler) = &job["straggler"] else {
                panic!("none for {arguments:?}")
            };
            assert_eq!(straggler["rank"].to_string(), slow);
            let advice = &recording.report["advice"][0];
            assert!(
                advice["code"] == "straggler" && advice["saving_share"].as_f64() > Some(0.4),
                "{advice}"
            );
            let source = &straggler["cause"]["source"];
            assert_eq!([&source["function"], &source["line"]], [&json!("pack"), &json!(line)]);
            assert!(
                straggler["sentence"]
                    .as_str()
                    .unwrap()
                    .contains(&format!("pack (halo.hip:{line})"))
            );
            let others = job["ranks"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["rank"] != straggler["rank"]);
            for key in ["communication_ns", "wait_ns"] {
                assert!(others.clone().all(|rank| rank[key].as_u64().unwrap() > 400 * MS), "{key}");
            }
            #[cfg(feature = "sql")]
            {
                let query =
                    "select communication_ns, overlap_ns, idle_ns from job_summary order by rank";
                let rows: Value = serde_json::from_str(
                    &recording.wavetap(&["sql", "--format", "json", query, "profile"]),
                )
                .unwrap();
                for (row, rank) in
                    rows.as_array().unwrap().iter().zip(job["ranks"].as_array().unwrap())
                {
                    assert!(
                        row.as_object().unwrap().iter().all(|(key, value)| rank[key] == *value),
                        "{row} {rank}"
                    );
                }
            }
        }
    }
}

#[test]
fn messages_alone_correct_a_clock_and_a_slow_set_up_makes_no_straggler() {
    let Some(mpi @ Mpi::Open) = Mpi::installed().first().copied() else { return };
    let job = halo(mpi, &["sh", "place"], ["-1", "ring"]).report["job"].take();
    let clock = &job["clocks"][1];
    let error = (clock["correction_ns"].as_i64().unwrap() + 5_000_000).unsigned_abs();
    assert!(error <= clock["error_ns"].as_u64().unwrap() + 10_000, "{clock}");
    assert!(job["straggler"]["late_ns"].as_u64().is_none_or(|late| late < 200 * MS), "{job:#}");
}

#[test]
fn the_guides_slurm_script_finds_the_slow_rank() {
    let Some(mpi) = Mpi::installed().into_iter().next() else { return };
    let guide = std::fs::read_to_string("../../docs/guide.md").unwrap();
    let script = guide.split("```").find(|block| block.contains("#SBATCH")).unwrap();
    let node = Node::four_mi210().build();
    let cluster = Cluster::new(&node, &mpi.build("../../../../../examples/ranks.hip"));
    std::fs::rename(cluster.path("job"), cluster.path("ranks")).unwrap();
    std::os::unix::fs::symlink(*WAVETAP, cluster.path("wavetap")).unwrap();
    // Slurm needs its daemons, so `mpirun` starts the ranks here.
    cluster.script("srun", &format!(r#"exec {} "$@""#, mpi.launcher("4").join(" ")));
    cluster.script("batch", &format!("PATH=$PWD:$PATH{}", script.trim_start_matches("sh")));
    let output = cluster.run(&[&["./batch"]]);
    let report =
        String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(output.status.success(), "{output:?}");
    for words in ["Rank 2 ", "median_of_probes"] {
        assert!(report.contains(words), "{report}");
    }
}
