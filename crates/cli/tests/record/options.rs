//! Where a profile goes, what passes through, and `--delay` and `--duration`.

use std::fs;
use std::process::Command;

use serde_json::json;
use wavetap_virtual_node::{Node, Rocm};

use crate::harness::*;

#[test]
fn output_status_and_the_users_preload_pass_through() {
    let script = r#"printf 'out\0\377'; printf err >&2; echo "$LD_PRELOAD" > preload; exit 42"#;
    let recording = Recorder::on(&two_gpus()).program("sh", &["-c", script]).run();
    assert_eq!(
        (recording.output.status.code(), &recording.output.stdout[..]),
        (Some(42), &b"out\0\xff"[..])
    );
    assert!(recording.output.stderr.starts_with(b"errwavetap: "));
    let preload = fs::read_to_string(recording.folder.path().join("preload")).unwrap();
    assert!(
        preload.starts_with(Node::driver_library().to_str().unwrap())
            && preload.contains("wavetap-tracer")
    );
}

#[test]
fn the_program_gets_no_blocked_signals_from_us() {
    let blocked = ["SigBlk", "/proc/self/status"];
    let recording = Recorder::on(&two_gpus()).program("grep", &blocked).run();
    assert_eq!(
        recording.output.stdout,
        Command::new("grep").args(blocked).output().unwrap().stdout
    );
}

#[test]
fn a_profile_is_replaced_only_when_asked() {
    let folder = tempfile::tempdir().unwrap();
    let wavetap = |arguments: &str| {
        let output = Command::new(*WAVETAP)
            .current_dir(&folder)
            .args(arguments.split(' '))
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    let command_in =
        |profile: &str| wavetap(&format!("report {profile}")).1.lines().next().unwrap().to_owned();
    assert!(wavetap("report").1.contains("this folder has no profile"));
    wavetap("record true 1");
    std::thread::sleep(std::time::Duration::from_millis(20));
    wavetap("record true 2");
    assert_eq!([command_in("true.wavetap"), command_in("true-2.wavetap")], ["true 1", "true 2"]);
    assert!(wavetap("report").1.starts_with("true 2\n"));

    let (status, message) = wavetap("record -o true.wavetap touch ran");
    assert!(status == 2 && message.contains("--force") && !folder.path().join("ran").exists());
    assert_eq!(wavetap("record -f -o true.wavetap ./no-such-program").0, 2);
    assert_eq!(command_in("true.wavetap"), "true 1");
    assert_eq!(wavetap("record -f -o true.wavetap true 3").0, 0);
    assert_eq!(command_in("true.wavetap"), "true 3");

    fs::create_dir(folder.path().join("logs")).unwrap();
    let (status, message) = wavetap("record -f -o . true");
    assert!(
        status == 2
            && message.contains("logs is in the way")
            && folder.path().join("logs").exists()
    );
}

#[test]
fn a_window_holds_its_launches_with_their_kernels_and_nothing_else() {
    for rocm in Rocm::under_test() {
        let node = two_gpus();
        let recording = Recorder::on(&node)
            .options(&["--delay", "4", "--duration", "500ms"])
            .scenario(rocm, &["steady", "5000"]);
        let totals = &recording.report["totals"];
        assert_eq!((recording.problems(), &totals["recorded_ns"]), (vec![], &json!(500_000_000)));
        assert_eq!(totals["launches"], totals["dispatches"]);

        let starts: Vec<_> =
            recording.table("dispatches").iter().map(|row| number(row, "start_ns")).collect();
        let between = starts[0] - 50_000..starts[starts.len() - 1] + 50_000;
        let ledger = node.ledger();
        assert_eq!(
            ledger.iter().filter(|kernel| between.contains(&(kernel.start_ns as i64))).count(),
            starts.len()
        );
        assert!(starts.len() < ledger.len() / 2);
    }
}

#[test]
fn only_the_variables_that_bear_on_gpus_are_stored() {
    let Some(rocm) = any_rocm() else { return };
    // Killing the recorder leaves the log, in which text is not compressed.
    let (node, program) = (two_gpus(), scenarios(rocm));
    let recording = Recorder::on(&node)
        .env("API_TOKEN", "hunter2")
        .env("HIP_VISIBLE_DEVICES", "1")
        .env("SLURM_PROCID", "5")
        .program("sh", &["-c", r#""$0" blocks; kill -9 $PPID"#, program.to_str().unwrap()])
        .run();
    let logs = fs::read_dir(recording.folder.path().join("profile/logs")).unwrap();
    let bytes: Vec<u8> = logs.flat_map(|log| fs::read(log.unwrap().path()).unwrap()).collect();
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains("HIP_VISIBLE_DEVICES=1") && !text.contains("hunter2"));
    assert_eq!(recording.each("processes", "rank"), json!([5]));
}
