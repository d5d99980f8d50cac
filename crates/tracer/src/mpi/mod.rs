//! The calls of MPI, and the operations that they begin and complete.
//!
//! Both `MPI_Send` and `PMPI_Send` are wrapped, so the Fortran bindings, which call one or the other,
//! are followed too. Operations are counted while recording is paused, since their numbers must
//! agree with those of the other ranks.

mod communicators;
mod functions;
mod library;
mod operations;

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::sync::{Mutex, OnceLock};

use rustc_hash::FxHashMap;
use wavetap_gpu_sys::mpi::{Abi, Handle, SUCCESS, Status};

use crate::clock::quick_now;
use crate::interpose::{Invocation, Object, wrap};
use crate::lifecycle;
use crate::log::{Call, Message};
use crate::session::Session;
use crate::stacks::{self, Detail};
use crate::system::{lock, thread_id};
use functions::{Completion, Ending, Function, Requests};
use library::Library;
use operations::{Arguments, Begun};

/// Only MPI itself exports this function, and no tool that interposes on MPI.
pub const MARKER: &CStr = c"PMPI_Init";
/// Tests and probes that follow each other within this time are one wait.
const POLLING_NS: u64 = 5_000;

/// One copy of MPI.
struct Mpi {
    /// `None` if the ABI is unknown. Then only the times of calls are recorded.
    library: Option<Library>,
    /// The session at MPI's first call. A forked child cannot use MPI.
    session: OnceLock<Option<&'static Session>>,
    communicators: Mutex<communicators::Communicators>,
    requests: Mutex<operations::Requests>,
}

/// One wrapped MPI function.
struct Api {
    mpi: &'static Mpi,
    name: &'static str,
    name_id: OnceLock<u32>,
    function: Function,
    has_wide_counts: bool,
}

/// A thread's latest run of probes and tests that completed nothing.
#[derive(Clone, Copy)]
struct Polling {
    start: u64,
    end: u64,
    /// Their name and stack, if they have not been logged yet. The run is logged as one call.
    unlogged: Option<(u32, Option<u32>)>,
}

thread_local! {
    /// Set during a call. The library calls its own functions, which are not the program's calls.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static POLLING: Cell<Option<Polling>> = const { Cell::new(None) };
}

/// Clears [`INSIDE`], also if an error handler throws an exception.
struct Inside;

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(false);
    }
}

pub fn attach(object: &Object) {
    let (session, communicators, requests) = Default::default();
    let mpi = &*Box::leak(Box::new(Mpi {
        library: Library::new(object),
        session,
        communicators,
        requests,
    }));
    let mut wrappers = FxHashMap::default();
    object.redirect(|symbol, original| {
        let name = symbol.strip_prefix('P').unwrap_or(symbol);
        let (name, has_wide_counts) =
            name.strip_suffix("_c").map_or((name, false), |it| (it, true));
        let function = Function::named(name.strip_prefix("MPI_")?)?;
        *wrappers.entry((original, name.to_owned())).or_insert_with(|| {
            let (name, name_id) = (&*name.to_owned().leak(), OnceLock::new());
            let api = Api { mpi, name, name_id, function, has_wide_counts };
            wrap(symbol, original, move |call| api.called(call))
        })
    });
}

/// State that must be saved before a call, because the call overwrites its handles.
#[derive(Default)]
struct Before {
    handles: Vec<Handle>,
    /// The position of the status argument, and our own buffer if the program passed
    /// `MPI_STATUS_IGNORE`.
    statuses: Option<(usize, Vec<u64>)>,
}

/// What a call has done.
#[derive(Default)]
struct Outcome {
    completed: Vec<(Begun, Option<Status>)>,
    /// Whether the call was a test or a probe that found nothing.
    is_in_vain: bool,
}

impl Api {
    fn called(&self, call: &Invocation) -> usize {
        let session = *self.mpi.session.get_or_init(lifecycle::session);
        let Some(session) = session.filter(|_| !INSIDE.replace(true)) else {
            return call.pass_on();
        };
        let (_inside, library) = (Inside, self.mpi.library.as_ref());
        // SAFETY: the call is of this function.
        let before = library.and_then(|it| session.guard(|| unsafe { self.before(call, it) }));
        let mut before = before.unwrap_or_default();
        let ours = before.statuses.as_mut().filter(|(_, ours)| !ours.is_empty());
        let changed =
            ours.map(|(position, ours)| call.with_word(*position, ours.as_mut_ptr() as usize));
        let (call, start) = (changed.as_ref().unwrap_or(call), quick_now());
        let result = call.pass_on();
        let end = quick_now();
        session.guard(|| {
            let succeeded = library.filter(|_| result as c_int == SUCCESS);
            // SAFETY: the call is of this function, and has succeeded.
            let outcome = succeeded.and_then(|it| unsafe { self.after(call, it, &before, start) });
            self.log(session, outcome.unwrap_or_default(), start, end, result as c_int);
        });
        result
    }

    unsafe fn before(&self, call: &Invocation, library: &Library) -> Before {
        let count = || usize::try_from(call.word(0) as c_int).unwrap_or(0);
        let (array, handles, statuses) = match self.function {
            Function::Complete(Completion { of: Requests::One, statuses, .. }) => {
                (0, 1, Some((statuses, 1)))
            }
            Function::Complete(Completion { statuses, .. }) => {
                (1, count(), Some((statuses, count())))
            }
            Function::Start { is_array: true } => (1, count(), None),
            Function::Start { .. } | Function::FreeRequest | Function::FreeCommunicator => {
                (0, 1, None)
            }
            Function::Begin { ending: Ending::Now { status, .. }, .. } => {
                (0, 0, status.zip(Some(1)))
            }
            _ => (0, 0, None),
        };
        let array = call.word(array);
        let handles = (0..handles).take_while(|_| array != 0);
        // SAFETY: MPI is about to read these too.
        let handles: Vec<_> =
            handles.map(|index| unsafe { library.handle_at(array, index) }).collect();
        if let (Function::FreeCommunicator, [handle]) = (self.function, &handles[..]) {
            lock(&self.mpi.communicators).forget(*handle);
        }
        let ours = |(position, count): (usize, usize)| {
            let is_ignored = call.word(position) == library.abi.status_ignore;
            (
                position,
                vec![0; usize::from(is_ignored) * count * library.abi.status_ints.div_ceil(2)],
            )
        };
        Before { handles, statuses: statuses.map(ours) }
    }

    unsafe fn after(
        &self,
        call: &Invocation,
        library: &Library,
        before: &Before,
        start: u64,
    ) -> Option<Outcome> {
        // SAFETY: a call that has succeeded has read or filled what its arguments point to.
        let int_at = |position, index| unsafe { *(call.word(position) as *const c_int).add(index) };
        let status = |index: usize| {
            let (array, ints) =
                (call.word(before.statuses.as_ref()?.0) as *const c_int, library.abi.status_ints);
            // SAFETY: as above.
            Abi::status(unsafe { std::slice::from_raw_parts(array.add(index * ints), ints) })
        };
        // SAFETY: as above.
        let handle_in = |position| unsafe { library.handle_at(call.word(position), 0) };
        let (requests, mut outcome) = (&self.mpi.requests, Outcome::default());
        match self.function {
            Function::Probe { flag: Some(flag) }
            | Function::Complete(Completion { flag: Some(flag), .. })
            | Function::Begin { ending: Ending::Now { flag: Some(flag), .. }, .. }
                if int_at(flag, 0) == 0 =>
            {
                outcome.is_in_vain = true
            }
            Function::Begin { operations, communicator, ending } => {
                let arguments = Arguments {
                    call,
                    library,
                    name: self.name,
                    has_wide_counts: self.has_wide_counts,
                };
                // SAFETY: as above.
                let described: Vec<_> = unsafe {
                    let on = lock(&self.mpi.communicators)
                        .get(library.handle(call.word(communicator)), library)?;
                    operations
                        .into_iter()
                        .flatten()
                        .filter_map(|it| arguments.describe(it, &on))
                        .collect()
                };
                match ending {
                    Ending::Now { .. } => outcome
                        .completed
                        .extend(described.into_iter().map(|it| (it.begin(start), status(0)))),
                    Ending::Request(place) => {
                        lock(requests).add(handle_in(place), described, start)
                    }
                    Ending::Persistent(place) => {
                        _ = lock(requests).persistent.insert(handle_in(place), described)
                    }
                }
            }
            Function::Complete(Completion { of, is_test, .. }) => {
                let index = |position, index| usize::try_from(int_at(position, index)).ok();
                let indices: Vec<_> = match of {
                    Requests::One | Requests::All => (0..before.handles.len()).collect(),
                    Requests::Any => index(2, 0).into_iter().collect(),
                    Requests::Some => {
                        (0..index(2, 0).unwrap_or(0)).filter_map(|it| index(3, it)).collect()
                    }
                };
                outcome.is_in_vain = is_test && indices.is_empty();
                for (number, index) in indices.into_iter().enumerate() {
                    let begun = lock(requests).take(*before.handles.get(index)?);
                    outcome.completed.extend(begun.into_iter().map(|it| (it, status(number))));
                }
            }
            Function::Start { .. } => {
                let requests = &mut lock(requests);
                for handle in &before.handles {
                    let described = requests.persistent.get(handle).cloned().unwrap_or_default();
                    requests.add(*handle, described, start);
                }
            }
            Function::FreeRequest => {
                let (requests, handle) = (&mut lock(requests), before.handles.first()?);
                requests.persistent.remove(handle);
                outcome.completed.extend(requests.take(*handle).into_iter().map(|it| (it, None)));
            }
            Function::CreateCommunicator { result } if !library.is_null(handle_in(result)) => {
                // SAFETY: it has just been made.
                unsafe { lock(&self.mpi.communicators).add(handle_in(result), library) };
            }
            _ => {}
        }
        Some(outcome)
    }

    fn log(&self, session: &Session, outcome: Outcome, start: u64, end: u64, status: c_int) {
        let name = *self.name_id.get_or_init(|| {
            if self.mpi.library.is_none() {
                let message = "The MPI library has neither Open MPI's ABI nor MPICH's, so MPI \
                               calls are recorded with their times but without sizes and peers.";
                session.notice("messages_not_recorded", message);
            }
            session.name(self.name.as_bytes())
        });
        let (thread, is_recorded) = (thread_id(), session.records_at(start));
        let log_call = |name, start: u64, end: u64, stack, error| {
            let duration = end.saturating_sub(start);
            session.log(Call { name, thread, start, duration, stack, error, ..Call::default() });
        };
        let earlier = POLLING.take();
        let continued = earlier.filter(|polling| start < polling.end + POLLING_NS);
        if let Some(polling) = continued.filter(|it| outcome.is_in_vain && it.unlogged.is_some()) {
            return POLLING.set(Some(Polling { end, ..polling }));
        }
        if let Some(Polling { start, end, unlogged: Some((name, stack)) }) = earlier {
            log_call(name, start, end, stack, None);
        }
        let waited_from = continued.map_or(start, |polling| polling.start);
        for (begun, status) in outcome.completed {
            let completed = self.mpi.library.as_ref().and_then(|it| begun.complete(status, it));
            if let Some((operation, message)) = completed.filter(|_| is_recorded) {
                let (operation, duration) =
                    (session.name(operation.as_bytes()), end.saturating_sub(waited_from));
                session.log(Message { operation, thread, start: waited_from, duration, ..message });
            }
        }
        if !is_recorded {
            return;
        }
        let stack = stacks::of_call(session, Detail::Whole, 0);
        if outcome.is_in_vain {
            return POLLING.set(Some(Polling {
                start,
                end: quick_now(),
                unlogged: Some((name, stack)),
            }));
        }
        let error =
            (status != SUCCESS).then(|| session.name(format!("MPI error {status}").as_bytes()));
        log_call(name, start, end, stack, error);
        if matches!(self.function, Function::Probe { .. }) {
            POLLING.set(Some(Polling { start: waited_from, end: quick_now(), unlogged: None }));
        }
    }
}
