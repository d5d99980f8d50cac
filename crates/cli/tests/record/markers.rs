//! roctx and NVTX ranges.

use std::fs;
use std::path::PathBuf;

use wavetap_virtual_node::{Rocm, test_tool};

use crate::harness::*;

/// The name and depth of each range, in the order they were opened.
fn ranges(recording: &Recording) -> Vec<String> {
    let mut rows = recording.table("ranges");
    rows.sort_by_key(|row| number(row, "start_ns"));
    rows.iter().map(|row| format!("{}|{}", row["name"], row["depth"])).collect()
}

#[test]
fn roctx_ranges_count_once_however_the_library_is_reached() {
    for rocm in Rocm::under_test() {
        let mut newer = source("rocprofiler-sdk-roctx.c", rocm);
        let mut libraries = Vec::new();
        if rocm == Rocm::V7_2_4 {
            newer = newer.link("rocprofiler-register");
            libraries.push(rocm.library("roctx64"));
        }
        libraries.push(newer.shared_library());
        for library in libraries {
            let linked = source("ranges.c", rocm).flag("-DLINKED").link_file(&library);
            let privately = linked.shared_library();
            let ways: [(PathBuf, &[&str]); 3] = [
                (linked.executable(), &[]),
                (
                    source("load_privately.c", rocm).executable(),
                    &[privately.to_str().unwrap(), "ranges"],
                ),
                (
                    source("ranges.c", rocm).link("hsa-runtime64").executable(),
                    &[library.to_str().unwrap()],
                ),
            ];
            for (program, arguments) in ways {
                let recording = Recorder::on(&two_gpus()).program(program, arguments).run();
                let expected =
                    ["outer|0", "across|", "inner \\u{1b}[2J\u{fffd}|1", "mark|", "never closed|0"];
                assert_eq!(
                    (ranges(&recording), recording.stdout()),
                    (expected.map(String::from).into(), "1"),
                    "{arguments:?}"
                );
                assert!(!recording.wavetap(&["report", "--top", "9"]).contains('\x1b'));
            }
        }
    }
}

fn nvtx_program() -> Option<PathBuf> {
    let headers = test_tool("cuda-13/targets/x86_64-linux/include")?;
    Some(source("nvtx.c", any_rocm()?).flag(format!("-isystem{}", headers.display())).executable())
}

#[test]
fn nvtx_ranges_are_recorded_in_each_spelling() {
    let Some(program) = nvtx_program() else { return };
    let recording = Recorder::on(&two_gpus()).program(program, &[]).run();
    assert!(recording.output.status.success());
    assert_eq!(ranges(&recording), ["outer|0", "wide é|", "library: registered|0", "mark|"]);
}

#[test]
fn a_forked_child_drops_what_it_inherited_and_has_its_own_log() {
    let Some(program) = nvtx_program() else { return };
    let recording = Recorder::on(&two_gpus()).program(program, &["fork"]).run();
    assert_eq!(ranges(&recording), ["outer|0", "child|"]);
    assert_eq!(recording.each("processes", "cut_short"), serde_json::json!([false, false]));
}

#[test]
fn a_program_that_closes_every_descriptor_gets_no_log_in_its_own_file() {
    let Some(program) = nvtx_program() else { return };
    let recording = Recorder::on(&two_gpus()).program(program, &["its-file"]).run();
    assert_eq!(ranges(&recording), ["outer|0", "after closing|"]);
    assert_eq!(fs::read(recording.folder.path().join("its-file")).unwrap(), b"");
}
