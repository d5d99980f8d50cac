//! What all inputs with instruction traces share.

pub(crate) mod decoded;
mod describe;
pub(crate) mod kernels;
pub(crate) mod listing;
mod repeats;
pub(crate) mod sass;

pub use describe::{describe, installed_disassembler};

use wavetap_profile::Catalog;

/// The last step of reading: drops duplicate traces, and disassembles what this machine can.
pub(crate) fn finish(catalog: &mut Catalog) {
    repeats::count_once(catalog);
    describe::fill_in_text(catalog);
}
