//! HIP calls that change state which the tracer needs later. They are tracked even while paused.

use super::graphs::Graphs;
use super::handles;
use crate::interpose::Invocation;

/// The stream and event in a call's arguments, numbered before the call ran.
pub struct Named {
    pub stream: Option<u32>,
    pub event: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Effect {
    /// The call destroys a handle. This runs before the call, since another thread may reuse the
    /// address at once.
    Before(fn(&Graphs, &Invocation)),
    OnSuccess(fn(&Graphs, &Invocation, Named)),
    /// Only needed while some stream is being captured.
    InCapture(fn(&Graphs, Named)),
    /// The call ends a capture, even if it fails.
    EndsCapture,
}

/// `function` is the name after `hip`, without `_spt`.
pub fn of(function: &str) -> Option<Effect> {
    use Effect::*;
    Some(match function {
        "StreamDestroy" => Before(|_, call| handles::forget_stream(call.word(0))),
        "EventDestroy" => Before(|_, call| handles::forget_event(call.word(0))),
        "HostUnregister" | "Free" => Before(|_, call| handles::forget_registered(call.word(0))),
        "GraphDestroy" | "GraphExecDestroy" => Before(|graphs, call| graphs.forget(call.word(0))),

        "HostRegister" => {
            OnSuccess(|_, call, _| handles::note_registered(call.word(0), call.word(1)))
        }
        "MallocManaged" => {
            OnSuccess(|_, call, _| handles::note_registered(result(call, 0), call.word(1)))
        }
        "StreamBeginCapture" | "StreamBeginCaptureToGraph" => {
            OnSuccess(|graphs, _, named| _ = named.stream.map(|it| graphs.begin_capture(it)))
        }
        "GraphClone"
        | "GraphInstantiate"
        | "GraphInstantiateWithFlags"
        | "GraphInstantiateWithParams" => {
            OnSuccess(|graphs, call, _| graphs.derive(result(call, 0), call.word(1)))
        }
        "GraphExecUpdate" => OnSuccess(|graphs, call, _| graphs.derive(call.word(0), call.word(1))),

        "EventRecord" | "EventRecordWithFlags" => InCapture(|graphs, Named { stream, event }| {
            event.zip(stream).inspect(|(event, stream)| graphs.event_recorded(*event, *stream));
        }),
        "StreamWaitEvent" => InCapture(|graphs, Named { stream, event }| {
            event.zip(stream).inspect(|(event, stream)| graphs.stream_waits(*stream, *event));
        }),
        "StreamEndCapture" => EndsCapture,
        _ => return None,
    })
}

impl Effect {
    pub fn is_needed_while_paused(self) -> bool {
        !matches!(self, Self::InCapture(_))
    }

    pub fn before(self, graphs: &Graphs, call: &Invocation) {
        if let Self::Before(apply) = self {
            apply(graphs, call);
        }
    }

    pub fn after(self, graphs: &Graphs, call: &Invocation, named: Named, has_succeeded: bool) {
        match (self, named.stream) {
            (Self::OnSuccess(apply), _) if has_succeeded => apply(graphs, call, named),
            (Self::InCapture(apply), _) if has_succeeded && graphs.is_capturing() => {
                apply(graphs, named)
            }
            (Self::EndsCapture, Some(stream)) => {
                graphs.end_capture(stream, if has_succeeded { result(call, 1) } else { 0 });
            }
            _ => {}
        }
    }
}

/// The handle that a successful call wrote through the output pointer at `position`.
fn result(call: &Invocation, position: usize) -> usize {
    // SAFETY: HIP has just accepted the pointer.
    unsafe { (call.word(position) as *const usize).as_ref() }.copied().unwrap_or(0)
}
