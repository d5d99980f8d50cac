//! Other people's software on the virtual node, against the driver's ledger. The ignored tests need
//! `scripts/setup-tests long`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use wavetap_virtual_node::{Arch, Library, Node, Rocm, test_tool};

use crate::harness::*;
use crate::tiny_llama;

fn script(name: &str) -> String {
    let path = Path::new("tests/record/programs").join(name).canonicalize().unwrap();
    path.to_str().unwrap().to_owned()
}

/// Debian's rocBLAS looks for its kernels only in the system's folders.
fn rocblas_kernels(libraries: &Path) -> PathBuf {
    let version = fs::read_dir(libraries.join("rocblas")).unwrap().next().unwrap().unwrap();
    version.path().join("library")
}

/// The program succeeded, and every kernel is there, once, with the call that launched it.
#[track_caller]
fn assert_complete(recording: &Recording, node: &Node) {
    assert_eq!((recording.output.status.code(), recording.problems()), (Some(0), vec![]));
    recording.assert_matches(node);
    assert!(recording.table("dispatches").iter().all(|row| !row["correlation"].is_empty()));
}

fn kernels_in_graphs(recording: &Recording) -> usize {
    recording.table("dispatches").iter().filter(|row| row["graph"] == "true").count()
}

#[test]
fn tritons_kernels_are_recorded_on_three_architectures() {
    let Some(python) = test_tool("triton-3.9.0/bin/python-on-rocm") else { return };
    let node = Node::with_gpus([Arch::Gfx942, Arch::Gfx950, Arch::Gfx1100]);
    let recording = Recorder::on(&node)
        .env("TRITON_LIBHIP_PATH", Library::ROCM.library("amdhip64"))
        .env("TRITON_HOME", node.host_path("triton"))
        .program(python, &[&script("triton_matmuls.py")])
        .run();
    assert_complete(&recording, &node);

    let rows = recording.table("dispatches");
    assert!(rows.len() == 24 && rows.iter().all(|row| row["kernel"].starts_with("matmul")));
    let arch_of = |row: &CsvRecord| {
        let gpu = node.gpus().iter().find(|gpu| i64::from(gpu.kfd_node) == number(row, "kfd_node"));
        gpu.unwrap().arch.name()
    };
    let recorded = rows.iter().map(|row| format!("{} {}", arch_of(row), row["lds_bytes"]));
    let by_triton = recording.stdout().lines().map(str::to_owned);
    assert_eq!(BTreeSet::from_iter(recorded), BTreeSet::from_iter(by_triton));
}

#[test]
#[ignore = "needs rocBLAS"]
fn rocblas_is_recorded_and_counted() {
    let Some(rocblas) = Library::rocblas() else { return };
    let program =
        source("blas.cpp", Library::ROCM).link("amdhip64").link_library(&rocblas).executable();
    let record = |node: &Node, options: &[&str]| {
        (Recorder::on(node).options(options))
            .env("ROCBLAS_TENSILE_LIBPATH", rocblas_kernels(&rocblas.library_folder()))
            .program(&program, &[])
            .run()
    };
    let node = Node::with_gpus([Arch::Gfx90a]);
    let recording = record(&node, &[]);
    assert_complete(&recording, &node);
    let kernels = recording.kernels();
    assert!(kernels.iter().any(|(name, count)| name.starts_with("Cijk_") && *count == 3));
    assert!(kernels.iter().any(|(name, count)| name.contains("axpy") && *count == 3));

    let counted = record(&node, &["--counters", "roofline"]);
    assert_eq!((counted.problems(), counted.kernels()), (vec![], kernels));
    assert_eq!(json!(counted.measured().numbers().len()), counted.report["totals"]["dispatches"]);
}

#[test]
#[ignore = "needs llama.cpp"]
fn llama_cpp_decodes_with_graphs_on_two_gpus() {
    let Some(prefix) = test_tool("llama.cpp") else { return };
    let node = Node::with_gpus([Arch::Gfx90a; 2]);
    node.write_file("tiny.gguf", tiny_llama::file());
    // Debian's build looks for its backends in a system folder, and then in the working one.
    let recorder = Recorder::on(&node);
    for name in ["libggml-hip.so", "libggml-cpu-x64.so"] {
        let backend = prefix.join("lib/ggml/backends0").join(name);
        std::os::unix::fs::symlink(backend, recorder.folder.path().join(name)).unwrap();
    }
    let model = node.host_path("tiny.gguf");
    let arguments =
        ["-m", model.to_str().unwrap(), "-p", "32", "-n", "16", "-r", "1", "-ngl", "99"];
    let recording = recorder
        .env("ROCBLAS_TENSILE_LIBPATH", rocblas_kernels(&prefix.join("lib")))
        .program(prefix.join("bin/llama-bench"), &arguments)
        .run();
    assert_complete(&recording, &node);
    assert_eq!(BTreeSet::from_iter(node.ledger().iter().map(|kernel| kernel.gpu_id)).len(), 2);
    assert!(kernels_in_graphs(&recording) > 100);
}

#[test]
#[ignore = "needs JAX"]
fn jax_is_recorded_with_its_command_buffers_and_all_reduces() {
    let Some((prefix, rocblas)) = test_tool("jax-0.6.0").zip(Library::rocblas()) else { return };
    let node = Node::with_gpus([Arch::Gfx90a; 2]);
    let recording = Recorder::on(&node)
        .env("ROCM_PATH", prefix.join("rocm"))
        .env("LLVM_PATH", prefix.join("rocm/llvm"))
        .env("ROCBLAS_TENSILE_LIBPATH", rocblas_kernels(&rocblas.library_folder()))
        .env("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        // Tuning compares the results of kernels, and the virtual GPUs compute none.
        .env("XLA_FLAGS", "--xla_gpu_autotune_level=0")
        .program(prefix.join("bin/python-on-rocm"), &[&script("jax_steps.py")])
        .run();
    assert_complete(&recording, &node);
    assert!(kernels_in_graphs(&recording) > 0);
    let all = &recording.report["job"]["operations"][0];
    assert_eq!(
        json!([all["operation"], all["matched"], all["bytes"]]),
        json!(["all_reduce", 3, 3 * 4 * (1 << 16)])
    );
}

#[test]
#[ignore = "needs ROCm 6.4"]
fn rocm_6_4_is_recorded() {
    if test_tool("rocm-6.4").is_none() {
        return;
    }
    for scenario in
        [&["every", "20000"][..], &["details"], &["transfers"], &["graph"], &["threads"]]
    {
        let node = two_gpus();
        assert_complete(&Recorder::on(&node).scenario(Rocm::V6_4, scenario), &node);
    }
}
