//! What is made to be shared holds no secret: no token, argument, folder or line of source.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Output};

use assert_cmd::assert::OutputAssertExt;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tempfile::TempDir;
use wavetap_profile::store::Store;
use wavetap_profile::{Builder, Catalog, Finding, Process, Run, Severity};
use wavetap_virtual_node::{Arch, Build, Node, Rocm};

const WAVETAP: &str = env!("CARGO_BIN_EXE_wavetap");
const FORMATS: [&str; 5] = ["html", "perfetto", "chrome", "csv", "csv --table ranges"];

/// Every word that must not be shared has `CANARY` in it.
fn private_folder() -> TempDir {
    tempfile::Builder::new().prefix("CANARY plans ").tempdir().unwrap()
}

fn wavetap(folder: &Path, arguments: &[&str]) -> Output {
    let mut command = Command::new(WAVETAP);
    command.current_dir(folder).args(arguments).assert().success().get_output().clone()
}

/// An export as text, with what an HTML file has packed, and what the command said.
fn export(folder: &Path, input: &str, format: &str) -> (String, String) {
    let words = ["export", input, "-o", "-", "--format"].into_iter().chain(format.split(' '));
    let output = wavetap(folder, &Vec::from_iter(words));
    let mut text = String::from_utf8_lossy(&output.stdout).into_owned();
    for script in text.clone().split(r#"<script type="application/gzip""#).skip(1) {
        let packed = BASE64_STANDARD.decode(script.split(['>', '<']).nth(1).unwrap()).unwrap();
        flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut text).unwrap();
    }
    (text, String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn assert_shareable(text: &str) {
    let leak = text.find("CANARY").and_then(|at| text.get(at.saturating_sub(80)..at + 6));
    assert!(!text.contains("CANARY"), "{leak:?}");
}

#[test]
fn no_export_of_a_foreign_file_or_its_import_names_a_folder() {
    let folder = private_folder();
    let event = |category: &str, name: &str| json!({"ph": "X", "cat": category, "name": name, "pid": 0, "tid": 7, "ts": 5, "dur": 1, "args": {"device": 0, "stream": 7}});
    let frame = format!("{}/train.py(3): step", folder.path().display());
    let events = [event("kernel", "k"), event("user_annotation", &frame), event("kernel", "cut")];
    let trace = json!({"traceEvents": events}).to_string();
    fs::create_dir_all(folder.path().join("CANARY/runs")).unwrap();
    fs::write(folder.path().join("CANARY/runs/t.json"), &trace[..trace.len() - 20]).unwrap();
    let absolute = folder.path().join("CANARY/runs/t.json").display().to_string();
    wavetap(folder.path(), &["import", &absolute, "-o", "absolute"]);
    wavetap(folder.path(), &["import", "CANARY/runs", "-o", "relative"]);
    for input in [&absolute, "CANARY/runs", "absolute", "relative"] {
        for format in FORMATS {
            let (text, _) = export(folder.path(), input, format);
            assert_shareable(&text);
            assert!(format.starts_with("csv") || text.contains("t.json is damaged"), "{format}");
            assert!(format == "csv" || text.contains("train.py(3): step"), "{format}");
        }
    }
    let (text, _) = export(folder.path(), "relative", "html --baseline CANARY/runs/t.json");
    assert_shareable(&text);
}

#[test]
fn a_profile_that_was_stored_with_its_secrets_is_safe_to_export_and_to_import() {
    let folder = private_folder();
    let store = Store::create(&folder.path().join("old")).unwrap();
    let mut part = store.add_part("part").unwrap();
    let mut builder = Builder::new(Catalog::default(), &mut part);
    let command =
        Some("/opt/CANARY/train --data CANARY --hf-token SECRET db://u:SECRET@h".to_owned());
    let catalog = &mut builder.catalog;
    catalog.runs.push(Run { key: "run".into(), command: command.clone(), ..Run::default() });
    catalog.add_process(Process { key: "p".into(), command, ..Process::default() });
    catalog.findings.push(Finding::new(Severity::Warning, "lost", "/mnt/CANARY/logs is full."));
    let catalog = builder.finish().unwrap();
    part.commit(&catalog).unwrap();
    for format in FORMATS {
        let (text, _) = export(folder.path(), "old", format);
        assert_shareable(&text);
        assert!(
            !text.contains("SECRET") && (format != "html" || text.contains(r#""command":"train""#))
        );
    }
    wavetap(folder.path(), &["import", "old", "-o", "new"]);
    let report = String::from_utf8(wavetap(folder.path(), &["report", "new"]).stdout).unwrap();
    assert!(report.contains("--data CANARY --hf-token *** db://u:***@h"), "{report}");
}

#[test]
fn source_goes_into_a_file_only_on_request_and_is_then_listed() {
    let folder = private_folder();
    let source = folder.path().join("settings.py");
    fs::write(&source, "a = 1\nAPI_KEY = 'SECRET'\n").unwrap();
    let samples = format!(
        "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id\n\
         1000,65535,1,s_nop 0,{}:2,1\n",
        source.display()
    );
    fs::write(folder.path().join("1_pc_sampling_host_trap.csv"), samples).unwrap();
    let (text, _) = export(folder.path(), "1_pc_sampling_host_trap.csv", "html");
    assert!(text.contains(r#""settings.py:2""#) && !text.contains("SECRET"));
    assert_shareable(&text);

    let (text, said) = export(folder.path(), "1_pc_sampling_host_trap.csv", "html --source");
    assert!(text.contains("SECRET") && said.contains(&format!("2 lines of {}", source.display())));
    assert_shareable(&text);
}

#[test]
fn neither_the_tracers_log_nor_the_profile_gets_a_secret() {
    let Some(rocm) = Rocm::under_test().into_iter().next() else { return };
    let (node, folder) = (Node::with_gpus([Arch::Gfx90a]), TempDir::new().unwrap());
    let program = Build::new("tests/record/programs/scenarios.hip", rocm).executable();
    // The shell copies the log before the recorder turns it into tables.
    let script = r#""$0" early-exit --hf-token SECRET db://u:SECRET@h; cp -r profile/logs kept"#;
    let mut record = node.command(WAVETAP);
    record.current_dir(&folder).args(["record", "-o", "profile", "--", "sh", "-c", script]);
    record.arg(program).assert().success();

    let files = fs::read_dir(folder.path().join("kept")).unwrap();
    let logs: Vec<_> = files.flat_map(|it| fs::read(it.unwrap().path())).flatten().collect();
    let logs = String::from_utf8_lossy(&logs);
    assert!(logs.contains("early-exit --hf-token *** db://u:***@h") && !logs.contains("SECRET"));
    let (store, mut catalog) =
        (Store::open(&folder.path().join("profile")).unwrap(), Catalog::default());
    store.read_hosts(&mut catalog);
    for part in store.parts(|_| true, &mut catalog) {
        store.read_part(&part, &mut catalog, |_| true);
    }
    let stored = format!("{catalog:?}");
    assert!(stored.contains("--hf-token ***") && !stored.contains("SECRET"));
}

#[test]
fn csv_on_standard_output_has_no_raw_escape_and_a_file_has_the_name_as_it_is() {
    let folder = TempDir::new().unwrap();
    let kernel = json!({"ph": "X", "cat": "kernel", "name": "a\x1b[2J", "pid": 0, "tid": 7, "ts": 5, "dur": 1, "args": {"device": 0}});
    fs::write(folder.path().join("t.json"), json!({"traceEvents": [kernel]}).to_string()).unwrap();
    assert!(export(folder.path(), "t.json", "csv").0.contains(r"a\u{1b}[2J"));
    wavetap(folder.path(), &["export", "t.json", "-o", "t.csv"]);
    assert!(fs::read_to_string(folder.path().join("t.csv")).unwrap().contains("a\x1b[2J"));
}
