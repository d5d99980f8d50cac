//! A machine and its GPUs.

use std::path::Path;

use serde::Serialize;

use crate::{Access, Device, Gpu, KfdNode, Vendor, amd, host_name, nvidia, rocm};

/// The GPUs of one host, before any visibility variable is applied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    /// The host's name. Saved topologies do not have it.
    pub host: Option<String>,
    pub source: Source,
    /// The KFD nodes that have CPU cores, in node order.
    pub cpu_nodes: Vec<CpuNode>,
    /// AMD GPUs in KFD node order, then NVIDIA GPUs in SMI order.
    pub devices: Vec<Device>,
    /// Whether this process may open `/dev/kfd`, without which ROCm does not start.
    pub kfd_access: Access,
    /// The NVIDIA driver, if one is loaded.
    pub nvidia_driver: Option<NvidiaDriver>,
    /// What could not be read, or is in doubt.
    pub warnings: Vec<String>,
}

impl Machine {
    /// Finds the GPUs of this host, without starting a GPU runtime.
    ///
    /// No driver means no GPUs. Any other problem is kept in [`Machine::warnings`].
    pub fn discover() -> Self {
        let mut machine = amd::discover(Path::new("/"));
        nvidia::discover(&mut machine);
        machine.host = host_name();
        let has_amd = machine.devices.iter().any(|device| device.is_from(Vendor::Amd));
        let numbers_partitions = has_amd && rocm::amd_smi_numbers_partitions();
        for device in &mut machine.devices {
            device.amd_smi_numbers_partitions = numbers_partitions;
            device.gpu.host.clone_from(&machine.host);
        }
        machine
    }

    /// Every identifiable GPU, whether or not this process may use it.
    ///
    /// A node whose properties a device cgroup hides is only in [`Machine::devices`].
    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.devices.iter().filter(|device| device.is_identified()).map(|device| &device.gpu)
    }
}

/// Where the description of a [`Machine`] came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The drivers of this host.
    #[default]
    ThisHost,
    /// A copy of `/sys/class/kfd/kfd/topology`.
    KfdTopology,
    /// The output of `rocminfo`, which has no PCI domains and only the runtime's node numbers.
    Rocminfo,
    /// rocprofv3's `agent_info.csv`, which has no UUIDs.
    AgentInfo,
}

/// The NVIDIA driver of a [`Machine`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NvidiaDriver {
    /// The driver release, such as 580. `None` if NVML does not work, and then no GPUs are listed.
    pub release: Option<u32>,
}

/// A NUMA node as the KFD driver lists it.
///
/// CPU nodes come first and cannot be hidden, so every numbering of nodes agrees on them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CpuNode {
    pub kfd_node: KfdNode,
    /// The number of hardware threads.
    pub cores: u32,
    /// The processor's name, where the source has it.
    pub name: Option<String>,
}
