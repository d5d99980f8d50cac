//! Thread traces, through to `wavetap isa`.

use std::fs;
use std::path::Path;

use serde_json::json;
use wavetap_virtual_node::shared_data;

use super::*;

/// The address, hits, latency, stall and idle time of each instruction that ran.
pub fn costs(isa: &Value) -> Vec<[i64; 5]> {
    let cost = |it: &Value| {
        ["address", "hits", "latency", "stall", "idle"].map(|key| it[key].as_i64().unwrap_or(0))
    };
    let all = isa["instructions"].as_array().unwrap().iter().map(cost);
    let mut all: Vec<_> = all.filter(|[_, hits, ..]| *hits > 0).collect();
    all.sort_unstable();
    all
}

/// The same, as `wavetap isa` finds them in the files that rocprofv3 left.
pub fn costs_in_files(case: &Path) -> Vec<[i64; 5]> {
    let files = fs::read_dir(case).unwrap().map(|entry| entry.unwrap().path());
    let streams = files.filter(|path| path.extension().is_some_and(|it| it == "att"));
    let output =
        std::process::Command::new(*WAVETAP).args(["isa", "--json"]).args(streams).output();
    costs(&serde_json::from_slice(&output.unwrap().stdout).unwrap())
}

#[test]
fn the_first_launch_of_each_chosen_kernel_is_traced_on_its_gpu() {
    let Some(program) = launches() else { return };
    let node = two_gpus();
    // Only the first virtual GPU can read its code: ROCr gives the others theirs with a kernel.
    let recording = with_tracer(&node, "--instructions --kernel moves")
        .env("HIP_VISIBLE_DEVICES", "1,0")
        .program(program, &words("first=16 gpu=1 moves=24 moves=80"))
        .run();

    assert!(recording.problems().is_empty());
    let isa = recording.analysis("isa");
    let [traced] = &isa["dispatches"].as_array().unwrap()[..] else { panic!("{isa:#}") };
    assert_eq!(json!([traced["kernel"], traced["dispatch"]]), json!(["moves()", 2]));
    assert_eq!(entry(&isa["gpus"], "gpu", traced["gpu"].clone())["pci"], node.gpus()[0].pci);
    // Every eighth workgroup is on the traced unit, and runs the kernel's three moves.
    assert_eq!(costs(&isa).iter().map(|[_, hits, ..]| *hits).collect::<Vec<_>>(), [3, 3, 3]);
}

#[test]
fn a_kernel_that_missed_the_traced_unit_is_told_the_flag_that_finds_it() {
    let Some(program) = launches() else { return };
    let missed = with_tracer(&two_gpus(), "--instructions").program(&program, &["moves=1"]).run();
    let advice = "--trace-cu 0 --trace-engines 0x1";
    missed.assert_finding("no_waves_traced", &["compute unit 1", advice]);
    assert!(String::from_utf8_lossy(&missed.output.stderr).contains(advice));

    let options = format!("--instructions {advice}");
    let found = with_tracer(&two_gpus(), &options).program(&program, &["moves=1"]).run();
    assert_eq!((found.problems(), costs(&found.analysis("isa")).len()), (vec![], 3));
}

#[test]
fn counters_and_instructions_make_one_profile() {
    let Some(program) = launches() else { return };
    let node = two_gpus();
    let recording = with_tracer(&node, "--instructions --counters SQ_WAVES")
        .program(program, &words("moves=8 moves=9"))
        .run();

    assert_eq!((recording.problems(), recording.kernels()), (vec![], vec![("moves()", 2)]));
    let measured = recording.measured();
    assert_eq!(measured.values("SQ_WAVES"), [8, 9].map(|size| waves(&node.gpus()[0], size)));
    assert_eq!(measured.catalog.traces.len(), 1);
}

#[test]
fn a_real_stream_of_an_mi350_gives_what_its_files_give() {
    let Some(case) = shared_data("data/thread-traces/gfx950_rocprofv3_mul") else { return };
    let Some(program) = launches_for(Arch::Gfx950) else { return };
    let node = Node::with_gpus([Arch::Gfx950]);
    let stream = fs::read(case.join("382_26423_shader_engine_0_2.att")).unwrap();
    node.play_back(&node.gpus()[0], 0, &stream);
    let load = format!("load={}", case.join("382_gfx950_code_object_id_3.out").display());
    let call = "call=_ZN2at6native29vectorized_elementwise_kernelILi8ENS0_13BUnaryFunctorIN3c108\
                BFloat16ES4_S4_NS0_15binary_internal10MulFunctorIfEEEESt5arrayIPcLm2EEEEviT0_T1_";
    // The stream calls its code the third object.
    let recording =
        with_tracer(&node, "--instructions").program(program, &[&load, &load, &load, call]).run();

    assert!(recording.problems().is_empty());
    let costs = costs(&recording.analysis("isa"));
    assert_eq!(costs[0], [897_024, 484, 13_712, 11_776, 32_992], "as rocprofv3 wrote it");
    assert_eq!(costs, costs_in_files(&case));
}

#[test]
fn real_streams_of_rdna_are_kept_whole_for_each_engine() {
    let Some(case) = shared_data("data/thread-traces/gfx1100_tg_gemm32") else { return };
    let Some(program) = launches_for(Arch::Gfx1100) else { return };
    let node = Node::with_gpus([Arch::Gfx1100]);
    let files = fs::read_dir(case).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        files.filter(|it| it.extension().is_some_and(|it| it == "att")).collect();
    files.sort();
    let played = [(0, &files[0]), (2, &files[1])].map(|(at, file)| (at, fs::read(file).unwrap()));
    played.iter().for_each(|(engine, stream)| node.play_back(&node.gpus()[0], *engine, stream));
    let options = "--instructions --trace-engines 0x5";
    let recording = with_tracer(&node, options).program(program, &["first=1"]).run();

    let traces = recording.measured().catalog.traces;
    let kept = traces[0].streams.iter().map(|it| (it.shader_engine, it.content.read().unwrap()));
    assert!(kept.eq(played));
}
