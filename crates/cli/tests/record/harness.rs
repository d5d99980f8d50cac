//! Recording in a scratch folder, and reading the result as a script would.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;
use wavetap_virtual_node::{Arch, Build, Node, Rocm};

/// `.ci/release` names an optimised build, which the long tests need.
pub static WAVETAP: LazyLock<&str> = LazyLock::new(|| {
    env::var("WAVETAP_INSTALLED").map_or(env!("CARGO_BIN_EXE_wavetap"), |path| path.leak())
});

pub type CsvRecord = HashMap<String, String>;

pub fn source(name: &str, rocm: Rocm) -> Build {
    Build::new(Path::new("tests/record/programs").join(name), rocm)
}

/// The number of the line of a test program that ends with this comment.
pub fn line_of(program: &str, comment: &str) -> u64 {
    let text = std::fs::read_to_string(Path::new("tests/record/programs").join(program)).unwrap();
    let has_it =
        |line: &str| ["// ", "# "].iter().any(|sign| line.ends_with(&format!("{sign}{comment}")));
    text.lines().position(has_it).unwrap_or_else(|| panic!("{program} has no {comment:?}")) as u64
        + 1
}

pub fn scenarios(rocm: Rocm) -> PathBuf {
    source("scenarios.hip", rocm).executable()
}

pub fn two_gpus() -> Node {
    Node::with_gpus([Arch::Gfx90a, Arch::Gfx908])
}

/// One release, for what does not depend on it.
pub fn any_rocm() -> Option<Rocm> {
    Rocm::under_test().into_iter().next()
}

/// A recording that has yet to be made.
pub struct Recorder {
    pub command: Command,
    pub folder: TempDir,
}

impl Recorder {
    pub fn on(node: &Node) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = node.command(*WAVETAP);
        command.current_dir(&folder).args(["record", "-o", "profile"]);
        Self { command, folder }
    }

    pub fn options(mut self, options: &[&str]) -> Self {
        self.command.args(options);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn program(mut self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Self {
        self.command.arg("--").arg(program).args(arguments);
        self
    }

    pub fn run(mut self) -> Recording {
        Recording::read(self.command.output().unwrap(), self.folder)
    }

    /// Records one of the HIP scenarios.
    pub fn scenario(self, rocm: Rocm, arguments: &[&str]) -> Recording {
        println!("ROCm {rocm}: {arguments:?}");
        self.program(scenarios(rocm), arguments).run()
    }
}

pub struct Recording {
    pub output: Output,
    pub report: Value,
    pub folder: TempDir,
}

impl Recording {
    pub fn read(output: Output, folder: TempDir) -> Self {
        println!("{}", String::from_utf8_lossy(&output.stderr));
        let mut recording = Self { output, report: Value::Null, folder };
        recording.report = recording.report_with(&[]);
        recording
    }

    /// What a command that reads the profile prints.
    pub fn wavetap(&self, arguments: &[&str]) -> String {
        let output =
            Command::new(*WAVETAP).current_dir(&self.folder).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn report_with(&self, options: &[&str]) -> Value {
        serde_json::from_str(&self.wavetap(&[&["report", "profile", "--json"], options].concat()))
            .unwrap()
    }

    pub fn table(&self, name: &str) -> Vec<CsvRecord> {
        let text =
            self.wavetap(&["export", "profile", "--format", "csv", "--table", name, "-o", "-"]);
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
    }

    pub fn stdout(&self) -> &str {
        str::from_utf8(&self.output.stdout).unwrap().trim_end()
    }

    pub fn list(&self, key: &str) -> &[Value] {
        self.report[key].as_array().unwrap()
    }

    /// One key of each entry of a list in the report, as a JSON array.
    pub fn each(&self, list: &str, key: &str) -> Value {
        self.list(list).iter().map(|entry| entry[key].clone()).collect()
    }

    pub fn kernels(&self) -> Vec<(&str, u64)> {
        let kernels = self.list("kernels").iter();
        let counts = kernels.map(|kernel| {
            (kernel["name"].as_str().unwrap(), kernel["dispatches"].as_u64().unwrap())
        });
        counts.collect::<BTreeMap<_, _>>().into_iter().collect()
    }

    /// The codes of the warnings and errors, sorted, each once.
    pub fn problems(&self) -> Vec<&str> {
        let grave = self.list("findings").iter().filter(|finding| finding["severity"] != "info");
        let mut codes: Vec<_> = grave.map(|finding| finding["code"].as_str().unwrap()).collect();
        codes.sort_unstable();
        codes.dedup();
        codes
    }

    /// Asserts that a finding with this code has all of `words` in its message.
    #[track_caller]
    pub fn assert_finding(&self, code: &str, words: &[&str]) {
        let fits = |finding: &Value| {
            finding["code"] == code
                && words.iter().all(|word| finding["message"].as_str().unwrap().contains(word))
        };
        assert!(
            self.list("findings").iter().any(fits),
            "no {code} with {words:?} in {:#}",
            self.report["findings"]
        );
    }

    /// Asserts that the kernels of the profile are exactly those that the GPUs ran: each on its
    /// GPU, with its grid and its duration, and at its time. HIP's own kernels are copies and fills
    /// in a profile.
    #[track_caller]
    pub fn assert_matches(&self, node: &Node) {
        let node_of =
            |gpu_id| node.gpus().iter().find(|gpu| gpu.gpu_id == gpu_id).unwrap().kfd_node;
        let mut ran: Vec<_> = (node.ledger().iter())
            .filter(|kernel| !kernel.name.starts_with("__amd_rocclr_"))
            .map(|kernel| {
                (
                    i64::from(node_of(kernel.gpu_id)),
                    i64::from(kernel.grid[0]),
                    kernel.start_ns as i64,
                    kernel.end_ns.unwrap() as i64,
                )
            })
            .collect();
        let mut recorded: Vec<_> = (self.table("dispatches").iter())
            .map(|row| {
                ["kfd_node", "grid_x", "start_ns", "end_ns"]
                    .map(|column| number(row, column))
                    .into()
            })
            .collect::<Vec<(i64, i64, i64, i64)>>();
        ran.sort_unstable();
        recorded.sort_unstable();
        assert_eq!(recorded.len(), ran.len());
        for (ours, truth) in recorded.into_iter().zip(ran) {
            // The runtime converts ticks with a rate that it measures as it goes.
            let is_on_time = (ours.2 - truth.2).abs() < 100_000
                && ((ours.3 - ours.2) - (truth.3 - truth.2)).abs() < 10_000;
            assert!(
                (ours.0, ours.1) == (truth.0, truth.1) && is_on_time,
                "recorded {ours:?}, ran {truth:?}"
            );
        }
    }
}

pub fn number(row: &CsvRecord, column: &str) -> i64 {
    row[column].parse().unwrap_or_else(|_| panic!("{column} is no number in {row:?}"))
}
