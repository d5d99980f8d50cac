//! Sets of time intervals, such as the intervals in which processes were recorded.

use crate::{Catalog, ProcessId, Span};

/// Disjoint intervals, sorted by start time.
#[derive(Clone, Debug, Default)]
pub struct Stretches(Vec<Span>);

impl FromIterator<Span> for Stretches {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut spans: Vec<_> = spans.into_iter().filter(|span| span.start <= span.end).collect();
        spans.sort_unstable();
        Self(joined(spans.into_iter()).collect())
    }
}

impl Stretches {
    /// The intervals in which any chosen process was recorded.
    pub fn recorded(catalog: &Catalog, is_chosen: impl Fn(ProcessId) -> bool) -> Self {
        let chosen = catalog.windows.iter().filter(|window| is_chosen(window.process));
        chosen.map(|window| catalog.aligned(window)).collect()
    }

    /// The intervals in which any chosen process ran unrecorded. They are neither busy nor idle.
    pub fn paused(catalog: &Catalog, is_chosen: impl Fn(ProcessId) -> bool) -> Self {
        let chosen = catalog.pauses.iter().filter(|pause| is_chosen(pause.process));
        chosen.map(|pause| catalog.paused(pause)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.0.iter().copied()
    }

    /// The intervals, clipped to `span`.
    fn within(&self, span: Span) -> impl Iterator<Item = Span> {
        let later = &self.0[self.0.partition_point(|it| it.end <= span.start)..];
        later.iter().take_while(move |it| it.start < span.end).map(move |it| it.intersection(span))
    }

    /// How many nanoseconds of `span` the intervals cover.
    pub fn overlap(&self, span: Span) -> u64 {
        self.within(span).map(Span::duration).sum()
    }

    /// The length of the first overlap with `span`, or 0.
    pub fn first_overlap(&self, span: Span) -> u64 {
        self.within(span).map(Span::duration).find(|length| *length > 0).unwrap_or(0)
    }

    /// The parts of the intervals that `other` does not cover.
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Vec::new();
        for Span { mut start, end } in self.spans() {
            for hole in other.within(Span { start, end }).chain([Span { start: end, end }]) {
                rest.extend((start < hole.start).then_some(Span { start, end: hole.start }));
                start = hole.end;
            }
        }
        Self(rest)
    }

    /// How many nanoseconds of `span` the intervals cover and `known` does not. Work that was
    /// launched before a pause keeps running during it.
    pub fn unknown_in(&self, span: Span, known: impl Iterator<Item = Span>) -> u64 {
        match self.overlap(span) {
            0 => 0,
            all => all.saturating_sub(known.map(|it| self.overlap(it.intersection(span))).sum()),
        }
    }
}

/// Merges spans that touch or overlap. They must be sorted by start time.
pub fn joined(spans: impl Iterator<Item = Span>) -> impl Iterator<Item = Span> {
    let mut spans = spans.peekable();
    std::iter::from_fn(move || {
        let mut joined = spans.next()?;
        while let Some(next) = spans.next_if(|next| next.start <= joined.end) {
            joined = joined.hull(next);
        }
        Some(joined)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_stretches_away_leaves_what_lies_between_them() {
        let of = |spans: &[(i64, i64)]| -> Stretches {
            spans.iter().map(|&(start, end)| Span { start, end }).collect()
        };
        let rest = of(&[(20, 30), (0, 6), (5, 10)]).without(&of(&[(-1, 1), (3, 4), (9, 30)]));
        assert_eq!(rest.0, of(&[(1, 3), (4, 9)]).0);
        let first = |(start, end)| rest.first_overlap(Span { start, end });
        assert_eq!([(0, 9), (3, 4), (5, 7)].map(first), [2, 0, 2]);
    }
}
