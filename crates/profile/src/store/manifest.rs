//! `wavetap.json`: it marks a folder as a profile, and lists what the profile must hold, so that
//! a part which is gone without a trace is still missed.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{FORMAT_VERSION, HOST_TABLES, MANIFEST, SCRATCH_PREFIX, Store};

const FORMAT_NAME: &str = "wavetap-profile";

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    format: String,
    pub version: u32,
    /// Whether a recorder has yet to finish the profile.
    #[serde(default)]
    pub recording: bool,
    /// The parts that had been committed when it was written. Later ones count too.
    #[serde(default)]
    pub parts: BTreeSet<String>,
    /// The files of the tables that belong to no part, each as `TABLE/FILE`.
    #[serde(default)]
    pub host_files: BTreeSet<String>,
}

impl Manifest {
    pub fn new() -> Self {
        Self { format: FORMAT_NAME.to_owned(), version: FORMAT_VERSION, ..Self::default() }
    }

    pub fn read(root: &Path) -> io::Result<Self> {
        /// All that the manifests of every format version have in common.
        #[derive(Deserialize)]
        struct Head {
            format: Option<String>,
            #[serde(default)]
            version: u32,
        }
        let bytes = fs::read(root.join(MANIFEST))?;
        match serde_json::from_slice(&bytes)? {
            Head { format, .. } if format.as_deref() != Some(FORMAT_NAME) => {
                Err(io::Error::other("it does not describe a wavetap profile"))
            }
            Head { version, .. } if version > FORMAT_VERSION => Ok(Self { version, ..Self::new() }),
            Head { .. } => Ok(serde_json::from_slice(&bytes)?),
        }
    }

    /// Whether wavetap wrote the manifest in `root`, which may have been cut short or damaged since.
    pub fn is_wavetaps(root: &Path) -> bool {
        let start = format!(r#"{{"format":"{FORMAT_NAME}""#).into_bytes();
        let begins_alike = |bytes: Vec<u8>| bytes.iter().zip(&start).all(|(a, b)| a == b);
        Self::read(root).is_ok() || fs::read(root.join(MANIFEST)).is_ok_and(begins_alike)
    }

    /// Writes it under another name in `root`, so that a full disk leaves no half of a manifest.
    pub fn draft(&self, root: &Path) -> io::Result<NamedTempFile> {
        let mut draft = tempfile::Builder::new()
            .prefix(SCRATCH_PREFIX)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(root)?;
        draft.as_file_mut().write_all(&serde_json::to_vec(self)?)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}

impl Store {
    /// Lists in the manifest all that has been stored so far. Writers that share a profile must
    /// take turns to call this.
    pub fn update_manifest(&self, recording: bool) -> io::Result<()> {
        let earlier = Manifest::read(&self.root)?;
        let mut manifest = Manifest { recording, ..earlier.clone() };
        manifest.parts.extend(self.listed_parts()?);
        for table in HOST_TABLES {
            let files = self.host_files(table)?;
            manifest.host_files.extend(files.iter().map(|file| format!("{table}/{file}")));
        }
        if manifest == earlier {
            return Ok(());
        }
        let (draft, path) = (manifest.draft(&self.root)?, self.root.join(MANIFEST));
        // `newest_in` takes this for the time at which the profile was started.
        draft.as_file().set_modified(path.metadata()?.modified()?)?;
        draft.persist(path)?;
        Ok(())
    }

    /// Whether the manifest says what the profile must hold. That of the first release does not.
    pub fn lists_its_parts(&self) -> bool {
        Manifest::read(&self.root).is_ok_and(|it| it.recording || !it.parts.is_empty())
    }

    /// Whether the manifest says that a recorder has yet to finish the profile.
    pub fn awaits_recorder(&self) -> bool {
        Manifest::read(&self.root).is_ok_and(|manifest| manifest.recording)
    }
}
