//! Requests that cannot be met are refused before the program runs.

use std::fs;

use super::*;

#[test]
fn a_wrong_request_starts_nothing_and_keeps_the_old_profile() {
    let node = two_gpus();
    let old = Recorder::on(&node).program("true", &[]).run();
    fs::write(old.folder.path().join("words.txt"), "SQ_WAVES\n").unwrap();
    fs::write(old.folder.path().join("gpu.txt"), "pmc: SQ_WAVES\ngpu: 2\n").unwrap();
    for (options, cause) in [
        ("--counters SQ_WAVE", "did you mean SQ_WAVES?"),
        ("--counters ,", "name a set or a counter"),
        ("--pmc TCC_HIT[32]", "TCC_HIT[32]"),
        ("--kernel first", "--counters or --instructions"),
        ("--counters roofline --kernel (", "unclosed group"),
        ("--counters roofline --dispatch 0", "from 1 on"),
        ("--counters roofline --delay 1", "--dispatch, --launch or --rotate"),
        ("--trace-cu 2", "need --instructions"),
        ("--instructions --trace-cu 16", "from 0 to 15"),
        ("--instructions --trace-engines 0x100", "8 shader engines"),
        ("--instructions --trace-simd 0", "mask of the four SIMDs"),
        ("-i absent.txt", "absent.txt"),
        ("-i words.txt", "line 1"),
        ("-i gpu.txt", "numbered from 0"),
        ("-i /dev/zero", "over 1 MiB"),
    ] {
        let mut recorder = with_tracer(&node, options).options(&["--force"]).program("echo", &[]);
        let output = recorder.command.current_dir(&old.folder).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains(cause), "{options}: {message}");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{options}");
    }
    assert_eq!(old.report_with(&[]), old.report);
}

#[test]
fn without_aqlprofile_the_timeline_is_kept_and_no_pass_is_wasted() {
    let Some(rocm) = any_rocm().filter(|rocm| *rocm != Rocm::V7_2_4) else { return };
    let node = two_gpus();
    let recording = with_tracer(&node, "--counters full").scenario(rocm, &["blocks"]);

    recording.assert_finding("not_measured", &["libhsa-amd-aqlprofile64"]);
    recording.assert_finding("passes_left_out", &["before pass 3"]);
    assert_eq!((recording.kernels(), node.ledger().len()), (vec![("first()", 1)], 2));

    let mut recorder = Recorder::on(&node).options(&["--instructions"]).program("echo", &[]);
    let output = recorder.command.output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("neither was found"));
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
}
