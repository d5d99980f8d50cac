//! Unfinished files and folders, which must not stay behind when the user interrupts a command.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::{fs, thread};

use anyhow::Context;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// While it lives, a signal that ends the process removes its path first.
pub struct Leftover(PathBuf);

impl Leftover {
    pub fn at(path: &Path) -> Self {
        static WATCH: Once = Once::new();
        WATCH.call_once(|| {
            if let Ok(mut signals) =
                Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM].iter().filter(is_heeded))
            {
                thread::spawn(move || signals.forever().for_each(end_with));
            }
        });
        paths().push(path.to_owned());
        Self(path.to_owned())
    }
}

impl Drop for Leftover {
    fn drop(&mut self) {
        paths().retain(|path| *path != self.0);
    }
}

/// A temporary folder that only this user can read, and that is removed however the process ends.
pub struct Scratch {
    path: PathBuf,
    /// Removes the folder once its input is closed. That is all that SIGKILL and an abort leave.
    janitor: Option<Child>,
    _folder: TempDir,
    _leftover: Leftover,
}

impl Scratch {
    pub fn new() -> anyhow::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let folder = (std::env::temp_dir().canonicalize())
            .and_then(|parent| {
                builder
                    .prefix("wavetap-")
                    .permissions(Permissions::from_mode(0o700))
                    .tempdir_in(parent)
            })
            .context("cannot make a temporary folder; set TMPDIR")?;
        let (path, _leftover) = (folder.path().to_owned(), Leftover::at(folder.path()));
        let mut janitor = Command::new("/bin/sh");
        janitor
            .args(["-c", r#"read -r line; command -p rm -rf -- "$0""#])
            .arg(&path)
            .process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { path, janitor: janitor.spawn().ok(), _folder: folder, _leftover })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes its input.
        _ = self.janitor.as_mut().map(Child::wait);
    }
}

/// A shell has its background commands ignore SIGINT.
fn is_heeded(signal: &&i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.unwrap_or(0) >> (**signal - 1) & 1 == 0
}

fn paths() -> MutexGuard<'static, Vec<PathBuf>> {
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn end_with(signal: i32) {
    // Held to the end, so that the command does not get to report that its files are gone.
    let paths = paths();
    for path in paths.iter() {
        // The command may be adding a file at this moment.
        _ = (0..10).find(|_| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).is_ok());
    }
    _ = signal_hook::low_level::emulate_default_handler(signal);
}
