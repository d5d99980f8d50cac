//! The records that tie the files of one log together.

use std::path::{Path, PathBuf};

use super::encoding::structures;

/// The extension of a segment's file name.
pub const SEGMENT_EXTENSION: &str = "segment";
/// A log goes on in a new segment once its last file has this much.
pub const SEGMENT_BYTES: u64 = 2 << 20;

/// The file of a segment of the log that starts in `log`. Segments count from 1.
pub fn segment_path(log: &Path, number: u32) -> PathBuf {
    log.with_extension(format!("{number:06}.{SEGMENT_EXTENSION}"))
}

structures! {
    /// The last record of a file. The next is the first of a segment, whose file exists by now.
    Continued {
        /// The number of that segment.
        segment: u32,
    }

    /// The first record of a log's rest: what the recorder has taken out of the log and stored.
    Converted {
        /// How many slices that is.
        slices: u32,
        /// The first segment that the rest does not stand for.
        next_segment: u32,
        /// The slices' kernels of NCCL or RCCL that no call is tied to.
        collectives_without_call: u64,
        /// The slices' kernels that were submitted outside any call.
        kernels_without_call: Vec<Tally>,
    }

    /// How many of something a device had.
    Tally {
        /// The device.
        device: u32,
        /// How many.
        count: u64,
    }
}
