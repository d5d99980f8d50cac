//! The output of `wavetap check`, and the warning that `wavetap record` gives.

use std::fmt::{self, Display, Formatter};

use wavetap_machine::compatibility::{Compatibility, GpuVerdict};
use wavetap_topology::{Problem, Severity};

use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell};
use crate::text::plain;

/// The code in each file, the verdict for each GPU, the findings and the suggested command.
pub struct Report<'a>(pub &'a Compatibility);

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(result) = self;
        let hip = result.hip_version.as_ref().map(|version| format!(", with HIP {version}"));
        writeln!(f, "{}{}", plain(&result.binary), hip.unwrap_or_default())?;

        if !result.files.is_empty() {
            let mut table = Table::new(&[Left("File"), Right("Bundles"), Left("Targets")]);
            for file in &result.files {
                let name = file.path.rsplit('/').next().unwrap_or_default();
                let targets: Vec<_> = file.targets.iter().map(|row| row.target.as_str()).collect();
                table.row([name, &file.bundles.to_string(), &targets.join(" ")]);
            }
            write!(f, "\n{table}")?;
        }
        if !result.gpus.is_empty() {
            let headings = ["GPU", "Device", "PCI", "Target", "Runs", "Why"].map(Left);
            let mut table = Table::new(&headings);
            result.gpus.iter().for_each(|gpu| table.row(row(gpu)));
            write!(f, "\n{table}")?;
        }
        for Problem { severity, message, .. } in &result.findings {
            let label = match severity {
                Severity::Info => "note",
                Severity::Warning => "warning",
                Severity::Error => "error",
            };
            write!(f, "\n{label}: {}", plain(message))?;
        }
        if !result.findings.is_empty() {
            writeln!(f)?;
        }
        if let Some(command) = &result.suggested_command {
            writeln!(f, "\nTo use only the GPUs that can run it:\n\n    {}", plain(command))?;
        }
        Ok(())
    }
}

fn row(verdict: &GpuVerdict) -> [String; 6] {
    let hip = verdict.hip.map(|ordinal| format!("hip:{ordinal}"));
    [
        verdict.selector.clone(),
        cell(hip.or(verdict.cuda.map(|ordinal| format!("cuda:{ordinal}")))),
        cell(verdict.gpu.pci),
        cell(verdict.target.as_ref()),
        verdict.runs.map_or("unknown", |runs| if runs { "yes" } else { "no" }).to_owned(),
        verdict.reason.clone(),
    ]
}

/// What will go wrong and how to avoid it, for a program that is about to be started.
pub struct Warning<'a>(pub &'a Compatibility);

impl Display for Warning<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(result) = self;
        write!(f, "warning: {} lacks code that a visible GPU can load", plain(&result.binary))?;
        for gpu in result.gpus.iter().filter(|gpu| gpu.runs != Some(true)) {
            write!(f, "\n  {}: {}", gpu.selector, plain(&gpu.reason))?;
        }
        if let Some(finding) = result.mixed_node_finding() {
            write!(f, "\n  {}", plain(&finding.message))?;
        }
        match &result.suggested_selector {
            Some(selector) => {
                write!(f, "\n  Use --gpu {} to hide the GPUs without code.", plain(selector))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_names_what_fails_and_keeps_file_names_as_text() {
        let gpu = |selector: &str, runs| GpuVerdict {
            selector: selector.into(),
            runs: Some(runs),
            reason: "a\npp has no code".into(),
            ..GpuVerdict::default()
        };
        let result = Compatibility {
            binary: "a\npp".into(),
            gpus: vec![gpu("node:2", true), gpu("node:3", false)],
            suggested_selector: Some("gfx90a".into()),
            ..Compatibility::default()
        };
        let expected = [
            r"warning: a\npp lacks code that a visible GPU can load",
            r"  node:3: a\npp has no code",
            "  Use --gpu gfx90a to hide the GPUs without code.",
        ];
        assert_eq!(Warning(&result).to_string(), expected.join("\n"));
    }
}
