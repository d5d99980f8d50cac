//! Tools and data that tests need from outside the repository, and what happens without them.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

/// A file or folder of real data in `../shared`, beside the workspace. See [`skip`] if it is absent.
pub fn shared_data(relative: impl AsRef<Path>) -> Option<PathBuf> {
    let beside_workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3);
    let shared = beside_workspace.expect("a crate in a workspace").join("shared");
    let path = shared.join(relative);
    if !path.exists() && is_set("WAVETAP_TEST_WITHOUT_DATA") {
        say_skipped("it needs real data");
        return None;
    }
    require(path, "it holds real data, which is not part of the repository")
}

/// A program that `scripts/setup-tests` installs on the system. See [`skip`] if it is absent.
pub fn system_tool(path: &str) -> Option<PathBuf> {
    require(path.into(), "run scripts/setup-tests")
}

/// Something that `scripts/setup-tests` puts in [`tools_folder`]. See [`skip`] if it is absent.
pub fn test_tool(relative: impl AsRef<Path>) -> Option<PathBuf> {
    require(tools_folder().join(relative), "run scripts/setup-tests")
}

/// `$WAVETAP_TEST_TOOLS`, or else `~/.cache/wavetap-tests`.
pub fn tools_folder() -> PathBuf {
    match env::var_os("WAVETAP_TEST_TOOLS").filter(|folder| !folder.is_empty()) {
        Some(folder) => folder.into(),
        None => env::home_dir().expect("a home folder").join(".cache/wavetap-tests"),
    }
}

/// Says that the running test is skipped. With `CI=true` it fails the test.
pub fn skip(reason: &str) {
    assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "CI may skip nothing: {reason}");
    say_skipped(reason);
}

/// Rust's test harness counts the test as passed. `scripts/test` corrects that from this line.
fn say_skipped(reason: &str) {
    let line = format!("skipped {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    // The test harness hides what `eprintln!` prints, but not this.
    std::io::stderr().write_all(line.as_bytes()).expect("standard error is open");
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

pub(crate) fn require(path: PathBuf, advice: &str) -> Option<PathBuf> {
    // The quick tests are the same on every machine, whatever it has installed.
    if is_set("WAVETAP_TEST_QUICK") {
        say_skipped("it is not one of the quick tests");
        return None;
    }
    if !path.exists() {
        skip(&format!("{} is missing; {advice}", path.display()));
        return None;
    }
    Some(path)
}
