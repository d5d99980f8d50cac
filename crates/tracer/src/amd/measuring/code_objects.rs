//! The code objects on the GPUs that are traced. A trace can only be decoded with its code.

use std::ops::Range;
use std::sync::Mutex;

use super::Measuring;
use super::thread_trace::ThreadTracer;
use crate::amd::Runtime;
use crate::amd::hsa::{AgentHandle, loader};
use crate::amd::packet::Packet;
use crate::log::CodeObject;
use crate::system::lock;

#[derive(Default)]
pub struct CodeObjects(Mutex<State>);

#[derive(Default)]
struct State {
    loaded: Vec<Loaded>,
    last_id: u64,
}

struct Loaded {
    id: u64,
    executable: u64,
    agent: AgentHandle,
    addresses: Range<u64>,
    load_delta: u64,
    /// A copy of the ELF file, since the program may free it after loading. Emptied once it is
    /// logged.
    file: Vec<u8>,
    announced: Option<Announced>,
}

/// A code object that is in the log.
#[derive(Clone, Copy)]
pub struct Announced {
    pub id: u64,
    pub marker: Option<Packet>,
}

impl CodeObjects {
    pub fn loaded(&self, measuring: &Measuring, executable: u64, objects: &[loader::CodeObject]) {
        let state = &mut *lock(&self.0);
        for object in objects.iter().filter(|object| measuring.traces(object.agent)) {
            state.last_id += 1;
            state.loaded.push(Loaded {
                id: state.last_id,
                executable,
                agent: object.agent,
                addresses: object.addresses.clone(),
                load_delta: object.load_delta,
                file: object.file.into(),
                announced: None,
            });
        }
    }

    pub fn unloaded(&self, executable: u64) {
        lock(&self.0).loaded.retain(|object| object.executable != executable);
    }

    /// The code object that holds a kernel. It is logged the first time.
    pub fn announce(
        &self,
        runtime: &Runtime,
        tracer: &ThreadTracer,
        kernel: u64,
    ) -> Option<Announced> {
        let state = &mut *lock(&self.0);
        let holds =
            |it: &&mut Loaded| it.agent == tracer.agent.handle && it.addresses.contains(&kernel);
        let Loaded { id, addresses, load_delta, file, announced, .. } =
            state.loaded.iter_mut().find(holds)?;
        Some(*announced.get_or_insert_with(|| {
            runtime.session.log(CodeObject {
                id: *id,
                device: tracer.agent.device.id,
                file: runtime.session.log_blob(&std::mem::take(file)),
                loaded: Some(addresses.clone()),
                load_delta: *load_delta,
            });
            let marker = tracer.marker(*id, *load_delta, addresses.end - addresses.start);
            Announced { id: *id, marker }
        }))
    }
}
