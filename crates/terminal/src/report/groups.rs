//! The part of a report that `--by` asks for.

use std::fmt::{self, Formatter};

use wavetap_analysis::summary::{Group, GroupBy};

use super::{Report, count};
use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell, percent, time};
use crate::text::clipped;

impl Report<'_> {
    pub(crate) fn groups(&self, by: GroupBy, all: &[Group], f: &mut Formatter<'_>) -> fmt::Result {
        let (title, rest) = match by {
            GroupBy::Range => ("GPU work in each range, nested ones included", "(in no range)"),
            GroupBy::Operator => ("GPU work by operator and shapes", "(no operator)"),
            GroupBy::Grid => ("Kernels", ""),
            GroupBy::Line => return self.stack_groups("By line", "(no line)", all, f),
            GroupBy::Function => {
                return self.stack_groups("By function", "(no function)", all, f);
            }
            GroupBy::Module => return self.stack_groups("By module", "(no module)", all, f),
        };
        let (groups, title) = self.first(title, all, 20);
        let counted = if by == GroupBy::Operator { "Calls" } else { "Count" };
        let mut headings = Vec::from(["Time", "%", counted, "Mean"].map(Right));
        headings.extend(
            (by == GroupBy::Grid)
                .then_some([Left("Grid"), Left("Workgroup")])
                .into_iter()
                .flatten(),
        );
        headings.push(Left(&title));
        let mut table = Table::new(&headings);
        for group in groups {
            let name = group.name.as_deref().unwrap_or(rest);
            let shapes =
                group.shapes.as_ref().map(|shapes| format!(" {shapes}")).unwrap_or_default();
            let transfer =
                group.transfer.map(|it| format!(" ({})", it.phrase())).unwrap_or_default();
            let name = format!("{}{transfer}{shapes}", name.strip_prefix("void ").unwrap_or(name));
            let figures = [
                time(group.time.total_ns),
                percent(group.share),
                count(group.count, 0, &group.time),
                time(group.time.mean_ns),
            ];
            let sizes = group.grid.map(sizes).into_iter().chain(group.workgroup.map(sizes));
            table.row(figures.into_iter().chain(sizes).chain([clipped(&name, self.width)]));
        }
        if groups.is_empty() { Ok(()) } else { self.table(f, &table) }
    }

    fn stack_groups(
        &self,
        title: &str,
        rest: &str,
        all: &[Group],
        f: &mut Formatter<'_>,
    ) -> fmt::Result {
        let (groups, title) = self.first(title, all, 20);
        let figures =
            ["GPU time", "%", "Count", "Idle", "GPU + callees", "Idle + callees"].map(Right);
        let mut table = Table::new(&[&figures[..], &[Left(&title)]].concat());
        for group in groups {
            let name = group.source.as_ref().map(ToString::to_string).or(group.name.clone());
            table.row([
                time(group.time.total_ns),
                percent(group.share),
                count(group.count, 0, &group.time),
                time(group.idle_ns),
                time(group.total_with_callees_ns),
                time(group.idle_with_callees_ns),
                clipped(name.as_deref().unwrap_or(rest), self.width),
            ]);
        }
        if groups.is_empty() { Ok(()) } else { self.table(f, &table) }
    }
}

/// `1024×4`, without the dimensions of 1 at its end.
fn sizes<T: Into<u64>>(sizes: [Option<T>; 3]) -> String {
    let sizes = sizes.map(|size| size.map(Into::into));
    let last = sizes.iter().rposition(|size| size.is_some_and(|size| size != 1)).unwrap_or(0);
    sizes[..=last].iter().map(|size| cell(*size)).collect::<Vec<_>>().join("×")
}
