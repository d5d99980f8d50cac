//! Records on their way to the disk, in bounded memory.

use crate::log::{Caller, Collective, Dropped, Record};
use crate::system::now;

const CHUNK_BYTES: usize = 256 << 10;
/// Enough for over a second at the highest launch rate seen.
const MOST_BYTES: usize = 24 << 20;

#[derive(Default)]
pub struct Outbox {
    open: Vec<u8>,
    full: std::collections::VecDeque<Vec<u8>>,
    full_bytes: usize,
    /// A written chunk, kept for reuse. Growing a new one would cause page faults on the program's
    /// threads.
    spare: Vec<u8>,
    dropped: Option<Dropped>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Added {
    Yes,
    /// There is now enough to be worth a write.
    AndFilledChunk,
    No,
}

impl Outbox {
    /// When the outbox is full, events are dropped and counted. Records that define or complete
    /// other records are always kept, since only a bounded number can be outstanding.
    pub fn add(&mut self, record: &Record) -> Added {
        if self.full_bytes >= MOST_BYTES && self.count_as_dropped(record) {
            return Added::No;
        }
        record.encode(&mut self.open);
        prefetch(self.open.as_ptr().wrapping_add(self.open.len() + 128));
        if self.open.len() < CHUNK_BYTES - 512 {
            return Added::Yes;
        }
        self.close_chunk(Vec::with_capacity(CHUNK_BYTES));
        Added::AndFilledChunk
    }

    /// Adds whole frames, unless it is full.
    pub fn add_encoded(&mut self, frames: &[u8]) -> bool {
        let has_room = self.full_bytes < MOST_BYTES;
        if has_room {
            self.open.extend_from_slice(frames);
            if self.open.len() >= CHUNK_BYTES / 2 {
                self.close_chunk(Vec::with_capacity(CHUNK_BYTES));
            }
        }
        has_room
    }

    /// Adds whole frames, even if the outbox is full.
    pub fn add_chunk(&mut self, frames: Vec<u8>) {
        self.close_chunk(frames);
        self.close_chunk(Vec::new());
    }

    fn close_chunk(&mut self, next: Vec<u8>) {
        self.full_bytes += self.open.len();
        self.full.push_back(std::mem::replace(&mut self.open, next));
    }

    fn count_as_dropped(&mut self, record: &Record) -> bool {
        let count: fn(&mut Dropped) -> &mut u64 = match record {
            Record::Work(work) if work.kernel.is_some() => |dropped| &mut dropped.kernels,
            Record::Work(_) => |dropped| &mut dropped.transfers,
            // Every replay of a graph needs these.
            Record::Collective(Collective { is_captured: true, .. })
            | Record::Caller(Caller { is_captured: true, .. }) => return false,
            Record::Call(_)
            | Record::RangeOpened(_)
            | Record::Collective(_)
            | Record::Caller(_)
            | Record::Operator(_)
            | Record::Message(_)
            | Record::Allocated(_) => |dropped| &mut dropped.host_events,
            _ => return false,
        };
        let time = now();
        let dropped = self.dropped.get_or_insert(Dropped { start: time, ..Dropped::default() });
        *count(dropped) += 1;
        dropped.end = time;
        true
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.full.is_empty()
    }

    /// Closes the open chunk, and gives the number of chunks that hold all records so far.
    pub fn seal(&mut self) -> usize {
        if let Some(dropped) = self.dropped.take() {
            Record::from(dropped).encode(&mut self.open);
        }
        if !self.open.is_empty() {
            let spare = std::mem::take(&mut self.spare);
            self.close_chunk(spare);
        }
        self.full.len()
    }

    /// Takes the oldest chunk. One at a time, so that the limit covers what is being written.
    pub fn take_chunk(&mut self) -> Vec<u8> {
        let chunk = self.full.pop_front().unwrap_or_default();
        self.full_bytes -= chunk.len();
        chunk
    }

    pub fn give_back(&mut self, mut chunk: Vec<u8>) {
        if (self.spare.capacity()..=2 * CHUNK_BYTES).contains(&chunk.capacity()) {
            chunk.clear();
            self.spare = chunk;
        }
    }
}

/// The writer's core last owned this cache line. Without a prefetch, releasing the lock would stall
/// on it.
fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, and takes any address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::{Finished, Kernel, Reader, Work};

    #[test]
    fn a_stalled_disk_costs_an_exact_count_and_no_more_memory() {
        let mut outbox = Outbox::default();
        let kernel = Kernel { grid: [u64::MAX; 3], ..Kernel::default() };
        let work = Work { id: u64::MAX, kernel: Some(kernel), ..Work::default() }.into();
        let offered = 600_000;
        (0..offered).for_each(|_| _ = outbox.add(&work));
        assert_eq!(outbox.add(&Finished::default().into()), Added::Yes);

        let bytes: Vec<u8> = (0..outbox.seal()).flat_map(|_| outbox.take_chunk()).collect();
        assert!(bytes.len() <= MOST_BYTES + CHUNK_BYTES);
        let (mut reader, mut kept, mut dropped) = (Reader::new(&bytes[..]), 0, Dropped::default());
        while let Some(record) = reader.next_record().unwrap() {
            match record {
                Record::Work(_) => kept += 1,
                Record::Dropped(counts) => dropped = counts,
                _ => {}
            }
        }
        assert!(dropped.kernels > 0 && dropped.start < dropped.end);
        assert_eq!(kept + dropped.kernels, offered);
        assert_eq!(outbox.add(&work), Added::Yes);
    }
}
