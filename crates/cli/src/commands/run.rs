//! `wavetap run`

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::Context;
use wavetap_terminal::job_settings;
use wavetap_topology::{Environment, Machine, Selection, Selector};

use crate::output;

const SELECTORS: &str = "\
Selectors are separated by commas, and their order is the order of the GPUs:
  hip:1  hip:2,0  smi:0-3   by a number: hip, cuda, opencl, agent, smi, node, render, gpu_id
  GPU-0953  e3:00.0         by the start of a UUID, or by PCI address
  gfx90a  sm_90  mi210      by architecture or model
  all  amd  nvidia  numa:0  every GPU, or by vendor or NUMA node
  all,-display              a leading - leaves GPUs out
  gfx90a+numa:0             the GPUs that meet both conditions
  local-rank                of the selected GPUs, the one for this process's rank on its host";

#[derive(clap::Args)]
#[command(after_help = SELECTORS)]
pub struct Options {
    /// The GPUs that the program may use, chosen among those that are visible now.
    #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
    gpu: Selector,

    /// Print the settings that select the GPUs, instead of starting a program.
    #[arg(long, value_name = "FOR", num_args = 0..=1, default_missing_value = "shell")]
    print: Option<Consumer>,

    /// With --print, select among the GPUs of another machine: a KFD topology folder, rocminfo
    /// output or agent_info.csv.
    #[arg(long, value_name = "PATH", requires = "print")]
    topology: Option<PathBuf>,

    /// The program and its arguments.
    #[arg(required_unless_present = "print", trailing_var_arg = true)]
    program: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Consumer {
    /// Variables for a job script.
    Shell,
    /// Options for `docker run`, which enforces them.
    Docker,
    /// Options for `podman run`, which enforces them.
    Podman,
    /// Settings for a service, which systemd enforces.
    Systemd,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let machine = Machine::load_or_discover(options.topology.as_deref())?;
    let warn = |warning| output::note(format_args!("warning: {warning}"));
    machine.warnings.iter().cloned().for_each(warn);
    let selection = Selection::new(&machine, &Environment::current(), &options.gpu)?;
    selection.warnings.iter().cloned().for_each(warn);

    if let Some(consumer) = options.print {
        output::print(settings(&selection, consumer)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (program, arguments) = options.program.split_first().context("name a program to run")?;
    let mut command = Command::new(program);
    selection.changes.iter().for_each(|change| change.apply(&mut command));
    wavetap_record::inherit_signals(&mut command);
    // The program takes this process's place, so signals and its exit status need no relay.
    let error = command.args(arguments).exec();
    Err(error).with_context(|| format!("cannot start {}", program.display()))
}

fn settings(selection: &Selection, consumer: Consumer) -> anyhow::Result<String> {
    Ok(match consumer {
        Consumer::Shell => job_settings::for_shell(&selection.changes),
        Consumer::Docker => job_settings::for_docker(&selection.confinement()?),
        Consumer::Podman => job_settings::for_podman(&selection.confinement()?),
        Consumer::Systemd => job_settings::for_systemd(&selection.confinement()?).context(
            "systemd cannot tell MIG instances apart by their device file; use --print podman, or \
             --print shell for variables alone",
        )?,
    })
}
