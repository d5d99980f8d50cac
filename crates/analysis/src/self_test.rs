//! Checks a recording of `wavetap doctor`'s test kernel against the known results.

use std::io;

use wavetap_profile::units::{counted, duration, grouped};
use wavetap_profile::{Batch, Catalog, Columns, Dispatch, Event, NameId, Severity, Sink};
use wavetap_topology::Gpu;

/// The dispatches and counts that a recording has for the test kernel.
pub struct Evidence {
    kernel: &'static str,
    dispatches: Vec<Dispatch>,
    counts: Vec<(NameId, f64)>,
}

/// What was seen, or what is wrong.
type Verdict = Result<String, String>;

impl Evidence {
    pub fn new(kernel: &'static str) -> Self {
        Self { kernel, dispatches: Vec::new(), counts: Vec::new() }
    }

    /// The kernel must appear exactly once, on `gpu`, with a duration and a correlated launch call.
    pub fn timeline(&self, catalog: &Catalog, gpu: &Gpu) -> Verdict {
        without_problems(catalog)?;
        let [dispatch] = self.dispatches[..] else {
            return Err(format!("One kernel ran, and {} were recorded.", self.dispatches.len()));
        };
        let own = &catalog[dispatch.lane.gpu];
        if gpu.key().is_none_or(|key| key.0 != own.key) {
            return Err(format!("The kernel was recorded on another GPU: {}.", own.label()));
        }
        let span = dispatch.span().ok_or("The kernel has no duration.")?;
        dispatch.correlation.ok_or("The kernel is not linked to its launch call.")?;
        let runtimes = catalog[dispatch.process()].runtimes.as_deref();
        let runtimes = runtimes.map(|it| format!(", under {it}")).unwrap_or_default();
        Ok(format!("{} on this GPU{runtimes}", duration(span.duration())))
    }

    /// `counter` must have counted exactly `expected`.
    pub fn counters(&self, catalog: &Catalog, (counter, expected): (&str, u64)) -> Verdict {
        without_problems(catalog)?;
        let count = self.counts.iter().find(|(name, _)| &catalog.names[*name] == counter);
        let (_, count) = count.ok_or_else(|| format!("{counter} was not measured."))?;
        let seen = format!("{counter} is {}", grouped(*count as u64));
        match *count == expected as f64 {
            true => Ok(format!("{seen}, as it must be")),
            false => Err(format!("{seen}, and must be {}.", grouped(expected))),
        }
    }

    /// Some of its instructions must have been seen to run.
    pub fn instructions(&self, catalog: &Catalog) -> Verdict {
        without_problems(catalog)?;
        let all = || catalog.traces.iter().flat_map(|trace| &trace.instructions);
        let seen = all().filter(|it| it.hits.or(it.samples) > Some(0)).count();
        let waves = catalog.traces.iter().map(|trace| trace.waves.len() as u64).sum();
        let source = match all().filter_map(|it| it.samples).reduce(u64::saturating_add) {
            Some(samples) => counted(samples, "sample", "samples"),
            None => counted(waves, "wave", "waves"),
        };
        match seen as u64 {
            0 => Err(format!("No instruction was seen in {source}.")),
            seen => Ok(format!("{} in {source}", counted(seen, "instruction", "instructions"))),
        }
    }
}

fn without_problems(catalog: &Catalog) -> Result<(), String> {
    let problems = catalog.findings.iter().filter(|it| it.severity > Severity::Info);
    let problems: Vec<_> = problems.map(|it| format!("{}: {}", it.code, it.message)).collect();
    if problems.is_empty() { Ok(()) } else { Err(problems.join(" ")) }
}

impl Sink for Evidence {
    fn columns(&self) -> Columns {
        Columns::EVENTS.and_counters()
    }

    fn accept(&mut self, catalog: &Catalog, batch: Batch<'_>) -> io::Result<()> {
        let is_it = |row: &Dispatch| catalog.names[row.kernel].starts_with(self.kernel);
        match batch {
            Batch::Dispatches(rows) => self.dispatches.extend(rows.iter().copied().filter(is_it)),
            Batch::Counters(counters) => {
                let mut counters = counters.clone();
                counters.retain(|row| is_it(&row.dispatch));
                for column in counters.columns {
                    let values = column.values.into_iter().filter(|value| !value.is_nan());
                    self.counts.extend(values.map(|value| (column.name, value)));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
