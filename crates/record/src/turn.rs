//! The ranks of a job take turns to enter its folder and to leave it.
//!
//! The lock is a folder, since `mkdir` is atomic on every shared file system and file locks are
//! not.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

/// A turn that lasts this long is assumed to belong to a rank that was killed.
const LONGEST: Duration = Duration::from_secs(60);

pub struct Turn(PathBuf);

impl Turn {
    /// Waits until no other rank holds the turn in `folder`, and takes it. Creates `folder` if
    /// needed.
    pub fn take(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let path = folder.join(".turn");
        // Time the holder with our own clock, since the file server's may differ by any amount.
        let (mut holder, mut since) = (None, Instant::now());
        let mut pause = Duration::from_millis(2);
        loop {
            match fs::create_dir(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => return made.map(|()| Self(path)),
            }
            let taken = path.metadata().and_then(|it| it.modified()).ok();
            if std::mem::replace(&mut holder, taken) != taken || taken.is_none() {
                since = Instant::now();
            } else if since.elapsed() > LONGEST {
                fs::remove_dir(&path)
                    .or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
            }
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // If this fails, the other ranks take over after `LONGEST`.
        let _ = fs::remove_dir(&self.0);
    }
}
