//! Where ROCm is installed, and which of its tools belong together.
//!
//! A machine often has several installations: the system's, and one in each Python environment. A
//! process that mixes libraries from two of them fails with errors that mention neither.

mod python;

use std::env;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use python::Python;

/// ROCm's name for the HSA runtime, and that of the copy in PyTorch's wheels.
const HSA_RUNTIME: [&str; 2] = ["libhsa-runtime64.so.1", "libhsa-runtime64.so"];

/// Where ROCm is installed, the user's choice first: `ROCM_PATH`, pip's packages in the active
/// Python environment, `/opt/rocm`, and `/opt/rocm/core` with its versions.
pub fn rocm_roots() -> impl Iterator<Item = PathBuf> {
    chosen_roots().chain(system_roots())
}

fn chosen_roots() -> impl Iterator<Item = PathBuf> {
    let named = env::var_os("ROCM_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    named.into_iter().chain(Python::active().filter_map(|python| python.rocm_root()))
}

fn system_roots() -> impl Iterator<Item = PathBuf> {
    let usual = Path::new("/opt/rocm");
    // `core` is a link to the default version, and comes before `core-7.15`.
    let mut versions = entries_starting_with(usual, "core");
    versions.sort_by_key(|path| (!path.ends_with("core"), std::cmp::Reverse(numbers_in(path))));
    [usual.to_owned()].into_iter().chain(versions).filter(|root| root.join("lib").is_dir())
}

/// The folders in which wavetap itself looks for a ROCm library, in order. An empty path stands for
/// the dynamic loader's own search.
pub fn rocm_library_folders() -> Vec<PathBuf> {
    let libraries = |root: PathBuf| root.join("lib");
    let pytorch = Python::active().filter_map(|python| python.pytorch_root());
    (chosen_roots().map(libraries))
        .chain([PathBuf::new()])
        .chain(system_roots().chain(pytorch).map(libraries))
        .collect()
}

/// The files of these names in [`rocm_library_folders`], in order.
pub fn rocm_libraries<'a>(names: &'a [&str]) -> impl Iterator<Item = PathBuf> + 'a {
    let spelled_out = |folder: PathBuf| match folder.as_os_str().is_empty() {
        true => {
            let listed = env::var_os("LD_LIBRARY_PATH").filter(|list| !list.is_empty());
            let listed = listed.iter().flat_map(env::split_paths);
            listed.chain(library_folders_under(Path::new("/usr"))).collect()
        }
        false => vec![folder],
    };
    let folders = rocm_library_folders().into_iter().flat_map(spelled_out);
    folders.filter_map(|folder| file_in(&folder, names))
}

/// The release, such as `(7, 2)`, of the ROCm in this folder.
pub fn rocm_release(root: &Path) -> Option<(u32, u32)> {
    let text = fs::read_to_string(root.join(".info/version")).ok()?;
    let mut numbers = text.split(['.', '-']).map(|part| part.trim().parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

/// Whether the installed amd-smi writes a GPU's partition into its UUID, as it does from ROCm 7.12
/// on. Debian's packages say so only by the version of the library.
pub(crate) fn amd_smi_numbers_partitions() -> bool {
    let names = ["libamd_smi.so.27", "libamd_smi.so.26", "libamd_smi.so"];
    let library = rocm_libraries(&names).next().and_then(|path| path.canonicalize().ok());
    library.is_some_and(|library| {
        let release = library.ancestors().nth(2).and_then(rocm_release);
        release >= Some((7, 12)) || numbers_in(&library).first() >= Some(&27)
    })
}

/// A copy of the HSA runtime, which identifies the ROCm installation that it came with.
#[derive(Clone, Debug)]
pub struct HsaRuntime {
    folder: PathBuf,
}

impl HsaRuntime {
    /// The runtime in this library folder.
    pub fn in_folder(folder: &Path) -> Option<Self> {
        let file = file_in(folder, &HSA_RUNTIME)?.canonicalize().ok()?;
        Some(Self { folder: file.parent()?.to_owned() })
    }

    /// The runtime that wavetap itself would load.
    pub fn installed() -> Option<Self> {
        Self::in_folder(rocm_libraries(&HSA_RUNTIME).next()?.parent()?)
    }

    /// The runtime of the ROCm installation that contains this program or library, if any.
    pub fn beside(tool: &Path) -> Option<Self> {
        let tool = tool.canonicalize().ok()?;
        let folder = tool.parent()?;
        match folder.ends_with("bin") {
            true => {
                library_folders_under(folder.parent()?).iter().find_map(|it| Self::in_folder(it))
            }
            false => Self::in_folder(folder),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Finds a library with one of these names in the same installation.
    pub fn library(&self, names: &[&str]) -> Option<PathBuf> {
        file_in(&self.folder, names)
    }

    /// Finds a program in the same installation.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        // Debian's libraries are one level deeper.
        let roots = self.folder.ancestors().skip(1).take(2);
        roots.map(|root| root.join("bin").join(name)).find(|program| self.came_with(program))
    }

    /// Whether a program or library is certainly from the same installation.
    pub fn came_with(&self, tool: &Path) -> bool {
        Self::beside(tool).is_some_and(|other| other.identity() == self.identity())
    }

    /// Whether a program or library could be from the same installation. Spack installs each
    /// component in its own folder, while a Python package has all components in one.
    pub fn tolerates(&self, tool: &Path) -> bool {
        self.came_with(tool)
            || (Self::beside(tool).is_none() && !python::has_installed(&self.folder))
    }

    /// The runtime's device and inode. Paths would not do: pip's package of headers has hard links
    /// to the libraries.
    fn identity(&self) -> Option<(u64, u64)> {
        let file = fs::metadata(self.library(&HSA_RUNTIME)?).ok()?;
        Some((file.dev(), file.ino()))
    }
}

/// The library folders, as AMD, Red Hat and Debian name them.
fn library_folders_under(prefix: &Path) -> [PathBuf; 3] {
    ["lib", "lib64", &format!("lib/{}-linux-gnu", env::consts::ARCH)].map(|it| prefix.join(it))
}

fn file_in(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    let found = names.iter().map(|name| folder.join(name)).find(|path| path.is_file());
    std::path::absolute(found?).ok()
}

fn entries_starting_with(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let fitting = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    let mut paths: Vec<_> = fitting.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The numbers in a file's name, such as `[7, 15]` for `core-7.15`.
fn numbers_in(path: &Path) -> Vec<u32> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(['.', '-']).filter_map(|part| part.parse().ok()).collect()
}
