//! What an installed rocprofv3 can measure. It is a script, so its options are read from its text.

use std::path::{Path, PathBuf};
use std::{env, fs};

use wavetap_topology::rocm_release;

use crate::Request;
use crate::measuring::{Job, Measure};

/// rocprofv3 keeps every number of a launch range in memory.
const MOST_LAUNCHES: u64 = 1_000_000;

/// Why this rocprofv3 cannot do `job`, if it cannot.
pub fn refusal(rocprofv3: &Path, job: &Job) -> Option<String> {
    let (scope, traces) = (&job.scope, matches!(job.measure, Measure::Instructions(_)));
    let mut launches = scope.launches.iter().flat_map(|numbers| &numbers.0);
    let mut patterns = scope.include.iter().chain(&scope.exclude);
    let what = if scope.dispatches.is_some() {
        "choose dispatches by their number in the process; use --launch"
    } else if launches.any(|range| range.end - range.start > MOST_LAUNCHES) {
        "measure more than a million launches of a kernel; give the range an end"
    } else if patterns.any(|pattern| has_flags(pattern.as_str())) {
        "read flags or named groups in a pattern, such as (?i); leave them out"
    } else if traces && scope.gpus.is_some() {
        "trace only some of the program's GPUs; use --gpu"
    } else if traces && lacks_option(rocprofv3, "--att-target-cu") {
        "trace instructions; install ROCm 7.0 or later"
    } else if traces && !finds_decoder(rocprofv3) {
        "trace without AMD's rocprof-trace-decoder; set ROCPROF_ATT_LIBRARY_PATH to its folder"
    } else if !traces && lacks_option(rocprofv3, "--pmc") {
        "collect counters, since it has no --pmc; install a later ROCm"
    } else {
        return None;
    };
    Some(format!("{} cannot {what}, or try --backend tracer", rocprofv3.display()))
}

/// Refuses `--delay` and `--duration` if this rocprofv3 does not support them.
pub fn check_period(rocprofv3: &Path, request: &Request) -> Result<(), String> {
    let has_period = !request.delay.is_zero() || request.duration.is_some();
    match has_period && lacks_option(rocprofv3, "--collection-period") {
        true => Err(format!(
            "{} does not support --delay or --duration; install ROCm 6.4 or later, or try \
             --backend tracer",
            rocprofv3.display()
        )),
        false => Ok(()),
    }
}

/// Whether `--extra-counters` accepts the file that wavetap writes, which has ROCm 7.0's layout.
pub fn takes_definitions(rocprofv3: &Path) -> bool {
    !lacks_option(rocprofv3, "--extra-counters") && !has_old_definitions(rocprofv3)
}

/// False if the release is unknown.
pub fn is_before_rocm_7(rocprofv3: &Path) -> bool {
    let release = in_its_rocm(rocprofv3, "").and_then(|root| rocm_release(&root));
    release.map_or_else(|| has_old_definitions(rocprofv3), |release| release < (7, 0))
}

pub(super) fn writes_rocpd(rocprofv3: &Path) -> bool {
    fs::read_to_string(rocprofv3).is_ok_and(|script| script.contains("rocpd"))
}

/// The file with rocprofv3's built-in counter definitions.
pub(super) fn definitions_of(rocprofv3: &Path) -> Option<PathBuf> {
    let folder = in_its_rocm(rocprofv3, "share/rocprofiler-sdk")?;
    ["counter_defs.yaml", "config.yaml"]
        .map(|it| folder.join(it))
        .into_iter()
        .find(|it| it.is_file())
}

/// ROCm 7.0 changed the layout of the definitions file.
fn has_old_definitions(rocprofv3: &Path) -> bool {
    let own = definitions_of(rocprofv3).and_then(|path| fs::read_to_string(path).ok());
    own.is_some_and(|text| {
        !text.contains("rocprofiler-sdk:") && !text.contains("counters-schema-version")
    })
}

/// A wrapper around the script shows no options at all, and is trusted to have them.
pub(super) fn lacks_option(rocprofv3: &Path, option: &str) -> bool {
    fs::read_to_string(rocprofv3)
        .is_ok_and(|script| script.contains("--kernel-trace") && !script.contains(option))
}

/// Whether `pattern` has flags or named groups. rocprofv3 uses C++'s `std::regex`, which throws on
/// them and so ends the program.
fn has_flags(pattern: &str) -> bool {
    pattern
        .match_indices("(?")
        .any(|(start, _)| !pattern[..start].ends_with('\\') && !pattern[start..].starts_with("(?:"))
}

/// `--att` fails without the decoder library. These are the places where `get_att_paths` looks.
fn finds_decoder(rocprofv3: &Path) -> bool {
    let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = env::split_paths(&listed).chain(in_its_rocm(rocprofv3, "lib"));
    let mut entries = folders.flat_map(fs::read_dir).flatten().flatten();
    env::var_os("ROCPROF_ATT_LIBRARY_PATH").is_some()
        || entries.any(|entry| {
            entry.file_name().to_string_lossy().starts_with("librocprof-trace-decoder.so")
        })
}

fn in_its_rocm(rocprofv3: &Path, path: &str) -> Option<PathBuf> {
    Some(rocprofv3.canonicalize().ok()?.parent()?.parent()?.join(path))
}
