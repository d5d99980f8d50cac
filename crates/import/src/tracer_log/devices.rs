//! From the devices of a log to the GPUs of the profile.

use rustc_hash::FxHashMap;
use wavetap_profile::{Aliases, Catalog, GpuId, Sighting};
use wavetap_topology::{
    CudaOrdinal, Gpu, GpuUuid, HipOrdinal, HsaAgent, KfdGpuId, PciAddress, RuntimeNode, Vendor,
};
use wavetap_wire::log::{Device, Ordinal};

use super::Recording;

/// By the log's own ids.
#[derive(Default)]
pub struct Devices(FxHashMap<u32, Known>);

struct Known {
    gpu: GpuId,
    vendor: Vendor,
    /// The index of its row in the catalog's aliases.
    aliases: usize,
}

impl Devices {
    pub fn is_nvidia(&self, device: u32) -> bool {
        self.0.get(&device).is_some_and(|known| known.vendor == Vendor::Nvidia)
    }

    /// The GPU that has this number in HIP or CUDA.
    pub fn numbered(&self, ordinal: u32, catalog: &Catalog) -> Option<GpuId> {
        let mut all = self.0.values().map(|known| &catalog.aliases[known.aliases]);
        let (hip, cuda) = (Some(HipOrdinal(ordinal)), Some(CudaOrdinal(ordinal)));
        all.find(|aliases| aliases.hip == hip || aliases.cuda == cuda).map(|aliases| aliases.gpu)
    }

    /// The first id that the log gave this GPU.
    pub fn device_of(&self, gpu: GpuId) -> Option<u32> {
        self.0.iter().filter(|(_, known)| known.gpu == gpu).map(|(device, _)| *device).min()
    }

    pub fn gpu(&self, device: u32) -> Option<GpuId> {
        self.0.get(&device).map(|known| known.gpu)
    }
}

impl Recording<'_, '_> {
    pub(super) fn add_device(&mut self, device: Device) {
        let catalog = &mut self.builder.catalog;
        let agent = device.agent.as_ref();
        let vendor = if agent.is_some() { Vendor::Amd } else { Vendor::Nvidia };
        let runtime_node = agent.map(|agent| RuntimeNode(agent.node));
        let stated = |text: String| Some(text).filter(|text| !text.is_empty());
        let gpu = catalog.resolve(&Sighting {
            label: runtime_node
                .map_or_else(|| device.uuid.clone(), |node| format!("runtime node {node}")),
            gpu: Gpu {
                host: catalog[self.process].host.clone(),
                vendor: Some(vendor),
                name: stated(device.name),
                arch: stated(device.arch),
                uuid: GpuUuid::from_text(&device.uuid),
                pci: Some(PciAddress::from_location(device.domain, device.location)),
                kfd_gpu_id: agent
                    .and_then(|agent| agent.gpu_id)
                    .filter(|id| *id != 0)
                    .map(KfdGpuId),
                compute_units: device.compute_units,
                ..Gpu::default()
            },
            location: agent.map(|_| device.location),
            runtime_node,
        });
        let hsa_agent = agent.map(|agent| HsaAgent(agent.number));
        let row =
            Aliases { gpu, process: self.process, hsa_agent, runtime_node, ..Aliases::default() };
        // A runtime that is shut down and started again describes its devices again.
        let earlier =
            self.devices.0.values().find(|known| known.gpu == gpu).map(|known| known.aliases);
        let aliases = earlier.unwrap_or_else(|| {
            catalog.aliases.push(row);
            catalog.aliases.len() - 1
        });
        self.devices.0.insert(device.id, Known { gpu, vendor, aliases });
    }

    pub(super) fn add_ordinal(&mut self, &Ordinal { device, ordinal }: &Ordinal) -> Option<()> {
        let known = self.devices.0.get(&device)?;
        let aliases = &mut self.builder.catalog.aliases[known.aliases];
        match known.vendor {
            Vendor::Amd => aliases.hip = Some(HipOrdinal(ordinal)),
            Vendor::Nvidia => aliases.cuda = Some(CudaOrdinal(ordinal)),
        }
        Some(())
    }
}
