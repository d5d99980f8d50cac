//! AMD's libraries that `scripts/setup-tests` unpacks beside ROCm 7.2.4.

use std::path::PathBuf;

use crate::{Rocm, test_tool};

/// A library that runs on [`Library::ROCM`]. Give it to [`Build::link_library`](crate::Build).
#[derive(Debug, Clone)]
pub struct Library {
    name: &'static str,
    prefix: PathBuf,
}

impl Library {
    /// The release that these libraries were built for.
    pub const ROCM: Rocm = Rocm::V7_2_4;

    /// RCCL 2.27.7, with its code for gfx90a and gfx942. See [`skip`](crate::skip) if it is absent.
    pub fn rccl() -> Option<Self> {
        Self::installed("rccl", "rccl-2.27.7")
    }

    /// rocBLAS, which only the long tests have. See [`skip`](crate::skip) if it is absent.
    pub fn rocblas() -> Option<Self> {
        Self::installed("rocblas", "rocblas-7.2.4")
    }

    /// The shared library itself.
    pub fn file(&self) -> PathBuf {
        self.library_folder().join(format!("lib{}.so", self.name))
    }

    /// The folder that has it, and what it needs that the release lacks.
    pub fn library_folder(&self) -> PathBuf {
        self.prefix.join("lib")
    }

    pub(crate) fn include_folder(&self) -> PathBuf {
        self.prefix.join("include")
    }

    fn installed(name: &'static str, folder: &str) -> Option<Self> {
        Self::ROCM.is_installed_or_skip().then_some(())?;
        Some(Self { name, prefix: test_tool(folder)? })
    }
}
