//! `wavetap diff`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use wavetap_analysis::diff::{Diff, Flaw};
use wavetap_terminal::diff::{DiffText, gate_lines};

use super::view::{self, Address};
use crate::input::Scope;
use crate::output;

/// How many kernels and metrics the text output lists by default.
const LISTED: usize = 12;

#[derive(clap::Args)]
pub struct Options {
    /// The profile from before the change, recorded by any supported tool
    old: PathBuf,
    /// The profile from after the change
    new: PathBuf,
    /// Another run of OLD, to measure the run-to-run spread; may be repeated
    #[arg(long = "old", value_name = "PATH")]
    more_old: Vec<PathBuf>,
    /// Another run of NEW, to measure the run-to-run spread; may be repeated
    #[arg(long = "new", value_name = "PATH")]
    more_new: Vec<PathBuf>,
    /// Exit with 1 if a step, a kernel or total kernel time slowed by more than both PERCENT and
    /// the spread, or if NEW failed or is missing work
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// Do not fail on findings with these codes, such as work_missing after removing a kernel
    #[arg(long, value_name = "CODES", value_delimiter = ',', requires = "fail_above")]
    allow: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Show this many kernels and metrics
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show the comparison in a browser, together with the NEW profile
    #[arg(long, conflicts_with_all = ["json", "top", "fail_above"])]
    view: bool,
    #[command(flatten)]
    address: Address,
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let Options { old, new, more_old, more_new, scope, .. } = options;
    let query = scope.of(Vec::new())?;
    let [old, new] = [(old, more_old), (new, more_new)].map(|(first, more)| -> Vec<_> {
        [first].into_iter().chain(more).map(|path| query.beside(path)).collect()
    });
    if options.view {
        return view::serve(&options.address, &old, &new, None);
    }
    let mut diff = Diff::of(&old, &new)?;
    let verdict = options.fail_above.map(|limit| {
        let gate = diff.gate(limit, &options.allow)?;
        Some((gate.passes(), gate_lines(&gate)))
    });
    if options.json {
        diff.kernels.truncate(options.top.unwrap_or(usize::MAX));
        diff.metrics.truncate(options.top.unwrap_or(usize::MAX));
        output::print_json(&diff)?;
    } else {
        output::print(DiffText {
            diff: &diff,
            top: options.top.unwrap_or(LISTED),
            width: output::width(),
        })?;
    }
    let Some(verdict) = verdict else { return Ok(ExitCode::SUCCESS) };
    let (passes, lines) = verdict
        .context("--fail-above has nothing to check: no kernel has times in both profiles")?;
    let odd = diff.odd_old_flaws.iter().find(|flaw| passes && !options.allow.contains(&flaw.code));
    if let Some(Flaw { code, message, .. }) = odd {
        bail!(
            "one of the old runs is unlike the others, and could hide a slowdown. {message} Leave \
             it out, or add --allow {code}"
        );
    }
    lines.iter().take(LISTED).for_each(output::note);
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').trim().parse::<f64>().ok();
    let share = number.filter(|it| it.is_finite() && *it >= 0.0).map(|it| it / 100.0);
    share.ok_or("write a percentage, such as 5%")
}
