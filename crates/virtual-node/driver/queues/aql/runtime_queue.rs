//! What a GPU reads and writes of the runtime's own records for a queue.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::events::Events;
use crate::queues::signal::Signal;

pub struct RuntimeQueue {
    descriptor: &'static Descriptor,
    context_save: Option<&'static ContextSaveHeader>,
}

/// `amd_queue_t` in `amd_hsa_queue.h`, from its read index on.
#[repr(C)]
struct Descriptor {
    _read_index_and_scratch: [AtomicU32; 13],
    properties: AtomicU32,
    _reserved: AtomicU64,
    inactive_signal: u64,
}

/// `struct kfd_context_save_area_header` in `linux/kfd_ioctl.h`.
#[repr(C)]
struct ContextSaveHeader {
    _wave_state_and_debug_area: [u32; 6],
    error_address: u64,
    error_event_id: u32,
}

impl RuntimeQueue {
    /// # Safety
    /// The addresses are those that an AQL queue was created with, and that queue still exists.
    pub unsafe fn new(read_index_address: u64, context_save_address: u64) -> Self {
        // SAFETY: promised by the caller.
        unsafe {
            Self {
                descriptor: &*(read_index_address as *const Descriptor),
                context_save: (context_save_address as *const ContextSaveHeader).as_ref(),
            }
        }
    }

    pub fn wants_times(&self) -> bool {
        /// `AMD_QUEUE_PROPERTIES_ENABLE_PROFILING`
        const PROFILING: u32 = 1 << 3;
        self.descriptor.properties.load(Ordering::Relaxed) & PROFILING != 0
    }

    /// If the runtime has enabled KFD's exception handling, the error is written to a word that the
    /// runtime named. Otherwise the runtime's trap handler raises the queue's signal. Both cases
    /// are in ROCr's `amd_aql_queue.cpp`.
    pub fn report_illegal_instruction(&self, events: &Events) {
        /// `KFD_EC_MASK(EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION)`
        const KFD_CODE: u64 = 1 << 3;
        const TRAP_HANDLER_CODE: i64 = 1 << 30;

        if let Some(header) = self.context_save.filter(|header| header.error_address != 0) {
            // SAFETY: the word is the value of a signal that lives as long as the queue.
            let error = unsafe { AtomicU64::from_ptr(header.error_address as _) };
            error.store(KFD_CODE, Ordering::SeqCst);
            events.interrupt(header.error_event_id);
            return;
        }
        // SAFETY: this signal too lives as long as the queue.
        if let Some(signal) = unsafe { Signal::from_handle(self.descriptor.inactive_signal) } {
            signal.add(TRAP_HANDLER_CODE, events);
        }
    }
}
