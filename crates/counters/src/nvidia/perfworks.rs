//! The metrics evaluator of `libnvperf_host.so` (`nvperf_host.h`, `nvperf_cuda_host.h`).
//!
//! Each function takes one structure: its size, a reserved pointer, and fields that each start a
//! 64-bit word. So an array of words can represent it, with a narrow field in the low bytes of its
//! word.

use std::ffi::{CStr, CString};
use std::path::Path;
use std::{ptr, slice};

use libloading::Library;

use super::Error;
use crate::{Counter, Definition};

/// Never closed: it keeps state for the whole process.
pub struct Perfworks(&'static Library);

/// A value of `NVPW_MetricType`, and what goes with it.
struct Kind {
    number: usize,
    /// The suffix that a metric of this kind is listed with.
    ending: &'static str,
    properties: &'static str,
    /// The size of the structure that the `properties` function takes.
    properties_bytes: usize,
}

const KINDS: [Kind; 3] = [
    Kind {
        number: 0,
        ending: ".sum",
        properties: "NVPW_MetricsEvaluator_GetCounterProperties",
        properties_bytes: 44,
    },
    Kind {
        number: 1,
        ending: ".ratio",
        properties: "NVPW_MetricsEvaluator_GetRatioMetricProperties",
        properties_bytes: 48,
    },
    Kind {
        number: 2,
        ending: ".avg.pct_of_peak_sustained_elapsed",
        properties: "NVPW_MetricsEvaluator_GetThroughputMetricProperties",
        properties_bytes: 80,
    },
];

/// `NVPW_DimUnitFactor`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Factor {
    unit: u32,
    exponent: i8,
}

/// The size of a `Factor` and of an `NVPW_MetricEvalRequest`, without the padding at their ends.
const FACTOR_BYTES: usize = 5;
const REQUEST_BYTES: usize = 12;

fn address<T>(pointer: *const T) -> usize {
    pointer.expose_provenance()
}

/// # Safety
/// `address` is 0 or that of a C string.
unsafe fn text(address: usize) -> String {
    // SAFETY: the caller's promise.
    let text =
        (address != 0).then(|| unsafe { CStr::from_ptr(ptr::with_exposed_provenance(address)) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

/// # Safety
/// There are `count` words at `address`, which live as long as the result is used.
unsafe fn words<'a>(address: usize, count: usize) -> &'a [usize] {
    if count == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), count) }
}

impl Perfworks {
    pub fn open(path: &Path) -> Result<Self, Error> {
        // SAFETY: it is NVIDIA's library, and the function has no fields.
        unsafe {
            let library =
                Library::new(path).map_err(|error| Error::Missing(Some(error.to_string())))?;
            let opened = Self(Box::leak(Box::new(library)));
            opened.call("NVPW_InitializeHost", []).map(|[]| opened)
        }
    }

    /// Returns the fields as the function leaves them.
    ///
    /// # Safety
    /// `fields` are those of the function's structure.
    unsafe fn call<const N: usize>(
        &self,
        function: &'static str,
        fields: [usize; N],
    ) -> Result<[usize; N], Error> {
        // SAFETY: the caller's promise.
        unsafe { self.call_sized(function, 8 * (N + 2), fields) }
    }

    /// # Safety
    /// As for [`call`](Self::call), and the structure ends within `fields` after `bytes`.
    unsafe fn call_sized<const N: usize>(
        &self,
        function: &'static str,
        bytes: usize,
        fields: [usize; N],
    ) -> Result<[usize; N], Error> {
        #[repr(C)]
        struct Parameters<const N: usize>([usize; 2], [usize; N]);
        let mut parameters = Parameters([bytes, 0], fields);
        // SAFETY: the caller's promise.
        let status = unsafe {
            let found =
                self.0.get::<unsafe extern "C" fn(&mut Parameters<N>) -> u32>(function.as_bytes());
            found.map_err(|error| Error::Missing(Some(error.to_string())))?(&mut parameters)
        };
        if status == 0 { Ok(parameters.1) } else { Err(Error::Failed { function, status }) }
    }

    pub fn chips(&self) -> Result<Vec<String>, Error> {
        // SAFETY: it gives an array of string constants.
        unsafe {
            let [names, count] = self.call("NVPW_GetSupportedChipNames", [0; 2])?;
            Ok(words(names, count).iter().map(|name| text(*name)).collect())
        }
    }

    pub fn counters(&self, chip: &str) -> Result<Vec<Counter>, Error> {
        let chip = CString::new(chip).unwrap_or_default();
        let chip = address(chip.as_ptr());
        // SAFETY: the evaluator lives in the scratch buffer, which outlasts it.
        unsafe {
            let [.., bytes] =
                self.call("NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize", [chip, 0, 0])?;
            let mut scratch = vec![0_u64; bytes.div_ceil(8)];
            let fields = [address(scratch.as_mut_ptr()), bytes, chip, 0, 0, 0, 0];
            let [.., evaluator] = self.call("NVPW_CUDA_MetricsEvaluator_Initialize", fields)?;
            let lists: Result<Vec<_>, _> =
                KINDS.iter().map(|kind| self.of_kind(evaluator, kind)).collect();
            self.call("NVPW_MetricsEvaluator_Destroy", [evaluator])?;
            Ok(lists?.concat())
        }
    }

    /// # Safety
    /// `evaluator` is an `NVPW_MetricsEvaluator`.
    unsafe fn of_kind(&self, evaluator: usize, kind: &Kind) -> Result<Vec<Counter>, Error> {
        let mut counters = Vec::new();
        // SAFETY: the caller's promise. The names are one block of strings, with an offset for
        // each.
        unsafe {
            let fields = [evaluator, kind.number, 0, 0, 0];
            let [.., names, starts, count] =
                self.call("NVPW_MetricsEvaluator_GetMetricNames", fields)?;
            for (index, start) in words(starts, count).iter().enumerate() {
                let base = text(names + start);
                // Such as `LTS.TriageCompute.lts__throughput`, which are for sampling over time.
                if base.contains('.') {
                    continue;
                }
                let fields = [evaluator, index, 0, 0, 0, 0, 0, 0];
                let [_, _, description, ..] =
                    self.call_sized(kind.properties, kind.properties_bytes, fields)?;
                let name = format!("{base}{}", kind.ending);
                counters.push(Counter {
                    block: base.split_once("__").map(|(unit, _)| unit.to_owned()),
                    unit: self.unit(evaluator, &name).unwrap_or_default(),
                    description: text(description),
                    floating: kind.number != 0,
                    definition: Definition::Vendor { derived: kind.number != 0 },
                    name,
                });
            }
        }
        Ok(counters)
    }

    /// Such as `bytes` or `l1tex_sectors/l1tex_requests`.
    ///
    /// # Safety
    /// `evaluator` is an `NVPW_MetricsEvaluator`.
    unsafe fn unit(&self, evaluator: usize, name: &str) -> Result<String, Error> {
        let name = CString::new(name).unwrap_or_default();
        let (mut request, mut factors) = ([0_usize; 2], [Factor::default(); 8]);
        let (request, mut unit) = (address(request.as_mut_ptr()), String::new());
        // SAFETY: the caller's promise, and each buffer has the size that is given.
        unsafe {
            let convert = "NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest";
            self.call(convert, [evaluator, address(name.as_ptr()), request, REQUEST_BYTES])?;
            let room = [address(factors.as_mut_ptr()), factors.len()];
            let fields = [evaluator, request, REQUEST_BYTES, room[0], room[1], FACTOR_BYTES];
            let [.., count, _] = self.call("NVPW_MetricsEvaluator_GetMetricDimUnits", fields)?;
            let factors = &mut factors[..count.min(room[1])];
            factors.sort_by_key(|factor| factor.exponent < 0);
            for Factor { unit: id, exponent } in factors {
                let fields = [evaluator, *id as usize, 0, 0];
                let [.., one, many] = self.call("NVPW_MetricsEvaluator_DimUnitToString", fields)?;
                unit += &match (*exponent < 0, unit.is_empty()) {
                    (false, true) => text(many),
                    (false, false) => format!("*{}", text(many)),
                    (true, true) => format!("1/{}", text(one)),
                    (true, false) => format!("/{}", text(one)),
                };
                if exponent.unsigned_abs() > 1 {
                    unit += &format!("^{}", exponent.unsigned_abs());
                }
            }
        }
        Ok(unit)
    }
}
