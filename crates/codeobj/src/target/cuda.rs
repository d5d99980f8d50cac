//! NVIDIA's targets.

use std::fmt;

/// A compute capability with the suffix that narrows it: the `90a` of `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CudaTarget {
    /// Ten times the major version, plus the minor.
    pub capability: u32,
    /// Which later GPUs can run the code.
    pub scope: CudaScope,
}

/// Which later GPUs can run a target's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CudaScope {
    /// No suffix: as many as the kind of code, cubin or PTX, allows.
    Portable,
    /// `f`: GPUs with the same major version.
    Family,
    /// `a`: no later GPU.
    Architecture,
}

impl CudaTarget {
    /// From `sm_90a` or `compute_100f`.
    pub fn parse(name: &str) -> Option<Self> {
        let name = name.strip_prefix("sm_").or_else(|| name.strip_prefix("compute_"))?;
        let (digits, scope) = match (name.strip_suffix('a'), name.strip_suffix('f')) {
            (Some(digits), _) => (digits, CudaScope::Architecture),
            (_, Some(digits)) => (digits, CudaScope::Family),
            _ => (name, CudaScope::Portable),
        };
        Some(Self { capability: digits.parse().ok()?, scope })
    }
}

impl fmt::Display for CudaTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.scope {
            CudaScope::Portable => "",
            CudaScope::Family => "f",
            CudaScope::Architecture => "a",
        };
        write!(f, "{}{suffix}", self.capability)
    }
}
