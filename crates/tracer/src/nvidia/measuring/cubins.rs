//! The program's GPU code. CUPTI shows a cubin only while it is being loaded, long before it is
//! known whether a sample will fall in it, so a copy waits here.

use std::collections::HashMap;

use crate::log::CodeObject;
use crate::session::Session;

/// A program that loads its libraries eagerly has gigabytes.
const MOST_BYTES: usize = 1 << 30;

/// By CUPTI's checksum.
#[derive(Default)]
pub struct Cubins {
    waiting: HashMap<u64, Box<[u8]>>,
    waiting_bytes: usize,
    /// The blob ids of the cubins that have been logged.
    files: HashMap<u64, u64>,
    /// The code object ids, by checksum and device.
    code_objects: HashMap<(u64, u32), u64>,
}

impl Cubins {
    pub fn keep(&mut self, checksum: u64, cubin: &[u8]) {
        let is_known = self.waiting.contains_key(&checksum) || self.files.contains_key(&checksum);
        if !is_known && self.waiting_bytes + cubin.len() <= MOST_BYTES {
            self.waiting_bytes += cubin.len();
            self.waiting.insert(checksum, cubin.into());
        }
    }

    /// The id of a cubin in the log, to which it is written the first time.
    pub fn logged(&mut self, session: &Session, checksum: u64, device: u32) -> Option<u64> {
        if let Some(cubin) = self.waiting.remove(&checksum) {
            self.waiting_bytes -= cubin.len();
            self.files.insert(checksum, session.log_blob(&cubin));
        }
        let file = *self.files.get(&checksum)?;
        Some(*self.code_objects.entry((checksum, device)).or_insert_with(|| {
            let id = session.new_id();
            session.log(CodeObject { id, device, file, ..CodeObject::default() });
            id
        }))
    }
}
