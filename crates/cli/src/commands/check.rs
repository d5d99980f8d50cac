//! `wavetap check`: whether a program has code for each visible GPU.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wavetap_codeobj::Program;
use wavetap_machine::compatibility::{Compatibility, find_program};
use wavetap_terminal::compatibility::Report;
use wavetap_topology::{Environment, Machine, Selection, Selector, Visibility};

use crate::output;

#[derive(clap::Args)]
pub struct Options {
    /// A program, library, object file or file of GPU code, or the name of a program on PATH.
    binary: PathBuf,
    /// Check for another machine: a KFD topology folder, rocminfo output or agent_info.csv.
    #[arg(long, value_name = "PATH")]
    topology: Option<PathBuf>,
    /// Check only these GPUs, as if the program were started by `wavetap run --gpu SEL`.
    #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
    gpu: Option<Selector>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let variables = |name: &str| env::var_os(name);
    let binary = options.binary;
    let path = match binary.is_file() {
        true => binary,
        false => (find_program(binary.as_os_str(), &variables))
            .or(binary.exists().then(|| binary.clone()))
            .with_context(|| format!("{}: no such file, here or on PATH", binary.display()))?,
    };
    let program = Program::read(&path, &variables)?;

    let machine = Machine::load_or_discover(options.topology.as_deref())?;
    let mut environment = Environment::current();
    if let Some(selector) = &options.gpu {
        environment = environment.with(&Selection::new(&machine, &environment, selector)?.changes);
    }
    let result = Compatibility::new(&program, &Visibility::new(&machine, &environment), &variables);
    if options.json {
        output::print_json(&result)?;
    } else {
        output::print(Report(&result))?;
    }
    Ok(if result.passes() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
