//! Launchers such as mpirun, srun and torchrun, whether one started wavetap or wavetap starts one.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};

use wavetap_wire::Rank;

/// This recorder's rank, in a job where each rank has its own recorder.
pub struct Member {
    /// An id that all ranks of the job share.
    pub job: String,
    pub rank: u32,
}

impl Member {
    /// `None` unless a launcher has started this process as one of several.
    pub fn find() -> Option<Self> {
        let variable = |name: &str| env::var(name).ok();
        let rank = Rank::find(variable)?;
        let size = rank.size.filter(|size| *size > 1)?;
        let values: Vec<_> = rank.job_variables.iter().filter_map(|name| variable(name)).collect();
        let job = format!("{:08x}-of-{size}", crc32fast::hash(values.join("\n").as_bytes()));
        Some(Self { job, rank: rank.number })
    }
}

/// Open MPI's alternative to `-x` for forwarding variables to other hosts. It refuses to take both.
const OPEN_MPI_LIST: &str = "OMPI_MCA_mca_base_env_list";

/// Adds `arguments` to `command`. Open MPI is the only launcher that does not forward its
/// environment to other hosts, so it is told to forward the variables that `command` sets.
pub fn add_arguments(command: &mut Command, arguments: &[OsString]) {
    let has_own_list = arguments.iter().any(|argument| argument == "mca_base_env_list");
    if has_own_list || !is_open_mpi(command.get_program()) {
        command.args(arguments);
        return;
    }
    let names: Vec<_> = command.get_envs().map(|(name, _)| name.to_owned()).collect();
    if let Some(list) = env::var_os(OPEN_MPI_LIST).filter(|list| !list.is_empty()) {
        command.env(OPEN_MPI_LIST, [vec![list], names].concat().join(";".as_ref())).args(arguments);
        return;
    }
    // A colon starts the options of another program.
    for program in arguments.split_inclusive(|argument| argument == ":") {
        command.args(names.iter().flat_map(|name| ["-x".as_ref(), &**name])).args(program);
    }
}

fn is_open_mpi(program: &OsStr) -> bool {
    let name = Path::new(program).file_stem().and_then(OsStr::to_str).unwrap_or_default();
    let version = || Command::new(program).arg("--version").stdin(Stdio::null()).output();
    ["mpirun", "mpiexec", "orterun"].contains(&name)
        && version().is_ok_and(|output| {
            let text = String::from_utf8_lossy(&output.stdout);
            text.contains("Open MPI") || text.contains("OpenRTE")
        })
}
