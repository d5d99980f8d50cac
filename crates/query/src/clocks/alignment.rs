//! Aligns the clocks of a job to one timeline, using its collectives.
//!
//! In a collective that waits for all ranks, no rank ends before every other has begun. That bounds
//! the offset between two clocks from both sides. Within those bounds, the ranks are assumed to
//! have ended at the same moment, which is nearly true.
//!
//! Two MPI messages in opposite directions bound the offset too, since neither can arrive before it
//! is sent.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use wavetap_profile::{Catalog, Clock, Message, Operation, ProcessId, Span};

use super::{Rounds, median};

/// The clocks to read a profile with.
#[derive(Clone, Debug, Default)]
pub struct Alignment {
    /// All the profile's clocks. Empty if no collective connects two clocks.
    pub clocks: Vec<Clock>,
    /// Whether the new clocks change any timestamp.
    pub moves_times: bool,
}

/// Collectives that are matched only by their order are not trusted until there are this many.
const FEWEST_BY_ORDER: usize = 3;
/// The ranks of one collective can end this far apart even if their clocks agree.
const USUAL_SKEW_NS: u64 = 100_000;
/// Twice the drift that NTP corrects. A steeper slope means that the clock jumped.
const MOST_DRIFT_PPB: u64 = 1_000_000;

/// A clock, and for each collective the interval in which all of the clock's ranks were inside it:
/// from the last start to the first end.
struct Party {
    process: ProcessId,
    meetings: Vec<(usize, Span)>,
}

/// A collective on the common timeline, as timed by the first aligned clock that saw it.
#[derive(Clone, Copy)]
struct Anchor {
    span: Span,
    error_ns: u64,
    process: ProcessId,
}

/// The timestamps in `rounds` must already be mapped by the clocks of `catalog`.
pub fn align(rounds: &Rounds, catalog: &Catalog) -> Alignment {
    let (mut parties, by_order) = parties(rounds, catalog);
    if parties.len() < 2 {
        return Alignment::default();
    }
    parties.sort_by_key(|party| (catalog[party.process].rank, party.process));
    let mut clocks: IndexMap<_, _> =
        catalog.clocks().iter().map(|it| (&*it.key, it.clone())).collect();
    let (mut anchors, mut moves_times) = (vec![None::<Anchor>; by_order.len()], false);
    let mut is_first = true;
    // Each pass aligns the clocks that share collectives with those already aligned.
    loop {
        let waiting = parties.len();
        parties.retain(|Party { process, meetings }| {
            let met = || meetings.iter().filter_map(|(place, own)| Some((*own, anchors[*place]?)));
            let is_enough = met().count() >= FEWEST_BY_ORDER
                || meetings.iter().any(|(place, _)| anchors[*place].is_some() && !by_order[*place]);
            if !is_first && !is_enough {
                return true;
            }
            let own = &catalog[*process];
            let shares_host =
                own.host.is_some() && met().all(|(_, it)| catalog[it.process].host == own.host);
            let samples: Vec<_> =
                met().map(|(own, anchor)| Sample::new(own, anchor.span)).collect();
            let checked = if is_first { meetings.len() } else { samples.len() };
            let fit =
                if is_first { Some(Line::default()) } else { Line::fit(samples, shares_host) };
            is_first = false;

            let key = own.clock_key();
            let new = || Clock { key: key.to_owned(), host: own.host.clone(), ..Clock::default() };
            let clock = clocks.entry(key).or_insert_with(new);
            (clock.collectives, clock.error_ns) = (Some(checked as u64), None);
            let Some(line) = fit else { return false };
            let error_ns =
                line.error_ns.saturating_add(met().map(|it| it.1.error_ns).max().unwrap_or(0));
            line.correct(clock);
            clock.error_ns = Some(error_ns);
            moves_times |= (line.offset_ns, line.drift_ppb) != (0, 0);
            for (place, Span { start, end }) in meetings {
                let [start, end] = [start, end].map(|time| time.saturating_add(line.at(*time)));
                anchors[*place].get_or_insert(Anchor {
                    span: Span { start, end },
                    error_ns,
                    process: *process,
                });
            }
            false
        });
        if parties.len() == waiting {
            return Alignment { clocks: clocks.into_values().collect(), moves_times };
        }
    }
}

/// Returns the clocks that share a collective with another clock and, for each such collective,
/// whether it was matched only by its order.
fn parties(rounds: &Rounds, catalog: &Catalog) -> (Vec<Party>, Vec<bool>) {
    let (mut parties, mut by_order) = (IndexMap::new(), Vec::new());
    let mut meet = |members: &[(ProcessId, Span)], is_by_order| {
        let clock = |(process, _): &(ProcessId, Span)| catalog[*process].clock_key();
        if members.iter().all(|member| clock(member) == clock(&members[0])) {
            return;
        }
        for member @ &(process, span) in members {
            let party =
                parties.entry(clock(member)).or_insert(Party { process, meetings: Vec::new() });
            party.process = std::cmp::min_by_key(party.process, process, |it| catalog[*it].rank);
            match party.meetings.last_mut().filter(|(place, _)| *place == by_order.len()) {
                Some((_, common)) => *common = common.intersection(span),
                None => party.meetings.push((by_order.len(), span)),
            }
        }
        by_order.push(is_by_order);
    };
    let matched = rounds.matched(catalog, |_| true);
    for parts in matched.collectives().filter(|parts| parts[0].round.ends_together()) {
        let timed =
            parts.iter().filter_map(|it| Some((matched.members[it.member].0, it.round.span?)));
        meet(&Vec::from_iter(timed), parts[0].is_by_order());
    }
    // For each sender and receiver, when each message was sent and when it had arrived.
    let mut routes = BTreeMap::<_, Vec<_>>::new();
    for parts in rounds.messages.matched().operations() {
        match parts {
            [send, receive] if send.operation == Operation::Send => {
                routes
                    .entry((send.process, receive.process))
                    .or_default()
                    .push((send.called_ns, receive.end_ns));
            }
            _ if parts[0].operation.waits_for_all() => {
                let member =
                    |it: &&Message| (it.process, Span { start: it.called_ns, end: it.end_ns });
                // Without a size, its communicator is only a guess.
                meet(&Vec::from_iter(parts.iter().map(member)), parts[0].size.is_none());
            }
            _ => {}
        }
    }
    routes.values_mut().for_each(|messages| messages.sort_unstable());
    for (&(one, other), there) in routes.iter().filter(|((one, other), _)| one < other) {
        for (there, back) in there.iter().zip(routes.get(&(other, one)).into_iter().flatten()) {
            let [own, others] =
                [(there.0, back.1), (back.0, there.1)].map(|(start, end)| Span { start, end });
            meet(&[(one, own), (other, others)], false);
        }
    }
    (parties.into_values().collect(), by_order)
}

/// The bounds and the best estimate that one collective gives for a clock's offset.
#[derive(Clone, Copy)]
struct Sample {
    time: i64,
    least: i64,
    likely: i64,
    most: i64,
}

impl Sample {
    fn new(own: Span, anchor: Span) -> Self {
        Self {
            time: own.end,
            least: anchor.start.saturating_sub(own.end),
            likely: anchor.end.saturating_sub(own.end),
            most: anchor.end.saturating_sub(own.start),
        }
    }
}

/// A linear clock correction: `offset_ns` at `time`, with a slope of `drift_ppb`.
#[derive(Clone, Copy, Default)]
struct Line {
    time: i64,
    offset_ns: i64,
    drift_ppb: i64,
    error_ns: u64,
}

impl Line {
    /// The simplest line that the samples allow.
    fn fit(mut samples: Vec<Sample>, shares_host: bool) -> Option<Self> {
        samples.sort_by_key(|sample| sample.time);
        let level = Self::through(&samples)?;
        let scatter = median(samples.iter().map(|it| it.likely.abs_diff(level.offset_ns)))?;
        let is_noise =
            level.offset_ns.unsigned_abs() <= scatter.saturating_mul(3).max(USUAL_SKEW_NS);
        let unmoved = (shares_host || is_noise).then(Self::default);
        let third = samples.len() / 3;
        let ends = [&samples[..third], &samples[samples.len() - third..]];
        let sloped =
            Self::through(ends[0]).zip(Self::through(ends[1])).and_then(|(early, late)| {
                let rise =
                    (i128::from(late.offset_ns) - i128::from(early.offset_ns)) * 1_000_000_000;
                let drift_ppb = rise
                    .checked_div(i128::from(late.time) - i128::from(early.time))?
                    .try_into()
                    .ok()?;
                Some(Self { drift_ppb, ..early })
                    .filter(|it| third > 1 && it.drift_ppb.unsigned_abs() <= MOST_DRIFT_PPB)
            });
        let strict = || {
            (unmoved.and_then(|line| line.within(&samples)).filter(|line| line.offset_ns == 0))
                .or_else(|| level.within(&samples))
                .or_else(|| {
                    // The error of a sloped line is the larger of the errors at its two ends.
                    let line = sloped?.within(&samples)?;
                    Some(Self {
                        error_ns: line
                            .within(ends[0])?
                            .error_ns
                            .max(line.within(ends[1])?.error_ns),
                        ..line
                    })
                })
        };
        strict().or_else(|| {
            [unmoved, Some(level), sloped]
                .into_iter()
                .flatten()
                .find_map(|it| it.despite_few(&samples))
        })
    }

    fn through(samples: &[Sample]) -> Option<Self> {
        let (time, offset_ns) =
            (samples.get(samples.len() / 2)?.time, median(samples.iter().map(|it| it.likely))?);
        Some(Self { time, offset_ns, ..Self::default() })
    }

    fn at(self, time: i64) -> i64 {
        let drift =
            (i128::from(time) - i128::from(self.time)) * i128::from(self.drift_ppb) / 1_000_000_000;
        self.offset_ns.saturating_add(drift as i64)
    }

    /// The smallest and largest shift of the line that a sample allows.
    fn room(self, sample: &Sample) -> (i64, i64) {
        let own = self.at(sample.time);
        (sample.least.saturating_sub(own), sample.most.saturating_sub(own))
    }

    /// The nearest parallel line that every sample allows.
    fn within(self, samples: &[Sample]) -> Option<Self> {
        let rooms = samples.iter().map(|sample| self.room(sample));
        let (least, most) =
            rooms.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1))).filter(|it| it.0 <= it.1)?;
        let step = 0.clamp(least, most);
        let error_ns = step.abs_diff(least).max(step.abs_diff(most));
        Some(Self { offset_ns: self.offset_ns.saturating_add(step), error_ns, ..self })
    }

    /// Accepts the line if four in five samples allow it, and widens its error to cover the rest. A
    /// kernel whose operation is unknown may be a broadcast, whose root need not wait.
    fn despite_few(self, samples: &[Sample]) -> Option<Self> {
        let miss = |sample: &Sample| {
            let (least, most) = self.room(sample);
            least.max(most.saturating_neg()).max(0).unsigned_abs()
        };
        let allowing: Vec<_> = samples.iter().copied().filter(|sample| miss(sample) == 0).collect();
        let line = self.within(&allowing).filter(|_| allowing.len() * 5 >= samples.len() * 4)?;
        Some(Self { error_ns: samples.iter().map(miss).fold(line.error_ns, u64::max), ..line })
    }

    /// Adds to the clock's correction, since the line was fitted to times that `clock` had already
    /// mapped.
    fn correct(self, clock: &mut Clock) {
        clock.offset_ns = clock.offset_ns.saturating_add(self.at(clock.offset_ns));
        clock.drift_ppb = clock.drift_ppb.saturating_add(self.drift_ppb);
        clock.correction_ns = Some(clock.correction_ns.unwrap_or(0).saturating_add(self.offset_ns));
    }
}
