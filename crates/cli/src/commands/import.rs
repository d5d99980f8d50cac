//! `wavetap import`: the files of other tools as a wavetap profile.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use wavetap_import::log_folder;
use wavetap_profile::store::{Draft, Store};
use wavetap_profile::units::counted;
use wavetap_web::write_caches;

use crate::input::Scope;
use crate::leftovers::Leftover;
use crate::output;

const FORMATS: &str = "\
Every command reads these directly, as files or folders, plain, gzip or zstd:
  rocprof           CSV, SQLite, JSON, stats
  rocprofv2         CSV, Perfetto
  rocprofv3         CSV, JSON, rocpd, Perfetto
  AMD instructions  thread traces (raw, RGP, stats CSV, ui_output, rocprofv2 CSV), PC sampling CSV
  rocprof-sys       Perfetto, also from Omnitrace
  rocprof-compute   workload folders and analysis databases, also from Omniperf
  rpd               SQLite
  PyTorch           JSON and Perfetto traces, from ROCm and CUDA
  JAX, TensorFlow   xplane.pb, trace.json
  Proton            .hatchet
  Nsight Systems    SQLite, the CSV of nsys stats, and .nsys-rep if nsys is installed
  Nsight Compute    CSV, .ncu-rep";

#[derive(clap::Args)]
#[command(after_help = FORMATS)]
pub struct Options {
    /// Files or folders to combine into one profile
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The folder of the new profile
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Replace a profile that is in DIR
    #[arg(short, long)]
    force: bool,
    /// The machine that was profiled: a KFD topology folder, rocminfo output or agent_info.csv
    #[arg(long, value_name = "PATH")]
    topology: Option<PathBuf>,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    options.check_output()?;
    let Options { paths, output: folder, topology, .. } = options;
    let failed = || format!("cannot write {}", folder.display());
    let mut scope = Scope::default();
    scope.topology = topology;

    let draft = Draft::new(&folder).with_context(failed)?;
    let leftover = Leftover::at(draft.store.root());
    scope.of(paths)?.write_to(&draft.store)?;
    let summary = draft.store.update_manifest(false).and_then(|()| write_caches(&draft.store));
    let summary = summary.with_context(failed)?;
    drop(leftover);
    log_folder::remove_logs_of(&folder).and_then(|()| draft.publish()).with_context(failed)?;

    output::note_gravest(summary.findings.iter().map(|it| (it.severity, &*it.message)));
    let gpus = summary.gpus.iter().filter(|gpu| gpu.dispatches > 0).count() as u64;
    let traced = match summary.totals.instruction_traces {
        0 => String::new(),
        count => format!(", and the instructions of {},", counted(count, "dispatch", "dispatches")),
    };
    output::note(format_args!(
        "stored {} on {}{traced} in {}",
        counted(summary.totals.dispatches, "kernel", "kernels"),
        counted(gpus, "GPU", "GPUs"),
        folder.display(),
    ));
    Ok(ExitCode::SUCCESS)
}

impl Options {
    fn check_output(&self) -> anyhow::Result<()> {
        let shown = self.output.display();
        ensure!(!self.output.is_file(), "{shown} is a file: give -o the name of a folder");
        let Ok(folder) = self.output.canonicalize() else { return Ok(()) };
        for input in self.paths.iter().filter_map(|path| path.canonicalize().ok()) {
            ensure!(input != folder, "{shown} is an input: give -o another name");
            // Once the folder is a profile, readers would ignore the other files in it.
            ensure!(!input.starts_with(&folder), "{shown} holds an input: give -o a new folder");
        }
        if !Store::is_at(&self.output) {
            return Ok(());
        }
        Store::check_replaceable(&self.output)?;
        ensure!(self.force, "{shown} already holds a profile: add --force to replace it");
        let is_in_use = log_folder::is_being_recorded(&self.output);
        ensure!(!is_in_use, "{shown} is still being recorded: give -o another name");
        Ok(())
    }
}
