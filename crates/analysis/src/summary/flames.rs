//! Flame graphs: the times of stacks as a tree, cut to what a screen can show.

use std::rc::Rc;

use serde::Serialize;
use wavetap_query::{Error, Query};

use super::{StackTimes, Weight, stack_times};

/// A frame with less than 1 / this of the total time is narrower than a pixel, and is dropped.
const PARTS: u64 = 4000;
/// Deeper frames are dropped, and their time stays with their callers.
const MOST_DEPTH: usize = 256;

/// The three flame graphs of a profile. In each, a frame comes before its callees.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Flames {
    gpu: Vec<Flame>,
    idle: Vec<Flame>,
    host: Vec<Flame>,
}

#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
struct Flame {
    name: String,
    depth: usize,
    /// The total time of all stacks to the left of this frame.
    left_ns: u64,
    total_ns: u64,
}

impl Flames {
    pub fn read(query: &Query) -> Result<Self, Error> {
        let (times, ..) = stack_times(query, [Weight::Gpu, Weight::Idle, Weight::Host])?;
        let [gpu, idle, host] = times.map(|times| graph(&times));
        Ok(Self { gpu, idle, host })
    }
}

fn graph(times: &StackTimes) -> Vec<Flame> {
    let least_ns = times.values().fold(0, |sum: u64, time| sum.saturating_add(*time)) / PARTS;
    let (mut flames, mut left_ns) = (Vec::<Flame>::new(), 0);
    // The frames of the previous stack, and their indices in `flames`.
    let (mut before, mut open): (&[Rc<str>], Vec<usize>) = (&[], Vec::new());
    for (path, time) in times {
        let path = &path[..path.len().min(MOST_DEPTH)];
        open.truncate(before.iter().zip(path).take_while(|(a, b)| a == b).count());
        for (depth, name) in path.iter().enumerate().skip(open.len()) {
            open.push(flames.len());
            flames.push(Flame { name: name.to_string(), depth, left_ns, total_ns: 0 });
        }
        for place in &open {
            flames[*place].total_ns = flames[*place].total_ns.saturating_add(*time);
        }
        (before, left_ns) = (path, left_ns.saturating_add(*time));
    }
    flames.retain(|flame| flame.total_ns >= least_ns);
    flames
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_spans_its_callees_and_slivers_leave_a_gap() {
        let stacks = [("a", 1000), ("a b", 1), ("a c d", 5000), ("e c", 3000)];
        let times = stacks.map(|(path, time)| (path.split(' ').map(Rc::from).collect(), time));
        let flames = graph(&times.into());
        let seen = flames.iter().map(|it| (&*it.name, it.depth, it.left_ns, it.total_ns));
        let expected = [
            ("a", 0, 0, 6001),
            ("c", 1, 1001, 5000),
            ("d", 2, 1001, 5000),
            ("e", 0, 6001, 3000),
            ("c", 1, 6001, 3000),
        ];
        assert_eq!(Vec::from_iter(seen), expected);
    }
}
