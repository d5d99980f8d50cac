use wavetap_profile::ThreadState::{Blocked, Running};
use wavetap_profile::{CallKind, Finding, Severity};

use super::{Explanation, PartKind};
use crate::fixture::Program;
use crate::summary::Summary;

/// The kinds of the critical path that take 5% or more, each with its percentage.
fn parts(explanation: &Explanation) -> Vec<(PartKind, u64)> {
    let path = explanation.critical_path.as_ref().unwrap();
    assert_eq!(path.parts.iter().map(|part| part.ns).sum::<u64>(), path.total_ns);
    assert_eq!(path.replayed_ns, path.total_ns);
    let percents = path
        .parts
        .iter()
        .map(|part| (part.kind, (100.0 * part.ns as f64 / path.total_ns as f64).round() as u64));
    percents.filter(|(_, percent)| *percent >= 5).collect()
}

fn percent_saved(program: &mut Program, supposition: &str) -> i32 {
    program.what_if = vec![supposition.parse().unwrap()];
    (100.0 * program.summary().explanation.what_if.unwrap().saving.saving_share).round() as i32
}

#[test]
fn steps_are_found_without_ranges_and_not_taken_for_their_layers() {
    let mut program = Program::new();
    for step in 0..12 {
        program.at(1).launch("embed", if step < 2 { 9000 } else { 100 });
        (0..6).for_each(|_| _ = program.at(2).launch("attend", 300).launch("project", 200));
        program.at(3).launch("update", 900);
    }
    let step = program.summary().explanation.step.unwrap();
    assert_eq!(
        (step.warm_up, step.count, step.mean_ns, step.kernels, step.range),
        (2, 9, 4_000_000, 14.0, None)
    );
}

#[test]
fn autotuning_is_not_taken_for_the_steps() {
    let mut program = Program::new();
    for step in 0..20 {
        for _ in 0..if step == 12 { 4 } else { 0 } {
            program.at(5).call("hipModuleLoadData", CallKind::Other, 50_000);
            (0..30).for_each(|_| _ = program.launch("candidate", 10));
        }
        (0..4).for_each(|line| _ = program.at(line).launch("layer", 500));
        program.synchronize();
    }
    let Explanation { step, advice, .. } = program.summary().explanation;
    let step = step.unwrap();
    assert_eq!(
        (step.count, step.slow_count, &*step.slow[0].cause.name),
        (19, 1, "hipModuleLoadData")
    );
    assert_eq!(advice[0].code, "compilation");
}

#[test]
fn numbered_ranges_are_the_steps_and_a_slow_one_is_explained() {
    let mut program = Program::new();
    for step in 0..10 {
        program.range(&format!("iteration {step}"), |program| {
            program
                .at(7)
                .spend(if step == 6 { 30_000 } else { 10 }, Blocked)
                .at(8)
                .launch("a", 5000)
                .synchronize();
        });
    }
    let summary = program.summary();
    assert_eq!((&*summary.ranges[0].name, summary.ranges[0].count), ("iteration N", 10));
    let step = summary.explanation.step.unwrap();
    assert_eq!((step.range.as_deref(), step.count, step.slow_count), (Some("iteration N"), 10, 1));
    let slow = &step.slow[0];
    assert_eq!(
        (slow.step, slow.cause.kind, slow.cause.source.as_ref().unwrap().line),
        (6, PartKind::Host, Some(7))
    );
    assert_eq!(slow.cause.ns / 1_000_000, 29);
}

/// Each step runs 10 ms on one stream and 6 ms on another, and then the streams wait for each
/// other.
fn two_streams() -> Program {
    Program::of_steps(|step| {
        step.on(1).launch("side", 6000).on(0).launch("main", 10_000);
        step.await_stream(1).on(1).await_stream(0);
    })
}

#[test]
fn hidden_work_gains_nothing_and_a_saving_ends_at_the_next_limit() {
    let mut program = two_streams();
    assert_eq!(parts(&program.summary().explanation), [(PartKind::Kernel, 100)]);
    let saved = ["kernel:side", "kernel:main=1.25x", "kernel:main=10x", "kernel:side=0.5x"];
    assert_eq!(saved.map(|it| percent_saved(&mut program, it)), [0, 20, 40, -20]);
}

#[test]
fn a_wait_between_streams_that_was_not_recorded_is_assumed_and_told() {
    let mut program = Program::of_steps(|step| {
        step.on(0)
            .launch("first", 4000)
            .on(1)
            .await_stream(0)
            .launch("second", 6000)
            .on(0)
            .await_stream(1);
    });
    assert_eq!(program.summary().explanation.critical_path.unwrap().assumptions, [""; 0]);
    program.calls.iter_mut().for_each(|call| call.event = None);
    assert!(
        program.summary().explanation.critical_path.unwrap().assumptions[0].contains("starts late")
    );
    assert_eq!(percent_saved(&mut program, "kernel:first"), 40);
}

#[test]
fn a_function_goes_with_its_kernels_and_launches_have_a_cost() {
    let mut program = Program::of_steps(|step| {
        _ = step.at(1).spend(3000, Running).launch("a", 1000).synchronize()
    });
    assert_eq!(
        parts(&program.summary().explanation),
        [(PartKind::Host, 75), (PartKind::Kernel, 25)]
    );
    assert_eq!(["function:^op$", "launches"].map(|it| percent_saved(&mut program, it)), [100, 0]);
    program.what_if = ["kernel:absent=2x", "launches"].map(|it| it.parse().unwrap()).into();
    let what_if = program.summary().explanation.what_if.unwrap();
    assert_eq!(what_if.unmatched, ["kernel:absent=2x"]);
    assert_eq!(
        what_if.description,
        "with the kernels that match \"absent\" 2 times as fast and without launch overhead"
    );
    assert!(
        ["kernel", "launches=fast", "kernel:(", "copies=0"]
            .iter()
            .all(|it| it.parse::<super::Supposition>().is_err())
    );
}

#[test]
fn the_path_follows_threads_that_take_turns() {
    let mut program = Program::of_steps(|step| {
        for thread in [1, 2] {
            step.thread = thread;
            (0..50).for_each(|_| _ = step.pass(15).launch("a", 1));
        }
    });
    assert_eq!(parts(&program.summary().explanation), [(PartKind::Launch, 100)]);
    assert_eq!(percent_saved(&mut program, "launches=2x"), 50);
}

#[test]
fn a_launch_that_waits_for_room_in_the_queue_is_not_the_hosts_time() {
    let mut program = Program::new();
    for launch in 0..2000 {
        let room = program
            .kernels
            .len()
            .checked_sub(100)
            .and_then(|it| program.kernels[it].end_ns)
            .unwrap_or(0);
        let blocked = (room - program.now).max(0);
        program.now += blocked;
        program
            .launch(if launch % 10 == 0 { "first" } else { "a" }, 100)
            .calls
            .last_mut()
            .unwrap()
            .start_ns -= blocked;
    }
    assert_eq!(percent_saved(&mut program, "kernel:.=2x"), 50);
}

#[test]
fn no_advice_is_given_where_work_or_launches_are_missing() {
    let idle = || Program::of_steps(|step| _ = step.at(1).spend(8000, Running).launch("a", 2000));
    let (mut lacks_work, mut lacks_calls) = (idle(), idle());
    lacks_work.catalog.findings.push(Finding::new(Severity::Warning, "records_dropped", ""));
    lacks_calls.calls.clear();
    for (mut program, reason) in
        [(lacks_work, "records_dropped"), (lacks_calls, "not linked to the calls")]
    {
        let explanation = program.summary().explanation;
        assert!(
            explanation.advice.is_empty() && explanation.advice_withheld.unwrap().contains(reason)
        );
        assert_eq!(explanation.step.unwrap().median_ns, 8_005_000);
    }
}

#[test]
fn a_long_profile_is_explained_from_its_middle() {
    let mut program = Program::new();
    for _ in 0..3000 {
        program.call("hipMalloc", CallKind::Other, 500);
        (0..50).for_each(|_| _ = program.launch("a", 2));
    }
    let Explanation { step, advice, .. } = program.summary().explanation;
    let step = step.unwrap();
    // The order in which a file has its events changes nothing.
    program.kernels.rotate_left(70_000);
    program.calls.reverse();
    assert_eq!(format!("{:?}", program.summary().explanation.step.unwrap()), format!("{step:?}"));
    assert!(step.is_excerpt && (2400..2500).contains(&step.count), "{step:?}");
    assert_eq!((step.mean_ns, &*advice[0].code), (750_000, "allocation"));
}

/// Three ranks compute for 4 ms and then all-reduce for 1 ms. Rank 1 first spends `extra` on the
/// host.
fn job(extra: i64) -> Explanation {
    let mut program = Program::new();
    for rank in 0..3 {
        program.start_rank(rank);
        for step in 0..10 {
            program.at(1).spend(if rank == 1 { extra } else { 0 }, Running).at(2).launch("a", 4000);
            let end = (step + 1) * (extra + 5010) - 5;
            let start = program.kernels.last().unwrap().end_ns.unwrap() / 1000;
            program.at(3).all_reduce(end - start).synchronize();
        }
    }
    program.summary().explanation
}

#[test]
fn the_path_crosses_to_the_rank_that_the_others_wait_for() {
    let explanation = job(5000);
    assert_eq!(
        parts(&explanation),
        [(PartKind::Host, 50), (PartKind::Kernel, 40), (PartKind::Communication, 10)]
    );
    let first = &explanation.advice[0];
    assert_eq!((&*first.code, first.source.as_ref().unwrap().line), ("straggler", Some(1)));
    assert!(
        first.message.contains("rank 1") && (first.saving.saving_share - 0.5).abs() < 0.01,
        "{first:?}"
    );
    assert!(explanation.advice.iter().all(|advice| advice.code != "host_work"));
}

#[test]
fn even_ranks_have_no_straggler() {
    assert!(job(0).advice.iter().all(|advice| advice.code == "communication"));
}

/// Three ranks run a kernel and then meet in a barrier. It takes 10 ms, but 30 ms on rank 1.
fn job_with_a_slow_gpu(synchronizes: bool) -> Summary {
    let mut program = Program::new();
    for rank in 0..3 {
        program.start_rank(rank);
        // After this set-up, the ranks' GPU work spans about the same time.
        program.upload(1 << 20, false, 100).pass(3_000_000);
        for step in 1..=20 {
            program.at(1).launch("a", if rank == 1 { 30_000 } else { 10_000 });
            if synchronizes {
                program.at(2).synchronize();
            }
            program.at(3).barrier(3_000_100 + step * if synchronizes { 30_100 } else { 100 });
        }
    }
    program.summary()
}

#[test]
fn no_advice_makes_a_job_faster_than_its_slowest_gpu() {
    let advice = job_with_a_slow_gpu(true).explanation.advice;
    assert!(advice.iter().map(|it| &it.code).eq(["straggler"]), "{advice:?}");
}

#[test]
fn the_slowest_gpu_sets_the_step_even_if_no_rank_waits_for_it() {
    let summary = job_with_a_slow_gpu(false);
    assert_eq!(summary.explanation.step.unwrap().median_ns, 30_000_000);
    let straggler = summary.job.unwrap().straggler.unwrap();
    assert_eq!((straggler.seat.rank, straggler.late_ns), (Some(1), 400_000_000));
    assert_eq!(straggler.kernel.unwrap().name, "a");
}

#[test]
fn a_rank_that_spins_in_a_kernel_does_not_hide_the_host_work_that_it_waits_for() {
    let mut program = Program::new();
    for (rank, host, kernel) in [(0, 8000, 2000), (1, 0, 10_000)] {
        program.start_rank(rank);
        for _ in 0..20 {
            program.at(1).spend(host, Running).at(2).launch("a", kernel).synchronize();
        }
    }
    assert_eq!(program.summary().explanation.advice[0].code, "host_work");
}

/// Each GPU has a thread that launches this many kernels of 100 µs, waits for them, and then meets
/// the other threads. The threads take different times to wake up, and to launch.
fn thread_for_each_gpu(kernels: [i64; 4], is_sampled: bool) -> Explanation {
    let (mut program, step_us) = (Program::new(), 100 * kernels.iter().max().unwrap() + 50);
    for (gpu, count) in (0..).zip(kernels) {
        (program.thread, program.now) = (gpu + 1, 0);
        for step in 1..=20 {
            program.on_gpu(gpu).pass((step + i64::from(gpu)) % 4 * 5);
            (0..count).for_each(|_| _ = program.at(1).launch("a", 100).pass(step % 3));
            let rest = step * step_us - program.at(2).wait("hipDeviceSynchronize", 5).now / 1000;
            _ = if is_sampled { program.at(3).spend(rest, Blocked) } else { program.pass(rest) };
        }
    }
    program.summary().explanation
}

#[test]
fn threads_that_meet_wait_for_the_one_with_the_busiest_gpu() {
    for (kernels, is_sampled) in
        [([10, 300, 10, 10], true), ([10, 10, 10, 300], false), ([80; 4], true)]
    {
        let explanation = thread_for_each_gpu(kernels, is_sampled);
        let step = explanation.step.as_ref().unwrap();
        assert!(step.repeats && (18..=20).contains(&step.count), "{step:?}");
        assert!(matches!(parts(&explanation)[..], [(PartKind::Kernel, 99..)]), "{explanation:?}");
        let advice = explanation
            .advice
            .iter()
            .map(|it| (&*it.code, (100.0 * it.saving.saving_share) as u32));
        let expected = kernels.contains(&300).then_some(("imbalance", 72));
        assert!(advice.eq(expected), "{explanation:?}");
    }
}

#[test]
fn a_thread_does_not_wait_for_another_that_runs_its_own_loop() {
    let mut program = Program::of_steps(|step| _ = step.launch("a", 2000).spend(8000, Blocked));
    (program.thread, program.now) = (2, 0);
    (0..1500).for_each(|_| _ = program.on(1).launch("b", 1000).synchronize());
    let assumptions = program.summary().explanation.critical_path.unwrap().assumptions;
    assert!(assumptions.iter().all(|it| !it.contains("resumes")), "{assumptions:?}");
}

#[test]
fn work_that_runs_only_once_or_twice_makes_no_steps() {
    let mut program = Program::new();
    program.call("hipEventRecord", CallKind::Other, 5).upload(1 << 20, true, 100);
    program.call("hipEventRecord", CallKind::Other, 5).upload(1 << 20, true, 100);
    program.call("hipEventRecord", CallKind::Other, 5).launch("a", 300);
    program.call("hipEventRecord", CallKind::Other, 5).launch("b", 300);
    assert!(!program.summary().explanation.step.unwrap().repeats);
}

#[test]
fn a_host_that_keeps_the_gpu_nearly_busy_is_not_called_the_bottleneck() {
    let bound = |kernel| {
        let mut program =
            Program::of_steps(|step| _ = step.at(1).spend(5000, Running).launch("a", kernel));
        program.summary().explanation.critical_path.unwrap().bound
    };
    assert_eq!(
        bound(4500),
        "The host sets the pace, but the GPU is idle for only 10% of the time."
    );
    assert!(bound(2000).contains("bound by host code"));
}

#[test]
fn a_copy_call_that_stages_its_data_is_not_launch_overhead() {
    let mut program = Program::of_steps(|step| {
        step.pass(8000).upload(1 << 20, true, 2000).calls.last_mut().unwrap().start_ns -= 8_000_000;
    });
    assert_eq!(
        parts(&program.summary().explanation),
        [(PartKind::Call, 80), (PartKind::Transfer, 20)]
    );
}

#[test]
fn a_single_stall_is_not_spread_over_all_steps() {
    let mut program = Program::new();
    for step in 0..21 {
        program.at(1).spend(if step == 12 { 900_000 } else { 0 }, Running);
        program.at(2).launch("a", 1000).synchronize();
    }
    let advice = program.summary().explanation.advice;
    assert!(advice[0].message.contains("900 ms over the 20 steps in op()"), "{advice:?}");
}

#[test]
fn the_steps_say_which_capture_they_are_from() {
    let mut program = Program::new();
    for steps in [30, 10] {
        let start_ns = program.now;
        (0..steps).for_each(|_| _ = program.launch("a", 990).synchronize());
        let (process, end_ns) = (program.lane.process, program.now);
        program.captures.push(wavetap_profile::Window { process, start_ns, end_ns });
        program.pass(70_000);
    }
    let capture = program.summary().explanation.step.unwrap().capture.unwrap();
    assert_eq!(
        (capture.number, capture.count, capture.other_ns),
        (1, 2, [100_000_000, 110_000_000])
    );
}

#[test]
fn a_thread_that_is_seen_running_waits_for_no_other() {
    let mut program =
        Program::of_steps(|step| _ = step.at(1).spend(4995, Running).launch("a", 100));
    (program.thread, program.now) = (2, 0);
    for step in 1..=200 {
        let time = step * 5000 - 50 - program.now / 1000;
        program.on(1).launch("b", time).synchronize().pass(40);
    }
    let assumptions = program.summary().explanation.critical_path.unwrap().assumptions;
    assert!(assumptions.iter().all(|it| !it.contains("resumes")), "{assumptions:?}");
}

#[test]
fn a_wait_of_no_length_does_not_hide_the_host_work_before_it() {
    let mut program = Program::of_steps(|step| {
        step.launch("a", 1000).pass(5000).call("hipStreamSynchronize", CallKind::Other, 0).pass(1);
    });
    assert_eq!(program.summary().explanation.advice[0].code, "host_work");
}

#[test]
fn one_long_kernel_of_another_thread_does_not_hide_the_steps() {
    let mut program = Program::new();
    (0..40).for_each(|_| _ = program.range("step", |it| _ = it.launch("a", 1000).synchronize()));
    (program.thread, program.now) = (2, 40_000_000);
    program.on_gpu(1).launch("long", 60_000).synchronize();
    assert_eq!(program.summary().explanation.step.unwrap().range.as_deref(), Some("step"));
}

#[test]
fn flop_utilisation_is_unknown_if_most_products_have_no_shapes() {
    let utilisation = |unknown_us| {
        let mut program = Program::of_steps(|step| {
            step.launch("gemm_a", 1000).by("aten::mm", "[[1024, 1024], [1024, 1024]]", "float");
            step.launch("gemm_b", unknown_us);
        });
        program.summary().explanation.step.unwrap().flop_utilisation
    };
    assert!(utilisation(100).is_some() && utilisation(5000).is_none());
}
