//! Where `-o` sends a result.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use wavetap_profile::store::Store;

use crate::escaping::Escaping;
use crate::leftovers::Leftover;

/// A place that may be written to.
pub enum Destination {
    StandardOutput,
    /// A pipe or a device, which a rename would replace.
    Stream(PathBuf),
    /// An ordinary file, present or not, with its links resolved.
    File(PathBuf),
}

impl Destination {
    /// Refuses a path at which writing could harm one of `inputs` or a profile.
    pub fn new<'a>(path: &Path, inputs: impl Iterator<Item = &'a PathBuf>) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::StandardOutput);
        }
        let shown = path.display();
        if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            bail!("{shown} is a folder: give -o the name of a file");
        }
        if path.exists() && !path.is_file() {
            return Ok(Self::Stream(path.to_owned()));
        }
        let file = resolve(path).with_context(|| format!("cannot write {shown}"))?;
        let profile = file.ancestors().skip(1).find(|folder| Store::is_at(folder));
        if let Some(profile) = profile
            && !is_beside_tables(&file, profile)
        {
            let profile = profile.display();
            bail!("{shown} is among the files of the profile {profile}: write it somewhere else");
        }
        // An input that cannot be found is for the reader to report.
        for input in inputs.filter_map(|input| input.canonicalize().ok()) {
            if file == input {
                bail!("{shown} is an input: give -o another name");
            }
            // Of any folder but a profile, every file may be read.
            if file.starts_with(&input) && file.exists() && profile.is_none() {
                bail!("{shown} is in the input folder {}: give -o another name", input.display());
            }
        }
        Ok(Self::File(file))
    }

    /// Calls `fill`. A file appears only if that succeeds. A reader that went away, as `head`
    /// does, is no error and gives `None`.
    pub fn write<T>(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> anyhow::Result<T>,
    ) -> anyhow::Result<Option<T>> {
        let outcome = match self {
            Self::StandardOutput => fill(&mut io::stdout().lock()),
            Self::Stream(path) => fill(&mut File::create(path)?),
            Self::File(path) => replace(path, fill),
        };
        let is_closed_pipe = |cause: &(dyn std::error::Error + 'static)| {
            cause.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
        };
        match outcome {
            Err(error) if error.chain().any(is_closed_pipe) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The same for text that has no escapes of its own, as CSV has none. Standard output may end
    /// up on a terminal, so there it gets some.
    pub fn write_text<T>(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> anyhow::Result<T>,
    ) -> anyhow::Result<Option<T>> {
        match self {
            Self::File(_) => self.write(fill),
            _ => self.write(|out| fill(&mut Escaping::new(out))),
        }
    }
}

/// A profile's own names at its top are its manifest, and folders without an extension.
fn is_beside_tables(file: &Path, profile: &Path) -> bool {
    file.parent() == Some(profile) && file.extension().is_some() && !file.ends_with("wavetap.json")
}

fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if !path.exists() => Ok(folder.canonicalize()?.join(name)),
        _ => path.canonicalize(),
    }
}

fn replace<T>(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    // Those of the file that it replaces, or of any new file: the umask still applies.
    let permissions =
        fs::metadata(path).map_or(Permissions::from_mode(0o666), |it| it.permissions());
    let folder = path.parent().context("a file has a folder")?;
    let mut draft = tempfile::Builder::new()
        .prefix(".wavetap-")
        .permissions(permissions)
        .tempfile_in(folder)
        // The library's message names the draft, which the user has never heard of.
        .map_err(|error| anyhow!("cannot write {}: {}", path.display(), error.kind()))?;
    let _leftover = Leftover::at(draft.path());
    let result = fill(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(result)
}
