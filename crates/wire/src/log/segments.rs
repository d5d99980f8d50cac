//! The records that tie the files of one log together.

use std::path::{Path, PathBuf};

use super::encoding::structures;

/// The extension of a segment's file name.
pub const SEGMENT_EXTENSION: &str = "segment";
/// A log continues in a new segment once its last file reaches this size.
pub const SEGMENT_BYTES: u64 = 2 << 20;

/// The file of a segment of the log that starts in `log`. Segments count from 1.
pub fn segment_path(log: &Path, number: u32) -> PathBuf {
    log.with_extension(format!("{number:06}.{SEGMENT_EXTENSION}"))
}

structures! {
    /// The last record of a file. The log continues in the given segment, whose file already
    /// exists.
    Continued {
        segment: u32,
    }

    /// The first record of what remains of a log after the recorder has converted and stored part
    /// of it.
    Converted {
        /// The number of slices that were stored.
        slices: u32,
        /// The first segment that this remainder does not cover.
        next_segment: u32,
        /// The number of NCCL or RCCL kernels in the slices that are not linked to a call.
        collectives_without_call: u64,
        /// The slices' kernels that were submitted outside any call.
        kernels_without_call: Vec<Tally>,
    }

    /// A count for one device.
    Tally {
        device: u32,
        count: u64,
    }
}
