//! Finds the GPU of a thread trace. Its files give only an agent handle and a dispatch id, which
//! must be looked up in the tables of the same run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use wavetap_profile::{GpuId, Lane, ProcessId};
use wavetap_topology::Gpu;

use super::super::agree;
use super::Import;

/// What the tables of one run say of its dispatches and agents.
#[derive(Default)]
pub(in crate::frame) struct Tables {
    folder: PathBuf,
    run: String,
    /// `None` where several processes have used the id.
    dispatches: FxHashMap<u64, Option<(ProcessId, GpuId)>>,
    handles: FxHashMap<u64, (ProcessId, GpuId)>,
    with_kernels: BTreeSet<(ProcessId, GpuId)>,
}

impl Tables {
    pub fn new(folder: &Path, run: &str) -> Self {
        Self { folder: folder.to_owned(), run: run.to_owned(), ..Self::default() }
    }

    /// Whether the traces of `other` may belong to this run. Decoded traces lie in subfolders.
    fn may_describe(&self, other: &Self) -> bool {
        let pid = |tables: &Self| tables.run.parse::<u32>().ok();
        other.folder.ancestors().take(3).any(|folder| folder == self.folder)
            && agree(&pid(self), &pid(other))
    }
}

impl Import<'_, '_> {
    /// Records that `process` knew `gpu` by this rocprofiler-sdk handle.
    pub fn note_agent_handle(&mut self, process: ProcessId, handle: u64, gpu: GpuId) {
        if let Some(tables) = &mut self.tables {
            tables.handles.insert(handle, (process, gpu));
        }
    }

    #[inline]
    pub(super) fn note_dispatch_number(&mut self, number: u64, lane: Lane) {
        if let Some(tables) = &mut self.tables {
            let place = (lane.process, lane.gpu);
            tables.dispatches.entry(number).or_insert(Some(place)).take_if(|known| *known != place);
        }
    }

    #[inline]
    pub(super) fn note_kernel_for_traces(&mut self, lane: Lane) {
        if let Some(tables) = &mut self.tables {
            tables.with_kernels.insert((lane.process, lane.gpu));
        }
    }

    /// The process and the GPU of a traced dispatch, if the tables of its run tell. `known` is
    /// what the trace itself says of the GPU.
    pub(crate) fn place_of_trace(
        &mut self,
        handle: Option<u32>,
        dispatch: Option<u64>,
        known: &Gpu,
    ) -> Option<(ProcessId, GpuId)> {
        let own = self.tables.as_ref()?;
        let neighbours: Vec<_> =
            self.shared.tables.iter().filter(|it| it.may_describe(own)).collect();
        let by_handle = |tables: &Tables| tables.handles.get(&handle?.into()).copied();
        let by_dispatch = |tables: &Tables| *tables.dispatches.get(&dispatch?)?;
        let by_only_gpu = |tables: &Tables| {
            let is_all_there_is = tables.dispatches.is_empty() && tables.with_kernels.len() == 1;
            tables.with_kernels.first().copied().filter(|_| is_all_there_is)
        };
        let fits = |(_, gpu): &(ProcessId, GpuId)| {
            agree(&self.builder.catalog[*gpu].gpu.arch, &known.arch)
        };
        type Rule<'a> = &'a dyn Fn(&Tables) -> Option<(ProcessId, GpuId)>;
        let rules: [Rule<'_>; 3] = [&by_handle, &by_dispatch, &by_only_gpu];
        let (process, gpu) = rules.into_iter().find_map(|rule| {
            let mut answers = neighbours.iter().filter_map(|tables| rule(tables)).filter(fits);
            let unanimous = answers.next().filter(|first| answers.all(|other| other.1 == first.1));
            rule(own).or(unanimous)
        })?;
        if let Some(handle) = handle {
            self.note_agent_handle(process, handle.into(), gpu);
        }
        Some((process, gpu))
    }
}
