//! Stacks from files that have a span for each frame, within that of its caller.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wavetap_profile::{Frame, MOST_FRAMES, ProcessId, Span, ThreadSample};

use crate::frame::Import;

#[derive(Default)]
pub struct NestedFrames(BTreeMap<(ProcessId, u32), Thread>);

#[derive(Default)]
struct Thread {
    waiting: Vec<(Span, Frame)>,
    /// The thread's stack id for each interval, in time order.
    stacks: Vec<(Span, u32)>,
}

impl NestedFrames {
    /// If frames have the same span, the outer one must be added first.
    pub fn add(&mut self, process: ProcessId, thread: u32, span: Span, frame: Frame) {
        self.0.entry((process, thread)).or_default().waiting.push((span, frame));
    }

    /// A thread's stack at `time`, by the frames so far.
    pub fn at(
        &mut self,
        process: ProcessId,
        thread: u32,
        time: i64,
        import: &mut Import<'_, '_>,
    ) -> Option<u32> {
        let own = self.0.get_mut(&(process, thread))?;
        own.settle(process, thread, import);
        let (span, stack) =
            own.stacks[..own.stacks.partition_point(|it| it.0.start <= time)].last()?;
        (time < span.end).then_some(*stack)
    }

    pub fn finish(self, import: &mut Import<'_, '_>) {
        self.0
            .into_iter()
            .for_each(|((process, id), mut thread)| thread.settle(process, id, import));
    }
}

impl Thread {
    /// Adds a sample for each stretch in which one of the waiting frames is the innermost.
    fn settle(&mut self, process: ProcessId, thread: u32, import: &mut Import<'_, '_>) {
        if self.waiting.is_empty() {
            return;
        }
        self.waiting.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
        let (mut open, mut start) =
            (Vec::<(i64, u32)>::new(), self.stacks.last().map_or(i64::MIN, |it| it.0.end));
        for next in std::mem::take(&mut self.waiting).into_iter().map(Some).chain([None]) {
            let until = next.map_or(i64::MAX, |(span, _)| span.start);
            while let Some(&(frame_end, stack)) = open.last() {
                let end = frame_end.min(until);
                if start < end {
                    self.stacks.push((Span { start, end }, stack));
                    let (start_ns, end_ns, stack) =
                        (std::mem::replace(&mut start, end), end, Some(stack));
                    import.add_thread_sample(ThreadSample {
                        process,
                        thread,
                        start_ns,
                        end_ns,
                        stack,
                        ..ThreadSample::default()
                    });
                }
                if frame_end > until {
                    break;
                }
                open.pop();
            }
            start = start.max(until);
            if let Some((span, frame)) = next.filter(|_| open.len() < MOST_FRAMES) {
                open.push((span.end, import.stack(process, open.last().map(|it| it.1), frame)));
            }
        }
    }
}
