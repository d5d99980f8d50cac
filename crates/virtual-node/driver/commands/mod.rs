//! A GPU's command processor, as far as counters and thread traces need it.
//!
//! It carries out the PM4 commands that write and read registers. Opcodes and layouts are those of
//! `soc15d.h` in Linux's amdgpu driver, and addresses those of its `gc_*_offset.h`, in words.

mod counters;
mod gfx9_stream;
mod thread_trace;

use crate::contract::GpuSettings;
use crate::memory::Memory;

const PRED_EXEC: u32 = 0x23;
const COPY_DATA: u32 = 0x40;
const SET_UCONFIG_REG: u32 = 0x79;
const UCONFIG_START: u32 = 0xc000;
const GRBM_GFX_INDEX: u32 = 0xc200;
// The sources and destinations of `COPY_DATA`.
const REGISTER: u32 = 0;
const PERFORMANCE_REGISTER: u32 = 4;
const IMMEDIATE: u32 = 5;

#[derive(Default)]
pub struct CommandProcessor {
    place: RegisterInstance,
    counters: counters::Counters,
    thread_trace: thread_trace::ThreadTrace,
}

/// Which instance of a register is selected. `None` means all instances.
#[derive(Clone, Copy, Default)]
struct RegisterInstance {
    die: u32,
    engine: Option<u32>,
    index: Option<u32>,
}

impl CommandProcessor {
    /// # Safety
    /// The addresses in the commands are those of buffers.
    pub unsafe fn run(&mut self, mut words: &[u32], gpu: &GpuSettings, memory: &Memory) {
        self.counters.begin_buffer();
        while let [header, rest @ ..] = words
            && header >> 30 == 3
            && let Some((body, rest)) = rest.split_at_checked((header >> 16 & 0x3fff) as usize + 1)
        {
            words = rest;
            match (header >> 8 & 0xff, body) {
                (PRED_EXEC, &[dies]) => self.place.die = (dies >> 24).trailing_zeros(),
                (SET_UCONFIG_REG, &[offset, value]) => self.write(UCONFIG_START + offset, value),
                (COPY_DATA, &[control, from, _, low, high]) => {
                    match (control & 15, control >> 8 & 15) {
                        (IMMEDIATE, REGISTER | PERFORMANCE_REGISTER) => self.write(low, from),
                        (REGISTER | PERFORMANCE_REGISTER, _) => {
                            let to = u64::from(high) << 32 | u64::from(low);
                            let traced = self.thread_trace.read(from, self.place, gpu, memory);
                            let counted = || self.counters.read(from, to & 4 != 0, self.place, gpu);
                            // SAFETY: promised by the caller.
                            unsafe {
                                memory.host_pointer::<u32>(to).write(traced.unwrap_or_else(counted))
                            };
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        self.place.die = 0;
    }

    fn write(&mut self, register: u32, value: u32) {
        if register == GRBM_GFX_INDEX {
            let field = |shift: u32, for_all: u32| {
                (value >> for_all & 1 == 0).then_some(value >> shift & 0xff)
            };
            (self.place.index, self.place.engine) = (field(0, 30), field(16, 31));
        }
        self.counters.write(register, value, self.place);
        self.thread_trace.write(register, value, self.place);
    }

    /// Counts and traces a kernel from any queue, as hardware does.
    ///
    /// # Safety
    /// The descriptor is that of a loaded kernel.
    pub unsafe fn kernel_ran(&mut self, descriptor_address: u64, workgroups: u64) {
        self.counters.kernel_ran(workgroups);
        // SAFETY: promised by the caller.
        unsafe { self.thread_trace.kernel_ran(descriptor_address, workgroups) };
    }
}
