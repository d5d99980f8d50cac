//! `wavetap doctor` on the virtual node, whose GPUs compute nothing and count what is planted. A
//! real GPU passes in `tests/hardware/newcomer_on_nvidia.py`.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};
use wavetap_virtual_node::{Arch, Gpu, Node, Rocm};

const WAVETAP: &str = env!("CARGO_BIN_EXE_wavetap");

fn doctor(command: &mut Command, options: &[&str]) -> Value {
    let output = command.args(["doctor", "--json"]).args(options).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let checkup = serde_json::from_slice(&output.stdout).unwrap();
    println!("{checkup:#}");
    checkup
}

fn verdicts(owner: &Value) -> Value {
    let checks = owner["checks"].as_array().unwrap().iter();
    checks.map(|it| (it["name"].as_str().unwrap(), it["passed"].clone())).collect()
}

fn detail(owner: &Value, place: usize) -> &str {
    owner["checks"][place]["detail"].as_str().unwrap()
}

fn on(node: &Node, rocm: Rocm) -> Command {
    let mut command = node.command(WAVETAP);
    command.env("LD_LIBRARY_PATH", rocm.library_folder());
    command
}

fn older_releases() -> impl Iterator<Item = Rocm> {
    Rocm::under_test().into_iter().filter(|rocm| rocm.loader().is_none())
}

#[test]
fn each_gpu_is_tried_by_itself_and_a_missing_tool_is_named() {
    for rocm in older_releases() {
        let node = Node::with_gpus([Arch::Gfx908, Arch::Gfx90a]);
        let checkup = doctor(on(&node, rocm).env("HIP_VISIBLE_DEVICES", "1,0"), &[]);
        assert_eq!(verdicts(&checkup), json!({"driver": true, "access": true}));
        for (gpu, arch) in checkup["gpus"].as_array().unwrap().iter().zip(["gfx90a", "gfx908"]) {
            let expected = json!({"kernel": false, "timeline": true, "counters": false, "instructions": false});
            assert_eq!((verdicts(gpu), &gpu["arch"]), (expected, &json!(arch)));
            assert!(detail(gpu, 0).contains("of its result is wrong"));
            assert!(detail(gpu, 1).contains("HIP") && detail(gpu, 2).contains("aqlprofile"));
        }
    }
}

#[test]
fn counters_and_a_thread_trace_are_held_against_what_the_kernel_does() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    // This release needs its own loader, which a copy of wavetap gets from the current folder.
    let (folder, mut program) = (tempfile::tempdir().unwrap(), fs::read(WAVETAP).unwrap());
    let usual = b"/lib64/ld-linux-x86-64.so.2";
    let place = program.windows(usual.len()).position(|it| it == usual).unwrap();
    program[place..][..usual.len()].copy_from_slice(b"././././././././././././/ld");
    symlink(rocm.loader().unwrap(), folder.path().join("ld")).unwrap();
    fs::write(folder.path().join("bytes"), program).unwrap();
    // Another process writes it, since a file that this one has open for writing cannot be run.
    Command::new("install").current_dir(&folder).args(["bytes", "wavetap"]).status().unwrap();

    let node = Node::with_gpus([Arch::Gfx90a]);
    let mut command = node.command(folder.path().join("wavetap"));
    command.current_dir(&folder).env("LD_LIBRARY_PATH", rocm.library_folder());
    let gpu = &doctor(&mut command, &["--keep", "kept"])["gpus"][0];
    assert_eq!(verdicts(gpu)["timeline"], true);
    let counted = detail(gpu, 2);
    assert!(counted.starts_with("SQ_WAVES is ") && counted.ends_with("must be 65,536."));
    // The node makes up a wave for each workgroup, and no instructions for a kernel that loads.
    assert!(detail(gpu, 3).contains("no instructions, because its 16,384 waves"));
    assert!(folder.path().join("kept").read_dir().unwrap().count() >= 3);
}

#[test]
fn a_gpu_that_hangs_is_given_up_and_the_others_are_still_tried() {
    let Some(rocm) = older_releases().next() else { return };
    let stuck = Gpu::builder(Arch::Gfx90a).kernels_never_finish();
    let node = Node::builder().gpu(stuck).gpu(Arch::Gfx90a).build();
    let gpus = &doctor(&mut on(&node, rocm), &["--timeout", "20"])["gpus"];
    assert_eq!(verdicts(&gpus[0]), json!({"kernel": false}));
    assert!(detail(&gpus[0], 0).contains("did not finish"));
    assert_eq!(verdicts(&gpus[1])["timeline"], true);
}

#[test]
fn the_text_has_nothing_private() {
    let node = Node::with_gpus([Arch::Gfx90a]);
    let folder = tempfile::Builder::new().prefix("secret-project").tempdir().unwrap();
    fs::create_dir(folder.path().join("lib")).unwrap();
    fs::write(folder.path().join("lib/libhsa-amd-aqlprofile64.so"), "").unwrap();
    let mut command = node.command(WAVETAP);
    command.env("ROCM_PATH", folder.path()).env("ROCR_VISIBLE_DEVICES", "GPU-00c0ffee00c0ffee");
    let output = command.arg("doctor").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.contains("FAIL  access") && text.contains("…/libhsa-amd-aqlprofile64.so"),
        "{text}"
    );
    let host = wavetap_topology::host_name().unwrap();
    assert!(!text.contains("secret") && !text.contains("c0ffee"), "{text}");
    assert!(text.split(|c: char| c.is_whitespace() || c == '/').all(|word| word != host), "{text}");
}

#[test]
fn the_rocm_of_the_active_python_environment_is_tried() {
    let Some(rocm) = Rocm::under_test().into_iter().find(|it| *it == Rocm::V6_3_3) else { return };
    let (node, venv) = (Node::with_gpus([Arch::Gfx90a]), tempfile::tempdir().unwrap());
    let [bin, packages] = ["bin", "lib/python3.12/site-packages"].map(|it| venv.path().join(it));
    [&bin, &packages].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    fs::write(venv.path().join("pyvenv.cfg"), "").unwrap();
    fs::write(bin.join("python3"), "").unwrap();
    symlink(rocm.library_folder().parent().unwrap(), packages.join("_rocm_sdk_core")).unwrap();

    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let checkup = doctor(node.command(WAVETAP).env("PATH", path), &[]);
    assert!(detail(&checkup["gpus"][0], 1).contains("HIP 6.3"));
}
