//! PyTorch's operators, from the callbacks that libtorch offers its own profiler.
//!
//! Most operators give a GPU nothing to do. So a thread only keeps a stack of them, and one is named
//! and logged when a launch or a copy comes from within it.

mod interface;

use std::cell::RefCell;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::sync::{Mutex, OnceLock};

use rustc_hash::FxHashMap;

use crate::clock::quick_now;
use crate::library::Library;
use crate::log::{Caller, Operator};
use crate::markers::{self, Domain};
use crate::session::Session;
use crate::stacks::backward;
use crate::system::{lock, thread_id};
use interface::{BACKWARD_SCOPES, Function, Interface, OPERATOR_SCOPES, USER_SCOPES};

/// Bounds the stack, since a function that ends on a different thread would never be popped.
const DEEPEST: usize = 512;
/// Bounds the cache, since shapes that depend on the input may never repeat.
const MOST_DESCRIBED: usize = 1 << 14;
/// How often a process without PyTorch is looked at again.
const LOOK_PERIOD_NS: u64 = 100_000_000;

struct Torch {
    session: &'static Session,
    interface: Interface,
    /// The handles of the callbacks for operators, and whether they are on.
    operators: Mutex<([u64; 2], bool)>,
}

static TORCH: OnceLock<Option<Torch>> = OnceLock::new();
/// How many streams are being captured into graphs.
static CAPTURES: AtomicI32 = AtomicI32::new(0);

#[derive(Default)]
struct Stack {
    frames: Vec<Frame>,
    /// For each input of each frame: its type or -1, its number of dimensions, and then the sizes.
    sizes: Vec<i64>,
    /// The log's name ids for the shapes and the types, cached by an operator's part of `sizes`.
    described: FxHashMap<Box<[i64]>, [u32; 2]>,
}

struct Frame {
    function: Function,
    /// `None` for a range that the script opened with `record_function`.
    start: Option<u64>,
    first_size: usize,
    gave_work: bool,
}

thread_local! {
    static STACK: RefCell<Stack> = RefCell::default();
}

/// Does nothing on a thread that is ending, or in a forked child.
fn with_stack(body: impl FnOnce(&'static Torch, &mut Stack)) {
    if let Some(Some(torch)) = TORCH.get() {
        torch.session.guard(|| STACK.try_with(|stack| body(torch, &mut stack.borrow_mut())));
    }
}

/// Registers with PyTorch, if that is wanted and the process has loaded it by now.
pub fn attach_if_loaded(session: &'static Session) {
    let is_due = session.wants_operators() && TORCH.get().is_none();
    let Some(library) = is_due.then(|| Library::loaded("libtorch_cpu")).flatten() else { return };
    let report = |lacks: &str, reason: &str| {
        session.notice("operators_not_recorded", format!("{lacks} are not recorded: {reason}."));
    };
    TORCH.get_or_init(|| {
        let interface = Interface::new(library);
        let interface = interface.inspect_err(|reason| report("Its operators", reason)).ok()?;
        if !interface.knows_shapes() {
            report(
                "The shapes of its operators",
                "this wavetap does not support this PyTorch version",
            );
        }
        interface.observe(USER_SCOPES, false, range_began, ended);
        let wants_shapes = interface.knows_shapes();
        let handles = [
            interface.observe(OPERATOR_SCOPES, wants_shapes, operator_began::<false>, ended),
            interface.observe(
                BACKWARD_SCOPES,
                wants_shapes,
                operator_began::<true>,
                backward_ended,
            ),
        ];
        session.log(crate::log::Runtime { description: "PyTorch".to_owned() });
        Some(Torch { session, interface, operators: Mutex::new((handles, true)) })
    });
    follow(session);
}

/// A stream's capture has begun (1) or ended (-1). The graph may be replayed in a later recording,
/// so the operators that make its nodes are followed even while recording is paused.
pub fn count_capture(session: &'static Session, more: i32) {
    CAPTURES.fetch_add(more, Relaxed);
    attach_if_loaded(session);
    follow(session);
}

/// Turns the operator callbacks on or off, so that they cost nothing while recording is paused.
pub fn follow(session: &Session) {
    if let Some(Some(torch)) = TORCH.get() {
        let (handles, is_on) = &mut *lock(&torch.operators);
        if *is_on != (!session.is_paused() || CAPTURES.load(Relaxed) > 0) {
            *is_on = !*is_on;
            handles.iter().for_each(|handle| torch.interface.set_observing(*handle, *is_on));
        }
    }
}

/// The calling thread has entered a call that may give a GPU work, or that is captured into a graph.
pub fn log_caller(session: &'static Session, correlation: u64, time: u64, is_captured: bool) {
    static NEXT_LOOK: AtomicU64 = AtomicU64::new(0);
    if TORCH.get().is_none() && time > NEXT_LOOK.load(Relaxed) {
        NEXT_LOOK.store(time + LOOK_PERIOD_NS, Relaxed);
        attach_if_loaded(session);
    }
    with_stack(|torch, Stack { frames, sizes, described }| {
        let Some(place) = frames.iter().rposition(|frame| frame.start.is_some()) else { return };
        frames.iter_mut().for_each(|frame| frame.gave_work |= !is_captured);
        let own = &sizes[frames[place].first_size..];
        let names = torch.interface.knows_shapes().then(|| {
            described.get(own).copied().unwrap_or_else(|| {
                if described.len() == MOST_DESCRIBED {
                    described.clear();
                }
                let names = describe(own).map(|text| session.name(text.as_bytes()));
                *described.entry(own.into()).or_insert(names)
            })
        });
        let [shapes, inputs] = [0, 1].map(|index| names.map(|names| names[index]));
        // SAFETY: a function is on the stack from its start to its end.
        let operator = session.name(unsafe { torch.interface.name(frames[place].function) });
        session.log(Caller { correlation, operator, shapes, is_captured, inputs });
    });
}

/// The shapes and the types, as PyTorch's profiler writes them: `[[16, 512], []]` and `["float", ""]`.
fn describe(mut sizes: &[i64]) -> [String; 2] {
    let inputs = std::iter::from_fn(|| {
        let (kind, count) = (*sizes.split_off_first()?, *sizes.split_off_first()?);
        Some((sizes.split_off(..count as usize)?, type_name(kind)))
    });
    let (shapes, types): (Vec<_>, Vec<_>) = inputs.unzip();
    [format!("{shapes:?}"), format!("{types:?}")]
}

/// By `c10/core/ScalarType.h`.
fn type_name(kind: i64) -> &'static str {
    match kind {
        0 => "unsigned char",
        1 => "signed char",
        2 => "short int",
        3 => "int",
        4 => "long int",
        5 => "c10::Half",
        6 => "float",
        7 => "double",
        11 => "bool",
        15 => "c10::BFloat16",
        23 => "c10::Float8_e5m2",
        24 => "c10::Float8_e4m3fn",
        25 => "c10::Float8_e5m2fnuz",
        26 => "c10::Float8_e4m3fnuz",
        _ => "",
    }
}

unsafe extern "C" fn operator_began<const IS_BACKWARD: bool>(
    context: *mut usize,
    function: Function,
) -> *mut usize {
    // SAFETY: PyTorch passes a function that is starting, and a place for a null context.
    unsafe {
        with_stack(|torch, stack| {
            match torch.interface.forward_operator(function, IS_BACKWARD) {
                forward if IS_BACKWARD => backward::set_forward(forward),
                Some(operator) => {
                    backward::note_forward(torch.session, operator, stack.has_operator())
                }
                None => {}
            }
            if stack.push(torch, function, Some(quick_now())) {
                for (shape, kind) in torch.interface.inputs(function) {
                    stack.sizes.extend([kind.map_or(-1, i64::from), shape.len() as i64]);
                    stack.sizes.extend_from_slice(shape);
                }
            }
        });
        context.write(0);
    }
    context
}

/// `torch.profiler.record_function`.
unsafe extern "C" fn range_began(context: *mut usize, function: Function) -> *mut usize {
    // SAFETY: as above.
    unsafe {
        with_stack(|torch, stack| {
            if stack.push(torch, function, None) {
                let name = String::from_utf8_lossy(torch.interface.name(function));
                markers::push(Domain::Torch, name.into_owned());
            }
        });
        context.write(0);
    }
    context
}

unsafe extern "C" fn backward_ended(function: Function, context: usize) {
    backward::set_forward(None);
    // SAFETY: as for any function that ends.
    unsafe { ended(function, context) }
}

unsafe extern "C" fn ended(function: Function, _: usize) {
    with_stack(|torch, Stack { frames, sizes, .. }| {
        let Some(place) = frames.iter().rposition(|frame| frame.function == function) else {
            return;
        };
        sizes.truncate(frames[place].first_size);
        for (frame, depth) in frames.drain(place..).zip(place as u32..) {
            match frame.start {
                None => _ = markers::pop(Domain::Torch),
                Some(start) if frame.gave_work && frame.function == function => {
                    // SAFETY: PyTorch passes a function that is ending.
                    let name = torch.session.name(unsafe { torch.interface.name(function) });
                    let duration = quick_now().saturating_sub(start);
                    torch.session.log(Operator {
                        name,
                        thread: thread_id(),
                        start,
                        duration,
                        depth,
                    });
                }
                Some(_) => {}
            }
        }
    });
}

impl Stack {
    fn has_operator(&self) -> bool {
        self.frames.iter().any(|frame| frame.start.is_some())
    }

    /// # Safety
    /// `function` is starting.
    unsafe fn push(&mut self, torch: &Torch, function: Function, start: Option<u64>) -> bool {
        // SAFETY: the caller's promise.
        let is_kept = self.frames.len() < DEEPEST && !unsafe { torch.interface.is_async(function) };
        if is_kept {
            self.frames.push(Frame {
                function,
                start,
                first_size: self.sizes.len(),
                gave_work: false,
            });
        }
        is_kept
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn shapes_and_types_are_written_as_pytorch_does() {
        let texts = super::describe(&[15, 2, 16, 512, -1, 0, 6, 1, 512]);
        assert_eq!(texts, ["[[16, 512], [], [512]]", r#"["c10::BFloat16", "", "float"]"#]);
    }
}
