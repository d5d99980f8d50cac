//! PyTorch traces of a made-up job, and commands that run beside them.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;
use wavetap_virtual_node::{shared_data, test_tool};

pub struct Scratch(pub TempDir);

/// Four ranks and five steps. In each, `gemm` takes 1000 µs, `own_exchange` 50 µs and an all-reduce
/// of 1 MB 100 µs, once all are there.
#[derive(Clone, Copy)]
pub struct Job {
    /// How long `gemm` takes on rank 2.
    pub slow_us: i64,
    /// How far the clock of rank 1 is ahead.
    pub skew_us: i64,
    pub gemm: &'static str,
}

pub const HEALTHY: Job = Job { slow_us: 1000, skew_us: 0, gemm: "gemm" };
pub const FAULTY: Job = Job { slow_us: 1400, skew_us: 5000, ..HEALTHY };

impl Job {
    fn trace(self, rank: i64) -> Value {
        let origin = 1_700_000_000_000_000 + if rank == 1 { self.skew_us } else { 0 };
        let event = |category: &str, name: &str, start: i64, length: i64, arguments: Value| {
            let pid = if category == "kernel" { rank } else { 100 + rank };
            json!({"ph": "X", "cat": category, "name": name, "pid": pid, "tid": 7, "ts": origin + start, "dur": length, "args": arguments})
        };
        let (own, period) = (if rank == 2 { self.slow_us } else { 1000 }, self.slow_us + 200);
        let mut events = Vec::new();
        for step in 0..5 {
            let at = step * period;
            let collective = json!({"Collective name": "allreduce", "In msg nelems": 500_000, "dtype": "BFloat16", "Group size": 4, "Process Group Name": "0"});
            events.extend([
                event("user_annotation", &format!("ProfilerStep#{step}"), at, period, json!({})),
                event("cpu_op", "aten::linear", at, 20, json!({})),
                event("cpu_op", "aten::mm", at + 1, 5, json!({})),
                event("cpu_op", "record_param_comms", at + 30, 10, collective),
            ]);
            let kernels = [
                (self.gemm, 2, 50, own),
                ("own_exchange", 10, 50 + own, 50),
                ("ncclDevKernel_Generic", 32, 100 + own, period - 100 - own),
            ];
            for ((name, launched, start, length), number) in kernels.into_iter().zip(1..) {
                let ids = json!({"device": rank, "stream": 7, "correlation": 3 * step + number});
                events.push(event(
                    "cuda_runtime",
                    "cudaLaunchKernel",
                    at + launched,
                    2,
                    ids.clone(),
                ));
                events.push(event("kernel", name, at + start, length, ids));
            }
        }
        json!({"distributedInfo": {"rank": rank, "world_size": 4}, "traceEvents": events})
    }
}

impl Scratch {
    /// With a folder of traces for each of `jobs`.
    pub fn with(jobs: &[(&str, Job)]) -> Self {
        let scratch = Self(TempDir::new().unwrap());
        for (name, job) in jobs {
            fs::create_dir(scratch.path(name)).unwrap();
            for rank in 0..4 {
                fs::write(
                    scratch.path(&format!("{name}/rank{rank}.json")),
                    job.trace(rank).to_string(),
                )
                .unwrap();
            }
        }
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Adds `NAME.wavetap`, a recording from an H200.
    pub fn unpack_recording(&self, name: &str) {
        let archive = shared_data(format!("data/h200/recordings/{name}.wavetap.tar.gz")).unwrap();
        let mut tar = Command::new("tar");
        printed(tar.arg("-xzf").arg(archive).arg("-C").arg(self.0.path()).output().unwrap());
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        Command::new(env!("CARGO_BIN_EXE_wavetap"))
            .current_dir(&self.0)
            .args(arguments)
            .output()
            .unwrap()
    }

    #[track_caller]
    pub fn text(&self, arguments: &[&str]) -> String {
        printed(self.run(arguments))
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// What a command says that ends with this status.
    #[track_caller]
    pub fn failure(&self, status: i32, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{message}");
        message
    }
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What a script of `tests/peers` prints.
pub fn peer(script: &str, folder: &std::path::Path) -> Option<String> {
    let mut python = Command::new(test_tool("python-peers/bin/python")?);
    Some(printed(python.arg(format!("../../tests/peers/{script}")).arg(folder).output().unwrap()))
}

pub fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}
