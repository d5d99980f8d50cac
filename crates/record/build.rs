//! Builds the tracer's two shared libraries, which this crate embeds so that wavetap is one file.
//!
//! Stable Cargo cannot hand one crate the shared library of another, so this runs Cargo again, in
//! a workspace of its own that works the same from a checkout and from a registry.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let variable = |name: &str| env::var(name).expect("cargo sets this for build scripts");
    let (workspace, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let [tracer, wire, gpu_sys, stacks] = ["SOURCES", "WIRE", "GPU_SYS", "STACKS"]
        .map(|key| variable(&format!("DEP_WAVETAP_TRACER_{key}")));

    let manifest = format!(
        r#"
        package = {{ name = "embedded-tracer", edition = "2024" }}
        lib = {{ path = "lib.rs", crate-type = ["cdylib"] }}
        workspace = {{}}
        dependencies.wavetap-tracer.path = {tracer:?}
        patch.crates-io.wavetap-wire.path = {wire:?}
        patch.crates-io.wavetap-gpu-sys.path = {gpu_sys:?}
        patch.crates-io.wavetap-stacks.path = {stacks:?}
        # Optimised in every profile: it runs inside the program that is being measured.
        profile.release = {{ lto = "fat", codegen-units = 1, strip = "debuginfo" }}
        "#
    );
    fs::write(workspace.join("Cargo.toml"), manifest).expect("OUT_DIR is writable");
    fs::write(workspace.join("lib.rs"), "extern crate wavetap_tracer;")
        .expect("OUT_DIR is writable");
    let locks = Path::new(&tracer).ancestors().map(|folder| folder.join("Cargo.lock"));
    if let Some(versions) = locks.into_iter().find_map(|lock| fs::read(lock).ok()) {
        fs::write(workspace.join("Cargo.lock"), versions).expect("OUT_DIR is writable");
    }

    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["rustc", "--release", "--target", &target])
        .arg("--manifest-path")
        .arg(workspace.join("Cargo.toml"))
        .env("CARGO_TARGET_DIR", &workspace)
        .env("CARGO_BUILD_BUILD_DIR", &workspace)
        // Clippy has its own pass over these crates.
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    // The GPU runtimes keep pointers to the tracer's functions after `dlclose`.
    cargo.args(["--", "-Clink-arg=-Wl,-z,nodelete"]);
    // A symbol that the C library lacks must fail here, and not in the profiled program.
    // A sanitizer's symbols are the exception: its runtime is loaded with the program.
    if env::var_os("CARGO_CFG_SANITIZE").is_none() {
        cargo.arg("-Clink-arg=-Wl,-z,defs");
    }
    assert!(cargo.status().expect("cargo should start").success(), "the tracer did not build");

    let library = workspace.join(target).join("release/libembedded_tracer.so");
    println!("cargo::rustc-env=TRACER_LIBRARY={}", library.display());

    let preload = workspace.join("libpreload.so");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
    compiler.arg("-shared").arg(format!("{tracer}/preload.c")).arg("-o").arg(&preload);
    compiler.arg(format!("-Wl,--version-script={tracer}/preload.map,-z,defs,-z,now")).arg("-ldl");
    assert!(
        compiler.status().expect("the C compiler should start").success(),
        "preload.c did not build"
    );
    println!("cargo::rustc-env=PRELOAD_LIBRARY={}", preload.display());
    for sources in [tracer, wire, gpu_sys, stacks] {
        println!("cargo::rerun-if-changed={sources}");
    }
}
