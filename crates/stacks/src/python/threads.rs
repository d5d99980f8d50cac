//! The interpreter's threads, its global lock and its garbage collector, as seen from outside.

use super::Interpreter;
use super::layout::{Gil, NEXT_THREAD};
use crate::Memory;

/// A longer list of thread states means that the list changed while it was read.
const MOST_THREADS: usize = 4096;
/// The offset of the kernel's thread id in the glibc structure that a `pthread_t` points to.
const KERNEL_ID: u64 = if cfg!(target_arch = "aarch64") { 0xd0 } else { 0x2d0 };
/// The bit `active` of a thread state's `_status`.
const ACTIVE: u8 = 1 << 4;

impl Interpreter {
    /// The kernel's id of each thread of the main interpreter, and the address of its state.
    pub fn threads(&self, memory: &mut impl Memory) -> Vec<(u32, u64)> {
        let first = self.main(memory).and_then(|main| memory.word(main + self.layout.first_thread));
        let (mut next, mut threads) = (first, Vec::new());
        for _ in 0..MOST_THREADS {
            let Some(state) = next.filter(|state| *state != 0) else { break };
            threads.extend(self.thread_of(state, memory).map(|thread| (thread, state)));
            next = memory.word(state.wrapping_add(NEXT_THREAD));
        }
        threads
    }

    /// The kernel's id of the thread that has this state.
    pub fn thread_of(&self, state: u64, memory: &mut impl Memory) -> Option<u32> {
        let id = memory.word(state.checked_add(self.layout.thread_id)?)?;
        match self.layout.minor {
            ..=10 => memory.int(id.checked_add(KERNEL_ID)?)?.try_into().ok(),
            _ => id.try_into().ok(),
        }
    }

    /// Whether the thread that has this state holds the global interpreter lock.
    pub fn holds_gil(&self, state: u64, memory: &mut impl Memory) -> Option<bool> {
        match self.layout.gil {
            Gil::Holder(place) => Some(memory.word(self.runtime.start + place)? == state),
            Gil::Status(place) => memory.array(state + place).map(|[bits]| bits & ACTIVE != 0),
            Gil::None => None,
        }
    }

    /// Whether the futex at `address` belongs to the GIL. The interpreter's other locks are outside
    /// `_PyRuntime`.
    pub fn is_gil(&self, address: u64) -> bool {
        self.runtime.contains(&address)
    }

    /// Whether the garbage collector is at work.
    pub fn is_collecting(&self, memory: &mut impl Memory) -> bool {
        let flag = self.main(memory).and_then(|main| memory.int(main + self.layout.is_collecting));
        flag.is_some_and(|flag| flag != 0)
    }

    fn main(&self, memory: &mut impl Memory) -> Option<u64> {
        let main = memory.word(self.runtime.start.checked_add(self.layout.main_interpreter)?);
        main.filter(|address| (1..1 << 56).contains(address))
    }
}
