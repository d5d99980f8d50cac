//! Finds `libnvperf_host.so`, the part of CUPTI that knows the metrics.
//!
//! CUPTI 13's own functions for listing them fail, or crash, on a machine with no driver.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::Error;
use super::perfworks::Perfworks;

const NAME: &str = "libnvperf_host.so";

/// The paths where the library may be, likeliest first.
pub fn candidates() -> Vec<PathBuf> {
    let path = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    if let Some(cupti) = path("WAVETAP_CUPTI") {
        return vec![if cupti.is_dir() { cupti.join(NAME) } else { cupti.with_file_name(NAME) }];
    }
    let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(path);
    let mut folders = Vec::new();
    for toolkit in toolkits.chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from)) {
        folders.extend(["lib64", "lib", "extras/CUPTI/lib64"].map(|folder| toolkit.join(folder)));
    }
    let environments = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(path);
    folders.extend(environments.flat_map(|environment| of_pip(&environment)));
    let mut found: Vec<_> = folders.iter().map(|folder| folder.join(NAME)).collect();
    found.retain(|path| path.exists());
    // A bare name leaves the search to the loader.
    found.push(NAME.into());
    found
}

/// Where pip puts CUPTI 13 and 12 in a Python environment.
fn of_pip(environment: &Path) -> Vec<PathBuf> {
    let pythons = fs::read_dir(environment.join("lib")).into_iter().flatten().flatten();
    let packages = pythons.map(|python| python.path().join("site-packages/nvidia"));
    packages.flat_map(|nvidia| ["cu13/lib", "cuda_cupti/lib"].map(|it| nvidia.join(it))).collect()
}

/// The first of `paths` that loads and knows `chip`.
pub fn knowing(paths: &[PathBuf], chip: &str, arch: &str) -> Result<Perfworks, Error> {
    let mut failure = Error::Missing(None);
    for path in paths {
        match Perfworks::open(path).and_then(|library| Ok((library.chips()?, library))) {
            Ok((known, library)) if known.iter().any(|known| known == chip) => return Ok(library),
            Ok((known, _)) => {
                failure = Error::UnknownChip { arch: arch.into(), path: path.clone(), known };
            }
            Err(error) if failure == Error::Missing(None) && path != Path::new(NAME) => {
                failure = error
            }
            Err(_) => {}
        }
    }
    Err(failure)
}
