//! NVIDIA's counters, which it calls metrics. The list comes from CUPTI and the named sets are
//! ours.

mod library;
mod perfworks;
mod sets;

use std::path::PathBuf;

use crate::{Catalogue, Counter};

/// For each compute capability, its largest chip. The smaller ones have nearly the same metrics.
const CHIPS: [(u32, &str); 14] = [
    (70, "GV100"),
    (72, "GV11B"),
    (75, "TU102"),
    (80, "GA100"),
    (86, "GA102"),
    (87, "GA10B"),
    (89, "AD102"),
    (90, "GH100"),
    (100, "GB100"),
    // CUDA 13 renumbered this chip from 101 to 110.
    (110, "GB10B"),
    (101, "GB10B"),
    (103, "GB110"),
    (120, "GB202"),
    (121, "GB20B"),
];

/// Why NVIDIA's counters cannot be listed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// CUPTI is not installed.
    #[error(
        "NVIDIA's counters are listed by CUPTI, whose libnvperf_host.so was not found{}. Install the \
         CUDA toolkit, conda's cuda-cupti-dev or pip's nvidia-cuda-cupti, or name the \
         libcupti.so beside it in WAVETAP_CUPTI",
        .0.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default()
    )]
    Missing(Option<String>),
    /// This CUPTI is older than the chip, or has dropped it.
    #[error("{} does not know {arch}; it knows {}", path.display(), known.join(", "))]
    UnknownChip {
        /// The architecture that was requested.
        arch: String,
        /// The library.
        path: PathBuf,
        /// The chips that the library knows.
        known: Vec<String>,
    },
    /// A function of the library failed.
    #[error("{function} of CUPTI's libnvperf_host.so gave error {status}")]
    Failed {
        function: &'static str,
        /// An `NVPA_Status`.
        status: u32,
    },
}

/// Whether Nsight Compute computes a metric itself, so that CUPTI does not have it.
pub fn is_nsights_own(name: &str) -> bool {
    let starts = ["launch__", "device__", "derived__", "profiler__", "sm__maximum_warps_"];
    starts.iter().any(|start| name.starts_with(start))
}

/// Whether `arch` is a compute capability such as `sm_90`, or a chip such as `GH100`.
pub fn is_nvidia(arch: &str) -> bool {
    let arch = arch.to_ascii_uppercase();
    let rest =
        ["SM_", "GV", "TU", "GA", "AD", "GH", "GB"].iter().find_map(|it| arch.strip_prefix(it));
    rest.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
}

/// 90 for `sm_90`, `sm_90a` and `gh100`.
fn capability(arch: &str) -> Option<u32> {
    let arch = arch.to_ascii_uppercase();
    if let Some(number) = arch.strip_prefix("SM_") {
        return number.trim_end_matches(['A', 'F']).parse().ok();
    }
    // The chips of a capability differ in their last digit, and Turing's in two.
    let family = |chip: &str| {
        let digits = if chip.starts_with("TU") { 2 } else { 1 };
        chip.get(..chip.len().saturating_sub(digits)).map(str::to_owned)
    };
    let siblings = CHIPS.iter().filter(|(capability, chip)| {
        *capability != 80 && !chip.ends_with('B') && family(chip) == family(&arch)
    });
    CHIPS.iter().filter(|(_, chip)| *chip == arch).chain(siblings).next().map(|(number, _)| *number)
}

/// The metrics of a compute capability or a chip. It needs CUPTI, but no GPU or driver.
///
/// Each metric is listed once, with its usual suffix. Other suffixes, such as `.avg.per_second`,
/// can be planned too.
pub fn catalogue(arch: &str) -> Result<Catalogue, Error> {
    catalogue_from(&library::candidates(), arch)
}

/// Like [`catalogue`], using the first copy of `libnvperf_host.so` in `libraries` that knows the
/// chip.
pub fn catalogue_from(libraries: &[PathBuf], arch: &str) -> Result<Catalogue, Error> {
    let mut catalogue = without_list(arch);
    let numbered = CHIPS.iter().find(|(number, _)| Some(*number) == capability(arch));
    let chip = match numbered {
        Some((_, chip)) if catalogue.arch.starts_with("sm_") => (*chip).to_owned(),
        _ => catalogue.arch.to_ascii_uppercase(),
    };
    let mut counters: Vec<Counter> = library::knowing(libraries, &chip, arch)?.counters(&chip)?;
    counters.sort_by(|a, b| (a.is_derived(), &a.name).cmp(&(b.is_derived(), &b.name)));
    counters.into_iter().for_each(|counter| catalogue.add(counter));
    Ok(catalogue)
}

/// A catalogue that lists no counters, but can plan the named sets and any metric's full name. It
/// is for recording, where the profiled program may ship the machine's only CUPTI.
pub fn without_list(arch: &str) -> Catalogue {
    Catalogue { arch: arch.trim().to_ascii_lowercase(), ..Catalogue::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chips_have_the_capability_of_their_family() {
        let names = [
            "sm_90a", "gh100", "GA100", "GA104", "GA10B", "TU116", "GB102", "GB112", "GB205",
            "GB20B",
        ];
        assert_eq!(
            names.map(|name| capability(name).unwrap()),
            [90, 90, 80, 86, 87, 75, 100, 103, 120, 121]
        );
        assert!(names.into_iter().all(is_nvidia) && !is_nvidia("gfx942") && !is_nvidia("adder"));
    }
}
