//! The layout that the viewer and the timeline formats share.
//!
//! Events arrive in any order, but a lane's rows can be packed only in time order. So [`Events`]
//! splits each event into a subject, which many events share and which stays in memory, and a small
//! occurrence, which is spooled to disk with the others of its lane. Then each lane is laid out
//! separately.
//!
//! This crate is internal to wavetap: its API may change in any release.

mod arrows;
mod canvas;
mod events;
mod frames;
pub mod index;
mod lanes;
mod notes;
mod pages;
mod rows;
mod spool;
mod subject;
#[cfg(test)]
mod tests;
mod track;
mod waves;

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use wavetap_profile::{Catalog, Finding, Span};

use self::arrows::Arrows;
pub use self::canvas::{ArrowEnd, Canvas, Curve, Description, Group, LaneRow, Slice, Value};
use self::events::Closed;
pub use self::events::Events;
use self::lanes::{GroupKey, LaneKey, Naming, Numbers, users};
pub use self::pages::OnDemand;
use self::spool::Occurrence;
pub use self::spool::Reread;
pub use self::track::Track;

/// The size of the label cache. Evicted labels are built again.
const LABELS_KEPT: usize = 16 << 10;

impl Events {
    /// Draws the timeline, and returns the findings that it drew. `waves` chooses, by number, the
    /// waves of each thread trace whose instructions are drawn. If it is empty, the first waves are
    /// chosen.
    pub fn draw<C: Canvas>(
        mut self,
        mut catalog: Catalog,
        mut canvas: C,
        waves: &[RangeInclusive<u64>],
    ) -> io::Result<Vec<Finding>> {
        let start = self.extent.into_iter().chain(catalog.recorded()).map(|it| it.start).min();
        let plans = waves::plan(&mut catalog, start.unwrap_or(0), waves);
        self.extent = plans.iter().map(|plan| plan.span).chain(self.extent).reduce(Span::hull);
        let Closed { subjects, lanes, spool, extent } =
            self.close(&mut catalog, C::EXACT_NS, Vec::new())?;

        let (users, names) = (users(lanes.keys()), Naming::new(&catalog));
        let (mut numbers, mut pids) = (Numbers::default(), BTreeMap::new());
        for (&group, rank) in users.keys().zip(1..) {
            let (real_pid, name) = match group {
                GroupKey::Findings | GroupKey::Tracks => (None, "Findings".to_owned()),
                GroupKey::Process(process) => (catalog[process].pid, names.process(process)),
                GroupKey::Gpu(gpu) => (None, names.gpu(gpu)),
            };
            let pid = *pids.entry(group).or_insert(numbers.claim(real_pid));
            canvas.group(&Group { pid, name, rank })?;
        }

        let (mut arrows, mut labels) = (Arrows::new(&lanes, &spool)?, FxHashMap::default());
        let (sensors, lanes): (Vec<_>, Vec<_>) = lanes.iter().partition(|it| it.0.is_sensor());
        for ((place, lane), lane_rank) in lanes.into_iter().zip(1..) {
            let (pid, side, is_activity) = (pids[&place.group], place.side(), place.is_activity());
            let lane_name = &names.lane(place.lane, users[&place.group].len() > 1);
            let (mut rows, mut tids) = (place.rows(), Vec::new());
            spool.each(lane, |&Occurrence { span, label, correlation, .. }| {
                let arrows = arrows.ends(side.zip(correlation), span.start);
                let spill = rows.place(span, !arrows.is_empty());
                if spill as usize == tids.len() {
                    let tid = match (place.lane, spill) {
                        (LaneKey::Thread(thread), 0) => numbers.claim_thread(pid, thread),
                        _ => numbers.claim(None),
                    };
                    canvas.row(&LaneRow { pid, tid, lane_name, lane_rank, spill, is_activity })?;
                    tids.push(tid);
                }
                if labels.len() == LABELS_KEPT {
                    labels.clear();
                }
                let describe = || canvas.label(subjects[label as usize].describe(&catalog));
                let (label, tid) =
                    (labels.entry(label).or_insert_with(describe), tids[spill as usize]);
                let (start, length) = (span.start.abs_diff(extent.start), span.duration());
                canvas.slice(&Slice { pid, tid, start, length, correlation, arrows }, label)
            })?;
        }
        for (place, lane) in sensors {
            let LaneKey::Sensor(quantity, _) = place.lane else { continue };
            let mut points = Vec::new();
            spool.each(lane, |slice| {
                let span = slice.span.intersection(extent);
                let value = subjects[slice.label as usize].value().filter(|_| span.duration() > 0);
                points.extend(value.map(|value| (span.start.abs_diff(extent.start), value as f64)));
                Ok(())
            })?;
            let name = format!("{} ({})", names.lane(place.lane, false), quantity.unit());
            let (pid, tid) = (pids[&place.group], numbers.claim(None));
            canvas.curve(&Curve { pid, tid, name, statistic: "value", points })?;
        }
        for plan in &plans {
            waves::draw(plan, &catalog, extent.start, &mut numbers, &mut canvas)?;
        }
        canvas.finish()?;
        Ok(catalog.findings)
    }
}
