//! The ROCm releases that `scripts/setup-tests` installs.

use std::path::PathBuf;
use std::{env, fmt, fs};

use crate::prerequisites::require;
use crate::{Arch, tools_folder};

/// A ROCm release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rocm {
    /// Debian 12's.
    V5_2_3,
    /// conda-forge's. It has HSA's headers but not HIP's.
    V6_3_3,
    /// Debian sid's, which only the long tests have. It needs its own C library too.
    V6_4,
    /// Debian experimental's, with roctx, rocprofiler-register and aqlprofile. It needs its own C
    /// library and [`loader`](Self::loader).
    V7_2_4,
}

impl Rocm {
    /// The releases to test: those in `WAVETAP_TEST_ROCM`, separated by commas, or else 5.2.3 and
    /// 6.3.3. One that is not installed is [skipped](crate::skip).
    pub fn under_test() -> Vec<Self> {
        let chosen = env::var("WAVETAP_TEST_ROCM").unwrap_or_else(|_| "5.2.3,6.3.3".into());
        let named = |name: &str| {
            let mut all = [Self::V5_2_3, Self::V6_3_3, Self::V6_4, Self::V7_2_4].into_iter();
            all.find(|rocm| rocm.to_string() == name.trim()).unwrap_or_else(|| {
                panic!(
                    "WAVETAP_TEST_ROCM names {name:?}; the choices are 5.2.3, 6.3.3, 6.4 and 7.2.4"
                )
            })
        };
        chosen.split(',').map(named).filter(|rocm| rocm.is_installed_or_skip()).collect()
    }

    /// The release that has aqlprofile, unless it is not installed and so [skipped](crate::skip).
    pub fn with_aqlprofile() -> Option<Self> {
        Some(Self::V7_2_4).filter(|rocm| rocm.is_installed_or_skip())
    }

    /// Whether this release runs programs on such a GPU.
    pub fn supports(self, arch: Arch) -> bool {
        match arch {
            Arch::Gfx803 => false,
            Arch::Gfx950 => self == Self::V7_2_4,
            Arch::Gfx942 | Arch::Gfx1100 => self > Self::V5_2_3,
            _ => true,
        }
    }

    /// The folder of its libraries.
    pub fn library_folder(self) -> PathBuf {
        self.prefix().join(if self == Self::V5_2_3 { "lib/x86_64-linux-gnu" } else { "lib" })
    }

    /// The folder of its headers.
    pub fn include_folder(self) -> PathBuf {
        self.prefix().join("include")
    }

    /// One of its libraries, by the name that `-l` takes, such as `hsa-runtime64`.
    pub fn library(self, name: &str) -> PathBuf {
        let file = format!("lib{name}.so");
        let entries = fs::read_dir(self.library_folder()).expect("an installed ROCm").flatten();
        (entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&file)))
            .map(|entry| entry.path())
            .min()
            .unwrap_or_else(|| panic!("ROCm {self} has no {file}"))
    }

    /// A program that runs `rocminfo` on this release.
    pub fn rocminfo(self) -> PathBuf {
        self.prefix().join("bin/rocminfo")
    }

    /// The dynamic loader that its libraries need, if the system's will not do. Executables from
    /// [`Build`](crate::Build) name it themselves. Start any other program as
    /// `LOADER --library-path LIBRARY_FOLDER PROGRAM`.
    pub fn loader(self) -> Option<PathBuf> {
        (self >= Self::V6_4).then(|| self.library_folder().join("ld-linux-x86-64.so.2"))
    }

    fn prefix(self) -> PathBuf {
        match self {
            Self::V5_2_3 => "/usr".into(),
            _ => tools_folder().join(format!("rocm-{self}")),
        }
    }

    pub fn is_installed_or_skip(self) -> bool {
        let advice = "run scripts/setup-tests";
        let needed = [HIP_COMPILER.into(), tools_folder().join(CLANG_FOLDER), self.rocminfo()];
        needed.into_iter().all(|path| require(path, advice).is_some())
    }
}

/// That of 5.2.3. Later runtimes load what it compiles.
pub(crate) const HIP_COMPILER: &str = "/usr/bin/hipcc";
/// In the tools folder: the compiler for the GPUs that came after 5.2.3.
pub(crate) const CLANG_FOLDER: &str = "clang-22";

impl fmt::Display for Rocm {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::V5_2_3 => "5.2.3",
            Self::V6_3_3 => "6.3.3",
            Self::V6_4 => "6.4",
            Self::V7_2_4 => "7.2.4",
        })
    }
}
