//! The log that wavetap's tracer writes for one process.
//!
//! Its devices are described by their runtime: PCI address, UUID, and on AMD KFD's `gpu_id`.

mod allocations;
mod callers;
mod collectives;
mod devices;
mod ending;
mod launches;
pub mod passes;
mod segments;
pub mod sensors;
pub mod slices;
mod stacks;
mod windows;
mod work;

#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use wavetap_profile::{
    Builder, Call, CallKind, Clock, Finding, NameId, Process, ProcessId, Range, Severity, Span,
    readable_kernel_name,
};
use wavetap_topology::{Gpu, Machine};
use wavetap_wire::log::{self, Launches, Record};
use wavetap_wire::{HostClock, Rank};

use crate::log_folder::is_in_use;
pub use segments::REST_EXTENSION;
use segments::Segments;

/// A log, ready to be read.
pub struct Log {
    path: PathBuf,
    reader: Segments,
}

/// The name of the part that a log becomes.
pub fn part_name(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The host that wrote a log, by its name: `HOST-PID-TIME.log`.
pub fn host(path: &Path) -> String {
    part_name(path).rsplitn(3, '-').last().unwrap_or_default().to_owned()
}

/// The id of the process that wrote a log.
pub fn pid(path: &Path) -> Option<u32> {
    part_name(path).rsplit('-').nth(1)?.parse().ok()
}

/// The file name that a recorded process's log had. The process key is `HOST/PID@TIME`.
pub fn name_of(process: &Process) -> String {
    let (host, pid_and_time) = process.key.rsplit_once('/').unwrap_or_default();
    wavetap_profile::store::file_stem(&format!("{host}-{}", pid_and_time.replace('@', "-")))
}

/// Whether a process was recorded by the tracer, and not by another tool.
pub fn has_logged(process: &Process) -> bool {
    process.clock_key().contains("/boottime/") && process.key.contains('@')
}

/// The clock of everything that the tracer records on a host.
pub fn clock(host_clock: &HostClock) -> Clock {
    let HostClock { host, boot, unix_offset } = host_clock;
    Clock {
        key: format!("{host}/boottime/{boot}"),
        host: Some(host.clone()),
        unix_offset_ns: Some(time(*unix_offset)),
        error_ns: Some(0),
        ..Clock::default()
    }
}

/// The finding for a log that ends before its process record.
pub fn empty(path: &Path) -> Finding {
    let message = format!(
        "The process of {} wrote nothing that can be read: it was killed as it started, or the disk was full.",
        path.display()
    );
    Finding::new(Severity::Warning, "cut_short", message)
}

fn finding_of(log::Notice { code, message }: log::Notice) -> Finding {
    let severity = match code.as_str() {
        "other_tool_displaced" | "newer_runtime" => Severity::Info,
        "tracer_failed" | "runtime_failed" => Severity::Error,
        _ => Severity::Warning,
    };
    Finding::new(severity, &code, message)
}

fn time(nanoseconds: u64) -> i64 {
    nanoseconds.try_into().unwrap_or(i64::MAX)
}

impl Log {
    /// `None` if the file does not start as a log does.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        Ok(Segments::open(path)?.map(|reader| Self { path: path.to_owned(), reader }))
    }

    /// How many [`slices`] have been taken out of it.
    pub fn slices(&self) -> u32 {
        self.reader.converted.slices
    }

    /// Adds the process, everything that it logged, and findings for what is missing.
    ///
    /// `machine` describes its host, if the catalog does not have that host's GPUs yet.
    pub fn read(self, machine: Option<&Machine>, builder: &mut Builder<'_>) {
        if self.slices() > 0 {
            let message = format!(
                "{} holds only the latest events of its process. The others are in the tables of \
                 its profile: name the profile's folder.",
                self.path.display()
            );
            builder.catalog.findings.push(Finding::new(Severity::Error, "damaged", message));
        }
        self.add_to(machine, builder);
    }

    /// Like [`read`](Self::read), for a log inside its profile, whose parts hold its [`slices`].
    pub fn read_rest(self, builder: &mut Builder<'_>) {
        self.add_to(None, builder);
    }

    fn add_to(mut self, machine: Option<&Machine>, builder: &mut Builder<'_>) {
        let mut is_running = is_in_use(&self.path);
        let Ok(Some(Record::Process(process))) = self.reader.next_record() else {
            return builder.catalog.findings.push(empty(&self.path));
        };
        if let Some(machine) = machine {
            builder.catalog.add_machine(machine, |catalog, gpu| {
                catalog.add_known_gpu(&Gpu { host: Some(process.host.clone()), ..gpu.clone() })
            });
        }
        let mut recording = Recording::start(process, builder);
        let damage = loop {
            match self.reader.next_record() {
                Ok(Some(record)) => {
                    if recording.add(record).is_none() {
                        break Some("a record refers to a missing record".to_owned());
                    }
                }
                // The segment has not reached this host yet, or the recorder has just converted it.
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound
                        && (is_running || self.reader.is_outdated()) =>
                {
                    is_running = true;
                    break None;
                }
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                    break Some(error.to_string());
                }
                // A write that was cut off leaves half a record, and no `End` after it.
                Ok(None) | Err(_) => break None,
            }
        };
        let stop = match (damage, self.reader.header.write_error) {
            (Some(cause), _) => {
                let (file, position) = (self.reader.path(), self.reader.position());
                let path = file.display();
                ending::Stop::Damaged(format!("{path} is damaged at byte {position} ({cause})"))
            }
            (None, 0) if is_running => ending::Stop::StillRunning,
            (None, 0) => ending::Stop::Unexplained,
            (None, errno) => {
                ending::Stop::WriteFailed(io::Error::from_raw_os_error(errno.cast_signed()))
            }
        };
        recording.add_tallies(&self.reader.converted);
        passes::join(&self.path, &mut recording);
        recording.finish_stacks(&self.path);
        recording.finish(&stop);
    }
}

/// The state of one log as it is read. Methods return `None` if a record refers to an undefined id.
struct Recording<'a, 'sink> {
    builder: &'a mut Builder<'sink>,
    process: ProcessId,
    windows: windows::Windows,
    callers: callers::Callers,
    allocations: allocations::Allocations,
    names: FxHashMap<u32, NameId>,
    devices: devices::Devices,
    work: work::InFlight,
    launches: launches::Ledger,
    collectives: collectives::Collectives,
    stacks: stacks::Logged,
    open_ranges: FxHashMap<u64, Range>,
    ending: ending::Ending,
}

impl<'a, 'sink> Recording<'a, 'sink> {
    fn start(logged: log::Process, builder: &'a mut Builder<'sink>) -> Self {
        let log::Process { host, boot, unix_offset, pid, .. } = logged;
        let clock = clock(&HostClock { host: host.clone(), boot, unix_offset });
        let variable = |name: &str| {
            logged.environment.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
        };
        let rank = Rank::find(|name| variable(name).map(str::to_owned));
        let process = builder.catalog.add_process(Process {
            key: format!("{host}/{pid}@{}", logged.time),
            host: Some(host),
            pid: Some(pid),
            parent_pid: Some(logged.parent_pid),
            command: Some(logged.command),
            run: Some(logged.run),
            rank: rank.map(|rank| rank.number),
            world_size: rank.and_then(|rank| rank.size),
            clock: Some(clock.key.clone()),
            environment: Some(logged.environment),
            ..Process::default()
        });
        builder.catalog.add_clock(clock);
        Self {
            builder,
            process,
            windows: windows::Windows::new(
                time(logged.time),
                Span { start: time(logged.window_start), end: time(logged.window_end) },
            ),
            callers: callers::Callers::default(),
            allocations: allocations::Allocations::default(),
            names: FxHashMap::default(),
            devices: devices::Devices::default(),
            work: work::InFlight::default(),
            launches: launches::Ledger::default(),
            collectives: collectives::Collectives::default(),
            stacks: stacks::Logged::default(),
            open_ranges: FxHashMap::default(),
            ending: ending::Ending::new(time(logged.time), time(unix_offset)),
        }
    }

    fn add(&mut self, record: Record) -> Option<()> {
        match record {
            Record::Process(_)
            | Record::Sensed(_)
            | Record::Sampled(_)
            | Record::Continued(_)
            | Record::Converted(_) => return None,
            Record::Name(log::Name { id, text }) => {
                self.names
                    .insert(id, self.builder.catalog.names.intern(&readable_kernel_name(&text)));
            }
            Record::Runtime(log::Runtime { description }) => {
                let runtimes = &mut self.builder.catalog[self.process].runtimes;
                *runtimes = Some(
                    runtimes.take().into_iter().chain([description]).collect::<Vec<_>>().join(", "),
                );
            }
            Record::Device(device) => self.add_device(device),
            Record::Ordinal(ordinal) => self.add_ordinal(&ordinal)?,
            Record::Call(call) => self.add_call(&call)?,
            Record::Work(work) => self.add_work(work)?,
            Record::Finished(finished) => self.finish_work(&finished),
            Record::Withdrawn(withdrawn) => self.work.withdraw(withdrawn.id),
            Record::Collective(collective) => self.add_collective(&collective)?,
            Record::RangeOpened(opened) => self.open_range(&opened),
            Record::RangeClosed(closed) => self.close_range(closed.id, time(closed.time)),
            Record::Switched(it) => self.windows.switch(time(it.time), it.records),
            Record::Caller(caller) => self.add_caller(&caller)?,
            Record::Operator(operator) => self.add_operator(&operator)?,
            Record::Allocated(allocated) => self.add_allocated(&allocated)?,
            Record::Code(code) => self.stacks.codes.push(code),
            Record::Frame(frame) => self.stacks.frames.push(frame),
            Record::StackUsed(used) => self.stacks.used.push(used.frame),
            Record::Message(message) => self.add_message(&message)?,
            Record::Fault(fault) => self.ending.faults.push(fault),
            Record::Notice(notice) => self.report(finding_of(notice)),
            Record::Dropped(dropped) => self.ending.add_dropped(&dropped),
            Record::Checkpoint(checkpoint) => {
                self.ending.complete_until = time(checkpoint.time);
                self.close_copies_older_than(time(checkpoint.time).saturating_sub(1_000_000_000));
            }
            Record::Exit(exit) => self.ending.exited_at = Some(time(exit.time)),
            Record::End(end) => self.ending.ended_at = Some(time(end.time)),
            // Measurements are read by `passes::join`, together with those of the other passes.
            Record::Measured(_)
            | Record::Counted(_)
            | Record::Blob(_)
            | Record::CodeObject(_)
            | Record::ThreadTrace(_)
            | Record::PcSamples(_) => {}
        }
        Some(())
    }

    fn name(&self, id: u32) -> Option<NameId> {
        self.names.get(&id).copied()
    }

    /// `Some(None)` for no name, and `None` for one that was never defined.
    fn optional_name(&self, id: Option<u32>) -> Option<Option<NameId>> {
        id.map_or(Some(None), |id| self.name(id).map(Some))
    }

    fn add_call(&mut self, logged: &log::Call) -> Option<()> {
        let call = Call {
            process: self.process,
            thread: logged.thread,
            name: self.name(logged.name)?,
            kind: match logged.launches {
                Launches::Nothing => CallKind::Other,
                Launches::Kernel => CallKind::Launch,
                Launches::Graph => CallKind::GraphLaunch,
                Launches::UnlessCaptured => CallKind::Capture,
            },
            start_ns: time(logged.start),
            end_ns: time(logged.start.saturating_add(logged.duration)),
            correlation: logged.correlation,
            error: self.optional_name(logged.error)?,
            stream: logged.stream,
            event: logged.event,
            stack: logged.stack,
        };
        let gpu = logged.device.and_then(|device| self.devices.gpu(device));
        self.launches.has_runtime_calls |= call.correlation.is_some()
            && !self.builder.catalog.names[call.name].starts_with("hsa_");
        self.launches.add_call(&call, gpu, self.optional_name(logged.kernel)?);
        self.builder.add_call(call);
        Some(())
    }

    fn open_range(&mut self, opened: &log::RangeOpened) {
        let range = Range {
            process: self.process,
            thread: opened.thread,
            name: self.builder.catalog.names.intern(&opened.name),
            start_ns: time(opened.time),
            end_ns: 0,
            depth: opened.depth,
        };
        self.open_ranges.insert(opened.id, range);
    }

    fn close_range(&mut self, id: u64, end: i64) {
        if let Some(range) = self.open_ranges.remove(&id) {
            self.add_range(Range { end_ns: end.max(range.start_ns), ..range });
        }
    }

    /// Adds `range`, clipped to its first and last recorded moment.
    fn add_range(&mut self, range: Range) {
        let mut parts = self.windows.within(Span { start: range.start_ns, end: range.end_ns });
        if let Some(first) = parts.next() {
            let end_ns = parts.next_back().unwrap_or(first).end;
            self.builder.add_range(Range { start_ns: first.start, end_ns, ..range });
        }
    }

    /// Adds a finding about this process.
    fn report(&mut self, finding: Finding) {
        let label = self.builder.catalog[self.process].label();
        let message =
            format!("P{}: {}", label.strip_prefix('p').unwrap_or(&label), finding.message);
        self.builder.catalog.findings.push(Finding {
            message,
            process: Some(self.process),
            ..finding
        });
    }
}
