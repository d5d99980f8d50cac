//! What happens along an edge of the dependency graph, and the name that reports give it.

use wavetap_profile::{Catalog, Frame, GpuId, NameId, ProcessId, TransferKind};

use super::host_tasks::{HostTask, Portion};
use super::role::Role;
use super::{Cause, PartKind};
use crate::activity::{Kind, Task, WorkSite};
use crate::host::Source;

/// A smaller host-to-device copy is only staged for the GPU, and its time is mostly latency.
pub const STAGED_BYTES: u64 = 1 << 16;

pub struct Activity<'a> {
    pub process: ProcessId,
    /// Known for calls, and for the time between them.
    pub thread: Option<u32>,
    pub what: What<'a>,
}

pub enum What<'a> {
    /// A pure ordering edge, which takes no time.
    Order,
    /// The latency from a launch to the start of its work.
    Latency,
    /// The gap between consecutive pieces of work on the GPU.
    Gap { usual_ns: i64 },
    /// Work that was launched waits for something that is not in the profile.
    Queued,
    /// The GPU waits for work whose launch is not in the profile.
    Unknown,
    /// A thread is between two calls.
    Host(Vec<Portion>),
    /// A thread is in a call, and is not waiting for the GPU.
    Call(CallSite),
    /// A thread wakes up after the work that its call waited for has ended.
    Wait(CallSite),
    /// A kernel or transfer, with the stack of its launch.
    Work { gpu: GpuId, site: &'a WorkSite, stack: Option<u32> },
}

#[derive(Clone, Copy)]
pub struct CallSite {
    pub name: NameId,
    pub role: Role,
    pub stack: Option<u32>,
    pub operator: Option<NameId>,
    /// Whether the call waits for its own host-to-device copy of [`STAGED_BYTES`] or more.
    pub uploads: bool,
    /// Whether the call's time counts as launch overhead.
    pub is_launching: bool,
}

/// The key by which activities are grouped, across all processes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    Kernel(NameId),
    Collective(NameId),
    Transfer(TransferKind),
    Host(HostTask),
    Launching,
    Call(NameId, Option<Frame>),
    Mpi(NameId, Option<Frame>),
    Queue,
    Unknown,
}

impl Activity<'_> {
    /// The line in the user's code that made the call or launched the work.
    pub fn line(&self, catalog: &Catalog) -> Option<Frame> {
        match self.what {
            What::Call(CallSite { stack, .. })
            | What::Wait(CallSite { stack, .. })
            | What::Work { stack, .. } => {
                catalog.stacks.source(self.process, stack).first().copied()
            }
            _ => None,
        }
    }

    pub fn operator(&self) -> Option<NameId> {
        match self.what {
            What::Call(call) | What::Wait(call) => call.operator,
            What::Work { site, .. } => site.caller.operator,
            _ => None,
        }
    }

    /// The activity's topics, each with its share of the time.
    pub fn topics(&self, catalog: &Catalog) -> Vec<(Topic, f64)> {
        let topic = match &self.what {
            What::Order | What::Latency | What::Gap { .. } | What::Queued => Topic::Queue,
            What::Unknown => Topic::Unknown,
            What::Host(portions) => {
                return portions
                    .iter()
                    .map(|it| (it.task.map_or(Topic::Launching, Topic::Host), it.share))
                    .collect();
            }
            What::Call(call) if call.is_launching || call.role == Role::GraphLaunch => {
                Topic::Launching
            }
            What::Call(call) if call.role == Role::Mpi => Topic::Mpi(call.name, self.line(catalog)),
            What::Call(call) | What::Wait(call) => Topic::Call(call.name, self.line(catalog)),
            What::Work { site, .. } => Topic::of_work(site),
        };
        vec![(topic, 1.0)]
    }
}

impl Topic {
    pub fn of_work(site: &WorkSite) -> Self {
        match site.task {
            Task::Kernel(name) if site.kind == Kind::Communication => Self::Collective(name),
            Task::Kernel(name) => Self::Kernel(name),
            Task::Transfer { kind, .. } => Self::Transfer(kind),
        }
    }

    pub fn kind(self) -> PartKind {
        match self {
            Self::Kernel(_) => PartKind::Kernel,
            Self::Collective(_) | Self::Mpi(..) => PartKind::Communication,
            Self::Transfer(_) => PartKind::Transfer,
            Self::Host(_) => PartKind::Host,
            Self::Launching => PartKind::Launch,
            Self::Call(..) => PartKind::Call,
            Self::Queue => PartKind::Queue,
            Self::Unknown => PartKind::Unknown,
        }
    }

    pub fn line(self) -> Option<Frame> {
        match self {
            Self::Host(task) => task.line,
            Self::Call(_, line) | Self::Mpi(_, line) => line,
            _ => None,
        }
    }

    pub fn cause(self, ns: u64, catalog: &Catalog) -> Cause {
        let name = match self {
            Self::Kernel(name)
            | Self::Collective(name)
            | Self::Call(name, _)
            | Self::Mpi(name, _) => catalog.names[name].to_owned(),
            Self::Transfer(TransferKind::Fill) => "fills".to_owned(),
            Self::Transfer(TransferKind::Copy) => "copies".to_owned(),
            Self::Transfer(kind) => format!("{} copies", kind.phrase()),
            Self::Host(task) => task.name(catalog),
            Self::Launching | Self::Queue => self.kind().phrase().to_owned(),
            Self::Unknown => "time before work whose launch is not recorded".to_owned(),
        };
        Cause {
            kind: self.kind(),
            name,
            source: self.line().map(|line| Source::of(line, catalog)),
            ns,
        }
    }
}
