//! AQL packets, from `hsa.h` and `hsa_ext_amd.h`.

use std::sync::atomic::{AtomicU16, Ordering};

use crate::queues::Ring;
use crate::queues::signal::Signal;

/// `hsa_packet_type_t`
const VENDOR_SPECIFIC: u8 = 0;
const INVALID: u8 = 1;
const KERNEL_DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
/// The formats of a vendor-specific packet.
const PM4_BUFFER: u8 = 1;
const BARRIER_VALUE: u8 = 2;

pub struct Packet {
    pub work: Work,
    pub completion: Option<&'static Signal>,
}

pub enum Work {
    Kernel(Kernel),
    Barrier(Barrier),
    /// Commands for the command processor: cache flushes, counters and thread traces.
    Pm4 {
        address: u64,
        words: usize,
    },
}

pub struct Kernel {
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub descriptor_address: u64,
    pub arguments_address: u64,
}

impl Kernel {
    pub fn workgroups(&self) -> u64 {
        let along = |axis: usize| self.grid[axis].div_ceil(self.workgroup[axis].max(1).into());
        (0..3).map(|axis| u64::from(along(axis))).product()
    }
}

pub enum Barrier {
    AllZero([Option<&'static Signal>; 5]),
    AnyZero([Option<&'static Signal>; 5]),
    Value { signal: Option<&'static Signal>, reference: i64, mask: i64, condition: u32 },
}

impl Packet {
    /// Takes the next packet, if the runtime has finished writing it.
    ///
    /// # Safety
    /// The ring is an AQL queue's, and a packet's signals live until it completes.
    pub unsafe fn take_from(ring: &Ring) -> Option<Self> {
        let index = ring.next_index()?;
        let slot = ring.at_byte::<[u64; 8]>(index * 64);
        // SAFETY: the slot is in the ring. Its header is written last, so a valid header means
        // that the rest is no longer changing.
        unsafe {
            let header = AtomicU16::from_ptr(slot.cast());
            if header.load(Ordering::Acquire) as u8 == INVALID {
                return None;
            }
            let packet = Self::decode(slot.read());
            header.store(INVALID.into(), Ordering::Release);
            ring.advance_to(index + 1);
            Some(packet)
        }
    }

    /// # Safety
    /// As for [`Self::take_from`].
    unsafe fn decode(words: [u64; 8]) -> Self {
        // SAFETY: promised by the caller, and used only on words that hold a signal.
        let signal = |word: usize| unsafe { Signal::from_handle(words[word]) };
        let [kind, _, format, ..] = words[0].to_le_bytes();
        let work = match (kind, format) {
            (KERNEL_DISPATCH, _) => Work::Kernel(Kernel {
                workgroup: [words[0] >> 32, words[0] >> 48, words[1]].map(|size| size as u16),
                grid: [words[1] >> 32, words[2], words[2] >> 32].map(|size| size as u32),
                descriptor_address: words[4],
                arguments_address: words[5],
            }),
            (BARRIER_AND, _) => Work::Barrier(Barrier::AllZero([1, 2, 3, 4, 5].map(signal))),
            (BARRIER_OR, _) => Work::Barrier(Barrier::AnyZero([1, 2, 3, 4, 5].map(signal))),
            (VENDOR_SPECIFIC, BARRIER_VALUE) => Work::Barrier(Barrier::Value {
                signal: signal(1),
                reference: words[2] as i64,
                mask: words[3] as i64,
                condition: words[4] as u32,
            }),
            (VENDOR_SPECIFIC, PM4_BUFFER) => Work::Pm4 {
                // An `INDIRECT_BUFFER` command, from the second 32-bit word on.
                address: words[1] & 0xffff_ffff_fffc,
                words: words[2] as usize & 0xf_ffff,
            },
            _ => panic!("the virtual GPU does not know the AQL packet {words:#x?}"),
        };
        Self { work, completion: signal(7) }
    }
}

impl Barrier {
    pub fn is_open(&self) -> bool {
        let is_zero = |signal: &&Signal| signal.value() == 0;
        match *self {
            Self::AllZero(signals) => signals.iter().flatten().all(is_zero),
            Self::AnyZero(signals) => signals.iter().flatten().any(is_zero),
            Self::Value { signal, reference, mask, condition } => signal.is_none_or(|signal| {
                let value = signal.value() & mask;
                // `hsa_signal_condition_t`
                match condition {
                    0 => value == reference,
                    1 => value != reference,
                    2 => value < reference,
                    _ => value >= reference,
                }
            }),
        }
    }
}
