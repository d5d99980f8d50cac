//! What `wavetap devices` prints.

use serde_json::{Value, json};
use wavetap_virtual_node::{Arch, Gpu, Node, Rocm, Withheld};

use crate::{json, refusal, stdout, wavetap};

fn columns(listing: &Value, keys: &[&str]) -> Value {
    let gpus = listing["gpus"].as_array().unwrap().iter();
    gpus.map(|gpu| keys.iter().map(|key| gpu.get(key).unwrap().clone()).collect::<Value>())
        .collect()
}

#[test]
fn every_gpu_is_listed_with_null_where_it_is_hidden() {
    let node = Node::four_mi210().build();
    let listing = json(
        wavetap(&node, "devices")
            .env("ROCR_VISIBLE_DEVICES", "2,3")
            .env("HIP_VISIBLE_DEVICES", "1"),
    );
    assert_eq!(
        columns(&listing, &["kfd_node", "hsa_agent", "hip", "opencl", "cuda", "smi"]),
        json!([
            [8, null, null, null, null, 3],
            [9, null, null, null, null, 2],
            [10, 9, null, 0, null, 0],
            [11, 10, 0, 1, null, 1]
        ])
    );
    assert_eq!(
        columns(&listing, &["host", "name", "arch", "uuid", "pci", "identity"])[0],
        json!([
            wavetap_topology::host_name(),
            "AMD Instinct MI210",
            "gfx90a",
            "GPU-095386f54b016a9b",
            "0000:e3:00.0",
            "exact"
        ])
    );
}

#[test]
fn a_cgroup_renumbers_all_but_the_kfd_node() {
    let deny = |gpu: wavetap_virtual_node::GpuBuilder| gpu.withheld(Withheld::Cgroup);
    let node = Node::four_mi210().change_gpu(0, deny).change_gpu(1, deny).build();
    let listing = json(wavetap(&node, "devices").env("ROCR_VISIBLE_DEVICES", "1"));
    let rows = columns(
        &listing,
        &["kfd_node", "runtime_node", "logical_node", "hsa_agent", "hip", "smi", "access"],
    );
    assert_eq!(rows[0], json!([8, null, null, null, null, null, "denied_by_cgroup"]));
    assert_eq!(rows[3], json!([11, 9, 9, 9, 0, 1, "open"]));
}

#[test]
fn the_real_rocminfo_and_the_topology_folder_describe_the_same_machine() {
    let parts =
        (0..2).map(|index| Gpu::builder(Arch::Gfx942).pci("0000:05:00.0").partition(index, 2));
    let node = Node::builder().gpu(Arch::Gfx90a).gpus(parts).build();
    let keys = [
        "kfd_node",
        "hsa_agent",
        "hip",
        "smi",
        "pci",
        "partition",
        "uuid",
        "target",
        "compute_units",
    ];
    let live = columns(&json(&mut wavetap(&node, "devices")), &keys);
    let saved = |path| columns(&json(wavetap(&node, "devices --topology").arg(path)), &keys);
    assert_eq!(saved(node.host_path("/sys/class/kfd")), live);
    for rocm in Rocm::under_test().into_iter().filter(|rocm| rocm.supports(Arch::Gfx942)) {
        let file = node.host_path("/listing");
        std::fs::write(&file, stdout(&mut node.command(rocm.rocminfo()))).unwrap();
        assert_eq!(saved(file), live, "{rocm}");
    }
}

#[test]
fn explain_walks_through_the_filters_and_offers_the_fix() {
    let node = Node::four_mi210().build();
    let mut command = wavetap(&node, "devices --explain --gpu node:8,9");
    let text = stdout(command.env("ROCR_VISIBLE_DEVICES", "1,1,2").env("HIP_VISIBLE_DEVICES", "1"));
    assert_eq!(text, include_str!("explain.txt"));
}

#[test]
fn a_spoiled_mask_is_a_warning_on_standard_error() {
    let node = Node::with_gpus([Arch::Gfx90a; 2]);
    let output = wavetap(&node, "devices").env("HIP_VISIBLE_DEVICES", "0, 1").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        message.contains(r#"entry 2 of HIP_VISIBLE_DEVICES, " 1", ends the list"#),
        "{message}"
    );
}

#[test]
fn what_is_no_topology_is_refused() {
    let node = Node::with_gpus([Arch::Gfx90a]);
    for (path, says) in [
        ("Cargo.toml", "found neither"),
        ("src", "holds no topology"),
        ("absent", "cannot read absent"),
        ("/dev/zero", "over 16 MiB"),
    ] {
        let message = refusal(wavetap(&node, "devices --topology").arg(path));
        assert!(message.contains(says), "{message}");
    }
}

#[test]
fn the_amd_smi_uuid_is_that_of_the_installed_amd_smi() {
    let node = Node::four_mi210().build();
    for (library, partition) in [("libamd_smi.so.26", "ff"), ("libamd_smi.so.27", "00")] {
        node.write_file(format!("{partition}/lib/{library}"), "");
        let mut command = node.command(env!("CARGO_BIN_EXE_wavetap"));
        command.env("ROCM_PATH", node.host_path(partition)).args(["devices", "--json"]);
        let listing = String::from_utf8(command.output().unwrap().stdout).unwrap();
        assert!(listing.contains(&format!("1d{partition}740f-0000-1000-8006-6510e8fbfe06")));
    }
}
