//! The kernel's timer for one thread, which copies its registers and the top of its stack each time
//! it has run for a period.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag};
use wavetap_stacks::{Memory, Registers};

/// The ring buffer holds two stack copies. A user may lock only a few megabytes for all ring
/// buffers together.
const COPIED_BYTES: u32 = 30 << 10;
const RING_BYTES: usize = 64 << 10;
/// Each timer takes a file descriptor, and the recorder may have only 1,024.
const MOST: usize = 512;
static OPEN: AtomicUsize = AtomicUsize::new(0);

/// The bits of `asm/perf_regs.h` for the frame pointer, stack pointer and instruction, or on AArch64
/// for the frame pointer, link register, stack pointer and instruction.
const REGISTERS: u64 = if cfg!(target_arch = "aarch64") { 0b1111 << 29 } else { 0b111 << 6 };

pub struct Timer(perf_event::Sampler);

/// A thread at one moment.
pub struct Snapshot {
    pub time: u64,
    pub registers: Registers,
    stack: Vec<u8>,
}

impl Timer {
    pub fn start(thread: u32, period: Duration) -> io::Result<Self> {
        if OPEN.load(Relaxed) >= MOST {
            return Err(io::Error::other(format!("over {MOST} threads are running")));
        }
        let counter = Builder::new(Software::TASK_CLOCK)
            .observe_pid(thread.cast_signed())
            .sample_period(period.as_nanos() as u64)
            .sample(SampleFlag::TIME | SampleFlag::REGS_USER | SampleFlag::STACK_USER)
            .sample_regs_user(REGISTERS)
            .sample_stack_user(COPIED_BYTES)
            .clockid(Clock::BOOTTIME)
            .wakeup_events(1)
            .enabled(true)
            .build()?;
        let sampler = counter.sampled(RING_BYTES).map_err(|error| {
            io::Error::other(format!("no memory can be locked for their samples ({error})"))
        })?;
        OPEN.fetch_add(1, Relaxed);
        Ok(Self(sampler))
    }

    /// Takes the oldest unread snapshot.
    pub fn take(&mut self) -> Option<Snapshot> {
        loop {
            let record = self.0.next_record()?;
            let Ok(Record::Sample(sample)) = record.parse_record() else { continue };
            let (frame, link, stack, instruction) = match *sample.regs_user()?.regs {
                [frame, stack, instruction] => (frame, 0, stack, instruction),
                [frame, link, stack, instruction] => (frame, link, stack, instruction),
                _ => continue,
            };
            let registers = Registers { instruction, stack, frame: Some(frame), link };
            return Some(Snapshot {
                time: sample.time()?,
                registers,
                stack: sample.stack_user()?.to_vec(),
            });
        }
    }

    /// Sleeps until one of `timers` has fired, but no longer than `timeout`.
    pub fn wait_for_any<'a>(timers: impl Iterator<Item = &'a Self>, timeout: Duration) {
        let entry = |timer: &Self| libc::pollfd {
            fd: timer.0.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        let mut entries: Vec<_> = timers.map(entry).collect();
        let time = libc::timespec {
            tv_sec: timeout.as_secs() as _,
            tv_nsec: timeout.subsec_nanos().into(),
        };
        // SAFETY: the array has that many entries.
        unsafe { libc::ppoll(entries.as_mut_ptr(), entries.len() as _, &time, std::ptr::null()) };
        // The timer of a thread that has ended is always ready.
        if entries.iter().any(|entry| entry.revents & libc::POLLHUP != 0) {
            std::thread::sleep(timeout);
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
    }
}

/// Reads from a snapshot's copy of the stack, and from live memory beyond the end of the copy.
pub struct AsItWas<'a, M>(pub &'a Snapshot, pub &'a mut M);

impl<M: Memory> Memory for AsItWas<'_, M> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let offset = usize::try_from(address.checked_sub(self.0.registers.stack)?).ok()?;
        match self.0.stack.get(offset..).and_then(|rest| rest.get(..bytes.len())) {
            Some(copied) => bytes.copy_from_slice(copied),
            None => self.1.read(address, bytes)?,
        }
        Some(())
    }
}
