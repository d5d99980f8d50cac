//! The PTX is assembled by `ptxas`, and run a thread at a time by a small interpreter.

mod interpreter;

use std::fs;
use std::process::Command;

use wavetap_virtual_node::test_tool;

use self::interpreter::Thread;
use super::*;
use crate::benchmark::{FILL_FACTOR, THREADS, Work};

const ARCHS: [&str; 8] = ["sm_61", "sm_70", "sm_75", "sm_80", "sm_89", "sm_90", "sm_100", "sm_120"];
const SHAPE: Shape = Shape { processors: 132, l2_bytes: 50 << 20, free_bytes: 70 << 30 };

fn text(kernel: &Kernel) -> &str {
    str::from_utf8(&kernel.image).unwrap().strip_suffix('\0').unwrap()
}

#[test]
fn threads_give_their_answers_and_do_the_work_that_is_credited() {
    let mut seen = std::collections::HashSet::new();
    let all = ARCHS.into_iter().flat_map(|arch| suite(arch, SHAPE).unwrap().benchmarks);
    for benchmark in all.filter(|it| seen.insert((it.kernel.image.clone(), it.roof, it.blocks))) {
        let benchmark = Benchmark { rounds: benchmark.rounds.min(12), ..benchmark };
        for (block, thread) in [(0, 0), (benchmark.blocks - 1, THREADS - 3)] {
            let ran = Thread::run(
                text(&benchmark.kernel),
                block,
                thread,
                benchmark.rounds,
                benchmark.arguments(),
            );
            let (name, answer) =
                (&benchmark.kernel.name, benchmark.answers(block).nth(thread as usize));
            let place = Thread::RESULTS + 4 * u64::from(block * THREADS + thread);
            assert_eq!(ran.stored, Some((place, answer.unwrap())), "{name}");
            let done = match benchmark.work {
                Work::Read(_) => ran.bytes_in_loop,
                Work::Arithmetic(_) => ran.operations_in_loop,
            };
            let threads = f64::from(benchmark.blocks * THREADS);
            assert_eq!(done as f64 * threads, benchmark.amount(), "{name}");
            assert!(ran.bytes_reached <= benchmark.data_bytes(), "{name}");
        }
    }
    let fill =
        Thread::run(text(&suite("sm_90", SHAPE).unwrap().fill), 2, 5, 1, [FILL_FACTOR.into(), 0]);
    assert_eq!(fill.stored, Some((Thread::DATA + 4 * 517, FILL_FACTOR.wrapping_mul(517))));
}

/// The instructions between the loop's label and the branch back to it.
fn loop_of(sass: &str) -> Vec<&str> {
    let opcode = |line| str::split_whitespace(line).skip(1).find(|word| !word.starts_with('@'));
    let own_loop = |part| {
        let (number, rest) = str::split_once(part, ":\n")?;
        Some(rest.split_once(&format!("(.L_x_{number})"))?.0)
    };
    let body = sass.split("\n.L_x_").skip(1).find_map(own_loop).expect(sass);
    body.lines().filter(|line| line.trim_start().starts_with("/*")).filter_map(opcode).collect()
}

#[test]
fn the_assembler_takes_every_kernel_and_keeps_its_loop_whole() {
    let Some(tools) = test_tool("cuda-tools-12.9/bin") else { return };
    let folder = tempfile::tempdir().unwrap();
    let run = |program: &str, arguments: &[&str]| {
        let output = Command::new(tools.join(program))
            .current_dir(&folder)
            .args(arguments)
            .output()
            .unwrap();
        // A warning would mean register spills, or matrix instructions that cannot overlap.
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{arguments:?}");
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    let mut seen = std::collections::HashSet::new();
    for arch in ["sm_90", "sm_89", "sm_75", "sm_70", "sm_120"] {
        let all = suite(arch, SHAPE).unwrap();
        let is_new =
            |it: &&Benchmark| seen.insert(it.kernel.image.clone()) || it.roof == Roof::Fp32;
        for benchmark in all.benchmarks.iter().filter(is_new) {
            fs::write(folder.path().join("k.ptx"), text(&benchmark.kernel)).unwrap();
            let target = if arch == "sm_90" { "sm_90a" } else { arch };
            run("ptxas", &["--warn-on-spills", "-arch", target, "k.ptx", "-o", "k.cubin"]);
            let (opcode, count) = match (benchmark.roof, benchmark.work) {
                (Roof::Lds, _) => ("LDS.128", 8),
                (_, Work::Read(_)) => ("LDG.E.128", 8),
                (Roof::Fp32, Work::Arithmetic(work)) => ("FFMA", work.values * work.steps),
                (Roof::Fp64, Work::Arithmetic(work)) => ("DFMA", work.values * work.steps),
                _ => continue,
            };
            let sass = run("nvdisasm", &["--print-code", "k.cubin"]);
            let body = loop_of(&sass);
            let wanted = body.iter().filter(|it| it.starts_with(opcode)).count();
            assert_eq!(wanted, count as usize, "{arch} {opcode}");
            assert!(count == 8 || body.len() * 98 < wanted * 100, "{arch}: {body:?}");
        }
    }
}

#[test]
fn what_cannot_be_measured_has_a_reason() {
    let blackwell = suite("sm_100", SHAPE).unwrap();
    assert!(blackwell.missing.contains_key(&Roof::MatrixFp16));
    assert!(blackwell.benchmarks.iter().all(|it| !blackwell.missing.contains_key(&it.roof)));
    assert!(matches!(suite("sm_52", SHAPE), Err(Error::Unsupported(_))));
}
