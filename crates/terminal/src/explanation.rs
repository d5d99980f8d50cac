//! The walk through the filters that `wavetap devices --explain` prints.

use std::fmt;

use wavetap_machine::devices::{DeviceListing, FilterStep};
use wavetap_topology::Severity;

use crate::job_settings::shell_command;
use crate::text::plain;

/// Each filter with what it left, then each problem with its fix.
pub struct Explanation<'a>(pub &'a DeviceListing);

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceListing { steps, findings, .. } = self.0;
        if !steps.is_empty() {
            writeln!(
                f,
                "\nEach filter numbers from 0 the GPUs that the earlier filters left for the same \
                 runtime.\n"
            )?;
        }
        for (step, number) in steps.iter().zip(1..) {
            write_step(f, step, number)?;
        }
        for finding in findings {
            let label = match finding.severity {
                Severity::Info => "Note",
                Severity::Warning => "Warning",
                Severity::Error => "Error",
            };
            writeln!(f, "\n{label}: {}.", plain(&finding.message))?;
            for change in &finding.fix {
                writeln!(f, "  Fix: {}", plain(&shell_command(change)))?;
            }
        }
        if findings.is_empty() && !steps.is_empty() {
            writeln!(f, "\nNo problem found.")?;
        }
        Ok(())
    }
}

fn write_step(f: &mut fmt::Formatter<'_>, step: &FilterStep, number: u32) -> fmt::Result {
    let FilterStep { filter, readers, .. } = step;
    match &step.value {
        Some(value) => writeln!(f, "{number}. {filter}={value:?} ({readers})")?,
        None if step.is_variable && step.remarks.is_empty() => {
            return writeln!(f, "{number}. {filter} ({readers}) is not set");
        }
        None => writeln!(f, "{number}. {filter} ({readers})")?,
    }
    for entry in &step.entries {
        let gpu = entry.gpu.as_ref().map(|gpu| format!(" {gpu}"));
        let detail = gpu.or(entry.reason.as_ref().map(|reason| format!(": {reason}")));
        writeln!(f, "     {:?} {}{}", entry.text, entry.outcome, detail.unwrap_or_default())?;
    }
    for remark in &step.remarks {
        writeln!(f, "     {}", plain(remark))?;
    }
    if step.fails {
        return writeln!(f, "   leaves no GPU, since the runtime does not start");
    }
    let left: Vec<_> =
        step.left.iter().enumerate().map(|(at, gpu)| format!("{at} = {gpu}")).collect();
    writeln!(f, "   leaves {}", if left.is_empty() { "no GPU".to_owned() } else { left.join(", ") })
}
