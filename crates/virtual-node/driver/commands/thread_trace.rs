//! The thread trace of each shader engine. It is a stream that a test has left in the node's
//! folder, or else on gfx9 one that is made from what the GPU was told.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::RegisterInstance;
use super::gfx9_stream::{Stream, USERDATA};
use crate::contract::{GpuSettings, stream_file};
use crate::files::node_folder;
use crate::memory::Memory;

// The `SQ_THREAD_TRACE_*` registers of gfx9, gfx10 and gfx11.
const BASE: [u32; 3] = [0xc330, 0x2340, 0xd9e8];
const SIZE: [u32; 3] = [0xc331, 0x2341, 0xd9e9];
const WRITE_POINTER: [u32; 3] = [0xc339, 0x2344, 0xd9ef];
const GFX9_MASK: u32 = 0xc332;
const GFX9_UPPER_BASE: u32 = 0xc337;
const PAGE_SHIFT: u32 = 12;
/// The unit of the write pointer.
const BLOCK_BYTES: usize = 32;
/// On the GPUs with several dies.
const ENGINES_PER_DIE: u32 = 4;

#[derive(Default)]
pub struct ThreadTrace {
    /// The buffers of the shader engines that are tracing.
    engines: BTreeMap<u32, Buffer>,
    compute_unit: u32,
    stream: Stream,
}

/// A trace buffer. Its address and size are in pages.
#[derive(Default)]
struct Buffer {
    base: u32,
    upper_base: u32,
    size: u32,
}

fn engine(place: RegisterInstance) -> Option<u32> {
    Some(place.die * ENGINES_PER_DIE + place.engine?)
}

impl ThreadTrace {
    pub fn write(&mut self, register: u32, value: u32, place: RegisterInstance) {
        match (register, engine(place)) {
            (GFX9_MASK, _) => (self.compute_unit, self.stream) = (value & 0x1f, Stream::default()),
            (USERDATA, _) => self.stream.user_data(value),
            (GFX9_UPPER_BASE, Some(engine)) => self.buffer(engine).upper_base = value,
            (_, Some(engine)) if BASE.contains(&register) => self.buffer(engine).base = value,
            (_, Some(engine)) if register == SIZE[0] => self.buffer(engine).size = value,
            (_, Some(engine)) if SIZE.contains(&register) => {
                let buffer = self.buffer(engine);
                (buffer.size, buffer.upper_base) = (value >> 8, value & 15);
            }
            _ => {}
        }
    }

    fn buffer(&mut self, engine: u32) -> &mut Buffer {
        self.engines.entry(engine).or_default()
    }

    /// # Safety
    /// The descriptor is that of a loaded kernel.
    pub unsafe fn kernel_ran(&mut self, descriptor_address: u64, workgroups: u64) {
        if !self.engines.is_empty() {
            // SAFETY: promised by the caller.
            unsafe { self.stream.kernel(descriptor_address, workgroups, self.compute_unit) };
        }
    }

    /// Reading an engine's write pointer ends its trace, and fills its buffer.
    pub fn read(
        &mut self,
        register: u32,
        place: RegisterInstance,
        gpu: &GpuSettings,
        memory: &Memory,
    ) -> Option<u32> {
        let generation = WRITE_POINTER.iter().position(|known| *known == register)?;
        let engine = engine(place)?;
        let Buffer { base, upper_base, size } = self.engines.remove(&engine)?;
        let address = (u64::from(upper_base) << 32 | u64::from(base)) << PAGE_SHIFT;
        assert!(
            memory.vram_at(address).is_some(),
            "the trace buffer at {address:#x} is not in VRAM"
        );

        let folder = Path::new(OsStr::from_bytes(node_folder()?));
        let mut bytes = fs::read(folder.join(stream_file(gpu.gpu_id, engine)))
            .unwrap_or_else(|_| if generation == 0 { self.stream.bytes() } else { Vec::new() });
        let length = bytes.len().next_multiple_of(BLOCK_BYTES).min((size as usize) << PAGE_SHIFT);
        bytes.resize(length, 0);
        // SAFETY: the registers were given a buffer of at least this size.
        unsafe { memory.host_pointer::<u8>(address).copy_from(bytes.as_ptr(), length) };
        // gfx11 gives an address, and the others a size.
        let start = if generation == 2 { address as usize } else { 0 };
        Some(((start + length) / BLOCK_BYTES) as u32 & 0x1fff_ffff)
    }
}
