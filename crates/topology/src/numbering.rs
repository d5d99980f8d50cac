//! One type for each way of numbering GPUs, so that mixing two of them does not compile.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! numberings {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "ts", derive(ts_rs::TS))]
        #[serde(transparent)]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

numberings! {
    /// The folder number under `/sys/class/kfd/kfd/topology/nodes`. CPU nodes come first.
    KfdNode,
    /// The KFD driver's `gpu_id`: a hash, neither an index nor a serial number.
    KfdGpuId,
    /// The HSA runtime's node id: KFD nodes renumbered without those the process cannot open.
    RuntimeNode,
    /// rocprofv3's `Logical_Node_Id`: KFD nodes renumbered without those the process cannot read.
    LogicalNode,
    /// rocminfo's `Agent N`: counts from 1, CPUs first, after `ROCR_VISIBLE_DEVICES`.
    HsaAgent,
    /// The device number of HIP, private to one process.
    HipOrdinal,
    /// The device number of OpenCL on ROCm, private to one process.
    OpenClIndex,
    /// The device number of CUDA, private to one process.
    CudaOrdinal,
    /// The index in rocm-smi, amd-smi or nvidia-smi: PCI order, whatever the environment says.
    SmiIndex,
    /// The `N` of `/dev/dri/renderDN`.
    RenderMinor,
}
