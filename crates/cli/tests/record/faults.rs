//! Whatever goes wrong, nothing that finished is lost without a finding, and the program's result
//! stays its own.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use wavetap_virtual_node::{Arch, Gpu, Node, Rocm, skip};

use crate::harness::*;
use crate::server::program;

fn fast_node() -> Node {
    let gpu = Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_micros(1));
    Node::builder().gpu(gpu).without_ledger().build()
}

fn dispatches(recording: &Recording) -> u64 {
    recording.report["totals"]["dispatches"].as_u64().unwrap()
}

#[track_caller]
fn assert_whole_or_explained(recording: &Recording, launches: u64) {
    let (found, problems) = (dispatches(recording), recording.problems());
    assert!(found == launches || found < launches && !problems.is_empty(), "{found} {problems:?}");
    assert!(!problems.contains(&"damaged") && !problems.contains(&"tracer_failed"), "{problems:?}");
}

#[test]
fn the_program_or_wavetap_or_both_are_killed_at_any_moment() {
    const LAUNCHES: u64 = 20_000;
    let Some(rocm) = any_rocm() else { return };
    let (node, mut random) = (fast_node(), fastrand::Rng::with_seed(1));
    let start = || {
        let Recorder { mut command, folder } =
            Recorder::on(&node).program(scenarios(rocm), &["storm", &LAUNCHES.to_string()]);
        let mut recorder = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut said, mut pid) = (BufReader::new(recorder.stdout.take().unwrap()), String::new());
        said.read_line(&mut pid).unwrap();
        (recorder, said, pid, folder, Instant::now())
    };
    // The moments reach from the start of the runtime to the end of storing the profile.
    let (mut undisturbed, _said, _, _folder, began) = start();
    undisturbed.wait().unwrap();
    let whole = began.elapsed();

    for round in 0..15 {
        let (mut recorder, mut said, pid, folder, _) = start();
        let (moment, mut rest) = (whole.mul_f64(random.f64()), String::new());
        let (kills_program, kills_recorder) = (round % 3 != 0, round % 3 != 1);
        println!("at {moment:?} of {whole:?}: program {kills_program}, wavetap {kills_recorder}");
        sleep(moment);
        if kills_recorder {
            recorder.kill().unwrap();
        }
        if kills_program {
            Command::new("sh").args(["-c", &format!("kill -9 {pid}")]).output().unwrap();
        }
        said.read_to_string(&mut rest).unwrap();
        assert!(kills_program || rest == "done\n");
        assert_whole_or_explained(
            &Recording::read(recorder.wait_with_output().unwrap(), folder),
            LAUNCHES,
        );
    }
}

/// Runs `script` in `sh`, with `small` a file system of its own. `$@` records into `small/profile`.
fn on_a_disk_of(kibibytes: u32, rocm: Rocm, script: &str) -> Option<Recording> {
    let (node, folder) = (fast_node(), tempfile::tempdir().unwrap());
    if !Command::new("unshare").args(["-rm", "true"]).status().is_ok_and(|it| it.success()) {
        skip("this user may not mount a file system in a namespace");
        return None;
    }
    let script = format!(
        "mkdir small && mount -t tmpfs -o size={kibibytes}k none small && {script}
         status=$?; cp -r small/profile .; exit $status"
    );
    let mut command = node.command("unshare");
    command.current_dir(&folder).args(["-rm", "sh", "-c", &script, "sh", *WAVETAP, "record"]);
    command.args(["-o", "small/profile", "--"]).arg(scenarios(rocm)).args(["storm", "20000"]);
    Some(Recording::read(command.output().unwrap(), folder))
}

#[test]
fn a_long_log_is_converted_while_it_is_written() {
    const LAUNCHES: u64 = 200_000;
    let Some(rocm) = any_rocm() else { return };
    let (node, program) = (fast_node(), crate::server::program(rocm));
    for kills_recorder in [false, true] {
        let mut server = Recorder::on(&node).program(&program, &[]).start();
        (0..LAUNCHES / 1000).for_each(|_| server.ask(&("first=1 ".repeat(1000) + "wait")));
        server.capture("stop");
        let logs = server.folder.path().join("profile/logs");
        let has = |end| {
            logs.read_dir().unwrap().any(|it| it.unwrap().path().to_string_lossy().ends_with(end))
        };
        assert!(has(".segment"));
        while has(".000001.segment") {
            assert_eq!(server.recorder.try_wait().unwrap(), None);
            sleep(Duration::from_millis(20));
        }
        assert_eq!(server.report(&[])["totals"]["dispatches"], LAUNCHES);

        if kills_recorder {
            server.recorder.kill().unwrap();
        }
        let recording = server.end();
        assert_eq!(recording.problems(), Vec::from_iter(kills_recorder.then_some("cut_short")));
        assert_eq!(recording.report["totals"]["launches"], LAUNCHES);
        assert_eq!((dispatches(&recording), logs.exists()), (LAUNCHES, kills_recorder));
    }
}

#[test]
fn the_disk_fills_while_the_program_runs_or_while_its_log_is_stored() {
    let Some(rocm) = any_rocm() else { return };
    let mut counts = Vec::new();
    for kibibytes in [40, 100, 250, 500, 600, 700, 800, 1000, 4000] {
        let Some(recording) = on_a_disk_of(kibibytes, rocm, r#""$@""#) else { return };
        println!("{kibibytes} KiB: {} {:?}", dispatches(&recording), recording.problems());
        assert!(recording.stdout().ends_with("done") && recording.output.status.code() == Some(5));
        assert_whole_or_explained(&recording, 20_000);
        counts.push(dispatches(&recording));
    }
    assert!(counts[0] < 20_000 && counts.ends_with(&[20_000]), "{counts:?}");
}

/// A command that permissions apply to, even for root.
fn unprivileged(node: &Node) -> Command {
    let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
    let mut command = node.command("setpriv");
    command.args(is_root.then_some("--bounding-set=-dac_override")).arg(*WAVETAP);
    command
}

#[test]
fn write_access_is_taken_away_before_or_after_the_first_launch() {
    let Some(rocm) = any_rocm() else { return };
    let chmod = |mode, folder: &Path| {
        assert!(Command::new("chmod").args(["-R", mode]).arg(folder).status().unwrap().success());
    };
    for (before, after, kept) in
        [("first=1 wait", "first=1 wait", 2), ("sleep=1", "first=1 wait", 0)]
    {
        let (node, folder) = (fast_node(), tempfile::tempdir().unwrap());
        let mut command = unprivileged(&node);
        command.current_dir(&folder).args(["record", "-o", "profile"]);
        let script = r#"read -r first; echo; read -r second; echo "$second" | exec "$0""#;
        let recorder = Recorder { command, folder };
        let mut server = match kept {
            0 => recorder.program("sh", &["-c", script, program(rocm).to_str().unwrap()]),
            _ => recorder.program(program(rocm), &[]),
        }
        .start();
        server.ask(before);
        chmod("a-w", &server.folder.path().join("profile"));
        server.ask(after);
        let recording = server.end();
        chmod("u+w", recording.folder.path());
        assert!(recording.output.status.success() && !recording.problems().is_empty());
        assert!(String::from_utf8_lossy(&recording.output.stderr).contains("Permission denied"));
        assert_eq!(dispatches(&recording), kept);
    }
}

#[test]
fn threads_fork_while_others_launch() {
    for rocm in Rocm::under_test() {
        let recording = Recorder::on(&fast_node()).scenario(rocm, &["fork-in-threads"]);
        assert_eq!((recording.stdout(), recording.problems()), ("0 failures", vec![]));
        assert_eq!(recording.kernels(), [("first()", 1), ("second()", 2000)]);
    }
}

#[test]
#[ignore = "it takes minutes; .ci/release runs it"]
fn ten_million_launches_are_all_there() {
    let Some(rocm) = Rocm::under_test().pop() else { return };
    let recording = Recorder::on(&fast_node()).scenario(rocm, &["storm", "10000000"]);
    assert_eq!((recording.output.status.code(), recording.problems()), (Some(5), vec![]));
    assert_eq!(recording.report["totals"]["launches"], dispatches(&recording));
    assert_eq!(dispatches(&recording), 10_000_000);
}
