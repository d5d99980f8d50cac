//! Unfinished files and folders, which must not stay behind when the user interrupts a command.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::{fs, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// While this guard lives, its path is removed if a signal ends the process.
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

/// A temporary folder that is removed even if the command is interrupted.
pub struct Scratch {
    folder: wavetap_profile::Scratch,
    _leftover: Leftover,
}

impl Scratch {
    pub fn new() -> anyhow::Result<Self> {
        let folder = wavetap_profile::Scratch::new()?;
        Ok(Self { _leftover: Leftover::at(folder.path()), folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Whether `signal` is not ignored. A shell makes its background commands ignore SIGINT.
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
    // Hold the lock until the process ends, so that the command cannot report its files as missing.
    let paths = paths();
    for path in paths.iter() {
        // Retry, because the command may be adding a file at this moment.
        _ = (0..10).find(|_| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).is_ok());
    }
    _ = signal_hook::low_level::emulate_default_handler(signal);
}
