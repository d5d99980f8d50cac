//! Reads a saved description of a machine, whichever kind it is.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{Machine, amd, read_text};

/// rocminfo prints about 5 KB for each GPU.
const MAX_MEBIBYTES: u64 = 16;

impl Machine {
    /// Reads a KFD topology folder, saved rocminfo output or rocprofv3's `agent_info.csv`.
    ///
    /// Files are recognised by content. A folder may be at any level of a copy of sysfs, or hold
    /// one of those files under its usual name.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        if !path.is_dir() {
            return load_file(path);
        }
        let unreadable = |error| LoadError::Unreadable { path: path.to_owned(), error };
        if let Some(nodes) = amd::find_nodes_folder(path) {
            return amd::read_copy(&nodes).map_err(unreadable);
        }
        let entries = fs::read_dir(path).map_err(unreadable)?.flatten();
        let mut files: Vec<_> = entries.map(|e| e.path()).filter(|f| has_usual_name(f)).collect();
        files.sort();
        let [first, others @ ..] = &files[..] else {
            return Err(LoadError::NothingInFolder(path.to_owned()));
        };
        let machine = load_file(first)?;
        for other in others {
            if load_file(other)? != machine {
                return Err(LoadError::SeveralMachines(first.clone(), other.clone()));
            }
        }
        Ok(machine)
    }

    /// Loads the machine that `--topology` names, or discovers this host if `path` is `None`.
    pub fn load_or_discover(path: Option<&Path>) -> Result<Self, LoadError> {
        path.map_or_else(|| Ok(Self::discover()), Self::load)
    }

    /// Reads rocminfo output or `agent_info.csv`, whichever `text` is.
    pub fn from_text(text: &str) -> Result<Self, FormatError> {
        match Self::from_rocminfo(text) {
            Err(FormatError::Unrecognised) => Self::from_agent_info(text),
            result => result,
        }
    }
}

fn has_usual_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let known = ["agent_info.csv", "sysinfo.txt", "rocminfo"];
    path.is_file() && known.iter().any(|part| name.contains(part))
}

fn load_file(path: &Path) -> Result<Machine, LoadError> {
    let text = read_text(path, MAX_MEBIBYTES << 20)
        .map_err(|error| LoadError::Unreadable { path: path.to_owned(), error })?;
    Machine::from_text(&text.ok_or_else(|| LoadError::TooLarge(path.to_owned()))?)
        .map_err(|error| LoadError::Format { path: path.to_owned(), error })
}

/// Why a path does not describe a machine.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {}: {error}", path.display())]
    Unreadable { path: PathBuf, error: io::Error },
    /// The file is larger than any topology.
    #[error("{} is over {MAX_MEBIBYTES} MiB, too large to be a topology", .0.display())]
    TooLarge(PathBuf),
    /// The folder has no KFD nodes and no file with a usual name.
    #[error(
        "{} holds no topology; give a copy of /sys/class/kfd/kfd/topology, a file of rocminfo \
         output or an agent_info.csv", .0.display()
    )]
    NothingInFolder(PathBuf),
    /// Two files of the folder disagree.
    #[error("{} and {} describe different GPUs; give one of them", .0.display(), .1.display())]
    SeveralMachines(PathBuf, PathBuf),
    #[error("{}: {error}", path.display())]
    Format { path: PathBuf, error: FormatError },
}

/// Why text does not describe a machine.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    /// The text is in neither format.
    #[error(
        "found neither rocminfo's \"Agent 1\" nor the header of an agent_info.csv; give one of \
         those as uncompressed text, or a KFD topology folder"
    )]
    Unrecognised,
    /// The format was recognised, but the text is damaged.
    #[error("line {line}: {problem}")]
    Damaged {
        /// Counted from 1.
        line: usize,
        /// What was expected and what was found.
        problem: String,
    },
}
