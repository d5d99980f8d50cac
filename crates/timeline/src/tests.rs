use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavetap_profile::{Batch, Call, Catalog, Dispatch, Fold, GpuEntry, Lane, Process, Range, Sink};

use crate::Events;
use crate::index::*;

pub fn cases(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// A Unix time that no `f64` holds.
const EPOCH: i64 = 1_700_000_000_000_000_001;
const NAMES: [&str; 3] = ["add", "Gemm", "reduce"];

/// Start, length and name. Kernel `i` is launched by a call of 1 ns at time `i`.
type Kernel = (u64, u64, usize);

/// The events of a profile, as files of `rows` rows of each table.
#[derive(Clone, Default)]
struct Files {
    catalog: Catalog,
    dispatches: Vec<Dispatch>,
    calls: Vec<Call>,
    ranges: Vec<Range>,
    rows: usize,
}

impl Files {
    fn of(kernels: &[Kernel], rows: usize) -> Self {
        let mut files = Self { rows, ..Self::default() };
        let gpu = files.catalog.add_gpu(GpuEntry { key: "gpu".into(), ..Default::default() });
        let process = files.catalog.add_process(Process::default());
        let name = files.catalog.names.intern("launch");
        for (&(start, length, kernel), number) in kernels.iter().zip(0..) {
            let (start, correlation) = (EPOCH + start as i64, Some(number as u64));
            files.dispatches.push(Dispatch {
                lane: Lane { gpu, process, ..Lane::default() },
                kernel: files.catalog.names.intern(NAMES[kernel]),
                start_ns: Some(start),
                end_ns: Some(start + length as i64),
                correlation,
                ..Dispatch::default()
            });
            let (start_ns, end_ns) = (EPOCH + number, EPOCH + number + 1);
            files.calls.push(Call {
                process,
                name,
                start_ns,
                end_ns,
                correlation,
                ..Call::default()
            });
        }
        files
    }

    fn batches(&self) -> impl Iterator<Item = Batch<'_>> {
        (self.dispatches.chunks(self.rows).map(Batch::Dispatches))
            .chain(self.calls.chunks(self.rows).map(Batch::Calls))
            .chain(self.ranges.chunks(self.rows).map(Batch::Ranges))
    }

    fn index(&self) -> Index {
        let mut events = Events::default();
        for batch in self.batches() {
            let mut fork = events.fork();
            fork.accept(&self.catalog, batch).unwrap();
            events.merge(fork).unwrap();
        }
        events.index(&self.catalog, Vec::new()).unwrap()
    }

    /// `index` after a round trip through the cache, and a count of the files that it has reread.
    fn reopen(self, index: &Index) -> (Index, Arc<AtomicUsize>) {
        let reads = Arc::new(AtomicUsize::new(0));
        let count = reads.clone();
        let reread = move |file, sink: &mut dyn Sink| {
            count.fetch_add(1, Ordering::Relaxed);
            sink.accept(&self.catalog, self.batches().nth(file).unwrap())
        };
        (Index::kept(&index.keep(Vec::new()).unwrap(), Box::new(reread)).unwrap(), reads)
    }
}

fn index(kernels: &[Kernel]) -> Index {
    Files::of(kernels, 100).index()
}

/// The results of every kind of query.
fn answers(index: &Index) -> String {
    let rows: Vec<_> = (0..index.row_count()).collect();
    let frames = [0, 16, 1024].map(|resolution_ns| {
        index
            .frame(&rows, &Window { time: 0..u64::MAX, resolution_ns, most_arrows: usize::MAX })
            .unwrap()
    });
    let totals = index.totals(&rows, 300..15_000, 10).unwrap();
    let found = index
        .search(&rows, |it| it.name.contains("add"), Spot(0, 0, 9000), Direction::Previous)
        .unwrap();
    serde_json::to_string(&(index.layout(), index.labels(), frames, totals, found)).unwrap()
}

fn gpu_rows(index: &Index) -> Vec<usize> {
    index.layout().groups[1].lanes[0].rows.clone()
}

fn kernels() -> impl Strategy<Value = Vec<Kernel>> {
    prop::collection::vec((0..20_000_u64, 0..60_u64, 0..NAMES.len()), 1..700)
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn no_answer_depends_on_the_files_or_on_the_cache(
        mut kernels in kernels(),
        is_sorted: bool,
        ranges in prop::collection::vec((0..700_i64, 0..200_i64), 0..60),
        rows in 1..300_usize,
    ) {
        if is_sorted {
            kernels.sort_unstable();
        }
        let mut files = Files::of(&kernels, rows);
        let Call { process, name, .. } = files.calls[0];
        files.ranges.extend(ranges.iter().map(|(start, length)| {
            let (start_ns, end_ns) = (EPOCH + start, EPOCH + start + length);
            Range { process, thread: 0, name, start_ns, end_ns, depth: Some(0) }
        }));
        let mut stream = Events::default();
        files.batches().try_for_each(|batch| stream.accept(&files.catalog, batch))?;
        let (expected, index) = (answers(&stream.index(&files.catalog, Vec::new())?), files.index());
        prop_assert_eq!(&answers(&index), &expected);
        prop_assert_eq!(&answers(&files.reopen(&index).0), &expected);
    }

    #[test]
    fn every_zoom_level_holds_all_slices(kernels in kernels(), resolution_ns in 0..3000_u64) {
        let index = index(&kernels);
        let window = Window { time: 0..u64::MAX, resolution_ns, most_arrows: 0 };
        let frame = index.frame(&gpu_rows(&index), &window)?;
        let sum = |column: fn(&RowFrame) -> &Vec<u64>| frame.rows.iter().flat_map(column).sum::<u64>();
        prop_assert_eq!(sum(|row| &row.counts), kernels.len() as u64);
        let busy: u64 = kernels.iter().map(|kernel| kernel.1).sum();
        prop_assert_eq!(sum(|row| &row.lengths) - sum(|row| &row.idle), busy);
        let most = 2 * (20_060 / resolution_ns.max(1) + 1);
        prop_assert!(frame.rows.iter().all(|row| row.counts.len() as u64 <= most));
    }

    #[test]
    fn a_close_frame_has_the_slices_and_their_launches(kernels in kernels(), from in 0..20_000_u64) {
        let (index, time) = (index(&kernels), from..from + 900);
        let window = Window { time: time.clone(), resolution_ns: 0, most_arrows: usize::MAX };
        let mut found = Vec::new();
        for Arrow(call, work) in index.frame(&gpu_rows(&index), &window)?.arrows.unwrap() {
            let slice = index.slice(work.0, work.1)?.unwrap();
            prop_assert_eq!(index.slice(call.0, call.1)?.unwrap().arrows, [Arrow(call, work)]);
            found.push((call.2, slice.start_ns, slice.length_ns));
        }
        found.sort_unstable();
        let expected: Vec<_> = (0..).zip(&kernels).map(|(number, it)| (number, it.0, it.1))
            .filter(|(_, start, length)| *start < time.end && start + length >= time.start)
            .collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn totals_count_what_lies_inside(kernels in kernels(), from in 0..20_000_u64, length in 1..9000_u64) {
        let (index, to) = (index(&kernels), from + length);
        let totals = index.totals(&gpu_rows(&index), from..to, NAMES.len())?;
        for (number, name) in NAMES.iter().enumerate() {
            let inside: Vec<_> = kernels.iter()
                .filter(|it| it.2 == number && it.0 < to && (it.0 >= from || it.0 + it.1 > from))
                .map(|it| (it.0 + it.1).min(to) - it.0.max(from))
                .collect();
            let found = totals.names.iter().find(|total| total.name == *name);
            let found = found.map_or((0, 0), |total| (total.count, total.total_ns));
            prop_assert_eq!(found, (inside.len() as u64, inside.iter().sum()));
        }
    }

    #[test]
    fn a_search_goes_round_all_matches(mut kernels in kernels(), is_next: bool) {
        kernels.truncate(200);
        let index = index(&kernels);
        let mut expected: Vec<_> = kernels.iter().filter(|it| it.2 == 1).map(|it| it.0).collect();
        expected.sort_unstable();
        let direction = if is_next { Direction::Next } else { Direction::Previous };
        if !is_next {
            expected.reverse();
        }
        let mut from = Spot(0, 0, 0);
        for (turn, start) in expected.iter().chain(expected.first()).enumerate() {
            let found = index.search(&gpu_rows(&index), |it| it.name.to_lowercase().contains("gem"), from, direction)?;
            from = found.slice.unwrap();
            let (turn, last) = (turn % expected.len(), expected.len() - 1);
            prop_assert_eq!(found.before as usize, if is_next { turn } else { last - turn });
            prop_assert_eq!((found.matches, from.2), (expected.len() as u64, *start));
        }
    }
}

#[test]
fn rows_that_fill_their_pages_exactly_are_whole() {
    for count in [1, 24, 64, 65, 128, 129, 1536, 1537] {
        let index = index(&(0..count).map(|number| (number * 10, 5, 0)).collect::<Vec<_>>());
        let window = Window { time: 0..u64::MAX, resolution_ns: 1 << 40, most_arrows: 0 };
        assert_eq!(index.frame(&gpu_rows(&index), &window).unwrap().rows[0].counts, [count]);
        assert_eq!(index.slice(1, count - 1).unwrap().unwrap().start_ns, count * 10 - 10);
        assert!(index.slice(1, count).unwrap().is_none());
    }
}

/// Bursts of 1,000 kernels with long pauses between them.
fn bursts() -> Files {
    let kernels = (0..30_000).map(|number| (number * 10 + number / 1000 * 1_000_000, 5, 0));
    let mut files = Files::of(&Vec::from_iter(kernels), 1000);
    files.calls.truncate(10);
    files
}

#[test]
fn a_cache_reads_no_file_for_the_whole_timeline_and_one_for_a_close_look() {
    let (index, reads) = bursts().reopen(&bursts().index());
    let pieces = |time, resolution_ns| {
        index
            .frame(&gpu_rows(&index), &Window { time, resolution_ns, most_arrows: 0 })
            .unwrap()
            .pieces()
    };
    assert!(pieces(0..u64::MAX, index.layout().length_ns / 2000) >= 30);
    assert_eq!(index.totals(&gpu_rows(&index), 0..u64::MAX, 1).unwrap().names[0].count, 30_000);
    assert_eq!(reads.load(Ordering::Relaxed), 0);
    assert_eq!((pieces(1_015_000..1_015_100, 0), reads.load(Ordering::Relaxed)), (10, 1));
}

#[test]
fn a_profile_that_changes_under_its_cache_gives_no_wrong_slice() {
    let mut changed = bursts();
    changed.dispatches[1500].end_ns = changed.dispatches[1500].start_ns;
    let error = changed.reopen(&bursts().index()).0.slice(1, 1500).unwrap_err();
    assert!(error.to_string().contains("has changed"));
}
