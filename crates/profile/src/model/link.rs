//! The links from the GPUs of a profile to each other and to their host.

use wavetap_topology::{self as topology, Device, Gpu, LinkPeer, Machine};

use crate::{Catalog, GpuId};

/// All direct links of one kind from a GPU to one far end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// The near end.
    pub gpu: GpuId,
    pub kind: LinkKind,
    pub far_end: FarEnd,
    /// The GPU at the far end, if `far_end` is a GPU.
    pub peer: Option<GpuId>,
    /// The combined peak rate of the links, in one direction.
    pub megabytes_per_second: Option<u32>,
}

words! {
    /// The technology of a [`Link`].
    LinkKind {
        #[default]
        Pcie = "pcie",
        /// AMD's Infinity Fabric.
        Xgmi = "xgmi",
        NvLink = "nvlink",
        Other = "other",
    }
}

words! {
    /// What a [`Link`] leads to.
    FarEnd {
        /// The host's processors.
        #[default]
        Cpu = "cpu",
        /// Another GPU of the profile.
        Gpu = "gpu",
        /// A switch, or a GPU that the recording could not see.
        Other = "other",
    }
}

impl Catalog {
    /// Adds the links of `machine`. Its GPUs are added by calling `add`.
    pub fn add_machine(
        &mut self,
        machine: &Machine,
        mut add: impl FnMut(&mut Self, &Gpu) -> Option<GpuId>,
    ) {
        let identified = machine.devices.iter().filter(|device| device.is_identified());
        let added: Vec<_> = identified.filter_map(|it| Some((add(self, &it.gpu)?, it))).collect();
        for &(gpu, device) in &added {
            // Every process on a host reports the same topology.
            if self.links.iter().any(|known| known.gpu == gpu) {
                continue;
            }
            let mut own = Vec::<Link>::new();
            for link in device.links.iter().map(|link| Link::new(gpu, link, machine, &added)) {
                let way = |it: &Link| (it.kind, it.far_end, it.peer);
                match own.iter_mut().find(|known| way(known) == way(&link)) {
                    Some(Link { megabytes_per_second: sum, .. }) => {
                        *sum = sum.zip(link.megabytes_per_second).map(|(a, b)| a.saturating_add(b));
                    }
                    None => own.push(link),
                }
            }
            self.links.append(&mut own);
        }
    }
}

impl Link {
    fn new(
        gpu: GpuId,
        link: &topology::Link,
        machine: &Machine,
        gpus: &[(GpuId, &Device)],
    ) -> Self {
        let is_peer = |other: &Gpu| match link.peer {
            LinkPeer::KfdNode(node) => other.kfd_node == Some(node),
            LinkPeer::Pci(address) => other.pci == Some(address),
        };
        let peer = gpus.iter().find(|(_, other)| is_peer(&other.gpu)).map(|(id, _)| *id);
        let mut cpus = machine.cpu_nodes.iter().map(|cpu| LinkPeer::KfdNode(cpu.kfd_node));
        let far_end = match peer {
            Some(_) => FarEnd::Gpu,
            None if cpus.any(|cpu| cpu == link.peer) => FarEnd::Cpu,
            None => FarEnd::Other,
        };
        let kind = match link.kind {
            topology::LinkKind::Pcie => LinkKind::Pcie,
            topology::LinkKind::Xgmi => LinkKind::Xgmi,
            topology::LinkKind::NvLink => LinkKind::NvLink,
            topology::LinkKind::Other => LinkKind::Other,
        };
        Self { gpu, kind, far_end, peer, megabytes_per_second: link.megabytes_per_second }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_to_one_end_are_summed_and_a_machine_counts_once() {
        let nvlink = |to: &str| topology::Link {
            kind: topology::LinkKind::NvLink,
            peer: LinkPeer::Pci(to.parse().unwrap()),
            weight: None,
            megabytes_per_second: Some(25_000),
        };
        let device = |pci: &str, peers: &[&str]| Device {
            gpu: Gpu { pci: pci.parse().ok(), ..Gpu::default() },
            links: peers.iter().map(|peer| nvlink(peer)).collect(),
            ..Device::default()
        };
        let first = device("01:00.0", &["02:00.0", "f0:00.0", "02:00.0"]);
        let machine =
            Machine { devices: vec![first, device("02:00.0", &[])], ..Machine::default() };
        let mut catalog = Catalog::default();
        catalog.add_machine(&machine, Catalog::add_known_gpu);
        catalog.add_machine(&machine, Catalog::add_known_gpu);
        let found: Vec<_> = (catalog.links.iter())
            .map(|it| (it.far_end, it.peer.map(|id| catalog[id].place()), it.megabytes_per_second))
            .collect();
        let to_gpu = (FarEnd::Gpu, Some("0000:02:00.0"), Some(50_000));
        assert_eq!(found, [to_gpu, (FarEnd::Other, None, Some(25_000))]);
    }
}
