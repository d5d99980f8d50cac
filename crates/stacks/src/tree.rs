//! Numbers the stacks of one process, and defines each new frame in a log.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetap_wire::log::{Code, CodeKind, Frame, Record};

use crate::python::PythonFrame;
use crate::{Libraries, LibraryOrigin, NativeStack};

/// This many frames take 50 MB of memory and 10 MB of log. Later stacks end at their last known
/// frame.
const MOST_FRAMES: usize = 1 << 20;

/// What to tell the user once [`Tree::is_full`].
pub const TOO_MANY_STACKS: &str = "The process had over a million different stacks, so later ones \
                                   lack their inner frames. Record for a shorter time to get \
                                   complete stacks.";

/// The stacks that a log has defined.
#[derive(Default)]
pub struct Tree {
    /// The records that have yet to be logged.
    pub definitions: Vec<Record>,
    code_ids: FxHashMap<Arc<Code>, u32>,
    codes: Vec<Arc<Code>>,
    frame_ids: FxHashMap<(Option<u32>, u32, u64), u32>,
    frames: Vec<Frame>,
}

/// A frame that has no id yet.
type Step<'a> = (&'a Arc<Code>, u64);

impl Tree {
    /// Adds a thread's stack and returns its id. Each native frame of the bytecode evaluator is
    /// replaced by the Python frames that it is running.
    pub fn add(
        &mut self,
        native: &NativeStack,
        python: &[PythonFrame],
        libraries: &Libraries,
    ) -> Option<u32> {
        self.extend(None, interleaved(native, python, libraries))
    }

    /// Appends the PyTorch module frames of `other` to `stack`, and returns the id of the result.
    pub fn add_modules_of(&mut self, stack: u32, other: u32) -> Option<u32> {
        let frame = |id: Option<u32>| self.frames.get(id?.checked_sub(1)? as usize);
        let modules: Vec<_> = std::iter::successors(frame(Some(other)), |it| frame(it.parent))
            .map(|frame| (self.codes[frame.code as usize].clone(), frame.position))
            .filter(|(code, _)| code.kind == CodeKind::Module)
            .collect();
        self.extend(Some(stack), modules.iter().map(|(code, object)| (code, *object)).collect())
    }

    /// Whether stacks are being cut short.
    pub fn is_full(&self) -> bool {
        self.frames.len() >= MOST_FRAMES
    }

    /// `steps` are ordered innermost first.
    fn extend(&mut self, mut parent: Option<u32>, steps: Vec<Step<'_>>) -> Option<u32> {
        for (code, position) in steps.into_iter().rev() {
            let Some(id) = self.child(parent, code, position) else { break };
            parent = Some(id);
        }
        parent
    }

    fn child(&mut self, parent: Option<u32>, code: &Arc<Code>, position: u64) -> Option<u32> {
        let has_room = !self.is_full();
        let code = self.code_ids.get(code).copied().or_else(|| {
            let id = has_room.then_some(self.codes.len() as u32)?;
            self.definitions.push(Code { id, ..Code::clone(code) }.into());
            self.codes.push(code.clone());
            self.code_ids.insert(code.clone(), id);
            Some(id)
        })?;
        self.frame_ids.get(&(parent, code, position)).copied().or_else(|| {
            let id = has_room.then_some(self.frames.len() as u32 + 1)?;
            let frame = Frame { id, parent, code, position };
            self.definitions.push(frame.into());
            self.frames.push(frame);
            self.frame_ids.insert((parent, code, position), id);
            Some(id)
        })
    }
}

/// Merges the native and Python frames, innermost first.
fn interleaved<'a>(
    native: &NativeStack,
    python: &'a [PythonFrame],
    libraries: &'a Libraries,
) -> Vec<Step<'a>> {
    let located =
        native.frames.iter().filter_map(|it| Some((libraries.at(it.address)?, it.address)));
    let located: Vec<_> = located.filter(|it| it.0.origin != LibraryOrigin::Tracer).collect();
    let evaluates = |(library, address): &(&crate::Library, u64)| {
        library.evaluator.as_ref().is_some_and(|function| function.contains(address))
    };
    let mut runs = python.split_inclusive(|frame| frame.is_entry);
    let (found, expected) =
        (located.iter().filter(|it| evaluates(it)).count(), runs.clone().count());
    // The counts can differ: the compiler moves rare paths out of the evaluator, and a sampled
    // thread keeps running.
    let do_match = found == expected || found < expected && !native.is_whole || python.is_empty();
    let mut steps = Vec::with_capacity(located.len() + python.len());
    for frame @ &(library, address) in &located {
        // A program that has Python linked in keeps its other functions.
        let is_interpreter =
            library.evaluator.is_some() && library.origin == LibraryOrigin::Runtime;
        if !do_match && (is_interpreter || evaluates(frame)) {
            break;
        } else if evaluates(frame) {
            steps.extend(runs.next().into_iter().flatten().flat_map(PythonFrame::steps));
        } else if !is_interpreter {
            steps.push((&library.code, address.wrapping_sub(library.bias)));
        }
    }
    steps.extend(runs.flatten().flat_map(PythonFrame::steps));
    steps
}
