//! What holds for every SQLite file: damage, side files, and content that must not be run.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use tempfile::TempDir;
use wavetap_import::Error;

use super::support::{database, places};
use crate::profile::Profile;

const PAGE: usize = 4096;
const TABLE: &str = r#"CREATE TABLE KERN (KernelName, "gpu-id", BeginNs, EndNs);"#;

/// `count` kernels of 7 ns each.
fn kernels(first: usize, count: usize) -> String {
    format!(
        "WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n LIMIT {count})
         INSERT INTO KERN SELECT 'saxpy', 0, 1000000 + i * 10, 1000007 + i * 10 FROM n;"
    )
}

fn bytes_with(count: usize) -> Vec<u8> {
    let folder = TempDir::new().unwrap();
    fs::read(database(folder.path(), "a.db", &format!("{TABLE}{}", kernels(0, count)))).unwrap()
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn a_cut_file_gives_the_rows_of_its_whole_pages() {
    let bytes = bytes_with(3000);
    let mut cuts: Vec<_> = places(20, bytes.len() - 3 * PAGE).map(|at| at + 3 * PAGE).collect();
    cuts.extend([5 * PAGE, bytes.len() - 1]);
    for cut in cuts {
        let profile = Profile::of_bytes(&bytes[..cut]);
        assert_eq!(profile.problems(), ["damaged"], "{cut}");
        assert!(profile.message("damaged").contains(&format!("after {cut} of")));
        assert!(profile.kernels.len() >= (cut / PAGE - 2) * 180, "{cut}");
        assert!(profile.kernel_times().iter().all(|kernel| *kernel == ("saxpy", 7)), "{cut}");
    }
}

#[test]
fn a_file_cut_before_its_first_row_is_an_error() {
    let bytes = bytes_with(3000);
    for cut in [16, 99, 100, 2000, PAGE, 2 * PAGE] {
        let error = Profile::try_of_bytes(&bytes[..cut]).err();
        assert!(matches!(error, Some(Error::Damaged { .. })), "{cut}: {error:?}");
    }
}

#[test]
fn reading_goes_on_after_a_ruined_page() {
    let mut bytes = bytes_with(3000);
    bytes[5 * PAGE..6 * PAGE].fill(0);
    let profile = Profile::of_bytes(&bytes);
    assert!(profile.message("damaged").contains("KERN has a gap"));
    assert!((2790..2830).contains(&profile.kernels.len()), "{}", profile.kernels.len());
    assert_eq!(profile.kernels.last().unwrap().start_ns, Some(1_029_990));
}

#[test]
fn overwritten_bytes_never_pass_for_whole() {
    let whole = bytes_with(1000);
    for (at, filler) in places(60, whole.len() - 64).zip([0, 0xff, 0x55].into_iter().cycle()) {
        let mut bytes = whole.clone();
        bytes[at..at + 64].fill(filler);
        if let Ok(profile) = Profile::try_of_bytes(&bytes) {
            let is_intact = profile.kernel_times() == [("saxpy", 7); 1000];
            assert!(is_intact || profile.problems().contains(&"damaged"), "{filler} at {at}");
        }
    }
}

#[test]
fn a_cut_gzip_file_gives_its_rows() {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&bytes_with(9000)).unwrap();
    let packed = packer.finish().unwrap();
    assert_eq!(Profile::of_bytes(&packed).kernels.len(), 9000);
    let profile = Profile::of_bytes(&packed[..packed.len() / 2]);
    assert_eq!(profile.problems(), ["damaged"]);
    assert!(profile.kernels.len() > 3000);
}

#[test]
fn rows_in_the_write_ahead_log_count_and_nothing_is_touched() {
    let (live, copied) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let path = database(live.path(), "a?b#c%.db", &format!("{TABLE}{}", kernels(0, 5)));
    let writer = Connection::open(&path).unwrap();
    writer.pragma_update(None, "journal_mode", "WAL").unwrap();
    writer.execute_batch(&(kernels(5, 10) + &kernels(15, 900))).unwrap();
    let before = contents(live.path());
    let profile = Profile::read(&path);
    assert_eq!((profile.kernels.len(), profile.problems()), (915, vec![]));
    assert_eq!(contents(live.path()), before);

    let log = fs::read(live.path().join("a?b#c%.db-wal")).unwrap();
    fs::copy(&path, copied.path().join("a.db")).unwrap();
    fs::write(copied.path().join("a.db-wal"), &log[..log.len() - PAGE]).unwrap();
    let profile = Profile::read(copied.path());
    assert_eq!(profile.kernels.len(), 15);
    assert!(profile.message("damaged").contains("write-ahead log"));

    drop(writer);
    let before = contents(live.path());
    assert_eq!(Profile::read(&path).kernels.len(), 915);
    assert_eq!(contents(live.path()), before);
}

#[test]
fn an_unfinished_write_is_reported_and_not_rolled_back() {
    let folder = TempDir::new().unwrap();
    let path = database(folder.path(), "a.db", &format!("{TABLE}{}", kernels(0, 5)));
    let writer = Connection::open(&path).unwrap();
    writer.execute_batch(&format!("BEGIN; {}", kernels(5, 10))).unwrap();
    let before = contents(folder.path());
    let profile = Profile::read(&path);
    assert_eq!(profile.kernels.len(), 5);
    assert!(profile.message("damaged").contains("journal"));
    assert_eq!(contents(folder.path()), before);
}

#[test]
fn views_and_computed_columns_are_not_run() {
    let profile = Profile::of_sql(&format!(
        "{TABLE}{}
         ALTER TABLE KERN ADD COLUMN lds AS (1 + 1);
         CREATE VIEW HIP AS WITH RECURSIVE n(BeginNs) AS (SELECT 1 UNION ALL SELECT 1 FROM n)
             SELECT BeginNs, 2 AS EndNs, 'hipMalloc' AS Name FROM n",
        kernels(0, 2)
    ));
    assert_eq!((profile.kernels.len(), profile.calls.len()), (2, 0));
    assert_eq!(profile.kernels[0].lds_bytes, None);
}

#[test]
fn another_programs_database_is_no_profile() {
    let folder = TempDir::new().unwrap();
    let path = database(folder.path(), "a.db", "CREATE TABLE people (name)");
    assert!(matches!(Profile::try_read(&path, None).err(), Some(Error::UnknownFormat(_))));
}

/// What a sink can see while a file is being read.
#[derive(Default)]
struct OpenFiles(Vec<PathBuf>);

impl wavetap_profile::Sink for OpenFiles {
    fn accept(
        &mut self,
        _: &wavetap_profile::Catalog,
        _: wavetap_profile::Batch,
    ) -> std::io::Result<()> {
        for link in fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.path()) {
            let mut header = [0; 2 * PAGE];
            let is_file = fs::metadata(&link).is_ok_and(|it| it.is_file());
            let is_read = is_file
                && fs::File::open(&link).and_then(|mut it| it.read_exact(&mut header)).is_ok();
            if is_read && header.windows(12).any(|it| it == b"private_mark") {
                self.0.extend(fs::read_link(link));
            }
        }
        Ok(())
    }
}

#[test]
fn the_copy_of_a_packed_database_has_no_name_while_it_is_read() {
    let folder = TempDir::new().unwrap();
    let sql = format!("{TABLE} CREATE TABLE private_mark (a); {}", kernels(0, 30_000));
    let plain = database(folder.path(), "a.db", &sql);
    let packed = folder.path().join("b.db.zst");
    fs::write(&packed, zstd::encode_all(&fs::read(plain).unwrap()[..], 1).unwrap()).unwrap();
    let mut copies = OpenFiles::default();
    wavetap_query::read(&[packed], &mut copies).unwrap();
    assert!(!copies.0.is_empty());
    assert!(
        copies.0.iter().all(|path| path.to_string_lossy().ends_with("(deleted)")),
        "{:?}",
        copies.0
    );
}
