//! Communication through MPI.

use serde::{Deserialize, Serialize};

use crate::{Event, NameId, Operation, ProcessId, Span};

/// One rank's part in an MPI operation: a send, a receive or a collective.
///
/// Its times are those of the call that completed it, which is a wait or a test for a non-blocking
/// operation. Operations that one call completed have the same times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub process: ProcessId,
    /// The thread that completed it.
    pub thread: u32,
    pub operation: Operation,
    /// What was sent or received. For a collective, the larger of its buffers.
    pub bytes: Option<u64>,
    /// A name that is the same in all ranks of the communicator.
    pub communicator: Option<NameId>,
    /// How many ranks the communicator has.
    pub size: Option<u32>,
    /// The process's rank in `MPI_COMM_WORLD`.
    pub rank: Option<u32>,
    /// The rank of the peer or the root in `MPI_COMM_WORLD`.
    pub peer: Option<u32>,
    /// The tag of a send or a receive.
    pub tag: Option<u32>,
    /// A number shared with the matching operations on the communicator: the other ranks' parts of
    /// a collective, or the other end of a message with the same ranks and tag.
    pub sequence: Option<u64>,
    /// When the call that began it was entered.
    pub called_ns: i64,
    /// When the call that completed it was entered.
    pub start_ns: i64,
    /// When the completing call returned.
    pub end_ns: i64,
}

impl Event for Message {
    fn process(&self) -> ProcessId {
        self.process
    }
    #[inline]
    fn span(&self) -> Option<Span> {
        Some(Span { start: self.start_ns, end: self.end_ns })
    }
    fn map_times(&mut self, map: impl Fn(i64) -> i64) {
        for time in [&mut self.called_ns, &mut self.start_ns, &mut self.end_ns] {
            *time = map(*time);
        }
    }
}
