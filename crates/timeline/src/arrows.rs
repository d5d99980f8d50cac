//! Arrows from a call to each piece of work that it caused.
//!
//! Viewers chain all slices that share an id, so a graph launch needs a separate id for each
//! kernel. They report an arrow with only one end as an error. All calls are drawn before any work,
//! so work that no call has claimed by then gets no arrow.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashSet;
use wavetap_profile::ProcessId;

use crate::canvas::ArrowEnd;
use crate::lanes::{LaneAddress, Side};
use crate::spool::{Lane, Spool};

pub struct Arrows {
    /// The processes that have calls. The work of other processes has no arrows.
    callers: FxHashSet<ProcessId>,
    /// Sorted. An arrow's id is the index of its work here, plus 1.
    work: Vec<Work>,
    ends: Vec<ArrowEnd>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Work {
    process: ProcessId,
    correlation: u64,
    start: i64,
    is_drawn: bool,
    /// Whether the arrow points at the work. Known once the call is drawn.
    is_head: Option<bool>,
}

impl Arrows {
    pub fn new(lanes: &BTreeMap<LaneAddress, Lane>, spool: &Spool) -> io::Result<Self> {
        let calling = |place: &LaneAddress| match place.side()? {
            Side::Call(process) => Some(process),
            Side::Work(_) => None,
        };
        let (callers, mut work) =
            (FxHashSet::from_iter(lanes.keys().filter_map(calling)), Vec::new());
        for (place, lane) in lanes {
            let Some(Side::Work(process)) = place.side() else { continue };
            if !callers.contains(&process) {
                continue;
            }
            spool.each(lane, |slice| {
                let (start, is_drawn, is_head) = (slice.span.start, false, None);
                let of = |correlation| Work { process, correlation, start, is_drawn, is_head };
                work.extend(slice.correlation.map(of));
                Ok(())
            })?;
        }
        work.sort_unstable();
        Ok(Self { callers, work, ends: Vec::new() })
    }

    /// The arrow ends of the next slice.
    ///
    /// Viewers let an arrow point only forward in time. So the head is at the later slice, which is
    /// the call if the GPU's clock runs behind.
    pub fn ends(&mut self, slice: Option<(Side, u64)>, start: i64) -> &[ArrowEnd] {
        self.ends.clear();
        match slice {
            Some((Side::Call(process), correlation)) => {
                let key = (process, correlation);
                let first = self.work.partition_point(|it| (it.process, it.correlation) < key);
                // A runtime call and the driver call within it share a correlation.
                let is_own =
                    |it: &&mut Work| (it.process, it.correlation) == key && it.is_head.is_none();
                for (work, id) in
                    self.work[first..].iter_mut().take_while(is_own).zip(first as u64 + 1..)
                {
                    work.is_head = Some(work.start >= start);
                    self.ends.push(ArrowEnd { id, is_head: work.start < start });
                }
            }
            Some((Side::Work(process), correlation)) if self.callers.contains(&process) => {
                let key = (process, correlation, start, true);
                let at = self.work.partition_point(|it| {
                    (it.process, it.correlation, it.start, !it.is_drawn) < key
                });
                let work = &mut self.work[at];
                work.is_drawn = true;
                self.ends
                    .extend(work.is_head.map(|is_head| ArrowEnd { id: at as u64 + 1, is_head }));
            }
            _ => {}
        }
        &self.ends
    }
}
