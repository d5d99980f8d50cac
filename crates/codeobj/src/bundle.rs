//! What a file holds for GPUs, whatever the format.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::{AmdTarget, CudaTarget, Version};

/// The same kernels built for several targets, of which a runtime loads one for each GPU.
///
/// A linked file has a bundle for each translation unit, and they need not list the same targets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle {
    pub container: Container,
    /// The file offset of the bundle, or of the reference to it if it is stored elsewhere.
    pub offset: u64,
    /// The device code. The host entry is left out.
    pub entries: Vec<Entry>,
    /// Whether it is known to hold no kernels, so that no GPU needs it.
    pub is_placeholder: bool,
    /// PTX elsewhere in the file, from which NVIDIA's driver can relink the bundle for another GPU.
    pub relinks_from: Vec<Code>,
}

impl Bundle {
    /// A bundle that holds kernels.
    pub fn new(container: Container, offset: u64, entries: Vec<Entry>) -> Self {
        Self { container, offset, entries, is_placeholder: false, relinks_from: Vec::new() }
    }

    /// The first platform that the bundle has kernels for.
    pub fn platform(&self) -> Option<Platform> {
        [Platform::Amd, Platform::Nvidia].into_iter().find(|platform| self.is_for(*platform))
    }

    /// Whether it has kernels for `platform`, or names files that should.
    pub fn is_for(&self, platform: Platform) -> bool {
        match self.container {
            _ if self.is_placeholder => false,
            Container::Kpack { .. } | Container::KernelFolder { .. } => platform == Platform::Amd,
            _ => self.entries.iter().any(|entry| entry.code.platform() == Some(platform)),
        }
    }
}

/// How a bundle is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Container {
    /// A code object, a cubin or PTX on its own.
    Bare,
    OffloadBundle,
    /// A compressed Clang offload bundle.
    CompressedBundle {
        /// The version of its header, from 1 to 3.
        version: u16,
    },
    /// The images of LLVM's offload packager, as OpenMP programs hold them.
    OffloadImages,
    CudaFatBinary,
    /// ROCm's kpack archives, outside the file.
    Kpack {
        /// The paths that were searched. `@GFXARCH@` stands for a target.
        searched: Vec<PathBuf>,
    },
    /// A folder from which a library loads kernels by the name of the GPU.
    KernelFolder {
        path: PathBuf,
    },
}

/// The code of a bundle for one target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub code: Code,
    /// The byte range in the file, unless the code is compressed or stored elsewhere.
    pub range: Option<Range<u64>>,
}

impl From<Code> for Entry {
    fn from(code: Code) -> Self {
        Self { code, range: None }
    }
}

/// A kind of GPU code with its target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Code {
    /// Code for an AMD processor or a generic family.
    Amd {
        target: AmdTarget,
        /// The code object version, where the ELF header was read.
        version: Option<u8>,
    },
    /// SPIR-V that HIP compiles for any AMD GPU when it loads it.
    AmdSpirV,
    /// NVIDIA machine code.
    Cubin(CudaTarget),
    /// PTX, which NVIDIA's driver compiles when it loads it.
    Ptx {
        /// The oldest GPU that it is for.
        target: CudaTarget,
        /// The version of the PTX language.
        version: Version,
    },
    /// NVIDIA's input to link-time optimisation, which no driver loads.
    LtoIr(CudaTarget),
    /// Code for something else, under the name that the file gives it.
    Other(String),
}

impl Code {
    /// The kind of GPU that it is for.
    pub fn platform(&self) -> Option<Platform> {
        match self {
            Self::Amd { .. } | Self::AmdSpirV => Some(Platform::Amd),
            Self::Cubin(_) | Self::Ptx { .. } | Self::LtoIr(_) => Some(Platform::Nvidia),
            Self::Other(_) => None,
        }
    }
}

/// The target as a compiler's option names it: `gfx90a:xnack-`, `sm_90a`, `compute_80`.
impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Amd { target, .. } => target.fmt(f),
            Self::AmdSpirV => f.write_str("amdgcnspirv"),
            Self::Cubin(target) => write!(f, "sm_{target}"),
            Self::Ptx { target, .. } => write!(f, "compute_{target}"),
            Self::LtoIr(target) => write!(f, "lto_{target}"),
            Self::Other(name) => name.escape_debug().fmt(f),
        }
    }
}

/// A kind of GPU with its runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Platform {
    Amd,
    Nvidia,
}
