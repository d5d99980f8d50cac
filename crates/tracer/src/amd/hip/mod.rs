//! HIP's calls, and which of them each packet and copy comes from.

mod arguments;
mod callbacks;
mod devices;
pub mod host_functions;

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use super::runtime;
use crate::call::{self, Captures, Role};
use crate::clock::quick_now;
use crate::library::{Library, functions};
use crate::log::{Call, Transfer, Work};
use crate::session::Session;
use crate::system::{self, lock, now, thread_id};
use arguments::{Arguments, Layout};

functions! {
    /// None of these fails, so none leaves an error for the program to find.
    Functions {
        api_name = c"hipApiName": extern "C" fn(u32) -> *const c_char,
        version = c"hipRuntimeGetVersion": extern "C" fn(&mut c_int) -> c_int,
        peek_at_last_error = c"hipPeekAtLastError": extern "C" fn() -> c_int,
        error_name = c"hipGetErrorName": extern "C" fn(c_int) -> *const c_char,
        device_count = c"hipGetDeviceCount": extern "C" fn(&mut c_int) -> c_int,
        bus_id = c"hipDeviceGetPCIBusId": extern "C" fn(&mut [u8; 32], c_int, c_int) -> c_int,
        uuid = c"hipDeviceGetUuid": extern "C" fn(&mut [u8; 16], c_int) -> c_int,
        stream_device = c"hipGetStreamDeviceId": unsafe extern "C" fn(usize) -> c_int,
        host_function_name = c"hipKernelNameRefByPtr": unsafe extern "C" fn(usize, usize) -> *const c_char,
        module_function_name = c"hipKernelNameRef": unsafe extern "C" fn(usize) -> *const c_char,
    }
}

struct Hip {
    session: &'static Session,
    functions: Functions,
    /// HIP cannot be asked anything while it starts the HSA runtime, so this waits for its first call.
    started: OnceLock<Started>,
    apis: Vec<OnceLock<Api>>,
    captures: Captures,
    streams: Mutex<Streams>,
    next_look_for_libraries: AtomicU64,
}

struct Started {
    /// `None` if this version's callbacks are not understood.
    protocol: Option<callbacks::Protocol>,
    /// The device of each ordinal.
    devices: Vec<Option<u32>>,
    /// From HIP 7 an error stays until it is read, so it may be an earlier call's.
    errors_are_sticky: bool,
    /// With `AMD_DIRECT_DISPATCH=0`, packets are written by a thread of HIP's after the call.
    submits_in_call: bool,
}

struct Api {
    name: u32,
    role: Role,
    layout: Option<Layout>,
}

#[derive(Default)]
struct Streams {
    numbers: HashMap<usize, u32>,
    last_number: u32,
}

static HIP: OnceLock<Option<Hip>> = OnceLock::new();

/// An id for a call, of HIP or of HSA.
pub fn new_correlation() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

/// Whether the process has loaded HIP.
pub fn is_present() -> bool {
    HIP.get().is_some()
}

fn hip() -> Option<&'static Hip> {
    HIP.get()?.as_ref()
}

/// Where a piece of GPU work comes from.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    /// Decided once for a call and its work, so that a window holds both or neither.
    pub is_recorded: bool,
    pub time: u64,
    correlation: Option<u64>,
    stream: Option<u32>,
    is_graph: bool,
    /// What the call asked to be copied or filled.
    pub transfer: Option<Transfer>,
}

impl Origin {
    pub fn outside_any_call(session: &Session, time: u64) -> Self {
        Self { is_recorded: session.records_at(time), time, ..Self::default() }
    }

    /// Ties work that comes from no call of HIP to the HSA call that the thread is in, if any.
    pub fn or_in_hsa_call(self) -> Self {
        Self { correlation: self.correlation.or_else(super::hsa_calls::giving_work), ..self }
    }

    /// A record of work from here, with neither a kernel nor a transfer yet.
    pub fn work(&self, session: &Session, device: u32, queue: Option<u32>) -> Work {
        Work {
            id: session.new_id(),
            device,
            // A graph's branches run side by side on streams of HIP's own, so its lanes are queues.
            stream: self.stream.filter(|_| !self.is_graph),
            queue,
            correlation: self.correlation,
            graph: self.is_graph,
            submitted: Some(self.time),
            ..Work::default()
        }
    }
}

/// The outermost HIP call that a thread is in.
#[derive(Clone, Copy)]
struct Current {
    api: &'static Api,
    origin: Origin,
    arguments: Arguments,
    /// The device that the call last submitted anything to.
    submitted_to: Option<u32>,
    earlier_error: c_int,
}

thread_local! {
    /// Set during a call and during our own questions. HIP calls itself, and reports those too.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static CURRENT: Cell<Option<Current>> = const { Cell::new(None) };
}

/// The number of a `hipStream_t`, in a process with HIP.
pub fn stream_number(stream: usize) -> Option<u32> {
    Some(hip()?.stream_number(stream, false))
}

/// The calling thread is about to submit work to `device`.
pub fn submitting(session: &Session, device: u32) -> Origin {
    let Some(mut current) = CURRENT.get() else { return Origin::outside_any_call(session, now()) };
    current.submitted_to = Some(device);
    CURRENT.set(Some(current));
    current.origin
}

/// Registers with HIP, if the process has loaded it by now.
pub fn attach_if_loaded(session: &'static Session) {
    if HIP.get().is_some() {
        return;
    }
    let Some(library) = Library::loaded("libamdhip64") else { return };
    let mut outcome = None;
    HIP.get_or_init(|| {
        let functions =
            Functions::load(library).map_err(|missing| outcome = Some(Err(missing))).ok()?;
        outcome = Some(Ok(()));
        Some(Hip {
            session,
            functions,
            started: OnceLock::new(),
            apis: (0..callbacks::MOST_APIS).map(|_| OnceLock::new()).collect(),
            captures: Captures::default(),
            streams: Mutex::default(),
            next_look_for_libraries: AtomicU64::new(0),
        })
    });
    if let Some(Err(missing)) =
        outcome.map(|loaded| loaded.and_then(|()| callbacks::register(library)))
    {
        report_unknown(session, &format!("this HIP has no {missing}"));
    }
}

fn report_unknown(session: &Session, reason: &str) {
    let message = format!(
        "Its HIP calls and streams are not recorded, and its launches are not counted against \
         its kernels: {reason}. Kernels and copies are recorded; --backend rocprofv3 may give the rest."
    );
    session.notice("calls_not_recorded", message);
}

impl Hip {
    /// A thread enters a HIP function. If it is to be followed, `leave` must come after.
    fn enter(&'static self, id: u32) -> Option<(callbacks::Protocol, &'static Api)> {
        if INSIDE.replace(true) {
            return None;
        }
        let entered = self.session.guard(|| {
            let started = self.start_once()?;
            let (protocol, api) =
                (started.protocol?, self.api(id).filter(|api| api.role != Role::Ignored)?);
            api.role.obey(self.session);
            let time = quick_now();
            if time > self.next_look_for_libraries.load(Relaxed) {
                self.next_look_for_libraries.store(time + 100_000_000, Relaxed);
                crate::torch::attach_if_loaded(self.session);
            }
            let correlation = new_correlation();
            let origin = Origin {
                correlation: Some(correlation),
                is_graph: api.role == Role::LaunchGraph,
                ..Origin::outside_any_call(self.session, time)
            };
            if origin.is_recorded && api.role.gives_work() {
                call::begin_submitting(self.session, correlation, time);
            }
            let may_submit_nothing = self.captures.any() || !started.submits_in_call;
            let asks = api.role.launches() && started.errors_are_sticky && may_submit_nothing;
            let earlier_error = if asks { (self.functions.peek_at_last_error)() } else { 0 };
            let arguments = Arguments::default();
            CURRENT.set(Some(Current {
                api,
                origin,
                arguments,
                submitted_to: None,
                earlier_error,
            }));
            Some((protocol, api))
        });
        INSIDE.set(matches!(entered, Some(Some(_))));
        entered?
    }

    fn start_once(&self) -> Option<&Started> {
        // Up to HIP 6 each call overwrites the last error, so ours wait until there is none.
        if self.started.get().is_none() && (self.functions.peek_at_last_error)() != 0 {
            return None;
        }
        Some(self.started.get_or_init(|| {
            let mut number = 0;
            (self.functions.version)(&mut number);
            let version = (number / 10_000_000, number / 100_000 % 100);
            let description = format!("HIP {}.{}", version.0, version.1);
            let protocol = callbacks::Protocol::of(version);
            if protocol.is_none() {
                report_unknown(
                    self.session,
                    &format!("this wavetap does not know the callbacks of {description}"),
                );
            }
            self.session.log(crate::log::Runtime { description });
            Started {
                protocol,
                devices: devices::describe(&self.functions, runtime()),
                errors_are_sticky: version.0 >= 7,
                submits_in_call: std::env::var_os("AMD_DIRECT_DISPATCH")
                    .is_none_or(|value| value != "0"),
            }
        }))
    }

    fn api(&self, id: u32) -> Option<&Api> {
        Some(self.apis.get(id as usize)?.get_or_init(|| {
            // SAFETY: HIP returns a string constant.
            let name = unsafe { system::text((self.functions.api_name)(id)) }.unwrap_or_default();
            Api {
                name: self.session.name(name.as_bytes()),
                role: Role::of(&name),
                layout: Layout::of(&name),
            }
        }))
    }

    /// # Safety
    /// `data` is the `hip_api_data_t` of the call that was entered, with its arguments filled in.
    unsafe fn read_arguments(&self, data: *const c_void) {
        self.session.guard(|| {
            let mut current = CURRENT.get()?;
            // SAFETY: the caller's promise.
            current.arguments = unsafe { current.api.layout?.read(data) };
            let Arguments { stream, destroys_stream, transfer, .. } = current.arguments;
            current.origin.stream =
                stream.map(|stream| self.stream_number(stream, destroys_stream));
            if current.origin.is_recorded {
                current.origin.transfer = transfer.map(|transfer| transfer.locate(runtime()));
            }
            CURRENT.set(Some(current));
            Some(())
        });
    }

    /// The null stream is 0. Others count from 1, and one made at a freed address is a new one.
    fn stream_number(&self, stream: usize, is_destroyed: bool) -> u32 {
        const LEGACY: usize = 1;
        const PER_THREAD: usize = 2;
        let key = match stream {
            0 | LEGACY => return 0,
            // Odd, and so no stream's address.
            PER_THREAD => (thread_id() as usize) << 1 | 1,
            address => address,
        };
        let Streams { numbers, last_number } = &mut *lock(&self.streams);
        if is_destroyed {
            return numbers.remove(&key).unwrap_or(0);
        }
        *numbers.entry(key).or_insert_with(|| {
            *last_number += 1;
            *last_number
        })
    }

    fn leave(&self) {
        let current = CURRENT.take();
        self.session.guard(|| {
            let (current, end) = (current?, quick_now());
            self.captures.observe(current.api.role);
            current.origin.is_recorded.then_some(())?;
            let call = self.describe(&current, end);
            crate::collectives::observe(self.session, &call, false);
            self.session.log(call);
            if current.api.role.gives_work() {
                call::end_submitting(self.session);
            }
            (current.api.role == Role::Wait).then(|| self.session.write_soon())
        });
        INSIDE.set(false);
    }

    fn describe(&self, current: &Current, end: u64) -> Call {
        let Current { api, origin, submitted_to, .. } = *current;
        let is_unexplained = api.role.launches() && submitted_to.is_none();
        let mut call = Call {
            name: api.name,
            launches: call::launches(api.role, is_unexplained && self.captures.any()),
            thread: thread_id(),
            correlation: origin.correlation,
            start: origin.time,
            duration: end.saturating_sub(origin.time),
            device: submitted_to.filter(|_| api.role.launches()),
            ..Call::default()
        };
        if is_unexplained {
            self.explain(current, &mut call);
        }
        call
    }

    /// For a launch that submitted nothing. The callbacks do not give a call's result, but HIP
    /// has stored it for the program to ask for.
    fn explain(&self, current: &Current, call: &mut Call) {
        let (functions, Arguments { stream, kernel, .. }) = (&self.functions, current.arguments);
        let error = (functions.peek_at_last_error)();
        // SAFETY: HIP checks streams and host functions against its own lists, and a module
        // function is one that the launch itself has just read. It returns C strings or null.
        unsafe {
            let ordinal = usize::try_from((functions.stream_device)(stream.unwrap_or(0))).ok();
            call.device = ordinal.and_then(|ordinal| *self.started.get()?.devices.get(ordinal)?);
            if error != 0 && error != current.earlier_error {
                call.error = self.session.c_name((functions.error_name)(error));
                call.kernel = kernel.and_then(|kernel| {
                    self.session.c_name(match kernel {
                        arguments::Kernel::Host(address) => {
                            (functions.host_function_name)(address, stream.unwrap_or(0))
                        }
                        arguments::Kernel::Module(handle) => {
                            (functions.module_function_name)(handle)
                        }
                    })
                });
            }
        }
    }
}
