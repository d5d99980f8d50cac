//! `wavetap export`, as a user runs it. What the formats hold is tested in `wavetap-export`.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use assert_cmd::assert::OutputAssertExt;
use tempfile::TempDir;
use wavetap_profile::store::Store;
use wavetap_profile::{Builder, Catalog, Dispatch, Finding, GpuEntry, Lane, Process, Severity};
use wavetap_virtual_node::{Arch, Build, Gpu, Node, Perfetto, Rocm};

const WAVETAP: &str = env!("CARGO_BIN_EXE_wavetap");

/// A folder that holds `profile`, with a kernel of 7 ns at each of `starts`.
fn folder_with_profile(starts: impl IntoIterator<Item = i64>) -> TempDir {
    let folder = TempDir::new().unwrap();
    let store = Store::create(&folder.path().join("profile")).unwrap();
    let mut part = store.add_part("part").unwrap();
    let mut builder = Builder::new(Catalog::default(), &mut part);
    let catalog = &mut builder.catalog;
    let gpu = catalog.add_gpu(GpuEntry { key: "0000:c1:00.0".into(), ..GpuEntry::default() });
    let process = catalog.add_process(Process { key: "app".into(), ..Process::default() });
    catalog.findings.push(Finding::new(Severity::Info, "notable", "Merely notable."));
    catalog.findings.push(Finding::new(Severity::Warning, "lost", "Lost \x1b[2J\none."));
    let (lane, kernel) = (Lane { gpu, process, ..Lane::default() }, catalog.names.intern("scale"));
    for start in starts {
        let (start_ns, end_ns) = (Some(start), Some(start + 7));
        builder.add_dispatch(Dispatch { lane, kernel, start_ns, end_ns, ..Dispatch::default() });
    }
    let catalog = builder.finish().unwrap();
    store.write_hosts(&catalog).unwrap();
    part.commit(&catalog).unwrap();
    folder
}

fn export(folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(WAVETAP);
    command.current_dir(folder).arg("export").args(arguments.split(' '));
    command
}

#[track_caller]
fn assert_refused(folder: &TempDir, arguments: &str, reason: &str) {
    let outcome = export(folder, arguments).assert().code(2);
    let message = String::from_utf8_lossy(&outcome.get_output().stderr);
    assert!(message.contains(reason), "{message}");
}

fn read(folder: &TempDir, name: impl AsRef<Path>) -> Vec<u8> {
    fs::read(folder.path().join(name)).unwrap()
}

#[test]
fn the_extension_tells_the_format_unless_one_is_given() {
    let folder = folder_with_profile([0]);
    for (arguments, start) in [
        ("out.pftrace", "\n"),
        ("out.JSON", "{"),
        ("out.csv", "gpu,"),
        ("out.csv --table calls", "process,"),
        ("out.csv --format chrome", "{"),
    ] {
        export(&folder, &format!("profile -o {arguments}")).assert().success().stdout("");
        let name = arguments.split(' ').next().unwrap();
        assert!(read(&folder, name).starts_with(start.as_bytes()), "{arguments}");
    }
    assert_refused(&folder, "profile -o out.txt", "give --format");
    assert_refused(&folder, "profile -o out.json --table calls", "only for --format csv");
}

#[test]
fn a_timeline_can_be_opened_again_with_its_gpus_and_findings() {
    let folder = folder_with_profile([100, 200]);
    for name in ["out.json", "out.pftrace"] {
        export(&folder, &format!("profile -o {name}")).assert().success();
        let mut report = Command::new(WAVETAP);
        let report = report.current_dir(&folder).args(["report", "--json", name]).output();
        let report: serde_json::Value = serde_json::from_slice(&report.unwrap().stdout).unwrap();
        assert_eq!(report["gpus"][0]["pci"], "0000:c1:00.0");
        assert_eq!(report["gpus"][0]["kernel_ns"], 14);
        assert_eq!(report["kernels"][0]["name"], "scale");
        assert_eq!(report["totals"]["recorded_ns"], 107);
        assert_eq!(report["findings"][0]["message"], "Lost \x1b[2J\none.");
    }
}

#[test]
fn perfetto_counts_every_kernel_and_nanosecond() {
    let Some(perfetto) = Perfetto::installed() else { return };
    let folder = folder_with_profile((0..20_000).map(|index| (1 << 60) + index * 3));
    for name in ["out.pftrace", "out.json"] {
        export(&folder, &format!("profile -o {name}")).assert().success();
        let sql = "select count(*) || ' ' || sum(dur) from slice where category = 'kernel'";
        assert_eq!(perfetto.query(&folder.path().join(name), sql), ["20000 140000"]);
    }
}

#[test]
fn a_program_that_waits_for_one_of_two_gpus_shows_both_kernels() {
    let Some(perfetto) = Perfetto::installed() else { return };
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/wait_for_one_gpu.hip");
    let sql =
        "select printf('%s -> %s on %s', call.name, kernel.name, substr(kernel.group_name, 1, 16))
        from placed kernel left join flow on slice_in = kernel.id
        left join slice call on call.id = slice_out where kernel.category = 'kernel'";
    for rocm in Rocm::under_test() {
        let slow = Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::from_millis(300));
        let node = Node::builder().gpu(Arch::Gfx90a).gpu(slow).build();
        let folder = TempDir::new().unwrap();
        let mut record = node.command(WAVETAP);
        record.current_dir(&folder).args(["record", "-o", "profile", "--"]);
        record.arg(Build::new(&source, rocm).executable()).assert().success();

        let expected = [("abandoned", 1), ("awaited", 0)].map(|(kernel, gpu)| {
            format!("hipLaunchKernel -> {kernel}() on GPU {}", node.gpus()[gpu].pci)
        });
        for name in ["out.pftrace", "out.json"] {
            export(&folder, &format!("profile -o {name}")).assert().success();
            let mut kernels = perfetto.query(&folder.path().join(name), sql);
            kernels.sort();
            assert_eq!(kernels, expected, "ROCm {rocm}, {name}");
        }
    }
}

#[test]
fn warnings_go_to_standard_error_as_plain_text() {
    let folder = folder_with_profile([0]);
    let outcome = export(&folder, "profile --format csv -o -").assert().success();
    let outcome = outcome.stderr("wavetap: warning: Lost \\u{1b}[2J\\none.\n");
    assert_eq!(String::from_utf8_lossy(&outcome.get_output().stdout).lines().count(), 2);
}

#[test]
fn options_that_a_format_cannot_honour_are_refused() {
    let folder = folder_with_profile([100]);
    assert_refused(&folder, "profile --dispatch 1 -o out.csv", "no CSV table has");
    assert_refused(&folder, "profile --by range -o out.json", "only for --format html");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = folder_with_profile(0..20_000);
    for format in ["perfetto", "chrome", "csv"] {
        let mut command = export(&folder, &format!("profile --format {format} -o -"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        child.wait_with_output().unwrap().assert().success().stderr("");
    }
}

#[test]
fn a_failure_leaves_the_old_file_and_nothing_else() {
    let folder = folder_with_profile([i64::MIN, i64::MAX - 7]);
    fs::write(folder.path().join("out.json"), "old").unwrap();
    assert_refused(&folder, "profile -o out.json", "292 years");
    assert_refused(&folder, "absent -o new.json", "absent");
    assert_refused(&folder, "profile -o absent/new.csv", "cannot write absent/new.csv");
    assert_refused(&folder, "profile --format csv -o absent/", "is a folder");
    assert_eq!(read(&folder, "out.json"), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn inputs_and_profiles_are_not_written_to() {
    let folder = folder_with_profile([0]);
    let at = |name| folder.path().join(name);
    fs::create_dir(at("traces")).unwrap();
    // It also serves as a topology.
    let input = "Agent 1\n  Name: gfx942\n  Node: 1\n  Device Type: GPU\n  BDFID: 256\n";
    fs::write(at("traces/trace.csv"), input).unwrap();
    symlink("traces/trace.csv", at("link.csv")).unwrap();
    symlink("profile/dispatches", at("table")).unwrap();

    assert_refused(&folder, "traces/trace.csv -o ./traces/../traces/trace.csv", "is an input");
    assert_refused(&folder, "traces/trace.csv -o link.csv", "is an input");
    assert_refused(&folder, "profile --topology link.csv -o link.csv", "is an input");
    assert_refused(&folder, "traces -o traces/trace.csv", "is in the input folder");
    for name in ["profile/wavetap.json", "profile/calls", "profile/gpus/new", "table/new"] {
        assert_refused(&folder, &format!("profile --format csv -o {name}"), "of the profile");
    }
    assert_eq!(read(&folder, "traces/trace.csv"), input.as_bytes());

    // Beside the tables is fine, again and again.
    for _ in 0..2 {
        export(&folder, "profile -o profile/kernels.csv").assert().success();
    }
}

#[test]
fn links_pipes_and_permissions_stay() {
    let folder = folder_with_profile([0]);
    let at = |name| folder.path().join(name);
    let mode = |name| fs::metadata(at(name)).unwrap().permissions().mode();
    fs::write(at("usual"), "").unwrap();
    export(&folder, "profile -o new.csv").assert().success();
    assert_eq!(mode("new.csv"), mode("usual"));

    fs::set_permissions(at("usual"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("usual", at("link.csv")).unwrap();
    export(&folder, "profile -o link.csv").assert().success();
    assert_eq!((read(&folder, "usual"), mode("usual") & 0o777), (read(&folder, "new.csv"), 0o600));

    Command::new("mkfifo").arg(at("pipe.csv")).assert().success();
    let child = export(&folder, "profile -o pipe.csv").stderr(Stdio::null()).spawn().unwrap();
    assert_eq!(read(&folder, "pipe.csv"), read(&folder, "new.csv"));
    child.wait_with_output().unwrap().assert().success();
    assert!(fs::metadata(at("pipe.csv")).unwrap().file_type().is_fifo());
}
