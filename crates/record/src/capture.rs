//! Starts and stops a recording that is running, and waits until its processes have done so.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use wavetap_import::log_folder::{files_in_logs, is_being_recorded, is_in_use, recorders};
use wavetap_import::tracer_log;
use wavetap_profile::store::{OpenError, Store};
use wavetap_wire::capture::{FILE, Request};
use wavetap_wire::log::{self, Header};

/// Why a request was not made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0}; name the folder that `wavetap record` is writing, or try again if it has just started"
    )]
    NoProfile(OpenError),
    #[error("{} is not being recorded; start a recording with `wavetap record --paused`", .0.display())]
    NotRunning(PathBuf),
    #[error("{} is the recording of user {owner}, and only that user can control it", path.display())]
    NotOwner {
        path: PathBuf,
        /// The user's id.
        owner: u32,
    },
    #[error("this recording cannot be started or stopped, because {0}")]
    Refused(String),
    #[error("cannot write the request to {}: {cause}", path.display())]
    Unwritable {
        /// The folder of logs.
        path: PathBuf,
        cause: io::Error,
    },
}

/// How the recorded processes answered a request.
pub struct Answers {
    /// How many processes have carried out the request.
    pub done: usize,
    /// The processes that had not answered by the timeout, each as `HOST-PID`.
    pub late: Vec<String>,
    /// Whether another command has asked for the opposite meanwhile.
    pub is_overtaken: bool,
}

/// Turns the recording in `profile` on or off. The request also applies to processes that start
/// later.
pub fn request(profile: &Path, records: bool, timeout: Duration) -> Result<Answers, Error> {
    let store = Store::open(profile).map_err(Error::NoProfile)?;
    let (folder, markers) = (store.shared_logs(), recorders(profile));
    let owner = folder.metadata().ok().map(|folder| folder.uid());
    // SAFETY: it takes no arguments.
    if let Some(owner) = owner.filter(|owner| *owner != unsafe { libc::geteuid() }) {
        return Err(Error::NotOwner { path: profile.to_owned(), owner });
    }
    if !is_being_recorded(profile) {
        return Err(Error::NotRunning(profile.to_owned()));
    }
    let mut reasons = markers.iter().filter_map(|marker| fs::read_to_string(marker).ok());
    if let Some(reason) = reasons.find(|reason| !reason.is_empty()) {
        return Err(Error::Refused(reason));
    }
    let request =
        leave(&folder, records).map_err(|cause| Error::Unwritable { path: folder, cause })?;
    Ok(wait(&store, request, timeout))
}

fn leave(folder: &Path, records: bool) -> io::Result<Request> {
    let path = folder.join(FILE);
    // The number includes the time, so that two simultaneous requests differ.
    let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
    let number = Request::read(&path).map_or(time, |last| time.max(last.number.saturating_add(1)));
    let request = Request { number, records };
    let permissions = fs::Permissions::from_mode(0o644);
    let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    draft.write_all(request.encode().as_bytes())?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    Ok(request)
}

fn wait(store: &Store, own: Request, timeout: Duration) -> Answers {
    let mut waiting = BTreeSet::from_iter(files_in_logs(store, log::EXTENSION));
    waiting.retain(|path| is_in_use(path));
    let (began, count) = (Instant::now(), waiting.len());
    loop {
        // Of two requests that are made at once, the one with the lower number may be written
        // last. No process will then see the other.
        let standing = Request::read(&store.shared_logs().join(FILE)).unwrap_or(own);
        let number = standing.number.min(own.number);
        waiting.retain(|path| {
            let header = Header::of_file(path);
            header.is_none_or(|header| header.answered < number) && is_in_use(path)
        });
        if waiting.is_empty() || began.elapsed() > timeout {
            let name = |path: &PathBuf| {
                let name = tracer_log::part_name(path);
                name.rsplit_once('-').map_or(&*name, |(host_and_pid, _)| host_and_pid).to_owned()
            };
            return Answers {
                done: count - waiting.len(),
                is_overtaken: standing.records != own.records,
                late: waiting.iter().map(name).collect(),
            };
        }
        thread::sleep(Duration::from_millis(10));
    }
}
