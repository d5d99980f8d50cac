//! The layout that the viewer and the timeline formats share.
//!
//! Events come in any order, but rows can be packed only in the order of time. So each event is
//! split into a [`Subject`], which many share and memory holds, and a small [`Occurrence`], which
//! the [`Spool`] sorts on disk.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod arrows;
mod canvas;
pub mod index;
mod lanes;
mod notes;
mod rows;
mod spool;
mod subject;
mod waves;

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wavetap_profile::{Batch, Catalog, Event, Finding, GpuId, Sink, Span, Unfinished};

use self::arrows::Correlations;
pub use self::canvas::{ArrowEnd, Canvas, Curve, Description, Group, Row, Slice, Value};
use self::lanes::{Lanes, Naming, Place};
use self::spool::{Occurrence, Spool};
use self::subject::Subject;

/// A profile that was read to its end.
pub struct Timeline {
    catalog: Catalog,
    events: Events,
}

#[derive(Default)]
struct Events {
    subjects: IndexSet<Subject, FxBuildHasher>,
    spool: Spool,
    /// Only for a canvas: they take memory for each event.
    correlations: Option<Correlations>,
    /// From the first start to the last end.
    extent: Option<Span>,
    /// Held back until the end of the timeline is known.
    unfinished: Vec<Unfinished>,
    untimed: BTreeMap<GpuId, Untimed>,
}

/// The work of one GPU that cannot be drawn.
#[derive(Default)]
struct Untimed {
    dispatches: u64,
    transfers: u64,
}

/// Labels can be made again, so no more than this many are kept.
const LABELS_KEPT: usize = 16 << 10;

impl Timeline {
    /// `scan` feeds the profile to a sink.
    pub fn read<E>(scan: impl FnOnce(&mut dyn Sink) -> Result<Catalog, E>) -> Result<Self, E> {
        let mut events =
            Events { correlations: Some(Correlations::default()), ..Events::default() };
        Ok(Self { catalog: scan(&mut events)?, events })
    }

    /// Gives the findings that it drew. `waves` are the numbers of the waves of each thread trace
    /// whose instructions are drawn. Without any, those of the first waves are.
    pub fn draw<C: Canvas>(
        self,
        mut canvas: C,
        waves: &[RangeInclusive<u64>],
    ) -> io::Result<Vec<Finding>> {
        let Self { mut catalog, mut events } = self;
        let start = events.extent.into_iter().chain(catalog.recorded()).map(|it| it.start).min();
        let plans = waves::plan(&mut catalog, start.unwrap_or(0), waves);
        events.extent = plans.iter().map(|plan| plan.span).chain(events.extent).reduce(Span::hull);
        let extent = events.close(&mut catalog, C::EXACT_NS)?;

        let Events { subjects, spool, correlations, .. } = events;
        let mut lanes = Lanes::new(&catalog, subjects.iter().map(Subject::place), &mut canvas)?;
        let mut arrows = correlations.unwrap_or_default().into_arrows();
        let mut labels = FxHashMap::default();
        let mut curves = BTreeMap::<_, Vec<_>>::new();
        spool.drain(|Occurrence { span, subject: index, correlation, .. }| {
            let subject = &subjects[index as usize];
            if let Subject::Level(level) = subject {
                let span = span.intersection(extent);
                let point = (span.start.abs_diff(extent.start), level.value as f64);
                let points = curves.entry((subject.place(), level.quantity)).or_default();
                points.extend((span.duration() > 0).then_some(point));
                return Ok(());
            }
            let arrows = arrows.ends(subject.party().zip(correlation));
            let (pid, tid) = lanes.place(subject.place(), span, !arrows.is_empty(), &mut canvas)?;
            if labels.len() == LABELS_KEPT {
                labels.clear();
            }
            let label =
                labels.entry(index).or_insert_with(|| canvas.label(subject.describe(&catalog)));
            let (start, length) = (span.start.abs_diff(extent.start), span.duration());
            canvas.slice(&Slice { pid, tid, start, length, correlation, arrows }, label)
        })?;
        let names = Naming::new(&catalog);
        for ((place, quantity), points) in curves {
            let name = format!("{} ({})", names.lane(place.lane, false), quantity.unit());
            let (pid, tid) = (lanes.pids[&place.group], lanes.numbers.claim(None));
            canvas.curve(&Curve { pid, tid, name, statistic: "value", points })?;
        }
        for plan in &plans {
            waves::draw(plan, &catalog, extent.start, &mut lanes.numbers, &mut canvas)?;
        }
        canvas.finish()?;
        Ok(catalog.findings)
    }
}

/// What the timeline shows: all events and all recorded time.
fn whole_extent(catalog: &Catalog, events: &Events) -> io::Result<Span> {
    let submissions = events.unfinished.iter().filter_map(Event::span);
    let spans = events.extent.into_iter().chain(catalog.recorded()).chain(submissions);
    let Span { start, end } = spans.reduce(Span::hull).unwrap_or(Span { start: 0, end: 0 });
    // Findings are drawn across it, so it needs a length.
    let end = end.max(start.saturating_add(1));
    if end.checked_sub(start).is_none() {
        return Err(io::Error::other(
            "the times in this profile lie more than 292 years apart, which no timeline can \
             show. Choose a part with --from and --to, or export CSV",
        ));
    }
    Ok(Span { start, end })
}

impl Sink for Events {
    fn accept(&mut self, _: &Catalog, batch: Batch) -> io::Result<()> {
        match batch {
            Batch::Dispatches(rows) => rows.into_iter().try_for_each(|row| {
                let Some(span) = row.span() else {
                    self.untimed.entry(row.lane.gpu).or_default().dispatches += 1;
                    return Ok(());
                };
                self.add(row.into(), span, row.correlation)
            }),
            // A collective is drawn as its call and its kernel.
            Batch::Counters(_) | Batch::Collectives(_) => Ok(()),
            Batch::Transfers(rows) => rows.into_iter().try_for_each(|row| {
                let Some(span) = row.span() else {
                    self.untimed.entry(row.lane.gpu).or_default().transfers += 1;
                    return Ok(());
                };
                self.add(row.into(), span, row.correlation)
            }),
            Batch::Calls(rows) => rows.into_iter().try_for_each(|row| {
                self.add(row.into(), Span { start: row.start_ns, end: row.end_ns }, row.correlation)
            }),
            Batch::Ranges(rows) => rows.into_iter().try_for_each(|row| {
                self.add(row.into(), Span { start: row.start_ns, end: row.end_ns }, None)
            }),
            Batch::Samples(rows) => {
                rows.into_iter().try_for_each(|row| self.add(row.into(), row.span(), None))
            }
            Batch::Unfinished(rows) => {
                self.unfinished.extend(rows);
                Ok(())
            }
        }
    }
}

impl Events {
    /// Adds what only the whole profile tells, and gives the extent of the timeline.
    fn close(&mut self, catalog: &mut Catalog, exact_ns: u64) -> io::Result<Span> {
        let extent = whole_extent(catalog, self)?;
        self.add_unfinished(extent)?;
        catalog.findings.extend(notes::of_export(catalog, &self.untimed, extent, exact_ns));
        let places = self.subjects.iter().map(Subject::place).collect();
        for (place, description, span) in notes::all(catalog, &places, extent) {
            self.add(Subject::Note(place, description), span, None)?;
        }
        Ok(extent)
    }

    fn add(&mut self, subject: Subject, span: Span, correlation: Option<u64>) -> io::Result<()> {
        // As in every total, a span that ends before it starts has no length.
        let span = Span { end: span.end.max(span.start), ..span };
        // Sensors are read a little past the end, and are cut to what else there is.
        if !matches!(subject, Subject::Level(_)) {
            self.extent = Some(self.extent.map_or(span, |extent| extent.hull(span)));
        }
        if let Some(correlations) = &mut self.correlations
            && let Some((party, correlation)) = subject.party().zip(correlation)
        {
            correlations.add(party, correlation);
        }
        let level = subject.level();
        let subject = self.subjects.insert_full(subject).0 as u32;
        self.spool.add(Occurrence { span, level, subject, correlation })
    }

    /// Each piece reaches to the next one of its lane, and the last to the end of the timeline.
    /// If all reached to the end, a full queue would take thousands of rows.
    fn add_unfinished(&mut self, extent: Span) -> io::Result<()> {
        let mut rows = std::mem::take(&mut self.unfinished);
        let start = |row: &Unfinished| row.submitted_ns.unwrap_or(extent.end);
        rows.sort_by_key(|row| (Place::from(row.lane), start(row)));
        for lane in rows.chunk_by(|a, b| Place::from(a.lane) == Place::from(b.lane)) {
            let ends = lane[1..].iter().map(start).chain([extent.end]);
            for (row, end) in lane.iter().zip(ends) {
                self.add((*row).into(), Span { start: start(row), end }, row.correlation)?;
            }
        }
        Ok(())
    }
}
