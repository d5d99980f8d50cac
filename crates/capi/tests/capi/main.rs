//! libwavetap as a C programmer meets it: installed, found by pkg-config, and run on the virtual node.

mod papi;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use wavetap_counters::Catalogue;
use wavetap_gpu_sys::kfd::{CounterClaim, CounterUser};
use wavetap_virtual_node::{
    Arch, Build, Gpu, Node, NodeBuilder, Rocm, Withheld, shared_data, system_tool,
};

const ARCHS: [Arch; 4] = [Arch::Gfx90a, Arch::Gfx908, Arch::Gfx942, Arch::Gfx1100];

fn mixed_node() -> NodeBuilder {
    Node::builder().cpu_nodes(8).gpus(ARCHS)
}

/// The output of a command that must succeed, and say nothing on standard error.
#[track_caller]
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

const PKG_CONFIG: &str = "/usr/bin/pkg-config";

static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libwavetap");
    let library = env::current_exe().unwrap().with_file_name("libwavetap.so");
    stdout(Command::new("../../scripts/install-c-library").arg(&prefix).arg(library));
    prefix
});

fn pkg_config(arguments: &[&str]) -> String {
    let mut command = Command::new(PKG_CONFIG);
    command.env("PKG_CONFIG_PATH", PREFIX.join("lib/pkgconfig"));
    stdout(command.args(arguments).arg("wavetap"))
}

fn compile(source: &str) -> PathBuf {
    let program = PREFIX.join(Path::new(source).file_stem().unwrap());
    let mut compiler = Command::new("gcc");
    compiler.args(["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-pthread", source]);
    compiler.args(pkg_config(&["--cflags", "--libs"]).split_whitespace());
    stdout(compiler.arg(format!("-Wl,-rpath,{}/lib", PREFIX.display())).arg("-o").arg(&program));
    program
}

static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| compile("examples/list_counters.c"));
static CALLS: LazyLock<PathBuf> = LazyLock::new(|| compile("tests/capi/calls.c"));

fn example(node: &Node) -> Command {
    let mut command = node.command(&*EXAMPLE);
    command.env("ROCM_PATH", node.host_path("no-rocm"));
    command
}

fn titles(listing: &str) -> Vec<&str> {
    listing.lines().filter(|line| !line.starts_with(' ')).collect()
}

#[test]
fn the_header_is_what_cbindgen_writes() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src("src/lib.rs").generate();
    let mut header = Vec::new();
    bindings.unwrap().write(&mut header);
    if env::var_os("WAVETAP_UPDATE_HEADER").is_some() {
        fs::write("include/wavetap.h", &header).unwrap();
    }
    let is_current = fs::read("include/wavetap.h").unwrap() == header;
    assert!(is_current, "run this test with WAVETAP_UPDATE_HEADER=1");
}

#[test]
fn the_header_is_cpp_too_and_declares_all_that_is_exported() {
    let Some(_) = system_tool(PKG_CONFIG) else { return };
    let header = PREFIX.join("include/wavetap.h");
    stdout(Command::new("g++").args(["-fsyntax-only", "-Wall", "-xc++"]).arg(&header));
    let (header, library) = (fs::read_to_string(header).unwrap(), PREFIX.join("lib/libwavetap.so"));
    let exported = stdout(Command::new("nm").args(["-D", "-j", "--defined-only"]).arg(library));
    assert!(exported.contains("wavetap_version"));
    assert_eq!(exported.lines().find(|name| !header.contains(&format!("{name}("))), None);
    assert_eq!(pkg_config(&["--modversion"]).trim(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_example_lists_each_gpu_of_a_mixed_node_by_itself() {
    let Some(_) = system_tool(PKG_CONFIG) else { return };
    let node = mixed_node().build();
    let listing = stdout(&mut example(&node));

    let mut expected = String::new();
    for (hip, arch) in ARCHS.map(Arch::name).into_iter().enumerate() {
        expected += &format!("node:{}: {arch}, HIP {hip}, SMI {}\n", 8 + hip, 3 - hip);
        for counter in Catalogue::for_arch(arch).unwrap().counters() {
            expected +=
                &format!("  {} ({}): {}\n", counter.name, counter.unit, counter.description);
        }
    }
    assert_eq!(listing, expected);
    let gpus_with = |name| listing.matches(&format!("  {name} (")).count();
    assert_eq!(["SQ_WAVES", "TCC_HIT", "GL2C_HIT"].map(gpus_with), [4, 3, 1]);
    assert_eq!(stdout(example(&node).arg(node.host_path("/sys/class/kfd/kfd/topology"))), listing);
}

#[test]
fn the_example_reads_a_real_machine_with_eight_cpu_nodes() {
    let Some(_) = system_tool(PKG_CONFIG) else { return };
    let Some(saved) = shared_data("data/profiles/rocminfo/mi210x4-eight-numa") else { return };
    let listing = stdout(example(&Node::builder().build()).arg(saved));
    assert_eq!(titles(&listing)[2], "node:10: gfx90a, HIP 2, SMI 0");
    assert_eq!(listing.matches("  SQ_WAVES (").count(), 4);
}

#[test]
fn a_machine_without_gpus_is_no_failure() {
    let Some(_) = system_tool(PKG_CONFIG) else { return };
    assert_eq!(stdout(&mut example(&Node::builder().build())), "");
}

fn case(node: &Node, name: &str) -> Command {
    let mut command = node.command(&*CALLS);
    command.arg(name);
    command
}

#[test]
fn each_call_gives_the_right_answer_and_prints_nothing() {
    let Some(_) = system_tool(PKG_CONFIG) else { return };
    let node = mixed_node().build();
    for name in ["numbers", "counters", "plans", "values", "mistakes", "versions", "threads"] {
        assert_eq!(stdout(&mut case(&node, name)), "");
    }
}

#[test]
fn a_hidden_gpu_is_told_from_an_unknown_one() {
    let Some(_) = system_tool(PKG_CONFIG) else { return };
    let masks = [("ROCR_VISIBLE_DEVICES", "2,3"), ("HIP_VISIBLE_DEVICES", "1")];
    assert_eq!(stdout(case(&mixed_node().build(), "masks").envs(masks)), "");
    let node = mixed_node().change_gpu(0, |gpu| gpu.withheld(Withheld::Cgroup)).build();
    assert_eq!(stdout(&mut case(&node, "cgroup")), "");
}

/// The GPU of each agent of the real runtime, after those of the CPUs.
fn agents(rocm: Rocm, node: &Node, mask: Option<&str>) -> Vec<String> {
    let headers = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/include");
    let mut command =
        node.command(Build::new("tests/capi/agents.c", rocm).flag(headers).executable());
    command.arg(PREFIX.join("lib/libwavetap.so.0")).arg(rocm.library("hsa-runtime64"));
    let output = command.envs(mask.map(|mask| ("ROCR_VISIBLE_DEVICES", mask))).output().unwrap();
    assert!(output.status.success(), "{rocm}: {output:?}");
    let lines: Vec<_> = String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect();
    assert_eq!(lines[..8], ["not found"; 8]);
    lines[8..].to_vec()
}

#[test]
fn an_hsa_agent_leads_to_its_own_gpu() {
    for rocm in Rocm::under_test() {
        let node = Node::four_mi210().build();
        assert_eq!(agents(rocm, &node, Some("3,1")), ["node:11", "node:9"]);
        let node = Node::four_mi210().change_gpu(1, |gpu| gpu.withheld(Withheld::Cgroup)).build();
        assert_eq!(agents(rocm, &node, None), ["node:8", "node:10", "node:11"]);
        if rocm.supports(Arch::Gfx942) {
            let part = |n| Gpu::builder(Arch::Gfx942).pci("0000:05:00.0").uuid(7).partition(n, 4);
            let node = Node::builder().cpu_nodes(8).gpus((0..4).map(part)).build();
            assert_eq!(agents(rocm, &node, Some("2,0")), ["node:10", "node:8"]);
        }
    }
}

#[test]
fn live_counters_give_each_gpus_own_counts() {
    const SQ_WAVES: u32 = 4;
    const TCC_HIT: u32 = 17;
    let Some(rocm) = Rocm::with_aqlprofile() else { return };
    let node = Node::with_gpus([Arch::Gfx90a, Arch::Gfx908, Arch::Gfx90a]);
    let program = Build::new("tests/capi/live.hip", rocm)
        .flag(concat!("-I", env!("CARGO_MANIFEST_DIR"), "/include"))
        .flag(format!("-Wl,-rpath,{}/lib", PREFIX.display()))
        .link_file(PREFIX.join("lib/libwavetap.so"));
    let program = program.executable();
    let printed = stdout(node.command(&program).env("ROCR_VISIBLE_DEVICES", "1,0"));

    // HIP's device 0 is the second GPU. Both have 8 engines and 32 channels.
    let line = |on_device_0, on_device_1| {
        let [first, second, _] = node.gpus() else { panic!() };
        let waves = |gpu: &Gpu, workgroups| 8 * gpu.planted_count(SQ_WAVES, 0, workgroups);
        let hits: u64 = (0..32).map(|it| first.planted_count(TCC_HIT, it, on_device_1)).sum();
        format!("{},{},{hits},hidden,", waves(second, on_device_0), waves(first, on_device_1))
    };
    let unstarted = "not measured,not measured,not measured,hidden,".to_owned();
    assert_eq!(Vec::from_iter(printed.lines()), [unstarted, line(3, 0), line(7, 5), line(0, 2)]);

    // A recording's claim, as its process holds it.
    let (gpu, file) =
        (&node.gpus()[0], node.host_path("/sys/class/kfd/kfd/topology/generation_id"));
    let location = u32::from_str_radix(&gpu.pci[5..7], 16).unwrap() << 8;
    let claim = CounterClaim::take_in(&file, CounterUser::Recording, 0, location).unwrap();
    let recorded = stdout(node.command(&program).env("ROCR_VISIBLE_DEVICES", "1,0"));
    let free_gpu = line(3, 0).split(',').next().unwrap().to_owned();
    assert_eq!(
        recorded.lines().nth(1),
        Some(&*format!("{free_gpu},wrong state,wrong state,hidden,"))
    );
    drop(claim);

    let refused = node.command(program).env("VIRTUAL_KFD_NO_PERFMON", "1").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("CAP_PERFMON"), "{refused:?}");
}
