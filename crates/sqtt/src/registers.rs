//! The register writes in a stream that say where code is.

use std::collections::BTreeMap;

use crate::{Load, bits};

/// `SQ_THREAD_TRACE_USERDATA_2`, to which profilers write their markers.
pub(crate) const USERDATA_2: u16 = 0xc342;

/// `COMPUTE_PGM_LO` and `_HI`, counted from the first compute register.
pub(crate) const PROGRAM_LOW: u16 = 0x0c;
pub(crate) const PROGRAM_HIGH: u16 = 0x0d;

/// `\0ROC`, which starts the protocol of AMD's trace_decoder_instrument.h.
pub(crate) const ROCM_MARKERS: u32 = 0x434f_5200;

/// No real process loads more code objects. The limit keeps a damaged stream from slowing the
/// decoder.
const MAX_LOADS: usize = 1 << 14;

/// GPU addresses have 48 bits.
pub(crate) const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// One of the eight pipes of the command processor, each with its own registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pipe(pub u8);

impl Pipe {
    pub fn new(micro_engine: u64, pipe: u64) -> Self {
        Self((4 * (micro_engine & 1) + (pipe & 3)) as u8)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Write {
    pub pipe: Pipe,
    pub register: u16,
    pub value: u32,
}

#[derive(Default)]
pub(crate) struct Registers {
    pipes: [PipeState; 8],
    has_rocm_markers: bool,
    /// The field of a code object marker that the next write holds.
    awaited: Option<usize>,
    /// The code objects that are loaded now.
    loaded: BTreeMap<u64, (u64, Load)>,
    /// Every code object that has been loaded so far.
    pub loads: BTreeMap<u64, Load>,
}

#[derive(Default)]
struct PipeState {
    program: [u32; 2],
    /// The marker's fields, indexed by `rocprof_trace_decoder_codeobj_marker_type_t`.
    marker: [u32; 16],
}

impl Registers {
    pub fn write_compute(&mut self, Write { pipe, register, value }: Write) {
        if let PROGRAM_LOW | PROGRAM_HIGH = register {
            self.pipes[usize::from(pipe.0)].program[usize::from(register - PROGRAM_LOW)] = value;
        }
    }

    /// Where the waves of `pipe` begin.
    pub fn entry(&self, pipe: Pipe) -> Option<u64> {
        let [low, high] = self.pipes[usize::from(pipe.0)].program;
        Some((join(low, high) << 8) & ADDRESS_MASK).filter(|address| *address != 0)
    }

    /// The id of the code object that is loaded at `address`, and where that starts.
    pub fn loaded_at(&self, address: u64) -> Option<(u64, u64)> {
        let (_, (id, load)) = self.loaded.range(..=address).next_back()?;
        load.contains(address).then_some((*id, load.address))
    }

    pub fn write_other(&mut self, Write { pipe, register, value }: Write) {
        if register != USERDATA_2 {
            return;
        }
        if let Some(field) = self.awaited.take() {
            self.pipes[usize::from(pipe.0)].marker[field] = value;
            if field == 0 {
                self.commit(pipe);
            }
        } else if value == ROCM_MARKERS {
            self.has_rocm_markers = true;
        } else if self.has_rocm_markers && value & !0xf00 == 4 {
            self.awaited = Some(bits(value.into(), 8, 11) as usize);
        }
    }

    fn commit(&mut self, pipe: Pipe) {
        let [tail, size_low, address_low, address_high, size_high, id_low, id_high, ..] =
            self.pipes[usize::from(pipe.0)].marker;
        let id = if tail >> 2 == 0 { join(id_low, id_high) } else { u64::from(tail >> 2) };
        if tail & 1 == 1 {
            let address = self.loads.get(&id).map(|load| load.address);
            if let Some(address) =
                address.filter(|at| self.loaded.get(at).is_some_and(|it| it.0 == id))
            {
                self.loaded.remove(&address);
            }
        } else if self.loads.len().max(self.loaded.len()) < MAX_LOADS {
            let (address, size) = (join(address_low, address_high), join(size_low, size_high));
            self.loaded.insert(address, (id, Load { address, size }));
            self.loads.insert(id, Load { address, size });
        }
    }
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
