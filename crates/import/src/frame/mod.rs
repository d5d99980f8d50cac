//! The code that all importers share.
//!
//! A [`Format`] recognises an [`Input`] and reads it into an [`Import`]. Everything else happens
//! here: finding and decompressing files, dropping duplicate events, reading side files, tracking
//! runs and recording windows, resolving each [`DeviceId`] to a GPU, and the sanity checks.

mod calls;
mod checks;
pub(crate) mod collectives;
mod format;
mod given;
pub(crate) mod grouping;
mod import;
pub(crate) mod input;
mod lanes;
mod launches;
pub mod limits;
pub(crate) mod progress;
mod readings;
mod resolver;
pub(crate) mod runs;
mod side_files;
pub(crate) mod walk;

pub use calls::call_kind;
pub use format::{Claim, Format, Holds, Richness, Stop};
pub use import::{FirstEvent, Import};
pub use input::Input;
pub use readings::Readings;
pub use resolver::DeviceId;

/// Whether two optional values are compatible: they are equal, or one is unknown.
pub fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_none() || b.is_none() || a == b
}
