//! Classifies an API call by how it orders host and GPU work, based on its name.

use wavetap_profile::CallKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Queues work on a stream without waiting for it.
    Launch,
    GraphLaunch,
    /// A non-blocking copy may still wait if the host memory is pageable.
    Copy {
        blocks: bool,
    },
    Wait(Scope),
    /// Queries whether work has ended. Many polls in a row count as a wait.
    Poll(Scope),
    RecordEvent,
    /// Makes a stream wait for an event.
    AwaitEvent,
    Allocate,
    /// Frees memory, after waiting for the whole device.
    Free,
    /// Compiles or loads code.
    Compile,
    Mpi,
    Other,
}

/// What a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Device,
    Stream,
    Event,
}

impl Role {
    pub fn of(function: &str, kind: CallKind) -> Self {
        let has = |words: &str| words.split(' ').any(|word| function.contains(word));
        match kind {
            CallKind::Launch => Self::Launch,
            CallKind::GraphLaunch => Self::GraphLaunch,
            CallKind::Capture => Self::Other,
            _ if function.starts_with("MPI_") => Self::Mpi,
            _ if has("DeviceSynchronize CtxSynchronize ThreadSynchronize") => {
                Self::Wait(Scope::Device)
            }
            _ if has("StreamSynchronize") => Self::Wait(Scope::Stream),
            _ if has("EventSynchronize hsa_signal_wait") => Self::Wait(Scope::Event),
            _ if has("StreamQuery") => Self::Poll(Scope::Stream),
            _ if has("EventQuery") => Self::Poll(Scope::Event),
            _ if has("EventRecord") => Self::RecordEvent,
            _ if has("StreamWaitEvent") => Self::AwaitEvent,
            _ if has("Graph") && !has("Instantiate") => Self::Other,
            _ if has("Memcpy") => Self::Copy { blocks: !has("Async") },
            _ if has("Memset") => Self::Launch,
            _ if has("Free") && !has("Async") => Self::Free,
            _ if has(
                "Malloc Alloc Free HostRegister HostUnregister MemCreate MemRelease MemMap MemUnmap MemSetAccess",
            ) =>
            {
                Self::Allocate
            }
            _ if has("ModuleLoad LibraryLoad Instantiate LinkComplete CompileProgram") => {
                Self::Compile
            }
            _ => Self::Other,
        }
    }

    /// Whether the call returns only once GPU work has ended.
    pub fn blocks(self) -> bool {
        matches!(self, Self::Wait(_) | Self::Poll(_) | Self::Copy { blocks: true })
    }

    /// Whether the call queues something on a stream.
    pub fn is_launching(self) -> bool {
        matches!(self, Self::Launch | Self::Copy { .. } | Self::RecordEvent | Self::AwaitEvent)
    }
}
