//! Turns a thread's samples into one slice for each frame, which lasts while the frame stays on the
//! stack.

use std::collections::BTreeMap;

use wavetap_profile::{Frame, ProcessId, Span, Stacks, ThreadSample, ThreadState};

use crate::subject::Subject;

/// Frames from the outermost, each with its start.
type Open = Vec<(Frame, i64)>;

#[derive(Default)]
pub struct OpenFrames {
    /// For each thread, the end of its last sample, and its open frames.
    threads: BTreeMap<(ProcessId, u32), (i64, Open)>,
    pub ended: Vec<(Subject, Span)>,
}

impl OpenFrames {
    /// The samples of a thread come in order.
    pub fn add(&mut self, sample: &ThreadSample, stacks: &Stacks) {
        let &ThreadSample { process, thread, start_ns, end_ns, stack, .. } = sample;
        // A runtime has dozens of threads that only sleep.
        if sample.state == ThreadState::Blocked && !stacks.has_source(process, stack) {
            return;
        }
        let mut frames = Vec::from_iter(stacks.frames(process, stack));
        frames.reverse();
        let (until, open) = self.threads.entry((process, thread)).or_default();
        let going_on = open
            .iter()
            .zip(&frames)
            .take_while(|(open, frame)| *until == start_ns && open.0 == **frame)
            .count();
        self.ended.extend(end((process, thread), open, going_on, *until));
        open.extend(frames[going_on..].iter().map(|frame| (*frame, start_ns)));
        *until = end_ns;
    }

    pub fn end_all(&mut self) {
        for (thread, (until, mut open)) in std::mem::take(&mut self.threads) {
            self.ended.extend(end(thread, &mut open, 0, until));
        }
    }
}

/// Ends the frames from the depth `first` on.
fn end(
    (process, thread): (ProcessId, u32),
    open: &mut Open,
    first: usize,
    end: i64,
) -> impl Iterator<Item = (Subject, Span)> {
    let slice = move |((frame, start), depth)| {
        (Subject::Frame(process, thread, frame, depth), Span { start, end })
    };
    open.drain(first..).zip(first as u16..).map(slice)
}
