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
