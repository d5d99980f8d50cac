//! Kernels and transfers, from their submission to their end.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Dispatch, Event, GpuId, Lane, NameId, Span, Transfer, TransferKind, Unfinished,
};
use wavetap_wire::log::{self, Finished, GraphNode, Memory, Work};

use super::{Recording, time};

#[derive(Default)]
pub struct InFlight {
    submitted: FxHashMap<u64, Submitted>,
    /// HIP may do one copy as several pieces. They are joined by correlation id and GPU.
    copies: BTreeMap<(u64, GpuId), JoinedCopy>,
    /// For each GPU, the number of kernels and transfers that ended without usable timestamps.
    pub untimed: BTreeMap<GpuId, u64>,
    /// For each GPU, how much work ended after the program began to exit, and the latest such end.
    pub after_exit: BTreeMap<GpuId, (u64, i64)>,
}

impl InFlight {
    pub fn is_empty(&self) -> bool {
        self.submitted.is_empty()
    }

    pub fn withdraw(&mut self, id: u64) {
        let Some(Submitted { row: LoggedWork::Piece(key), .. }) = self.submitted.remove(&id) else {
            return;
        };
        let Some(copy) = self.copies.get_mut(&key) else { return };
        copy.pieces_in_flight -= 1;
        if copy.pieces_in_flight == 0 && copy.transfer.span().is_none() {
            self.copies.remove(&key);
        }
    }
}

struct Submitted {
    row: LoggedWork,
    time: Option<i64>,
}

enum LoggedWork {
    Dispatch(Dispatch, Option<GraphNode>),
    Transfer(Transfer),
    Piece((u64, GpuId)),
}

struct JoinedCopy {
    transfer: Transfer,
    pieces_in_flight: u32,
}

/// The row of a kernel that has no times yet.
pub fn dispatch_of(work: &Work, kernel: &log::Kernel, lane: Lane, name: NameId) -> Dispatch {
    Dispatch {
        lane,
        kernel: name,
        correlation: work.correlation,
        graph: work.graph,
        grid: kernel.grid.map(Some),
        workgroup: kernel.workgroup.map(Some),
        lds_bytes: Some(kernel.lds_bytes),
        scratch_bytes: Some(kernel.scratch_bytes),
        vgprs: kernel.registers.vector,
        agprs: kernel.registers.accumulation,
        sgprs: kernel.registers.scalar,
        ..Dispatch::default()
    }
}

/// When work ran, if the runtime had usable times.
pub fn span_of(finished: &Finished) -> Option<Span> {
    let span = Span { start: time(finished.start), end: time(finished.end) };
    (0 < span.start && span.start <= span.end).then_some(span)
}

impl Recording<'_, '_> {
    pub(super) fn add_work(&mut self, work: Work) -> Option<()> {
        let Work { stream, queue, correlation, graph, pageable, .. } = work;
        let lane =
            Lane { gpu: self.devices.gpu(work.device)?, process: self.process, stream, queue };
        let caller = self.callers.of(&work);
        let row = if let Some(kernel) = &work.kernel {
            let dispatch = dispatch_of(&work, kernel, lane, self.name(kernel.name)?);
            let code_object = self.optional_name(work.code_object)?;
            LoggedWork::Dispatch(Dispatch { caller, code_object, ..dispatch }, work.node)
        } else {
            let logged = work.transfer?;
            let transfer = Transfer {
                lane,
                correlation,
                graph,
                caller,
                pageable,
                ..self.describe(logged, lane.gpu)
            };
            match correlation.filter(|_| logged.whole_call) {
                Some(correlation) => {
                    let key = (correlation, lane.gpu);
                    self.work
                        .copies
                        .entry(key)
                        .or_insert(JoinedCopy { transfer, pieces_in_flight: 0 })
                        .pieces_in_flight += 1;
                    LoggedWork::Piece(key)
                }
                None => LoggedWork::Transfer(transfer),
            }
        };
        let launched = self.launches.add_work(&work, lane.gpu);
        self.work
            .submitted
            .insert(work.id, Submitted { row, time: work.submitted.map(time).or(launched) });
        Some(())
    }

    fn describe(&self, logged: log::Transfer, own: GpuId) -> Transfer {
        let gpu = |memory| match memory {
            Memory::Own => Some(own),
            Memory::Device(device) => self.devices.gpu(device),
            Memory::Host | Memory::Unknown => None,
        };
        let (source_gpu, destination_gpu) = (gpu(logged.source), gpu(logged.destination));
        let kind = match ((logged.source, source_gpu), (logged.destination, destination_gpu)) {
            _ if logged.fill => TransferKind::Fill,
            ((_, Some(from)), (_, Some(to))) if from == to => TransferKind::DeviceToDevice,
            ((_, Some(_)), (_, Some(_))) => TransferKind::PeerToPeer,
            ((Memory::Host, _), (_, Some(_))) => TransferKind::HostToDevice,
            ((_, Some(_)), (Memory::Host, _)) => TransferKind::DeviceToHost,
            ((Memory::Host, _), (Memory::Host, _)) => TransferKind::HostToHost,
            _ => TransferKind::Copy,
        };
        Transfer { kind, bytes: logged.bytes, source_gpu, destination_gpu, ..Transfer::default() }
    }

    /// Ignores the end of work whose submission was dropped, since that loss is already counted.
    pub(super) fn finish_work(&mut self, finished: &Finished) {
        let Some(Submitted { row, .. }) = self.work.submitted.remove(&finished.id) else { return };
        let span = span_of(finished);
        let (start_ns, end_ns) = (span.map(|span| span.start), span.map(|span| span.end));
        let gpu = match row {
            LoggedWork::Dispatch(dispatch, node) => {
                self.add_dispatch(Dispatch { start_ns, end_ns, ..dispatch }, node);
                dispatch.lane.gpu
            }
            LoggedWork::Transfer(transfer) => {
                self.builder.add_transfer(Transfer { start_ns, end_ns, ..transfer });
                transfer.lane.gpu
            }
            LoggedWork::Piece(key) => {
                self.work.copies.entry(key).and_modify(
                    |JoinedCopy { transfer, pieces_in_flight }| {
                        let whole = transfer.span().into_iter().chain(span).reduce(Span::hull);
                        (transfer.start_ns, transfer.end_ns) =
                            (whole.map(|it| it.start), whole.map(|it| it.end));
                        *pieces_in_flight -= 1;
                    },
                );
                key.1
            }
        };
        match end_ns {
            None => *self.work.untimed.entry(gpu).or_default() += 1,
            Some(end) if self.ending.exited_at.is_some_and(|exit| end > exit) => {
                let (count, last) = self.work.after_exit.entry(gpu).or_insert((0, end));
                (*count, *last) = (*count + 1, end.max(*last));
            }
            Some(_) => {}
        }
    }

    /// Adds the copies whose last piece ended before `time`, and so will get no more.
    pub(super) fn close_copies_older_than(&mut self, time: i64) {
        self.work.copies.retain(|_, JoinedCopy { transfer, pieces_in_flight }| {
            let is_over = *pieces_in_flight == 0 && transfer.end_ns.is_none_or(|end| end <= time);
            if is_over {
                self.builder.add_transfer(*transfer);
            }
            !is_over
        });
    }

    /// At the end of the log, returns the unfinished work in submission order, each with whether it
    /// is a kernel.
    pub(super) fn take_unfinished(&mut self) -> Vec<(Unfinished, bool)> {
        self.close_copies_older_than(i64::MAX);
        let mut submitted: Vec<_> = self.work.submitted.drain().collect();
        submitted.sort_by_key(|(id, _)| *id);
        let names = &mut self.builder.catalog.names;
        let unfinished = |(_, Submitted { row, time: submitted_ns })| {
            let transfer = match row {
                LoggedWork::Dispatch(Dispatch { lane, kernel, correlation, .. }, _) => {
                    return Some((
                        Unfinished { lane, name: Some(kernel), submitted_ns, correlation },
                        true,
                    ));
                }
                LoggedWork::Transfer(transfer) => transfer,
                LoggedWork::Piece(key) => self.work.copies.remove(&key)?.transfer,
            };
            let Transfer { lane, kind, correlation, .. } = transfer;
            Some((
                Unfinished {
                    lane,
                    name: Some(names.intern(&kind.phrase())),
                    submitted_ns,
                    correlation,
                },
                false,
            ))
        };
        submitted.into_iter().filter_map(unfinished).collect()
    }
}
