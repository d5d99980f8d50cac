//! HIP and the CUDA driver, loaded at run time. HIP's module API copies the driver's, so one table
//! of functions serves both (`hip_runtime_api.h`, `cuda.h`).

mod device;
mod hiprtc;
mod identity;

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::PathBuf;

use libloading::Library;
use wavetap_topology::{Vendor, rocm_library_folders};

use crate::Error;
pub use device::{Buffer, Device, Launch};
pub use hiprtc::Compiler;

type Status = c_int;
/// A context, module, function, event or stream.
type Handle = usize;
/// An address on the device.
type Address = u64;

/// A function of the runtime, with its name for messages.
struct Function<F> {
    name: &'static str,
    call: F,
}

macro_rules! functions {
    ($($field:ident = $hip:literal | $cuda:literal: fn($($parameter:ty),*),)*) => {
        struct Functions {
            $($field: Function<unsafe extern "C" fn($($parameter),*) -> Status>,)*
        }

        impl Functions {
            fn load(library: &Library, vendor: Vendor) -> Result<Self, libloading::Error> {
                Ok(Self {$($field: {
                    let name = if vendor == Vendor::Amd { $hip } else { $cuda };
                    // SAFETY: each type is written beside its symbols, from the vendors' headers.
                    Function { name, call: *unsafe { library.get(name.as_bytes()) }? }
                },)*})
            }
        }
    };
}

functions! {
    start = "hipInit" | "cuInit": fn(c_uint),
    device_count = "hipGetDeviceCount" | "cuDeviceGetCount": fn(&mut c_int),
    device = "hipDeviceGet" | "cuDeviceGet": fn(&mut c_int, c_int),
    bus_id = "hipDeviceGetPCIBusId" | "cuDeviceGetPCIBusId": fn(&mut [u8; 32], c_int, c_int),
    uuid = "hipDeviceGetUuid" | "cuDeviceGetUuid_v2": fn(&mut [u8; 16], c_int),
    attribute = "hipDeviceGetAttribute" | "cuDeviceGetAttribute": fn(&mut c_int, c_int, c_int),
    retain_context = "hipDevicePrimaryCtxRetain" | "cuDevicePrimaryCtxRetain": fn(&mut Handle, c_int),
    release_context = "hipDevicePrimaryCtxRelease" | "cuDevicePrimaryCtxRelease_v2": fn(c_int),
    // HIP takes the device's number here.
    make_current = "hipSetDevice" | "cuCtxSetCurrent": fn(Handle),
    memory = "hipMemGetInfo" | "cuMemGetInfo_v2": fn(&mut usize, &mut usize),
    allocate = "hipMalloc" | "cuMemAlloc_v2": fn(&mut Address, usize),
    free = "hipFree" | "cuMemFree_v2": fn(Address),
    write = "hipMemcpyHtoD" | "cuMemcpyHtoD_v2": fn(Address, *const u32, usize),
    read = "hipMemcpyDtoH" | "cuMemcpyDtoH_v2": fn(*mut u32, Address, usize),
    copy = "hipMemcpyDtoDAsync" | "cuMemcpyDtoDAsync_v2": fn(Address, Address, usize, Handle),
    load_module = "hipModuleLoadData" | "cuModuleLoadData": fn(&mut Handle, *const u8),
    unload_module = "hipModuleUnload" | "cuModuleUnload": fn(Handle),
    function = "hipModuleGetFunction" | "cuModuleGetFunction": fn(&mut Handle, Handle, *const c_char),
    launch = "hipModuleLaunchKernel" | "cuLaunchKernel":
        fn(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, usize),
    create_event = "hipEventCreateWithFlags" | "cuEventCreate": fn(&mut Handle, c_uint),
    destroy_event = "hipEventDestroy" | "cuEventDestroy_v2": fn(Handle),
    record_event = "hipEventRecord" | "cuEventRecord": fn(Handle, Handle),
    await_event = "hipEventSynchronize" | "cuEventSynchronize": fn(Handle),
    elapsed_ms = "hipEventElapsedTime" | "cuEventElapsedTime": fn(&mut f32, Handle, Handle),
}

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
                ("HIP", "install ROCm 5.2 or later, and name its folder in ROCM_PATH", hip_paths())
            }
            Vendor::Nvidia => (
                "the CUDA driver",
                "install NVIDIA's driver, 525 or later",
                vec!["libcuda.so.1".into()],
            ),
        };
        let failed = |cause| Error::Library { what, cause, advice };
        let (library, path) = open_first(paths).map_err(failed)?;
        let functions = Functions::load(library, vendor).map_err(|it| failed(it.to_string()))?;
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

/// The first that loads, or why not: a file that is there explains more than one that is not.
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
