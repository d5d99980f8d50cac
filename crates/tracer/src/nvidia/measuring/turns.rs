//! Keeps the program's other threads out of a context while one of its kernels is measured.
//!
//! CUPTI replays a kernel by restoring the context's memory, which would undo what another thread
//! copied meanwhile. And a graph that is launched while the range profiler is on may not run at all.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use wavetap_gpu_sys::cuda::Context;

use crate::system::lock;

#[derive(Default)]
pub struct Turns {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// A context for each ordinary call that is under way.
    shared: Vec<Context>,
    /// The contexts that one thread has, or is waiting to have, exclusively.
    reserved: Vec<Context>,
    /// CUPTI measures one kernel at a time across all contexts.
    profiler_is_taken: bool,
}

/// Ends when it is dropped.
pub struct Turn {
    turns: &'static Turns,
    context: Context,
    is_alone: bool,
    has_profiler: bool,
}

impl Turns {
    pub fn shared(&'static self, context: Context) -> Turn {
        self.wait_while(|state| state.reserved.contains(&context)).shared.push(context);
        Turn { turns: self, context, is_alone: false, has_profiler: false }
    }

    pub fn alone(&'static self, context: Context) -> Turn {
        self.wait_while(|state| state.reserved.contains(&context)).reserved.push(context);
        drop(self.wait_while(|state| state.shared.contains(&context)));
        Turn { turns: self, context, is_alone: true, has_profiler: false }
    }

    fn wait_while(&self, is_blocked: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed
            .wait_while(lock(&self.state), is_blocked)
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn {
    pub fn take_profiler(&mut self) {
        self.turns.wait_while(|state| state.profiler_is_taken).profiler_is_taken = true;
        self.has_profiler = true;
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let state = &mut *lock(&self.turns.state);
        state.profiler_is_taken &= !self.has_profiler;
        let contexts = if self.is_alone { &mut state.reserved } else { &mut state.shared };
        if let Some(position) = contexts.iter().position(|context| *context == self.context) {
            contexts.swap_remove(position);
        }
        self.turns.changed.notify_all();
    }
}
