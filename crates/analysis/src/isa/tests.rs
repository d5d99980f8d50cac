//! Matching waits to loads, finding loops and attributing cost to lines, on small listings.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavetap_profile::{GpuEntry, Instruction, Process, StallReason, TraceMethod};

use super::*;

/// Builds instructions of `size` bytes each from lines such as `s_branch 3` or `2x s_nop 0`.
fn listing(code: &[&str], size: u64) -> Vec<Instruction> {
    let row = |(line, place): (&&str, u64)| {
        let counted =
            line.split_once("x ").and_then(|(hits, text)| Some((hits.parse().ok()?, text)));
        let (hits, text) = counted.unwrap_or((1, line));
        Instruction {
            address: Some(size * place),
            text: Some(text.into()),
            hits: Some(hits),
            latency: Some(4 * hits),
            ..Instruction::default()
        }
    };
    code.iter().zip(0..).map(row).collect()
}

/// The result has its instructions in listing order.
fn analyse(arch: &str, instructions: Vec<Instruction>) -> Isa {
    let mut catalog = Catalog::default();
    let is_sampled = instructions.iter().any(|row| row.samples.is_some());
    let trace = InstructionTrace {
        gpu: catalog.add_gpu(GpuEntry::default()),
        process: catalog.add_process(Process::default()),
        arch: Some(arch.to_owned()).filter(|arch| !arch.is_empty()),
        method: if is_sampled { TraceMethod::PcSampling } else { TraceMethod::ThreadTrace },
        instructions,
        ..InstructionTrace::default()
    };
    catalog.traces.push(trace);
    let options = Options { read_sources: true, ..Options::default() };
    let mut isa = Isa::of(&catalog, &Filter::default(), &options);
    isa.instructions.sort_by_key(|row| row.position);
    isa
}

fn ties_of(isa: Isa) -> String {
    let waits = isa.instructions.iter().filter(|row| !row.waits_for.is_empty());
    waits.map(|row| format!("{}{:?}", row.position, row.waits_for)).collect::<Vec<_>>().join(" ")
}

fn ties(arch: &str, code: &[&str]) -> String {
    ties_of(analyse(arch, listing(code, 4)))
}

const LOAD: &str = "global_load_dword v0, v1, off";
const STORE: &str = "global_store_dword v0, v1, off";

#[test]
fn a_count_leaves_out_the_newest_and_what_has_been_waited_for() {
    let code = [LOAD, LOAD, LOAD, "s_waitcnt vmcnt(2)", LOAD, "s_waitcnt vmcnt(1)", "s_waitcnt 0"];
    assert_eq!(ties("gfx90a", &code), "3[0] 5[1, 2] 6[4]");
}

#[test]
fn stores_have_their_own_counter_from_gfx10_on() {
    let code = [LOAD, STORE, "s_waitcnt vmcnt(0)", "s_waitcnt_vscnt null, 0x0"];
    assert_eq!(ties("gfx908", &code[..3]), "2[0, 1]");
    assert_eq!(ties("gfx1030", &code), "2[0] 3[1]");
    assert_eq!(ties("", &code), "2[0] 3[1]");
    let atomics = ["global_atomic_add v0, v1, off", "global_atomic_add v2, v0, v1, off glc"];
    assert_eq!(ties("gfx1100", &[atomics[0], atomics[1], code[2], "s_endpgm"]), "2[1] 3[0]");
}

#[test]
fn only_a_wait_for_0_sees_scalar_and_flat_loads_finish() {
    let code = [
        "s_load_dword s0, s[0:1], 0x0",
        "flat_load_dword v0, v[0:1]",
        "ds_read_b32 v0, v1",
        "ds_read_b32 v2, v1",
        "s_waitcnt lgkmcnt(1)",
        "s_waitcnt vmcnt(0) & lgkmcnt(0)",
    ];
    assert_eq!(ties("gfx942", &code), "4[2] 5[0, 1, 3]");
}

#[test]
fn gfx12_has_a_counter_for_each() {
    let code = [
        "s_load_b32 s0, s[0:1], 0x0",
        "ds_load_b32 v0, v1",
        "global_load_b32 v0, v1, s[0:1]",
        "global_load_b32 v2, v1, s[0:1]",
        "global_store_b32 v0, v1, s[0:1]",
        "image_sample v0, v0, s[0:7], s[0:3]",
        "export mrt0 v0, v0, v0, v0",
        "s_wait_loadcnt_dscnt 0x100",
        "s_wait_kmcnt 0x0",
        "s_wait_samplecnt 0x0",
        "s_wait_storecnt 0x0",
        "s_wait_expcnt 0x0",
    ];
    assert_eq!(ties("", &code), "7[1, 2] 8[0] 9[5] 10[4] 11[6]");
}

#[test]
fn a_prefetch_is_tied_across_the_back_edge() {
    let looped = format!("8x {LOAD}");
    let code = [LOAD, "8x s_waitcnt vmcnt(0)", &looped, "8x s_cbranch_scc1 65533", "s_endpgm"];
    let isa = analyse("gfx90a", listing(&code, 4));
    let [found] = &isa.loops[..] else { panic!("{:?}", isa.loops) };
    assert_eq!((found.first, found.last, found.iterations, found.cost), (1, 3, Some(8), 96));
    assert_eq!(ties_of(isa), "1[0, 2]");
}

#[test]
fn paths_that_no_wave_took_tie_nothing() {
    let unused = format!("0x {LOAD}");
    assert_eq!(ties("gfx90a", &["s_cbranch_execz 1", &unused, "s_waitcnt vmcnt(0)"]), "");
    // The branch is never taken, so the first wait always comes between.
    let code = [LOAD, "s_cbranch_execz 1", "s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(0)"];
    assert_eq!(ties("gfx90a", &code), "2[0]");
}

#[test]
fn loops_nest_and_a_jump_back_from_a_rare_path_is_none() {
    let code = [
        "s_mov_b32 s0, 0",
        "2x v_mov_b32 v0, 0",
        "6x v_add_f32 v0, v0, v0",
        "6x s_cbranch_scc1 65534",
        "2x s_cbranch_scc1 65532",
        "s_branch 1",
        "s_endpgm",
        "s_branch 65534",
    ];
    let isa = analyse("gfx90a", listing(&code, 4));
    let loops: Vec<_> = isa.loops.iter().map(|it| (it.first, it.last, it.depth)).collect();
    assert_eq!(loops, [(1, 4, 1), (2, 3, 2)]);
}

#[test]
fn a_scoreboard_stall_is_tied_to_the_load_that_fills_its_register() {
    let code = [
        "LDG.E.128 R4, desc[UR4][R2.64]",
        "LDG.E R8, desc[UR4][R2.64+0x10]",
        "LDS R9, [R0]",
        "FADD R0, R7, R9",
        "FADD R0, R0, R8",
        "@P0 LDG.E R8, desc[UR4][R2.64]",
        "@!P1 BRA 0x40",
        "EXIT",
    ];
    let mut rows = listing(&code, 16);
    for row in &mut rows {
        (row.latency, row.samples) = (None, Some(10));
        row.stall_reasons = vec![StallReason { reason: "long_scoreboard".into(), samples: 6 }];
    }
    rows[5].stall_reasons.clear();
    let isa = analyse("sm_90", rows);
    assert_eq!((isa.loops[0].first, isa.loops[0].last), (4, 6));
    assert_eq!(isa.instructions[0].waited_cost, Some(6));
    assert_eq!(ties_of(isa), "3[0] 4[1, 5]");
}

#[test]
fn a_line_has_the_cost_of_the_toolchain_code_in_it_and_only_source_files_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let [source, key, link] = ["k.hip", "id_rsa", "link.h"].map(|name| folder.path().join(name));
    std::fs::write(&source, "  __syncthreads();\n  helper();\n").unwrap();
    std::fs::write(&key, "secret\n").unwrap();
    std::os::unix::fs::symlink(&key, &link).unwrap();
    let mut rows = listing(&["3x s_barrier", "2x s_nop 0", "s_nop 0"], 4);
    let files = ["/opt/rocm/include/hip/sync.h".as_ref(), key.as_path(), link.as_path()];
    for (row, file) in rows.iter_mut().zip(files) {
        (row.source_file, row.source_line) = (file.to_str().map(Into::into), Some(1));
    }
    rows[0].inlined_at = Some(format!("{0}:1\n{0}:2", source.display()).into());
    let isa = analyse("gfx90a", rows);
    let lines: Vec<_> =
        isa.lines.iter().map(|it| (it.text.as_deref(), it.cost, it.inclusive_cost)).collect();
    let expected = [
        (Some("__syncthreads();"), 12, 12),
        (None, 8, 8),
        (None, 4, 4),
        (Some("helper();"), 0, 12),
    ];
    assert_eq!(lines, expected);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    /// Compares with a forward simulation of the queue of outstanding loads.
    #[test]
    fn straight_code_is_tied_as_the_counter_runs(counts in prop::collection::vec(prop::option::of(0..4_usize), 1..30)) {
        let text = |count: &Option<usize>| count.map_or(LOAD.into(), |it| format!("s_waitcnt vmcnt({it})"));
        let code: Vec<String> = counts.iter().map(text).collect();
        let isa = analyse("gfx908", listing(&code.iter().map(|it| &**it).collect::<Vec<_>>(), 4));
        let mut unfinished = Vec::new();
        for (at, count) in counts.into_iter().enumerate() {
            let Some(count) = count else { unfinished.push(at); continue };
            let done: Vec<_> = unfinished.drain(..unfinished.len().saturating_sub(count)).collect();
            prop_assert_eq!(&isa.instructions[at].waits_for, &done);
        }
    }

    #[test]
    fn the_causes_of_any_code_add_up_to_its_cost(
        rows in prop::collection::vec((any::<u64>(), 0xbf80_u64..0xbfd0, any::<bool>(), 0..3_u64, 0..9_u64), 1..40),
        arch in prop::sample::select(vec!["gfx9", "gfx10", "gfx11", "gfx12"]),
    ) {
        let row = |((noise, control, is_control, hits, idle), place): ((u64, u64, bool, u64, u64), u64)| Instruction {
            address: Some(4 * place),
            encoding: Some(if is_control { control << 16 | (noise % 16).wrapping_sub(8) & 0xffff } else { noise }),
            hits: Some(hits),
            latency: Some(4 * hits),
            idle: Some(idle),
            ..Instruction::default()
        };
        let isa = analyse(arch, rows.into_iter().zip(0..).map(row).collect());
        let dispatch = &isa.dispatches[0];
        prop_assert_eq!(dispatch.causes.iter().map(|it| it.cost).sum::<u64>(), dispatch.cost);
        prop_assert!(isa.loops.iter().all(|it| it.cost <= dispatch.cost));
    }
}

#[test]
fn costs_add_up_by_opcode_and_a_full_queue_is_blamed_on_the_instruction_that_meets_it() {
    let code = ["@P0 I2F.F64 R2, R4", "I2F.F64 R6, R5", "LDG.E R4, [R8.64]", "EXIT"];
    let mut rows = listing(&code, 16);
    for (row, (reason, samples)) in rows.iter_mut().zip([
        ("tex_throttle", 40),
        ("tex_throttle", 30),
        ("mio_throttle", 30),
        ("drain", 0),
    ]) {
        (row.samples, row.stall_reasons) =
            (Some(samples), vec![StallReason { reason: reason.into(), samples }]);
    }
    let isa = analyse("sm_86", rows);
    let opcodes = isa.opcodes.iter().map(|it| (&*it.opcode, it.instructions, it.cost));
    assert!(opcodes.eq([("I2F.F64", 2, 70), ("LDG.E", 1, 30), ("EXIT", 1, 0)]));
    assert!(
        isa.dispatches[0].causes.iter().map(|it| it.cause).eq([Cause::Vector, Cause::MemoryIssue])
    );
}
