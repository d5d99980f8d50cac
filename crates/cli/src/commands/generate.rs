//! `wavetap generate`: man pages and shell completions, from the command definitions.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{CommandLine, output};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Write a man page for each command
    Man {
        /// The folder to write them to, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Print a shell's completions
    Completions {
        /// The shell to print completions for
        shell: Shell,
    },
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let mut command = CommandLine::command();
    match options.what {
        What::Man { folder } => fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(command, &folder))
            .with_context(|| format!("cannot write to {}", folder.display()))?,
        What::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "wavetap", &mut script);
            output::write(|stdout| stdout.write_all(&script))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
