//! When a process was recorded, and when it was paused.

use wavetap_profile::{Catalog, Pause, ProcessId, Span, Window};

/// The stretches in which recording was on, in order. The last may have no end yet.
pub struct Windows {
    opened_at: i64,
    /// The interval that `--delay` and `--duration` allow.
    allowed: Span,
    spans: Vec<Span>,
}

impl Windows {
    pub fn new(opened_at: i64, allowed: Span) -> Self {
        let mut windows = Self { opened_at, allowed, spans: Vec::new() };
        windows.switch(opened_at, true);
        windows
    }

    pub fn switch(&mut self, time: i64, records: bool) {
        if let Some(last) = self.spans.pop_if(|last| last.end > time) {
            self.spans.extend((last.start < time).then_some(Span { end: time, ..last }));
        }
        let next = Span { start: time, end: i64::MAX }.intersection(self.allowed);
        self.spans.extend((records && next.start < next.end).then_some(next));
    }

    /// Whether every window had closed by `time`, so that a log that ends there misses nothing.
    pub fn are_over_at(&self, time: i64) -> bool {
        self.spans.last().is_none_or(|last| last.end < time)
    }

    /// The parts of `span` that were recorded.
    pub fn within(&self, span: Span) -> impl DoubleEndedIterator<Item = Span> + Clone {
        let first = self.spans.partition_point(|window| window.end < span.start);
        let count = self.spans[first..].partition_point(|window| window.start <= span.end);
        self.spans[first..][..count].iter().map(move |window| window.intersection(span))
    }

    /// Adds the windows and the pauses up to `end`.
    pub fn store(&self, process: ProcessId, end: i64, catalog: &mut Catalog) {
        let mut paused_at = self.opened_at;
        let mut pause = |start_ns, end_ns| {
            catalog.pauses.extend((start_ns < end_ns).then_some(Pause {
                process,
                start_ns,
                end_ns,
            }));
        };
        for Span { start, end } in self.within(Span { start: self.opened_at, end }) {
            pause(std::mem::replace(&mut paused_at, end), start);
            catalog.windows.push(Window { process, start_ns: start, end_ns: end });
        }
        // If recording had stopped, the process may have run on unrecorded, so add a final pause.
        pause(paused_at, if self.are_over_at(end) { end.max(paused_at + 1) } else { end });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_and_pauses_take_turns_within_what_is_allowed() {
        let mut windows = Windows::new(0, Span { start: 15, end: 55 });
        for (time, records) in
            [(0, false), (10, true), (20, false), (30, true), (40, false), (50, true)]
        {
            windows.switch(time, records);
        }
        let mut catalog = Catalog::default();
        windows.store(ProcessId::default(), 70, &mut catalog);
        let recorded: Vec<_> = catalog.windows.iter().map(|it| it.start_ns..it.end_ns).collect();
        let paused: Vec<_> = catalog.pauses.iter().map(|it| it.start_ns..it.end_ns).collect();
        assert_eq!(recorded, [15..20, 30..40, 50..55]);
        assert_eq!(paused, [0..15, 20..30, 40..50, 55..70]);
    }
}
