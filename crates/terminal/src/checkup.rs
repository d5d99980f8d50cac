//! `wavetap doctor`'s result.

use std::fmt;

use wavetap_machine::checkup::{Check, Checkup};
use wavetap_profile::units::counted;

use crate::text::plain;

/// The width is fixed, since the result is meant to be pasted into a bug report.
const WIDTH: usize = 100;

/// The versions, then each check on a line.
pub struct Report<'a>(pub &'a Checkup);

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, version) in &self.0.versions {
            writeln!(f, "{name:<15}{}", plain(version.as_deref().unwrap_or("not found")))?;
        }
        writeln!(f)?;
        write_checks(f, &self.0.checks)?;
        for gpu in &self.0.gpus {
            let words = [Some(&gpu.selector), gpu.name.as_ref(), gpu.arch.as_ref()];
            let words: Vec<_> = words.into_iter().flatten().map(|word| plain(word)).collect();
            writeln!(f, "\n{}", words.join(", "))?;
            write_checks(f, &gpu.checks)?;
        }
        match self.0.failures() as u64 {
            0 => writeln!(f, "\nAll checks passed."),
            failures => writeln!(f, "\n{} failed.", counted(failures, "check", "checks")),
        }
    }
}

fn write_checks(f: &mut fmt::Formatter<'_>, checks: &[Check]) -> fmt::Result {
    let longest = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    for Check { name, passed, detail } in checks {
        let start = format!("{:<6}{name:<longest$}  ", if *passed { "ok" } else { "FAIL" });
        let below = " ".repeat(start.len());
        let layout = textwrap::Options::new(WIDTH).initial_indent(&start).subsequent_indent(&below);
        writeln!(f, "{}", textwrap::fill(&plain(detail), layout))?;
    }
    Ok(())
}
