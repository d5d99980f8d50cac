//! A recorded program finds what it would find alone.

use wavetap_virtual_node::Rocm;

use crate::harness::*;

#[test]
fn a_program_finds_no_symbol_of_ours_and_its_functions_where_they_are() {
    for rocm in Rocm::under_test() {
        let (node, program, hip) =
            (two_gpus(), source("probes.c", rocm).executable(), rocm.library("amdhip64"));
        let alone = node.command(&program).arg(&hip).output().unwrap();
        let recording = Recorder::on(&node).program(&program, &[hip.to_str().unwrap()]).run();
        assert_eq!(recording.output.stdout, alone.stdout, "{}", recording.stdout());
        assert!(
            recording.stdout().starts_with("0 0 0 0\n")
                && recording.stdout().ends_with(" hipMalloc")
        );
    }
}

#[test]
fn a_refused_launch_on_a_special_or_destroyed_stream_gives_what_it_gives_alone() {
    for rocm in Rocm::under_test() {
        for stream in ["0", "1", "2"] {
            let (node, arguments) = (two_gpus(), ["refused-on-stream", stream]);
            let alone = node.command(scenarios(rocm)).args(arguments).output().unwrap();
            let recorded = Recorder::on(&node).scenario(rocm, &arguments).output;
            assert_eq!((recorded.status, recorded.stdout), (alone.status, alone.stdout));
        }
    }
}

#[test]
fn a_programs_own_events_are_timed_rightly_after_its_kernels_were_measured() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let node = two_gpus();
    let recorder = Recorder::on(&node).options(&["--counters", "SQ_WAVES", "--rotate"]);
    assert_eq!(recorder.scenario(rocm, &["times-after-pause"]).stdout(), "right");
}
