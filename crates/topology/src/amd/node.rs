//! One KFD node as a source describes it.

use super::models;
use crate::{
    Access, CpuNode, Device, Features, Gpu, GpuUuid, HsaAgent, KfdGpuId, KfdNode, Link, LinkPeer,
    LogicalNode, PciAddress, RenderMinor, RuntimeNode, Shape, Vendor,
};

/// `HSA_CAP_SRAM_EDCSUPPORTED` in the kernel's `include/uapi/linux/kfd_sysfs.h`.
const CAPABILITY_SRAMECC: u64 = 0x0400_0000;

/// A CPU node, a GPU node, or on older APUs both.
#[derive(Clone, Debug)]
pub(super) struct Node {
    pub id: KfdNode,
    pub cpu_cores: u32,
    pub is_gpu: bool,
    pub unreadable: bool,
    pub access: Access,
    pub runtime_node: Option<RuntimeNode>,
    pub logical_node: Option<LogicalNode>,
    pub listed_agent: Option<HsaAgent>,
    pub name: Option<String>,
    pub arch: Option<String>,
    pub features: Features,
    pub uuid: Option<GpuUuid>,
    pub gpu_id: Option<KfdGpuId>,
    pub device_id: Option<u16>,
    pub domain: u32,
    pub location_id: Option<u32>,
    /// Whether a PCI function exists at exactly this address. False if that cannot be looked up.
    pub address_exists: bool,
    pub render_minor: Option<RenderMinor>,
    pub shape: Shape,
    pub memory_bytes: Option<u64>,
    pub hive: Option<u64>,
    pub links: Vec<Link>,
}

impl Node {
    /// A node of which only the number is known.
    pub fn new(id: KfdNode) -> Self {
        Self {
            id,
            cpu_cores: 0,
            is_gpu: false,
            unreadable: false,
            access: Access::Open,
            runtime_node: None,
            logical_node: None,
            listed_agent: None,
            name: None,
            arch: None,
            features: Features::default(),
            uuid: None,
            gpu_id: None,
            device_id: None,
            domain: 0,
            location_id: None,
            address_exists: false,
            render_minor: None,
            shape: Shape::default(),
            memory_bytes: None,
            hive: None,
            links: Vec::new(),
        }
    }

    /// Builds a node from the values of a `properties` file. `agent_info.csv` uses the same names.
    pub fn from_properties(id: KfdNode, property: impl Fn(&str) -> Option<u64>) -> Self {
        let small = |name| property(name).and_then(|value| u32::try_from(value).ok());
        let nonzero = |name| small(name).filter(|value| *value != 0);
        let groups = |all, each| Some(nonzero(all)? / nonzero(each)?);
        let device_id = nonzero("device_id").and_then(|id| u16::try_from(id).ok());
        let arch = nonzero("gfx_target_version")
            .map(|version| models::arch_name(version / 10000, version / 100 % 100, version % 100))
            .or_else(|| models::arch_of_old_device(device_id?).map(str::to_owned));
        let sramecc = property("capability").map(|bits| bits & CAPABILITY_SRAMECC != 0);
        let features = arch.as_deref().map(|arch| models::features(arch, sramecc, Some(false)));
        Self {
            cpu_cores: small("cpu_cores_count").unwrap_or(0),
            is_gpu: nonzero("simd_count").is_some(),
            arch,
            features: features.unwrap_or_default(),
            uuid: property("unique_id").and_then(GpuUuid::from_amd),
            gpu_id: nonzero("gpu_id").map(KfdGpuId),
            device_id,
            domain: small("domain").unwrap_or(0),
            location_id: small("location_id"),
            render_minor: nonzero("drm_render_minor").map(RenderMinor),
            shape: Shape {
                dies: nonzero("num_xcc"),
                shader_engines: groups("array_count", "simd_arrays_per_engine"),
                arrays_per_engine: nonzero("simd_arrays_per_engine"),
                compute_units: groups("simd_count", "simd_per_cu"),
                simds_per_cu: nonzero("simd_per_cu"),
                wave_size: nonzero("wave_front_size"),
                waves_per_cu: nonzero("max_waves_per_simd")
                    .and_then(|waves| waves.checked_mul(nonzero("simd_per_cu")?)),
                megahertz: nonzero("max_engine_clk_fcompute"),
                ..Shape::default()
            },
            hive: property("hive_id").filter(|hive| *hive != 0),
            ..Self::new(id)
        }
    }

    /// The address that the node reports, which for a partition need not exist.
    pub fn reported_address(&self) -> Option<PciAddress> {
        self.location_id.map(|location| PciAddress::from_location(self.domain, location))
    }

    /// What this node alone says about its GPU.
    pub fn to_device(&self, cpu_nodes: &[CpuNode]) -> Device {
        let model = self.device_id.and_then(models::instinct);
        let has_no_outputs = self.arch.as_deref().is_some_and(models::is_compute_only);
        Device {
            gpu: Gpu {
                vendor: Some(Vendor::Amd),
                name: models::with_old_chip(
                    models::product_name(self.name.as_deref(), model),
                    self.device_id,
                ),
                arch: self.arch.clone(),
                uuid: self.uuid.clone(),
                pci: self.reported_address(),
                kfd_node: Some(self.id),
                kfd_gpu_id: self.gpu_id,
                render_minor: self.render_minor,
                compute_units: self.shape.compute_units,
                memory_bytes: self.memory_bytes,
                ..Gpu::default()
            },
            access: self.access,
            runtime_node: self.runtime_node,
            logical_node: self.logical_node,
            listed_agent: self.listed_agent,
            location_id: self.location_id,
            pci_device_id: self.device_id,
            shape: self.shape,
            features: self.features,
            numa_node: self.nearest_cpu(cpu_nodes).map(|node| node.0),
            links: self.links.clone(),
            hive: self.hive,
            display: has_no_outputs.then_some(false),
            virtual_function: model.is_some_and(|model| model.virtual_function),
            ..Device::default()
        }
    }

    fn nearest_cpu(&self, cpu_nodes: &[CpuNode]) -> Option<KfdNode> {
        if self.cpu_cores > 0 {
            return Some(self.id);
        }
        if let [only] = cpu_nodes {
            return Some(only.kfd_node);
        }
        let linked = cpu_nodes.iter().filter_map(|cpu| {
            let link = self.links.iter().find(|l| l.peer == LinkPeer::KfdNode(cpu.kfd_node))?;
            Some((link.weight, cpu.kfd_node))
        });
        linked.min().map(|(_, node)| node)
    }
}
