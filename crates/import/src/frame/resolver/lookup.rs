//! Looks up an id in a machine's topology, and records any assumption behind the match.

use wavetap_topology::{Device, Gpu, KfdNode, LogicalNode, RuntimeNode, Source};

use super::{DeviceId, Origin, Topology};

/// A GPU of a topology.
pub struct Match<'a> {
    pub device: &'a Device,
    /// What was assumed in order to choose this GPU.
    pub assumption: Option<&'static str>,
}

const NONE_HIDDEN: &str = "The number counts only the GPUs that the process could see. This match \
                           assumes that no visibility variable or cgroup hid any.";
const SAME_NODES: &str = "The number counts only the nodes that the process could open. This match \
                          assumes that no container or cgroup hid an earlier GPU.";
const NODE_NOT_ORDINAL: &str = "The number was taken as a node, as rocprof writes it from ROCm \
                                5.4. Up to 5.3 it counts GPUs from 0, which gives another GPU.";
const LOGICAL_NOT_ABSOLUTE: &str = "The number was taken as the logical node, rocprofv3's default. \
                                    With --agent-index absolute it would be another GPU.";
const ANOTHER_RUN: &str = "The machine's description comes from another run in the same folder.";

impl Topology {
    /// The GPU with the address or the UUID of `known`, or else the GPU that `id` stands for.
    ///
    /// `has_ordinals` means that other ids of the run can only be ordinals.
    pub(super) fn find(&self, id: DeviceId, known: &Gpu, has_ordinals: bool) -> Option<Match<'_>> {
        let is_candidate = |device: &&Device| {
            device.is_identified() && known.vendor.is_none_or(|vendor| device.is_from(vendor))
        };
        let devices: Vec<_> = self.machine.devices.iter().filter(is_candidate).collect();
        if known.key().is_some() {
            let same = devices.iter().filter(|device| is_same_device(&device.gpu, known));
            let [device] = same.collect::<Vec<_>>()[..] else { return None };
            return Some(Match { device, assumption: None });
        }
        let found = self.by_number(&devices, id, has_ordinals)?;
        let borrowed = (self.origin == Origin::Neighbour).then_some(ANOTHER_RUN);
        let fits = super::agree(&found.device.gpu.arch, &known.arch);
        fits.then_some(Match { assumption: found.assumption.or(borrowed), ..found })
    }

    fn by_number<'a>(
        &self,
        devices: &[&'a Device],
        id: DeviceId,
        has_ordinals: bool,
    ) -> Option<Match<'a>> {
        let find = |test: &dyn Fn(&Device) -> bool| devices.iter().copied().find(|it| test(it));
        let unless = |is_sure: bool, assumption, device| Match {
            device,
            assumption: (!is_sure).then_some(assumption),
        };
        let exact = |device| Match { device, assumption: None };
        // A topology written by the tool itself numbers GPUs as the process saw them.
        let is_own = self.origin != Origin::Given;
        let is_alone = devices.len() == 1;
        let ordinal = |number: u32, is_sure: bool| {
            Some(unless(is_sure || is_alone, NONE_HIDDEN, *devices.get(number as usize)?))
        };
        // Hiding GPUs only lowers numbers, so the highest can only be the last GPU.
        let counted_node = |device: &'a Device| {
            let is_last = devices.last().is_some_and(|last| std::ptr::eq(*last, device));
            let is_tools_view = matches!(self.machine.source, Source::Rocminfo | Source::AgentInfo);
            unless(is_own || is_last || is_tools_view, SAME_NODES, device)
        };
        let kfd = |number| find(&|device| device.gpu.kfd_node == Some(KfdNode(number)));
        let runtime = |number| find(&|device| device.runtime_node == Some(RuntimeNode(number)));
        let logical = |number| {
            let own = |device: &Device| device.runtime_node.map(|node| LogicalNode(node.0));
            find(&|device| device.logical_node.or(own(device)) == Some(LogicalNode(number)))
        };
        match id {
            DeviceId::Ordinal(number) => ordinal(number, is_own),
            DeviceId::Visible(number) => ordinal(number, false),
            DeviceId::KfdNode(node) => kfd(node.0).map(exact),
            DeviceId::RuntimeNode(node) => {
                runtime(node.0).map(counted_node).or_else(|| kfd(node.0).map(exact))
            }
            DeviceId::LogicalNode(node) => logical(node.0).map(counted_node),
            DeviceId::LogicalOrKfdNode(number) => match (logical(number), kfd(number)) {
                (Some(one), Some(other)) if one != other => {
                    Some(unless(false, LOGICAL_NOT_ABSOLUTE, one))
                }
                (one, other) => one.map(counted_node).or(other.map(exact)),
            },
            DeviceId::OrdinalOrNode(number) => match (ordinal(number, is_own), runtime(number)) {
                (Some(one), Some(other)) if !has_ordinals && one.device != other => {
                    Some(unless(false, NODE_NOT_ORDINAL, other))
                }
                (one, other) => one.or(other.map(counted_node)),
            },
            DeviceId::KfdGpuId(hash) => find(&|it| it.gpu.kfd_gpu_id == Some(hash)).map(exact),
            DeviceId::Smi(index) => find(&|device| device.gpu.smi == Some(index)).map(exact),
            DeviceId::AgentHandle(_) | DeviceId::Unstated => {
                devices.first().filter(|_| is_alone).copied().map(exact)
            }
        }
    }
}

fn is_same_device(gpu: &Gpu, known: &Gpu) -> bool {
    let same_uuid =
        gpu.uuid.as_ref().zip(known.uuid.as_ref()).map(|(a, b)| a.digits() == b.digits());
    let same_address = gpu.pci.zip(known.pci).map(|(a, b)| a == b);
    same_address.or(same_uuid) == Some(true)
        && same_uuid != Some(false)
        && super::agree(&gpu.partition, &known.partition)
        && super::agree(&gpu.kfd_gpu_id, &known.kfd_gpu_id)
}
