//! Adds a process's calls and stream work to the graph, in the order in which the host issued them.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wavetap_profile::{NameId, Span, TransferKind};
use wavetap_query::clocks::median;

use super::Point;
use super::builder::{Builder, CallKey, Key};
use super::ranks::Partners;
use crate::activity::{Kind, Task};
use crate::explain::activity::STAGED_BYTES;
use crate::explain::excerpt::{Call, Part};
use crate::explain::role::{Role, Scope};
use crate::host::CLOCK_SLACK_NS;

/// The assumed duration of a launch, and the latency until its work starts. They apply to edges
/// that were not the last dependency to complete.
const LAUNCH_NS: i64 = 10_000;
const LATENCY_NS: i64 = 3_000;
/// The assumed gap between two kernels of a stream, unless the profile has `FEWEST_GAPS` to
/// measure.
const GAP_NS: i64 = 1_000;
const FEWEST_GAPS: usize = 16;
/// Work that starts this much later than its known causes allow has waited for something else.
const UNEXPLAINED_NS: i64 = 20_000;
/// Work that ends at most this long before a late start is assumed to be what was waited for.
const JUST_BEFORE_NS: i64 = 100_000;
/// With this many kernels and transfers pending, a slow launch is assumed to wait for queue space.
const BACKLOG: usize = 64;
/// Any other launch that takes this long is assumed to load code, and a copy to stage its data.
const LOADING_NS: u64 = 1_000_000;
/// A device synchronisation is modelled as waiting for this many most recently used streams.
const RECENT_STREAMS: usize = 32;

/// Work is identified by its index in [`Part::work`].
struct Streams<'b, 'e, 'a> {
    builder: &'b mut Builder<'e, 'a>,
    index: usize,
    part: &'e Part<'a>,
    partners: &'b Partners,
    by_end: Vec<usize>,
    gap_ns: i64,
    /// For each site, the index of its lane: a GPU and a stream.
    lanes: Vec<usize>,
    /// For each lane, the work that ends last so far, and the work that was launched last.
    last: Vec<Option<[usize; 2]>>,
    recent: Vec<usize>,
    /// The work that each stream was told to wait for, and the work that each event was recorded
    /// after.
    awaited: FxHashMap<Option<u32>, Vec<usize>>,
    events: FxHashMap<u64, Vec<usize>>,
    last_of_thread: FxHashMap<u32, usize>,
    launched: usize,
}

/// Returns a milestone for each of `marks`.
pub fn add_calls_and_work(
    builder: &mut Builder<'_, '_>,
    index: usize,
    partners: &Partners,
    marks: &[(i64, Option<Point>)],
) -> Vec<Point> {
    let part = &builder.excerpt.parts[index];
    let mut order = Vec::from_iter(0..part.work.len());
    order.sort_by_key(|work| (part.work[*work].launched, part.work[*work].call));
    let mut streams = Streams::new(builder, index, partners);
    let mut rest = &order[..];
    for (number, call) in (0..).zip(&part.calls) {
        let mut take = |is_due: &dyn Fn((i64, Option<u32>)) -> bool| {
            let count = rest
                .iter()
                .take_while(|it| is_due((part.work[**it].launched, part.work[**it].call)))
                .count();
            rest.split_off(..count).unwrap_or_default()
        };
        take(&|key| key < (call.span.start, Some(number)))
            .iter()
            .for_each(|work| streams.add_work(*work, None));
        let own = take(&|(_, launch)| launch == Some(number));
        let launch = streams.add_call(number as usize, call, own);
        own.iter().for_each(|work| streams.add_work(*work, Some(launch)));
    }
    rest.iter().for_each(|work| streams.add_work(*work, None));
    streams.milestones(&order, marks)
}

impl<'b, 'e, 'a> Streams<'b, 'e, 'a> {
    fn new(builder: &'b mut Builder<'e, 'a>, index: usize, partners: &'b Partners) -> Self {
        let part = &builder.excerpt.parts[index];
        let mut known = IndexSet::<_, FxBuildHasher>::default();
        let lanes = Vec::from_iter(
            part.sites.iter().map(|(gpu, site)| known.insert_full((*gpu, site.stream)).0),
        );
        let mut by_end = Vec::from_iter(0..part.work.len());
        by_end.sort_by_key(|work| part.work[*work].span.end);
        let mut ends = vec![None; known.len()];
        let gaps = Vec::from_iter(part.work.iter().filter_map(|work| {
            let end = ends[lanes[work.site as usize]].replace(work.span.end)?;
            let was_queued = part.calls[work.call? as usize].span.end + LAUNCH_NS < end;
            was_queued.then(|| (work.span.start - end).clamp(0, UNEXPLAINED_NS))
        }));
        let gap_ns =
            median(gaps.iter().copied()).filter(|_| gaps.len() >= FEWEST_GAPS).unwrap_or(GAP_NS);
        let (last, (recent, awaited, events, last_of_thread)) =
            (vec![None; known.len()], Default::default());
        Self {
            builder,
            index,
            part,
            partners,
            by_end,
            gap_ns,
            lanes,
            last,
            recent,
            awaited,
            events,
            last_of_thread,
            launched: 0,
        }
    }

    fn span(&self, work: usize) -> Span {
        self.part.work[work].span
    }

    fn end_of(&self, work: usize) -> Point {
        self.builder.work(self.index, work)[1]
    }

    fn activity(&mut self, key: Key) -> u32 {
        self.builder.activity(self.index, key)
    }

    /// The work that has ended by `time`, sorted by end time.
    fn ended_by(&self, time: i64) -> &[usize] {
        &self.by_end[..self.by_end.partition_point(|work| self.span(*work).end <= time)]
    }

    /// The last work of each recently used stream that `is_chosen` selects.
    fn last_work(&self, is_chosen: impl Fn(Option<u32>) -> bool) -> Vec<usize> {
        let last = self.recent.iter().filter_map(|lane| Some(self.last[*lane]?[0]));
        last.filter(|work| is_chosen(self.part.site(&self.part.work[*work]).stream)).collect()
    }

    /// The work that must end before anything more can run on a stream.
    fn tail(&self, stream: u32) -> Vec<usize> {
        let mut tail = self.last_work(|own| own == Some(stream));
        tail.extend(self.awaited.get(&Some(stream)).into_iter().flatten());
        tail
    }

    /// `own` is the work that the call launches. Returns the call's points and its activity.
    fn add_call(&mut self, number: usize, call: &Call, own: &[usize]) -> ([Point; 2], u32) {
        let points @ [enter, leave] = self.builder.call(self.index, number);
        let stream = self.part.place(call.place).and_then(|place| place.stream);
        let events = self.part.host.map_or(&[][..], |host| &host.events);
        let event =
            events.binary_search_by_key(&call.id, |(id, _)| *id).ok().map(|index| events[index].1);
        let on_event = event.and_then(|event| self.events.get(&event).cloned());
        let mut awaited = match call.role {
            Role::Wait(Scope::Device) | Role::Free => self.last_work(|_| true),
            Role::Wait(Scope::Stream) | Role::Poll(Scope::Stream) => {
                let known = stream.map(|stream| self.tail(stream)).filter(|tail| !tail.is_empty());
                known.unwrap_or_else(|| self.assume_awaited(call, true))
            }
            Role::Wait(Scope::Event) | Role::Poll(Scope::Event) => {
                on_event.unwrap_or_else(|| self.assume_awaited(call, false))
            }
            Role::Copy { blocks: true } if own.is_empty() => self.assume_awaited(call, false),
            Role::Copy { blocks } => {
                own.iter().copied().filter(|it| self.is_awaited_copy(*it, call, blocks)).collect()
            }
            Role::RecordEvent => {
                let recorded = event.zip(stream).map(|(event, stream)| (event, self.tail(stream)));
                self.events.extend(recorded);
                Vec::new()
            }
            Role::AwaitEvent => {
                let awaited = self.awaited.entry(stream).or_default();
                awaited.splice(..0, on_event.into_iter().flatten().filter(|_| stream.is_some()));
                awaited.truncate(RECENT_STREAMS);
                Vec::new()
            }
            _ => Vec::new(),
        };
        // Work that was still running when the call returned is on another GPU, or was not waited
        // for.
        awaited.retain(|work| {
            own.contains(work) || self.span(*work).end <= call.span.end + CLOCK_SLACK_NS
        });
        let blocker = self.blocker(call).filter(|_| awaited.is_empty());
        let is_long = blocker.is_none() && call.span.duration() >= LOADING_NS;
        let role = if is_long && call.role == Role::Launch { Role::Other } else { call.role };
        let operator = (!awaited.is_empty()).then(|| self.operator_of(call, own)).flatten();
        let uploads = awaited.iter().filter(|work| own.contains(work)).any(|work| {
            matches!(self.part.site(&self.part.work[*work]).task,
                Task::Transfer { kind: TransferKind::HostToDevice, bytes, .. } if bytes.is_none_or(|it| it >= STAGED_BYTES))
        });
        let is_launching = role.is_launching() && !is_long;
        let key = CallKey { place: call.place, role, operator, uploads, is_launching };

        let activity = self.activity(Key::Call(key));
        let partners = self.partners.get(&leave).map_or(&[][..], |it| it);
        let ends = awaited.iter().map(|work| self.end_of(*work)).chain(partners.iter().copied());
        let own_ns =
            self.builder.own_time(points, ends).min(blocker.map_or(i64::MAX, |_| LAUNCH_NS));
        self.builder.edge(enter, leave, activity, own_ns);
        self.builder.occurs(activity, call.span.start, own_ns);
        partners.iter().for_each(|partner| self.builder.edge(*partner, leave, activity, own_ns));
        if let Some(blocker) = blocker {
            self.builder.assumptions.full_queues += 1;
            let queued = self.activity(Key::Latency);
            self.builder.edge(self.end_of(blocker), leave, queued, i64::MAX);
        }
        if !awaited.is_empty() {
            let wait = self.activity(Key::Wait(key));
            self.builder.occurs(wait, call.span.start, call.span.end - call.span.start - own_ns);
            awaited
                .iter()
                .for_each(|work| self.builder.edge(self.end_of(*work), leave, wait, own_ns));
        }
        self.last_of_thread.extend(own.last().map(|work| (call.thread, *work)));
        (points, activity)
    }

    /// Guesses what a call waited for when its stream or event is unknown: the work that ended just
    /// before it returned and, for a stream, the last work that its thread launched.
    fn assume_awaited(&mut self, call: &Call, is_for_stream: bool) -> Vec<usize> {
        let is_awaited = |work: &&usize| {
            let work = &self.part.work[**work];
            work.launched < call.span.start && work.span.end > call.span.start
        };
        let latest =
            self.ended_by(call.span.end).iter().rev().take(RECENT_STREAMS).find(is_awaited);
        let own = self.last_of_thread.get(&call.thread).filter(|_| is_for_stream);
        let awaited = Vec::from_iter(latest.into_iter().chain(own).copied());
        self.builder.assumptions.host_waits +=
            u64::from(!awaited.is_empty() && self.recent.len() > 1);
        awaited
    }

    fn is_awaited_copy(&self, work: usize, call: &Call, blocks: bool) -> bool {
        let work = &self.part.work[work];
        let (kind, pageable) = match self.part.site(work).task {
            Task::Transfer { kind, pageable, .. } => (kind, pageable),
            Task::Kernel(_) => (TransferKind::Copy, None),
        };
        let is_slow = call.span.duration() as i64 > JUST_BEFORE_NS
            && work.span.end < call.span.end + JUST_BEFORE_NS;
        let may_wait =
            blocks && kind != TransferKind::DeviceToDevice || pageable.unwrap_or(is_slow);
        // Small copies from pageable memory are only staged.
        may_wait
            && (work.span.start < call.span.end || blocks && kind == TransferKind::DeviceToHost)
    }

    /// For a launch that blocked on a full queue, the work whose end freed a slot.
    fn blocker(&self, call: &Call) -> Option<usize> {
        let shortest = if call.role == Role::GraphLaunch { LOADING_NS } else { LAUNCH_NS as u64 };
        let may_block = call.role.is_launching() || call.role == Role::GraphLaunch;
        (may_block && call.span.duration() > shortest).then_some(())?;
        let ended = self.ended_by(call.span.end);
        let last = ended.last().filter(|work| self.span(**work).end > call.span.start)?;
        (self.launched >= ended.len() + BACKLOG).then_some(*last)
    }

    /// The operator that a wait belongs to: that of the call's own copy, or of the preceding copy.
    fn operator_of(&self, call: &Call, own: &[usize]) -> Option<NameId> {
        let site = self
            .part
            .site(&self.part.work[*own.first().or(self.last_of_thread.get(&call.thread))?]);
        site.caller
            .operator
            .filter(|_| site.kind == Kind::Transfer && call.role != Role::Wait(Scope::Device))
    }

    fn add_work(&mut self, number: usize, launch: Option<([Point; 2], u32)>) {
        let (work, points @ [start, end]) =
            (self.part.work[number], self.builder.work(self.index, number));
        let (site, lane) = (self.part.site(&work), self.lanes[work.site as usize]);
        // The dependencies of the work's start: a point, an activity and the edge's usual length.
        let mut causes = Vec::with_capacity(2);
        if let Some(([enter, leave], call)) = launch {
            causes.push(match self.builder.time(leave) <= work.span.start {
                true => (leave, self.activity(Key::Latency), LATENCY_NS),
                false => (enter, call, LAUNCH_NS),
            });
        }
        let gap = self.activity(Key::Gap(self.gap_ns));
        if let Some([longest, latest]) = self.last[lane] {
            // The branches of a graph overlap on one stream.
            let follows = self.span(longest).end <= work.span.start + LATENCY_NS;
            let before = if follows {
                self.end_of(longest)
            } else {
                self.builder.work(self.index, latest)[0]
            };
            causes.extend((follows || self.span(latest).start <= work.span.start).then_some((
                before,
                gap,
                self.gap_ns,
            )));
        }
        let awaited = self.awaited.remove(&site.stream).into_iter().flatten();
        let awaited =
            awaited.filter(|other| self.span(*other).end <= work.span.start + CLOCK_SLACK_NS);
        causes.extend(awaited.map(|other| (self.end_of(other), gap, self.gap_ns)));
        self.add_causes(number, start, causes, launch);

        let place = work.call.map(|call| self.part.calls[call as usize].place);
        let activity = self.activity(Key::Work { site: work.site, place });
        let partners = self.partners.get(&end).map_or(&[][..], |it| it);
        let own_ns = self.builder.own_time(points, partners.iter().copied());
        [start]
            .iter()
            .chain(partners)
            .for_each(|from| self.builder.edge(*from, end, activity, own_ns));
        self.builder.occurs(activity, work.launched, own_ns);
        self.builder.assumptions.lone_collectives +=
            u64::from(site.kind == Kind::Communication && partners.is_empty());

        let longest =
            self.last[lane].map(|[it, _]| it).filter(|it| self.span(*it).end > work.span.end);
        self.last[lane] = Some([longest.unwrap_or(number), number]);
        if self.recent.first() != Some(&lane) {
            self.recent.retain(|other| *other != lane);
            self.recent.insert(0, lane);
            self.recent.truncate(RECENT_STREAMS);
        }
        self.launched += 1;
    }

    /// Adds the edges into the start of some work. The dependency that best explains the start time
    /// gets its recorded length, and the others get at most their usual length.
    fn add_causes(
        &mut self,
        work: usize,
        start: Point,
        mut causes: Vec<(Point, u32, i64)>,
        launch: Option<([Point; 2], u32)>,
    ) {
        let time = self.builder.time(start);
        let delay =
            |&(from, _, usual_ns): &(Point, u32, i64)| time - self.builder.time(from) - usual_ns;
        let Some((mut last, delay)) =
            causes.iter().map(delay).enumerate().min_by_key(|(_, delay)| *delay)
        else {
            return;
        };
        if delay > UNEXPLAINED_NS {
            let is_near = |other: &&usize| {
                **other != work && time - self.span(**other).end <= JUST_BEFORE_NS.min(delay / 4)
            };
            if let Some(&other) = self.ended_by(time).last().filter(is_near) {
                self.builder.assumptions.stream_waits += 1;
                last = causes.len();
                causes.push((self.end_of(other), self.activity(Key::Gap(self.gap_ns)), 0));
            } else if launch.is_none_or(|([enter, _], _)| causes[last].0 != enter) {
                causes[last].1 =
                    self.activity(if launch.is_some() { Key::Queued } else { Key::Unknown });
            }
        }
        causes[last].2 = i64::MAX;
        causes.into_iter().for_each(|(from, activity, most_ns)| {
            self.builder.edge(from, start, activity, most_ns)
        });
    }

    /// `order` lists the work in launch order.
    fn milestones(&mut self, mut order: &[usize], marks: &[(i64, Option<Point>)]) -> Vec<Point> {
        let mut milestones = Vec::<Point>::new();
        for &(time, mark) in marks {
            let count = order.partition_point(|work| self.part.work[*work].launched < time);
            let mut earlier = order.split_off(..count).unwrap_or_default().to_vec();
            let lane = |work: &usize| self.lanes[self.part.work[*work].site as usize];
            earlier.sort_by_key(|work| (lane(work), std::cmp::Reverse(self.span(*work).end)));
            earlier.dedup_by_key(|work| lane(work));
            let ends = earlier.into_iter().map(|work| self.end_of(work));
            let points = Vec::from_iter(ends.chain(mark).chain(milestones.last().copied()));
            milestones.push(
                self.builder
                    .last_of(self.index, &points)
                    .unwrap_or_else(|| self.builder.point(time)),
            );
        }
        milestones
    }
}
