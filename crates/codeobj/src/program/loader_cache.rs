//! `/etc/ld.so.cache`, as glibc's `dl-cache.h` defines it.

use std::collections::HashMap;
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::region::Fields;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
/// Before glibc 2.32, a table in an older format comes first.
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";

/// The libraries that `ldconfig` has listed.
pub struct LoaderCache(HashMap<OsString, Vec<PathBuf>>);

impl LoaderCache {
    /// A damaged cache counts as empty, as it does for the loader.
    pub fn new(bytes: &[u8]) -> Self {
        Self(parse(bytes).unwrap_or_default())
    }

    /// The files listed as `name`, for any kind of processor, in the loader's order.
    pub fn paths(&self, name: &OsStr) -> impl Iterator<Item = PathBuf> {
        self.0.get(name).into_iter().flatten().cloned()
    }
}

fn parse(mut bytes: &[u8]) -> Option<HashMap<OsString, Vec<PathBuf>>> {
    if bytes.starts_with(OLD_MAGIC) {
        let count = Fields::<16>(*bytes.first_chunk()?).u32(12) as usize;
        bytes = bytes.get((16 + 12 * count).next_multiple_of(8)..)?;
    }
    let (header, table) = bytes.split_first_chunk::<48>()?;
    let count = header.starts_with(MAGIC).then(|| Fields(*header).u32(20))?;
    let string = |offset: u32| {
        let text = CStr::from_bytes_until_nul(bytes.get(offset as usize..)?).ok()?;
        Some(OsStr::from_bytes(text.to_bytes()))
    };
    let mut entries: Vec<_> =
        table.as_chunks::<24>().0.iter().take(count as usize).copied().map(Fields).collect();
    // Builds for particular CPUs come first in the file. It is unknown whether this CPU can use
    // them, and their GPU code is the same as the plain build's.
    entries.sort_by_key(|entry| entry.u64(16) != 0);
    let mut paths = HashMap::<_, Vec<_>>::new();
    for entry in entries {
        paths.entry(string(entry.u32(4))?.into()).or_default().push(string(entry.u32(8))?.into());
    }
    Some(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_layouts_give_the_plain_build_first() {
        let strings = b"liba.so\0/v3/liba.so\0/liba.so\0";
        let mut new = [MAGIC, &2_u32.to_le_bytes(), &[0; 24]].concat();
        for (path, hardware) in [(96 + 8, 1_u32), (96 + 20, 0)] {
            new.extend([0x303, 96, path, 0, hardware, 0].map(u32::to_le_bytes).concat());
        }
        new.extend(strings);
        let old = [OLD_MAGIC, &[0, 1, 0, 0, 0], &[0; 16], &new].concat();
        for bytes in [&new, &old] {
            let cache = LoaderCache::new(bytes);
            let paths: Vec<_> = cache.paths("liba.so".as_ref()).collect();
            assert_eq!(paths, ["/liba.so", "/v3/liba.so"].map(PathBuf::from));
        }
        for length in 0..old.len() {
            assert!(LoaderCache::new(&old[..length]).0.is_empty());
        }
    }
}
