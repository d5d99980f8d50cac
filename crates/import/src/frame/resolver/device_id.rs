//! The GPU numberings that files use.

use std::fmt;

use wavetap_topology::{KfdGpuId, KfdNode, LogicalNode, RuntimeNode, SmiIndex};

/// A file's number for a GPU, tagged with the numbering that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeviceId {
    /// Its position among the GPUs, from 0: rocprofv3's type index.
    Ordinal(u32),
    /// Its HIP or CUDA device number, after the process's visibility variables.
    Visible(u32),
    /// Its KFD node.
    KfdNode(KfdNode),
    /// The HSA runtime's node, as roctracer and HIP report it.
    RuntimeNode(RuntimeNode),
    /// rocprofv3's logical node.
    LogicalNode(LogicalNode),
    /// rocprofv3's `Agent N`: the logical node, or with `--agent-index absolute` the KFD node.
    LogicalOrKfdNode(u32),
    /// rocprof's `gpu-id`, if its release is unknown: an ordinal, and from ROCm 5.4 a node.
    OrdinalOrNode(u32),
    /// The KFD driver's hash.
    KfdGpuId(KfdGpuId),
    /// Its index in the vendor's SMI tool.
    Smi(SmiIndex),
    /// rocprofiler-sdk's handle: the logical node, plus a random number for each process.
    AgentHandle(u32),
    /// The file does not say which GPU.
    Unstated,
}

impl DeviceId {
    /// The bare number, to check whether two files may refer to the same GPU.
    pub fn number(self) -> Option<u32> {
        match self {
            Self::Ordinal(number)
            | Self::Visible(number)
            | Self::KfdNode(KfdNode(number))
            | Self::RuntimeNode(RuntimeNode(number))
            | Self::LogicalNode(LogicalNode(number))
            | Self::LogicalOrKfdNode(number)
            | Self::OrdinalOrNode(number)
            | Self::AgentHandle(number)
            | Self::KfdGpuId(KfdGpuId(number))
            | Self::Smi(SmiIndex(number)) => Some(number),
            Self::Unstated => None,
        }
    }

    /// Whether the number depends on which GPUs the process could see.
    pub(in crate::frame) fn counts_from_zero(self) -> bool {
        matches!(self, Self::Ordinal(_) | Self::Visible(_) | Self::OrdinalOrNode(0))
    }
}

/// The name of a GPU of which nothing else is known.
impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            _ if self.counts_from_zero() => "device",
            Self::LogicalNode(_) | Self::LogicalOrKfdNode(_) => "agent",
            Self::AgentHandle(_) => "agent handle",
            Self::KfdGpuId(_) => "gpu_id",
            Self::Smi(_) => "smi",
            _ => "node",
        };
        match self.number() {
            Some(number) => write!(f, "{kind} {number}"),
            None => f.write_str("unknown"),
        }
    }
}
