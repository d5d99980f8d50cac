//! What the host's threads were doing: the frames of their stacks, and samples of them.

use serde::{Deserialize, Serialize};

use crate::{NameId, ProcessId, Span};

/// A stack: its innermost frame, and the stack of that frame's caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    /// The process.
    pub process: ProcessId,
    /// Its number within the process.
    pub id: u32,
    /// The number of the same stack without `frame`.
    pub parent: Option<u32>,
    /// The innermost frame.
    pub frame: Frame,
}

/// One function on a stack, and the line that it had come to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    /// What it is a frame of.
    pub kind: FrameKind,
    /// Whose code it is.
    pub origin: Origin,
    /// The function without its parameters, or the module. Unknown in a stripped library.
    pub function: Option<NameId>,
    /// The source file.
    pub file: Option<NameId>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The file name of the library or program that holds native code.
    pub library: Option<NameId>,
}

words! {
    /// What a [`Frame`] is of.
    FrameKind {
        /// A compiled function.
        #[default]
        Native = "native",
        /// A compiled function that was inlined into its caller.
        Inlined = "inlined",
        /// A Python function.
        Python = "python",
        /// The call of a PyTorch module.
        Module = "module",
    }
}

words! {
    /// Whose code a [`Frame`] is, from the furthest from the user to the nearest.
    Origin {
        /// The system's, a language's, a GPU or MPI runtime's, or a framework's such as PyTorch.
        #[default]
        Runtime = "runtime",
        /// Another installed package's.
        Package = "package",
        /// The user's.
        Own = "own",
    }
}

/// A stretch in which a thread was found with one stack and in one state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadSample {
    /// The process.
    pub process: ProcessId,
    /// The thread.
    pub thread: u32,
    /// When the first sample was taken.
    pub start_ns: i64,
    /// When the next was due after the last.
    pub end_ns: i64,
    /// How many samples it stands for, at even distances. `None` if its times were traced exactly.
    pub samples: Option<u32>,
    /// The [`Stack`], if it could be read.
    pub stack: Option<u32>,
    /// What the thread was doing.
    pub state: ThreadState,
    /// Whether it held Python's global interpreter lock, if that is known.
    pub holds_gil: Option<bool>,
}

impl ThreadSample {
    /// The part of it that lies in `span`. Of samples, that is those which were taken in `span`.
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

    /// The time that it stands for.
    #[inline]
    pub fn duration(&self) -> u64 {
        Span { start: self.start_ns, end: self.end_ns }.duration()
    }
}

words! {
    /// The state of a [`ThreadSample`].
    ThreadState {
        /// On a processor, or ready for one.
        Running = "running",
        /// Asleep in the kernel.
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
