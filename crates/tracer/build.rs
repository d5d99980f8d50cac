//! Tells `record` where the sources are that it builds the shared library from.

use std::env;

fn main() {
    let variable = |name| env::var(name).expect("cargo sets this for build scripts");
    println!("cargo::metadata=sources={}", variable("CARGO_MANIFEST_DIR"));
    println!("cargo::metadata=wire={}", variable("DEP_WAVETAP_WIRE_SOURCES"));
    println!("cargo::metadata=gpu_sys={}", variable("DEP_WAVETAP_GPU_SYS_SOURCES"));
    println!("cargo::metadata=stacks={}", variable("DEP_WAVETAP_STACKS_SOURCES"));
    println!("cargo::rerun-if-changed=build.rs");
}
