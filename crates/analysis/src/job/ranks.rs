//! Where the time of each rank went.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wavetap_profile::units::listed;
use wavetap_profile::{
    Catalog, Finding, GpuId, Identity, NameId, ProcessId, Severity, Span, Stretches,
};
use wavetap_query::clocks;

use super::collectives::Delays;
use super::mpi::{self, Mpi};
use super::{RankSummary, Seat};
use crate::activity::{GpuActivity, KernelTotal, KernelTotals, Kind, Share, share};
use crate::findings::may_lack_work;

/// A process with timed work on a GPU.
pub struct Member<'a> {
    pub process: ProcessId,
    pub gpu: GpuId,
    pub work: &'a Share,
    /// `None` if the process ran only transfers.
    pub kernels: Option<&'a FxHashMap<NameId, KernelTotal>>,
    pub delays: Delays,
    pub mpi: Option<&'a mpi::Rank>,
    /// How much less than the median rank this one waited in MPI's steady state, capped at the time
    /// that others waited for it.
    pub mpi_late_ns: Option<u64>,
    pub summary: RankSummary,
}

/// Sorted by rank. Processes without a rank come last.
pub fn members<'a>(
    gpus: &[(GpuId, &'a GpuActivity)],
    kernels: &'a KernelTotals,
    (delays, mpi): (&FxHashMap<clocks::Member, Delays>, &'a Mpi),
    has_communication: bool,
    catalog: &Catalog,
) -> Vec<Member<'a>> {
    let mut waits: Vec<_> =
        mpi.ranks.values().filter_map(|it| Some(it.waits?.own_steady_ns)).collect();
    waits.sort_unstable();
    let member = |gpu, &(process, ref work): &'a (ProcessId, Share)| {
        let (span_ns, kernel_ns, work_ns) = (work.span?.duration(), work.kernels.ns, work.all.ns);
        let [compute_ns, mut communication_ns, transfer_ns] = work.by_kind.map(|busy| busy.ns);
        let paused_ns = work.pauses.unknown_in(work.span?, work.busy());
        let mut overlap_ns = compute_ns.saturating_sub(kernel_ns.saturating_sub(communication_ns));
        let mpi = mpi.ranks.get(&process);
        let length = |stretches: &Stretches| {
            stretches.spans().map(Span::duration).fold(0, u64::saturating_add)
        };
        if let Some(mpi) = mpi {
            let all: Stretches =
                mpi.calls.spans().chain(work.busy_with(Kind::Communication)).collect();
            communication_ns = length(&all);
            overlap_ns = work
                .busy_with(Kind::Compute)
                .map(|it| all.overlap(it))
                .fold(0, u64::saturating_add);
        }
        let mpi_waits = mpi.and_then(|mpi| mpi.waits);
        let mpi_late_ns = mpi_waits
            .map(|own| waits[waits.len() / 2].saturating_sub(own.own_steady_ns).min(own.caused_ns));
        let sum =
            |one: Option<u64>, other| one.into_iter().chain(other).reduce(u64::saturating_add);
        let (entry, delays) = (&catalog[gpu], delays.get(&(process, Some(gpu))));
        let mut device = entry.gpu.clone();
        device.host = device.host.or_else(|| catalog[process].host.clone());
        let summary = RankSummary {
            seat: Seat {
                rank: catalog[process].rank,
                process: catalog[process].key.clone(),
                gpu: entry.key.clone(),
                device,
                identity: entry.identity,
            },
            span_ns,
            compute_ns,
            communication_ns: has_communication.then_some(communication_ns),
            overlap_ns: has_communication.then_some(overlap_ns),
            mpi_ns: mpi.map(|mpi| length(&mpi.calls)),
            overlap_share: share(Some(overlap_ns), Some(communication_ns)),
            transfer_ns,
            paused_ns,
            idle_ns: span_ns.saturating_sub(work_ns).saturating_sub(paused_ns),
            reliable: !may_lack_work(gpu, catalog),
            wait_ns: sum(delays.map(|it| it.wait_ns), mpi_waits.map(|it| it.own_ns)),
            late_ns: sum(delays.map(|it| it.late_ns), mpi_late_ns),
        };
        let (kernels, delays) =
            (kernels.0.get(&(gpu, process)), delays.copied().unwrap_or_default());
        Some(Member { process, gpu, work, kernels, delays, mpi, mpi_late_ns, summary })
    };
    let shares = gpus.iter().flat_map(|(gpu, it)| it.shares.iter().map(|share| (*gpu, share)));
    let mut members: Vec<_> = shares.filter_map(|(gpu, share)| member(gpu, share)).collect();
    members.sort_by_key(|it| {
        (it.summary.seat.rank.is_none(), it.summary.seat.rank, it.process, it.gpu)
    });
    members
}

/// A finding for each GPU on which several ranks ran kernels.
pub fn shared_gpus(members: &[Member<'_>], catalog: &Catalog) -> Vec<Finding> {
    let mut users = BTreeMap::<GpuId, BTreeSet<u32>>::new();
    for Member { gpu, kernels, summary, .. } in members {
        // Identical hosts have the same PCI addresses, so an address alone does not identify a GPU.
        let Seat { device, identity, rank, .. } = &summary.seat;
        let is_sure =
            *identity != Identity::Unresolved && (device.host.is_some() || device.uuid.is_some());
        if is_sure && kernels.is_some() {
            users.entry(*gpu).or_default().extend(*rank);
        }
    }
    let finding = |(gpu, ranks): (GpuId, BTreeSet<u32>)| {
        let entry = &catalog[gpu];
        let message = format!(
            "Ranks {} ran kernels on one GPU, {}{}, and so slowed each other. Have each rank \
             choose its device by its local rank before it first uses one.",
            listed(&Vec::from_iter(ranks), 8),
            entry.label().trim_start_matches("GPU "),
            entry.gpu.host.as_ref().map(|host| format!(" of {host}")).unwrap_or_default(),
        );
        Finding::new(Severity::Warning, "gpu_shared", message).on(gpu)
    };
    users.into_iter().filter(|(_, ranks)| ranks.len() > 1).map(finding).collect()
}
