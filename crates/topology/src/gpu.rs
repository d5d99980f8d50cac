//! The record that stands for one physical GPU.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{GpuUuid, KfdGpuId, KfdNode, PciAddress, RenderMinor, SmiIndex};

/// One GPU as software sees it: a card, one die of a package, or a partition.
///
/// Holds what is true for every process on the host. `None` means unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Gpu {
    pub host: Option<String>,
    pub vendor: Option<Vendor>,
    /// The product, such as `AMD Instinct MI210`.
    pub name: Option<String>,
    /// The processor without features: `gfx90a`, `sm_90`.
    pub arch: Option<String>,
    /// Several GPUs may share one UUID.
    pub uuid: Option<GpuUuid>,
    /// The address that `lspci` shows, without partition bits.
    pub pci: Option<PciAddress>,
    /// The address of the package's first die, on packages with several.
    pub package: Option<PciAddress>,
    /// The die's index in its package.
    pub die: Option<u32>,
    /// The partition or MIG instance number, if the device is split.
    pub partition: Option<u32>,
    pub kfd_node: Option<KfdNode>,
    pub kfd_gpu_id: Option<KfdGpuId>,
    /// The `N` of `/dev/dri/renderDN`.
    pub render_minor: Option<RenderMinor>,
    /// Its index in the vendor's SMI tool.
    pub smi: Option<SmiIndex>,
    /// Compute units, or streaming multiprocessors.
    pub compute_units: Option<u32>,
    pub memory_bytes: Option<u64>,
}

impl Gpu {
    /// The name that all writers give this GPU: `host/0000:e3:00.0`, with `/p1` for a partition.
    ///
    /// The PCI address comes before the UUID, which may be missing or shared. A GPU with neither
    /// has no key.
    pub fn key(&self) -> Option<GpuKey> {
        let device = match (&self.pci, &self.uuid) {
            (Some(pci), _) => pci.to_string(),
            (None, uuid) => uuid.as_ref()?.to_string(),
        };
        let host = self.host.as_ref().map(|host| format!("{host}/")).unwrap_or_default();
        let partition = self.partition.map(|n| format!("/p{n}")).unwrap_or_default();
        Some(GpuKey(format!("{host}{device}{partition}")))
    }
}

/// The text that names a GPU in a profile. See [`Gpu::key`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GpuKey(pub String);

impl fmt::Display for GpuKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    Amd,
    Nvidia,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_tells_hosts_and_partitions_apart() {
        let key = |gpu: &Gpu| gpu.key().map(|key| key.0);
        let mut gpu = Gpu::default();
        assert_eq!(key(&gpu), None);
        gpu.uuid = GpuUuid::from_amd(0xab);
        assert_eq!(key(&gpu).unwrap(), "GPU-00000000000000ab");
        gpu.pci = "e3:00.0".parse().ok();
        gpu.host = Some("n1".into());
        gpu.partition = Some(2);
        assert_eq!(key(&gpu).unwrap(), "n1/0000:e3:00.0/p2");
    }
}
