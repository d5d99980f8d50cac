//! What the tracer and the recorder say to each other.
//!
//! The recorder gives each process [`Settings`], an [`assignment`] if it is to measure, and
//! [`capture`] requests while it runs. Each process answers with a [`log`].
//!
//! This crate is internal to wavetap: its API may change in any release.

pub mod assignment;
pub mod capture;
pub mod clock;
pub mod log;
mod rank;
pub mod secrets;
mod settings;

pub use clock::{HostClock, now};
pub use rank::Rank;
pub use settings::Settings;

/// How the names of the tracer's files begin.
pub const TRACER_FILE_PREFIX: &str = "libwavetap-tracer-";
/// The name of the tracer's threads.
pub const TRACER_THREAD_NAME: &std::ffi::CStr = c"wavetap";
