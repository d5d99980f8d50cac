//! Copies, as AMD's tools describe them.

use rustc_hash::FxHashMap;
use wavetap_profile::{GpuId, Lane, ProcessId, Transfer, TransferKind};
use wavetap_topology::{Gpu, Vendor};

use crate::frame::{DeviceId, Import};

/// The kind that `name` spells in any of the tools' ways, such as `CopyHostToDevice` or
/// `MEMORY_COPY_HOST_TO_DEVICE`. `None` if it is neither a copy nor a fill.
pub fn transfer_kind(name: &str) -> Option<TransferKind> {
    let name = name.replace(['_', '-', ' '], "").to_ascii_lowercase();
    let kinds = [
        ("hosttodevice", TransferKind::HostToDevice),
        ("devicetohost", TransferKind::DeviceToHost),
        ("devicetodevice", TransferKind::DeviceToDevice),
        ("hosttohost", TransferKind::HostToHost),
        ("peertopeer", TransferKind::PeerToPeer),
        ("memcpyhtod", TransferKind::HostToDevice),
        ("memcpydtoh", TransferKind::DeviceToHost),
        ("memcpydtod", TransferKind::DeviceToDevice),
        ("memcpyhtoh", TransferKind::HostToHost),
        ("memcpyptop", TransferKind::PeerToPeer),
        ("fill", TransferKind::Fill),
        ("memset", TransferKind::Fill),
        ("copy", TransferKind::Copy),
        ("memcpy", TransferKind::Copy),
    ];
    kinds.into_iter().find(|(word, _)| name.contains(word)).map(|(_, kind)| kind)
}

/// Sets the source and destination of `transfer`. It goes on the source's lane if that is a GPU, or
/// else on the destination's. Returns `None` if neither end is a GPU.
pub fn between(
    mut transfer: Transfer,
    source_gpu: Option<GpuId>,
    destination_gpu: Option<GpuId>,
) -> Option<Transfer> {
    transfer.lane.gpu = source_gpu.or(destination_gpu)?;
    if source_gpu.zip(destination_gpu).is_some_and(|(from, to)| from != to) {
        transfer.kind = TransferKind::PeerToPeer;
    }
    Some(Transfer { source_gpu, destination_gpu, ..transfer })
}

/// Puts `transfer` on `gpu`, and makes that its source or destination as its kind implies.
pub fn on(gpu: GpuId, mut transfer: Transfer) -> Transfer {
    transfer.lane.gpu = gpu;
    match transfer.kind {
        TransferKind::HostToDevice | TransferKind::Fill => transfer.destination_gpu = Some(gpu),
        TransferKind::DeviceToHost => transfer.source_gpu = Some(gpu),
        _ => {}
    }
    transfer
}

/// Assigns copies that name no GPU to the GPU of their process's kernels, if it used only one.
#[derive(Default)]
pub struct Unplaced {
    /// `None` once a process has used several.
    only_gpus: FxHashMap<ProcessId, Option<GpuId>>,
    waiting: Vec<Transfer>,
}

impl Unplaced {
    pub fn saw_work_on(&mut self, lane: Lane) {
        let only = self.only_gpus.entry(lane.process).or_insert(Some(lane.gpu));
        only.take_if(|gpu| *gpu != lane.gpu);
    }

    pub fn only_gpu(&self, process: ProcessId) -> Option<GpuId> {
        *self.only_gpus.get(&process)?
    }

    /// Holds a copy whose `lane.gpu` is not set yet.
    pub fn add(&mut self, transfer: Transfer) {
        self.waiting.push(transfer);
    }

    pub fn finish(self, import: &mut Import<'_, '_>) {
        let known = Gpu { vendor: Some(Vendor::Amd), ..Gpu::default() };
        for transfer in &self.waiting {
            let process = transfer.lane.process;
            let unstated = || import.gpu(process, DeviceId::Unstated, "none", &known);
            let gpu = self.only_gpu(process).unwrap_or_else(unstated);
            import.add_transfer(on(gpu, *transfer));
        }
    }
}
