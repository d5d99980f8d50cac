//! Compiles test programs, once for all tests and test processes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

use crate::rocm::{CLANG_FOLDER, HIP_COMPILER};
use crate::{Arch, Library, Rocm, tools_folder};

/// Links every [`Build`]. A test that needs no ROCm checks for it with `system_tool`.
pub const LINKER: &str = "/usr/bin/g++";

/// How to build one `.hip`, `.cpp` or `.c` file for a ROCm release.
///
/// The result finds that release's libraries by itself, so it runs like any other program. HIP
/// sources see the headers of 5.2.3, unless they need clang 22, which takes those of 7.2.4: for a
/// GPU that 5.2.3 does not support, or for a [`Library`]. C and C++ sources see the release's own.
#[derive(Debug, Clone)]
pub struct Build {
    source: PathBuf,
    rocm: Rocm,
    archs: Vec<Arch>,
    libraries: Vec<PathBuf>,
    packages: Vec<Library>,
    flags: Vec<String>,
}

impl Build {
    /// A HIP source is linked to HIP, and has code for gfx908 and gfx90a. Others are linked to
    /// nothing of ROCm.
    pub fn new(source: impl Into<PathBuf>, rocm: Rocm) -> Self {
        let archs = vec![Arch::Gfx908, Arch::Gfx90a];
        let build = Self {
            source: source.into(),
            rocm,
            archs,
            libraries: vec![],
            packages: vec![],
            flags: vec![],
        };
        if build.has_extension("hip") { build.link("amdhip64") } else { build }
    }

    /// The architectures to compile GPU code for.
    pub fn archs(self, archs: impl IntoIterator<Item = Arch>) -> Self {
        Self { archs: archs.into_iter().collect(), ..self }
    }

    /// Links a library of the release, such as `hsa-runtime64` or `roctx64`.
    pub fn link(self, name: &str) -> Self {
        let library = self.rocm.library(name);
        self.link_file(library)
    }

    /// Links any shared library, such as one from [`shared_library`](Self::shared_library).
    pub fn link_file(mut self, library: impl Into<PathBuf>) -> Self {
        self.libraries.push(library.into());
        self
    }

    /// Links RCCL or rocBLAS, and makes its headers visible.
    pub fn link_library(mut self, library: &Library) -> Self {
        assert_eq!(self.rocm, Library::ROCM, "{library:?} needs another release");
        self.packages.push(library.clone());
        self.link_file(library.file())
    }

    /// Adds a flag for both compiling and linking, such as `-DNAME=1` or `-rdynamic`.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Builds an executable that is named after the source file.
    pub fn executable(&self) -> PathBuf {
        let mut linker = self.linker();
        if let Some(loader) = self.rocm.loader() {
            linker.arg(format!("-Wl,--dynamic-linker={}", loader.display()));
        }
        run_once(linker, (), &self.stem())
    }

    /// Builds a shared library. Load it from an executable that was built for the same release.
    pub fn shared_library(&self) -> PathBuf {
        let mut linker = self.linker();
        linker.arg("-shared");
        run_once(linker, (), &format!("lib{}.so", self.stem()))
    }

    fn linker(&self) -> Command {
        let mut linker = Command::new(LINKER);
        linker.arg(self.object()).args(&self.flags).arg("-pthread");
        linker
            .args(["-Wl,--push-state,--no-as-needed"])
            .args(&self.libraries)
            .arg("-Wl,--pop-state");
        if self.rocm != Rocm::V5_2_3 {
            // The old kind of search path also serves the libraries' own dependencies. Those need
            // newer C and C++ libraries than the ones that the linker looks at.
            linker.args(["-Wl,--disable-new-dtags", "-Wl,--allow-shlib-undefined"]);
            let folders = self.packages.iter().map(Library::library_folder);
            for folder in [self.rocm.library_folder()].into_iter().chain(folders) {
                linker.arg(format!("-Wl,-rpath,{}", folder.display()));
            }
        }
        linker
    }

    fn object(&self) -> PathBuf {
        let mut compiler;
        if self.has_extension("hip") {
            compiler = self.hip_compiler();
            let targets = self.archs.iter().map(|arch| format!("--offload-arch={}", arch.name()));
            compiler.arg("-std=c++17").args(targets);
        } else {
            compiler = Command::new(if self.has_extension("c") { "gcc" } else { "g++" });
            compiler.arg("-D__HIP_PLATFORM_AMD__").arg("-isystem").arg(header_links(self.rocm));
        }
        for package in &self.packages {
            compiler.arg("-isystem").arg(package.include_folder());
        }
        compiler.args(["-c", "-O1", "-fPIC", "-Wall"]).args(&self.flags).arg(&self.source);
        run_once(compiler, self.source_and_headers(), &format!("{}.o", self.stem()))
    }

    /// The oldest that will do, since later runtimes load what it compiles.
    fn hip_compiler(&self) -> Command {
        if self.packages.is_empty() && self.archs.iter().all(|&arch| Rocm::V5_2_3.supports(arch)) {
            return Command::new(HIP_COMPILER);
        }
        self.newest_hip_compiler()
    }

    /// clang, set up for HIP and given no source yet.
    pub fn newest_hip_compiler(&self) -> Command {
        let prefix = tools_folder().join(CLANG_FOLDER);
        let mut clang = Command::new(prefix.join("bin/clang++-22"));
        clang.args(["-x", "hip", "-mcode-object-version=5", "-Wno-unused-value"]);
        clang.arg(format!("--rocm-device-lib-path={}", prefix.join("bitcode").display()));
        // In place of the include folder of a whole ROCm, which clang would look for.
        clang.args(["-nogpuinc", "-include", "__clang_hip_runtime_wrapper.h"]);
        clang.arg("-isystem").arg(prefix.join("lib/clang/22/include/cuda_wrappers"));
        clang.arg("-isystem").arg(header_links(Rocm::V7_2_4));
        clang
    }

    /// The contents of the source and of the headers beside it.
    fn source_and_headers(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let source = self.source.canonicalize();
        let source = source.unwrap_or_else(|error| panic!("{}: {error}", self.source.display()));
        let beside = fs::read_dir(source.parent().expect("a file")).expect("a readable folder");
        (beside.flatten().map(|entry| entry.path()))
            .filter(|path| *path == source || path.extension().is_some_and(|it| it == "h"))
            .map(|path| (path.clone(), fs::read(path).expect("a readable file")))
            .collect()
    }

    fn has_extension(&self, extension: &str) -> bool {
        self.source.extension().is_some_and(|actual| actual == extension)
    }

    fn stem(&self) -> String {
        self.source.file_stem().expect("a file").to_string_lossy().into_owned()
    }
}

/// A folder with only ROCm's headers: beside them are some of other packages, which must not hide
/// the system's. `hsa_api_trace.h` knows HSA's folder as `inc`.
fn header_links(rocm: Rocm) -> PathBuf {
    let folder = tools_folder().join(format!("headers/{rocm}"));
    fs::create_dir_all(&folder).expect("the tools folder is writable");
    let links =
        [("hsa", "hsa"), ("inc", "hsa"), ("hip", "hip"), ("aqlprofile-sdk", "aqlprofile-sdk")];
    for (link, target) in links {
        // The link is there already after the first time.
        let _ = std::os::unix::fs::symlink(rocm.include_folder().join(target), folder.join(link));
    }
    folder
}

/// Has `command` write a file, unless the cache has the result of the same command on the same
/// `inputs`.
fn run_once(mut command: Command, inputs: impl Hash, file_name: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (format!("{command:?}"), inputs).hash(&mut hasher);
    let folder = tools_folder().join(format!("programs/{:016x}", hasher.finish()));
    let output = folder.join(file_name);
    fs::create_dir_all(&folder).expect("the tools folder is writable");
    let lock = File::create(folder.join(".lock")).expect("the tools folder is writable");
    lock.lock().expect("the tools folder supports locks");
    if output.exists() {
        return output;
    }

    let unfinished = folder.join(".unfinished");
    let result = command.arg("-o").arg(&unfinished).output();
    let result = result.unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
    let messages = String::from_utf8_lossy(&result.stderr);
    assert!(result.status.success(), "{command:?} failed:\n{messages}");
    fs::rename(&unfinished, &output).expect("the tools folder is writable");
    output
}
