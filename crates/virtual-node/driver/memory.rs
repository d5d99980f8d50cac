//! The buffers that the runtime has allocated. All of them, VRAM too, are host memory.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::system::{Errno, mprotect};

#[derive(Default)]
pub struct Memory(Mutex<Buffers>);

#[derive(Default)]
struct Buffers {
    by_handle: BTreeMap<u64, Buffer>,
    handles_by_address: BTreeMap<u64, u64>,
    last_handle: u64,
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub gpu_address: u64,
    pub bytes: u64,
    pub place: MemoryLocation,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MemoryLocation {
    Vram {
        gpu_id: u32,
    },
    Host,
    /// The program's own pages, which the GPU may know by another address.
    Pinned {
        cpu_address: u64,
    },
}

impl Memory {
    /// Gives the buffer's handle.
    pub fn allocate(&self, buffer: Buffer) -> u64 {
        let mut buffers = self.0.lock().unwrap();
        buffers.last_handle += 1;
        let handle = buffers.last_handle;
        buffers.by_handle.insert(handle, buffer);
        buffers.handles_by_address.insert(buffer.gpu_address, handle);
        handle
    }

    pub fn free(&self, handle: u64) -> Result<(), Errno> {
        let mut buffers = self.0.lock().unwrap();
        let address = buffers.by_handle.remove(&handle).ok_or(Errno::INVALID)?.gpu_address;
        if buffers.handles_by_address.get(&address) == Some(&handle) {
            buffers.handles_by_address.remove(&address);
        }
        Ok(())
    }

    /// The runtime forbids the CPU to touch some VRAM, but here the CPU does the GPU's copying.
    pub fn map_to_gpu(&self, handle: u64) -> Result<(), Errno> {
        const READ_AND_WRITE: i32 = 3;
        let buffer = *self.0.lock().unwrap().by_handle.get(&handle).ok_or(Errno::INVALID)?;
        if matches!(buffer.place, MemoryLocation::Vram { .. }) {
            // SAFETY: the runtime reserved this range for the buffer, and access is only widened.
            unsafe { mprotect(buffer.gpu_address as _, buffer.bytes as usize, READ_AND_WRITE) };
        }
        Ok(())
    }

    pub fn vram_in_use(&self, gpu_id: u32) -> u64 {
        let buffers = self.0.lock().unwrap();
        let on_gpu =
            buffers.by_handle.values().filter(|it| it.place == MemoryLocation::Vram { gpu_id });
        on_gpu.map(|buffer| buffer.bytes).sum()
    }

    /// The buffer around an address, if that is in VRAM.
    pub fn vram_at(&self, gpu_address: u64) -> Option<Buffer> {
        self.buffer_at(gpu_address)
            .filter(|buffer| matches!(buffer.place, MemoryLocation::Vram { .. }))
    }

    /// Translates a GPU address to a host pointer.
    pub fn host_pointer<T>(&self, gpu_address: u64) -> *mut T {
        match self.buffer_at(gpu_address) {
            Some(Buffer {
                gpu_address: start,
                place: MemoryLocation::Pinned { cpu_address },
                ..
            }) => (cpu_address + (gpu_address - start)) as _,
            _ => gpu_address as _,
        }
    }

    fn buffer_at(&self, gpu_address: u64) -> Option<Buffer> {
        let buffers = self.0.lock().unwrap();
        let (start, handle) = buffers.handles_by_address.range(..=gpu_address).next_back()?;
        Some(buffers.by_handle[handle]).filter(|buffer| gpu_address - start < buffer.bytes)
    }
}
