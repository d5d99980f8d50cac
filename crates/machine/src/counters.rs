//! What each GPU can count: the result of `wavetap counters`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use regex::Regex;
use serde::Serialize;
use wavetap_counters::{
    Catalogue, Counter, Definition, Extent, NoCounters, Plan, PlanError, Shape, Sources,
};
use wavetap_topology::{
    DeviceView, Gpu, Problem, SelectError, Selector, Severity, Vendor, Visibility,
};

use crate::devices::{Identity, selected_views};

/// What to list for each GPU.
#[derive(Debug, Default)]
pub struct Request {
    /// Only counters whose name matches one of these. Empty for all.
    pub names: Vec<Regex>,
    /// Whether to list the named counter sets.
    pub sets: bool,
    /// The counters and sets to plan passes for. Empty for no plan.
    pub plan: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct CounterListing {
    /// The ROCm definitions file that was read in addition to wavetap's own.
    pub definitions: Option<PathBuf>,
    /// Every requested GPU, including those whose counters are unknown.
    pub gpus: Vec<CountingGpu>,
    /// What could not be listed or planned.
    pub findings: Vec<Problem>,
}

/// One GPU, or any GPU of an architecture.
#[derive(Debug, Serialize)]
pub struct CountingGpu {
    /// For an architecture, only `arch` and `vendor` are set.
    #[serde(flatten)]
    pub gpu: Gpu,
    /// `None` for an architecture.
    pub identity: Option<Identity>,
    /// The name that `--gpu` accepts for this GPU.
    pub selector: Option<String>,
    /// Shared by GPUs with the same architecture and shape.
    #[serde(flatten)]
    pub offer: Arc<Offer>,
}

/// What a GPU can count.
#[derive(Debug, Default, Serialize)]
pub struct Offer {
    /// Why its counters are unknown, if they are.
    pub unavailable: Option<String>,
    /// The GPU's unit counts, which determine the sizes of the dimensions.
    pub shape: Shape,
    pub blocks: Vec<ListedBlock>,
    /// The counters that match the request.
    pub counters: Vec<ListedCounter>,
    /// The named sets, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sets: Option<Vec<ListedSet>>,
    /// The passes, if they were requested and could be planned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    /// Why the passes could not be planned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_error: Option<String>,
}

/// A part of the GPU that has counters.
#[derive(Debug, Serialize)]
pub struct ListedBlock {
    /// Such as `TCC`.
    pub name: String,
    /// How many events it counts in one pass.
    pub slots: u32,
    /// The dimensions along which the block is replicated, if known.
    pub dimensions: Option<Vec<Extent>>,
}

#[derive(Debug, Serialize)]
pub struct ListedCounter {
    /// The name that `record --counters` takes.
    pub name: String,
    /// `None` for a derived counter that needs several blocks, or none.
    pub block: Option<String>,
    /// What one count stands for.
    pub unit: Option<String>,
    /// Whether it is computed from other counters.
    pub derived: bool,
    /// Whether its value can have a fraction.
    pub floating: bool,
    /// The dimensions of the counter's values. Empty for a single value.
    pub dimensions: Option<Vec<Extent>>,
    /// The number that selects a hardware counter.
    pub event: Option<u32>,
    /// How a derived counter is computed.
    pub formula: Option<String>,
    pub description: String,
    /// `wavetap`, `rocm` or `cupti`.
    pub source: &'static str,
}

#[derive(Debug, Serialize)]
pub struct ListedSet {
    /// The name that `record --counters` takes.
    pub name: &'static str,
    pub description: &'static str,
    pub passes: Option<usize>,
    /// The counter names, as profiles store them.
    pub counters: Vec<String>,
}

impl CounterListing {
    /// Lists the counters of each architecture, without a GPU.
    pub fn of_architectures(
        architectures: &[String],
        sources: &Sources,
        request: &Request,
    ) -> Result<Self, NoCounters> {
        let mut listing = Self::new(sources);
        for arch in architectures {
            let catalogue = sources.catalogue(arch)?;
            let arch = catalogue.arch();
            let vendor = if arch.starts_with("gfx") { Vendor::Amd } else { Vendor::Nvidia };
            let gpu = Gpu { arch: Some(arch.to_owned()), vendor: Some(vendor), ..Gpu::default() };
            let offer = Arc::new(listing.offer(&catalogue, request));
            listing.gpus.push(CountingGpu { gpu, identity: None, selector: None, offer });
        }
        Ok(listing)
    }

    /// Lists all GPUs, or those that `selector` picks. A GPU with unknown counters gets a finding.
    pub fn of_machine(
        visibility: &Visibility,
        selector: Option<&Selector>,
        sources: &Sources,
        request: &Request,
    ) -> Result<Self, SelectError> {
        let mut listing = Self::new(sources);
        for doubt in &visibility.machine.warnings {
            listing.warn("topology_in_doubt", doubt.clone());
        }
        let mut offers = HashMap::new();
        for DeviceView { device, .. } in selected_views(visibility, selector)? {
            let arch = device.gpu.arch.as_deref();
            let offer = offers.entry((arch, device.shape)).or_insert_with(|| {
                let unknown = |reason| Offer { unavailable: Some(reason), ..Offer::default() };
                Arc::new(match arch.map(|arch| sources.catalogue(arch)) {
                    Some(Ok(found)) => listing.offer(&found.with_shape(device.shape), request),
                    Some(Err(error)) => unknown(error.to_string()),
                    None => unknown("its architecture cannot be read".to_owned()),
                })
            });
            let selector = device.short_name();
            if let Some(reason) = &offer.unavailable {
                listing.warn("counters_unknown", format!("{selector}: {reason}"));
            }
            let identity = Identity::of(device);
            listing.gpus.push(CountingGpu {
                gpu: device.gpu.clone(),
                identity: Some(identity),
                selector: Some(selector),
                offer: offer.clone(),
            });
        }
        Ok(listing)
    }

    /// The first reason, if a plan was asked for and no GPU has one.
    pub fn why_no_plan(&self) -> Option<&str> {
        let none = self.gpus.iter().all(|gpu| gpu.offer.plan.is_none());
        self.gpus.iter().find_map(|gpu| gpu.offer.plan_error.as_deref()).filter(|_| none)
    }

    /// Adds a finding, unless it is there already.
    fn warn(&mut self, code: &'static str, message: String) {
        if self.findings.iter().all(|finding| finding.message != message) {
            self.findings.push(Problem {
                code,
                severity: Severity::Warning,
                message,
                fix: Vec::new(),
            });
        }
    }

    fn new(sources: &Sources) -> Self {
        let definitions = sources.file().map(PathBuf::from);
        let mut listing = Self { definitions, gpus: Vec::new(), findings: Vec::new() };
        if let Some(problem) = &sources.problem {
            listing.warn(
                "definitions_unreadable",
                format!("{problem}; only wavetap's built-in counters are listed"),
            );
        }
        listing
    }

    fn offer(&mut self, catalogue: &Catalogue, request: &Request) -> Offer {
        self.note_left_out(catalogue);
        let is_wanted = |counter: &&Counter| {
            request.names.is_empty()
                || request.names.iter().any(|name| name.is_match(&counter.name))
        };
        let blocks = catalogue.blocks().map(|block| ListedBlock {
            name: block.name.clone(),
            slots: block.slots,
            dimensions: catalogue.block_extents(block),
        });
        let listed_set = |set: wavetap_counters::Set| ListedSet {
            name: set.name,
            description: set.description,
            passes: catalogue.plan(&[set.name]).ok().map(|plan| plan.passes.len()),
            counters: set.counters,
        };
        let plan = (!request.plan.is_empty()).then(|| catalogue.plan(&request.plan));
        let plan_error =
            plan.as_ref().and_then(|plan| plan.as_ref().err()).map(PlanError::to_string);
        if let Some(message) = &plan_error {
            self.warn("no_plan", message.clone());
        }
        Offer {
            unavailable: None,
            shape: catalogue.shape(),
            blocks: blocks.collect(),
            counters: (catalogue.counters().filter(is_wanted))
                .map(|counter| ListedCounter::new(counter, catalogue))
                .collect(),
            sets: request.sets.then(|| catalogue.sets().into_iter().map(listed_set).collect()),
            plan: plan.and_then(Result::ok),
            plan_error,
        }
    }

    fn note_left_out(&mut self, catalogue: &Catalogue) {
        const MOST: usize = 5;
        let (all, arch) = (catalogue.left_out(), catalogue.arch());
        if all.is_empty() {
            return;
        }
        let first = all.iter().take(MOST).map(|(name, reason)| format!("{name} ({reason})"));
        let more = (all.len() > MOST).then(|| format!("and {} more", all.len() - MOST));
        let list = first.chain(more).collect::<Vec<_>>().join(", ");
        self.warn(
            "definitions_left_out",
            format!("ROCm's definitions for {arch} that cannot be used: {list}"),
        );
    }
}

impl ListedCounter {
    fn new(counter: &Counter, catalogue: &Catalogue) -> Self {
        let own = if catalogue.is_from_rocm(&counter.name) { "rocm" } else { "wavetap" };
        let (event, formula, source) = match &counter.definition {
            Definition::Event(event) => (Some(*event), None, own),
            Definition::Formula(formula) => (None, Some(formula.to_string()), own),
            Definition::Vendor { .. } => (None, None, "cupti"),
        };
        Self {
            name: counter.name.clone(),
            block: counter.block.clone(),
            unit: Some(counter.unit.clone()).filter(|unit| !unit.is_empty()),
            derived: counter.is_derived(),
            floating: counter.floating,
            dimensions: catalogue.extents(&counter.name),
            event,
            formula,
            description: counter.description.clone(),
            source,
        }
    }
}
