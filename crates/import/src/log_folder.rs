//! The files in a profile's `logs/`. The recorded program may keep logs of its own there, so a
//! file is never taken for wavetap's by its extension alone.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use wavetap_profile::store::{Store, names_in, remove_files};
use wavetap_wire::assignment::{Assignment, TURN_EXTENSION};
use wavetap_wire::capture;
use wavetap_wire::log::{self, Header, SAMPLES_EXTENSION, SEGMENT_EXTENSION, segment_path};

use crate::tracer_log::{REST_EXTENSION, sensors};

/// The extension of the file that a recorder keeps locked among the logs until it is done.
pub const RECORDER_EXTENSION: &str = "recorder";
/// The name suffix of a part that holds the complete logs of several processes.
pub const BATCH_SUFFIX: &str = ".batch";
/// The folder among the logs that rocprofv3 is told to write to.
pub const ROCPROFV3_OUTPUT: &str = "wavetap-rocprofv3-output";
/// The file among the logs that defines counters for rocprofv3.
pub const ROCPROFV3_COUNTERS: &str = "wavetap-rocprofv3-counters.yaml";

/// The files of one process's log.
pub struct LogFiles {
    /// The log's first file, whose path identifies the log.
    pub path: PathBuf,
    /// The numbers of its segments, sorted.
    pub segments: Vec<u32>,
    /// The size of the `.rest` file, if slices have been taken.
    pub rest_bytes: Option<u64>,
}

impl LogFiles {
    /// The logs in `folder`, sorted by name.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let names = names_in(folder).unwrap_or_default();
        let mut segments = BTreeMap::<_, Vec<_>>::new();
        for (log, number) in names.iter().filter_map(|name| as_segment(name)) {
            segments.entry(log).or_default().push(number);
        }
        let files = |name: &String| {
            let (stem, path) =
                (name.strip_suffix(log::EXTENSION)?.strip_suffix('.')?, folder.join(name));
            let mut segments = segments.remove(stem).unwrap_or_default();
            segments.sort_unstable();
            let rest_bytes = path.with_extension(REST_EXTENSION).metadata().ok().map(|it| it.len());
            is_wavetaps(&path).then_some(Self { path, segments, rest_bytes })
        };
        names.iter().filter_map(files).collect()
    }

    /// The number of its last segment, or 0.
    pub fn last_segment(&self) -> u32 {
        self.segments.last().copied().unwrap_or(0)
    }

    /// The total size of the first file and the segments.
    pub fn bytes(&self) -> u64 {
        let paths = self.segments.iter().map(|number| segment_path(&self.path, *number));
        paths.chain([self.path.clone()]).filter_map(|path| Some(path.metadata().ok()?.len())).sum()
    }

    /// Deletes the log. The first file goes first, because without it readers ignore the others.
    pub fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)?;
        if self.rest_bytes.is_some() {
            fs::remove_file(self.path.with_extension(REST_EXTENSION))?;
        }
        let _ = fs::remove_file(self.path.with_extension(SAMPLES_EXTENSION));
        // The log may have gained segments since it was listed.
        let later = (self.last_segment()..u32::MAX).map(|number| number + 1);
        self.remove_segments_before(u32::MAX);
        later.map_while(|it| fs::remove_file(segment_path(&self.path, it)).ok()).for_each(drop);
        Ok(())
    }

    /// Deletes segments that are no longer needed. Failures are ignored, since they only cost
    /// space.
    pub fn remove_segments_before(&self, end: u32) {
        for number in self.segments.iter().filter(|number| **number < end) {
            let _ = fs::remove_file(segment_path(&self.path, *number));
        }
    }
}

/// The name of the log and the number, if `name` is that of a segment.
fn as_segment(name: &str) -> Option<(&str, u32)> {
    let (log, number) =
        name.strip_suffix(SEGMENT_EXTENSION)?.strip_suffix('.')?.rsplit_once('.')?;
    Some((log, number.parse().ok().filter(|_| names_a_process(log))?))
}

/// Whether `stem` is `HOST-PID-TIME`, with the nanoseconds since the host was started.
fn names_a_process(stem: &str) -> bool {
    let mut fields = stem.rsplitn(3, '-');
    fields.next().is_some_and(|time| time.parse::<u64>().is_ok())
        && fields.next().is_some_and(|pid| pid.parse::<u32>().is_ok())
        && fields.next().is_some()
}

/// Whether a tracer or a recorder wrote this file of a folder of logs.
fn is_wavetaps(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    match name.rsplit_once('.') {
        Some((stem, log::EXTENSION | sensors::EXTENSION | SAMPLES_EXTENSION)) => {
            names_a_process(stem) && may_be_log(path)
        }
        Some((stem, RECORDER_EXTENSION | REST_EXTENSION)) => names_a_process(stem),
        Some((_, SEGMENT_EXTENSION)) => as_segment(name).is_some(),
        Some((_, TURN_EXTENSION)) => true,
        _ if name == capture::FILE => capture::Request::read(path).is_some(),
        _ => {
            let folder = path.parent().unwrap_or(path);
            name == ROCPROFV3_COUNTERS
                || path == Assignment::path(folder) && Assignment::read(folder).is_ok()
        }
    }
}

/// A truncated, damaged or unreadable log must still be reported, so only text files are ruled out.
fn may_be_log(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|it| it.take(Header::SIZE as u64).read_to_end(&mut start));
    read.is_err() || start.contains(&0) || Header::may_start_with(&start)
}

/// wavetap's files with this extension among a profile's logs, sorted.
pub fn files_in_logs(store: &Store, extension: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        store.log_folders().iter().flat_map(|it| files_in(it, extension)).collect();
    paths.retain(|path| is_wavetaps(path));
    paths.sort();
    paths
}

/// All files with this extension in a folder, sorted.
pub fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    paths
}

/// Whether the profile has logs that are not yet converted to tables, or an unfinished recorder.
pub fn has_logs(store: &Store) -> bool {
    let extensions = [RECORDER_EXTENSION, log::EXTENSION, sensors::EXTENSION];
    extensions.iter().any(|extension| !files_in_logs(store, extension).is_empty())
}

/// The markers of the recorders that have not finished the profile in `path`.
pub fn recorders(path: &Path) -> Vec<PathBuf> {
    Store::open(path).map(|store| files_in_logs(&store, RECORDER_EXTENSION)).unwrap_or_default()
}

/// Whether a recorder, or a process that logs to the profile, is still running.
pub fn is_being_recorded(path: &Path) -> bool {
    let logs = Store::open(path).map(|store| files_in_logs(&store, log::EXTENSION));
    recorders(path).iter().chain(&logs.unwrap_or_default()).any(|file| is_in_use(file))
}

/// Whether the process that writes this log, or the recorder of this file, is still running.
pub fn is_in_use(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Deletes the logs of the profile in `root`, if there is one that may be replaced.
pub fn remove_logs_of(root: &Path) -> io::Result<()> {
    if !Store::is_at(root) {
        return Ok(());
    }
    Store::check_replaceable(root)?;
    remove_logs(&Store::logs_in(root))
}

/// Deletes all that wavetap has written in a folder of logs and in those of its ranks and passes,
/// and each folder that this leaves empty.
pub fn remove_logs(folder: &Path) -> io::Result<()> {
    for name in names_in(folder)? {
        let is_numbered =
            |prefix| name.strip_prefix(prefix).is_some_and(|it| it.parse::<u32>().is_ok());
        let path = folder.join(&name);
        if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            continue;
        } else if name == ROCPROFV3_OUTPUT {
            fs::remove_dir_all(path)?;
        } else if is_numbered("rank-") || is_numbered("pass-") {
            remove_logs(&path)?;
        }
    }
    remove_files(folder, |name| is_wavetaps(&folder.join(name)))
}
