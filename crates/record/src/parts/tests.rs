//! Each event counts once, wherever the recorder stops and whenever the profile is read.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tempfile::TempDir;
use wavetap_wire::log::{self, Header, Record, segment_path};

use super::*;

const SEGMENT_LAUNCHES: u64 = 2000;

/// Writes the whole log of a process with this many launches.
fn write_log(store: &Store, host: &str, pid: u32, launches: u64) {
    let path = store.logs().join(format!("{host}-{pid}-100.log"));
    let (mut file, mut bytes, mut segment) = (path.clone(), Header::new(0).encode(), 0);
    let process = log::Process {
        host: host.into(),
        pid,
        time: 100,
        window_end: u64::MAX,
        ..Default::default()
    };
    let start: [Record; 3] = [
        process.into(),
        log::Device { location: 0xe300, ..Default::default() }.into(),
        log::Name { id: 1, text: "k".into() }.into(),
    ];
    start.iter().for_each(|record| record.encode(&mut bytes));
    for id in 1..=launches {
        let (correlation, kernel) = (Some(id), Some(log::Kernel { name: 1, ..Default::default() }));
        let call = log::Call {
            name: 1,
            launches: log::Launches::Kernel,
            correlation,
            ..Default::default()
        };
        Record::from(call).encode(&mut bytes);
        Record::from(log::Work { id, correlation, kernel, ..Default::default() })
            .encode(&mut bytes);
        if id % SEGMENT_LAUNCHES == 0 {
            segment += 1;
            Record::from(log::Continued { segment }).encode(&mut bytes);
            fs::write(std::mem::replace(&mut file, segment_path(&path, segment)), &bytes).unwrap();
            bytes.clear();
        }
        Record::from(log::Finished { id, start: 100 + id, end: 101 + id }).encode(&mut bytes);
    }
    Record::from(log::End { time: 1 << 20 }).encode(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// One long process on another host, and `short` processes of three launches each on this host.
fn recording(short: u32) -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path()).unwrap();
    fs::create_dir(store.logs()).unwrap();
    fs::write(store.logs().join("here-1-1.recorder"), "").unwrap();
    write_log(&store, "a-far.host", 7, 5 * SEGMENT_LAUNCHES);
    (0..short).for_each(|pid| write_log(&store, "here", 10 + pid, 3));
    (folder, store)
}

/// The processes, the kernels and the findings of damage that `profiles` give when read as one.
fn read(profiles: &[&Path]) -> (usize, u64, Vec<String>) {
    let (mut stored, paths) =
        (Stored::default(), Vec::from_iter(profiles.iter().map(PathBuf::from)));
    let catalog = wavetap_query::read(&paths, &mut Counter::new(&mut stored, None)).unwrap();
    assert_eq!(catalog.windows.len(), catalog.processes().len());
    let others = catalog.findings.iter().filter(|it| !it.message.starts_with("wavetap itself"));
    (catalog.processes().len(), stored.dispatches, others.map(|it| it.message.clone()).collect())
}

fn whole(short: u32) -> (usize, u64, Vec<String>) {
    (1 + short as usize, 5 * SEGMENT_LAUNCHES + 3 * u64::from(short), Vec::new())
}

fn slice(parts: &mut Parts<'_>, next_segment: u32) {
    let logs = LogFiles::all_in(&parts.store.logs()).into_iter();
    let due: Vec<_> =
        logs.filter(|log| !log.segments.is_empty()).map(|log| (log, next_segment)).collect();
    parts.store_slices(&due, 2, &|| false).into_iter().for_each(Result::unwrap);
}

/// Copies `from` over `to`, or only the files that `to` lacks.
fn copy(from: &Path, to: &Path, replaces: bool) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy(&entry.path(), &target, replaces);
        } else if replaces || !target.exists() {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

fn copy_of(profile: &Path) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    copy(profile, folder.path(), true);
    folder
}

#[test]
fn a_recorder_that_is_killed_at_any_step_leaves_each_event_once() {
    let (folder, store) = recording(3);
    let mut parts = Some(Parts::new(&store, "here", Catalog::default(), false));
    for next_segment in [Some(3), Some(5), None] {
        let before = copy_of(folder.path());
        match next_segment {
            Some(next_segment) => slice(parts.as_mut().unwrap(), next_segment),
            None => assert_eq!(parts.take().unwrap().finish(&|_| ()).0.dispatches, whole(3).1),
        }
        assert_eq!(read(&[folder.path()]), whole(3));
        // Killed after the part is committed: before the rest file is replaced, or before any file
        // is deleted.
        for replaces in [true, false] {
            let killed = copy_of(folder.path());
            copy(&before.path().join("logs"), &killed.path().join("logs"), replaces);
            assert_eq!(read(&[killed.path()]), whole(3));
        }
        // A copy that was taken earlier adds nothing, whichever is read first.
        assert_eq!(read(&[before.path(), folder.path()]), whole(3));
        assert_eq!(read(&[folder.path(), before.path()]), whole(3));
    }
    assert_eq!(fs::read_dir(store.logs()).unwrap().count(), 1);

    // Killed between the deletions of a batch's logs.
    write_log(&store, "here", 11, 3);
    assert_eq!(read(&[folder.path()]), whole(3));
}

#[test]
fn a_reader_beside_the_recorder_sees_each_event_once() {
    let ((folder, store), is_over) = (recording(60), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut parts = Parts::new(&store, "here", Catalog::default(), false);
            let logs = LogFiles::all_in(&store.logs());
            for (next_segment, ended) in (2..=5).zip(logs[1..].chunks(12)) {
                slice(&mut parts, next_segment);
                assert!(parts.store_ended(ended, &|| false).is_empty());
            }
            parts.finish(&|_| ());
            is_over.store(true, Relaxed);
        });
        for _ in (0..200).take_while(|_| !is_over.load(Relaxed)) {
            assert_eq!(read(&[folder.path()]), whole(60));
        }
    });
    assert_eq!(read(&[folder.path()]), whole(60));
}

#[test]
fn several_logs_are_sliced_side_by_side() {
    let (folder, store) = recording(0);
    (1..=2).for_each(|pid| write_log(&store, "here", pid, 5 * SEGMENT_LAUNCHES));
    let mut parts = Parts::new(&store, "here", Catalog::default(), false);
    let expected = (3, 15 * SEGMENT_LAUNCHES, Vec::new());
    [2, 5].into_iter().for_each(|next_segment| slice(&mut parts, next_segment));
    assert_eq!(read(&[folder.path()]), expected);
    assert_eq!(parts.finish(&|_| ()).0.dispatches, expected.1);
    assert_eq!(read(&[folder.path()]), expected);
}

#[test]
fn many_short_processes_share_one_part() {
    let (folder, store) = recording(300);
    let (stored, _) = Parts::new(&store, "here", Catalog::default(), false).finish(&|_| ());
    assert_eq!((stored.processes.len(), read(&[folder.path()])), (301, whole(300)));
    assert_eq!(store.parts(|_| false, &mut Catalog::default()).len(), 2);
}

#[test]
fn a_slice_that_is_gone_is_missed_before_and_after_the_process_has_ended() {
    for has_ended in [false, true] {
        let (folder, store) = recording(0);
        let mut parts = Parts::new(&store, "here", Catalog::default(), false);
        slice(&mut parts, 4);
        if has_ended {
            parts.finish(&|_| ());
            store.update_manifest(true).unwrap();
        }
        for table in ["parts", "dispatches", "calls"] {
            let slice = folder.path().join(table).join("a-far.host-7-100.slice-000001");
            fs::remove_dir_all(slice).unwrap();
        }
        let (_, kernels, findings) = read(&[folder.path()]);
        assert!(kernels < whole(0).1 && findings[0].contains("a-far.host-7-100"), "{findings:?}");
    }
}
