//! A program together with the libraries that it links.

mod hip_version;
mod loader_cache;
mod search;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use self::search::Search;
use crate::{CodeFile, Error, Variables};

/// A file and every library that the dynamic loader would load with it.
#[derive(Debug)]
pub struct Program {
    /// The file that was named, then its libraries in the order in which they are loaded.
    pub files: Vec<CodeFile>,
    /// The libraries that the loader would not find.
    pub missing: Vec<MissingLibrary>,
    /// The libraries that were found but could not be read.
    pub unreadable: Vec<Error>,
}

/// A library that is linked but not found.
#[derive(Debug, PartialEq, Eq)]
pub struct MissingLibrary {
    /// The name that it is linked by.
    pub name: String,
    /// The first file that asks for it.
    pub needed_by: PathBuf,
}

impl Program {
    /// Reads the file at `path` and its libraries. An unreadable library is not an error.
    pub fn read(path: &Path, variables: Variables) -> Result<Self, Error> {
        let root = CodeFile::read(path, variables)?;
        let mut search = Search::new(&root, variables);
        let mut known_names: HashSet<OsString> = root.links.soname.iter().cloned().collect();
        // The kernel has loaded the interpreter already, wherever it lies.
        let interpreter = root.links.interpreter.as_ref().map(Path::new);
        known_names.extend(interpreter.and_then(Path::file_name).map(OsString::from));
        let mut known_files = HashSet::from([identity(path)]);
        let mut program = Self { files: vec![root], missing: Vec::new(), unreadable: Vec::new() };

        // Breadth first, as glibc's `_dl_map_object_deps`: the first file to ask for a name
        // decides which file it means.
        let mut requester = 0;
        while let Some(file) = program.files.get(requester) {
            let needed_by = file.path.clone();
            let preloaded = if requester == 0 { search.preloaded(file) } else { Vec::new() };
            for name in [preloaded, file.links.needed.clone()].concat() {
                if !known_names.insert(name.clone()) {
                    continue;
                }
                let Some(path) = search.find(&name, requester) else {
                    let name = name.to_string_lossy().into_owned();
                    program.missing.push(MissingLibrary { name, needed_by: needed_by.clone() });
                    continue;
                };
                if !known_files.insert(identity(&path)) {
                    continue;
                }
                match CodeFile::read(&path, variables) {
                    Ok(library) => {
                        known_names.extend(library.links.soname.clone());
                        search.add(&library, requester);
                        program.files.push(library);
                    }
                    Err(error) => program.unreadable.push(error),
                }
            }
            requester += 1;
        }
        Ok(program)
    }

    /// Whether it links a library whose name starts with `prefix`, found or not.
    pub fn links(&self, prefix: &str) -> bool {
        let mut names = self.files.iter().flat_map(|file| &file.links.needed);
        names.any(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
