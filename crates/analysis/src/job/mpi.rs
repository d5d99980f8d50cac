//! Splits MPI operations into waiting time and transfer time.
//!
//! A call waits until the last rank that it needs has begun its own part. The rest of the call is
//! transfer time.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetap_profile::units::counted;
use wavetap_profile::{Catalog, Finding, Message, Operation, ProcessId, Severity, Span, Stretches};
use wavetap_query::clocks::Messages;

use super::collectives::{are_comparable, by_operation, rate};
use super::{CollectiveSummary, Cost, Library, OperationSummary};
use crate::activity::Host;
use crate::host::Purpose;

/// A call site that communicates at least this often belongs to the steady state.
const REPEATS: u64 = 3;

#[derive(Default)]
pub struct Mpi {
    pub ranks: FxHashMap<ProcessId, Rank>,
    pub operations: Vec<OperationSummary>,
    pub collectives: Vec<CollectiveSummary>,
    unmatched: u64,
}

/// A process that has called MPI.
pub struct Rank {
    /// The intervals that the rank spent in calls that communicate.
    pub calls: Stretches,
    /// The steady state: from when the last rank reached the repeated calls, to the end of those
    /// calls.
    pub steady: Option<Span>,
    /// `None` if none of its operations was found in another rank.
    pub waits: Option<Waits>,
}

#[derive(Clone, Copy, Default)]
pub struct Waits {
    pub own_ns: u64,
    /// In the steady state only: how long this rank waited, and how long others waited for it.
    pub own_steady_ns: u64,
    pub caused_ns: u64,
}

/// Identifies a call that completed operations: its process, thread, start and end.
type CallKey = (ProcessId, u32, i64, i64);

fn call_of(part: &Message) -> CallKey {
    (part.process, part.thread, part.start_ns, part.end_ns)
}

impl Mpi {
    pub fn new(messages: &Messages, host: &Host<'_>) -> Self {
        let (catalog, matched) = (host.catalog, messages.matched());
        let ranks = catalog.processes().filter_map(|(id, _)| Some((id, Rank::new(id, host)?)));
        let mut mpi = Self { ranks: ranks.collect(), ..Self::default() };
        let repeating = mpi.ranks.values().filter_map(|rank| rank.steady);
        let steady =
            repeating.reduce(|a, b| Span { start: a.start.max(b.start), end: a.end.max(b.end) });
        mpi.ranks.values_mut().for_each(|rank| rank.steady = steady);
        // For each call, the operation that it waited for longest, with the time at which that
        // could proceed and the process that enabled it.
        let mut calls = FxHashMap::<CallKey, (Option<(i64, ProcessId)>, &Message)>::default();
        for parts in matched.operations() {
            mpi.unmatched += u64::from(parts.len() == 1 && parts[0].size != Some(1));
            for (part, ready) in parts.iter().zip(readiness(parts, catalog)) {
                let last = calls.entry(call_of(part)).or_insert((ready, *part));
                *last = if ready > last.0 { (ready, *part) } else { *last };
            }
        }
        let wait_in = |(_, _, start, end): CallKey, ready: i64| {
            Span { start, end: ready.min(end) }.duration()
        };
        for (&call @ (process, _, start, _), (ready, _)) in &calls {
            let (Some((ready, last)), Some(rank)) = (*ready, mpi.ranks.get_mut(&process)) else {
                continue;
            };
            let (wait, waits) = (wait_in(call, ready), rank.waits.get_or_insert_default());
            let waited = Span { start, end: start.saturating_add_unsigned(wait) };
            let steady = steady.map_or(wait, |steady| steady.intersection(waited).duration());
            waits.own_ns = waits.own_ns.saturating_add(wait);
            waits.own_steady_ns = waits.own_steady_ns.saturating_add(steady);
            if let Some(last) = mpi.ranks.get_mut(&last).map(|it| it.waits.get_or_insert_default())
            {
                last.caused_ns = last.caused_ns.saturating_add(steady);
            }
        }

        let mut names = BTreeMap::<_, Arc<str>>::new();
        let mut summary = |parts: &[&Message]| {
            // A call that completes several operations is charged to the one it waited for longest.
            let times = parts.iter().map(|part| match calls[&call_of(part)] {
                (ready, last) if std::ptr::eq(last, *part) => {
                    let whole = Span { start: part.start_ns, end: part.end_ns }.duration();
                    (whole, ready.map(|(ready, _)| wait_in(call_of(part), ready)))
                }
                (ready, _) => (0, ready.map(|_| 0)),
            });
            let (total_ns, wait_ns) = times.max().unwrap_or_default();
            let (first, last) = (parts[0], parts.iter().max_by_key(|part| part.called_ns));
            let is_message = first.operation.is_between_peers();
            let operation = if is_message { Operation::SendReceive } else { first.operation };
            let mut cost = Cost {
                bytes: parts.iter().filter_map(|part| part.bytes).max(),
                total_ns: Some(total_ns),
                transfer_ns: wait_ns.map(|wait| total_ns - wait),
                wait_ns,
                bus_bytes_per_second: None,
            };
            let size = if is_message { Some(2) } else { first.size };
            // Data may have moved between the two calls of a non-blocking operation.
            let is_blocking = parts.iter().all(|part| part.called_ns >= part.start_ns);
            cost.bus_bytes_per_second =
                rate([cost], operation.bus_factor(size)).filter(|_| is_blocking);
            let start = parts.iter().map(|part| part.called_ns).min();
            let name = |id| names.entry(id).or_insert_with(|| catalog.names[id].into()).clone();
            CollectiveSummary {
                library: Library::Mpi,
                operation,
                communicator: first.communicator.map(name),
                sequence: first.sequence,
                size,
                found: parts.len() as u32,
                offset_ns: start.map(|end| Span { start: host.origin, end }.duration()),
                last_rank: last.filter(|_| wait_ns.is_some()).and_then(|part| part.rank),
                last_gpu: None,
                cost,
            }
        };
        mpi.collectives = matched.operations().map(&mut summary).collect();
        mpi.operations = by_operation(&mpi.collectives);
        mpi.collectives.retain(|it| it.operation != Operation::SendReceive);
        mpi
    }

    /// A finding if some operations were found in only one rank.
    pub fn finding(&self, catalog: &Catalog) -> Option<Finding> {
        let message = format!(
            "{} of MPI had no counterpart in another rank, so wait and transfer time cannot be \
             separated. The other rank is missing from the profile, is in it twice, or received \
             with a wildcard that the file does not resolve.",
            counted(self.unmatched, "operation", "operations")
        );
        // Each rank starts and stops its own captures, so pauses leave operations unmatched.
        let is_expected = !catalog.pauses.is_empty();
        (self.unmatched > 0 && !is_expected)
            .then(|| Finding::new(Severity::Info, "messages_unmatched", message))
    }
}

/// For each part, the start time and process of the last part that it waited for. `None` if that is
/// unknown.
pub fn readiness(parts: &[&Message], catalog: &Catalog) -> Vec<Option<(i64, ProcessId)>> {
    // If the communicator is unknown, require that all ranks were in the call at the same time.
    let overlap =
        || parts.iter().map(|it| it.called_ns).max() <= parts.iter().map(|it| it.end_ns).min();
    let is_whole = parts[0].operation.is_between_peers()
        || parts[0].size.map_or_else(overlap, |it| it as usize == parts.len());
    if parts.len() < 2
        || !is_whole
        || !parts.iter().all(|it| are_comparable(it.process, parts[0].process, catalog))
    {
        return vec![None; parts.len()];
    }
    let mut begun: Vec<_> = parts.iter().map(|part| (part.called_ns, part.process)).collect();
    begun.sort_unstable();
    let ready = |part: &&Message| match part.operation {
        operation if operation.waits_for_all() || operation == Operation::Receive => {
            begun.last().copied()
        }
        // A sender or a root need not wait, so ignore ranks that arrived after it returned.
        _ => begun[..begun.partition_point(|(time, _)| *time <= part.end_ns)].last().copied(),
    };
    parts.iter().map(ready).collect()
}

impl Rank {
    /// `None` if the process has not communicated through MPI.
    fn new(id: ProcessId, host: &Host<'_>) -> Option<Self> {
        let process = host.threads.of(id)?;
        process.places.iter().any(|place| place.purpose == Purpose::Communication).then_some(())?;
        let communicates =
            |place: u32| process.places[place as usize].purpose == Purpose::Communication;
        let calls: Vec<_> =
            process.calls().filter(|(.., (place, _))| communicates(*place)).collect();
        let mut counts = vec![0; process.places.len()];
        calls.iter().for_each(|(.., (place, _))| counts[*place as usize] += 1);
        let repeated =
            || calls.iter().filter(|(.., (place, _))| counts[*place as usize] >= REPEATS);
        let ends = repeated().next().zip(repeated().next_back());
        let steady = ends.map(|(first, last)| Span { start: first.1.end, end: last.1.end });
        Some(Self { calls: calls.iter().map(|(_, span, _)| *span).collect(), steady, waits: None })
    }
}
