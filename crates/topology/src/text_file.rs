//! Reads small text files, whichever Unicode encoding an editor or a shell saved them in.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// The text of a file, or `None` if it has over `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> io::Result<Option<String>> {
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(path)?);
    let mut bytes = Vec::new();
    decoded.take(limit + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= limit).then(|| String::from_utf8_lossy(&bytes).into_owned()))
}
