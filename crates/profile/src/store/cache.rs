//! Results that are stored with a profile because they take long to compute.
//!
//! A cache starts with checksums of its content and of every file of the profile. If they no longer
//! match, the cache is ignored, and reading the tables reports any damage.

use std::io::Write;
use std::path::PathBuf;
use std::{fs, io};

use rayon::prelude::*;

use super::{CACHES, LOGS, MANIFEST, Store, names_in, parquet_file, tables};

/// Whether a file in `caches/` is wavetap's: its name is a kind of cache and the release that wrote it.
pub(super) fn is_cache(name: &str) -> bool {
    name.split_once('-').is_some_and(|(kind, release)| {
        let numbers = release.split(['.', '-']).take_while(|it| it.parse::<u32>().is_ok());
        ["summary", "survey", "timeline"].contains(&kind) && numbers.count() >= 3
    })
}

/// A checksum of every file of a profile.
#[derive(Clone, Copy)]
pub struct Seal(u32);

impl Seal {
    fn heading(self, content: &[u8]) -> String {
        format!("{:08x}{:08x}\n", self.0, crc32fast::hash(content))
    }
}

impl Store {
    /// Stores `content`. It stays valid as long as the profile matches `seal`.
    pub fn write_cache(&self, name: &str, content: &[u8], seal: Seal) -> io::Result<()> {
        debug_assert!(is_cache(name), "replacing the profile would leave {name} behind");
        let folder = self.root.join(CACHES);
        fs::create_dir_all(&folder)?;
        let mut file = fs::File::create(folder.join(name))?;
        file.write_all(seal.heading(content).as_bytes())?;
        file.write_all(content)
    }

    /// Whether the cache exists. It may be stale.
    pub fn has_cache(&self, name: &str) -> bool {
        self.root.join(CACHES).join(name).exists()
    }

    /// The cached content, if neither it nor the profile has changed since it was written.
    pub fn read_cache(&self, name: &str) -> Option<Vec<u8>> {
        let mut seal = fs::read(self.root.join(CACHES).join(name)).ok()?;
        let content = seal.split_off(seal.iter().position(|byte| *byte == b'\n')? + 1);
        (seal == self.seal().ok()?.heading(&content).as_bytes()).then_some(content)
    }

    /// Computes the checksum of the profile's current files.
    pub fn seal(&self) -> io::Result<Seal> {
        let mut files = Vec::new();
        for folder in tables::ALL.iter().chain(&[LOGS, MANIFEST]).map(|name| self.root.join(name)) {
            if folder.exists() {
                list_all(folder, &mut files)?;
            }
        }
        let sums = files.par_iter().map(|file| parquet_file::checksum(file));
        let mut checksum = crc32fast::Hasher::new();
        for (file, sum) in files.iter().zip(sums.collect::<io::Result<Vec<_>>>()?) {
            checksum.update(
                file.strip_prefix(&self.root).unwrap_or(file).as_os_str().as_encoded_bytes(),
            );
            checksum.update(&sum.to_le_bytes());
        }
        Ok(Seal(checksum.finalize()))
    }
}

/// Adds the files at or under `path`, sorted.
fn list_all(path: PathBuf, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    // File managers add hidden files, which readers ignore.
    let mut shown = names_in(&path)?.into_iter().filter(|name| !name.starts_with('.'));
    shown.try_for_each(|name| list_all(path.join(name), files))
}
