//! Finds the files to read under the paths that the user named.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use wavetap_profile::store::Store;
use wavetap_profile::{Finding, Severity};

use super::progress::Progress;
use super::{Claim, Format, Input, limits, side_files};
use crate::formats::unread::{self, Unread};
use crate::{Error, formats, tracer_log};

/// The inputs found under some paths, in the order of the paths and then by name.
#[derive(Default)]
pub struct Found {
    /// wavetap's profiles.
    pub stores: Vec<PathBuf>,
    /// Logs of its tracer that are in no profile.
    pub logs: Vec<PathBuf>,
    pub(crate) files: Vec<Recognised>,
    pub(crate) progress: Progress,
    /// Files that were probably meant as profiles but cannot be read.
    skipped: Vec<Error>,
    /// Imports and exports in a folder of other profiles, which they were likely made from.
    copies: Vec<(PathBuf, &'static str)>,
    /// Canonical paths, so that a file reached through a link counts once.
    seen: HashSet<PathBuf>,
}

/// A file of another tool.
pub struct Recognised {
    pub input: Input,
    pub format: &'static Format,
    pub claim: Claim,
}

impl Found {
    /// Every path must exist, and at least one must be or contain a profile.
    pub fn under(paths: &[PathBuf], progress: Progress) -> Result<Self, Error> {
        let mut found = Self { progress, ..Self::default() };
        let mut side_file = None;
        for path in paths {
            let before = (found.stores.len(), found.files.len());
            match found.add(path, 0)? {
                Entry::Profile => found.leave_copies_out(before),
                Entry::SideFile => side_file = Some(Error::SideFile(path.clone())),
                Entry::Other => found.skipped.push(Error::UnknownFormat(path.clone())),
                Entry::Unusable(error) => found.skipped.push(error),
            }
        }
        if found.count() == 0
            && let Some(error) = found.skipped.drain(..).next().or(side_file)
        {
            return Err(error);
        }
        Ok(found)
    }

    /// Drops imports and exports that were found beside their likely sources. `stores` and `files`
    /// are the counts before the current path was searched.
    fn leave_copies_out(&mut self, (stores, files): (usize, usize)) {
        let is_export = |file: &Recognised| file.claim.tool == formats::EXPORT_TOOL;
        if self.stores.len() > stores || !self.files[files..].iter().all(is_export) {
            let exports = self.files.extract_if(files.., |it| is_export(it));
            self.copies.extend(exports.map(|it| (it.input.path().to_owned(), "an export")));
        }
        if self.files.len() > files {
            let imports = self.stores.extract_if(stores.., |it| Store::is_import(it));
            self.copies.extend(imports.map(|path| (path, "an import")));
        }
    }

    /// The files of other tools, each with whether wavetap exported it.
    pub fn files(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.files.iter().map(|file| (file.input.path(), file.claim.tool == formats::EXPORT_TOOL))
    }

    /// Removes `paths` from the files to read.
    pub fn leave_out(&mut self, paths: &[PathBuf]) {
        self.files.retain(|file| !paths.iter().any(|path| path == file.input.path()));
    }

    /// A finding for each path that was left out.
    pub fn findings(&self) -> Vec<Finding> {
        let copy = |(path, what): &(PathBuf, &str)| {
            let message = format!(
                "{} was left out, since it is probably {what} of the files beside it. To read it, \
                 pass its path.",
                path.display()
            );
            Finding::new(Severity::Info, "counted_once", message)
        };
        // A tool may have written one run in several formats.
        let is_missed = |error: &&Error| match error {
            Error::UnreadFormat { path, .. } => {
                !self.files.iter().any(|file| is_of_run(path, file))
            }
            _ => true,
        };
        self.skipped
            .iter()
            .filter(is_missed)
            .map(Error::file_skipped)
            .chain(self.copies.iter().map(copy))
            .collect()
    }

    fn count(&self) -> usize {
        self.stores.len() + self.logs.len() + self.files.len()
    }

    fn add(&mut self, path: &Path, depth: usize) -> Result<Entry, Error> {
        let unreadable = |cause| Error::Unreadable { path: path.to_owned(), cause };
        let kind = path.metadata().map_err(unreadable)?.file_type();
        if !kind.is_dir() && !kind.is_file() {
            let cause = io::Error::other("it is a pipe or a device; save it as a file first");
            return if depth == 0 { Err(unreadable(cause)) } else { Ok(Entry::Other) };
        }
        if !self.seen.insert(path.canonicalize().map_err(unreadable)?) {
            return Ok(Entry::Profile);
        }
        if Store::is_at(path) {
            self.stores.push(path.to_owned());
            Ok(Entry::Profile)
        } else if kind.is_file() {
            self.add_file(path, depth == 0)
        } else if depth < limits::FOLDER_DEPTH {
            self.add_folder(path, depth)
        } else {
            Err(unreadable(io::Error::other("it is nested too many folders deep")))
        }
    }

    fn add_folder(&mut self, path: &Path, depth: usize) -> Result<Entry, Error> {
        let unreadable = |cause| Error::Unreadable { path: path.to_owned(), cause };
        let entries = fs::read_dir(path).map_err(unreadable)?.flatten();
        let is_shown = |it: &fs::DirEntry| !it.file_name().as_encoded_bytes().starts_with(b".");
        let mut paths: Vec<_> = entries.filter(is_shown).map(|entry| entry.path()).collect();
        paths.sort();
        let (before, mut series, mut others) = (self.count(), HashSet::new(), Vec::new());
        for path in paths {
            match self.add(&path, depth + 1) {
                Ok(Entry::Profile) => _ = series.insert(without_digits(&path)),
                Ok(Entry::SideFile) => {}
                Ok(Entry::Other) => others.push(path),
                Ok(Entry::Unusable(error)) | Err(error) => self.skipped.push(error),
            }
        }
        // Folders hold all sorts of files, but `rank3.json` beside `rank2.json` should be a
        // profile.
        others.retain(|path| series.contains(&without_digits(path)));
        self.skipped.extend(others.into_iter().map(Error::UnknownFormat));
        Ok(if self.count() > before || !series.is_empty() { Entry::Profile } else { Entry::Other })
    }

    fn add_file(&mut self, path: &Path, is_named: bool) -> Result<Entry, Error> {
        let unreadable = |cause| Error::Unreadable { path: path.to_owned(), cause };
        if tracer_log::Log::open(path).map_err(unreadable)?.is_some() {
            self.logs.push(path.to_owned());
            return Ok(Entry::Profile);
        }
        let mut input = Input::new(path, &self.progress).map_err(unreadable)?;
        input.is_named = is_named;
        let claimed =
            formats::ALL.iter().find_map(|format| Some((format, (format.recognise)(&input)?)));
        if input.is_past_limit() {
            return Err(Error::expands_too_far(path));
        }
        let Some((format, claim)) = claimed else {
            return Ok(match input.early_damage() {
                Some(damage) => Entry::Unusable(Error::Damaged { path: path.to_owned(), damage }),
                None if side_files::is_side_file(&input) => Entry::SideFile,
                None => unread::identify(&input).map_or(Entry::Other, |Unread { what, remedy }| {
                    Entry::Unusable(Error::UnreadFormat { path: path.to_owned(), what, remedy })
                }),
            });
        };
        input.rest();
        self.files.push(Recognised { input, format, claim });
        Ok(Entry::Profile)
    }
}

enum Entry {
    Profile,
    SideFile,
    /// Too damaged to recognise, or in a format that wavetap does not read.
    Unusable(Error),
    Other,
}

fn without_digits(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().replace(|c: char| c.is_ascii_digit(), "")
}

/// Whether `path` lies beside `file`, and is named after its run.
fn is_of_run(path: &Path, file: &Recognised) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let rest = name.strip_prefix(&file.claim.run);
    path.parent() == file.input.path().parent()
        && rest.is_some_and(|rest| rest.starts_with('.') || rest.starts_with("_results."))
}
