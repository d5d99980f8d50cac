//! The tables of `wavetap counters`.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use wavetap_counters::{Extent, Plan};
use wavetap_machine::counters::{CounterListing, CountingGpu, ListedCounter, ListedSet, Offer};

use crate::table::Heading::{Left, Right};
use crate::table::{Table, cell};
use crate::text::plain;

/// For each kind of GPU: its counters, or else the sets and the plan that the listing has.
pub struct CounterTables<'a> {
    pub listing: &'a CounterListing,
    /// Whether the counters were picked by name, in which case their definitions are shown.
    pub is_filtered: bool,
    /// The width at which lists of names wrap.
    pub width: usize,
}

impl fmt::Display for CounterTables<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let gpus = &self.listing.gpus;
        if gpus.is_empty() {
            return writeln!(
                f,
                "No GPU was found. --arch and --topology list the counters of GPUs elsewhere."
            );
        }
        for (at, first) in gpus.iter().enumerate() {
            let is_alike = |other: &&CountingGpu| Arc::ptr_eq(&other.offer, &first.offer);
            if gpus[..at].iter().any(|earlier| is_alike(&earlier)) {
                continue;
            }
            if at > 0 {
                writeln!(f)?;
            }
            gpus.iter().filter(is_alike).try_for_each(|gpu| writeln!(f, "{}", title(gpu)))?;
            self.offer(f, &first.offer)?;
        }
        Ok(())
    }
}

impl CounterTables<'_> {
    fn offer(&self, f: &mut Formatter<'_>, offer: &Offer) -> fmt::Result {
        if offer.unavailable.is_some() {
            return writeln!(f, "Its counters are unknown.");
        }
        if let Some(sets) = &offer.sets {
            write!(f, "\n{}", set_table(sets))?;
        }
        match (&offer.plan, &offer.plan_error) {
            (Some(plan), _) => self.plan(f, plan),
            (_, Some(_)) => writeln!(f, "This GPU cannot collect all of the requested counters."),
            _ if offer.sets.is_some() => Ok(()),
            _ if offer.counters.is_empty() => writeln!(f, "No counter name matches."),
            _ => self.counters(f, offer),
        }
    }

    fn counters(&self, f: &mut Formatter<'_>, offer: &Offer) -> fmt::Result {
        let derived = offer.counters.iter().filter(|counter| counter.derived).count();
        write!(f, "{} hardware and {derived} derived counters", offer.counters.len() - derived)?;
        let from_rocm = offer.counters.iter().filter(|counter| counter.source == "rocm").count();
        if let Some(file) = self.listing.definitions.as_ref().filter(|_| from_rocm > 0) {
            write!(f, ", {from_rocm} of them from {}", plain(&file.to_string_lossy()))?;
        }
        writeln!(f, "\n")?;
        if !self.is_filtered && !offer.blocks.is_empty() {
            let mut blocks = Table::new(&[Left("Block"), Right("Slots"), Left("Dimensions")]);
            for block in &offer.blocks {
                blocks.row([
                    block.name.clone(),
                    block.slots.to_string(),
                    dimensions(&block.dimensions),
                ]);
            }
            writeln!(f, "{blocks}")?;
        }
        let headings = ["Counter", "Block", "Unit", "Values", "Description"].map(Left);
        let mut table = Table::new(&headings);
        for counter in &offer.counters {
            let (block, unit) = (cell(counter.block.as_ref()), cell(counter.unit.as_ref()));
            table.row([
                &counter.name,
                &block,
                &unit,
                &sizes(&counter.dimensions),
                &counter.description,
            ]);
            if let Some(definition) = definition(counter).filter(|_| self.is_filtered) {
                table.row(["", "", "", "", &definition]);
            }
        }
        write!(f, "{table}")
    }

    fn plan(&self, f: &mut Formatter<'_>, plan: &Plan) -> fmt::Result {
        let passes = plan.passes.len();
        write!(f, "{passes} {}", if passes == 1 { "pass" } else { "passes" })?;
        if passes > plan.fewest_possible {
            write!(
                f,
                "; it would be {} if the counters of a ratio could span passes",
                plan.fewest_possible
            )?;
        }
        writeln!(f, "\n")?;
        for (pass, number) in plan.passes.iter().zip(1..) {
            let names: Vec<_> = match pass.events.is_empty() {
                true => pass.values.iter().map(|name| plain(name)).collect(),
                false => pass.events.iter().map(|event| plain(&event.name)).collect(),
            };
            let label = format!("Pass {number:<3} ");
            let indent = " ".repeat(label.len());
            let layout = textwrap::Options::new(self.width).break_words(false);
            let layout = layout.initial_indent(&label).subsequent_indent(&indent);
            writeln!(f, "{}", textwrap::fill(&names.join(" "), layout))?;
        }
        if !plan.split.is_empty() {
            let mut table = Table::new(&[Left("Metric that spans passes"), Left("Why")]);
            plan.split.iter().for_each(|split| table.row([&split.name, &split.reason]));
            write!(f, "\n{table}")?;
        }
        Ok(())
    }
}

fn title(listed: &CountingGpu) -> String {
    let gpu = &listed.gpu;
    let parts = [&listed.selector, &gpu.name, &gpu.arch, &gpu.pci.map(|pci| pci.to_string())];
    parts.into_iter().flatten().map(|part| plain(part)).collect::<Vec<_>>().join("  ")
}

fn set_table(sets: &[ListedSet]) -> Table {
    let mut table = Table::new(&[Left("Set"), Right("Passes"), Right("Counters"), Left("Purpose")]);
    for set in sets {
        table.row([set.name, &cell(set.passes), &set.counters.len().to_string(), set.description]);
    }
    table
}

fn definition(counter: &ListedCounter) -> Option<String> {
    let event = counter.event.map(|event| format!("Event {event}."));
    event.or_else(|| Some(format!("= {}", counter.formula.as_ref()?)))
}

/// `die[8] instance[16]`.
fn dimensions(extents: &Option<Vec<Extent>>) -> String {
    joined(extents, " ", |extent| format!("{}[{}]", extent.name.name(), size(extent)))
}

/// `8×16`.
fn sizes(extents: &Option<Vec<Extent>>) -> String {
    joined(extents, "×", size)
}

fn size(extent: &Extent) -> String {
    extent.size.map_or("?".to_owned(), |size| size.to_string())
}

fn joined(extents: &Option<Vec<Extent>>, between: &str, each: fn(&Extent) -> String) -> String {
    cell(extents.as_ref().map(|extents| match extents.is_empty() {
        true => "1".to_owned(),
        false => extents.iter().map(each).collect::<Vec<_>>().join(between),
    }))
}
