//! Plans the passes that a list of counters needs.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;

use wavetap_counters::{self as counters, Catalogue, PlanError};
use wavetap_topology::Vendor;

use crate::ffi::{self, Text, Texts, fill, item, output, required};
use crate::machine::Gpu;
use crate::numbers::WAVETAP_NO_NUMBER;
use crate::status::*;

/// Which events to count in which pass, on one GPU.
pub struct Plan {
    passes: Vec<Pass>,
    split: Texts,
}

struct Pass {
    events: Vec<Event>,
    counters: Texts,
}

struct Event {
    name: Text,
    block: Text,
    integrates: Text,
    number: u32,
}

/// The overview of a plan.
#[repr(C)]
pub struct PlanInfo {
    /// The `sizeof` of this struct.
    pub size: usize,
    /// The number of passes, at least 1.
    pub pass_count: usize,
    /// The length of `split`.
    pub split_count: usize,
    /// The metrics whose counters are split over several passes, each with the reason.
    pub split: *const *const c_char,
}

/// One pass: the events that are counted at the same time.
#[repr(C)]
pub struct PassInfo {
    /// The `sizeof` of this struct.
    pub size: usize,
    /// The number of events, which `wavetap_plan_event` describes.
    pub event_count: usize,
    /// The length of `counters`.
    pub counter_count: usize,
    /// The requested counters that can be computed from this pass alone.
    pub counters: *const *const c_char,
}

/// The event that one counter slot of a hardware block is set to count.
#[repr(C)]
pub struct EventInfo {
    /// The `sizeof` of this struct.
    pub size: usize,
    /// The name to pass to `wavetap_readings_set`.
    pub name: *const c_char,
    /// The hardware block, by aqlprofile's name.
    pub block: *const c_char,
    /// For an accumulator, the event that it adds up, which is in the slot before it. Else NULL.
    pub integrates: *const c_char,
    /// The number that selects the event in its block.
    pub number: u32,
}

impl Plan {
    fn new(plan: counters::Plan) -> Self {
        let event = |event: counters::Event| Event {
            name: Text::new(event.name),
            block: Text::new(event.block),
            integrates: Text::optional(event.integrates),
            number: event.id,
        };
        let pass = |pass: counters::Pass| Pass {
            events: pass.events.into_iter().map(event).collect(),
            counters: Texts::new(pass.values),
        };
        Self {
            passes: plan.passes.into_iter().map(pass).collect(),
            split: Texts::new(plan.split.iter().map(ToString::to_string)),
        }
    }
}

pub(crate) fn within(
    catalogue: &Catalogue,
    names: &[&str],
    max_passes: usize,
) -> Outcome<counters::Plan> {
    let plan = catalogue.plan(names).map_err(|error| {
        let status = match error {
            PlanError::Empty => WAVETAP_INVALID_ARGUMENT,
            PlanError::Unknown { .. } => WAVETAP_NOT_FOUND,
            PlanError::Impossible { .. } => WAVETAP_NOT_APPLICABLE,
            PlanError::TooLarge { .. } => WAVETAP_DOES_NOT_FIT,
        };
        Failure::new(status, error)
    })?;
    match (plan.passes.len(), names) {
        (passes, [.., last]) if max_passes != 0 && passes > max_passes => Err(Failure::new(
            WAVETAP_DOES_NOT_FIT,
            format!("{last} does not fit: it makes {passes} passes, and the limit is {max_passes}"),
        )),
        _ => Ok(plan),
    }
}

/// Plans counters and named sets for this GPU, in the fewest passes.
///
/// `max_passes` is 1 for a tool that cannot repeat the program, or 0 for no limit. On failure,
/// `culprit`, unless NULL, gets the index of the first name that cannot be added to those before
/// it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_plan_create(
    gpu: Option<&Gpu>,
    names: *const *const c_char,
    name_count: usize,
    max_passes: usize,
    plan: Option<&mut MaybeUninit<*mut Plan>>,
    culprit: Option<&mut MaybeUninit<u32>>,
) -> Status {
    guard(|| {
        let culprit = culprit.map(|place| place.write(WAVETAP_NO_NUMBER));
        let plan = output(plan, ptr::null_mut())?;
        let gpu = required(gpu, "gpu")?;
        // SAFETY: there are that many names, each null or a C string.
        let names: Vec<_> = unsafe {
            let names = ffi::array(names, name_count, "names")?.iter();
            names.map(|name| ffi::text(*name, "a name")).collect::<Outcome<_>>()?
        };
        if names.is_empty() || names.iter().any(|name| name.trim().is_empty()) {
            return Err(Failure::invalid("a plan needs names, and none may be empty"));
        }
        if max_passes != 0 && gpu.device.is_from(Vendor::Nvidia) {
            let message = "only CUPTI, on the GPU, can tell how many passes NVIDIA's counters take";
            return Err(Failure::new(WAVETAP_UNKNOWN, message));
        }
        let catalogue = gpu.offer.catalogue()?;
        let up_to = |last: usize| within(&catalogue, &names[..=last], max_passes);
        let planned = up_to(names.len() - 1).map_err(|failure| {
            let earlier = Vec::from_iter(0..names.len() - 1);
            let first = earlier.partition_point(|last| up_to(*last).is_ok());
            if let Some(culprit) = culprit {
                *culprit = first as u32;
            }
            up_to(first).err().unwrap_or(failure)
        })?;
        *plan = Box::into_raw(Box::new(Plan::new(planned)));
        Ok(())
    })
}

/// Frees a plan. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_plan_destroy(plan: Option<Box<Plan>>) {
    drop(plan);
}

/// Gets the number of passes of a plan, and the metrics that are split over several.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_plan_describe(plan: Option<&Plan>, info: *mut PlanInfo) -> Status {
    guard(|| {
        let Plan { passes, split } = required(plan, "plan")?;
        let (pass_count, split_count) = (passes.len(), split.len());
        // SAFETY: the header's rules for structs.
        unsafe { fill(info, PlanInfo { size: 0, pass_count, split_count, split: split.as_ptr() }) }
    })
}

/// Describes a pass, counted from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_plan_pass(
    plan: Option<&Plan>,
    pass: usize,
    info: *mut PassInfo,
) -> Status {
    guard(|| {
        let Pass { events, counters } = item(&required(plan, "plan")?.passes, pass, "pass")?;
        let value = PassInfo {
            size: 0,
            event_count: events.len(),
            counter_count: counters.len(),
            counters: counters.as_ptr(),
        };
        // SAFETY: the header's rules for structs.
        unsafe { fill(info, value) }
    })
}

/// Describes an event of a pass. Events are sorted by block, and then by slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_plan_event(
    plan: Option<&Plan>,
    pass: usize,
    event: usize,
    info: *mut EventInfo,
) -> Status {
    guard(|| {
        let pass = item(&required(plan, "plan")?.passes, pass, "pass")?;
        let event = item(&pass.events, event, "event")?;
        let value = EventInfo {
            size: 0,
            name: event.name.as_ptr(),
            block: event.block.as_ptr(),
            integrates: event.integrates.as_ptr(),
            number: event.number,
        };
        // SAFETY: the header's rules for structs.
        unsafe { fill(info, value) }
    })
}
