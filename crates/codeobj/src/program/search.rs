//! Where the dynamic loader looks for a library: `_dl_map_object` in glibc, and ld.so(8).

use std::env::consts::ARCH;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::loader_cache::LoaderCache;
use crate::formats::elf::Elf;
use crate::region::{self, Region};
use crate::{CodeFile, FileKind, Variables};

/// The search paths of the files that are loaded so far.
pub struct Search {
    /// In the order of [`crate::Program::files`].
    loaded: Vec<Loaded>,
    machine: u16,
    library_path: Vec<PathBuf>,
    preload: OsString,
    cache: LoaderCache,
}

struct Loaded {
    /// The index of the file that requested this one.
    loader: Option<usize>,
    origin: PathBuf,
    rpath: Vec<PathBuf>,
    runpath: Option<Vec<PathBuf>>,
    no_default_folders: bool,
}

impl Search {
    pub fn new(root: &CodeFile, variables: Variables) -> Self {
        // A program's origin comes from /proc/self/exe, so links to it are resolved. A
        // library's is the folder in which it was found.
        let resolved = fs::canonicalize(&root.path).ok();
        let path = resolved.as_ref().filter(|_| root.kind == FileKind::Executable);
        let first = Loaded::new(root, path.unwrap_or(&root.path), None);
        let library_path = variables("LD_LIBRARY_PATH").unwrap_or_default();
        Self {
            machine: root.links.machine,
            library_path: folders(&library_path, b":;", &first.origin),
            preload: variables("LD_PRELOAD").unwrap_or_default(),
            cache: LoaderCache::new(&fs::read("/etc/ld.so.cache").unwrap_or_default()),
            loaded: vec![first],
        }
    }

    /// Notes that the file at index `loader` brought in `library`.
    pub fn add(&mut self, library: &CodeFile, loader: usize) {
        self.loaded.push(Loaded::new(library, &library.path, Some(loader)));
    }

    /// The names in `LD_PRELOAD` that the loader finds. It goes on without the others.
    pub fn preloaded(&self, root: &CodeFile) -> Vec<OsString> {
        if root.links.needed.is_empty() {
            return Vec::new();
        }
        let names = self.preload.as_bytes().split(|byte| b": ".contains(byte));
        let names = names.map(OsStr::from_bytes).filter(|name| self.find(name, 0).is_some());
        names.map(OsString::from).collect()
    }

    /// The file that `name` means when the file at index `requester` asks for it.
    pub fn find(&self, name: &OsStr, requester: usize) -> Option<PathBuf> {
        let file = &self.loaded[requester];
        if name.as_bytes().contains(&b'/') {
            return expand(name, &file.origin).into_iter().find(|path| self.accepts(path));
        }
        // An RPATH applies to everything that its file loads, directly or not. A RUNPATH applies
        // only to its own file's dependencies, and disables those RPATHs.
        let first = file.runpath.is_none().then_some(file);
        let loaders = std::iter::successors(first, |file| Some(&self.loaded[file.loader?]));
        let chosen = loaders
            .flat_map(|file| &file.rpath)
            .chain(&self.library_path)
            .chain(file.runpath.iter().flatten())
            .map(|folder| folder.join(name));

        let defaults = library_folder_names()
            .map(|folder| [Path::new("/").join(&folder), Path::new("/usr").join(&folder)]);
        let defaults = defaults.as_flattened();
        let system = self
            .cache
            .paths(name)
            .chain(defaults.iter().map(|folder| folder.join(name)))
            .filter(|path| {
                !(file.no_default_folders && defaults.iter().any(|folder| path.starts_with(folder)))
            });
        chosen.chain(system).find(|path| self.accepts(path))
    }

    /// The loader passes over a library for another kind of processor, and stops at a damaged one.
    fn accepts(&self, path: &Path) -> bool {
        let Ok(file) = region::open(path) else { return false };
        let Ok(region) = Region::whole(&file) else { return false };
        let is_elf = region.prefix(4).is_ok_and(|head| head == object::elf::ELFMAG);
        !is_elf || Elf::machine(region).map_or(true, |machine| machine == Some(self.machine))
    }
}

impl Loaded {
    fn new(file: &CodeFile, path: &Path, loader: Option<usize>) -> Self {
        let origin = std::path::absolute(path).unwrap_or_default().with_file_name("");
        let list = |list: &OsString| folders(list, b":", &origin);
        let runpath = file.links.runpath.as_ref().map(list);
        let rpath = file.links.rpath.as_ref().filter(|_| runpath.is_none());
        let rpath = rpath.map(list).unwrap_or_default();
        Self { loader, origin, rpath, runpath, no_default_folders: file.links.no_default_folders }
    }
}

/// The folders of a search path that exist. An empty item is the working folder.
fn folders(list: &OsStr, separators: &[u8], origin: &Path) -> Vec<PathBuf> {
    if list.is_empty() {
        return Vec::new();
    }
    let items = list.as_bytes().split(|byte| separators.contains(byte));
    let items = items.map(|item| OsStr::from_bytes(if item.is_empty() { b"." } else { item }));
    items.flat_map(|item| expand(item, origin)).filter(|folder| folder.is_dir()).collect()
}

/// Replaces `$ORIGIN`, `$PLATFORM` and `$LIB`. The last is fixed when glibc is built, so each
/// distribution's value gives one candidate.
fn expand(text: &OsStr, origin: &Path) -> Vec<PathBuf> {
    let origin: PathBuf = origin.components().collect();
    let with_library_folder = |library_folder: String| {
        let tokens = [
            ("ORIGIN", origin.as_os_str().as_bytes()),
            ("PLATFORM", ARCH.as_bytes()),
            ("LIB", library_folder.as_bytes()),
        ];
        let mut pieces = text.as_bytes().split(|byte| *byte == b'$');
        let mut path = pieces.next().unwrap_or_default().to_vec();
        for piece in pieces {
            let known = tokens.iter().find_map(|(name, value)| Some((*value, after(name, piece)?)));
            let (value, rest) = known.unwrap_or((b"$", piece));
            path.extend([value, rest].concat());
        }
        PathBuf::from(OsStr::from_bytes(&path))
    };
    let mut paths = library_folder_names().map(with_library_folder).to_vec();
    paths.dedup();
    paths
}

/// What follows `NAME` or `{NAME}` at the start of `text`.
fn after<'t>(name: &str, text: &'t [u8]) -> Option<&'t [u8]> {
    let continues =
        |rest: &[u8]| rest.first().is_some_and(|c| c.is_ascii_alphanumeric() || *c == b'_');
    text.strip_prefix(format!("{{{name}}}").as_bytes())
        .or_else(|| text.strip_prefix(name.as_bytes()).filter(|rest| !continues(rest)))
}

/// What Debian, Red Hat and Arch Linux call the folder of libraries.
fn library_folder_names() -> [String; 3] {
    [format!("lib/{ARCH}-linux-gnu"), "lib64".into(), "lib".into()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_tokens_are_replaced() {
        let expand = |text: &str| expand(text.as_ref(), Path::new("/app/bin/"));
        assert_eq!(expand("$ORIGIN/../lib"), [Path::new("/app/bin/../lib")]);
        assert_eq!(expand("${ORIGIN}s"), [Path::new("/app/bins")]);
        assert_eq!(expand("/$ORIGINAL/$"), [Path::new("/$ORIGINAL/$")]);
        assert!(expand("/opt/$LIB").contains(&"/opt/lib64".into()));
    }
}
