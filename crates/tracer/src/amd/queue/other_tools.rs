//! Other profilers that intercept the same queues, such as rocprofiler-sdk under PyTorch's
//! profiler.
//!
//! They get each packet after us, so they miss nothing. But while one of them traces, it moves our
//! completion signal from the kernel to a packet of its own. The times in that signal are then not
//! the kernel's.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::amd::hsa::{self, PacketHandler, PacketWriter};
use crate::amd::packet::Packet;
use crate::amd::table::{Slot, Table};
use crate::interpose::{wrap, wrapped_by};
use crate::session::Session;
use crate::system::lock;
use crate::{amd, library};

/// The ids of the work to which another tool added packets.
#[derive(Default)]
pub struct Mistimed {
    stretches: Mutex<Vec<RangeInclusive<u64>>>,
    /// Whether the last stretch is still growing.
    is_growing: AtomicBool,
    any: AtomicBool,
}

impl Mistimed {
    pub fn contains(&self, work: u64) -> bool {
        self.any.load(Acquire) && lock(&self.stretches).iter().rev().any(|it| it.contains(&work))
    }

    fn add(&self, work: RangeInclusive<u64>) {
        let stretches = &mut *lock(&self.stretches);
        match stretches.last_mut().filter(|_| self.is_growing.load(Acquire)) {
            Some(last) => *last = *last.start().min(work.start())..=*last.end().max(work.end()),
            None => stretches.push(work),
        }
        self.is_growing.store(true, Release);
        self.any.store(true, Release);
    }
}

/// A call of another tool's handler.
#[derive(Clone, Copy)]
struct Handling {
    packets: u64,
    write: PacketWriter,
}

static IS_ANY_WATCHED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The ids of the first and last work that this thread has edited since a handler last ran.
    static EDITED: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
    static HANDLING: Cell<Option<Handling>> = const { Cell::new(None) };
}

#[inline]
pub fn note_dispatch(work: u64) {
    if IS_ANY_WATCHED.load(Acquire) {
        EDITED.set(Some((EDITED.get().map_or(work, |(first, _)| first), work)));
    }
}

/// Watches the handlers of the tools that get the table after this.
pub fn watch(table: &Table) {
    let Some(original) = table.address(Slot::InterceptRegister) else { return };
    if wrapped_by(original).is_some() {
        return;
    }
    let wrapper = wrap("hsa_amd_queue_intercept_register", original, move |call| {
        IS_ANY_WATCHED.store(true, Release);
        let theirs = Box::into_raw(Box::new([call.word(1), call.word(2)]));
        // SAFETY: the slot's type, and the tool's own queue. `handle` gets the box.
        unsafe {
            let register = std::mem::transmute::<usize, hsa::InterceptRegister>(original);
            register(call.word(0), handle, theirs.cast()) as usize
        }
    });
    wrapper.inspect(|wrapper| table.replace(Slot::InterceptRegister, *wrapper));
}

/// Like [`watch`], and also reports a tool that took over queue creation before us.
pub fn watch_later(table: &Table, session: &Session) {
    watch(table);
    // rocprofiler-sdk gets the table through rocprofiler-register, and has been watched from there.
    let is_known = |library: &PathBuf| {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("libhsa-runtime64") || name.starts_with("librocprofiler-sdk")
    };
    let creator = table.address(Slot::QueueCreate).and_then(|it| library::path_of(it as _));
    if let Some(tool) = creator.filter(|creator| !is_known(creator)) {
        let message = format!(
            "{} also intercepts the process's queues, and sees every kernel. If that tool adds \
             packets of its own, this profile shows the times of those packets instead of the \
             kernels. Record without it to be sure.",
            tool.display()
        );
        session.notice("queues_shared", message);
    }
}

unsafe extern "C" fn handle(
    packets: *const Packet,
    count: u64,
    slot: u64,
    theirs: *mut c_void,
    write: PacketWriter,
) {
    // SAFETY: the box from `watch`, and the runtime's arguments.
    unsafe {
        let [handler, data] = *theirs.cast::<[usize; 2]>();
        let (handler, data) = (std::mem::transmute::<usize, PacketHandler>(handler), data as _);
        let outer = HANDLING.replace(Some(Handling { packets: count, write }));
        handler(packets, count, slot, data, pass_on);
        let unwritten = HANDLING.replace(outer).map(|handling| handling.packets);
        if let Some(runtime) =
            amd::attached().filter(|_| EDITED.take().is_some() && unwritten == Some(0))
        {
            runtime.mistimed.is_growing.store(false, Release);
        }
    }
}

unsafe extern "C" fn pass_on(packets: *const Packet, count: u64) {
    let Some(handling) = HANDLING.get() else { return };
    let left = handling.packets.checked_sub(count);
    HANDLING.set(Some(Handling { packets: left.unwrap_or(0), ..handling }));
    if let (None, Some(runtime)) = (left, amd::attached())
        && let Some((first, last)) = EDITED.take()
    {
        runtime.mistimed.add(first..=last);
        runtime.session.guard(|| {
            runtime.session.notice(
                "queues_shared",
                "Another profiler in the process, such as PyTorch's, traced kernels while wavetap \
                 was recording. That profiler missed nothing, but those kernels have no times in \
                 this profile. Use one profiler at a time: `record --paused` lets the other work \
                 alone.",
            );
        });
    }
    // SAFETY: the tool's packets, for the writer that the runtime gave.
    unsafe { (handling.write)(packets, count) }
}
