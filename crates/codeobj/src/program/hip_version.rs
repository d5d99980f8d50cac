//! Which release of HIP a program would run with.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use crate::formats::elf::Elf;
use crate::region::{self, Region};
use crate::{Program, Version};

impl Program {
    /// The oldest and the newest release that the program's HIP runtime could be, if it links one.
    ///
    /// They are equal if the library is installed under its full name, `libamdhip64.so.6.3.42134`.
    /// Python packages rename it, and it may be missing, but the soname still gives the major
    /// version.
    pub fn hip_versions(&self) -> Option<[Version; 2]> {
        let runtime = self.files.iter().find(|file| {
            file.links.soname.as_deref().is_some_and(|name| version_part(name).is_some())
        });
        let full_name = runtime.and_then(|file| fs::canonicalize(&file.path).ok());
        let exact = full_name.and_then(|path| Version::parse(version_part(path.file_name()?)?));
        if let Some(version) = exact {
            return Some([version; 2]);
        }
        let needed = self.files.iter().flat_map(|file| &file.links.needed);
        let mut names = runtime.iter().flat_map(|file| &file.links.soname).chain(needed);
        let major = names.find_map(|name| version_part(name)?.parse().ok())?;
        let defined = runtime.and_then(|file| newest_symbol_version(&file.path));
        let oldest = defined.filter(|version| version.0 == major).unwrap_or(Version(major, 0));
        Some([oldest, Version(major, u16::MAX)])
    }
}

fn version_part(name: &OsStr) -> Option<&str> {
    Some(name.to_str()?.strip_prefix("libamdhip64")?.split_once(".so.")?.1)
}

/// A release that adds functions puts them in a symbol version such as `hip_6.2`.
fn newest_symbol_version(runtime: &Path) -> Option<Version> {
    let file = region::open(runtime).ok()?;
    let elf = Elf::new(Region::whole(&file).ok()?).ok()?;
    let strings = elf.sections(|name| name == b".dynstr").ok()?.first()?.contents?;
    let strings = strings.prefix(4 << 20).ok()?;
    let names = strings.split(|byte| *byte == 0).filter_map(|name| name.strip_prefix(b"hip_"));
    names.filter_map(|name| Version::parse(str::from_utf8(name).ok()?)).max()
}
