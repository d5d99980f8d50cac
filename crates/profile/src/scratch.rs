//! A temporary folder for the data of a profile.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// A temporary folder that only this user can read, and that is removed however the process ends.
pub struct Scratch {
    /// A child that removes the folder when its standard input closes. Nothing else would clean up
    /// after SIGKILL or an abort.
    janitor: Option<Child>,
    folder: TempDir,
}

impl Scratch {
    /// Creates the folder under `TMPDIR`.
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("wavetap-").permissions(Permissions::from_mode(0o700));
        let folder = (std::env::temp_dir()
            .canonicalize()
            .and_then(|parent| builder.tempdir_in(parent)))
        .map_err(|error| {
            io::Error::other(format!("cannot make a temporary folder ({error}); set TMPDIR"))
        })?;
        let mut janitor = Command::new("/bin/sh");
        janitor
            .args(["-c", r#"read -r line; command -p rm -rf -- "$0""#])
            .arg(folder.path())
            .process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { janitor: janitor.spawn().ok(), folder })
    }

    /// The path, with symbolic links resolved.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // A forked child may hold the janitor's input open, so the janitor might never exit.
        _ = self.janitor.as_mut().map(|janitor| janitor.kill().and_then(|()| janitor.wait()));
    }
}
