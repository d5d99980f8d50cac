//! Tracks: lanes that an analysis adds above the recorded ones, such as the program's steps.

use wavetap_profile::{Executor, Span};

use crate::Description;
use crate::lanes::{GroupKey, LaneAddress, LaneKey};

/// A lane of computed slices. It is zoomed, searched and cached like any other lane.
pub struct Track {
    pub name: &'static str,
    /// Tells the page how to draw the lane. It draws an unknown kind as plain slices.
    pub kind: &'static str,
    /// The descriptions of the slices, each with the thread or stream that it refers to, if any.
    pub labels: Vec<(Description, Option<Executor>)>,
    /// Each span with an index into `labels`. Spans are clipped to the timeline.
    pub slices: Vec<(Span, usize)>,
}

/// The lanes that can hold the events of `executor`.
pub fn lanes_of(executor: Executor) -> impl Iterator<Item = LaneAddress> {
    let (group, lanes) = match executor {
        Executor::Thread(process, thread) => (
            GroupKey::Process(process),
            [Some(LaneKey::Thread(thread)), Some(LaneKey::Stack(thread))],
        ),
        Executor::Stream(gpu, process, number) => {
            let stream = number.map(|stream| LaneKey::Stream(process, stream));
            (GroupKey::Gpu(gpu), [stream, Some(LaneKey::Queue(process, number))])
        }
    };
    lanes.into_iter().flatten().map(move |lane| LaneAddress { group, lane })
}
