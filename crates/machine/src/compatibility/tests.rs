use std::fs;
use wavetap_codeobj::{
    AmdTarget, Bundle, Code, CodeFile, Container, CudaTarget, FileKind, Links, MissingLibrary,
    Version,
};
use wavetap_topology::{
    Device, Environment, Features, Gpu, GpuUuid, KfdNode, Machine, NvidiaDriver,
};
use wavetap_topology::{RuntimeNode, Selection, SmiIndex, Vendor};

use super::*;

/// A file with one bundle for each list of targets. A list that starts with `z` is compressed.
fn file(name: &str, bundles: &[&str]) -> CodeFile {
    let code = |name: &str| match (AmdTarget::parse(name), CudaTarget::parse(name)) {
        (Some(target), _) => Some(Code::Amd { target, version: Some(4) }),
        (_, Some(target)) if name.starts_with("sm_") => Some(Code::Cubin(target)),
        (_, target) => Some(Code::Ptx { target: target?, version: Version(9, 0) }),
    };
    let bundle = |targets: &&str| {
        Bundle::new(
            match targets.as_bytes()[0] {
                b'z' => Container::CompressedBundle { version: 2 },
                b'g' => Container::OffloadBundle,
                _ => Container::CudaFatBinary,
            },
            0,
            targets.split(' ').filter_map(code).map(Into::into).collect(),
        )
    };
    CodeFile {
        path: name.into(),
        kind: if name.starts_with("lib") { FileKind::SharedLibrary } else { FileKind::Executable },
        bundles: bundles.iter().map(bundle).collect(),
        links: Links { soname: Some(name.into()), ..Links::default() },
    }
}

fn program(files: impl Into<Vec<CodeFile>>) -> Program {
    Program { files: files.into(), missing: Vec::new(), unreadable: Vec::new() }
}

/// Links `program` to an empty file with the name that this release of HIP is installed under.
fn with_hip(mut program: Program, release: &str) -> (Program, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let mut runtime = file(&format!("libamdhip64.so.{}", &release[..1]), &[]);
    runtime.path = folder.path().join(format!("libamdhip64.so.{release}"));
    fs::write(&runtime.path, "").unwrap();
    program.files.push(runtime);
    (program, folder)
}

fn machine(archs: &[&str]) -> Machine {
    let device = |(index, arch): (u32, &&str)| {
        let is_amd = arch.starts_with("gfx");
        let state = |on| arch.starts_with("gfx9").then_some(on);
        Device {
            gpu: Gpu {
                vendor: Some(if is_amd { Vendor::Amd } else { Vendor::Nvidia }),
                arch: Some(arch.to_string()),
                kfd_node: is_amd.then_some(KfdNode(index)),
                uuid: GpuUuid::from_text(&format!("GPU-{:016x}", index + 1)),
                smi: Some(SmiIndex(index)),
                ..Gpu::default()
            },
            runtime_node: is_amd.then_some(RuntimeNode(index)),
            features: Features { sramecc: state(true), xnack: state(false) },
            ..Device::default()
        }
    };
    let has_nvidia = archs.iter().any(|arch| arch.starts_with("sm_"));
    Machine {
        devices: (0..).zip(archs).map(device).collect(),
        nvidia_driver: has_nvidia.then_some(NvidiaDriver { release: Some(580) }),
        ..Machine::default()
    }
}

fn check_on(program: &Program, machine: &Machine, variables: &[(&str, &str)]) -> Compatibility {
    let environment = Environment::from_iter(variables.iter().copied());
    let lookup = |name: &str| environment.get(name).map(Into::into);
    let result = Compatibility::new(program, &Visibility::new(machine, &environment), &lookup);
    if let Some(selector) = &result.suggested_selector {
        let selection = Selection::new(machine, &environment, &selector.parse().unwrap()).unwrap();
        let visibility = Visibility::new(machine, &environment.with(&selection.changes));
        assert!(Compatibility::new(program, &visibility, &lookup).passes(), "--gpu {selector}");
    }
    result
}

fn check(program: &Program, archs: &[&str]) -> Compatibility {
    check_on(program, &machine(archs), &[])
}

/// `y`, `n` or `?` for each GPU.
fn runs(result: &Compatibility) -> String {
    result
        .gpus
        .iter()
        .map(|gpu| gpu.runs.map_or('?', |runs| if runs { 'y' } else { 'n' }))
        .collect()
}

fn codes(result: &Compatibility) -> Vec<&str> {
    result.findings.iter().map(|finding| finding.code).collect()
}

#[test]
fn how_far_an_unsupported_gpu_harms_the_others_depends_on_hip() {
    for (release, bundle, expected) in [
        ("5.2", "gfx90a", "nnn"),
        ("5.7", "gfx90a", "nnn"),
        ("6.0", "gfx90a", "nnn"),
        ("6.1", "gfx90a", "ynn"),
        ("6", "gfx90a", "?nn"),
        ("6.4", "z gfx90a", "yny"),
        ("6", "z gfx90a", "?n?"),
        ("7.2", "z gfx90a", "ynn"),
    ] {
        let (program, _folder) = with_hip(program([file("app", &[bundle])]), release);
        let result = check(&program, &["gfx90a", "gfx908", "gfx90a"]);
        assert_eq!(runs(&result), expected, "HIP {release}, {bundle}");
        assert_eq!(codes(&result).contains(&"mixed_node"), expected.ends_with('n'));
        assert_eq!(result.suggested_selector.as_deref(), Some("gfx90a"));
        assert!(!result.passes());
    }
}

#[test]
fn the_callers_masks_decide_the_order_and_bound_the_suggestion() {
    let program = program([file("app", &["gfx90a"])]);
    let machine = machine(&["gfx90a", "gfx908", "gfx90a"]);
    let result = check_on(&program, &machine, &[("HIP_VISIBLE_DEVICES", "1,0")]);
    assert_eq!(runs(&result), "nn");
    assert_eq!(
        result.gpus[1].reason,
        "has code for gfx90a, but node:1 (gfx908) keeps HIP from loading it"
    );
    assert_eq!(result.suggested_selector.as_deref(), Some("node:0"));

    let result = check_on(&program, &machine, &[("ROCR_VISIBLE_DEVICES", "2,0")]);
    assert!(result.passes() && result.suggested_selector.is_none());
    let result = check_on(&program, &machine, &[("HIP_VISIBLE_DEVICES", "-1")]);
    assert!(!result.passes() && codes(&result).contains(&"no_visible_gpu"));
}

#[test]
fn features_and_overrides_follow_the_environment() {
    let replay = program([file("app", &["gfx90a:xnack+"])]);
    let result = check(&replay, &["gfx90a"]);
    assert!(runs(&result) == "n" && result.gpus[0].reason.contains("set HSA_XNACK=1"));
    assert_eq!(runs(&check_on(&replay, &machine(&["gfx90a"]), &[("HSA_XNACK", "1")])), "y");

    let navi_21 = program([file("app", &["gfx1030"])]);
    assert_eq!(runs(&check(&navi_21, &["gfx1031"])), "n");
    let result =
        check_on(&navi_21, &machine(&["gfx1031"]), &[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")]);
    assert!(runs(&result) == "y" && result.gpus[0].reason.ends_with("this gfx1031 off as gfx1030"));
}

#[test]
fn a_gap_fails_in_the_program_and_warns_in_a_library() {
    let units = ["gfx908 gfx90a", "gfx90a"];
    let result = check(&program([file("app", &units)]), &["gfx90a", "gfx908"]);
    assert_eq!(runs(&result), "yn");
    assert_eq!(
        result.gpus[1].reason,
        "app, in 1 of 2 bundles, has no code for gfx908, only for gfx90a: build it with \
         --offload-arch=gfx908"
    );

    let linked = || program([file("app", &[]), file("libm.so", &units)]);
    let result = check(&linked(), &["gfx90a", "gfx908"]);
    assert!(result.passes() && runs(&result) == "yy" && codes(&result) == ["partial_code"]);
    let result = check(&linked(), &["gfx908", "gfx90a"]);
    assert_eq!(
        (runs(&result).as_str(), result.suggested_selector.as_deref()),
        ("yn", Some("gfx90a"))
    );
    assert_eq!(runs(&check(&with_hip(linked(), "5.2").0, &["gfx908"])), "n");
}

#[test]
fn a_library_without_code_fails_unless_it_is_known_to_be_optional() {
    let with = |library| program([file("app", &["gfx1030"]), file(library, &["gfx90a"])]);
    assert_eq!(runs(&check(&with("librocfft.so.0"), &["gfx1030"])), "n");
    assert_eq!(runs(&check(&with("libhipblaslt.so.0"), &["gfx1030"])), "y");
}

#[test]
fn code_outside_the_file_is_asked_for_by_its_path() {
    let reason = |container| {
        let mut library = file("librocblas.so.5", &["gfx942"]);
        library.bundles.push(Bundle::new(container, 0, Vec::new()));
        let result = check(&program([library]), &["gfx942"]);
        assert_eq!(runs(&result), "n");
        result.gpus[0].reason.clone()
    };
    let searched = vec!["/k/blas_@GFXARCH@.kpack".into()];
    assert!(reason(Container::Kpack { searched }).ends_with("install one as /k/blas_gfx942.kpack"));
    let folder = Container::KernelFolder { path: "/library".into() };
    assert!(reason(folder).contains("no kernels for gfx942 in /library"));
}

#[test]
fn nvidia_gpus_choose_their_code_alone() {
    let gpus = ["sm_90", "sm_86"];
    let on_each = |file| {
        let program = program([file]);
        gpus.map(|gpu| runs(&check(&program, &[gpu]))).concat()
    };
    assert_eq!(on_each(file("app", &["sm_80"])), "ny");
    assert_eq!(on_each(file("app", &["sm_80 compute_80", "sm_90a"])), "yn");
    assert_eq!(on_each(file("libblas.so", &["sm_80 compute_80", "sm_90a"])), "yy");
    assert_eq!(on_each(file("static", &["sm_80", "sm_90a"])), "yy");
    let both = check(&program([file("app", &["sm_80"])]), &gpus);
    assert!(runs(&both).contains('y') && !codes(&both).contains(&"mixed_node"));
    assert_eq!(both.suggested_selector.as_deref(), Some("sm_86"));

    let mut old = machine(&["sm_90"]);
    old.nvidia_driver = Some(NvidiaDriver { release: Some(550) });
    let result = check_on(&program([file("app", &["compute_80"])]), &old, &[]);
    assert!(runs(&result) == "n" && result.gpus[0].reason.contains("update the driver"));
}

#[test]
fn the_other_vendors_gpus_count_only_where_there_are_no_others() {
    let cuda = program([file("app", &["sm_90"])]);
    assert_eq!(runs(&check(&cuda, &["gfx1036", "sm_90"])), "y");
    let result = check(&cuda, &["gfx1036"]);
    assert_eq!(result.gpus[0].reason, "all of the code is for NVIDIA GPUs");
    assert!(!result.passes());
}

#[test]
fn what_was_not_checked_is_said() {
    let mut plain = program([file("app", &[])]);
    plain.missing.push(MissingLibrary { name: "libgone.so".into(), needed_by: "app".into() });
    let result = check(&plain, &["gfx90a"]);
    assert_eq!((runs(&result).as_str(), result.passes()), ("?", false));
    assert_eq!(codes(&result), ["no_gpu_code", "library_not_found"]);
}

#[test]
fn only_code_that_fails_gives_a_warning_before_the_start() {
    let machine = machine(&["gfx90a"]);
    let visibility = Visibility::new(&machine, &Environment::default());
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, "#!/bin/sh\n").unwrap();
    assert!(find_program("sh".as_ref(), &|_| None).is_some());
    for command in
        ["sh".as_ref(), "no-such-command".as_ref(), "/".as_ref(), script.path().as_os_str()]
    {
        assert!(Compatibility::before_start(command, &visibility, &|_| None).is_none());
    }
    let code = concat!(env!("CARGO_MANIFEST_DIR"), "/../codeobj/tests/data/compressed-v2.bundle");
    assert!(Compatibility::before_start(code.as_ref(), &visibility, &|_| None).is_some());
}
