//! The folder that a recording goes to, alone or with the other ranks of its job.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use wavetap_import::log_folder::{
    RECORDER_EXTENSION, files_in, is_being_recorded, is_in_use, recorders, remove_logs_of,
};
use wavetap_profile::Catalog;
use wavetap_profile::store::Store;
use wavetap_wire::assignment::TURN_EXTENSION;
use wavetap_wire::capture;

use crate::launcher::Member;
use crate::turn::Turn;
use crate::{Error, Request};

pub struct Destination {
    /// The path as the user would write it.
    pub path: PathBuf,
    pub store: Store,
    is_shared: bool,
    /// A file that is locked while the recorder runs. Its presence tells readers that the profile
    /// is unfinished. It contains [`Claimant::refusal`].
    marker: PathBuf,
    _lock: File,
}

/// The recorder that asks for a folder.
pub struct Claimant<'a> {
    pub run_key: &'a str,
    pub member: Option<&'a Member>,
    /// The GPUs and the clock of its host.
    pub machine: &'a Catalog,
    /// Why `wavetap capture` cannot control its recording, if it cannot.
    pub refusal: Option<&'a str>,
}

impl Destination {
    /// Creates or joins a profile. From now on the profile can be opened, even if the recorder
    /// dies.
    pub fn claim(request: &Request, claimant: &Claimant<'_>) -> Result<Self, Error> {
        if let Some(path) = &request.output {
            return Self::claim_at(path.clone(), request.overwrite, claimant);
        }
        // `app.wavetap`, or else `app-2.wavetap`, and so on. All ranks of a job arrive at the same
        // name.
        let program = request.command.first().map(Path::new);
        let stem = program.and_then(Path::file_name).unwrap_or("profile".as_ref()).display();
        let mut number = 0;
        loop {
            number += 1;
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            let path = PathBuf::from(format!("{stem}{suffix}.wavetap"));
            match fs::create_dir(&path) {
                Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(Error::Folder { path, cause });
                }
                Err(_) if claimant.member.is_none() || !path.is_dir() => continue,
                _ => {}
            }
            match Self::claim_at(path, false, claimant) {
                Err(Error::ProfileExists(_)) => {}
                claimed => return claimed,
            }
        }
    }

    fn claim_at(path: PathBuf, overwrite: bool, claimant: &Claimant<'_>) -> Result<Self, Error> {
        let Claimant { run_key, member, machine, refusal } = *claimant;
        let failed = |cause| Error::Folder { path: path.clone(), cause };
        let _turn = member.map(|_| Turn::take(&path)).transpose().map_err(failed)?;
        let is_ours = |store: &Store| member.is_some_and(|it| store.awaits(&it.job, it.rank));
        let mut store = match Store::open(&path).ok().filter(is_ours) {
            Some(store) => store,
            None => create(&path, overwrite)?,
        };
        if let Some(Member { job, rank }) = member {
            store = store.join(job, *rank).map_err(failed)?;
        }
        let marker =
            store.logs().join(format!("{}.{RECORDER_EXTENSION}", run_key.replace('/', "_")));
        let start = || {
            fs::create_dir_all(store.logs())?;
            let mut lock = File::create_new(&marker)?;
            lock.write_all(refusal.unwrap_or_default().as_bytes())?;
            // Some network file systems have no locks. We then look as if we had been killed.
            let _ = lock.lock();
            store.write_hosts(machine)?;
            if !store.awaits_recorder() {
                store.update_manifest(true)?;
            }
            Ok(lock)
        };
        match start() {
            Ok(_lock) => Ok(Self { path, store, is_shared: member.is_some(), marker, _lock }),
            Err(cause) => {
                // Remove the folder, so that the same command works once there is room on the disk.
                if member.is_none() {
                    remove(&path);
                }
                Err(failed(cause))
            }
        }
    }

    /// Removes the profile, or only this rank's claim on it, when the program could not be started.
    pub fn abandon(self) {
        if self.is_shared { drop(self.leave(false)) } else { remove(&self.path) }
    }

    /// Adds the run and its findings as the last part. Returns whether this was the last rank
    /// recording. With `expects_logs`, processes that are still running may yet start a log.
    pub fn complete(
        self,
        run_key: &str,
        catalog: &Catalog,
        expects_logs: bool,
    ) -> io::Result<bool> {
        self.store.add_part(run_key)?.commit(catalog)?;
        self.leave(expects_logs)
    }

    fn leave(&self, expects_logs: bool) -> io::Result<bool> {
        let _turn = self.is_shared.then(|| Turn::take(&self.path)).transpose()?;
        let mut others = recorders(&self.path);
        others.retain(|marker| marker.file_name() != self.marker.file_name());
        let is_last = others.is_empty();
        // A rank that is still running will list our parts with its own.
        if !others.iter().any(|marker| is_in_use(marker)) {
            self.store.update_manifest(!is_last)?;
        }
        fs::remove_file(&self.marker)?;
        if is_last {
            self.store.tidy_staging();
        }
        if expects_logs {
            return Ok(is_last);
        }
        // This fails if logs that could not be stored are left in the folder.
        let _ = fs::remove_dir(self.store.logs());
        if is_last {
            let shared = self.store.shared_logs();
            let request =
                Some(shared.join(capture::FILE)).filter(|it| capture::Request::read(it).is_some());
            let litter = files_in(&shared, TURN_EXTENSION).into_iter().chain(request);
            litter.for_each(|file| _ = fs::remove_file(file));
            self.store.tidy();
        }
        Ok(is_last)
    }
}

fn create(path: &Path, overwrite: bool) -> Result<Store, Error> {
    let failed = |cause| Error::Folder { path: path.to_owned(), cause };
    if overwrite && Store::is_at(path) {
        if is_being_recorded(path) {
            return Err(Error::ProfileInUse(path.to_owned()));
        }
        return remove_logs_of(path).and_then(|()| Store::replace(path)).map_err(failed);
    }
    // Check before writing anything, or a full disk would hide this error.
    if Store::open(path).is_ok() {
        return Err(Error::ProfileExists(path.to_owned()));
    }
    match Store::create(path) {
        Err(_) if Store::open(path).is_ok() => Err(Error::ProfileExists(path.to_owned())),
        created => created.map_err(failed),
    }
}

/// Ignores failures, since the caller has an error to report. A folder with the user's own files
/// stays.
fn remove(path: &Path) {
    let removed = remove_logs_of(path).and_then(|()| Store::remove(path));
    let _ = removed.and_then(|()| fs::remove_dir(path));
}
