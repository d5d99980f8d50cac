//! The disk that a recording takes while its program runs, and the wait after that has ended.
//! The programs, the tracer and ROCm are real, and the GPU is the virtual node's.
//!
//!     cargo bench -p wavetap --bench conversion
//!
//! `WAVETAP` names the binaries to compare, separated by `:`, and `LAUNCHES` replaces the 10 million.
//! For a real GPU, `STORM` names a program that launches as many kernels as its argument says, and
//! `SHORT` one that sets a range and ends.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use wavetap_virtual_node::{Arch, Build, Gpu, Node, Rocm};

const PROCESSES: u32 = 1000;

struct Measured {
    /// The most that the profile took on the disk, and what it takes in the end.
    peak_bytes: u64,
    final_bytes: u64,
    files: u64,
    program_seconds: f64,
    /// From the end of the program to that of wavetap.
    wait_seconds: f64,
    /// The recorder's own: while the program ran, and in all.
    cpu_seconds: [f64; 2],
    peak_memory_bytes: u64,
}

/// The bytes that all under `path` takes on the disk, and the number of its files.
fn usage(path: &Path) -> (u64, u64) {
    let own = path.metadata().map_or((0, 0), |it| (it.blocks() * 512, it.is_file().into()));
    let inner = fs::read_dir(path).into_iter().flatten().flatten().map(|it| usage(&it.path()));
    inner.fold(own, |sum, more| (sum.0 + more.0, sum.1 + more.1))
}

/// User and system time, from `/proc/PID/stat`, where a tick is 10 ms.
fn cpu_seconds(stat: &str) -> f64 {
    let fields = stat.rsplit(") ").next().unwrap().split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// Records `script`, which gets `program` as `$0`.
fn measure(node: Option<&Node>, wavetap: &Path, script: &str, program: &Path) -> Measured {
    let scratch = tempfile::tempdir().unwrap();
    let (profile, end) = (scratch.path().join("profile"), scratch.path().join("end"));
    let script = format!(": >start; {script}; cat /proc/$PPID/stat >end");
    let mut command = node.map_or_else(|| Command::new(wavetap), |node| node.command(wavetap));
    command
        .current_dir(&scratch)
        .args(["record", "-o", "profile", "sh", "-c", &script])
        .arg(program);
    let mut recorder = command.stdout(Stdio::null()).spawn().unwrap();

    let own = |file| fs::read_to_string(format!("/proc/{}/{file}", recorder.id())).unwrap();
    let (mut peak_bytes, mut peak_memory_bytes) = (0, 0);
    // Its times can be read for as long as it is a zombie.
    for look in (0..).take_while(|_| !own("stat").contains(") Z ")) {
        if look % 10 == 0 {
            peak_bytes = peak_bytes.max(usage(&profile).0);
        }
        let status = own("status");
        let peak =
            status.lines().find_map(|it| it.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        peak_memory_bytes = peak.map_or(peak_memory_bytes, |it| it.parse::<u64>().unwrap() << 10);
        thread::sleep(Duration::from_millis(10));
    }
    let ended = end.metadata().unwrap().modified().unwrap();
    let wait_seconds = ended.elapsed().unwrap().as_secs_f64();
    let cpu_seconds = [fs::read_to_string(end).unwrap(), own("stat")].map(|it| cpu_seconds(&it));
    assert!(recorder.wait().unwrap().success());

    let started = scratch.path().join("start").metadata().unwrap().modified().unwrap();
    let (final_bytes, files) = usage(&profile);
    Measured {
        peak_bytes: peak_bytes.max(final_bytes),
        final_bytes,
        files,
        program_seconds: ended.duration_since(started).unwrap().as_secs_f64(),
        wait_seconds,
        cpu_seconds,
        peak_memory_bytes,
    }
}

fn print(work: &str, it: &Measured) {
    let megabytes = |bytes| bytes as f64 / 1e6;
    println!(
        "  {work} in {:.1} s: {:.1} MB on disk at most, {:.1} MB in {} files at the end; wait at exit \
         {:.2} s; the recorder took {:.2} s of CPU during the run, {:.2} s after it, and {:.0} MB",
        it.program_seconds,
        megabytes(it.peak_bytes),
        megabytes(it.final_bytes),
        it.files,
        it.wait_seconds,
        it.cpu_seconds[0],
        it.cpu_seconds[1] - it.cpu_seconds[0],
        megabytes(it.peak_memory_bytes),
    );
}

/// The virtual node, unless programs for a real GPU are given, and the two programs.
fn set_up() -> Option<(Option<Node>, PathBuf, PathBuf)> {
    if let Some((storm, short)) = env::var_os("STORM").zip(env::var_os("SHORT")) {
        return Some((None, storm.into(), short.into()));
    }
    let rocm = *Rocm::under_test().last()?;
    println!("ROCm {rocm} on the virtual node");
    let gpu = Gpu::builder(Arch::Gfx90a).kernel_duration(Duration::ZERO);
    let node = Node::builder().gpu(gpu).without_ledger().build();
    let storm = Build::new("benches/programs/storm.hip", rocm).executable();
    let roctx = Build::new("tests/record/programs/rocprofiler-sdk-roctx.c", rocm).shared_library();
    let short = Build::new("benches/programs/one_range.c", rocm).link_file(roctx).executable();
    Some((Some(node), storm, short))
}

fn main() {
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !env::args().any(|argument| argument == "--bench") {
        return;
    }
    let Some((node, storm, short)) = set_up() else { return };
    let binaries = env::var_os("WAVETAP").unwrap_or(env!("CARGO_BIN_EXE_wavetap").into());
    let launches: u64 = env::var("LAUNCHES").map_or(10_000_000, |it| it.parse().unwrap());

    for wavetap in env::split_paths(&binaries) {
        println!("{}", wavetap.display());
        let [few, many] = [launches / 10, launches].map(|launches| {
            let measured = measure(node.as_ref(), &wavetap, &format!(r#""$0" {launches}"#), &storm);
            print(&format!("{launches} launches"), &measured);
            (launches as f64, measured.peak_bytes as f64)
        });
        let each = (many.1 - few.1) / (many.0 - few.0);
        let fixed = (few.1 - each * few.0) / 1e6;
        println!("  disk while the program runs: {each:.1} bytes a launch, plus {fixed:.0} MB");
        let script = format!(r#"for _ in $(seq {PROCESSES}); do "$0"; done"#);
        print(
            &format!("{PROCESSES} processes"),
            &measure(node.as_ref(), &wavetap, &script, &short),
        );
    }
}
