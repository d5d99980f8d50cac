//! The ROCm in a Python environment: AMD's `rocm-sdk-core`, or the copy in PyTorch's wheel.
//!
//! The interpreter is not started. The search covers the package folders that `site.py` would add.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{HsaRuntime, entries_starting_with};

/// The prefix of the package's folder name. The package's builder may add a suffix.
const ROCM_PACKAGE: &str = "_rocm_sdk_core";

/// A Python interpreter, by the path under which it is started.
pub struct Python(PathBuf);

impl Python {
    /// The interpreter that `program` is, or that its `#!` line names. `find` looks up a command.
    pub fn behind(program: &Path, find: impl Fn(&str) -> Option<PathBuf>) -> Option<Self> {
        let is_python = |path: &Path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
        };
        let mut head = Vec::new();
        File::open(program).ok()?.take(1024).read_to_end(&mut head).ok()?;
        let head = String::from_utf8_lossy(&head);
        let Some(script) = head.strip_prefix("#!") else {
            return is_python(program).then(|| Self(program.to_owned()));
        };
        // For a long path, pip writes `#!/bin/sh` and starts the interpreter on the next line.
        let line = script.strip_prefix("/bin/sh\n'''exec'").unwrap_or(script).lines().next()?;
        let mut words = line.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
        find(words.find(|word| is_python(word.as_ref()))?).map(Self)
    }

    /// The interpreter on `PATH`, and that of the environment in which pip installed wavetap.
    pub fn active() -> impl Iterator<Item = Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let on_path = env::split_paths(&path).map(|it| it.join("python3")).find(|it| it.is_file());
        let beside = env::current_exe().ok().map(|own| own.with_file_name("python3"));
        on_path.into_iter().chain(beside.filter(|it| it.is_file())).map(Self)
    }

    /// The HSA runtime that the interpreter's packages load, if they include one. With conda, it is
    /// in the environment's `lib`.
    pub fn hsa_runtime(&self) -> Option<HsaRuntime> {
        let conda = self.prefix().filter(|prefix| prefix.join("conda-meta").is_dir());
        let mut roots = [self.pytorch_root(), self.rocm_root(), conda].into_iter().flatten();
        roots.find_map(|root| HsaRuntime::in_folder(&root.join("lib")))
    }

    /// The folder of `rocm-sdk-core`, which is laid out like `/opt/rocm`.
    pub fn rocm_root(&self) -> Option<PathBuf> {
        let folders = self.package_folders();
        folders.iter().flat_map(|it| entries_starting_with(it, ROCM_PACKAGE)).find(|it| it.is_dir())
    }

    /// The folder of PyTorch, if that has a ROCm in its `lib`.
    pub(super) fn pytorch_root(&self) -> Option<PathBuf> {
        let mut candidates = self.package_folders().into_iter().map(|folder| folder.join("torch"));
        let imported = candidates.find(|torch| torch.is_dir())?;
        HsaRuntime::in_folder(&imported.join("lib")).map(|_| imported)
    }

    /// The prefix of the virtual environment, or else of the installation.
    fn prefix(&self) -> Option<PathBuf> {
        let above = |path: PathBuf| Some(path.parent()?.parent()?.to_owned());
        let apparent = above(std::path::absolute(&self.0).ok()?);
        apparent
            .filter(|prefix| prefix.join("pyvenv.cfg").is_file())
            .or_else(|| above(self.0.canonicalize().ok()?))
    }

    fn package_folders(&self) -> Vec<PathBuf> {
        let (Some(prefix), Ok(real)) = (self.prefix(), self.0.canonicalize()) else {
            return vec![];
        };
        let is_isolated = fs::read_to_string(prefix.join("pyvenv.cfg")).is_ok_and(|settings| {
            !settings.replace(' ', "").contains("include-system-site-packages=true")
        });
        let user = env::home_dir().map(|home| home.join(".local"));
        let base = real.ancestors().nth(2).into_iter().flat_map(|it| [it.join("local"), it.into()]);
        let own = prefix.join("pyvenv.cfg").is_file().then_some(prefix);
        let prefixes = own.into_iter().chain(user.into_iter().chain(base).filter(|_| !is_isolated));

        // Such as `python3.12`. A copy that is called `python` takes the folders of any version.
        let version = real.file_name().unwrap_or_default().to_string_lossy();
        let listed = env::var_os("PYTHONPATH").filter(|list| !list.is_empty());
        let installed = prefixes
            .flat_map(|prefix| ["lib", "lib64"].map(|libraries| prefix.join(libraries)))
            .flat_map(|libraries| entries_starting_with(&libraries, &version))
            .flat_map(|folder| ["site-packages", "dist-packages"].map(|it| folder.join(it)));
        listed.iter().flat_map(env::split_paths).chain(installed).collect()
    }
}

/// Whether this library folder belongs to PyTorch or to `rocm-sdk-core`.
pub(super) fn has_installed(libraries: &Path) -> bool {
    let package = libraries.parent().and_then(Path::file_name).unwrap_or_default();
    package == "torch" || package.to_string_lossy().starts_with(ROCM_PACKAGE)
}
