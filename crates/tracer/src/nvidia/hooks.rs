//! The functions of CUDA's driver that the tracer wraps. Their arguments are from `cuda.h`.
//!
//! Any subscription to CUPTI slows a graph's replay down by half, so a paused process has none.
//! These wrappers follow what must be known by the time that recording starts.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use wavetap_gpu_sys::cuda::{Configuration, SUCCESS, Status};

use super::apis::without_variant;
use super::{CUDA, Cuda, allocations, gate};
use crate::call::Role;
use crate::interpose::{self, Invocation, Object};
use crate::system::{field, lock};

/// How many callers can be told apart.
pub const CLIENTS: usize = 64;

static ARE_IN_PLACE: AtomicBool = AtomicBool::new(false);
static NEWEST_CLIENT: AtomicU32 = AtomicU32::new(0);

/// Identifies the caller of a launch function. Each library that looks one up in the driver gets
/// its own wrapper, with a number below [`CLIENTS`].
pub type Client = Option<usize>;

thread_local! {
    static CURRENT: Cell<Option<Client>> = const { Cell::new(None) };
}

/// Whether the program's calls to the driver go through our wrappers.
pub fn are_in_place() -> bool {
    ARE_IN_PLACE.load(Relaxed)
}

/// The highest CUDA version that a function was asked for in, such as 13000.
pub fn newest_client() -> u32 {
    NEWEST_CLIENT.load(Relaxed)
}

/// `None` unless the thread is in a wrapped function.
#[inline]
pub fn current() -> Option<Client> {
    CURRENT.get()
}

/// The driver's library has been loaded.
pub fn attach(driver: &Object) {
    driver.redirect(|name, original| wrapper(name, original, None));
}

fn wrapper(name: &str, original: usize, client: Client) -> Option<usize> {
    let hook = Hook::named(without_variant(name))?;
    // SAFETY: the hook is the one for a function of this name.
    interpose::wrap(name, original, move |call| unsafe { hook.run(call, client) })
}

/// The wrapper for a function that `cuGetProcAddress` has found.
fn wrapper_for_lookup(name: &str, found: usize) -> Option<usize> {
    /// How many clients there are, and the other functions with their wrappers.
    static MADE: Mutex<(usize, Vec<(usize, usize)>)> = Mutex::new((0, Vec::new()));
    Hook::named(name)?;
    let original = interpose::wrapped_by(found).map_or(found, |(_, original)| original);
    let (clients, shared) = &mut *lock(&MADE);
    if matches!(name, "cuLaunchKernel" | "cuLaunchKernelEx") && *clients < CLIENTS {
        *clients += 1;
        return wrapper(name, original, Some(*clients - 1));
    }
    shared
        .iter()
        .find(|(known, _)| *known == original)
        .map(|(_, made)| *made)
        .or_else(|| wrapper(name, original, None).inspect(|made| shared.push((original, *made))))
}

#[derive(Clone, Copy)]
enum Hook {
    Initialize,
    /// Arguments: a name, a pointer to receive the function's address, and a CUDA version.
    GetProcAddress,
    Switch(Role),
    Memory(allocations::Function),
    /// Takes a device.
    Reset,
    /// Gives a GPU work, or adds a node to a graph if its stream is being captured.
    Submit(StreamArgument),
    /// Takes the stream.
    BeginCapture,
    EndCapture,
    /// Arguments: a pointer to receive the executable graph, and the graph.
    Instantiate(FlagsArgument),
    /// Arguments: the executable graph, and the graph to update it from.
    UpdateExecutable,
    LaunchGraph,
    DestroyExecutable,
    DestroyGraph,
    /// Arguments: a pointer to receive the module or library, and its image.
    LoadImage,
    /// Like `LoadImage`, with a path instead of an image.
    LoadFile,
    Unload,
    /// The call only has to wait at the gate.
    Gated,
}

#[derive(Clone, Copy)]
enum StreamArgument {
    At(usize),
    /// In the `CUlaunchConfig` that comes first.
    InConfiguration,
}

/// How the third argument of an instantiation holds its flags, if it does.
#[derive(Clone, Copy)]
enum FlagsArgument {
    None,
    Value,
    InParameters,
}

impl Hook {
    fn named(name: &str) -> Option<Self> {
        use StreamArgument::{At, InConfiguration};
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        Some(match name {
            "cuInit" => Self::Initialize,
            "cuGetProcAddress" => Self::GetProcAddress,
            "cuProfilerStart" | "cuProfilerStop" => Self::Switch(Role::of(name)),
            "cuDevicePrimaryCtxReset" => Self::Reset,
            "cuLaunchKernel" | "cuLaunchCooperativeKernel" => Self::Submit(At(8)),
            "cuLaunchKernelEx" => Self::Submit(InConfiguration),
            "cuMemcpy2DAsync" | "cuMemcpy3DAsync" | "cuMemcpy3DPeerAsync" => Self::Submit(At(1)),
            "cuMemcpyAsync" | "cuMemcpyHtoDAsync" | "cuMemcpyDtoHAsync" | "cuMemcpyDtoDAsync"
            | "cuMemsetD8Async" | "cuMemsetD16Async" | "cuMemsetD32Async" => Self::Submit(At(3)),
            "cuMemcpyPeerAsync" | "cuMemsetD2D8Async" | "cuMemsetD2D16Async"
            | "cuMemsetD2D32Async" => Self::Submit(At(5)),
            "cuStreamBeginCapture" | "cuStreamBeginCaptureToGraph" => Self::BeginCapture,
            "cuStreamEndCapture" => Self::EndCapture,
            "cuGraphInstantiate" => Self::Instantiate(FlagsArgument::None),
            "cuGraphInstantiateWithFlags" => Self::Instantiate(FlagsArgument::Value),
            "cuGraphInstantiateWithParams" => Self::Instantiate(FlagsArgument::InParameters),
            "cuGraphExecUpdate" => Self::UpdateExecutable,
            "cuGraphLaunch" => Self::LaunchGraph,
            "cuGraphExecDestroy" => Self::DestroyExecutable,
            "cuGraphDestroy" => Self::DestroyGraph,
            "cuModuleLoadData"
            | "cuModuleLoadDataEx"
            | "cuModuleLoadFatBinary"
            | "cuLibraryLoadData" => Self::LoadImage,
            "cuModuleLoad" | "cuLibraryLoadFromFile" => Self::LoadFile,
            "cuModuleUnload" | "cuLibraryUnload" => Self::Unload,
            "cuGraphUpload" => Self::Gated,
            _ if starts_with_any(&["cuLaunch", "cuMemcpy", "cuMemset", "cuGraphExec"]) => {
                Self::Gated
            }
            _ => Self::Memory(allocations::Function::named(name)?),
        })
    }

    fn waits_at_gate(self) -> bool {
        !matches!(self, Self::Switch(_) | Self::Memory(_))
    }

    unsafe fn run(self, call: &Invocation, client: Client) -> usize {
        if matches!(self, Self::Initialize | Self::GetProcAddress) {
            ARE_IN_PLACE.store(true, Relaxed);
            let result = call.pass_on();
            if matches!(self, Self::GetProcAddress) && result as Status == SUCCESS {
                // SAFETY: the call has succeeded.
                unsafe { replace_answer(call) };
            }
            return result;
        }
        let Some(cuda) = CUDA.get().filter(|cuda| !cuda.session.is_abandoned()) else {
            return call.pass_on();
        };
        let _passage = self.waits_at_gate().then(gate::pass);
        let entered = Entered(CURRENT.replace(Some(client)));
        let is_plain_launch = matches!(self, Self::Submit(_)) && !cuda.graphs.captures.any();
        // One of the driver's functions may be written in terms of another.
        if is_plain_launch || entered.0.is_some() {
            return call.pass_on();
        }
        let arguments = std::array::from_fn(|position| call.word(position));
        // SAFETY: the caller's promise that this is the function's hook.
        unsafe {
            cuda.session.guard(|| cuda.before_call(self, &arguments));
            let result = call.pass_on();
            cuda.session.guard(|| cuda.after_call(self, &arguments, result as Status));
            result
        }
    }
}

/// Restores what [`current`] gave before.
struct Entered(Option<Client>);

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

/// The runtime and most libraries get every function of the driver from `cuGetProcAddress`.
///
/// # Safety
/// `call` is of that function, and has succeeded.
unsafe fn replace_answer(call: &Invocation) {
    // SAFETY: it was given a name and a place.
    let (name, place) = unsafe {
        (CStr::from_ptr(call.word(0) as *const _), (call.word(1) as *mut usize).as_mut())
    };
    if let (Ok(name), Some(found @ 1..)) = (name.to_str(), place) {
        NEWEST_CLIENT.fetch_max(call.word(2) as u32, Relaxed);
        *found = wrapper_for_lookup(name, *found).unwrap_or(*found);
    }
}

/// A call's arguments. They have the same layout as CUPTI's parameter structure for the function.
type Arguments = [usize; 9];

impl Cuda {
    /// A handle is forgotten before the call destroys it, since another thread may reuse its
    /// address at once.
    unsafe fn before_call(&self, hook: Hook, arguments: &Arguments) {
        match hook {
            Hook::Switch(role) => role.obey(self.session),
            // SAFETY: they are that function's.
            Hook::Memory(function) => unsafe {
                self.count_freed(function, arguments.as_ptr().cast())
            },
            Hook::DestroyExecutable => self.graphs.forget_executable(arguments[0]),
            Hook::DestroyGraph => self.graphs.forget_graph(arguments[0]),
            Hook::Unload => self.functions.forget_code(arguments[0]),
            _ => {}
        }
    }

    unsafe fn after_call(&self, hook: Hook, arguments: &Arguments, status: Status) {
        let [first, second, third, ..] = *arguments;
        // SAFETY: a call that succeeded has read what its arguments point to, and filled its places.
        unsafe {
            let word_at = |address: usize, offset| field::<usize>(address as *const c_void, offset);
            match hook {
                Hook::EndCapture => self.capture_ended(first),
                _ if status != SUCCESS => {}
                Hook::Memory(function) => self.count_allocated(function, arguments.as_ptr().cast()),
                Hook::Reset => self.device_was_reset(first as c_int),
                Hook::Submit(StreamArgument::At(position)) => self.submitted(arguments[position]),
                Hook::Submit(StreamArgument::InConfiguration) => {
                    self.submitted(word_at(first, std::mem::offset_of!(Configuration, stream)))
                }
                Hook::BeginCapture => self.capture_began(first),
                Hook::Instantiate(flags) => {
                    let flags = match flags {
                        FlagsArgument::None => 0,
                        FlagsArgument::Value => third,
                        FlagsArgument::InParameters => word_at(third, 0),
                    };
                    self.instantiated(word_at(first, 0), second, flags);
                }
                Hook::UpdateExecutable => self.instantiated(first, second, 0),
                Hook::LaunchGraph => self.graphs.count_launch(first),
                Hook::LoadImage => {
                    self.functions.image_loaded(word_at(first, 0), second as *const _)
                }
                Hook::LoadFile => {
                    self.functions
                        .file_loaded(word_at(first, 0), CStr::from_ptr(second as *const _));
                }
                _ => {}
            }
        }
    }
}
