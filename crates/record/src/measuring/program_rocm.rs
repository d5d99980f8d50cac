//! Which ROCm a command will load, as far as can be told before it runs.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use wavetap_codeobj::Program;
use wavetap_topology::{HsaRuntime, Python};

/// What the command line reveals about the program's ROCm.
#[derive(Default)]
pub struct ProgramRocm {
    /// The runtime that its program links, or that its Python environment brings.
    pub runtime: Option<HsaRuntime>,
    /// Whether the program is a Python without its own ROCm, and so loads the installed one.
    pub is_plain_python: bool,
    /// Whether the program links RCCL or is a launcher such as mpirun.
    pub has_collectives: bool,
}

const LAUNCHERS: [&str; 7] =
    ["mpirun", "mpiexec", "srun", "torchrun", "torch.distributed.run", "deepspeed", "accelerate"];

impl ProgramRocm {
    /// Any word may be the program, as in `mpirun -n 2 env A=1 python train.py`.
    pub fn of(command: &[OsString]) -> Self {
        let mut found = Self::default();
        let mut assigned = BTreeMap::new();
        for (index, word) in command.iter().enumerate() {
            if let Some((name, value)) = word.to_str().and_then(|word| word.split_once('=')) {
                assigned.insert(name, OsString::from(value));
            }
            let variable = |name: &str| assigned.get(name).cloned().or_else(|| env::var_os(name));
            let find = |name: &OsStr| which::which_in(name, variable("PATH"), ".").ok();
            found.has_collectives |= LAUNCHERS.iter().any(|name| Path::new(word).ends_with(name));
            let Some(file) = find(word) else { continue };

            // `doctor` records wavetap itself.
            if is_wavetap(&file) {
                found.runtime = HsaRuntime::installed();
            } else if let Some(python) = Python::behind(&file, |name| find(name.as_ref())) {
                found.runtime = python.hsa_runtime();
                // An earlier word, such as `uv run`, may choose another environment.
                found.is_plain_python |= index == 0;
            } else if let Ok(program) = Program::read(&file, &variable) {
                found.has_collectives |= program.links("librccl");
                found.runtime = linked_runtime(&program);
            }
            if found.runtime.is_some() {
                break;
            }
        }
        found
    }
}

fn is_wavetap(file: &Path) -> bool {
    env::current_exe().is_ok_and(|own| file.canonicalize().is_ok_and(|file| file == own))
}

fn linked_runtime(program: &Program) -> Option<HsaRuntime> {
    let is_hsa = |path: &&PathBuf| {
        path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"libhsa-runtime64"))
    };
    HsaRuntime::in_folder(program.files.iter().map(|file| &file.path).find(is_hsa)?.parent()?)
}
