//! What `devices`, `counters`, `check` and `doctor` work out about a machine. It knows no profile,
//! and prints nothing.
//!
//! This crate is internal to wavetap: its API may change in any release.

pub mod checkup;
pub mod compatibility;
pub mod counters;
pub mod devices;
