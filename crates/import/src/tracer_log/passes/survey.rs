//! What a process did, as far as the recorder needs it to plan the next runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rustc_hash::FxHashMap;
use wavetap_wire::log::{Device, Process, Record};

use super::read_log;

#[derive(Default)]
pub struct Survey {
    pub process: Process,
    /// Whether its runtime found a GPU.
    pub has_gpus: bool,
    /// The GPUs that ran kernels, each with its kernels' symbols.
    pub kernels: Vec<(Device, BTreeSet<String>)>,
    /// Whether it holds counters, traces or samples.
    pub has_measurements: bool,
    /// Whether the tracer says that there is something it cannot measure.
    pub has_refusal: bool,
}

impl Survey {
    /// Surveys as much of `log` as can be read.
    pub fn of(log: &Path) -> Self {
        let (mut survey, mut names) = (Self::default(), FxHashMap::default());
        let (mut devices, mut ran) = (FxHashMap::default(), BTreeMap::<_, BTreeSet<_>>::new());
        // Damage is reported when the log is stored.
        let _ = read_log(log, |record, _| {
            match record {
                Record::Process(process) => survey.process = process,
                Record::Name(name) => _ = names.insert(name.id, name.text),
                Record::Device(device) => _ = devices.insert(device.id, device),
                Record::Work(work) => {
                    work.kernel
                        .map(|kernel| ran.entry(work.device).or_default().insert(kernel.name));
                }
                Record::Measured(it) => {
                    _ = ran.entry(it.device).or_default().insert(it.kernel.name)
                }
                Record::Counted(_) | Record::ThreadTrace(_) | Record::PcSamples(_) => {
                    survey.has_measurements = true;
                }
                Record::Notice(notice) => survey.has_refusal |= notice.code == "not_measured",
                _ => {}
            }
            Ok(())
        });
        survey.has_gpus = !devices.is_empty();
        let describe = |(device, ids): (u32, BTreeSet<u32>)| {
            let symbols = ids.iter().filter_map(|id| names.get(id).cloned()).collect();
            Some((devices.remove(&device)?, symbols))
        };
        survey.kernels = ran.into_iter().filter_map(describe).collect();
        survey
    }
}
