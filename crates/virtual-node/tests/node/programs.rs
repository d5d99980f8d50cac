//! The ways of building and starting a program.

use std::collections::BTreeSet;
use std::fs;

use wavetap_virtual_node::{Arch, Build, LINKER, Node, Rocm, system_tool};

use crate::{run, source, workload};

#[test]
fn forked_and_spawned_children_run_on_the_node() {
    for rocm in Rocm::under_test() {
        let node = Node::with_gpus([Arch::Gfx90a]);
        run(&mut workload(&node, rocm, "children"));
        let pids: Vec<_> = node.ledger().iter().map(|dispatch| dispatch.pid).collect();
        let [forked, parent, spawned, parent_again] = pids[..] else { panic!("{rocm}: {pids:?}") };
        assert_eq!(parent, parent_again);
        assert_eq!(BTreeSet::from([forked, parent, spawned]).len(), 3);
    }
}

#[test]
fn a_library_brings_its_own_rocm() {
    for rocm in Rocm::under_test() {
        let node = Node::with_gpus([Arch::Gfx90a]);
        let library = Build::new(source("workloads.hip"), rocm).shared_library();
        let host = Build::new(source("run_library.c"), rocm).executable();
        let hip_path = run(node.command(host).arg(library).arg("launch"));
        let hip_in_use = fs::canonicalize(hip_path.trim()).unwrap();
        assert_eq!(hip_in_use, rocm.library("amdhip64").canonicalize().unwrap());
        assert_eq!(node.ledger().len(), 1, "ROCm {rocm}");
    }
}

#[test]
fn each_gpu_has_its_own_clock() {
    for rocm in Rocm::under_test() {
        let node = Node::with_gpus([Arch::Gfx90a, Arch::Gfx908]);
        let program = Build::new(source("clocks.cpp"), rocm).link("hsa-runtime64").executable();
        assert_eq!(run(&mut node.command(program)), "1000\n2000\n", "ROCm {rocm}");
    }
}

#[test]
fn a_program_is_built_again_only_if_it_or_a_header_changed() {
    let Some(_) = system_tool(LINKER) else { return };
    let node = Node::builder().build();
    node.write_file("program/main.c", "#include \"status.h\"\nint main(void) { return STATUS; }\n");
    let build = Build::new(node.host_path("program/main.c"), Rocm::V5_2_3);
    for status in [3, 4] {
        node.write_file("program/status.h", format!("#define STATUS {status}\n"));
        let built_at = || fs::metadata(build.executable()).unwrap().modified().unwrap();
        assert_eq!(built_at(), built_at());
        assert_eq!(node.command(build.executable()).status().unwrap().code(), Some(status));
    }
}

#[test]
fn roctx_can_be_linked_on_7_2_4() {
    for rocm in Rocm::under_test().into_iter().filter(|&rocm| rocm == Rocm::V7_2_4) {
        let program = Build::new(source("ranges.c"), rocm).link("roctx64").executable();
        assert_eq!(run(&mut Node::builder().build().command(program)), "0 1\n");
    }
}
