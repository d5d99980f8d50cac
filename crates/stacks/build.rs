//! Says where this crate's sources are: `record` builds the tracer's library from them.

fn main() {
    println!("cargo::metadata=sources={}", std::env::var("CARGO_MANIFEST_DIR").unwrap());
    println!("cargo::rerun-if-changed=build.rs");
}
