//! Loads a profile into PostgreSQL, and writes the dashboard.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wavetap_analysis::redaction::Redactor;
use wavetap_grafana::{Database, Results, dashboard};
use wavetap_profile::Kept;

use super::Options;
use crate::destination::Destination;
use crate::output;

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let query = options.input.query()?;
    let files = || options.input.input.files(&query);
    let destination = Destination::new(&options.output, files())?;
    // Connect first, so that a bad URL is reported before a long read.
    let mut database = Database::connect(&options.postgres)?;
    let results = Results::of(&query, &Kept::load())?;
    let name = options.name.clone().unwrap_or_else(|| default_name(&query.paths));
    let number = database.replace(&name, &results, Redactor::new(files()))?;

    let findings = results.findings();
    output::note_gravest(findings.iter().map(|it| (it.severity, &*it.message)));
    output::note(format_args!("loaded {name} as profile {number}"));
    let shown = options.output.display();
    destination
        .write(|out| Ok(writeln!(out, "{:#}", dashboard())?))
        .with_context(|| format!("the profile is loaded, but {shown} cannot be written"))?;
    if let Destination::File(_) = destination {
        output::note(format_args!("import {shown} in Grafana, under Dashboards > New > Import"));
    }
    Ok(ExitCode::SUCCESS)
}

/// The inputs' file names and a checksum of their canonical paths. The checksum keeps equally named
/// profiles in different folders apart, without revealing the folders.
fn default_name(paths: &[PathBuf]) -> String {
    let full = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    let paths: BTreeSet<_> = paths.iter().map(full).collect();
    let mut checksum = crc32fast::Hasher::new();
    paths.iter().for_each(|path| checksum.update(path.as_os_str().as_encoded_bytes()));
    let names = paths.iter().map(|path| path.file_name().unwrap_or_default().to_string_lossy());
    format!("{} ({:08x})", Vec::from_iter(names).join(" "), checksum.finalize())
}
