//! The description of the machine that a tool leaves beside its profile.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustc_hash::FxHashMap;
use wavetap_profile::{Finding, Severity};
use wavetap_topology::Machine;

use super::Input;
use super::resolver::{Origin, Topology};

/// The file name suffix that each tool appends to the name of the run.
const ENDINGS: [(&str, &str); 2] = [("rocprofv3", "agent_info.csv"), ("rocprof", "sysinfo.txt")];

pub struct SideFiles<'a> {
    /// `--topology`.
    given: Option<&'a Machine>,
    folders: FxHashMap<PathBuf, Folder>,
}

#[derive(Default)]
struct Folder {
    /// By tool and run.
    files: FxHashMap<(&'static str, String), PathBuf>,
    /// The machine that all these files describe, if they agree. Computed on first use.
    common: Option<Option<Machine>>,
}

impl<'a> SideFiles<'a> {
    pub fn new(given: Option<&'a Machine>) -> Self {
        Self { given, folders: FxHashMap::default() }
    }

    /// The run's own topology, or else `--topology`, or else the one shared by all other runs in
    /// its folder.
    pub fn topology(
        &mut self,
        folder: &Path,
        (tool, run): (&'static str, &str),
        findings: &mut Vec<Finding>,
    ) -> Option<Topology> {
        let folder = self.folders.entry(folder.to_owned()).or_insert_with(|| Folder::list(folder));
        if let Some(path) = folder.files.get(&(tool, run.to_owned())) {
            match load(path) {
                Ok(machine) => return Some(Topology { machine, origin: Origin::Own }),
                Err(error) => {
                    let message = format!("{} was left out: {error}.", path.display());
                    findings.push(Finding::new(Severity::Warning, "file_skipped", message));
                }
            }
        }
        if let Some(machine) = self.given {
            return Some(Topology { machine: machine.clone(), origin: Origin::Given });
        }
        let common = folder.common.get_or_insert_with(|| {
            let mut machines = folder.files.values().map(|path| load(path).ok());
            machines.next()?.filter(|first| machines.all(|other| other.as_ref() == Some(first)))
        });
        Some(Topology { machine: common.clone()?, origin: Origin::Neighbour })
    }
}

impl Folder {
    fn list(folder: &Path) -> Self {
        let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        let side_file = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let plain = super::input::without_packing(&name);
            let (tool, run) =
                ENDINGS.iter().find_map(|(tool, end)| Some((*tool, plain.strip_suffix(end)?)))?;
            let run = run.strip_suffix(['_', '.']).unwrap_or(run);
            Some(((tool, run.to_owned()), folder.join(&name)))
        };
        Self { files: entries.filter_map(side_file).collect(), common: None }
    }
}

/// Whether a file that is no profile is one that tools write beside profiles.
pub fn is_side_file(input: &Input) -> bool {
    let others = ["sysinfo.csv", "roofline.csv", "pmc_dispatch_info.csv", "pmc_kernel_top.csv"];
    ENDINGS.iter().map(|(_, end)| end).chain(&others).any(|end| input.name().ends_with(end))
        || crate::formats::csv::native_tool::is_companion(input)
        || crate::formats::att::is_side_file(input.name())
}

fn load(path: &Path) -> io::Result<Machine> {
    let text = Input::small_text(path)?;
    Machine::from_text(&String::from_utf8_lossy(&text)).map_err(io::Error::other)
}
