//! CUPTI's activity records (`cupti_activity.h`).
//!
//! Each release has appended fields and moved none, so one set of offsets reads
//! `CUpti_ActivityKernel9` to `11`, `Memcpy5` and `6`, `MemcpyPtoP4` and `Memset4`.

use std::ffi::c_void;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::Cuda;
use super::functions::Function;
use crate::log::{Finished, Kernel, Memory, Record, Registers, Transfer, Work};
use crate::system::field;

// `CUpti_ActivityKind`.
const COPY: u32 = 1;
const FILL: u32 = 2;
const KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;
pub const KINDS: [u32; 4] = [KERNEL, COPY, FILL, PEER_COPY];

// `CUpti_ActivityMemoryKind`.
const PAGEABLE: u8 = 1;
const PINNED: u8 = 2;

/// The offsets of the fields that all four kinds have. Start and end are always at 16 and 24.
struct Layout {
    device: usize,
    stream: usize,
    correlation: usize,
    node: usize,
    graph: usize,
}

/// What is read from one buffer. Its records are much alike, so the last answers are kept: each
/// question takes a lock that the program's threads need too.
#[derive(Default)]
pub struct Reading {
    pub records: Vec<Record>,
    recorded: Option<RangeInclusive<u64>>,
    /// How many of its kernels were launched one by one.
    pub launched_kernels: u32,
    /// By the address of a kernel's symbol, which CUPTI keeps for all its records.
    functions: FxHashMap<usize, Function>,
    device: Option<(u32, u32)>,
}

impl Cuda {
    /// Adds to `reading` what an activity says.
    ///
    /// # Safety
    /// `record` is a `CUpti_Activity`.
    pub(super) unsafe fn read_activity(&self, record: *const c_void, reading: &mut Reading) {
        // SAFETY: the caller's promise, and each offset is read only for the kind that has it.
        let (word, wide) =
            unsafe { (|at| field::<u32>(record, at), |at| field::<u64>(record, at)) };
        let transfer = |source, destination| {
            Some(Transfer {
                fill: word(0) == FILL,
                bytes: Some(wide(8)),
                source,
                destination,
                whole_call: false,
            })
        };
        let memory = |at| self.device_of_record(word(at)).map_or(Memory::Unknown, Memory::Device);
        let plain = Layout { device: 32, stream: 40, correlation: 44, node: 64, graph: 72 };
        let (layout, transfer) = match word(0) {
            KERNEL => {
                (Layout { device: 40, stream: 48, correlation: 92, node: 144, graph: 156 }, None)
            }
            COPY => {
                let (source, destination) = ends_of_copy(word(4) as u8);
                (plain, transfer(source, destination))
            }
            FILL => (plain, transfer(Memory::Unknown, Memory::Own)),
            PEER_COPY => (
                Layout { correlation: 60, node: 72, graph: 80, ..plain },
                transfer(memory(44), memory(52)),
            ),
            _ => return,
        };
        let known = reading.device.filter(|(id, _)| *id == word(layout.device)).map(|it| it.1);
        let Some(device) = known.or_else(|| self.device_of_record(word(layout.device))) else {
            let message = format!(
                "CUPTI reported work on its device {}, which CUDA does not list.",
                word(layout.device)
            );
            return self.session.notice("records_dropped", message);
        };
        let correlation = self.calls.widen(word(layout.correlation));
        reading.device = Some((word(layout.device), device));
        if !reading.recorded.as_ref().is_some_and(|calls| calls.contains(&correlation)) {
            let Some(calls) = self.recorded_around(correlation) else { return };
            reading.recorded = Some(calls);
        }
        let is_of_graph = word(layout.graph) != 0;
        // SAFETY: it is a kernel's record.
        let usual = (word(0) == KERNEL).then(|| unsafe { self.usual_function(record, reading) });
        let node = is_of_graph.then(|| (word(layout.graph), wide(layout.node)));
        let (function, node) = self.launched.look_up(correlation, usual, node);
        reading.launched_kernels += u32::from(function.is_some() && !is_of_graph);
        let (id, start, end) = (self.session.new_id(), wide(16), wide(24));
        let [_, source, destination, _] = word(4).to_le_bytes();
        let work = Work {
            id,
            device,
            stream: Some(word(layout.stream)),
            correlation: Some(correlation),
            graph: is_of_graph,
            // SAFETY: only a kernel's record has a function.
            kernel: function.map(|function| unsafe { kernel(record, function) }),
            transfer,
            code_object: function.and_then(|function| function.code_object),
            pageable: (word(0) == COPY).then(|| is_pageable([source, destination])).flatten(),
            node,
            ..Work::default()
        };
        reading.records.push(work.into());
        // A forced flush gives work that has not ended, with no times.
        reading.records.extend((end != 0).then(|| Finished { id, start, end }.into()));
    }

    /// The function that a kernel's symbol stands for.
    ///
    /// # Safety
    /// `record` is a kernel's, whose name is null or a C string.
    unsafe fn usual_function(&self, record: *const c_void, reading: &mut Reading) -> Function {
        // SAFETY: the caller's promise.
        unsafe {
            *reading.functions.entry(field(record, 104)).or_insert_with(|| {
                let symbol = self.session.c_name(field(record, 104));
                let symbol = symbol.unwrap_or_else(|| self.session.name(b"(unnamed kernel)"));
                self.functions.with_symbol(symbol).unwrap_or(Function {
                    symbol,
                    name: symbol,
                    local_bytes: field(record, 84),
                    code_object: None,
                    is_namesake: false,
                })
            })
        }
    }
}

/// # Safety
/// `record` is a kernel's.
unsafe fn kernel(record: *const c_void, function: Function) -> Kernel {
    // SAFETY: the caller's promise.
    unsafe {
        let (blocks, block): ([u32; 3], [u32; 3]) = (field(record, 52), field(record, 64));
        let [static_shared, dynamic_shared]: [u32; 2] = field(record, 76);
        Kernel {
            name: function.name,
            grid: [0, 1, 2].map(|axis| u64::from(blocks[axis]) * u64::from(block[axis])),
            workgroup: block,
            lds_bytes: static_shared.saturating_add(dynamic_shared),
            scratch_bytes: function.local_bytes,
            registers: Registers {
                vector: Some(field::<u16>(record, 6).into()),
                ..Registers::default()
            },
        }
    }
}

/// `None` if neither end of a copy is known to be the host's memory.
fn is_pageable(ends: [u8; 2]) -> Option<bool> {
    ends.iter().any(|end| [PAGEABLE, PINNED].contains(end)).then(|| ends.contains(&PAGEABLE))
}

/// `CUpti_ActivityMemcpyKind`. A CUDA array is in device memory.
fn ends_of_copy(kind: u8) -> (Memory, Memory) {
    match kind {
        1 | 3 => (Memory::Host, Memory::Own),
        2 | 4 => (Memory::Own, Memory::Host),
        5..=8 => (Memory::Own, Memory::Own),
        9 => (Memory::Host, Memory::Host),
        _ => (Memory::Unknown, Memory::Unknown),
    }
}
