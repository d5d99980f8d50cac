//! The requests that the runtime sends to `/dev/kfd`. Numbers are from `linux/kfd_ioctl.h`.

mod arguments;

use std::ffi::{c_int, c_ulong, c_void};
use std::time::Duration;

use self::arguments::*;
use crate::clock;
use crate::files::devices::is_device_descriptor;
use crate::memory::{Buffer, MemoryLocation};
use crate::process::Process;
use crate::queues::{AqlQueue, Queue, Ring, SdmaQueue};
use crate::system::{Errno, hidden_function};

type Outcome = Result<(), Errno>;

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let [number, driver, ..] = request.to_le_bytes();
    if driver != b'K' || !is_device_descriptor(descriptor) {
        // SAFETY: this is the signature of `ioctl`, and the call is passed on unchanged.
        return unsafe {
            let original =
                hidden_function!(ioctl as unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int);
            original(descriptor, request, argument)
        };
    }
    // KFD refuses a descriptor that was inherited through `fork`.
    let Some(process) = Process::current() else { return Errno::BAD_DESCRIPTOR.report() };
    // SAFETY: the caller of `ioctl` passes the argument that belongs to its request.
    unsafe { answer(process, number, argument) }.map_or_else(Errno::report, |()| 0)
}

/// # Safety
/// `argument` points to the structure of request `number`, and the addresses in it are valid.
unsafe fn answer(process: &'static Process, number: u8, argument: *mut c_void) -> Outcome {
    // SAFETY: promised by the caller.
    unsafe {
        match number {
            0x01 => get_version(&mut *argument.cast()),
            0x02 => create_queue(process, &mut *argument.cast()),
            0x03 => process.queues.destroy(*argument.cast()),
            0x05 => get_clock_counters(process, &mut *argument.cast()),
            0x08 => create_event(process, &mut *argument.cast()),
            0x09 => process.events.destroy(*argument.cast()),
            0x0a => process.events.set(*argument.cast()),
            0x0b => process.events.reset(*argument.cast()),
            0x0c => wait_for_events(process, &mut *argument.cast()),
            0x12 => get_tile_configuration(&mut *argument.cast()),
            0x14 => get_apertures(process, &mut *argument.cast()),
            0x16 => allocate_memory(process, &mut *argument.cast()),
            0x17 => process.memory.free(*argument.cast()),
            0x18 => map_memory(process, &mut *argument.cast()),
            0x19 => unmap_memory(&mut *argument.cast()),
            0x21 => set_xnack_mode(&mut *argument.cast()),
            0x23 => get_available_memory(process, &mut *argument.cast()),
            0x25 => enable_runtime(&mut *argument.cast()),
            // The lock on a GPU's counters, and its Peak TOPS Limiter.
            0x86 if std::env::var_os("VIRTUAL_KFD_NO_PERFMON").is_some() => {
                Err(Errno::NOT_PERMITTED)
            }
            0x86 => process.gpu((*argument.cast::<[u32; 3]>())[2]).map(drop),
            // Memory policy, queue update, scratch address, trap handler, acquire VM and CU mask
            // matter only to code that really runs.
            0x04 | 0x07 | 0x11 | 0x13 | 0x15 | 0x1a => Ok(()),
            _ => Err(Errno::INVALID),
        }
    }
}

/// 1.14 is the first version with event ages, without which recent runtimes spin.
fn get_version(version: &mut Version) -> Outcome {
    *version = Version { major: 1, minor: 14 };
    Ok(())
}

/// # Safety
/// The addresses in `request` stay valid until the queue is destroyed.
unsafe fn create_queue(process: &'static Process, request: &mut CreateQueue) -> Outcome {
    const AQL: u32 = 2;
    const SDMA: u32 = 1;
    const SDMA_OVER_XGMI: u32 = 3;
    const SDMA_ON_ENGINE: u32 = 4;

    let gpu = process.gpu(request.gpu_id)?;
    let id = process.queues.new_id();
    // SAFETY: promised by the caller.
    let queue: Box<dyn Queue> = unsafe {
        let ring = Ring::new(
            request.ring_address,
            request.ring_bytes.into(),
            request.read_index_address,
            request.write_index_address,
        );
        match request.kind {
            AQL => Box::new(AqlQueue::new(process, gpu, id, ring, request.context_save_address)),
            SDMA | SDMA_OVER_XGMI | SDMA_ON_ENGINE => Box::new(SdmaQueue::new(process, gpu, ring)),
            _ => return Err(Errno::INVALID),
        }
    };
    process.queues.start(id, queue);
    request.queue_id = id;
    // Write indices are polled and nothing listens to doorbells, so all queues share one.
    request.doorbell_offset = 0;
    Ok(())
}

fn get_clock_counters(process: &Process, counters: &mut ClockCounters) -> Outcome {
    let now_ns = clock::now_ns();
    // The runtime also asks about CPU nodes, which have no clock of their own.
    counters.gpu_ticks = process.gpu(counters.gpu_id).map_or(0, |gpu| gpu.ticks_at(now_ns));
    counters.cpu_ns = clock::raw_ns();
    counters.system_ticks = now_ns;
    counters.system_hz = 1_000_000_000;
    Ok(())
}

fn create_event(process: &Process, request: &mut CreateEvent) -> Outcome {
    let id = process.events.create(request.kind, request.resets_itself != 0)?;
    (request.event_id, request.slot, request.trigger_data) = (id, id, id);
    // With 0 the runtime would give signals no mailbox. It has its own page and maps none.
    request.page_offset = 1;
    Ok(())
}

/// # Safety
/// `request.events` points to `request.count` entries.
unsafe fn wait_for_events(process: &Process, request: &mut WaitEvents) -> Outcome {
    if request.events.is_null() {
        return Err(Errno::INVALID);
    }
    // SAFETY: promised by the caller.
    let awaited = unsafe { std::slice::from_raw_parts_mut(request.events, request.count as usize) };
    // The value for "forever" comes to 49 days.
    let timeout = Duration::from_millis(request.timeout_ms.into());
    request.timed_out = (!process.events.wait(awaited, request.for_all != 0, timeout)?).into();
    Ok(())
}

/// HIP 5.2 aborts while it sets up images unless this succeeds.
fn get_tile_configuration(configuration: &mut TileConfiguration) -> Outcome {
    /// `VEGA10_GB_ADDR_CONFIG_GOLDEN` in Linux's `gfx_v9_0.c`.
    const ADDRESS_CONFIGURATION: u32 = 0x2a11_4042;
    configuration.table_lengths = [0; 2];
    configuration.address_configuration = ADDRESS_CONFIGURATION;
    Ok(())
}

/// The ranges are those of gfx9 and later, from Linux's `kfd_flat_memory.c`.
///
/// # Safety
/// `request.list` has room for `request.count` entries.
unsafe fn get_apertures(process: &Process, request: &mut ProcessApertures) -> Outcome {
    let four_gib_from = |base: u64| [base, base + u64::from(u32::MAX)];
    for (index, gpu) in process.gpus.iter().enumerate().take(request.count as usize) {
        let apertures = Apertures {
            lds: four_gib_from(1 << 48),
            scratch: four_gib_from(2 << 48),
            virtual_memory: [1 << 16, (1 << 47) - 1],
            gpu_id: gpu.settings.gpu_id,
        };
        // SAFETY: promised by the caller.
        unsafe { request.list.add(index).write(apertures) };
    }
    let total = process.gpus.len() as u32;
    request.count = if request.count == 0 { total } else { request.count.min(total) };
    Ok(())
}

fn allocate_memory(process: &Process, request: &mut Allocate) -> Outcome {
    const VRAM: u32 = 1 << 0;
    const USER_POINTER: u32 = 1 << 2;

    let place = if request.flags & VRAM != 0 {
        if request.bytes > free_vram(process, request.gpu_id)? {
            return Err(Errno::NO_MEMORY);
        }
        MemoryLocation::Vram { gpu_id: request.gpu_id }
    } else if request.flags & USER_POINTER != 0 {
        MemoryLocation::Pinned { cpu_address: request.mmap_offset }
    } else {
        MemoryLocation::Host
    };
    let buffer = Buffer { gpu_address: request.gpu_address, bytes: request.bytes, place };
    request.handle = process.memory.allocate(buffer);
    // Every mapping of a device is fresh memory, so buffers need no offsets of their own.
    request.mmap_offset = 0;
    Ok(())
}

fn map_memory(process: &Process, request: &mut MapMemory) -> Outcome {
    process.memory.map_to_gpu(request.handle)?;
    request.success_count = request.gpu_count;
    Ok(())
}

fn unmap_memory(request: &mut MapMemory) -> Outcome {
    request.success_count = request.gpu_count;
    Ok(())
}

/// A negative mode only queries the setting. XNACK is off and stays off.
fn set_xnack_mode(mode: &mut i32) -> Outcome {
    if *mode > 0 {
        return Err(Errno::NOT_PERMITTED);
    }
    *mode = 0;
    Ok(())
}

fn get_available_memory(process: &Process, request: &mut AvailableMemory) -> Outcome {
    request.bytes = free_vram(process, request.gpu_id)?;
    Ok(())
}

fn free_vram(process: &Process, gpu_id: u32) -> Result<u64, Errno> {
    Ok(process.gpu(gpu_id)?.settings.vram_bytes.saturating_sub(process.memory.vram_in_use(gpu_id)))
}

fn enable_runtime(request: &mut RuntimeEnable) -> Outcome {
    /// `KFD_RUNTIME_ENABLE_CAPS_SUPPORTS_CORE_DUMP_MASK`. Without it, a runtime that sees a fault
    /// tries to write a GPU core dump itself.
    const DRIVER_DUMPS_CORE: u32 = 1 << 31;
    request.capabilities = DRIVER_DUMPS_CORE;
    Ok(())
}
