//! HIP's choice of code: `Isa::IsCompatible` in ROCr and `hip_fatbin.cpp` in CLR.

use super::{Candidate, Mismatch, Proviso};
use crate::target::amd_processors;
use crate::{AmdFeature, AmdTarget, Code, Container, Version};

/// An AMD GPU as one process sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AmdDevice {
    /// What the runtime reports for it. A feature that is `None` is absent or not known.
    pub target: AmdTarget,
    /// See [`crate::Program::hip_versions`]. Without them, a current release is assumed.
    pub hip_versions: Option<[Version; 2]>,
    /// Whether `HIP_FORCE_SPIRV_CODEOBJECT` is on.
    pub force_spirv: bool,
}

/// The release that brought generic targets and SPIR-V.
const PORTABLE_CODE_SINCE: Version = Version(6, 4);

impl AmdDevice {
    pub(super) fn consider<'b>(&self, code: &'b Code, held: &Container) -> Option<Candidate<'b>> {
        let mut candidate = Candidate { code, rank: 0, mismatch: None, proviso: None };
        // What the runtime must be able to load, each with the first HIP release that can.
        let mut demands = Vec::new();
        match code {
            Code::AmdSpirV => {
                candidate.rank = 2;
                demands.push((PORTABLE_CODE_SINCE, "SPIR-V"));
            }
            Code::Amd { target, version } => {
                if target.processor != self.target.processor {
                    amd_processors::generic_family(&self.target.processor)
                        .filter(|family| *family == target.processor)?;
                    candidate.rank = 1;
                    demands.push((PORTABLE_CODE_SINCE, "a generic target"));
                }
                match *version {
                    Some(..=2) => {
                        candidate.mismatch = Some(Mismatch::Obsolete("a version 2 code object"))
                    }
                    Some(5) => demands.push((Version(5, 3), "a version 5 code object")),
                    Some(6..) => demands.push((Version(6, 2), "a version 6 code object")),
                    _ => {}
                }
                self.compare_features(target, &mut candidate);
                let has_the_variable =
                    self.hip_versions.is_none_or(|[oldest, _]| oldest >= PORTABLE_CODE_SINCE);
                let is_bundled =
                    matches!(held, Container::OffloadBundle | Container::CompressedBundle { .. });
                if self.force_spirv && has_the_variable && is_bundled {
                    candidate.mismatch = Some(Mismatch::Forbidden("HIP_FORCE_SPIRV_CODEOBJECT"));
                }
            }
            _ => return None,
        }
        demands.extend(match held {
            Container::CompressedBundle { version: 3.. } => {
                Some((Version(6, 4), "in a compressed bundle of version 3"))
            }
            Container::CompressedBundle { .. } => Some((Version(6, 2), "in a compressed bundle")),
            _ => None,
        });
        if let (Some((needs, what)), Some([oldest, newest])) =
            (demands.into_iter().max(), self.hip_versions)
        {
            if newest < needs {
                candidate.mismatch = Some(Mismatch::HipTooOld { what, needs });
            } else if oldest < needs {
                candidate.proviso = Some(Proviso::Hip(needs));
            }
        }
        // Every HIP release reads a compressed bundle's size from a field that version 1 lacks. A
        // file that does not link HIP is for another reader, such as the compiler.
        if *held == (Container::CompressedBundle { version: 1 }) && self.hip_versions.is_some() {
            candidate.mismatch = Some(Mismatch::Obsolete("in a compressed bundle of version 1"));
        }
        Some(candidate)
    }

    fn compare_features(&self, target: &AmdTarget, candidate: &mut Candidate) {
        for feature in AmdFeature::ALL {
            let Some(needed) = target.feature(feature) else { continue };
            let exists = amd_processors::has_feature(&self.target.processor, feature);
            match self.target.feature(feature) {
                Some(actual) if actual == needed => {}
                None if exists => candidate.proviso = Some(Proviso::Feature(feature, needed)),
                _ => _ = candidate.mismatch.get_or_insert(Mismatch::Feature(feature, needed)),
            }
        }
    }
}
