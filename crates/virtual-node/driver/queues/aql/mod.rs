//! A compute queue. It runs one packet at a time, and a kernel only takes up time.

mod meeting;
mod packet;
mod runtime_copy;
mod runtime_queue;

use self::meeting::Meeting;
use self::packet::{Barrier, Kernel, Packet, Work};
use self::runtime_queue::RuntimeQueue;
use super::signal::Signal;
use super::{Queue, Ring, Step};
use crate::clock;
use crate::contract::Dispatch;
use crate::events::MemoryFault;
use crate::gpu::{Fate, Gpu};
use crate::process::Process;
use crate::symbols::kernel_name;

pub struct AqlQueue {
    process: &'static Process,
    gpu: &'static Gpu,
    id: u32,
    ring: Ring,
    runtime_queue: RuntimeQueue,
    running: Option<Running>,
}

struct Running {
    start_ns: u64,
    end: End,
    completion: Option<&'static Signal>,
}

enum End {
    At { ns: u64 },
    WhenOpen(Barrier),
    WithOthers(Meeting, Dispatch),
    Never,
}

impl AqlQueue {
    /// # Safety
    /// The ring and the address are those of an AQL queue that outlives the result.
    pub unsafe fn new(
        process: &'static Process,
        gpu: &'static Gpu,
        id: u32,
        ring: Ring,
        context_save_address: u64,
    ) -> Self {
        // SAFETY: promised by the caller.
        let runtime_queue =
            unsafe { RuntimeQueue::new(ring.read_index_address(), context_save_address) };
        Self { process, gpu, id, ring, runtime_queue, running: None }
    }

    fn start(&self, packet: Packet) -> Running {
        let start_ns = clock::now_ns();
        let end = match packet.work {
            Work::Kernel(kernel) => self.start_kernel(&kernel, start_ns),
            Work::Pm4 { address, words } => {
                let (memory, settings) = (&self.process.memory, &self.gpu.settings);
                // SAFETY: the packet names a buffer of commands, and those name their buffers.
                unsafe {
                    let words = std::slice::from_raw_parts(memory.host_pointer(address), words);
                    self.gpu.commands.lock().unwrap().run(words, settings, memory);
                }
                End::At { ns: start_ns }
            }
            Work::Barrier(barrier) => End::WhenOpen(barrier),
        };
        Running { start_ns, end, completion: packet.completion }
    }

    fn start_kernel(&self, kernel: &Kernel, start_ns: u64) -> End {
        // Code objects are loaded into VRAM. ROCr keeps its own copy and fill kernels in host
        // memory and runs them on private queues, out of a tracer's sight, so they do not count.
        let Some(code) = self.process.memory.vram_at(kernel.descriptor_address) else {
            // SAFETY: no other kernel lies outside VRAM.
            unsafe { runtime_copy::run(kernel, &self.process.memory) };
            return End::At { ns: start_ns };
        };
        // SAFETY: a kernel's code object stays loaded while it runs.
        let name = unsafe { kernel_name(kernel.descriptor_address, code.gpu_address) };
        let dispatch = Dispatch {
            pid: self.process.pid,
            gpu_id: self.gpu.settings.gpu_id,
            queue_id: self.id,
            grid: kernel.grid,
            workgroup: kernel.workgroup,
            start_ns,
            end_ns: None,
            name: name.unwrap_or_default().into(),
        };
        if Meeting::is_held_by(&dispatch.name) {
            // SAFETY: the name says that the kernel is RCCL's.
            let meeting = unsafe { Meeting::join(self.process, kernel, start_ns) };
            return End::WithOthers(meeting, dispatch);
        }
        self.run_alone(kernel, dispatch).map_or(End::Never, |ns| End::At { ns })
    }

    /// Gives the time at which the kernel will end, if it will.
    fn run_alone(&self, kernel: &Kernel, dispatch: Dispatch) -> Option<u64> {
        let Self { process, gpu, .. } = self;
        let Dispatch { gpu_id, start_ns, .. } = dispatch;
        let fate = gpu.start_kernel();
        let end_ns = if let Fate::FinishesAfter { ns } = fate { Some(start_ns + ns) } else { None };
        // SAFETY: the descriptor is in a loaded code object.
        unsafe {
            gpu.commands.lock().unwrap().kernel_ran(kernel.descriptor_address, kernel.workgroups());
        }
        // Before any fault is reported, since that ends the process.
        process.append_to_ledger(&Dispatch { end_ns, ..dispatch });
        match fate {
            Fate::FinishesAfter { .. } | Fate::Hangs => {}
            Fate::IllegalInstruction => {
                self.runtime_queue.report_illegal_instruction(&process.events);
            }
            Fate::MemoryFault { address } => {
                gpu.evict();
                process.events.report_memory_fault(MemoryFault { gpu_id, address });
            }
        }
        end_ns
    }

    fn complete(&self, running: &Running, end_ns: u64) {
        let Some(signal) = running.completion else { return };
        if self.runtime_queue.wants_times() {
            signal.set_times(self.gpu.ticks_at(running.start_ns), self.gpu.ticks_at(end_ns));
        }
        signal.add(-1, &self.process.events);
    }
}

impl Queue for AqlQueue {
    fn step(&mut self) -> Step {
        if self.gpu.is_evicted() {
            return Step::Idle;
        }
        let Some(running) = &mut self.running else {
            // SAFETY: the ring is an AQL queue's, and HSA has signals outlive their packets.
            let Some(packet) = (unsafe { Packet::take_from(&self.ring) }) else {
                return Step::Idle;
            };
            self.running = Some(self.start(packet));
            return Step::Worked;
        };
        // A kernel's times are exact, however late this thread gets to look at it.
        let end_ns = match &mut running.end {
            &mut End::At { ns } if ns > clock::now_ns() => return Step::BusyUntil { ns },
            &mut End::At { ns } => ns,
            End::WhenOpen(barrier) if barrier.is_open() => clock::now_ns(),
            End::WithOthers(meeting, dispatch) => match meeting.end_ns() {
                Some(ns) if ns <= clock::now_ns() => {
                    dispatch.end_ns = Some(ns);
                    self.process.append_to_ledger(dispatch);
                    ns
                }
                end => return end.map_or(Step::Idle, |ns| Step::BusyUntil { ns }),
            },
            End::WhenOpen(_) | End::Never => return Step::Idle,
        };
        if let Some(finished) = self.running.take() {
            self.complete(&finished, end_ns);
        }
        Step::Worked
    }
}
