//! Performance counters, which read as [`planted_count`] says.

use std::collections::BTreeMap;
use std::ops::Range;

use super::RegisterInstance;
use crate::contract::{GpuSettings, planted_count};

/// Each block has a page of 64 registers here for its values, and one in `SELECTS` for its events.
const VALUES: Range<u32> = 0xd000..0xd800;
const SELECTS: Range<u32> = 0xd800..0xe000;
const CP_PERFMON_CNTL: u32 = 0xd808;
/// Among the selects: `SQ_PERFCOUNTER_CTRL` and its neighbours.
const SQ_CONTROLS: Range<u32> = 0xd9e0..0xda00;

#[derive(Default)]
pub struct Counters {
    /// By page and index.
    blocks: BTreeMap<(u32, u32), Block>,
    is_new_buffer: bool,
    is_counting: bool,
    workgroups: u64,
}

/// Blocks lay their registers out in many ways, but are read in the order that they were set.
#[derive(Default)]
struct Block {
    events: Vec<u32>,
    value_registers: Vec<u32>,
}

fn key(offset: u32, place: RegisterInstance) -> (u32, u32) {
    (offset / 64, place.index.unwrap_or(0))
}

impl Counters {
    pub fn begin_buffer(&mut self) {
        self.is_new_buffer = true;
    }

    pub fn write(&mut self, register: u32, value: u32, place: RegisterInstance) {
        const RESET: u32 = 0;
        const START: u32 = 1;
        if register == CP_PERFMON_CNTL {
            self.is_counting = value & 15 == START;
            if value & 15 == RESET {
                self.workgroups = 0;
            }
        } else if SELECTS.contains(&register) && !SQ_CONTROLS.contains(&register) {
            if std::mem::take(&mut self.is_new_buffer) {
                self.blocks.clear();
            }
            let block = self.blocks.entry(key(register - SELECTS.start, place)).or_default();
            block.events.push(value & 0x3ff);
        }
    }

    pub fn kernel_ran(&mut self, workgroups: u64) {
        self.workgroups += if self.is_counting { workgroups } else { 0 };
    }

    /// The register of a value's upper half follows that of its lower half.
    pub fn read(
        &mut self,
        register: u32,
        is_upper: bool,
        place: RegisterInstance,
        gpu: &GpuSettings,
    ) -> u32 {
        let lower = register.wrapping_sub(is_upper.into());
        let block = VALUES.contains(&lower).then(|| key(lower - VALUES.start, place));
        let Some(Block { events, value_registers }) = block.and_then(|it| self.blocks.get_mut(&it))
        else {
            return 0;
        };
        if !value_registers.contains(&lower) {
            value_registers.push(lower);
        }
        let event = value_registers.iter().zip(events).find(|(known, _)| **known == lower);
        let channel = 16 * place.die + place.index.unwrap_or(0);
        let count = event.map_or(0, |(_, event)| {
            planted_count(gpu.render_minor, *event, channel, self.workgroups)
        });
        (count >> if is_upper { 32 } else { 0 }) as u32
    }
}
