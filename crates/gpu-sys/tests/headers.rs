//! The declarations against the vendors' real headers. Each test has the C++ compiler check them.

use std::fmt::Write as _;
use std::mem::offset_of;
use std::path::Path;

use wavetap_gpu_sys::hsa::table::{Slot, Table};
use wavetap_gpu_sys::hsa::{PointerInfo, RawQueue, Signal, agent_info};
use wavetap_gpu_sys::{hip, nccl};
use wavetap_virtual_node::{Build, Library, Rocm};

/// A program that compiles only if each C++ expression has the value beside it.
fn assertions(
    name: &str,
    rocm: Rocm,
    headers: &[&str],
    facts: impl IntoIterator<Item = (String, usize)>,
) -> Build {
    let mut source = String::from("#include <cstddef>\n");
    headers.iter().for_each(|header| writeln!(source, "#include <{header}>").unwrap());
    for (expression, value) in facts {
        writeln!(source, "static_assert((size_t)({expression}) == {value}u);").unwrap();
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{rocm}.cpp"));
    std::fs::write(&path, source + "int main() {}\n").unwrap();
    Build::new(path, rocm).flag("-Wno-invalid-offsetof")
}

fn facts<const N: usize>(all: [(&str, usize); N]) -> impl Iterator<Item = (String, usize)> {
    all.into_iter().map(|(expression, value)| (expression.to_owned(), value))
}

#[test]
fn hsas_structures_and_constants() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let layouts = facts([
        ("offsetof(hsa_queue_t, features)", offset_of!(RawQueue, features)),
        ("offsetof(hsa_queue_t, base_address)", offset_of!(RawQueue, packets)),
        ("offsetof(hsa_queue_t, doorbell_signal)", offset_of!(RawQueue, doorbell)),
        ("offsetof(hsa_queue_t, size)", offset_of!(RawQueue, size)),
        ("offsetof(amd_signal_t, value)", Signal::VALUE_OFFSET as usize),
        ("offsetof(amd_signal_t, start_ts)", Signal::TIMES_OFFSET as usize),
        ("offsetof(amd_signal_t, end_ts)", Signal::TIMES_OFFSET as usize + 8),
        ("HSA_AMD_SIGNAL_AMD_GPU_ONLY", Signal::NO_INTERRUPT as usize),
        ("offsetof(hsa_amd_pointer_info_t, type)", offset_of!(PointerInfo, kind)),
        ("offsetof(hsa_amd_pointer_info_t, agentOwner)", offset_of!(PointerInfo, owner)),
    ]);
    use wavetap_gpu_sys::hsa::packet::Packet;
    let packet = [
        ("private_segment_size", offset_of!(Packet, scratch_bytes)),
        ("group_segment_size", offset_of!(Packet, lds_bytes)),
        ("kernel_object", offset_of!(Packet, kernel_object)),
        ("completion_signal", offset_of!(Packet, completion)),
    ]
    .map(|(field, offset)| (format!("offsetof(hsa_kernel_dispatch_packet_t, {field})"), offset));
    use agent_info::*;
    let constants = [
        ("AGENT_INFO_NAME", NAME),
        ("AGENT_INFO_NODE", NODE),
        ("AGENT_INFO_DEVICE", DEVICE_TYPE),
        ("AMD_AGENT_INFO_COMPUTE_UNIT_COUNT", COMPUTE_UNIT_COUNT),
        ("AMD_AGENT_INFO_BDFID", BDFID),
        ("AMD_AGENT_INFO_PRODUCT_NAME", PRODUCT_NAME),
        ("AMD_AGENT_INFO_NUM_SHADER_ENGINES", SHADER_ENGINES),
        ("AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE", ARRAYS_PER_ENGINE),
        ("AMD_AGENT_INFO_DOMAIN", DOMAIN),
        ("AMD_AGENT_INFO_UUID", UUID),
        ("AMD_AGENT_INFO_NUM_XCC", DIES),
        ("AMD_AGENT_INFO_DRIVER_UID", DRIVER_UID),
        ("AMD_AGENT_INFO_NEAREST_CPU", NEAREST_CPU),
        ("DEVICE_TYPE_CPU", CPU),
        ("DEVICE_TYPE_GPU", GPU),
    ]
    .map(|(name, value)| (format!("HSA_{name}"), value as usize));
    let headers = ["hsa/hsa_ext_amd.h", "hsa/amd_hsa_signal.h"];
    assertions("hsa", rocm, &headers, layouts.chain(packet).chain(constants)).executable();
}

#[test]
fn hsas_tables_of_functions() {
    for (rocm, major, extension_bytes) in
        [(Rocm::V5_2_3, 1, 400), (Rocm::V6_3_3, 2, 584), (Rocm::V7_2_4, 2, 624)]
    {
        if !rocm.is_installed_or_skip() {
            return;
        }
        // Each entry holds its own offset.
        let entries = |major: usize, bytes: usize| {
            Vec::from_iter([major | bytes << 32].into_iter().chain((8..bytes).step_by(8)))
        };
        let (core, extensions) = (entries(major, 1016), entries(major, extension_bytes));
        let root = [major, 0, core.as_ptr().addr(), extensions.as_ptr().addr()];
        // SAFETY: the tables above, of which only addresses are read.
        let table = unsafe { Table::new(root.as_ptr().cast()) }.unwrap();

        let used = [
            (Slot::QueueCreate, "hsa_queue_create"),
            (Slot::QueueDestroy, "hsa_queue_destroy"),
            (Slot::QueueReadIndex, "hsa_queue_load_read_index_scacquire"),
            (Slot::LoadWriteIndex(0), "hsa_queue_load_write_index_scacquire"),
            (Slot::StoreWriteIndex(1), "hsa_queue_store_write_index_screlease"),
            (Slot::CasWriteIndex(0), "hsa_queue_cas_write_index_scacq_screl"),
            (Slot::AddWriteIndex(0), "hsa_queue_add_write_index_scacq_screl"),
            (Slot::SignalCreate, "hsa_signal_create"),
            (Slot::SignalDestroy, "hsa_signal_destroy"),
            (Slot::SignalStore(1), "hsa_signal_store_screlease"),
            (Slot::SignalSilentStore(1), "hsa_signal_silent_store_screlease"),
            (Slot::SignalCreateWithAttributes, "hsa_amd_signal_create"),
            (Slot::InterceptCreate, "hsa_amd_queue_intercept_create"),
            (Slot::InterceptRegister, "hsa_amd_queue_intercept_register"),
            (Slot::PointerInfo, "hsa_amd_pointer_info"),
            (Slot::AsyncCopyRect, "hsa_amd_memory_async_copy_rect"),
        ];
        let slots = table.named_slots().chain(used.map(|(slot, name)| (slot, name.to_owned())));
        let offsets = slots.map(|(slot, name)| {
            let structure =
                if name.starts_with("hsa_amd_") { "AmdExtTable" } else { "CoreApiTable" };
            (format!("offsetof({structure}, {name}_fn)"), table.address(slot).unwrap())
        });
        let size = ("sizeof(AmdExtTable)".to_owned(), extension_bytes);
        assertions("tables", rocm, &["hsa/hsa_api_trace.h"], offsets.chain([size])).executable();
    }
}

#[test]
fn hips_dispatch_table() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let functions = hip::DISPATCH_TABLE.split(' ').zip((8..).step_by(8));
    let offsets =
        functions.map(|(name, offset)| (format!("offsetof(HipDispatchTable, {name}_fn)"), offset));
    let streams = facts([
        ("hipErrorInvalidHandle", hip::INVALID_HANDLE as usize),
        ("hipErrorContextIsDestroyed", hip::CONTEXT_IS_DESTROYED as usize),
        ("offsetof(hipLaunchConfig_t, stream)", 32),
        ("offsetof(HIP_LAUNCH_CONFIG, hStream)", 32),
    ]);
    let headers = [
        "hip/hip_runtime.h",
        "hip/hip_deprecated.h",
        "hip/hip_gl_interop.h",
        "hip/amd_detail/hip_api_trace.hpp",
    ];
    assertions("hip", rocm, &headers, offsets.chain(streams)).executable();
}

#[test]
fn rccls_constants() {
    let Some(rccl) = Library::rccl() else { return };
    let types = [
        ("Int8", 1),
        ("Uint32", 4),
        ("Int64", 8),
        ("Float16", 2),
        ("Float32", 4),
        ("Float64", 8),
        ("Bfloat16", 2),
        ("Float8e5m2", 1),
    ];
    let sizes = String::from_iter(nccl::TYPE_SIZES.map(|size| format!("\\{size:o}")));
    let sizes = types.map(|(name, bytes)| (format!("\"{sizes}\"[nccl{name}]"), bytes));
    let others = facts([
        ("ncclSuccess", nccl::SUCCESS as usize),
        ("ncclInProgress", nccl::IN_PROGRESS as usize),
        ("sizeof(ncclUniqueId)", size_of::<nccl::UniqueId>()),
    ]);
    assertions("rccl", Library::ROCM, &["rccl/rccl.h"], others.chain(sizes))
        .link_library(&rccl)
        .executable();
}
