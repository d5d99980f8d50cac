//! The pages that a database's `-wal` file adds to it.
//!
//! SQLite reads a log only under a name beside its database, and with a lock file. Neither may
//! happen to the user's files or to a private copy, so the log is applied here. Its layout is in
//! section 4 of <https://sqlite.org/fileformat.html>.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::file::big_endian;

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;
/// The lowest bit of the magic number says that checksums are over big-endian words.
const MAGIC: u64 = 0x377f_0682;

/// Writes the committed pages of `log` into `database`. Returns why any were left out.
pub fn apply(log: &File, database: &File) -> io::Result<Option<String>> {
    let mut header = [0; HEADER_BYTES];
    let is_read = log.read_exact_at(&mut header, 0).is_ok();
    let (magic, page_bytes) = (big_endian(&header[..4]), big_endian(&header[8..12]));
    let mut checksum = Checksum { is_big_endian: magic & 1 == 1, sums: [0; 2] };
    checksum.add(&header[..24]);
    if !is_read
        || magic & !1 != MAGIC
        || !(512..=1 << 16).contains(&page_bytes)
        || !checksum.is(&header[24..])
    {
        return Ok(Some("its write-ahead log has a corrupt header".to_owned()));
    }

    let mut frame = vec![0; FRAME_HEADER_BYTES + page_bytes as usize];
    let log_bytes = log.metadata()?.len();
    let starts = (HEADER_BYTES as u64..log_bytes).step_by(frame.len());
    let (mut written, mut committed, mut pages, mut is_valid) = (0, 0, 0, true);
    for (start, count) in starts.clone().zip(1..) {
        let is_whole = log.read_exact_at(&mut frame, start).is_ok();
        // Frames that are left over from an earlier round have another salt.
        let is_current = !is_whole || frame[8..16] == header[16..24];
        checksum.add(&frame[..8]);
        checksum.add(&frame[FRAME_HEADER_BYTES..]);
        is_valid &= is_whole && is_current && checksum.is(&frame[16..FRAME_HEADER_BYTES]);
        if is_current {
            written = count;
        }
        // The last frame of a transaction has the size of the database after it.
        if is_valid && frame[4..8] != [0; 4] {
            (committed, pages) = (count, big_endian(&frame[4..8]));
        }
    }

    if committed > 0 {
        let bytes = (pages * page_bytes).min(database.metadata()?.len() + log_bytes);
        database.set_len(bytes)?;
        for start in starts.take(committed) {
            log.read_exact_at(&mut frame, start)?;
            let end = big_endian(&frame[..4]) * page_bytes;
            if (page_bytes..=bytes).contains(&end) {
                database.write_all_at(&frame[FRAME_HEADER_BYTES..], end - page_bytes)?;
            }
        }
    }
    Ok((committed < written).then(|| {
        format!(
            "only {committed} of the {written} pages in its write-ahead log are whole and committed"
        )
    }))
}

/// The cumulative checksum over the header and all frames.
struct Checksum {
    is_big_endian: bool,
    sums: [u32; 2],
}

impl Checksum {
    fn add(&mut self, bytes: &[u8]) {
        let word = if self.is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let [first, second] = &mut self.sums;
        for [one, other] in bytes.as_chunks::<4>().0.as_chunks::<2>().0 {
            *first = first.wrapping_add(word(*one)).wrapping_add(*second);
            *second = second.wrapping_add(word(*other)).wrapping_add(*first);
        }
    }

    fn is(&self, stored: &[u8]) -> bool {
        self.sums.map(u32::to_be_bytes).as_flattened() == stored
    }
}
