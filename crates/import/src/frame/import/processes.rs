//! Creates the processes of a run, and matches them with those of earlier runs.

use rustc_hash::FxHashMap;
use wavetap_profile::{Catalog, Pause, Process, ProcessId, Span};

use super::super::agree;
use super::{Import, Role};

/// The first event of a process in a file.
#[derive(Clone, Copy, Default)]
pub struct FirstEvent {
    /// On the clock that the file gives the process.
    pub start_ns: i64,
    /// A number that rises throughout the life of a process, such as the id of an operator.
    pub serial: Option<u64>,
}

/// The processes whose profiler may have written a file for each window of recording.
#[derive(Default)]
pub(in crate::frame) struct Recorded {
    by_pid_and_rank: FxHashMap<(u32, Option<u32>), Vec<ProcessId>>,
    histories: FxHashMap<ProcessId, History>,
}

struct History {
    tool: String,
    first: FirstEvent,
    windows: Vec<Span>,
}

impl History {
    /// Whether a file that begins with `first` can be another window of this process.
    fn is_continued_by(&self, first: FirstEvent) -> bool {
        // A process that starts just before a window probably overlaps it.
        let is_beside = |window: &Span| {
            let reach = window.start.saturating_sub_unsigned(window.duration() / 2);
            (reach..window.end).contains(&first.start_ns)
        };
        // In containers, unrelated runs often share a pid, but their serial numbers restart.
        let order = first.start_ns.cmp(&self.first.start_ns);
        let is_in_order =
            first.serial.zip(self.first.serial).is_none_or(|(a, b)| a.cmp(&b) == order);
        is_in_order && !self.windows.is_empty() && !self.windows.iter().any(is_beside)
    }
}

impl Recorded {
    pub(super) fn add_window(&mut self, process: ProcessId, window: Span) {
        if let Some(history) = self.histories.get_mut(&process) {
            history.windows.push(window);
        }
    }

    pub(super) fn forget(&mut self, process: ProcessId) {
        self.histories.remove(&process);
    }

    /// Adds a pause between consecutive recording windows of each process.
    pub fn add_pauses(self, catalog: &mut Catalog) {
        let mut histories = Vec::from_iter(self.histories);
        histories.sort_by_key(|(process, _)| *process);
        for (process, History { mut windows, .. }) in histories {
            windows.sort_unstable();
            let mut recorded_until = i64::MAX;
            for (index, window) in windows.into_iter().enumerate() {
                if recorded_until < window.start {
                    catalog.pauses.push(Pause {
                        process,
                        start_ns: recorded_until,
                        end_ns: window.start,
                    });
                }
                recorded_until =
                    if index == 0 { window.end } else { recorded_until.max(window.end) };
            }
        }
    }
}

impl Import<'_, '_> {
    /// Finds or adds the process of this run with the given `pid`, `host` and `rank`. A `None`
    /// field matches anything, and is filled in once known. This function sets `key` and `run`.
    pub fn process(&mut self, described: Process) -> ProcessId {
        self.process_called(None, described)
    }

    /// Like [`process`](Self::process), for files that identify processes by their own `name`.
    pub fn process_called(&mut self, name: Option<String>, described: Process) -> ProcessId {
        let (name, described) = match self.file.role {
            Role::Replay => (None, Process { pid: None, ..described }),
            _ => (name, described),
        };
        let catalog = &mut self.builder.catalog;
        let unlisted = self.processes.iter().enumerate().skip(self.processes_by_pid.len());
        self.processes_by_pid.extend(unlisted.map(|(index, id)| (catalog[*id].pid, index)));
        let is_same = |index: &usize| {
            let id = &self.processes[*index];
            let Process { pid, host, rank, .. } = &catalog[*id];
            agree(&self.process_names.get(id), &name.as_ref())
                && agree(pid, &described.pid)
                && agree(host, &described.host)
                && agree(rank, &described.rank)
        };
        let first_with = |pid| {
            let listed = self.processes_by_pid.range((pid, 0)..=(pid, usize::MAX));
            listed.map(|(_, index)| *index).find(is_same)
        };
        let same = match described.pid {
            None => (0..self.processes.len()).find(is_same),
            pid => [pid, None].into_iter().filter_map(first_with).min(),
        };
        if let Some(id) = same.map(|index| self.processes[index]) {
            let known = &mut catalog[id];
            macro_rules! fill {
                ($($field:ident)*) => { $(known.$field = known.$field.take().or(described.$field);)* };
            }
            fill!(pid host rank world_size parent_pid command clock runtimes);
            return id;
        }
        let run = catalog.runs[self.run].key.clone();
        let key = format!("{run}#{}", self.processes.len());
        let host = described.host.or_else(|| self.host.clone());
        let id = catalog.add_process(Process { key, host, run: Some(run), ..described });
        self.processes.push(id);
        self.process_names.extend(name.map(|name| (id, name)));
        id
    }

    /// Like [`process`](Self::process), for a profiler that writes a file each time it is turned
    /// on. If an earlier file had the process at another time, this file is another window of it.
    pub fn process_from(&mut self, first: FirstEvent, described: Process) -> ProcessId {
        let Some(pid) = described.pid else { return self.process(described) };
        let (catalog, recorded) = (&self.builder.catalog, &self.shared.recorded);
        let (key, tool) = ((pid, described.rank), &catalog.runs[self.run].tool);
        let unix_offset =
            |process: &Process| catalog.clock(process.clock.as_ref()?)?.unix_offset_ns;
        let continued = |&id: &ProcessId| {
            let history = recorded.histories.get(&id)?;
            let shift = match (unix_offset(&described), unix_offset(&catalog[id])) {
                (None, None) => 0,
                (own, earlier) => own?.checked_sub(earlier?)?,
            };
            let first = FirstEvent { start_ns: first.start_ns.checked_add(shift)?, ..first };
            let is_same = catalog[id].host == described.host && history.tool == *tool;
            (is_same && history.is_continued_by(first)).then_some((id, shift))
        };
        let earlier =
            recorded.by_pid_and_rank.get(&key).and_then(|ids| ids.iter().find_map(continued));
        if let Some((id, shift)) = earlier {
            self.shifts.extend((shift != 0).then_some((id, shift)));
            self.processes.push(id);
            return id;
        }
        let history = History { tool: tool.clone(), first, windows: Vec::new() };
        let id = self.process(described);
        self.shared.recorded.by_pid_and_rank.entry(key).or_default().push(id);
        self.shared.recorded.histories.entry(id).or_insert(history);
        id
    }

    /// Like [`process_from`](Self::process_from), for one rank of a merged trace. If the rank's own
    /// file has been read, the events that it supplied are dropped from the merged file.
    pub fn merged_process(&mut self, first: FirstEvent, described: Process) -> ProcessId {
        let catalog = &self.builder.catalog;
        let is_original = |(id, history): &(&ProcessId, &History)| {
            let Process { pid, rank, .. } = catalog[**id];
            // A merged file may number its ranks in its own way.
            let is_same = described.pid.map_or(rank == described.rank, |own| pid == Some(own));
            is_same
                && history.windows.iter().any(|it| (it.start..=it.end).contains(&first.start_ns))
        };
        let originals =
            self.shared.recorded.histories.iter().filter(is_original).map(|(id, _)| *id);
        let unused = originals.filter(|id| !self.processes.contains(id));
        let Some(id) = unused.min_by_key(|id| (catalog[*id].rank != described.rank, *id)) else {
            return self.process_from(first, described);
        };
        self.processes.push(id);
        self.originals.insert(id, self.shared.samples.sources_of(id).collect());
        id
    }

    /// Removes the processes of a file that only repeated other files' events. Ids must stay valid,
    /// so removal goes backwards and stops at the first process with data of its own.
    pub(super) fn remove_repeated_processes(&mut self) {
        let catalog = &mut self.builder.catalog;
        while let Some(&id) = self.processes.last() {
            let is_repeat =
                self.originals.get(&id).is_some_and(|all| all.iter().all(|it| it.process != id));
            let is_used = self.with_events.contains(&id)
                || catalog.traces.iter().any(|trace| trace.process == id)
                || catalog.totals.iter().any(|total| total.process == id);
            let is_of_this_run = catalog[id].run.as_ref() == Some(&catalog.runs[self.run].key);
            if !is_repeat || is_used || !is_of_this_run || !catalog.remove_last_process(id) {
                return;
            }
            self.processes.pop();
            self.shared.recorded.forget(id);
        }
    }
}
