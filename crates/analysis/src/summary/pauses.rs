//! The time in which processes ran unrecorded, which is neither busy nor idle.

use wavetap_profile::{Catalog, ProcessId, Span};

use super::coverage::merged;

/// Disjoint stretches, in order.
#[derive(Default)]
pub struct Stretches(Vec<Span>);

impl Stretches {
    fn of(spans: impl Iterator<Item = Span>) -> Self {
        let mut spans: Vec<_> = spans.collect();
        spans.sort_unstable();
        Self(merged(spans.into_iter()).collect())
    }

    /// When any of some processes was recorded.
    pub fn recorded(catalog: &Catalog, is_chosen: impl Fn(ProcessId) -> bool) -> Self {
        let chosen = catalog.windows.iter().filter(|window| is_chosen(window.process));
        Self::of(chosen.map(|window| catalog.aligned(window)))
    }

    /// When any of some processes was paused.
    pub fn paused(catalog: &Catalog, is_chosen: impl Fn(ProcessId) -> bool) -> Self {
        let chosen = catalog.pauses.iter().filter(|pause| is_chosen(pause.process));
        Self::of(chosen.map(|pause| catalog.paused(pause)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.0.iter().copied()
    }

    /// How much of `span` they cover.
    pub fn overlap(&self, span: Span) -> u64 {
        let later = &self.0[self.0.partition_point(|it| it.end <= span.start)..];
        let within = later.iter().take_while(|it| it.start < span.end);
        within.map(|it| it.intersection(span).duration()).sum()
    }

    /// How much of `span` they cover and `known` does not. Work that was launched before a pause
    /// runs on into it.
    pub fn unknown_in(&self, span: Span, known: impl Iterator<Item = Span>) -> u64 {
        match self.overlap(span) {
            0 => 0,
            all => all.saturating_sub(known.map(|it| self.overlap(it.intersection(span))).sum()),
        }
    }
}
