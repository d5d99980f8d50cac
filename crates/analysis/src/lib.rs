//! Functions from a profile to results. Nothing here prints.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod activity;
pub mod baseline;
pub mod diagnosis;
pub mod diff;
pub mod efficiency;
pub mod explain;
pub mod findings;
#[cfg(test)]
#[path = "../tests/support/fixture.rs"]
mod fixture;
pub mod host;
pub mod isa;
pub mod job;
pub mod kernels;
pub mod metrics;
pub mod redaction;
pub mod resources;
pub mod roofline;
pub mod self_test;
pub mod summary;
