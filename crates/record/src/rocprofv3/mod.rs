//! Recording through an installed rocprofv3, for counters, instructions and PC samples.
//!
//! Its flags are those of `source/bin/rocprofv3.py` in rocprofiler-sdk, from ROCm 6.2 on.

mod abilities;
mod definitions;
mod pass;
mod sampling;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use wavetap_import::log_folder::{ROCPROFV3_COUNTERS, ROCPROFV3_OUTPUT, files_in};
use wavetap_profile::Catalog;
use wavetap_profile::store::{Store, file_stem};
use wavetap_topology::{Device, Python, rocm_roots};

use crate::Request;
use crate::measuring::{Measure, Pass};
use crate::parts::{Counter, Stored};
pub use abilities::check_period;
pub(crate) use abilities::{is_before_rocm_7, refusal, takes_definitions};
pub(crate) use pass::needing_definitions;
pub use sampling::{Sampling, SamplingMethod};

/// Each rocprofv3 on `PATH`, and then those of the installed ROCms.
pub(crate) fn installed() -> impl Iterator<Item = PathBuf> {
    let on_path = which::which_all("rocprofv3").into_iter().flatten();
    let in_roots = rocm_roots().filter_map(|root| which::which(root.join("bin/rocprofv3")).ok());
    on_path.map(behind_pips_script).chain(in_roots)
}

/// The script that pip puts on `PATH` only starts the real rocprofv3, which is inside the package.
fn behind_pips_script(program: PathBuf) -> PathBuf {
    let real = || {
        fs::read_to_string(&program).ok().filter(|script| script.contains("rocm_sdk_core"))?;
        let python = Python::behind(&program, |name| which::which(name).ok())?;
        Some(python.rocm_root()?.join("bin/rocprofv3")).filter(|real| real.is_file())
    };
    real().unwrap_or(program)
}

/// The file of extra counter definitions for rocprofv3.
fn definitions_file(store: &Store) -> PathBuf {
    store.logs().join(ROCPROFV3_COUNTERS)
}

/// Where rocprofv3 writes its output, which stays there until it is stored.
pub(crate) fn output_folder(store: &Store) -> PathBuf {
    store.logs().join(ROCPROFV3_OUTPUT)
}

/// The rocprofv3 command for run `number`. Runs after the first record only what their pass needs.
pub(crate) fn command(
    rocprofv3: &Path,
    request: &Request,
    store: &Store,
    number: u32,
    pass: Option<&Pass<'_>>,
) -> io::Result<Command> {
    let mut command = Command::new(rocprofv3);
    command.arg("--kernel-trace");
    if number == 1 {
        command.args(["--memory-copy-trace", "--hip-runtime-trace", "--marker-trace"]);
        command.args(request.hsa_calls.then_some("--hsa-trace"));
        command.args(&request.rocprofv3_arguments);
    }
    if let Some(pass) = pass {
        let definitions = takes_definitions(rocprofv3).then(|| definitions_file(store));
        pass::add_options(&mut command, rocprofv3, pass, definitions.as_deref())?;
    }
    let mut output = output_folder(store);
    // rocprofv3 names its folders this way for several jobs, and they are read as passes of one
    // program.
    output.extend((!request.measuring.jobs.is_empty()).then(|| format!("pass_{number}")));
    if !request.delay.is_zero() || request.duration.is_some() {
        /// `--collection-period` has no way to say "until the end".
        const YEAR: u128 = 365 * 24 * 3600 * 1000;
        let duration = request.duration.map_or(YEAR, |duration| duration.as_millis().max(1));
        let period = format!("{}:{duration}:1", request.delay.as_millis());
        command.args(["--collection-period", &period, "--collection-period-unit", "msec"]);
    }
    command.args(["--output-format", output_format(rocprofv3, request), "-d"]).arg(output);
    command.arg("--").args(&request.command);
    // By default each process writes its own files. With one name for all, only the last would
    // survive.
    command.env_remove("ROCPROF_OUTPUT_FILE_NAME");
    Ok(command)
}

/// AMD has deprecated CSV for rocpd, which came with ROCm 7.0 and alone has the sizes of copies and
/// the graphs. PC samples and thread traces are read only together with CSV.
fn output_format(rocprofv3: &Path, request: &Request) -> &'static str {
    let mut jobs = request.measuring.jobs.iter();
    let mut arguments = request.rocprofv3_arguments.iter().map(|it| it.to_string_lossy());
    let flags = ["--pc-sampling", "--att", "--advanced-thread-trace"];
    let has_instructions = jobs.any(|job| matches!(job.measure, Measure::Instructions(_)))
        || arguments.any(|argument| flags.iter().any(|flag| argument.starts_with(flag)));
    if abilities::writes_rocpd(rocprofv3) && !has_instructions { "rocpd" } else { "csv" }
}

/// Stores rocprofv3's output as one part. `machine` has this host's GPUs, and is replaced with the
/// part's. If the user passed extra flags, the output may hold more than wavetap reads, so the raw
/// files are kept too.
pub(crate) fn store_output(
    request: &Request,
    store: &Store,
    run_key: &str,
    devices: &[Device],
    machine: &mut Catalog,
    stored: &mut Stored,
) -> io::Result<()> {
    let folder = output_folder(store);
    // Most recordings have no such file.
    let _ = fs::remove_file(definitions_file(store));
    if !folder.exists() {
        return Ok(());
    }
    remove_decoded_traces(&folder);
    let mut counter = Counter::new(stored, Some(store.add_part(&format!("rocprofv3-{run_key}"))));
    let mut catalog = match wavetap_query::read(std::slice::from_ref(&folder), &mut counter) {
        // A run without GPU work leaves at most the list of agents.
        Err(wavetap_query::Error::Input(wavetap_import::Error::UnknownFormat(_))) => return Ok(()),
        catalog => catalog.map_err(io::Error::other)?.with_aligned_clocks(),
    };
    // rocprofv3's table of agents has no UUIDs and no host.
    for id in catalog.gpus().map(|(id, _)| id).collect::<Vec<_>>() {
        let listed = &catalog[id].gpu;
        let is_same = |gpu: &&wavetap_topology::Gpu| {
            gpu.pci.is_some() && (gpu.pci, gpu.kfd_node) == (listed.pci, listed.kfd_node)
        };
        if let Some(live) = machine.gpus().map(|(_, entry)| &entry.gpu).find(is_same) {
            catalog[id].gpu = wavetap_topology::Gpu {
                name: listed.name.clone().or(live.name.clone()),
                ..live.clone()
            };
        }
        // It does not give the memory's speed either.
        let is_described = catalog.properties.iter().any(|property| property.gpu == id);
        let pci_and_node = (catalog[id].gpu.pci, catalog[id].gpu.kfd_node);
        let device = devices.iter().find(|it| (it.gpu.pci, it.gpu.kfd_node) == pci_and_node);
        device.filter(|_| is_described).into_iter().for_each(|it| catalog.add_layout(id, it));
    }
    catalog.runs.clear();
    *machine = catalog.hosts_only();
    counter.commit(&catalog)?;
    if request.rocprofv3_arguments.is_empty() {
        return fs::remove_dir_all(folder);
    }
    fs::create_dir_all(store.raw())?;
    fs::rename(folder, store.raw().join(format!("files-of-rocprofv3-{}", file_stem(run_key))))
}

/// Removes the output of AMD's decoder where the raw traces are present, since it adds nothing.
fn remove_decoded_traces(output: &Path) {
    let entries = |folder: &Path| -> Vec<_> {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    };
    for pass in entries(output) {
        let folders: Vec<_> = entries(&pass).into_iter().chain([pass]).collect();
        if folders.iter().all(|folder| files_in(folder, "att").is_empty()) {
            continue;
        }
        let is_decoded = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().contains("ui_output_"))
        };
        for path in folders.iter().flat_map(|folder| entries(folder)).filter(is_decoded) {
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
    }
}
