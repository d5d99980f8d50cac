//! Logs that no virtual GPU produces: damaged ones, and those of a disk or a runtime that failed.

use std::{fs, io};

use wavetap_profile::{Batch, Catalog, Dispatch, Sink, Transfer};
use wavetap_wire::log::*;

#[derive(Default)]
struct Kept {
    dispatches: Vec<Dispatch>,
    transfers: Vec<Transfer>,
}

impl Sink for Kept {
    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        match batch {
            Batch::Dispatches(rows) => self.dispatches.extend(rows),
            Batch::Transfers(rows) => self.transfers.extend(rows),
            _ => {}
        }
        Ok(())
    }
}

/// A whole log of one process with one GPU.
fn log(records: impl IntoIterator<Item = Record>) -> Vec<u8> {
    let start: [Record; 3] = [
        Process {
            pid: 7,
            host: "n1".into(),
            time: 100,
            window_end: u64::MAX,
            ..Process::default()
        }
        .into(),
        Device { location: 0xe300, ..Device::default() }.into(),
        Name { id: 1, text: "_Z1kv.kd".into() }.into(),
    ];
    let mut bytes = Header::new(0).encode();
    start
        .into_iter()
        .chain(records)
        .chain([End { time: 9000 }.into()])
        .for_each(|record| record.encode(&mut bytes));
    bytes
}

fn kernel(id: u64, start: u64, end: u64) -> [Record; 3] {
    let (correlation, kernel) = (Some(id), Some(Kernel { name: 1, ..Kernel::default() }));
    [
        Call {
            name: 1,
            launches: Launches::Kernel,
            correlation,
            device: Some(0),
            ..Call::default()
        }
        .into(),
        Work { id, correlation, kernel, ..Work::default() }.into(),
        Finished { id, start, end }.into(),
    ]
}

fn read(bytes: &[u8]) -> Result<(Catalog, Kept), crate::Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let mut kept = Kept::default();
    read_file(file.path(), &mut kept).map(|catalog| (catalog, kept))
}

pub fn read_file(path: &std::path::Path, sink: &mut dyn Sink) -> Result<Catalog, crate::Error> {
    let mut builder = wavetap_profile::Builder::new(Catalog::default(), sink);
    let found = crate::Found::under(&[path.to_owned()], Default::default())?;
    found.read(None, &mut builder, |_, _, _| {})?;
    Ok(builder.finish().unwrap())
}

fn codes(catalog: &Catalog) -> Vec<&str> {
    catalog.findings.iter().map(|finding| finding.code.as_str()).collect()
}

#[test]
fn no_cut_passes_for_whole_and_none_loses_a_finished_kernel() {
    let kernels = || (1..=3).flat_map(|id| kernel(id, id * 1000, id * 1000 + 5));
    let whole = log(kernels());
    assert_eq!(codes(&read(&whole).unwrap().0), [""; 0]);
    let end_bytes = log([]).len() - log([]).iter().rposition(|byte| *byte == 16).unwrap();
    for cut in Header::SIZE..whole.len() {
        let (catalog, kept) = read(&whole[..cut]).unwrap();
        let finished =
            (1..=3).filter(|count| log(kernels().take(count * 3)).len() - end_bytes <= cut).count();
        assert!(codes(&catalog).contains(&"cut_short"), "{cut}");
        assert_eq!(kept.dispatches.len(), finished, "{cut}");
    }
}

#[test]
fn no_changed_byte_makes_a_panic() {
    let fault = Fault { device: Some(0), ..Fault::default() }.into();
    let whole = log(kernel(1, 1000, 2000).into_iter().chain([fault, Dropped::default().into()]));
    let mut damage_seen = false;
    for (place, value) in
        (0..whole.len()).flat_map(|place| [0, 1, 0x7f, 0xff].map(|value| (place, value)))
    {
        let mut bytes = whole.clone();
        bytes[place] = value;
        damage_seen |= read(&bytes).is_ok_and(|(catalog, _)| codes(&catalog).contains(&"damaged"));
    }
    assert!(damage_seen);
}

#[test]
fn times_of_zero_or_that_run_backwards_are_not_times() {
    let (catalog, kept) =
        read(&log([kernel(1, 0, 0), kernel(2, 900, 800), kernel(3, 800, 900)].concat())).unwrap();
    let starts: Vec<_> = kept.dispatches.iter().map(|dispatch| dispatch.start_ns).collect();
    assert_eq!((starts, codes(&catalog)), (vec![None, None, Some(800)], vec!["times_missing"]));
    assert!(catalog.findings[0].message.contains("2 launches"));
}

#[test]
fn dropped_records_are_counted_once_with_their_interval() {
    let dropped = |kernels, start, end| {
        Dropped { kernels, host_events: 1, start, end, ..Dropped::default() }.into()
    };
    let [launch, ..] = kernel(1, 0, 0);
    let (catalog, _) =
        read(&log([launch, dropped(1000, 1100, 1200), dropped(234, 2000, 2100)])).unwrap();
    assert_eq!(codes(&catalog), ["records_dropped"]);
    let message = &catalog.findings[0].message;
    assert!(
        ["1,234 kernels", "2 calls", "from 1.00 µs", "to 2.00 µs"]
            .iter()
            .all(|part| message.contains(part)),
        "{message}"
    );
}

#[test]
fn the_pieces_of_one_copy_are_one_row() {
    let transfer = wavetap_wire::log::Transfer {
        bytes: Some(64),
        source: Memory::Host,
        destination: Memory::Own,
        whole_call: true,
        fill: false,
    };
    let piece = |id, start, end| -> [Record; 3] {
        let work = Work { id, correlation: Some(9), transfer: Some(transfer), ..Work::default() };
        [work.into(), Finished { id, start, end }.into(), Checkpoint { time: end }.into()]
    };
    let (_, kept) = read(&log([piece(1, 200, 300), piece(2, 400, 500)].concat())).unwrap();
    let rows: Vec<_> = kept
        .transfers
        .iter()
        .map(|row| (row.kind.word(), row.bytes, row.start_ns, row.end_ns))
        .collect();
    assert_eq!(rows, [("host_to_device", Some(64), Some(200), Some(500))]);
}

#[test]
fn a_launch_that_waits_for_its_faulting_kernel_was_not_refused() {
    let [Record::Call(launch), work, _] = kernel(1, 0, 0) else { unreachable!() };
    let fault = Fault { device: Some(0), time: 5000, ..Fault::default() };
    let (catalog, _) =
        read(&log([Call { error: Some(1), ..launch }.into(), fault.into(), work])).unwrap();
    assert_eq!(codes(&catalog), ["gpu_fault", "unfinished"]);
    assert!(catalog.findings[0].message.ends_with("The kernel was k()."));
}

#[test]
fn a_full_disk_is_named_from_the_header() {
    let mut bytes = log(kernel(1, 1000, 2000));
    bytes.splice(..Header::SIZE, Header::new(28).encode());
    let (catalog, kept) = read(&bytes[..bytes.len() - 1]).unwrap();
    assert!(
        catalog.findings[0].message.contains("No space left on device")
            && kept.dispatches.len() == 1
    );
}
