//! A profile on disk: a folder of Parquet tables. `docs/store.md` is its specification.
//!
//! Table `T` is `T/**/*.parquet`. Writers never share a file: each adds a *part*, whose files are
//! renamed into place, the list of them last.

mod arrow_stream;
mod cache;
mod column;
mod counters;
mod decoder;
mod draft;
mod event_file;
mod job;
mod listing;
mod manifest;
mod metrics;
mod parquet_file;
mod reader;
mod removal;
mod tables;
mod traces;
mod writer;

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fs, io};

pub use cache::Seal;
pub use draft::Draft;
pub use event_file::{Checked, Contents, EventFile};
pub use listing::TableFiles;
use manifest::Manifest;
pub use metrics::MetricsTable;
pub use reader::damage;
pub use removal::remove_files;
pub(crate) use tables::column_names;
use tables::{PartFile, Table};
pub use writer::PartWriter;

use crate::{Clock, GpuEntry, Link};

/// The format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

const MANIFEST: &str = "wavetap.json";

/// The folder of a profile.
#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
    /// The rank that this handle writes as, if the ranks of a job share the folder.
    rank: Option<u32>,
}

/// Why a folder cannot be opened as a profile.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    /// A later release wrote it.
    #[error(
        "{} has store format {found}, and this wavetap reads up to {FORMAT_VERSION}: \
         install a newer wavetap", path.display()
    )]
    TooNew { path: PathBuf, found: u32 },
}

impl Store {
    /// Whether `path` is the folder of a profile, of any version.
    pub fn is_at(path: &Path) -> bool {
        // An empty manifest is all that a full disk let an earlier release write.
        path.join(MANIFEST).metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
    }

    /// Starts a profile in `root`. Fails with `AlreadyExists` if there is one.
    pub fn create(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        Self::check_room(root)?;
        Self::start(root)
    }

    /// [`remove`](Self::remove)s the profile in `root`, and starts another among the files that stay.
    pub fn replace(root: &Path) -> io::Result<Self> {
        Self::remove(root)?;
        Self::start(root)
    }

    fn start(root: &Path) -> io::Result<Self> {
        let (draft, path) = (Manifest::new().draft(root)?, root.join(MANIFEST));
        if path.is_file() && !Self::is_at(root) {
            fs::remove_file(&path)?;
        }
        match draft.persist_noclobber(&path) {
            // Some file systems have neither hard links nor a rename that refuses to replace.
            Err(failure) if !path.exists() => _ = failure.file.persist(path)?,
            persisted => _ = persisted?,
        }
        Ok(Self { root: std::path::absolute(root)?, rank: None })
    }

    /// Refuses a folder in which the tables would be mixed with the user's own files.
    fn check_room(root: &Path) -> io::Result<()> {
        if Self::is_at(root) {
            return Self::check_replaceable(root);
        }
        match Self::folders(root).find(|folder| folder.exists()) {
            Some(taken) => Err(io::Error::other(format!(
                "{} is in the way; choose a new or empty folder",
                taken.display()
            ))),
            None => Ok(()),
        }
    }

    pub fn open(root: &Path) -> Result<Self, OpenError> {
        match Manifest::read(root).map(|manifest| manifest.version) {
            Ok(..=FORMAT_VERSION) => Ok(Self { root: root.to_owned(), rank: None }),
            Ok(found) => Err(OpenError::TooNew { path: root.to_owned(), found }),
            Err(cause) => Err(OpenError::Unreadable { path: root.join(MANIFEST), cause }),
        }
    }

    fn folders(root: &Path) -> impl Iterator<Item = PathBuf> {
        tables::ALL.iter().chain(&[RAW, LOGS, STAGING, CACHES, JOB]).map(|name| root.join(name))
    }

    /// The parts that have a list of their files, sorted. A copy that a file manager has made
    /// beside a part, such as `PART (1)`, is not one.
    fn listed_parts(&self) -> io::Result<Vec<String>> {
        let folder = self.root.join(PartFile::NAME);
        let mut names = names_in(&folder)?;
        names
            .retain(|name| is_own_name(name) && folder.join(name).join(writer::PART_LIST).exists());
        Ok(names)
    }

    /// The files of one of the [`HOST_TABLES`], sorted.
    fn host_files(&self, table: &str) -> io::Result<Vec<String>> {
        let mut names = names_in(&self.root.join(table))?;
        names.retain(|name| is_host_file(name));
        Ok(names)
    }

    /// Starts the part that an import writes, under a name that no other profile has.
    pub fn add_imported_part(&self) -> io::Result<PartWriter> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        self.add_part(&format!("{IMPORTED}{now:x}-{}", std::process::id()))
    }

    /// Whether the profile in `root` was made from other files.
    pub fn is_import(root: &Path) -> bool {
        let parts = Self::open(root).ok().and_then(|store| store.listed_parts().ok());
        parts.is_some_and(|parts| parts.iter().any(|part| part.starts_with(IMPORTED)))
    }

    /// The profile in `folder` that was started last.
    pub fn newest_in(folder: &Path) -> Option<PathBuf> {
        let started = |root: PathBuf| {
            Self::is_at(&root).then_some(())?;
            Some((root.join(MANIFEST).metadata().ok()?.modified().ok()?, root))
        };
        let profiles =
            fs::read_dir(folder).ok()?.flatten().filter_map(|entry| started(entry.path()));
        profiles.max().map(|(_, root)| root)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder where running processes write logs. A log is deleted once its part is committed.
    pub fn logs(&self) -> PathBuf {
        let mut folder = self.root.join(LOGS);
        folder.extend(self.rank.map(|rank| format!("{RANK_LOGS}{rank}")));
        folder
    }

    /// The parent of the ranks' log folders, for files that all processes of a job share.
    pub fn shared_logs(&self) -> PathBuf {
        Self::logs_in(&self.root)
    }

    /// The shared log folder of the profile in `root`, even if the profile cannot be opened.
    pub fn logs_in(root: &Path) -> PathBuf {
        root.join(LOGS)
    }

    /// The folder for files that are kept as another tool wrote them.
    pub fn raw(&self) -> PathBuf {
        self.root.join(RAW)
    }

    /// [`logs`](Self::logs), and its subfolders for the ranks of a job.
    pub fn log_folders(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.logs()).into_iter().flatten().flatten();
        let ranks = entries.filter(|it| it.file_name().to_string_lossy().starts_with(RANK_LOGS));
        [self.logs()].into_iter().chain(ranks.map(|entry| entry.path())).collect()
    }
}

const CACHES: &str = "caches";
/// The folder that records the profile's job, and which of its ranks have joined.
const JOB: &str = "job";
/// The start of the name of the part that an import writes.
const IMPORTED: &str = "import-";
const LOGS: &str = "logs";
const RANK_LOGS: &str = "rank-";
/// Thread traces and code objects, in a folder for each part.
const RAW: &str = "raw";
/// Where files are written before they are renamed into a table.
const STAGING: &str = "staging";

/// The start of the name of a file or folder that is still being written.
const SCRATCH_PREFIX: &str = ".wavetap-";
/// The tables whose files belong to a host or a GPU, and not to a part.
const HOST_TABLES: [&str; 3] = [GpuEntry::NAME, Link::NAME, Clock::NAME];

/// The names in `folder`, sorted. Empty if the folder does not exist.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let mut names: Vec<_> =
        entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}

/// Whether wavetap could have given a part or a file this name.
fn is_own_name(name: &str) -> bool {
    !name.starts_with('.') && file_stem(name) == name
}

fn is_host_file(name: &str) -> bool {
    (name.starts_with("host-") || name.starts_with("gpu-"))
        && name.ends_with(".parquet")
        && is_own_name(name)
}

/// `text` with each character that is unsafe in a file name replaced by `_`.
pub fn file_stem(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_")
}
