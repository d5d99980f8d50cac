//! The context of a call: its operator, its step, and perhaps a collective.
//!
//! Kineto lists a thread's operators before its calls, so they are held until the file ends.

use rustc_hash::FxHashMap;
use wavetap_profile::{Caller, Collective, ProcessId, Span};

/// What ties a backward function to its forward operator, which has the same number.
#[derive(Clone, Copy)]
pub struct Gradient {
    pub number: u64,
    pub is_backward: bool,
}

#[derive(Default)]
pub struct Callers {
    threads: FxHashMap<(ProcessId, u32), Thread>,
    /// A step is marked on one thread but applies to all, since the backward pass has its own
    /// thread.
    steps: FxHashMap<ProcessId, Nest<u32>>,
    /// The thread and the start of the last forward operator with each number. `None` where several
    /// threads have used the number.
    forward: FxHashMap<(ProcessId, u64), Option<(u32, i64)>>,
}

#[derive(Default)]
struct Thread {
    operators: Nest<Caller>,
    /// What `record_param_comms` says.
    collectives: Nest<Collective>,
    /// What the ranges called `nccl:…` say, which is less.
    marked_collectives: Nest<Collective>,
    /// Backward functions, each with the sequence number of its forward operator.
    backward_functions: Nest<u64>,
}

impl Callers {
    pub fn add_operator(&mut self, process: ProcessId, thread: u32, span: Span, it: Caller) {
        self.threads.entry((process, thread)).or_default().operators.add(span, it);
    }

    pub fn add_step(&mut self, process: ProcessId, span: Span, number: u32) {
        self.steps.entry(process).or_default().add(span, number);
    }

    pub fn add_collective(&mut self, thread: u32, span: Span, call: Collective, is_mark: bool) {
        let thread = self.threads.entry((call.process, thread)).or_default();
        if is_mark { &mut thread.marked_collectives } else { &mut thread.collectives }
            .add(span, call);
    }

    pub fn add_gradient(
        &mut self,
        process: ProcessId,
        thread: u32,
        span: Span,
        gradient: Gradient,
    ) {
        if gradient.is_backward {
            return self
                .threads
                .entry((process, thread))
                .or_default()
                .backward_functions
                .add(span, gradient.number);
        }
        let known =
            self.forward.entry((process, gradient.number)).or_insert(Some((thread, span.start)));
        *known =
            known.filter(|known| known.0 == thread).map(|known| (thread, known.1.max(span.start)));
    }

    /// The thread and start time of the forward operator whose gradient `thread` computes at
    /// `time`.
    pub fn forward_operator(
        &mut self,
        process: ProcessId,
        thread: u32,
        time: i64,
    ) -> Option<(u32, i64)> {
        let number =
            self.threads.get_mut(&(process, thread))?.backward_functions.innermost(time)?;
        *self.forward.get(&(process, number))?
    }

    pub fn at(
        &mut self,
        process: ProcessId,
        thread: u32,
        time: i64,
    ) -> (Caller, Option<Collective>) {
        let step = self.steps.get_mut(&process).and_then(|steps| steps.innermost(time));
        let thread = self.threads.entry((process, thread)).or_default();
        let call = (thread.collectives.innermost(time))
            .or_else(|| thread.marked_collectives.innermost(time));
        (Caller { step, ..thread.operators.innermost(time).unwrap_or_default() }, call)
    }
}

struct Nest<T> {
    /// Spans sorted by start time, each with the index of its parent. A root points to itself.
    linked: Vec<(Span, T, u32)>,
    /// The number of spans added since the last lookup, which are not yet sorted or linked.
    fresh: usize,
}

impl<T> Default for Nest<T> {
    fn default() -> Self {
        Self { linked: Vec::new(), fresh: 0 }
    }
}

impl<T: Copy> Nest<T> {
    fn add(&mut self, span: Span, value: T) {
        let settled = self.linked.len() - self.fresh;
        // A span that arrives this late is dropped, since the calls inside it have been looked up.
        if self.linked[..settled].last().is_none_or(|(last, ..)| last.start <= span.start) {
            self.linked.push((span, value, 0));
            self.fresh += 1;
        }
    }

    fn innermost(&mut self, time: i64) -> Option<T> {
        let settled = self.linked.len() - std::mem::take(&mut self.fresh);
        self.linked[settled..].sort_by_key(|(span, ..)| (span.start, std::cmp::Reverse(span.end)));
        for place in settled..self.linked.len() {
            let around = self.around(place, self.linked[place].0.end);
            self.linked[place].2 = around.unwrap_or(place) as u32;
        }
        let begun = self.linked.partition_point(|(span, ..)| span.start <= time);
        self.around(begun, time.saturating_add(1)).map(|place| self.linked[place].1)
    }

    /// The index of the innermost span, among the first `count`, that lasts until `end`.
    fn around(&self, count: usize, end: i64) -> Option<usize> {
        let outer = |place: &usize| Some(self.linked[*place].2 as usize).filter(|it| it != place);
        std::iter::successors(count.checked_sub(1), outer).find(|it| self.linked[*it].0.end >= end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_span_is_found_in_whatever_order_they_came() {
        let mut nest = Nest::default();
        for (start, end, name) in [(10, 20, 'b'), (0, 50, 'a'), (12, 14, 'c'), (30, 40, 'd')] {
            nest.add(Span { start, end }, name);
        }
        let found = [-1, 0, 13, 14, 25, 39, 50].map(|time| nest.innermost(time).unwrap_or('-'));
        assert_eq!(String::from_iter(found), "-acbad-");
        nest.add(Span { start: 45, end: 48 }, 'e');
        assert_eq!([46, 49].map(|time| nest.innermost(time)), [Some('e'), Some('a')]);
    }
}
