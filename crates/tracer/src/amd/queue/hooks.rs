//! The runtime's functions that create, fill and destroy queues.

use std::ffi::c_void;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::Queue;
use super::hardware::RuntimeQueue;
use super::ring::Advance;
use crate::amd::faults::ErrorHandler;
use crate::amd::hsa::{self, AgentHandle, QueueDescriptor, QueueErrorCallback, QueueHandle};
use crate::amd::hsa::{RawQueue, SUCCESS, Signal, Status};
use crate::amd::table::{Slot, Table};
use crate::amd::{Runtime, runtime};

pub fn install(table: &Table) {
    table.replace(Slot::QueueCreate, create::<false> as hsa::QueueCreate);
    table.replace(Slot::InterceptCreate, create::<true> as hsa::QueueCreate);
    table.replace(
        Slot::QueueCreateFromDescriptors,
        create_from_descriptors as hsa::QueueCreateFromDescriptors,
    );
    table.replace(Slot::QueueDestroy, destroy as hsa::QueueDestroy);
    table.replace(Slot::SetProfilerEnabled, keep_profiling as hsa::SetProfilerEnabled);
    // Each has a variant for every memory order. Ours all use the strongest.
    for order in 0..4 {
        table.replace(Slot::AddWriteIndex(order), add_index as hsa::ChangeIndex);
        table.replace(Slot::CasWriteIndex(order), swap_index as hsa::CasIndex);
    }
    for order in 0..2 {
        table.replace(Slot::LoadWriteIndex(order), load_index as hsa::LoadIndex);
        table.replace(Slot::StoreWriteIndex(order), store_index as hsa::StoreIndex);
        table.replace(Slot::SignalStore(order), store_signal::<false> as hsa::SignalStore);
        table.replace(Slot::SignalSilentStore(order), store_signal::<true> as hsa::SignalStore);
    }
}

/// A queue that is about to be created on a GPU.
struct NewQueue(&'static ErrorHandler);

impl NewQueue {
    fn on(agent: AgentHandle, on_error: QueueErrorCallback, data: *mut c_void) -> Option<Self> {
        static LAST_NUMBER: AtomicU32 = AtomicU32::new(0);
        let agent = runtime().gpu(agent).filter(|_| runtime().session.is_healthy())?;
        let (queue, data) = (LAST_NUMBER.fetch_add(1, Relaxed) + 1, data.expose_provenance());
        Some(Self(Box::leak(Box::new(ErrorHandler { agent, queue, on_error, data }))))
    }

    /// # Safety
    /// `handle` is the queue, which the program does not have yet.
    unsafe fn adopt(self, handle: QueueHandle) {
        let runtime = runtime();
        // SAFETY: the caller's promise. `destroy` takes the queue out of the registry first.
        runtime.session.guard(|| unsafe {
            let hardware = RuntimeQueue::new(&runtime.hsa, handle);
            let queue = Queue::new(runtime, self.0.agent, self.0.queue, hardware);
            // A queue that cannot be traced is reported when it is first used.
            (runtime.hsa.set_profiler_enabled)(handle, 1) == SUCCESS
                && runtime.queues.add(handle, || queue)
        });
    }
}

/// `hsa_queue_create`, or the function with which another tool makes an intercepted queue.
#[allow(clippy::too_many_arguments, reason = "those of hsa_queue_create")]
unsafe extern "C" fn create<const FOR_ANOTHER_TOOL: bool>(
    agent: AgentHandle,
    packets: u32,
    kind: u32,
    on_error: QueueErrorCallback,
    data: *mut c_void,
    scratch_bytes: u32,
    lds_bytes: u32,
    result: *mut QueueHandle,
) -> Status {
    let hsa = &runtime().hsa;
    let original = if FOR_ANOTHER_TOOL { hsa.intercept_create } else { hsa.queue_create };
    let new = NewQueue::on(agent, on_error, data);
    let (on_error, data) = new.as_ref().map_or((on_error, data), |new| new.0.callback());
    // SAFETY: the program's arguments. A call that succeeds has written the handle.
    unsafe {
        let status =
            original(agent, packets, kind, on_error, data, scratch_bytes, lds_bytes, result);
        if let Some(new) = new.filter(|_| status == SUCCESS) {
            new.adopt(*result);
        }
        status
    }
}

/// `hsa_amd_queue_create`, which HIP uses from ROCm 10. A queue that fails stays null.
unsafe extern "C" fn create_from_descriptors(
    agent: AgentHandle,
    all: *mut QueueDescriptor,
    count: u32,
) -> Status {
    let Some(original) = runtime().hsa.queue_create_from_descriptors else { return hsa::ERROR };
    // SAFETY: the program passes `count` descriptors, whose version gives their layout.
    unsafe {
        let is_known = |index| (*all.add(index)).version == QueueDescriptor::VERSION;
        if all.is_null() || !(0..count as usize).all(is_known) {
            return original(agent, all, count);
        }
        let mut ours = std::slice::from_raw_parts(all, count as usize).to_vec();
        let prepare = |it: &mut QueueDescriptor| {
            (it.engine == QueueDescriptor::COMPUTE_ENGINE).then_some(())?;
            let new = NewQueue::on(agent, it.on_error, it.error_data)?;
            ((it.on_error, it.error_data), it.queue) = (new.0.callback(), 0);
            Some(new)
        };
        let new: Vec<_> = ours.iter_mut().map(prepare).collect();
        let status = original(agent, ours.as_mut_ptr(), count);
        for (index, (made, new)) in ours.into_iter().zip(new).enumerate() {
            let QueueDescriptor { on_error, error_data, .. } = *all.add(index);
            *all.add(index) = QueueDescriptor { on_error, error_data, ..made };
            if let Some(new) = new.filter(|_| made.queue != 0) {
                new.adopt(made.queue);
            }
        }
        status
    }
}

unsafe extern "C" fn destroy(handle: QueueHandle) -> Status {
    let runtime = runtime();
    let queue = (!runtime.session.is_abandoned()).then(|| runtime.queues.remove(handle)).flatten();
    queue.inspect(|queue| queue.close());
    // SAFETY: the program's argument.
    let status = unsafe { (runtime.hsa.queue_destroy)(handle) };
    if let Some((measuring, queue)) = runtime.measuring.as_ref().zip(queue) {
        measuring.queue_destroyed(queue);
    }
    status
}

unsafe extern "C" fn keep_profiling(handle: QueueHandle, enable: i32) -> Status {
    let runtime = runtime();
    let enable = if runtime.queues.find(handle).is_some() { 1 } else { enable };
    // SAFETY: the program's argument.
    unsafe { (runtime.hsa.set_profiler_enabled)(handle, enable) }
}

impl Runtime {
    /// The queue in which a thread is reserving slots.
    ///
    /// # Safety
    /// `handle` is a queue.
    #[inline]
    unsafe fn queue_to_fill(&self, handle: QueueHandle) -> Option<&'static Queue> {
        let queue = self.queues.find(handle);
        // SAFETY: the caller's promise.
        if queue.is_none() && unsafe { *(handle as *const RawQueue) }.runs_kernels() {
            self.report_unknown_queue();
        }
        queue
    }

    #[cold]
    fn report_unknown_queue(&self) {
        self.session.guard(|| {
            self.session.notice(
                "other_profiler",
                "Some kernels are missing, because wavetap did not see their queue being created. \
                 If another profiler is loaded, run without it. If the queue comes from \
                 hsa_amd_counted_queue_acquire, use --backend rocprofv3.",
            );
        });
    }
}

unsafe extern "C" fn load_index(handle: QueueHandle) -> u64 {
    match runtime().queues.find(handle) {
        Some(queue) => queue.ring.load_index(),
        // SAFETY: the program's argument, passed on.
        None => unsafe { (runtime().hsa.load_write_index)(handle) },
    }
}

unsafe extern "C" fn add_index(handle: QueueHandle, count: u64) -> u64 {
    // SAFETY: the program's arguments.
    unsafe {
        match runtime().queue_to_fill(handle) {
            Some(queue) => queue.advance(Advance::Add(count)),
            None => (runtime().hsa.add_write_index)(handle, count),
        }
    }
}

unsafe extern "C" fn swap_index(handle: QueueHandle, expected: u64, new: u64) -> u64 {
    // SAFETY: the program's arguments.
    unsafe {
        match runtime().queue_to_fill(handle) {
            Some(queue) => queue.advance(Advance::CompareAndSwap { expected, new }),
            None => (runtime().hsa.cas_write_index)(handle, expected, new),
        }
    }
}

unsafe extern "C" fn store_index(handle: QueueHandle, new: u64) {
    // SAFETY: the program's arguments.
    unsafe {
        match runtime().queue_to_fill(handle) {
            Some(queue) => _ = queue.advance(Advance::Store(new)),
            None => (runtime().hsa.store_write_index)(handle, new),
        }
    }
}

/// Ringing a doorbell is also a signal store.
unsafe extern "C" fn store_signal<const IS_SILENT: bool>(signal: Signal, value: i64) {
    let runtime = runtime();
    if let Some(queue) = runtime.queues.find(signal.0 as usize) {
        return queue.doorbell(value.cast_unsigned());
    }
    runtime.signal_is_set(signal);
    let original =
        if IS_SILENT { runtime.hsa.signal_silent_store } else { runtime.hsa.signal_store };
    // SAFETY: the program's arguments, passed on.
    unsafe { original(signal, value) }
}
