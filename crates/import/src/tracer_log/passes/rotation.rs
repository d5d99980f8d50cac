//! Counters from a single run, in which the passes rotate over dispatches with the same kernel and
//! grid.
//!
//! A *round* is one such dispatch for each pass. It becomes one row of counters: the first
//! dispatch, with the round's mean duration. On NVIDIA, CUPTI has already joined each round.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::units::{counted, listed};
use wavetap_profile::{CountedDispatch, Dispatch, Finding, GpuId, Lane, NameId, Severity, Span};
use wavetap_wire::log::{Counted, Likeness, Measured, Record, Work};

use super::counters::{Formulas, Rows, values_of};
use super::first_run::PciLocation;
use super::{Definitions, Pass, read_log};
use crate::tracer_log::{Recording, time, work};

/// CUPTI's metric for how long a kernel took, in nanoseconds.
pub const NVIDIA_DURATION: &str = "gpu__time_duration.sum";

struct Rotation<'a, 'builder, 'sink> {
    pass: &'a Pass,
    recording: &'a mut Recording<'builder, 'sink>,
    defined: Definitions,
    /// For each pass of each GPU.
    formulas: FxHashMap<PciLocation, Vec<Option<Formulas<'a>>>>,
    /// The number of dispatches so far, and the rows of those not yet measured or finished.
    sequence: u64,
    submitted: FxHashMap<u64, CountedDispatch>,
    /// Measured dispatches by id, held until they have both counters and timestamps.
    members: FxHashMap<u64, Member>,
    rounds: FxHashMap<(Likeness, u64), Round>,
    rows: Rows,
    /// The kernels chosen for measuring, and those that completed a round.
    chosen: FxHashSet<NameId>,
    whole: FxHashSet<NameId>,
}

struct Member {
    row: CountedDispatch,
    measured: Measured,
    is_timed: bool,
    values: Option<Vec<(NameId, f64)>>,
}

struct Round {
    row: CountedDispatch,
    passes: usize,
    durations: Vec<u64>,
    values: Vec<(NameId, u32, f64)>,
}

pub(super) fn join(pass: &Pass, recording: &mut Recording<'_, '_>) {
    let (defined, formulas, submitted, members, rounds, rows, chosen, whole) = Default::default();
    let mut rotation = Rotation {
        pass,
        recording,
        defined,
        formulas,
        sequence: 0,
        submitted,
        members,
        rounds,
        rows,
        chosen,
        whole,
    };
    // Damage has been reported with the log's timeline.
    let _ = read_log(&pass.log, |record, _| {
        rotation.take(record);
        Ok(())
    });
    rotation.finish();
}

impl<'a> Rotation<'a, '_, '_> {
    fn take(&mut self, record: Record) -> Option<()> {
        let id = match self.defined.take(record)? {
            Record::Work(work) => {
                let row = self.row(&work)?;
                return self.submitted.insert(work.id, row).map(drop);
            }
            Record::Measured(measured) => return self.choose(measured),
            Record::Finished(finished) => {
                self.submitted.remove(&finished.id);
                let (member, span) =
                    (self.members.get_mut(&finished.id)?, work::span_of(&finished));
                member.row.dispatch = timed(member.row.dispatch, span);
                member.is_timed = true;
                finished.id
            }
            Record::Counted(counted) => self.count(&counted)?,
            _ => return None,
        };
        match self.members.entry(id) {
            Entry::Occupied(it) if it.get().is_timed && it.get().values.is_some() => {
                let member = it.remove();
                self.add_to_round(member)
            }
            _ => None,
        }
    }

    fn row(&mut self, work: &Work) -> Option<CountedDispatch> {
        let (kernel, recording) = (work.kernel.as_ref()?, &self.recording);
        let (gpu, name) = (recording.devices.gpu(work.device)?, recording.name(kernel.name)?);
        let lane = Lane { gpu, process: recording.process, stream: work.stream, queue: work.queue };
        self.sequence += 1;
        let dispatch = work::dispatch_of(work, kernel, lane, name);
        Some(CountedDispatch { number: self.sequence, dispatch })
    }

    fn choose(&mut self, measured: Measured) -> Option<()> {
        let Measured { id, device, correlation, .. } = measured;
        let is_nvidia = self.recording.devices.is_nvidia(device);
        let row = if is_nvidia {
            // CUPTI cannot time a run that it measures, so this is all that is known of the launch.
            let kernel = Some(measured.kernel.clone());
            let mut row = self.row(&Work { device, correlation, kernel, ..Work::default() })?;
            row.dispatch.scratch_bytes = None;
            self.recording.builder.add_dispatch(row.dispatch);
            row
        } else {
            self.submitted.remove(&id)?
        };
        self.chosen.insert(row.dispatch.kernel);
        self.members
            .insert(id, Member { row, measured, is_timed: is_nvidia, values: None })
            .map(drop)
    }

    fn count(&mut self, Counted { dispatch, readings }: &Counted) -> Option<u64> {
        let Member { row, measured, .. } = self.members.get(dispatch)?;
        let (gpu, turn) = (row.dispatch.lane.gpu, measured.occurrence as usize);
        let place = *self.defined.places.get(&measured.device)?;
        self.prepare(place, gpu);
        let (passes, catalog) = (&self.formulas[&place], &mut self.recording.builder.catalog);
        let formulas = passes[turn.checked_rem(passes.len())?].as_ref();
        let values = values_of(readings, formulas, gpu, &self.defined, catalog);
        let member = self.members.get_mut(dispatch)?;
        let duration = values.iter().find(|(name, _)| &catalog.names[*name] == NVIDIA_DURATION);
        if let Some((_, duration)) = duration {
            let start = time(member.measured.time);
            let span = Span { start, end: start.saturating_add(*duration as i64) };
            member.row.dispatch = timed(member.row.dispatch, Some(span));
        }
        member.values = Some(values);
        Some(*dispatch)
    }

    fn prepare(&mut self, place: PciLocation, gpu: GpuId) {
        let (pass, catalog) = (self.pass, &mut self.recording.builder.catalog);
        self.formulas.entry(place).or_insert_with(|| {
            let properties = pass.task(place).into_iter().flat_map(|task| &task.properties);
            properties.for_each(|it| catalog.add_property(gpu, &it.name, it.value.into()));
            pass.tasks(place).map(|task| Formulas::new(task, &mut catalog.names)).collect()
        });
    }

    fn add_to_round(&mut self, Member { row, measured, values, .. }: Member) -> Option<()> {
        let passes = self.formulas.get(self.defined.places.get(&measured.device)?)?.len();
        let key = (measured.likeness(), measured.occurrence / passes as u64);
        let pass = (measured.occurrence % passes as u64) as u32 + 1;
        let (durations, gathered) = Default::default();
        let round =
            self.rounds.entry(key).or_insert(Round { row, passes: 0, durations, values: gathered });
        round.passes += 1;
        round.durations.extend(wavetap_profile::Event::span(&row.dispatch).map(Span::duration));
        round.values.extend(values?.into_iter().map(|(name, value)| (name, pass, value)));
        if round.passes == passes {
            self.whole.insert(row.dispatch.kernel);
            let round = self.rounds.remove(&key)?;
            self.add_row(round);
        }
        Some(())
    }

    fn add_row(&mut self, Round { mut row, durations, values, .. }: Round) {
        let total = durations.iter().copied().fold(0, u64::saturating_add);
        let mean = total.checked_div(durations.len() as u64);
        let span =
            |(start, mean): (i64, _)| Span { start, end: start.saturating_add_unsigned(mean) };
        row.dispatch = timed(row.dispatch, row.dispatch.start_ns.zip(mean).map(span));
        self.rows.add(row, values.into_iter());
        self.rows.take_if_full().into_iter().for_each(|it| self.recording.builder.add_counters(it));
    }

    fn finish(mut self) {
        let mut partial: Vec<_> = self.rounds.drain().map(|(_, round)| round).collect();
        partial.sort_by_key(|round| round.row.number);
        partial.into_iter().for_each(|round| self.add_row(round));
        self.recording.builder.add_counters(self.rows.take());

        let names = &self.recording.builder.catalog.names;
        let mut rare: Vec<_> = self.chosen.difference(&self.whole).map(|it| &names[*it]).collect();
        rare.sort_unstable();
        if !rare.is_empty() {
            let message = format!(
                "{} launched too rarely with the same grid to collect every pass's counters: {}. \
                 Record for longer, or choose a smaller set.",
                counted(rare.len() as u64, "kernel was", "kernels were"),
                listed(&rare, 3),
            );
            self.recording.report(Finding::new(Severity::Warning, "passes_left_out", message));
        }
    }
}

fn timed(dispatch: Dispatch, span: Option<Span>) -> Dispatch {
    Dispatch { start_ns: span.map(|it| it.start), end_ns: span.map(|it| it.end), ..dispatch }
}
