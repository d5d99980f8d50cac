//! What CUPTI's activity records say, as records of the log.

use std::ffi::c_void;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use wavetap_gpu_sys::cupti::activity::{
    self, COPY, FILL, KERNEL, Lane, PAGEABLE, PEER_COPY, PINNED,
};

use super::Cuda;
use super::functions::Function;
use crate::log::{Finished, Kernel, Memory, Record, Registers, Transfer, Work};

pub const KINDS: [u32; 4] = [KERNEL, COPY, FILL, PEER_COPY];

/// The fields that all four kinds have.
struct Common {
    lane: Lane,
    times: [u64; 2],
    correlation: u32,
    graph: u32,
    node: u64,
}

/// The state for reading one buffer. Its records are similar, so the last lookups are cached: each
/// lookup takes a lock that the program's threads need too.
#[derive(Default)]
pub struct Reading {
    pub records: Vec<Record>,
    recorded: Option<RangeInclusive<u64>>,
    /// How many of the buffer's kernels were launched outside graphs.
    pub launched_kernels: u32,
    /// By the address of a kernel's symbol, which CUPTI keeps for all its records.
    functions: FxHashMap<usize, Function>,
    device: Option<(u32, u32)>,
}

impl Cuda {
    /// Adds to `reading` what an activity says.
    ///
    /// # Safety
    /// `record` is a `CUpti_Activity`, which CUPTI aligns to 8 bytes.
    pub(super) unsafe fn read_activity(&self, record: *const c_void, reading: &mut Reading) {
        // SAFETY: the caller's promise, and each structure is read only for the kind that has it.
        unsafe {
            let kind: u32 = *record.cast();
            if kind == KERNEL {
                let kernel @ &activity::Kernel { lane, times, correlation, graph, node, .. } =
                    &*record.cast();
                let common = Common { lane, times, correlation, graph, node };
                return self.read_work(common, Some(kernel), Work::default(), reading);
            } else if !KINDS.contains(&kind) {
                return;
            }
            let &activity::Transfer { direction, memories, bytes, times, lane, .. } =
                &*record.cast();
            let (common, (source, destination)) = if kind == PEER_COPY {
                let copy @ &activity::PeerCopy { correlation, graph, node, .. } = &*record.cast();
                let memory = |id| self.device_of_record(id).map_or(Memory::Unknown, Memory::Device);
                let ends = (memory(copy.source_device), memory(copy.destination_device));
                (Common { lane, times, correlation, graph, node }, ends)
            } else {
                let &activity::LocalTransfer { correlation, graph, node, .. } = &*record.cast();
                let ends = if kind == FILL {
                    (Memory::Unknown, Memory::Own)
                } else {
                    ends_of_copy(direction)
                };
                (Common { lane, times, correlation, graph, node }, ends)
            };
            let (fill, bytes) = (kind == FILL, Some(bytes));
            let work = Work {
                transfer: Some(Transfer { fill, bytes, source, destination, whole_call: false }),
                pageable: is_pageable(memories).filter(|_| kind == COPY),
                ..Work::default()
            };
            self.read_work(common, None, work, reading);
        }
    }

    /// Completes `work` and adds it, if it was launched while recording was on.
    ///
    /// # Safety
    /// A kernel's symbol is null or a C string.
    unsafe fn read_work(
        &self,
        common: Common,
        kernel: Option<&activity::Kernel>,
        work: Work,
        reading: &mut Reading,
    ) {
        let Common { lane, times: [start, end], correlation, graph, node } = common;
        let known = reading.device.filter(|(id, _)| *id == lane.device).map(|it| it.1);
        let Some(device) = known.or_else(|| self.device_of_record(lane.device)) else {
            let message = format!(
                "CUPTI reported work on its device {}, which CUDA does not list.",
                lane.device
            );
            return self.session.notice("records_dropped", message);
        };
        let correlation = self.calls.widen(correlation);
        reading.device = Some((lane.device, device));
        if !reading.recorded.as_ref().is_some_and(|calls| calls.contains(&correlation)) {
            let Some(calls) = self.recorded_around(correlation) else { return };
            reading.recorded = Some(calls);
        }
        // SAFETY: the caller's promise.
        let usual = kernel.map(|kernel| unsafe { self.usual_function(kernel, reading) });
        let (function, node) =
            self.launched.look_up(correlation, usual, (graph != 0).then_some((graph, node)));
        reading.launched_kernels += u32::from(kernel.is_some() && graph == 0);
        let id = self.session.new_id();
        let work = Work {
            id,
            device,
            stream: Some(lane.stream),
            correlation: Some(correlation),
            graph: graph != 0,
            kernel: kernel.zip(function).map(|(kernel, function)| describe(kernel, function)),
            code_object: function.and_then(|function| function.code_object),
            node,
            ..work
        };
        reading.records.push(work.into());
        // A forced flush gives work that has not ended, with no times.
        reading.records.extend((end != 0).then(|| Finished { id, start, end }.into()));
    }

    /// The function that a kernel's symbol stands for.
    ///
    /// # Safety
    /// That symbol is null or a C string.
    unsafe fn usual_function(&self, kernel: &activity::Kernel, reading: &mut Reading) -> Function {
        *reading.functions.entry(kernel.symbol.addr()).or_insert_with(|| {
            // SAFETY: the caller's promise.
            let symbol = unsafe { self.session.c_name(kernel.symbol) };
            let symbol = symbol.unwrap_or_else(|| self.session.name(b"(unnamed kernel)"));
            self.functions.with_symbol(symbol).unwrap_or(Function {
                symbol,
                name: symbol,
                local_bytes: kernel.local_bytes,
                code_object: None,
                is_namesake: false,
            })
        })
    }
}

fn describe(kernel: &activity::Kernel, function: Function) -> Kernel {
    Kernel {
        name: function.name,
        grid: [0, 1, 2].map(|axis| u64::from(kernel.blocks[axis]) * u64::from(kernel.block[axis])),
        workgroup: kernel.block,
        lds_bytes: kernel.static_shared_bytes.saturating_add(kernel.dynamic_shared_bytes),
        scratch_bytes: function.local_bytes,
        registers: Registers { vector: Some(kernel.registers.into()), ..Registers::default() },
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
