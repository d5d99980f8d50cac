//! Finds the kernel that carries out each collective.
//!
//! The library launches the kernel before the call returns, or in a group before `ncclGroupEnd`
//! returns. For a non-blocking communicator, one of the library's threads launches it, perhaps
//! later.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::log::{self, Call, Launch};
use crate::session::Session;
use crate::system::{lock, thread_id};

/// A call that communicates, before its kernel is known.
pub struct Asked {
    pub collective: log::Collective,
    pub stream: Option<u32>,
    pub is_recorded: bool,
}

#[derive(Clone, Copy)]
struct Seen {
    launch: Launch,
    stream: Option<u32>,
    is_captured: bool,
}

/// The launches for one thread's call or group.
struct Watch {
    thread: u32,
    streams: Vec<u32>,
    by_own_thread: Vec<Seen>,
    by_other_threads: Vec<Seen>,
    /// Set when the call has returned with its work still to be launched.
    waiting: Option<Vec<Asked>>,
}

#[derive(Default)]
pub struct Watches {
    all: Mutex<Vec<Watch>>,
    any: AtomicBool,
}

impl Watches {
    pub fn any(&self) -> bool {
        self.any.load(Acquire)
    }

    /// The calling thread enters a call that may launch on these streams.
    pub fn begin(&self, session: &Session, streams: Vec<u32>) {
        let (thread, all) = (thread_id(), &mut *lock(&self.all));
        // A program waits for a non-blocking call before it makes the next, so the earlier call
        // will launch nothing more.
        for earlier in all.extract_if(.., |watch| watch.thread == thread) {
            log_tied(session, earlier.waiting.unwrap_or_default(), &earlier.by_other_threads);
        }
        let (by_own_thread, by_other_threads) = Default::default();
        all.push(Watch { thread, streams, by_own_thread, by_other_threads, waiting: None });
        self.any.store(true, Release);
    }

    /// The call has returned.
    pub fn end(&self, session: &Session, asked: Vec<Asked>, may_launch_later: bool) {
        let all = &mut *lock(&self.all);
        let Some(own) = all.iter().position(|watch| watch.thread == thread_id()) else { return };
        if may_launch_later && all[own].by_own_thread.is_empty() && !all[own].streams.is_empty() {
            all[own].waiting = Some(asked);
        } else {
            log_tied(session, asked, &all.swap_remove(own).by_own_thread);
        }
        self.log_answered(session, all);
    }

    #[inline]
    pub fn observe(&self, session: &Session, call: &Call, is_captured: bool, is_in_library: bool) {
        let correlation = call.correlation.filter(|_| self.any.load(Acquire));
        let Some(correlation) = correlation.filter(|_| call.error.is_none()) else { return };
        let launch = Launch { correlation, device: call.device };
        let (seen, all) =
            (Seen { launch, stream: call.stream, is_captured }, &mut *lock(&self.all));
        for watch in all.iter_mut() {
            let is_on_its_stream = seen.stream.is_some_and(|it| watch.streams.contains(&it));
            match (watch.thread == call.thread, is_in_library) {
                (true, true) => watch.by_own_thread.push(seen),
                (false, false) if is_on_its_stream => watch.by_other_threads.push(seen),
                _ => {}
            }
        }
        self.log_answered(session, all);
    }

    pub fn log_waiting(&self, session: &Session) {
        if self.any.load(Acquire) {
            session.guard(|| {
                for watch in lock(&self.all).extract_if(.., |watch| watch.waiting.is_some()) {
                    log_tied(session, watch.waiting.unwrap_or_default(), &watch.by_other_threads);
                }
            });
        }
    }

    fn log_answered(&self, session: &Session, all: &mut Vec<Watch>) {
        let is_answered = |watch: &mut Watch| {
            let has_launch =
                |stream| watch.by_other_threads.iter().any(|it| it.stream == Some(stream));
            watch.waiting.is_some() && watch.streams.iter().copied().all(has_launch)
        };
        for watch in all.extract_if(.., is_answered) {
            log_tied(session, watch.waiting.unwrap_or_default(), &watch.by_other_threads);
        }
        self.any.store(!all.is_empty(), Release);
    }
}

fn log_tied(session: &Session, asked: Vec<Asked>, seen: &[Seen]) {
    let place = |it: &Asked| (it.collective.ordinal, it.collective.communicator, it.stream);
    let mut places: Vec<_> = asked.iter().map(place).collect();
    places.sort_unstable();
    places.dedup();
    for Asked { collective, stream, is_recorded } in asked {
        // Each communicator launches its own kernel, and only the stream tells those kernels apart.
        let is_rival = |(ordinal, communicator, _): &&_| {
            *ordinal == collective.ordinal && *communicator != collective.communicator
        };
        let rivals: Vec<_> = places.iter().filter(is_rival).map(|(.., stream)| *stream).collect();
        let is_own =
            |it: &&Seen| rivals.is_empty() || it.stream == stream && !rivals.contains(&stream);
        let (mut launches, mut is_captured) = (Vec::<Launch>::new(), false);
        for own in seen.iter().filter(is_own) {
            launches.retain(|earlier| earlier.device != own.launch.device);
            launches.push(own.launch);
            is_captured |= own.is_captured;
        }
        if is_recorded || is_captured {
            session.log(log::Collective { launches, is_captured, ..collective });
        }
    }
}
