//! `--gpu`, `--kernel`, `--from` and `--to`, which mean the same for every command.

use std::collections::HashSet;
use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use regex::Regex;
use rustc_hash::FxHashMap;
use wavetap_profile::units::duration;
use wavetap_profile::{
    Batch, Catalog, Collective, Dispatch, Event, Finding, GpuId, InstructionTrace, NameId,
    Operation, Severity, Sink, Span, Total, TotalOf,
};
use wavetap_topology::{Candidate, SelectError, Selector};

use crate::summary::pauses::Stretches;

/// Which events of a profile to keep.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The keys of the GPUs whose work is kept.
    gpus: Option<HashSet<String>>,
    /// Kernels whose names match are kept, and no transfers.
    kernel: Option<Regex>,
    /// GPU work that starts in it is kept, and the calls and ranges that reach into it.
    time: Option<Span>,
    /// Counters and traces are kept if their dispatch has one of these numbers. Empty for all.
    counted: Vec<RangeInclusive<u64>>,
    /// Kernels whose names match one of these are taken to communicate.
    communication: Vec<Regex>,
}

impl Filter {
    /// Keeps only the kernels whose names match.
    pub fn with_kernel(self, kernel: Option<Regex>) -> Self {
        Self { kernel, ..self }
    }

    /// Keeps only the work of the GPUs that `selector` picks from the profile of `catalog`.
    pub fn with_gpus(self, selector: &Selector, catalog: &Catalog) -> Result<Self, SelectError> {
        let entries: Vec<_> = catalog.gpus().collect();
        let mut candidates: Vec<_> = (entries.iter())
            .map(|(_, entry)| Candidate { labels: vec![&entry.key], ..Candidate::new(&entry.gpu) })
            .collect();
        for aliases in &catalog.aliases {
            let Some(place) = entries.iter().position(|(id, _)| *id == aliases.gpu) else {
                continue;
            };
            let candidate = &mut candidates[place];
            add_new(&mut candidate.labels, aliases.label.as_deref());
            add_new(&mut candidate.hip, aliases.hip);
            add_new(&mut candidate.cuda, aliases.cuda);
            add_new(&mut candidate.hsa_agent, aliases.hsa_agent);
        }
        let selected = selector.select(&candidates, None)?;
        Ok(Self {
            gpus: Some(selected.into_iter().map(|place| entries[place].1.key.clone()).collect()),
            ..self
        })
    }

    /// Keeps only a stretch of time, counted from the start of the profile of `catalog`.
    pub fn with_time(
        self,
        from: Option<Duration>,
        to: Option<Duration>,
        catalog: &Catalog,
    ) -> Self {
        let origin = catalog.recorded().map_or(0, |recorded| recorded.start);
        let after =
            |time: Duration| origin.saturating_add(time.as_nanos().try_into().unwrap_or(i64::MAX));
        Self {
            time: Some(Span {
                start: from.map_or(i64::MIN, after),
                end: to.map_or(i64::MAX, after),
            }),
            ..self
        }
    }

    /// Keeps only the counters and traces of the dispatches with these numbers, if any are given.
    pub fn with_counted(self, counted: Vec<RangeInclusive<u64>>) -> Self {
        Self { counted, ..self }
    }

    /// Takes the kernels whose names match for communication, beside those that are known to be.
    pub fn with_communication(self, communication: Vec<Regex>) -> Self {
        Self { communication, ..self }
    }

    /// Whether nothing is left out or changed.
    pub fn keeps_all(&self) -> bool {
        self.gpus.is_none()
            && self.kernel.is_none()
            && self.time.is_none()
            && self.counted.is_empty()
            && self.communication.is_empty()
    }

    /// Whether a GPU is among those asked for.
    pub fn keeps_gpu(&self, catalog: &Catalog, gpu: GpuId) -> bool {
        self.gpus.as_ref().is_none_or(|keys| keys.contains(&catalog[gpu].key))
    }

    /// Whether a kernel is among those asked for.
    pub fn keeps_kernel(&self, name: &str) -> bool {
        self.kernel.as_ref().is_none_or(|pattern| pattern.is_match(name))
    }

    /// The stretch of time that is asked for. An open end is the least or the greatest time.
    pub fn time(&self) -> Option<Span> {
        self.time
    }

    /// Whether a sum of events is kept. It has no times, so it is in no stretch of time.
    pub fn keeps_total(&self, catalog: &Catalog, total: &Total) -> bool {
        let matches = |pattern: &Regex| match total.of {
            TotalOf::Kernel => pattern.is_match(&catalog.names[total.name]),
            TotalOf::Transfer => false,
            TotalOf::Call | TotalOf::Range => true,
        };
        self.time.is_none()
            && total.gpu.is_none_or(|gpu| self.keeps_gpu(catalog, gpu))
            && self.kernel.as_ref().is_none_or(matches)
    }

    /// The traced and sampled dispatches that are kept. One without a name matches no pattern,
    /// and one without a time is in no stretch of time.
    pub fn traces<'a>(&self, catalog: &'a Catalog) -> impl Iterator<Item = &'a InstructionTrace> {
        catalog.traces.iter().filter(move |trace| {
            let name = trace.kernel.map(|name| &catalog.names[name]);
            let start = catalog.trace_start(trace);
            let has_number =
                |ids: &RangeInclusive<u64>| trace.dispatch.is_some_and(|id| ids.contains(&id));
            self.keeps_gpu(catalog, trace.gpu)
                && (self.counted.is_empty() || self.counted.iter().any(has_number))
                && self.kernel.as_ref().is_none_or(|it| name.is_some_and(|name| it.is_match(name)))
                && self.time.is_none_or(|it| start.is_some_and(|at| it.start <= at && at < it.end))
        })
    }

    /// Whether dispatches are picked by their numbers, which only counted ones have.
    pub(crate) fn selects_by_number(&self) -> bool {
        !self.counted.is_empty()
    }

    /// Whether the time between the kernels that are kept may have been busy.
    pub fn thins_out_work(&self) -> bool {
        self.kernel.is_some()
    }

    /// What to say if no kernel is kept, and a pattern may be why.
    pub(crate) fn no_match(&self) -> Option<Finding> {
        let message = format!(
            "No kernel matches --kernel {}. It is a regular expression, so a name's ( ) [ ] and * \
             need a backslash; a part of the name is enough.",
            self.kernel.as_ref()?
        );
        Some(Finding::new(Severity::Warning, "no_match", message))
    }

    /// What to say if nothing was recorded in the time that is kept.
    pub fn time_not_recorded(&self, catalog: &Catalog) -> Option<Finding> {
        let time = self.time?;
        (Stretches::recorded(catalog, |_| true).overlap(time) == 0).then_some(())?;
        let reason = match catalog.recorded() {
            Some(whole) if time.start >= whole.end => {
                format!("the profile ends at {}", duration(whole.duration()))
            }
            Some(_) => "the recording was paused, or no process was running".to_owned(),
            None => "the profile has no times".to_owned(),
        };
        let message =
            format!("Nothing was recorded in the time that --from and --to choose: {reason}.");
        Some(Finding::new(Severity::Warning, "time_not_recorded", message))
    }

    /// A sink that passes on to `sink` what is kept.
    pub fn before<'a>(&'a self, sink: &'a mut dyn Sink) -> impl Sink + 'a {
        Filtered {
            filter: self,
            sink,
            kernels: FxHashMap::default(),
            operations: FxHashMap::default(),
        }
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, item: Option<T>) {
    list.extend(item.filter(|item| !list.contains(item)));
}

/// Takes out the rows that are not kept, if there are any.
fn take_others<E: Event>(rows: &mut Vec<E>, mut keeps: impl FnMut(&E) -> bool) -> Option<Batch> {
    let others: Vec<_> = rows.extract_if(.., |row| !keeps(row)).collect();
    (!others.is_empty()).then(|| E::batch(others))
}

struct Filtered<'a> {
    filter: &'a Filter,
    sink: &'a mut dyn Sink,
    /// Whether each name matches.
    kernels: FxHashMap<NameId, bool>,
    /// What each kernel does, if it is one of the user's that communicate.
    operations: FxHashMap<NameId, Option<Operation>>,
}

impl Filtered<'_> {
    /// Marks the user's kernels that communicate, and gives their collectives.
    fn mark(&mut self, rows: &mut [Dispatch], catalog: &Catalog) -> Vec<Collective> {
        let collective = |row: &mut Dispatch| {
            row.collective = *self.operations.entry(row.kernel).or_insert_with(|| {
                let name = &catalog.names[row.kernel];
                let matches = self.filter.communication.iter().any(|it| it.is_match(name));
                matches.then(|| Operation::in_name(name))
            });
            row.collective.map(|_| Collective::default().carried_out_by(row))
        };
        rows.iter_mut().filter(|row| row.collective.is_none()).filter_map(collective).collect()
    }
}

impl Sink for Filtered<'_> {
    fn wants_counters(&self) -> bool {
        self.sink.wants_counters()
    }

    fn accept(&mut self, catalog: &Catalog, mut batch: Batch) -> io::Result<()> {
        let Filter { kernel, time, counted, .. } = self.filter;
        if self.filter.keeps_all() {
            return self.sink.accept(catalog, batch);
        }
        let kept_gpus: HashSet<_, rustc_hash::FxBuildHasher> = catalog
            .gpus()
            .map(|(id, _)| id)
            .filter(|id| self.filter.keeps_gpu(catalog, *id))
            .collect();
        let mut keeps_work = |gpu, name: Option<NameId>, span: Option<Span>| {
            let matches = |pattern: &Regex| {
                name.is_some_and(|name| {
                    *self
                        .kernels
                        .entry(name)
                        .or_insert_with(|| pattern.is_match(&catalog.names[name]))
                })
            };
            kept_gpus.contains(&gpu)
                && kernel.as_ref().is_none_or(matches)
                && time.is_none_or(|time| {
                    span.is_some_and(|span| (time.start..time.end).contains(&span.start))
                })
        };
        let keeps_host = |span: Option<Span>| {
            time.zip(span)
                .is_none_or(|(time, span)| span.start < time.end && span.end >= time.start)
        };
        let mut left_out = None;
        match &mut batch {
            Batch::Dispatches(rows) => {
                left_out =
                    take_others(rows, |it| keeps_work(it.lane.gpu, Some(it.kernel), it.span()))
            }
            Batch::Counters(counters) => counters.retain(|row| {
                keeps_work(row.dispatch.lane.gpu, Some(row.dispatch.kernel), row.dispatch.span())
                    && (counted.is_empty() || counted.iter().any(|it| it.contains(&row.number)))
            }),
            Batch::Transfers(rows) => rows.retain(|row| keeps_work(row.lane.gpu, None, row.span())),
            Batch::Unfinished(rows) => {
                rows.retain(|row| keeps_work(row.lane.gpu, row.name, row.span()))
            }
            Batch::Calls(rows) => left_out = take_others(rows, |row| keeps_host(row.span())),
            Batch::Ranges(rows) => left_out = take_others(rows, |row| keeps_host(row.span())),
            Batch::Samples(rows) => rows.retain_mut(|row| {
                let Span { start, end } = time.map_or(row.span(), |it| it.intersection(row.span()));
                (row.start_ns, row.end_ns) = (start, end);
                kept_gpus.contains(&row.gpu) && start < end
            }),
            Batch::Collectives(rows) => rows.retain(|row| {
                let span = row.span().or(row.called_ns.map(|time| Span { start: time, end: time }));
                row.gpu
                    .map_or(kernel.is_none() && keeps_host(span), |gpu| keeps_work(gpu, None, span))
            }),
        }
        left_out.iter().for_each(|left_out| self.sink.accept_filtered_out(left_out, *time));
        if let Batch::Dispatches(rows) = &mut batch
            && !self.filter.communication.is_empty()
        {
            let collectives = self.mark(rows, catalog);
            self.sink.accept(catalog, Batch::Collectives(collectives))?;
        }
        self.sink.accept(catalog, batch)
    }

    fn wants_events(&self) -> bool {
        self.sink.wants_events()
    }
}
