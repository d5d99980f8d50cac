//! The program has the signals that it would have alone, and gets each once.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;
use wavetap_virtual_node::{LINKER, Rocm, system_tool};

use crate::harness::*;

const RECORD: [&str; 5] = [env!("CARGO_BIN_EXE_wavetap"), "record", "-o", "profile", "--"];

fn helper() -> String {
    source("signals.c", Rocm::V5_2_3).executable().to_str().unwrap().to_owned()
}

fn kill(signal: &str, target: &str) {
    let status = Command::new("bash").args(["-c", &format!("kill -{signal} -- {target}")]).status();
    assert!(status.unwrap().success());
}

/// A field of `/proc/PID/status`.
fn status(pid: &str, label: &str) -> String {
    let all = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    all.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim().to_owned()
}

#[track_caller]
fn await_state(pid: &str, is_stopped: bool) {
    let has_it = |_| {
        sleep(Duration::from_millis(20));
        status(pid, "State:").starts_with('T') == is_stopped
    };
    assert!((0..3000).any(has_it), "{pid} is {}", status(pid, "State:"));
}

/// A recording, in a process group of its own, of a program that reports one signal.
struct Counting {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    program: String,
    recorder: String,
    _folder: TempDir,
}

impl Counting {
    /// `outer` starts wavetap, and `inner` the program.
    fn start(outer: &[&str], inner: &[&str], signal: &str) -> Self {
        let (helper, folder) = (helper(), tempfile::tempdir().unwrap());
        let words = [outer, &RECORD, inner, &[&helper, "count", signal]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&folder).process_group(0).stderr(Stdio::null());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let program = lines.next().unwrap().unwrap();
        let recorder = status(&program, "PPid:");
        Self { child, lines, program, recorder, _folder: folder }
    }

    fn group(&self) -> String {
        format!("-{}", self.recorder)
    }

    fn type_keys(&mut self, keys: &str) {
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the signal, and then for the recorder to be done with it.
    fn expect_signal(&mut self) {
        assert!(self.lines.next().unwrap().unwrap().starts_with("got "));
        sleep(Duration::from_millis(500));
    }

    /// The recorder passes signals on in order, so a second copy of one comes before the end.
    #[track_caller]
    fn expect_no_more(mut self) {
        kill("64", &self.recorder);
        assert_eq!(self.lines.next().map(Result::unwrap).filter(|it| it.starts_with("got")), None);
        self.child.wait().unwrap();
    }
}

#[test]
fn dispositions_and_mask_are_those_that_the_program_has_alone() {
    let Some(_) = system_tool(LINKER) else { return };
    let (node, helper) = (two_gpus(), helper());
    // Among them SIGHUP, SIGINT, SIGPIPE, SIGCHLD and SIGXFSZ.
    let cases: [&[&str]; 4] = [
        &[],
        &["13"],
        &["1", "2", "3", "11", "17", "25", "40"],
        &["-2", "-13", "-17", "-25", "-40"],
    ];
    for shields in cases {
        let state = |wavetap: &[&str]| {
            let folder = tempfile::tempdir().unwrap();
            let mut command = node.command(&helper);
            command.current_dir(&folder).arg("shield").args(shields).arg("--").args(wavetap);
            let output = command.args(["cat", "/proc/self/status"]).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            let text = String::from_utf8(output.stdout).unwrap();
            let is_wanted =
                |line: &&str| ["SigBlk", "SigIgn", "SigCgt"].iter().any(|it| line.starts_with(it));
            text.lines().filter(is_wanted).collect::<Vec<_>>().join(" ")
        };
        let alone = state(&[]);
        assert!(alone.contains("SigIgn"));
        assert_eq!(state(&RECORD), alone, "{shields:?}");
        assert_eq!(state(&[*WAVETAP, "run", "--gpu", "all", "--"]), alone, "{shields:?}");
    }
}

#[test]
fn a_signal_to_the_group_or_to_wavetap_alone_arrives_once() {
    let Some(_) = system_tool(LINKER) else { return };
    // SIGINT, SIGUSR1, SIGTERM, SIGWINCH and a real-time signal, of which copies never merge.
    for signal in ["2", "10", "15", "28", "40"] {
        let mut counting = Counting::start(&[], &[], signal);
        for target in [counting.group(), counting.recorder.clone(), counting.group()] {
            kill(signal, &target);
            counting.expect_signal();
        }
        counting.expect_no_more();
    }
}

#[test]
fn the_two_signals_of_timeout_arrive_as_one() {
    let Some(_) = system_tool(LINKER) else { return };
    let mut counting = Counting::start(&[], &[], "15");
    kill("15", &format!("{} {}", counting.recorder, counting.group()));
    counting.expect_signal();
    counting.expect_no_more();
}

#[test]
fn a_program_that_left_the_group_still_gets_its_signals() {
    let Some(_) = system_tool(LINKER) else { return };
    let mut counting = Counting::start(&[], &["setsid"], "15");
    kill("15", &counting.group());
    counting.expect_signal();
    counting.expect_no_more();
}

#[test]
fn ctrl_c_and_a_hangup_of_the_terminal_arrive_once() {
    let Some(_) = system_tool(LINKER) else { return };
    let helper = helper();
    let mut counting = Counting::start(&[&helper, "terminal"], &[], "2");
    counting.type_keys("\x03");
    counting.expect_signal();
    counting.expect_no_more();

    // The kernel tells only the session's leader, which is wavetap.
    let mut counting = Counting::start(&[&helper, "terminal"], &[], "1");
    drop(counting.child.stdin.take());
    counting.expect_signal();
    counting.expect_no_more();
}

#[test]
fn wavetap_stops_and_continues_with_the_program() {
    let Some(_) = system_tool(LINKER) else { return };
    let counting = Counting::start(&[], &[], "10");
    for target in [counting.group(), counting.recorder.clone()] {
        for (signal, is_stopped) in [("TSTP", true), ("CONT", false)] {
            kill(signal, &target);
            await_state(&counting.program, is_stopped);
            await_state(&counting.recorder, is_stopped);
        }
    }
    counting.expect_no_more();

    let mut handles_it = Counting::start(&[], &[], "20");
    kill("TSTP", &handles_it.group());
    handles_it.expect_signal();
    await_state(&handles_it.recorder, false);
    handles_it.expect_no_more();
}

#[test]
fn under_nohup_a_hangup_ends_no_series_of_passes() {
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let (node, folder) = (two_gpus(), tempfile::tempdir().unwrap());
    let mut command = node.command("nohup");
    command.args([*WAVETAP, "record", "-o", "profile", "--backend", "tracer"]);
    command.args(["--pmc", "SQ_WAVES", "--kernel", "moves", "--"]);
    // The hangup must have arrived before HIP starts. While HIP compiles its own kernels, LLVM handles
    // even an ignored SIGHUP by deleting its temporary files, and HIP then crashes.
    command.args(["sh", "-c", r#"kill -HUP $PPID; sleep 1; exec "$0" moves=1"#]);
    let output =
        command.arg(source("launches.hip", rocm).executable()).current_dir(&folder).output();
    let recording = Recording::read(output.unwrap(), folder);
    assert_eq!((recording.problems(), recording.measured().numbers().len()), (vec![], 1));
}
