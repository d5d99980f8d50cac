//! What the host's threads were doing: the frames of their stacks, and samples of them.

use serde::{Deserialize, Serialize};

use crate::{NameId, ProcessId, Span};

/// A stack, stored as its innermost frame and a reference to the caller's stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    pub process: ProcessId,
    /// Unique within the process.
    pub id: u32,
    /// The id of the caller's stack, which is this stack without `frame`.
    pub parent: Option<u32>,
    pub frame: Frame,
}

/// One function on a stack, and the line that it had reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    pub kind: FrameKind,
    pub origin: Origin,
    /// The function without its parameters, or the module. Unknown in a stripped library.
    pub function: Option<NameId>,
    pub file: Option<NameId>,
    pub line: Option<u32>,
    /// The file name of the library or program that holds native code.
    pub library: Option<NameId>,
}

words! {
    FrameKind {
        /// A compiled function.
        #[default]
        Native = "native",
        /// A compiled function that was inlined into its caller.
        Inlined = "inlined",
        Python = "python",
        /// The call of a PyTorch module.
        Module = "module",
    }
}

words! {
    /// Who owns the code of a [`Frame`], from the furthest from the user to the nearest.
    Origin {
        /// The system, a language runtime, a GPU or MPI runtime, or a framework such as PyTorch.
        #[default]
        Runtime = "runtime",
        /// Any other installed package.
        Package = "package",
        /// The user's own code.
        Own = "own",
    }
}

/// A time interval in which a thread's samples all had the same stack and state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadSample {
    pub process: ProcessId,
    pub thread: u32,
    /// When the first sample was taken.
    pub start_ns: i64,
    /// One sampling period after the last sample.
    pub end_ns: i64,
    /// The number of evenly spaced samples in the interval. `None` if the times were traced
    /// exactly.
    pub samples: Option<u32>,
    /// The [`Stack`], if it could be read.
    pub stack: Option<u32>,
    pub state: ThreadState,
    /// Whether it held Python's global interpreter lock, if that is known.
    pub holds_gil: Option<bool>,
}

impl ThreadSample {
    /// The part of the interval that lies in `span`. If it was sampled, only the samples taken in
    /// `span` are kept.
    #[inline]
    pub fn within(&self, span: Span) -> Option<Self> {
        let own = Span { start: self.start_ns, end: self.end_ns };
        let Some(samples) = self.samples.map(u64::from) else {
            let Span { start: start_ns, end: end_ns } = own.intersection(span);
            return (start_ns < end_ns).then_some(Self { start_ns, end_ns, ..*self });
        };
        let period = own.duration().checked_div(samples)?.max(1);
        let taken_before = |end| Span { end, ..own }.duration().div_ceil(period).min(samples);
        let time_of = |sample| match sample == samples {
            true => own.end,
            false => own.start.saturating_add_unsigned(sample * period),
        };
        let (first, end) = (taken_before(span.start), taken_before(span.end));
        (first < end).then(|| Self {
            start_ns: time_of(first),
            end_ns: time_of(end),
            samples: Some((end - first) as u32),
            ..*self
        })
    }

    #[inline]
    pub fn duration(&self) -> u64 {
        Span { start: self.start_ns, end: self.end_ns }.duration()
    }
}

words! {
    ThreadState {
        /// On a processor, or ready for one.
        Running = "running",
        /// Asleep in the operating system's kernel.
        Blocked = "blocked",
        /// Asleep until another thread gives up Python's global interpreter lock.
        WaitingForGil = "waiting_for_gil",
        /// Running Python's garbage collector.
        Collecting = "collecting",
        /// The source does not say.
        #[default]
        Unknown = "unknown",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_gets_the_samples_that_were_taken_in_it() {
        let sampled =
            ThreadSample { start_ns: 100, end_ns: 131, samples: Some(3), ..Default::default() };
        let cut = |row: ThreadSample, start, end| {
            row.within(Span { start, end }).map(|it| (it.start_ns, it.end_ns, it.samples))
        };
        assert_eq!(cut(sampled, 0, 101), Some((100, 110, Some(1))));
        assert_eq!(cut(sampled, 101, 110), None);
        assert_eq!(cut(sampled, 105, 999), Some((110, 131, Some(2))));
        assert_eq!(
            cut(ThreadSample { samples: None, ..sampled }, 101, 110),
            Some((101, 110, None))
        );
    }
}
