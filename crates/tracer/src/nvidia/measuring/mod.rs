//! A run that measures kernels, by their counters or by PC samples.
//!
//! A chosen kernel runs alone in its context, between the entry and the exit of the driver's
//! launch function. Such a run records no timeline: CUPTI's profilers do not work beside the
//! tracing of concurrent kernels, and the recorder has made a plain run before.

mod counters;
mod cubins;
mod refusal;
mod sampling;
mod turns;

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::Once;

use wavetap_gpu_sys::cuda::{Context, SUCCESS, Status};
use wavetap_gpu_sys::cupti::CallbackData;

use super::Cuda;

use super::launch::CudaLaunch;
use crate::assignment::{Assignment, Task};
use crate::call::{Captures, Role};
use crate::library::Library;
use crate::lifecycle;
use crate::log::{Kernel, Measured};
use crate::system::{self, field, now};
use refusal::Refusal;
use turns::{Turn, Turns};

pub struct Measuring {
    assignment: &'static Assignment,
    turns: Turns,
    /// The active stream captures. They are counted before a call's turn ends, which is earlier
    /// than in `Calls`.
    captures: Captures,
    capture_status: Option<extern "C" fn(usize, &mut u32) -> Status>,
    method: Result<Method, Refusal>,
}

enum Method {
    Counters(counters::Profiler),
    Samples(sampling::Sampler),
}

/// What a thread keeps from the entry of a driver function to its exit. Fields drop in order.
struct Call {
    measurement: Option<Measurement>,
    dispatch: Option<Dispatch>,
    _turn: Turn,
}

enum Measurement {
    Counters(counters::Range),
    Samples(sampling::Range),
}

/// A launch that has been counted as a dispatch.
struct Dispatch {
    device: u32,
    symbol: String,
    /// The symbol, with a number if it is not the first kernel to have it.
    name: String,
    /// Present if the dispatch is to be measured.
    chosen: Option<Measured>,
}

thread_local! {
    /// Without a destructor, since exit handlers launch kernels after those have run.
    static CALL: Cell<ManuallyDrop<Option<Call>>> = const { Cell::new(ManuallyDrop::new(None)) };
    /// How many driver functions the thread is in. CUPTI's own calls come within the program's.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

fn take_call() -> Option<Call> {
    ManuallyDrop::into_inner(CALL.replace(ManuallyDrop::new(None)))
}

/// Called when recording stops in the middle of a call, to release the profiler and the call's
/// turn.
pub fn abandon_call() {
    drop(take_call());
}

impl Measuring {
    pub fn new(assignment: &'static Assignment, cupti: Library, api_version: u32) -> Self {
        let method = match assignment.tasks.iter().find_map(|task| task.instructions) {
            Some(settings) => sampling::Sampler::new(cupti, api_version, settings.sample_period)
                .map(Method::Samples),
            None => counters::Profiler::new(cupti).map(Method::Counters),
        };
        // SAFETY: the type is that of `cuda.h`.
        let find = |driver: Library| unsafe { driver.function(c"cuStreamIsCapturing") };
        let capture_status = Library::loaded("libcuda.so").and_then(find);
        let (turns, captures) = Default::default();
        Self { assignment, turns, captures, capture_status, method }
    }

    /// Sets up the profiler early, since CUPTI inspects loaded code only once it knows what will be
    /// measured.
    pub fn context_created(&self, context: Context) {
        match &self.method {
            Ok(Method::Counters(profiler)) => _ = profiler.initialize(),
            Ok(Method::Samples(sampler)) => sampler.enable(context),
            Err(_) => {}
        }
    }

    /// # Safety
    /// `module` is a `CUpti_ModuleResourceData`.
    pub unsafe fn module_loaded(&self, module: *const c_void) {
        if let Ok(Method::Samples(sampler)) = &self.method {
            // SAFETY: the caller's promise. The size and the address of the cubin follow its id.
            unsafe { sampler.keep_cubin(field(module, 16), field(module, 8)) };
        }
    }

    /// The context is about to be destroyed, or the process to end.
    pub fn context_ending(&self, cuda: &'static Cuda, context: Context) {
        if let Ok(Method::Samples(sampler)) = &self.method {
            sampler.disable(cuda.session, context);
        }
    }

    /// The entry or the exit of a function of the driver.
    ///
    /// # Safety
    /// `data` is what CUPTI passes for the function with this callback id.
    pub unsafe fn called(
        &'static self,
        cuda: &'static Cuda,
        id: u32,
        role: Role,
        data: &CallbackData,
    ) {
        let depth = DEPTH.get();
        if data.is_exit == 0 {
            DEPTH.set(depth + 1);
            if depth == 0 {
                // SAFETY: the caller's promise.
                let launch = (role == Role::LaunchKernel)
                    .then(|| unsafe { CudaLaunch::of(id, data.parameters) });
                CALL.set(ManuallyDrop::new(Some(self.entered(cuda, role, launch, data))));
            }
        } else {
            if depth == 1
                && let Some(call) = take_call()
            {
                // SAFETY: every function of the driver returns an error code.
                self.left(
                    cuda,
                    role,
                    call,
                    unsafe { data.result.as_ref() }.copied().unwrap_or(SUCCESS),
                );
            }
            DEPTH.set(depth.saturating_sub(1));
        }
    }

    fn entered(
        &'static self,
        cuda: &'static Cuda,
        role: Role,
        launch: Option<Option<CudaLaunch>>,
        data: &CallbackData,
    ) -> Call {
        if role == Role::LaunchGraph {
            cuda.session.notice(
                "not_measured",
                "Kernels that were launched as part of a CUDA graph are not measured. Run the \
                 program without graphs to measure them.",
            );
        }
        let dispatch = launch.and_then(|launch| self.place(cuda, launch, data));
        let chosen = dispatch.as_ref().and_then(|dispatch| dispatch.chosen.as_ref());
        let Some((chosen, task)) = chosen.and_then(|it| Some((it, self.task(cuda, it.device)?)))
        else {
            return Call { measurement: None, dispatch, _turn: self.turns.shared(data.context) };
        };
        static FIRST: Once = Once::new();
        FIRST.call_once(lifecycle::wait_first_at_exit);

        let mut turn = self.turns.alone(data.context);
        let started = match launch.flatten() {
            Some(_) => self.start(cuda, &mut turn, data.context, chosen, task),
            None => Err(Refusal::LaunchFunction),
        };
        let measurement = started.inspect_err(|refusal| refusal.report(cuda, chosen.device)).ok();
        Call { measurement, dispatch, _turn: turn }
    }

    fn task(&self, cuda: &Cuda, device: u32) -> Option<&'static Task> {
        self.assignment.task(&cuda.known_device(device)?.description)
    }

    fn is_capturing(&self, cuda: &Cuda) -> bool {
        self.captures.any() || cuda.is_capturing()
    }

    /// Counts a launch, unless it is only being captured into a graph.
    fn place(
        &self,
        cuda: &Cuda,
        launch: Option<CudaLaunch>,
        data: &CallbackData,
    ) -> Option<Dispatch> {
        let (session, launch) = (cuda.session, launch.unwrap_or_default());
        let device = cuda.device_of_current(data.context, data.context_id)?;
        // `CU_STREAM_CAPTURE_STATUS_NONE` is 0.
        let mut capture = 0;
        if let Some(capture_status) = self.capture_status.filter(|_| self.is_capturing(cuda)) {
            capture_status(launch.configuration.stream, &mut capture);
        }
        (capture == 0 && session.records_at(now())).then_some(())?;
        // SAFETY: for a launch, CUPTI gives the kernel's name or null.
        let symbol =
            unsafe { system::text(data.kernel) }.unwrap_or_else(|| "(unnamed kernel)".into());
        // SAFETY: the kernel that CUPTI has named is a valid one.
        let function = (launch.function != 0 && !data.kernel.is_null())
            .then(|| unsafe { cuda.function(launch.function, data.kernel) });
        let name = cuda.logged_name(function.flatten(), &symbol);
        let occurrence = session.choose(device, &name);
        let chosen =
            occurrence.filter(|_| self.task(cuda, device).is_some()).map(|occurrence| Measured {
                id: session.new_id(),
                device,
                kernel: Kernel {
                    name: session.name(name.as_bytes()),
                    grid: [0, 1, 2].map(|axis| {
                        u64::from(launch.configuration.blocks[axis])
                            * u64::from(launch.configuration.block[axis])
                    }),
                    workgroup: launch.configuration.block,
                    lds_bytes: launch.configuration.shared_bytes,
                    ..Kernel::default()
                },
                occurrence,
                correlation: Some(cuda.calls.widen(data.correlation)),
                time: now(),
            });
        Some(Dispatch { device, symbol, name, chosen })
    }

    fn start(
        &'static self,
        cuda: &'static Cuda,
        turn: &mut Turn,
        context: Context,
        chosen: &Measured,
        task: &Task,
    ) -> Result<Measurement, Refusal> {
        let method = self.method.as_ref().map_err(Refusal::clone)?;
        // Waiting for the context would end the capture with an error.
        if self.is_capturing(cuda) {
            return Err(Refusal::Capturing);
        }
        wait_for_context(cuda)?;
        // Take the profiler only after the wait, since the awaited work may depend on another GPU's
        // thread.
        turn.take_profiler();
        match method {
            Method::Counters(it) => {
                let rotates = self.assignment.rotates.then(|| chosen.likeness());
                it.start(cuda, context, chosen.device, task, rotates).map(Measurement::Counters)
            }
            Method::Samples(it) => it.start(cuda.session, context).map(Measurement::Samples),
        }
    }

    fn left(&self, cuda: &'static Cuda, role: Role, mut call: Call, status: Status) {
        if status == SUCCESS || role == Role::EndCapture {
            self.captures.observe(role);
        }
        let Some(Dispatch { device, symbol, name, chosen }) = call.dispatch.take() else { return };
        if status != SUCCESS {
            // A failed launch does not count as a dispatch in the plain run either.
            return cuda.session.retract(device, &name);
        }
        let Some(measured) = chosen else { return };
        let dispatch = measured.id;
        cuda.session.log(measured);
        let Some(measurement) = call.measurement.take() else { return };
        let outcome = wait_for_context(cuda).and_then(|()| match measurement {
            Measurement::Counters(range) => range.finish(cuda.session, dispatch),
            Measurement::Samples(range) => range.finish(dispatch, device, &symbol),
        });
        outcome.unwrap_or_else(|refusal| refusal.report(cuda, device));
    }
}

/// An error here is sticky, so the program still sees it.
fn wait_for_context(cuda: &Cuda) -> Result<(), Refusal> {
    match (cuda.driver.synchronize)() {
        SUCCESS => Ok(()),
        status => Err(Refusal::Fault(status)),
    }
}
