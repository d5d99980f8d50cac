//! Copies that run on a DMA engine, and so bypass the program's queues.

use super::hsa::{self, AgentHandle, CopyOperation, SUCCESS, Signal, Status};
use super::origin::Origin;
use super::signals::{Engine, Timed};
use super::table::{Slot, Table};
use super::{Runtime, runtime};
use crate::lifecycle;
use crate::log::{Memory, Transfer, Withdrawn, Work};

pub fn install(table: &Table, runtime: &Runtime) {
    (runtime.hsa.async_copy_profiling)(true);
    table.replace(Slot::AsyncCopyProfiling, keep_profiling as hsa::AsyncCopyProfiling);
    table.replace(Slot::AsyncCopy, copy as hsa::AsyncCopy);
    table.replace(Slot::AsyncCopyOnEngine, copy_on_engine as hsa::AsyncCopyOnEngine);
    table.replace(Slot::AsyncCopyRect, copy_rectangle as hsa::AsyncCopyRect);
    table.replace(Slot::AsyncBatchCopy, copy_batch as hsa::AsyncBatchCopy);
}

/// What the program asks the runtime to copy.
struct Request {
    /// The runtime uses the source's engine if that is a GPU, and else the destination's.
    agents: [AgentHandle; 2],
    addresses: [usize; 2],
    bytes: u64,
    completion: Signal,
}

/// A recorded copy that is about to be submitted.
struct Prepared {
    work: u64,
    /// The completion signal to submit the copy with.
    signal: Signal,
}

impl Request {
    /// Records the copy, and calls `submit` with the completion signal to use.
    fn record(self, submit: impl FnOnce(Signal) -> Status) -> Status {
        let prepared = self.prepare();
        let status = submit(prepared.as_ref().map_or(self.completion, |it| it.signal));
        prepared.into_iter().for_each(|it| it.conclude(status));
        status
    }

    fn prepare(&self) -> Option<Prepared> {
        let runtime = runtime();
        runtime.session.guard(|| {
            let Some((work, timed)) = self.describe(runtime) else {
                runtime.signal_is_used_untimed(self.completion);
                return None;
            };
            lifecycle::expect_work_at_exit();
            runtime.session.log(work).then_some(())?;
            Some(Prepared {
                work: timed.work,
                signal: runtime.time_with_signal_of_program(timed, self.completion),
            })
        })?
    }

    fn describe(&self, runtime: &'static Runtime) -> Option<(Work, Timed)> {
        // An empty copy never completes its signal, and the runtime refuses a copy without a
        // signal.
        (self.bytes != 0 && self.completion != Signal::default()).then_some(())?;
        let agent = self.agents.iter().find_map(|agent| runtime.gpu(*agent))?;
        let origin = Origin::of_work_on(runtime.session, agent.device.id)?;
        let memory = |end: usize| match runtime.memory_at(self.addresses[end]) {
            (Memory::Unknown, _) => runtime.memory_of(self.agents[end]),
            (memory, _) => memory,
        };
        let seen = Transfer {
            bytes: Some(self.bytes),
            source: memory(0),
            destination: memory(1),
            ..Transfer::default()
        };
        let work = origin.as_transfer(origin.work(runtime.session, agent.device.id, None), seen);
        let timed = Timed { work: work.id, launched: origin.time, agent, engine: Engine::Copy };
        Some((work, timed))
    }

    /// Describes an operation of a batch as one copy, from its first source to its first
    /// destination.
    ///
    /// # Safety
    /// Its lists have as many entries as it says.
    unsafe fn of_operation(operation: &CopyOperation) -> Option<Self> {
        let CopyOperation { kind, entries, source, destination, destination_agent, bytes, .. } =
            *operation;
        (operation.version == CopyOperation::VERSION && kind <= CopyOperation::SWAP)
            .then_some(())?;
        let (entries, is_broadcast) = (usize::from(entries), kind == CopyOperation::BROADCAST);
        let list = |address: usize| {
            let start = Some(address as *const usize).filter(|it| !it.is_null())?;
            // SAFETY: the caller's promise.
            Some(unsafe { std::slice::from_raw_parts(start, entries) })
        };
        let first = |value: usize| if entries == 0 { Some(value) } else { Some(list(value)?[0]) };
        let (source, bytes) = match entries {
            0 => (source, bytes),
            _ if is_broadcast => (source, bytes.saturating_mul(entries)),
            _ => (
                first(source)?,
                list(bytes)?.iter().fold(0, |sum: usize, it| sum.saturating_add(*it)),
            ),
        };
        Some(Self {
            agents: [
                operation.source_agent,
                AgentHandle(first(destination_agent as usize)? as u64),
            ],
            addresses: [source, first(destination)?],
            bytes: (bytes as u64).saturating_mul(if kind == CopyOperation::SWAP { 2 } else { 1 }),
            completion: operation.completion,
        })
    }
}

impl Prepared {
    fn conclude(self, status: Status) {
        let runtime = runtime();
        if status != SUCCESS {
            runtime.session.guard(|| {
                runtime.borrowed.give_back(self.signal, self.work);
                runtime.relay.give_back(self.signal);
                runtime.session.log(Withdrawn { id: self.work });
            });
        }
    }
}

#[allow(clippy::too_many_arguments, reason = "those of the HSA function")]
unsafe extern "C" fn copy(
    to: usize,
    to_agent: AgentHandle,
    from: usize,
    from_agent: AgentHandle,
    bytes: u64,
    waits: u32,
    wait_list: usize,
    completion: Signal,
) -> Status {
    let request =
        Request { agents: [from_agent, to_agent], addresses: [from, to], bytes, completion };
    // SAFETY: the program's arguments, with a signal that stands in for its own.
    request.record(|signal| unsafe {
        (runtime().hsa.async_copy)(to, to_agent, from, from_agent, bytes, waits, wait_list, signal)
    })
}

#[allow(clippy::too_many_arguments, reason = "those of the HSA function")]
unsafe extern "C" fn copy_on_engine(
    to: usize,
    to_agent: AgentHandle,
    from: usize,
    from_agent: AgentHandle,
    bytes: u64,
    waits: u32,
    wait_list: usize,
    completion: Signal,
    engine: u32,
    force: bool,
) -> Status {
    let Some(original) = runtime().hsa.async_copy_on_engine else { return hsa::ERROR };
    let request =
        Request { agents: [from_agent, to_agent], addresses: [from, to], bytes, completion };
    // SAFETY: as in `copy`.
    request.record(|signal| unsafe {
        original(to, to_agent, from, from_agent, bytes, waits, wait_list, signal, engine, force)
    })
}

#[allow(clippy::too_many_arguments, reason = "those of the HSA function")]
unsafe extern "C" fn copy_rectangle(
    to: *const usize,
    to_offset: usize,
    from: *const usize,
    from_offset: usize,
    extent: *const [u32; 3],
    agent: AgentHandle,
    direction: u32,
    waits: u32,
    wait_list: usize,
    completion: Signal,
) -> Status {
    // SAFETY: as in `copy`. A pitched pointer starts with its address, and the width is in bytes.
    unsafe {
        let addresses = [from, to].map(|pitched| pitched.as_ref().copied().unwrap_or(0));
        let bytes = extent.as_ref().map_or(0, |sides| {
            sides.iter().fold(1, |bytes: u64, side| bytes.saturating_mul((*side).into()))
        });
        Request { agents: [agent; 2], addresses, bytes, completion }.record(|signal| {
            let original = runtime().hsa.async_copy_rect;
            original(
                to,
                to_offset,
                from,
                from_offset,
                extent,
                agent,
                direction,
                waits,
                wait_list,
                signal,
            )
        })
    }
}

unsafe extern "C" fn copy_batch(
    operations: *const CopyOperation,
    count: u32,
    waits: u32,
    wait_list: usize,
) -> Status {
    let runtime = runtime();
    let Some(original) = runtime.hsa.async_batch_copy else { return hsa::ERROR };
    // SAFETY: the program's arguments. The version of an operation gives its size and layout.
    unsafe {
        let report = || {
            let message = "Some batched copies are not recorded, because this wavetap does not \
                           know their kind.";
            runtime.session.guard(|| runtime.session.notice("copies_not_recorded", message));
        };
        let is_known = |index| (*operations.add(index)).version == CopyOperation::VERSION;
        if operations.is_null() || !(0..count as usize).all(is_known) {
            report();
            return original(operations, count, waits, wait_list);
        }
        let mut ours = std::slice::from_raw_parts(operations, count as usize).to_vec();
        let prepare = |operation: &mut CopyOperation| {
            let Some(request) = Request::of_operation(operation) else {
                runtime.session.guard(|| runtime.signal_is_used_untimed(operation.completion));
                report();
                return None;
            };
            request.prepare().inspect(|prepared| operation.completion = prepared.signal)
        };
        let prepared: Vec<_> = ours.iter_mut().filter_map(prepare).collect();
        let status = original(ours.as_ptr(), count, waits, wait_list);
        prepared.into_iter().for_each(|it| it.conclude(status));
        status
    }
}

extern "C" fn keep_profiling(_enable: bool) -> Status {
    (runtime().hsa.async_copy_profiling)(true)
}
