//! `wavetap view` and `export --format html` in real Chromium and Firefox. The steps are in `tests/browser`.

use std::ffi::OsStr;
use std::process::Command;

use assert_cmd::assert::OutputAssertExt;
use wavetap_virtual_node::{Arch, Build, Gpu, Node, Rocm, shared_data, test_tool};

const WAVETAP: &str = env!("CARGO_BIN_EXE_wavetap");

/// Runs `tests/browser/NAME.test.mjs` with some more environment variables.
fn in_browser<const N: usize>(name: &str, variables: [(&str, impl AsRef<OsStr>); N]) {
    if test_tool("playwright-1.58").is_none() {
        return;
    }
    // The script skips what needs the data, and this says so.
    shared_data("data");
    let mut node = Command::new("node");
    node.arg(format!("../../tests/browser/{name}.test.mjs")).env("WAVETAP", WAVETAP);
    let done = node.envs(variables).output().unwrap();
    let [printed, errors] = [&done.stdout, &done.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(done.status.success(), "{printed}{errors}");
}

macro_rules! scripts {
    ($($name:ident,)*) => {$(
        #[test]
        fn $name() {
            in_browser(stringify!($name), [("BROWSER", "chromium")]);
        }
    )*};
}

scripts! {
    counters,
    isa,
    jobs,
    many_kernels,
    moving,
    real_moving,
    server,
    shell,
    timeline,
    tracks,
}

#[test]
fn firefox() {
    for name in ["moving", "tracks"] {
        in_browser(name, [("BROWSER", "firefox")]);
    }
}

#[test]
fn early_exit() {
    let Some(rocm) = Rocm::under_test().into_iter().next() else { return };
    // Longer than HIP takes to set the second GPU up.
    let slow = Gpu::builder(Arch::Gfx90a).kernel_duration(std::time::Duration::from_secs(4));
    let node = Node::builder().gpu(slow).gpu(Arch::Gfx908).build();
    let program = Build::new("tests/record/programs/scenarios.hip", rocm).executable();
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("early-exit.wavetap");
    let mut record = node.command(WAVETAP);
    record.args(["record", "-o"]).arg(&profile).arg("--").arg(program).arg("early-exit");
    record.assert().success();
    in_browser("early_exit", [("RECORDING", profile)]);
}

#[test]
fn rotation() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let node = Node::with_gpus([Arch::Gfx90a]);
    let program = Build::new("tests/record/programs/launches.hip", rocm).executable();
    let folder = tempfile::tempdir().unwrap();
    let two_passes = "SQ_WAVES,TCC_HIT_sum,TCC_MISS_sum,TCC_REQ_sum,TCC_READ_sum,TCC_WRITE_sum";
    let profile = folder.path().join("rotated.wavetap");
    let mut record = node.command(WAVETAP);
    record.args(["record", "--backend=tracer", "--rotate", "--counters", two_passes, "-o"]);
    record.arg(&profile).arg("--").arg(program).args(["first=3"; 4]).assert().success();
    in_browser("rotation", [("RECORDING", profile)]);
}
