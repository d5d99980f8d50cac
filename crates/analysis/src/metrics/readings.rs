//! From what the fold gathered to the figures of a GPU and its kernels.

use std::cell::{Cell, OnceCell};
use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Serialize, Serializer};
use wavetap_counters::Catalogue;
use wavetap_counters::metrics::{self, Input, Launch, Normalization, Output, Value};
use wavetap_profile::units::{figure, listed};
use wavetap_profile::{Catalog, Finding, GpuId};

use super::gpu::{Formulas, GpuFold, Seen};
use super::properties::{described, property};
use super::statistics::{Sample, Tally};
use super::{
    Channel, GpuMetrics, KernelMetrics, Metric, RAW_PANEL, Reading, Request, Spread, findings,
    limit,
};

/// The two sides of a ratio are often of different runs of the kernel, which differ a little. A
/// value is impossible only when it is out of its range by more than this share of its peak.
const SLACK: f64 = 0.02;

/// The GPU and its kernels with the metrics that are asked for, and its findings.
pub(super) fn of_gpu(
    mut fold: GpuFold,
    id: GpuId,
    catalog: &Catalog,
    request: &Request,
) -> (GpuMetrics, Vec<Finding>) {
    let spreads = fold.series.par_iter_mut().map(|it| it.sample.as_mut()?.take_spread()).collect();
    let raw_id = |name| format!("{RAW_PANEL}.{}", &catalog.names[name]).into();
    let raw_ids = fold.raw.keys().map(|name| raw_id(*name)).collect();
    let shown = fold.shown(catalog, request);
    let reader = Arc::new(Reader { fold, normalization: request.normalization, raw_ids, shown });
    let Reader { fold, shown, .. } = &*reader;
    let kernel_ns = fold.kernels.values().filter_map(|it| it.total_ns).reduce(u64::saturating_add);

    let mut order: Vec<_> = fold.kernels.iter().enumerate().collect();
    order.sort_by_key(|(_, (name, kernel))| (Reverse(kernel.total_ns), &catalog.names[**name]));
    let judge = limit::Judge::new(&fold.formulas.metrics);
    let kernels: Vec<_> = (order.into_iter().enumerate())
        .map(|(rank, (number, (name, kernel)))| {
            let detailed = request.detailed_kernels.is_none_or(|most| rank < most);
            let share = kernel.total_ns.zip(kernel_ns).map(|(own, all)| own as f64 / all as f64);
            KernelMetrics {
                name: catalog.names[*name].to_owned(),
                dispatches: kernel.dispatches,
                total_ns: kernel.total_ns,
                share: share.filter(|share| share.is_finite()),
                limit: judge.limit(|place| reader.reading(place, Some(number))),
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

/// The readings of one kernel. They are worked out as they are read: those of thousands of kernels
/// would take gigabytes.
#[derive(Default)]
pub struct Readings(Option<(Arc<Reader>, usize)>);

impl Readings {
    /// Each of them.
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

/// Reads the metrics of a fold and, at the places after them, its raw counters.
struct Reader {
    fold: GpuFold,
    normalization: Normalization,
    raw_ids: Vec<Arc<str>>,
    /// Which of the places are asked for.
    shown: Vec<bool>,
}

/// Adds what is said of each metric of a GPU.
struct Describer<'a> {
    reader: &'a Reader,
    /// For each series.
    spreads: Vec<Option<Spread>>,
    id: GpuId,
    catalog: &'a Catalog,
    /// Read only if a counter is missing.
    catalogue: OnceCell<Option<Catalogue>>,
}

fn plain_reading(id: &Arc<str>, tally: Tally) -> Reading {
    let (value, min, max) = (tally.mean(), tally.min(), tally.max());
    Reading {
        id: id.clone(),
        value,
        min,
        max,
        samples: tally.count(),
        percent_of_peak: None,
        impossible: None,
    }
}

impl Reader {
    fn reading(&self, place: usize, kernel: Option<usize>) -> Reading {
        let GpuFold { formulas, series, pooled, raw, .. } = &self.fold;
        let Formulas { metrics, program } = &**formulas;
        let Some(metric) = metrics.get(place) else {
            let place = place - metrics.len();
            return plain_reading(&self.raw_ids[place], raw[place].of(kernel));
        };
        let output = &program.outputs[place];
        let (tally, samples) = match &output.value {
            Value::Series(one) => (series[*one].by_kernel.of(kernel), None),
            Value::Channels(each) => {
                let tally = pooled[&place].of(kernel);
                (tally, Some(tally.count().div_ceil(each.len().max(1) as u64)))
            }
            Value::Overall(step) => {
                let (mut tally, fewest) = (Tally::default(), Cell::new(u64::MAX));
                let value = program.overall(*step, &|one| {
                    let own = series[one].by_kernel.of(kernel);
                    own.mean().inspect(|_| fewest.set(fewest.get().min(own.count())))
                });
                tally.add(value.unwrap_or(f64::NAN));
                (tally, Some(fewest.get()).filter(|count| value.is_some() && *count < u64::MAX))
            }
        };
        let mut reading = plain_reading(&metric.id, tally);
        reading.samples = samples.unwrap_or(reading.samples);
        if metric.whole && (!metric.normalized || self.normalization == Normalization::PerKernel) {
            for figure in [&mut reading.value, &mut reading.min, &mut reading.max] {
                *figure = figure.map(f64::round_ties_even);
            }
        }
        let percent = reading.value.zip(output.peak).map(|(value, peak)| 100.0 * value / peak);
        reading.percent_of_peak = percent.filter(|percent| percent.is_finite());
        reading.impossible = match tally.mean() {
            Some(_) => out_of_range(metric, output.peak, tally),
            None => self.zero_divisor(output).map(str::to_owned),
        };
        reading
    }

    fn inputs_with(&self, output: &Output, seen: Seen) -> impl Iterator<Item = &Input> {
        let places = output.inputs.iter().filter(move |input| self.fold.seen[**input] == seen);
        places.map(|input| &self.fold.formulas.program.inputs[*input])
    }

    /// What the metric divides by that is 0 throughout, though no kernel runs in no time.
    fn zero_divisor(&self, output: &Output) -> Option<&'static str> {
        self.inputs_with(output, Seen::Zeros).find_map(|input| match input {
            Input::Launch(Launch::Duration) => Some("every duration is 0"),
            Input::Counter { name, .. } if name == "GRBM_GUI_ACTIVE" => {
                Some("no cycle was counted")
            }
            Input::Counter { name, .. } if name == "SQ_WAVES" => Some("no wave was counted"),
            _ => None,
        })
    }
}

impl Describer<'_> {
    fn metric(&self, place: usize) -> Metric {
        let Reader { fold: GpuFold { formulas, series, .. }, normalization, .. } = self.reader;
        let reading = self.reader.reading(place, None);
        let mut result = Metric {
            panel: RAW_PANEL,
            table: RAW_PANEL,
            name: reading.id.split_once('.').map_or("", |(_, name)| name).to_owned(),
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
        let Some(metric) = formulas.metrics.get(place) else { return result };
        let output = &formulas.program.outputs[place];
        (result.panel, result.table) = (metric.panel, metric.table);
        (result.name, result.unit) = (metric.name.to_owned(), metric.unit(*normalization));
        (result.peak, result.peer_name) = (output.peak, metric.peer_name);
        if result.reading.value.is_none() {
            let (reason, uncollected) = self.why_missing(output);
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
                    let (value, min, max) = (tally.mean(), tally.min(), tally.max());
                    Channel { value, min, max, samples: tally.count(), spread: spread(*one) }
                };
                result.channels = Some(each.iter().map(channel).collect());
            }
            Value::Overall(_) => {}
        }

        let mut notes: Vec<_> = metric.note.map(str::to_owned).into_iter().collect();
        if let Some(unknown) = self.unknown(&output.peak_properties) {
            notes.push(format!("It has no peak: the profile does not give {unknown}."));
        }
        if sampled {
            notes.push(format!(
                "The quartiles are of {} dispatches, picked at random.",
                Sample::SIZE
            ));
        }
        result.note = (!notes.is_empty()).then(|| notes.join(" "));
        result
    }

    /// The reason, and whether collecting more counters would help.
    fn why_missing(&self, output: &Output) -> (String, bool) {
        let arch = self.catalog[self.id].gpu.arch.as_deref().unwrap_or_default();
        let absent: Vec<_> = self.reader.inputs_with(output, Seen::Nothing).collect();
        let mut counters: Vec<_> = absent.iter().filter_map(|it| it.stored_name(arch)).collect();
        counters.sort();
        counters.dedup();
        let catalogue = self.catalogue.get_or_init(|| Catalogue::for_arch(arch).ok());
        let is_lacking =
            |name: &&String| catalogue.as_ref().is_some_and(|it| it.events(name).is_err());
        let reason = if let Some(lacking) = counters.iter().find(is_lacking) {
            format!("{arch} has no counter {lacking}")
        } else if let Some(name) =
            counters.iter().find(|it| wavetap_counters::nvidia::is_nsights_own(it))
        {
            format!("only Nsight Compute gives {name}")
        } else if !counters.is_empty() {
            let each = if let Value::Channels(_) = output.value { " for each channel" } else { "" };
            return (format!("not collected{each}: {}", listed(&counters, 4)), true);
        } else if absent.contains(&&Input::Launch(Launch::Duration)) {
            "the dispatches have no durations".to_owned()
        } else if !absent.is_empty() {
            "the profile does not give it".to_owned()
        } else if let Some(unknown) = self.unknown(&output.properties) {
            format!("the profile does not give {unknown}")
        } else {
            self.reader
                .zero_divisor(output)
                .unwrap_or("nothing that it is a ratio of happened")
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

/// Why the values of a tally cannot all be true.
fn out_of_range(metric: &metrics::Metric, peak: Option<f64>, tally: Tally) -> Option<String> {
    let problem = |value: f64| match peak {
        _ if value < -SLACK * peak.unwrap_or(0.0) => Some(format!("negative, {}", figure(value))),
        _ if value == 0.0 && metric.positive => Some("0".to_owned()),
        Some(peak) if value > peak * metric.most * (1.0 + SLACK) => {
            let of_what = if metric.unit == "%" { "" } else { " of its peak" };
            Some(format!("{}%{of_what}", figure(100.0 * value / peak)))
        }
        _ => None,
    };
    let extreme = problem(tally.min()?).or_else(|| problem(tally.max()?))?;
    Some(match problem(tally.mean()?) {
        Some(problem) => format!("it is {problem}"),
        None => format!("in one dispatch it is {extreme}"),
    })
}
