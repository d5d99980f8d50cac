//! The part of a report that is about ranks, collectives and clocks.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt::{self, Formatter};

use wavetap_analysis::job::{ClockSummary, Job, Library};
use wavetap_profile::units::{bytes, counted, duration, grouped, listed};

use super::Report;
use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell, percent, time};
use crate::text::{clipped, left_out, signed};

impl Report<'_> {
    pub(crate) fn job(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(job) = &self.summary.job else { return Ok(()) };
        self.ranks(job, f)?;
        if let Some(straggler) = &job.straggler {
            self.sentence(f, &format!("Straggler: {}", straggler.sentence))?;
        } else if job.ranks.iter().any(|rank| rank.communication_ns.is_none()) {
            self.sentence(
                f,
                "No communication was recorded, so it is not known who waited for whom.",
            )?;
        } else if job.ranks.len() > 1 {
            writeln!(f, "No rank stands out as a straggler.")?;
        }
        if let Some(clocks) = clocks(&job.clocks) {
            self.sentence(f, &clocks)?;
        }
        self.operations(job, f)?;
        self.longest_waits(job, f)
    }

    fn sentence(&self, f: &mut Formatter<'_>, text: &str) -> fmt::Result {
        let options = textwrap::Options::new(self.width).subsequent_indent("  ");
        writeln!(f, "{}", textwrap::fill(&clipped(text, 3 * self.width), options))
    }

    fn ranks(&self, job: &Job, f: &mut Formatter<'_>) -> fmt::Result {
        if job.ranks.is_empty() {
            return Ok(());
        }
        let mut shown: Vec<_> = job.ranks.iter().enumerate().collect();
        shown.sort_by_key(|(_, rank)| Reverse((rank.late_ns, rank.compute_ns)));
        shown.truncate(self.top.unwrap_or(0).max(16));
        shown.sort_by_key(|(place, _)| *place);
        let figures = ["Compute", "Comm.", "Overlap", "Idle", "Waited", "Late"].map(Right);
        let mut table = Table::new(&[&[Right("Rank"), Left("GPU")], &figures[..]].concat());
        for (_, rank) in &shown {
            table.row([
                cell(rank.seat.rank),
                self.name_of(&rank.seat.gpu).to_owned(),
                duration(rank.compute_ns),
                time(rank.communication_ns),
                rank.overlap_share.map_or("n/a".to_owned(), |share| percent(Some(share))),
                format!("{}{}", if rank.reliable { "" } else { "≤ " }, duration(rank.idle_ns)),
                time(rank.wait_ns),
                time(rank.late_ns),
            ]);
        }
        self.table(f, &table)?;
        left_out(f, shown.len(), job.ranks.len(), "less late")
    }

    fn operations(&self, job: &Job, f: &mut Formatter<'_>) -> fmt::Result {
        let (operations, title) = self.first("Collectives", &job.operations, 6);
        if operations.is_empty() {
            return Ok(());
        }
        let figures = ["Time", "Wait", "Transfer", "Count", "Size", "Bus rate", "Ranks"].map(Right);
        let mut table = Table::new(&[&figures[..], &[Left(&title)]].concat());
        for it in operations {
            table.row([
                time(it.cost.total_ns),
                time(it.cost.wait_ns),
                time(it.cost.transfer_ns),
                grouped(it.count),
                cell(it.cost.bytes.map(bytes)),
                rate(it.cost.bus_bytes_per_second, it.matched < it.count),
                cell(it.size),
                operation(it.library, it.operation),
            ]);
        }
        self.table(f, &table)
    }

    fn longest_waits(&self, job: &Job, f: &mut Formatter<'_>) -> fmt::Result {
        let mut waits: Vec<_> =
            job.collectives.iter().filter(|it| it.cost.wait_ns.is_some()).collect();
        waits.sort_by_key(|it| Reverse(it.cost.wait_ns));
        let (waits, title) = self.first("Longest waits", &waits, 3);
        if waits.is_empty() {
            return Ok(());
        }
        // One process may drive several GPUs, and then has no rank to tell them apart by.
        let seats = job.ranks.iter().map(|it| it.seat.rank).collect::<Option<HashSet<_>>>();
        let by_rank = seats.is_some_and(|ranks| ranks.len() == job.ranks.len());
        let last = if by_rank { "Last rank" } else { "Last GPU" };
        let figures = ["Wait", "Transfer", "At", "Size", "Bus rate", last].map(Right);
        let mut table = Table::new(&[&figures[..], &[Left(&title)]].concat());
        for it in waits {
            let number = it.sequence.map(|number| format!(" #{number}")).unwrap_or_default();
            let group =
                it.communicator.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
            table.row([
                time(it.cost.wait_ns),
                time(it.cost.transfer_ns),
                time(it.offset_ns),
                cell(it.cost.bytes.map(bytes)),
                rate(it.cost.bus_bytes_per_second, false),
                if by_rank || it.library == Library::Mpi {
                    cell(it.last_rank)
                } else {
                    cell(it.last_gpu.as_deref().map(|key| self.name_of(key)))
                },
                format!("{}{number}{group}", operation(it.library, it.operation)),
            ]);
        }
        self.table(f, &table)
    }
}

fn operation(library: Library, operation: wavetap_profile::Operation) -> String {
    format!("{}{}", if library == Library::Mpi { "MPI " } else { "" }, operation.word())
}

/// A rate over a time that `includes_waiting` is only a lower bound.
fn rate(bytes_per_second: Option<u64>, includes_waiting: bool) -> String {
    let at_least = if includes_waiting { "≥ " } else { "" };
    cell(bytes_per_second.map(|rate| format!("{at_least}{}/s", bytes(rate))))
}

/// A sentence on the clocks that were aligned on collectives. The findings cover the other clocks.
fn clocks(all: &[ClockSummary]) -> Option<String> {
    let checked: Vec<_> =
        all.iter().filter(|it| it.collectives.is_some() && it.error_ns.is_some()).collect();
    let error =
        checked.iter().filter_map(|clock| clock.error_ns).max().filter(|_| checked.len() > 1)?;
    let mut moved: Vec<_> = checked
        .iter()
        .filter_map(|it| Some((it.correction_ns.filter(|by| *by != 0)?, it)))
        .collect();
    moved.sort_by_key(|(by, _)| Reverse(by.unsigned_abs()));
    let moves: Vec<_> =
        moved.iter().map(|(by, clock)| format!("{} by {}", clock.label(), signed(*by))).collect();
    let outcome = match moves.is_empty() {
        true => "None needed a correction".to_owned(),
        false => format!("Corrected: {}", listed(&moves, 4)),
    };
    let clocks = counted(checked.len() as u64, "clock", "clocks");
    Some(format!(
        "{clocks} aligned on collectives, with an error of at most {}. {outcome}.",
        duration(error)
    ))
}
