//! The depth of ranges whose files do not give it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use wavetap_profile::{ProcessId, Range};

use crate::frame::Import;

/// How many ranges are sorted at a time. If a file lists each range when it ends, only ranges that
/// enclose those of an earlier batch lose a nesting level.
const LOT: usize = 1 << 20;

#[derive(Default)]
pub struct Nesting {
    waiting: Vec<Range>,
    /// For each thread, the ranges around its latest, from the outermost in.
    open: FxHashMap<(ProcessId, u32), Vec<Range>>,
}

impl Nesting {
    /// Adds a pushed range or a mark.
    pub fn add(&mut self, import: &mut Import<'_, '_>, range: Range) {
        self.waiting.push(range);
        if self.waiting.len() == LOT {
            self.flush(import);
        }
    }

    pub fn flush(&mut self, import: &mut Import<'_, '_>) {
        self.waiting.sort_by_key(|range| (range.start_ns, Reverse(range.end_ns)));
        for range in self.waiting.drain(..) {
            let open = self.open.entry((range.process, range.thread)).or_default();
            while open.last().is_some_and(|it| !(it.start_ns..it.end_ns).contains(&range.start_ns))
            {
                open.pop();
            }
            let nests = open.last().is_none_or(|outer| range.end_ns <= outer.end_ns);
            let depth = nests.then_some(open.len() as u32);
            open.extend(nests.then_some(range));
            import.add_range(Range { depth, ..range });
        }
    }
}
