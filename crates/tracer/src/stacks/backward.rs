//! The stacks of PyTorch's backward pass, whose threads have no Python frames.
//!
//! Its launches get the stack of the thread that waits in `backward()`. With `--torch` they also get
//! the modules in which the forward operator ran.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::interpose::{Object, wrap};
use crate::lifecycle;
use crate::session::Session;
use crate::system::lock;

/// `torch::autograd::Engine::execute`, which returns when the pass has ended.
pub const EXECUTE: &CStr =
    c"_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_";
/// How many forward operators are remembered: far more than a step has.
const MOST_OPERATORS: u64 = 1 << 17;

/// PyTorch's numbers for a forward operator: of its thread, and within that.
pub type Operator = (u64, u64);

#[derive(Default)]
pub struct Backward(Mutex<State>);

#[derive(Default)]
struct State {
    /// The stacks of the threads that wait for a pass.
    callers: Vec<u32>,
    /// Each forward operator's sequence number and stack, by its thread and the low bits of that
    /// number.
    forward: FxHashMap<Operator, (u64, u32)>,
    /// For a caller's stack and a forward operator's stack: the caller's stack with the operator's
    /// modules appended.
    joined: FxHashMap<(u32, u32), Option<u32>>,
}

thread_local! {
    /// The forward operator whose gradient the thread is computing.
    static FORWARD: Cell<Option<Operator>> = const { Cell::new(None) };
    /// The stack of the thread's latest top-level forward operator.
    static OUTERMOST: Cell<Option<u32>> = const { Cell::new(None) };
}

/// PyTorch's library has been loaded.
pub fn attach(library: &Object) {
    library.redirect(|name, original| {
        (name.as_bytes() == EXECUTE.to_bytes()).then_some(())?;
        wrap(name, original, |call| {
            let session =
                lifecycle::running_session().filter(|it| it.wants_stacks() && !it.is_paused());
            let _waiting = session.and_then(|session| session.guard(|| Waiting::begin(session))?);
            call.pass_on()
        })
    });
}

/// A thread that waits for a pass, which an exception may end.
struct Waiting(&'static Session, u32);

impl Waiting {
    fn begin(session: &'static Session) -> Option<Self> {
        let stack = super::of_python(session)?;
        lock(&session.stacks.backward.0).callers.push(stack);
        Some(Self(session, stack))
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.guard(|| {
            let callers = &mut lock(&self.0.stacks.backward.0).callers;
            callers.iter().rposition(|stack| *stack == self.1).map(|index| callers.remove(index))
        });
    }
}

/// The calling thread begins an operator that will have a gradient. One that `is_nested` in another
/// is taken to have the same modules.
pub fn note_forward(session: &Session, (thread, number): Operator, is_nested: bool) {
    if session.wants_stacks() && !(is_nested && OUTERMOST.get().is_some()) {
        OUTERMOST.set(super::of_python(session));
    }
    if let Some(stack) = OUTERMOST.get() {
        let forward = &mut lock(&session.stacks.backward.0).forward;
        // Threads may come and go.
        if forward.len() as u64 > 8 * MOST_OPERATORS {
            forward.clear();
        }
        forward.insert((thread, number % MOST_OPERATORS), (number, stack));
    }
}

/// Sets the operator whose gradient the calling thread is computing, or `None` when it has
/// finished.
pub fn set_forward(forward: Option<Operator>) {
    FORWARD.set(forward);
}

/// The stack to use for a thread without Python frames during a backward pass.
pub(super) fn stack(session: &Session) -> Option<u32> {
    let State { callers, forward, joined } = &mut *lock(&session.stacks.backward.0);
    let caller = *callers.last()?;
    let known = FORWARD.get().and_then(|(thread, number)| {
        forward.get(&(thread, number % MOST_OPERATORS)).filter(|(own, _)| *own == number)
    });
    let Some(&(_, forward)) = known else { return Some(caller) };
    let join = || session.stacks.define(session, |tree| tree.add_modules_of(caller, forward));
    *joined.entry((caller, forward)).or_insert_with(join)
}
