//! What the totals of `EXPECTED.tsv` do not show of the real files.

use wavetap_profile::{CallKind, Identity};
use wavetap_topology::HipOrdinal;
use wavetap_virtual_node::shared_data;

use super::support::{NONE, two_socket_machine};
use crate::profile::Profile;

fn open(path: &str, gpus: Option<u32>) -> Option<Profile> {
    let path = shared_data(format!("data/profiles/{path}"))?;
    Some(Profile::try_read(&path, gpus.map(two_socket_machine).as_ref()).unwrap())
}

#[test]
fn device_9_is_the_only_visible_gpu() {
    let path = "kineto/mi300x-device9-one-visible/sglang_Qwen3-8B_decode.json.gz";
    let Some(profile) = open(path, None) else { return };
    assert_eq!(profile.catalog.gpus().len(), 1);
    assert_eq!(profile.gpu_of(0).gpu.name.as_deref(), Some("AMD Instinct MI300X"));
    assert_eq!(profile.catalog.aliases[0].hip, Some(HipOrdinal(0)));
    let launches = profile.calls.iter().filter(|call| call.kind == CallKind::Launch).count();
    let from_graph = profile.kernels.iter().filter(|kernel| kernel.graph).count();
    assert_eq!((launches, from_graph), (11, 544));
}

#[test]
fn device_2_of_rank_0_is_the_first_gpu() {
    let path = "kineto/mi300x8-rank0-rccl/resnet_act_checkpoint.json.gz";
    let Some(profile) = open(path, Some(8)) else { return };
    assert_eq!(profile.address_of(0), "0000:10:00.0");
    assert_eq!(profile.catalog[profile.kernels[0].lane.process].rank, Some(0));
    assert_eq!((profile.calls.len(), profile.transfers.len()), (3100, 658));
    assert_eq!(profile.ranges.len(), 8004 + 24);
    assert!(profile.calls.iter().any(|call| call.stack.is_some()));
    let largest = profile.kernels.iter().filter_map(|kernel| kernel.grid[0]).max();
    assert!(largest.is_some_and(|size| size < 1 << 32), "HIP cannot launch {largest:?}");
}

#[test]
fn rocprof_alone_in_a_folder_finds_its_machine_in_itself() {
    let Some(path) = shared_data("data/profiles/rocprof-v1/r9700x4-llamacpp/results.json") else {
        return;
    };
    let beside_sysinfo = Profile::try_read(&path, None).unwrap();
    let alone = Profile::of(std::fs::read(path).unwrap());
    assert_eq!((alone.address_of(0).as_str(), alone.catalog.gpus().len()), ("0000:03:00.0", 4));
    let facts = |profile: &Profile| {
        let gpu = profile.gpu_of(0).gpu.clone();
        (gpu.pci, gpu.uuid, gpu.arch, gpu.compute_units, gpu.memory_bytes)
    };
    assert_eq!(facts(&alone), facts(&beside_sysinfo));
}

#[test]
fn the_handle_of_rocprofv3_leads_to_a_physical_gpu() {
    let Some(profile) = open("rocprofv3-json/mi350x8-training/908_results.json.gz", None) else {
        return;
    };
    let entry = profile.gpu_of(0);
    assert_eq!((entry.place(), entry.identity), ("0000:75:00.0", Identity::Exact));
    assert_eq!((entry.gpu.arch.as_deref(), profile.catalog.gpus().len()), (Some("gfx950"), 8));
    assert!(profile.kernels.iter().all(|kernel| kernel.vgprs.is_some()));
    assert_eq!(profile.problems(), NONE);
}
