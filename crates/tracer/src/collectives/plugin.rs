//! NCCL's profiler plugin, for an NCCL that is linked statically and so has no symbols to wrap.
//!
//! The plugin sees less than the wrappers do: nothing for a communicator with one rank, and no peer
//! for a send or receive that is captured into a graph. So it ignores calls that a wrapper traces.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};

use wavetap_gpu_sys::nccl::{Handle, SUCCESS, Status};
use wavetap_gpu_sys::nccl_profiler::{self as nccl, Event, Operation, Plugin};

use super::requests::{Amount, Communication, Partner, Request};
use super::{Group, INSIDE, stream_number};
use crate::session::Session;
use crate::system::now;
use crate::{lifecycle, nvidia};

pub const PLUGIN: Plugin =
    Plugin { name: &b"wavetap\0"[0], init, start_event, stop_event, record_state, finalize };

// The handles of events. A call's handle is `FIRST_CALL` plus its index in its group.
const GROUP: usize = 1;
const LAUNCH: usize = 2;
const FIRST_CALL: usize = 3;
/// The peer of a send or receive until its task event arrives.
const UNKNOWN_PEER: c_int = -1;

/// The outermost group that a thread is in. A call outside any group has one of its own.
struct Open {
    calls: Vec<Call>,
    has_launched: bool,
}

struct Call {
    function: String,
    time: u64,
    communication: Communication,
    /// The count and the type of its elements.
    elements: (usize, c_int),
    /// The number of plugin events seen for this call.
    events: u32,
}

thread_local! {
    // Without a destructor, since exit handlers call too.
    static OPEN: ManuallyDrop<RefCell<Option<Open>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

fn with_group<T>(body: impl FnOnce(&Session, &mut Option<Open>) -> T) -> Option<T> {
    let session = lifecycle::session()?;
    session.guard(|| OPEN.with(|open| body(session, &mut open.borrow_mut())))
}

unsafe extern "C" fn init(
    context: &mut usize,
    communicator: u64,
    mask: *mut c_int,
    _name: *const c_char,
    _nodes: c_int,
    ranks: c_int,
    _rank: c_int,
    _logger: *const c_void,
) -> Status {
    /// Odd, and so never the handle of a communicator that the wrappers know.
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    // RCCL loads the plugin too, and is always followed through its functions.
    if nvidia::is_attached() {
        *context = NEXT.fetch_add(2, Relaxed);
        let (handle, size) = (*context, ranks.try_into().ok());
        with_group(|session, _| {
            session.collectives.communicators.introduce(handle, communicator, size)
        });
        let calls = nccl::COLLECTIVE_CALL | nccl::EXCHANGE_CALL | nccl::EXCHANGE_TASK;
        // SAFETY: NCCL passes its one mask, which it reads atomically.
        unsafe { AtomicI32::from_ptr(mask) }
            .store((nccl::GROUP | nccl::KERNEL_LAUNCH | calls) as c_int, Relaxed);
    }
    SUCCESS
}

unsafe extern "C" fn start_event(context: Handle, handle: &mut usize, event: &Event) -> Status {
    // SAFETY: NCCL fills in the details of the event's kind.
    let started = |session: &Session, open: &mut Option<Open>| unsafe {
        if event.kind == nccl::GROUP {
            *open = Some(Open { calls: Vec::new(), has_launched: false });
            return Some(GROUP);
        }
        let open = open.as_mut()?;
        match event.kind {
            nccl::COLLECTIVE_CALL => {
                let call = event.details.collective_call;
                open.add(session, context, call.operation, call.stream, call.root)
            }
            nccl::EXCHANGE_CALL => {
                let call = event.details.exchange_call;
                open.add(session, context, call.operation, call.stream, UNKNOWN_PEER)
            }
            nccl::EXCHANGE_TASK => {
                let call = open.calls.get_mut(event.parent.checked_sub(FIRST_CALL)?)?;
                if let Partner::SendsTo(peer) | Partner::ReceivesFrom(peer) =
                    &mut call.communication.partner
                {
                    *peer = event.details.exchange_task.peer;
                }
                None
            }
            nccl::KERNEL_LAUNCH => {
                open.has_launched = true;
                INSIDE.set(true);
                Some(LAUNCH)
            }
            _ => None,
        }
    };
    *handle = (!INSIDE.get()).then(|| with_group(started)).flatten().flatten().unwrap_or(0);
    SUCCESS
}

extern "C" fn stop_event(handle: usize) -> Status {
    match handle {
        LAUNCH => INSIDE.set(false),
        GROUP => _ = with_group(|session, open| open.take().map(|open| open.close(session))),
        _ => {}
    }
    SUCCESS
}

extern "C" fn record_state(_handle: usize, _state: c_int, _details: *const c_void) -> Status {
    SUCCESS
}

extern "C" fn finalize(context: Handle) -> Status {
    with_group(|session, _| session.collectives.communicators.remove(context));
    SUCCESS
}

impl Open {
    /// Gives the handle for the call's event.
    ///
    /// # Safety
    /// The strings of `operation` are NCCL's.
    unsafe fn add(
        &mut self,
        session: &Session,
        on: Handle,
        operation: Operation,
        stream: usize,
        root: c_int,
    ) -> Option<usize> {
        // SAFETY: the caller's promise.
        let [function, type_name] =
            [operation.function, operation.type_name].map(|text| unsafe { CStr::from_ptr(text) });
        let function = format!("nccl{}", function.to_string_lossy());
        let kind = nccl::TYPE_NAMES.iter().position(|name| *name == type_name);
        let (count, kind) = (operation.count, kind.map_or(-1, |kind| kind as c_int));
        let (amount, partner) = match &function[4..] {
            "AllGather" | "ReduceScatter" | "AlltoAll" => {
                (Amount::ForEachRank(count, kind), Partner::All)
            }
            "Gather" | "Scatter" => (Amount::ForEachRank(count, kind), Partner::Root(root)),
            "Broadcast" | "Reduce" => (Amount::Whole(count, kind), Partner::Root(root)),
            "Send" => (Amount::Whole(count, kind), Partner::SendsTo(root)),
            "Recv" => (Amount::Whole(count, kind), Partner::ReceivesFrom(root)),
            _ => (Amount::Whole(count, kind), Partner::All),
        };
        // These collectives arrive as one event for each of their sends and receives.
        let ranks = session.collectives.communicators.size_of(on).unwrap_or(1);
        let most_events = match &function[4..] {
            "AlltoAll" => 2 * ranks,
            "Gather" | "Scatter" => ranks + 1,
            _ => 1,
        };
        let is_continued = |last: &&mut Call| {
            (&last.function, last.communication.on, last.elements) == (&function, on, (count, kind))
                && last.events < most_events
        };
        if let Some(last) = self.calls.last_mut().filter(is_continued) {
            last.events += 1;
        } else {
            let communication = Communication { on, stream, amount, partner };
            self.calls.push(Call {
                function,
                time: now(),
                communication,
                elements: (count, kind),
                events: 1,
            });
            let streams =
                self.calls.iter().filter_map(|call| stream_number(call.communication.stream));
            session.collectives.watches.begin(session, streams.collect());
        }
        Some(FIRST_CALL + self.calls.len() - 1)
    }

    fn close(self, session: &Session) {
        let mut group = Group { depth: 0, asked: Vec::new(), created: Vec::new() };
        for Call { function, time, communication, .. } in self.calls {
            group.add(
                session,
                Request::Communicate(communication),
                session.name(function.as_bytes()),
                time,
            );
            // Calls are numbered per peer, so a call with an unknown peer has no sequence number.
            if let (
                Partner::SendsTo(UNKNOWN_PEER) | Partner::ReceivesFrom(UNKNOWN_PEER),
                Some(asked),
            ) = (communication.partner, group.asked.last_mut())
            {
                asked.collective.sequence = None;
            }
        }
        // For a communicator that does not block, another thread launches.
        group.close(session, !self.has_launched);
    }
}
