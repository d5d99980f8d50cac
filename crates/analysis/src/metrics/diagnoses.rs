//! Brings together what is known of each counted or traced kernel.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::{Catalog, GpuId, NameId};

use crate::activity::{KernelTotal, KernelTotals};
use crate::diagnosis::{Code, Counted, Diagnoses, Diagnosis, Evidence};
use crate::isa::{ByKernel, Isa};
use crate::kernels::{Configuration, TypicalLaunch, Way, Ways};
use crate::metrics::gpu::CountedKernel;

/// Diagnoses kernels one by one, and keeps the results.
pub(super) struct Diagnoser<'a> {
    catalog: &'a Catalog,
    launched: BTreeMap<GpuId, FxHashMap<NameId, KernelTotal<Ways>>>,
    /// The traced kernels that have not been diagnosed yet.
    traced: ByKernel<'a>,
    done: Diagnoses,
}

impl<'a> Diagnoser<'a> {
    pub fn new(catalog: &'a Catalog, launches: KernelTotals<Ways>, isa: &'a Isa) -> Self {
        let launched = launches.by_gpu();
        Self { catalog, launched, traced: isa.by_kernel(), done: Diagnoses::default() }
    }

    /// The GPUs that ran kernels, counted or not.
    pub fn working_gpus(&self) -> impl Iterator<Item = GpuId> {
        self.launched.keys().copied()
    }

    pub fn diagnose(
        &mut self,
        gpu: GpuId,
        name: NameId,
        counted: Option<(&CountedKernel, Counted)>,
    ) -> Diagnosis {
        let (catalog, dispatches) =
            (self.catalog, self.traced.remove(&(gpu, name)).unwrap_or_default());
        let all = self.launched.get(&gpu).and_then(|kernels| kernels.get(&name));
        let heaviest = |is_wanted: &dyn Fn(&Configuration) -> bool| all?.detail.heaviest(is_wanted);
        let (launch, total_ns) = match &counted {
            Some((CountedKernel { time, longest }, _)) => {
                let own = longest.map(|(_, configuration)| configuration);
                let caller = heaviest(&|it| Some(*it) == own).map(|(way, _)| way.1);
                let mean_ns = time.total_ns.map(|ns| ns / time.dispatches.max(1));
                (own.map(|own| (Way(own, caller.unwrap_or_default()), mean_ns)), time.total_ns)
            }
            None => {
                let launch =
                    heaviest(&|_| true).map(|(way, tally)| (way, tally.durations().mean_ns));
                let traced =
                    dispatches.iter().map(|(it, _)| it.dispatches.len() as u64).sum::<u64>();
                (
                    launch,
                    all.and_then(|it| {
                        it.tally.durations().mean_ns?.checked_mul(traced.min(it.tally.count))
                    }),
                )
            }
        };
        let (key, kernel) = (&catalog[gpu].key, &catalog.names[name]);
        let traced_arch = dispatches.first().and_then(|(it, _)| it.arch.as_deref());
        let evidence = Evidence {
            kernel: Some(kernel),
            gpu: Some(key),
            arch: catalog[gpu].gpu.arch.as_deref().or(traced_arch).unwrap_or_default(),
            total_ns,
            counted: counted.map(|(_, counted)| counted),
            code: Code::of(&dispatches),
            launch: launch.map(|(way, mean_ns)| {
                TypicalLaunch::of(way, way.0.resources(), mean_ns, gpu, catalog)
            }),
        };
        let diagnosis = evidence.diagnose();
        self.done.add(gpu, name, diagnosis.clone());
        diagnosis
    }

    /// Adds the kernels that have instructions and no counters.
    pub fn finish(mut self) -> Diagnoses {
        while let Some(&(gpu, name)) = self.traced.keys().next() {
            self.diagnose(gpu, name, None);
        }
        self.done
    }
}
