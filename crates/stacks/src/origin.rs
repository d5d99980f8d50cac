//! Whose code a library is, as far as its path tells.

/// Whose code a library or a program is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LibraryOrigin {
    /// wavetap's own.
    Tracer,
    /// The operating system, a language runtime, a GPU or MPI runtime, or a framework.
    Runtime,
    /// Any other installed package.
    Package,
    /// The user's own code.
    Own,
}

/// The names of runtime libraries, between `lib` and the first dot or dash.
const RUNTIMES: &str = "c m dl rt pthread stdc++ c++ gcc_s gfortran omp gomp iomp5 omptarget \
    amdhip64 hsa hsakmt amd_comgr drm drm_amdgpu rccl roctx64 roctracer64 rocprofiler hiprtc \
    hipblas hipblaslt hipfft hiprand hipsolver hipsparse rocblas rocfft rocrand rocsolver rocsparse \
    MIOpen cuda cudart cupti cublas cublasLt cufft curand cusolver cusparse nccl nvrtc nvidia \
    nvJitLink nvToolsExt mpi mpich mpichfort mpifort mpichcxx open pmix ucp uct ucs fabric psm2 \
    c10 torch kokkoscore";
/// How the names of further runtime libraries begin.
const RUNTIME_PREFIXES: &str =
    "ld- [ python libpython libtorch_ libc10_ libcudnn libmpi_ libToolsInjection mca_ xla_";
const RUNTIME_FOLDERS: &str = "/opt/rocm /usr/local/cuda /lib-dynload/ /site-packages/torch/ \
    /site-packages/nvidia/ /site-packages/triton/ /site-packages/jax /.triton/ /torchinductor_";
const PACKAGE_FOLDERS: &str =
    "/site-packages/ /dist-packages/ /usr/lib /lib/x86_64- /lib/aarch64- /lib64/";

impl LibraryOrigin {
    /// Classifies the file at `path`.
    pub fn of(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        let stem = name.strip_prefix("lib").and_then(|name| name.split(['.', '-']).next());
        let is_in = |folders: &str| folders.split(' ').any(|folder| path.contains(folder));
        let is_in_conda = || {
            let prefix = path.rsplit_once("/lib/").map(|(prefix, _)| std::path::Path::new(prefix));
            prefix.is_some_and(|prefix| prefix.join("conda-meta").exists())
        };
        if name.starts_with(wavetap_wire::TRACER_FILE_PREFIX) {
            Self::Tracer
        } else if RUNTIMES.split(' ').any(|runtime| Some(runtime) == stem)
            || RUNTIME_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
            || is_in(RUNTIME_FOLDERS)
        {
            Self::Runtime
        } else if is_in(PACKAGE_FOLDERS) || is_in_conda() {
            Self::Package
        } else {
            Self::Own
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LibraryOrigin::{self, *};

    #[test]
    fn a_runtime_is_known_wherever_it_is_installed() {
        for (path, origin) in [
            ("/home/me/spack/lib/libmpi.so.40", Runtime),
            ("/home/me/rocm/lib/libhsa-runtime64.so.1", Runtime),
            ("/venv/lib/python3.12/site-packages/torch/_C.so", Runtime),
            ("[vdso]", Runtime),
            ("/venv/lib/python3.12/site-packages/numpy/_core.so", Package),
            ("/usr/lib/x86_64-linux-gnu/libhdf5.so.103", Package),
            ("/home/me/build/libcells.so", Own),
            ("/usr/bin/lmp", Own),
        ] {
            assert_eq!(LibraryOrigin::of(path), origin, "{path}");
        }
    }
}
