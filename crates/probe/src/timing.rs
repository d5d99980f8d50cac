//! Runs a suite on a device: checks each kernel's results, and then times it.

use std::collections::btree_map::Entry;

use wavetap_profile::Roof;

use crate::benchmark::{Benchmark, FILL_FACTOR, Suite, THREADS};
use crate::runtime::{BenchmarkLaunch, Buffer, Device};
use crate::{Error, Measurement};

/// One sample repeats the launch for this long, which hides the startup cost.
const SAMPLE_SECONDS: f64 = 0.02;
/// The median is used, so the first samples may be slow while the clocks ramp up.
const SAMPLES: usize = 9;
/// Marks a result that was not written. No kernel gives this answer for all of its threads.
const UNWRITTEN: u32 = u32::MAX;

pub fn run(device: &Device, suite: Suite) -> Result<Measurement, Error> {
    let largest =
        |size: fn(&Benchmark) -> u64| suite.benchmarks.iter().map(size).max().unwrap_or(0);
    let data = device.allocate(largest(Benchmark::data_bytes))?;
    let results = device.allocate(largest(|it| u64::from(it.blocks * THREADS) * 4))?;
    device.load(&suite.fill)?.launch(BenchmarkLaunch {
        blocks: (data.bytes() / 4 / u64::from(THREADS)) as u32,
        buffers: [&data, &results],
        rounds: 1,
        arguments: [FILL_FACTOR.into(), 0],
    })?;

    let mut measurement = Measurement { missing: suite.missing, ..Measurement::default() };
    let mut first_failure = None;
    for benchmark in &suite.benchmarks {
        match rate(device, benchmark, &data, &results) {
            Ok(rate) => {
                let best = measurement.ceilings.entry(benchmark.roof).or_default();
                *best = best.max(rate);
            }
            Err(error) => {
                measurement.missing.insert(benchmark.roof, error.to_string());
                first_failure.get_or_insert(error);
            }
        }
    }
    if let Some(error) = first_failure.filter(|_| measurement.ceilings.is_empty()) {
        return Err(error);
    }
    measurement.missing.retain(|roof, _| !measurement.ceilings.contains_key(roof));

    if measurement.ceilings.contains_key(&Roof::Hbm) {
        let seconds = typical_seconds(device, || data.copy_first_half_to_second());
        measurement.copy_gbps = seconds.ok().map(|seconds| data.bytes() as f64 / seconds / 1e9);
    } else if let Entry::Vacant(reason) = measurement.missing.entry(Roof::Hbm) {
        reason.insert("too little memory is free for a buffer much larger than the caches".into());
    }
    Ok(measurement)
}

fn rate(
    device: &Device,
    benchmark: &Benchmark,
    data: &Buffer,
    results: &Buffer,
) -> Result<f64, Error> {
    let function = device.load(&benchmark.kernel)?;
    let launch = || {
        function.launch(BenchmarkLaunch {
            blocks: benchmark.blocks,
            buffers: [data, results],
            rounds: benchmark.rounds,
            arguments: benchmark.arguments(),
        })
    };
    let mut words = vec![UNWRITTEN; (benchmark.blocks * THREADS) as usize];
    results.write(&words)?;
    launch()?;
    results.read(&mut words)?;
    check(benchmark, &words)?;
    Ok(benchmark.amount() / typical_seconds(device, launch)? / 1e9)
}

fn check(benchmark: &Benchmark, words: &[u32]) -> Result<(), Error> {
    let answers = (0..benchmark.blocks).flat_map(|block| benchmark.answers(block));
    match answers.zip(words).enumerate().find(|(_, (answer, word))| answer != *word) {
        None => Ok(()),
        Some((thread, (answer, word))) => {
            let gave = if *word == UNWRITTEN { "nothing".into() } else { word.to_string() };
            let name = &benchmark.kernel.name;
            Err(Error::WrongResult(format!("thread {thread} of {name} gave {gave}, not {answer}")))
        }
    }
}

/// How long the device takes for what `submit` queues.
fn typical_seconds(device: &Device, submit: impl Fn() -> Result<(), Error>) -> Result<f64, Error> {
    let repeats = (SAMPLE_SECONDS / device.time(&submit)?).clamp(1.0, 1000.0).ceil();
    let sample = |_| device.time(|| (0..repeats as u32).try_for_each(|_| submit()));
    let mut samples = (0..SAMPLES).map(sample).collect::<Result<Vec<_>, _>>()?;
    samples.sort_by(f64::total_cmp);
    Ok(samples[SAMPLES / 2] / repeats)
}
