//! The dispatches of the first run that some pass was to measure.

use std::path::Path;

use rustc_hash::FxHashMap;
use wavetap_profile::{CountedDispatch, Lane};
use wavetap_wire::assignment::Task;
use wavetap_wire::log::{Device, Measured, Record};

use super::{Definitions, Pass, read_log};
use crate::tracer_log::{Recording, work};

/// Identifies a GPU across runs: its PCI domain and location.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciLocation(u32, u32);

impl PciLocation {
    pub fn of(device: &Device) -> Self {
        Self(device.domain, device.location)
    }
}

#[derive(Default)]
pub struct FirstRun {
    pub launches: Vec<FirstRunDispatch>,
    /// For each GPU and symbol, the index in `launches` of each occurrence.
    occurrences: FxHashMap<(PciLocation, String), Vec<Option<usize>>>,
}

pub struct FirstRunDispatch {
    pub row: CountedDispatch,
    pub place: PciLocation,
    /// Whether some pass was to collect counters for it.
    pub is_counted: bool,
    /// The runs that were to measure it.
    runs: Vec<u32>,
}

impl FirstRunDispatch {
    pub fn is_due_in(&self, pass: &Pass) -> bool {
        self.runs.contains(&pass.run)
    }
}

impl Pass {
    pub fn task(&self, place: PciLocation) -> Option<&Task> {
        self.tasks(place).next()
    }

    /// The tasks for a GPU. There are several if passes rotate.
    pub fn tasks(&self, place: PciLocation) -> impl Iterator<Item = &Task> {
        self.assignment
            .tasks
            .iter()
            .filter(move |task| PciLocation(task.domain, task.location) == place)
    }
}

impl FirstRun {
    /// `recording` has read the log already, and has reported what is wrong with it.
    pub fn read(path: &Path, passes: &[Pass], recording: &Recording<'_, '_>) -> Self {
        let (mut all, mut defined) = (Self::default(), Definitions::default());
        let (mut in_flight, mut sequence) = (FxHashMap::default(), 0);
        let mut take = |record| {
            match defined.take(record)? {
                Record::Work(logged) => {
                    let kernel = logged.kernel.as_ref()?;
                    let (place, symbol) =
                        (*defined.places.get(&logged.device)?, defined.names.get(&kernel.name)?);
                    // CUPTI cannot measure the kernels of a graph, and never shows them to the
                    // tracer.
                    (!logged.graph || !recording.devices.is_nvidia(logged.device)).then_some(())?;
                    let (gpu, name) =
                        (recording.devices.gpu(logged.device)?, recording.name(kernel.name)?);
                    let earlier = all.occurrences.entry((place, symbol.clone())).or_default();
                    let is_due = |pass: &&Pass| {
                        pass.task(place).is_some()
                            && pass.assignment.includes(symbol, earlier.len() as u64, sequence)
                    };
                    let runs: Vec<_> = passes.iter().filter(is_due).map(|pass| pass.run).collect();
                    let counts =
                        |pass: &Pass| pass.task(place).is_some_and(|it| it.instructions.is_none());
                    let is_counted = passes.iter().filter(is_due).any(counts);
                    earlier.push((!runs.is_empty()).then_some(all.launches.len()));
                    sequence += 1;
                    (!runs.is_empty()).then_some(())?;

                    let (process, stream, queue) = (recording.process, logged.stream, logged.queue);
                    let lane = Lane { gpu, process, stream, queue };
                    let dispatch = work::dispatch_of(&logged, kernel, lane, name);
                    in_flight.insert(logged.id, all.launches.len());
                    let row = CountedDispatch { number: sequence, dispatch };
                    all.launches.push(FirstRunDispatch { row, place, is_counted, runs });
                }
                Record::Finished(finished) => {
                    let dispatch = &mut all.launches[in_flight.remove(&finished.id)?].row.dispatch;
                    let span = work::span_of(&finished)?;
                    (dispatch.start_ns, dispatch.end_ns) = (Some(span.start), Some(span.end));
                }
                _ => {}
            }
            Some(())
        };
        // CUPTI has a buffer for each thread, and a pass counts kernels in the order of their
        // calls.
        let (mut held, mut calls) = (Vec::new(), FxHashMap::default());
        let _ = read_log(path, |record, _| {
            let call = match &record {
                Record::Work(work) if recording.devices.is_nvidia(work.device) => {
                    work.correlation.inspect(|call| _ = calls.insert(work.id, *call))
                }
                Record::Finished(finished) => calls.remove(&finished.id),
                _ => None,
            };
            match call {
                Some(call) => held.push((call, record)),
                None => _ = take(record),
            }
            Ok(())
        });
        held.sort_by_key(|(call, _)| *call);
        held.into_iter().for_each(|(_, record)| _ = take(record));
        all
    }

    /// The index in `launches` of a dispatch that a pass measured.
    pub fn find(&self, measured: &Measured, defined: &Definitions) -> Option<usize> {
        let place = *defined.places.get(&measured.device)?;
        let symbol = defined.names.get(&measured.kernel.name)?.clone();
        *self.occurrences.get(&(place, symbol))?.get(usize::try_from(measured.occurrence).ok()?)?
    }
}
