//! The code in order, with a heat bar.

use std::fmt::{self, Formatter};

use wavetap_analysis::isa::InstructionCost;
use wavetap_profile::units::{counted, grouped};

use super::{Page, address, percent, short};
use crate::table::Heading::{Left, Right};
use crate::table::Table;
use crate::text::{bar, clipped};

/// If more instructions than this ran, the listing shows only the hot spots.
const SHORT: usize = 48;
const HOT_SPOTS: usize = 4;
const BAR: usize = 10;

impl Page<'_> {
    pub(super) fn listing(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.dispatch.is_listing {
            return Ok(());
        }
        let ran: Vec<_> = self.code.iter().map(|row| row.ran).collect();
        let is_whole = self.text.is_full || ran.iter().filter(|ran| **ran).count() <= SHORT;
        let shown = if is_whole { ran } else { self.hot_spots(&ran) };
        let title =
            if is_whole { "Listing" } else { "Listing at the hot spots (--full shows all)" };
        let count = if self.is_timed() { "Hits" } else { "Samples" };
        let headings = [Left("Heat"), Right("Share"), Right(count), Right("Address"), Left(title)];
        let mut table = Table::new(&headings);
        let note = |table: &mut Table, text: String| table.row(["", "", "", "", &text]);
        let (mut previous, mut source, mut symbol) = (None, None, None);
        let has_functions = self.code.iter().filter(|row| row.symbol.is_some()).count() > 1;
        for row in &self.code {
            symbol = row.symbol.as_deref().or(symbol);
            if !shown[row.position] {
                continue;
            }
            if let Some(skipped @ 1..) = previous.map(|last| row.position - last - 1) {
                let skipped = counted(skipped as u64, "instruction", "instructions");
                note(&mut table, format!("⋮ {skipped}{}", if is_whole { " not run" } else { "" }));
            }
            if let Some(name) = symbol.take().filter(|_| has_functions) {
                note(&mut table, format!("{}:", clipped(name, self.text.width)));
            }
            if let Some(place) = row.program_source.as_deref().filter(|it| Some(*it) != source) {
                note(&mut table, format!("; {}{}", short(place), self.source_text(place)));
                source = Some(place);
            }
            let heat = bar(row.cost as f64 / self.ranked[0].cost as f64, BAR).replace('·', " ");
            let count = if self.is_timed() { row.hits } else { row.samples };
            let count = count.filter(|count| *count > 0).map(grouped).unwrap_or_default();
            table.row([heat, percent(row.share), count, address(row), self.annotated(row)]);
            previous = Some(row.position);
        }
        self.text.table(f, &table)
    }

    /// Marks the costliest instructions, their neighbours, and the last instruction that each waits
    /// for.
    fn hot_spots(&self, ran: &[bool]) -> Vec<bool> {
        let mut shown = vec![false; ran.len()];
        let mut show = |at: usize, before: usize, after: usize| {
            let around = at.saturating_sub(before)..ran.len().min(at + after + 1);
            shown[around.clone()].copy_from_slice(&ran[around]);
        };
        for row in self.ranked.iter().take(HOT_SPOTS) {
            show(row.position, 3, 2);
            let earlier = row.waits_for.iter().rfind(|at| **at < row.position);
            earlier.or(row.waits_for.last()).into_iter().for_each(|at| show(*at, 0, 0));
        }
        // Fill gaps of one instruction, since the "⋮" line would take as much room.
        for at in 2..shown.len() {
            shown[at - 1] |= shown[at - 2] && shown[at] && ran[at - 1];
        }
        shown
    }

    fn source_text(&self, place: &str) -> String {
        let Some((file, number)) = place.rsplit_once(':') else { return String::new() };
        let number = number.parse().ok();
        let lines = self.text.isa.part(self.dispatch.trace).lines;
        let line = lines.iter().find(|line| Some(line.line) == number && line.file == file);
        let text = line.and_then(|line| line.text.as_deref());
        text.map(|text| format!("  {}", text.replace('\t', " "))).unwrap_or_default()
    }

    /// The instruction's text, with a `│` for each enclosing loop, its branch target, and the share
    /// of time spent waiting for it.
    fn annotated(&self, row: &InstructionCost) -> String {
        let mut text = "│ ".repeat(row.loop_depth.min(8) as usize) + row.name();
        text.extend(row.target.map(|target| format!("  → {}", address(self.code[target]))));
        let waited = row.waited_cost.map(|cost| cost as f64 / self.dispatch.cost as f64);
        let waited = waited.filter(|share| *share >= 0.005);
        text.extend(waited.map(|share| format!("  ← {} waiting for this", percent(share))));
        text
    }
}
