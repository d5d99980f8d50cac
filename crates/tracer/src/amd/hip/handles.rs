//! Numbers for the streams and events of the process, and what is known of its host memory.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use wavetap_gpu_sys::hip::{LEGACY, PER_THREAD};

use super::arguments::AskedTransfer;
use crate::amd::agents::HostMemory;
use crate::amd::origin::AskedCopy;
use crate::amd::{Runtime, attached};
use crate::log::{Memory, Transfer};
use crate::system::{lock, thread_id};

/// Numbers handles from 1. A new handle at a freed address gets a new number.
#[derive(Default)]
struct Numbers {
    known: FxHashMap<usize, u64>,
    last: u64,
}

impl Numbers {
    fn of(&mut self, handle: usize) -> u64 {
        *self.known.entry(handle).or_insert_with(|| {
            self.last += 1;
            self.last
        })
    }
}

static STREAMS: LazyLock<Mutex<Numbers>> = LazyLock::new(Mutex::default);
static EVENTS: LazyLock<Mutex<Numbers>> = LazyLock::new(Mutex::default);
/// The host memory that the program has registered, and managed memory: start address to end
/// address.
static NOT_PAGEABLE: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// The null stream is 0.
pub fn stream_number(stream: usize) -> u32 {
    let key = match stream {
        0 | LEGACY => return 0,
        // An odd key cannot collide with a stream's address.
        PER_THREAD => (thread_id() as usize) << 1 | 1,
        address => address,
    };
    lock(&STREAMS).of(key) as u32
}

pub fn event_number(event: usize) -> u64 {
    lock(&EVENTS).of(event)
}

pub fn forget_stream(stream: usize) {
    lock(&STREAMS).known.remove(&stream);
}

pub fn forget_event(event: usize) {
    lock(&EVENTS).known.remove(&event);
}

pub fn note_registered(start: usize, bytes: usize) {
    lock(&NOT_PAGEABLE).insert(start, start.saturating_add(bytes));
}

pub fn forget_registered(start: usize) {
    lock(&NOT_PAGEABLE).remove(&start);
}

/// Where an address is and, for host memory, whether it is pageable.
fn locate(runtime: Option<&Runtime>, address: Option<usize>) -> (Memory, Option<bool>) {
    let Some(address) = address else { return (Memory::Own, None) };
    // Before the runtime has started, there is only the program's own memory.
    let (memory, kind) =
        runtime.map_or((Memory::Host, HostMemory::Programs), |it| it.memory_at(address));
    let is_registered =
        || lock(&NOT_PAGEABLE).range(..=address).next_back().is_some_and(|(_, end)| address < *end);
    // HIP pins pageable memory for a copy and leaves it so for a while, so the runtime cannot tell.
    (memory, (memory == Memory::Host).then(|| kind == HostMemory::Programs && !is_registered()))
}

impl AskedTransfer {
    /// The direction is taken from where the memory is: `hipMemcpyDefault` does not give one.
    pub fn locate(self) -> AskedCopy {
        let runtime = attached().filter(|runtime| runtime.is_open());
        let (source, reads_pageable) =
            if self.is_fill { (Memory::Unknown, None) } else { locate(runtime, self.source) };
        let (destination, writes_pageable) = locate(runtime, self.destination);
        AskedCopy {
            transfer: Transfer {
                fill: self.is_fill,
                bytes: Some(self.bytes),
                source,
                destination,
                whole_call: true,
            },
            pageable: reads_pageable.max(writes_pageable).filter(|_| !self.is_fill),
        }
    }
}
