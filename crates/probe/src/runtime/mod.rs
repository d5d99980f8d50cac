//! HIP and the CUDA driver, loaded at run time.

mod device;
mod hiprtc;
mod identity;

use std::ffi::{CStr, c_char};
use std::path::PathBuf;

use libloading::Library;
use wavetap_gpu_sys::module_api::{Address, Functions, Handle, Status};
use wavetap_topology::{Vendor, rocm_library_folders};

use crate::Error;
pub use device::{BenchmarkLaunch, Buffer, Device};
pub use hiprtc::Compiler;

/// Calls a function of a [`Runtime`], and makes an error of any status but success.
macro_rules! call {
    ($runtime:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let function = &$runtime.functions.$function;
        $runtime.check(function.name, (function.call)($($argument),*))
    }};
}
use call;

/// A runtime that has started.
pub struct Runtime {
    vendor: Vendor,
    /// Never closed: the runtimes leave threads and exit handlers behind.
    library: &'static Library,
    pub path: PathBuf,
    functions: Functions,
}

impl Runtime {
    pub fn start(vendor: Vendor) -> Result<Self, Error> {
        let (what, advice, paths) = match vendor {
            Vendor::Amd => {
                ("HIP", "install ROCm 5.2 or later, and set ROCM_PATH to its folder", hip_paths())
            }
            Vendor::Nvidia => (
                "the CUDA driver",
                "install NVIDIA's driver, 525 or later",
                vec!["libcuda.so.1".into()],
            ),
        };
        let failed = |cause| Error::Library { what, cause, advice };
        let (library, path) = open_first(paths).map_err(failed)?;
        // SAFETY: the library is the vendor's, and is never closed.
        let functions = unsafe {
            Functions::find(vendor == Vendor::Nvidia, |name| {
                library.get(name.as_bytes()).map(|it| *it)
            })
        };
        let functions = functions.map_err(|it| failed(it.to_string()))?;
        let runtime = Self { vendor, library, path, functions };
        // SAFETY: it takes only flags.
        unsafe { call!(runtime, start(0)) }.map_err(|error| Error::NotFound(error.to_string()))?;
        Ok(runtime)
    }

    fn check(&self, function: &str, status: Status) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        let name = self.error_name(status).unwrap_or_else(|| format!("error {status}"));
        Err(Error::Runtime(format!("{function} gave {name}")))
    }

    fn error_name(&self, status: Status) -> Option<String> {
        type Hip = extern "C" fn(Status) -> *const c_char;
        type Cuda = extern "C" fn(Status, &mut *const c_char) -> Status;
        let mut name = std::ptr::null();
        // SAFETY: the types are those of the headers, and both give a string constant or nothing.
        unsafe {
            match self.vendor {
                Vendor::Amd => name = self.library.get::<Hip>(b"hipGetErrorName").ok()?(status),
                Vendor::Nvidia => {
                    self.library.get::<Cuda>(b"cuGetErrorName").ok()?(status, &mut name);
                }
            }
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}

fn hip_paths() -> Vec<PathBuf> {
    let names = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];
    rocm_library_folders().iter().flat_map(|folder| names.map(|name| folder.join(name))).collect()
}

/// Opens the first library that loads. If none does, prefers the error of a file that exists, which
/// explains more.
fn open_first(paths: Vec<PathBuf>) -> Result<(&'static Library, PathBuf), String> {
    let mut cause = None;
    for path in paths {
        // SAFETY: only the vendors' own libraries are opened.
        match unsafe { Library::new(&path) } {
            Ok(library) => return Ok((Box::leak(Box::new(library)), path)),
            Err(error) if cause.is_none() || path.exists() => cause = Some(error.to_string()),
            Err(_) => {}
        }
    }
    Err(cause.unwrap_or_default())
}
