//! The structures of a queue (`hsa.h`, `hsa_ext_amd.h`).

use std::ffi::c_void;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::packet::Packet;
use super::{QueueErrorCallback, QueueHandle, Signal};

/// The start of `hsa_queue_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawQueue {
    pub kind: u32,
    pub features: u32,
    pub packets: usize,
    pub doorbell: Signal,
    /// The number of packet slots, a power of two.
    pub size: u32,
}

impl RawQueue {
    pub fn runs_kernels(&self) -> bool {
        /// `HSA_QUEUE_FEATURE_KERNEL_DISPATCH`.
        const KERNEL_DISPATCH: u32 = 1;
        self.features & KERNEL_DISPATCH != 0
    }

    fn place(&self, slot: u64) -> *mut Packet {
        (self.packets as *mut Packet).wrapping_add((slot & (u64::from(self.size) - 1)) as usize)
    }

    /// The packet in a slot, or `None` if the slot is marked as empty.
    ///
    /// # Safety
    /// The queue exists, and the GPU has not been given the slot.
    pub unsafe fn read(&self, slot: u64) -> Option<Packet> {
        /// `HSA_PACKET_TYPE_INVALID`, in the low byte of the header.
        const EMPTY: u8 = 1;
        let place = self.place(slot);
        // SAFETY: the caller's promise. Whoever writes a packet stores its header last.
        unsafe {
            (AtomicU32::from_ptr(place.cast()).load(Acquire) as u8 != EMPTY).then(|| place.read())
        }
    }

    /// # Safety
    /// The queue exists, and the slot is the caller's.
    pub unsafe fn write(&self, slot: u64, packet: &Packet) {
        let (to, from) = (self.place(slot).cast::<u32>(), std::ptr::from_ref(packet).cast::<u32>());
        // SAFETY: the caller's promise. The header comes last, since it makes the slot a packet.
        unsafe {
            to.add(1).copy_from(from.add(1), size_of::<Packet>() / size_of::<u32>() - 1);
            AtomicU32::from_ptr(to).store(from.read(), Release);
        }
    }
}

/// `hsa_amd_queue_create_desc_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct QueueDescriptor {
    pub version: u16,
    pub memory_flags: u16,
    pub engine: u8,
    pub padding: [u8; 3],
    pub ring_bytes: u32,
    pub priority: u32,
    pub on_error: QueueErrorCallback,
    pub error_data: *mut c_void,
    pub queue: QueueHandle,
    pub settings_of_engine: [u64; 7],
}

impl QueueDescriptor {
    pub const VERSION: u16 = 1;
    pub const COMPUTE_ENGINE: u8 = 0;
}
