//! The counters of one kernel, from CUPTI's range profiler.
//!
//! The profiler is enabled for that launch alone. This costs some tens of milliseconds each time,
//! but keeps the profiler away from everything else the program does, such as collectives and
//! graphs.
//!
//! CUPTI replays the kernel for each pass that the metrics need. With rotating passes there is no
//! replay: each pass measures the next launch of the same kernel and size.

use std::collections::HashMap;
use std::ffi::{CString, c_char};
use std::fs::File;
use std::sync::{Mutex, OnceLock};

use wavetap_gpu_sys::cuda::Context;
use wavetap_gpu_sys::cupti::parameters::with;
use wavetap_gpu_sys::cupti::range_profiler::*;

use super::Refusal;
use crate::assignment::{TURN_EXTENSION, Task};
use crate::library::Library;
use crate::log::{Counted, Likeness, Reading};
use crate::nvidia::Cuda;
use crate::nvidia::libraries::load_beside_cupti;
use crate::session::Session;
use crate::system::lock;

/// A launch should create one range. Room for two lets us detect a second.
const MOST_RANGES: usize = 2;
/// What a roofline needs of the GPU, by Nsight Compute's names and `CUdevice_attribute`.
const ATTRIBUTES: [(&str, u32); 3] = [
    ("device__attribute_clock_rate", 13),
    ("device__attribute_memory_clock_rate", 36),
    ("device__attribute_global_memory_bus_width", 37),
];

pub struct Profiler {
    api: RangeApi,
    initialized: OnceLock<Result<(), Refusal>>,
    /// By device.
    plans: Mutex<HashMap<u32, Result<&'static Plan, Refusal>>>,
    rounds: Mutex<HashMap<Likeness, Round>>,
}

/// What the passes so far have counted.
struct Round {
    data: Vec<u8>,
    /// The pass and the nesting level that CUPTI has asked for.
    next: (usize, u16),
}

/// Bounds the memory of unfinished rounds, since a server's kernels may never run again with the
/// same size.
const MOST_ROUND_BYTES: usize = 256 << 20;

/// The metrics for one GPU, and how CUPTI schedules them.
struct Plan {
    host: Object,
    metrics: Vec<CString>,
    config: Vec<u8>,
    attributes: [(&'static str, f64); ATTRIBUTES.len()],
}

/// The range profiler while it is enabled for one launch.
pub struct Range {
    api: &'static RangeApi,
    /// With rotating passes: the map and key under which the round is kept until the next pass.
    rotation: Option<(&'static Mutex<HashMap<Likeness, Round>>, Likeness)>,
    plan: &'static Plan,
    profiler: Object,
    is_started: bool,
    data: Vec<u8>,
    _claim: Claim,
}

/// A GPU's counters serve one process at a time, so the processes of a run take a file lock.
struct Claim(Option<File>);

impl Drop for Claim {
    /// Closing is not enough where a child has been forked meanwhile.
    fn drop(&mut self) {
        self.0.take().map(|file| file.unlock());
    }
}

fn pointers(names: &[CString]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}

impl Profiler {
    pub fn new(cupti: Library) -> Result<Self, Refusal> {
        let api = RangeApi::load(cupti).map_err(|_| Refusal::OldCupti("12.6 Update 2"))?;
        load_beside_cupti(cupti);
        let (initialized, plans, rounds) = Default::default();
        Ok(Self { api, initialized, plans, rounds })
    }

    pub fn initialize(&self) -> Result<(), Refusal> {
        let initialize = || {
            // SAFETY: it takes no pointers.
            unsafe { self.api.initialize(Initialize::default()) }.map(drop).map_err(Refusal::from)
        };
        self.initialized.get_or_init(initialize).clone()
    }

    pub fn start(
        &'static self,
        cuda: &Cuda,
        context: Context,
        device: u32,
        task: &Task,
        rotates: Option<Likeness>,
    ) -> Result<Range, Refusal> {
        let name = format!("gpu-{:x}-{:x}.{TURN_EXTENSION}", task.domain, task.location);
        let file = File::create(cuda.session.shared_path(&name)).ok();
        let claim = Claim(file.filter(|file| file.lock().is_ok()));
        let plan = (lock(&self.plans).entry(device))
            .or_insert_with(|| Ok(Box::leak(Box::new(self.plan(cuda, context, device, task)?))))
            .clone()?;
        let (api, names) = (&self.api, pointers(&plan.metrics));
        // SAFETY: each buffer has the size that is given, and `Range` keeps those that CUPTI does.
        unsafe {
            let profiler = api.enable(with!(Enable { context }))?.profiler;
            let (rotation, data) = (rotates.map(|likeness| (&self.rounds, likeness)), Vec::new());
            let mut range =
                Range { api, rotation, plan, profiler, is_started: false, data, _claim: claim };
            let sizing = with!(DataSize {
                profiler,
                names: names.as_ptr(),
                count: names.len(),
                ranges: MOST_RANGES,
                tree_nodes: MOST_RANGES as u32,
            });
            let size = api.data_size(sizing)?.size;
            let round = rotates.and_then(|likeness| lock(&self.rounds).remove(&likeness));
            let (pass, level) = round.as_ref().map_or((0, 0), |round| round.next);
            range.data = round.map_or_else(|| vec![0; size], |round| round.data);
            let data = range.data.as_mut_ptr();
            if pass == 0 {
                api.clear_data(with!(ClearData { profiler, size, data }))?;
            }
            api.configure(with!(Configure {
                profiler,
                config_size: plan.config.len(),
                config: plan.config.as_ptr(),
                data_size: size,
                data,
                range: AUTOMATIC_RANGES,
                replay: if rotates.is_some() { APPLICATION_REPLAY } else { KERNEL_REPLAY },
                pass,
                level,
                ranges: MOST_RANGES,
                levels: 1,
                first_level: 1,
            }))?;
            api.start(with!(Start { profiler }))?;
            range.is_started = true;
            Ok(range)
        }
    }

    fn plan(
        &self,
        cuda: &Cuda,
        context: Context,
        device: u32,
        task: &Task,
    ) -> Result<Plan, Refusal> {
        self.initialize()?;
        let (api, handle) = (&self.api, cuda.known_device(device).map_or(0, |it| it.handle));
        let names = task.counters.iter().filter_map(|counter| CString::new(&*counter.name).ok());
        let mut metrics: Vec<_> = names.collect();
        let attributes = ATTRIBUTES.map(|(name, attribute)| {
            let mut value = 0;
            (cuda.driver.device_attribute)(&mut value, attribute, handle);
            (name, value.into())
        });
        // SAFETY: each buffer has the size that CUPTI asked for, and the chip's name is a constant.
        unsafe {
            let chip = api.chip(with!(Chip { device: handle as usize }))?.name;
            let size = api.availability(with!(Availability { context }))?.size;
            let available = vec![0; size].leak().as_mut_ptr();
            api.availability(with!(Availability { context, size, image: available }))?;

            // Check the chip first, so that an unknown chip is not reported as unknown metrics.
            let host = api.new_host(with!(NewHost { chip, availability: available }))?.host;
            api.drop_host(with!(DropHost { host }))?;
            let host_for = |metrics: &[CString]| {
                let host = api.new_host(with!(NewHost { chip, availability: available }))?.host;
                let names = pointers(metrics);
                let added = api.add_metrics(with!(AddMetrics {
                    host,
                    names: names.as_ptr(),
                    count: names.len()
                }));
                added.map(|_| host).inspect_err(|_| _ = api.drop_host(with!(DropHost { host })))
            };
            // CUPTI refuses the whole list for one name, and does not say which.
            let host = host_for(&metrics).or_else(|refusal| {
                let is_refused = |name: &mut CString| {
                    let host = host_for(std::slice::from_ref(name));
                    host.map(|host| api.drop_host(with!(DropHost { host }))).is_err()
                };
                let refused: Vec<_> = metrics.extract_if(.., is_refused).collect();
                if refused.is_empty() {
                    return Err(refusal.into());
                }
                let refused = Refusal::Metrics(refused);
                if metrics.is_empty() {
                    return Err(refused);
                }
                refused.report(cuda, device);
                Ok(host_for(&metrics)?)
            })?;
            let size = api.config_size(with!(ConfigSize { host }))?.size;
            let mut config = vec![0; size];
            api.config(with!(Config { host, size, image: config.as_mut_ptr() }))?;
            Ok(Plan { host, metrics, config, attributes })
        }
    }
}

impl Range {
    /// Logs the values, once the kernel has ended.
    pub fn finish(mut self, session: &Session, dispatch: u64) -> Result<(), Refusal> {
        let (api, profiler, names) = (self.api, self.profiler, pointers(&self.plan.metrics));
        let mut values = vec![f64::NAN; names.len()];
        self.is_started = false;
        // SAFETY: the data is the image that the profiler was given, and there is a value for each name.
        unsafe {
            let stopped = api.stop(with!(Stop { profiler }))?;
            let (has_all_passes, next) =
                (stopped.has_all_passes != 0, (stopped.pass, stopped.level as u16));
            let dropped = api.decode(with!(Decode { profiler }))?.dropped;
            if let Some((rounds, likeness)) = self.rotation.filter(|_| !has_all_passes) {
                let (rounds, data) = (&mut *lock(rounds), std::mem::take(&mut self.data));
                if rounds.len() * data.len() > MOST_ROUND_BYTES {
                    rounds.clear();
                }
                rounds.insert(likeness, Round { data, next });
                return Ok(());
            }
            let (data, size) = (self.data.as_ptr(), self.data.len());
            let ranges = api.count_ranges(with!(CountRanges { data, size }))?.ranges + dropped;
            if ranges != 1 || !has_all_passes {
                return Err(Refusal::Ranges { ranges, has_all_passes });
            }
            api.evaluate(with!(Evaluate {
                host: self.plan.host,
                data,
                size,
                names: names.as_ptr(),
                count: names.len(),
                values: values.as_mut_ptr(),
            }))?;
        }
        // CUPTI gives NaN for what it could not collect.
        let measured = self.plan.metrics.iter().map(CString::as_bytes).zip(values);
        let measured = measured.filter(|(_, value)| value.is_finite());
        let attributes = self.plan.attributes.map(|(name, value)| (name.as_bytes(), value));
        let readings = measured.chain(attributes).map(|(name, value)| Reading {
            name: session.name(name),
            value: Some(value.into()),
            ..Reading::default()
        });
        session.log(Counted { dispatch, readings: readings.collect() });
        Ok(())
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        let profiler = self.profiler;
        // SAFETY: the profiler is still enabled.
        unsafe {
            if self.is_started {
                let _ = self.api.stop(with!(Stop { profiler }));
            }
            let _ = self.api.disable(with!(Disable { profiler }));
        }
    }
}
