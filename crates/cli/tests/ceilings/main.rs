//! `wavetap roofline --measure`: on the real HIP runtimes over the virtual node, which must yield no
//! ceilings, and on a stand-in for the CUDA driver.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;
use wavetap_virtual_node::{Arch, Build, Node, Rocm, test_tool};

const WAVETAP: &str = env!("CARGO_BIN_EXE_wavetap");

/// Keeps ceilings in `folder`, and gives what was said on standard error too.
fn roofline(mut command: Command, folder: &TempDir, options: &[&str]) -> (Output, String) {
    command.current_dir(folder).env("WAVETAP_CEILINGS", folder.path().join("kept"));
    let output = command.arg("roofline").args(options).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    println!("{said}");
    (output, said)
}

fn kept(folder: &TempDir) -> Vec<Value> {
    let files = fs::read_dir(folder.path().join("kept")).into_iter().flatten();
    files
        .map(|file| serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap())
        .collect()
}

#[test]
fn the_virtual_node_runs_the_benchmarks_on_the_chosen_gpu_and_yields_no_ceilings() {
    // The latest needs a loader of its own.
    for rocm in Rocm::under_test().into_iter().filter(|rocm| rocm.loader().is_none()) {
        let (node, folder) =
            (Node::with_gpus([Arch::Gfx908, Arch::Gfx90a]), tempfile::tempdir().unwrap());
        let mut command = node.command(WAVETAP);
        command.env("LD_LIBRARY_PATH", rocm.library_folder()).env("HIP_VISIBLE_DEVICES", "1,0");
        let (output, said) =
            roofline(command, &folder, &["--measure", "--gpu", "gfx90a", "--json"]);
        assert!(said.contains("its time cannot be trusted"), "ROCm {rocm}");
        assert_eq!((output.status.code(), output.stdout, kept(&folder)), (Some(2), vec![], vec![]));
        let ledger = node.ledger();
        assert!(ledger.len() > 10 && ledger.iter().all(|it| it.gpu_id == node.gpus()[1].gpu_id));
    }
}

/// A folder with the stand-in's libraries, and a way to start wavetap with them.
fn stand_in() -> Option<(TempDir, impl Fn() -> Command)> {
    let headers = test_tool("cuda-13/targets/x86_64-linux/include")?;
    let build = Build::new("tests/ceilings/driver.cpp", Rocm::under_test().into_iter().next()?);
    let library = build.flag(format!("-isystem{}", headers.display())).shared_library();
    let folder = tempfile::tempdir().unwrap();
    for name in ["libcuda.so.1", "libnvidia-ml.so.1"] {
        symlink(&library, folder.path().join(name)).unwrap();
    }
    let libraries = folder.path().to_owned();
    Some((folder, move || {
        let mut command = Command::new(WAVETAP);
        command.env("LD_LIBRARY_PATH", &libraries).env_remove("CUDA_VISIBLE_DEVICES");
        command
    }))
}

#[test]
fn ceilings_are_kept_under_the_gpu_that_ran_them() {
    let Some((folder, wavetap)) = stand_in() else { return };
    let (output, said) = roofline(wavetap(), &folder, &["--measure", "--gpu", "smi:0", "--json"]);
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    let [file] = &kept(&folder)[..] else { panic!("{said}") };
    let gpu = &result["gpus"][0];
    assert_eq!([&file["gpu"]["pci"], &gpu["pci"]], ["0000:e2:00.0"; 2]);
    // In two milliseconds: 16 MiB, and 32 blocks of 256 threads that do 128 rounds of 384 FMA.
    let rates =
        [f64::from(16 << 20), 32.0 * 256.0 * 128.0 * 384.0 * 2.0].map(|amount| amount / 2e6);
    for (roof, rate) in ["hbm_gbps", "fp32_gflops"].into_iter().zip(rates) {
        assert!((file["ceilings"][roof].as_f64().unwrap() / rate - 1.0).abs() < 1e-9, "{file}");
        assert_eq!(gpu["ceilings"][roof], file["ceilings"][roof]);
    }
    assert_eq!(file["ceilings"]["fp64_gflops"], Value::Null);
    let message = result["findings"][0]["message"].as_str().unwrap();
    assert!(message.contains("FP64") && message.contains("CUDA_ERROR_UNSUPPORTED_PTX_VERSION"));
    assert_eq!(result["findings"][0]["code"], "ceilings_not_measured");

    assert!(roofline(wavetap(), &folder, &["--measure"]).0.status.success());
    let mut all: Vec<_> = kept(&folder).iter().map(|it| it["gpu"]["pci"].to_string()).collect();
    all.sort();
    assert_eq!(all, [json!("0000:e2:00.0"), json!("0000:e3:00.0")].map(|it| it.to_string()));
}

#[test]
fn one_wrong_thread_costs_a_kernel_its_ceiling() {
    let Some((folder, wavetap)) = stand_in() else { return };
    let mut command = wavetap();
    command.env("STAND_IN_WRONG", "1");
    let (output, _) = roofline(command, &folder, &["--measure", "--gpu", "smi:1", "--json"]);
    assert!(
        String::from_utf8_lossy(&output.stdout)
            .contains("thread 8191 of fp32_gflops gave 93, not 92")
    );
    let ceilings = &kept(&folder)[0]["ceilings"];
    assert!(ceilings["fp32_gflops"].is_null() && ceilings["l2_gbps"].is_f64());
}

#[test]
fn a_profile_of_another_machine_has_no_gpu_to_measure() {
    let Some((folder, wavetap)) = stand_in() else { return };
    let profile = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/pipeline.wavetap");
    let (output, said) = roofline(wavetap(), &folder, &["--measure", profile]);
    assert!(said.contains("none of the profile's GPUs"));
    assert_eq!((output.status.code(), kept(&folder)), (Some(2), vec![]));
}
