//! Traces HIP calls.
//!
//! Calls are intercepted in HIP's dispatch table, in builds that offer it to rocprofiler-register,
//! and at HIP's exported functions in every build. HIP's single callback for tools is left free for
//! other profilers.

mod arguments;
pub mod bypass;
mod devices;
mod effects;
pub mod graphs;
mod handles;

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{LazyLock, Mutex, OnceLock};

use wavetap_gpu_sys::hip::{
    CONTEXT_IS_DESTROYED, DISPATCH_TABLE, Functions, INVALID_HANDLE, PER_THREAD,
};
use wavetap_gpu_sys::rocprofiler::DispatchTable;

use super::origin::{self, Current, Origin};
use crate::call::{self, Role};
use crate::clock::quick_now;
use crate::interpose::{Invocation, Object, wrap};
use crate::lifecycle;
use crate::log::Call;
use crate::session::Session;
use crate::stacks::{self, Detail};
use crate::system::{self, lock, thread_id};
use arguments::{Arguments, Kernel, Layout};
use effects::{Effect, Named};
use graphs::{Graphs, Node, Symbol};

/// A function that only HIP itself exports, and no library that interposes on HIP.
pub const MARKER: &CStr = c"hipExtStreamGetCUMask";

/// One copy of HIP.
struct Hip {
    functions: Functions,
    /// The session at HIP's first call. A forked child cannot use a HIP that has started, and
    /// records nothing.
    session: OnceLock<Option<&'static Session>>,
    /// The device of each ordinal. HIP can only be asked once a call has started it.
    devices: OnceLock<Vec<Option<u32>>>,
}

/// One wrapped HIP function.
struct Api {
    hip: &'static Hip,
    name: String,
    /// The id of the name in the log, once it has one.
    name_id: AtomicU32,
    role: Role,
    detail: Detail,
    layout: Layout,
    effect: Option<Effect>,
    /// Whether the function is traced even while recording is paused and no stream is being
    /// captured.
    is_always_followed: bool,
}

static IS_LOADED: AtomicBool = AtomicBool::new(false);
static CODE: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());
static GRAPHS: LazyLock<Graphs> = LazyLock::new(Graphs::default);

/// Whether the process has loaded HIP.
pub fn is_present() -> bool {
    IS_LOADED.load(Acquire)
}

fn is_code_of_hip(address: usize) -> bool {
    lock(&CODE).iter().any(|code| code.contains(&address))
}

/// The number of a `hipStream_t`, in a process with HIP.
pub fn stream_number(stream: usize) -> Option<u32> {
    is_present().then(|| handles::stream_number(stream))
}

pub fn attach(library: &Object) {
    let Some(hip) = Hip::new(|name| library.function(name)) else { return };
    lock(&CODE).extend(library.code());
    library.redirect(|symbol, original| hip.wrapper(function_name(symbol)?, original));
}

pub fn attach_table(mut table: DispatchTable) {
    let known: Vec<_> =
        table.named(DISPATCH_TABLE).map(|(name, function)| (name, *function)).collect();
    let find =
        |wanted: &CStr| known.iter().find(|it| it.0.as_bytes() == wanted.to_bytes()).map(|it| it.1);
    let Some(hip) = Hip::new(find) else { return };
    for (name, function) in table.named(DISPATCH_TABLE) {
        *function = hip.wrapper(name, *function).unwrap_or(*function);
    }
}

/// The HIP function that a symbol names. Two HIP functions have mangled C++ symbols.
fn function_name(symbol: &str) -> Option<&str> {
    const CPP: [&str; 2] = ["hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel"];
    match symbol.strip_prefix("_Z24") {
        Some(rest) => CPP.into_iter().find(|name| rest.starts_with(name)),
        None => symbol.starts_with("hip").then_some(symbol),
    }
}

impl Hip {
    fn new(find: impl Fn(&CStr) -> Option<usize>) -> Option<&'static Self> {
        // SAFETY: each address is that of the function with the name.
        let functions = unsafe { Functions::find(find) }.ok()?;
        IS_LOADED.store(true, Release);
        Some(Box::leak(Box::new(Self {
            functions,
            session: OnceLock::new(),
            devices: OnceLock::new(),
        })))
    }

    fn wrapper(&'static self, name: &str, original: usize) -> Option<usize> {
        let (name, is_per_thread) =
            name.strip_suffix("_spt").map_or((name, false), |it| (it, true));
        let (role, stem) = (Role::of(name), name.strip_prefix("hip")?);
        (role != Role::Ignored && wavetap_gpu_sys::hip::returns_status(stem)).then_some(())?;
        let effect = effects::of(stem);
        let api = Api {
            hip: self,
            name: name.to_owned(),
            name_id: AtomicU32::new(0),
            role,
            detail: Detail::of(name, role),
            layout: Layout::of(stem, is_per_thread),
            effect,
            is_always_followed: matches!(role, Role::LaunchGraph | Role::Resume | Role::Pause)
                || effect.is_some_and(Effect::is_needed_while_paused),
        };
        wrap(name, original, move |call| api.called(call))
    }

    /// Logs HIP's version and devices. Call this only after a HIP call that succeeded: up to HIP 6,
    /// every call overwrites the last error, which the program may still read.
    fn describe_once(&self, session: &Session) {
        /// The dispatch table and the exported functions may belong to the same copy of HIP.
        static IS_LOGGED: AtomicBool = AtomicBool::new(false);
        let Some(runtime) = super::attached().filter(|runtime| runtime.is_open()) else { return };
        self.devices.get_or_init(|| {
            let mut number = 0;
            (self.functions.version)(&mut number);
            let (major, minor) = (number / 10_000_000, number / 100_000 % 100);
            let devices = devices::describe(&self.functions, runtime);
            if !IS_LOGGED.swap(true, Relaxed) {
                session.log(crate::log::Runtime { description: format!("HIP {major}.{minor}") });
                let numbered =
                    devices.iter().zip(0..).filter_map(|(it, ordinal)| Some((ordinal, (*it)?)));
                numbered.for_each(|(ordinal, device)| {
                    _ = session.log(crate::log::Ordinal { device, ordinal })
                });
            }
            devices
        });
    }

    /// # Safety
    /// HIP has just been asked to launch the kernel, and `stream` is from [`stream_to_ask_about`].
    unsafe fn kernel_name(&self, kernel: Kernel, stream: usize) -> *const c_char {
        // SAFETY: HIP checks a host function against its own list, and has read a module's.
        unsafe {
            match kernel {
                Kernel::Host(address) => (self.functions.host_function_name)(address, stream),
                Kernel::Module(handle) => (self.functions.module_function_name)(handle),
            }
        }
    }
}

/// A stream that is safe to pass to HIP's query functions, for a call that ended with `status`.
/// Some of them dereference any handle, so a special or invalid handle is replaced by the null
/// stream, which is on the same device.
fn stream_to_ask_about(arguments: &Arguments, status: c_int) -> usize {
    let is_suspect = [INVALID_HANDLE, CONTEXT_IS_DESTROYED].contains(&status);
    arguments.stream.filter(|stream| *stream > PER_THREAD && !is_suspect).unwrap_or(0)
}

/// A call between its entry and its return.
struct Entered {
    current: Current,
    arguments: Arguments,
    event: Option<u64>,
    /// Whether the call is captured, and so only adds a node to a graph.
    is_captured: bool,
}

impl Api {
    #[inline]
    fn called(&self, call: &Invocation) -> usize {
        let session = self.hip.session.get_or_init(lifecycle::session);
        let Some(session) = *session else { return call.pass_on() };
        let is_needed =
            || self.is_always_followed || GRAPHS.is_capturing() || self.hip.devices.get().is_none();
        if session.is_paused() && !is_needed() {
            session.guard(|| bypass::open(call, || session.is_paused() && !is_needed()));
        }
        if origin::is_in_call() {
            call.pass_on()
        } else if is_needed() || session.records_at(quick_now()) {
            self.follow(session, call)
        } else {
            origin::within(None, || call.pass_on())
        }
    }

    #[inline(never)]
    fn follow(&self, session: &'static Session, call: &Invocation) -> usize {
        // The tracer's own calls into HIP must not be recorded either.
        origin::within(None, || {
            let entered = session.guard(|| self.enter(session, call));
            let result = origin::within(entered.as_ref().map(|it| &it.current), || call.pass_on());
            entered.and_then(|entered| {
                session.guard(|| self.leave(session, call, entered, result as c_int))
            });
            result
        })
    }

    fn enter(&self, session: &'static Session, call: &Invocation) -> Entered {
        self.role.obey(session);
        let (time, correlation, arguments) =
            (quick_now(), origin::new_correlation(), self.layout.read(call));
        let (is_recorded, is_graph) = (session.records_at(time), self.role == Role::LaunchGraph);
        let stream = arguments.stream.map(handles::stream_number);
        let event = arguments.event.map(handles::event_number);
        let is_captured = self.role.gives_work() && stream.is_some_and(|it| GRAPHS.captures(it));
        self.effect.inspect(|effect| effect.before(&GRAPHS, call));
        if self.role.gives_work() && (is_recorded || is_captured) {
            call::begin_submitting(session, correlation, time, is_captured);
        }
        let origin = Origin {
            is_recorded,
            time,
            correlation: Some(correlation),
            stream,
            is_graph,
            replay: (is_graph && !is_captured)
                .then(|| GRAPHS.launch(call.word(0), is_recorded))
                .flatten(),
            copy: arguments.transfer.filter(|_| is_recorded || is_captured).map(|it| it.locate()),
        };
        Entered {
            current: Current { origin, submitted_to: Cell::new(None) },
            arguments,
            event,
            is_captured,
        }
    }

    fn leave(&self, session: &'static Session, call: &Invocation, entered: Entered, status: c_int) {
        let Entered { current: Current { origin, submitted_to }, arguments, event, is_captured } =
            entered;
        let (end, stream) = (quick_now(), origin.stream);
        if status == 0 && self.hip.devices.get().is_none() {
            self.hip.describe_once(session);
        }
        if let Some(effect) = self.effect {
            let captured_before = stream.is_some_and(|it| GRAPHS.captures(it));
            effect.after(&GRAPHS, call, Named { stream, event }, status == 0);
            match (self.role, captured_before) {
                (Role::BeginCapture, false) if status == 0 => {
                    bypass::close_all();
                    crate::torch::count_capture(session, 1);
                }
                (Role::EndCapture, true) if stream.is_some_and(|it| !GRAPHS.captures(it)) => {
                    crate::torch::count_capture(session, -1);
                }
                _ => {}
            }
        }
        if !origin.is_recorded && !is_captured {
            return;
        }
        if is_captured && status == 0 {
            self.add_node(&origin, &arguments);
        }
        // Where the stream is not known, a launch that submits nothing may have been captured.
        let may_be_captured = is_captured
            || stream.is_none() && submitted_to.get().is_none() && GRAPHS.is_capturing();
        let asked_stream = stream_to_ask_about(&arguments, status);
        let mut logged = Call {
            name: self.name_id(session),
            launches: call::launches(self.role, may_be_captured),
            thread: thread_id(),
            correlation: origin.correlation,
            start: origin.time,
            duration: end.saturating_sub(origin.time),
            device: self
                .role
                .launches()
                .then(|| submitted_to.get().or_else(|| self.device_of(asked_stream)))
                .flatten(),
            stream,
            event,
            ..Call::default()
        };
        if status != 0 {
            // SAFETY: HIP returns C strings or null.
            unsafe {
                logged.error = session.c_name((self.hip.functions.error_name)(status));
                logged.kernel = arguments
                    .launch
                    .filter(|_| status != INVALID_HANDLE)
                    .and_then(|it| session.c_name(self.hip.kernel_name(it.kernel, asked_stream)));
            }
        }
        crate::collectives::observe(session, &logged, is_captured);
        if origin.is_recorded {
            logged.stack = stacks::of_call(session, self.detail, logged.duration);
            session.log(logged);
        }
        if self.role.gives_work() {
            call::end_submitting(session);
        } else if self.role == Role::Wait {
            session.write_soon();
        }
    }

    fn name_id(&self, session: &Session) -> u32 {
        if self.name_id.load(Acquire) == 0 {
            self.name_id.store(session.name(self.name.as_bytes()), Release);
        }
        self.name_id.load(Acquire)
    }

    fn device_of(&self, stream: usize) -> Option<u32> {
        // SAFETY: the stream is from `stream_to_ask_about`.
        let ordinal = unsafe { (self.hip.functions.stream_device)(stream) };
        *self.hip.devices.get()?.get(usize::try_from(ordinal).ok()?)?
    }

    fn add_node(&self, origin: &Origin, arguments: &Arguments) -> Option<()> {
        let node = match arguments.launch {
            Some(launch) => {
                // SAFETY: HIP has accepted the launch, and returns a C string or null.
                let name = unsafe {
                    system::text(
                        self.hip.kernel_name(launch.kernel, stream_to_ask_about(arguments, 0)),
                    )
                }?;
                Node::Kernel((Symbol::new(&name), launch.grid, launch.workgroup))
            }
            None => Node::Transfer(origin.copy?),
        };
        GRAPHS.add(origin.stream?, origin.correlation?, node);
        Some(())
    }
}
