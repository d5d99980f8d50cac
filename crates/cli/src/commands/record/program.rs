//! Whether the program to record can be started.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{bail, ensure};
use wavetap_machine::compatibility::find_program;

/// The kernel reads no more of a `#!` line.
const LINE_BYTES: u64 = 256;

pub fn check(program: &OsStr, variables: &dyn Fn(&str) -> Option<OsString>) -> anyhow::Result<()> {
    let (here, name) = (Path::new(program), program.display());
    let Some(path) = find_program(program, variables).filter(|path| is_executable(path)) else {
        ensure!(!is_executable(here), "cannot start {name}: it is not on PATH; write ./{name}");
        ensure!(
            !here.is_file(),
            "cannot start {name}: it is not executable; use chmod +x, or put its interpreter first"
        );
        bail!("cannot start {name}: there is no such program");
    };
    // A program may be executable without being readable.
    let mut head = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(LINE_BYTES).read_to_end(&mut head));
    let line = head.strip_prefix(b"#!").and_then(|rest| rest.split(|it| *it == b'\n').next());
    let mut words = line.unwrap_or_default().split(|byte| b" \t".contains(byte));
    if let Some(interpreter) = words.find(|word| !word.is_empty()).map(OsStr::from_bytes) {
        ensure!(
            is_executable(Path::new(interpreter)),
            "cannot start {name}: its #! line names {interpreter:?}, and there is no such program"
        );
    }
    Ok(())
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
}
