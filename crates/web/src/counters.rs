//! The routes for the roofline and metrics views, and what an HTML file stores for them.

use std::io;
use std::mem::take;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};
use wavetap_analysis::diagnosis::KernelAdvice;
use wavetap_analysis::metrics::{KernelMetrics, Metrics, Normalization, Readings, Request};
use wavetap_analysis::roofline::{Kernel, Roofline};
use wavetap_profile::units::counted;

use crate::choice::Choice;
use crate::file::Answers;
use crate::routes::{Refusal, json, parse};
use crate::{Viewer, once};

/// The most kernels in an HTML file, over all GPUs: about 2 MB in the four normalisations.
const MOST_KERNELS: usize = 64;
/// The limit for kernels that get only per-kernel counts: about 4 MB.
const MOST_KERNELS_IN_ONE_FORM: usize = 512;

/// The results computed so far. Metrics are in the order of [`Normalization::ALL`].
#[derive(Default)]
pub struct Counted {
    roofline: OnceLock<Split<Kernel>>,
    metrics: [OnceLock<SplitMetrics>; 4],
    baseline: [OnceLock<Metrics>; 4],
}

/// A result with its long lists split off, so that a response can hold only the chosen kernels.
struct Split<K> {
    rest: Value,
    /// One list for each GPU.
    kernels: Vec<Vec<K>>,
    advice: Vec<KernelAdvice>,
}

/// The page shows one kernel at a time, so it gets their readings one by one.
struct SplitMetrics {
    contents: Split<KernelMetrics>,
    gpus: Vec<String>,
    /// By GPU and kernel, in the order of `contents`.
    readings: Vec<Vec<Readings>>,
}

#[derive(Deserialize)]
struct MetricsQuestion {
    per: String,
}

#[derive(Deserialize)]
struct KernelQuestion {
    gpu: usize,
    /// The kernel's index among all kernels of the GPU.
    kernel: usize,
    /// Overrides `kernel`, for a page that has only some of the kernels.
    name: Option<String>,
}

impl<K: Serialize> Split<K> {
    /// The result with the chosen kernels, and in `more` the number of those that were left out.
    fn chosen(&self, choice: &Choice, name_of: fn(&K) -> &str) -> io::Result<Value> {
        let (mut result, mut more) = (self.rest.clone(), 0);
        for (gpu, kernels) in self.kernels.iter().enumerate() {
            let (kernels, left_out) = choice.among(kernels, name_of);
            result["gpus"][gpu]["kernels"] = to_value(kernels)?;
            more += left_out;
        }
        let (advice, _) = choice.among(&self.advice, |it| it.kernel.as_deref().unwrap_or_default());
        result["advice"] = to_value(advice)?;
        if more > 0 {
            result["more"] = more.into();
        }
        Ok(result)
    }
}

impl Viewer {
    pub(crate) fn answer_from_counters(&self, route: &str, query: &str) -> Result<String, Refusal> {
        if route == "roofline" {
            return json(self.roofline()?.chosen(&parse(query)?, |it| &it.name)?);
        }
        let MetricsQuestion { per } = parse(query)?;
        let form = (Normalization::ALL.iter().position(|it| it.word() == per))
            .ok_or(Refusal::BadQuestion("per must be kernel, wave, cycle or second".to_owned()))?;
        let metrics = once(&self.counted.metrics[form], || self.metrics(form))?;
        if route == "metrics" {
            return json(metrics.contents.chosen(&parse(query)?, |it| &it.name)?);
        }
        let KernelQuestion { gpu, kernel, name } = parse(query)?;
        let kernels = metrics.contents.kernels.get(gpu).ok_or(Refusal::NotFound)?;
        let kernel =
            name.map_or(Some(kernel), |name| kernels.iter().position(|it| it.name == name));
        let kernel = kernel.filter(|index| *index < kernels.len()).ok_or(Refusal::NotFound)?;
        match route {
            "metrics/kernel" => json(&metrics.readings[gpu][kernel]),
            _ => json(self.in_baseline(form, &metrics.gpus[gpu], &kernels[kernel].name)?),
        }
    }

    pub(crate) fn store_from_counters(&self, file: &mut Answers) -> io::Result<()> {
        let all = Choice::default();
        file.add("roofline", &self.roofline()?.chosen(&all, |it| &it.name)?)?;
        for (form, normalization) in Normalization::ALL.iter().enumerate() {
            let per = normalization.word();
            let SplitMetrics { contents, gpus, readings } = &self.metrics(form)?;
            file.add(&format!("metrics/{per}"), &contents.chosen(&all, |it| &it.name)?)?;
            let (most, lack) = match form {
                0 => (MOST_KERNELS_IN_ONE_FORM, "a verdict but no metrics"),
                _ => (MOST_KERNELS, "no counts per wave, cycle or second"),
            };
            let most = most.div_ceil(readings.len().max(1));
            for (gpu, kernels) in readings.iter().enumerate() {
                for (kernel, readings) in kernels.iter().take(most).enumerate() {
                    file.add(&format!("metrics/kernel/{per}/{gpu}/{kernel}"), readings)?;
                    let name = &contents.kernels[gpu][kernel].name;
                    if let Some(old) = self.in_baseline(form, &gpus[gpu], name)? {
                        file.add(&format!("metrics/baseline/{per}/{gpu}/{kernel}"), old)?;
                    }
                }
            }
            let left_out: usize = readings.iter().map(|it| it.len().saturating_sub(most)).sum();
            let kernels = counted(left_out as u64, "kernel has", "kernels have");
            let sentence = format!("{kernels} {lack}: those with the least time.");
            if left_out > 0 && !file.left_out.contains(&sentence) {
                file.left_out.push(sentence);
            }
        }
        Ok(())
    }

    fn roofline(&self) -> io::Result<&Split<Kernel>> {
        once(&self.counted.roofline, || {
            let mut roofline = Roofline::read(&self.unaligned())?;
            let kernels = roofline.gpus.iter_mut().map(|gpu| take(&mut gpu.kernels)).collect();
            Ok(Split { kernels, advice: take(&mut roofline.advice), rest: to_value(roofline)? })
        })
    }

    fn metrics(&self, form: usize) -> io::Result<SplitMetrics> {
        let mut metrics = Metrics::read(&self.unaligned(), request(form))?;
        let gpus = metrics.gpus.iter().map(|gpu| gpu.gpu.clone()).collect();
        let mut kernels = Vec::from_iter(metrics.gpus.iter_mut().map(|gpu| take(&mut gpu.kernels)));
        let readings = (kernels.iter_mut())
            .map(|kernels| kernels.iter_mut().map(|it| take(&mut it.metrics)).collect())
            .collect();
        let contents =
            Split { kernels, advice: take(&mut metrics.advice), rest: to_value(metrics)? };
        Ok(SplitMetrics { contents, gpus, readings })
    }

    /// The same kernel in the baseline, on the same GPU if it ran there.
    fn in_baseline(
        &self,
        form: usize,
        gpu: &str,
        kernel: &str,
    ) -> io::Result<Option<&KernelMetrics>> {
        let Some(baseline) = &self.baseline else { return Ok(None) };
        let old = once(&self.counted.baseline[form], || {
            Ok(Metrics::read(&baseline.query, request(form))?)
        })?;
        let name = baseline.name_of(kernel);
        let alike = old.gpus.iter().filter_map(|old| {
            Some((old.gpu != gpu, old.kernels.iter().find(|it| it.name == name)?))
        });
        Ok(alike.min_by_key(|(is_elsewhere, _)| *is_elsewhere).map(|(_, kernel)| kernel))
    }
}

fn request(form: usize) -> Request {
    Request { normalization: Normalization::ALL[form], ..Request::default() }
}
