//! A profile that is written aside, and takes its place only when it is whole.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

use super::{MANIFEST, Store, names_in};

/// Dropped without [`publish`](Self::publish), it leaves its place as it was.
pub struct Draft {
    /// Where to write.
    pub store: Store,
    root: PathBuf,
    folder: Option<TempDir>,
    made_root: bool,
}

impl Draft {
    /// Starts the profile that is to be in `root`, in place of any that is there now.
    pub fn new(root: &Path) -> io::Result<Self> {
        Store::check_room(root)?;
        let made_root = !root.exists();
        fs::create_dir_all(root)?;
        // Hidden, so that whoever reads the folders around it passes it by.
        let folder = tempfile::Builder::new().prefix(".draft-").tempdir_in(root)?;
        let store = Store::create(folder.path())?;
        Ok(Self { store, root: root.to_owned(), folder: Some(folder), made_root })
    }

    /// Moves it into place.
    pub fn publish(self) -> io::Result<()> {
        self.store.tidy();
        if Store::is_at(&self.root) {
            Store::remove(&self.root)?;
        }
        let pairs = Store::folders(self.store.root()).zip(Store::folders(&self.root));
        for (from, to) in pairs {
            // The user's own files may have stayed in a folder of that name.
            for name in names_in(&from)? {
                fs::create_dir_all(&to)?;
                fs::rename(from.join(&name), to.join(&name))?;
            }
        }
        fs::rename(self.store.root().join(MANIFEST), self.root.join(MANIFEST))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.folder = None;
        if self.made_root {
            // This fails, as it should, once the profile is in it.
            let _ = fs::remove_dir(&self.root);
        }
    }
}
