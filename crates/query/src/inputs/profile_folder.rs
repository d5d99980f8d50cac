//! A wavetap profile: the parts of its store, and the logs that have not become parts.
//!
//! A recorder may be turning logs into parts while they are read. It deletes a log only after its
//! part has been committed, so logs are read first, and then the parts of all other processes.

use std::collections::{BTreeMap, HashSet};
use std::io;

use wavetap_import::log_folder::{BATCH_SUFFIX, RECORDER_EXTENSION, files_in_logs, is_in_use};
use wavetap_import::tracer_log::{self, Log, sensors, slices};
use wavetap_profile::store::{EventFile, Store, damage};
use wavetap_profile::units::counted;
use wavetap_profile::{Builder, Catalog, Finding, Process, Severity};

/// Reads everything that is not yet in `parts_read`, so that two copies of a profile count once.
/// Returns the files of the events that are not in logs.
pub fn read(
    store: &Store,
    builder: &mut Builder<'_>,
    parts_read: &mut HashSet<String>,
) -> Vec<EventFile> {
    store.read_hosts(&mut builder.catalog);
    let is_unfinished = report_recorders(store, &mut builder.catalog);
    let logs = read_logs(store, builder, parts_read);
    read_sensors(store, builder, parts_read);

    let (findings, processes) = (builder.catalog.findings.len(), builder.catalog.processes().len());
    let parts = store.parts(|_| is_unfinished, &mut builder.catalog);
    if is_unfinished {
        // A part that was committed meanwhile may have added a GPU. Drop the findings of this
        // second read, since any damage was already reported.
        let reported = builder.catalog.findings.len();
        store.read_hosts(&mut builder.catalog);
        builder.catalog.findings.truncate(reported);
    }
    let catalog = &mut builder.catalog;
    let mut files = read_slices_of_logs(store, &parts, &logs, catalog);
    files.extend(read_parts(store, &parts, is_unfinished, catalog, parts_read));

    if !store.lists_its_parts() && !Store::is_import(store.root()) {
        report_dangling_keys(store, processes, is_unfinished, catalog);
    }
    if !logs.is_empty() && catalog.findings[findings..].iter().any(|it| it.code == "processes_left")
    {
        // A process that was left running has used a GPU since the recorder found that none had.
        catalog.findings.extract_if(findings.., |it| it.code == "nothing_recorded").for_each(drop);
    }
    files
}

/// Returns whether a recorder has yet to finish the profile.
fn report_recorders(store: &Store, catalog: &mut Catalog) -> bool {
    // A recorder creates its marker before it sets the manifest's flag, and removes the marker
    // after it clears the flag.
    let was_awaited = store.awaits_recorder();
    let markers = files_in_logs(store, RECORDER_EXTENSION);
    if markers.is_empty() && was_awaited && store.awaits_recorder() {
        let problem = "has lost its files, so the processes that were logging there are missing";
        catalog.findings.push(damage(&store.logs(), problem));
    }
    for marker in &markers {
        catalog.findings.push(if is_in_use(marker) || !marker.exists() {
            Finding::new(Severity::Info, "still_recording", "The recording is still going on.")
        } else {
            let message = "wavetap itself was killed, or ran out of disk space, before it finished \
                this profile. Everything that the processes logged is here, but the program's exit \
                status is unknown.";
            Finding::new(Severity::Warning, "cut_short", message)
        });
    }
    !markers.is_empty()
}

/// The extra entry in `parts_read` for a log that was read before it became a part.
fn mark_of_log(name: &str) -> String {
    slices::part_name(name, 0)
}

/// Returns the name of each log that was read, with its number of slices at that time.
fn read_logs(
    store: &Store,
    builder: &mut Builder<'_>,
    parts_read: &mut HashSet<String>,
) -> BTreeMap<String, u32> {
    let mut logs = BTreeMap::new();
    for path in &files_in_logs(store, wavetap_wire::log::EXTENSION) {
        let name = tracer_log::part_name(path);
        match Log::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            _ if !parts_read.insert(name.clone()) => {}
            Ok(Some(log)) => {
                parts_read.insert(mark_of_log(&name));
                logs.insert(name, log.slices());
                log.read_rest(builder);
            }
            Ok(None) => builder.catalog.findings.push(tracer_log::empty(path)),
            Err(error) => builder.catalog.findings.push(Finding::new(
                Severity::Error,
                "damaged",
                format!(
                    "{} cannot be read ({error}), so that process is left out.",
                    path.display()
                ),
            )),
        }
    }
    logs
}

/// Reads the slices that each log had when it was read. The events of later slices were still in
/// the log then.
fn read_slices_of_logs(
    store: &Store,
    parts: &[String],
    logs: &BTreeMap<String, u32>,
    catalog: &mut Catalog,
) -> Vec<EventFile> {
    let mut files = Vec::new();
    let mut missing: BTreeMap<_, _> =
        logs.iter().map(|(log, count)| (log.as_str(), *count)).collect();
    for part in parts {
        if let Some((log, slice)) = slices::source_of(part)
            && logs.get(log).is_some_and(|count| (1..=*count).contains(&slice))
        {
            files.extend(store.read_part(part, catalog, |_| true));
            missing.entry(log).and_modify(|count| *count = count.saturating_sub(1));
        }
    }
    for (log, count) in missing.into_iter().filter(|(_, count)| *count > 0) {
        let parts = counted(count.into(), "part", "parts");
        let problem = format!("lacks {parts} with earlier events of the log {log}");
        catalog.findings.push(damage(store.root(), &problem));
    }
    files
}

fn read_sensors(store: &Store, builder: &mut Builder<'_>, parts_read: &mut HashSet<String>) {
    for path in files_in_logs(store, sensors::EXTENSION) {
        let is_new = parts_read.insert(sensors::part_name(&path));
        match is_new.then(|| sensors::read(&path, builder)) {
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => {
                parts_read.remove(&sensors::part_name(&path));
            }
            Some(Err(error)) => builder.catalog.findings.push(Finding::new(
                Severity::Error,
                "sensors_damaged",
                format!(
                    "{} cannot be read to its end ({error}), so tracks are missing.",
                    path.display()
                ),
            )),
            _ => {}
        }
    }
}

fn read_parts(
    store: &Store,
    parts: &[String],
    is_unfinished: bool,
    catalog: &mut Catalog,
    parts_read: &mut HashSet<String>,
) -> Vec<EventFile> {
    let mut files = Vec::new();
    // A log's slices sort after the part that has its process.
    for part in parts {
        if let Some((log, _)) = slices::source_of(part) {
            // The slice's process started after the logs were listed.
            let is_too_new = is_unfinished && !parts_read.contains(log);
            if is_too_new || parts_read.contains(&mark_of_log(log)) {
                continue;
            }
        }
        if parts_read.insert(part.clone()) {
            files.extend(store.read_part(part, catalog, |process| {
                !part.ends_with(BATCH_SUFFIX) || parts_read.insert(tracer_log::name_of(process))
            }));
        }
    }
    files
}

/// The first release's manifest does not list a recording's contents. But each of its processes,
/// which start at index `first`, refers to a clock and a run that must exist.
fn report_dangling_keys(store: &Store, first: usize, is_unfinished: bool, catalog: &mut Catalog) {
    let lacks = |is_missing: &dyn Fn(&Process) -> bool| {
        let mut processes = catalog.processes().skip(first).map(|(_, process)| process);
        processes.any(|process| tracer_log::has_logged(process) && is_missing(process))
    };
    let runs: HashSet<_> = catalog.runs.iter().map(|run| &run.key).collect();
    let lacks_run =
        !is_unfinished && lacks(&|it| it.run.as_ref().is_some_and(|it| !runs.contains(it)));
    let lacks_clock = lacks(&|process| catalog.clock(process.clock_key()).is_none());
    for (is_lacking, table) in [(lacks_run, "runs"), (lacks_clock, "clocks")] {
        let problem = "lacks a row that the profile's processes refer to";
        catalog.findings.extend(is_lacking.then(|| damage(&store.root().join(table), problem)));
    }
}
