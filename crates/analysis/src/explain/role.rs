//! What a call does to the order of things, by its name.

use wavetap_profile::CallKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Gives a stream work, and does not wait for it.
    Launch,
    GraphLaunch,
    /// One that does not block may still wait, if the host's memory is pageable.
    Copy {
        blocks: bool,
    },
    Wait(Scope),
    /// Asks whether work has ended. Many in a row are a wait.
    Poll(Scope),
    RecordEvent,
    /// Makes a stream wait for an event.
    AwaitEvent,
    Allocate,
    /// It first waits for the whole device.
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

    /// Whether its time is that of handing work to the GPU.
    pub fn is_launching(self) -> bool {
        matches!(self, Self::Launch | Self::Copy { .. } | Self::RecordEvent | Self::AwaitEvent)
    }
}
