//! The records of the host's side: stacks, samples of threads, and MPI.
//!
//! Stacks form a tree of [`Frame`]s. Symbols are looked up only when a log is read.

use super::encoding::{Field, structures};

/// The extension of the file in which the recorder keeps its samples of a process, beside the
/// process's log. It has the format of a log, and numbers its code and frames by itself.
pub const SAMPLES_EXTENSION: &str = "samples";

structures! {
    /// A library, Python function or PyTorch module class that [`Frame`]s refer to.
    #[derive(Hash)]
    Code {
        /// The id that frames refer to.
        id: u32,
        kind: CodeKind,
        /// The function, the module's class, or the [`file_stamp`] of a library.
        name: String,
        /// The source file of a function, or the path of a library.
        file: String,
    }

    /// The innermost frame of a stack.
    #[derive(Copy)]
    Frame {
        /// The id that later records use for the stack. Ids count from 1.
        id: u32,
        /// The stack of its caller.
        parent: Option<u32>,
        /// The id of the frame's [`Code`].
        code: u32,
        /// An address in the library's file, the function's line, or the address of the module.
        position: u64,
    }

    /// Calls are going to refer to this stack.
    StackUsed {
        /// The stack's innermost [`Frame`].
        frame: u32,
    }

    /// Consecutive samples that found a thread in the same state, with the same stack.
    #[derive(Copy)]
    Sampled {
        thread: u32,
        /// The time of the first sample.
        start: u64,
        /// The time that the samples cover.
        duration: u64,
        samples: u32,
        /// The innermost [`Frame`].
        stack: Option<u32>,
        /// Whether the thread was asleep.
        is_blocked: bool,
        /// Whether the thread held Python's global interpreter lock (GIL).
        holds_gil: Option<bool>,
        /// Whether the thread was asleep waiting for the GIL.
        waits_for_gil: bool,
        /// Whether the thread was running Python's garbage collector.
        is_collecting: bool,
    }

    /// An MPI operation is complete.
    #[derive(Copy)]
    Message {
        /// The [`Name`](super::Name) of the operation.
        operation: u32,
        /// The thread that completed it.
        thread: u32,
        /// When the call that began the operation was entered.
        called: u64,
        /// When the call that completed the operation was entered.
        start: u64,
        /// How long that call took.
        duration: u64,
        /// What was sent or received. For a collective, the larger of its buffers.
        bytes: Option<u64>,
        /// The communicator's id, which is the same on all its ranks.
        communicator: u64,
        /// The number of ranks in the communicator.
        size: u32,
        /// The process's rank in `MPI_COMM_WORLD`.
        rank: u32,
        /// The world rank of the peer or the root.
        peer: Option<u32>,
        /// The tag of a send or a receive.
        tag: Option<u32>,
        /// The sequence number, which the matching operations on other ranks share.
        sequence: u64,
    }
}

/// What a [`Code`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CodeKind {
    /// A program or a shared library.
    #[default]
    Library,
    /// A Python function.
    Python,
    /// The class of a PyTorch module.
    Module,
}

impl Field for CodeKind {
    fn put(&self, out: &mut Vec<u8>) {
        (*self as u32).put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        [Self::Library, Self::Python, Self::Module].get(u32::take(input)? as usize).copied()
    }
}

/// Identifies a build of a file, so that symbols are not read from a different build at the same
/// path.
pub fn file_stamp(file: &std::fs::Metadata) -> String {
    format!("{}@{}", file.len(), std::os::unix::fs::MetadataExt::mtime(file))
}
