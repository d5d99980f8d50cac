//! The GPUs of a profile, and their numbers in each process.

use wavetap_topology::{CudaOrdinal, Gpu, HipOrdinal, HsaAgent, RuntimeNode};

use crate::{GpuId, ProcessId};

/// A GPU of a profile, idle or not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuEntry {
    /// The name that events refer to it by: [`Gpu::key`], or a raw label where there is none.
    pub key: String,
    /// What is known of the device.
    pub gpu: Gpu,
    /// How certain it is that the events under this key ran on the device in `gpu`.
    pub identity: Identity,
    /// The assumption behind an inferred identity, or what would settle an unresolved identity.
    pub reason: Option<String>,
}

impl GpuEntry {
    /// The key without the host, which is enough to tell the GPUs of one host apart.
    pub fn place(&self) -> &str {
        place(&self.key, &self.gpu)
    }

    /// How messages and lanes name it: `GPU 0000:e3:00.0 (gfx90a, node 8)`.
    pub fn label(&self) -> String {
        let node = self.gpu.kfd_node.map(|node| format!("node {node}"));
        let node = node.filter(|node| node != self.place());
        let details: Vec<_> = self.gpu.arch.clone().into_iter().chain(node).collect();
        if details.is_empty() {
            format!("GPU {}", self.place())
        } else {
            format!("GPU {} ({})", self.place(), details.join(", "))
        }
    }
}

/// The `key` of `gpu` without its host.
pub fn place<'a>(key: &'a str, gpu: &Gpu) -> &'a str {
    let host = gpu.host.as_deref();
    host.and_then(|host| key.strip_prefix(host)?.strip_prefix('/')).unwrap_or(key)
}

words! {
    /// How a GPU's identity is known, most certain first.
    Identity {
        /// The data or a topology says so.
        #[default]
        Exact = "exact",
        /// The identity follows from an assumption, which [`GpuEntry::reason`] states.
        Inferred = "inferred",
        /// The identity is unknown, so the GPU is never merged with another.
        Unresolved = "unresolved",
    }
}

/// The numbers that one GPU had in one process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aliases {
    pub gpu: GpuId,
    pub process: ProcessId,
    pub hip: Option<HipOrdinal>,
    pub cuda: Option<CudaOrdinal>,
    /// Its agent number, as rocminfo would print it.
    pub hsa_agent: Option<HsaAgent>,
    /// Its node in the HSA runtime.
    pub runtime_node: Option<RuntimeNode>,
    /// The name that an imported file used for the GPU, verbatim.
    pub label: Option<String>,
}
