//! `wavetap kernels`

use std::process::ExitCode;

use anyhow::ensure;
use wavetap_analysis::explain::short_name;
use wavetap_analysis::resources::{KernelList, ListedKernel, Request, code_files};
use wavetap_profile::units::{counted, listed};
use wavetap_terminal::kernels::KernelsText;

use crate::input::Input;
use crate::output;

/// How many kernels the text output lists by default.
const LISTED: usize = 40;

#[derive(clap::Args)]
#[command(mut_arg("paths", |it| it.help(
    "Programs, libraries, code objects, folders of them such as Triton's cache, or profiles \
     [default: the newest profile in this folder]"
)))]
pub struct Options {
    #[command(flatten)]
    input: Input,
    /// Only the code for these architectures, such as gfx942 or sm_90
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    arch: Vec<String>,
    /// Also show each kernel's instructions, with their source lines
    #[arg(short, long, visible_alias = "disassembly", aliases = ["asm", "isa"])]
    disassemble: bool,
    /// Exit with 1 if a kernel spills vector registers
    #[arg(long)]
    fail_on_spills: bool,
    /// Show this many kernels [default: 40, and all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let query = options.input.query()?.unaligned();
    let request = Request {
        kernel: query.selection.kernel.clone(),
        archs: options.arch,
        disassembles: options.disassemble,
    };
    let files = Vec::from_iter(query.paths.iter().map(|path| code_files(path)));
    let mut list = if files.iter().all(Vec::is_empty) {
        KernelList::of_profile(&query, &request)?
    } else {
        if let Some((path, _)) = query.paths.iter().zip(&files).find(|(_, files)| files.is_empty())
        {
            anyhow::bail!(
                "{} is not GPU code; give either code or profiles, but not both",
                path.display()
            );
        }
        ensure!(
            query.selection.gpus.is_none() && !query.selection.has_time(),
            "--gpu, --from and --to are for profiles; --arch picks the code for an architecture"
        );
        KernelList::of_files(&files.concat(), &request)?
    };

    let verdict = options.fail_on_spills.then(|| gate(&list));
    if options.json {
        list.kernels.truncate(options.top.unwrap_or(usize::MAX));
        output::print_json(&list)?;
    } else {
        output::print(KernelsText {
            list: &list,
            top: options.top.unwrap_or(LISTED),
            width: output::width(),
        })?;
    }
    let Some(failure) = verdict.transpose()?.flatten() else { return Ok(ExitCode::SUCCESS) };
    output::note(failure);
    Ok(ExitCode::FAILURE)
}

/// Why `--fail-on-spills` fails, or `None` if it passes. Code that cannot be checked is an error.
fn gate(list: &KernelList) -> anyhow::Result<Option<String>> {
    let named = |it: &ListedKernel| {
        short_name(&it.name)
            + &it.arch.as_ref().map(|arch| format!(" on {arch}")).unwrap_or_default()
    };
    let spilling =
        Vec::from_iter(list.kernels.iter().filter(|it| it.spills == Some(true)).map(named));
    if !spilling.is_empty() {
        let count = counted(spilling.len() as u64, "kernel spills", "kernels spill");
        return Ok(Some(format!("{count} registers: {}", listed(&spilling, 5))));
    }
    ensure!(!list.kernels.is_empty(), "--fail-on-spills has no kernels to check");
    ensure!(
        list.findings.iter().all(|it| it.code != "code_not_read"),
        "--fail-on-spills cannot check the code that was not read"
    );
    if let Some(unknown) = list.kernels.iter().find(|it| it.spills.is_none()) {
        anyhow::bail!(
            "the profile does not say whether {} spills; name the program or the library that has \
             its code",
            named(unknown)
        );
    }
    Ok(None)
}
