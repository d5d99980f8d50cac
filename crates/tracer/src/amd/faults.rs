//! GPU faults. The runtime usually aborts the process right after reporting one, so each fault is
//! written to the log before our handler returns.

use std::ffi::c_void;

use super::agents::Agent;
use super::hsa::{self, AgentHandle, QueueErrorCallback, QueueHandle, Status};
use super::{Runtime, runtime};
use crate::log::Fault;
use crate::system::{self, field, now};

/// The bits of `hsa_amd_memory_fault_reason_t`.
const MEMORY_FAULT_REASONS: [(u32, &str); 7] = [
    (1 << 0, "page not present"),
    (1 << 1, "write to a read-only page"),
    (1 << 2, "page not executable"),
    (1 << 3, "page for the host only"),
    (1 << 4, "DRAM ECC error"),
    (1 << 6, "SRAM ECC error"),
    (1 << 31, "reset after a hang"),
];

pub fn install(runtime: &Runtime) {
    (runtime.hsa.register_event_handler)(system_event, 0);
}

/// `event` is an `hsa_amd_event_t`. Returning an error leaves it to the runtime's own handling.
unsafe extern "C" fn system_event(event: *const c_void, _: *mut c_void) -> Status {
    // SAFETY: these three kinds of event hold an agent, and a memory fault then address and reason.
    let (agent, address, reasons): (AgentHandle, u64, u32) =
        unsafe { (field(event, 8), field(event, 16), field(event, 24)) };
    // SAFETY: every event starts with its kind.
    let description = match unsafe { field::<u32>(event, 0) } {
        0 => {
            let known = MEMORY_FAULT_REASONS.iter().filter(|(bit, _)| reasons & bit != 0);
            let reasons: String = known.map(|(_, reason)| format!(", {reason}")).collect();
            format!("memory access fault at {address:#x}{reasons}")
        }
        1 => "hardware exception, which reset the GPU".to_owned(),
        2 => format!("memory error at {address:#x}"),
        _ => return hsa::ERROR,
    };
    report(runtime().gpu(agent).map(|agent| agent.device.id), None, description);
    hsa::ERROR
}

/// The program's handler of a queue's errors.
pub struct ErrorHandler {
    pub agent: &'static Agent,
    pub queue: u32,
    pub on_error: QueueErrorCallback,
    pub data: usize,
}

impl ErrorHandler {
    /// The callback and data to give the runtime instead of the program's. If the program has no
    /// handler, the runtime's default must stay in place.
    pub fn callback(&'static self) -> (QueueErrorCallback, *mut c_void) {
        (self.on_error.map(|_| queue_failed as _), std::ptr::from_ref(self).cast_mut().cast())
    }
}

/// `own` is an [`ErrorHandler`].
unsafe extern "C" fn queue_failed(status: Status, source: QueueHandle, own: *mut c_void) {
    /// `HSA_STATUS_INFO_BREAK`, which like success is no error.
    const BREAK: Status = 1;
    // SAFETY: the caller's promise, the runtime's own text, and the program's handler and argument.
    unsafe {
        let ErrorHandler { agent, queue, on_error, data } = *own.cast();
        if status > BREAK {
            let mut text = std::ptr::null();
            (runtime().hsa.status_string)(status, &mut text);
            let description = system::text(text).unwrap_or_else(|| format!("status {status:#x}"));
            report(Some(agent.device.id), Some(queue), description);
        }
        if let Some(handler) = on_error {
            handler(status, source, std::ptr::with_exposed_provenance_mut(data));
        }
    }
}

fn report(device: Option<u32>, queue: Option<u32>, description: String) {
    let runtime = runtime();
    runtime.session.guard(|| {
        runtime.note_fault(device);
        runtime.session.log(Fault {
            device,
            queue,
            description,
            time: now(),
            earlier_work_is_logged: true,
        });
    });
    runtime.session.flush();
}
