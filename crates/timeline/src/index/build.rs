//! Builds an [`Index`] from events, one lane at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::RangeInclusive;

use wavetap_profile::{Catalog, Span};

use super::tree::{Grower, Tree};
use super::{Group, Index, IndexedLane, IndexedRow, Label, Lane, Layout, Section, on_all_cores};
use crate::events::Closed;
use crate::lanes::{GroupKey, Naming, users};
use crate::rows::Rows;
use crate::spool::{Occurrence, Spool};
use crate::subject::Subject;
use crate::track::lanes_of;
use crate::{Description, Events, Track};

/// A JavaScript number holds every integer up to this: 104 days in nanoseconds.
const EXACT_NS: u64 = 1 << 53;
/// Slices that are visible in the view of the whole timeline are stored with the coarse levels, so
/// that this view needs no fine detail. A lane may keep its own number of slices plus the mean
/// number per lane, divided by this.
const KEPT_ONE_IN: usize = 8;

impl Events {
    /// Builds the coarse levels. A slice's label is the index of its subject.
    pub fn index(self, catalog: &Catalog, tracks: Vec<Track>) -> io::Result<Index> {
        let mut catalog = catalog.clone();
        let earlier_findings = catalog.findings.len();
        let Closed { subjects, mut lanes, spool, extent } =
            self.close(&mut catalog, u64::MAX, tracks)?;
        let own_findings = catalog.findings.drain(earlier_findings..);
        let mut caveats: Vec<_> = own_findings.map(|finding| finding.message).collect();
        caveats.extend((extent.duration() > EXACT_NS).then(|| {
            "The timeline is longer than 104 days, so its later times are rounded. Its inputs \
             probably have different clocks: open them one at a time."
                .to_owned()
        }));

        // The viewer lists the findings separately.
        lanes.retain(|place, _| place.group != GroupKey::Findings);
        let (users, names) = (users(lanes.keys()), Naming::new(&catalog));
        let mean = lanes.values().map(|lane| lane.slices()).sum::<usize>() / lanes.len().max(1);
        let grown = on_all_cores(Vec::from_iter(lanes), |(place, slices)| {
            let most_kept = (slices.slices() + mean) / KEPT_ONE_IN;
            let (side, is_sensor) = (place.side(), place.is_sensor());
            let mut lane = IndexedLane { slices, side, is_sensor, extent, sections: Vec::new() };
            lane.grow(&spool, place.rows(), most_kept).map(|trees| (place, lane, trees))
        })?;

        let (mut groups, mut lanes, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        let (mut last_group, mut lane_of) = (None, BTreeMap::new());
        for (place, lane, trees) in grown.into_iter().filter(|(.., trees)| !trees.is_empty()) {
            if last_group.replace(place.group) != Some(place.group) {
                groups.push(group(place.group, &catalog, &names));
            }
            let (group, name) =
                (groups.len() - 1, names.lane(place.lane, users[&place.group].len() > 1));
            let totals = trees
                .iter()
                .filter(|_| lane.is_sensor)
                .flat_map(|it| &it.1.stretches)
                .flat_map(|it| it.totals());
            let peak = totals.filter_map(|(label, ..)| subjects[label].value()).max();
            lane_of.insert(place, (group, groups[group].lanes.len()));
            groups[group].lanes.push(Lane {
                name,
                kind: place.kind().into(),
                rows: (rows.len()..).take(trees.len()).collect(),
                peak,
                about: BTreeSet::new(),
            });
            rows.extend(trees.into_iter().map(|(slot, tree)| IndexedRow {
                tree,
                group,
                lane: lanes.len(),
                slot,
            }));
            lanes.push(lane);
        }
        let origin = catalog.recorded().map_or(extent.start, |recorded| recorded.start);
        let (length_ns, origin_ns) = (extent.duration(), origin.abs_diff(extent.start));
        let slices = rows.iter().map(|row| row.tree.slices).sum();
        let rows_about = |subject: &Subject| match subject {
            Subject::Note(.., Some(executor)) => (lanes_of(*executor)
                .filter_map(|it| lane_of.get(&it)))
            .flat_map(|&(group, lane)| groups[group].lanes[lane].rows.clone())
            .collect(),
            _ => Vec::new(),
        };
        let labels = on_all_cores(Vec::from_iter(&subjects), |subject| {
            let Description { category, name, args } = subject.describe(&catalog);
            let args = serde_json::to_string(&args)?;
            Ok(Label { category: category.into(), name, args, about: rows_about(subject) })
        })?;
        for (subject, label) in subjects.iter().zip(&labels).filter(|it| !it.1.about.is_empty()) {
            if let Some(&(group, lane)) = lane_of.get(&subject.place()) {
                groups[group].lanes[lane].about.extend(&label.about);
            }
        }
        let layout = Layout { length_ns, origin_ns, slices, groups, caveats };
        Ok(Index { layout, labels, rows, lanes, spool })
    }
}

/// Buffers for the slices of a section, reused for the next section.
#[derive(Default)]
pub struct Arranged {
    all: Vec<Occurrence>,
    /// Even slots are nesting depths, and odd slots are the rows for overlaps.
    pub by_slot: Vec<Vec<Occurrence>>,
}

impl IndexedLane {
    /// Splits the lane into sections. Returns the slot and the tree of each row, from the top.
    fn grow(
        &mut self,
        spool: &Spool,
        mut rows: Rows,
        mut most_kept: usize,
    ) -> io::Result<Vec<(usize, Tree)>> {
        let (mut growers, mut arranged) = (Vec::new(), Arranged::default());
        // Each section stores a copy of the rows' state, which must stay small next to its slices.
        while let Some(starts) =
            self.slices.section_after(self.sections.last().map(|it| &it.starts), 16 * rows.spills())
        {
            let section = Section { starts, rows: rows.clone(), pages: Default::default() };
            self.arrange(spool, &section.starts, &mut rows, &mut arranged)?;
            growers.resize_with(arranged.by_slot.len(), || Grower::new(self.extent.duration()));
            for (grower, slices) in growers.iter_mut().zip(&arranged.by_slot) {
                grower.add(self.sections.len(), slices, &mut most_kept);
            }
            self.sections.push(section);
        }
        let trees = growers.into_iter().map(|grower| grower.finish(&mut most_kept)).enumerate();
        let mut trees: Vec<_> = trees.filter(|(_, tree)| tree.slices > 0).collect();
        trees.sort_by_key(|(slot, _)| slot % 2);
        Ok(trees)
    }

    /// Puts the slices of a section into their rows, with times from the start of the timeline.
    pub fn arrange(
        &self,
        spool: &Spool,
        starts: &RangeInclusive<i64>,
        rows: &mut Rows,
        Arranged { all, by_slot }: &mut Arranged,
    ) -> io::Result<()> {
        spool.read(&self.slices, starts, all)?;
        by_slot.iter_mut().for_each(Vec::clear);
        for slice in all {
            let span =
                if self.is_sensor { slice.span.intersection(self.extent) } else { slice.span };
            if self.is_sensor && span.duration() == 0 {
                continue;
            }
            let spill = rows.place(span, false);
            let slot = if spill == 0 { 2 * rows.depth() } else { 2 * spill - 1 } as usize;
            if slot >= by_slot.len() {
                by_slot.resize_with(slot + 1, Vec::new);
            }
            let span =
                Span { start: span.start - self.extent.start, end: span.end - self.extent.start };
            by_slot[slot].push(Occurrence { span, ..*slice });
        }
        Ok(())
    }
}

fn group(key: GroupKey, catalog: &Catalog, names: &Naming) -> Group {
    let (name, host, gpu) = match key {
        GroupKey::Process(id) => (names.process(id), catalog[id].host.clone(), None),
        GroupKey::Gpu(id) => {
            (names.gpu(id), catalog[id].gpu.host.clone(), Some(catalog[id].key.clone()))
        }
        GroupKey::Tracks => ("Analysis".to_owned(), None, None),
        GroupKey::Findings => Default::default(),
    };
    let process = match key {
        GroupKey::Process(id) => Some(catalog[id].key.clone()),
        _ => None,
    };
    Group { name, host, gpu, process, lanes: Vec::new() }
}
