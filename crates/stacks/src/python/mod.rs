//! The frames of CPython 3.9 to 3.14, read from its memory. No Python code is run for that.

mod layout;
mod lines;
mod objects;
mod threads;

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetap_wire::log::{Code, CodeKind};

use crate::{Library, Memory};
use layout::Layout;
use objects::Function;

/// A deeper stack loses its outer frames.
const MOST_FRAMES: usize = 512;
/// Bounds the caches, since a program can create functions and classes without limit.
const MOST_KNOWN: usize = 1 << 16;

/// The Python interpreter of a process.
#[derive(Clone, Debug)]
pub struct Interpreter {
    /// The address of `Py_IsInitialized`.
    pub is_initialized: u64,
    /// The address of `PyGILState_GetThisThreadState`.
    pub this_thread_state: u64,
    /// `_PyRuntime`.
    runtime: Range<u64>,
    layout: Layout,
}

impl Interpreter {
    pub(crate) fn new(library: &Library, memory: &mut impl Memory) -> Result<Self, String> {
        let address = |name| library.symbol(name).map(|symbol| symbol.start);
        // Before 3.11 there is no `Py_Version`, so the release is told by the functions that it
        // added.
        let minor = match address("Py_Version") {
            Some(version) => memory.word(version).map(|version| (version >> 16) as u8),
            None => address("Py_NewRef").map(|_| 10).or(address("PyFrame_GetCode").map(|_| 9)),
        };
        let mut find = || {
            let runtime = library.symbol("_PyRuntime")?;
            // Up to 3.12, a build that traces references adds two pointers to every object.
            (minor? > 12 || address("_Py_ForgetReference").is_none()).then_some(())?;
            Some(Self {
                is_initialized: address("Py_IsInitialized")?,
                this_thread_state: address("PyGILState_GetThisThreadState")?,
                layout: Layout::of(minor?, runtime.start, memory)?,
                runtime,
            })
        };
        find().ok_or_else(|| {
            "Stacks have no Python frames: wavetap can read only Python 3.9 to 3.14.".to_owned()
        })
    }
}

/// A Python function on a stack.
pub struct PythonFrame {
    function: Rc<Function>,
    /// The byte offset of the current instruction.
    offset: i64,
    /// The class and the address of the PyTorch module that it calls.
    module: Option<(Arc<Code>, u64)>,
    /// Whether native code called this function.
    pub(crate) is_entry: bool,
}

impl PythonFrame {
    /// The frames to log for this function, innermost first.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (&Arc<Code>, u64)> {
        let module = self.module.iter().map(|(class, address)| (class, *address));
        module.chain([(&self.function.code, self.function.line_at(self.offset).into())])
    }
}

/// Frames of one [`Reader`] with the same hash are the same.
impl Hash for PythonFrame {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.function.serial, self.offset).hash(state);
        self.module.iter().for_each(|(class, address)| (Arc::as_ptr(class), address).hash(state));
    }
}

/// Reads stacks, and remembers the functions that it has met.
pub struct Reader {
    pub interpreter: Interpreter,
    /// The frames of the last stack that was read, innermost first.
    pub frames: Vec<PythonFrame>,
    /// For each frame: its address, its code object's address, its instruction, and whether native
    /// code called it.
    unresolved: Vec<(u64, u64, u64, bool)>,
    functions: FxHashMap<u64, Rc<Function>>,
    last_serial: u64,
    /// Keyed by the address of the class and the address of its name.
    classes: FxHashMap<(u64, u64), Arc<Code>>,
}

impl Reader {
    pub fn new(interpreter: Interpreter) -> Self {
        let (frames, unresolved, functions, classes) = Default::default();
        Self { interpreter, frames, unresolved, functions, last_serial: 0, classes }
    }

    /// Reads the stack of a thread state into `frames`. Returns `None`, and leaves no frames, if
    /// the stack changed during the read.
    pub fn read(&mut self, thread_state: u64, memory: &mut impl Memory) -> Option<()> {
        self.frames.clear();
        let outcome = self.walk(thread_state, memory).and_then(|()| self.resolve(memory));
        outcome.or_else(|| {
            self.frames.clear();
            None
        })
    }

    /// Reads only what changes as the thread runs.
    fn walk(&mut self, thread_state: u64, memory: &mut impl Memory) -> Option<()> {
        /// From 3.12 on, the `owner` of a frame that only marks a call from native code is this or more.
        const OWNED_BY_NATIVE_CODE: u8 = 3;
        let Layout { minor, current_frame, frame: fields, .. } = self.interpreter.layout;
        self.unresolved.clear();
        let follow = |address: u64, offset: &u64| memory.word(address.wrapping_add(*offset));
        let mut frame = current_frame.iter().try_fold(thread_state, follow)?;
        for _ in 0..MOST_FRAMES {
            if frame == 0 {
                break;
            }
            let [entry] = memory.array(frame.wrapping_add(fields.entry))?;
            let mut field = |offset| memory.word(frame.wrapping_add(offset));
            if minor >= 12 && entry >= OWNED_BY_NATIVE_CODE {
                self.unresolved.last_mut().into_iter().for_each(|callee| callee.3 = true);
            } else {
                let is_entry = minor <= 10 || minor == 11 && entry != 0;
                let code = untagged(field(fields.code)?);
                self.unresolved.push((frame, code, field(fields.instruction)?, is_entry));
            }
            frame = field(fields.previous)?;
        }
        Some(())
    }

    fn resolve(&mut self, memory: &mut impl Memory) -> Option<()> {
        let layout = self.interpreter.layout;
        for index in 0..self.unresolved.len() {
            let (frame, code, instruction, is_entry) = self.unresolved[index];
            let function = self.function(code, memory)?;
            let offset = match layout.minor {
                9 => i64::from(instruction as i32),
                10 => 2 * i64::from(instruction as i32),
                _ => instruction
                    .wrapping_sub(first_instruction(frame, code, &layout, memory)?)
                    .cast_signed(),
            };
            (-2..1 << 24).contains(&offset).then_some(())?;
            let first_local = frame.wrapping_add(layout.frame.locals);
            let module = function.calls_module.then(|| self.module(first_local, memory)).flatten();
            if !function.is_trampoline {
                self.frames.push(PythonFrame { function, offset, module, is_entry });
            }
        }
        Some(())
    }

    fn function(&mut self, code: u64, memory: &mut impl Memory) -> Option<Rc<Function>> {
        let identity = objects::Identity::read(code, &self.interpreter.layout, memory)?;
        if let Some(known) = self.functions.get(&code).filter(|known| known.identity == identity) {
            return Some(known.clone());
        }
        if self.functions.len() >= MOST_KNOWN {
            self.functions.clear();
        }
        self.last_serial += 1;
        let function =
            Function::read(code, identity, self.last_serial, &self.interpreter.layout, memory)?;
        Some(self.functions.entry(code).insert_entry(Rc::new(function)).get().clone())
    }

    fn module(&mut self, local: u64, memory: &mut impl Memory) -> Option<(Arc<Code>, u64)> {
        let object = untagged(memory.word(local)?);
        let key = objects::class_of(object, &self.interpreter.layout, memory)?;
        if !self.classes.contains_key(&key) && self.classes.len() < MOST_KNOWN {
            let name = objects::c_string(key.1, memory)?;
            self.classes
                .insert(key, Arc::new(Code { kind: CodeKind::Module, name, ..Code::default() }));
        }
        Some((self.classes.get(&key)?.clone(), object))
    }
}

#[inline]
fn first_instruction(
    frame: u64,
    code: u64,
    layout: &Layout,
    memory: &mut impl Memory,
) -> Option<u64> {
    let Some((index, copies)) = layout.thread_instructions else {
        return Some(code + layout.code.instructions);
    };
    let (index, copies) =
        (u64::try_from(memory.int(frame + index)?).ok()?, memory.word(code + copies)?);
    // The array starts with its length.
    memory.word(copies.wrapping_add(8 + 8 * index))
}

/// From 3.14 on, the references in a frame have flags in their lowest bits.
fn untagged(reference: u64) -> u64 {
    reference & !3
}
