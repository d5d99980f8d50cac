//! A wavetap profile: the parts of its store, and the logs that have not become parts.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use wavetap_profile::store::Store;
use wavetap_profile::{Builder, Catalog, Finding, Severity};

use crate::tracer_log::{self, Log, sensors};

/// The extension of the file that a recorder keeps locked among the logs until it is done.
pub const RECORDER_EXTENSION: &str = "recorder";

/// Adds all that is not in `parts_read`, so that two copies of a profile count once.
pub(crate) fn read(store: &Store, builder: &mut Builder<'_>, parts_read: &mut HashSet<String>) {
    store.read_hosts(&mut builder.catalog);
    for recorder in files_in_logs(store, RECORDER_EXTENSION) {
        builder.catalog.findings.push(unfinished_recorder(&recorder));
    }
    // Logs come first: a recorder deletes one only after its part has been committed.
    for path in files_in_logs(store, wavetap_wire::log::EXTENSION) {
        let name = tracer_log::part_name(&path);
        match Log::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            _ if !parts_read.insert(name) => {}
            Ok(Some(log)) => log.read(None, builder),
            Ok(None) => builder.catalog.findings.push(tracer_log::empty(&path)),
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
    for part in store.parts(|name| parts_read.contains(name), &mut builder.catalog) {
        if parts_read.insert(part.clone()) {
            store.read_part(&part, builder);
        }
    }
}

const IMPORTED: &str = "import-";

/// A name for the part that an import writes, which no other profile has.
pub fn imported_part_name() -> String {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("{IMPORTED}{now:x}-{}", std::process::id())
}

/// Whether the profile in `path` was made from other files.
pub(crate) fn is_imported(path: &Path) -> bool {
    let parts = Store::open(path).map(|store| store.parts(|_| true, &mut Catalog::default()));
    parts.is_ok_and(|parts| parts.iter().any(|part| part.starts_with(IMPORTED)))
}

/// The files with this extension among a profile's logs, sorted.
pub fn files_in_logs(store: &Store, extension: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        store.log_folders().iter().flat_map(|it| files_in(it, extension)).collect();
    paths.sort();
    paths
}

/// The markers of the recorders that have not finished the profile in `path`.
pub fn recorders(path: &Path) -> Vec<PathBuf> {
    Store::open(path).map(|store| files_in_logs(&store, RECORDER_EXTENSION)).unwrap_or_default()
}

/// Whether one of those is still running.
pub fn is_being_recorded(path: &Path) -> bool {
    recorders(path).iter().any(|marker| is_in_use(marker))
}

/// The files with this extension in a folder, sorted.
pub fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    paths
}

/// Whether the process that writes this log, or the recorder of this file, is still running.
pub fn is_in_use(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn unfinished_recorder(path: &Path) -> Finding {
    if is_in_use(path) {
        Finding::new(Severity::Info, "still_recording", "The recording is still going on.")
    } else {
        let message = "wavetap itself was ended, or ran out of disk, before it had finished this \
                       profile. How the program ended is not known; what its processes logged is all here.";
        Finding::new(Severity::Warning, "cut_short", message)
    }
}
