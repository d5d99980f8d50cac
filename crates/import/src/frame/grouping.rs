//! Groups files into runs, and finds the runs that are counter passes of one program.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::walk::Recognised;
use super::{Holds, Richness};

/// The tool that writes workload folders, in which single passes lie beside the joined table.
pub const WORKLOAD_TOOL: &str = "rocprof-compute";

/// The files of one run, the richest first.
pub struct RunFiles {
    pub folder: PathBuf,
    pub name: String,
    pub tool: &'static str,
    /// The host name, if it is known only from the folder's name.
    pub host: Option<String>,
    pub pass: Option<Pass>,
    pub files: Vec<Recognised>,
}

/// One run of a program, made to collect one set of counters.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pass {
    /// The folder that holds all the passes.
    pub folder: PathBuf,
    /// Whether the passes hold only calls and markers. Such passes are replays only of each other.
    pub is_host_only: bool,
    pub number: u32,
}

impl Pass {
    /// The name of the pass in findings.
    pub fn label(&self) -> String {
        let folder = Path::new(".").join(&self.folder).components().collect::<PathBuf>();
        format!("pass {} in {}", self.number, folder.display())
    }
}

/// Groups files into runs, sorted by folder and name. Passes are sorted by number.
pub fn into_runs(files: Vec<Recognised>) -> Vec<RunFiles> {
    let mut by_name = BTreeMap::<(PathBuf, String, &str), Vec<Recognised>>::new();
    for file in files {
        let folder = file.input.path().parent().unwrap_or(Path::new("")).to_owned();
        by_name.entry((folder, file.claim.run.clone(), file.claim.tool)).or_default().push(file);
    }
    let workloads: BTreeSet<_> = by_name
        .keys()
        .filter(|(.., tool)| *tool == WORKLOAD_TOOL)
        .map(|key| key.0.clone())
        .collect();
    let mut runs = Vec::new();
    for ((folder, name, tool), mut files) in by_name {
        files.sort_by_key(|file| (Reverse(file.claim.richness), file.claim.holds));
        let pass = workload_pass(&folder, &name, tool, &workloads)
            .or_else(|| named_pass(&folder))
            .or_else(|| numbered_pass(&folder));
        runs.push(RunFiles { folder, name, tool, host: None, pass, files });
    }
    name_hosts(&mut runs);
    number_host_only_passes(&mut runs, &workloads);
    // Merged files and thread traces come last, since reading them relies on the other runs.
    let turn = |run: &RunFiles| {
        let claim = &run.files[0].claim;
        (run.pass.clone(), claim.holds == Holds::Instructions, claim.richness == Richness::Merged)
    };
    runs.sort_by_cached_key(turn);
    runs
}

/// rocprofv3 puts each pass under `pmc_N`, or `pass_N` if its input was JSON or YAML
/// (`rocprofv3.py`), and perhaps a folder for the host.
fn numbered_pass(folder: &Path) -> Option<Pass> {
    folder.ancestors().take(2).find_map(|folder| {
        let name = folder.file_name()?.to_str()?;
        let number = name.strip_prefix("pmc_").or(name.strip_prefix("pass_"))?.parse().ok()?;
        Some(Pass { folder: folder.parent()?.to_owned(), is_host_only: false, number })
    })
}

/// A workload without tables of its own has a folder for each pass under `out`.
fn named_pass(folder: &Path) -> Option<Pass> {
    folder.ancestors().take(2).find_map(|pass| {
        let all = pass
            .parent()
            .filter(|it| it.ends_with("out") && it.with_file_name("sysinfo.csv").exists())?;
        let earlier = std::fs::read_dir(all).ok()?.flatten().filter(|other| other.path() < pass);
        Some(Pass {
            folder: all.to_owned(),
            is_host_only: false,
            number: earlier.count() as u32 + 1,
        })
    })
}

/// rocprof-compute may leave rocprofv3's output for a pass beside its own tables, or under `out`.
fn workload_pass(
    folder: &Path,
    name: &str,
    tool: &str,
    workloads: &BTreeSet<PathBuf>,
) -> Option<Pass> {
    let workload = folder.ancestors().find(|folder| workloads.contains(*folder))?;
    let is_leftover = folder.starts_with(workload.join("out"))
        || (folder == workload && ["pmc_perf", "SQ_"].iter().any(|start| name.starts_with(start)));
    let number =
        if tool == WORKLOAD_TOOL && folder == workload { 0 } else { is_leftover.then_some(1)? };
    Some(Pass { folder: workload.to_owned(), is_host_only: false, number })
}

/// Finds the passes without kernels: numbered folders of which none has any, and the markers that
/// rocprof-compute copies into a workload from each pass when it traces PyTorch's operators.
fn number_host_only_passes(runs: &mut [RunFiles], workloads: &BTreeSet<PathBuf>) {
    let is_host_only = |run: &RunFiles| {
        run.files.iter().all(|file| matches!(file.claim.holds, Holds::HostEvents | Holds::Other))
    };
    let with_kernels: BTreeSet<_> = (runs.iter().filter(|run| !is_host_only(run)))
        .filter_map(|run| Some(run.pass.as_ref()?.folder.clone()))
        .collect();
    for (run, number) in runs.iter_mut().zip(1..).filter(|(run, _)| is_host_only(run)) {
        let is_copied = ["torch_trace_", "ml_api_trace_"].iter().any(|it| run.name.starts_with(it));
        if let Some(pass) = &mut run.pass {
            pass.is_host_only = !with_kernels.contains(&pass.folder);
        } else if is_copied && workloads.contains(&run.folder) {
            run.pass = Some(Pass { folder: run.folder.clone(), is_host_only: true, number });
        }
    }
}

/// rocprofv3 writes `HOST/PID_kernel_trace.csv`. Identical hosts have the same PCI addresses, so
/// when several such folders lie side by side, their names are needed to keep the GPUs apart.
fn name_hosts(runs: &mut [RunFiles]) {
    let is_named_by_pid =
        |run: &RunFiles| run.tool == "rocprofv3" && run.name.parse::<u32>().is_ok();
    let mut folders = BTreeMap::<PathBuf, BTreeSet<String>>::new();
    let place = |run: &RunFiles| {
        let name = run.folder.file_name()?.to_str()?.to_owned();
        let is_pass =
            run.pass.as_ref().is_some_and(|pass| run.folder.parent() == Some(&pass.folder));
        Some((run.folder.parent()?.to_owned(), name)).filter(|_| is_named_by_pid(run) && !is_pass)
    };
    for (parent, name) in runs.iter().filter_map(place) {
        folders.entry(parent).or_default().insert(name);
    }
    for run in runs {
        run.host = place(run).filter(|(parent, _)| folders[parent].len() > 1).map(|(_, name)| name);
    }
}
