//! The part of a report that is about sensors and allocations.

use std::fmt::{self, Formatter};

use wavetap_analysis::summary::{GpuSummary, TrackSummary};
use wavetap_profile::Quantity;

use super::Report;
use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell};
use crate::text::left_out;

type Figure = fn(&TrackSummary) -> f64;

const COLUMNS: [(Quantity, &str, Figure); 7] = [
    (Quantity::Clock, "Mean clock", |it| it.mean),
    (Quantity::MemoryClock, "Mem. clock", |it| it.mean),
    (Quantity::Power, "Power", |it| it.mean),
    (Quantity::Throttling, "Throttled", |it| it.mean),
    (Quantity::Temperature, "Hottest", |it| it.max),
    (Quantity::Memory, "Peak memory", |it| it.max),
    (Quantity::Allocated, "Allocated", |it| it.max),
];

impl Report<'_> {
    /// Covers the GPUs that did work and the other dies of their packages, which may report the
    /// power.
    pub(crate) fn tracks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = &self.summary.gpus;
        let has_work = |gpu: &GpuSummary| gpu.dispatches + gpu.transfers > 0;
        let is_shown = |gpu: &&GpuSummary| {
            let is_twin = |it: &&GpuSummary| {
                let [own, other] = [gpu, it].map(|it| (&it.device.host, it.device.package));
                own.1.is_some() && own == other
            };
            !gpu.tracks.is_empty() && (has_work(gpu) || all.iter().filter(is_twin).any(has_work))
        };
        let gpus: Vec<_> = all.iter().filter(is_shown).collect();
        let has =
            |quantity| gpus.iter().flat_map(|gpu| &gpu.tracks).any(|it| it.quantity == quantity);
        let columns: Vec<_> = COLUMNS.iter().filter(|(quantity, ..)| has(*quantity)).collect();
        // Each process has a track of its own allocations, and their peaks need not coincide.
        let is_shared = |gpu: &&GpuSummary| {
            gpu.tracks.iter().filter(|track| track.quantity == Quantity::Allocated).count() > 1
        };
        let headings = columns.iter().map(|(quantity, heading, _)| match quantity {
            Quantity::Allocated if gpus.iter().any(is_shared) => Right("Allocated by one process"),
            _ => Right(heading),
        });
        let mut table = Table::new(&Vec::from_iter([Left("GPU")].into_iter().chain(headings)));
        let shown = gpus.len().min(self.top.unwrap_or(0).max(8));
        for gpu in &gpus[..shown] {
            let cells = columns.iter().map(|(quantity, _, figure)| {
                let own = gpu.tracks.iter().filter(|track| track.quantity == *quantity);
                cell(own.map(figure).reduce(f64::max).map(|value| quantity.show(value)))
            });
            table.row([self.name_of(&gpu.gpu).to_owned()].into_iter().chain(cells));
        }
        if shown > 0 {
            self.table(f, &table)?;
        }
        left_out(f, shown, gpus.len(), "more")
    }
}
