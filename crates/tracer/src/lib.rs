//! The library that is loaded into a profiled program. `exports` is where the program comes in.
//!
//! Whatever goes wrong in here stops the recording and never the program.
//!
//! `record` builds it as a shared library and embeds that, with the small library of `preload.c`
//! that loads it.

mod amd;
mod call;
mod collectives;
#[doc(hidden)]
pub mod exports;
mod interpose;
mod lifecycle;
mod markers;
mod mpi;
mod nvidia;
mod session;
mod stacks;
mod system;
mod torch;

use wavetap_gpu_sys::{aqlprofile, library};
use wavetap_wire::{Settings, assignment, capture, clock, log};
