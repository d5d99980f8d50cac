//! `--baseline`: the figures of each kernel, old beside new.

use std::fmt::{self, Display, Formatter};

use indexmap::IndexMap;
use wavetap_analysis::baseline::{ComparedFigure, ComparedKernel, Comparison, Standing};
use wavetap_analysis::explain::short_name;
use wavetap_profile::units::{duration, figure, listed};

use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell};
use crate::text::{clipped, left_out, paragraph};

pub struct ComparisonText<'a> {
    pub comparison: &'a Comparison,
    /// How many kernels are shown.
    pub kernels: usize,
    /// How many rows of each table to show, largest values first. `None` for all, in their own
    /// order.
    pub rows: Option<usize>,
    pub width: usize,
}

impl Display for ComparisonText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Comparison { kernels, removed, added } = self.comparison;
        if kernels.is_empty() && (removed.is_empty() || added.is_empty()) {
            let side = if removed.is_empty() { "baseline" } else { "new profile" };
            return writeln!(
                f,
                "The {side} has no measured kernel, so there is nothing to compare."
            );
        }
        if kernels.is_empty() {
            writeln!(
                f,
                "The two profiles have no measured kernel in common. Pick one of each with --kernel 'OLD|NEW'."
            )?;
        }
        for (index, kernel) in kernels.iter().take(self.kernels).enumerate() {
            if index > 0 {
                writeln!(f, "\n{}", "─".repeat(self.width.min(120)))?;
            }
            self.kernel(f, kernel)?;
        }
        left_out(f, self.kernels, kernels.len(), "more")?;
        for (side, names) in [("baseline", removed), ("new profile", added)] {
            let names = Vec::from_iter(names.iter().map(|name| short_name(name)));
            if !names.is_empty() {
                writeln!(f)?;
                paragraph(
                    f,
                    &format!("Only in the {side}: {}.", listed(&names, 5)),
                    "  ",
                    self.width,
                )?;
            }
        }
        Ok(())
    }
}

impl ComparisonText<'_> {
    fn kernel(
        &self,
        f: &mut Formatter<'_>,
        ComparedKernel { old, new, figures }: &ComparedKernel,
    ) -> fmt::Result {
        writeln!(f, "{}", clipped(&format!("{} on {}", new.kernel, new.gpu), self.width))?;
        if (&old.kernel, &old.gpu) != (&new.kernel, &new.gpu) {
            writeln!(
                f,
                "{}",
                clipped(&format!("against {} on {}", old.kernel, old.gpu), self.width)
            )?;
        }
        for (side, Standing { verdict, advice, .. }) in [("Old", old), ("New", new)] {
            let advice = if advice.is_empty() {
                "No advice.".to_owned()
            } else {
                format!("Advice: {}.", advice.join(", "))
            };
            let verdict = verdict.as_ref().map(|it| format!("{it} ")).unwrap_or_default();
            paragraph(f, &format!("{side}: {verdict}{advice}"), "     ", self.width)?;
        }
        let mut tables = IndexMap::<&str, Vec<&ComparedFigure>>::new();
        let size =
            |it: &ComparedFigure| it.old.unwrap_or(0.0).abs().max(it.new.unwrap_or(0.0).abs());
        figures
            .iter()
            .filter(|it| size(it) > 0.0)
            .for_each(|it| tables.entry(&it.label.table).or_default().push(it));
        for (title, mut rows) in tables {
            if let Some(most) = self.rows {
                rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
                rows.truncate(most);
            }
            let mut table =
                Table::new(&[Left(title), Right("Old"), Right("New"), Left(""), Right("Change")]);
            for ComparedFigure { label, old, new, change } in rows {
                let is_time = label.unit == "ns";
                let shown = |value: &Option<f64>| {
                    cell(value.map(|it| if is_time { duration(it as u64) } else { figure(it) }))
                };
                let unit = if is_time { String::new() } else { label.unit.clone() };
                let change = cell(change.map(|it| format!("{:+.0}%", 100.0 * it)));
                table.row([
                    label.name.as_ref().unwrap_or(&label.id).clone(),
                    shown(old),
                    shown(new),
                    unit,
                    change,
                ]);
            }
            writeln!(f)?;
            table.write_within(f, self.width)?;
        }
        Ok(())
    }
}
