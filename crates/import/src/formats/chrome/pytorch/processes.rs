//! The processes of a trace: one, or in a merged trace one for each rank.

use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};
use wavetap_profile::{Process, ProcessId};

use super::events::Kineto;
use super::header::Header;
use super::merged::{Origin, RankLabel};
use crate::formats::chrome::event::Trace;
use crate::frame::{FirstEvent, Import, Input};
use crate::json;

#[derive(Default)]
pub struct Processes {
    by_origin: FxHashMap<(Option<RankLabel>, Option<u32>), ProcessId>,
    /// The process of the latest event that had a pid.
    latest: Option<(Option<RankLabel>, Option<u32>, ProcessId)>,
    ranks: FxHashMap<RankLabel, u32>,
    taken_ranks: FxHashSet<u32>,
    /// The time of the first event, which tells what the times count from.
    first_time: i64,
}

impl Processes {
    pub fn is_empty(&self) -> bool {
        self.by_origin.is_empty()
    }

    /// GPU work has no pid. In traces concatenated without rank marks, it goes to the process of
    /// the preceding host event.
    #[inline]
    pub fn find(&mut self, Origin { label, pid }: Origin) -> Option<ProcessId> {
        if let Some((latest_label, latest_pid, process)) = self.latest
            && latest_label == label
            && (pid.is_none() || pid == latest_pid)
        {
            return Some(process);
        }
        let process = *self.by_origin.get(&(label, pid))?;
        self.latest = pid.map(|_| (label, pid, process)).or(self.latest);
        Some(process)
    }

    /// Adds the process whose first event starts at `start_ns`.
    pub fn add(
        &mut self,
        Origin { label, pid }: Origin,
        start_ns: i64,
        header: &mut Header,
        input: &Input,
        import: &mut Import<'_, '_>,
    ) -> ProcessId {
        let mut first = FirstEvent { start_ns, serial: None };
        if self.is_empty() {
            if !header.is_sufficient() {
                json::trailing_members::<Trace<Kineto>>(input, |key, it| header.add(key, it));
            }
            (self.first_time, first.serial) = (start_ns, first_operator_id(input.head()));
        }
        let rank = label.map(|label| self.rank(label, import)).or(header.rank);
        let clock = header.clock(rank, self.first_time);
        let described = Process {
            pid,
            rank,
            // The header of a merged trace is that of its first rank.
            host: header.host.clone().filter(|_| label.is_none()),
            clock: clock.as_ref().map(|clock| clock.key.clone()),
            ..Process::default()
        };
        clock.into_iter().for_each(|clock| import.catalog().add_clock(clock));
        let process = match (label, self.by_origin.get(&(label, None))) {
            (Some(_), None) => import.merged_process(first, described),
            (None, None) => import.process_from(first, described),
            (_, Some(_)) => import.process(described),
        };
        self.by_origin.entry((label, None)).or_insert(process);
        self.by_origin.insert((label, pid), process);
        self.latest = pid.map(|_| (label, pid, process)).or(self.latest);
        process
    }

    /// The number in the label, unless another group already has that rank. SGLang lists its groups
    /// in order, so the next free number is then the global rank.
    fn rank(&mut self, label: RankLabel, import: &mut Import<'_, '_>) -> u32 {
        if self.ranks.is_empty() && label.rank > 0 {
            // A merger that adds a multiple of the rank to each pid leaves rank 0 unmarked.
            if let Some(unmarked) = self.by_origin.get(&(None, None)) {
                self.taken_ranks.insert(*import.catalog()[*unmarked].rank.get_or_insert(0));
            }
        }
        *self.ranks.entry(label).or_insert_with(|| {
            let next = self.taken_ranks.len() as u32;
            let mut candidates = [label.rank].into_iter().chain(next..u32::MAX);
            candidates.find(|rank| self.taken_ranks.insert(*rank)).unwrap_or(label.rank)
        })
    }

    /// Adds what the header and the metadata say, which may have come after the events.
    pub fn finish(
        self,
        header: &Header,
        programs: &FxHashMap<u32, String>,
        import: &mut Import<'_, '_>,
    ) {
        for ((label, _), id) in self.by_origin {
            let process = &mut import.catalog()[id];
            process.rank = process.rank.or(header.rank);
            process.world_size = process.world_size.or(header.world_size);
            process.host =
                process.host.take().or_else(|| header.host.clone().filter(|_| label.is_none()));
            process.runtimes = process.runtimes.take().or_else(|| header.runtime.clone());
            let program = process.pid.and_then(|pid| programs.get(&pid));
            process.command = process.command.take().or_else(|| program.cloned());
        }
    }
}

/// PyTorch numbers operators with one counter for the life of a process.
fn first_operator_id(head: &[u8]) -> Option<u64> {
    let operator = memmem::find(head, b"\"cpu_op\"")?;
    json::first_value(&head[operator..], "External id")?.number()
}
