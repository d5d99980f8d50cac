//! Stacks and samples of programs whose stalls are planted, in C++ and in each release of Python.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use wavetap_virtual_node::{Rocm, test_tool};

use crate::harness::*;
use crate::server;

const MS: u64 = 1_000_000;

fn stalls(flags: &[&str]) -> Option<PathBuf> {
    let build = source("stalls.hip", any_rocm()?).flag("-g");
    Some(flags.iter().fold(build, |build, flag| build.flag(*flag)).executable())
}

fn causes(recording: &Recording) -> &[Value] {
    println!("{}", recording.wavetap(&["report", "profile"]));
    recording.report["idle"]["causes"].as_array().unwrap()
}

/// The lines of a cause, from the innermost.
fn lines(cause: &Value) -> Vec<u64> {
    let callers = cause["callers"].as_array().unwrap();
    [&cause["source"]].into_iter().chain(callers).filter_map(|it| it["line"].as_u64()).collect()
}

/// The idle time of one kind at the lines of `program` that have these comments.
fn idle_at(causes: &[Value], kind: &str, program: &str, comments: &[&str]) -> u64 {
    let wanted: Vec<_> = comments.iter().map(|comment| line_of(program, comment)).collect();
    let those =
        causes.iter().filter(|cause| cause["kind"] == kind && lines(cause).starts_with(&wanted));
    those.map(|cause| cause["idle_ns"].as_u64().unwrap()).sum()
}

/// The innermost of the program's own lines for each function that it called.
fn lines_of_calls(recording: &Recording) -> HashMap<String, u64> {
    let stacks = recording.table("stacks");
    let stacks: HashMap<_, _> = stacks.iter().map(|row| (&row["stack"], row)).collect();
    let line = |call: &CsvRecord| {
        let mut frames =
            std::iter::successors(stacks.get(&call["stack"]), |it| stacks.get(&it["parent"]));
        Some((
            call["name"].clone(),
            number(frames.find(|it| it["origin"] == "own")?, "line") as u64,
        ))
    };
    recording.table("calls").iter().filter_map(line).collect()
}

#[test]
fn idle_time_is_traced_to_its_lines_with_and_without_frame_pointers() {
    for flags in [["-O2", "-fomit-frame-pointer"], ["-O0", "-fno-omit-frame-pointer"]] {
        let Some(program) = stalls(&flags) else { return };
        let recording = Recorder::on(&two_gpus()).program(program, &[]).run();
        assert!(recording.output.status.success() && recording.problems().is_empty());
        let causes = causes(&recording);
        let spinning =
            idle_at(causes, "host_code", "stalls.hip", &["spins", "prepares", "calls prepare"]);
        let sleeping = idle_at(causes, "blocked", "stalls.hip", &["sleeps", "calls await_input"]);
        assert!(spinning > 200 * MS && sleeping > 120 * MS, "{flags:?}: {spinning} {sleeping}");
        let sum: u64 = causes.iter().map(|cause| cause["idle_ns"].as_u64().unwrap()).sum();
        assert_eq!(recording.report["idle"]["total_ns"], sum);

        let calls = lines_of_calls(&recording);
        let expected = ["hipMalloc", "hipLaunchKernel", "hipDeviceSynchronize", "hipMemcpy"]
            .map(|it| calls[it]);
        assert_eq!(
            expected,
            ["allocates", "launches", "waits", "copies"].map(|it| line_of("stalls.hip", it))
        );
        let groups = recording.report_with(&["--by", "line"])["groups"].take();
        let launch = format!("stalls.hip:{}", line_of("stalls.hip", "launches"));
        let group =
            groups.as_array().unwrap().iter().find(|group| group["name"] == launch).unwrap();
        assert_eq!(group["count"], 11);
    }
}

#[test]
fn stacks_are_in_the_exports_and_outlive_the_program() {
    let Some(built) = stalls(&["-O2", "-fomit-frame-pointer"]) else { return };
    let node = two_gpus();
    let recorder = Recorder::on(&node);
    let program = recorder.folder.path().join("secret folder/stalls");
    std::fs::create_dir(program.parent().unwrap()).unwrap();
    std::fs::copy(built, &program).unwrap();
    let recording = recorder.program(&program, &[]).run();
    std::fs::remove_file(program).unwrap();
    let export = |options: &[&str]| {
        recording.wavetap(&[&["export", "profile", "-o", "-"], options].concat())
    };
    let at =
        |function, comment| format!("{function} (stalls.hip:{})", line_of("stalls.hip", comment));

    let spinning =
        [at("main", "calls prepare"), at("prepare", "prepares"), at("spin", "spins")].join(";");
    assert!(export(&["--format", "folded"]).contains(&spinning));
    let idle = export(&["--format", "folded", "--weight", "idle"]);
    assert!(idle.contains(&spinning), "{idle}");
    let launched = export(&["--format", "folded", "--weight", "gpu"]);
    assert!(
        launched
            .lines()
            .any(|it| it.contains(&at("main", "launches")) && it.contains(";[stencil()] "))
    );

    let text = export(&["--format", "chrome"]);
    let trace: Value = serde_json::from_str(&text).unwrap();
    let line = |name: &str| {
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .map(|it| &it["args"]["line"])
    };
    assert_eq!(line("await_input"), Some(&json!(line_of("stalls.hip", "sleeps"))));
    assert_eq!(line("hipLaunchKernel"), Some(&json!(line_of("stalls.hip", "launches"))));
    for text in [text, export(&["--format", "csv", "--table", "stacks"])] {
        assert!(!text.contains("programs/") && !text.contains("secret folder"));
    }
    #[cfg(feature = "sql")]
    {
        let query = "select distinct line from calls join stack_frames using (process, stack) \
                     where name = 'hipMemcpy' and origin = 'own'";
        let rows = recording.wavetap(&["sql", "--format", "csv", query, "profile"]);
        assert_eq!(rows, format!("line\n{}\n", line_of("stalls.hip", "copies")));
    }
}

#[test]
fn without_perf_events_there_is_a_finding_and_all_else() {
    let Some(program) = stalls(&["-O2", "-fomit-frame-pointer"]) else { return };
    let (node, folder) = (two_gpus(), tempfile::tempdir().unwrap());
    let mut command = node.command(source("without_perf.c", Rocm::V5_2_3).executable());
    command.current_dir(&folder).args([*WAVETAP, "record", "-o", "profile"]).arg(program);
    let recording = Recording::read(command.output().unwrap(), folder);
    recording.assert_finding(
        "stacks_incomplete",
        &["perf_event_open", "perf_event_paranoid", "PERFMON"],
    );
    let causes = causes(&recording);
    assert!(idle_at(causes, "blocked", "stalls.hip", &["sleeps"]) > 120 * MS);
    assert!(idle_at(causes, "host_code", "stalls.hip", &["launches"]) > 200 * MS);
    assert!(
        causes
            .iter()
            .filter(|it| it["kind"] == "host_code")
            .all(|it| it["is_before_source"] == true)
    );
}

#[test]
fn nothing_is_sampled_while_paused_or_without_stacks() {
    let Some(program) = stalls(&["-O2", "-fomit-frame-pointer"]) else { return };
    let count = |option| {
        let recording = Recorder::on(&two_gpus()).options(&[option]).program(&program, &[]).run();
        ["thread_samples", "stacks"].map(|table| recording.table(table).len().min(1))
    };
    assert_eq!(
        ["--paused", "--no-stacks", "--stack-period=0"].map(count),
        [[0, 0], [0, 0], [0, 1]]
    );
}

fn check_python(python: &Path, has_gil: bool) {
    const PROGRAM: &str = "stalls.py";
    let script = std::path::absolute("tests/record/programs/stalls.py").unwrap();
    let arguments = [script, server::build(Rocm::V5_2_3).shared_library()];
    let arguments = arguments.each_ref().map(|it| it.to_str().unwrap());
    let recording = Recorder::on(&two_gpus()).program(python, &arguments).run();
    assert!(recording.output.status.success() && recording.problems().is_empty());
    let causes = causes(&recording);
    assert!(idle_at(causes, "host_code", PROGRAM, &["spins", "calls spin", "steps"]) > 150 * MS);
    assert!(idle_at(causes, "blocked", PROGRAM, &["sleeps", "sorts", "steps"]) > 120 * MS);
    if has_gil {
        assert!(idle_at(causes, "garbage_collection", PROGRAM, &["collects"]) > 10 * MS);
        assert!(idle_at(causes, "gil", PROGRAM, &["waits for the lock"]) > 20 * MS);

        let python = &recording.report["python"];
        let holds_it = |it: &Value| it["source"]["line"] == line_of(PROGRAM, "hogs");
        assert!(python["threads"].as_array().unwrap().iter().any(holds_it), "{python:#}");
        assert!(python["collection_ns"].as_u64().unwrap() > 10 * MS);
    }

    // Native frames stand between the Python frames that call them and that they call.
    let folded = recording.wavetap(&["export", "profile", "--format", "folded", "-o", "-"]);
    let pattern =
        r"step \(stalls.py:\d+\);.*qsort.*;größer \(stalls.py:\d+\);.*libc.*;\[blocked\] ";
    assert!(regex::Regex::new(pattern).unwrap().is_match(&folded), "{folded}");
    let launched = recording
        .wavetap(&["export", "profile", "--format", "folded", "--weight", "gpu", "-o", "-"]);
    let pattern =
        format!(r"step \(stalls.py:{}\);.*;launch \(libserver", line_of(PROGRAM, "launches"));
    assert!(regex::Regex::new(&pattern).unwrap().is_match(&launched), "{launched}");
}

#[test]
fn each_release_of_python_gives_its_lines_its_lock_and_its_collector() {
    let folders =
        ["python-3.9", "python-3.10", "python-3.11", "pytorch", "python-3.13", "python-3.14"];
    for python in folders.into_iter().filter_map(|folder| test_tool(format!("{folder}/bin/python")))
    {
        println!("{}", python.display());
        check_python(&python, true);
    }
    test_tool("python-3.14t/bin/python").inspect(|python| check_python(python, false));
    // Debian's is stripped, and has the interpreter in the program itself.
    wavetap_virtual_node::system_tool("/usr/bin/python3")
        .inspect(|python| check_python(python, true));
}
