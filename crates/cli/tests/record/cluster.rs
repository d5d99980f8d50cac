//! Jobs of real Open MPI and real RCCL on a virtual node.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;
use wavetap_virtual_node::{Arch, Build, Library, Node, system_tool};

use crate::harness::*;

pub const RECORD: [&str; 5] = [env!("CARGO_BIN_EXE_wavetap"), "record", "-o", "profile", "--"];

/// A program that links RCCL, for gfx90a. `None` if the test is skipped.
pub fn with_rccl(name: &str) -> Option<Build> {
    system_tool("/usr/bin/mpirun")?;
    Some(source(name, Library::ROCM).archs([Arch::Gfx90a]).link_library(&Library::rccl()?))
}

pub fn mpirun(ranks: &str) -> Vec<&str> {
    vec!["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", ranks]
}

/// A scratch folder on a node, in which `./job` is the program and `other` describes a second host.
pub struct Cluster<'a> {
    node: &'a Node,
    folder: TempDir,
}

impl<'a> Cluster<'a> {
    pub fn new(node: &'a Node, program: &Path) -> Self {
        let cluster = Self { node, folder: tempfile::tempdir().unwrap() };
        symlink(program, cluster.path("job")).unwrap();
        fs::create_dir(cluster.path("other")).unwrap();
        fs::write(cluster.path("other/hostname"), "other\n").unwrap();
        fs::write(cluster.path("other/boot_id"), "another boot\n").unwrap();
        cluster
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn script(&self, name: &str, text: &str) {
        fs::write(self.path(name), format!("#!/bin/sh\n{text}\n")).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn command(&self, words: &[&[&str]]) -> Command {
        let words = words.concat();
        let libraries =
            [&source("other_host.c", Library::ROCM).shared_library(), Node::driver_library()];
        let mut command = self.node.command(words[0]);
        command.args(&words[1..]).current_dir(&self.folder);
        command.env("LD_PRELOAD", std::env::join_paths(libraries).unwrap());
        command.env("OMPI_MCA_oob_tcp_if_include", "lo");
        command
    }

    pub fn run(&self, words: &[&[&str]]) -> Output {
        self.command(words).output().unwrap()
    }

    pub fn record(self, words: &[&[&str]]) -> Recording {
        let recording = Recording::read(self.run(words), self.folder);
        assert!(recording.output.status.success());
        recording
    }
}
