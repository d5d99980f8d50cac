//! Samples the threads of a running program, and looks up the symbols of native code.
//!
//! A thread is never stopped or signalled, so its system calls go on as they would. The kernel's
//! timer copies the stack of one that runs, and that of one that sleeps is read where it lies.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod sampler;
mod stretches;
mod symbols;
mod task;
mod timer;

pub use sampler::Sampler;
pub use symbols::{SourceFrame, Symbols};
