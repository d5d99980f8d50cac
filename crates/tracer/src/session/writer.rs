//! The thread that collects finished work and writes the log.

use std::io::{self, Write};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::thread;
use std::time::Duration;

use super::log_file::LogFile;
use super::{Session, Source};
use crate::log::{Checkpoint, End, Exit};
use crate::system::{lock, now};

/// The most that a killed process loses, beyond what its runtime still holds.
const TICK: Duration = Duration::from_millis(20);
/// The shortest time between writes, however often the program asks for one.
const SHORTEST_TICK: Duration = Duration::from_millis(2);
/// How often an idle process notes that it is still being recorded.
const IDLE_CHECKPOINT_NS: u64 = 250_000_000;

pub fn run(session: &'static Session, name: &str) {
    session.writer.listen();
    let folder = &session.settings.logs;
    // Measurements are read back by their file offset, so a measuring run uses a single file.
    let has_segments = !session.settings.measures;
    match LogFile::create(folder, name, has_segments, &session.descriptor) {
        Ok(file) => {
            let mut writer = Writer {
                session,
                file,
                complete_until: 0,
                exit_deadline: None,
                ended: false,
                answered: 0,
                stopping: None,
                last_recording: (0, 0),
            };
            // A write that fails leaves its reason in the log's header.
            let _ = writer.run();
        }
        // There is no log to report the failure in, so print it.
        Err(error) => {
            let (pid, folder) = (session.pid, folder.display());
            let _ =
                writeln!(io::stderr(), "wavetap: process {pid} is not recorded: {folder}: {error}");
        }
    }
    session.stop();
}

struct Writer {
    session: &'static Session,
    file: LogFile<'static>,
    complete_until: u64,
    /// Set once the process is exiting. From then on a runtime is only called on request.
    exit_deadline: Option<u64>,
    ended: bool,
    /// The number of the user's last request that has been carried out.
    answered: u64,
    /// The number of a stop request, and the time by which all the work that it waits for had been
    /// submitted.
    stopping: Option<(u64, u64)>,
    /// The session's epoch at the last check, and the last time that recording was seen on.
    last_recording: (u64, u64),
}

impl Writer {
    fn run(&mut self) -> io::Result<()> {
        let requests = &self.session.requests;
        while self.session.is_healthy() {
            let ticket = requests.asked.load(Acquire);
            let is_recording = self.has_recorded();
            self.answer_user();
            if requests.wait_for_gpus.swap(false, AcqRel) && !self.is_past_window() {
                self.wait_for_gpus()?;
            } else if self.exit_deadline.is_none() && !self.ended {
                self.collect();
            }
            if !self.ended && (requests.end.load(Acquire) || self.window_is_done()) {
                self.ended = self.session.log(End { time: now() });
            }
            self.write()?;
            self.file.announce(self.answered, is_recording)?;
            requests.served.store(ticket, Release);
            thread::sleep(SHORTEST_TICK);
            thread::park_timeout(TICK - SHORTEST_TICK);
        }
        // What was logged before a panic is sound, and says why the log ends.
        self.write()
    }

    /// Whether recording has been on since this was last asked.
    fn has_recorded(&mut self) -> bool {
        let (epoch, time) = (self.session.epoch(), now());
        let has_recorded = self.session.records_at(time) || epoch != self.last_recording.0;
        if has_recorded {
            self.last_recording = (epoch, time);
            self.session.log_allocations();
        }
        has_recorded
    }

    /// Comes before collecting, so that what has finished by now is written before the answer.
    fn answer_user(&mut self) {
        let Some((request, time)) = self.session.switch.applied() else { return };
        let number = request.number;
        if request.records || self.ended {
            self.answered = number;
        } else if let Some((_, submitted)) = self.stopping.filter(|(own, _)| *own == number) {
            if self.answered != number && self.exit_deadline.is_none() && !self.is_busy(submitted) {
                self.answered = number;
            }
        } else if self.session.submitting.load(Acquire) == 0 {
            // The margin is for a thread that has just seen recording on, but has not incremented
            // `submitting` yet.
            let is_settled = now() > time + TICK.as_nanos() as u64;
            self.stopping = is_settled.then(|| (number, now()));
        }
    }

    /// Gives the result of `action` on each source that did not panic.
    fn each_source<T>(&self, action: impl Fn(&'static dyn Source) -> T) -> Vec<T> {
        let sources = lock(&self.session.sources).clone();
        sources.into_iter().filter_map(|source| self.session.guard(|| action(source))).collect()
    }

    fn collect(&mut self) {
        let started = now();
        let time = self.each_source(Source::collect).into_iter().fold(started, u64::min);
        let idle = lock(&self.session.outbox).is_empty();
        // The log of a paused process does not grow, once it is complete past the pause.
        let has_news = !idle
            || self.complete_until < self.last_recording.1 + IDLE_CHECKPOINT_NS
            || !self.session.is_paused();
        let spacing = if idle && !self.session.is_paused() { IDLE_CHECKPOINT_NS } else { 0 };
        if !self.ended && has_news && time > self.complete_until + spacing {
            self.complete_until = time;
            self.session.log(Checkpoint { time });
        }
    }

    fn is_busy(&self, time: u64) -> bool {
        self.each_source(|source| source.is_busy(time)).contains(&true)
    }

    fn window_is_done(&self) -> bool {
        // The margin is for a call that began inside the window and has yet to submit its work.
        let over = self.session.window().end.saturating_add(IDLE_CHECKPOINT_NS);
        now() > over && self.exit_deadline.is_none() && !self.is_busy(over)
    }

    fn is_past_window(&self) -> bool {
        self.ended && now() > self.session.window().end
    }

    fn wait_for_gpus(&mut self) -> io::Result<()> {
        let timeout = self.session.settings.exit_timeout.as_nanos() as u64;
        let deadline = *self.exit_deadline.get_or_insert_with(|| {
            self.session.log(Exit { time: now() });
            now() + timeout
        });
        // Other threads may go on launching, and would never let the wait end.
        let began = now();
        self.each_source(Source::begin_exit);
        loop {
            self.collect();
            if !self.is_busy(began) || now() > deadline {
                break;
            }
            self.write()?;
            thread::sleep(Duration::from_millis(1));
        }
        self.each_source(Source::end_exit);
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        let chunks = lock(&self.session.outbox).seal();
        for _ in 0..chunks {
            let chunk = lock(&self.session.outbox).take_chunk();
            self.file.append(&chunk)?;
            lock(&self.session.outbox).give_back(chunk);
        }
        Ok(())
    }
}
