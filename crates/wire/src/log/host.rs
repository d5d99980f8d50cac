//! The records of the host's side: stacks, samples of threads, and MPI.
//!
//! Stacks form a tree of [`Frame`]s. Symbols are looked up only when a log is read.

use super::encoding::{Field, structures};

/// The extension of the file in which the recorder keeps its samples of a process, beside the
/// process's log. It has the format of a log, and numbers its code and frames by itself.
pub const SAMPLES_EXTENSION: &str = "samples";

structures! {
    /// What [`Frame`]s can be in.
    #[derive(Hash)]
    Code {
        /// What frames call it.
        id: u32,
        /// What it is.
        kind: CodeKind,
        /// The function, the module's class, or the [`file_stamp`] of a library.
        name: String,
        /// The source file of a function, or the path of a library.
        file: String,
    }

    /// The innermost frame of a stack.
    #[derive(Copy)]
    Frame {
        /// What later records call the stack. Ids count from 1.
        id: u32,
        /// The stack of its caller.
        parent: Option<u32>,
        /// Its [`Code`].
        code: u32,
        /// An address in the library's file, the function's line, or the address of the module.
        position: u64,
    }

    /// Calls are going to refer to this stack.
    StackUsed {
        /// Its innermost [`Frame`].
        frame: u32,
    }

    /// A thread was found in one state and with one stack, some times in a row.
    #[derive(Copy)]
    Sampled {
        /// The thread.
        thread: u32,
        /// When it first was.
        start: u64,
        /// The time that the samples stand for.
        duration: u64,
        /// How many they are.
        samples: u32,
        /// The innermost [`Frame`].
        stack: Option<u32>,
        /// Whether it was asleep.
        is_blocked: bool,
        /// Whether it held Python's global interpreter lock.
        holds_gil: Option<bool>,
        /// Whether it was asleep until it could have that.
        waits_for_gil: bool,
        /// Whether it was running Python's garbage collector.
        is_collecting: bool,
    }

    /// An MPI operation is complete.
    #[derive(Copy)]
    Message {
        /// The [`Name`](super::Name) that tells what it does.
        operation: u32,
        /// The thread that completed it.
        thread: u32,
        /// When the call that began it was entered.
        called: u64,
        /// When the call that completed it was entered.
        start: u64,
        /// How long that call took.
        duration: u64,
        /// What was sent or received. For a collective, the larger of its buffers.
        bytes: Option<u64>,
        /// The same in all ranks of the communicator.
        communicator: u64,
        /// How many ranks that has.
        size: u32,
        /// The process's rank in the world.
        rank: u32,
        /// That of the peer or the root.
        peer: Option<u32>,
        /// The tag of a send or a receive.
        tag: Option<u32>,
        /// The number that it shares with its counterparts.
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

/// Tells a file from another build with its path, whose symbols would be the wrong ones.
pub fn file_stamp(file: &std::fs::Metadata) -> String {
    format!("{}@{}", file.len(), std::os::unix::fs::MetadataExt::mtime(file))
}
