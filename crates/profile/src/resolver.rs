//! Resolves a runtime's or a file's description of a GPU to the physical device.

use wavetap_topology::{Gpu, KfdNode, PciAddress, RuntimeNode};

use crate::{Catalog, GpuEntry, GpuId, Identity};

/// What one process knew of a GPU. Unknown fields are `None`.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    /// The facts that do not depend on the process. `pci` may still carry partition bits.
    pub gpu: Gpu,
    /// HSA's raw `BDFID`, which may name a partition in its top or its bottom bits.
    pub location: Option<u32>,
    /// The HSA runtime's node, which is the KFD node only if the process could open every GPU.
    pub runtime_node: Option<RuntimeNode>,
    /// The name to list the GPU under if nothing else identifies it.
    pub label: String,
}

impl Catalog {
    /// Adds a GPU of a machine's topology.
    pub fn add_known_gpu(&mut self, gpu: &Gpu) -> Option<GpuId> {
        let key = gpu.key()?.0;
        Some(self.add_gpu(GpuEntry { key, gpu: gpu.clone(), ..GpuEntry::default() }))
    }

    /// Finds the sighted GPU among those that a topology added to the catalog, or else adds it.
    pub fn resolve(&mut self, sighting: &Sighting) -> GpuId {
        let Some((id, assumption)) = self.find(sighting) else {
            return self.add_gpu(self.describe(sighting));
        };
        let entry = &mut self[id];
        // The runtime knows the product's name. A topology has at best a table of PCI ids.
        entry.gpu.name = sighting.gpu.name.clone().or(entry.gpu.name.take());
        entry.gpu.arch = entry.gpu.arch.take().or(sighting.gpu.arch.clone());
        entry.gpu.uuid = entry.gpu.uuid.take().or(sighting.gpu.uuid.clone());
        entry.gpu.compute_units = entry.gpu.compute_units.or(sighting.gpu.compute_units);
        if let Some(assumption) = assumption {
            (entry.identity, entry.reason) = (Identity::Inferred, Some(assumption.to_owned()));
        }
        id
    }

    /// Narrows the host's GPUs by one fact after another, until one is left.
    fn find(&self, sighting: &Sighting) -> Option<(GpuId, Option<&'static str>)> {
        let seen = &sighting.gpu;
        let slot = |pci: PciAddress| (pci.domain, pci.bus, pci.device);
        let same_uuid = |gpu: &Gpu| {
            let both = gpu.uuid.as_ref().zip(seen.uuid.as_ref());
            both.is_some_and(|(known, seen)| known.digits() == seen.digits())
        };
        let same_device = |gpu: &Gpu| match gpu.pci.zip(seen.pci) {
            Some((known, seen)) if gpu.partition.is_some() => slot(known) == slot(seen),
            Some((known, seen)) => known == seen,
            None => same_uuid(gpu),
        };
        let mut candidates: Vec<_> = self
            .gpus()
            .map(|(id, entry)| (id, &entry.gpu))
            .filter(|(_, gpu)| gpu.host == seen.host && same_device(gpu))
            .filter(|(_, gpu)| gpu.kfd_gpu_id.zip(seen.kfd_gpu_id).is_none_or(|(a, b)| a == b))
            .collect();

        // Partition 0 cannot be told by its bits: on some kernels every partition has none.
        let partition = sighting.location.map(|bits| bits >> 28 | bits & 7).filter(|n| *n != 0);
        let node = sighting.runtime_node.map(|node| KfdNode(node.0));
        let by_node = "Its partitions share one address and UUID, so the runtime's node number \
                       was taken as the KFD node. That is wrong if a cgroup hides earlier GPUs.";
        type Test<'a> = &'a dyn Fn(&Gpu) -> bool;
        let tests: [(Test<'_>, _); 4] = [
            (&|_| true, None),
            (&same_uuid, None),
            (&|gpu| partition.is_some() && gpu.partition == partition, None),
            (&|gpu| node.is_some() && gpu.kfd_node == node, Some(by_node)),
        ];
        for (test, assumption) in tests {
            if candidates.iter().any(|(_, gpu)| test(gpu)) {
                candidates.retain(|(_, gpu)| test(gpu));
            }
            if let [(id, _)] = candidates[..] {
                return Some((id, assumption));
            }
        }
        None
    }

    /// An entry for a GPU that no topology describes.
    fn describe(&self, sighting: &Sighting) -> GpuEntry {
        let mut gpu = sighting.gpu.clone();
        let (identity, reason) = match sighting.runtime_node {
            Some(node) => {
                gpu.kfd_node = Some(KfdNode(node.0));
                let reason = "The driver's topology did not list it, so the runtime's node number \
                              was taken as the KFD node. Its address and UUID are the runtime's.";
                (Identity::Inferred, Some(reason.to_owned()))
            }
            None => (Identity::Exact, None),
        };
        // If the key is known, it belongs to another partition of the device. Do not merge them.
        match gpu.key().filter(|key| self.gpu_id(&key.0).is_none()) {
            Some(key) => GpuEntry { key: key.0, gpu, identity, reason },
            None => GpuEntry {
                key: gpu
                    .host
                    .iter()
                    .chain([&sighting.label])
                    .cloned()
                    .collect::<Vec<_>>()
                    .join("/"),
                gpu,
                identity: Identity::Unresolved,
                reason: Some("Neither its PCI address nor its UUID identifies it.".to_owned()),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use wavetap_topology::{GpuUuid, KfdGpuId};

    use super::*;

    fn gpu(pci: &str, node: u32, partition: Option<u32>) -> Gpu {
        Gpu {
            host: Some("n1".into()),
            pci: pci.parse().ok(),
            uuid: GpuUuid::from_amd(0xabc),
            kfd_node: Some(KfdNode(node)),
            kfd_gpu_id: Some(KfdGpuId(node * 1000)),
            partition,
            ..Gpu::default()
        }
    }

    fn sighting(location: u32, runtime_node: u32, gpu_id: Option<u32>) -> Sighting {
        let gpu = Gpu {
            host: Some("n1".into()),
            pci: Some(PciAddress::from_location(0, location)),
            uuid: GpuUuid::from_amd(0xabc),
            kfd_gpu_id: gpu_id.map(KfdGpuId),
            ..Gpu::default()
        };
        let label = format!("node {runtime_node}");
        let runtime_node = Some(RuntimeNode(runtime_node));
        Sighting { gpu, location: Some(location), runtime_node, label }
    }

    fn resolve(known: &[Gpu], sightings: &[Sighting]) -> Vec<(String, Identity)> {
        let mut catalog = Catalog::default();
        known.iter().for_each(|gpu| assert!(catalog.add_known_gpu(gpu).is_some()));
        let ids: Vec<_> = sightings.iter().map(|sighting| catalog.resolve(sighting)).collect();
        ids.into_iter().map(|id| (catalog[id].place().to_owned(), catalog[id].identity)).collect()
    }

    #[test]
    fn the_address_wins_over_a_renumbered_node_and_a_shared_uuid() {
        let known = [gpu("e3:00.0", 8, None), gpu("c3:00.0", 9, None)];
        let found = resolve(&known, &[sighting(0xc300, 8, None)]);
        assert_eq!(found, [("0000:c3:00.0".to_owned(), Identity::Exact)]);
    }

    #[test]
    fn virtual_functions_of_one_device_are_two_gpus() {
        let known = [gpu("03:00.1", 1, None), gpu("03:00.2", 2, None)];
        assert_eq!(resolve(&known, &[sighting(0x0302, 1, None)])[0].0, "0000:03:00.2");
    }

    #[test]
    fn a_partition_is_found_in_each_spelling() {
        let known = [0, 1, 2].map(|n| gpu("02:00.0", 4 + n, Some(n)));
        let exact = [("0000:02:00.0/p2".to_owned(), Identity::Exact)];
        assert_eq!(resolve(&known, &[sighting(0x0202, 0, None)]), exact);
        assert_eq!(resolve(&known, &[sighting(0x2000_0200, 0, None)]), exact);
        assert_eq!(resolve(&known, &[sighting(0x0200, 0, Some(6000))]), exact);
        let inferred = [("0000:02:00.0/p2".to_owned(), Identity::Inferred)];
        assert_eq!(resolve(&known, &[sighting(0x0200, 6, None)]), inferred);
    }

    #[test]
    fn another_host_is_another_gpu() {
        let mut catalog = Catalog::default();
        let here = catalog.add_known_gpu(&gpu("e3:00.0", 8, None));
        let mut there = sighting(0xe300, 8, None);
        there.gpu.host = Some("n2".into());
        assert_ne!(Some(catalog.resolve(&there)), here);
    }

    #[test]
    fn without_a_topology_look_alikes_stay_apart() {
        let sightings = [1000, 2000, 1000].map(|id| sighting(0x0200, id / 1000, Some(id)));
        let found = resolve(&[], &sightings);
        assert_eq!(found[0], ("0000:02:00.0".to_owned(), Identity::Inferred));
        assert_eq!(found[1], ("node 2".to_owned(), Identity::Unresolved));
        assert_eq!(found[2], found[0]);
    }
}
