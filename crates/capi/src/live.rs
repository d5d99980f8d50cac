//! Counters that run while the program does, on several GPUs at once.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;

use wavetap_counters::Event;
use wavetap_probe::live::{self, Counter, Runtime};
use wavetap_topology::Vendor;

use crate::ffi::{self, output, required};
use crate::machine::{Gpu, Machine};
use crate::numbers::WAVETAP_NO_NUMBER;
use crate::plan::within;
use crate::readings::{Readings, Value};
use crate::status::*;

/// A counter of one GPU. This struct never grows.
#[repr(C)]
pub struct LiveCounter {
    /// The GPU.
    pub gpu: *const Gpu,
    /// The name of a hardware or derived counter. Its value is summed over all its dimensions.
    pub name: *const c_char,
}

/// Counters on any number of GPUs, which are started, read and stopped together.
pub struct Live {
    /// Each counter's name, with its GPU's index in `gpus`.
    counters: Vec<(usize, String)>,
    /// What each GPU counts, or why it cannot.
    gpus: Vec<Outcome<Counting>>,
    is_running: bool,
}

struct Counting {
    live: live::Live,
    events: Vec<Event>,
    readings: Readings,
    /// Why `readings` has no counts, if it has none.
    state: Outcome,
}

impl From<live::Error> for Failure {
    fn from(error: live::Error) -> Self {
        let is_busy = matches!(error, live::Error::Busy | live::Error::Recorded);
        Self::new(if is_busy { WAVETAP_WRONG_STATE } else { WAVETAP_UNAVAILABLE }, error)
    }
}

fn not_started() -> Outcome {
    Err(Failure::new(WAVETAP_NOT_MEASURED, "the set has not been started"))
}

impl Counting {
    fn open(machine: &Machine, gpu: &Gpu, events: Vec<Event>) -> Outcome<Self> {
        let name = gpu.device.short_name();
        if gpu.device.is_from(Vendor::Nvidia) {
            let message = format!("{name} is an NVIDIA GPU, and live counters are AMD only");
            return Err(Failure::new(WAVETAP_NOT_APPLICABLE, message));
        }
        let runtime = Runtime::start().map_err(live::Error::Failed)?;
        let is_it = |agent: &u64| machine.gpu_of_agent(*agent).is_ok_and(|it| ptr::eq(it, gpu));
        let agent = runtime.agents().into_iter().find(is_it).ok_or_else(|| {
            Failure::new(WAVETAP_HIDDEN, format!("the HSA runtime does not show {name}"))
        })?;
        let counter = |event: &Event| {
            let (number, accumulation) = event.selection(&events);
            let (name, block) = (event.name.clone(), event.block.clone());
            Counter { name, block, event: number, accumulation }
        };
        let live = live::Live::open(
            runtime,
            agent,
            &gpu.device.gpu,
            &Vec::from_iter(events.iter().map(counter)),
        )?;
        let readings = Readings { catalogue: gpu.offer.catalogue()?, counts: Default::default() };
        Ok(Self { live, events, readings, state: not_started() })
    }

    fn read(&mut self) -> Outcome {
        self.state.clone()?;
        self.readings.counts = Default::default();
        for counts in self.live.read()? {
            let event = &self.events[counts.counter];
            self.readings.counts.add_listed(event, counts.extents, &counts.instances);
        }
        Ok(())
    }
}

impl Live {
    fn each(&mut self, mut action: impl FnMut(&mut Counting) -> Outcome) {
        self.gpus.iter_mut().flatten().for_each(|gpu| gpu.state = action(gpu));
    }

    fn check_running(&self, is_wanted: bool) -> Outcome {
        let message = if is_wanted { "the set is not running" } else { "the set is running" };
        (self.is_running == is_wanted)
            .then_some(())
            .ok_or(Failure::new(WAVETAP_WRONG_STATE, message))
    }

    /// Fails only if no GPU counts.
    fn start(&mut self) -> Outcome {
        self.each(|gpu| Ok(gpu.live.start()?));
        let states = self.gpus.iter().map(|gpu| gpu.as_ref().map_err(Clone::clone)?.state.clone());
        let best = states.reduce(Result::or).unwrap_or(Ok(()));
        self.is_running = best.is_ok();
        best
    }
}

/// The events that one GPU needs for `names`, all in one pass.
fn events_of(gpu: &Gpu, names: &[&str]) -> Outcome<Vec<Event>> {
    if gpu.device.is_from(Vendor::Nvidia) {
        return Ok(Vec::new());
    }
    let catalogue = gpu.offer.catalogue()?;
    // A plan accepts the name of a set, but a live counter must be a single counter.
    if let Some(name) = names.iter().find(|name| catalogue.events(name).is_err()) {
        return Err(crate::counters::no_counter(&catalogue, name));
    }
    Ok(within(&catalogue, names, 1)?.passes.into_iter().flat_map(|pass| pass.events).collect())
}

/// Creates a set of `count` counters, and starts the HSA runtime if the program has not.
///
/// Fails if a counter is unknown on its GPU, or if one GPU's counters need more than one pass.
/// `culprit`, unless NULL, then gets the index of the first counter that cannot be added. A GPU
/// that cannot count, such as a hidden one, does not fail the call: its values get a failure
/// status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_live_open(
    machine: Option<&Machine>,
    counters: *const LiveCounter,
    count: usize,
    set: Option<&mut MaybeUninit<*mut Live>>,
    culprit: Option<&mut MaybeUninit<u32>>,
) -> Status {
    guard(|| {
        let mut culprit = culprit.map(|place| place.write(WAVETAP_NO_NUMBER));
        let (set, machine) = (output(set, ptr::null_mut())?, required(machine, "machine")?);
        machine.check_is_this_host()?;
        // SAFETY: there are that many.
        let given = unsafe { ffi::array(counters, count, "counters") }?;
        required(given.first(), "the first counter")?;
        let mut gpus = Vec::<(&Gpu, Vec<&str>, Vec<Event>)>::new();
        let mut counters = Vec::new();
        for (index, counter) in (0..).zip(given) {
            let mut add = || {
                let gpu = machine.gpus.iter().find(|gpu| ptr::eq(*gpu, counter.gpu));
                let gpu = gpu.ok_or(Failure::invalid("a counter's GPU is from another machine"))?;
                // SAFETY: it is null or a C string.
                let name = unsafe { ffi::text(counter.name, "a counter's name") }?;
                let place = gpus.iter().position(|it| ptr::eq(it.0, gpu)).unwrap_or_else(|| {
                    gpus.push((gpu, Vec::new(), Vec::new()));
                    gpus.len() - 1
                });
                let (_, names, events) = &mut gpus[place];
                names.push(name);
                *events = events_of(gpu, names)?;
                Ok::<_, Failure>((place, name.to_owned()))
            };
            counters.push(add().inspect_err(|_| culprit.iter_mut().for_each(|it| **it = index))?);
        }
        let open = |(gpu, _, events)| Counting::open(machine, gpu, events);
        let gpus = gpus.into_iter().map(open).collect();
        *set = Box::into_raw(Box::new(Live { counters, gpus, is_running: false }));
        Ok(())
    })
}

/// Starts counting from 0, for everything that runs on the GPUs. Fails only if no GPU can count.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_live_start(set: Option<&mut Live>) -> Status {
    guard(|| {
        let set = required(set, "set")?;
        set.check_running(false)?;
        set.start()
    })
}

/// Reads the value of each counter, in the order of `wavetap_live_open`, each with its own status.
///
/// The values cover all kernels that ended since the start or the last reset, up to the stop if the
/// set is stopped. If a value is missing, `wavetap_last_error` says why. If the call fails, every
/// value has the call's status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_live_read(
    set: Option<&mut Live>,
    values: *mut Value,
    count: usize,
) -> Status {
    // SAFETY: `values` is null or has room for `count`.
    unsafe {
        crate::readings::fill_values(values, count, |write| {
            let set = required(set, "set")?;
            if set.counters.len() != count {
                let has = set.counters.len();
                return Err(Failure::invalid(format!("the set has {has} counters, not {count}")));
            }
            if set.is_running {
                set.each(Counting::read);
            }
            for (index, (place, name)) in set.counters.iter().enumerate().rev() {
                let gpu = set.gpus[*place].as_ref().map_err(Clone::clone);
                let value = gpu.and_then(|gpu| gpu.state.clone().and(gpu.readings.total(name)));
                write(index, value.map_err(|failure| failure.report()));
            }
            Ok(())
        })
    }
}

/// Resets a running set to 0. A stopped set discards its values.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_live_reset(set: Option<&mut Live>) -> Status {
    guard(|| {
        let set = required(set, "set")?;
        if set.is_running {
            return set.start();
        }
        set.each(|_| not_started());
        Ok(())
    })
}

/// Stops counting, and keeps the values for `wavetap_live_read`.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_live_stop(set: Option<&mut Live>) -> Status {
    guard(|| {
        let set = required(set, "set")?;
        set.check_running(true)?;
        set.each(|gpu| gpu.read().and(gpu.live.stop().map_err(Failure::from)));
        set.is_running = false;
        Ok(())
    })
}

/// Stops a set and frees it. NULL is ignored. A set may outlive its machine.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_live_close(set: Option<Box<Live>>) {
    guard(|| {
        drop(set);
        Ok(())
    });
}
