//! Samples the threads of a running program, and looks up the symbols of native code.
//!
//! Threads are never stopped or signalled, so their system calls are not interrupted. A kernel
//! timer copies the stack of a running thread, and the stack of a sleeping thread is read in place.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod sampler;
mod stretches;
mod symbols;
mod task;
mod timer;

pub use sampler::Sampler;
pub use symbols::{SourceFrame, Symbols};
