//! What the project says of itself.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use serde_json::Value;

const ROOT: &str = "../..";

#[test]
fn each_crate_uses_only_those_of_lower_layers() {
    let architecture = fs::read_to_string(Path::new(ROOT).join("ARCHITECTURE.md")).unwrap();
    let row = Regex::new(r"(?m)^\| (\d|tests) \| `([a-z-]+)` \|").unwrap();
    let layers: HashMap<_, _> = row
        .captures_iter(&architecture)
        .map(|it| it.extract())
        .map(|(_, [layer, name])| (name, layer))
        .collect();
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(["metadata", "--no-deps", "--format-version=1"]).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    assert_eq!(packages.len(), layers.len(), "ARCHITECTURE.md has {layers:?}");
    let layer = |package: &Value| {
        layers[package["name"].as_str().unwrap().strip_prefix("wavetap-").unwrap_or("cli")]
    };
    for package in packages.iter().filter(|package| layer(package) != "tests") {
        let used = package["dependencies"].as_array().unwrap().iter();
        for used in used.filter(|it| it["kind"] != "dev") {
            let (name, other) = (&package["name"], &used["name"]);
            let is_ours = used["path"].is_string();
            assert!(!is_ours || layer(used) < layer(package), "{name} may not use {other}");
            let is_heavy = other == "datafusion" || other == "ballista";
            assert!(!is_heavy || name == "wavetap-sql", "{name} may not use {other}");
        }
    }
}

fn pages() -> Vec<PathBuf> {
    let folders = ["", "docs"].map(|folder| Path::new(ROOT).join(folder));
    let files = folders.iter().flat_map(|folder| folder.read_dir().unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|it| it.extension() == Some("md".as_ref()))
        .collect()
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let anchor = |heading: &str| {
        let heading = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        heading.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for (whole, [file, place]) in link.captures_iter(&text).map(|it| it.extract()) {
            let target =
                if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let has_place = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == place)
            };
            if !target.exists()
                || !place.is_empty() && !fs::read_to_string(target).is_ok_and(has_place)
            {
                broken.push(format!("{}: {whole}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn man_pages_and_completions_have_the_commands() {
    let generate = |arguments: &[&str]| {
        let mut wavetap = Command::new(env!("CARGO_BIN_EXE_wavetap"));
        let output = wavetap.arg("generate").args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let folder = tempfile::tempdir().unwrap();
    generate(&["man", folder.path().join("man1").to_str().unwrap()]);
    let page = fs::read_to_string(folder.path().join("man1/wavetap-record.1")).unwrap();
    assert!(page.contains(r"\-\-paused"));

    let script = generate(&["completions", "bash"]);
    let ask = "COMP_WORDS=(wavetap record --pau) COMP_CWORD=2; _wavetap wavetap --pau record";
    fs::write(folder.path().join("ask"), format!("{script}\n{ask}; echo $COMPREPLY")).unwrap();
    let answer = Command::new("bash").arg(folder.path().join("ask")).output().unwrap();
    assert_eq!(answer.stdout, b"--paused\n");
}
