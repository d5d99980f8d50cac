//! Results that are kept with a profile because working them out again takes long.
//!
//! A cache starts with a checksum of itself and of every file of the profile. Where that no longer
//! holds it is passed over, and reading the tables shows what is wrong with them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{CACHES, LOGS, MANIFEST, Store, tables};

/// Whether a file in `caches/` is wavetap's: its name is a kind of cache and the release that wrote it.
pub(super) fn is_cache(name: &str) -> bool {
    name.split_once('-').is_some_and(|(kind, release)| {
        let numbers = release.split(['.', '-']).take_while(|it| it.parse::<u32>().is_ok());
        ["summary", "survey", "timeline"].contains(&kind) && numbers.count() >= 3
    })
}

impl Store {
    /// Keeps `content`, for as long as the profile stays as it is now.
    pub fn write_cache(&self, name: &str, content: &[u8]) -> io::Result<()> {
        debug_assert!(is_cache(name), "replacing the profile would leave {name} behind");
        let folder = self.root.join(CACHES);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(name), [self.seal(content)?.as_bytes(), content].concat())
    }

    /// The place for a cache that is too large to be read whole. Nothing checks what it holds.
    pub fn cache_path(&self, name: &str) -> PathBuf {
        self.root.join(CACHES).join(name)
    }

    /// What was kept, if neither it nor the profile has changed since.
    pub fn read_cache(&self, name: &str) -> Option<Vec<u8>> {
        let mut seal = fs::read(self.root.join(CACHES).join(name)).ok()?;
        let content = seal.split_off(seal.iter().position(|byte| *byte == b'\n')? + 1);
        (seal == self.seal(&content).ok()?.as_bytes()).then_some(content)
    }

    fn seal(&self, content: &[u8]) -> io::Result<String> {
        let (mut checksum, mut buffer) = (crc32fast::Hasher::new(), vec![0; 128 << 10]);
        checksum.update(content);
        for folder in tables::ALL.iter().chain(&[LOGS, MANIFEST]).map(|name| self.root.join(name)) {
            if folder.exists() {
                add_all(&folder, &mut checksum, &mut buffer)?;
            }
        }
        Ok(format!("{:08x}\n", checksum.finalize()))
    }
}

/// Adds the names and the bytes of all that is at or under `path`.
fn add_all(path: &Path, checksum: &mut crc32fast::Hasher, buffer: &mut [u8]) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    // File managers add these, and readers pass over them.
    if name.starts_with(b".") {
        return Ok(());
    }
    checksum.update(name);
    if path.is_dir() {
        let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        return paths.iter().try_for_each(|path| add_all(path, checksum, buffer));
    }
    let mut file = File::open(path)?;
    while let count @ 1.. = file.read(buffer)? {
        checksum.update(&buffer[..count]);
    }
    Ok(())
}
