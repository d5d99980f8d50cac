//! A folder that the ranks of one job share, each with a recorder of its own.

use std::path::PathBuf;
use std::{fs, io};

use super::{JOB, Store, file_stem};

impl Store {
    /// Whether the profile was started for `job`, and `rank` has not joined yet. Launchers reuse
    /// job names, so if the rank has already joined, the profile is from an earlier job.
    pub fn awaits(&self, job: &str, rank: u32) -> bool {
        let folder = self.ranks_of(job);
        folder.is_dir() && !folder.join(rank.to_string()).exists()
    }

    /// Registers a rank of `job`, and returns the store for that rank to write to.
    pub fn join(self, job: &str, rank: u32) -> io::Result<Self> {
        let folder = self.ranks_of(job);
        fs::create_dir_all(&folder)?;
        fs::File::create_new(folder.join(rank.to_string()))?;
        Ok(Self { root: std::path::absolute(self.root)?, rank: Some(rank) })
    }

    fn ranks_of(&self, job: &str) -> PathBuf {
        self.root.join(JOB).join(file_stem(job))
    }
}
