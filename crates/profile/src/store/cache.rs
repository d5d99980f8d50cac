//! Results that are kept with a profile because working them out again takes long.
//!
//! A cache starts with a checksum of itself and of every file of the profile. Where that no longer
//! holds it is passed over, and reading the tables shows what is wrong with them.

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
    /// Keeps `content`, for as long as the profile stays as it was when `seal` was made.
    pub fn write_cache(&self, name: &str, content: &[u8], seal: Seal) -> io::Result<()> {
        debug_assert!(is_cache(name), "replacing the profile would leave {name} behind");
        let folder = self.root.join(CACHES);
        fs::create_dir_all(&folder)?;
        let mut file = fs::File::create(folder.join(name))?;
        file.write_all(seal.heading(content).as_bytes())?;
        file.write_all(content)
    }

    /// Whether there is such a cache. It may no longer hold.
    pub fn has_cache(&self, name: &str) -> bool {
        self.root.join(CACHES).join(name).exists()
    }

    /// What was kept, if neither it nor the profile has changed since.
    pub fn read_cache(&self, name: &str) -> Option<Vec<u8>> {
        let mut seal = fs::read(self.root.join(CACHES).join(name)).ok()?;
        let content = seal.split_off(seal.iter().position(|byte| *byte == b'\n')? + 1);
        (seal == self.seal().ok()?.heading(&content).as_bytes()).then_some(content)
    }

    /// What the profile is now.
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
    // File managers add hidden files, and readers pass over them.
    let mut shown = names_in(&path)?.into_iter().filter(|name| !name.starts_with('.'));
    shown.try_for_each(|name| list_all(path.join(name), files))
}
