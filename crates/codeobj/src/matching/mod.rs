//! Which entry of a bundle a runtime loads on a GPU.

mod amd;
mod cuda;
mod spread;

use std::fmt;

pub use amd::AmdDevice;
pub use cuda::CudaDevice;
pub use spread::Spread;

use crate::{AmdFeature, Bundle, Code, Platform, Version};

/// A GPU as the runtime of one process sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Device {
    Amd(AmdDevice),
    Nvidia(CudaDevice),
}

impl Device {
    pub fn platform(&self) -> Platform {
        match self {
            Self::Amd(_) => Platform::Amd,
            Self::Nvidia(_) => Platform::Nvidia,
        }
    }
}

/// Whether a bundle has code for a device. The variants go from best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit<'b> {
    /// The runtime loads this code.
    Loads(&'b Code),
    /// The runtime loads this code if a condition holds, which could not be checked.
    LoadsIf(&'b Code, Proviso),
    /// This code is for the device's processor, but cannot be loaded.
    Refused(&'b Code, Mismatch),
    /// No code is for the device's processor.
    Absent,
}

impl Fit<'_> {
    /// Whether the device is certain to be left without code.
    pub fn fails(&self) -> bool {
        matches!(self, Self::Refused(..) | Self::Absent)
    }
}

impl Bundle {
    /// The entry that the runtime would choose for `device`, or the nearest miss.
    pub fn fit(&self, device: &Device) -> Fit<'_> {
        let codes = self.entries.iter().map(|entry| &entry.code).chain(&self.relinks_from);
        let candidates = codes.filter_map(|code| match device {
            Device::Amd(device) => device.consider(code, &self.container),
            Device::Nvidia(device) => device.consider(code),
        });
        let best = candidates.min_by_key(|candidate| {
            (candidate.mismatch.is_some(), candidate.proviso.is_some(), candidate.rank)
        });
        match best {
            Some(Candidate { code, mismatch: Some(mismatch), .. }) => Fit::Refused(code, mismatch),
            Some(Candidate { code, proviso: Some(proviso), .. }) => Fit::LoadsIf(code, proviso),
            Some(Candidate { code, .. }) => Fit::Loads(code),
            None => Fit::Absent,
        }
    }
}

/// Code that is for the processor of a device.
struct Candidate<'b> {
    code: &'b Code,
    /// The runtime prefers lower ranks.
    rank: u32,
    mismatch: Option<Mismatch>,
    proviso: Option<Proviso>,
}

/// What keeps code from loading on the processor that it is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mismatch {
    /// The code needs the feature in this state, and the GPU has it in the other.
    Feature(AmdFeature, bool),
    /// The HIP runtime is too old.
    HipTooOld {
        /// A phrase for what the runtime cannot load.
        what: &'static str,
        /// The first release that can.
        needs: Version,
    },
    /// HIP no longer loads this kind of code. The text describes it.
    Obsolete(&'static str),
    /// The driver cannot compile this version of PTX.
    DriverTooOld {
        /// The first CUDA version that can.
        needs: Version,
    },
    /// This environment variable forbids the kind of code.
    Forbidden(&'static str),
}

/// Worded to follow the name of the code: "gfx90a:xnack+ needs ...".
impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Feature(feature, on) => {
                let [needed, actual] = [on, !on].map(|on| feature.in_state(on));
                write!(f, "needs {needed}, and the GPU is in {actual} mode")
            }
            Self::HipTooOld { what, needs } => {
                write!(f, "is {what}, which needs HIP {needs} or later")
            }
            Self::Obsolete(what) => write!(f, "is {what}, which HIP does not load"),
            Self::DriverTooOld { needs } => {
                write!(f, "is PTX that needs a driver for CUDA {needs} or later")
            }
            Self::Forbidden(variable) => write!(f, "is ruled out by {variable}"),
        }
    }
}

/// A condition that decides whether code loads, and that could not be checked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proviso {
    /// The GPU has the feature in this state.
    Feature(AmdFeature, bool),
    /// The HIP runtime is at least this release.
    Hip(Version),
    /// The driver runs code for discrete GPUs on a Jetson.
    DiscreteCodeOnJetson,
}

/// Worded to follow "if".
impl fmt::Display for Proviso {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Feature(feature, on) => write!(f, "the GPU is in {} mode", feature.in_state(on)),
            Self::Hip(version) => write!(f, "HIP is {version} or later"),
            Self::DiscreteCodeOnJetson => {
                f.write_str("this Jetson's driver takes code for discrete GPUs")
            }
        }
    }
}
