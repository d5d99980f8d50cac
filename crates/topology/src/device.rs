//! A GPU, and how it is attached to its machine.

use std::fmt;

use serde::Serialize;

use crate::{Gpu, GpuUuid, HsaAgent, KfdNode, LogicalNode, PciAddress, RuntimeNode, Shape, Vendor};

/// A [`Gpu`], with how it is attached and whether this process can reach it. `None` means unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    pub gpu: Gpu,
    /// Whether this process may open it.
    pub access: Access,
    /// The HSA runtime's node id. A GPU that the process cannot open has none.
    pub runtime_node: Option<RuntimeNode>,
    /// rocprofv3's logical node id.
    pub logical_node: Option<LogicalNode>,
    /// Its `Agent N` in the rocminfo output that the machine was read from.
    pub listed_agent: Option<HsaAgent>,
    /// KFD's `location_id` and HSA's `BDFID`, partition bits included.
    pub location_id: Option<u32>,
    /// The PCI device id, the same for every GPU of a model.
    pub pci_device_id: Option<u16>,
    /// Whether this host's amd-smi puts the partition number in the UUID. Older versions put `ff`.
    pub amd_smi_numbers_partitions: bool,
    pub shape: Shape,
    /// The target features in a process that overrides none.
    pub features: Features,
    /// The nearest NUMA node.
    pub numa_node: Option<u32>,
    pub links: Vec<Link>,
    /// The xGMI hive: the group of GPUs that xGMI links together.
    pub hive: Option<u64>,
    /// Whether it drives a display.
    pub display: Option<bool>,
    /// The `N` of `/dev/dri/cardN`.
    pub drm_card: Option<u32>,
    /// Whether it is an SR-IOV virtual function or a vGPU.
    pub virtual_function: bool,
    /// The `N` of `/dev/nvidiaN`.
    pub nvidia_minor: Option<u32>,
    /// Set if the device is a MIG instance.
    pub mig: Option<MigInstance>,
}

impl Device {
    /// False for a node whose number is all that can be read.
    pub fn is_identified(&self) -> bool {
        self.gpu.arch.is_some() || self.gpu.key().is_some()
    }

    /// The shortest selector for the device, such as `node:8`.
    pub fn short_name(&self) -> String {
        match (self.gpu.kfd_node, self.gpu.smi, self.gpu.partition) {
            (Some(node), ..) => format!("node:{node}"),
            (None, Some(smi), None) => format!("smi:{smi}"),
            (None, Some(smi), Some(instance)) => format!("smi:{smi}+partition:{instance}"),
            (None, None, _) => self.gpu.key().map(|key| key.0).unwrap_or_default(),
        }
    }

    /// The device's UUID, if no other device in `devices` has the same.
    pub(crate) fn unique_uuid(&self, devices: &[&Device]) -> Option<&GpuUuid> {
        let sharers = devices.iter().filter(|other| other.gpu.uuid == self.gpu.uuid);
        self.gpu.uuid.as_ref().filter(|_| sharers.count() == 1)
    }

    pub fn is_from(&self, vendor: Vendor) -> bool {
        self.gpu.vendor == Some(vendor)
    }
}

/// What happens when this process opens a device file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// The file opens. The devices of a saved topology are assumed to.
    #[default]
    Open,
    /// A device cgroup denies it (`EPERM`). The runtimes skip the GPU.
    DeniedByCgroup,
    /// The file is absent, as in a container that was not given it. The runtimes skip the GPU.
    Missing,
    /// Its permissions forbid it (`EACCES`). ROCm then fails for every GPU.
    NoPermission,
    /// The GPU is in MIG mode and has no instance to run on.
    NoMigInstance,
}

/// The state of the two AMD target features. `None`: the processor lacks it, or it is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Features {
    /// Error correction of on-chip memory.
    pub sramecc: Option<bool>,
    /// Retry after a page fault. This is a setting of the process.
    pub xnack: Option<bool>,
}

impl fmt::Display for Features {
    /// Formats the features as the suffix of a target id: `:sramecc+:xnack-`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, state) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = state {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

/// A direct connection from a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Link {
    pub kind: LinkKind,
    pub peer: LinkPeer,
    /// KFD's measure of distance: lower is nearer.
    pub weight: Option<u32>,
    /// Its peak rate in one direction.
    pub megabytes_per_second: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkKind {
    Pcie,
    /// AMD's Infinity Fabric.
    Xgmi,
    NvLink,
    Other,
}

/// The far end of a [`Link`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkPeer {
    /// A CPU or an AMD GPU.
    KfdNode(KfdNode),
    /// An NVIDIA GPU or switch.
    Pci(PciAddress),
}

/// Where a MIG instance is within its GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct MigInstance {
    /// The UUID of the whole GPU.
    pub parent: Option<GpuUuid>,
    pub gpu_instance: Option<u32>,
    pub compute_instance: Option<u32>,
}
