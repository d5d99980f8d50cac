//! The tracer under Valgrind's memcheck, and built with AddressSanitizer.

use std::fs;
use std::path::Path;
use std::process::Command;

use wavetap_virtual_node::{Arch, Node, Rocm};

use crate::cuda;
use crate::harness::*;

/// The runtimes have faults of their own, so only those count that happen in the tracer, or in
/// memory that it allocated or freed.
#[track_caller]
fn assert_clean(recorder: Recorder, command: &[&str]) -> Recording {
    let options =
        ["--log-file=memcheck.%p", "--fair-sched=yes", "--num-callers=4", "--error-limit=no"];
    let recording = recorder.program("valgrind", &[&options, command].concat()).run();
    let files = fs::read_dir(&recording.folder).unwrap().map(|it| it.unwrap().path());
    let logs = files.filter(|path| path.is_file()).map(|path| fs::read_to_string(path).unwrap());
    let log: String = logs.collect();
    assert!(log.contains("ERROR SUMMARY") && recording.output.status.success(), "{log}");
    let is_ours = |error: &&str| {
        let mut callers = error.split(" at 0x").skip(1).map(|stack| {
            stack.lines().find(|frame| !frame.contains("vg_") && !frame.contains("vgpreload"))
        });
        callers.any(|frame| frame.is_some_and(|it| it.contains("wavetap") && it.contains("tracer")))
    };
    let ours: Vec<_> = log.split("== \n").filter(is_ours).collect();
    assert!(ours.is_empty(), "{}", ours.join("\n"));
    assert!(!recording.kernels().is_empty());
    recording
}

#[test]
fn on_cuda() {
    let Some((host, driver)) = cuda::stand_ins().pop() else { return };
    let [host, driver] = [&host, &driver].map(|path| path.to_str().unwrap());
    for options in [&[][..], &["--counters", "dram__bytes_read.sum"], &["--instructions"]] {
        let recorder = cuda::recorder().env("WAVETAP_CUPTI", "/no/libcupti.so").options(options);
        assert_clean(recorder, &[host, driver, "scenario", "work"]);
    }
}

#[test]
fn on_hsa() {
    let Some(rocm) = any_rocm() else { return };
    let program = source("plain_hsa.cpp", rocm).link("hsa-runtime64").executable();
    let recording = assert_clean(Recorder::on(&two_gpus()), &[program.to_str().unwrap()]);
    assert_eq!(recording.problems(), [""; 0]);
}

/// Valgrind cannot start the stripped loader of ROCm 7.2.4, so aqlprofile is not checked.
#[test]
#[ignore = "HIP takes minutes to start under Valgrind; .ci/release runs it"]
fn on_hip() {
    let Some(rocm) = any_rocm() else { return };
    let (node, program) = (Node::with_gpus([Arch::Gfx90a]), scenarios(rocm));
    for (options, scenario) in [(&["--hsa-trace"][..], "details"), (&[], "graph")] {
        assert_clean(Recorder::on(&node).options(options), &[program.to_str().unwrap(), scenario]);
    }
}

/// It stops the program at the first error. This also covers ROCm 7.2.4 and its counters.
#[test]
#[ignore = "it builds the tracer once more; .ci/release runs it"]
fn with_address_sanitizer() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let (folder, target) =
        (Path::new(env!("CARGO_TARGET_TMPDIR")).join("sanitized"), "x86_64-unknown-linux-gnu");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "rustc",
        "--package=wavetap-tracer",
        "--lib",
        "--crate-type=cdylib",
        "--target",
        target,
    ]);
    cargo.env_clear().envs(
        std::env::vars()
            .filter(|(name, _)| ["PATH", "HOME"].contains(&&**name) || name.ends_with("_HOME")),
    );
    cargo
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", "-Zsanitizer=address")
        .env("CARGO_TARGET_DIR", &folder);
    assert!(cargo.status().unwrap().success());

    // The recorder's own preload library loads whichever tracer lies beside it.
    let script = r#"cp "${LD_PRELOAD##*:}" "$TRACER-preload.so"
        LD_PRELOAD=$(gcc -print-file-name=libasan.so):${LD_PRELOAD%:*}:$TRACER-preload.so HSA_TOOLS_LIB=$TRACER.so exec "$@""#;
    let [stress, plain] =
        [source("stress.hip", rocm), source("plain_hsa.cpp", rocm).link("hsa-runtime64")]
            .map(|it| it.executable());
    let [stress, plain] = [&stress, &plain].map(|it| it.to_str().unwrap());
    for options in [&[][..], &["--counters", "SQ_WAVES", "--rotate"]] {
        for command in [&[stress, "1", "4", "100", "20"][..], &[plain, "shared"], &[plain]] {
            let node = Node::with_gpus([Arch::Gfx90a]);
            let recording = Recorder::on(&node)
                .env("TRACER", folder.join(target).join("debug/libwavetap_tracer"))
                .env("ASAN_OPTIONS", "detect_leaks=0:protect_shadow_gap=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0")
                .env("ROC_AQL_QUEUE_SIZE", "512")
                .options(options)
                .program("sh", &[&["-c", script, "sh"], command].concat())
                .run();
            assert!(recording.output.status.success() && recording.problems().is_empty());
            recording.assert_matches(&node);
        }
    }
}
