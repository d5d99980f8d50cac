//! Finding the CUDA driver and a CUPTI that suits it.

use std::env;
use std::ffi::{c_int, c_void};
use std::path::PathBuf;

use wavetap_gpu_sys::cuda::{Driver, NewerDriver, SUCCESS, Status};
use wavetap_gpu_sys::cupti::{CuptiApi, NewerCupti};

use crate::library::{self, Library};
use crate::system;

/// The copy of CUPTI that the tracer uses.
pub struct Cupti {
    pub api: CuptiApi,
    pub newer: NewerCupti,
    pub library: Library,
    /// `CUPTI_API_VERSION`.
    pub version: u32,
    /// The versions of the driver and of CUPTI, such as `CUDA 13.0 with CUPTI 13`.
    pub description: String,
}

impl Cupti {
    /// Finds the copy to use, or says what is wrong.
    pub fn load(driver: &Driver) -> Result<Self, String> {
        let mut driver_version = 0;
        (driver.version)(&mut driver_version);
        let library = find_cupti(driver_version / 1000).ok_or(
            "libcupti.so.12 or .13 was not found. Install it with the CUDA toolkit or from pip \
             (nvidia-cuda-cupti), and set WAVETAP_CUPTI to its path",
        )?;
        let api = CuptiApi::load(library).map_err(|it| format!("this CUPTI has no {it}"))?;
        let mut version = 0;
        (api.version)(&mut version);
        // `CUPTI_API_VERSION` counted up until 12.9, and holds the toolkit's version from 13.0.
        let major = match version {
            18..=99 => 12,
            130_000..=139_999 => 13,
            _ => {
                return Err(format!(
                    "its CUPTI has API version {version}, and this wavetap knows CUPTI 12 and 13"
                ));
            }
        };
        let (driver_major, driver_minor) = (driver_version / 1000, driver_version % 1000 / 10);
        let description = format!("CUDA {driver_major}.{driver_minor} with CUPTI {major}");
        Ok(Self { api, newer: NewerCupti::load(library), library, version, description })
    }

    /// Sets a `CUpti_ActivityAttribute`. CUPTI checks that the value has the right size.
    pub fn set_attribute(&self, attribute: u32, value: &[u8]) -> Status {
        // SAFETY: it reads no more than the size that it is given.
        unsafe { (self.api.set_attribute)(attribute, &mut value.len(), value.as_ptr().cast()) }
    }

    pub fn check(&self, function: &str, status: Status) -> Result<(), String> {
        if status == SUCCESS { Ok(()) } else { Err(self.failure(function, status)) }
    }

    pub fn failure(&self, function: &str, status: Status) -> String {
        let mut text = std::ptr::null();
        (self.api.result_string)(status, &mut text);
        // SAFETY: CUPTI gives a string constant or nothing.
        let text = unsafe { system::text(text) }.unwrap_or_else(|| format!("error {status}"));
        format!("{function} gave {text}")
    }
}

/// The driver, or what is wrong with it.
pub fn load_driver() -> Result<(Driver, NewerDriver), String> {
    let library =
        Library::loaded("libcuda.so").ok_or("the CUDA driver is not among its libraries")?;
    let driver = Driver::load(library).map_err(|it| format!("this CUDA driver has no {it}"))?;
    Ok((driver, NewerDriver::load(library)))
}

/// CUPTI's profilers open two more libraries by name alone. In pip's package and in a toolkit
/// they are beside it, where the loader does not look.
pub fn load_beside_cupti(cupti: Library) {
    // SAFETY: only the function's address is used.
    let address = unsafe { cupti.function::<*const c_void>(c"cuptiGetVersion") };
    if let Some(path) = address.and_then(library::path_of) {
        for name in ["libnvperf_host.so", "libnvperf_target.so"] {
            Library::loaded(name).or_else(|| Library::open(&path.with_file_name(name)));
        }
    }
}

/// Only one copy of CUPTI can work in a process, so a copy that the program has used or loaded is
/// preferred.
fn find_cupti(driver_major: c_int) -> Option<Library> {
    let used = super::own_profiler::copy_in_use().and_then(Library::with_code);
    if let Some(loaded) = used.or_else(|| Library::loaded("libcupti")) {
        return Some(loaded);
    }
    if let Some(path) = env::var_os("WAVETAP_CUPTI") {
        return Library::open(path.as_ref());
    }
    // Beside the program's own CUDA libraries, as toolkits and pip's packages lay them out.
    let companions =
        ["libcudart", "libcublas", "libnvrtc"].into_iter().flat_map(library::loaded_paths);
    let beside = companions.filter_map(|path| Some(path.parent()?.to_owned()));
    let mut folders: Vec<PathBuf> =
        beside.flat_map(|folder| [folder.join("../../cuda_cupti/lib"), folder]).collect();
    // An empty folder leaves the search to the loader.
    folders.push(PathBuf::new());
    let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    for toolkit in toolkits.map(PathBuf::from).chain(["/usr/local/cuda".into(), "/opt/cuda".into()])
    {
        folders.extend(["lib64", "lib", "extras/CUPTI/lib64"].map(|folder| toolkit.join(folder)));
    }
    // A CUPTI works with the drivers of its own and of later releases.
    let names: Vec<_> = (12..=driver_major.clamp(12, 13))
        .rev()
        .map(|major| format!("libcupti.so.{major}"))
        .collect();
    folders
        .iter()
        .find_map(|folder| names.iter().find_map(|name| Library::open(&folder.join(name))))
}
