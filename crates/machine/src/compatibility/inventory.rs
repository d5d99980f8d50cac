//! The GPU code in each file, independent of the machine.

use std::collections::BTreeMap;

use serde::Serialize;
use wavetap_codeobj::{Code, CodeFile, Program};

/// A file that has GPU code.
#[derive(Debug, Serialize)]
pub struct FileSummary {
    pub path: String,
    pub bundles: usize,
    pub targets: Vec<TargetCount>,
}

/// How much code a file has for one target.
#[derive(Debug, Serialize)]
pub struct TargetCount {
    /// The target as a compiler option spells it: `gfx90a:xnack-`, `sm_90a`, `compute_80`.
    pub target: String,
    /// The number of code objects, cubins or PTX modules.
    pub entries: usize,
}

pub fn summarise(program: &Program) -> Vec<FileSummary> {
    program.files.iter().filter(|file| !file.bundles.is_empty()).map(summarise_file).collect()
}

fn summarise_file(file: &CodeFile) -> FileSummary {
    let mut counts = BTreeMap::<&Code, usize>::new();
    for entry in file.bundles.iter().flat_map(|bundle| &bundle.entries) {
        *counts.entry(&entry.code).or_default() += 1;
    }
    // Code that differs only in its version has one name, and sorts together.
    let mut targets = Vec::<TargetCount>::new();
    for (code, entries) in counts {
        let target = code.to_string();
        match targets.last_mut() {
            Some(last) if last.target == target => last.entries += entries,
            _ => targets.push(TargetCount { target, entries }),
        }
    }
    FileSummary { path: file.path.display().to_string(), bundles: file.bundles.len(), targets }
}
