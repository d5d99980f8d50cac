//! The log of GPU sensor readings that a recorder writes for its host.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use rustc_hash::FxHashMap;
use wavetap_profile::{Builder, GpuId, NameId, Quantity, Sample};
use wavetap_wire::log::{Record, Sensed};

use super::passes::read_log;
use super::time;

pub const EXTENSION: &str = "sensors";

/// The name of the part that this log becomes.
pub fn part_name(path: &Path) -> String {
    format!("{EXTENSION}-{}", super::part_name(path))
}

/// Adds its samples. The catalog must have the GPUs of its host.
pub fn read(path: &Path, builder: &mut Builder<'_>) -> io::Result<()> {
    let mut names = FxHashMap::default();
    // The latest sample of each track, which the next may extend.
    let mut latest = BTreeMap::new();
    let outcome = read_log(path, |record, _| {
        match record {
            Record::Name(name) => {
                _ = names.insert(name.id, builder.catalog.names.intern(&name.text))
            }
            Record::Sensed(sensed) => add(&sensed, &names, &mut latest, builder)
                .ok_or_else(|| io::Error::other("a record refers to a missing record"))?,
            _ => {}
        }
        Ok(())
    });
    latest.into_values().for_each(|sample| builder.add_sample(sample));
    outcome
}

fn add(
    sensed: &Sensed,
    names: &FxHashMap<u32, NameId>,
    latest: &mut BTreeMap<(GpuId, Quantity), Sample>,
    builder: &mut Builder<'_>,
) -> Option<()> {
    let gpu = builder.catalog.gpu_id(&builder.catalog.names[*names.get(&sensed.gpu)?])?;
    let (start_ns, period) = (time(sensed.time), time(sensed.period));
    for figure in &sensed.figures {
        let quantity = Quantity::from_word(&builder.catalog.names[*names.get(&figure.quantity)?])?;
        let mut sample = Sample {
            gpu,
            process: None,
            clock: *names.get(&sensed.clock)?,
            quantity,
            start_ns,
            end_ns: start_ns.saturating_add(period),
            value: figure.value.into(),
            cause: figure.cause.and_then(|cause| names.get(&cause).copied()),
        };
        match latest.remove(&(gpu, quantity)) {
            Some(earlier) if earlier.end_ns.saturating_add(period) < start_ns => {
                builder.add_sample(earlier);
            }
            Some(earlier) if (earlier.value, earlier.cause) == (sample.value, sample.cause) => {
                sample.start_ns = earlier.start_ns;
            }
            Some(earlier) => builder.add_sample(Sample { end_ns: start_ns, ..earlier }),
            None => {}
        }
        latest.insert((gpu, quantity), sample);
    }
    Some(())
}
