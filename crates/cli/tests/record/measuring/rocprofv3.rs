//! Measuring through rocprofv3, with a stand-in that replays what the real one wrote.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use wavetap_virtual_node::shared_data;

use super::instructions::{costs, costs_in_files};
use super::*;
use crate::rocprof_habits::with_stand_in;

/// The arguments of each run.
fn runs(recording: &Recording) -> Vec<String> {
    let text = fs::read_to_string(recording.folder.path().join("rocprofv3-arguments"));
    text.unwrap_or_default().lines().map(str::to_owned).collect()
}

/// What rocprofv3 would write of kernels on the node, each with a GPU and counters. Every counter
/// has the value 10 times the number of its dispatch.
fn output(node: &Node, kernels: &[(&str, usize, &str)]) -> TempDir {
    let mut agents = String::from(
        "Node_Id,Logical_Node_Id,Agent_Type,Cpu_Cores_Count,Simd_Count,Location_Id,Domain,Name\n0,0,CPU,8,0,0,0,x\n",
    );
    for Gpu { kfd_node, pci, arch, .. } in node.gpus() {
        let location = u32::from_str_radix(&pci[5..7], 16).unwrap() << 8;
        agents += &format!("{kfd_node},{kfd_node},GPU,0,416,{location},0,{}\n", arch.name());
    }
    let columns =
        "Agent_Id,Queue_Id,Kernel_Name,Dispatch_Id,Correlation_Id,Start_Timestamp,End_Timestamp";
    let mut trace = format!("Kind,Kernel_Id,{columns}\n");
    let mut counters = format!("Counter_Name,Counter_Value,Process_Id,{columns}\n");
    for ((name, gpu, counted), number) in kernels.iter().zip(1..) {
        let agent = node.gpus()[*gpu].kfd_node;
        let cells = format!("Agent {agent},1,{name},{number},{number},{number}000,{number}250");
        trace += &format!("KERNEL_DISPATCH,1,{cells}\n");
        for counter in counted.split_terminator(',') {
            counters += &format!("{counter},{number}0,7,{cells}\n");
        }
    }
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in
        [("agent_info", agents), ("kernel_trace", trace), ("counter_collection", counters)]
    {
        fs::write(folder.path().join(format!("7_{name}.csv")), text).unwrap();
    }
    folder
}

fn replaying(node: &Node, output: impl AsRef<Path>, options: &str) -> Recording {
    let recorder = with_stand_in(node).env("REPLAY", output.as_ref());
    recorder
        .env("ROCPROF_ATT_LIBRARY_PATH", "decoder")
        .with_recent_llvm()
        .options(&words(options))
        .program("true", &[])
        .run()
}

#[test]
fn an_installed_rocprofv3_is_given_the_passes_and_the_filters() {
    let node = Node::with_gpus([Arch::Gfx90a]);
    let kernels =
        [("gemm", 0, ""), ("ncclKernel_gemm", 0, ""), ("gemm", 0, TWO_PASSES), ("copy", 0, "")];
    let options = format!("--counters {TWO_PASSES} --kernel gemm --launch 2-3");
    let recording = replaying(&node, output(&node, &kernels), &options);

    let [timeline, passes @ ..] = &runs(&recording)[..] else { panic!() };
    assert!(timeline.contains("--hip-runtime-trace") && !timeline.contains("--pmc"));
    assert_eq!(passes.len(), 2);
    for option in ["--kernel-include-regex=gemm", "(nccl|", "--kernel-iteration-range [2-3]"] {
        assert!(passes.iter().all(|pass| pass.contains(option)), "{option} in {passes:?}");
    }
    recording.assert_finding("collectives_skipped", &["ncclKernel_gemm", "can deadlock"]);
    assert_eq!(
        (recording.problems(), &recording.report["totals"]["dispatches"]),
        (vec![], &4.into())
    );
    let measured = recording.measured();
    assert!(TWO_PASSES.split(',').all(|name| measured.values(name) == [Some(30.0)]));
}

#[test]
fn unlike_gpus_get_their_own_counters_and_channels_get_a_definition() {
    let node = two_gpus();
    let kernels = [("gemm", 0, "SQ_INSTS_VALU_FMA_F32,SQ_WAVES"), ("gemm", 1, "SQ_WAVES")];
    let options = "--pmc SQ_WAVES SQ_INSTS_VALU_FMA_F32 TCC_HIT[3]";
    let recording = replaying(&node, output(&node, &kernels), options);

    let [run] = &runs(&recording)[..] else { panic!() };
    let names =
        "SQ_INSTS_VALU_FMA_F32:device=0 SQ_WAVES:device=0 SQ_WAVES:device=1 TCC_HIT[3]:device=0";
    assert!(run.contains(names), "{run}");
    let definitions = fs::read_to_string(recording.folder.path().join("rocprofv3-definitions"));
    assert!(definitions.unwrap().contains("select(TCC_HIT"));
    assert_eq!(recording.measured().values("SQ_WAVES"), [Some(10.0), Some(20.0)]);
}

#[test]
fn real_counters_of_an_mi250x_reach_the_metrics() {
    let case = "data/profiles/rocprofv3-csv/gfx90a-12-pass-counters/pmc_1/node_name";
    let Some(replay) = shared_data(case) else { return };
    let node = Node::with_gpus([Arch::Gfx90a]);
    let recording = replaying(&node, replay, "--pmc TCC_HIT_sum TCC_MISS_sum");

    assert!(recording.problems().is_empty());
    let metrics = recording.analysis("metrics");
    let rate = &entry(&entry(&metrics["gpus"], "kfd_node", 8)["metrics"], "id", "sol.l2_hit_rate")
        ["value"];
    assert!((rate.as_f64().unwrap() - 100.0 * 9_188_551.0 / 9_217_745.0).abs() < 1e-9);
}

#[test]
fn a_real_trace_is_decoded_from_the_only_pass_or_a_later_one() {
    let Some(case) = shared_data("data/thread-traces/gfx950_rocprofv3_mul") else { return };
    let node = Node::with_gpus([Arch::Gfx950; 2]);
    let replay = output(&node, &[("fill", 0, "SQ_WAVES"), ("multiply", 1, "SQ_WAVES")]);
    let totals = "stats_ui_output_agent_26423_dispatch_2.csv";
    fs::copy(case.join("vendor").join(totals), replay.path().join(totals)).unwrap();
    for name in ["26423_shader_engine_0_2.att", "gfx950_code_object_id_3.out"] {
        fs::copy(case.join(format!("382_{name}")), replay.path().join(format!("7_{name}")))
            .unwrap();
    }
    for options in ["--instructions", "--instructions --counters SQ_WAVES"] {
        let recording = replaying(&node, &replay, options);
        let flags = "--att --att-target-cu 1 --att-shader-engine-mask 0x1 --att-simd-select 0xf";
        assert!(runs(&recording).last().unwrap().contains(flags));
        assert!(recording.problems().is_empty(), "{options}");
        let isa = recording.analysis("isa");
        assert_eq!(costs(&isa), costs_in_files(&case), "{options}");
        let gpu = entry(&isa["gpus"], "gpu", isa["dispatches"][0]["gpu"].clone());
        assert_eq!(gpu["pci"], node.gpus()[1].pci, "{options}");
    }
}

#[test]
fn what_rocprofv3_cannot_do_falls_to_the_tracer_or_is_refused() {
    let Some(program) = launches() else { return };
    for (options, cause) in [
        ("--instructions --trace-cu 0", "rocprof-trace-decoder"),
        ("--pmc SQ_WAVES --dispatch 1", "use --launch"),
        ("--pmc SQ_WAVES --kernel (?i)MOVES", "(?i)"),
    ] {
        let node = two_gpus();
        let recorder = || with_stand_in(&node).options(&words(options));
        let recording = recorder().program(&program, &["moves=1"]).run();
        let measured = recording.measured();
        assert_eq!(measured.numbers().len() + measured.catalog.traces.len(), 1, "{options}");
        assert!(runs(&recording).is_empty());

        let mut forced = recorder().options(&["--backend", "rocprofv3"]).program("true", &[]);
        let output = forced.command.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{options}");
        assert_eq!(output.status.code(), Some(2));
    }
}

#[test]
fn a_rocprofv3_that_counts_nothing_is_a_finding() {
    let node = two_gpus();
    let recording = replaying(&node, output(&node, &[("gemm", 0, "")]), "--pmc SQ_WAVES");
    recording.assert_finding("not_measured", &["rocprofv3 wrote none"]);
}

#[test]
fn pc_samples_are_taken_through_it_by_the_method_that_the_gpus_have() {
    let node = two_gpus();
    let files = output(&node, &[("copy", 0, ""), ("gemm", 1, "")]);
    let samples = "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id\n\
                   2001,1,2,s_waitcnt vmcnt(0),,2\n2002,1,2,s_waitcnt vmcnt(0),,2\n2003,1,2,s_endpgm,,2\n";
    fs::write(files.path().join("7_pc_sampling_host_trap.csv"), samples).unwrap();
    let recording = replaying(&node, &files, "--pc-sampling");
    let asked = "--pc-sampling-beta-enabled --pc-sampling-method host_trap --pc-sampling-unit time \
                 --pc-sampling-interval 1000 ";
    assert!(matches!(&runs(&recording)[..], [only] if only.contains(asked)));
    let isa = recording.analysis("isa");
    let (top, dispatch) = (&isa["instructions"][0], &isa["dispatches"][0]);
    assert_eq!((&top["text"], &top["samples"]), (&"s_waitcnt vmcnt(0)".into(), &2.into()));
    assert_eq!(
        (&dispatch["kernel"], &isa["gpus"][0]["kfd_node"]),
        (&"gemm".into(), &node.gpus()[1].kfd_node.into())
    );
    assert_eq!(dispatch["gpu"], isa["gpus"][0]["gpu"]);

    let recording =
        replaying(&Node::with_gpus([Arch::Gfx942]), &files, "--pc-sampling-interval 65536");
    assert!(
        runs(&recording)[0]
            .contains("stochastic --pc-sampling-unit cycles --pc-sampling-interval 65536")
    );
}

#[test]
fn other_flags_are_passed_on_and_what_they_write_is_kept() {
    let node = two_gpus();
    let files = output(&node, &[("copy", 0, "")]);
    fs::write(files.path().join("7_scratch_memory_trace.csv"), "Kind,Operation\n").unwrap();
    let recording = replaying(&node, &files, "--rocprofv3-arg --scratch-memory-trace");
    assert!(
        runs(&recording)[0].contains("--scratch-memory-trace") && recording.kernels().len() == 1
    );
    let kept = fs::read_dir(recording.folder.path().join("profile/raw")).unwrap().next().unwrap();
    assert!(kept.unwrap().path().join("host/7_scratch_memory_trace.csv").is_file());

    let mut refused = with_stand_in(&node).options(&["--rocprofv3-arg=-d=x"]).program("true", &[]);
    let errors = refused.command.output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&errors).contains("-d cannot be passed on"));
}

#[test]
fn fetch_size_is_computed_by_our_formula_where_rocms_was_wrong() {
    for (arch, asked) in [(Arch::Gfx950, "wavetap_FETCH_SIZE"), (Arch::Gfx942, "FETCH_SIZE")] {
        let node = Node::with_gpus([arch]);
        let recording = replaying(&node, output(&node, &[("gemm", 0, asked)]), "--pmc FETCH_SIZE");
        assert!(runs(&recording)[0].contains(&format!("--pmc {asked} ")));
        let definitions = recording.folder.path().join("rocprofv3-definitions");
        assert_eq!(definitions.exists(), arch == Arch::Gfx950);
        assert_eq!(recording.measured().values("FETCH_SIZE"), [Some(10.0)]);
    }
}
