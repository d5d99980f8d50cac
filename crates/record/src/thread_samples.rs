//! Samples the threads of each process that has a log, while that process records.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use wavetap_host::Sampler;
use wavetap_import::log_folder::files_in;
use wavetap_import::tracer_log;
use wavetap_profile::store::file_stem;
use wavetap_wire::log::{self, Header, Notice, Record, SAMPLES_EXTENSION, checksum_frame};

/// How often new logs are looked for.
const LOOK_PERIOD: Duration = Duration::from_millis(25);
/// How often to check whether a paused process has resumed.
const PAUSED_PERIOD: Duration = Duration::from_millis(5);
/// How often to write the samples and check that the process is alive.
const WRITE_PERIOD: Duration = Duration::from_millis(100);

/// Calls `run`, and meanwhile samples the processes of `host` that log in `logs`, once a `period`.
pub fn sample_during<T>(
    logs: &Path,
    host: &str,
    period: Option<Duration>,
    run: impl FnOnce() -> T,
) -> T {
    let Some(period) = period else { return run() };
    let (is_over, host) = (&AtomicBool::new(false), file_stem(host));
    thread::scope(|scope| {
        let watch = move || {
            let mut known = BTreeSet::new();
            while !is_over.load(Relaxed) {
                let all = BTreeSet::from_iter(files_in(logs, log::EXTENSION));
                for log in all.difference(&known) {
                    let (is_here, log) = (tracer_log::host(log) == host, log.clone());
                    // A failure to write shows in the log of the process too.
                    let sample = move || _ = sample_process(&log, is_here, period, is_over);
                    let _ =
                        thread::Builder::new().name("sample".into()).spawn_scoped(scope, sample);
                }
                known = all;
                thread::park_timeout(LOOK_PERIOD);
            }
        };
        let watcher = thread::Builder::new().spawn_scoped(scope, watch);
        let outcome = run();
        is_over.store(true, Relaxed);
        watcher.iter().for_each(|watcher| watcher.thread().unpark());
        outcome
    })
}

fn sample_process(
    log: &Path,
    is_here: bool,
    period: Duration,
    is_over: &AtomicBool,
) -> io::Result<()> {
    let Some(pid) = tracer_log::pid(log) else { return Ok(()) };
    let header = File::open(log)?;
    let attached = match is_here {
        true => attach(pid, log, period),
        false => {
            Err("it ran on another host. Put `wavetap record` after the launcher, so that each \
                      rank has a recorder beside it"
                .to_owned())
        }
    };
    let mut sampler = match attached {
        Ok(sampler) => sampler,
        Err(_) if is_here && is_ending(log) => return Ok(()),
        Err(reason) => {
            let message =
                format!("Its threads were not sampled, so only its calls have stacks: {reason}.");
            let notice = Notice { code: "stacks_incomplete".into(), message };
            return SamplesFile::create(log)?.append(vec![notice.into()]);
        }
    };
    let (mut file, mut written) = (SamplesFile::create(log)?, Instant::now());
    while !is_over.load(Relaxed) {
        let mut bytes = [0; Header::SIZE];
        let state = header.read_exact_at(&mut bytes, 0).ok().and_then(|()| Header::decode(&bytes));
        if state.is_some_and(|state| state.is_recording) {
            sampler.run_once();
        } else {
            sampler.pause();
            thread::sleep(PAUSED_PERIOD);
        }
        if written.elapsed() > WRITE_PERIOD {
            written = Instant::now();
            file.append(sampler.take_records())?;
            if !sampler.is_alive() {
                break;
            }
        }
    }
    sampler.pause();
    file.append(sampler.take_records())
}

/// Whether the process is exiting. It releases its memory a moment before its files.
fn is_ending(log: &Path) -> bool {
    (0..30).any(|attempt| {
        thread::sleep(Duration::from_millis(attempt));
        !wavetap_import::log_folder::is_in_use(log)
    })
}

fn attach(pid: u32, log: &Path, period: Duration) -> Result<Sampler, String> {
    let refusal = |error: io::Error| {
        format!(
            "its memory cannot be read ({error}). Set the sysctl kernel.yama.ptrace_scope to 1 or \
             less, or start the container with --cap-add=SYS_PTRACE"
        )
    };
    let sampler = Sampler::attach(pid, period);
    let has_log = |file: io::Result<fs::DirEntry>| {
        file.and_then(|it| it.path().read_link())
            .is_ok_and(|path| path.file_name() == log.file_name())
    };
    match sampler
        .and_then(|sampler| Ok((sampler, fs::read_dir(format!("/proc/{pid}/fd"))?.any(has_log))))
    {
        Ok((sampler, true)) => Ok(sampler),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(refusal(error)),
        _ => Err("it has its own process ids, as in a container. Run `wavetap record` inside the \
             container"
            .to_owned()),
    }
}

/// The file is locked while it is written, so that the log beside it is not converted yet.
struct SamplesFile<'a> {
    file: File,
    log: &'a Path,
}

impl<'a> SamplesFile<'a> {
    fn create(log: &'a Path) -> io::Result<Self> {
        let mut file = File::create_new(log.with_extension(SAMPLES_EXTENSION))?;
        let _ = file.try_lock();
        file.write_all(&Header::new(0).encode())?;
        Ok(Self { file, log })
    }

    fn append(&mut self, records: Vec<Record>) -> io::Result<()> {
        let mut frames = Vec::new();
        records.iter().for_each(|record| record.encode(&mut frames));
        frames.extend((!records.is_empty()).then(|| checksum_frame(&frames)).into_iter().flatten());
        self.file.write_all(&frames)
    }
}

impl Drop for SamplesFile<'_> {
    /// The log of a short process may have been converted before this was locked.
    fn drop(&mut self) {
        if !self.log.exists() {
            let _ = fs::remove_file(self.log.with_extension(SAMPLES_EXTENSION));
        }
    }
}
