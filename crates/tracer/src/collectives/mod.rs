//! The calls of NCCL and RCCL, each tied to the kernel that it launched.

mod communicators;
mod launches;
pub mod plugin;
mod requests;

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use wavetap_gpu_sys::nccl::{Handle, IN_PROGRESS, Query, RCCL_TABLE, SUCCESS, Status};
use wavetap_gpu_sys::rocprofiler::DispatchTable;

use crate::interpose::{Invocation, Object, wrap};
use crate::log::{self, Call, Launches};
use crate::session::Session;
use crate::system::{now, thread_id};
use crate::{amd, lifecycle, nvidia};
use launches::Asked;
use requests::{Communication, Partner, Request};

/// What a session knows of the collectives.
#[derive(Default)]
pub struct Collectives {
    communicators: communicators::Communicators,
    watches: launches::Watches,
}

impl Collectives {
    /// Logs the calls that still wait for their kernels. The process is ending, so none will come.
    pub fn log_waiting(&self, session: &Session) {
        self.watches.log_waiting(session);
    }
}

/// The functions that give a communicator's size and its device. A process may have several
/// copies of the library, and each can only be asked about its own communicators.
const QUERIES: [&std::ffi::CStr; 2] = [c"ncclCommCount", c"ncclCommCuDevice"];
type Queries = [Option<Query>; 2];

/// The calls that a thread has made in its current outermost NCCL group.
struct Group {
    depth: u32,
    asked: Vec<Asked>,
    /// For each new communicator: the pointer that holds its handle once the group has ended, and
    /// its name.
    created: Vec<(*const Handle, u64)>,
}

thread_local! {
    /// Set during a call. The library calls its own functions, which are not the program's calls.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    // Without a destructor, since exit handlers call too.
    static GROUP: ManuallyDrop<RefCell<Group>> = const {
        ManuallyDrop::new(RefCell::new(Group { depth: 0, asked: Vec::new(), created: Vec::new() }))
    };
}

impl Collectives {
    /// Whether a launch may be that of a collective.
    pub fn are_being_launched(&self) -> bool {
        self.watches.any()
    }
}

fn stream_number(stream: usize) -> Option<u32> {
    amd::stream_number(stream).or_else(|| nvidia::stream_number(stream))
}

pub fn attach(library: &Object) {
    let queries = QUERIES.map(|name| library.function(name));
    library.redirect(|name, original| wrapper(name, original, queries));
}

pub fn attach_table(mut table: DispatchTable) {
    let queries = QUERIES.map(|wanted| {
        table
            .named(RCCL_TABLE)
            .find(|(name, _)| name.as_bytes() == wanted.to_bytes())
            .map(|it| *it.1)
    });
    for (name, function) in table.named(RCCL_TABLE) {
        *function = wrapper(name, *function, queries).unwrap_or(*function);
    }
}

fn wrapper(name: &str, original: usize, queries: [Option<usize>; 2]) -> Option<usize> {
    let (read, function) = (requests::reader_of(name)?, name.to_owned());
    // SAFETY: both functions have this type.
    let queries = queries.map(|it| it.map(|it| unsafe { std::mem::transmute::<usize, Query>(it) }));
    wrap(name, original, move |call| {
        let Some(session) = lifecycle::session() else { return call.pass_on() };
        let request = read(call);
        // Query before the call, since a non-blocking communicator may be too busy afterwards. A
        // nested call queries too, since the outer call may belong to a library that only
        // interposes on NCCL.
        if let Request::Communicate(Communication { on, .. }) = request {
            session.guard(|| session.collectives.communicators.describe(on, queries));
        }
        if INSIDE.get() { call.pass_on() } else { follow(session, &function, request, call) }
    })
}

/// Takes note of a call into HIP or CUDA, which may be the library's launch. It must also be given
/// the calls that are captured into a graph while recording is paused.
#[inline]
pub fn observe(session: &Session, call: &Call, is_captured: bool) {
    if call.launches != Launches::Nothing {
        session.collectives.watches.observe(session, call, is_captured, INSIDE.get());
    }
}

fn follow(session: &Session, function: &str, request: Request, call: &Invocation) -> usize {
    INSIDE.set(true);
    session.guard(|| GROUP.with(|group| group.borrow().prepare(session, &request)));
    let start = now();
    let result = call.pass_on();
    let end = now();
    INSIDE.set(false);
    session.guard(|| {
        let (function, status) = (session.name(function.as_bytes()), result as Status);
        let is_accepted = matches!(status, SUCCESS | IN_PROGRESS);
        if session.records_at(start) {
            let error = || session.name(format!("ncclResult_t {status}").as_bytes());
            let (thread, duration, error) = (thread_id(), end - start, (!is_accepted).then(error));
            session.log(Call { name: function, thread, start, duration, error, ..Call::default() });
        }
        GROUP.with(|group| {
            let group = &mut *group.borrow_mut();
            if is_accepted || matches!(request, Request::EndGroup | Request::DropGroup) {
                group.add(session, request, function, start);
            }
            if group.depth == 0 {
                group.close(session, status == IN_PROGRESS);
            }
        });
    });
    result
}

impl Group {
    fn prepare(&self, session: &Session, request: &Request) {
        let own_stream = match request {
            Request::Communicate(communication) => stream_number(communication.stream),
            _ => None,
        };
        if self.depth == u32::from(matches!(request, Request::EndGroup | Request::DropGroup)) {
            let streams = self.asked.iter().filter_map(|asked| asked.stream).chain(own_stream);
            session.collectives.watches.begin(session, streams.collect());
        }
    }

    fn add(&mut self, session: &Session, request: Request, function: u32, time: u64) {
        let communicators = &session.collectives.communicators;
        match request {
            Request::Create { made, count, origin } => {
                let name = communicators.name(origin);
                let places = (0..count.max(0) as usize).map(|index| made.wrapping_add(index));
                self.created.extend(places.filter_map(|place| Some((place, name?))));
            }
            Request::Destroy(on) => communicators.remove(on),
            Request::StartGroup => self.depth += 1,
            Request::EndGroup => self.depth = self.depth.saturating_sub(1),
            Request::DropGroup => {
                self.depth = self.depth.saturating_sub(1);
                self.asked.retain(|_| self.depth > 0);
            }
            Request::Communicate(Communication { on, stream, amount, partner }) => {
                // Counted while recording is off too, so that all ranks agree on the numbers.
                let next = communicators.next(on, partner);
                // SAFETY: the call has just been accepted.
                let bytes = unsafe { amount.bytes(next.size) };
                let peer = match partner {
                    Partner::All => None,
                    Partner::Root(rank) | Partner::SendsTo(rank) | Partner::ReceivesFrom(rank) => {
                        rank.try_into().ok()
                    }
                };
                self.asked.push(Asked {
                    collective: log::Collective { function, time, bytes, peer, ..next },
                    stream: stream_number(stream),
                    is_recorded: session.records_at(time),
                });
            }
        }
    }

    fn close(&mut self, session: &Session, is_in_progress: bool) {
        let Collectives { communicators, watches } = &session.collectives;
        for (place, name) in self.created.drain(..) {
            // SAFETY: the places of new communicators must stay until their group has ended.
            if let Some(handle) = unsafe { place.as_ref() } {
                communicators.add(*handle, name);
            }
        }
        // RCCL's all-to-all can report success before one of RCCL's threads has launched it.
        let must_launch =
            |it: &Asked| it.collective.size > Some(1) && it.collective.bytes > Some(0);
        let may_launch_later = is_in_progress || self.asked.iter().any(must_launch);
        watches.end(session, std::mem::take(&mut self.asked), may_launch_later);
    }
}
