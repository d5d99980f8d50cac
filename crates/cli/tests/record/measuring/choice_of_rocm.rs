//! Only the tools of the ROCm that the program loads are used, and as that release needs.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;
use wavetap_virtual_node::{shared_data, tools_folder};

use super::*;

const SITE: &str = "venv/lib/python3.12/site-packages";
const AQLPROFILE: &str = "libhsa-amd-aqlprofile64.so";

/// Installations whose libraries are empty files, and whose Python is `true`. The ROCm in `system`
/// has everything, and is on `PATH`.
struct Host(TempDir);

impl Host {
    fn new() -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        host.add_rocm("system", &["bin/rocprofv3", &format!("lib/{AQLPROFILE}")]);
        host.copy("/bin/true", "base/bin/python3.12");
        host.write("venv/pyvenv.cfg", "include-system-site-packages = false\n");
        fs::create_dir(host.path("venv/bin")).unwrap();
        for name in ["python", "python3"] {
            symlink(host.path("base/bin/python3.12"), host.path("venv/bin").join(name)).unwrap();
        }
        host
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// In a process of its own, since a file that we had open for writing may be busy.
    fn copy(&self, from: impl AsRef<Path>, to: &str) {
        let mut install = Command::new("install");
        assert!(
            install.arg("-D").arg(from.as_ref()).arg(self.path(to)).status().unwrap().success()
        );
    }

    fn script(&self, name: &str, text: &str) {
        self.write("source", text);
        self.copy(self.path("source"), name);
    }

    /// Its rocprofv3 leaves `root` in the file `used`, and has the `extra` words in its text.
    fn add_rocprofv3(&self, root: &str, extra: &str) {
        let stand_in = fs::read_to_string("tests/record/programs/rocprofv3").unwrap();
        let text = stand_in.replacen('\n', &format!("\necho {root} >used # {extra}\n"), 1);
        self.script(&format!("{root}/bin/rocprofv3"), &text);
    }

    fn add_rocm(&self, root: &str, files: &[&str]) {
        for file in files.iter().chain(&["lib/libhsa-runtime64.so"]) {
            match *file {
                "bin/rocprofv3" => self.add_rocprofv3(root, ""),
                _ => self.write(&format!("{root}/{file}"), ""),
            }
        }
    }

    /// `@` in a word stands for the host's folder.
    fn recorder(&self, node: &Node, first_on_path: &str, options: &str, command: &str) -> Recorder {
        let [first, system] = [first_on_path, "system/bin"].map(|it| self.path(it));
        let path =
            format!("{}:{}:{}", first.display(), system.display(), env::var("PATH").unwrap());
        let command = command.replace('@', self.0.path().to_str().unwrap());
        let command = words(&command);
        (Recorder::on(node).env("PATH", path).env("ROCM_PATH", self.path("system")))
            .options(&words(options))
            .program(command[0], &command[1..])
    }

    /// The ROCm whose rocprofv3 ran, `tracer`, or the error.
    fn choice(&self, first_on_path: &str, options: &str, command: &str) -> String {
        let node = two_gpus();
        let mut recorder = self.recorder(&node, first_on_path, options, command);
        let output = recorder.command.output().unwrap();
        match fs::read_to_string(recorder.folder.path().join("used")) {
            Ok(root) => root.trim().to_owned(),
            Err(_) if output.status.code() == Some(2) => String::from_utf8(output.stderr).unwrap(),
            Err(_) => "tracer".to_owned(),
        }
    }
}

fn text_of(recording: &Recording, file: &str) -> String {
    fs::read_to_string(recording.folder.path().join(file)).unwrap_or_default()
}

#[test]
fn pips_rocm_is_found_however_its_python_is_started() {
    let (host, package) = (Host::new(), format!("{SITE}/_rocm_sdk_core"));
    assert_eq!(host.choice("venv/bin", "--pmc SQ_WAVES", "python"), "system");

    host.add_rocm(&package, &["bin/rocprofv3", "lib/librocprof-trace-decoder.so"]);
    host.script("venv/bin/serve", &format!("#!{}\n", host.path("venv/bin/python").display()));
    host.script("by-env", "#!/usr/bin/env python3\n");
    for (path, command) in [
        ("venv/bin", "python train.py"),
        ("venv/bin", "@/by-env"),
        ("none", "@/venv/bin/python"),
        ("none", "@/venv/bin/serve"),
        ("none", "env PATH=@/venv/bin nice=1 python"),
    ] {
        assert_eq!(host.choice(path, "--instructions", command), package, "{command}");
    }

    // What pip puts on PATH is only a script that starts the real one.
    let entry =
        format!("#!{}\nfrom rocm_sdk_core._cli import x\n", host.path("venv/bin/python").display());
    host.script("venv/bin/rocprofv3", &entry);
    assert_eq!(host.choice("venv/bin", "--backend rocprofv3 --instructions", "true"), package);
}

#[test]
fn pytorchs_own_rocm_never_gets_the_systems_tools() {
    let host = Host::new();
    host.add_rocm(&format!("{SITE}/torch"), &[]);
    let refusal = host.choice("venv/bin", "--pmc SQ_WAVES", "python");
    assert!(refusal.contains("neither was found") && refusal.contains("torch/lib"), "{refusal}");
    let refusal = host.choice("venv/bin", "--pc-sampling", "python");
    assert!(refusal.contains("system/bin/rocprofv3, which belongs to another ROCm"), "{refusal}");

    host.write(&format!("{SITE}/torch/lib/{AQLPROFILE}"), "");
    assert_eq!(host.choice("venv/bin", "--pmc SQ_WAVES", "python"), "tracer");
}

#[test]
fn the_tracer_measures_a_script_and_ranks_unless_the_rocm_is_too_old_for_it() {
    let host = Host::new();
    host.script("run.sh", "#!/bin/sh\n");
    host.script("venv/bin/torchrun", "#!/usr/bin/env python3\n");
    for (version, choice) in [("7.0.2", "tracer"), ("6.4.1-83", "system")] {
        host.write("system/.info/version", version);
        for command in ["@/run.sh", "torchrun"] {
            assert_eq!(host.choice("venv/bin", "--pmc SQ_WAVES", command), choice, "{command}");
        }
    }
    host.add_rocm(&format!("{SITE}/torch"), &[]);
    assert_eq!(host.choice("venv/bin", "--pmc SQ_WAVES", "@/run.sh"), "tracer");
}

#[test]
fn a_program_is_counted_with_the_rocm_that_it_links() {
    let Some(program) = launches() else { return };
    let (host, node) = (Host::new(), two_gpus());
    for launcher in ["", "nice -n 1"] {
        let command = format!("{launcher} {} moves=1", program.display());
        let recording = host.recorder(&node, "none", "--pmc SQ_WAVES", &command).run();
        assert_eq!((text_of(&recording, "used"), recording.problems()), (String::new(), vec![]));
        assert_eq!(recording.measured().numbers().len(), 1);
    }
}

#[test]
fn instructions_are_traced_without_aqlprofiles_package_of_headers() {
    let Some(program) = launches() else { return };
    // Its name is as long as that of the original, so the program's search path can be replaced.
    let copy =
        tempfile::Builder::new().prefix("copy").rand_bytes(6).tempdir_in(tools_folder()).unwrap();
    let script = r#"cp -al ../rocm-7.2.4/. . && rm lib/libhsa-amd-aqlprofile64.so &&
        LC_ALL=C sed "s|/rocm-7.2.4/|/${PWD##*/}/|g" "$0" >program && chmod +x program"#;
    let status = Command::new("sh").args(["-c", script]).arg(program).current_dir(&copy).status();
    assert!(status.unwrap().success());

    let node = two_gpus();
    let recorder = with_tracer(&node, "--instructions --trace-cu 0");
    let recording = recorder.program(copy.path().join("program"), &["moves=1"]).run();
    assert_eq!((recording.problems(), recording.measured().catalog.traces.len()), (vec![], 1));
}

#[test]
fn an_old_rocprofv3_samples_by_host_traps_and_refuses_what_it_lacks() {
    let (host, node) = (Host::new(), Node::with_gpus([Arch::Gfx942]));
    for (version, method) in [("7.0.0", "stochastic"), ("6.4.1", "host_trap")] {
        host.write("system/.info/version", version);
        let recording = host.recorder(&node, "none", "--pc-sampling", "true").run();
        assert!(text_of(&recording, "rocprofv3-arguments").contains(method), "{version}");
    }
    assert!(
        host.choice("none", "--pc-sampling-method stochastic", "true").contains("7.0 or later")
    );
    host.write("system/.info/version", "7.0.0");
    let short = "--pc-sampling-method stochastic --pc-sampling-interval 1024";
    assert!(host.choice("none", short, "true").contains("at least 65536"));
    host.script("system/bin/rocprofv3", "#!/bin/sh\n# --kernel-trace\n");
    assert!(host.choice("none", "--backend rocprofv3 --delay 1", "true").contains("6.4 or later"));
}

#[test]
fn a_rocprofv3_that_has_rocpd_writes_that_unless_it_samples() {
    let Some(timeline) = shared_data("data/profiles/rocpd/r9700x4-llamacpp") else { return };
    let (host, node) = (Host::new(), Node::with_gpus([Arch::Gfx942]));
    host.add_rocprofv3("system", "rocpd");
    let record = |options: &str, replay: &Path| {
        let options = format!("--backend rocprofv3 {options}");
        host.recorder(&node, "none", &options, "true").env("REPLAY", replay).run()
    };
    let recording = record("", &timeline);
    let direct = recording.wavetap(&["report", timeline.to_str().unwrap(), "--json"]);
    let direct: Value = serde_json::from_str(&direct).unwrap();
    assert!(!recording.kernels().is_empty());
    assert_eq!(recording.report["totals"], direct["totals"]);
    assert!(
        text_of(&record("--pc-sampling", &timeline), "rocprofv3-arguments").contains("format csv")
    );

    // Two kernels, and in each of the three runs the same counts.
    let Some(counts) = shared_data("data/cases/kernel-replay-rocpd") else { return };
    let recording = record(&format!("--counters {TWO_PASSES}"), &counts);
    assert_eq!(text_of(&recording, "rocprofv3-arguments").matches("format rocpd").count(), 3);
    assert_eq!((recording.problems(), recording.kernels()), (vec![], vec![("scale(float*)", 2)]));
    assert_eq!(recording.measured().values("SQ_INSTS_VALU"), [Some(20480.0); 2]);
    assert_eq!(recording.measured().values("SQ_WAVES"), [Some(1024.0); 2]);
}

#[test]
fn counters_that_rocprofv3_lacks_are_given_as_definitions() {
    let (host, node) = (Host::new(), Node::with_gpus([Arch::Gfx942]));
    let known = "{name: SQ_WAVES, description: '', definitions: [{architectures: [gfx942], block: SQ, event: 4}]}";
    let own = format!("rocprofiler-sdk:\n  counters-schema-version: 1\n  counters: [{known}]\n");
    host.write("system/share/rocprofiler-sdk/counter_defs.yaml", &own);
    let names = "SQC_DCACHE_INFLIGHT_LEVEL_ACCUM SQ_VMEM_TA_ADDR_FIFO_FULL SQ_WAVES";
    let recording =
        host.recorder(&node, "none", &format!("--backend rocprofv3 --pmc {names}"), "true").run();

    assert!(text_of(&recording, "rocprofv3-arguments").contains(names));
    let given = text_of(&recording, "rocprofv3-definitions");
    for part in ["name: SQC_DCACHE_INFLIGHT_LEVEL\n", "event: 337", "accumulate(", "event: 138"] {
        assert!(given.contains(part), "{part} in {given}");
    }
    assert!(!given.contains("SQ_WAVES"), "{given}");
}
