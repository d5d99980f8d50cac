//! Recording on demand: by `wavetap capture`, by the program, and by a range.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use wavetap_virtual_node::{Arch, Gpu, Node, Rocm, skip};

use crate::harness::*;
use crate::server::{BY_GRID, Server, grids, program};

fn slow_node(milliseconds: u64) -> Node {
    let gpu = Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_millis(milliseconds));
    Node::builder().gpu(gpu).gpu(Arch::Gfx908).build()
}

fn paused(node: &Node, rocm: Rocm) -> Server {
    Recorder::on(node).options(&["--paused"]).program(program(rocm), &[]).start()
}

fn codes(report: &Value) -> Value {
    report["findings"].as_array().unwrap().iter().map(|it| it["code"].clone()).collect()
}

#[test]
fn a_server_gives_exactly_the_kernels_between_start_and_stop() {
    for rocm in Rocm::under_test() {
        let node = slow_node(200);
        let mut server = paused(&node, rocm);
        server.ask("gpu=1 first=1 gpu=0 first=2");
        assert!(server.capture("start").contains("recording 1 process"));
        // These are still queued when the stop comes.
        server.ask("first=3 first=4 gpu=1 second=5 gpu=0");
        server.capture("stop");
        let live = server.report(BY_GRID);
        assert_eq!((grids(&live), codes(&live)), (vec![3, 4, 5], json!(["still_recording"])));

        server.ask("first=6 first=7 wait");
        server.capture("start");
        server.ask("first=8");
        server.capture("stop");
        server.ask("first=9 wait");
        let recording = server.end();
        assert_eq!(grids(&recording.report_with(BY_GRID)), [3, 4, 5, 8]);
        assert_eq!(
            (recording.problems(), &recording.report["totals"]["launches"]),
            (vec![], &json!(4))
        );
        assert!(!recording.folder.path().join("profile/logs").exists());

        assert_eq!(recording.table("pauses").len(), 3);

        // The GPU ran two kernels in the pause, which must not pass for idle.
        let gpu = &recording.report["gpus"][0];
        assert!(gpu["paused_ns"].as_u64().unwrap() >= 400_000_000, "{gpu:#}");
        let gaps = recording.each("idle_gaps", "duration_ns");
        assert!(
            gaps.as_array().unwrap().iter().all(|it| it.as_u64() < Some(400_000_000)),
            "{gaps}"
        );
        assert!(recording.wavetap(&["report"]).contains("paused in between"));
        let timeline = recording.wavetap(&["export", "--format", "chrome", "-o", "-"]);
        assert!(timeline.contains(r#""name":"not recorded""#));
    }
}

#[test]
fn every_process_of_a_job_follows_and_so_does_one_that_starts_later() {
    let Some(rocm) = any_rocm() else { return };
    let script = r#"mkfifo one two; "$0" <one & "$0" <two & exec 3>one 4>two
        while read -r who steps; do
            case $who in 1) echo "$steps" >&3 ;; 2) echo "$steps" >&4 ;; *) echo "$steps" | "$0" ;; esac
        done; exec 3>&- 4>&-; wait"#;
    let (node, program) = (two_gpus(), program(rocm));
    let recorder = Recorder::on(&node).options(&["--paused"]);
    let mut job = recorder.program("sh", &["-c", script, program.to_str().unwrap()]).start();
    ["1 first=1", "2 gpu=1 first=2"].into_iter().for_each(|steps| job.ask(steps));
    assert!(job.capture("start").contains("recording 2 processes"));
    ["1 first=3", "2 first=4", "new first=5 wait"].into_iter().for_each(|steps| job.ask(steps));
    job.capture("stop");
    ["1 first=6", "new first=7 wait"].into_iter().for_each(|steps| job.ask(steps));
    assert_eq!(grids(&job.end().report_with(BY_GRID)), [3, 4, 5]);
}

#[test]
fn a_server_that_is_ended_while_paused_lacks_nothing_and_its_log_has_not_grown() {
    let Some(rocm) = any_rocm() else { return };
    let node = two_gpus();
    let mut server = paused(&node, rocm);
    server.ask("first=1");
    server.capture("start");
    server.ask("first=2");
    server.capture("stop");
    let logs = server.folder.path().join("profile/logs");
    let size = || -> u64 {
        fs::read_dir(&logs).unwrap().map(|it| it.unwrap().metadata().unwrap().len()).sum()
    };
    // The name of each function is written once.
    let steps = "first=3 allocate=1 push=a pop wait sleep=1000";
    server.ask(steps);
    let before = size();
    server.ask(steps);
    assert_eq!(size(), before);

    Command::new("kill").arg(server.recorder.id().to_string()).status().unwrap();
    server.recorder.wait().unwrap();
    let report = server.report(BY_GRID);
    assert_eq!((grids(&report), codes(&report)), (vec![2], json!([])));
}

#[test]
fn a_stop_says_who_is_still_running_when_time_is_up() {
    let Some(rocm) = any_rocm() else { return };
    let node = slow_node(2000);
    let mut server = Recorder::on(&node).program(program(rocm), &[]).start();
    server.ask("first=1");
    let output = server.wavetap(&["capture", "stop", "profile", "--timeout", "300ms"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("may still be running"));
    server.capture("stop");
    assert_eq!(grids(&server.report(BY_GRID)), [1]);

    let recording = server.end();
    let mut again = Command::new(*WAVETAP);
    let output = again
        .current_dir(&recording.folder)
        .args(["capture", "start", "profile"])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("is not being recorded"));
}

#[test]
fn only_the_owner_controls_a_recording() {
    let Some(rocm) = any_rocm() else { return };
    let node = two_gpus();
    let mut server = paused(&node, rocm);
    server.ask("first=1");
    let logs = server.folder.path().join("profile/logs");
    let leave = |mode, owner| {
        let draft = logs.join("draft");
        fs::write(&draft, "1 true\n").unwrap();
        fs::set_permissions(&draft, fs::Permissions::from_mode(mode)).unwrap();
        std::os::unix::fs::chown(&draft, owner, None)
            .and_then(|()| fs::rename(draft, logs.join("capture")))?;
        sleep(Duration::from_millis(400));
        Ok::<_, std::io::Error>(())
    };
    leave(0o666, None).unwrap();
    server.ask("first=2");
    if leave(0o644, Some(12345)).is_err() {
        return skip("only root can make a file of another user");
    }
    server.ask("first=3");
    std::os::unix::fs::chown(&logs, Some(54321), None).unwrap();
    let refused = server.wavetap(&["capture", "start", "profile"]);
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("only that user can control it"));
    server.ask("first=4");

    let recording = server.end();
    recording.assert_finding("nothing_recorded", &["paused throughout"]);
    assert_eq!(recording.each("gpus", "busy_ns"), json!([null, null]));
}

#[test]
fn the_programs_own_pause_and_resume_are_honoured() {
    for rocm in Rocm::under_test() {
        let steps = "first=1 pause first=2 resume first=3 pause first=4 wait";
        for (options, expected) in [(&[][..], vec![1, 3]), (&["--paused"], vec![3])] {
            let recording = Recorder::on(&two_gpus()).options(options).serving(rocm, steps);
            assert_eq!(
                (grids(&recording.report_with(BY_GRID)), recording.problems()),
                (expected, vec![])
            );
        }
    }
}

#[test]
fn a_range_chooses_what_is_recorded() {
    let Some(rocm) = any_rocm() else { return };
    let steps = "push=all first=1 push=step first=2 push=step first=3 pop push=part first=4 pop pop \
                 push=other first=5 pop push=step first=6 pop pop first=7 wait";
    let recording = Recorder::on(&two_gpus()).options(&["--range", "step"]).serving(rocm, steps);
    assert_eq!(
        (grids(&recording.report_with(BY_GRID)), recording.problems()),
        (vec![2, 3, 4, 6], vec![])
    );
    let groups = &recording.report_with(&["--by", "range"])["groups"];
    let counts =
        groups.as_array().unwrap().iter().map(|it| (it["name"].as_str().unwrap(), &it["count"]));
    assert_eq!(
        Value::from_iter(counts.map(|(name, count)| (name, count.clone()))),
        json!({"all": 4, "step": 4, "part": 1})
    );

    let recording = Recorder::on(&two_gpus()).options(&["--range", "stpe"]).serving(rocm, steps);
    recording.assert_finding("nothing_recorded", &["No process opened a range named \"stpe\""]);
}

#[test]
fn a_request_that_another_replaces_with_a_lower_number_is_not_waited_for() {
    let Some(rocm) = any_rocm() else { return };
    let node = two_gpus();
    let mut server = paused(&node, rocm);
    server.ask("first=1");
    let logs = server.folder.path().join("profile/logs");
    // The process is held still, so that it sees only the request that is written last.
    let log = &wavetap_import::log_folder::files_in(&logs, "log")[0];
    let pid = wavetap_import::tracer_log::pid(log).unwrap().to_string();
    let signal =
        |name: &str| assert!(Command::new("kill").args([name, &pid]).status().unwrap().success());
    signal("-STOP");
    let mut start = Command::new(*WAVETAP);
    start.current_dir(&server.folder).args(["capture", "start", "profile"]);
    let start = start.stderr(std::process::Stdio::piped()).spawn().unwrap();
    while !logs.join("capture").exists() {
        sleep(Duration::from_millis(10));
    }
    fs::write(logs.join("capture"), "1 false\n").unwrap();
    signal("-CONT");
    let output = start.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("the recording is paused"), "{said}");

    std::thread::scope(|scope| {
        for action in ["start", "stop"].repeat(10) {
            let server = &server;
            scope.spawn(move || server.capture(action));
        }
    });
    server.end();
}

#[test]
fn a_crash_is_reported_while_recording_is_off_too() {
    let Some(rocm) = any_rocm() else { return };
    for options in [&["--paused"][..], &["--range", "step"], &["--duration", "1ms"]] {
        let recording = Recorder::on(&two_gpus()).options(options).scenario(rocm, &["crash"]);
        recording.assert_finding("ended_by_signal", &["SIGSEGV ended the program"]);
        assert!(String::from_utf8_lossy(&recording.output.stderr).contains("SIGSEGV"));
    }
}
