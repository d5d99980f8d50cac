//! Traces calls into the HSA runtime: always in a program without HIP, and otherwise only on
//! request, since each HIP call makes many of them.

use super::table::Table;
use super::{hip, origin};
use crate::interpose::{Invocation, wrap};
use crate::log::Call;
use crate::session::Session;
use crate::stacks::{self, Detail};
use crate::system::{now, thread_id};
use std::cell::Cell;

/// Programs spin on these, so they are recorded only on request.
const POLLED: [&str; 2] = ["hsa_signal_load_", "hsa_queue_load_"];

thread_local! {
    /// `Some` while the thread is in a recorded call. The inner value is the call's correlation id,
    /// assigned when the call first submits GPU work.
    static CURRENT: Cell<Option<Option<u64>>> = const { Cell::new(None) };
}

/// The correlation id of the HSA call that the thread is in. For a kernel, that is the call that
/// rings the doorbell.
pub fn giving_work() -> Option<u64> {
    let correlation = CURRENT.get()?.unwrap_or_else(origin::new_correlation);
    CURRENT.set(Some(Some(correlation)));
    Some(correlation)
}

/// Wraps the functions that are in the table now, so it must run after the other hooks are
/// installed.
pub fn install(table: &Table, session: &'static Session) {
    if hip::is_present() && !session.wants_hsa_calls() {
        return;
    }
    for (slot, name) in table.named_slots() {
        if !session.wants_hsa_calls() && POLLED.iter().any(|start| name.starts_with(start)) {
            continue;
        }
        let Some(original) = table.address(slot) else { continue };
        let name_id = session.name(name.as_bytes());
        if let Some(wrapper) = wrap(&name, original, move |call| record(session, name_id, call)) {
            table.replace(slot, wrapper);
        }
    }
}

fn record(session: &Session, name: u32, call: &Invocation) -> usize {
    let start = now();
    let is_recorded =
        session.records_at(start) && (session.wants_hsa_calls() || !hip::is_present());
    let outer = CURRENT.replace(is_recorded.then_some(None));
    let result = call.pass_on();
    if let Some(correlation) = CURRENT.replace(outer) {
        let (thread, duration) = (thread_id(), now() - start);
        session.guard(|| {
            let detail = correlation.map_or(Detail::IfSlow, |_| Detail::Line);
            let stack = stacks::of_call(session, detail, duration);
            session.log(Call {
                name,
                thread,
                correlation,
                start,
                duration,
                stack,
                ..Call::default()
            })
        });
    }
    result
}
