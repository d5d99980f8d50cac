//! Collects the points, edges and activities of a graph.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wavetap_profile::{Catalog, NameId};

use super::{Assumptions, Edge, Occurrence, Point};
use crate::explain::activity::{Activity, CallSite, What};
use crate::explain::excerpt::Excerpt;
use crate::explain::host_tasks::{HostTasks, join_tasks};
use crate::explain::role::Role;
use crate::host::Pool;

pub struct Builder<'e, 'a> {
    pub excerpt: &'e Excerpt<'a>,
    pub catalog: &'a Catalog,
    pub times: Vec<i64>,
    pub edges: Vec<Edge>,
    pub occurrences: Vec<Occurrence>,
    pub assumptions: Assumptions,
    /// The pooled intervals between calls, by the index of their host activity.
    pub pools: FxHashMap<u32, Pool>,
    /// The key of each activity, with the index of its part.
    keys: IndexSet<(usize, Key), FxBuildHasher>,
    /// The first point of each part. Each call has two points, followed by two for each piece of
    /// work.
    first_points: Vec<Point>,
}

/// A [`What`], with indices into the places and the sites of a part.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    Order,
    Latency,
    Gap(i64),
    Queued,
    Unknown,
    /// The host intervals that lead up to calls from `place`. They are bucketed by duration, from
    /// 4^`size` nanoseconds up.
    Host {
        place: u32,
        size: u32,
        is_long: bool,
    },
    Call(CallKey),
    Wait(CallKey),
    Work {
        site: u32,
        place: Option<u32>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallKey {
    pub place: u32,
    pub role: Role,
    pub operator: Option<NameId>,
    pub uploads: bool,
    pub is_launching: bool,
}

impl<'e, 'a> Builder<'e, 'a> {
    pub fn new(excerpt: &'e Excerpt<'a>, catalog: &'a Catalog) -> Self {
        let (mut times, mut first_points) = (Vec::new(), Vec::new());
        for part in &excerpt.parts {
            first_points.push(times.len() as Point);
            let spans = part
                .calls
                .iter()
                .map(|call| call.span)
                .chain(part.work.iter().map(|work| work.span));
            times.extend(spans.flat_map(|span| [span.start, span.end]));
        }
        let (edges, occurrences, assumptions, pools, keys) = Default::default();
        Self { excerpt, catalog, times, edges, occurrences, assumptions, pools, keys, first_points }
    }

    /// The points at which a call is entered and returns.
    pub fn call(&self, part: usize, index: usize) -> [Point; 2] {
        let first = self.first_points[part] + 2 * index as Point;
        [first, first + 1]
    }

    /// The points at which a piece of work starts and ends.
    pub fn work(&self, part: usize, index: usize) -> [Point; 2] {
        self.call(part, self.excerpt.parts[part].calls.len() + index)
    }

    pub fn time(&self, point: Point) -> i64 {
        self.times[point as usize]
    }

    pub fn point(&mut self, time: i64) -> Point {
        self.times.push(time);
        self.times.len() as Point - 1
    }

    pub fn activity(&mut self, part: usize, key: Key) -> u32 {
        self.keys.insert_full((part, key)).0 as u32
    }

    /// An edge of the recorded length, or of `most_ns` if that is less.
    pub fn edge(&mut self, from: Point, to: Point, activity: u32, most_ns: i64) {
        self.edges.push(Edge {
            from,
            to,
            activity,
            ns: most_ns.min(self.time(to) - self.time(from)),
        });
    }

    pub fn occurs(&mut self, activity: u32, asked: i64, ns: i64) {
        self.occurrences.push(Occurrence { activity, asked, ns: ns.max(0).cast_unsigned() });
    }

    /// Adds a point that is reached with the latest of `points`. `None` if `points` is empty.
    pub fn last_of(&mut self, part: usize, points: &[Point]) -> Option<Point> {
        let time = points.iter().map(|point| self.time(*point)).max()?;
        let (last, order) = (self.point(time), self.activity(part, Key::Order));
        points.iter().for_each(|point| self.edge(*point, last, order, 0));
        Some(last)
    }

    /// The time from `start` to `end` that remains after the last `awaited` point.
    pub fn own_time(&self, [start, end]: [Point; 2], awaited: impl Iterator<Item = Point>) -> i64 {
        let ready = awaited.map(|point| self.time(point)).fold(self.time(start), i64::max);
        (self.time(end) - ready).max(0)
    }

    pub fn activities(&self) -> Vec<Activity<'a>> {
        let (catalog, mut tasks) = (self.catalog, FxHashMap::default());
        let activity = |(&(index, key), activity): (&(usize, Key), u32)| {
            let part = &self.excerpt.parts[index];
            let stack_of = |place| part.place(place)?.stack;
            let call = |CallKey { place, role, operator, uploads, is_launching }| {
                let name = part.place(place).map(|place| place.name).unwrap_or_default();
                CallSite { name, role, stack: stack_of(place), operator, uploads, is_launching }
            };
            let what = match key {
                Key::Order => What::Order,
                Key::Latency => What::Latency,
                Key::Gap(usual_ns) => What::Gap { usual_ns },
                Key::Queued => What::Queued,
                Key::Unknown => What::Unknown,
                Key::Host { place, is_long, size } => {
                    let tasks = tasks.entry(index).or_insert_with(|| HostTasks::new(part, catalog));
                    What::Host(tasks.divide(
                        &self.pools[&activity],
                        stack_of(place),
                        is_long,
                        2_f64.powi(2 * size as i32 + 1),
                    ))
                }
                Key::Call(key) => What::Call(call(key)),
                Key::Wait(key) => What::Wait(call(key)),
                Key::Work { site, place } => {
                    let (gpu, site) = part.sites[site as usize];
                    What::Work { gpu, site, stack: place.and_then(stack_of) }
                }
            };
            let thread = match key {
                Key::Host { place, .. }
                | Key::Call(CallKey { place, .. })
                | Key::Wait(CallKey { place, .. }) => {
                    part.host.zip(part.place(place)).map(|(host, it)| host.threads[it.thread].id)
                }
                _ => None,
            };
            Activity { process: part.process, thread, what }
        };
        let mut activities = Vec::from_iter(self.keys.iter().zip(0..).map(activity));
        let stretches = activities.iter_mut().zip(0..).filter_map(|(activity, index)| {
            match &mut activity.what {
                What::Host(portions) => Some((&mut portions[..], self.pools[&index].total_ns)),
                _ => None,
            }
        });
        join_tasks(stretches.collect(), catalog);
        activities
    }
}
