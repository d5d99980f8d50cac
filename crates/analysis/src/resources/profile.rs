//! The kernels of a profile, as they were launched.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use wavetap_codeobj::{CompiledKernel, Resources};
use wavetap_profile::{Catalog, GpuId, NameId, readable_kernel_name};
use wavetap_query::{Error, Filter, Query};

use super::{KernelList, ListedKernel, Lister, Request};
use crate::activity::{KernelTotal, KernelTotals};
use crate::diagnosis::{self, Evidence};
use crate::kernels::{Tabulator, TypicalLaunch, Ways};
use crate::metrics::MetricsFold;

/// A kernel from a trace's code objects, with the code object's bytes and its processor.
type Traced = (CompiledKernel, Rc<[u8]>, Option<String>);

impl KernelList {
    /// The kernels that ran or were traced. GPUs of the same architecture are added up.
    pub fn of_profile(query: &Query, request: &Request) -> Result<Self, Error> {
        let ((totals, metrics), catalog, filter) =
            query.fold((KernelTotals::<Ways>::default(), MetricsFold::for_diagnosis()))?;
        Ok(Self::of_totals(totals, metrics, &catalog, &filter, request))
    }

    /// The same without another scan, for a profile that has no counters or instructions.
    pub fn of_launches(tabulator: &Tabulator, catalog: &Catalog, filter: &Filter) -> Self {
        let (totals, unmeasured) = (tabulator.ways(), MetricsFold::for_diagnosis());
        Self::of_totals(totals, unmeasured, catalog, filter, &Request::default())
    }

    fn of_totals(
        mut totals: KernelTotals<Ways>,
        metrics: MetricsFold,
        catalog: &Catalog,
        filter: &Filter,
        request: &Request,
    ) -> Self {
        totals.add_sums(catalog, filter);
        let (measured, traced) = (metrics.finish(catalog, filter), traced_kernels(catalog, filter));
        let launched = totals.by_gpu().into_iter().flat_map(|(gpu, kernels)| {
            kernels.into_iter().map(move |(name, total)| (gpu, name, total))
        });
        let only_traced = traced.keys().map(|(gpu, name)| (*gpu, *name, KernelTotal::default()));
        let mut by_arch = BTreeMap::<_, (GpuId, NameId, KernelTotal<Ways>)>::new();
        for (gpu, name, total) in launched.chain(only_traced) {
            let arch =
                catalog[gpu].gpu.arch.as_deref().or_else(|| traced.get(&(gpu, name))?.2.as_deref());
            let own = by_arch
                .entry((&catalog.names[name], arch))
                .or_insert_with(|| (gpu, name, KernelTotal::default()));
            own.0 = if traced.contains_key(&(gpu, name)) { gpu } else { own.0 };
            own.2.merge(total);
        }

        let (lister, mut list) =
            (Lister::new(request), Self { advice: measured.advice, ..Self::default() });
        by_arch.retain(|(_, arch), _| request.wants_arch(arch.unwrap_or_default()));
        for ((kernel, arch), (gpu, name, KernelTotal { tally, detail, communicates, .. })) in
            by_arch
        {
            let code = traced.get(&(gpu, name));
            let compiled = code.map(|it| it.0.resources);
            let launch = match detail.heaviest(|_| true) {
                Some((way, own)) => {
                    let resources =
                        compiled.map_or(way.0.resources(), |it| as_launched(it, way.0.resources()));
                    TypicalLaunch::of(way, resources, own.durations().mean_ns, gpu, catalog)
                }
                None => {
                    TypicalLaunch::of_code(arch.unwrap_or_default(), compiled.unwrap_or_default())
                }
            };
            let total_ns = tally.total().filter(|_| tally.count > 0);
            // A collective uses only a few CUs on purpose.
            if measured.diagnoses.get(gpu, name).is_none() && !communicates {
                let (gpu, arch, launch) =
                    (Some(&*catalog[gpu].key), arch.unwrap_or_default(), Some(launch.clone()));
                list.advice.extend(
                    Evidence {
                        kernel: Some(kernel),
                        gpu,
                        arch,
                        total_ns,
                        launch,
                        ..Evidence::default()
                    }
                    .diagnose()
                    .advice,
                );
            }
            list.kernels.push(ListedKernel {
                name: kernel.to_owned(),
                arch: arch.map(str::to_owned),
                limit: measured.diagnoses.get(gpu, name).and_then(|it| it.limit.clone()),
                spills: launch.spills(),
                launch,
                file: None,
                dispatches: Some(tally.count).filter(|count| *count > 0),
                total_ns,
                disassembly: lister.list(code.map(|(kernel, image, _)| (kernel, &**image))),
            });
        }
        list.kernels.sort_by_key(|it| Reverse(it.total_ns));
        if !request.archs.is_empty() {
            let listed = FxHashSet::from_iter(list.kernels.iter().map(|it| &*it.name));
            list.advice.retain(|it| it.kernel.as_deref().is_some_and(|name| listed.contains(name)));
        }
        Self {
            advice: diagnosis::ranked(&list.advice),
            findings: crate::findings::all(catalog, filter, &[]),
            ..list
        }
    }
}

/// The code has the exact registers and the spills, and the launch has the rest.
fn as_launched(compiled: Resources, launched: Resources) -> Resources {
    let workgroup_size = launched.workgroup_size.or(compiled.workgroup_size);
    Resources { lds_bytes: launched.lds_bytes.max(compiled.lds_bytes), workgroup_size, ..compiled }
}

fn traced_kernels(catalog: &Catalog, filter: &Filter) -> BTreeMap<(GpuId, NameId), Traced> {
    let mut kernels = BTreeMap::new();
    for trace in filter.traces(catalog) {
        let Some(name) = trace.kernel.filter(|name| !kernels.contains_key(&(trace.gpu, *name)))
        else {
            continue;
        };
        // The reader of the trace has reported the code objects that cannot be read.
        let images = trace.code_objects.iter().filter_map(|object| object.content.read().ok());
        let own = images.map(Rc::<[u8]>::from).find_map(|image| {
            let is_it =
                |it: &CompiledKernel| readable_kernel_name(&it.symbol) == catalog.names[name];
            let kernel = CompiledKernel::all_in(&image).ok()?.into_iter().find(is_it)?;
            let processor =
                wavetap_codeobj::AmdObject::parse(&image).ok().and_then(|it| it.processor);
            Some((kernel, image, processor))
        });
        kernels.extend(own.map(|own| ((trace.gpu, name), own)));
    }
    kernels
}
