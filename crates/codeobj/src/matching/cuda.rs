//! CUDA's choice of code: "Binary Compatibility" and "PTX Compatibility" in its programming guide.

use super::{Candidate, Mismatch, Proviso};
use crate::{Code, CudaScope, CudaTarget, Version};

/// An NVIDIA GPU as one process sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CudaDevice {
    /// As in [`CudaTarget::capability`].
    pub capability: u32,
    /// The newest CUDA version that the driver supports. If unknown, any PTX is assumed to compile.
    pub driver: Option<Version>,
    /// Whether `CUDA_FORCE_PTX_JIT` is on.
    pub force_ptx: bool,
    /// Whether `CUDA_DISABLE_PTX_JIT` is on.
    pub disable_ptx: bool,
}

/// The GPUs of Jetson boards, which the rule for cubins does not promise to cover.
const JETSONS: [u32; 5] = [53, 62, 72, 87, 101];

/// The first driver release for each CUDA version, from the CUDA Toolkit's release notes.
const DRIVERS: [(u32, Version); 21] = [
    (450, Version(11, 0)),
    (455, Version(11, 1)),
    (460, Version(11, 2)),
    (465, Version(11, 3)),
    (470, Version(11, 4)),
    (495, Version(11, 5)),
    (510, Version(11, 6)),
    (515, Version(11, 7)),
    (520, Version(11, 8)),
    (525, Version(12, 0)),
    (530, Version(12, 1)),
    (535, Version(12, 2)),
    (545, Version(12, 3)),
    (550, Version(12, 4)),
    (555, Version(12, 5)),
    (560, Version(12, 6)),
    (565, Version(12, 7)),
    (570, Version(12, 8)),
    (575, Version(12, 9)),
    (580, Version(13, 0)),
    (590, Version(13, 1)),
];

impl CudaDevice {
    /// A GPU with a current driver, in a process that sets no variable.
    pub fn new(capability: u32) -> Self {
        Self { capability, driver: None, force_ptx: false, disable_ptx: false }
    }

    /// [`CudaDevice::driver`] for a driver release such as 580, if that release is known.
    pub fn driver_of_release(release: u32) -> Option<Version> {
        DRIVERS.iter().find(|(known, _)| *known == release).map(|(_, cuda)| *cuda)
    }

    pub(super) fn consider<'b>(&self, code: &'b Code) -> Option<Candidate<'b>> {
        let (Code::Cubin(target) | Code::Ptx { target, .. }) = code else { return None };
        let is_cubin = matches!(code, Code::Cubin(_));
        let age = self.age_of(*target, is_cubin)?;
        let mut candidate = Candidate { code, rank: age, mismatch: None, proviso: None };
        if let Code::Ptx { version, .. } = code {
            candidate.rank = age.saturating_add(1000);
            let needs = first_cuda_with_ptx(*version);
            if self.disable_ptx {
                candidate.mismatch = Some(Mismatch::Forbidden("CUDA_DISABLE_PTX_JIT"));
            } else if self.driver.is_some_and(|driver| driver < needs) {
                candidate.mismatch = Some(Mismatch::DriverTooOld { needs });
            }
        } else if self.force_ptx {
            candidate.mismatch = Some(Mismatch::Forbidden("CUDA_FORCE_PTX_JIT"));
        } else if age > 0 && JETSONS.contains(&self.capability) {
            candidate.proviso = Some(Proviso::DiscreteCodeOnJetson);
        }
        Some(candidate)
    }

    /// How many compute capability steps `target` is behind this GPU, or `None` if its code does
    /// not run on this GPU.
    fn age_of(&self, target: CudaTarget, is_cubin: bool) -> Option<u32> {
        // CUDA 13 renamed 10.1 to 11.0.
        let renamed = |capability| if capability == 101 { 110 } else { capability };
        let (built_for, actual) = (renamed(target.capability), renamed(self.capability));
        let age = actual.checked_sub(built_for)?;
        let same_major = actual / 10 == built_for / 10;
        let serves = match target.scope {
            CudaScope::Architecture => age == 0,
            _ if is_cubin && JETSONS.contains(&target.capability) => age == 0,
            CudaScope::Family => same_major,
            CudaScope::Portable => same_major || !is_cubin,
        };
        serves.then_some(age)
    }
}

/// From the release history in NVIDIA's PTX ISA guide.
fn first_cuda_with_ptx(ptx: Version) -> Version {
    match ptx {
        Version(8, minor @ 6..) => Version(12, minor.saturating_add(1)),
        Version(major @ 7.., minor) => Version(major.saturating_add(4), minor),
        // Older than any driver that wavetap runs with.
        _ => Version(0, 0),
    }
}
