//! Where the time of each rank went.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wavetap_profile::units::listed;
use wavetap_profile::{Catalog, Finding, GpuId, Identity, ProcessId, Severity};

use super::collectives::Delays;
use super::{RankSummary, Seat, rounds};
use crate::findings::may_lack_work;
use crate::summary::pauses::Stretches;
use crate::summary::share;
use crate::summary::work::{Kind, Share, Shares, busy, busy_ns, kernel_ns};

/// A process with timed work on a GPU.
pub struct Member<'a> {
    pub process: ProcessId,
    pub gpu: GpuId,
    pub work: &'a Share,
    pub delays: Delays,
    pub summary: RankSummary,
}

/// By rank, and those without one last.
pub fn members<'a>(
    shares: &'a Shares,
    delays: &FxHashMap<rounds::Member, Delays>,
    catalog: &Catalog,
) -> Vec<Member<'a>> {
    let member = |(&(gpu, process), work): (&(GpuId, ProcessId), &'a Share)| {
        let (span_ns, time) = (work.span?.duration(), |kinds| busy_ns(&[work], kinds));
        let (compute_ns, communication_ns) = (time(&[Kind::Compute]), time(&[Kind::Communication]));
        let (kernel_ns, transfer_ns) = (kernel_ns(&[work]), time(&[Kind::Transfer]));
        let work_ns = if transfer_ns == 0 { kernel_ns } else { time(Kind::ALL) };
        let pauses = Stretches::paused(catalog, |other| other == process);
        let paused_ns = if pauses.is_empty() {
            0
        } else {
            pauses.unknown_in(work.span?, busy(&[work], Kind::ALL))
        };
        let overlap_ns = compute_ns.saturating_sub(kernel_ns.saturating_sub(communication_ns));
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
            communication_ns,
            overlap_ns,
            overlap_share: share(Some(overlap_ns), Some(communication_ns)),
            transfer_ns,
            paused_ns,
            idle_ns: span_ns.saturating_sub(work_ns).saturating_sub(paused_ns),
            reliable: !may_lack_work(gpu, catalog),
            wait_ns: delays.map(|it| it.wait_ns),
            late_ns: delays.map(|it| it.late_ns),
        };
        Some(Member { process, gpu, work, delays: delays.copied().unwrap_or_default(), summary })
    };
    let mut members: Vec<_> = shares.all.iter().filter_map(member).collect();
    members.sort_by_key(|it| {
        (it.summary.seat.rank.is_none(), it.summary.seat.rank, it.process, it.gpu)
    });
    members
}

/// A finding for each GPU on which several ranks ran kernels.
pub fn shared_gpus(members: &[Member<'_>], catalog: &Catalog) -> Vec<Finding> {
    let mut users = BTreeMap::<GpuId, BTreeSet<u32>>::new();
    for Member { gpu, work, summary, .. } in members {
        // Hosts of one make have the same addresses.
        let Seat { device, identity, rank, .. } = &summary.seat;
        let is_sure =
            *identity != Identity::Unresolved && (device.host.is_some() || device.uuid.is_some());
        if is_sure && !work.kernels.is_empty() {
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
