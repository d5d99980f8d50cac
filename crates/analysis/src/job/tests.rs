use wavetap_profile::*;
use wavetap_query::Filter;
use wavetap_query::clocks::{Alignment, Rounds, align};

use super::Job;
use crate::summary::{Summarizer, Summary};

const MS: i64 = 1_000_000;

/// What a clock reads at a true time.
type Reading = fn(i64) -> i64;

/// Ranks that each compute and then meet in an all-reduce of 1 ms, step after step.
#[derive(Clone)]
struct Scene {
    steps: i64,
    /// For each rank: its kernel's duration, its idle time before the kernel, and its clock.
    ranks: Vec<(i64, i64, Reading)>,
    /// Whether collectives have a communicator and a sequence number.
    is_numbered: bool,
    /// How long before its first step the last rank fills a buffer, as when a communicator is made.
    set_up_ns: Option<i64>,
}

impl Scene {
    fn new(ranks: usize) -> Self {
        Self {
            steps: 12,
            ranks: vec![(10 * MS, 0, |time| time); ranks],
            is_numbered: true,
            set_up_ns: None,
        }
    }

    fn feed(&self, clocks: &[Clock], sink: &mut dyn Sink) -> Catalog {
        let mut builder = Builder::new(Catalog::default(), sink);
        clocks.iter().for_each(|clock| builder.catalog.place_clock(clock.clone()));
        let period = self.ranks.iter().map(|(kernel, idle, _)| kernel + idle).max().unwrap() + MS;
        let [gemm, generic, world, loading] =
            ["gemm", "ncclDevKernel_Generic", "world", "load batch"]
                .map(|it| builder.catalog.names.intern(it));
        for (rank, &(kernel, idle, read)) in self.ranks.iter().enumerate() {
            let (key, host) = (format!("r{rank}"), Some(format!("n{rank}")));
            let gpu = builder.catalog.add_gpu(GpuEntry { key: key.clone(), ..GpuEntry::default() });
            let process = Process { key, host, rank: Some(rank as u32), ..Process::default() };
            let process = builder.catalog.add_process(process);
            let run = |kernel, start, end, collective| Dispatch {
                lane: Lane { gpu, process, ..Lane::default() },
                kernel,
                start_ns: Some(read(start)),
                end_ns: Some(read(end)),
                collective,
                ..Dispatch::default()
            };
            if let Some(early) = self.set_up_ns.filter(|_| rank + 1 == self.ranks.len()) {
                let name = builder.catalog.names.intern("ncclCommInitRank");
                let (start_ns, end_ns) = (-early, 0);
                builder.add_call(Call { process, name, start_ns, end_ns, ..Call::default() });
                builder.add_dispatch(run(gemm, -early, 1000 - early, None));
            }
            for step in 0..self.steps {
                let (start, end) = (step * period + idle, (step + 1) * period);
                let (start_ns, end_ns) = (read(start - idle), read(start));
                builder.add_range(Range {
                    process,
                    name: loading,
                    start_ns,
                    end_ns,
                    ..Range::default()
                });
                builder.add_dispatch(run(gemm, start, start + kernel, None));
                let meeting = run(generic, start + kernel, end, Some(Operation::AllReduce));
                builder.add_dispatch(meeting);
                let call = Collective {
                    bytes: Some(8_000_000),
                    communicator: self.is_numbered.then_some(world),
                    sequence: self.is_numbered.then_some(step as u64),
                    ..Collective::default()
                };
                builder.add_collective(call.carried_out_by(&meeting));
            }
        }
        builder.finish().unwrap()
    }

    fn alignment(&self) -> Alignment {
        let mut rounds = Rounds::default();
        let catalog = self.feed(&[], &mut rounds);
        align(&rounds, &catalog)
    }

    fn summary(&self) -> Summary {
        let mut summarizer = Summarizer::default();
        let catalog = self.feed(&self.alignment().clocks, &mut summarizer);
        summarizer.finish(&catalog, &Filter::default(), 0)
    }

    fn job(&self) -> Job {
        self.summary().job.unwrap()
    }
}

#[test]
fn a_healthy_job_has_no_straggler_no_wait_and_no_moved_clock() {
    let (scene, summary) = (Scene::new(8), Scene::new(8).summary());
    assert!(!scene.alignment().moves_times && summary.findings.is_empty());
    let job = summary.job.unwrap();
    assert!(job.straggler.is_none());
    let cost = job.operations[0].cost;
    // 8 MB in 1 ms, times 2 (8 - 1) / 8.
    assert_eq!((cost.wait_ns, cost.bus_bytes_per_second), (Some(0), Some(14_000_000_000)));
}

#[test]
fn a_slow_kernel_and_a_wrong_clock_are_told_apart() {
    for is_numbered in [true, false] {
        let mut scene = Scene { is_numbered, ..Scene::new(8) };
        scene.ranks[3].0 = 14 * MS;
        scene.ranks[5].2 = |time| time + 5 * MS;
        let job = scene.job();
        let straggler = job.straggler.unwrap();
        // The first of the twelve collectives is the set-up.
        assert_eq!((straggler.seat.rank, straggler.late_ns), (Some(3), 44 * MS as u64));
        assert_eq!(
            straggler.sentence,
            "Rank 3 on GPU r3 of n3 kept the others waiting for 44.0 ms. It spent 168 ms in gemm, \
             compared with 120 ms on the others."
        );
        let first = &job.collectives[0];
        assert_eq!(
            (first.last_rank, first.cost.wait_ns, first.cost.transfer_ns),
            (Some(3), Some(4_000_000), Some(1_000_000))
        );
        let moves: Vec<_> = job.clocks.iter().map(|clock| clock.correction_ns.unwrap()).collect();
        assert_eq!(moves, [0, 0, 0, 0, 0, -5 * MS, 0, 0]);
        assert!(job.clocks.iter().all(|clock| clock.error_ns.unwrap() <= 5 * MS as u64));
        assert!(job.ranks.iter().all(|rank| rank.span_ns == 180 * MS as u64));
    }
}

#[test]
fn a_rank_that_waits_for_its_host_is_named_with_the_range() {
    let mut scene = Scene::new(2);
    scene.ranks[1].1 = 6 * MS;
    let straggler = scene.job().straggler.unwrap();
    assert_eq!((straggler.seat.rank, straggler.extra_idle_ns), (Some(1), Some(66 * MS as u64)));
    assert!(straggler.sentence.ends_with("longer than theirs, in range \"load batch\"."));
}

#[test]
fn the_set_up_of_a_communicator_is_not_why_a_rank_is_late_in_every_step() {
    let mut scene = Scene { set_up_ns: Some(700 * MS), ..Scene::new(2) };
    scene.ranks[1].1 = 6 * MS;
    let job = scene.job();
    assert_eq!(job.collectives[0].last_gpu.as_deref(), Some("r1"));
    let straggler = job.straggler.unwrap();
    assert_eq!((straggler.extra_idle_ns, straggler.late_start_ns), (Some(66 * MS as u64), None));
    assert!(straggler.sentence.ends_with("longer than theirs, in range \"load batch\"."));
}

#[test]
fn a_root_that_leaves_early_does_not_set_the_transfer_time() {
    let mut summarizer = Summarizer::default();
    let mut builder = Builder::new(Catalog::default(), &mut summarizer);
    let communicator = Some(builder.catalog.names.intern("world"));
    for (rank, (start, end)) in (0..).zip([(0, 2), (10, 100), (80, 100)]) {
        let (key, host) = (rank.to_string(), Some("n".to_owned()));
        let process = Process { key, host, rank: Some(rank), ..Process::default() };
        let (process, operation) = (builder.catalog.add_process(process), Operation::Broadcast);
        let (sequence, start_ns, end_ns) = (Some(0), Some(start), Some(end));
        builder.add_collective(Collective {
            process,
            operation,
            communicator,
            sequence,
            start_ns,
            end_ns,
            ..Collective::default()
        });
    }
    let catalog = builder.finish().unwrap();
    let job = summarizer.finish(&catalog, &Filter::default(), 0).job.unwrap();
    let (last_rank, cost) = (job.collectives[0].last_rank, job.collectives[0].cost);
    assert_eq!((last_rank, cost.transfer_ns, cost.wait_ns), (Some(2), Some(20), Some(70)));
}

#[test]
fn drift_is_taken_out_at_epoch_times() {
    const EPOCH: i64 = 1_700_000_000_000_000_000;
    let mut scene = Scene { steps: 20_000, ..Scene::new(2) };
    scene.ranks[0].2 = |time| EPOCH + time;
    scene.ranks[1].2 = |time| EPOCH + time + time / 20_000 + 7 * MS;
    let clock = &scene.alignment().clocks[1];
    for time in [0, 220_000 * MS] {
        let error = clock.align(scene.ranks[1].2(time)).abs_diff(EPOCH + time);
        assert!(error < 1000 && error <= clock.error_ns.unwrap(), "{error} at {time}");
    }
}

#[test]
fn a_clock_that_jumps_is_left_alone_with_a_warning() {
    let mut scene = Scene::new(2);
    scene.ranks[1].2 = |time| if time > 70 * MS { time + 900 * MS } else { time };
    assert!(!scene.alignment().moves_times);
    assert_eq!(scene.summary().findings[0].code, "clocks_disagree");
}

/// The summary of the collectives that `rows` gives for each of `ranks`.
fn of_calls(ranks: &[u32], rows: impl Fn(u32, Collective) -> Vec<Collective>) -> Summary {
    let mut summarizer = Summarizer::default();
    let mut builder = Builder::new(Catalog::default(), &mut summarizer);
    let communicator = Some(builder.catalog.names.intern("world"));
    for (place, rank) in ranks.iter().enumerate() {
        let process = Process { key: place.to_string(), rank: Some(*rank), ..Process::default() };
        let (process, size) = (builder.catalog.add_process(process), Some(ranks.len() as u32));
        let (start_ns, end_ns, bytes) = (Some(0), Some(1000), Some(100));
        builder.add_batch(rows(
            *rank,
            Collective {
                process,
                communicator,
                size,
                start_ns,
                end_ns,
                bytes,
                ..Collective::default()
            },
        ));
    }
    let catalog = builder.finish().unwrap();
    summarizer.finish(&catalog, &Filter::default(), 0)
}

#[test]
fn sends_to_all_in_one_kernel_are_one_all_to_all() {
    let exchange = |_, call| {
        [Operation::Send, Operation::Receive]
            .repeat(4)
            .into_iter()
            .map(|operation| Collective { operation, ..call })
            .collect()
    };
    let job = of_calls(&[0, 1, 2, 3], exchange).job.unwrap();
    let [only] = &job.collectives[..] else { panic!("{job:?}") };
    assert_eq!((only.operation, only.found, only.cost.bytes), (Operation::AllToAll, 4, Some(400)));
    assert_eq!(only.cost.bus_bytes_per_second, Some(300_000_000));
}

#[test]
fn collectives_are_not_matched_by_guess() {
    let uneven = of_calls(&[0, 1], |rank, call| {
        (0..=i64::from(rank)).map(|n| Collective { start_ns: Some(n), ..call }).collect()
    });
    let twice = of_calls(&[0, 0], |_, call| vec![Collective { sequence: Some(0), ..call }]);
    for summary in [uneven, twice] {
        assert_eq!(summary.findings[0].code, "collectives_unmatched");
        assert!(summary.job.unwrap().collectives.iter().all(|it| it.cost.wait_ns.is_none()));
    }
}
