//! How close a GPU came to its peak rates, computed from the shapes and types of PyTorch operators.
//!
//! The fields are the keys of `efficiency` in the JSON of `wavetap report`.

mod class;
mod demand;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use wavetap_profile::{Caller, Catalog, GpuId, Roof};

pub use self::class::Class;
pub(crate) use self::class::{is_plain_fp32, uses_tf32};
use self::demand::{Demand, Operator, Precision};
use crate::activity::{GpuActivity, Tally, WorkSite, share};
use crate::roofline::peaks;
use crate::summary::CallKey;

/// Kernel time by class of kernel.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Efficiency {
    /// Sorted by time, longest first.
    pub classes: Vec<ClassSummary>,
    /// The calls whose FLOP or bytes are known, grouped by operator, shapes and types.
    pub operators: Vec<OperatorRate>,
    /// The time of the kernels that no operator is known to have launched.
    pub without_operator_ns: u64,
}

/// The kernels of one class.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct ClassSummary {
    pub class: Class,
    /// The sum of the kernel durations.
    pub total_ns: u64,
    /// The class's share of all kernel time, from 0 to 1.
    pub share: Option<f64>,
    /// Covers only the kernels whose FLOP or bytes are known.
    #[serde(flatten)]
    pub rate: Rate,
}

/// The calls of an operator with one set of shapes and types.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct OperatorRate {
    pub name: String,
    /// The shapes of the operator's inputs.
    pub shapes: String,
    pub class: Class,
    pub count: u64,
    /// Covers all the calls.
    #[serde(flatten)]
    pub rate: Rate,
}

/// An amount of work, and the rate at which it was done.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Rate {
    /// The kernel time that the work took.
    pub rated_ns: u64,
    /// The floating-point operations of matrix products, attention and convolutions.
    pub flop: Option<f64>,
    /// The bytes that had to be read and written, counting each tensor once.
    pub bytes: Option<f64>,
    pub flop_per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
    /// The shortest time that the GPU's peak compute and memory rates allow, divided by `rated_ns`.
    pub peak_share: Option<f64>,
}

/// The work and time of all calls with the same [`Caller`].
#[derive(Clone, Copy)]
pub(crate) struct Rated {
    pub class: Class,
    pub count: u64,
    pub time_ns: u64,
    flop: Option<f64>,
    bytes: Option<f64>,
    /// How long the arithmetic and the memory traffic would each take at the peak rate.
    pub compute_ns: Option<f64>,
    pub memory_ns: Option<f64>,
}

#[derive(Default)]
pub(crate) struct Rates {
    known: FxHashMap<Caller, Rated>,
    classes: BTreeMap<Class, u64>,
    without_operator_ns: u64,
}

/// The kernels of one caller.
struct Kernels<'a> {
    longest: (u64, &'a WorkSite, GpuId),
    /// False if the kernels ran in a graph, where calls cannot be told apart, or on different GPU
    /// models, which have different peaks.
    is_countable: bool,
}

impl Rates {
    pub fn new(
        gpus: &[(GpuId, &GpuActivity)],
        calls: &FxHashMap<CallKey, Tally>,
        catalog: &Catalog,
    ) -> Self {
        let (mut rates, mut callers, mut classes) =
            (Self::default(), FxHashMap::default(), FxHashMap::default());
        let mut class_of = |site: &WorkSite| {
            *classes
                .entry((site.kernel(), site.kind, site.caller.operator))
                .or_insert_with(|| Class::of(site, catalog))
        };
        let model = |id: GpuId| (&catalog[id].gpu.name, &catalog[id].gpu.arch);
        for &(gpu, activity) in gpus {
            let sites = activity.shares.iter().flat_map(|(_, share)| &share.sites);
            for (site, &time) in sites.filter(|(site, _)| site.kernel().is_some()) {
                let add = |sum: &mut u64| *sum = sum.saturating_add(time);
                add(rates.classes.entry(class_of(site)).or_default());
                if site.caller.operator.is_none() {
                    add(&mut rates.without_operator_ns);
                } else if site.caller.shapes.is_some() {
                    let longest = (time, site, gpu);
                    let own = callers
                        .entry(site.caller)
                        .or_insert(Kernels { longest, is_countable: true });
                    own.is_countable &= !site.is_in_graph && model(gpu) == model(own.longest.2);
                    own.longest = if time > own.longest.0 { longest } else { own.longest };
                }
            }
        }
        let operators: FxHashMap<_, _> = callers
            .keys()
            .filter_map(|caller| Some((*caller, Operator::of(*caller, catalog)?)))
            .collect();
        let outputs = demand::outputs_of_convolutions(operators.values());
        let mut all_peaks = BTreeMap::new();
        for (&CallKey { operator, shapes, inputs, transfer }, tally) in calls {
            let caller = Caller { operator: Some(operator), shapes, inputs, step: None };
            let kernels = callers.get(&caller).filter(|it| it.is_countable && transfer.is_none());
            let Some((&Kernels { longest: (_, site, gpu), .. }, operator)) =
                kernels.zip(operators.get(&caller))
            else {
                continue;
            };
            let (class, kernel) =
                (class_of(site), site.kernel().map_or("", |it| &catalog.names[it]));
            let is_timed = tally.total > 0 && tally.durations().untimed == 0;
            if let Some(demand) = operator.demand(class, kernel, &outputs).filter(|_| is_timed) {
                let peaks = all_peaks.entry(model(gpu)).or_insert_with(|| peaks(catalog, gpu));
                rates.known.insert(caller, Rated::new(class, demand, *tally, kernel, peaks));
            }
        }
        rates
    }

    pub fn of(&self, caller: Caller) -> Option<&Rated> {
        self.known.get(&caller)
    }

    /// Whether the FLOP are known for most of the time in the classes that do nearly all FLOP.
    pub fn knows_most_flop(&self) -> bool {
        const CLASSES: [Class; 3] = [Class::Matrix, Class::Attention, Class::Convolution];
        let known = self.known.values().filter(|it| it.compute_ns.is_some());
        let known = known.filter(|it| CLASSES.contains(&it.class)).map(|it| it.time_ns);
        let all = CLASSES.iter().filter_map(|class| self.classes.get(class).copied());
        known.fold(0, u64::saturating_add) >= all.fold(0, u64::saturating_add) / 2
    }

    pub fn summary(&self, catalog: &Catalog) -> Efficiency {
        let text = |name: Option<_>| name.map_or("", |name| &catalog.names[name]);
        let mut known = Vec::from_iter(&self.known);
        known.sort_unstable_by_key(|(caller, it)| {
            (Reverse(it.time_ns), [caller.operator, caller.shapes, caller.inputs].map(text))
        });
        let whole = self.classes.values().copied().fold(0, u64::saturating_add);
        let class = |(&class, &total_ns)| ClassSummary {
            class,
            total_ns,
            share: share(Some(total_ns), Some(whole)),
            rate: Rate::of(known.iter().map(|it| it.1).filter(|it| it.class == class)),
        };
        let mut classes: Vec<_> = self.classes.iter().map(class).collect();
        classes.sort_by_key(|class| Reverse(class.total_ns));
        let operator = |&(caller, rated): &(&Caller, &Rated)| OperatorRate {
            name: text(caller.operator).to_owned(),
            shapes: text(caller.shapes).to_owned(),
            class: rated.class,
            count: rated.count,
            rate: Rate::of([rated].into_iter()),
        };
        let operators = known.iter().map(operator).collect();
        Efficiency { classes, operators, without_operator_ns: self.without_operator_ns }
    }
}

impl Rated {
    fn new(
        class: Class,
        demand: Demand,
        calls: Tally,
        kernel: &str,
        peaks: &BTreeMap<Roof, f64>,
    ) -> Self {
        let [flop, bytes] =
            [demand.flop, demand.bytes].map(|each| Some(each? * calls.count as f64));
        let best =
            |roofs: &[Roof]| roofs.iter().filter_map(|it| peaks.get(it).copied()).reduce(f64::max);
        let fp32 = best(&[Roof::MatrixFp32, Roof::Fp32]);
        // The type does not say whether FP32 was rounded to TF32.
        let is_tf32 = uses_tf32(kernel)
            || flop.zip(fp32).is_some_and(|(flop, peak)| flop / peak > calls.total as f64);
        let peak = demand.precision.and_then(|precision| match precision {
            Precision::Fp64 => best(&[Roof::MatrixFp64, Roof::Fp64]),
            Precision::Fp32 if is_tf32 => best(&[Roof::MatrixTf32]),
            Precision::Fp32 => fp32,
            Precision::Fp16 => best(&[Roof::MatrixFp16, Roof::Fp16]),
            Precision::Bf16 => best(&[Roof::MatrixBf16, Roof::Bf16]),
            Precision::Fp8 => best(&[Roof::MatrixFp8]),
            Precision::I8 => best(&[Roof::MatrixI8]),
        });
        // Peaks are in GFLOP/s or GB/s, which is FLOP or bytes per nanosecond.
        let compute_ns = flop.zip(peak).map(|(flop, peak)| flop / peak);
        let memory_ns = bytes.zip(best(&[Roof::Hbm])).map(|(bytes, peak)| bytes / peak);
        Self { class, count: calls.count, time_ns: calls.total, flop, bytes, compute_ns, memory_ns }
    }

    /// The least time that the peaks allow.
    pub fn least_ns(&self) -> Option<f64> {
        let compute_ns = if self.flop.is_some() { self.compute_ns? } else { self.memory_ns? };
        Some(compute_ns.max(self.memory_ns.unwrap_or(0.0)))
    }
}

impl Rate {
    fn of<'a>(all: impl Iterator<Item = &'a Rated> + Clone) -> Self {
        let rated_ns = all.clone().map(|it| it.time_ns).fold(0, u64::saturating_add);
        let sum = |figure: fn(&Rated) -> Option<f64>| {
            all.clone().map(figure).sum::<Option<f64>>().filter(|_| rated_ns > 0)
        };
        let (flop, bytes) = (sum(|it| it.flop), sum(|it| it.bytes));
        let [flop_per_second, bytes_per_second] =
            [flop, bytes].map(|work| Some(work? * 1e9 / rated_ns as f64));
        let peak_share = sum(Rated::least_ns).map(|least| least / rated_ns as f64);
        Self { rated_ns, flop, bytes, flop_per_second, bytes_per_second, peak_share }
    }
}
