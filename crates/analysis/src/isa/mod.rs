//! Instructions, source lines and loops by cost: the result of `wavetap isa`. Its fields are the
//! keys of the JSON.
//!
//! The cost of an instruction is its latency and the idle cycles before it, or else its samples.
//! Costs are summed over waves, so they say where waves spend their time.

mod causes;
mod costs;
mod flow;
mod groups;
pub mod lanes;
mod lines;
mod meaning;
mod opcodes;
mod result;
mod sources;
#[cfg(test)]
mod tests;
mod ties;
mod verdict;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ptr;

use rustc_hash::FxHashMap;
use wavetap_profile::units::listed;
use wavetap_profile::{Catalog, Finding, GpuId, InstructionTrace, NameId, Severity};

pub use causes::Cause;
pub(crate) use lines::outside_toolchain;
pub use meaning::Kind;
pub(crate) use meaning::Operation;
pub use result::*;
pub(crate) use sources::texts_of;
pub use sources::{Excerpt, ExcerptLine};

use costs::Costs;
use wavetap_query::{Filter, Query};

use crate::diagnosis::{self, Code, Diagnoses, Evidence};
use crate::metrics::MetricsFold;

/// The dispatches of each kernel on each GPU.
pub(crate) type ByKernel<'a> = BTreeMap<(GpuId, NameId), Vec<(&'a DispatchCost, Part<'a>)>>;

/// Options for analyzing the traces that the [`Filter`] keeps.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which dispatches are added up.
    pub grouping: Grouping,
    /// Whether to take the text of source lines from the files of this machine.
    pub read_sources: bool,
}

/// Which dispatches are added up. They must be of one kernel on one GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    /// No dispatches are added up.
    Dispatch,
    /// Only sampled dispatches, since a single one may have few samples.
    #[default]
    SamplesByKernel,
    /// Both sampled and traced dispatches.
    Kernel,
}

impl Isa {
    /// The costs in a profile with the diagnosis of each kernel, and the profile's catalog.
    pub fn read(query: &Query, options: &Options) -> Result<(Self, Catalog), wavetap_query::Error> {
        let (fold, catalog, filter) = query.fold(MetricsFold::for_diagnosis())?;
        let mut isa = Self::of(&catalog, &filter, options);
        isa.diagnose(&fold.finish_with(&isa, &catalog, &filter).diagnoses);
        Ok((isa, catalog))
    }

    /// The costs of each kernel, as a diagnosis needs them.
    pub(crate) fn by_kernel_of(catalog: &Catalog, filter: &Filter) -> Self {
        Self::of(catalog, filter, &Options { grouping: Grouping::Kernel, read_sources: false })
    }

    pub(crate) fn by_kernel(&self) -> ByKernel<'_> {
        let mut kernels = ByKernel::new();
        for dispatch in &self.dispatches {
            if let (gpu, Some(kernel)) = dispatch.ids {
                kernels
                    .entry((gpu, kernel))
                    .or_default()
                    .push((dispatch, self.part(dispatch.trace)));
            }
        }
        kernels
    }

    fn diagnose(&mut self, known: &Diagnoses) {
        let mut told = BTreeSet::new();
        for trace in 0..self.dispatches.len() {
            let dispatch = &self.dispatches[trace];
            let by_itself = || {
                let (code, arch) = (
                    Code::of(&[(dispatch, self.part(trace))]),
                    dispatch.arch.as_deref().unwrap_or_default(),
                );
                Evidence { gpu: Some(&dispatch.gpu), arch, code, ..Evidence::default() }.diagnose()
            };
            let (gpu, kernel) = dispatch.ids;
            let own =
                kernel.and_then(|kernel| known.get(gpu, kernel)).cloned().unwrap_or_else(by_itself);
            if kernel.is_none() || told.insert(dispatch.ids) {
                self.advice.extend(own.advice.iter().cloned());
            }
            let dispatch = &mut self.dispatches[trace];
            dispatch.advice = own.advice.first().map(|it| format!("{}. {}.", it.message, it.fix));
            dispatch.diagnosis = own;
        }
        self.advice = diagnosis::ranked(&self.advice);
    }

    /// The costs in the traces of `catalog`, with no diagnosis.
    pub(crate) fn of(catalog: &Catalog, filter: &Filter, options: &Options) -> Self {
        let mut groups = groups::of(filter.traces(catalog), options.grouping);
        groups.sort_by_cached_key(|group| {
            let rows = group.iter().flat_map(|trace| &trace.instructions);
            (group[0].method, Reverse(total(rows.map(|row| Some(costs::cost(row))))))
        });
        let (mut isa, mut findings) = (Self::default(), Vec::new());
        findings.extend(groups.is_empty().then(|| nothing_to_show(catalog)));
        let origins: FxHashMap<_, _> = catalog.traces.iter().map(ptr::from_ref).zip(0..).collect();
        for (trace, group) in groups.iter().enumerate() {
            let mut costs = Costs::of(trace, group, catalog);
            costs.dispatch.origin = origins[&ptr::from_ref(group[0])];
            if costs.is_too_tangled {
                let message =
                    "A kernel's control flow is too complex to match its waits to their loads.";
                findings.push(Finding::new(Severity::Warning, "waits_untied", message));
            }
            isa.opcodes.extend(opcodes::of(&costs.instructions, costs.dispatch.cost));
            costs.instructions.sort_by_key(|row| Reverse(row.cost));
            isa.dispatches.push(costs.dispatch);
            isa.instructions.append(&mut costs.instructions);
            isa.lines.append(&mut costs.lines);
            isa.loops.append(&mut costs.loops);
        }
        let gpus: BTreeSet<_> = groups.iter().map(|group| group[0].gpu).collect();
        isa.gpus = gpus.into_iter().map(|gpu| TracedGpu::of(&catalog[gpu])).collect();
        isa.findings = crate::findings::all(catalog, filter, &findings);
        if options.read_sources {
            sources::read_text(&mut isa.lines);
        }
        isa
    }

    /// The instructions, lines and loops of the dispatch at index `trace`.
    pub fn part(&self, trace: usize) -> Part<'_> {
        fn own<T>(rows: &[T], trace: usize, trace_of: impl Fn(&T) -> usize) -> &[T] {
            let start = rows.partition_point(|row| trace_of(row) < trace);
            &rows[start..rows.partition_point(|row| trace_of(row) <= trace)]
        }
        Part {
            instructions: own(&self.instructions, trace, |row| row.trace),
            lines: own(&self.lines, trace, |row| row.trace),
            loops: own(&self.loops, trace, |row| row.trace),
            opcodes: own(&self.opcodes, trace, |row| row.trace),
        }
    }

    /// Cuts the instructions, lines and loops of each dispatch to their first `count`.
    pub fn keep_top(&mut self, count: usize) {
        fn cut<T>(rows: &mut Vec<T>, count: usize, trace: impl Fn(&T) -> usize) {
            let mut seen = (0, 0);
            rows.retain(|row| {
                seen = (trace(row), if seen.0 == trace(row) { seen.1 + 1 } else { 1 });
                seen.1 <= count
            });
        }
        cut(&mut self.instructions, count, |row| row.trace);
        cut(&mut self.lines, count, |row| row.trace);
        cut(&mut self.loops, count, |row| row.trace);
        cut(&mut self.opcodes, count, |row| row.trace);
    }
}

fn nothing_to_show(catalog: &Catalog) -> Finding {
    if catalog.traces.is_empty() {
        let message = "This profile has no instruction data. Collect it with `wavetap record \
                       --instructions --kernel REGEX -- PROGRAM`, or open what `rocprofv3 --att` \
                       or `ncu --csv --page source` wrote.";
        return Finding::new(Severity::Warning, "no_instruction_data", message);
    }
    let describe = |trace: &InstructionTrace| {
        let name = trace.kernel.map_or("a kernel without a name", |name| &catalog.names[name]);
        let name: String = name.chars().take(60).collect();
        trace.dispatch.map_or(name.clone(), |number| format!("dispatch {number} ({name})"))
    };
    let all: Vec<_> = catalog.traces.iter().map(describe).collect();
    let message = format!(
        "The options select no instruction data. The profile has data for {}.",
        listed(&all, 5)
    );
    Finding::new(Severity::Warning, "no_instruction_data", message)
}

/// The sum of the known values, or `None` if none is known.
fn total(figures: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    figures.into_iter().flatten().reduce(u64::saturating_add)
}

fn share(part: u64, all: u64) -> f64 {
    part as f64 / all.max(1) as f64
}
