//! The program's own profiler: PyTorch's, JAX's, Triton's Proton, or any other client of CUPTI.
//!
//! CUPTI serves one client at a time, and if several copies are loaded, only the first to start
//! works. So every function of every copy is wrapped. The program has priority: when it calls
//! CUPTI, the tracer releases CUPTI before the call proceeds, and takes it back once the program
//! has stopped tracing.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CString, c_void};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{mem, slice};

use wavetap_gpu_sys::cuda::{SUCCESS, Status};
use wavetap_gpu_sys::cupti::{BufferCompleted, BufferRequested, INVALID, RESOURCE};

use super::libraries::Cupti;
use super::{CUDA, Cuda, calls};
use crate::interpose::{self, Invocation, Object};
use crate::system::{lock, now};

/// A profiler that has configured CUPTI but traces nothing counts as stopped after this long.
const QUIET_NS: u64 = 200_000_000;
/// The `CUpti_ActivityKind`s of copies, fills, kernels and calls. Profilers leave some others on.
const MAIN_KINDS: [u32; 7] = {
    use wavetap_gpu_sys::cupti::activity::*;
    [COPY, PEER_COPY, FILL, KERNEL, SERIAL_KERNEL, DRIVER_CALL, RUNTIME_CALL]
};
/// In place of a callback id, for a whole domain.
const WHOLE_DOMAIN: u32 = u32::MAX;
const DOMAINS: std::ops::RangeInclusive<u32> = 1..=6;

type Clock = extern "C" fn() -> u64;
/// No CUPTI function has more arguments than this.
type Arguments = [usize; 8];

/// What the program has asked of CUPTI since it last finalized it.
#[derive(Default)]
struct Profiler {
    has_used_cupti: bool,
    calls_under_way: u32,
    last_call: u64,
    subscriber: Option<usize>,
    /// The enabled callbacks, as pairs of domain and id.
    callbacks: BTreeSet<(u32, u32)>,
    kinds: BTreeSet<u32>,
    /// The number of counter or sample collections that the program has in progress.
    collections: u32,
    clock: Option<Clock>,
    buffers: Option<(BufferRequested, BufferCompleted)>,
    /// The attributes that the program set while the tracer had CUPTI. They are applied later.
    deferred_attributes: Vec<(u32, Vec<u8>)>,
}

static PROFILER: Mutex<Option<Profiler>> = Mutex::new(None);
/// Only changed while the profiler is locked.
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
/// An address in the first copy of CUPTI that the program has started.
static COPY_IN_USE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_OURSELVES: Cell<bool> = const { Cell::new(false) };
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

fn with_profiler<T>(body: impl FnOnce(&mut Profiler) -> T) -> T {
    body(lock(&PROFILER).get_or_insert_default())
}

/// Whether the program's profiler needs CUPTI now.
pub fn is_active() -> bool {
    IS_ACTIVE.load(SeqCst)
}

/// Whether CUPTI holds something of the program's, which `cuptiFinalize` would destroy.
pub fn has_used_cupti() -> bool {
    with_profiler(|it| it.has_used_cupti)
}

pub fn copy_in_use() -> Option<usize> {
    Some(COPY_IN_USE.load(Relaxed)).filter(|address| *address != 0)
}

/// A subscription that the program has kept, as PyTorch does. The tracer may borrow it.
pub fn subscriber() -> Option<usize> {
    with_profiler(|it| it.subscriber)
}

pub fn wants_callback(domain: u32, id: u32) -> bool {
    with_profiler(|it| [id, WHOLE_DOMAIN].iter().any(|id| it.callbacks.contains(&(domain, *id))))
}

/// For a buffer of the program's that CUPTI hands back late.
pub fn buffer_handler() -> Option<BufferCompleted> {
    with_profiler(|it| it.buffers).map(|(_, completed)| completed)
}

/// Puts the program's clock and buffers back in place of the tracer's.
pub fn restore(cupti: &Cupti) {
    let (clock, buffers) = with_profiler(|it| (it.clock, it.buffers));
    (cupti.api.register_clock)(clock.unwrap_or(default_clock));
    buffers.map(|(requested, completed)| (cupti.api.register_buffers)(requested, completed));
}

/// CUPTI's own clock on Linux, which cannot be asked for again once it has been replaced.
extern "C" fn default_clock() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// Marks the program's profiler as stopped if it has been idle for [`QUIET_NS`].
pub fn look_for_end() {
    with_profiler(|it| {
        if it.is_idle() && now() > it.last_call + QUIET_NS {
            IS_ACTIVE.store(false, SeqCst);
        }
    });
}

/// Until this is dropped, the thread's calls of CUPTI are the tracer's own.
pub struct Ourselves(bool);

impl Ourselves {
    pub fn begin() -> Self {
        Self(IS_OURSELVES.replace(true))
    }
}

impl Drop for Ourselves {
    fn drop(&mut self) {
        IS_OURSELVES.set(self.0);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Function {
    /// A query, or a function that only works on the caller's own data.
    Harmless,
    Timestamp,
    SetAttribute,
    Flush,
    Subscribe,
    Unsubscribe,
    EnableCallback,
    EnableDomain,
    EnableAllDomains,
    /// Holds the position of the activity kind among the function's arguments.
    EnableKind(usize),
    DisableKind(usize),
    RegisterClock,
    RegisterBuffers,
    OtherSetting,
    BeginCollecting,
    EndCollecting,
    Finalize,
}

impl Function {
    fn named(name: &str) -> Option<Self> {
        let name = name.strip_prefix("cupti")?;
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        Some(match name {
            "GetTimestamp" => Self::Timestamp,
            "ActivitySetAttribute" => Self::SetAttribute,
            "ActivityFlushAll" | "ActivityFlush" => Self::Flush,
            "Subscribe" | "Subscribe_v2" => Self::Subscribe,
            "Unsubscribe" => Self::Unsubscribe,
            "EnableCallback" => Self::EnableCallback,
            "EnableDomain" => Self::EnableDomain,
            "EnableAllDomains" => Self::EnableAllDomains,
            "ActivityEnable" | "ActivityEnableAndDump" => Self::EnableKind(0),
            "ActivityEnableContext" | "ActivityEnable_v2" | "ActivityEnableAndDump_v2" => {
                Self::EnableKind(1)
            }
            "ActivityDisable" => Self::DisableKind(0),
            "ActivityDisableContext" | "ActivityDisable_v2" => Self::DisableKind(1),
            "ActivityRegisterTimestampCallback" => Self::RegisterClock,
            "ActivityRegisterCallbacks" => Self::RegisterBuffers,
            "Finalize" => Self::Finalize,
            "RangeProfilerEnable"
            | "PCSamplingEnable"
            | "PmSamplingEnable"
            | "SassMetricsEnable"
            | "ProfilerBeginSession"
            | "EventGroupEnable" => Self::BeginCollecting,
            "RangeProfilerDisable"
            | "PCSamplingDisable"
            | "PmSamplingDisable"
            | "SassMetricsDisable"
            | "ProfilerEndSession"
            | "EventGroupDisable" => Self::EndCollecting,
            _ if starts_with_any(&["ActivityEnable", "ActivityRegister", "ActivityConfigure"])
                || starts_with_any(&["ActivitySet", "ActivityFlushPeriod", "Set", "Enable"])
                || starts_with_any(&[
                    "ProfilerInitialize",
                    "EventGroupCreate",
                    "SassMetricsSetConfig",
                ]) =>
            {
                Self::OtherSetting
            }
            _ => Self::Harmless,
        })
    }
}

/// A copy of CUPTI has been loaded.
pub fn attach(cupti: &Object) {
    let Some(copy) = cupti.function(c"cuptiGetVersion") else { return };
    cupti.redirect(|name, original| {
        let wrapped = Wrapped {
            function: Function::named(name)?,
            name: CString::new(name).ok()?,
            copy,
            original,
            in_our_copy: OnceLock::new(),
        };
        // SAFETY: the call is one of the function of that name.
        interpose::wrap(name, original, move |call| unsafe { wrapped.run(call) } as usize)
    });
}

struct Wrapped {
    function: Function,
    name: CString,
    /// An address in the copy of CUPTI that the function belongs to.
    copy: usize,
    original: usize,
    in_our_copy: OnceLock<Option<usize>>,
}

impl Wrapped {
    unsafe fn run(&self, call: &Invocation) -> Status {
        if IS_OURSELVES.get() || crate::session::is_in_tracer() {
            return call.pass_on() as Status;
        }
        let cuda = CUDA.get().filter(|cuda| !cuda.session.is_abandoned());
        let mut arguments: Arguments = std::array::from_fn(|position| call.word(position));
        let is_ours = cuda.is_some_and(|cuda| cuda.has_cupti.load(SeqCst)) && !is_active();
        // SAFETY: the caller's promise that these are the function's arguments.
        unsafe {
            match self.function {
                Function::Harmless => return self.call(cuda, arguments),
                Function::Timestamp
                | Function::SetAttribute
                | Function::Flush
                | Function::DisableKind(_)
                    if is_ours =>
                {
                    return with_profiler(|it| it.answer_for_cupti(self.function, &arguments));
                }
                Function::Timestamp | Function::SetAttribute => return self.call(cuda, arguments),
                Function::Subscribe => share_callback(&mut arguments),
                _ => {}
            }
            let under_way = UnderWay::begin();
            let is_finalized =
                cuda.is_some_and(|it| it.give_way(self.function == Function::Finalize));
            let _ = COPY_IN_USE.compare_exchange(0, self.copy, Relaxed, Relaxed);
            with_profiler(|it| it.has_used_cupti = true);
            let status = match self.function {
                Function::Finalize if is_finalized => SUCCESS,
                _ => self.call(cuda.inspect(|cuda| apply_deferred(cuda)), arguments),
            };
            if status == SUCCESS {
                with_profiler(|it| it.follow(self.function, &arguments));
            }
            if under_way.end(matches!(self.function, Function::Flush | Function::Finalize)) {
                cuda.inspect(|cuda| cuda.follow_other_profilers());
            }
            status
        }
    }

    /// Calls the function, in the tracer's copy of CUPTI if the tracer was the first to start one.
    unsafe fn call(&self, cuda: Option<&Cuda>, arguments: Arguments) -> Status {
        type Any = unsafe extern "C-unwind" fn(
            usize,
            usize,
            usize,
            usize,
            usize,
            usize,
            usize,
            usize,
        ) -> Status;
        let ours = cuda.filter(|cuda| cuda.has_started_cupti.load(SeqCst)).and_then(Cuda::cupti);
        let address = ours.and_then(|cupti| {
            *self.in_our_copy.get_or_init(|| {
                // SAFETY: only the address is taken.
                let found: usize = unsafe { cupti.library.function(&self.name) }?;
                Some(interpose::wrapped_by(found).map_or(found, |(_, original)| original))
            })
        });
        let [a, b, c, d, e, f, g, h] = arguments;
        // SAFETY: a function ignores the arguments that it does not have.
        unsafe {
            mem::transmute::<usize, Any>(address.unwrap_or(self.original))(a, b, c, d, e, f, g, h)
        }
    }
}

fn apply_deferred(cuda: &Cuda) {
    let _ourselves = Ourselves::begin();
    for (attribute, value) in with_profiler(|it| mem::take(&mut it.deferred_attributes)) {
        cuda.cupti().map(|cupti| cupti.set_attribute(attribute, &value));
    }
}

/// A call of the program's that needs CUPTI. An exception may end it.
struct UnderWay;

impl UnderWay {
    fn begin() -> Self {
        with_profiler(|it| {
            it.calls_under_way += 1;
            IS_ACTIVE.store(true, SeqCst);
        });
        Self
    }

    /// Ends the call, and returns whether the profiler has now stopped. `is_closing` is true for
    /// the calls that profilers usually end with.
    fn end(self, is_closing: bool) -> bool {
        drop(self);
        with_profiler(|it| {
            // CUPTI must not be started from within its own callback.
            let has_stopped = is_closing && it.is_idle() && !IS_IN_CALLBACK.get();
            IS_ACTIVE.fetch_and(!has_stopped, SeqCst);
            has_stopped
        })
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        with_profiler(|it| (it.calls_under_way, it.last_call) = (it.calls_under_way - 1, now()));
    }
}

impl Profiler {
    fn is_idle(&self) -> bool {
        self.calls_under_way == 0
            && self.kinds.is_empty()
            && self.collections == 0
            && self.callbacks.iter().all(|(domain, _)| *domain == RESOURCE)
    }

    /// Emulates the CUPTI calls that a stopped profiler may still make, so that they do not disturb
    /// the tracer.
    unsafe fn answer_for_cupti(&mut self, function: Function, arguments: &Arguments) -> Status {
        // SAFETY: the arguments are the function's, as `cupti_activity.h` has them.
        unsafe {
            match (function, *arguments) {
                (Function::Timestamp, [0, ..]) => return INVALID,
                (Function::Timestamp, [place, ..]) => {
                    *(place as *mut u64) = self.clock.unwrap_or(default_clock)();
                }
                (Function::SetAttribute, [_, 0, ..] | [_, _, 0, ..]) => return INVALID,
                (Function::SetAttribute, [attribute, size, value, ..]) => {
                    let value = slice::from_raw_parts(value as *const u8, *(size as *const usize));
                    self.deferred_attributes.retain(|(earlier, _)| *earlier != attribute as u32);
                    self.deferred_attributes.push((attribute as u32, value.to_vec()));
                }
                _ => {}
            }
        }
        SUCCESS
    }

    /// Takes note of a call that has succeeded.
    unsafe fn follow(&mut self, function: Function, arguments: &Arguments) {
        let [first, second, third, fourth, ..] = *arguments;
        // SAFETY: CUPTI has accepted the arguments, whose types are those of its headers.
        unsafe {
            match function {
                Function::Subscribe => self.subscriber = Some(*(first as *const usize)),
                Function::Unsubscribe => (self.subscriber, self.callbacks) = Default::default(),
                Function::EnableCallback => self.enable(first, third as u32, fourth as u32),
                Function::EnableDomain => self.enable(first, third as u32, WHOLE_DOMAIN),
                Function::EnableAllDomains => {
                    DOMAINS.for_each(|it| self.enable(first, it, WHOLE_DOMAIN))
                }
                Function::EnableKind(position) => _ = self.kinds.insert(arguments[position] as u32),
                Function::DisableKind(position) => {
                    self.kinds.remove(&(arguments[position] as u32));
                    if !MAIN_KINDS.iter().any(|kind| self.kinds.contains(kind)) {
                        self.kinds.clear();
                    }
                }
                Function::RegisterClock => {
                    self.clock = mem::transmute::<usize, Option<Clock>>(first)
                }
                Function::RegisterBuffers => {
                    self.buffers = mem::transmute::<usize, Option<BufferRequested>>(first)
                        .zip(mem::transmute::<usize, Option<BufferCompleted>>(second));
                }
                Function::BeginCollecting => self.collections += 1,
                Function::EndCollecting => self.collections = self.collections.saturating_sub(1),
                Function::Finalize => {
                    *self = Self { calls_under_way: self.calls_under_way, ..Self::default() };
                }
                _ => {}
            }
        }
    }

    fn enable(&mut self, is_on: usize, domain: u32, id: u32) {
        if is_on as u32 != 0 {
            self.callbacks.insert((domain, id));
        } else {
            self.callbacks.retain(|it| it.0 != domain || ![it.1, WHOLE_DOMAIN].contains(&id));
        }
    }
}

/// The program's callback, and the value that it is to be given.
#[repr(C)]
struct Subscription(unsafe extern "C-unwind" fn(usize, u32, u32, *const c_void), usize);

/// Has the program subscribe with [`shared_callback`], so that the tracer can borrow the subscription.
unsafe fn share_callback(arguments: &mut Arguments) {
    if arguments[1] != 0 {
        // SAFETY: the second argument of `cuptiSubscribe` is a `CUpti_CallbackFunc`.
        let subscription =
            unsafe { mem::transmute::<[usize; 2], Subscription>([arguments[1], arguments[2]]) };
        arguments[1] = shared_callback as *const () as usize;
        arguments[2] = Box::into_raw(Box::new(subscription)) as usize;
    }
}

unsafe extern "C-unwind" fn shared_callback(
    own: &Subscription,
    domain: u32,
    id: u32,
    data: *const c_void,
) {
    struct InCallback(bool);
    impl Drop for InCallback {
        fn drop(&mut self) {
            IS_IN_CALLBACK.set(self.0);
        }
    }
    let is_borrowed = CUDA.get().is_some_and(|cuda| cuda.has_cupti.load(Relaxed));
    // SAFETY: both callbacks get what CUPTI has passed.
    unsafe {
        if is_borrowed {
            calls::called(0, domain, id, data);
        }
        if !is_borrowed || domain == RESOURCE && wants_callback(domain, id) {
            let _in_callback = InCallback(IS_IN_CALLBACK.replace(true));
            own.0(own.1, domain, id, data);
        }
    }
}
