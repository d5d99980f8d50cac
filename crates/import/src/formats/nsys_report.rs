//! The `.nsys-rep` of Nsight Systems. Its format is closed, so an installed nsys exports it to
//! SQLite.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use wavetap_profile::{Finding, Scratch, Severity};

use super::sqlite;
use crate::frame::{Claim, Format, Import, Input, Richness, Stop};

pub const FORMAT: Format = Format { recognise, read };

pub const MAGIC: &[u8] = b"NVIDIA Tegra Profiler Report";

/// Ranked below a SQLite export, so that an export beside the report is read instead.
fn recognise(input: &Input) -> Option<Claim> {
    let is_readable = input.head().starts_with(MAGIC) && !installed().is_empty();
    is_readable.then(|| Claim::whole_run("Nsight Systems", input, Richness::Table))
}

fn read(input: &Input, import: &mut Import<'_, '_>) -> Result<(), Stop> {
    let folder = Scratch::new()?;
    // nsys goes by the ending of the name, and may write beside its input.
    let ending = if input.name().ends_with(".qdrep") { "qdrep" } else { "nsys-rep" };
    let (report, export) =
        (folder.path().join("report").with_extension(ending), folder.path().join("export.sqlite"));
    std::io::copy(&mut input.open()?, &mut File::create_new(&report)?)?;
    let mut failure = None;
    // A report needs an nsys as new as the one that wrote it.
    for nsys in installed() {
        let mut command = Command::new(&nsys);
        command.args([
            "export",
            "--type",
            "sqlite",
            "--force-overwrite",
            "true",
            "--quiet",
            "true",
            "--output",
        ]);
        let output = command.arg(&export).arg(&report).stdin(Stdio::null()).output();
        let said = match output {
            Ok(output) if output.status.success() && export.exists() => {
                let message = format!(
                    "{} was converted with {}. To do that only once, store it with `wavetap import`.",
                    input.path().display(),
                    nsys.display()
                );
                import.report(Finding::new(Severity::Info, "converted", message));
                return (sqlite::FORMAT.read)(&input.converted_to(&export)?, import);
            }
            Ok(output) => {
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
            }
            Err(error) => error.to_string(),
        };
        let said = Vec::from_iter(said.split_whitespace().take(60)).join(" ");
        failure.get_or_insert(format!("{} could not export it ({said})", nsys.display()));
    }
    let failure = failure.unwrap_or_else(|| "nsys can no longer be found".into());
    Err(Stop::Unsupported(format!("{failure}. If the report is intact, it needs a newer nsys")))
}

/// The nsys programs to try: only `WAVETAP_NSYS` if it is set. Otherwise those on `PATH`, then
/// those of CUDA, Nsight Systems and Nsight Compute, newest first.
fn installed() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(chosen) = variable("WAVETAP_NSYS") {
        return Vec::from_iter(which::which(chosen));
    }
    let on_path = |name| which::which_all(name).into_iter().flatten();
    let beside_ncu = on_path("ncu").filter_map(|ncu| Some(ncu.parent()?.parent()?.to_owned()));
    let roots = ["CUDA_HOME", "CONDA_PREFIX"].into_iter().filter_map(variable).chain(beside_ncu);
    let roots = roots.chain(
        [
            "/usr/local/cuda",
            "/opt/nvidia/nsight-systems",
            "/opt/nvidia/nsight-systems-cli",
            "/opt/nvidia/nsight-compute",
        ]
        .map(PathBuf::from),
    );
    let places = ["bin/nsys", "host/target-linux-x64/nsys"];
    let others = roots
        .flat_map(|root| with_releases(&root))
        .flat_map(|folder| places.map(|it| folder.join(it)));
    on_path("nsys").chain(others.filter(|path| path.is_file())).collect()
}

/// `root`, and the folders in it that are named after a release, such as `nsight-compute-2026.1.0`.
fn with_releases(root: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let releases = entries.filter(|entry| entry.file_name().to_string_lossy().contains("20"));
    let mut folders = Vec::from_iter(releases.map(|entry| entry.path()));
    folders.sort_by(|a, b| b.cmp(a));
    [vec![root.to_owned()], folders].concat()
}
