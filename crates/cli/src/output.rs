//! Results go to standard output, everything else to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};

use anyhow::Context;
use wavetap_profile::{Finding, Severity};
use wavetap_terminal::text::plain;

/// The exit status for a command that could not do its work.
pub const BAD_USAGE_OR_INPUT: u8 = 2;

pub fn print(result: impl Display) -> anyhow::Result<()> {
    write(|stdout| write!(stdout, "{result}"))
}

pub fn print_json(result: &impl serde::Serialize) -> anyhow::Result<()> {
    write(|stdout| {
        serde_json::to_writer_pretty(&mut *stdout, result)?;
        writeln!(stdout)
    })
}

/// Lets `result` write to standard output. A closed pipe, as after `head`, is not an error.
pub fn write(
    result: impl FnOnce(&mut BufWriter<StdoutLock<'_>>) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match result(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Prints progress, a warning or an error.
pub fn note(message: impl Display) {
    let lines: Vec<_> = message.to_string().lines().map(plain).collect();
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "wavetap: {}", lines.join("\n"));
}

/// Prints the most severe warnings and errors among `findings`.
pub fn note_findings(findings: &[Finding]) {
    note_gravest(findings.iter().map(|finding| (finding.severity, &*finding.message)));
}

/// Like [`note_findings`], for pairs of severity and message.
pub fn note_gravest<'a>(findings: impl Iterator<Item = (Severity, &'a str)>) {
    const MOST: usize = 10;
    let mut grave: Vec<_> = findings.filter(|(severity, _)| *severity > Severity::Info).collect();
    grave.sort_by_key(|(severity, _)| std::cmp::Reverse(*severity));
    for (severity, message) in grave.iter().take(MOST) {
        note(wavetap_terminal::findings::text(*severity, message));
    }
    if grave.len() > MOST {
        note(format_args!("and {} more findings; `wavetap report` lists them", grave.len() - MOST));
    }
}

/// The width of the output in columns.
pub fn width() -> usize {
    terminal_size::terminal_size_of(io::stdout())
        .map_or(120, |(width, _)| usize::from(width.0).max(60))
}
