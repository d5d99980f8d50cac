//! The fold that sorts events into lanes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{io, mem};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use wavetap_profile::{
    Batch, Call, Catalog, Columns, Dispatch, Event, Fold, GpuId, Range, Sample, Sink, Span,
    ThreadSample, Transfer, Unfinished,
};

use crate::frames::OpenFrames;
use crate::lanes::{GroupKey, LaneAddress, LaneKey};
use crate::notes::{self, Untimed};
use crate::pages::{OnDemand, Page, Scratch};
use crate::spool::{BLOCK, Block, Lane, Occurrence, Source, Spool};
use crate::subject::Subject;
use crate::track::Track;

/// Events that arrive out of order are buffered for sorting, up to this many: 20 MB.
const MOST_HELD: usize = 128 * BLOCK;

/// The events of a timeline, which can then be [drawn](Self::draw) or [indexed](Self::index).
#[derive(Default)]
pub struct Events {
    /// Each subject, with the index of its lane in `lanes`.
    subjects: IndexMap<Subject, usize, FxBuildHasher>,
    /// Each lane, with its slices that have not been written to a block yet.
    lanes: IndexMap<LaneAddress, (Lane, Vec<Occurrence>), FxBuildHasher>,
    held: usize,
    scratch: Arc<Scratch>,
    /// The pages that this fork wrote itself.
    pages: Vec<Page>,
    checksum: crc32fast::Hasher,
    merged: Vec<Source>,
    /// From the first start to the last end.
    pub(crate) extent: Option<Span>,
    /// The same for stacks, which are sampled a little before and after the recorded time.
    stack_extent: Option<Span>,
    /// Held back until the end of the timeline is known.
    unfinished: Vec<Unfinished>,
    untimed: BTreeMap<GpuId, Untimed>,
    open_frames: OpenFrames,
}

/// What all slices of one subject share.
#[derive(Clone, Copy)]
struct Numbered {
    label: u32,
    /// Its index in [`Events::lanes`].
    lane: usize,
    level: u16,
    /// Whether it counts towards [`Events::extent`].
    sets_extent: bool,
}

/// All that there is to draw.
pub struct Closed {
    pub subjects: Vec<Subject>,
    pub lanes: BTreeMap<LaneAddress, Lane>,
    pub spool: Spool,
    pub extent: Span,
}

impl Sink for Events {
    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        match batch {
            Batch::Dispatches(rows) => rows.iter().try_for_each(|row| {
                let Some(span) = row.span() else {
                    self.untimed.entry(row.lane.gpu).or_default().dispatches += 1;
                    return Ok(());
                };
                self.add(row.into(), span, row.correlation)
            }),
            // A collective is drawn as its call and its kernel.
            Batch::Counters(_) | Batch::Collectives(_) | Batch::Messages(_) => Ok(()),
            Batch::ThreadSamples(rows) => rows.iter().try_for_each(|row| {
                self.open_frames.add(row, &catalog.stacks);
                self.add_ended_frames()
            }),
            Batch::Transfers(rows) => rows.iter().try_for_each(|row| {
                let Some(span) = row.span() else {
                    self.untimed.entry(row.lane.gpu).or_default().transfers += 1;
                    return Ok(());
                };
                self.add(row.into(), span, row.correlation)
            }),
            Batch::Calls(rows) => {
                let subject = |it: &Call| (it.process, it.thread, it.name, it.error, it.stack);
                rows.chunk_by(|a, b| subject(a) == subject(b)).try_for_each(|rows| {
                    let numbered = self.number((&rows[0]).into());
                    rows.iter().try_for_each(
                        |&Call { start_ns: start, end_ns: end, correlation, .. }| {
                            self.add_numbered(numbered, Span { start, end }, correlation)
                        },
                    )
                })
            }
            Batch::Ranges(rows) => rows.iter().try_for_each(|row| {
                self.add(row.into(), Span { start: row.start_ns, end: row.end_ns }, None)
            }),
            Batch::Samples(rows) => {
                rows.iter().try_for_each(|row| self.add(row.into(), row.span(), None))
            }
            Batch::Unfinished(rows) => {
                self.unfinished.extend(rows);
                Ok(())
            }
        }
    }

    fn columns(&self) -> Columns {
        let of_calls = ["thread", "name", "start_ns", "end_ns", "correlation", "error", "stack"];
        let work =
            Columns::NONE.and_all::<Dispatch>().and_all::<Transfer>().and_all::<Unfinished>();
        work.and::<Call>(&of_calls).and_all::<Range>().and_all::<Sample>().and_all::<ThreadSample>()
    }
}

impl Fold for Events {
    fn fork(&self) -> Self {
        Self::writing_to(self.scratch.clone())
    }

    fn merge(&mut self, mut later: Self) -> io::Result<()> {
        let mut sources = later.take_sources()?;
        let labels: Vec<_> = later.subjects.into_keys().map(|it| self.number(it).label).collect();
        for label in sources.iter_mut().flat_map(|source| &mut source.labels) {
            *label = labels[*label as usize];
        }
        for (place, (lane, _)) in later.lanes {
            let renumber = |it: Block| Block { source: it.source + 1 + self.merged.len(), ..it };
            self.lanes[&place].0.blocks.extend(lane.blocks.into_iter().map(renumber));
        }
        self.merged.append(&mut sources);
        self.extent = self.extent.into_iter().chain(later.extent).reduce(Span::hull);
        self.stack_extent =
            self.stack_extent.into_iter().chain(later.stack_extent).reduce(Span::hull);
        self.unfinished.append(&mut later.unfinished);
        for (gpu, Untimed { dispatches, transfers }) in later.untimed {
            let untimed = self.untimed.entry(gpu).or_default();
            untimed.dispatches += dispatches;
            untimed.transfers += transfers;
        }
        Ok(())
    }
}

impl Events {
    fn add_ended_frames(&mut self) -> io::Result<()> {
        while let Some((frame, span)) = self.open_frames.ended.pop() {
            self.add(frame, span, None)?;
            self.stack_extent = Some(self.stack_extent.map_or(span, |known| known.hull(span)));
        }
        Ok(())
    }

    /// The number of events that have timestamps.
    pub fn slices(&self) -> usize {
        self.lanes.values().map(|(lane, held)| lane.slices() + held.len()).sum()
    }

    pub(crate) fn writing_to(scratch: Arc<Scratch>) -> Self {
        Self { scratch, ..Self::default() }
    }

    #[inline(always)]
    fn number(&mut self, subject: Subject) -> Numbered {
        let level = subject.level();
        // Sensors are read a little past the end, so they are clipped to the other events. Stacks
        // have an extent of their own.
        let sets_extent = !matches!(subject, Subject::Level(_) | Subject::Frame(..));
        if let Some((label, _, lane)) = self.subjects.get_full(&subject) {
            return Numbered { label: label as u32, lane: *lane, level, sets_extent };
        }
        let entry = self.lanes.entry(subject.place());
        let lane = entry.index();
        entry.or_default();
        let label = self.subjects.insert_full(subject, lane).0 as u32;
        Numbered { label, lane, level, sets_extent }
    }

    #[inline(always)]
    fn add(&mut self, subject: Subject, span: Span, correlation: Option<u64>) -> io::Result<()> {
        let numbered = self.number(subject);
        self.add_numbered(numbered, span, correlation)
    }

    #[inline(always)]
    fn add_numbered(
        &mut self,
        subject: Numbered,
        span: Span,
        correlation: Option<u64>,
    ) -> io::Result<()> {
        let Numbered { label, lane, level, sets_extent } = subject;
        // As in every total, a span that ends before it starts has no length.
        let span = Span { end: span.end.max(span.start), ..span };
        if sets_extent {
            self.extent = Some(self.extent.map_or(span, |extent| extent.hull(span)));
        }
        let held = &mut self.lanes[lane].1;
        held.push(Occurrence { span, level, label, correlation });
        self.held += 1;
        if held.len() == BLOCK && held.is_sorted_by_key(|slice| slice.span.start) {
            return self.write(lane);
        }
        if self.held == MOST_HELD { self.write_all() } else { Ok(()) }
    }

    fn write(&mut self, lane: usize) -> io::Result<()> {
        let (lane, held) = &mut self.lanes[lane];
        for slices in held.chunks(BLOCK) {
            let (bytes, count) = (Occurrence::pack(slices), slices.len());
            let starts = slices[0].span.start..=slices[count - 1].span.start;
            lane.blocks.push(Block { source: 0, page: self.pages.len(), count, starts });
            self.checksum.update(&bytes);
            self.pages.push(self.scratch.write(&bytes)?);
        }
        self.held -= held.drain(..).len();
        Ok(())
    }

    fn write_all(&mut self) -> io::Result<()> {
        (0..self.lanes.len()).try_for_each(|lane| {
            self.lanes[lane].1.sort_by_key(|slice| slice.span.start);
            self.write(lane).map(|()| self.lanes[lane].1 = Vec::new())
        })
    }

    /// Writes the buffered slices, and returns all pages and their checksum.
    pub(crate) fn flush(&mut self) -> io::Result<(Vec<Page>, u32)> {
        self.open_frames.end_all();
        self.add_ended_frames()?;
        self.write_all()?;
        Ok((mem::take(&mut self.pages), self.checksum.clone().finalize()))
    }

    fn take_sources(&mut self) -> io::Result<Vec<Source>> {
        let (pages, checksum) = self.flush()?;
        let labels = (0..self.subjects.len() as u32).take_while(|_| !pages.is_empty()).collect();
        let own = Source { labels, checksum, pages: OnDemand::made(pages) };
        Ok([own].into_iter().chain(self.merged.drain(..)).collect())
    }

    /// Adds the slices that depend on the whole profile: notes, tracks and unfinished work.
    pub(crate) fn close(
        mut self,
        catalog: &mut Catalog,
        exact_ns: u64,
        tracks: Vec<Track>,
    ) -> io::Result<Closed> {
        let sources = self.take_sources()?;
        let extent = self.whole_extent(catalog, self.stack_extent)?;
        // A note that the edges of the stacks were "not recorded" would be on every timeline.
        let noted =
            self.whole_extent(catalog, self.stack_extent.filter(|_| self.extent.is_none()))?;
        self.add_unfinished(extent);
        catalog.findings.extend(notes::of_export(catalog, &self.untimed, extent, exact_ns));
        for (place, description, span) in notes::all(catalog, self.lanes.keys(), noted) {
            self.add_late(Subject::Note(place, description, None), span, None);
        }
        tracks
            .into_iter()
            .enumerate()
            .for_each(|(index, track)| self.add_track(index, track, extent));
        let lanes = self.lanes.into_iter().map(|(place, (mut lane, _))| {
            lane.blocks.sort_by_key(|block| *block.starts.start());
            (place, lane)
        });
        let spool = Spool { sources, scratch: self.scratch, reread: None };
        let subjects = self.subjects.into_keys().collect();
        Ok(Closed { subjects, lanes: lanes.collect(), spool, extent })
    }

    /// What the timeline shows: all events and all recorded time.
    fn whole_extent(&self, catalog: &Catalog, stacks: Option<Span>) -> io::Result<Span> {
        let submissions = self.unfinished.iter().filter_map(Event::span);
        let spans =
            self.extent.into_iter().chain(stacks).chain(catalog.recorded()).chain(submissions);
        let Span { start, end } = spans.reduce(Span::hull).unwrap_or(Span { start: 0, end: 0 });
        // Findings are drawn across the whole extent, so it must not be empty.
        let end = end.max(start.saturating_add(1));
        if end.checked_sub(start).is_none() {
            return Err(io::Error::other(
                "the times in this profile lie more than 292 years apart, which no timeline can \
                 show. Choose a part with --from and --to, or export CSV",
            ));
        }
        Ok(Span { start, end })
    }

    fn add_late(&mut self, subject: Subject, span: Span, correlation: Option<u64>) {
        let Numbered { label, lane, .. } = self.number(subject);
        self.lanes[lane].0.late.push(Occurrence { span, level: u16::MAX, label, correlation });
    }

    fn add_track(&mut self, index: usize, track: Track, extent: Span) {
        let place = LaneAddress {
            group: GroupKey::Tracks,
            lane: LaneKey::Track(index, track.name, track.kind),
        };
        let number = |(description, on)| self.number(Subject::Note(place, description, on));
        let numbered = Vec::from_iter(track.labels.into_iter().map(number));
        for (span, label) in track.slices {
            let (span, Numbered { label, lane, level, .. }) =
                (span.intersection(extent), numbered[label]);
            if span.duration() > 0 {
                self.lanes[lane].0.late.push(Occurrence { span, level, label, correlation: None });
            }
        }
    }

    /// Each unfinished item extends to the next in its lane, and the last to the end of the
    /// timeline. If all extended to the end, a full queue would take thousands of rows.
    fn add_unfinished(&mut self, extent: Span) {
        let mut rows = mem::take(&mut self.unfinished);
        let start = |row: &Unfinished| row.submitted_ns.unwrap_or(extent.end);
        rows.sort_by_key(|row| (LaneAddress::from(row.lane), start(row)));
        for lane in rows.chunk_by(|a, b| LaneAddress::from(a.lane) == LaneAddress::from(b.lane)) {
            let ends = lane[1..].iter().map(start).chain([extent.end]);
            for (row, end) in lane.iter().zip(ends) {
                self.add_late(row.into(), Span { start: start(row), end }, row.correlation);
            }
        }
    }
}
