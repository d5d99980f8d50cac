//! `wavetap.json` marks a folder as a profile. It lists the profile's parts, so that a missing part
//! is noticed even if all its files are gone.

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
    /// The parts that were committed when the manifest was written. Later parts are read too.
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

    /// Whether wavetap wrote the manifest in `root`, even if it has since been truncated or
    /// damaged.
    pub fn is_wavetaps(root: &Path) -> bool {
        let start = format!(r#"{{"format":"{FORMAT_NAME}""#).into_bytes();
        let begins_alike = |bytes: Vec<u8>| bytes.iter().zip(&start).all(|(a, b)| a == b);
        Self::read(root).is_ok() || fs::read(root.join(MANIFEST)).is_ok_and(begins_alike)
    }

    /// Writes the manifest to a temporary file in `root`, so that a full disk cannot truncate it.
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
    /// Adds everything stored so far to the manifest. Writers that share a profile must not call
    /// this at the same time.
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
        // `newest_in` uses the modification time as the profile's start time.
        draft.as_file().set_modified(path.metadata()?.modified()?)?;
        draft.persist(path)?;
        Ok(())
    }

    /// Whether the manifest lists the profile's parts. The first release's manifests do not.
    pub fn lists_its_parts(&self) -> bool {
        Manifest::read(&self.root).is_ok_and(|it| it.recording || !it.parts.is_empty())
    }

    /// Whether the manifest says that a recorder has yet to finish the profile.
    pub fn awaits_recorder(&self) -> bool {
        Manifest::read(&self.root).is_ok_and(|manifest| manifest.recording)
    }
}
