//! Walks the native and Python stacks of a process: the tracer's own, or one that the recorder samples.
//!
//! [`Libraries`] unwinds native frames, a [`python::Reader`] reads the interpreter's, and a [`Tree`]
//! joins the two and numbers them for a log. Nothing here looks up a symbol's name.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod frame_pointer;
mod libraries;
mod memory;
mod origin;
pub mod python;
mod tree;
mod unwind;

pub use libraries::{Libraries, Library};
pub use memory::{Memory, OwnMemory, ProcessMemory};
pub use origin::LibraryOrigin;
pub use tree::{TOO_MANY_STACKS, Tree};
pub use unwind::{NativeFrame, NativeStack, Registers};
