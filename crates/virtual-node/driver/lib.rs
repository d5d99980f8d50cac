//! A stand-in for KFD, AMD's compute driver, as a library for `LD_PRELOAD` on x86-64 Linux.
//!
//! [`files`] shows the node's folder in place of sysfs and `/dev`, [`libdrm`] and [`ioctls`] answer
//! the runtime's requests, and [`queues`] plays the GPUs. GPU code is never executed. A process
//! that opens no device gets no state and no thread.
//!
//! Addresses that the runtime passes in are trusted. A bad one, which would fault a real GPU,
//! crashes the process.

mod clock;
mod commands;
#[allow(dead_code, reason = "the test library uses the other half")]
mod contract;
mod events;
mod files;
mod gpu;
mod ioctls;
mod libdrm;
mod memory;
mod process;
mod queues;
mod symbols;
mod system;
