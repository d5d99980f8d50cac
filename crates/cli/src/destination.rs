//! Where `-o` sends a result.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use wavetap_profile::store::Store;

use crate::escaping::Escaping;
use crate::leftovers::Leftover;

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
        // A missing input is reported later, when it is read.
        for input in inputs.filter_map(|input| input.canonicalize().ok()) {
            if file == input {
                bail!("{shown} is an input: give -o another name");
            }
            // Any file in an input folder may be read, unless that folder is a profile.
            if file.starts_with(&input) && file.exists() && profile.is_none() {
                bail!("{shown} is in the input folder {}: give -o another name", input.display());
            }
        }
        Ok(Self::File(file))
    }

    /// Calls `fill`, and creates a file only if that succeeds. A closed pipe, as after `head`, is
    /// not an error and returns `None`.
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

    /// Like [`Self::write`], for formats such as CSV that do not escape control characters. They
    /// are escaped here unless the output is a file, since it may reach a terminal.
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

/// Whether `file` is at the top of `profile` and cannot clash with the profile's own entries there:
/// the manifest, and folders without an extension.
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
    // Keep the permissions of the file being replaced. The umask still applies.
    let permissions =
        fs::metadata(path).map_or(Permissions::from_mode(0o666), |it| it.permissions());
    let folder = path.parent().context("a file has a folder")?;
    let mut draft = tempfile::Builder::new()
        .prefix(".wavetap-")
        .permissions(permissions)
        .tempfile_in(folder)
        // tempfile's message names the temporary file, which means nothing to the user.
        .map_err(|error| anyhow!("cannot write {}: {}", path.display(), error.kind()))?;
    let _leftover = Leftover::at(draft.path());
    let result = fill(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(result)
}
