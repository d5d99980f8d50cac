//! Ranks that wait for each other, in collectives and in MPI.

use rustc_hash::FxHashMap;
use wavetap_profile::{Message, Operation, ProcessId};

use super::Point;
use super::builder::Builder;
use crate::explain::Evidence;
use crate::job::readiness;

/// Maps the end of a kernel or call to the points of other ranks that it waited for.
pub type Partners = FxHashMap<Point, Vec<Point>>;

pub fn meetings(builder: &mut Builder<'_, '_>, evidence: &Evidence<'_>) -> Partners {
    let (excerpt, (collectives, messages)) = (builder.excerpt, evidence.communication);
    let parts: FxHashMap<_, _> =
        excerpt.parts.iter().enumerate().map(|(index, it)| (it.process, index)).collect();
    let mut partners = Partners::default();

    for members in collectives.collectives().filter(|members| members.len() > 1) {
        let kernels = members.iter().filter_map(|member| {
            let span = member
                .round
                .span
                .filter(|it| (excerpt.span.start..=excerpt.span.end).contains(&it.start))?;
            let part = *parts.get(&collectives.members[member.member].0)?;
            let work = &excerpt.parts[part].work;
            let first = work.partition_point(|work| work.span.start < span.start);
            let offset = work[first..]
                .iter()
                .take_while(|it| it.span.start == span.start)
                .position(|it| it.span == span)?;
            Some(builder.work(part, first + offset))
        });
        let (starts, ends): (Vec<_>, Vec<_>) = kernels.map(|[start, end]| (start, end)).unzip();
        let Some(met) = (starts.len() > 1).then(|| builder.last_of(0, &starts)).flatten() else {
            continue;
        };
        // The root of a broadcast may finish before the last rank arrives.
        for end in ends.into_iter().filter(|end| builder.time(*end) >= builder.time(met)) {
            partners.entry(end).or_default().push(met);
        }
    }

    let call_at = |builder: &Builder<'_, '_>, process: ProcessId, time: i64| {
        let part = *parts.get(&process)?;
        let index =
            excerpt.parts[part].calls.binary_search_by_key(&time, |call| call.span.start).ok()?;
        Some(builder.call(part, index))
    };
    let is_inside =
        |part: &Message| (excerpt.span.start..=excerpt.span.end).contains(&part.start_ns);
    for members in messages.matched_among(is_inside).operations() {
        let begun =
            members.iter().filter_map(|it| Some(call_at(builder, it.process, it.called_ns)?[0]));
        let (begun, operation) = (Vec::from_iter(begun), members[0].operation);
        let all = operation.waits_for_all().then(|| builder.last_of(0, &begun)).flatten();
        for (member, ready) in members.iter().zip(readiness(members, evidence.catalog)) {
            let awaited = ready.and_then(|(time, process)| match member.operation {
                Operation::Receive => {
                    Some(call_at(builder, members[0].process, members[0].called_ns)?[0])
                }
                _ => all.or_else(|| {
                    Some(call_at(builder, process, time).filter(|_| process != member.process)?[0])
                }),
            });
            if let Some((awaited, [_, end])) =
                awaited.zip(call_at(builder, member.process, member.start_ns))
            {
                partners.entry(end).or_default().push(awaited);
            }
        }
    }
    partners
}
