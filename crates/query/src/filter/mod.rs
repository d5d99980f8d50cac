//! `--gpu`, `--kernel`, `--from` and `--to`, which mean the same for every command.

mod absence;
mod sieve;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use regex::Regex;
use wavetap_profile::units::duration;
use wavetap_profile::{
    Call, Catalog, Collective, Columns, Dispatch, Finding, GpuId, InstructionTrace, Range, Sample,
    Severity, Span, Stretches, Total, TotalOf, Transfer, Unfinished,
};
use wavetap_topology::{Candidate, SelectError, Selector};

pub use absence::Absence;
pub(crate) use sieve::Seen;
pub use sieve::Sieve;

/// The part of a profile that a user asks for.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The GPUs whose work is kept.
    pub gpus: Option<Selector>,
    /// Keeps the kernels whose names match, and drops all transfers.
    pub kernel: Option<Regex>,
    /// An offset from the start of the profile. Keeps GPU work that starts at or after it, and
    /// calls and ranges that overlap the selected time.
    pub from: Option<Duration>,
    /// The end of the selected time, as an offset from the start of the profile.
    pub to: Option<Duration>,
    /// Counters and traces are kept if their dispatch has one of these numbers. Empty for all.
    pub counted: Vec<RangeInclusive<u64>>,
    /// Kernels whose names match any of these patterns count as communication.
    pub communication: Vec<Regex>,
}

/// A [`Selection`], resolved against one profile.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    selection: Selection,
    gpus: Option<BTreeSet<GpuId>>,
    time: Option<Span>,
    /// Filled in by a scan.
    pub(crate) users: absence::Users,
}

impl Selection {
    /// Whether nothing is left out or changed.
    pub fn keeps_all(&self) -> bool {
        self.gpus.is_none() && self.is_only_of_gpus()
    }

    /// Whether nothing is left out or changed, apart from the choice of GPUs.
    pub fn is_only_of_gpus(&self) -> bool {
        !self.has_time()
            && self.kernel.is_none()
            && self.counted.is_empty()
            && self.communication.is_empty()
    }

    /// Whether `--from` or `--to` is set.
    pub fn has_time(&self) -> bool {
        self.from.or(self.to).is_some()
    }

    /// Whether the selection can be resolved only after all inputs have been read.
    pub(crate) fn needs_catalog(&self) -> bool {
        self.gpus.is_some() || self.has_time()
    }

    /// `columns`, plus the columns that the sieve needs to filter their rows.
    pub(crate) fn with_needs(&self, mut columns: Columns) -> Columns {
        const TIMES: &[&str] = &["start_ns", "end_ns"];
        if !self.is_only_of_gpus() {
            columns =
                columns.widened::<Dispatch>(&["kernel", "collective"]).widened::<Dispatch>(TIMES);
            columns = columns.widened::<Unfinished>(&["name", "submitted_ns"]);
            columns = columns.widened::<Call>(TIMES).widened::<Range>(TIMES);
            columns = columns.widened::<wavetap_profile::Message>(TIMES);
            columns = columns
                .widened::<wavetap_profile::ThreadSample>(&["start_ns", "end_ns", "samples"]);
            columns = columns.widened::<Collective>(&["called_ns"]).widened::<Collective>(TIMES);
        }
        columns.widened::<Transfer>(&["kind"]).widened::<Transfer>(TIMES).widened::<Sample>(TIMES)
    }

    /// Resolves the selection against the profile of `catalog`.
    pub fn settle(&self, catalog: &Catalog) -> Result<Filter, SelectError> {
        let origin = catalog.recorded().map_or(0, |recorded| recorded.start);
        let after =
            |time: Duration| origin.saturating_add(time.as_nanos().try_into().unwrap_or(i64::MAX));
        let (start, end) = (self.from.map_or(i64::MIN, after), self.to.map_or(i64::MAX, after));
        let gpus = self.gpus.as_ref().map(|selector| select(selector, catalog)).transpose()?;
        Ok(Filter { gpus, time: self.has_time().then_some(Span { start, end }), ..self.into() })
    }
}

fn select(selector: &Selector, catalog: &Catalog) -> Result<BTreeSet<GpuId>, SelectError> {
    let (ids, mut candidates): (Vec<_>, Vec<_>) = (catalog.gpus())
        .map(|(id, it)| (id, Candidate { labels: vec![&it.key], ..Candidate::new(&it.gpu) }))
        .unzip();
    for aliases in &catalog.aliases {
        let Ok(index) = ids.binary_search(&aliases.gpu) else { continue };
        let candidate = &mut candidates[index];
        add_new(&mut candidate.labels, aliases.label.as_deref());
        add_new(&mut candidate.hip, aliases.hip);
        add_new(&mut candidate.cuda, aliases.cuda);
        add_new(&mut candidate.hsa_agent, aliases.hsa_agent);
    }
    Ok(selector.select(&candidates, None)?.into_iter().map(|index| ids[index]).collect())
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, item: Option<T>) {
    list.extend(item.filter(|item| !list.contains(item)));
}

/// Resolves only the parts of the selection that need no catalog.
impl From<&Selection> for Filter {
    fn from(selection: &Selection) -> Self {
        Self { selection: selection.clone(), ..Self::default() }
    }
}

impl Filter {
    /// Keeps all the work of one GPU.
    pub fn of_gpu(gpu: GpuId) -> Self {
        Self { gpus: Some([gpu].into()), ..Self::default() }
    }

    pub(crate) fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Whether nothing is left out or changed.
    pub fn keeps_all(&self) -> bool {
        self.gpus.is_none() && self.selection.keeps_all()
    }

    /// Whether a GPU is among those asked for.
    pub fn keeps_gpu(&self, gpu: GpuId) -> bool {
        self.gpus.as_ref().is_none_or(|gpus| gpus.contains(&gpu))
    }

    /// Whether a kernel is among those asked for.
    pub fn keeps_kernel(&self, name: &str) -> bool {
        self.selection.kernel.as_ref().is_none_or(|pattern| pattern.is_match(name))
    }

    /// The selected time. An open end is `i64::MIN` or `i64::MAX`.
    pub fn time(&self) -> Option<Span> {
        self.time
    }

    /// The imported totals that are kept. Totals have no timestamps, so a time filter drops them
    /// all.
    pub fn totals<'a>(&self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Total> {
        catalog.totals.iter().filter(|total| self.keeps_total(catalog, total))
    }

    fn keeps_total(&self, catalog: &Catalog, total: &Total) -> bool {
        let matches = |pattern: &Regex| match total.of {
            TotalOf::Kernel => pattern.is_match(&catalog.names[total.name]),
            TotalOf::Transfer => false,
            TotalOf::Call | TotalOf::Range => true,
        };
        self.time.is_none()
            && total.gpu.is_none_or(|gpu| self.keeps_gpu(gpu))
            && self.selection.kernel.as_ref().is_none_or(matches)
    }

    /// The traced and sampled dispatches that are kept. A dispatch without a name matches no
    /// pattern, and one without a timestamp is dropped by any time filter.
    pub fn traces<'a>(&self, catalog: &'a Catalog) -> impl Iterator<Item = &'a InstructionTrace> {
        catalog.traces.iter().filter(move |trace| {
            let name = trace.kernel.map(|name| &catalog.names[name]);
            let start = catalog.trace_start(trace);
            let has_number =
                |ids: &RangeInclusive<u64>| trace.dispatch.is_some_and(|id| ids.contains(&id));
            self.keeps_gpu(trace.gpu)
                && (self.selection.counted.is_empty()
                    || self.selection.counted.iter().any(has_number))
                && self
                    .selection
                    .kernel
                    .as_ref()
                    .is_none_or(|it| name.is_some_and(|name| it.is_match(name)))
                && self.time.is_none_or(|it| start.is_some_and(|at| it.start <= at && at < it.end))
        })
    }

    /// Whether dispatches are selected by number. Only counted or traced dispatches have numbers.
    pub fn selects_by_number(&self) -> bool {
        !self.selection.counted.is_empty()
    }

    /// Whether the filter drops work by name, so that gaps between the kept kernels may not be
    /// idle.
    pub fn thins_out_work(&self) -> bool {
        self.selection.kernel.is_some()
    }

    /// The finding to report if no kernel is kept. `None` without `--kernel`.
    pub fn no_match(&self) -> Option<Finding> {
        let is_narrowed = self.selection.gpus.is_some() || self.selection.has_time();
        let message = format!(
            "No kernel{} matches --kernel {}. The pattern is a regular expression, so escape \
             ( ) [ ] and * with a backslash. Part of the name is enough.",
            if is_narrowed { " that the other filters keep" } else { "" },
            self.selection.kernel.as_ref()?
        );
        Some(Finding::new(Severity::Warning, "no_match", message))
    }

    /// [`no_match`](Self::no_match), if `--kernel` matches no name at all. `catalog` must have the
    /// kernels' names.
    pub fn no_name_matches(&self, catalog: &Catalog) -> Option<Finding> {
        self.no_match().filter(|_| !catalog.names.texts().any(|name| self.keeps_kernel(name)))
    }

    /// A finding if nothing was recorded in the selected time.
    pub fn time_not_recorded(&self, catalog: &Catalog) -> Option<Finding> {
        let time = self.time?;
        (Stretches::recorded(catalog, |_| true).overlap(time) == 0).then_some(())?;
        let reason = match catalog.recorded() {
            Some(whole) if time.start >= whole.end => {
                format!("the profile ends at {}", duration(whole.duration()))
            }
            Some(_) => "the recording was paused, or no process was running".to_owned(),
            None => "the profile has no times".to_owned(),
        };
        let message =
            format!("Nothing was recorded in the time that --from and --to select: {reason}.");
        Some(Finding::new(Severity::Warning, "time_not_recorded", message))
    }

    /// Removes from `catalog` the totals and traced dispatches that the filter drops.
    pub fn thin_out(&self, catalog: &mut Catalog) {
        if !self.keeps_all() {
            catalog.traces = self.traces(catalog).cloned().collect();
            catalog.totals = self.totals(catalog).cloned().collect();
        }
    }
}
