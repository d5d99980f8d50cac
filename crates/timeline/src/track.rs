//! Tracks: lanes that an analysis adds above the recorded ones, such as the program's steps.

use wavetap_profile::{Executor, Span};

use crate::Description;
use crate::lanes::{GroupKey, LaneAddress, LaneKey};

/// A lane of slices that were worked out. It is zoomed, searched and cached like any other.
pub struct Track {
    /// Its heading.
    pub name: &'static str,
    /// What the page knows it by. It draws a kind that it does not know as plain slices.
    pub kind: &'static str,
    /// What its slices say, each with the thread or stream that it is about, if any.
    pub labels: Vec<(Description, Option<Executor>)>,
    /// Each with an index into `labels`. They are cut to the length of the timeline.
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
