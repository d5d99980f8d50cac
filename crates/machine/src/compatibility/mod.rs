//! Whether a program has code that runs on each visible GPU. `docs/devices.md` gives the rules.

mod coverage;
mod device;
mod findings;
mod inventory;
mod mixed_node;
mod old_gpus;
#[cfg(test)]
mod tests;
mod verdict;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::Serialize;
use wavetap_codeobj::{CodeFile, FileKind, Platform, Program, Variables};
use wavetap_topology::{Problem, Severity, Visibility};

use self::coverage::Coverage;
pub use self::inventory::{FileSummary, TargetCount};
pub use self::verdict::GpuVerdict;

/// What would happen if a program were started now.
#[derive(Debug, Default, Serialize)]
pub struct Compatibility {
    /// The file that was checked.
    pub binary: String,
    /// The HIP release that the program links: `6.3`, or `6.x` if the minor version is unknown.
    pub hip_version: Option<String>,
    /// The files that have GPU code.
    pub files: Vec<FileSummary>,
    /// The visible GPUs, in the order in which the program would number them.
    pub gpus: Vec<GpuVerdict>,
    pub findings: Vec<Problem>,
    /// If some GPUs fail, a `--gpu` selector for the GPUs on which the program runs.
    pub suggested_selector: Option<String>,
    /// The `wavetap run` command with that selector, for a shell.
    pub suggested_command: Option<String>,
}

impl Compatibility {
    /// Matches `program` with the GPUs of `visibility`. `variables` is its whole environment.
    pub fn new(program: &Program, visibility: &Visibility, variables: Variables) -> Self {
        let has_code = |platform| {
            program.files.iter().flat_map(|file| &file.bundles).any(|b| b.is_for(platform))
        };
        let runtimes = [(Platform::Amd, &visibility.hip), (Platform::Nvidia, &visibility.cuda)];
        // A HIP program never sees NVIDIA GPUs, so they matter only if it would see no GPU at all.
        let sees_any =
            runtimes.iter().any(|(platform, gpus)| has_code(*platform) && !gpus.is_empty());
        let hip_versions = program.hip_versions();

        let mut coverages = Vec::new();
        for (platform, gpus) in runtimes.into_iter().filter(|(it, _)| !sees_any || has_code(*it)) {
            coverages.extend(gpus.iter().map(|gpu| {
                let view = visibility.view(gpu);
                let device = device::describe(&view, visibility.machine, hip_versions, variables);
                Coverage::new(program, platform, view, device, hip_versions)
            }));
        }
        let coverages: Vec<_> = coverages.iter().collect();
        let mut harms = mixed_node::harms(&coverages, hip_versions);
        let from_old_gpu = old_gpus::harm(visibility.machine, hip_versions);
        for (gpu, harm) in coverages.iter().zip(&mut harms) {
            if gpu.platform == Platform::Amd && gpu.suffices() {
                *harm = from_old_gpu.clone().or(harm.take());
            }
        }
        let gpus: Vec<_> = (coverages.iter().zip(&harms))
            .map(|(coverage, harm)| GpuVerdict::new(program, coverage, harm.as_ref()))
            .collect();
        let helps = harms.iter().any(Option::is_some) || gpus.iter().any(GpuVerdict::fails);
        let selector = mixed_node::remedy(&coverages, visibility.machine, hip_versions);
        let selector = selector.filter(|_| helps && !from_old_gpu.is_some_and(|it| it.is_certain));
        let file = program.files.first();
        Self {
            binary: file.map(|file| file.path.display().to_string()).unwrap_or_default(),
            suggested_command: selector.as_ref().zip(file).map(|(it, file)| run_command(it, file)),
            hip_version: hip_versions.map(mixed_node::release_name),
            files: inventory::summarise(program),
            findings: findings::list(program, visibility, &coverages, &harms),
            suggested_selector: selector,
            gpus,
        }
    }

    /// Checks a command that is about to be started. Returns a result only if it calls for a
    /// warning.
    ///
    /// It never fails. A script, an unreadable file and a program with no GPU code give `None`.
    pub fn before_start(
        command: &OsStr,
        visibility: &Visibility,
        variables: Variables,
    ) -> Option<Self> {
        let program = Program::read(&find_program(command, variables)?, variables).ok()?;
        let result = Self::new(&program, visibility, variables);
        let is_mixed = result.mixed_node_finding().is_some();
        (is_mixed || result.gpus.iter().any(GpuVerdict::fails)).then_some(result)
    }

    /// The finding that a GPU without code will or may break one that has it.
    pub fn mixed_node_finding(&self) -> Option<&Problem> {
        self.findings.iter().find(|finding| finding.code == findings::MIXED_NODE)
    }

    /// Whether there is code, a GPU to run it on, and no GPU on which it is known to fail.
    pub fn passes(&self) -> bool {
        !self.gpus.iter().any(GpuVerdict::fails)
            && self.findings.iter().all(|finding| finding.severity < Severity::Error)
    }
}

/// The file that `execvp` would start for `command`.
pub fn find_program(command: &OsStr, variables: Variables) -> Option<PathBuf> {
    if command.as_encoded_bytes().contains(&b'/') {
        return Some(command.into());
    }
    let folders = variables("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    which::which_in(command, Some(folders), ".").ok()
}

fn run_command(selector: &str, file: &CodeFile) -> String {
    let path = file.path.to_string_lossy();
    let program = match file.kind {
        FileKind::Executable if path.contains('/') => path.into_owned(),
        FileKind::Executable => format!("./{path}"),
        _ => "PROGRAM".to_owned(),
    };
    format!("wavetap run --gpu {selector} -- {}", shell_words::quote(&program))
}

/// How messages name a file.
fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// `a, b, c`, with each item once.
fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let mut seen = std::collections::HashSet::new();
    let items = items.into_iter().map(|item| item.to_string());
    items.filter(|item| seen.insert(item.clone())).collect::<Vec<_>>().join(", ")
}
