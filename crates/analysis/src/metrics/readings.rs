//! Turns the fold's tallies into the readings of a GPU and its kernels.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Serialize, Serializer};
use wavetap_counters::Catalogue;
use wavetap_counters::metrics::{
    self, Description, Input, LaunchFact, Normalization, Output, Value,
};
use wavetap_profile::units::{figure, listed};
use wavetap_profile::{Catalog, Finding, GpuId};

use super::diagnoses::Diagnoser;
use super::gpu::{CountedKernel, Formulas, GpuFold, Seen};
use super::properties::{described, property};
use super::statistics::{Sample, Tally};
use super::{
    Channel, GpuMetrics, KernelMetrics, Metric, RAW_PANEL, Reading, Request, Spread, findings,
};
use crate::diagnosis::{Counting, Diagnosis};

/// The two sides of a ratio often come from different runs of the kernel, which differ a little. A
/// value is impossible only when it is out of range by more than this share of its peak.
const SLACK: f64 = 0.02;

/// The durations of repeats of one launch differ by less than this factor, even if the first has
/// cold caches.
const ALIKE: f64 = 1.5;

/// AMD's counter of the cycles in which the GPU was busy.
const CYCLES: &str = "GRBM_GUI_ACTIVE";

/// Starting and stopping the counters adds up to `EXTRA_CYCLES` to a dispatch, and a GPU may run at
/// up to `BOOST` times its stated clock.
const EXTRA_CYCLES: f64 = 30_000.0;
const BOOST: f64 = 1.25;
/// For a GPU whose clock is not known.
const FASTEST_GHZ: f64 = 3.0;

/// The GPU and its kernels with the metrics that are asked for, and its findings.
pub(super) fn of_gpu(
    mut fold: GpuFold,
    id: GpuId,
    catalog: &Catalog,
    request: &Request,
    diagnoser: &mut Diagnoser<'_>,
) -> (GpuMetrics, Vec<Finding>) {
    let spreads = fold.series.par_iter_mut().map(|it| it.sample.as_mut()?.take_spread()).collect();
    let raw_id = |name| format!("{RAW_PANEL}.{}", &catalog.names[name]).into();
    let raw_ids = fold.raw.keys().map(|name| raw_id(*name)).collect();
    let shown = fold.shown(catalog, request);
    let Request { normalization, is_unweighted, .. } = *request;
    let repeated = repeated(&fold);
    let wrong_clocks = wrong_clocks(&fold, property(catalog, id, "max_sclk"));
    let reader = Arc::new(Reader {
        fold,
        normalization,
        is_unweighted,
        repeated,
        wrong_clocks,
        raw_ids,
        shown,
    });
    let Reader { fold, shown, .. } = &*reader;
    let kernel_ns =
        fold.kernels.values().filter_map(|it| it.time.total_ns).reduce(u64::saturating_add);

    let mut order: Vec<_> = fold.kernels.iter().enumerate().collect();
    order
        .sort_by_key(|(_, (name, kernel))| (Reverse(kernel.time.total_ns), &catalog.names[**name]));
    let counting = Counting::new(&fold.formulas.metrics);
    let kernels: Vec<_> = (order.into_iter().enumerate())
        .map(|(rank, (number, (name, whole @ CountedKernel { time: kernel, .. })))| {
            let counted = counting.of(|place| reader.weighed_reading(place, Some(number), true));
            let limit = counted.limit.clone();
            let Diagnosis { advice, launch, .. } =
                diagnoser.diagnose(id, *name, Some((whole, counted)));
            let detailed = request.detailed_kernels.is_none_or(|most| rank < most);
            let share = kernel.total_ns.zip(kernel_ns).map(|(own, all)| own as f64 / all as f64);
            KernelMetrics {
                name: catalog.names[*name].to_owned(),
                dispatches: kernel.dispatches,
                total_ns: kernel.total_ns,
                share: share.filter(|share| share.is_finite()),
                limit,
                advice,
                launch,
                metrics: Readings(detailed.then(|| (reader.clone(), number))),
            }
        })
        .collect();

    let entry = &catalog[id];
    let describer = Describer { reader: &reader, spreads, id, catalog, catalogue: OnceCell::new() };
    let mut gpu = GpuMetrics {
        gpu: entry.key.clone(),
        label: entry.label(),
        device: entry.gpu.clone(),
        identity: entry.identity,
        identity_reason: entry.reason.clone(),
        dispatches: kernels.iter().map(|kernel| kernel.dispatches).sum(),
        kernel_ns,
        // A GPU has a fold only once it has a dispatch.
        limit: kernels[0].limit.clone(),
        metrics: (0..shown.len()).map(|place| describer.metric(place)).collect(),
        kernels,
    };
    let findings = findings::of_gpu(fold, &gpu, id, catalog, shown);
    let mut shown = shown.iter();
    gpu.metrics.retain(|_| shown.next() == Some(&true));
    (gpu, findings)
}

/// The kernels whose cycles and duration imply an impossibly high clock, with that clock in GHz.
/// The key `None` stands for all kernels together.
fn wrong_clocks(fold: &GpuFold, highest_mhz: Option<f64>) -> HashMap<Option<usize>, f64> {
    let [clocks, durations] = ["wave.clock", "wave.duration"].map(|id| fold.tallies(id));
    let most = BOOST * highest_mhz.map_or(FASTEST_GHZ, |mhz| mhz / 1000.0);
    let wrong = |kernel| {
        let (clock, ns) = (clocks?.of(kernel).average(true)?, durations?.of(kernel).mean()?);
        (clock > most + EXTRA_CYCLES / ns).then_some((kernel, clock))
    };
    (0..fold.kernels.len()).map(Some).chain([None]).filter_map(wrong).collect()
}

/// The kernels whose dispatches take about the same time, and so repeat one measurement. `None`
/// stands for all kernels together, if there is only one.
fn repeated(fold: &GpuFold) -> HashSet<Option<usize>> {
    let durations = fold.tallies("wave.duration");
    let is_repeated = |kernel: &Option<usize>| {
        let own = durations.map(|it| it.of(*kernel)).unwrap_or_default();
        own.max() <= own.min().map(|shortest| ALIKE * shortest)
    };
    let together = (fold.kernels.len() == 1).then_some(None);
    (0..fold.kernels.len()).map(Some).chain(together).filter(is_repeated).collect()
}

/// The readings of one kernel. They are computed on demand, since storing them for thousands of
/// kernels would take gigabytes.
#[derive(Default)]
pub struct Readings(Option<(Arc<Reader>, usize)>);

impl Readings {
    pub fn iter(&self) -> impl Iterator<Item = Reading> {
        self.0.iter().flat_map(|(reader, kernel)| {
            let places = (0..reader.shown.len()).filter(|place| reader.shown[*place]);
            places.map(|place| reader.reading(place, Some(*kernel)))
        })
    }
}

impl Serialize for Readings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl fmt::Debug for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Reads the metrics of a fold and, at the indices after them, its raw counters.
struct Reader {
    fold: GpuFold,
    normalization: Normalization,
    is_unweighted: bool,
    repeated: HashSet<Option<usize>>,
    wrong_clocks: HashMap<Option<usize>, f64>,
    raw_ids: Vec<Arc<str>>,
    /// For each index, whether it was requested.
    shown: Vec<bool>,
}

/// Adds the name, description and notes to each metric of a GPU.
struct Describer<'a> {
    reader: &'a Reader,
    /// For each series.
    spreads: Vec<Option<Spread>>,
    id: GpuId,
    catalog: &'a Catalog,
    /// Read only if it is needed.
    catalogue: OnceCell<Option<Catalogue>>,
}

fn plain_reading(id: &Arc<str>, tally: Tally, is_weighed: bool) -> Reading {
    let (value, unweighted) = (tally.average(is_weighed), tally.mean());
    let (min, max, samples) = (tally.min(), tally.max(), tally.count());
    Reading { id: id.clone(), value, unweighted, min, max, samples, ..Reading::default() }
}

impl Reader {
    fn reading(&self, place: usize, kernel: Option<usize>) -> Reading {
        self.weighed_reading(place, kernel, !self.is_unweighted)
    }

    fn weighed_reading(&self, place: usize, kernel: Option<usize>, by_time: bool) -> Reading {
        let GpuFold { formulas, series, pooled, raw, .. } = &self.fold;
        let Formulas { metrics, program, .. } = &**formulas;
        let Some(metric) = metrics.get(place) else {
            let place = place - metrics.len();
            return plain_reading(&self.raw_ids[place], raw[place].of(kernel), false);
        };
        let (output, is_weighed) =
            (&program.outputs[place], by_time && self.weighs(metric, kernel));
        let of_tally = |tally| plain_reading(&metric.id, tally, is_weighed);
        let mut reading = match &output.value {
            Value::Series(one) => of_tally(series[*one].by_kernel.of(kernel)),
            Value::Channels(each) => {
                let reading = of_tally(pooled[&place].of(kernel));
                Reading { samples: reading.samples.div_ceil(each.len().max(1) as u64), ..reading }
            }
            Value::Overall(step) => {
                let tally = |one: usize| series[one].by_kernel.of(kernel);
                let [value, unweighted] = [is_weighed, false]
                    .map(|weighed| program.overall(*step, &|one| tally(one).average(weighed)));
                let fewest =
                    program.series_of(output).into_iter().map(|one| tally(one).count()).min();
                let samples = value.map_or(0, |_| fewest.unwrap_or(1));
                Reading {
                    id: metric.id.clone(),
                    value,
                    unweighted,
                    min: value,
                    max: value,
                    samples,
                    ..Reading::default()
                }
            }
        };
        reading.impossible = match reading.value {
            Some(_) => out_of_range(metric, output.peak, &reading),
            None => self.zero_divisor(output).map(str::to_owned),
        };
        let is_cycles = |input: &usize| matches!(&program.inputs[*input], Input::Counter { name, .. } if name == CYCLES);
        if let Some(clock) = self
            .wrong_clocks
            .get(&kernel)
            .filter(|_| reading.value.is_some() && output.inputs.iter().any(is_cycles))
        {
            let reason = format!(
                "the cycle count and the duration imply a clock of {} GHz",
                figure(clock.round())
            );
            (reading.impossible, reading.has_wrong_cycles) = (Some(reason), true);
        }
        if metric.whole && (!metric.normalized || self.normalization == Normalization::PerKernel) {
            for figure in [&mut reading.value, &mut reading.min, &mut reading.max] {
                *figure = figure.map(f64::round_ties_even);
            }
        }
        let percent = reading.value.zip(output.peak).map(|(value, peak)| 100.0 * value / peak);
        Reading { percent_of_peak: percent.filter(|percent| percent.is_finite()), ..reading }
    }

    fn weighs(&self, metric: &metrics::Metric, kernel: Option<usize>) -> bool {
        metric.is_weighed(self.normalization) && !self.repeated.contains(&kernel)
    }

    fn inputs_with(&self, output: &Output, seen: Seen) -> impl Iterator<Item = &Input> {
        let places = output.inputs.iter().filter(move |input| self.fold.seen[**input] == seen);
        places.map(|input| &self.fold.formulas.program.inputs[*input])
    }

    /// Names an input that is 0 in every dispatch although no real kernel can give 0.
    fn zero_divisor(&self, output: &Output) -> Option<&'static str> {
        self.inputs_with(output, Seen::Zeros).find_map(|input| match input {
            Input::Launch(LaunchFact::Duration) => Some("every duration is 0"),
            Input::Counter { name, .. } if name == CYCLES => Some("no cycle was counted"),
            Input::Counter { name, .. } if name == "SQ_WAVES" => Some("no wave was counted"),
            _ => None,
        })
    }
}

impl Describer<'_> {
    fn metric(&self, place: usize) -> Metric {
        let Reader { fold: GpuFold { formulas, series, .. }, normalization, .. } = self.reader;
        let reading = self.reader.reading(place, None);
        let name = reading.id.split_once('.').map_or("", |(_, name)| name).to_owned();
        let mut result = Metric {
            panel: RAW_PANEL,
            table: RAW_PANEL,
            name,
            description: String::new(),
            is_key: false,
            unit: String::new(),
            peak: None,
            peer_name: None,
            missing: None,
            uncollected: false,
            note: None,
            spread: None,
            channels: None,
            reading,
        };
        let Some(metric) = formulas.metrics.get(place) else {
            return Metric { description: self.describe_counter(&result.name), ..result };
        };
        let Description { sentence, if_undefined } = formulas.set.describe(metric);
        (result.description, result.is_key) = (sentence, metric.is_key);
        let output = &formulas.program.outputs[place];
        (result.panel, result.table) = (metric.panel, metric.table);
        (result.name, result.unit) = (metric.name.to_owned(), metric.unit(*normalization));
        (result.peak, result.peer_name) = (output.peak, metric.peer_name);
        if result.reading.value.is_none() {
            let (reason, uncollected) = self.why_missing(output, if_undefined);
            (result.missing, result.uncollected) = (Some(reason), uncollected);
        }

        let mut sampled = false;
        let mut spread = |one: usize| {
            let sample = series[one].sample.as_ref().filter(|_| metric.spread)?;
            sampled |= sample.is_partial();
            self.spreads[one]
        };
        match &output.value {
            Value::Series(one) => result.spread = spread(*one),
            Value::Channels(each) => {
                let channel = |one: &usize| {
                    let tally = series[*one].of_channel.unwrap_or_default();
                    let is_weighed = !self.reader.is_unweighted && self.reader.weighs(metric, None);
                    let (value, min, max) = (tally.average(is_weighed), tally.min(), tally.max());
                    Channel { value, min, max, samples: tally.count(), spread: spread(*one) }
                };
                result.channels = Some(each.iter().map(channel).collect());
            }
            Value::Overall(_) => {}
        }

        let mut notes: Vec<_> = metric.note.map(str::to_owned).into_iter().collect();
        if let Some(unknown) = self.unknown(&output.peak_properties) {
            notes.push(format!("The peak is unknown: the profile does not give {unknown}."));
        }
        if sampled {
            notes.push(format!(
                "The quartiles come from a random sample of {} dispatches.",
                Sample::SIZE
            ));
        }
        result.note = (!notes.is_empty()).then(|| notes.join(" "));
        result
    }

    fn arch(&self) -> &str {
        self.catalog[self.id].gpu.arch.as_deref().unwrap_or_default()
    }

    fn catalogue(&self) -> &Option<Catalogue> {
        self.catalogue.get_or_init(|| Catalogue::for_arch(self.arch()).ok())
    }

    fn describe_counter(&self, name: &str) -> String {
        let without_instance = name.split('[').next().unwrap_or(name);
        let known = self.catalogue().as_ref().and_then(|it| it.get(without_instance));
        let description =
            known.map(|counter| counter.description.clone()).filter(|it| !it.is_empty());
        description.unwrap_or_else(|| "The raw value of this counter.".to_owned())
    }

    /// Why a metric has no value, and whether collecting more counters would help.
    fn why_missing(&self, output: &Output, if_undefined: Option<&str>) -> (String, bool) {
        let arch = self.arch();
        let absent: Vec<_> = self.reader.inputs_with(output, Seen::Nothing).collect();
        let mut counters: Vec<_> = absent.iter().filter_map(|it| it.stored_name(arch)).collect();
        counters.sort();
        counters.dedup();
        let is_lacking =
            |name: &&String| self.catalogue().as_ref().is_some_and(|it| it.events(name).is_err());
        let reason = if let Some(lacking) = counters.iter().find(is_lacking) {
            format!("{arch} has no counter {lacking}")
        } else if let Some(name) =
            counters.iter().find(|it| wavetap_counters::nvidia::is_nsights_own(it))
        {
            format!("only Nsight Compute gives {name}")
        } else if !counters.is_empty() {
            let each = if let Value::Channels(_) = output.value { " for each channel" } else { "" };
            return (format!("not collected{each}: {}", listed(&counters, 4)), true);
        } else if absent.contains(&&Input::Launch(LaunchFact::Duration)) {
            "the dispatches have no durations".to_owned()
        } else if !absent.is_empty() {
            "the profile does not give it".to_owned()
        } else if let Some(unknown) = self.unknown(&output.properties) {
            format!("the profile does not give {unknown}")
        } else {
            self.reader
                .zero_divisor(output)
                .or(if_undefined)
                .unwrap_or("its denominator is 0")
                .to_owned()
        };
        (reason, false)
    }

    fn unknown(&self, properties: &[String]) -> Option<String> {
        let is_unknown = |name: &&String| property(self.catalog, self.id, name).is_none();
        let unknown: Vec<_> =
            properties.iter().filter(is_unknown).map(|it| described(it)).collect();
        (!unknown.is_empty()).then(|| listed(&unknown, 4))
    }
}

/// How a reason starts if the mean is possible, and only an extreme is not.
pub(super) const IN_ONE_DISPATCH: &str = "in one dispatch";

/// Why the values of a reading cannot all be true.
fn out_of_range(metric: &metrics::Metric, peak: Option<f64>, reading: &Reading) -> Option<String> {
    let problem = |value: f64| match peak {
        _ if value < -SLACK * peak.unwrap_or(0.0) => Some(format!("negative, {}", figure(value))),
        _ if value == 0.0 && metric.positive => Some("0".to_owned()),
        Some(peak) if value > peak * metric.most * (1.0 + SLACK) => {
            let of_what = if metric.unit == "%" { "" } else { " of its peak" };
            Some(format!("{}%{of_what}", figure(100.0 * value / peak)))
        }
        _ => None,
    };
    let extreme = problem(reading.min?).or_else(|| problem(reading.max?))?;
    Some(match problem(reading.value?) {
        Some(problem) => format!("it is {problem}"),
        None => format!("{IN_ONE_DISPATCH} it is {extreme}"),
    })
}
