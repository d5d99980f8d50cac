//! A program that runs until its input ends, and is told what to do line by line.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use wavetap_virtual_node::{Build, Rocm};

use crate::harness::*;

pub fn build(rocm: Rocm) -> Build {
    source("server.hip", rocm).link_file(source("rocprofiler-sdk-roctx.c", rocm).shared_library())
}

pub fn program(rocm: Rocm) -> PathBuf {
    build(rocm).executable()
}

pub struct Server {
    pub recorder: Child,
    answers: BufReader<ChildStdout>,
    pub folder: TempDir,
}

impl Recorder {
    pub fn start(mut self) -> Server {
        let piped =
            self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut recorder = piped.spawn().unwrap();
        let answers = BufReader::new(recorder.stdout.take().unwrap());
        Server { recorder, answers, folder: self.folder }
    }

    /// Records a server that takes these steps and ends.
    pub fn serving(self, rocm: Rocm, steps: &str) -> Recording {
        let mut server = self.program(program(rocm), &[]).start();
        server.ask(steps);
        server.end()
    }
}

impl Server {
    pub fn ask(&mut self, steps: &str) {
        writeln!(self.recorder.stdin.as_ref().unwrap(), "{steps}").unwrap();
        assert_ne!(self.answers.read_line(&mut String::new()).unwrap(), 0, "it has ended");
    }

    pub fn wavetap(&self, arguments: &[&str]) -> Output {
        Command::new(*WAVETAP).current_dir(&self.folder).args(arguments).output().unwrap()
    }

    /// Gives what the command said.
    #[track_caller]
    pub fn capture(&self, action: &str) -> String {
        let output = self.wavetap(&["capture", action, "profile"]);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn report(&self, options: &[&str]) -> Value {
        let output = self.wavetap(&[&["report", "profile", "--json"], options].concat());
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub fn end(self) -> Recording {
        Recording::read(self.recorder.wait_with_output().unwrap(), self.folder)
    }
}

/// The size along x of each kernel's grid, in a report `--by grid`, sorted.
pub fn grids(report: &Value) -> Vec<u64> {
    let repeated = |group: &Value| {
        vec![group["grid"][0].as_u64().unwrap(); group["count"].as_u64().unwrap() as usize]
    };
    let mut grids: Vec<_> =
        report["groups"].as_array().unwrap().iter().flat_map(repeated).collect();
    grids.sort_unstable();
    grids
}

pub const BY_GRID: &[&str] = &["--by", "grid"];
