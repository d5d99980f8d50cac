//! From events to an [`Index`], in memory that does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};
use std::{env, io};

use rustc_hash::FxHashMap;
use wavetap_profile::{Batch, Catalog, ProcessId, Sink, Span};

use super::tree::{Grower, Node};
use super::{Directory, Group, Index, Label, Lane, Layout, Row, Side, Use, pages};
use crate::lanes::{GroupKey, LaneKey, Naming, Place, users};
use crate::rows::Rows;
use crate::spool::Occurrence;
use crate::subject::Subject;
use crate::{Description, Events};

/// The largest integer up to which a JavaScript number holds them all: 104 days.
const EXACT_NS: u64 = 1 << 53;

/// The sink that indexes a timeline.
#[derive(Default)]
pub struct Indexer(Events);

impl Sink for Indexer {
    fn accept(&mut self, catalog: &Catalog, batch: Batch) -> io::Result<()> {
        self.0.accept(catalog, batch)
    }
}

/// A lane that is being written.
struct OpenLane {
    packing: Rows,
    /// By the number of the overlap, then by depth.
    rows: BTreeMap<(u32, u32), OpenRow>,
    peak: Option<u64>,
}

#[derive(Default)]
struct OpenRow {
    tree: Grower,
    uses: FxHashMap<u32, Use>,
}

impl Indexer {
    /// Writes the index to a nameless temporary file.
    pub fn finish(self, catalog: &Catalog) -> io::Result<Index> {
        let (mut events, mut catalog) = (self.0, catalog.clone());
        let earlier_findings = catalog.findings.len();
        let extent = events.close(&mut catalog, u64::MAX)?;
        let labels = events.subjects.iter().map(|it| it.describe(&catalog).into()).collect();
        let own_findings = catalog.findings.drain(earlier_findings..);
        let mut caveats: Vec<_> = own_findings.map(|finding| finding.message).collect();
        caveats.extend((extent.duration() > EXACT_NS).then(|| {
            "The timeline is longer than 104 days, so its later times are rounded. Its inputs \
             probably have different clocks: open them one at a time."
                .to_owned()
        }));
        let origin = catalog.recorded().map_or(extent.start, |recorded| recorded.start);
        let layout = Layout {
            length_ns: extent.duration(),
            origin_ns: origin.abs_diff(extent.start),
            slices: 0,
            groups: Vec::new(),
            caveats,
        };
        let mut directory = Directory { layout, labels, rows: Vec::new() };
        let write = || {
            let mut out = pages::Writer::new(tempfile::tempfile()?);
            let lanes = write_slices(events, extent, &mut out)?;
            directory.add_lanes(lanes, &catalog, &mut out)?;
            out.finish()
        };
        let pages = write().map_err(|error| {
            io::Error::other(format!(
                "cannot index the timeline in {} ({error}). Set TMPDIR to a folder with room",
                env::temp_dir().display()
            ))
        })?;
        Ok(Index { directory, pages })
    }
}

/// A slice's label is its subject's number.
fn write_slices(
    events: Events,
    extent: Span,
    out: &mut pages::Writer,
) -> io::Result<Vec<(Place, OpenLane)>> {
    // The viewer lists the findings by themselves.
    let places = events.subjects.iter().map(Subject::place);
    let places: BTreeSet<_> = places.filter(|place| place.group != GroupKey::Findings).collect();
    let open = |place: Place| {
        let packing = Rows::new(matches!(place.lane, LaneKey::Thread(_)));
        (place, OpenLane { packing, rows: BTreeMap::new(), peak: None })
    };
    let mut lanes: Vec<_> = places.into_iter().map(open).collect();
    let lane_of: Vec<_> = (events.subjects.iter())
        .map(|subject| lanes.binary_search_by_key(&subject.place(), |(place, _)| *place).ok())
        .collect();
    events.spool.drain(|Occurrence { span, subject: label, correlation, .. }| {
        let Some(lane) = lane_of[label as usize] else { return Ok(()) };
        let (place, lane) = &mut lanes[lane];
        let span = if place.is_track() { span.intersection(extent) } else { span };
        if place.is_track() && span.duration() == 0 {
            return Ok(());
        }
        if let Subject::Level(level) = &events.subjects[label as usize] {
            lane.peak = lane.peak.max(Some(level.value));
        }
        let spill = lane.packing.place(span, false);
        let depth = if spill == 0 { lane.packing.depth() } else { 0 };
        let row = lane.rows.entry((spill, depth)).or_default();
        let start = span.start.abs_diff(extent.start);
        let ordinal =
            row.tree.push(Node::slice(start, span.duration(), label, correlation), out)?;
        let unused = Use { label, count: 0, first: ordinal, last: ordinal };
        let used = row.uses.entry(label).or_insert(unused);
        (used.count, used.last) = (used.count + 1, ordinal);
        Ok(())
    })?;
    Ok(lanes)
}

impl Directory {
    fn add_lanes(
        &mut self,
        lanes: Vec<(Place, OpenLane)>,
        catalog: &Catalog,
        out: &mut pages::Writer,
    ) -> io::Result<()> {
        let (users, names) = (users(&lanes.iter().map(|it| it.0).collect()), Naming::new(catalog));
        let numbers: FxHashMap<ProcessId, _> =
            catalog.processes().map(|it| it.0).zip(0..).collect();
        let mut last_group = None;
        for (place, lane) in lanes.into_iter().filter(|(_, lane)| !lane.rows.is_empty()) {
            let groups = &mut self.layout.groups;
            if last_group.replace(place.group) != Some(place.group) {
                groups.push(group(place.group, catalog, &names));
            }
            let side = match (place.group, place.lane) {
                (GroupKey::Process(process), _) => Some(Side::Call(numbers[&process])),
                (_, LaneKey::Stream(process, _) | LaneKey::Queue(process, _)) => {
                    Some(Side::Work(numbers[&process]))
                }
                _ => None,
            };
            let (group, first_row) = (groups.len() - 1, self.rows.len());
            for row in lane.rows.into_values() {
                let tree = row.tree.finish(out)?;
                self.layout.slices += tree.slices;
                self.rows.push(Row { tree, group, side, uses: row.uses.into_values().collect() });
            }
            groups[group].lanes.push(Lane {
                name: names.lane(place.lane, users[&place.group].len() > 1),
                rows: (first_row..self.rows.len()).collect(),
                peak: lane.peak,
            });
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
        GroupKey::Findings => Default::default(),
    };
    Group { name, host, gpu, lanes: Vec::new() }
}

impl From<Description> for Label {
    fn from(Description { category, name, args }: Description) -> Self {
        let args = args.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Self { category: category.to_owned(), name, args }
    }
}
