//! The streams and events of the calls that wait, from the events of the category `cuda_sync`.
//!
//! Only a wait says which stream an event was recorded on, so such calls are held until the file
//! ends.

use rustc_hash::FxHashMap;
use wavetap_profile::{Call, ProcessId};

use crate::frame::Import;

pub struct Wait {
    /// The correlation id of the waiting call.
    pub correlation: u64,
    /// The stream that is waited for, or that is made to wait.
    pub stream: Option<u32>,
    /// The correlation id of the call that recorded the event, and the stream it was recorded on.
    pub event: Option<(u64, u32)>,
}

#[derive(Default)]
pub struct Waits {
    pub calls: Vec<Call>,
    /// The stream and the event of each call. An event is numbered by the call that recorded it.
    known: FxHashMap<(ProcessId, u64), (Option<u32>, Option<u64>)>,
}

impl Waits {
    pub fn add(&mut self, process: ProcessId, Wait { correlation, stream, event }: Wait) {
        self.known.entry((process, correlation)).or_insert((stream, event.map(|(call, _)| call)));
        self.known
            .extend(event.map(|(call, stream)| ((process, call), (Some(stream), Some(call)))));
    }

    pub fn finish(self, import: &mut Import<'_, '_>) {
        for call in self.calls {
            let known = call.correlation.and_then(|id| self.known.get(&(call.process, id)));
            let (stream, event) = known.copied().unwrap_or_default();
            import.add_call(Call { stream, event, ..call });
        }
    }
}
