//! The operations of MPI, and the calls of NCCL and RCCL. Such a call is joined with its kernel,
//! and either may be logged first.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use wavetap_profile::units::counted;
use wavetap_profile::{Collective, Dispatch, Finding, Message, NameId, Operation, Severity};
use wavetap_wire::log::{self, GraphNode};

use super::{Recording, time};
use crate::frame::collectives::CollectiveKernels;

#[derive(Default)]
pub struct Collectives {
    kernels: CollectiveKernels,
    /// The calls whose kernel has not ended, by its correlation id.
    calls: BTreeMap<u64, Vec<Collective>>,
    /// The calls that were captured into graphs, by the correlation id of their launch.
    captured: BTreeMap<u64, Vec<Collective>>,
    /// The latest kernels that communicate. The calls of a group are logged one by one, and
    /// perhaps after their kernel has ended.
    held: VecDeque<(Dispatch, Option<GraphNode>)>,
    pub without_call: u64,
    operations: FxHashMap<NameId, Operation>,
    communicators: FxHashMap<u64, NameId>,
}

const HELD: usize = 1024;

impl Recording<'_, '_> {
    pub(super) fn add_collective(&mut self, logged: &log::Collective) -> Option<()> {
        let (function, catalog) = (self.name(logged.function)?, &self.builder.catalog);
        let operation = Operation::in_name(&catalog.names[function]);
        let gpu = logged.ordinal.and_then(|ordinal| self.devices.numbered(ordinal, catalog));
        let name = logged.communicator.map(|hash| format!("{hash:016x}"));
        let call = Collective {
            process: self.process,
            gpu,
            operation,
            bytes: logged.bytes,
            communicator: name.map(|name| self.builder.catalog.names.intern(&name)),
            size: logged.size,
            sequence: logged.sequence,
            peer: logged.peer,
            called_ns: Some(time(logged.time)),
            ..Collective::default()
        };
        let launch = match &logged.launches[..] {
            [only] if gpu.is_none() || only.device.is_none() => Some(only),
            all => all.iter().find(|it| it.device.is_some_and(|it| self.devices.gpu(it) == gpu)),
        };
        let Collectives { calls, captured, .. } = &mut self.collectives;
        match (launch, logged.is_captured) {
            (Some(launch), false) => calls.entry(launch.correlation).or_default().push(call),
            (Some(launch), true) => captured.entry(launch.correlation).or_default().push(call),
            (None, false) => self.builder.add_collective(call),
            (None, true) => {}
        }
        Some(())
    }

    pub(super) fn add_message(&mut self, logged: &log::Message) -> Option<()> {
        let (name, names) = (self.name(logged.operation)?, &mut self.builder.catalog.names);
        let Collectives { operations, communicators, .. } = &mut self.collectives;
        let communicator = communicators.entry(logged.communicator);
        let message = Message {
            process: self.process,
            thread: logged.thread,
            operation: *operations.entry(name).or_insert_with(|| Operation::in_name(&names[name])),
            bytes: logged.bytes,
            communicator: Some(
                *communicator.or_insert_with_key(|it| names.intern(&format!("{it:016x}"))),
            ),
            size: Some(logged.size),
            rank: Some(logged.rank),
            peer: logged.peer,
            tag: logged.tag,
            sequence: Some(logged.sequence),
            called_ns: time(logged.called),
            start_ns: time(logged.start),
            end_ns: time(logged.start.saturating_add(logged.duration)),
        };
        self.builder.add_message(message);
        Some(())
    }

    /// Adds a kernel that has ended.
    pub(super) fn add_dispatch(&mut self, mut row: Dispatch, node: Option<GraphNode>) {
        let Collectives { kernels, calls, captured, held, .. } = &mut self.collectives;
        row.collective = kernels.operation(row.kernel, &self.builder.catalog.names);
        let has_call = row.correlation.is_some_and(|it| calls.contains_key(&it))
            || node.is_some_and(|node| captured.contains_key(&node.captured));
        if row.collective.is_none() && !has_call {
            return self.builder.add_dispatch(row);
        }
        held.push_back((row, node));
        if held.len() > HELD {
            self.release_kernel();
        }
    }

    fn release_kernel(&mut self) {
        let Some((mut row, node)) = self.collectives.held.pop_front() else { return };
        let calls = match node {
            Some(node) => self.collectives.captured.get(&node.captured).map(|calls| {
                let replayed = |call: &Collective| Collective {
                    replay: Some(node.replay),
                    called_ns: None,
                    ..*call
                };
                calls.iter().map(replayed).collect()
            }),
            None => row.correlation.and_then(|it| self.collectives.calls.remove(&it)),
        };
        // Other libraries' collectives have no calls.
        let is_of_nccl = || self.builder.catalog.names[row.kernel].contains("ccl");
        self.collectives.without_call += u64::from(calls.is_none() && is_of_nccl());
        let calls = calls.unwrap_or_else(|| vec![Collective::default()]);
        let rows: Vec<_> = calls.into_iter().map(|call| call.carried_out_by(&row)).collect();
        row.collective = rows.iter().map(|it| it.operation).reduce(Operation::with);
        rows.into_iter().for_each(|collective| self.builder.add_collective(collective));
        self.builder.add_dispatch(row);
    }

    /// Adds everything that was held back while waiting for its kernel or call.
    pub(super) fn release_collectives(&mut self) {
        while !self.collectives.held.is_empty() {
            self.release_kernel();
        }
        let calls = std::mem::take(&mut self.collectives.calls);
        calls.into_values().flatten().for_each(|call| self.builder.add_collective(call));
    }

    pub(super) fn finish_collectives(&mut self) {
        self.release_collectives();
        let without_call = self.collectives.without_call;
        if without_call > 0 {
            let message = format!(
                "{} of NCCL or RCCL could not be tied to calls, so their bytes and communicators \
                 are unknown. The library is linked statically, or the calls were made, or captured \
                 into a graph, where wavetap could not follow them.",
                counted(without_call, "kernel", "kernels")
            );
            self.report(Finding::new(Severity::Info, "collectives_untied", message));
        }
    }
}
