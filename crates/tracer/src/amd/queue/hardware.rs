//! A queue of the HSA runtime, as the [`Ring`](super::ring::Ring) drives it.

use std::thread;
use std::time::{Duration, Instant};

use super::ring::Hardware;
use crate::amd::hsa::{Functions, QueueHandle, RawQueue};
use crate::amd::packet::Packet;

pub struct RuntimeQueue {
    hsa: &'static Functions,
    handle: QueueHandle,
    raw: RawQueue,
}

impl RuntimeQueue {
    /// # Safety
    /// The queue is not destroyed while the result is in use.
    pub unsafe fn new(hsa: &'static Functions, handle: QueueHandle) -> Self {
        // SAFETY: the caller's promise.
        Self { hsa, handle, raw: unsafe { *(handle as *const RawQueue) } }
    }

    /// The handles by which the program refers to the queue and to its doorbell.
    pub fn keys(&self) -> [usize; 2] {
        [self.handle, self.raw.doorbell.0 as usize]
    }
}

impl Hardware for RuntimeQueue {
    fn size(&self) -> u64 {
        self.raw.size.into()
    }

    fn read_index(&self) -> u64 {
        // SAFETY: see `new`.
        unsafe { (self.hsa.queue_read_index)(self.handle) }
    }

    fn write_index(&self) -> u64 {
        // SAFETY: see `new`.
        unsafe { (self.hsa.load_write_index)(self.handle) }
    }

    #[inline]
    fn publish(&self, end: u64) {
        // Most doorbells ring for one packet. If the guess is wrong, the compare-and-swap returns
        // the right index.
        let mut expected = end.saturating_sub(1);
        while expected < end {
            // SAFETY: see `new`.
            let found = unsafe { (self.hsa.cas_write_index)(self.handle, expected, end) };
            expected = if found == expected { end } else { found };
        }
    }

    #[inline]
    fn ring_doorbell(&self, last: u64) {
        // SAFETY: see `new`.
        unsafe { (self.hsa.signal_store)(self.raw.doorbell, last.cast_signed()) }
    }

    fn packet(&self, slot: u64) -> Option<Packet> {
        // SAFETY: see `new`.
        unsafe { self.raw.read(slot) }
    }

    fn wait_for_room(&self, slot: u64) {
        // Unpublished slots may belong to another thread or to this one, so the wait needs a
        // timeout.
        const PATIENCE: Duration = Duration::from_secs(1);
        let mut last_busy = Instant::now();
        while slot >= self.read_index() + self.size() && last_busy.elapsed() < PATIENCE {
            if self.read_index() < self.write_index() {
                last_busy = Instant::now();
            }
            thread::sleep(Duration::from_micros(100));
        }
    }

    fn write(&self, slot: u64, packet: &Packet) {
        // SAFETY: see `new`. The ring only writes slots that are reserved and not yet published.
        unsafe { self.raw.write(slot, packet) }
    }
}
