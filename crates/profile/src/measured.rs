//! The ceilings that `wavetap roofline --measure` keeps for a user: one JSON file for each GPU.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};
use wavetap_topology::Gpu;

use crate::{Finding, Roof, Severity};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub gpu: Gpu,
    /// The time of the measurement, in RFC 3339 format.
    pub date: String,
    pub ceilings: BTreeMap<Roof, f64>,
}

/// All the ceilings that this user has measured.
#[derive(Clone, Debug, Default)]
pub struct Kept {
    /// The newest first.
    pub gpus: Vec<Measured>,
    /// One for each file that could not be read.
    pub findings: Vec<Finding>,
}

impl Kept {
    /// Reads [`Measured::folder`], which need not exist.
    pub fn load() -> Self {
        let loaded = Measured::folder().map(|folder| Measured::load(&folder));
        let (gpus, findings) = loaded.unwrap_or_default();
        Self { gpus, findings }
    }
}

impl Measured {
    /// The folder of saved ceilings: `$WAVETAP_CEILINGS`, or `wavetap/ceilings` in the user's data
    /// folder.
    pub fn folder() -> Option<PathBuf> {
        let path = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let data = || path("XDG_DATA_HOME").or_else(|| Some(path("HOME")?.join(".local/share")));
        path("WAVETAP_CEILINGS").or_else(|| Some(data()?.join("wavetap/ceilings")))
    }

    /// Saves the ceilings in `folder`, replacing the GPU's earlier ones. Returns the file's path.
    pub fn save(&self, folder: &Path) -> io::Result<PathBuf> {
        let no_key = || io::Error::other("the GPU has neither a PCI address nor a UUID");
        let key = self.gpu.key().ok_or_else(no_key)?;
        let path = folder.join(format!("{}.json", crate::store::file_stem(&key.0)));
        fs::create_dir_all(folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        serde_json::to_writer_pretty(&draft, self)?;
        draft.persist(&path)?;
        Ok(path)
    }

    /// Loads all ceilings in `folder`, newest first. An unreadable file becomes a finding.
    pub fn load(folder: &Path) -> (Vec<Self>, Vec<Finding>) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        let (mut all, mut findings) = (Vec::new(), Vec::new());
        for path in paths {
            match fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice::<Self>(&bytes)?)) {
                Ok(measured) => all.push(measured),
                Err(error) => {
                    let message = format!(
                        "{} cannot be read ({error}), so its ceilings are not used. Delete it, or \
                         measure that GPU again with `wavetap roofline --measure`.",
                        path.display()
                    );
                    findings.push(Finding::new(Severity::Warning, "ceilings_unreadable", message));
                }
            }
        }
        all.sort_by(|a, b| b.date.cmp(&a.date));
        (all, findings)
    }
}
