//! Idle time by cause and by source line, summed over processes and GPUs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wavetap_profile::{Catalog, Frame, FrameKind, NameId};

use super::{Blame, IdleCause, IdleKind, IdleTime, Source};
use crate::activity::share;

#[derive(Default)]
pub struct Causes(BTreeMap<Key, Sum>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    kind: IdleKind,
    /// The user's frames, from the innermost.
    source: Vec<Frame>,
    is_before: bool,
    call: Option<NameId>,
    range: Option<NameId>,
}

#[derive(Default)]
struct Sum {
    time: u64,
    callees: BTreeMap<NameId, u64>,
}

impl Causes {
    pub fn add(&mut self, idle: &IdleTime, catalog: &Catalog) {
        idle.each_part(catalog, |Blame { process, kind, stack, is_before, call, range }, time| {
            let mut source = catalog.stacks.source(process, stack);
            let is_sampled = matches!(kind, IdleKind::HostCode | IdleKind::Blocked) && !is_before;
            let below =
                catalog.stacks.frames(process, stack).take_while(|it| source.first() != Some(it));
            let callee = below.filter(|_| is_sampled).filter_map(|frame| frame.function).last();
            // Inlined and non-inlined calls of a function count as the same cause.
            source
                .iter_mut()
                .filter(|it| it.kind == FrameKind::Inlined)
                .for_each(|it| it.kind = FrameKind::Native);
            let is_before = is_before && !source.is_empty();
            let sum = self.0.entry(Key { kind, source, is_before, call, range }).or_default();
            for sum in callee
                .map(|it| sum.callees.entry(it).or_default())
                .into_iter()
                .chain([&mut sum.time])
            {
                *sum = sum.saturating_add(time);
            }
        });
    }

    /// The causes, longest first. Their shares are relative to `total_ns`.
    pub fn list(&self, total_ns: u64, catalog: &Catalog) -> Vec<IdleCause> {
        let mut all: Vec<_> =
            self.0.iter().map(|(key, sum)| key.describe(sum, total_ns, catalog)).collect();
        all.sort_by(|a, b| {
            let [a, b] = [a, b].map(|it| {
                (Reverse(it.idle_ns), it.kind, &it.source, &it.callers, &it.call, &it.range)
            });
            a.cmp(&b)
        });
        all
    }

    /// The host-side cause that exceeds its mean in `others` by the most, with that excess as its
    /// time. Waits for other ranks are excluded.
    pub fn greatest_excess(&self, others: &[Self], catalog: &Catalog) -> Option<IdleCause> {
        let excess = |(key, sum): (&Key, &Sum)| {
            let elsewhere = others.iter().filter_map(|other| other.0.get(key)).map(|it| it.time);
            sum.time
                .saturating_sub(elsewhere.fold(0, u64::saturating_add) / others.len().max(1) as u64)
        };
        let is_of_host =
            |key: &Key| !matches!(key.kind, IdleKind::Mpi | IdleKind::Queued | IdleKind::Unknown);
        let (key, sum) =
            self.0.iter().filter(|(key, _)| is_of_host(key)).max_by_key(|it| excess(*it))?;
        Some(IdleCause { idle_ns: excess((key, sum)), ..key.describe(sum, 0, catalog) })
    }
}

impl Key {
    fn describe(&self, sum: &Sum, total_ns: u64, catalog: &Catalog) -> IdleCause {
        let text = |name: NameId| catalog.names[name].to_owned();
        let mut lines = self.source.iter().map(|frame| Source::of(*frame, catalog));
        let callee = sum.callees.iter().find(|(_, time)| **time > sum.time / 2);
        IdleCause {
            kind: self.kind,
            idle_ns: sum.time,
            share: share(Some(sum.time), Some(total_ns)),
            call: self.call.map(text),
            source: lines.next(),
            callers: lines.collect(),
            is_before_source: self.is_before,
            callee: callee.map(|(name, _)| text(*name)),
            range: self.range.map(text),
        }
    }
}
