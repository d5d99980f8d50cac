//! Splits each collective into waiting time and transfer time.
//!
//! A collective's kernel spins until all ranks have arrived. So the shortest kernel belongs to the
//! last rank to arrive, and any time beyond that is waiting. Only durations are compared, so clock
//! offsets do not matter.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetap_profile::{Catalog, NameId, ProcessId, Span};
use wavetap_query::clocks::{Matched, Member, Part, median};

use super::{CollectiveSummary, Cost, Library, OperationSummary};

pub struct Costs {
    pub operations: Vec<OperationSummary>,
    pub collectives: Vec<CollectiveSummary>,
    /// The delays of each member that shares a collective with another member.
    pub delays: FxHashMap<Member, Delays>,
}

#[derive(Clone, Copy, Default)]
pub struct Delays {
    pub wait_ns: u64,
    pub late_ns: u64,
    /// The first collective that waits for all ranks, and how late the member arrived at it.
    pub first: Option<(Span, u64)>,
    /// When the last such collective ended.
    pub last_end: Option<i64>,
    /// The number of such collectives.
    pub count: u64,
}

impl Costs {
    pub fn new(matched: &Matched, catalog: &Catalog, origin: i64) -> Self {
        let (mut delays, mut names) = (FxHashMap::<_, Delays>::default(), FxHashMap::default());
        let mut name = |id: NameId| -> Arc<str> {
            Arc::clone(names.entry(id).or_insert_with(|| catalog.names[id].into()))
        };
        let key = |(_, gpu): &Member| Some(Arc::from(&*catalog[(*gpu)?].key));
        let gpus: Vec<Option<Arc<str>>> = matched.members.iter().map(key).collect();
        let mut summary = |parts: &[Part]| {
            let timed = || spans(parts).map(|(span, member)| (span.duration(), member));
            let (round, last) = (parts[0].round, last_to_come(parts, matched, catalog));
            if let (Some((transfer, _)), Some((usual, _))) = (last, median(timed())) {
                for (span, member) in spans(parts) {
                    let own = delays.entry(matched.members[member]).or_default();
                    own.wait_ns =
                        own.wait_ns.saturating_add(span.duration().saturating_sub(transfer));
                    if round.ends_together() {
                        let late = usual.saturating_sub(span.duration());
                        own.late_ns = own.late_ns.saturating_add(late);
                        own.first = own.first.into_iter().chain([(span, late)]).min();
                        own.count += 1;
                        own.last_end = own.last_end.max(Some(span.end));
                    }
                }
            }
            let (total_ns, transfer_ns) = (timed().max().map(|it| it.0), last.map(|it| it.0));
            let mut cost = Cost {
                bytes: parts.iter().filter_map(|part| part.round.bytes).max(),
                total_ns,
                transfer_ns,
                wait_ns: total_ns.zip(transfer_ns).map(|(total, transfer)| total - transfer),
                bus_bytes_per_second: None,
            };
            let size = round.size.or((parts.len() > 1).then_some(parts.len() as u32));
            cost.bus_bytes_per_second = rate([cost], round.operation.bus_factor(size));
            let start = parts.iter().filter_map(|part| Some(part.round.span?.start)).min();
            CollectiveSummary {
                library: Library::Gpu,
                operation: round.operation,
                communicator: round.communicator.map(&mut name),
                sequence: round.sequence,
                size,
                found: parts.len() as u32,
                offset_ns: start.map(|end| Span { start: origin, end }.duration()),
                last_rank: last.and_then(|(_, member)| catalog[matched.members[member].0].rank),
                last_gpu: last.and_then(|(_, member)| gpus[member].clone()),
                cost,
            }
        };
        let collectives: Vec<_> = matched.collectives().map(&mut summary).collect();
        Self { operations: by_operation(&collectives), collectives, delays }
    }
}

fn spans(parts: &[Part]) -> impl Iterator<Item = (Span, usize)> {
    parts.iter().filter_map(|part| Some((part.round.span?, part.member)))
}

/// The duration of the kernel that waited for no other rank, and the index of its member.
fn last_to_come(parts: &[Part], matched: &Matched, catalog: &Catalog) -> Option<(u64, usize)> {
    spans(parts).nth(1)?;
    // Break ties independently of the order in which the inputs were read.
    let seat = |member: usize| (catalog[matched.members[member].0].rank, matched.members[member]);
    let shortest = spans(parts).min_by_key(|(span, member)| (span.duration(), seat(*member)))?;
    let latest = spans(parts).max_by_key(|(span, member)| (span.start, seat(*member)))?;
    let [one, other] = [shortest, latest].map(|(_, member)| matched.members[member].0);
    // The root of a small broadcast hands its data over, and ends before the others begin.
    let left_early = !parts[0].round.ends_together()
        && are_comparable(one, other, catalog)
        && shortest.0.end <= latest.0.start;
    let (span, member) = if left_early { latest } else { shortest };
    Some((span.duration(), member))
}

/// Whether the times of two processes are on one timeline.
pub fn are_comparable(one: ProcessId, other: ProcessId, catalog: &Catalog) -> bool {
    let is_aligned = |process| catalog.clock_of(process).is_some_and(|it| it.error_ns.is_some());
    catalog[one].clock_key() == catalog[other].clock_key() || is_aligned(one) && is_aligned(other)
}

/// All `collectives` must be from one library.
pub fn by_operation(collectives: &[CollectiveSummary]) -> Vec<OperationSummary> {
    let mut kinds = BTreeMap::<_, Vec<&Cost>>::new();
    collectives
        .iter()
        .for_each(|it| kinds.entry((it.operation, it.size)).or_default().push(&it.cost));
    let summary = |((operation, size), costs): ((wavetap_profile::Operation, _), Vec<&Cost>)| {
        let sum = |figure: fn(&&Cost) -> Option<u64>| {
            costs.iter().filter_map(figure).reduce(u64::saturating_add)
        };
        OperationSummary {
            library: collectives[0].library,
            operation,
            size,
            count: costs.len() as u64,
            matched: costs.iter().filter(|cost| cost.transfer_ns.is_some()).count() as u64,
            cost: Cost {
                bytes: sum(|cost| cost.bytes),
                total_ns: sum(|cost| cost.total_ns),
                transfer_ns: sum(|cost| cost.transfer_ns),
                wait_ns: sum(|cost| cost.wait_ns),
                bus_bytes_per_second: rate(
                    costs.iter().map(|it| **it).filter(|it| it.bus_bytes_per_second.is_some()),
                    operation.bus_factor(size),
                ),
            },
        }
    };
    kinds.into_iter().map(summary).collect()
}

/// The bus bandwidth of the collectives that have both a size and a duration.
pub fn rate(costs: impl IntoIterator<Item = Cost>, factor: Option<f64>) -> Option<u64> {
    let measured = costs.into_iter().filter_map(|it| it.bytes.zip(it.transfer_ns.or(it.total_ns)));
    let (bytes, time) =
        measured.fold((0.0, 0.0), |sum, it| (sum.0 + it.0 as f64, sum.1 + it.1 as f64));
    (time > 0.0).then_some((bytes * factor? * 1e9 / time).round() as u64)
}
