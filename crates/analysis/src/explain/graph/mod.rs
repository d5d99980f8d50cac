//! The dependency graph of a profile, and its replay.
//!
//! A point is a moment, such as the start of a kernel or the return of a call. An edge sets the
//! minimum time from one point to another, and names the activity in between. Among the edges into
//! a point, the last dependency to complete has its recorded length, and the others have their
//! usual length.

mod builder;
mod gpu;
mod host;
mod ranks;
mod wakers;

use rustc_hash::FxHashMap;

use self::builder::Builder;
use super::Evidence;
use super::activity::Activity;
use super::excerpt::{Excerpt, Part};

type Point = u32;

pub struct Graph<'a> {
    /// The recorded timestamp of each point.
    times: Vec<i64>,
    /// In topological order, with the edges into each point adjacent.
    edges: Vec<Edge>,
    /// For each point, the index of the first edge into it.
    first_edges: Vec<Option<u32>>,
    /// For each step boundary, the point at which the host has reached it and all earlier work has
    /// ended.
    milestones: Vec<Point>,
    pub activities: Vec<Activity<'a>>,
    pub occurrences: Vec<Occurrence>,
    pub assumptions: Assumptions,
}

#[derive(Clone, Copy)]
struct Edge {
    from: Point,
    to: Point,
    activity: u32,
    /// Negative if activities overlap or clocks differ.
    ns: i64,
}

pub struct Occurrence {
    pub activity: u32,
    /// When the host began or launched the activity.
    pub asked: i64,
    pub ns: u64,
}

/// How often each kind of dependency had to be guessed, because the profile does not record it.
#[derive(Default)]
pub struct Assumptions {
    pub host_waits: u64,
    pub stream_waits: u64,
    pub full_queues: u64,
    pub hand_overs: u64,
    pub thread_waits: u64,
    pub lone_collectives: u64,
}

/// How a replay treats an activity.
#[derive(Clone, Copy)]
pub enum Effect {
    /// Removes this fraction of the activity's time.
    Shorten(f64),
    /// Removes the activity's edges, so that nothing waits for it.
    Remove,
}

impl<'a> Graph<'a> {
    pub fn new(excerpt: &Excerpt<'a>, boundaries: &[i64], evidence: &Evidence<'a>) -> Self {
        let mut builder = Builder::new(excerpt, evidence.catalog);
        let partners = ranks::meetings(&mut builder, evidence);
        let mut milestones = Vec::new();
        let windows = evidence.catalog.windows.iter().rev();
        let starts = FxHashMap::from_iter(
            windows.map(|it| (it.process, evidence.catalog.aligned(it).start)),
        );
        for (part, Part { process, .. }) in excerpt.parts.iter().enumerate() {
            // What another rank did before it was recorded is unknown.
            let recorded_from = starts.get(process).filter(|_| part > 0).copied();
            let origin = boundaries.first().copied().max(recorded_from).unwrap_or(i64::MAX);
            let marks = host::add_stretches(
                &mut builder,
                part,
                origin,
                if part == 0 { boundaries } else { &[] },
            );
            milestones.extend(gpu::add_calls_and_work(&mut builder, part, &partners, &marks));
        }
        let activities = builder.activities();
        let Builder { times, edges, occurrences, assumptions, .. } = builder;
        let (edges, first_edges) = in_order(edges, times.len());
        Self { times, edges, first_edges, milestones, activities, occurrences, assumptions }
    }

    /// The recorded timestamp of each milestone.
    pub fn milestones(&self) -> Vec<i64> {
        self.milestones.iter().map(|point| self.times[*point as usize]).collect()
    }

    /// The time from milestone `first` to the last milestone, with one effect applied to each
    /// activity.
    ///
    /// Everything up to `first` keeps its recorded time. Otherwise the host could run ahead and do
    /// the steps' work during the warm-up.
    pub fn replay(&self, effects: &[Effect], first: usize) -> u64 {
        let (mut times, start) = (self.times.clone(), self.times[self.milestones[first] as usize]);
        let points = self.edges.chunk_by(|a, b| a.to == b.to);
        for edges in points.filter(|edges| self.times[edges[0].to as usize] > start) {
            let arrivals = edges.iter().filter_map(|edge| match effects[edge.activity as usize] {
                Effect::Shorten(part) => {
                    let ns = edge.ns.saturating_sub((edge.ns as f64 * part) as i64);
                    Some(times[edge.from as usize].saturating_add(ns))
                }
                Effect::Remove => None,
            });
            if let Some(last) = arrivals.max() {
                times[edges[0].to as usize] = last.max(start);
            }
        }
        let end = self.milestones.last().map_or(start, |last| times[*last as usize]);
        end.saturating_sub(start).max(0).cast_unsigned()
    }

    /// The critical path, backwards from the last milestone: each activity, and when it began.
    pub fn path(&self) -> impl Iterator<Item = (u32, i64)> {
        let last_awaited = |point: Point| {
            let edges = self.edges[self.first_edges[point as usize]? as usize..].iter();
            edges
                .take_while(|edge| edge.to == point)
                .max_by_key(|edge| self.times[edge.from as usize] + edge.ns)
        };
        let last = self.milestones.last().and_then(|point| last_awaited(*point));
        let edges = std::iter::successors(last, move |edge| last_awaited(edge.from));
        edges.map(|edge| (edge.activity, self.times[edge.from as usize]))
    }
}

/// Sorts the edges topologically, and drops any that would close a cycle, as wrong timestamps can.
/// Also returns the index of the first edge into each point.
fn in_order(edges: Vec<Edge>, points: usize) -> (Vec<Edge>, Vec<Option<u32>>) {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        New,
        Open,
        Done,
    }
    // The edges into each point, as a linked list of indices.
    let mut heads = vec![None; points];
    let link = |(edge, index): (&Edge, u32)| heads[edge.to as usize].replace(index);
    let links = Vec::from_iter(edges.iter().zip(0..).map(link));
    let (mut states, mut first_edges) = (vec![State::New; points], vec![None; points]);
    let (mut sorted, mut open) = (Vec::with_capacity(edges.len()), Vec::new());
    for root in 0..points {
        open.extend((states[root] == State::New).then_some((root, heads[root])));
        while let Some((point, next)) = open.last_mut() {
            let point = *point;
            states[point] = State::Open;
            if let Some(index) = *next {
                *next = links[index as usize];
                let from = edges[index as usize].from as usize;
                open.extend((states[from] == State::New).then_some((from, heads[from])));
                continue;
            }
            let first = sorted.len();
            let own = std::iter::successors(heads[point], |index| links[*index as usize]);
            sorted.extend(
                own.map(|index| edges[index as usize])
                    .filter(|it| states[it.from as usize] == State::Done),
            );
            first_edges[point] = (sorted.len() > first).then_some(first as u32);
            states[point] = State::Done;
            open.pop();
        }
    }
    (sorted, first_edges)
}
