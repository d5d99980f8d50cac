//! A profile that is written to a hidden folder, and moved into place only when it is complete.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

use super::{MANIFEST, Store, names_in};

/// If dropped without [`publish`](Self::publish), it leaves the destination unchanged.
pub struct Draft {
    /// Where to write.
    pub store: Store,
    root: PathBuf,
    folder: Option<TempDir>,
    made_root: bool,
}

impl Draft {
    /// Starts a profile that will replace any existing profile in `root`.
    pub fn new(root: &Path) -> io::Result<Self> {
        Store::check_room(root)?;
        let made_root = !root.exists();
        fs::create_dir_all(root)?;
        // Hidden, so that a search for profiles skips it.
        let folder = tempfile::Builder::new().prefix(".draft-").tempdir_in(root)?;
        let store = Store::create(folder.path())?;
        Ok(Self { store, root: root.to_owned(), folder: Some(folder), made_root })
    }

    /// Moves the finished profile into place.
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
            // This fails, as it should, once the profile has been published.
            let _ = fs::remove_dir(&self.root);
        }
    }
}
