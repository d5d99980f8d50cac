//! What is written to a store is what is read back, and damage is named.

use std::path::Path;
use std::{fs, io};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavetap_profile::store::{OpenError, Store};
use wavetap_profile::*;
use wavetap_topology::{Gpu, GpuUuid, HipOrdinal, KfdNode, Vendor};

#[derive(Default)]
struct Kept {
    dispatches: Vec<Dispatch>,
    calls: Vec<Call>,
}

impl Sink for Kept {
    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        match batch {
            Batch::Dispatches(rows) => self.dispatches.extend(rows),
            Batch::Calls(rows) => self.calls.extend(rows),
            _ => {}
        }
        Ok(())
    }
}

fn gpu() -> Gpu {
    Gpu {
        host: Some("n1".into()),
        vendor: Some(Vendor::Amd),
        pci: "e3:00.0".parse().ok(),
        uuid: GpuUuid::from_amd(7),
        kfd_node: Some(KfdNode(8)),
        ..Gpu::default()
    }
}

/// Adds a part with one process on one GPU, and a kernel and a call for each span.
fn write(store: &Store, process: &str, name: &str, spans: &[(i64, i64)]) -> Catalog {
    let mut part = store.add_part(process).unwrap();
    let mut builder = Builder::new(Catalog::default(), &mut part);
    let catalog = &mut builder.catalog;
    let gpu = catalog.add_known_gpu(&gpu()).unwrap();
    let clock = Some("boot".to_owned());
    let process = catalog.add_process(Process { key: process.into(), clock, ..Process::default() });
    catalog.aliases.push(Aliases { gpu, process, hip: Some(HipOrdinal(3)), ..Aliases::default() });
    let name = catalog.names.intern(name);
    for &(start_ns, end_ns) in spans {
        builder.add_dispatch(Dispatch {
            lane: Lane { gpu, process, stream: Some(1), queue: None },
            kernel: name,
            start_ns: Some(start_ns),
            end_ns: Some(end_ns),
            grid: [Some(1 << 40), Some(1), None],
            ..Dispatch::default()
        });
        builder.add_call(Call { process, name, start_ns, end_ns, ..Call::default() });
    }
    let catalog = builder.finish().unwrap();
    part.commit(&catalog).unwrap();
    catalog
}

fn read(root: &Path) -> (Catalog, Kept) {
    let store = Store::open(root).unwrap();
    let mut kept = Kept::default();
    let mut catalog = Catalog::default();
    store.read_hosts(&mut catalog);
    for part in store.parts(|_| false, &mut catalog) {
        for file in store.read_part(&part, &mut catalog, |_| true) {
            let damage = file.check(Columns::EVENTS).map(|checked| {
                file.learn(checked, &mut catalog);
                file.read(&catalog, Columns::EVENTS, &mut kept).unwrap()
            });
            catalog.findings.extend(damage.unwrap_or_else(Some));
        }
    }
    (catalog, kept)
}

fn new_store() -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path()).unwrap();
    (folder, store)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_times_and_names_come_back_sorted(
        name: String,
        mut spans in prop::collection::vec(any::<(i64, i64)>(), 1..200),
    ) {
        let (folder, store) = new_store();
        let written = write(&store, "p", &name, &spans);
        let (catalog, kept) = read(folder.path());
        spans.sort();
        let read: Vec<_> = kept.dispatches.iter().filter_map(Event::span).map(|s| (s.start, s.end)).collect();
        prop_assert_eq!(read, spans);
        prop_assert_eq!(&catalog.names[kept.dispatches[0].kernel], name);
        prop_assert_eq!(kept.dispatches[0].grid, [Some(1 << 40), Some(1), None]);
        prop_assert_eq!(&catalog.aliases, &written.aliases);
        prop_assert_eq!(&catalog[kept.dispatches[0].lane.gpu].gpu, &gpu());
        prop_assert_eq!(catalog.findings, []);
    }
}

#[test]
fn two_writers_share_one_row_for_a_gpu() {
    let (folder, store) = new_store();
    write(&store, "first", "k", &[(0, 1)]);
    write(&store, "second", "k", &[(2, 3)]);
    let (catalog, kept) = read(folder.path());
    assert_eq!((catalog.gpus().len(), catalog.processes().len(), kept.dispatches.len()), (1, 2, 2));
    assert_eq!(fs::read_dir(folder.path().join("gpus")).unwrap().count(), 1);
}

#[test]
fn a_clock_is_applied_on_reading() {
    let (folder, store) = new_store();
    let mut catalog = write(&store, "p", "k", &[(1_000_000_000, 1_000_000_010)]);
    catalog.add_clock(Clock {
        key: "boot".into(),
        offset_ns: -5,
        drift_ppb: 1000,
        ..Clock::default()
    });
    store.write_hosts(&catalog).unwrap();
    assert_eq!(read(folder.path()).1.calls[0].start_ns, 1_000_000_995);
}

#[test]
fn a_flipped_bit_or_a_lost_file_costs_only_its_own_rows() {
    for flip in [true, false] {
        let (folder, store) = new_store();
        write(&store, "p", "k", &[(0, 1), (2, 3)]);
        let path = folder.path().join("dispatches/p/00000.parquet");
        let mut bytes = fs::read(&path).unwrap();
        bytes[40] ^= 1;
        if flip { fs::write(&path, bytes) } else { fs::remove_file(&path) }.unwrap();

        let (catalog, kept) = read(folder.path());
        assert_eq!((kept.dispatches.len(), kept.calls.len()), (0, 2));
        let [finding] = &catalog.findings[..] else { panic!("{:?}", catalog.findings) };
        assert_eq!((finding.code.as_str(), finding.severity), ("damaged", Severity::Error));
        assert!(finding.message.contains("lacks 2 rows of dispatches"), "{}", finding.message);
    }
}

#[test]
fn no_flipped_bit_in_a_file_of_a_host_or_in_a_list_goes_unnoticed() {
    let (folder, store) = new_store();
    let mut catalog = write(&store, "p", "k", &[(0, 1)]);
    catalog.add_clock(Clock { key: "boot".into(), offset_ns: 5, ..Clock::default() });
    store.write_hosts(&catalog).unwrap();
    let answer = || {
        let (catalog, kept) = read(folder.path());
        let gpus = Vec::from_iter(catalog.gpus().map(|(_, entry)| entry));
        (format!("{gpus:?} {:?} {:?}", catalog.clocks(), kept.calls), catalog.findings)
    };
    let (whole, _) = answer();
    for file in ["clocks/host-unknown.parquet", "gpus/host-n1.parquet", "parts/p/files.parquet"] {
        let (path, bytes) = (folder.path().join(file), fs::read(folder.path().join(file)).unwrap());
        for place in (0..bytes.len()).step_by(7) {
            let mut changed = bytes.clone();
            changed[place] ^= 1 << (place % 8);
            fs::write(&path, changed).unwrap();
            let (found, findings) = answer();
            assert!(found == whole || findings[0].code == "damaged", "{file}, byte {place}");
        }
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn a_part_that_lost_its_list_is_reported() {
    let (folder, store) = new_store();
    write(&store, "p", "k", &[(0, 1)]);
    fs::remove_dir_all(folder.path().join("parts")).unwrap();
    assert_eq!(read(folder.path()).0.findings[0].code, "damaged");
}

#[test]
fn a_later_format_is_refused_by_name() {
    let (folder, _) = new_store();
    let manifest = r#"{"format": "wavetap-profile", "version": 999}"#;
    fs::write(folder.path().join("wavetap.json"), manifest).unwrap();
    assert!(matches!(Store::open(folder.path()), Err(OpenError::TooNew { found: 999, .. })));
}

#[test]
fn removing_a_profile_keeps_the_users_own_files() {
    let (folder, store) = new_store();
    write(&store, "p", "k", &[(0, 1)]);
    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    assert_eq!(Store::create(folder.path()).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
    Store::remove(folder.path()).unwrap();
    let left: Vec<_> =
        fs::read_dir(folder.path()).unwrap().map(|e| e.unwrap().file_name()).collect();
    assert_eq!(left, ["notes.txt"]);
}
