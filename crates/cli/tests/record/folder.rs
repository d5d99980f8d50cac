//! The profile's folder: what may be deleted from it, and damage to it.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

use crate::harness::*;

fn wavetap(folder: &Path, arguments: &str) -> Output {
    Command::new(*WAVETAP).current_dir(folder).args(arguments.split(' ')).output().unwrap()
}

#[track_caller]
fn succeed(folder: &Path, arguments: &str) -> Vec<u8> {
    let output = wavetap(folder, arguments);
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

/// All files and folders under `root`, relative to it.
fn tree(root: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(root).into_iter().flatten().map(Result::unwrap);
    let with_contents = |entry: fs::DirEntry| {
        let name = PathBuf::from(entry.file_name());
        let inner: Vec<_> = tree(&entry.path()).iter().map(|path| name.join(path)).collect();
        inner.into_iter().chain([name])
    };
    entries.flat_map(with_contents).collect()
}

fn files(root: &Path) -> BTreeSet<PathBuf> {
    tree(root).into_iter().filter(|path| root.join(path).is_file()).collect()
}

fn copy(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    assert!(Command::new("cp").arg("-r").args([from, to]).status().unwrap().success());
}

/// Files that a program might write, in each folder that a profile has too.
const PROGRAMS_FILES: [&str; 19] = [
    "config.yaml",
    "runs/events.tfevents",
    "runs/exp-1-20240101/00000.parquet",
    "samples/1.png",
    "samples/epoch-3/00001.parquet",
    "raw/data.bin",
    "raw/files-of-mine/a.csv",
    "logs/train.txt",
    "logs/train.log",
    "logs/worker-0-1700000000.log",
    "logs/rank-0/stdout.log",
    "logs/pass-2/loss.txt",
    "logs/assignment",
    "caches/summary-final",
    "staging/.tmp123456/a",
    "job/4711/0",
    "parts/wheel/mesh.stl",
    "processes/list/pids.txt",
    "links/urls.txt",
];

#[test]
fn replacing_a_profile_deletes_all_of_it_and_none_of_the_programs_files() {
    let Some(rocm) = any_rocm() else { return };
    let own: BTreeSet<_> = PROGRAMS_FILES.iter().map(PathBuf::from).collect();
    let write = PROGRAMS_FILES.map(|it| format!("mkdir -p $(dirname {it}); echo mine >{it}"));
    // The second leaves logs, and the marker of its recorder.
    for (ending, problems) in [("true", vec![]), ("kill -9 $PPID", vec!["cut_short"])] {
        let script = format!(r#"cd profile; {}; "$0" blocks 1; {ending}"#, write.join("; "));
        let program = scenarios(rocm);
        let arguments = ["-c", &script, program.to_str().unwrap()];
        let recording = Recorder::on(&two_gpus()).program("sh", &arguments).run();
        assert_eq!((recording.kernels(), recording.problems()), (vec![("first()", 1)], problems));

        let (folder, profile) = (recording.folder.path(), recording.folder.path().join("profile"));
        copy(Path::new("../../tests/stores/1/measured.wavetap"), &folder.join("old"));
        for command in ["import -f -o profile old", "record -f -o profile true"].repeat(2) {
            let before = files(&profile);
            succeed(folder, command);
            let stayed = &before & &files(&profile);
            let is_rewritten = |path: &&PathBuf| {
                let name = path.file_name().unwrap().to_str().unwrap();
                name == "wavetap.json" || name.starts_with("host-") || name.starts_with("summary-0")
            };
            assert_eq!(
                Vec::from_iter(stayed.iter().filter(|it| !is_rewritten(it))),
                Vec::from_iter(&own)
            );
            assert!(
                !String::from_utf8(succeed(folder, "report profile")).unwrap().contains("error")
            );
        }
    }
}

#[test]
fn a_profile_of_the_first_release_is_replaced_whole() {
    let folder = tempfile::tempdir().unwrap();
    copy(Path::new("../../tests/stores/1/measured.wavetap"), &folder.path().join("old"));
    let before = files(&folder.path().join("old"));
    succeed(folder.path(), "record -f -o old true");
    let mut stayed = &before & &files(&folder.path().join("old"));
    stayed.retain(|path| !path.ends_with("host-vm.parquet"));
    assert_eq!(Vec::from_iter(stayed), [Path::new("wavetap.json")]);
}

#[test]
fn a_folder_with_another_programs_wavetap_json_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mine = folder.path().join("mine");
    fs::create_dir_all(mine.join("raw")).unwrap();
    fs::write(mine.join("raw/data.bin"), "data").unwrap();
    copy(Path::new("../../examples/pipeline.wavetap"), &folder.path().join("other"));
    for config in [r#"{"my":"config"}"#, r#"{"format":"mine","version":1}"#, "not JSON"] {
        fs::write(mine.join("wavetap.json"), config).unwrap();
        for command in ["record -f -o mine true", "import -f -o mine other"] {
            let output = wavetap(folder.path(), command);
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(!output.status.success() && said.contains("not written by wavetap"), "{said}");
            assert_eq!(fs::read_to_string(mine.join("wavetap.json")).unwrap(), config);
            assert_eq!(files(&mine).len(), 2);
        }
    }
}

#[test]
fn the_same_command_works_again_after_a_write_has_failed() {
    let folder = tempfile::tempdir().unwrap();
    copy(Path::new("../../examples/pipeline.wavetap"), &folder.path().join("other"));
    // No file at all, and then none as large as a table.
    for blocks in [0, 1] {
        for command in [format!("record -o r{blocks} true"), format!("import -o i{blocks} other")] {
            let script = format!(r#"trap '' XFSZ; ulimit -f {blocks}; exec "$0" {command}"#);
            let mut limited = Command::new("sh");
            let output = limited.current_dir(&folder).args(["-c", &script, *WAVETAP]).output();
            assert_eq!(output.unwrap().status.code(), Some(2), "{command}");
            succeed(folder.path(), &command);
        }
    }
    // What a full disk left of the first release's manifest.
    fs::create_dir(folder.path().join("empty")).unwrap();
    fs::write(folder.path().join("empty/wavetap.json"), "").unwrap();
    succeed(folder.path(), "record -o empty true");
}

/// Asserts that after `harm` a copy of the profile `original` is reported as damaged.
#[track_caller]
fn assert_noticed(original: &Path, what: &str, harm: impl Fn(&Path)) {
    let folder = original.parent().unwrap();
    copy(original, &folder.join("harmed"));
    harm(&folder.join("harmed"));
    let report: Value = serde_json::from_slice(&succeed(folder, "report harmed --json")).unwrap();
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.iter().any(|it| it["code"] == "damaged"), "{what}: {findings:#?}");
}

/// Deletes a part from every table.
fn remove_part(profile: &Path, part: &Path) {
    let folders = tree(profile).into_iter().filter(|path| path.ends_with(part));
    folders.for_each(|folder| fs::remove_dir_all(profile.join(folder)).unwrap());
}

#[test]
fn any_file_table_or_part_that_is_changed_or_gone_is_noticed() {
    let Some(rocm) = any_rocm() else { return };
    let recording = Recorder::on(&two_gpus()).scenario(rocm, &["workers"]);
    let (folder, profile) = (recording.folder.path(), recording.folder.path().join("profile"));
    assert!(["gpus", "links", "clocks"].iter().all(|table| profile.join(table).exists()));
    let holds_data =
        |file: &&PathBuf| !file.ends_with("wavetap.json") && !file.starts_with("caches");
    for file in files(&profile).iter().filter(holds_data) {
        assert_noticed(&profile, &format!("a bit of {file:?}"), |harmed| {
            let mut bytes = fs::read(harmed.join(file)).unwrap();
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            fs::write(harmed.join(file), bytes).unwrap();
        });
    }
    succeed(folder, "import profile -o imported");
    for profile in [profile, folder.join("imported")] {
        let is_table = |path: &PathBuf| path.iter().count() == 1 && profile.join(path).is_dir();
        for table in tree(&profile).iter().filter(|it| is_table(it) && !it.ends_with("caches")) {
            let remove = |harmed: &Path| fs::remove_dir_all(harmed.join(table)).unwrap();
            assert_noticed(&profile, &format!("{table:?}"), remove);
        }
        for part in tree(&profile.join("parts")).iter().filter(|it| it.iter().count() == 1) {
            assert_noticed(&profile, &format!("{part:?}"), |harmed| remove_part(harmed, part));
        }
    }
}

#[test]
fn the_loss_of_the_logs_of_a_killed_recorder_is_noticed() {
    let recording = Recorder::on(&two_gpus()).program("sh", &["-c", "kill -9 $PPID"]).run();
    assert_noticed(&recording.folder.path().join("profile"), "logs", |harmed| {
        fs::remove_dir_all(harmed.join("logs")).unwrap();
    });
}

#[test]
fn a_profile_of_the_first_release_misses_its_gpus_clocks_and_run() {
    let folder = tempfile::tempdir().unwrap();
    let old = folder.path().join("old");
    copy(Path::new("../../tests/stores/1/measured.wavetap"), &old);
    for table in ["gpus", "clocks"] {
        assert_noticed(&old, table, |harmed| fs::remove_dir_all(harmed.join(table)).unwrap());
    }
    assert_noticed(&old, "run", |harmed| remove_part(harmed, Path::new("vm-1154-95512175332")));
}

#[test]
fn a_program_that_cannot_start_costs_no_profile_and_gets_its_true_cause() {
    let folder = tempfile::tempdir().unwrap();
    succeed(folder.path(), "record -o profile -- true");
    let before = tree(&folder.path().join("profile"));
    for (name, mode) in [("crlf.sh", 0o755), ("plain.sh", 0o644)] {
        fs::write(folder.path().join(name), "#!/bin/sh\r\ntrue\r\n").unwrap();
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    for (program, cause) in [
        ("./crlf.sh", r#"its #! line names "/bin/sh\r""#),
        ("./plain.sh", "it is not executable"),
        ("crlf.sh", "write ./crlf.sh"),
        ("./none.sh", "there is no such program"),
    ] {
        let output = wavetap(folder.path(), &format!("record --force -o profile -- {program}"));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
        assert_eq!(tree(&folder.path().join("profile")), before);
    }
}
