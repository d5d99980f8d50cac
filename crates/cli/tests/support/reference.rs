//! Keeps the manual's list of commands equal to their definitions.

use std::fmt::Write;
use std::{env, fs};

use clap::{Arg, Command, CommandFactory};

const PAGE: &str = "../../docs/commands.md";
const MARK: &str =
    "<!-- The rest is generated: WAVETAP_UPDATE_DOCS=1 cargo test -p wavetap --bin wavetap -->\n";

fn row(argument: &Arg) -> String {
    let short = argument.get_short().map(|it| format!("-{it}, ")).unwrap_or_default();
    let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    help.truncate(help.trim_end_matches('.').len());
    let choices = argument.get_possible_values();
    let choices: Vec<_> = choices.iter().map(|choice| choice.get_name()).collect();
    if argument.get_action().takes_values() {
        if !choices.is_empty() {
            write!(help, " ({})", choices.join(", ")).unwrap();
        }
        if let [default] = argument.get_default_values() {
            write!(help, " [default: {}]", default.display()).unwrap();
        }
    }
    let usage = format!("{short}{argument}").replace(['<', '>'], "");
    format!("| `{usage}` | {} |\n", help.trim().replace('|', "\\|").replace('\n', " "))
}

/// `shared` has the rows that are listed once for all commands.
fn section(command: &Command, name: &str, shared: &[String]) -> String {
    let below = command.get_subcommands().filter(|it| it.get_name() != "help");
    let below: String =
        below.map(|it| section(it, &format!("{name} {}", it.get_name()), shared)).collect();
    if command.has_subcommands() {
        return below;
    }
    let is_shown = |it: &&Arg| !it.is_hide_set() && it.get_id() != "help";
    let mut rows: Vec<_> = command.get_arguments().filter(is_shown).map(row).collect();
    let mut about = format!("{}.", command.get_about().unwrap());
    if shared.iter().all(|row| rows.contains(row)) {
        rows.retain(|row| !shared.contains(row));
        about += " It takes the [filters](report.md#filters) and [`--topology`](import.md).";
    }
    format!("\n## {name}\n\n{about}\n\n| Argument | Meaning |\n|---|---|\n{}", rows.concat())
}

#[test]
fn the_manual_lists_every_command_and_option() {
    let mut scope = <crate::input::Scope as clap::Args>::augment_args(Command::new("scope"));
    let mut wavetap = crate::CommandLine::command();
    [&mut scope, &mut wavetap].into_iter().for_each(Command::build);
    let shared: Vec<_> =
        scope.get_arguments().filter(|it| it.get_id() != "help").map(row).collect();
    let page = fs::read_to_string(PAGE).unwrap();
    let written = page.split_once(MARK).unwrap().0;
    let current = [written, MARK, &section(&wavetap, "wavetap", &shared)].concat();
    if env::var_os("WAVETAP_UPDATE_DOCS").is_some() {
        return fs::write(PAGE, current).unwrap();
    }
    assert!(page == current, "{PAGE} is out of date. {MARK}");
}
