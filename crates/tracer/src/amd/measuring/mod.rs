//! Counters and thread traces, with the packets that AMD's aqlprofile library builds.
//!
//! Both belong to the whole GPU, so a measured kernel has to run alone. It becomes:
//!
//! | Packet | Purpose |
//! |---|---|
//! | barrier | says that all that the kernel waits for has ended |
//! | barrier | waits for the kernel's [turn](turns) |
//! | start, and for a trace the code object's marker | |
//! | the kernel | |
//! | read (counters only), stop | |
//! | barrier | writes the caches back, and ends the turn |
//!
//! Each waits for the one before it, and the barriers fence at system scope. The order from the
//! first barrier to the stop is that of `WriteInterceptor` in rocprofiler-sdk's `hsa/queue.cpp`.

mod code_objects;
mod thread_trace;
mod turns;

use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};

use wavetap_gpu_sys::kfd::{CounterClaim, CounterUser, Setting};

use super::Runtime;
use super::agents::Agent;
use super::hsa::{AgentHandle, Signal};
use super::packet::Packet;
use super::queue::Queue;
use crate::aqlprofile::{Aqlprofile, Counters, Counts};
use crate::assignment::{Assignment, Task, is_collective};
use crate::lifecycle;
use crate::log::{Counted, Device, Measured, Reading, Work};
use crate::system::lock;
use code_objects::CodeObjects;
use thread_trace::ThreadTracer;
use turns::{Turn, Turns};

pub struct Measuring {
    assignment: &'static Assignment,
    /// The GPUs that have a task.
    gpus: Vec<Gpu>,
    pub code: CodeObjects,
}

struct Gpu {
    handle: AgentHandle,
    task: &'static Task,
    /// Set when the GPU gets its first queue. `None` if that failed, which has been reported.
    instrument: OnceLock<Option<Instrument>>,
    turns: Turns,
    /// The claim on the counters, held from the GPU's first queue until the runtime shuts down.
    counters: Mutex<Option<(CounterClaim, Option<Setting>)>>,
}

/// One set of packets and buffers, which each dispatch uses in its turn.
enum Instrument {
    /// One set of counters for each rotating pass.
    Counters(Vec<(Counters, &'static Task)>),
    ThreadTrace(ThreadTracer),
}

/// The dispatch that an instrument has measured.
#[derive(Clone, Copy)]
pub struct Subject {
    dispatch: u64,
    code_object: Option<u64>,
    pass: usize,
}

/// A dispatch that must run alone on its GPU.
pub struct Chosen {
    turns: &'static Turns,
    instrument: &'static Instrument,
    symbol: String,
    /// `None` for a kernel that is not measured, and is serialised only so that it does not disturb
    /// others.
    measured: Option<Measured>,
    launched: u64,
}

impl Measuring {
    /// The most packets that [`surround`](Self::surround) adds to a dispatch.
    pub const EXTRA_PACKETS: u64 = 6;

    pub fn new(assignment: &'static Assignment, agents: &[Agent]) -> Self {
        let gpu = |agent: &Agent| {
            let task = assignment.task(&agent.device)?;
            let turns = Turns::new(assignment.patience_ms.saturating_mul(1_000_000));
            Some(Gpu {
                handle: agent.handle,
                task,
                instrument: OnceLock::new(),
                turns,
                counters: Mutex::default(),
            })
        };
        Self { assignment, gpus: agents.iter().filter_map(gpu).collect(), code: Default::default() }
    }

    fn gpu(&self, handle: AgentHandle) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.handle == handle)
    }

    fn traces(&self, handle: AgentHandle) -> bool {
        self.gpu(handle).is_some_and(|gpu| gpu.task.instructions.is_some())
    }

    /// Sets up measuring when the GPU gets a queue, since libraries cannot be loaded later while a
    /// queue is locked. Returns false if nothing is measured on this GPU.
    pub fn prepare(&'static self, runtime: &'static Runtime, agent: &'static Agent) -> bool {
        let Some(gpu) = self.gpu(agent.handle) else { return false };
        let build = || {
            let hsa = runtime.hsa.for_aqlprofile();
            let found = Vec::from_iter(self.assignment.library.iter().map(Into::into));
            let library = Aqlprofile::open(&hsa, &found)?;
            let pass = |task: &'static Task| {
                let counters = Counters::new(library, hsa, agent.handle, &task.counters)?;
                for block in &counters.unknown_blocks {
                    let arch = &agent.device.arch;
                    let message =
                        format!("This aqlprofile does not support the {block} counters of {arch}.");
                    runtime.session.notice("not_measured", message);
                }
                Ok((counters, task))
            };
            let instrument = match &gpu.task.instructions {
                Some(settings) => {
                    Instrument::ThreadTrace(ThreadTracer::new(runtime, agent, library, settings)?)
                }
                None => {
                    *lock(&gpu.counters) = Some(claim_counters(runtime, agent)?);
                    let passes = self.assignment.tasks_of(&agent.device).map(pass);
                    Instrument::Counters(passes.collect::<Result<_, String>>()?)
                }
            };
            let read = move |subject: Subject| match gpu.instrument.get() {
                Some(Some(Instrument::Counters(passes))) => {
                    log_counts(runtime, &passes[subject.pass], subject.dispatch);
                }
                Some(Some(Instrument::ThreadTrace(tracer))) => tracer.log(runtime, subject),
                _ => {}
            };
            gpu.turns
                .serve(runtime, agent, read)
                .map_err(|error| format!("a thread could not be started: {error}"))?;
            // The library's objects must outlive the wait for the last kernels.
            lifecycle::wait_first_at_exit();
            Ok(instrument)
        };
        let report = |reason: &String| {
            let message = format!("Nothing was measured on its {}: {reason}.", agent.device.arch);
            runtime.session.notice("not_measured", message);
        };
        gpu.instrument.get_or_init(|| build().inspect_err(report).ok()).is_some()
    }

    /// Decides whether to measure or serialise a dispatch. Must be called for every recorded
    /// dispatch. `None` if it runs unchanged.
    pub fn choose(
        &'static self,
        runtime: &Runtime,
        queue: &Queue,
        dispatch: &Packet,
        work: &Work,
        has_room: bool,
    ) -> Option<Chosen> {
        let symbol =
            runtime.kernels.symbol(runtime, dispatch.kernel_object, &queue.agent.device.arch);
        let Work { id, device, correlation, submitted, .. } = *work;
        let chosen = work
            .kernel
            .as_ref()
            .and_then(|kernel| Some((kernel.clone(), runtime.session.choose(device, &symbol)?)));
        let ready = self.gpu(queue.agent.handle).and_then(|gpu| {
            Some((&gpu.turns, gpu.instrument.get()?.as_ref()?)).filter(|_| !is_collective(&symbol))
        });
        // Any kernel would add to another's counters, but a trace tells kernels apart.
        let takes_turn = |(_, instrument): &(_, &Instrument)| {
            chosen.is_some() || matches!(instrument, Instrument::Counters(_))
        };
        let (turns, instrument) = ready.filter(takes_turn)?;
        if !has_room {
            runtime.session.notice(
                "not_serialised",
                "Some kernels were not measured and ran concurrently with others, because their \
                 queue had no room for the packets that measure them. For HIP, raise \
                 ROC_AQL_QUEUE_SIZE.",
            );
            return None;
        }
        let launched = submitted.unwrap_or_default();
        let measured = chosen.map(|(kernel, occurrence)| Measured {
            id,
            device,
            kernel,
            occurrence,
            correlation,
            time: launched,
        });
        Some(Chosen { turns, instrument, symbol, measured, launched })
    }

    /// Appends a dispatch to `packets`, with the packets that serialise and measure it.
    pub fn surround(
        &self,
        runtime: &'static Runtime,
        queue: &Queue,
        dispatch: Packet,
        chosen: Chosen,
        packets: &mut VecDeque<Packet>,
    ) {
        let Chosen { turns, instrument, symbol, measured, launched } = chosen;
        let mut subject = measured.map(|mut measured| {
            let id = measured.id;
            let mut pass = 0;
            if let (true, Instrument::Counters(passes)) = (self.assignment.rotates, instrument) {
                measured.occurrence = runtime.session.count_alike(measured.likeness());
                pass = measured.occurrence as usize % passes.len();
            }
            runtime.session.log(measured);
            Subject { dispatch: id, code_object: None, pass }
        });
        let (before, after) = match (&mut subject, instrument) {
            (None, _) => Default::default(),
            (Some(subject), Instrument::Counters(passes)) => {
                let (counters, _) = &passes[subject.pass];
                (vec![counters.start], vec![counters.read, counters.stop])
            }
            (Some(subject), Instrument::ThreadTrace(tracer)) => {
                let code = self.code.announce(runtime, tracer, dispatch.kernel_object);
                subject.code_object = code.map(|code| code.id);
                tracer.packets(code.and_then(|code| code.marker))
            }
        };
        let Some(signal) =
            turns.add(runtime, Turn { queue: queue.number, symbol, subject, launched })
        else {
            return packets.push_back(dispatch);
        };
        let none = Signal::default();
        packets.extend([Packet::fence(none, signal), Packet::fence(signal, none)]);
        packets.extend(before.into_iter().chain([dispatch.after_earlier()]).chain(after));
        packets.push_back(Packet::fence(none, signal));
    }

    /// Whether a dispatch launched by `time` still has to finish or have its results read.
    pub fn is_busy(&self, agent: &Agent, time: u64) -> bool {
        self.gpu(agent.handle).is_some_and(|gpu| gpu.turns.is_busy(time))
    }

    pub fn queue_destroyed(&self, queue: &Queue) {
        self.gpu(queue.agent.handle).iter().for_each(|gpu| gpu.turns.forget(queue.number));
    }

    pub fn free_spare_signals(&self, runtime: &Runtime) {
        self.gpus.iter().for_each(|gpu| gpu.turns.free_spare_signals(runtime));
    }

    /// The runtime is shutting down, and its signals with it.
    pub fn close(&self) {
        for gpu in &self.gpus {
            gpu.turns.close();
            lock(&gpu.counters).take();
        }
    }
}

fn claim_counters(
    runtime: &Runtime,
    agent: &Agent,
) -> Result<(CounterClaim, Option<Setting>), String> {
    let Device { domain, location, agent: ref hsa, ref arch, .. } = agent.device;
    let claim = CounterClaim::take(CounterUser::Recording, domain, location)
        .map_err(|_| "a program is reading its counters through wavetap's C library")?;
    let gpu_id = hsa.as_ref().and_then(|it| it.gpu_id).unwrap_or(0);
    let report = |error: &_| {
        let message = format!(
            "The Peak TOPS Limiter of its {arch} is on, and the driver would not turn it off ({error}), so \
             some counters read 0. Record with CAP_PERFMON, or turn it off with `amd-smi set --ptl-status 0`."
        );
        runtime.session.notice("counters_asleep", message);
    };
    let unlimited = Setting::without_limiter(gpu_id, domain, location);
    Ok((claim, unlimited.and_then(|it| it.inspect_err(report).ok())))
}

fn log_counts(runtime: &Runtime, (counters, task): &(Counters, &Task), dispatch: u64) {
    let reading = |Counts { counter, instances, extents }| Reading {
        name: runtime.session.name(task.counters[counter].name.as_bytes()),
        instances,
        extents: Some(extents),
        value: None,
    };
    if let Some(counts) = counters.counts() {
        let readings = counts.into_iter().map(reading).collect();
        runtime.session.log(Counted { dispatch, readings });
    }
}
