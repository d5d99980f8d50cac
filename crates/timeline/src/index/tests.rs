use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavetap_profile::{Builder, Call, Catalog, Dispatch, GpuEntry, Lane, Process};

use super::*;

/// A Unix time that no `f64` holds.
const EPOCH: i64 = 1_700_000_000_000_000_001;
const NAMES: [&str; 3] = ["add", "Gemm", "reduce"];

/// Start, length and name. Kernel `i` is launched by a call of 1 ns at time `i`.
type Kernel = (u64, u64, usize);

fn index(kernels: &[Kernel]) -> Index {
    let mut indexer = Indexer::default();
    let mut builder = Builder::new(Catalog::default(), &mut indexer);
    let gpu = builder.catalog.add_gpu(GpuEntry { key: "gpu".into(), ..Default::default() });
    let process = builder.catalog.add_process(Process::default());
    let launch = builder.catalog.names.intern("launch");
    for (&(start, length, name), number) in kernels.iter().zip(0..) {
        let (start, correlation) = (EPOCH + start as i64, Some(number as u64));
        let kernel = builder.catalog.names.intern(NAMES[name]);
        builder.add_dispatch(Dispatch {
            lane: Lane { gpu, process, ..Lane::default() },
            kernel,
            start_ns: Some(start),
            end_ns: Some(start + length as i64),
            correlation,
            ..Dispatch::default()
        });
        let (start_ns, end_ns) = (EPOCH + number, EPOCH + number + 1);
        let call = Call { process, name: launch, start_ns, end_ns, correlation, ..Call::default() };
        builder.add_call(call);
    }
    let catalog = builder.finish().unwrap();
    indexer.finish(&catalog).unwrap()
}

fn gpu_rows(index: &Index) -> Vec<usize> {
    index.layout().groups[1].lanes[0].rows.clone()
}

fn kernels() -> impl Strategy<Value = Vec<Kernel>> {
    prop::collection::vec((0..20_000_u64, 0..60_u64, 0..NAMES.len()), 1..700)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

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
        for start in expected.iter().chain(expected.first()) {
            let found = index.search(&gpu_rows(&index), "gEM", from, direction)?;
            from = found.slice.unwrap();
            prop_assert_eq!((found.matches, from.2), (expected.len() as u64, *start));
        }
    }
}

#[test]
fn rows_that_fill_their_pages_exactly_are_whole() {
    for count in [1, 128, 129, 512, 513] {
        let index = index(&(0..count).map(|number| (number * 10, 5, 0)).collect::<Vec<_>>());
        let window = Window { time: 0..u64::MAX, resolution_ns: 1 << 40, most_arrows: 0 };
        assert_eq!(index.frame(&gpu_rows(&index), &window).unwrap().rows[0].counts, [count]);
        assert_eq!(index.slice(1, count - 1).unwrap().unwrap().start_ns, count * 10 - 10);
        assert!(index.slice(1, count).unwrap().is_none());
    }
}

#[test]
fn a_damaged_page_says_what_to_do() {
    let index = index(&[(0, 5, 0)]);
    index.pages.set_len(1).unwrap();
    assert!(index.slice(1, 0).unwrap_err().to_string().contains("Delete the folder `caches`"));
}
