//! `wavetap devices`

use std::path::PathBuf;
use std::process::ExitCode;

use wavetap_machine::devices::DeviceListing;
use wavetap_terminal::devices::DeviceTables;
use wavetap_terminal::explanation::Explanation;
use wavetap_topology::{Environment, Machine, Selector, Severity, Visibility};

use crate::output;

#[derive(clap::Args)]
pub struct Options {
    /// Show how each visibility mask and other filter narrows the GPUs, and how to fix any problem.
    #[arg(long)]
    explain: bool,

    /// Describe another machine: a KFD topology folder, saved rocminfo output or an agent_info.csv.
    /// This environment's visibility masks are applied to it.
    #[arg(long, value_name = "PATH")]
    topology: Option<PathBuf>,

    /// List only these GPUs. `wavetap run --help` shows how to name them.
    #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
    gpu: Option<Selector>,

    /// Print JSON, including what --explain shows.
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let machine = Machine::load_or_discover(options.topology.as_deref())?;
    let visibility = Visibility::new(&machine, &Environment::current());
    let listing = DeviceListing::new(&visibility, options.gpu.as_ref())?;
    if options.json {
        output::print_json(&listing)?;
    } else if options.explain {
        output::print(format_args!("{}{}", DeviceTables(&listing), Explanation(&listing)))?;
    } else {
        output::print(DeviceTables(&listing))?;
        for finding in listing.findings.iter().filter(|finding| finding.severity > Severity::Info) {
            let hint = if finding.fix.is_empty() { "" } else { " (--explain has the fix)" };
            output::note(format_args!("warning: {}{hint}", finding.message));
        }
    }
    Ok(ExitCode::SUCCESS)
}
