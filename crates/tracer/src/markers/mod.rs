//! The ranges and marks that a program sets, through roctx, NVTX or the Python module.

pub mod nvtx;
pub mod roctx;

use std::collections::HashMap;
use std::sync::Mutex;

use crate::lifecycle;
use crate::log::{RangeClosed, RangeOpened};
use crate::session::Session;
use crate::system::{lock, now, thread_id};

/// A program that never closes its ranges must not fill the memory.
const MOST_OPEN: usize = 50_000;

/// A set of ranges whose nesting and ids are independent of other domains.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Domain {
    Roctx,
    /// NVTX's default domain is 0.
    Nvtx(usize),
    Torch,
    /// The ranges of wavetap's Python module.
    Python,
}

#[derive(Default)]
pub struct OpenRanges(Mutex<Open>);

#[derive(Default)]
struct Open {
    pushed: HashMap<(Domain, u32), Stack>,
    started: HashMap<(Domain, u64), Range>,
    count: usize,
}

#[derive(Default)]
struct Stack {
    ranges: Vec<Range>,
    /// The number of pushes past the limit. Their pops close nothing.
    untracked: u32,
}

struct Range {
    logging: Logging,
    /// Whether the range has the name that turns recording on.
    is_chosen: bool,
}

enum Logging {
    Logged(u64),
    /// Opened while recording was off, in the given epoch. It is logged only if it overlaps a
    /// recording.
    Early(RangeOpened, u64),
    Ignored,
}

fn with_session<T>(body: impl FnOnce(&Session, &mut Open) -> T) -> Option<T> {
    let session = lifecycle::session()?;
    session.guard(|| body(session, &mut lock(&session.ranges.0)))
}

fn mark(name: String) {
    with_session(|session, _| {
        let time = now();
        if session.records_at(time) {
            end_log(session, begin_log(session, name, None, time), time);
        }
    });
}

/// Gives the depth of the new range.
pub fn push(domain: Domain, name: String) -> Option<u32> {
    with_session(|session, all| {
        let stack = all.pushed.entry((domain, thread_id())).or_default();
        let depth = stack.ranges.len() as u32 + stack.untracked;
        if stack.untracked > 0 || !has_room(session, all.count) {
            stack.untracked += 1;
        } else {
            stack.ranges.push(open(session, name, Some(depth)));
            all.count += 1;
        }
        depth
    })
}

/// Gives the depth of the range that was closed, if one was open.
pub fn pop(domain: Domain) -> Option<u32> {
    with_session(|session, all| {
        let key = (domain, thread_id());
        let stack = all.pushed.get_mut(&key)?;
        if stack.untracked > 0 {
            stack.untracked -= 1;
        } else {
            close(session, stack.ranges.pop()?);
            all.count -= 1;
        }
        let depth = stack.ranges.len() as u32 + stack.untracked;
        if depth == 0 {
            all.pushed.remove(&key);
        }
        Some(depth)
    })?
}

/// Returns the id of the new range, which is `id` if the library has chosen one.
fn start(domain: Domain, name: String, id: Option<u64>) -> u64 {
    let started = with_session(|session, all| {
        let id = id.unwrap_or_else(|| session.new_id());
        if has_room(session, all.count) {
            all.started.insert((domain, id), open(session, name, None));
            all.count += 1;
        }
        id
    });
    started.or(id).unwrap_or(0)
}

fn stop(domain: Domain, id: u64) {
    with_session(|session, all| {
        if let Some(range) = all.started.remove(&(domain, id)) {
            close(session, range);
            all.count -= 1;
        }
    });
}

/// The program pauses or resumes the recording.
pub fn set_recording(is_wanted: bool) {
    with_session(|session, _| session.set_recording(is_wanted));
}

fn has_room(session: &Session, open: usize) -> bool {
    if open >= MOST_OPEN {
        let message = format!(
            "More than {MOST_OPEN} ranges were open at once; the later ones were left out."
        );
        session.notice("records_dropped", message);
    }
    open < MOST_OPEN
}

fn open(session: &Session, name: String, depth: Option<u32>) -> Range {
    let is_chosen = session.is_chosen_range(&name);
    if is_chosen {
        session.count_chosen_range(1);
    }
    Range { logging: begin_log(session, name, depth, now()), is_chosen }
}

fn close(session: &Session, range: Range) {
    end_log(session, range.logging, now());
    if range.is_chosen {
        session.count_chosen_range(-1);
    }
}

fn begin_log(session: &Session, name: String, depth: Option<u32>, time: u64) -> Logging {
    let (id, epoch) = (session.new_id(), session.epoch());
    let opened = RangeOpened { id, name, thread: thread_id(), time, depth };
    if !session.records_at(time) {
        Logging::Early(opened, epoch)
    } else if session.log(opened) {
        Logging::Logged(id)
    } else {
        Logging::Ignored
    }
}

fn end_log(session: &Session, logging: Logging, time: u64) {
    let id = match logging {
        Logging::Logged(id) => id,
        Logging::Early(opened, epoch) => {
            let (window, id) = (session.window(), opened.id);
            let was_on = !session.is_paused() || session.epoch() != epoch;
            if !was_on || time < window.start || opened.time >= window.end {
                return;
            }
            session.log(opened);
            id
        }
        Logging::Ignored => return,
    };
    session.log(RangeClosed { id, time });
}
