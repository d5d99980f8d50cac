//! Computes the values of counters from raw counts that the caller provides.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use wavetap_counters::{self as counters, BlockInstance, Catalogue, Event, NameError, NotMeasured};
use wavetap_topology::Vendor;

use crate::counters::no_counter;
use crate::ffi::{self, output, required};
use crate::machine::Gpu;
use crate::status::*;

/// Far more values than any counter has. Only a damaged topology gives a GPU this large.
const MAX_VALUES: u32 = 1 << 20;

/// What the events of one GPU counted, over one kernel or one interval.
pub struct Readings {
    pub(crate) catalogue: Arc<Catalogue>,
    pub(crate) counts: counters::Readings,
}

/// A value with its status. This struct never grows.
#[repr(C)]
pub struct Value {
    /// NaN unless the status is `WAVETAP_OK`.
    pub value: f64,
    /// `WAVETAP_OK`, or why there is no value.
    pub status: Status,
}

impl Readings {
    pub(crate) fn total(&self, name: &str) -> Outcome<f64> {
        self.catalogue.total(name, &self.counts).map_err(|error| self.failure(name, error))
    }

    fn event(&self, name: &str) -> Outcome<Event> {
        let event = self.catalogue.event(name).map_err(|error| self.failure(name, error.into()))?;
        event.ok_or_else(|| {
            Failure::invalid(format!("{name} is derived; set the events in its plan"))
        })
    }

    /// The block instance of each value of `name`. The last dimension varies fastest.
    fn places(&self, name: &str) -> Outcome<impl ExactSizeIterator<Item = BlockInstance> + use<>> {
        self.catalogue.events(name).map_err(|error| self.failure(name, error.into()))?;
        let layout = self.catalogue.extents(name).and_then(|extents| {
            let sizes = extents.iter().map(|extent| Some((extent.name, extent.size?)));
            let sizes: Vec<_> = sizes.collect::<Option<_>>()?;
            let count =
                sizes.iter().try_fold(1_u32, |count, (_, size)| count.checked_mul(*size))?;
            (count <= MAX_VALUES).then_some((sizes, count))
        });
        let unknown = || Failure::new(WAVETAP_UNKNOWN, format!("{name} has unknown dimensions"));
        let (sizes, count) = layout.ok_or_else(unknown)?;
        Ok((0..count).map(move |index| BlockInstance::in_array(&sizes, index)))
    }

    fn failure(&self, name: &str, error: NotMeasured) -> Failure {
        let status = match error {
            NotMeasured::Name(NameError::Unknown(_)) => return no_counter(&self.catalogue, name),
            NotMeasured::Name(_) => WAVETAP_NOT_FOUND,
            NotMeasured::Missing(_) | NotMeasured::OnlyTotal => WAVETAP_NOT_MEASURED,
            NotMeasured::UnknownSize(_) => WAVETAP_UNKNOWN,
            NotMeasured::DivisionByZero => WAVETAP_UNDEFINED,
        };
        Failure::new(status, format!("{name} has no value: {error}"))
    }
}

fn wrong_count(name: &str, has: usize, given: usize) -> Failure {
    Failure::invalid(format!("{name} has {has} values on this GPU, not {given}"))
}

/// Creates empty readings. NVIDIA's formulas are not public, so its GPUs give
/// `WAVETAP_NOT_APPLICABLE`.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_readings_create(
    gpu: Option<&Gpu>,
    readings: Option<&mut MaybeUninit<*mut Readings>>,
) -> Status {
    guard(|| {
        let readings = output(readings, ptr::null_mut())?;
        let gpu = required(gpu, "gpu")?;
        if gpu.device.is_from(Vendor::Nvidia) {
            return Err(Failure::new(WAVETAP_NOT_APPLICABLE, "only CUPTI has NVIDIA's formulas"));
        }
        let empty = Readings { catalogue: gpu.offer.catalogue()?, counts: Default::default() };
        *readings = Box::into_raw(Box::new(empty));
        Ok(())
    })
}

/// Frees readings. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn wavetap_readings_destroy(readings: Option<Box<Readings>>) {
    drop(readings);
}

/// Sets the count of each instance of an event. The last dimension varies fastest, and `count` must
/// be the product of the dimensions' lengths. NaN marks an instance that was not read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_readings_set(
    readings: Option<&mut Readings>,
    event: *const c_char,
    values: *const f64,
    count: usize,
) -> Status {
    guard(|| {
        let readings = required(readings, "readings")?;
        // SAFETY: it is null or a C string.
        let name = unsafe { ffi::text(event, "event") }?;
        let (event, places) = (readings.event(name)?, readings.places(name)?);
        if places.len() != count {
            return Err(wrong_count(name, places.len(), count));
        }
        // SAFETY: there are that many values.
        let values = unsafe { ffi::array(values, count, "values") }?;
        readings.counts.set_each(&event, places.zip(values.iter().copied()));
        Ok(())
    })
}

/// Sets an event's sum over all its instances. That is enough for formulas that only sum them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_readings_set_total(
    readings: Option<&mut Readings>,
    event: *const c_char,
    total: f64,
) -> Status {
    guard(|| {
        let readings = required(readings, "readings")?;
        // SAFETY: it is null or a C string.
        let event = readings.event(unsafe { ffi::text(event, "event") }?)?;
        readings.counts.set_total(&event, total);
        Ok(())
    })
}

/// Computes the value of a counter, summed over all its dimensions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_evaluate(
    readings: Option<&Readings>,
    counter: *const c_char,
    value: Option<&mut MaybeUninit<f64>>,
) -> Status {
    guard(|| {
        let value = output(value, f64::NAN)?;
        let readings = required(readings, "readings")?;
        // SAFETY: it is null or a C string.
        let name = unsafe { ffi::text(counter, "counter") }?;
        *value = readings.total(name)?;
        Ok(())
    })
}

/// Computes each value of a counter, in the order of `wavetap_readings_set`, each with its own
/// status. If the call fails, every value has the call's status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetap_evaluate_each(
    readings: Option<&Readings>,
    counter: *const c_char,
    values: *mut Value,
    count: usize,
) -> Status {
    let evaluate = |write: &Write<'_>| {
        let readings = required(readings, "readings")?;
        // SAFETY: it is null or a C string.
        let name = unsafe { ffi::text(counter, "counter") }?;
        let places = readings.places(name)?;
        if places.len() != count {
            return Err(wrong_count(name, places.len(), count));
        }
        let each = readings.catalogue.evaluate(name, &readings.counts);
        let mut each = each.map_err(|error| readings.failure(name, error))?;
        for (index, place) in places.enumerate() {
            let value = each.remove(&place).ok_or(WAVETAP_NOT_MEASURED);
            write(index, value.and_then(|it| it.map_err(|why| readings.failure(name, why).status)));
        }
        Ok(())
    };
    // SAFETY: `values` is null or has room for `count`.
    unsafe { fill_values(values, count, evaluate) }
}

/// Takes the index of a value, and the value or the reason why there is none.
pub(crate) type Write<'a> = dyn Fn(usize, Result<f64, Status>) + 'a;

/// Runs the body of a function that gives values. If that fails, they all get its status.
///
/// # Safety
/// `values` is null or has room for `count`, and `body` writes no index past that.
pub(crate) unsafe fn fill_values(
    values: *mut Value,
    count: usize,
    body: impl FnOnce(&Write<'_>) -> Outcome,
) -> Status {
    let write = |index: usize, outcome: Result<f64, Status>| {
        let (value, status) = (outcome.unwrap_or(f64::NAN), outcome.err().unwrap_or(WAVETAP_OK));
        // SAFETY: the caller's promise, and `values` is not null where this is called.
        unsafe { values.add(index).write(Value { value, status }) };
    };
    let status =
        guard(|| required((!values.is_null()).then_some(()), "values").and_then(|()| body(&write)));
    if status != WAVETAP_OK && !values.is_null() {
        (0..count).for_each(|index| write(index, Err(status)));
    }
    status
}
