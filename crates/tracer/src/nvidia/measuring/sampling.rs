//! Where a kernel's warps are and why they wait, from CUPTI's PC sampling.
//!
//! Each context is set up when it is created, and samples only between the start and the stop
//! around a chosen kernel.

use std::collections::{BTreeMap, HashMap};
use std::slice;
use std::sync::Mutex;

use wavetap_gpu_sys::cuda::{Context, SUCCESS, Status};
use wavetap_gpu_sys::cupti::parameters::{Failed, with};
use wavetap_gpu_sys::cupti::pc_sampling::*;

use super::Refusal;
use super::cubins::Cubins;
use crate::library::Library;
use crate::log::{PcSample, PcSamples};
use crate::nvidia::libraries::load_beside_cupti;
use crate::session::Session;
use crate::system::{self, lock, text_in};

/// About 60 samples for each microsecond of a kernel on 132 multiprocessors.
const DEFAULT_PERIOD: u64 = 4096;
const PCS_IN_BUFFER: usize = 4096;
/// `CUPTI_ERROR_OUT_OF_MEMORY`, which is how a fetch says that the GPU's buffer overflowed.
const OVERFLOWED: Status = 8;

pub struct Sampler {
    api: SamplingApi,
    checksum: unsafe extern "C" fn(&mut Checksum) -> Status,
    /// The period is two to this power, in cycles.
    period_exponent: u32,
    /// A context is removed from the map while in use, so that no lock is held during a call into
    /// CUPTI.
    contexts: Mutex<HashMap<Context, Result<Sampled, Refusal>>>,
    cubins: Mutex<Cubins>,
}

/// A context with sampling enabled.
struct Sampled {
    context: Context,
    /// The names of the stall reasons, by index.
    reasons: HashMap<u32, String>,
    /// `own` is the buffer that CUPTI fills by itself, and `fetched` is the one we fetch into.
    /// Neither is ever freed, since CUPTI's threads write to `own`.
    own: *mut Data,
    fetched: *mut Data,
    device: u32,
    /// The latest dispatch of each function. CUPTI decodes on its own threads, so samples can
    /// arrive after their kernel's fetch. They go to the latest dispatch of their function, or else
    /// to the latest of all.
    latest_of: HashMap<String, u64>,
    latest: Option<u64>,
}

// SAFETY: the buffers are used only by the thread that has the `Sampled`, and by CUPTI.
unsafe impl Send for Sampled {}

/// Sampling while it is started.
pub struct Range {
    sampler: &'static Sampler,
    session: &'static Session,
    sampled: Option<Sampled>,
    is_started: bool,
}

fn new_buffer(reasons: usize) -> *mut Data {
    let mut counts = vec![[0; 2]; PCS_IN_BUFFER * reasons.max(1)].leak().chunks_mut(reasons.max(1));
    let pc = |counts: &mut [_]| with!(Pc { size: size_of::<Pc>(), reasons: counts.as_mut_ptr() });
    let pcs = counts.by_ref().map(pc).collect::<Vec<_>>().leak().as_mut_ptr();
    Box::into_raw(Box::new(with!(Data { size: size_of::<Data>(), capacity: PCS_IN_BUFFER, pcs })))
}

impl Sampler {
    pub fn new(cupti: Library, version: u32, period: Option<u64>) -> Result<Self, Refusal> {
        // SAFETY: the type is that of the header.
        let checksum = unsafe { cupti.function(c"cuptiGetCubinCrc") };
        let api = SamplingApi::load(cupti).ok().filter(|_| version >= FIRST_VERSION);
        let (api, checksum) = api.zip(checksum).ok_or(Refusal::OldCupti("12.4"))?;
        load_beside_cupti(cupti);
        let period_exponent = period.unwrap_or(DEFAULT_PERIOD).max(1).ilog2().clamp(5, 31);
        Ok(Self {
            api,
            checksum,
            period_exponent,
            contexts: Mutex::default(),
            cubins: Mutex::default(),
        })
    }

    /// # Safety
    /// `cubin` is null or has `cubin_bytes` bytes.
    pub unsafe fn keep_cubin(&self, cubin: *const u8, cubin_bytes: usize) {
        let mut sum = Checksum { size: size_of::<Checksum>(), cubin_bytes, cubin, checksum: 0 };
        // SAFETY: the caller's promise.
        unsafe {
            if !cubin.is_null() && (self.checksum)(&mut sum) == SUCCESS {
                lock(&self.cubins).keep(sum.checksum, slice::from_raw_parts(cubin, cubin_bytes));
            }
        }
    }

    pub fn enable(&self, context: Context) {
        // SAFETY: neither takes a pointer.
        let sampled = unsafe {
            self.api.enable(with!(Enable { context })).map_err(Refusal::from).and_then(|_| {
                self.configure(context)
                    .inspect_err(|_| _ = self.api.disable(with!(Disable { context })))
            })
        };
        lock(&self.contexts).insert(context, sampled);
    }

    fn configure(&self, context: Context) -> Result<Sampled, Refusal> {
        let mut count = 0;
        // SAFETY: it writes one number.
        unsafe { self.api.count_reasons(with!(CountReasons { context, count: &raw mut count })) }?;
        let (mut indices, mut names) = (vec![0; count], vec![[0; NAME_BYTES]; count]);
        let places: Vec<_> = names.iter_mut().map(|name| name.as_mut_ptr()).collect();
        let listing = with!(Reasons {
            context,
            count,
            indices: indices.as_mut_ptr(),
            names: places.as_ptr()
        });
        // SAFETY: there is room for an index and a name for each reason.
        unsafe { self.api.reasons(listing) }?;
        // Skip the totals, and the `_not_issued` variant of each stall reason.
        let reason = |(index, name): (u32, &[u8; NAME_BYTES])| {
            let name = text_in(name).strip_prefix("smsp__pcsamp_warps_issue_stalled_")?.to_owned();
            (!name.ends_with("_not_issued")).then_some((index, name))
        };
        let reasons: HashMap<_, _> =
            indices.iter().copied().zip(&names).filter_map(reason).collect();
        indices.retain(|index| reasons.contains_key(index));

        let (own, fetched) = (new_buffer(count), new_buffer(count));
        let mut settings = [
            (REASONS, indices.len(), indices.leak().as_mut_ptr().expose_provenance()),
            (PERIOD, self.period_exponent as usize, 0),
            (HARDWARE_BYTES, 256 << 20, 0),
            (SCRATCH_BYTES, 16 << 20, 0),
            (BUFFER, own.expose_provenance(), 0),
            (START_AND_STOP, 1, 0),
            (MODE, CONTINUOUS, 0),
        ]
        .map(|(attribute, first, second)| Setting {
            attribute,
            status: SUCCESS,
            value: [first, second, 0],
        });
        let all =
            with!(Configure { context, count: settings.len(), settings: settings.as_mut_ptr() });
        // SAFETY: what the settings point to is never freed.
        unsafe { self.api.configure(all) }?;
        if let Some(refused) = settings.iter().find(|setting| setting.status != SUCCESS) {
            return Err(Refusal::Cupti(
                c"cuptiPCSamplingSetConfigurationAttribute",
                refused.status,
            ));
        }
        Ok(Sampled {
            context,
            reasons,
            own,
            fetched,
            device: 0,
            latest_of: HashMap::new(),
            latest: None,
        })
    }

    fn take(&self, context: Context) -> Result<Sampled, Refusal> {
        let contexts = &mut *lock(&self.contexts);
        if let Some(Err(refusal)) = contexts.get(&context) {
            return Err(refusal.clone());
        }
        contexts.remove(&context).unwrap_or(Err(Refusal::UnknownContext))
    }

    pub fn start(
        &'static self,
        session: &'static Session,
        context: Context,
    ) -> Result<Range, Refusal> {
        let sampled = self.take(context)?;
        // Fetch the previous kernel's remaining samples, so that they do not count for this one.
        // Any error recurs below.
        if sampled.latest.is_some() {
            let _ = self.fetch(session, &sampled);
        }
        let mut range = Range { sampler: self, session, sampled: Some(sampled), is_started: false };
        // SAFETY: it takes no pointer.
        unsafe { self.api.start(with!(Start { context })) }?;
        range.is_started = true;
        Ok(range)
    }

    pub fn disable(&self, session: &Session, context: Context) {
        let Ok(sampled) = self.take(context) else { return };
        if sampled.latest.is_some() {
            let _ = self.fetch(session, &sampled);
        }
        // SAFETY: it takes no pointer, and leaves the last samples in CUPTI's own buffer.
        unsafe {
            if self.api.disable(with!(Disable { context })).is_ok() {
                self.log(session, &sampled, &*sampled.own);
            }
        }
    }

    /// Logs all that CUPTI has decoded, and gives the number of samples that were dropped.
    fn fetch(&self, session: &Session, sampled: &Sampled) -> Result<u64, Refusal> {
        let mut dropped = 0;
        loop {
            // SAFETY: both buffers live for ever, and only this call writes to the fetched one.
            let (data, own) = unsafe {
                (*sampled.fetched).count = 0;
                match self
                    .api
                    .fetch(with!(Fetch { context: sampled.context, data: sampled.fetched }))
                {
                    Err(Failed(_, OVERFLOWED)) => return Err(Refusal::SamplesOverflowed),
                    outcome => outcome?,
                };
                (*sampled.fetched, sampled.own.read_volatile())
            };
            dropped = dropped.max(data.dropped);
            // SAFETY: CUPTI has filled it.
            unsafe { self.log(session, sampled, &data) };
            if data.count == 0 || data.remaining + own.remaining + own.count == 0 {
                return Ok(dropped);
            }
        }
    }

    /// # Safety
    /// `data` is from [`new_buffer`], as CUPTI leaves it.
    unsafe fn log(&self, session: &Session, sampled: &Sampled, data: &Data) {
        let mut functions = BTreeMap::<_, Vec<_>>::new();
        // SAFETY: the caller's promise. A name is shared with other records, and so is not freed.
        unsafe {
            for pc in slice::from_raw_parts(data.pcs, data.count.min(PCS_IN_BUFFER)) {
                let function =
                    system::text(pc.function).unwrap_or_else(|| "(unnamed kernel)".into());
                let row = |&[index, samples]: &[u32; 2]| {
                    let reason = session.name(sampled.reasons.get(&index)?.as_bytes());
                    (samples > 0).then_some(PcSample {
                        offset: pc.offset,
                        reason,
                        samples: samples.into(),
                    })
                };
                let rows =
                    slice::from_raw_parts(pc.reasons, pc.reason_count).iter().filter_map(row);
                functions.entry((pc.cubin, function)).or_default().extend(rows);
            }
        }
        for ((cubin, function), rows) in functions {
            let Some(dispatch) = sampled.latest_of.get(&function).copied().or(sampled.latest)
            else {
                continue;
            };
            let code_object = lock(&self.cubins).logged(session, cubin, sampled.device);
            session.log(PcSamples {
                code_object,
                rows,
                ..self.no_samples(session, dispatch, &function)
            });
        }
    }

    fn no_samples(&self, session: &Session, dispatch: u64, function: &str) -> PcSamples {
        let (function, period_cycles) =
            (session.name(function.as_bytes()), 1 << self.period_exponent);
        PcSamples { dispatch, function, period_cycles, ..PcSamples::default() }
    }
}

impl Range {
    /// Logs the samples, once the kernel has ended.
    pub fn finish(mut self, dispatch: u64, device: u32, symbol: &str) -> Result<(), Refusal> {
        let (sampler, session) = (self.sampler, self.session);
        let Some(sampled) = &mut self.sampled else { return Ok(()) };
        (sampled.device, sampled.latest) = (device, Some(dispatch));
        sampled.latest_of.insert(symbol.to_owned(), dispatch);
        self.is_started = false;
        // SAFETY: it takes no pointer.
        unsafe { sampler.api.stop(with!(Stop { context: sampled.context })) }?;
        let dropped = sampler.fetch(session, sampled)?;
        // This record also shows that the kernel was sampled, if it ended before its first sample.
        session.log(PcSamples { dropped, ..sampler.no_samples(session, dispatch, symbol) });
        Ok(())
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        let Some(sampled) = self.sampled.take() else { return };
        let context = sampled.context;
        if self.is_started {
            // SAFETY: it takes no pointer.
            let _ = unsafe { self.sampler.api.stop(with!(Stop { context })) };
        }
        lock(&self.sampler.contexts).insert(context, Ok(sampled));
    }
}
