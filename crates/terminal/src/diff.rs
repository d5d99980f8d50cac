//! `wavetap diff`: what changed, largest change first.

use std::fmt::{self, Display, Formatter};

use wavetap_analysis::diff::{
    Change, Diff, Flaw, Gate, KernelChange, Slowed, StepChange, Total, Verdict,
};
use wavetap_profile::units::{counted, duration, figure, grouped};

use crate::findings;
use crate::kernel_names::shortened;
use crate::report::answer::named;
use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell, time};
use crate::text::{clipped, signed};

pub struct DiffText<'a> {
    pub diff: &'a Diff,
    /// How many kernels and how many metrics to list.
    pub top: usize,
    pub width: usize,
}

/// A relative change: `+12.5%`.
fn percent(change: Option<f64>) -> String {
    cell(change.map(|change| format!("{:+.1}%", change * 100.0)))
}

fn spread(change: &Change) -> String {
    cell(change.spread.map(|spread| format!("±{:.1}%", spread * 100.0)))
}

impl Display for DiffText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.diff.step.iter().try_for_each(|step| self.step(f, step))?;
        let Total { runs: [before, after], old_ns, new_ns, change } = &self.diff.total;
        if change.change.is_some() {
            let outcome = if change.verdict == Verdict::Same { "within" } else { "beyond" };
            let runs = if before + after > 2 {
                format!(" of {before} and {after} runs")
            } else {
                String::new()
            };
            let (old, new, by) = (duration(*old_ns), duration(*new_ns), percent(change.change));
            writeln!(
                f,
                "Kernel time: {old} → {new}, {by}, {outcome} the spread{runs} ({})",
                spread(change)
            )?;
        }
        self.kernels(f)?;
        self.metrics(f)?;
        self.diff.findings.iter().enumerate().try_for_each(|(place, finding)| {
            let gap = if place == 0 { "\n" } else { "" };
            writeln!(
                f,
                "{gap}{}",
                findings::wrapped(finding.severity, &finding.message, self.width)
            )
        })
    }
}

impl DiffText<'_> {
    fn table(&self, f: &mut Formatter<'_>, table: &Table, left_out: usize) -> fmt::Result {
        table.write_within(f, self.width)?;
        crate::text::left_out(f, self.top, self.top.saturating_add(left_out), "more")
    }

    fn step(
        &self,
        f: &mut Formatter<'_>,
        StepChange { repeats, old, new, change, causes }: &StepChange,
    ) -> fmt::Result {
        let moved = |old: u64, new: u64| format!("{} → {}", duration(old), duration(new));
        let outcome = if change.verdict == Verdict::Same { "within" } else { "beyond" };
        let (what, by) = (if *repeats { "A step" } else { "All work" }, percent(change.change));
        writeln!(
            f,
            "{what}: {}, {by}, {outcome} the spread ({})",
            moved(old.step_ns, new.step_ns),
            spread(change)
        )?;
        let copies = (old.transfer_ns.max(new.transfer_ns) > 0)
            .then(|| format!("; copies: {}", moved(old.transfer_ns, new.transfer_ns)));
        let idle = moved(old.idle_ns, new.idle_ns);
        writeln!(f, "Of that, idle: {idle}{}", copies.unwrap_or_default())?;
        if !causes.is_empty() && change.verdict != Verdict::Same {
            let mut table = Table::new(&[
                Right("Time"),
                Right("Old"),
                Right("New"),
                Left("On the critical path"),
            ]);
            for cause in causes.iter().take(self.top.min(5)) {
                let delta =
                    signed(cause.new_ns.cast_signed().saturating_sub_unsigned(cause.old_ns));
                table.row([
                    delta,
                    duration(cause.old_ns),
                    duration(cause.new_ns),
                    named(&cause.name, cause.source.as_ref()),
                ]);
            }
            writeln!(f)?;
            table.write_within(f, self.width)?;
        }
        writeln!(f)
    }

    fn kernels(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = &self.diff.kernels;
        let having = |verdict| all.iter().filter(|it| it.change.verdict == verdict).count();
        let changed = &all[..all.len() - having(Verdict::Same) - having(Verdict::NotTimed)];
        let figures = ["Time", "Old mean", "New mean", "Change", "Spread"].map(Right);
        let mut table = Table::new(&[&figures[..], &[Left("What"), Left("Kernel")]].concat());
        let names = Vec::from_iter(all.iter().map(|kernel| &*kernel.name));
        for (kernel, name) in
            changed.iter().zip(shortened(&names, self.top, self.width.saturating_sub(66).max(30)))
        {
            let [old, new] =
                [kernel.old, kernel.new].map(|side| time(side.and_then(|it| it.mean_ns)));

            let (delta, by) = (cell(kernel.delta_ns.map(signed)), percent(kernel.change.change));
            table.row([delta, old, new, by, spread(&kernel.change), what(kernel), name]);
        }
        writeln!(f)?;
        if !changed.is_empty() {
            self.table(f, &table, changed.len().saturating_sub(self.top))?;
        }
        for (verdict, phrase) in
            [(Verdict::Same, "within the spread"), (Verdict::NotTimed, "without times")]
        {
            if let count @ 1.. = having(verdict) {
                writeln!(f, "{} {phrase}.", counted(count as u64, "kernel is", "kernels are"))?;
            }
        }
        Ok(())
    }

    fn metrics(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = &self.diff.metrics;
        if all.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(&[
            Right("Old"),
            Right("New"),
            Left("Unit"),
            Right("Change"),
            Left("Metric"),
            Left("Kernel"),
        ]);
        for it in all.iter().take(self.top) {
            let kernel = clipped(&it.kernel, self.width);
            table.row([
                &figure(it.old),
                &figure(it.new),
                &it.unit,
                &percent(it.change),
                &*it.id,
                &kernel,
            ]);
        }
        writeln!(f)?;
        self.table(f, &table, all.len().saturating_sub(self.top))
    }
}

fn what(kernel: &KernelChange) -> String {
    let [old, new] = [kernel.old, kernel.new].map(|side| side.map_or(0, |it| it.dispatches));
    match (&kernel.outlier, kernel.change.verdict) {
        (Some(outlier), _) => {
            let place = outlier.rank.map_or(outlier.gpu.clone(), |rank| format!("rank {rank}"));
            format!("{} on {place}", percent(outlier.change.change))
        }
        (_, Verdict::Added) => "added".to_owned(),
        (_, Verdict::Removed) => "removed".to_owned(),
        _ if old != new => format!("{} → {} times", grouped(old), grouped(new)),
        (_, Verdict::Faster) => "faster".to_owned(),
        _ => "slower".to_owned(),
    }
}

/// Why the new profile fails the gate or, if it passes, warnings about possible slowdowns.
pub fn gate_lines(gate: &Gate<'_>) -> Vec<String> {
    let line = |&(what, change): &(Slowed<'_>, _)| {
        let name = match what {
            Slowed::Step => "a step".to_owned(),
            Slowed::Kernels => "all kernels together".to_owned(),
            Slowed::Kernel(name) => clipped(name, 80),
        };
        format!(
            "{} in {name} is above the limit of {}",
            percent(Some(change)),
            percent(Some(gate.limit))
        )
    };
    if gate.passes() {
        let doubt = |it| {
            format!("warning: {}, but within the spread; longer runs narrow the spread", line(it))
        };
        return gate.perhaps_slower.iter().map(doubt).collect();
    }
    let flaws = gate.flaws.iter().map(|Flaw { code, message, .. }| {
        format!("NEW does not pass: {message} If that is expected, add --allow {code}")
    });
    flaws.chain(gate.slower.iter().map(line)).collect()
}
