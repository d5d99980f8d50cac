//! The HIP source is compiled by the real hipRTC, and its plain kernels are run on the CPU.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use wavetap_virtual_node::Rocm;

use super::*;
use crate::benchmark::{FILL_FACTOR, THREADS, Work};
use crate::runtime::Compiler;

const SHAPE: Shape = Shape { processors: 2, l2_bytes: 1 << 20, free_bytes: 32 << 20 };

/// CPU stand-ins for the GPU builtins that the kernels use, for one thread.
const ON_THE_PROCESSOR: &str = r#"
extern "C" int printf(const char *, ...);
static unsigned thread, block, data[4 << 20] __attribute__((aligned(16))), results[1 << 20];
#define asm(...)
#define amdgpu_flat_work_group_size(...) used
#define amdgpu_waves_per_eu(...) used
#define __builtin_amdgcn_workitem_id_x() thread
#define __builtin_amdgcn_workgroup_id_x() block
static int __builtin_amdgcn_sdot4_(int a, int b, int sum, bool) {
  for (int shift = 0; shift < 32; shift += 8) sum += (signed char)(a >> shift) * (signed char)(b >> shift);
  return sum;
}
#define __builtin_amdgcn_sdot4 __builtin_amdgcn_sdot4_
"#;

#[test]
fn threads_give_their_answers() {
    // The test compiler is Clang, which also builds for the CPU.
    if Rocm::under_test().is_empty() {
        return;
    }
    let mut source = ON_THE_PROCESSOR.to_owned();
    let keep = |text: &str| {
        source += text;
        Ok(Vec::new())
    };
    let all = suite("gfx906", SHAPE, keep).unwrap();
    write!(
        source,
        "int main() {{ for (block = 0; block < 16384; block++) for (thread = 0; thread < 256; thread++)
           fill((Words *)data, results, 1, {FILL_FACTOR}u, 0);"
    )
    .unwrap();
    let mut expected = String::new();
    for benchmark in &all.benchmarks {
        let ([first, second], name, rounds) =
            (benchmark.arguments(), &benchmark.kernel.name, benchmark.rounds);
        for (block, thread) in [(0, 0), (benchmark.blocks - 1, THREADS - 3)] {
            write!(
                source,
                "block = {block}, thread = {thread}, {name}((Words *)data, results, {rounds}, {first}u, {second}u);
                 printf(\"{name} %u\\n\", RESULT);"
            )
            .unwrap();
            writeln!(expected, "{name} {}", benchmark.answers(block).nth(thread as usize).unwrap())
                .unwrap();
        }
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("main.cpp"), source + "}").unwrap();
    let mut compiler = Command::new("clang++-15");
    compiler.current_dir(&folder).args(["-std=c++17", "-w", "main.cpp", "-lm"]);
    assert!(compiler.status().unwrap().success());
    let printed = Command::new(folder.path().join("a.out")).output().unwrap().stdout;
    assert_eq!(String::from_utf8(printed).unwrap(), expected);
    assert!(all.benchmarks.iter().any(|it| it.roof == Roof::Hbm) && all.missing.is_empty());
}

#[test]
fn a_matrix_instruction_is_credited_with_the_size_in_its_name() {
    for (arch, lanes) in [
        ("gfx908", 64),
        ("gfx90a", 64),
        ("gfx942", 64),
        ("gfx950", 64),
        ("gfx1100", 32),
        ("gfx1201", 32),
    ] {
        let all = instructions::of(arch);
        let matrices: Vec<_> = all.iter().filter(|it| it.roof >= Roof::MatrixFp64).collect();
        assert!(matrices.len() >= 3, "{arch}");
        for instruction in matrices {
            let (definition, work) = (instruction.definition(), instruction.work());
            let size = definition.split('_').find(|word| word.matches('x').count() == 2).unwrap();
            let factor = |text: &str| {
                text.split(char::is_alphabetic).next().unwrap().parse::<u32>().unwrap()
            };
            let chains = 2;
            assert_eq!(
                work.values * work.depth * lanes,
                chains * size.split('x').map(factor).product::<u32>(),
                "{definition}"
            );
        }
    }
}

/// The CLI tests cover compiling for the virtual node's own GPUs.
#[test]
fn hiprtc_compiles_them_for_newer_gpus() {
    let Some(rocm) = Rocm::under_test().into_iter().find(|it| *it == Rocm::V6_3_3) else { return };
    let compiler = Compiler::beside(&rocm.library("amdhip64")).unwrap();
    for arch in ["gfx942", "gfx1100", "gfx1201"] {
        let all = suite(arch, SHAPE, |source| compiler.compile(source, Some(arch))).unwrap();
        for Benchmark { kernel, roof, work, .. } in &all.benchmarks {
            let descriptor = format!("{}.kd", kernel.name);
            assert!(kernel.image.windows(descriptor.len()).any(|it| it == descriptor.as_bytes()));
            assert_eq!(roof.is_bandwidth(), matches!(work, Work::Read(_)));
        }
    }
}
