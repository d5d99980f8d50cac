use wavetap_profile::*;
use wavetap_query::Filter;

use super::{Diff, Run, RunFold, Verdict};
use crate::fixture::Program;

/// A run with these kernels: the name, the rank, the size of the grid and the durations.
fn run(kernels: &[(&str, u32, u64, &[i64])]) -> Run {
    let mut fold = RunFold::default();
    let mut builder = Builder::new(Catalog::default(), &mut fold);
    for &(name, rank, size, durations) in kernels {
        let key = rank.to_string();
        let gpu = builder.catalog.add_gpu(GpuEntry { key: key.clone(), ..GpuEntry::default() });
        let process =
            builder.catalog.add_process(Process { key, rank: Some(rank), ..Process::default() });
        let kernel = builder.catalog.names.intern(name);
        // The order of events is not guaranteed.
        for (nth, duration) in durations.iter().enumerate().rev() {
            builder.add_dispatch(Dispatch {
                lane: Lane { gpu, process, ..Lane::default() },
                kernel,
                start_ns: Some(nth as i64),
                end_ns: Some(nth as i64 + duration),
                grid: [Some(size), None, None],
                collective: name.starts_with("nccl").then_some(Operation::AllReduce),
                ..Dispatch::default()
            });
        }
    }
    let catalog = builder.finish().unwrap();
    fold.finish(&catalog, &Filter::default())
}

fn verdict(old: &[&[i64]], new: &[&[i64]]) -> Verdict {
    let runs =
        |side: &[&[i64]]| Vec::from_iter(side.iter().map(|times| run(&[("k", 0, 1, times)])));
    Diff::new(&runs(old), &runs(new)).kernels[0].change.verdict
}

#[test]
fn a_change_must_stand_out_of_the_spread() {
    assert_eq!(verdict(&[&[99, 100, 101]], &[&[109, 110, 111]]), Verdict::Slower);
    assert_eq!(verdict(&[&[70, 100, 130]], &[&[80, 110, 140]]), Verdict::Same);
    assert_eq!(verdict(&[&[1000; 9]], &[&[1010; 9]]), Verdict::Same);
    assert_eq!(verdict(&[&[100]], &[&[108]]), Verdict::Same);
    assert_eq!(verdict(&[&[100]], &[&[50]]), Verdict::Faster);
    assert_eq!(verdict(&[&[100; 2]], &[&[100; 4]]), Verdict::MoreOften);
}

#[test]
fn more_runs_show_a_spread_that_one_does_not() {
    assert_eq!(verdict(&[&[100; 9]], &[&[110; 9]]), Verdict::Slower);
    assert_eq!(verdict(&[&[100; 9], &[112; 9], &[92; 9]], &[&[110; 9]]), Verdict::Same);
}

#[test]
fn launches_of_other_sizes_are_no_spread() {
    let with = |small: i64| run(&[("k", 0, 1, &[small; 4]), ("k", 0, 50, &[50 * small; 4])]);
    assert_eq!(Diff::new(&[with(100)], &[with(110)]).kernels[0].change.verdict, Verdict::Slower);
}

#[test]
fn differences_that_both_runs_repeat_are_no_spread() {
    let old = [800, 810, 790, 8000, 805, 3000, 795, 800];
    let new = [885, 880, 875, 8810, 880, 3290, 880, 875];
    assert_eq!(verdict(&[&old], &[&new]), Verdict::Slower);
    let total = Diff::new(&[run(&[("k", 0, 1, &old)])], &[run(&[("k", 0, 1, &new)])]).total;
    assert_eq!(total.change.spread, Some(0.02));

    let mut elsewhere = new;
    elsewhere.reverse();
    assert_eq!(verdict(&[&old], &[&elsewhere]), Verdict::Same);
    let mut once = old;
    once[0] = 2400;
    assert_eq!(verdict(&[&old], &[&once]), Verdict::Slower);
    assert_eq!(verdict(&[&old], &[&new[1..]]), Verdict::LessOften);
}

#[test]
fn the_ranks_of_a_job_show_a_pattern_together() {
    let job = |times: &[i64]| run(&Vec::from_iter((0..4).map(|rank| ("nccl", rank, 1, times))));
    let diff = Diff::new(&[job(&[100, 9000, 700])], &[job(&[205, 18100, 1390])]);
    assert_eq!(diff.total.change.verdict, Verdict::Slower);
}

#[test]
fn chance_is_seldom_taken_for_a_change() {
    use proptest::prelude::{Strategy, prop};
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let (mixed, mut warm_up) = ([1, 9, 1, 1, 3, 1, 1, 9, 1, 1, 3, 1], [1; 12]);
    warm_up[0] = 1000;
    for pattern in [[1; 12], mixed, warm_up] {
        let mut draw = || {
            let noise = prop::array::uniform12(0..300_i64).new_tree(&mut runner).unwrap().current();
            Vec::from_iter(pattern.iter().zip(noise).map(|(it, noise)| it * (1000 + noise)))
        };
        let alarms = (0..500).filter(|_| verdict(&[&draw()], &[&draw()]) != Verdict::Same).count();
        assert!(alarms <= 10, "{alarms} of 500");
    }
}

#[test]
fn the_kernel_of_one_slow_rank_comes_before_the_collective_that_waits_for_it() {
    let job = |slow: i64| {
        let times: Vec<_> = (0..8)
            .map(
                |rank| if rank == 3 { [[slow; 5], [100; 5]] } else { [[1000; 5], [slow - 900; 5]] },
            )
            .collect();
        let of_rank = |rank: usize| {
            [
                ("gemm", rank as u32, 1, &times[rank][0][..]),
                ("nccl", rank as u32, 1, &times[rank][1][..]),
            ]
        };
        run(&(0..8).flat_map(of_rank).collect::<Vec<_>>())
    };
    let diff = Diff::new(&[job(1000)], &[job(1100)]);
    let (gemm, outlier) = (&diff.kernels[0], diff.kernels[0].outlier.as_ref().unwrap());
    assert_eq!(
        (&*gemm.name, gemm.change.verdict, gemm.delta_ns),
        ("gemm", Verdict::Slower, Some(500))
    );
    assert_eq!(outlier.rank, Some(3));
    let failing = |limit| {
        Vec::from_iter(diff.gate(limit, &[]).unwrap().slower.into_iter().map(|(name, _)| name))
    };
    assert_eq!(
        failing(0.05),
        [super::Slowed::Kernel("gemm"), super::Slowed::Kernel("nccl"), super::Slowed::Kernels]
    );
    assert_eq!(failing(0.9), []);
}

#[test]
fn kernels_of_one_side_are_listed_and_compare_nothing() {
    let diff = Diff::new(&[run(&[("a", 0, 1, &[5])])], &[run(&[("b", 0, 1, &[9])])]);
    let verdicts: Vec<_> = diff.kernels.iter().map(|it| (it.change.verdict, it.delta_ns)).collect();
    assert_eq!(verdicts, [(Verdict::Added, Some(9)), (Verdict::Removed, Some(-5))]);
    assert!(diff.gate(0.0, &[]).is_none() && diff.findings[0].code == "nothing_compared");
}

#[test]
fn a_regression_does_not_widen_its_own_tolerance() {
    let steady = [1000; 100];
    let varied: Vec<i64> =
        (0..100).map(|nth| [1000, 1010, 30_000, 990][nth % 4] + nth as i64).collect();
    for old in [&steady[..], &varied] {
        let whole: i64 = old.iter().sum();
        for (stalls, growth) in
            [1, 4, 8, 20, 60].into_iter().flat_map(|it| [(it, 0.1), (it, 670.0)])
        {
            let mut new = old.to_vec();
            (0..stalls).for_each(|nth| {
                new[nth * 100 / stalls] += (growth * whole as f64) as i64 / stalls as i64
            });
            assert_eq!(verdict(&[old], &[&new]), Verdict::Slower, "{stalls} stalls, {growth}");
            assert_eq!(verdict(&[&new], &[old]), Verdict::Faster, "{stalls} stalls, {growth}");
        }
    }
    // One of three runs stalls.
    assert_eq!(verdict(&[&steady], &[&steady, &[90_000; 100], &steady]), Verdict::Slower);
    // One launch is most of the time, and the new run has one more.
    let old = [&[100; 50][..], &[20_000]].concat();
    assert_eq!(verdict(&[&old], &[&[&[200; 50][..], &[40_000, 200]].concat()]), Verdict::Slower);
}

#[test]
fn work_is_missing_unless_it_is_little_or_was_replaced() {
    let old =
        [("gemm", 0, 1, &[1000; 20][..]), ("norm", 0, 1, &[100; 20]), ("fill", 0, 1, &[20; 20])];
    let lacks_work = |new: &[(&str, u32, u64, &[i64])]| {
        Diff::new(&[run(&old)], &[run(new)]).flaws.iter().any(|it| it.code == "work_missing")
    };
    assert!(lacks_work(&old[1..]));
    assert!(lacks_work(&[old[1], old[2], ("report_error", 0, 1, &[50])]));
    assert!(lacks_work(&old.map(|(name, rank, size, times)| (name, rank, size, &times[..16]))));
    assert!(lacks_work(&[("gemm", 0, 1, &[0; 20]), old[1], old[2]]));
    assert!(!lacks_work(&old) && !lacks_work(&old[..2]));
    assert!(!lacks_work(&[("fused", 0, 1, &[400; 20]), old[2]]));
    assert!(!lacks_work(&[("gemm", 0, 1, &[10; 20]), old[1], old[2]]));
}

#[test]
fn a_broken_run_is_flawed_and_a_loss_that_both_sides_have_is_not() {
    let with = |finding: Option<(Severity, &str)>, exit_code| {
        let mut catalog = Catalog::default();
        catalog.findings.extend(finding.map(|(severity, code)| Finding::new(severity, code, "")));
        catalog.runs.push(wavetap_profile::Run { exit_code, ..Default::default() });
        [RunFold::default().finish(&catalog, &Filter::default())]
    };
    let codes = |old: &[Run], new: &[Run]| {
        Vec::from_iter(Diff::new(old, new).flaws.into_iter().map(|it| it.code))
    };
    let healthy = with(None, Some(0));
    for (severity, code, may_be_usual) in [
        (Severity::Error, "damaged", false),
        (Severity::Error, "launch_refused", false),
        (Severity::Warning, "cut_short", false),
        (Severity::Warning, "records_dropped", true),
        (Severity::Warning, "unfinished", true),
    ] {
        let flawed = with(Some((severity, code)), Some(0));
        assert_eq!(codes(&healthy, &flawed), [code]);
        assert_eq!(codes(&flawed, &flawed).is_empty(), may_be_usual);
        assert!(codes(&flawed, &healthy).is_empty());
    }
    assert!(codes(&healthy, &with(Some((Severity::Warning, "throttled")), None)).is_empty());
    assert_eq!(codes(&healthy, &with(None, Some(1))), ["program_failed"]);
    assert_eq!(codes(&with(None, Some(3)), &with(None, Some(1))), ["program_failed"]);
}

/// Compares two programs that each run `step` 200 times. It is told whether it is the new one.
fn of_programs(step: impl Fn(&mut Program, bool)) -> Diff {
    let [old, new] = [false, true].map(|is_new| {
        let (mut program, mut fold) =
            (Program::of_steps(|it| step(it, is_new)), RunFold::default());
        let filter = program.feed(&mut fold);
        [fold.finish(&program.catalog, &filter)]
    });
    Diff::new(&old, &new)
}

#[test]
fn steps_are_compared_in_the_longer_unit() {
    // Without the wait, each launch looks like a step.
    let diff = of_programs(|step, is_new| {
        (0..4).for_each(|_| _ = step.launch("a", 1000));
        if is_new {
            step.synchronize().pass(5990);
        }
    });
    let step = diff.step.unwrap();
    assert_eq!([step.old, step.new].map(|it| it.step_ns / 1000), [4000, 10_000]);
}

#[test]
fn as_many_steps_are_one_unit_however_their_launches_change() {
    let diff = of_programs(|step, is_new| {
        (0..if is_new { 2 } else { 20 }).for_each(|_| _ = step.launch("a", 1000));
        step.synchronize();
    });
    assert_eq!(diff.step.unwrap().change.verdict, Verdict::Faster);
}

#[test]
fn steps_that_cannot_be_compared_are_noted() {
    let diff = of_programs(|step, is_new| {
        if !is_new || step.kernels.is_empty() {
            step.launch("a", 1000).synchronize();
        }
    });
    assert!(diff.step.is_none() && diff.findings.iter().any(|it| it.code == "steps_not_compared"));
}
