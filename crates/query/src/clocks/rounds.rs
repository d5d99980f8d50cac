//! Matches each collective across its ranks, without needing a common clock.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wavetap_profile::units::counted;
use wavetap_profile::{
    Batch, Catalog, Collective, Columns, Event, Finding, Fold, GpuId, Message, NameId, Operation,
    ProcessId, Severity, Sink, Span,
};

/// A process, and the GPU with which it takes part.
pub type Member = (ProcessId, Option<GpuId>);

/// All communication of a job.
#[derive(Default)]
pub struct Rounds {
    /// The collectives of each process and GPU.
    members: IndexMap<Member, Vec<Round>, FxBuildHasher>,
    /// The operations of MPI.
    pub messages: super::Messages,
}

/// One member's part in a collective, or in a group of collectives that one kernel carries out. The
/// fields mean the same as in [`Collective`].
#[derive(Clone, Copy)]
pub struct Round {
    pub span: Option<Span>,
    pub operation: Operation,
    pub bytes: Option<u64>,
    pub communicator: Option<NameId>,
    pub size: Option<u32>,
    pub sequence: Option<u64>,
    /// Each launch of a graph repeats the sequence numbers of the calls that were captured.
    pub replay: Option<u64>,
}

/// Rounds, grouped into collectives.
pub struct Matched {
    /// Every member that has rounds.
    pub members: Vec<Member>,
    /// The parts of each collective are adjacent.
    parts: Vec<Part>,
    /// The number of rounds that could not be matched with the rest of their collective.
    unmatched: u64,
}

/// A round, with the key of its collective.
pub struct Part {
    key: Key,
    /// An index into [`Matched::members`].
    pub member: usize,
    pub round: Round,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// The communicator, the sequence number and the graph replay.
    Numbered(NameId, u64, Option<u64>),
    /// For a collective without a sequence number: its series, and its position in that series.
    Ordered(Series, u32),
    Alone,
}

type Series = (Option<NameId>, Operation, Option<u32>);

impl Sink for Rounds {
    fn columns(&self) -> Columns {
        Columns::NONE.and_all::<Collective>().and_all::<Message>()
    }

    fn accept(&mut self, _: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        if let Batch::Messages(rows) = batch {
            self.messages.0.extend(rows);
        }
        let Batch::Collectives(rows) = batch else { return Ok(()) };
        for row in rows {
            let Collective { operation, bytes, communicator, size, sequence, replay, .. } = *row;
            let round =
                Round { span: row.span(), operation, bytes, communicator, size, sequence, replay };
            self.members.entry((row.process, row.gpu)).or_default().push(round);
        }
        Ok(())
    }
}

impl Fold for Rounds {
    fn fork(&self) -> Self {
        Self::default()
    }

    fn merge(&mut self, later: Self) -> io::Result<()> {
        later
            .members
            .into_iter()
            .for_each(|(key, rounds)| self.members.entry(key).or_default().extend(rounds));
        self.messages.0.extend(later.messages.0);
        Ok(())
    }
}

impl Rounds {
    /// Matches the rounds on the GPUs that `is_chosen` selects, and the rounds that have no GPU.
    pub fn matched(&self, catalog: &Catalog, is_chosen: impl Fn(GpuId) -> bool) -> Matched {
        let chosen = || self.members.iter().filter(|((_, gpu), _)| gpu.is_none_or(&is_chosen));
        let members: Vec<_> = chosen().map(|(member, _)| *member).collect();
        let mut parts = Vec::with_capacity(chosen().map(|(_, rounds)| rounds.len()).sum());
        // For each series, the distinct lengths that it has among the members.
        let mut lengths = BTreeMap::<Series, BTreeSet<u32>>::new();
        for (member, mut rounds) in chosen().map(|(_, rounds)| rounds.clone()).enumerate() {
            rounds.sort_by_key(|round| (round.span, round.sequence));
            let mut counts = BTreeMap::<Series, u32>::new();
            for round in rounds.chunk_by(|a, b| a.span.is_some() && a.span == b.span).map(joined) {
                let key = match (round.communicator, round.sequence) {
                    _ if round.operation.is_between_peers() => Key::Alone,
                    (Some(communicator), Some(sequence)) => {
                        Key::Numbered(communicator, sequence, round.replay)
                    }
                    _ if round.span.is_none() => Key::Alone,
                    _ => {
                        let series = (round.communicator, round.operation, round.size);
                        let count = counts.entry(series).or_default();
                        *count += 1;
                        Key::Ordered(series, *count)
                    }
                };
                parts.push(Part { key, member, round });
            }
            counts
                .into_iter()
                .for_each(|(it, count)| _ = lengths.entry(it).or_default().insert(count));
        }
        parts.sort_unstable_by_key(|part| (part.key, part.member, part.round.span));

        let (rivals, mut unmatched) = (Rivals::new(&members, catalog), 0);
        for parts in parts.chunk_by_mut(|a, b| a.key == b.key && a.key != Key::Alone) {
            let is_sure = match parts[0].key {
                Key::Alone => continue,
                Key::Numbered(..) => true,
                Key::Ordered(series, _) => lengths[&series].len() == 1,
            };
            let fits = parts[0].round.size.is_none_or(|size| parts.len() <= size as usize);
            if !(is_sure && fits) || rivals.are_among(parts) {
                unmatched += parts.len() as u64;
                parts.iter_mut().for_each(|part| part.key = Key::Alone);
            }
        }
        Matched { members, parts, unmatched }
    }
}

/// Merges the calls that share one kernel into one round.
fn joined(calls: &[Round]) -> Round {
    let [first, _, ..] = *calls else { return calls[0] };
    let those =
        |wanted| calls.iter().filter(move |it| (it.operation == Operation::Receive) == wanted);
    let bytes = |receives| those(receives).try_fold(0, |sum: u64, it| sum.checked_add(it.bytes?));
    let is_of_one = calls.iter().all(|it| it.communicator == first.communicator);
    let mut round = Round {
        operation: calls.iter().fold(first.operation, |all, it| all.with(it.operation)),
        bytes: bytes(false).zip(bytes(true)).map(|(sent, received)| sent.max(received)),
        communicator: first.communicator.filter(|_| is_of_one),
        size: first.size.filter(|_| is_of_one),
        ..first
    };
    if calls.iter().any(|it| it.operation.is_between_peers()) {
        round.sequence = None;
    }
    // PyTorch does an all-to-all with sends and receives if the library has no function for it.
    let reaches_all =
        |size: u32| [false, true].iter().all(|it| those(*it).count() + 1 >= size as usize);
    if round.operation == Operation::SendReceive
        && round.size.is_some_and(|it| it > 2 && reaches_all(it))
    {
        round.operation = Operation::AllToAll;
    }
    round
}

/// Members that cannot be in one collective, because they are the same rank of different runs.
struct Rivals(Vec<Option<Participant>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Participant {
    /// A rank, and the position of the GPU among its process's GPUs.
    Rank(u32, u32),
    Gpu(Option<GpuId>),
}

impl Rivals {
    fn new(members: &[Member], catalog: &Catalog) -> Self {
        let (mut gpus, mut takers) =
            (FxHashMap::<_, u32>::default(), FxHashMap::<_, u32>::default());
        let place = |(process, gpu): &Member| {
            let count = gpus.entry(*process).or_default();
            *count += 1;
            let place = catalog[*process]
                .rank
                .map_or(Participant::Gpu(*gpu), |it| Participant::Rank(it, *count));
            *takers.entry(place).or_default() += 1;
            place
        };
        let places: Vec<_> = members.iter().map(place).collect();
        Self(places.into_iter().map(|place| (takers[&place] > 1).then_some(place)).collect())
    }

    fn are_among(&self, parts: &[Part]) -> bool {
        // Processes without ranks may share a GPU, if their communicator says so.
        let counts = |place: &Participant| {
            matches!(place, Participant::Rank(..)) || parts[0].round.communicator.is_none()
        };
        let mut seen = BTreeSet::new();
        parts
            .iter()
            .filter_map(|part| self.0[part.member])
            .filter(counts)
            .any(|it| !seen.insert(it))
            || parts.windows(2).any(|pair| pair[0].member == pair[1].member)
    }
}

impl Matched {
    /// The parts of each collective.
    pub fn collectives(&self) -> impl Iterator<Item = &[Part]> {
        self.parts.chunk_by(|a, b| a.key == b.key && a.key != Key::Alone)
    }

    /// A finding if some rounds could not be matched.
    pub fn finding(&self) -> Option<Finding> {
        let message = format!(
            "{} could not be matched across ranks, so wait and transfer time cannot be separated. \
             Either there are no sequence numbers and the ranks' counts differ, or the profile \
             has one rank twice.",
            counted(self.unmatched, "part of a collective", "parts of collectives")
        );
        (self.unmatched > 0).then(|| Finding::new(Severity::Info, "collectives_unmatched", message))
    }
}

impl Part {
    /// Whether the part was matched only by its position in a series.
    pub fn is_by_order(&self) -> bool {
        matches!(self.key, Key::Ordered(..))
    }
}

impl Round {
    /// Whether the collective is likely to end on all ranks at about the same time. Most RCCL
    /// kernels whose operation is unknown do.
    pub fn ends_together(&self) -> bool {
        self.operation.waits_for_all() || self.operation == Operation::Unknown
    }
}
