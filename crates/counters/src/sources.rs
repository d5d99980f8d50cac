//! Where the counters of an architecture come from: our files, ROCm's, or NVIDIA's library.

use std::path::Path;

use crate::catalogue::processor;
use crate::installed::{self, DefinitionsError, Installed};
use crate::{Catalogue, Shape, UnknownArch, builtin, nvidia};

/// Our own definitions, which are the default, and optionally those of a ROCm installation.
#[derive(Debug, Default)]
pub struct Sources {
    rocm: Option<Installed>,
    /// Whether ROCm's definition wins if both define a name.
    rocm_prevails: bool,
    /// Why the installed ROCm's definitions could not be read, if it has any.
    pub problem: Option<DefinitionsError>,
}

/// Why a GPU has no catalogue.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoCounters {
    /// Neither we nor the installed ROCm know the architecture.
    #[error(transparent)]
    UnknownArch(#[from] UnknownArch),
    /// The vendor's library is missing, or refused.
    #[error("{0}")]
    Vendor(String),
}

impl Sources {
    /// Our definitions, plus any others that the ROCm at `ROCM_PATH` or `/opt/rocm` has.
    pub fn discover() -> Self {
        let root = wavetap_topology::rocm_roots().next();
        match root.and_then(|root| installed::find(&root)).map(|file| Installed::read(&file)) {
            Some(Ok(rocm)) => Self { rocm: Some(rocm), ..Self::default() },
            other => Self { problem: other.and_then(Result::err), ..Self::default() },
        }
    }

    /// The definitions in a file or a ROCm folder, plus ours for the names that it lacks.
    pub fn with_definitions(path: &Path) -> Result<Self, DefinitionsError> {
        let file = match path.is_dir() {
            true => installed::find(path).ok_or(DefinitionsError::NothingIn(path.to_owned()))?,
            false => path.to_owned(),
        };
        Ok(Self { rocm: Some(Installed::read(&file)?), rocm_prevails: true, problem: None })
    }

    /// The ROCm definition file in use.
    pub fn file(&self) -> Option<&Path> {
        self.rocm.as_ref().map(|rocm| rocm.path.as_path())
    }

    /// The counters of a processor such as `gfx942` or `sm_90`. Another processor's counters are
    /// never substituted.
    pub fn catalogue(&self, arch: &str) -> Result<Catalogue, NoCounters> {
        if nvidia::is_nvidia(arch) {
            return nvidia::catalogue(arch).map_err(|error| NoCounters::Vendor(error.to_string()));
        }
        let name = processor(arch);
        let Some(rocm) = &self.rocm else { return Ok(Catalogue::for_arch(arch)?) };
        let mut catalogue = builtin::read(&name)
            .unwrap_or_else(|| Catalogue { arch: name, ..Catalogue::default() });
        rocm.add_to(&mut catalogue, self.rocm_prevails);
        match catalogue.counters.is_empty() {
            true => Err(UnknownArch(arch.to_owned()).into()),
            false => Ok(catalogue.with_shape(Shape::default())),
        }
    }
}
