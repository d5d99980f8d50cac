//! Computes the nesting depth of ranges, which the format does not store.

use rustc_hash::FxHashMap;
use wavetap_profile::{ProcessId, Span};

/// For each thread, the last range and those that enclose it.
#[derive(Default)]
pub struct Threads(FxHashMap<(ProcessId, u32), Vec<Span>>);

impl Threads {
    /// How many of the ranges before it enclose `span`. Writers list a range before those in it.
    #[inline]
    pub fn depth(&mut self, process: ProcessId, thread: u32, span: Span) -> u32 {
        let open = self.0.entry((process, thread)).or_default();
        while open.pop_if(|outer| outer.hull(span) != *outer || outer.end == span.start).is_some() {
        }
        open.push(span);
        open.len() as u32 - 1
    }
}
