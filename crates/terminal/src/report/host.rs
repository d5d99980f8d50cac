//! The part of a report that is about the host: the causes of idle time, and Python.

use std::fmt::{self, Formatter};

use wavetap_analysis::host::{IdleCause, IdleKind};
use wavetap_profile::units::{counted, duration};

use super::Report;
use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell, percent};
use crate::text::clipped;

/// How many of the user's source lines are shown for a cause.
const PLACES: usize = 3;
/// Python's GIL and garbage collector are shown if they took more than 1/N of a thread's time.
const PARTS_OF_THREAD: u64 = 100;

impl Report<'_> {
    pub(crate) fn idle(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_known = |cause: &IdleCause| cause.kind != IdleKind::Unknown;
        let Some(idle) = self.summary.idle.as_ref().filter(|it| it.causes.iter().any(is_known))
        else {
            return Ok(());
        };
        let at_most = if idle.reliable { "" } else { "at most " };
        let gaps = counted(idle.gaps, "gap", "gaps");
        let title = format!("Idle for {at_most}{} in {gaps}", duration(idle.total_ns));
        let (causes, title) = self.first(&title, &idle.causes, 6);
        let activities: Vec<_> =
            causes.iter().map(|cause| clipped(&cause.activity(), 28)).collect();
        let used = activities.iter().map(|it| it.chars().count()).max().unwrap_or(0).max(12) + 19;
        let mut table =
            Table::new(&[Right("Idle"), Right("%"), Left("The host was"), Left(&title)]);
        for (cause, activity) in causes.iter().zip(activities) {
            let mut figures = [duration(cause.idle_ns), percent(cause.share), activity];
            for line in self.lines_of(cause, self.width.saturating_sub(used)) {
                table.row(std::mem::take(&mut figures).into_iter().chain([line]));
            }
        }
        self.table(f, &table)?;
        let lacks_debug_info =
            |cause: &&IdleCause| cause.source.as_ref().is_some_and(|it| it.file.is_none());
        match causes
            .iter()
            .find(lacks_debug_info)
            .and_then(|cause| cause.source.as_ref()?.library.as_ref())
        {
            Some(library) => {
                writeln!(f, "Compile {} with -g to see its host lines.", clipped(library, 40))
            }
            None => Ok(()),
        }
    }

    /// The cause's source locations, in lines of `width`: always the first two, and more if they
    /// fit.
    fn lines_of(&self, cause: &IdleCause, width: usize) -> Vec<String> {
        let callee = cause.callee.iter().map(|callee| format!("in {callee}"));
        let mut lines = vec![String::new()];
        for (index, place) in cause.places(PLACES).into_iter().chain(callee).enumerate() {
            let (place, Some(line)) = (clipped(&place, self.width), lines.last_mut()) else {
                break;
            };
            if line.is_empty() {
                *line = place;
            } else if line.chars().count() + place.chars().count() + 2 <= width {
                *line += if place.starts_with("in ") { ", " } else { " " };
                *line += &place;
            } else if index == 1 && !cause.callers.is_empty() {
                lines.push(format!("  {place}"));
            } else if index < cause.callers.len() + 1 {
                break;
            }
        }
        lines
    }

    pub(crate) fn python(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(python) = &self.summary.python else { return Ok(()) };
        let sampled_ns = python.threads.iter().map(|thread| thread.sampled_ns).max().unwrap_or(0);
        let matters = |time: u64| time > sampled_ns / PARTS_OF_THREAD;
        if python.threads.iter().any(|thread| matters(thread.gil_wait_ns)) {
            let (threads, title) = self.first("Python's GIL: held longest at", &python.threads, 3);
            let mut table =
                Table::new(&[Right("Held"), Right("Waited"), Right("Thread"), Left(&title)]);
            for thread in threads {
                let source = clipped(&cell(thread.source.as_ref()), self.width);
                table.row([
                    duration(thread.gil_held_ns),
                    duration(thread.gil_wait_ns),
                    thread.thread.to_string(),
                    source,
                ]);
            }
            self.table(f, &table)?;
        }
        if matters(python.collection_ns) {
            let [total, longest] =
                [python.collection_ns, python.longest_collection_ns].map(duration);
            let pauses = counted(python.collections, "pause", "pauses");
            writeln!(
                f,
                "\nPython's garbage collector took {total} in {pauses} of up to {longest}."
            )?;
        }
        Ok(())
    }
}
